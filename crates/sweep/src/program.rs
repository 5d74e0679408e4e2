//! The varying part of a plan, as operations on columns.

use offsight_resolver::{BinaryOp, Bits, Scalar};

/// How a column's words stand for a plan's 128-bit scalars. A floating value is its encoding, without a sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repr {
    I32,
    U32,
    I64,
    U64,
}

impl Repr {
    /// `None` for the 16-byte types.
    pub fn of(ty: Scalar) -> Option<Repr> {
        match (ty.size(), ty.is_signed()) {
            (..=4, true) => Some(Repr::I32),
            (..=4, false) => Some(Repr::U32),
            (8, true) => Some(Repr::I64),
            (8, false) => Some(Repr::U64),
            _ => None,
        }
    }

    pub fn integer(self) -> Scalar {
        match self {
            Repr::I32 => Scalar::I32,
            Repr::U32 => Scalar::U32,
            Repr::I64 => Scalar::I64,
            Repr::U64 => Scalar::U64,
        }
    }

    #[inline]
    pub fn is_wide(self) -> bool {
        matches!(self, Repr::I64 | Repr::U64)
    }

    #[inline]
    pub fn value(self, word: u64) -> i128 {
        match self {
            Repr::I32 => (word as i32).into(),
            Repr::U32 => (word as u32).into(),
            Repr::I64 => (word as i64).into(),
            Repr::U64 => word.into(),
        }
    }

    #[inline]
    pub fn holds(self, value: i128) -> bool {
        self.value(value as u64) == value
    }
}

/// A column, and how to read it. One column may be read with and without a sign.
#[derive(Clone, Copy, Debug)]
pub struct Reg {
    pub at: usize,
    pub repr: Repr,
}

/// Why a place has no value in the columns. Places with the same refusal have errors of one code and span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cause(u32);

impl Cause {
    pub const NONE: Cause = Cause(0);
    /// Only the ordinary runner can tell what happens there.
    pub const UNKNOWN: Cause = Cause(1);

    pub fn refusal(operation: usize) -> Cause {
        Cause((operation as u32 + 1) << 2)
    }

    /// One of up to four ways in which one operation can fail.
    pub fn variant(self, way: u32) -> Cause {
        if self == Cause::UNKNOWN { self } else { Cause(self.0 | way) }
    }
}

#[derive(Debug)]
pub enum Op {
    /// Wraps an integer to an integer type.
    Cast {
        to: Reg,
        from: Reg,
        ty: Scalar,
    },
    /// Whether any bit is set.
    Truth {
        to: Reg,
        from: Reg,
    },
    /// A conversion from or to a floating type.
    Convert {
        to: Reg,
        from: Reg,
        types: (Scalar, Scalar),
    },
    Binary {
        to: Reg,
        op: BinaryOp,
        ty: Scalar,
        a: Reg,
        b: Reg,
    },
    Math {
        to: Reg,
        name: String,
        ty: Scalar,
        operands: Vec<Reg>,
    },
    Load {
        to: Reg,
        address: Reg,
        ty: Scalar,
        bits: Option<Bits>,
    },
    /// Fails unless this many bytes can be read.
    Probe {
        address: Reg,
        size: usize,
    },
    Bounds {
        index: Reg,
        bound: Reg,
    },
    NonZero(Reg),
    /// Fails for an address in scratch memory.
    InProgram(Reg),
    /// Fails unless both stand for the same scalar.
    Same(Reg, Reg),
    /// Each arm counts only for its own places. The condition is 0 or 1.
    Branch {
        condition: Reg,
        then: Vec<Instruction>,
        otherwise: Vec<Instruction>,
    },
    Select {
        to: Reg,
        condition: Reg,
        then: Reg,
        otherwise: Reg,
    },
    Fail,
}

/// An operation, and what it marks a place with if it fails there.
pub type Instruction = (Op, Cause);

/// The first columns hold the indices, outermost first.
#[derive(Debug)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    pub columns: usize,
    pub constants: Vec<(Reg, u64)>,
    pub result: Reg,
}

impl Program {
    /// Leaves every place to the ordinary runner.
    pub fn deferring(rank: usize) -> Program {
        Program {
            instructions: vec![(Op::Fail, Cause::UNKNOWN)],
            columns: rank + 1,
            constants: Vec::new(),
            result: Reg { at: rank, repr: Repr::U32 },
        }
    }
}
