//! The kernel's `user_regs_struct`, and the area that `fxsave` writes.

use std::ops::Range;

use object::elf::{self, NoteType};

use super::registers::{MXCSR, ST, X87_CONTROL, XMM};
use super::{X86_64, signal, xsave};
use crate::{Interrupted, Linux, Memory, Registers};

/// `orig_rax` has no DWARF number.
const NO_NUMBER: u32 = u32::MAX;
/// The DWARF number of each word of `user_regs_struct`.
const GENERAL: [u32; 27] =
    [15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, NO_NUMBER, 16, 51, 49, 7, 52, 58, 59, 53, 50, 54, 55];

const NT_X86_XSAVE_LAYOUT: NoteType = NoteType(0x205);

pub(super) const FXSAVE_SIZE: usize = 512;
const FXSAVE_REGISTERS: usize = 32;
const FXSAVE_CONTROLS: [(u32, Range<usize>); 2] = [(X87_CONTROL, 0..2), (MXCSR, 24..28)];

/// The number and the mask of each 16-byte register of the area.
fn floating_numbers() -> impl Iterator<Item = (u32, u128)> {
    ST.map(|number| (number, (1 << 80) - 1)).chain(XMM.map(|number| (number, u128::MAX)))
}

impl Linux for X86_64 {
    fn general_size(&self) -> usize {
        8 * GENERAL.len()
    }

    fn read_general(&self, data: &[u8]) -> Registers {
        let mut registers = Registers::default();
        let words = GENERAL.into_iter().zip(data.as_chunks().0).filter(|(number, _)| *number != NO_NUMBER);
        registers.add_new(words.map(|(number, word)| (number, u64::from_le_bytes(*word).into())).collect());
        registers
    }

    fn write_general(&self, registers: &Registers) -> Vec<u8> {
        GENERAL.iter().flat_map(|number| registers.word(*number).unwrap_or(0).to_le_bytes()).collect()
    }

    fn read_floating(&self, registers: &mut Registers, data: &[u8]) {
        let contents = data.get(FXSAVE_REGISTERS..).unwrap_or_default().as_chunks().0;
        let floating = floating_numbers().zip(contents);
        registers
            .add_new(floating.map(|((number, mask), bytes)| (number, u128::from_le_bytes(*bytes) & mask)).collect());
        for (number, place) in FXSAVE_CONTROLS {
            // A writer that does not know a control leaves zeros, which would unmask every exception.
            let content =
                data.get(place).map(|bytes| bytes.iter().rfold(0, |bits, byte| bits << 8 | u128::from(*byte)));
            registers.set(number, content.filter(|bits| *bits != 0));
        }
    }

    fn extended_notes(&self) -> &'static [NoteType] {
        &[elf::NT_X86_XSTATE]
    }

    fn layout_note(&self) -> Option<NoteType> {
        Some(NT_X86_XSAVE_LAYOUT)
    }

    fn read_extended(&self, registers: &mut Registers, _kind: NoteType, data: &[u8], layout: Option<&[u8]>) {
        xsave::read(registers, data, xsave::number(data, xsave::SOFTWARE, 8).unwrap_or(0), layout);
    }

    fn write_floating(&self, registers: &Registers) -> Option<Vec<u8>> {
        let mut data = vec![0; FXSAVE_REGISTERS];
        for (number, place) in FXSAVE_CONTROLS {
            data[place.clone()].copy_from_slice(&registers.get(number).unwrap_or(0).to_le_bytes()[..place.len()]);
        }
        for (number, _) in floating_numbers() {
            data.extend(registers.get(number)?.to_le_bytes());
        }
        data.resize(FXSAVE_SIZE, 0);
        Some(data)
    }

    fn signal_context(&self, memory: Memory<'_>, address: u64) -> Option<Interrupted> {
        signal::context_at(memory, address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cores_words_get_their_dwarf_numbers() {
        let data: Vec<u8> = (0..27_u64).flat_map(u64::to_le_bytes).collect();
        let registers = X86_64.read_general(&data);
        let word = |name| registers.word(super::super::registers::named(name).unwrap().number).unwrap();
        assert_eq!(["rax", "rdi", "rip", "eflags", "rsp", "fs_base"].map(word), [10, 14, 16, 18, 19, 21]);
    }
}
