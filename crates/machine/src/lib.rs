//! All that offsight must know of a processor and its ABI, as one value.
//!
//! A [`Machine`] is chosen by a file's `e_machine`, so the bytes of one processor are never read as another's. Other
//! crates know registers only by their DWARF numbers, and code only as [`Instruction`]s. The machine that offsight
//! itself runs on matters only for [`native`], and for calls.

mod call;
mod code;
mod depth;
mod effect;
mod gpu;
mod link;
mod linux;
mod perform;
mod registers;
mod x86_64;

pub use call::{Convention, Eightbyte, Leaf, LeafKind, Taken};
pub use code::{Access, Base, Decoder, Destination, Fetched, Flow, Format, Instruction, Kind, Purpose, StackChange};
pub use depth::{Depth, depth_at, depths};
pub use effect::{Computation, Effect, Operand};
pub use gpu::{Coordinate, EM_INTELGT, GpuArchitecture, LaneState};
pub use link::{Anchor, Fixup, Relocation, Runtime, SlotKind, Stubs, Subject};
pub use linux::{Interrupted, Linux, SignalInfo};
pub use perform::{Storage, Word};
pub use registers::{FloatControls, NamedRegister, RegisterType, Registers};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use x86_64::native;

/// Fills the whole buffer from an address of the program, or gives `None`.
pub type Memory<'a> = &'a dyn Fn(u64, &mut [u8]) -> Option<()>;

/// The types that differ between machines, as they are without compiler flags.
pub struct DataModel {
    pub is_char_signed: bool,
    pub is_wide_char_signed: bool,
    /// `long double` has IEEE's 128-bit format, and not the extended one of 80 bits.
    pub is_long_double_quad: bool,
}

/// Registers go by their DWARF numbers.
pub struct Machine {
    /// As in a target triple.
    pub name: &'static str,
    pub elf: object::elf::Machine,
    pub data: DataModel,

    pub pc: u32,
    pub stack_pointer: u32,
    pub frame_pointer: u32,
    pub thread_pointer: u32,
    /// Those that a function keeps for its caller.
    pub preserved: &'static [u32],
    /// Those from which a function may address its frame.
    pub frame_bases: &'static [u32],
    /// Those that hold a call's first integer arguments.
    pub arguments: &'static [u32],
    pub system_call_arguments: &'static [u32],
    /// The one that holds a call's integer result.
    pub result: u32,
    /// The one that holds the outcome of a comparison.
    pub flags: u32,
    /// Those that say how floating arithmetic rounds.
    pub float_control_registers: &'static [u32],
    /// The general registers' names.
    pub general_names: &'static [&'static str],
    /// Takes a name as debuggers spell it, without the `$`.
    pub register_named: fn(&str) -> Option<NamedRegister>,
    /// The same for a register of several lanes. It gives the number, and how many there are.
    pub wide_register_named: fn(&str) -> Option<(u32, u32)>,
    pub register_name: fn(u32) -> Option<&'static str>,
    pub register_type: fn(u32) -> RegisterType,
    /// Those registers, set to take subnormal numbers for zero.
    pub flushing_controls: fn() -> Registers,
    pub float_controls: fn(&Registers) -> FloatControls,

    /// How far the canonical frame address is above where a frame pointer points, if the ABI fixes that.
    pub cfa_from_frame_pointer: Option<i64>,
    /// How many bytes below the stack pointer a function may use.
    pub red_zone: u64,
    /// Where the executable's thread-local block starts, from the thread pointer and its segment's address, size and
    /// alignment.
    pub executables_thread_locals: fn(u64, [u64; 3]) -> u64,

    /// What the first instruction of some code at an address does.
    pub effect: fn(&[u8], u64) -> Option<Effect>,
    /// Carries out the first instruction, unless it is a call or a return. For a branch, it says whether that is taken.
    pub perform: fn(&[u8], u64, &mut dyn Storage) -> Option<bool>,
    /// The thread's last fault, as the context of [`Linux::signal_context`] records it. It may be older than the signal.
    pub signal_fault: fn(Memory<'_>, u64) -> Option<SignalInfo>,

    pub convention: &'static dyn Convention,
    pub decoder: &'static dyn Decoder,
    pub linux: &'static dyn Linux,
    pub stubs: &'static dyn Stubs,
    pub relocation: fn(object::elf::RelocationType) -> Option<Relocation>,
}

/// The rest of a sentence that starts with a file of an unknown machine.
pub const UNSUPPORTED: &str = "only x86-64 is supported";

impl Machine {
    pub const ALL: [&'static Machine; 1] = [&x86_64::MACHINE];
    /// It stands in where no file says, as in a GPU's dump, whose types are laid out alike for all its hosts.
    pub const DEFAULT: &'static Machine = &x86_64::MACHINE;

    /// `None` for a GPU too.
    pub fn of(elf: object::elf::Machine) -> Option<&'static Machine> {
        Machine::ALL.into_iter().find(|machine| machine.elf == elf)
    }

    /// The one that this process runs on.
    pub fn host() -> Option<&'static Machine> {
        Machine::ALL.into_iter().find(|machine| machine.name == std::env::consts::ARCH)
    }

    pub fn instructions(&self, code: &[u8], address: u64) -> Vec<Instruction> {
        let mut all = Vec::new();
        self.decoder.decode(code, address, &mut |instruction| all.push(instruction));
        all
    }

    /// The address of an operand that is a fixed place in the frame with these registers.
    pub fn frame_slot(&self, access: &Access, registers: &Registers) -> Option<u64> {
        let (base, offset) = access.slot().filter(|(base, _)| self.frame_bases.contains(base))?;
        Some(registers.word(base)?.wrapping_add_signed(offset))
    }
}

/// The flags with which clang may use this processor's own fused and 16-bit floating operations.
pub fn host_float_flags<'a>() -> impl Iterator<Item = &'a str> {
    #[cfg(target_arch = "x86_64")]
    let has_instructions = is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
    #[cfg(not(target_arch = "x86_64"))]
    let has_instructions = false;
    ["-mfma", "-mf16c"].into_iter().filter(move |_| has_instructions)
}

impl PartialEq for Machine {
    fn eq(&self, other: &Machine) -> bool {
        self.elf == other.elf
    }
}

impl std::fmt::Debug for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
