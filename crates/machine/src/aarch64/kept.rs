//! Follows an argument from a function's entry through the copies that its first instructions make.
//!
//! Debug info gives an argument up once its own register is written, even where that only widens it in place.

use yaxpeax_arm::armv8::a64::{Opcode, Operand};

use super::decode::flow;
use super::registers::{PC, V, float_controls};
use super::word::{Word, constant, general, width, words};
use crate::{Destination, Flow, Registers};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Same,
    /// A `float` as a `double`.
    Widened,
}

fn number(operand: Operand) -> Option<u32> {
    match operand {
        Operand::SIMDRegister(_, index) => Some(V.start + u32::from(index)),
        Operand::RegShift(_, 0, _, index @ ..31) => Some(index.into()),
        _ => general(operand),
    }
}

fn may_change(word: &Word, register: u32) -> bool {
    let Some(index) = register.checked_sub(V.start) else { return word.changed() >> register & 1 != 0 };
    // A vector result is in the lowest bits. A load may have several.
    match word.operands {
        [Operand::Register(..) | Operand::RegisterOrSP(..), ..] => false,
        [Operand::SIMDRegister(_, first), Operand::SIMDRegister(_, second), ..] if word.is_load_or_store() => {
            [first, second].map(u32::from).contains(&index)
        }
        [Operand::SIMDRegisterGroup(..) | Operand::SIMDRegisterGroupLane(..), ..] => true,
        _ => word.opcode == Opcode::Invalid || word.bits & 31 == index && !word.is_system(),
    }
}

/// The register that gets a copy of the first `size` bytes of another, that one, and the copy's form.
fn copy(word: &Word, size: usize) -> Option<(u32, u32, Form)> {
    let [to, first, second, _] = word.operands;
    let (from, form) = match word.opcode {
        Opcode::ORR if constant(first) == Some(0) && width(to) >= size => (second, Form::Same),
        Opcode::FMOV if width(to).min(width(first)) >= size => (first, Form::Same),
        Opcode::FCVT if (size, width(first), width(to)) == (4, 4, 8) => (first, Form::Widened),
        _ => return None,
    };
    Some((number(to)?, number(from)?, form))
}

pub(super) fn argument(code: &[u8], entry: u64, register: u32, size: usize, now: &Registers) -> Option<u128> {
    let (pc, is_argument) = (now.word(PC)?, register < 8 || (V.start..V.start + 8).contains(&register));
    let leads_in = |word: Word| match flow(&word) {
        Flow::Jump(Destination::At(to)) | Flow::Branch(to) => (entry..=pc).contains(&to),
        flow => matches!(flow, Flow::Jump(_)),
    };
    if !is_argument || !(1..=8).contains(&size) || words(code, entry).any(leads_in) {
        return None;
    }
    let mut holders = vec![(register, Form::Same)];
    for word in words(code, entry).take_while(|word| word.address < pc) {
        matches!(flow(&word), Flow::Next | Flow::Branch(_)).then_some(())?;
        let made = copy(&word, size).filter(|(_, from, _)| holders.contains(&(*from, Form::Same)));
        holders.retain(|(holder, _)| !may_change(&word, *holder));
        holders.extend(made.map(|(to, _, form)| (to, form)));
    }
    holders.into_iter().find_map(|(holder, form)| {
        let bits = now.word(holder)?;
        let wide = f64::from_bits(bits);
        match form {
            Form::Same => Some((bits & u64::MAX >> (64 - 8 * size)).into()),
            // Widening changes some NaNs, and what it flushes.
            Form::Widened if wide.is_nan() || wide == 0.0 && float_controls(now).zeroes_operands => None,
            Form::Widened => Some((wide as f32).to_bits().into()),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `float` that came in s0, once all but the last instruction have run.
    fn kept(code: &[u32]) -> Option<f32> {
        let (mut now, bytes) = (Registers::default(), code.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<u8>>());
        now.set(PC, Some(bytes.len() as u128 - 4));
        now.set(V.start, Some(1.5_f64.to_bits().into()));
        argument(&bytes, 0, V.start, 4, &now).map(|bits| f32::from_bits(bits as u32))
    }

    #[test]
    fn a_widened_argument_is_kept_until_its_register_is_written_or_a_loop_leads_back() {
        // fcvt d0, s0; fmul d0, d0, d1; ret; b to the instruction before
        let (widen, multiply, ret, back) = (0x1e22_c000, 0x1e61_0800, 0xd65f_03c0, 0x17ff_ffff);
        assert_eq!(kept(&[widen, ret]), Some(1.5));
        assert_eq!([kept(&[widen, multiply, ret]), kept(&[widen, back])], [None, None]);
    }
}
