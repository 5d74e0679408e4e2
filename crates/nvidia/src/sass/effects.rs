//! Which registers an instruction may change, and where it may lead.

use super::{Condition, Sm, TRUE};
use crate::instruction::SIZE;
use crate::{Instruction, Register};

const BRANCH: u16 = 0x147;
const EXIT: u16 = 0x14d;

/// How many registers in a row an instruction may set, from its destination on.
#[derive(Clone, Copy)]
struct Writes {
    general: u8,
    uniform: u8,
    /// It has fields for predicates that it sets.
    predicates: bool,
}

impl Instruction {
    /// `None` for an unknown instruction.
    fn writes(self, sm: Sm) -> Option<Writes> {
        let nothing = Writes { general: 0, uniform: 0, predicates: false };
        let loaded = self.width().map_or(4, |bytes| bytes.div_ceil(4) as u8);
        // From sm_100 on, many integer instructions have a 64-bit form.
        let integer = if sm >= Sm(100) { 2 } else { 1 };
        let general = |general| Writes { general, ..nothing };
        let with_predicates = |general| Writes { general, predicates: true, ..nothing };
        Some(match self.operation() {
            // MOV
            0x002 => general(if self.bit(80) || self.form() == 2 { 2 } else { 1 }),
            // FSEL, FMNMX, IABS, PRMT, SHF, FMUL, FADD, FFMA, HADD2, HFMA2, HMUL2, VIADD, I2FP, MUFU, POPC, S2R
            0x008
            | 0x009
            | 0x013
            | 0x016
            | 0x019
            | 0x020
            | 0x021
            | 0x023
            | 0x030..=0x032
            | 0x036
            | 0x045
            | 0x108
            | 0x109
            | 0x119 => general(1),
            // SEL
            0x007 => general(integer),
            // CS2R, DMUL, DADD, DFMA, and conversions
            0x005 | 0x028 | 0x029 | 0x02b | 0x104..=0x106 | 0x110..=0x112 => general(2),
            // IADD3, LEA, LOP3, IMAD, IMAD.HI
            0x010..=0x012 | 0x024 | 0x027 => with_predicates(1),
            // IADD, which before is HFMA2.MMA
            0x035 => with_predicates(if sm >= Sm(100) && self.bit(73) { 2 } else { 1 }),
            // IMNMX, VIADDMNMX, VIMNMX
            0x017 | 0x046 | 0x048 => with_predicates(integer),
            // IMAD.WIDE
            0x025 => with_predicates(2),
            // FSETP, ISETP, PLOP3, DSETP, FCHK
            0x00b | 0x00c | 0x01c | 0x02a | 0x102 => with_predicates(0),
            // LD, LDC, LDL, LDS
            0x180 | 0x182..=0x184 => general(loaded),
            // LDG
            0x181 => with_predicates(loaded),
            // ATOM, ATOMS, ATOMG
            0x18a..=0x18d | 0x1a2 | 0x1a3 | 0x1a8 | 0x1a9 => with_predicates(4),
            // UMOV, USEL, UIADD3, ULEA, ULOP3, USHF, UIMAD, S2UR
            0x082 | 0x087 | 0x090..=0x092 | 0x099 | 0x0a4 | 0x1c3 => Writes { uniform: integer, ..nothing },
            // UIMAD.WIDE
            0x0a5 => Writes { uniform: 2, ..nothing },
            // R2UR
            0x0ca => Writes { uniform: 1, predicates: true, ..nothing },
            // ULDC, LDCU
            0x0b9 => Writes { uniform: loaded, ..nothing },
            0x1ac if sm >= Sm(100) => Writes { uniform: loaded, ..nothing },
            // UISETP, NOP, DEPBAR, BSSY, YIELD, NANOSLEEP, the stores, RED, MEMBAR
            0x08c | 0x118 | 0x11a | 0x145 | 0x146 | 0x15d | 0x185..=0x188 | 0x18e | 0x1a6 | 0x192 | BRANCH | EXIT => {
                nothing
            }
            _ => return None,
        })
    }

    /// It errs towards yes.
    pub(super) fn may_write(self, sm: Sm, register: Register) -> bool {
        let Some(writes) = self.writes(sm) else { return true };
        let is_among = |index: u8, count| index.checked_sub(self.destination()).is_some_and(|past| past < count);
        match register {
            Register::General(index) => is_among(index, writes.general),
            Register::Uniform(index) => is_among(index, writes.uniform),
            Register::Predicate(index) => {
                writes.predicates && index != TRUE && [81, 84].map(|first| self.bits(first, 3)).contains(&index.into())
            }
            Register::UniformPredicate(_) | Register::State(_) => true,
        }
    }

    /// Whether each lane goes on to the next instruction, and no other lane joins them there.
    pub(super) fn goes_straight_on(self) -> bool {
        !matches!(self.operation(), 0x140..=0x144 | 0x147..=0x154 | 0x157..=0x15c | 0x15e | 0x15f)
    }

    /// Whether lanes may come to the next instruction from this one, without running other code in between.
    pub(super) fn may_fall_through(self) -> bool {
        self.goes_straight_on() || matches!(self.operation(), BRANCH | EXIT) && self.guard() != Condition::ALWAYS
    }

    /// `BRX`, `JMP` and `JMX` lead to where the instruction does not say.
    pub(super) fn may_jump_anywhere(self) -> bool {
        matches!(self.operation(), 0x149 | 0x14a | 0x14c)
    }

    /// Where a branch at this offset in its section leads.
    pub(super) fn branch_target(self, sm: Sm, offset: u64) -> Option<u64> {
        let high = (self.operation() == BRANCH).then(|| self.signed(34, 48))?;
        let words = if sm >= Sm(90) { high << 8 | i64::from(self.bits(16, 8)) } else { high };
        Some((offset + SIZE).wrapping_add_signed(4 * words))
    }
}
