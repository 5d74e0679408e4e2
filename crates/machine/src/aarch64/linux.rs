//! The kernel's `user_pt_regs`, `user_fpsimd_state` and `user_sve_header`.

use object::elf::{self, NoteType};

use super::registers::{CPSR, FFR, FPCR, FPSR, P, PC, SIGNATURE_MASK, TPIDR, V, VG, Z};
use super::{AArch64, signal};
use crate::{Interrupted, Linux, Memory, Registers};

pub(super) const NT_ARM_PAC_MASK: NoteType = NoteType(0x406);
pub(super) const FPSIMD_SIZE: usize = 528;
const VECTORS_SIZE: usize = 512;
const SVE_HEADER_SIZE: usize = 16;
/// `SVE_PT_REGS_SVE`. Without it, a `user_fpsimd_state` follows the header.
const HAS_SVE_REGISTERS: u64 = 1;
/// In bytes. No processor has longer vectors, and [`Registers`] keeps no more.
const MAX_KEPT_LENGTH: usize = 64;

fn general_numbers() -> impl Iterator<Item = u32> {
    (0..=PC).chain([CPSR])
}

pub(super) fn number(data: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(data.get(offset..)?.get(..size)?.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte)))
}

pub(super) fn read_vectors(registers: &mut Registers, data: &[u8]) {
    for (number, bytes) in V.zip(data.as_chunks().0) {
        registers.set(number, Some(u128::from_le_bytes(*bytes)));
    }
}

pub(super) fn read_controls(registers: &mut Registers, data: &[u8], offset: usize) {
    for (register, offset) in [(FPSR, offset), (FPCR, offset + 4)] {
        registers.set(register, number(data, offset, 4).map(u128::from));
    }
}

/// `data` has z0 to z31, of `length` bytes each, and then p0 to p15 and ffr. It is empty while SVE is not in use.
pub(super) fn read_scalable(registers: &mut Registers, length: usize, data: &[u8]) {
    if length == 0 || !length.is_multiple_of(16) {
        return;
    }
    registers.set(VG, Some(length as u128 / 8));
    let Some((vectors, predicates)) = data.split_at_checked(32 * length) else {
        V.zip(Z).for_each(|(v, z)| registers.set(z, registers.get(v)));
        return;
    };
    for ((v, z), bytes) in V.zip(Z).zip(vectors.chunks(length)) {
        for (index, lane) in (0..).zip(bytes[..length.min(MAX_KEPT_LENGTH)].as_chunks().0) {
            for number in [v, z] {
                registers.set(Registers::lane(number, index), Some(u128::from_le_bytes(*lane)));
            }
        }
    }
    if length <= MAX_KEPT_LENGTH {
        for (index, register) in P.chain([FFR]).enumerate() {
            registers.set(register, number(predicates, index * length / 8, length / 8).map(u128::from));
        }
    }
}

fn read_sve(registers: &mut Registers, data: &[u8]) -> Option<()> {
    let (length, flags) = (number(data, 8, 2)? as usize, number(data, 12, 2)?);
    let payload = data.get(SVE_HEADER_SIZE..)?;
    // gdb writes no `NT_FPREGSET` beside this note.
    let lacks_floating = registers.get(FPCR).is_none();
    if flags & HAS_SVE_REGISTERS == 0 {
        if lacks_floating {
            AArch64.read_floating(registers, payload);
        }
        read_scalable(registers, length, &[]);
        return Some(());
    }
    read_scalable(registers, length, payload);
    if lacks_floating {
        // The kernel pads before the controls, and gdb does not.
        let end = 32 * length + 17 * length / 8;
        let padded = Some(end.next_multiple_of(16)).filter(|padded| padded + 8 <= payload.len());
        read_controls(registers, payload, padded.unwrap_or(end));
    }
    Some(())
}

impl Linux for AArch64 {
    fn general_size(&self) -> usize {
        8 * general_numbers().count()
    }

