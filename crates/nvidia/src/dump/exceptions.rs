//! The driver's numbers for what stopped a warp.

use offsight_target::ExceptionKind;

/// `CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS`.
pub(super) const MISALIGNED: u32 = 6;
/// `CUDBG_EXCEPTION_WARP_ASSERT`.
pub(super) const FAILED_ASSERT: u32 = 12;

/// `CUDBGException_t`, from 4 on. Empty names are reserved numbers.
const EXCEPTIONS: [&str; 32] = [
    "illegal instruction",
    "shared or local address out of range",
    "misaligned address",
    "invalid address space",
    "invalid pc",
    "hardware stack overflow",
    "illegal address",
    "",
    "failed assert",
    "",
    "illegal address",
    "",
    "",
    "cluster address out of range",
    "cluster's block not present",
    "damaged stack canary",
    "bad access to tensor memory",
    "tensor memory leak",
    "call that needs a newer driver",
    "misaligned pc",
    "pc overflow",
    "misaligned register",
    "illegal instruction encoding",
    "illegal instruction parameter",
    "register out of range",
    "invalid constant address",
    "memory management fault",
    "invalid arrival at a barrier",
    "poisoned cluster memory",
    "error on the API stack",
    "block not present",
    "stack overflow",
];

pub(super) fn name(number: u32) -> String {
    match EXCEPTIONS.get((number as usize).wrapping_sub(4)).filter(|name| !name.is_empty()) {
        Some(name) => name.to_string(),
        None => format!("exception {number}"),
    }
}

/// Whether it says that there is no memory at an address.
pub(super) fn is_unmapped(number: u32) -> bool {
    matches!(number, 5 | 10 | 14 | 30)
}

pub(super) fn kind(number: u32) -> ExceptionKind {
    match number {
        5..=8 | 10 | 14 | 17 | 18 | 20 | 23 | 24 | 29 | 30 | 34 => ExceptionKind::Address,
        4 | 22 | 25..=28 => ExceptionKind::Instruction,
        9 | 35 => ExceptionKind::StackOverflow,
        FAILED_ASSERT => ExceptionKind::Assertion,
        _ => ExceptionKind::Other,
    }
}
