//! x86-64, as its psABI and Linux define it.

mod call;
mod decode;
mod effect;
mod getter;
mod link;
mod linux;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod native;
mod patterns;
mod perform;
mod registers;
mod signal;
mod xsave;

use self::registers::{FS_BASE, MXCSR, RBP, RBX, RIP, RSP, X87_CONTROL};
use crate::{DataModel, Machine, SignalInfo};

/// It implements each of the machine's traits.
struct X86_64;

/// The block lies below the thread pointer.
fn executables_thread_locals(thread_pointer: u64, [address, size, alignment]: [u64; 3]) -> u64 {
    let padding = address.wrapping_add(size).wrapping_neg() % alignment.max(1);
    thread_pointer.wrapping_sub(size).wrapping_sub(padding)
}

pub(crate) static MACHINE: Machine = Machine {
    name: "x86_64",
    elf: object::elf::EM_X86_64,
    data: DataModel {
        is_char_signed: true,
        is_wide_char_signed: true,
        is_long_double_quad: false,
        always_has_fma: false,
        has_own_halves: false,
        max_vector_alignment: u64::MAX,
        aligns_to_unnamed_bits: false,
        marks_virtual_in_adjustment: false,
    },
    pc: RIP,
    stack_pointer: RSP,
    frame_pointer: RBP,
    thread_pointer: FS_BASE,
    link_register: None,
    preserved: &[RBX, RBP, 12, 13, 14, 15, FS_BASE],
    half_preserved: &[],
    // LLVM addresses a realigned frame of variable size from rbx.
    frame_bases: &[RSP, RBP, RBX],
    // rdi, rsi, rdx, rcx, r8 and r9.
    arguments: &[5, 4, 1, 2, 8, 9],
    system_call_arguments: &[5, 4, 1, 10, 8, 9],
    result: registers::RAX,
    flags: registers::EFLAGS,
    float_control_registers: &[MXCSR, X87_CONTROL],
    general_names: &registers::GENERAL,
    register_named: registers::named,
    wide_register_named: registers::wide_named,
    register_name: registers::name,
    register_type: registers::type_of,
    flushing_controls: registers::flushing_controls,
    float_controls: registers::float_controls,
    // Above rbp are its own saved value and the return address.
    cfa_from_frame_pointer: Some(16),
    red_zone: 128,
    executables_thread_locals,
    has_thread_locals_above: false,
    ignores_top_byte: false,
    without_signature: |address, _| address,
    // int3
    breakpoint: &[0xcc],
    trap_signal: SignalInfo::ILLEGAL,
    traps_division: true,
    effect: effect::of,
    perform: perform::perform,
    signal_fault: signal::fault_at,
    convention: &X86_64,
    decoder: &X86_64,
    linux: &X86_64,
    placement: "-fPIC -mcmodel=large",
    with_fma: "-mfma",
    stubs: &X86_64,
    relocation: link::relocation,
};