    fn read_general(&self, data: &[u8]) -> Registers {
        let mut registers = Registers::default();
        let words = general_numbers().zip(data.as_chunks().0);
        registers.add_new(words.map(|(number, word)| (number, u64::from_le_bytes(*word).into())).collect());
        registers
    }

    fn write_general(&self, registers: &Registers) -> Vec<u8> {
        general_numbers().flat_map(|number| registers.word(number).unwrap_or(0).to_le_bytes()).collect()
    }

    fn read_floating(&self, registers: &mut Registers, data: &[u8]) {
        read_vectors(registers, data);
        read_controls(registers, data, VECTORS_SIZE);
    }

    fn extended_notes(&self) -> &'static [NoteType] {
        &[elf::NT_ARM_TLS, elf::NT_ARM_SVE, NT_ARM_PAC_MASK]
    }

    fn read_extended(&self, registers: &mut Registers, kind: NoteType, data: &[u8], _layout: Option<&[u8]>) {
        match kind {
            elf::NT_ARM_TLS => registers.set(TPIDR, number(data, 0, 8).map(u128::from)),
            elf::NT_ARM_SVE => _ = read_sve(registers, data),
            // The mask for data comes first.
            NT_ARM_PAC_MASK => registers.set(SIGNATURE_MASK, number(data, 8, 8).map(u128::from)),
            _ => {}
        }
    }

    fn write_floating(&self, registers: &Registers) -> Option<Vec<u8>> {
        let mut data = Vec::new();
        for number in V {
            data.extend(registers.get(number)?.to_le_bytes());
        }
        for number in [FPSR, FPCR] {
            data.extend((registers.word(number)? as u32).to_le_bytes());
        }
        data.resize(FPSIMD_SIZE, 0);
        Some(data)
    }

    fn write_extended(&self, registers: &Registers) -> Vec<(NoteType, Vec<u8>)> {
        let thread = registers.word(TPIDR).map(|pointer| (elf::NT_ARM_TLS, pointer.to_le_bytes().to_vec()));
        let masks = registers.word(SIGNATURE_MASK).map(|mask| (NT_ARM_PAC_MASK, mask.to_le_bytes().repeat(2)));
        thread.into_iter().chain(masks).collect()
    }

    fn signal_context(&self, memory: Memory<'_>, address: u64) -> Option<Interrupted> {
        signal::context_at(memory, address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Vectors of 32 bytes, where each byte of a register is its index.
    fn sve_note(padding: usize) -> Vec<u8> {
        let header = [0, 0, 0, 0, 0, 0, 0, 0, 32, 0, 32, 0, 1, 0, 0, 0];
        let (vectors, predicates) = ((0..32).flat_map(|z| [z; 32]), (0..17).flat_map(|p| [p; 4]));
        let controls = [0, 0, 0, 0, 0, 0, 0x40, 0];
        header.into_iter().chain(vectors).chain(predicates).chain(vec![0; padding]).chain(controls).collect()
    }

    #[test]
    fn scalable_registers_are_read_in_the_kernels_layout_and_in_gdbs() {
        for padding in [12, 0] {
            let mut registers = Registers::default();
            AArch64.read_extended(&mut registers, elf::NT_ARM_SVE, &sve_note(padding), None);
            assert_eq!([registers.bytes(V.start + 5), registers.bytes(Z.start + 5)], [[5; 32]; 2]);
            assert_eq!([VG, P.start + 3, FPCR].map(|it| registers.word(it).unwrap()), [4, 0x0303_0303, 1 << 22]);
        }
    }

    #[test]
    fn a_note_may_end_anywhere() {
        let note = sve_note(12);
        for length in 0..note.len() {
            let mut registers = Registers::default();
            AArch64.read_extended(&mut registers, elf::NT_ARM_SVE, &note[..length], None);
            assert!(registers.get(V.start + 31).is_none_or(|lane| lane.to_le_bytes() == [31; 16]));
        }
    }
}
