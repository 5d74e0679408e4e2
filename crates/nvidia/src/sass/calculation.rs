//! The instructions that addresses are computed with.

use offsight_machine::{Coordinate, LaneState};

use super::{Condition, Operand, Sm, TRUE};
use crate::{Instruction, Register};

/// What is multiplied or shifted before the additions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Term {
    Plain(Operand),
    /// A word of the 64-bit product.
    Product {
        factors: [Operand; 2],
        is_signed: bool,
    },
    /// The low or the high word of a pair that is shifted left. Without `high`, the pair is `low` with its sign.
    Shifted {
        low: Operand,
        high: Option<Operand>,
        by: u32,
        takes_high: bool,
    },
    /// All ones if the operand is negative.
    Sign(Operand),
    /// Each bit is looked up in the table by those of the operands.
    Logic {
        operands: [Operand; 3],
        table: u8,
    },
}

/// `term + addends + carries`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Calculation {
    pub destination: Register,
    pub term: Term,
    pub addends: [Operand; 2],
    pub carries: [Condition; 2],
    /// The predicate that gets the carry, if one does.
    pub carry_out: Option<u8>,
    /// The destination, the addends and a plain term are pairs.
    pub is_wide: bool,
}

const ZERO: Operand = Operand::Number(0);

impl Instruction {
    fn constant(self) -> Operand {
        Operand::Constant { bank: self.bits(54, 5), offset: self.bits(38, 16) }
    }

    /// The second and the third source. `None` if the one in the low word is negated, or of another kind.
    fn sources(self, sm: Sm) -> Option<(Operand, Operand)> {
        let low = match self.form() {
            2 | 4 => Operand::Number((self.encoding() >> 32) as u32),
            _ if self.bits(62, 2) != 0 => return None,
            1 => self.general(32),
            3 | 5 if !self.bit(91) => self.constant(),
            6 | 7 => self.uniform(sm, 32),
            _ => return None,
        };
        Some(if matches!(self.form(), 2 | 3 | 7) { (self.general(64), low) } else { (low, self.general(64)) })
    }

    fn coordinate(self) -> Option<Operand> {
        let (coordinate, axis) = match self.bits(72, 8) as u8 {
            number @ 0x21..=0x23 => (Coordinate::ThreadIdx, number - 0x21),
            number @ 0x25..=0x27 => (Coordinate::BlockIdx, number - 0x25),
            _ => return None,
        };
        Some(Operand::Register(Register::State(LaneState::Coordinate(coordinate, axis))))
    }

    /// The moves, and the loads of constants.
    fn copy(self, sm: Sm) -> Option<(Register, Operand, bool)> {
        let (general, uniform) = (Register::General(self.destination()), Register::Uniform(self.destination()));
        let is_pair = || self.width().filter(|bytes| matches!(bytes, 4 | 8)).map(|bytes| bytes == 8);
        let modifiers = self.bits(72, 19);
        Some(match (self.operation(), self.form()) {
            (0x002, 1 | 4 | 5 | 6) if modifiers == 0xf => (general, self.sources(sm)?.0, false),
            (0x002, 1) if modifiers == 0x10f && sm >= Sm(100) => (general, self.sources(sm)?.0, true),
            (0x082, 4 | 6) if modifiers == 0 => (uniform, self.sources(sm)?.0, false),
            (0x182, 5) if self.general(24) == ZERO && self.bits(76, 16) == 0 => (general, self.constant(), is_pair()?),
            (0x0b9, 5) if self.bits(76, 16) == 0 => (uniform, self.constant(), is_pair()?),
            (0x1ac, 3) if sm >= Sm(100) && self.uniform(sm, 24) == ZERO && self.bits(76, 15) == 0 => {
                (uniform, Operand::Constant { bank: self.bits(54, 5), offset: self.bits(37, 17) }, is_pair()?)
            }
            (0x119, _) => (general, self.coordinate()?, false),
            (0x1c3, _) => (uniform, self.coordinate()?, false),
            // `-0 * 0 + x` in two halves is how ptxas moves a number on the floating-point unit.
            (0x031 | 0x035, 2) if self.bits(64, 27) == 0x1ff && self.general(24) == ZERO => {
                (general, self.sources(sm)?.1, false)
            }
            _ => return None,
        })
    }

    pub(super) fn calculation(self, sm: Sm) -> Option<Calculation> {
        let mut own = Calculation {
            destination: Register::General(self.destination()),
            term: Term::Plain(self.general(24)),
            addends: [ZERO; 2],
            carries: [Condition::NEVER; 2],
            carry_out: None,
            is_wide: false,
        };
        if let Some((destination, source, is_wide)) = self.copy(sm) {
            return Some(Calculation { destination, term: Term::Plain(source), is_wide, ..own });
        }
        let (first, (second, third)) = (self.general(24), self.sources(sm)?);
        let (negates_first, negates_third, is_extended) = (self.bit(72), self.bit(75), self.bit(74));
        let carry_in = |first| if is_extended { self.condition(first) } else { Condition::NEVER };
        let carry_out = Some(self.bits(81, 3) as u8).filter(|index| *index != TRUE);
        match self.operation() {
            // IADD3. With two carries out, which of them gets which is not known.
            0x010 if !negates_first && !negates_third => {
                let has_one_carry = third == ZERO && self.bits(84, 3) == TRUE.into();
                (own.addends, own.carries) = ([second, third], [carry_in(87), carry_in(77)]);
                own.carry_out = carry_out.filter(|_| has_one_carry && !is_extended);
            }
            // LEA
            0x011 if !negates_first => {
                let high = if self.bit(73) { None } else { Some(third) };
                own.term = Term::Shifted { low: first, high, by: self.bits(75, 5), takes_high: self.bit(80) };
                (own.addends[0], own.carries[0], own.carry_out) = (second, carry_in(87), carry_out);
            }
            // LOP3
            0x012 => own.term = Term::Logic { operands: [first, second, third], table: self.bits(72, 8) as u8 },
            // SHF.L.U32, SHF.L.U64.HI, and SHF.R.S32.HI by 31
            0x019 => {
                own.term = match (self.bits(72, 9), second) {
                    (0x006, Operand::Number(by @ ..32)) => {
                        Term::Shifted { low: first, high: None, by, takes_high: false }
                    }
                    (0x102, Operand::Number(by @ ..32)) => {
                        Term::Shifted { low: first, high: Some(third), by, takes_high: true }
                    }
                    (0x114, Operand::Number(31)) => Term::Sign(third),
                    _ => return None,
                }
            }
            // IMAD, IMAD.WIDE
            operation @ (0x024 | 0x025) if !negates_third && (operation == 0x024 || !is_extended) => {
                own.term = Term::Product { factors: [first, second], is_signed: self.bit(73) };
                (own.addends[0], own.carries[0], own.is_wide) = (third, carry_in(87), operation == 0x025);
            }
            // IADD, VIADD
            0x035 if sm >= Sm(100) && self.bits(72, 19) & !2 == 0x7_8e00 => {
                (own.addends[0], own.is_wide) = (second, self.bit(73));
            }
            0x036 if self.bits(64, 27) == 0 => own.addends[0] = second,
            _ => return None,
        }
        Some(own)
    }
}
