//! An instruction's effect, from its operands.

use yaxpeax_arm::armv8::a64::{self, Opcode, ShiftStyle};

use super::decode::flow;
use super::registers::{LR, SP};
use super::word::{Word, constant, general, words};
use crate::{Access, Base, Computation, Destination, Effect, Extension, Flow, Format, Operand, Purpose};

fn operand(operand: a64::Operand) -> Option<Operand> {
    match operand {
        a64::Operand::RegShift(_, 0, _, number @ ..31) => Some(Operand::Register(number.into())),
        _ => general(operand).map(Operand::Register).or(constant(operand).map(Operand::Constant)),
    }
}

/// A result counts too, since some instructions keep a part of it.
fn used(operand: a64::Operand) -> Option<u32> {
    if let a64::Operand::RegShift(.., number @ ..31) = operand { Some(number.into()) } else { general(operand) }
}

/// `add x0, x1, w2, sxtw #3` computes what another machine would take as an address.
fn scaled_sum(word: &Word) -> Option<Computation> {
    let [_, base, a64::Operand::RegShift(style, shift @ 1..8, _, index @ ..31), _] = word.operands else { return None };
    let extension = match style {
        ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX => Extension::None,
        ShiftStyle::SXTW => Extension::SignedHalf,
        ShiftStyle::UXTW => Extension::UnsignedHalf,
        _ => return None,
    };
    Some(Computation::Address(Access {
        base: Base::Register(general(base)?),
        index: Some((index.into(), 1 << shift)),
        extension,
        offset: 0,
        is_thread_local: false,
        size: 0,
        purpose: Purpose::Address,
        format: Format::Other,
    }))
}

fn result(word: &Word) -> Option<(u32, Computation)> {
    use Opcode::*;
    let [result, first, second, third] = word.operands;
    let computation = match word.opcode {
        _ if let Some(value) = word.fixed_result() => Computation::Copy(Operand::Constant(value)),
        _ if let Some((base, offset)) = word.sum() => {
            Computation::Sum(Operand::Register(base), Operand::Constant(offset.cast_unsigned()))
        }
        LDR | LDUR | LDRB | LDURB | LDRH | LDURH | LDRSB | LDURSB | LDRSH | LDURSH | LDRSW | LDURSW => {
            Computation::Copy(Operand::Memory(word.access()?))
        }
        // The first of a pair.
        LDP => Computation::Copy(Operand::Memory(word.access().map(|both| Access { size: both.size / 2, ..both })?)),
        ORR if constant(first) == Some(0) => Computation::Copy(operand(second)?),
        ADD if let Some(address) = scaled_sum(word) => address,
        ADD => Computation::Sum(operand(first)?, operand(second)?),
        SBFM | UBFM => match (constant(second)?, constant(third)?) {
            // It widens.
            (0, 7 | 15 | 31) => Computation::Copy(operand(first)?),
            // It shifts to the left.
            (rotation, last) if last < rotation => Computation::Multiple(operand(first)?),
            _ => return None,
        },
        _ => return None,
    };
    Some((general(result)?, computation))
}

/// `None` for an instruction whose memory is not known, such as one of SVE.
pub(super) fn of(code: &[u8], address: u64) -> Option<Effect> {
    let word = words(code, address).next().filter(|word| word.opcode != Opcode::Invalid)?;
    let (flow, changed) = (flow(&word), word.changed());
    Some(Effect {
        accesses: word.access().into_iter().collect(),
        changed: (0..=SP).filter(|number| changed >> number & 1 != 0).collect(),
        inputs: word.operands.into_iter().filter_map(used).collect(),
        result: result(&word),
        // No division traps.
        divisor: None,
        target: match flow {
            Flow::Call(Destination::Computed) | Flow::Jump(Destination::Computed) => operand(word.operands[0]),
            Flow::Return => Some(Operand::Register(general(word.operands[0]).unwrap_or(LR))),
            _ => None,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Registers;

    #[test]
    fn an_access_has_its_size_and_an_index_its_sign() {
        let access = |bits: u32| of(&bits.to_le_bytes(), 0).unwrap().accesses[0];
        let brief = |bits| (access(bits).size, access(bits).purpose);
        // stp x29, x30, [sp, #-64]!; ldrsh w0, [x1]; str q0, [x1]; ldaddal w0, w0, [x1]
        let all = [0xa9bc_7bfd, 0x79c0_0020, 0x3d80_0020, 0xb8e0_0020].map(brief);
        assert_eq!(all, [(16, Purpose::Write), (2, Purpose::Read), (16, Purpose::Write), (4, Purpose::Write)]);
        let mut registers = Registers::default();
        registers.set(0, Some(0x1000));
        registers.set(1, Some(0xffff_fffe));
        // ldr w0, [x0, w1, sxtw #2]
        assert_eq!(access(0xb861_d800).address(&registers, 0), Some(0x1000 - 8));
    }
}
