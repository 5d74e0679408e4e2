//! Runs a few instructions on what is known: those that build a constant, and those of a runtime's own getter.

use yaxpeax_arm::armv8::a64::{Opcode, Operand, ShiftStyle};

use super::decode::flow;
use super::word::{Word, constant, cut, general, width};
use crate::{Base, Destination, Extension, Fetched, Flow, Instruction, Memory, Purpose};

const MAX_STEPS: usize = 64;
/// A constant takes four moves at most, and another into a vector register.
const MAX_LEAD: usize = 8;
/// `mrs x0, tpidr_el0`
const READ_THREAD_POINTER: u32 = 0xd53b_d040;

struct Emulator<'a> {
    memory: Memory<'a>,
    thread_pointer: Option<u64>,
    /// `None` is unknown.
    general: [Option<Fetched>; 32],
    vectors: [Option<u128>; 32],
    /// The operands of the last comparison.
    compared: Option<(i64, i64)>,
}

fn plain(value: u64) -> Fetched {
    Fetched { value, origin: None }
}

fn signed(value: u64, register: Operand) -> i64 {
    if width(register) == 4 { i64::from(value as i32) } else { value.cast_signed() }
}

fn vector(operand: Operand) -> Option<usize> {
    match operand {
        Operand::SIMDRegister(_, number) | Operand::SIMDRegisterElements(_, number, _) => {
            Some(usize::from(number) % 32)
        }
        _ => None,
    }
}

