//! Enough of the machine code to say which address an instruction accessed, when the warp has run on past it.
//!
//! NVIDIA does not document the encoding. Each form here is compared with `nvdisasm`'s reading in `tests.rs`, and any
//! other form counts as unknown, which never gives an address.

mod calculation;
mod effects;
mod listing;
mod memory;
mod replay;
#[cfg(test)]
mod tests;

pub(crate) use listing::disassemble;
pub(crate) use replay::{Fault, LaneAtStop, Touch};

use crate::{Instruction, Register};

/// An architecture's number, such as 90 for `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sm(pub u32);

impl Sm {
    /// Only those whose encoding was checked.
    pub fn named(architecture: &str) -> Option<Sm> {
        let number = architecture.strip_prefix("sm_")?.parse().ok()?;
        [75, 80, 86, 89, 90, 100, 120].contains(&number).then_some(Sm(number))
    }

    fn uniform_zero(self) -> u8 {
        if self.0 >= 100 { u8::MAX } else { 63 }
    }
}

/// What an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operand {
    Number(u32),
    Register(Register),
    Constant { bank: u32, offset: u32 },
}

/// A predicate, which may be negated.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Condition {
    index: u8,
    is_negated: bool,
}

/// `PT`, which is always true.
const TRUE: u8 = 7;

impl Condition {
    const ALWAYS: Condition = Condition { index: TRUE, is_negated: false };
    const NEVER: Condition = Condition { index: TRUE, is_negated: true };
}

impl Operand {
    /// The other half of a 64-bit operand.
    fn high(self) -> Option<Operand> {
        Some(match self {
            Operand::Number(0) => self,
            Operand::Register(Register::General(index)) => Operand::Register(Register::General(index.checked_add(1)?)),
            Operand::Register(Register::Uniform(index)) => Operand::Register(Register::Uniform(index.checked_add(1)?)),
            Operand::Constant { bank, offset } => Operand::Constant { bank, offset: offset + 4 },
            _ => return None,
        })
    }
}

impl Instruction {
    fn bit(self, position: u32) -> bool {
        self.bits(position, 1) == 1
    }

    fn signed(self, first: u32, count: u32) -> i64 {
        ((self.encoding() << (128 - first - count)) as i128 >> (128 - count)) as i64
    }

    /// Which of the operands are registers, numbers and constants.
    fn form(self) -> u32 {
        self.bits(9, 3)
    }

    fn condition(self, first: u32) -> Condition {
        Condition { index: self.bits(first, 3) as u8, is_negated: self.bit(first + 3) }
    }

    /// A lane runs the instruction only if this holds.
    fn guard(self) -> Condition {
        self.condition(12)
    }

    fn general(self, first: u32) -> Operand {
        match Register::General(self.bits(first, 8) as u8) {
            Register::ZERO => Operand::Number(0),
            register => Operand::Register(register),
        }
    }

    fn uniform(self, sm: Sm, first: u32) -> Operand {
        match self.bits(first, 8) as u8 & sm.uniform_zero() {
            index if index == sm.uniform_zero() => Operand::Number(0),
            index => Operand::Register(Register::Uniform(index)),
        }
    }

    /// How many bytes a load or a store moves.
    fn width(self) -> Option<u32> {
        [1, 1, 2, 2, 4, 8, 16].get(self.bits(73, 3) as usize).copied()
    }
}
