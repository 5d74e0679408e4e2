//! GPUs: grids, blocks, warps and lanes.
//!
//! A GPU's [`Target`] is a view from one lane, which is its only thread. Shared and local memory are that lane's, in
//! their windows of the generic address space.

use std::ops::Range;
use std::sync::Arc;

use offsight_image::Bytes;
use offsight_machine::{GpuArchitecture, LaneState};

use crate::{MemoryError, Target};

/// All the stopped devices of a program. The vendor's crate reads its own code and tables, and answers in these terms.
pub trait Gpu: Send + Sync {
    fn architecture(&self) -> &'static GpuArchitecture;
    fn devices(&self) -> &[Device];
    fn grids(&self) -> &[Grid];
    /// Those that are running, in the order of their SMs.
    fn blocks(&self) -> &[Block];
    fn warps(&self) -> &[Warp];

    fn lane_count(&self) -> usize {
        self.warps().last().map_or(0, |warp| warp.lanes.end)
    }

    /// Lanes that have exited are not counted.
    fn lane(&self, index: usize) -> Option<Lane>;

    /// The lane's pc, then its return addresses outwards.
    fn stack(&self, index: usize) -> Vec<u64>;

    /// The same calls, with the way to each one's registers.
    fn unwind(&self, lane: &Lane) -> Box<dyn LaneStack>;

    /// `None` if it was not recorded, or the launch has no such thing.
    fn state(&self, lane: &Lane, state: LaneState) -> Option<u64>;

    /// What the instruction at an address does, if it uses memory, such as `load from global memory`.
    fn access_at(&self, address: u64) -> Option<&'static str>;

    /// How the code at an address was built.
    fn build_at(&self, address: u64) -> Option<&Build>;

    /// The barrier that a lane with this pc waits at.
    fn barrier_at(&self, pc: u64) -> Option<BarrierWait>;

    /// The `__shared__` variables of the kernel at this address, with their offsets in a block's shared memory.
    fn shared_variables(&self, kernel: u64) -> Option<Vec<(&str, Range<u64>)>>;

    /// Words for one of the vendor's exceptions.
    fn exception_name(&self, exception: u32) -> String;

    fn exception_kind(&self, exception: u32) -> ExceptionKind;

    /// Whether a lane that trapped did so because its stack is full.
    fn has_overflowed(&self, lane: &Lane) -> bool;

    /// The number of the constant bank that holds a generic address, and the offset in it.
    fn constant_bank_at(&self, address: u64) -> Option<(u32, u64)>;

    /// The lane that faulted or trapped.
    fn culprit(&self) -> Option<Lane>;

    /// What the faulting instruction of the culprit's warp accessed, if the code and the registers show it.
    fn faulting_access(&self) -> Option<&FaultingAccess>;

    /// The bytes that a grid's kernel was launched with, parameter by parameter, each with its offset.
    fn arguments(&self, grid: usize) -> Option<Vec<(u64, &[u8])>>;

    /// The device's memory that the dump holds, in order. Ranges that touch are joined.
    fn memory_ranges(&self) -> Vec<Range<u64>>;

    /// Whether a device binary, as a compiler wrote it, has the very kernel that a grid runs.
    fn has_kernel_of(&self, grid: usize, binary: &Bytes) -> bool;

    /// Up to so many instructions before and after an address, if the vendor's disassembler can be launched.
    fn disassemble(&self, address: u64, around: u64, launch: &Launcher<'_>) -> Vec<ListedInstruction>;

    /// The exceptions that SMs recorded, or `None` if the dump is from a driver that leaves them out.
    fn sm_exceptions(&self) -> Option<&[SmException]>;

    /// Whether lanes may be missing that had not exited.
    fn is_partial(&self) -> bool;

    /// The lane that this view is from.
    fn focus(&self) -> &Focus;

    fn view(&self, focus: Focus) -> Arc<dyn Target>;
}

/// Runs the program of this name with these arguments, and after them a file of these bytes. Gives what it printed.
pub type Launcher<'a> = dyn Fn(&str, &[String], &[u8]) -> Option<String> + 'a;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedInstruction {
    pub address: u64,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionKind {
    /// An address that is not there, or not for this use.
    Address,
    /// An instruction that cannot be run.
    Instruction,
    StackOverflow,
    Assertion,
    Other,
}

/// What an instruction's address counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Global memory too.
    Generic,
    Shared,
    Local,
}

/// An access to memory that raised an exception.
#[derive(Clone, Debug)]
pub struct FaultingAccess {
    pub space: Space,
    /// The generic address at which that space starts.
    pub window: u64,
    /// In bytes.
    pub size: Option<u32>,
    /// The lanes that cannot be ruled out, in launch order. There is at least one.
    pub suspects: Vec<Suspect>,
    /// Each of the suspects was at fault.
    pub is_certain: bool,
    /// The offsets among the kernel's arguments of what was added, unscaled, to make the first suspect's address.
    pub summands: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Suspect {
    pub lane: Lane,
    /// In the access's space.
    pub address: Option<u64>,
}

/// A lane's calls, innermost first.
pub trait LaneStack: Send + Sync {
    fn calls(&self) -> &[LaneCall];

