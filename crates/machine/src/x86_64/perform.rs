//! The integer instructions, on values that may not be known. Any other only forgets what it changes.

use iced_x86::{self as iced, ConditionCode, FlowControl, Mnemonic, OpKind, Register};

use super::decode::{access, decoder};
use super::effect;
use super::registers::{EFLAGS, RAX, RSP, number_of};
use crate::perform::mask;
use crate::{Access, Base, Purpose, Storage, Word};

const RDX: u32 = 1;
const CARRY: u64 = 1;
const ZERO: u64 = 2;
const SIGN: u64 = 4;
const OVERFLOW: u64 = 8;

fn signed(bits: u64, size: u8) -> i64 {
    let spare = 64 - 8 * u32::from(size);
    (bits << spare).cast_signed() >> spare
}

fn word(bits: Option<u64>) -> Word {
    bits.map_or(Word::UNKNOWN, Word::of)
}

fn flags_of(result: u64, size: u8, carries: bool, overflows: bool) -> u64 {
    let set =
        [(CARRY, carries), (ZERO, result & mask(size) == 0), (SIGN, signed(result, size) < 0), (OVERFLOW, overflows)];
    set.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum()
}

/// The result and the flags.
fn arithmetic(mnemonic: Mnemonic, a: u64, b: u64, size: u8) -> (u64, Option<u64>) {
    use Mnemonic::*;
    let (x, y) = (i128::from(signed(a, size)), i128::from(signed(b, size)));
    let exact = |result: i128, carries| {
        (result as u64, Some(flags_of(result as u64, size, carries, result != signed(result as u64, size).into())))
    };
    let logical = |result| (result, Some(flags_of(result, size, false, false)));
    let count = (b & if size == 8 { 63 } else { 31 }) as u32;
    match mnemonic {
        Add => exact(x + y, u128::from(a) + u128::from(b) > mask(size).into()),
        Sub | Cmp => exact(x - y, a < b),
        And | Test => logical(a & b),
        Or => logical(a | b),
        Xor => logical(a ^ b),
        Shl => (a << count, None),
        Shr => (a >> count, None),
        Sar => ((x >> count) as u64, None),
        _ => ((x * y) as u64, None),
    }
}

fn holds(condition: ConditionCode, flags: u64) -> Option<bool> {
    use ConditionCode as C;
    let [carry, zero, sign, overflow] = [CARRY, ZERO, SIGN, OVERFLOW].map(|flag| flags & flag != 0);
    Some(match condition {
        C::o | C::no => overflow == (condition == C::o),
        C::b | C::ae => carry == (condition == C::b),
        C::e | C::ne => zero == (condition == C::e),
        C::be | C::a => (carry || zero) == (condition == C::be),
        C::s | C::ns => sign == (condition == C::s),
        C::l | C::ge => (sign != overflow) == (condition == C::l),
        C::le | C::g => (zero || sign != overflow) == (condition == C::le),
        _ => return None,
    })
}

struct Performer<'a> {
    instruction: iced::Instruction,
    storage: &'a mut dyn Storage,
}

