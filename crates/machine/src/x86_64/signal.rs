//! The context that the kernel puts on the stack for a signal's handler, for when the C library is not there to describe it.

use super::linux::FXSAVE_SIZE;
use super::{X86_64, xsave};
use crate::{Interrupted, Linux, Memory, Registers, SignalInfo};

/// The words of a `ucontext_t` up to its pointer to the floating-point state.
const WORDS: usize = 29;
/// Where `uc_mcontext` starts, and the DWARF number of each of its first words.
const GENERAL: (usize, [u32; 17]) = (5, [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]);
const SEGMENTS: usize = 23;
const TRAP_NUMBER: usize = 25;
const FAULT_ADDRESS: usize = 27;
const CODE_SEGMENT: u16 = 0x33;
/// The kernel's `ucontext` and a `siginfo_t`, which the floating-point state follows after some padding.
const SIZE: u64 = 304 + 128;
/// `FP_XSTATE_MAGIC1`, with which the kernel says that more follows the area of `fxsave`.
const HAS_XSAVE: u64 = 0x4650_5853;

/// The kernel gives a handler fresh floating registers, and keeps the thread's as `xsave` writes them.
fn read_floating(memory: Memory<'_>, address: u64, registers: &mut Registers) -> Option<()> {
    let mut area = vec![0; FXSAVE_SIZE];
    memory(address, &mut area)?;
    X86_64.read_floating(registers, &area);
    // `_fpx_sw_bytes` has the mark, a size with padding, the components and their size.
    let field = |offset, size| xsave::number(&area, xsave::SOFTWARE + offset, size);
    let (enabled, size) = (field(8, 8)?, field(16, 4)? as usize);
    if field(0, 4)? == HAS_XSAVE {
        area.resize(size.min(xsave::MAX_SIZE), 0);
        memory(address, &mut area)?;
        xsave::read(registers, &area, enabled, None);
    }
    Some(())
}

/// The kernel fills the `siginfo_t` in only for `SA_SIGINFO`, but it always keeps the trap's number and `cr2`.
pub(super) fn fault_at(memory: Memory<'_>, address: u64) -> Option<SignalInfo> {
    let word = |index: usize| {
        let mut bytes = [0; 8];
        memory(address.wrapping_add(8 * index as u64), &mut bytes).map(|()| u64::from_le_bytes(bytes))
    };
    let (number, code, address) = match word(TRAP_NUMBER)? {
        6 => (SignalInfo::ILLEGAL, SignalInfo::SI_KERNEL, 0),
        12 | 13 => (SignalInfo::SEGMENTATION, SignalInfo::SI_KERNEL, 0),
        14 => (SignalInfo::SEGMENTATION, 1, word(FAULT_ADDRESS)?),
        16 | 19 => (SignalInfo::ARITHMETIC, SignalInfo::SI_KERNEL, 0),
        _ => return None,
    };
    Some(SignalInfo { number, code, address })
}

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
    read_floating(memory, floating, &mut registers);
    Some(Interrupted { registers, is_fault: words[TRAP_NUMBER] != 0 })
}
