//! The registers' names, and the DWARF numbers that the psABI gives them.

use std::ops::Range;

use iced_x86::Register;

use crate::{FloatControls, NamedRegister, RegisterType, Registers};

pub(super) const RAX: u32 = 0;
pub(super) const RBX: u32 = 3;
pub(super) const RBP: u32 = 6;
pub(super) const RSP: u32 = 7;
pub(super) const RIP: u32 = 16;
pub(super) const XMM: Range<u32> = 17..33;
pub(super) const ST: Range<u32> = 33..41;
pub(super) const FS_BASE: u32 = 58;
pub(super) const MXCSR: u32 = 64;
pub(super) const X87_CONTROL: u32 = 65;
/// xmm16 to xmm31.
pub(super) const HIGH_XMM: Range<u32> = 67..83;
/// k0 to k7.
pub(super) const MASKS: Range<u32> = 118..126;
pub(super) const EFLAGS: u32 = 49;
const GS_BASE: u32 = 59;

pub(super) const GENERAL: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
];
/// The low 4, 2 and 1 bytes of the first eight. `sp` is the whole stack pointer to a debugger.
const PARTS: [[&str; 3]; 8] = [
    ["eax", "ax", "al"],
    ["edx", "dx", "dl"],
    ["ecx", "cx", "cl"],
    ["ebx", "bx", "bl"],
    ["esi", "si", "sil"],
    ["edi", "di", "dil"],
    ["ebp", "bp", "bpl"],
    ["esp", "sp", "spl"],
];

pub(super) fn type_of(number: u32) -> RegisterType {
    match number {
        RBP | RSP | RIP => RegisterType::Address,
        ..RIP | FS_BASE | GS_BASE => RegisterType::Integer(8),
        _ if MASKS.contains(&number) => RegisterType::Integer(8),
        _ if ST.contains(&number) => RegisterType::Extended,
        _ if XMM.contains(&number) || HIGH_XMM.contains(&number) => RegisterType::Vector,
        _ => RegisterType::Status,
    }
}

fn whole(name: &str) -> Option<u32> {
    let numbered = |prefix| name.strip_prefix(prefix)?.parse::<usize>().ok();
    match name {
        "pc" => Some(RIP),
        "sp" => Some(RSP),
        "fp" => Some(RBP),
        "eflags" | "rflags" => Some(EFLAGS),
        "fs_base" => Some(FS_BASE),
        "gs_base" => Some(GS_BASE),
        "mxcsr" => Some(MXCSR),
        "fctrl" => Some(X87_CONTROL),
        _ if let Some(index) = numbered("xmm") => XMM.chain(HIGH_XMM).nth(index),
        _ if let Some(index) = numbered("st") => { ST }.nth(index),
        _ if let Some(index) = numbered("k") => { MASKS }.nth(index),
        _ => GENERAL.iter().position(|general| *general == name).map(|index| index as u32),
    }
}

pub(super) fn named(name: &str) -> Option<NamedRegister> {
    if let Some(number) = whole(name) {
        return Some(NamedRegister { number, ty: type_of(number) });
    }
    for (part, (suffix, size)) in [("d", 4), ("w", 2), ("b", 1)].into_iter().enumerate() {
        let old = PARTS.iter().position(|names| names[part] == name).map(|number| number as u32);
        let new = || whole(name.strip_suffix(suffix)?).filter(|number| (8..RIP).contains(number));
        if let Some(number) = old.or_else(new) {
            return Some(NamedRegister { number, ty: RegisterType::Integer(size) });
        }
    }
    None
}

pub(super) fn wide_named(name: &str) -> Option<(u32, u32)> {
    let named = |(prefix, lanes)| Some((XMM.chain(HIGH_XMM).nth(name.strip_prefix(prefix)?.parse().ok()?)?, lanes));
    [("ymm", 2), ("zmm", 4)].into_iter().find_map(named)
}

pub(super) fn name(number: u32) -> Option<&'static str> {
    let general = GENERAL.get(number as usize).copied();
    general.or_else(|| gimli::X86_64::register_name(gimli::Register(number.try_into().ok()?)))
}

/// The number of the general register that this one is, or is a part of.
pub(super) fn number_of(register: Register) -> Option<u32> {
    // In the order of the instruction set: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi.
    const FIRST: [u32; 8] = [RAX, 2, 1, RBX, RSP, RBP, 4, 5];
    if !register.is_gpr() {
        return None;
    }
    let index = register.full_register().number();
    Some(FIRST.get(index).copied().unwrap_or(index as u32))
}

const DENORMALS_ARE_ZERO: u64 = 1 << 6;
const FLUSH_TO_ZERO: u64 = 1 << 15;

pub(super) fn flushing_controls() -> Registers {
    const ALL_MASKED: u64 = 0x1f80;
    let mut registers = Registers::default();
    registers.set(MXCSR, Some((ALL_MASKED | DENORMALS_ARE_ZERO | FLUSH_TO_ZERO).into()));
    registers
}

/// `float` and `double` follow MXCSR. `long double` follows the x87 control word, which flushes nothing.
pub(super) fn float_controls(registers: &Registers) -> FloatControls {
    // A register of zeros traps on every inexact result. It is what a dump holds for state that it never read.
    let x87 = registers.word(X87_CONTROL).filter(|bits| *bits != 0).unwrap_or(0x37f);
    let mxcsr = registers.word(MXCSR).unwrap_or(0);
    FloatControls {
        rounding: (mxcsr >> 13 & 3) as u8,
        extended_rounding: (x87 >> 10 & 3) as u8,
        extended_dropped_bits: [40, 0, 11, 0][x87 as usize >> 8 & 3],
        zeroes_operands: mxcsr & DENORMALS_ARE_ZERO != 0,
        zeroes_results: mxcsr & FLUSH_TO_ZERO != 0,
        zeroes_before_rounding: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_have_the_numbers_of_the_abi() {
        for name in ["rax", "rdx", "rbx", "rsp", "r15", "xmm0", "xmm15", "xmm16", "xmm31", "st0", "st7", "k7", "mxcsr"]
        {
            assert_eq!(whole(name), gimli::X86_64::name_to_register(name).map(|register| register.0.into()), "{name}");
        }
        assert_eq!(["rip", "xmm32", "eax"].map(whole), [Some(16), None, None]);
    }

    #[test]
    fn a_part_has_its_registers_number() {
        assert_eq!(named("r9w"), Some(NamedRegister { number: 9, ty: RegisterType::Integer(2) }));
        assert_eq!(named("dil"), Some(NamedRegister { number: 5, ty: RegisterType::Integer(1) }));
        assert_eq!([Register::EDI, Register::R9W, Register::XMM0].map(number_of), [Some(5), Some(9), None]);
    }
}
