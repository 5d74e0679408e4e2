//! What a debugger, a core or a live process provides: memory, registers, modules and threads.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use offsight_image::Image;
use offsight_machine::{Machine, Registers, SignalInfo};

use crate::Gpu;

/// A stopped program. Nothing here can change it.
pub trait Target: Send + Sync {
    /// Fills the whole buffer, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError>;

    /// The executable first, then libraries in the order in which the dynamic linker searches them, then device code.
    fn modules(&self) -> &[LoadedModule];

    /// The host's processor. For a GPU's dump it is this process's, which runs the code that is compiled for it.
    fn machine(&self) -> &'static Machine {
        let own = self.modules().first().and_then(|module| module.image.machine());
        own.or_else(Machine::host).unwrap_or(Machine::DEFAULT)
    }

    /// The thread that stopped comes first.
    fn threads(&self) -> &[Thread];

    /// A thread's registers, by its index. A target for which they are costly fetches them here.
    fn registers(&self, thread: usize) -> Option<Registers> {
        self.threads().get(thread).map(|thread| thread.registers.clone())
    }

    /// What the kernel said of the signal that stopped the first thread.
    fn signal_info(&self) -> Option<SignalInfo> {
        None
    }

    /// A stack that was unwound when the target was recorded, innermost frame first.
    /// It stands in for unwinding through libraries that the recording leaves out.
    fn recorded_stack(&self, _thread: usize) -> Option<&[RecordedFrame]> {
        None
    }

    /// A number that was worked out from such libraries when the target was recorded.
    fn recorded_fact(&self, _name: &str) -> Option<u64> {
        None
    }

    /// The file that the program had mapped at an address.
    fn mapped_file(&self, _address: u64) -> Option<&Path> {
        None
    }

    /// The devices, if this is a GPU.
    fn gpu(&self) -> Option<&dyn Gpu> {
        None
    }

    /// The threads that stop when one of them does.
    fn stop_together(&self) -> ThreadGroup {
        ThreadGroup::Process
    }

    /// The threads that move when one of them is stepped.
    fn step_together(&self) -> ThreadGroup {
        ThreadGroup::Thread
    }
}

/// The threads that act as one with a given thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadGroup {
    /// The thread alone.
    Thread,
    /// The lanes of its warp that have not diverged from it.
    Warp,
    /// All lanes on its GPU.
    Device,
    /// All threads of its process.
    Process,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryError {
    /// The first byte that cannot be read.
    pub address: u64,
    pub cause: MemoryCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryCause {
    /// The program has no memory there.
    Unmapped,
    /// The program had memory there, but the core leaves it out, and no file could hold it.
    NotDumped,
    /// The core leaves it to a file, which does not supply it.
    InFile(FileLack),
    /// The core file ends before it.
    Truncated,
    NotInSnapshot,
    /// There is only an executable.
    NoProcess,
    /// A GPU's dump was told to leave out this kind of memory: `global`, `shared`, `local` or `constbank`.
    Skipped(&'static str),
    /// It is a lane's or a block's own memory, and there is no lane.
    NoLane,
    /// A live process was killed while it was held.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileLack {
    /// A library was not found, or is another build.
    Binary,
    /// A data file was not found.
    Missing,
    /// A data file may have changed since.
    Unproven,
    /// The mapping reaches beyond a data file's end.
    TooShort,
    /// `gcore` wrote zeros, as it does where a mapping reaches beyond its file's end.
    Blank,
}

#[derive(Clone, Debug)]
pub struct LoadedModule {
    pub image: Arc<Image>,
    /// What is added to the file's addresses.
    pub bias: u64,
    /// Code for an accelerator, such as a JIT-compiled SYCL kernel.
    pub is_device: bool,
    /// The address of the dynamic linker's `link_map` for it.
    pub link_map: Option<u64>,
}

impl LoadedModule {
    /// Whether it holds kernels that were compiled for a CPU, as SYCL's OpenCL device does.
    pub fn has_cpu_kernels(&self) -> bool {
        self.is_device && self.image.machine().is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Thread {
    /// The system's id.
    pub id: u32,
    /// The signal that stopped it.
    pub signal: Option<u32>,
    pub registers: Registers,
}

#[derive(Clone, Debug)]
pub struct RecordedFrame {
    pub registers: Registers,
    /// The pc is where a call returns to, not where the frame was interrupted.
    pub is_after_call: bool,
    /// The stack does not prove that this call is under way. It may be what an earlier one left there.
    pub is_guessed: bool,
    /// The mangled name of the function, and the file name of its module.
    pub symbol: Option<String>,
    pub module: Option<String>,
}

/// Memory that a variable has as characters.
pub struct Text {
    pub room: Range<u64>,
    pub kind: TextKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TextKind {
    /// All of it is in use, as in a `std::string`.
    Counted,
    /// It is in use up to a zero, if it was ever set.
    Array,
    /// Not even its size is known.
    Pointer,
}
