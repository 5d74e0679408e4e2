//! AArch64, as AAPCS64, Arm's ELF and DWARF supplements, and Linux define it.

mod call;
mod decode;
mod effect;
mod emulator;
mod kept;
mod link;
mod linux;
#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
pub mod native;
mod registers;
mod signal;
mod word;

pub use self::link::Field;
use self::registers::{CPSR, FP, FPCR, LR, PC, SIGNATURE_MASK, SP, TPIDR, VG};
use crate::{DataModel, Machine, SignalInfo};

/// It implements each of the machine's traits.
struct AArch64;

/// The block follows the two words that the thread pointer points to.
fn executables_thread_locals(thread_pointer: u64, [address, _, alignment]: [u64; 3]) -> u64 {
    let padding = address.wrapping_sub(16) % alignment.max(1);
    thread_pointer.wrapping_add(16).wrapping_add(padding)
}

pub(crate) static MACHINE: Machine = Machine {
    name: "aarch64",
    elf: object::elf::EM_AARCH64,
    data: DataModel {
        is_char_signed: false,
        is_wide_char_signed: false,
        is_long_double_quad: true,
        always_has_fma: true,
        has_own_halves: true,
        max_vector_alignment: 16,
        aligns_to_unnamed_bits: true,
        marks_virtual_in_adjustment: true,
    },
    pc: PC,
    stack_pointer: SP,
    frame_pointer: FP,
    thread_pointer: TPIDR,
    link_register: Some(LR),
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP, TPIDR, VG, SIGNATURE_MASK],
    // v8 to v15.
    half_preserved: &[72, 73, 74, 75, 76, 77, 78, 79],
    // LLVM addresses a realigned frame of variable size from x19.
    frame_bases: &[SP, FP, 19],
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    system_call_arguments: &[0, 1, 2, 3, 4, 5],
    result: 0,
    flags: CPSR,
    float_control_registers: &[FPCR, VG],
    general_names: &registers::GENERAL,
    register_named: registers::named,
    wide_register_named: registers::wide_named,
    register_name: registers::name,
    register_type: registers::type_of,
    flushing_controls: registers::flushing_controls,
    float_controls: registers::float_controls,
    cfa_from_frame_pointer: None,
    red_zone: 0,
    executables_thread_locals,
    has_thread_locals_above: true,
    ignores_top_byte: true,
    without_signature: registers::without_signature,
    // brk #0
    breakpoint: &[0, 0, 0x20, 0xd4],
    trap_signal: SignalInfo::TRAP,
    traps_division: false,
    effect: effect::of,
    perform: |_, _, _| None,
    signal_fault: signal::fault_at,
    convention: &AArch64,
    decoder: &AArch64,
    linux: &AArch64,
    // The large model has no thread-locals, so the linker adds detours. The helpers for atomics are in no shared library.
    placement: "-fPIC -mno-outline-atomics",
    with_fma: "",
    stubs: &AArch64,
    relocation: link::relocation,
};
