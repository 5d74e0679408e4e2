//! One instruction as yaxpeax decodes it, and what its operands amount to.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{
    DecodeError, InstDecoder, Instruction, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode,
};

use super::registers::SP;
use crate::{Access, Base, Extension, Format, Purpose};

pub(super) const SIZE: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Word {
    pub address: u64,
    pub bits: u32,
    /// `Invalid` for one of SVE or SME too, which yaxpeax does not know.
    pub opcode: Opcode,
    pub operands: [Operand; 4],
    pub is_valid: bool,
}

/// The number of a general register. The zero register has none.
pub(super) fn general(operand: Operand) -> Option<u32> {
    match operand {
        Operand::Register(_, number @ ..31) | Operand::RegisterOrSP(_, number) => Some(number.into()),
        _ => None,
    }
}

fn vector_size(size: SIMDSizeCode) -> usize {
    match size {
        SIMDSizeCode::B => 1,
        SIMDSizeCode::H => 2,
        SIMDSizeCode::S => 4,
        SIMDSizeCode::D => 8,
        SIMDSizeCode::Q => 16,
    }
}

/// In bytes. It is 0 for what is no register.
pub(super) fn width(operand: Operand) -> usize {
    match operand {
        Operand::Register(size, _) | Operand::RegisterOrSP(size, _) => 4 << usize::from(size == SizeCode::X),
        Operand::RegisterPair(size, _) => 8 << usize::from(size == SizeCode::X),
        Operand::SIMDRegister(size, _) | Operand::SIMDRegisterElements(size, ..) => vector_size(size),
        Operand::SIMDRegisterGroup(size, _, _, count) => vector_size(size) * usize::from(count),
        Operand::SIMDRegisterGroupLane(_, size, count, _) => vector_size(size) * usize::from(count),
        _ => 0,
    }
}

pub(super) fn constant(operand: Operand) -> Option<u64> {
    match operand {
        Operand::Immediate(value) => Some(value.into()),
        Operand::Imm64(value) => Some(value),
        Operand::Imm16(value) => Some(value.into()),
        Operand::ImmShift(value, shift) => u64::from(value).checked_shl(shift.into()),
        Operand::Register(_, 31) | Operand::RegShift(_, _, _, 31) => Some(0),
        _ => None,
    }
}

/// The result as a register of this width holds it.
pub(super) fn cut(value: u64, register: Operand) -> u64 {
    if width(register) == 4 { value & 0xffff_ffff } else { value }
}

pub(super) fn words(code: &[u8], address: u64) -> impl Iterator<Item = Word> {
    (0..).zip(code.as_chunks().0).map(move |(index, bytes)| Word::new(*bytes, address.wrapping_add(SIZE * index)))
}

impl Word {
    pub fn new(bytes: [u8; 4], address: u64) -> Word {
        let decoded = InstDecoder::default().decode(&mut U8Reader::new(&bytes));
        let is_valid = matches!(decoded, Ok(_) | Err(DecodeError::IncompleteDecoder));
        let Instruction { opcode, operands } = decoded.unwrap_or_default();
        Word { address, bits: u32::from_le_bytes(bytes), opcode, operands, is_valid }
    }

    pub fn read(memory: crate::Memory<'_>, address: u64) -> Option<Word> {
        let mut bytes = [0; 4];
        address.is_multiple_of(SIZE).then(|| memory(address, &mut bytes))?.map(|()| Word::new(bytes, address))
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(SIZE)
    }

    /// The address that it names relative to itself.
    pub fn relative(&self) -> Option<u64> {
        let origin = if self.opcode == Opcode::ADRP { self.address & !0xfff } else { self.address };
        self.operands.iter().find_map(|operand| match operand {
            Operand::PCOffset(offset) => Some(origin.wrapping_add_signed(*offset)),
            _ => None,
        })
    }

    /// The value that it gives its first operand, if that depends on no register.
    pub fn fixed_result(&self) -> Option<u64> {
        let [result, first, second, _] = self.operands;
        let value = match self.opcode {
            Opcode::ADR | Opcode::ADRP => self.relative()?,
            Opcode::MOVZ => constant(first)?,
            Opcode::MOVN => !constant(first)?,
            Opcode::ORR => constant(first)? | constant(second)?,
            _ => return None,
        };
        Some(cut(value, result))
    }

    /// The register and the constant that `add` or `sub` adds to it.
    pub fn sum(&self) -> Option<(u32, i64)> {
        let [_, base, amount, _] = self.operands;
        let amount = constant(amount)?.cast_signed();
        match self.opcode {
            Opcode::ADD => Some((general(base)?, amount)),
            Opcode::SUB => Some((general(base)?, amount.wrapping_neg())),
            _ => None,
        }
    }

    pub fn is_load_or_store(&self) -> bool {
        self.bits >> 25 & 0b101 == 0b100
    }

    /// A branch, a hint, or an access to a system register.
    pub fn is_system(&self) -> bool {
        self.bits >> 26 & 7 == 0b101
    }

    /// A load that marks its address, a store that needs that mark, or one of their kin that only order or compare.
    pub fn is_exclusive_class(&self) -> bool {
        self.bits >> 24 & 0x3f == 0b001000
    }

    fn is_atomic(&self) -> bool {
        let is_swap = matches!(self.opcode, Opcode::CAS(_) | Opcode::CASB(_) | Opcode::CASH(_) | Opcode::CASP(_));
        let is_load = matches!(self.opcode, Opcode::LDAPR | Opcode::LDAPRB | Opcode::LDAPRH);
        is_swap || self.bits & 0x3f20_0c00 == 0x3820_0000 && !is_load
    }

