//! The address operand of loads, stores and atomic operations.

use offsight_target::Space;

use super::{Operand, Sm};
use crate::Instruction;

/// The address is `register * scale + uniform + offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Addressing {
    pub space: Space,
    pub register: Operand,
    /// The register is the lower of a pair.
    pub is_wide: bool,
    pub scale: u64,
    /// In the generic space, the lower of a pair.
    pub uniform: Operand,
    pub offset: i64,
    pub size: Option<u32>,
}

/// The instruction has a field for a uniform register: a part of the address, or from sm_80 on mostly a descriptor.
const HAS_UNIFORM: u32 = 91;
const IS_64_BIT: u32 = 72;

impl Instruction {
    pub(super) fn addressing(self, sm: Sm) -> Option<Addressing> {
        let plain = Addressing {
            space: Space::Generic,
            register: self.general(24),
            is_wide: false,
            scale: 1,
            uniform: Operand::Number(0),
            offset: self.signed(40, 24),
            size: self.width(),
        };
        let uniform = |first| if self.bit(HAS_UNIFORM) { self.uniform(sm, first) } else { Operand::Number(0) };
        let shared = |first| {
            let scale = [1, 4, 8, 16][self.bits(78, 2) as usize];
            (scale == 1 || sm < Sm(90)).then_some(Addressing {
                space: Space::Shared,
                scale,
                uniform: uniform(first),
                ..plain
            })
        };
        match self.operation() {
            0x183 | 0x187 if !self.bit(HAS_UNIFORM) => Some(Addressing { space: Space::Local, ..plain }),
            0x184 => shared(32),
            0x188 => shared(64),
            0x18c | 0x18d => Some(Addressing { size: self.atomic_width(), ..shared(64)? }),
            _ if !self.bit(IS_64_BIT) => None,
            0x180 | 0x185 if !self.bit(HAS_UNIFORM) => {
                Some(Addressing { is_wide: true, offset: self.signed(32, 32), ..plain })
            }
            0x181 | 0x186 if !self.bit(HAS_UNIFORM) => Some(Addressing { is_wide: true, ..plain }),
            0x180 | 0x181 if sm == Sm(75) => Some(Addressing { is_wide: self.bit(90), uniform: uniform(32), ..plain }),
            0x185 | 0x186 if sm == Sm(75) => Some(Addressing { is_wide: self.bit(90), uniform: uniform(64), ..plain }),
            0x180 | 0x181 | 0x185 | 0x186 if self.bit(76) && self.bit(90) => {
                Some(Addressing { is_wide: true, ..plain })
            }
            0x18a | 0x18b | 0x18e | 0x1a2 | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => self.atomic(sm, plain),
            _ => None,
        }
    }

    fn atomic(self, sm: Sm, plain: Addressing) -> Option<Addressing> {
        let wide = Addressing { is_wide: true, size: self.atomic_width(), ..plain };
        let is_reduction = matches!(self.operation(), 0x18e | 0x1a6);
        match sm.0 {
            _ if !self.bit(HAS_UNIFORM) => Some(wide),
            80..=90 if is_reduction && self.bit(71) && self.bit(90) => Some(wide),
            80..=90 if !is_reduction && self.bit(70) && self.bit(71) => Some(wide),
            100.. if is_reduction && self.bit(90) => Some(wide),
            100.. if !is_reduction && self.bit(63) => Some(Addressing { offset: self.signed(40, 23), ..wide }),
            _ => None,
        }
    }

    fn atomic_width(self) -> Option<u32> {
        match (self.operation(), self.bits(73, 3)) {
            (0x1a2 | 0x1a3 | 0x1a6, 1) if self.bit(76) => Some(4),
            (0x1a2 | 0x1a3 | 0x1a6, 7) if self.bit(76) => Some(8),
            (0x1a2 | 0x1a3 | 0x1a6, _) => None,
            (_, 0 | 1) => Some(4),
            (_, 2) => Some(8),
            _ => None,
        }
    }
}
