//! The context that the kernel puts on the stack for a signal's handler, for when the C library is not there to describe it.

use super::registers::{MXCSR, X87_CONTROL};
use crate::{Interrupted, Memory, Registers};

/// The words of a `ucontext_t` up to its pointer to the floating-point state.
const WORDS: usize = 29;
/// Where `uc_mcontext` starts, and the DWARF number of each of its first words.
const GENERAL: (usize, [u32; 17]) = (5, [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]);
const SEGMENTS: usize = 23;
const TRAP_NUMBER: usize = 25;
const CODE_SEGMENT: u16 = 0x33;
/// The kernel's `ucontext` and a `siginfo_t`, which the floating-point state follows after some padding.
const SIZE: u64 = 304 + 128;

/// `address` is just above the handler's return address.
pub(super) fn context_at(memory: Memory<'_>, address: u64) -> Option<Interrupted> {
    let mut bytes = [[0; 8]; WORDS];
    memory(address, bytes.as_flattened_mut())?;
    let words = bytes.map(u64::from_le_bytes);
    let [flags, link, .., floating] = words;
    let is_context = flags < 8
        && link == 0
        && words[SEGMENTS] as u16 == CODE_SEGMENT
        && (SIZE..SIZE + 128).contains(&floating.wrapping_sub(address));
    if !is_context {
        return None;
    }
    let mut registers = Registers::default();
    for (number, word) in GENERAL.1.into_iter().zip(&words[GENERAL.0..]) {
        registers.set(number, Some((*word).into()));
    }
    // The kernel gives a handler the default controls, and keeps the thread's in the layout of `fxsave`.
    for (number, offset, size) in [(X87_CONTROL, 0, 2), (MXCSR, 24, 4)] {
        let mut content = [0; 16];
        let read = memory(floating.wrapping_add(offset), &mut content[..size]);
        registers.set(number, read.map(|()| u128::from_le_bytes(content)));
    }
    Some(Interrupted { registers, is_fault: words[TRAP_NUMBER] != 0 })
}