    /// The content of the register with this DWARF number, in the call that is `depth` calls out.
    fn register(&self, depth: usize, number: u32) -> Result<u64, RegisterError>;
}

#[derive(Clone, Copy, Debug)]
pub struct LaneCall {
    pub pc: u64,
    /// The pc is past the instruction that is under way.
    pub is_after_call: bool,
    /// The canonical frame address, as a generic one.
    pub cfa: Option<u64>,
}

/// Why a register has no content. Each text is a whole clause.
#[derive(Clone, Debug)]
pub enum RegisterError {
    /// The program no longer has it.
    Lost(String),
    /// A routine of the driver's has used it.
    Overwritten(String),
    NotRecorded(String),
    /// It was saved in memory that cannot be read.
    Unreadable(MemoryError),
}

#[derive(Clone, Copy, Debug)]
pub struct BarrierWait {
    /// The address of the barrier's instruction.
    pub barrier: u64,
    /// The lane's pc has drifted past it.
    pub is_past: bool,
    /// It waits for a number of threads, and not for the whole block.
    pub is_counted: bool,
}

#[derive(Clone, Debug)]
pub enum Focus {
    Lane(Lane),
    /// Outside any lane, as on an idle device.
    Device,
    /// A lane that was asked for and does not exist, with why.
    Missing(String),
}

#[derive(Clone, Debug)]
pub struct Device {
    pub name: String,
    /// Such as `sm_90`.
    pub architecture: String,
}

/// A launch of a kernel.
#[derive(Clone, Debug)]
pub struct Grid {
    /// The driver's number for it, from 1 on each device.
    pub id: u64,
    pub device: usize,
    /// The kernel's first instruction.
    pub entry: u64,
    pub grid_dim: [u32; 3],
    pub block_dim: [u32; 3],
    /// Zeros without clusters. A block may be in a larger one.
    pub cluster_dim: [u32; 3],
}

#[derive(Clone, Debug)]
pub struct Block {
    pub grid: usize,
    pub index: [u32; 3],
    pub cluster: [u32; 3],
    /// The size of its own cluster, which is the grid's or the preferred one. Zeros without clusters.
    pub cluster_dim: [u32; 3],
    pub warps: Range<usize>,
}

/// An exception in any warp of an SM. It stays recorded when those warps have exited.
#[derive(Clone, Debug)]
pub struct SmException {
    pub device: usize,
    pub sm: u32,
    /// The vendor's number for it.
    pub exception: u32,
    pub error_pc: Option<u64>,
    /// Those that are still on the SM.
    pub blocks: Range<usize>,
}

/// Each mask has a bit for each lane number.
#[derive(Clone, Debug)]
pub struct Warp {
    pub block: usize,
    pub lanes: Range<usize>,
    /// The lanes that have not exited.
    pub valid: u64,
    /// The lanes that run the warp's next instruction. The others have diverged.
    pub active: u64,
    /// The lanes in a routine of the driver's, such as `assert` or `printf`.
    pub in_driver: u64,
    /// It ran a trap or a breakpoint.
    pub is_broken: bool,
    /// The instruction that faulted.
    pub error_pc: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    pub index: usize,
    pub grid: usize,
    pub warp: usize,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// Its place in the warp.
    pub number: u32,
    pub pc: u64,
    /// The vendor's number for it, or 0. Lanes that are not active carry their warp's too.
    pub exception: u32,
    /// That exception is an `assert` that failed.
    pub has_failed_assert: bool,
    pub is_active: bool,
    /// The driver's routine has overwritten all its registers but the stack pointer.
    pub is_in_driver: bool,
}

impl Lane {
    /// Sorts lanes as people count them.
    pub fn order(&self) -> (usize, [u32; 3], [u32; 3]) {
        let reversed = |[x, y, z]: [u32; 3]| [z, y, x];
        (self.grid, reversed(self.block), reversed(self.thread))
    }
}

/// What a binary shows of its compiler's flags. All is false where it shows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// What `__CUDA_ARCH__` stood for, such as `sm_80`.
    pub architecture: Option<String>,
    /// `-ftz=true`: a subnormal `float` counts as zero.
    pub flushes: bool,
    /// `-prec-div=false`.
    pub approximates_quotients: bool,
    /// `-prec-sqrt=false`.
    pub approximates_roots: bool,
}

impl Build {
    /// `--use_fast_math` sets the other three, and also turns `sinf` and its kin into approximations.
    pub fn is_fast(&self) -> bool {
        self.flushes && (self.approximates_quotients || self.approximates_roots)
    }
}
