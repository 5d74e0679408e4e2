//! All that offsight must know of a processor and its ABI, as one value.
//!
//! A [`Machine`] is chosen by a file's `e_machine`, so the bytes of one processor are never read as another's. Other
//! crates know registers only by their DWARF numbers, and code only as [`Instruction`]s. The machine that offsight
//! itself runs on matters only for [`native`], and for calls.

mod aarch64;
mod call;
mod code;
mod depth;
mod effect;
mod gpu;
mod link;
mod linux;
mod perform;
mod registers;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod regset;
mod x86_64;

pub use aarch64::Field;
#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
pub use aarch64::native;
pub use call::{Convention, Eightbyte, Leaf, LeafKind, Taken};
pub use code::{
    Access, Base, Decoder, Destination, Extension, Fetched, Flow, Format, Fusing, Instruction, Kind, Purpose,
    StackChange,
};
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
    /// Every such processor can multiply and add with one rounding.
    pub always_has_fma: bool,
    /// To clang, `_Float16` is a format to compute in, and not only one to store.
    pub has_own_halves: bool,
    /// No SIMD vector needs more alignment.
    pub max_vector_alignment: u64,
    /// A bit-field without a name aligns its class as any other member does.
    pub aligns_to_unnamed_bits: bool,
    /// A pointer to a virtual member function is marked in the lowest bit of its second word, which is doubled for that.
    /// Otherwise the mark is in its first word.
    pub marks_virtual_in_adjustment: bool,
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
    /// Where a call leaves its return address, unless that is on the stack. Such a machine keeps a chain of frame
    /// records, even in optimised code.
    pub link_register: Option<u32>,
    /// Those that a function keeps for its caller.
    pub preserved: &'static [u32],
    /// Vector registers of which it keeps the [low half](Registers::low_half).
    pub half_preserved: &'static [u32],
    /// Those from which a function may address its frame.
    pub frame_bases: &'static [u32],
    /// Those that hold a call's first integer arguments.
    pub arguments: &'static [u32],
    pub system_call_arguments: &'static [u32],
    /// The one that holds a call's integer result.
    pub result: u32,
    /// The one that holds the outcome of a comparison.
    pub flags: u32,
    /// The one that says how floating arithmetic rounds, and others that a call needs for its arithmetic.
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
    /// The static blocks lie above the thread pointer, and glibc's descriptor of the thread below it. Otherwise it is
    /// the other way round.
    pub has_thread_locals_above: bool,
    /// A load takes no notice of its address's top byte, so a program may keep a tag there.
    pub ignores_top_byte: bool,
    /// A return address as it was before a function of the thread with these registers signed it.
    pub without_signature: fn(u64, &Registers) -> u64,

    /// What a debugger writes over an instruction. Every instruction is aligned to its length.
    pub breakpoint: &'static [u8],
    /// The signal of a [`Flow::Trap`].
    pub trap_signal: u32,
    /// Whether an integer division by zero raises a signal.
    pub traps_division: bool,

    /// What the first instruction of some code at an address does.
    pub effect: fn(&[u8], u64) -> Option<Effect>,
    /// Carries out the first instruction, unless it is a call or a return. For a branch, it says whether that is taken.
    pub perform: fn(&[u8], u64, &mut dyn Storage) -> Option<bool>,
    /// The thread's last fault, as the context of [`Linux::signal_context`] records it. It may be older than the signal.
    pub signal_fault: fn(Memory<'_>, u64) -> Option<SignalInfo>,

    pub convention: &'static dyn Convention,
    pub decoder: &'static dyn Decoder,
    pub linux: &'static dyn Linux,
    /// The compiler's flags for code that the linker can put anywhere, however far from the program's data.
    pub placement: &'static str,
    /// Those that let it use the instructions that fuse a multiplication with an addition.
    pub with_fma: &'static str,
    pub stubs: &'static dyn Stubs,
    pub relocation: fn(object::elf::RelocationType) -> Option<Relocation>,
}

/// The rest of a sentence that starts with a file of an unknown machine.
pub const UNSUPPORTED: &str = "only x86-64 and AArch64 are supported";

impl Machine {
    pub const ALL: [&'static Machine; 2] = [&x86_64::MACHINE, &aarch64::MACHINE];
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

    /// Whether this process could run its code.
    pub fn is_host(&self) -> bool {
        self.name == std::env::consts::ARCH
    }

    /// The address that a load goes to. The kernel's half has no tags.
    pub fn untagged(&self, address: u64) -> u64 {
        if self.ignores_top_byte && address >> 55 & 1 == 0 { address & u64::MAX >> 8 } else { address }
    }

    /// Where a static thread-local block starts, from the thread pointer, if `l_tls_offset` has this distance.
    pub fn thread_local_start(&self, distance: u64) -> u64 {
        if self.has_thread_locals_above { distance } else { distance.wrapping_neg() }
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
