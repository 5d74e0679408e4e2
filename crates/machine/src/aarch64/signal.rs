//! The `rt_sigframe` that the kernel puts on the stack for a signal's handler. No unwind table describes it in full.

use super::AArch64;
use super::linux::{FPSIMD_SIZE, number, read_controls, read_scalable, read_vectors};
use crate::{Interrupted, Linux, Memory, SignalInfo};

/// Where the `sigcontext` is, after a `siginfo_t` and the start of a `ucontext`. The fault's address comes first.
const CONTEXT: u64 = 128 + 176;
/// Where its records are, after the general registers. Each starts with a mark and its size.
const RECORDS: u64 = CONTEXT + 288;
const FPSIMD: u64 = 0x4650_8001;
const SYNDROME: u64 = 0x4553_5201;
const SVE: u64 = 0x5356_4501;
/// It holds the address at which the records go on.
const EXTRA: u64 = 0x4558_5401;
const MAX_RECORDS: usize = 16;
const MAX_RECORD_SIZE: u64 = 16 << 10;

fn word(memory: Memory<'_>, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    memory(address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
}

/// The record that has this mark, in the frame at an address.
fn record(memory: Memory<'_>, frame: u64, wanted: u64) -> Option<Vec<u8>> {
    let mut at = frame.checked_add(RECORDS)?;
    for _ in 0..MAX_RECORDS {
        let head = word(memory, at)?;
        let (mark, size) = (head & 0xffff_ffff, head >> 32);
        if mark == wanted {
            let mut bytes = vec![0; size.min(MAX_RECORD_SIZE) as usize];
            return memory(at, &mut bytes).map(|()| bytes);
        }
        at = match mark {
            0 => return None,
            EXTRA => word(memory, at.checked_add(8)?)?,
            _ => at.checked_add(size)?,
        };
    }
    None
}

/// The kernel fills the `siginfo_t` in only for `SA_SIGINFO`, but it always keeps the last fault's syndrome and address.
pub(super) fn fault_at(memory: Memory<'_>, frame: u64) -> Option<SignalInfo> {
    const INSTRUCTION_ABORT: u64 = 0x20;
    const DATA_ABORT: u64 = 0x24;
    const ALIGNMENT: u64 = 0x21;
    let syndrome = number(&record(memory, frame, SYNDROME)?, 8, 8)?;
    let number = match (syndrome >> 26 & 0x3f, syndrome & 0x3f) {
        (DATA_ABORT, ALIGNMENT) => SignalInfo::BUS,
        (INSTRUCTION_ABORT | DATA_ABORT, _) => SignalInfo::SEGMENTATION,
        _ => return None,
    };
    Some(SignalInfo { number, code: 1, address: word(memory, frame.checked_add(CONTEXT)?)? })
}

/// `frame` is the stack pointer at the handler's entry.
pub(super) fn context_at(memory: Memory<'_>, frame: u64) -> Option<Interrupted> {
    // The floating registers always come first.
    if !frame.is_multiple_of(16) || word(memory, frame.checked_add(RECORDS)?)? != (FPSIMD_SIZE as u64) << 32 | FPSIMD {
        return None;
    }
    let mut general = vec![0; AArch64.general_size()];
    memory(frame + CONTEXT + 8, &mut general)?;
    let (mut registers, floating) = (AArch64.read_general(&general), record(memory, frame, FPSIMD)?);
    read_controls(&mut registers, &floating, 8);
    read_vectors(&mut registers, floating.get(16..)?);
    if let Some(sve) = record(memory, frame, SVE).filter(|sve| sve.len() >= 16) {
        read_scalable(&mut registers, number(&sve, 8, 2)? as usize, &sve[16..]);
    }
    Some(Interrupted { registers, is_fault: record(memory, frame, SYNDROME).is_some() })
}