impl Performer<'_> {
    fn address(&mut self, access: &Access) -> Option<u64> {
        let mut address = Some(access.offset.cast_unsigned()).filter(|_| !access.is_thread_local)?;
        // The low half of a sum needs only the low halves of its terms.
        let size = if self.instruction.mnemonic() == Mnemonic::Lea { self.size(0).max(4) } else { 8 };
        if let Base::Register(base) = access.base {
            address = address.wrapping_add(self.storage.register(base).get(size)?);
        }
        if let Some((index, scale)) = access.index {
            address = address.wrapping_add(self.storage.register(index).get(size)?.wrapping_mul(scale.into()));
        }
        Some(address)
    }

    fn own_address(&mut self) -> Option<u64> {
        self.address(&access(&self.instruction)?)
    }

    fn size(&self, operand: u32) -> u8 {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size() as u8,
            OpKind::Memory => self.instruction.memory_size().size() as u8,
            _ => 8,
        }
    }

    fn read(&mut self, operand: u32) -> Word {
        let size = self.size(operand);
        match self.instruction.op_kind(operand) {
            OpKind::Register => match number_of(self.instruction.op_register(operand)) {
                Some(number) => self.storage.register(number).low(size),
                None => Word::UNKNOWN,
            },
            OpKind::Memory => {
                let address = self.own_address();
                self.storage.load(address, size)
            }
            _ => word(self.instruction.try_immediate(operand).ok()),
        }
    }

    fn set(&mut self, number: u32, size: u8, value: Word) {
        let value = match value.get(4) {
            Some(bits) if size == 4 => Word::of(bits),
            _ if size >= 4 => value.low(size),
            // The other bytes stay, as in `xor eax, eax; sete al`.
            _ => match self.storage.register(number).get(8).zip(value.get(size)) {
                Some((old, new)) => Word::of(old & !mask(size) | new),
                None => value.low(size),
            },
        };
        self.storage.set_register(number, value);
    }

    /// To the first operand.
    fn write(&mut self, value: Word) {
        let size = self.size(0);
        match number_of(self.instruction.op0_register()) {
            Some(number) => self.set(number, size, value),
            None => {
                let address = self.own_address();
                self.storage.store(address, size.into(), value.low(size));
            }
        }
    }

    fn condition(&mut self) -> Option<bool> {
        holds(self.instruction.condition_code(), self.storage.register(EFLAGS).get(8)?)
    }

    fn binary(&mut self) {
        use Mnemonic::*;
        let (mnemonic, size, last) = (self.instruction.mnemonic(), self.size(0), self.instruction.op_count() - 1);
        let is_same = self.instruction.op0_kind() == OpKind::Register
            && self.instruction.op0_register() == self.instruction.op1_register();
        let operands = match mnemonic {
            Xor | Sub if is_same => Some((0, 0)),
            _ => self.read(last - 1).get(size).zip(self.read(last).get(size.min(self.size(last)))),
        };
        let outcome = operands.map(|(a, b)| arithmetic(mnemonic, a, b, size));
        if !matches!(mnemonic, Cmp | Test) {
            self.write(word(outcome.map(|(result, _)| result)));
        }
        self.storage.set_register(EFLAGS, word(outcome.and_then(|(_, flags)| flags)));
    }

    fn divide(&mut self) {
        let size = self.size(0);
        let [low, high] = [RAX, RDX].map(|number| self.storage.register(number).get(size));
        let (divisor, is_signed) = (self.read(0).get(size), self.instruction.mnemonic() == Mnemonic::Idiv);
        let compute = || {
            let widen = |bits| if is_signed { i128::from(signed(bits, size)) } else { i128::from(bits) };
            let dividend = widen(high?).checked_mul(1 << (8 * size))? | i128::from(low?);
            dividend.checked_div(widen(divisor?)).zip(dividend.checked_rem(widen(divisor?)))
        };
        let outcome = compute();
        self.set(RAX, size, word(outcome.map(|(quotient, _)| quotient as u64)));
        self.set(RDX, size, word(outcome.map(|(_, remainder)| remainder as u64)));
        self.storage.set_register(EFLAGS, Word::UNKNOWN);
    }

    /// Moves the stack pointer, and gives the lower of its two values.
    fn move_stack(&mut self, by: i64) -> Option<u64> {
        let before = self.storage.register(RSP).get(8);
        let after = before.map(|before| before.wrapping_add_signed(by));
        self.storage.set_register(RSP, word(after));
        if by < 0 { after } else { before }
    }

    /// Whether each operand is a constant, a plain integer in memory, or the low bytes of a general register.
    fn has_plain_operands(&self) -> bool {
        let is_plain = |operand| match (self.instruction.op_kind(operand), self.instruction.op_register(operand)) {
            (OpKind::Register, Register::AH | Register::BH | Register::CH | Register::DH) => false,
            (OpKind::Register, register) => register.is_gpr(),
            (OpKind::Memory, _) => {
                self.instruction.mnemonic() == Mnemonic::Lea || (1..=8).contains(&self.size(operand))
            }
            _ => self.instruction.try_immediate(operand).is_ok(),
        };
        (0..self.instruction.op_count()).all(is_plain)
    }

    /// Returns whether the instruction is one of those that are known.
    fn compute(&mut self) -> bool {
        use Mnemonic::*;
        match (self.instruction.mnemonic(), self.instruction.op_count()) {
            (Mov, _) => {
                let value = self.read(1);
                self.write(value);
            }
            (mnemonic @ (Movzx | Movsx | Movsxd), _) => {
                let (value, size) = (self.read(1), self.size(1));
                let extend = |bits| Word::of(if mnemonic == Movzx { bits } else { signed(bits, size) as u64 });
                self.write(value.get(size).map_or(value, extend));
            }
            (Lea, _) => {
                let address = self.own_address();
                self.write(word(address));
            }
            (Add | Sub | Cmp | And | Test | Or | Xor | Shl | Shr | Sar, 2) | (Imul, 2 | 3) => self.binary(),
            (mnemonic @ (Inc | Dec | Neg | Not), _) => {
                let size = self.size(0);
                let result = self.read(0).get(size).map(|bits| match mnemonic {
                    Inc => bits.wrapping_add(1),
                    Dec => bits.wrapping_sub(1),
                    Neg => bits.wrapping_neg(),
                    _ => !bits,
                });
                self.write(word(result));
                if mnemonic != Not {
                    self.storage.set_register(EFLAGS, Word::UNKNOWN);
                }
            }
            (Idiv | Div, _) if self.size(0) >= 4 => self.divide(),
            (mnemonic @ (Cdq | Cqo), _) => {
                let size = if mnemonic == Cdq { 4 } else { 8 };
                let sign = self.storage.register(RAX).get(size).map(|bits| (signed(bits, size) >> 63) as u64);
                self.set(RDX, size, word(sign));
            }
            (Cdqe, _) => {
                let value = self.storage.register(RAX).low(4);
                self.set(RAX, 8, value.get(4).map_or(value, |bits| Word::of(signed(bits, 4) as u64)));
            }
            (Push, _) if self.size(0) == 8 => {
                let (value, address) = (self.read(0), self.move_stack(-8));
                self.storage.store(address, 8, value);
            }
            (Pop, _) if self.size(0) == 8 => {
                let address = self.move_stack(8);
                let value = self.storage.load(address, 8);
                self.write(value);
            }
            (Leave, _) => {
                let frame = self.storage.register(super::registers::RBP);
                self.storage.set_register(RSP, frame);
                let address = self.move_stack(8);
                let saved = self.storage.load(address, 8);
                self.storage.set_register(super::registers::RBP, saved);
            }
            // `setcc` has one operand, and `cmovcc` two.
            (_, count @ (1 | 2)) if self.instruction.condition_code() != ConditionCode::None => {
                let value = match self.condition() {
                    Some(holds) if count == 1 => Word::of(holds.into()),
                    Some(holds) => self.read(holds.into()),
                    None => Word::UNKNOWN,
                };
                self.write(value);
            }
            _ => return false,
        }
        true
    }

    fn forget(&mut self, code: &[u8]) {
        let effect = effect::of(code, self.instruction.ip()).unwrap_or_default();
        let is_repeated = self.instruction.is_string_instruction();
        for written in effect.accesses.iter().filter(|access| access.purpose == Purpose::Write) {
            let address = self.address(written).filter(|_| !is_repeated);
            self.storage.store(address, written.size, Word::UNKNOWN);
        }
        effect.changed.iter().for_each(|number| self.storage.set_register(*number, Word::UNKNOWN));
        if self.instruction.rflags_modified() != 0 {
            self.storage.set_register(EFLAGS, Word::UNKNOWN);
        }
    }
}