impl<'a> Emulator<'a> {
    fn new(memory: Memory<'a>, thread_pointer: Option<u64>) -> Emulator<'a> {
        Emulator { memory, thread_pointer, general: [None; 32], vectors: [None; 32], compared: None }
    }

    fn register(&self, number: u32) -> Option<Fetched> {
        *self.general.get(number as usize)?
    }

    fn operand(&self, operand: Operand) -> Option<Fetched> {
        match operand {
            _ if let Some(value) = constant(operand) => Some(plain(value)),
            Operand::RegShift(ShiftStyle::LSL, 0, _, number) => self.register(number.into()),
            Operand::RegShift(style, shift, _, number) => {
                let value = self.register(number.into())?.value;
                let extended = match style {
                    ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX => value,
                    ShiftStyle::SXTW => Extension::SignedHalf.of(value),
                    ShiftStyle::UXTW => Extension::UnsignedHalf.of(value),
                    _ => return None,
                };
                extended.checked_shl(shift.into()).map(plain)
            }
            _ => self.register(general(operand)?).map(|it| Fetched { value: cut(it.value, operand), ..it }),
        }
    }

    fn value(&self, operand: Operand) -> Option<u64> {
        Some(self.operand(operand)?.value)
    }

    /// The bits that a load gets, and their address.
    fn loaded(&self, word: &Word) -> Option<(u128, u64)> {
        let access = word.access().filter(|access| access.purpose == Purpose::Read)?;
        let mut address = access.offset.cast_unsigned();
        if let Base::Register(base) = access.base {
            address = address.wrapping_add(self.register(base)?.value);
        }
        if let Some((index, scale)) = access.index {
            address = address.wrapping_add(access.extension.of(self.register(index)?.value).wrapping_mul(scale.into()));
        }
        let mut bytes = [0; 16];
        (self.memory)(address, bytes.get_mut(..access.size)?)?;
        Some((u128::from_le_bytes(bytes), address))
    }

    fn holds(&self, condition: u8) -> Option<bool> {
        let (a, b) = self.compared?;
        let holds = match condition >> 1 {
            0 => a == b,
            1 => a.cast_unsigned() >= b.cast_unsigned(),
            4 => a.cast_unsigned() > b.cast_unsigned(),
            5 => a >= b,
            6 => a > b,
            _ => return None,
        };
        Some(holds != (condition & 1 == 1))
    }

    fn general_result(&self, word: &Word) -> Option<Fetched> {
        let [result, first, second, third] = word.operands;
        Some(match word.opcode {
            _ if let Some(value) = word.fixed_result() => plain(value),
            Opcode::MRS if word.bits & !31 == READ_THREAD_POINTER => plain(self.thread_pointer?),
            Opcode::MOVK if let Operand::ImmShift(_, shift @ ..64) = first => {
                plain(self.value(result)? & !(0xffff << shift) | constant(first)?)
            }
            Opcode::ORR if constant(first) == Some(0) => self.operand(second)?,
            Opcode::ADD | Opcode::ADDS => plain(self.value(first)?.wrapping_add(self.value(second)?)),
            Opcode::SUB | Opcode::SUBS => plain(self.value(first)?.wrapping_sub(self.value(second)?)),
            // `sxtw`
            Opcode::SBFM if [second, third].map(constant) == [Some(0), Some(31)] => {
                plain(Extension::SignedHalf.of(self.value(first)?))
            }
            Opcode::LDR | Opcode::LDUR | Opcode::LDRB | Opcode::LDRH => {
                self.loaded(word).map(|(bits, address)| Fetched { value: bits as u64, origin: Some(address) })?
            }
            Opcode::LDRSW => plain(Extension::SignedHalf.of(self.loaded(word)?.0 as u64)),
            Opcode::CSEL | Opcode::CSINC if let Operand::ConditionCode(condition) = third => {
                match (self.holds(condition)?, word.opcode) {
                    (true, _) => self.operand(first)?,
                    (false, Opcode::CSEL) => self.operand(second)?,
                    (false, _) => plain(self.value(second)?.wrapping_add(1)),
                }
            }
            _ => return None,
        })
    }

    fn vector_result(&self, word: &Word) -> Option<u128> {
        let [result, source, ..] = word.operands;
        match (word.opcode, result, source) {
            (Opcode::MOVI, ..) => constant(source).filter(|bits| *bits == 0).map(u128::from),
            (Opcode::LDR | Opcode::LDUR, ..) => Some(self.loaded(word)?.0),
            (Opcode::FMOV, Operand::SIMDRegister(..), Operand::ImmediateDouble(value)) => match width(result) {
                4 => Some((value as f32).to_bits().into()),
                8 => Some(value.to_bits().into()),
                _ => None,
            },
            (Opcode::FMOV, Operand::SIMDRegister(..), _) if width(result) >= 4 => self.value(source).map(u128::from),
            _ => None,
        }
    }

    /// Runs an instruction that is no branch. What it cannot compute becomes unknown.
    fn step(&mut self, word: &Word) {
        use Opcode::*;
        let [result, first, second, _] = word.operands;
        let (in_general, in_vector) = (self.general_result(word), self.vector_result(word));
        let operands = || Some((signed(self.value(first)?, result), signed(self.value(second)?, result)));
        self.compared = match word.opcode {
            SUBS => operands(),
            // These leave the flags alone.
            ADD | SUB | ORR | MOVZ | MOVN | MOVK | ADRP | MRS | CSEL | CSINC | HINT => self.compared,
            _ => self.compared.filter(|_| word.is_load_or_store()),
        };
        let changed = word.changed();
        (0..32).filter(|number| changed >> number & 1 != 0).for_each(|number| self.general[number] = None);
        if let Some((number, content)) = general(result).zip(in_general) {
            self.general[number as usize] = Some(Fetched { value: cut(content.value, result), ..content });
        }
        match vector(result).zip(in_vector) {
            Some((number, content)) => self.vectors[number] = Some(content),
            None if general(result).is_some() || matches!(word.opcode, STR | STUR | STP) => {}
            None => self.vectors = [None; 32],
        }
    }

    fn is_taken(&self, branch: &Word) -> Option<bool> {
        let [first, second, ..] = branch.operands;
        match branch.opcode {
            Opcode::Bcc(condition) => self.holds(condition),
            Opcode::CBZ | Opcode::CBNZ => Some((self.value(first)? == 0) == (branch.opcode == Opcode::CBZ)),
            Opcode::TBZ | Opcode::TBNZ => {
                Some((self.value(first)? >> (constant(second)? % 64) & 1 == 0) == (branch.opcode == Opcode::TBZ))
            }
            _ => None,
        }
    }
}

pub(super) fn stored_constant(read_only: Memory<'_>, before: &[Instruction], store: &Instruction) -> Option<u128> {
    let mut emulator = Emulator::new(read_only, None);
    for instruction in &before[before.len().saturating_sub(MAX_LEAD)..] {
        match instruction.flow {
            Flow::Next => emulator.step(&Word::read(read_only, instruction.address)?),
            _ => emulator = Emulator::new(read_only, None),
        }
    }
    let source = Word::read(read_only, store.address)?.operands[0];
    match vector(source) {
        Some(number) => emulator.vectors[number],
        None => emulator.value(source).map(u128::from),
    }
}

pub(super) fn follow_getter(
    memory: Memory<'_>,
    entry: u64,
    thread_pointer: Option<u64>,
    called: Option<u64>,
) -> Option<Fetched> {
    let (mut emulator, mut address) = (Emulator::new(memory, thread_pointer), entry);
    for _ in 0..MAX_STEPS {
        let word = Word::read(memory, address)?;
        address = word.end();
        match flow(&word) {
            Flow::Return => return emulator.register(0).map(|it| Fetched { value: it.value & 0xffff_ffff, ..it }),
            Flow::Next => emulator.step(&word),
            Flow::Call(Destination::At(_)) => {
                emulator = Emulator::new(memory, thread_pointer);
                emulator.general[0] = Some(plain(called?));
            }
            Flow::Jump(Destination::At(to)) => address = to,
            Flow::Branch(to) if emulator.is_taken(&word)? => address = to,
            Flow::Branch(_) => {}
            _ => return None,
        }
    }
    None
}