    fn is_literal(&self) -> bool {
        self.bits & 0x3b00_0000 == 0x1800_0000
    }

    /// Whether a load or store only stores.
    fn is_store(&self) -> bool {
        let is_single_general = matches!(self.bits >> 24 & 0x3f, 0b111000 | 0b111001 | 0b011001);
        match self.opcode {
            Opcode::LDAPR | Opcode::LDAPRB | Opcode::LDAPRH | Opcode::LDRAA | Opcode::LDRAB => false,
            _ if self.is_literal() || self.is_atomic() => false,
            // The further bit makes a load extend the sign.
            _ if is_single_general => self.bits >> 22 & 3 == 0,
            _ => self.bits >> 22 & 1 == 0,
        }
    }

    fn access_size(&self) -> usize {
        let [first, second, third, _] = self.operands;
        match (self.opcode, first) {
            (Opcode::LDPSW, _) => 8,
            (Opcode::LDRSW, _) => 4,
            (Opcode::LDP | Opcode::STP | Opcode::LDNP | Opcode::STNP | Opcode::LDXP | Opcode::LDAXP, _) => {
                2 * width(second)
            }
            (Opcode::STXP | Opcode::STLXP, _) => 2 * width(third),
            (
                Opcode::LD1R | Opcode::LD2R | Opcode::LD3R | Opcode::LD4R,
                Operand::SIMDRegisterGroup(.., size, count),
            ) => vector_size(size) * usize::from(count),
            (_, Operand::Register(..)) if !self.is_literal() => 1 << (self.bits >> 30),
            _ => width(first),
        }
    }

    /// The memory that it loads or stores. A prefetch has none, and that of tags and signed pointers is not known.
    pub fn access(&self) -> Option<Access> {
        let is_special = matches!(self.opcode, Opcode::PRFM | Opcode::PRFUM | Opcode::LDRAA | Opcode::LDRAB)
            || self.bits & 0xff20_0000 == 0xd920_0000;
        if !self.is_load_or_store() || is_special {
            return None;
        }
        let (base, index, extension, offset) = self.operands.iter().find_map(|operand| {
            let from = |base: u16, offset: i32| (Base::Register(base.into()), None, Extension::None, offset.into());
            Some(match *operand {
                Operand::RegPreIndex(base, offset, _) => from(base, offset),
                Operand::RegPostIndex(base, _) | Operand::RegPostIndexReg(base, _) => from(base, 0),
                Operand::RegRegOffset(base, 31, ..) => from(base, 0),
                Operand::RegRegOffset(base, index, _, style, shift) => {
                    let extension = match style {
                        ShiftStyle::SXTW => Extension::SignedHalf,
                        ShiftStyle::UXTW => Extension::UnsignedHalf,
                        _ => Extension::None,
                    };
                    (Base::Register(base.into()), Some((index.into(), 1_u8.checked_shl(shift.into())?)), extension, 0)
                }
                Operand::PCOffset(_) => (Base::Code, None, Extension::None, self.relative()?.cast_signed()),
                _ => return None,
            })
        })?;
        let purpose = if self.is_store() || self.is_atomic() { Purpose::Write } else { Purpose::Read };
        let size = Some(self.access_size()).filter(|size| *size > 0)?;
        Some(Access { base, index, extension, offset, is_thread_local: false, size, purpose, format: Format::Other })
    }

    /// The base register that a load or store moves, and by how much if that is constant.
    pub fn writeback(&self) -> Option<(u32, Option<i64>)> {
        self.operands.iter().find_map(|operand| match *operand {
            Operand::RegPreIndex(base, offset, true) | Operand::RegPostIndex(base, offset @ (..=-1 | 1..)) => {
                Some((base.into(), Some(offset.into())))
            }
            Operand::RegPostIndexReg(base, _) => Some((base.into(), None)),
            _ => None,
        })
    }

    /// The general register that is its result, unless it loads or stores.
    pub fn result(&self) -> Option<u32> {
        use Opcode::*;
        match self.opcode {
            // SVE's `addvl` and `addpl`.
            Invalid if self.bits & 0xffa0_f000 == 0x0420_5000 => Some(self.bits & 31),
            // Those that have a general result have it here too.
            Invalid => Some(self.bits & 31).filter(|number| *number != SP),
            CBZ | CBNZ | TBZ | TBNZ | CCMP | CCMN | RET | MSR | SYS(_) | SETF8 | SETF16 | RMIF => None,
            BR | BRAA | BRAAZ | BRAB | BRABZ | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => None,
            SVC => Some(0),
            _ => general(self.operands[0]).filter(|_| !self.is_load_or_store()),
        }
    }

    /// The general registers that it may change, as bits. A callee's changes do not count.
    pub fn changed(&self) -> u32 {
        let mut changed = self.result().map_or(0, |number| 1 << number);
        if self.is_load_or_store() && (!self.is_store() || self.is_exclusive_class()) {
            for operand in self.operands {
                changed |= match operand {
                    Operand::RegisterPair(_, number @ ..31) => 3 << number & !(1 << SP),
                    _ => general(operand).map_or(0, |number| 1 << number),
                };
            }
        }
        changed | self.writeback().map_or(0, |(base, _)| 1 << base)
    }
}