pub(super) fn perform(code: &[u8], address: u64, storage: &mut dyn Storage) -> Option<bool> {
    let mut performer = Performer { instruction: decoder(code, address).decode(), storage };
    let instruction = performer.instruction;
    if instruction.is_jcc_short_or_near() {
        return performer.condition();
    }
    if instruction.flow_control() != FlowControl::Next || !performer.has_plain_operands() || !performer.compute() {
        performer.forget(code);
    }
    None
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[derive(Default)]
    struct Plain(HashMap<u32, Word>);

    impl Storage for Plain {
        fn register(&mut self, number: u32) -> Word {
            self.0.get(&number).copied().unwrap_or_default()
        }

        fn set_register(&mut self, number: u32, word: Word) {
            self.0.insert(number, word);
        }

        fn load(&mut self, _: Option<u64>, _: u8) -> Word {
            Word::UNKNOWN
        }

        fn store(&mut self, _: Option<u64>, _: usize, _: Word) {}
    }

    /// What is in rax afterwards, if it starts with `value` and rsi with 8.
    fn after(value: i64, instructions: &[&[u8]]) -> Word {
        let mut storage = Plain([(RAX, Word::of(value as u64)), (4, Word::of(8)), (3, Word::labelled(9))].into());
        instructions.iter().for_each(|code| _ = perform(code, 0, &mut storage));
        storage.register(RAX)
    }

    #[test]
    fn integers_are_computed_as_the_processor_does() {
        // cdq; idiv esi; mov eax, edx
        assert_eq!(after(-11, &[b"\x99", b"\xf7\xfe", b"\x89\xd0"]), Word::of((-3_i32) as u32 as u64));
        // cmp eax, -1; cmovl eax, esi
        assert_eq!(after(-2, &[b"\x83\xf8\xff", b"\x0f\x4c\xc6"]), Word::of(8));
        assert_eq!(after(5, &[b"\x83\xf8\xff", b"\x0f\x4c\xc6"]), Word::of(5));
        // sar eax, 1; cdqe
        assert_eq!(after(-8, &[b"\xd1\xf8", b"\x48\x98"]), Word::of(-4_i64 as u64));
        // imul eax, esi, 3; lea eax, [rax + rsi * 2 - 1]
        assert_eq!(after(0, &[b"\x6b\xc6\x03", b"\x8d\x44\x70\xff"]), Word::of(39));
    }

    #[test]
    fn only_a_copy_keeps_a_label_and_other_instructions_forget() {
        // mov eax, ebx
        assert_eq!(after(1, &[b"\x89\xd8"]).label, Some((9, 4)));
        // add eax, ebx
        assert_eq!(after(1, &[b"\x01\xd8"]), Word::UNKNOWN);
        // popcnt eax, esi
        assert_eq!(after(1, &[b"\xf3\x0f\xb8\xc6"]), Word::UNKNOWN);
        // mov ah, 1
        assert_eq!(after(1, &[b"\xb4\x01"]), Word::UNKNOWN);
    }
}
