//! Machine code, in terms that hold for any processor.

use crate::{Memory, Registers};

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    At(u64),
    /// Where this slot points, as for a function of another module.
    Through(u64),
    Computed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call(Destination),
    Jump(Destination),
    /// To this address, or else on.
    Branch(u64),
    Return,
    /// It is meant never to be run, as in `__builtin_trap`.
    Trap,
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It does nothing, as a landing pad for indirect calls.
    Padding,
    /// It copies a value as it is.
    Move,
    /// It loads or stores a register of the extended floating format.
    MoveExtended,
    Compare,
    /// It checks the signature of the return address.
    CheckReturn,
    /// It holds back speculation.
    Fence,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The offset is an address. It was relative to the instruction.
    Code,
    /// The offset is an address.
    None,
    Register(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
    /// Only the address is computed.
    Address,
}

/// What an instruction takes the bytes of its operand for, where that tells formats apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Sixteen bytes that are moved whole.
    Wide,
    Other,
}

/// How much of an index's register counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    None,
    SignedHalf,
    UnsignedHalf,
}

impl Extension {
    pub fn of(self, word: u64) -> u64 {
        match self {
            Extension::None => word,
            Extension::SignedHalf => i64::from(word as i32).cast_unsigned(),
            Extension::UnsignedHalf => word & 0xffff_ffff,
        }
    }
}

/// An operand in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub base: Base,
    /// A register, and what it is multiplied by.
    pub index: Option<(u32, u8)>,
    pub extension: Extension,
    pub offset: i64,
    /// The thread pointer is added too.
    pub is_thread_local: bool,
    pub size: usize,
    pub purpose: Purpose,
    pub format: Format,
}

/// What an instruction does to the stack pointer and the frame pointer. Calls and returns do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackChange {
    None,
    /// By so many bytes, if that is constant.
    Grow(Option<i64>),
    SaveFrame,
    /// The frame pointer gets the stack pointer's value.
    SetFrame,
    /// The frame pointer is set so far above the stack pointer.
    SetFrameAbove(i64),
    /// The frame pointer gets some other value, and the stack grows by so many bytes.
    LoseFrame(Option<i64>),
    /// The stack pointer is set so far below the frame pointer.
    FromFrame(Option<i64>),
    RestoreFrame,
    /// [`StackChange::FromFrame`], and then [`StackChange::RestoreFrame`].
    Leave,
    /// The stack pointer is taken from another register.
    Switch,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    /// The address after it.
    pub end: u64,
    pub flow: Flow,
    pub kind: Kind,
    pub access: Option<Access>,
    pub stack: StackChange,
    /// The general register that is its result, with the value if that is a constant or a fixed address.
    pub sets: Option<(u32, Option<u64>)>,
}

/// Whether a compiler makes one instruction of a multiplication and an addition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fusing {
    Impossible,
    Possible,
    Done,
}

/// What a getter returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetched {
    pub value: u64,
    /// Where it was loaded from, unless it is a constant.
    pub origin: Option<u64>,
}

impl Access {
    /// The register and the offset, if nothing else goes into the address.
    pub fn slot(&self) -> Option<(u32, i64)> {
        match (self.base, self.index, self.is_thread_local) {
            (Base::Register(base), None, false) => Some((base, self.offset)),
            _ => None,
        }
    }
}

impl Instruction {
    /// Where it jumps or branches to, if it does.
    pub fn jump(&self) -> Option<Destination> {
        match self.flow {
            Flow::Jump(to) => Some(to),
            Flow::Branch(to) => Some(Destination::At(to)),
            _ => None,
        }
    }

    /// The same, if the instruction itself says where.
    pub fn target(&self) -> Option<u64> {
        if let Destination::At(address) = self.jump()? { Some(address) } else { None }
    }

    pub fn ends_path(&self) -> bool {
        matches!(self.flow, Flow::Jump(_) | Flow::Return | Flow::Trap)
    }

    pub fn accesses(&self, purpose: Purpose) -> Option<&Access> {
        self.access.as_ref().filter(|access| access.purpose == purpose)
    }

    /// Whether it bears on the stack pointer or on the flow of control.
    pub fn shapes_frame(&self) -> bool {
        self.flow != Flow::Next || self.stack != StackChange::None || self.kind == Kind::Fence
    }
}

/// Reads one processor's code. A method that looks for a compiler's pattern gives `None` where it does not know it.
pub trait Decoder: Sync {
    fn decode(&self, code: &[u8], address: u64, each: &mut dyn FnMut(Instruction));

    /// The first instruction, in the syntax that gdb shows.
    fn assembly(&self, code: &[u8], address: u64) -> String;

    /// The call that ends at an address. `is_near` says whether another address is in the same module.
    fn call_before(&self, code: Memory<'_>, end: u64, is_near: &dyn Fn(u64) -> bool) -> Option<Destination>;

    /// The slot that an entry of the procedure linkage table jumps through, if there is such an entry at the address.
    fn stub_slot(&self, code: Memory<'_>, address: u64) -> Option<u64>;

    /// Whether code that starts at `address` may compute `wanted` relative to itself. It need not start at an instruction.
    fn takes_address(&self, code: &[u8], address: u64, wanted: u64) -> bool;

    /// The same for a jump or a branch to `wanted`.
    fn jumps_to(&self, code: &[u8], address: u64, wanted: u64) -> bool;

    /// What some functions show of their compiler, if they show anything.
    fn fusing(&self, code: &[u8]) -> Option<Fusing>;

    /// Whether code has a floating multiplication.
    fn multiplies(&self, code: &[u8]) -> bool;

    /// The constant that `store` writes. `before` are instructions that lead to it, with no other way in between.
    fn stored_constant(&self, read_only: Memory<'_>, before: &[Instruction], store: &Instruction) -> Option<u128>;

    /// The argument of `size` bytes that a function got in a register, if one of these registers still holds it or an
    /// exact copy. `code` is the whole function, which was interrupted at their pc.
    fn argument_kept(&self, _code: &[u8], _entry: u64, _number: u32, _size: u64, _now: &Registers) -> Option<u128> {
        None
    }

    /// The `int` that the function at `entry` returns, if any call that it makes returns `called`.
    /// `None` if it does more than load, compare and branch.
    fn follow_getter(
        &self,
        memory: Memory<'_>,
        entry: u64,
        thread: Option<u64>,
        called: Option<u64>,
    ) -> Option<Fetched>;

    /// In a kernel that Intel's OpenCL compiled for the CPU, the slot with the offset of the current work-item's record,
    /// and the size of a record.
    fn work_item_cursor(&self, code: &[u8], address: u64, registers: &Registers) -> Option<(u64, u64)>;

    /// By how much the number that the instruction at `store` writes grows in each turn of a loop, if that is constant.
    /// `body` has the addresses of the loop's instructions in rising order, and only `head` is reached from outside.
    fn stored_step(&self, _code: &[u8], _address: u64, _body: &[u64], _head: u64, _store: u64) -> Option<i64> {
        None
    }
}
