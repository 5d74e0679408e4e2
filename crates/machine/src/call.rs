//! Calling conventions: which registers a value travels in.

/// Where eight bytes of a value travel. Registers are numbered in the order in which the ABI hands them out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eightbyte {
    Padding,
    Integer(u8),
    /// At this offset among the arguments on the stack.
    Stack(u64),
    Vector {
        register: u8,
        is_high: bool,
    },
    /// Each `size` bytes take a vector register of their own, from this one on.
    Spread {
        register: u8,
        size: u8,
    },
    /// A register of the extended floating format.
    Extended {
        register: u8,
        is_high: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeafKind {
    Integer,
    Float,
    Vector,
    /// Two floating numbers.
    Complex,
    Extended,
}

/// A scalar, a vector or a bit-field's byte in a value.
#[derive(Clone, Copy, Debug)]
pub struct Leaf {
    pub offset: u64,
    pub size: u64,
    pub alignment: u64,
    pub kind: LeafKind,
}

/// How many registers of each kind a call's arguments have taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taken {
    pub integers: u8,
    pub vectors: u8,
}

/// `None` stands for memory: the stack for an argument, and the caller's buffer for a result.
pub trait Convention: Sync {
    /// How many registers there are for arguments.
    fn available(&self) -> Taken;

    /// The size of the largest value that may travel in registers.
    fn largest(&self) -> u64;

    /// The integer register that says where a result in memory goes.
    fn result_address(&self) -> u8 {
        0
    }

    /// Whether an argument is replaced by the address of a copy. One above [`Convention::largest`] has no leaves.
    fn passes_copy(&self, _leaves: Option<&[Leaf]>, _size: u64) -> bool {
        false
    }

    /// Whether an argument is aligned as its members are, whatever `alignas` its class has.
    fn goes_by_members_alignment(&self) -> bool {
        false
    }

    fn argument(&self, leaves: &[Leaf], size: u64, taken: &mut Taken) -> Option<Vec<Eightbyte>>;

    fn result(&self, leaves: &[Leaf], size: u64) -> Option<Vec<Eightbyte>>;

    /// The places of a `_Complex long double` that is a result.
    fn long_complex_result(&self) -> Vec<Eightbyte>;
}

impl Leaf {
    /// Eight bytes that are a value by themselves.
    pub fn word(kind: LeafKind) -> Leaf {
        Leaf { offset: 0, size: 8, alignment: 8, kind }
    }
}
