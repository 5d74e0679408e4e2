//! The registers' names, and the numbers that "DWARF for the Arm 64-bit Architecture" gives them.

use std::ops::Range;

use crate::{FloatControls, NamedRegister, RegisterType, Registers};

pub(super) const FP: u32 = 29;
pub(super) const LR: u32 = 30;
pub(super) const SP: u32 = 31;
pub(super) const PC: u32 = 32;
pub(super) const TPIDR: u32 = 36;
/// The length of SVE's vectors, in words of 8 bytes.
pub(super) const VG: u32 = 46;
pub(super) const FFR: u32 = 47;
pub(super) const P: Range<u32> = 48..64;
pub(super) const V: Range<u32> = 64..96;
/// The same registers as [`V`]. g++ describes SVE's vectors by those numbers, and clang by these.
pub(super) const Z: Range<u32> = 96..128;
/// These four have no number in DWARF.
pub(super) const CPSR: u32 = 256;
pub(super) const FPSR: u32 = 257;
pub(super) const FPCR: u32 = 258;
/// The bits of a return address that may hold its signature.
pub(super) const SIGNATURE_MASK: u32 = 259;

pub(super) const GENERAL: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
    "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp", "pc",
];

pub(super) fn type_of(number: u32) -> RegisterType {
    match number {
        SP | PC => RegisterType::Address,
        ..SP | TPIDR | VG | FFR | SIGNATURE_MASK => RegisterType::Integer(8),
        _ if P.contains(&number) => RegisterType::Integer(8),
        _ if (V.start..Z.end).contains(&number) => RegisterType::Vector,
        _ => RegisterType::Status,
    }
}

fn numbered(name: &str, prefix: char, mut among: Range<u32>) -> Option<u32> {
    among.nth(name.strip_prefix(prefix)?.parse().ok()?)
}

pub(super) fn named(name: &str) -> Option<NamedRegister> {
    let part = |number, ty| Some(NamedRegister { number, ty });
    let number = match name {
        "fp" => return part(FP, RegisterType::Address),
        "lr" => return part(LR, RegisterType::Address),
        "sp" => SP,
        "pc" => PC,
        "cpsr" => CPSR,
        "fpsr" => FPSR,
        "fpcr" => FPCR,
        // The second is qemu's name.
        "tpidr" | "TPIDR_EL0" => TPIDR,
        "vg" => VG,
        "ffr" => FFR,
        // gdb's name, and lldb's.
        "pauth_cmask" | "code_mask" => SIGNATURE_MASK,
        _ if let Some(number) = numbered(name, 'w', 0..SP) => return part(number, RegisterType::Integer(4)),
        _ if let Some(number) = numbered(name, 'd', V) => return part(number, RegisterType::Float(8)),
        _ if let Some(number) = numbered(name, 's', V) => return part(number, RegisterType::Float(4)),
        _ => [('x', 0..SP), ('v', V), ('q', V), ('p', P)]
            .into_iter()
            .find_map(|(prefix, among)| numbered(name, prefix, among))?,
    };
    part(number, type_of(number))
}

/// A type has one size, and `z0` has the thread's. So a name says how many bits of it are wanted, as in `z0_256`.
pub(super) fn wide_named(name: &str) -> Option<(u32, u32)> {
    let (register, bits) = name.split_once('_')?;
    let lanes = ["128", "256", "384", "512"].iter().position(|known| *known == bits)?;
    Some((numbered(register, 'z', Z)?, lanes as u32 + 1))
}

pub(super) fn name(number: u32) -> Option<&'static str> {
    match number {
        ..=PC => Some(GENERAL[number as usize]),
        TPIDR => Some("tpidr"),
        CPSR => Some("cpsr"),
        FPSR => Some("fpsr"),
        FPCR => Some("fpcr"),
        _ => gimli::AArch64::register_name(gimli::Register(number.try_into().ok()?)),
    }
}

/// A program gets no address of over 48 bits unless it asks for one. Where it has fewer, the kernel gives the mask.
pub(super) fn without_signature(address: u64, registers: &Registers) -> u64 {
    let mask = registers.word(SIGNATURE_MASK).filter(|mask| *mask != 0 && mask.trailing_zeros() >= 32);
    address & !(mask.unwrap_or(0xff << 48) | 0xff << 56)
}

const FLUSH_INPUTS: u64 = 1;
/// With it, flushing is as on x86-64.
const ALTERNATE_HANDLING: u64 = 1 << 1;
const FLUSH_TO_ZERO: u64 = 1 << 24;

pub(super) fn flushing_controls() -> Registers {
    let mut registers = Registers::default();
    registers.set(FPCR, Some(FLUSH_TO_ZERO.into()));
    registers
}

pub(super) fn float_controls(registers: &Registers) -> FloatControls {
    let fpcr = registers.word(FPCR).unwrap_or(0);
    // Upward comes before downward here.
    let rounding = [0, 2, 1, 3][fpcr as usize >> 22 & 3];
    let flushes_both = fpcr & (FLUSH_TO_ZERO | ALTERNATE_HANDLING) == FLUSH_TO_ZERO;
    FloatControls {
        rounding,
        extended_rounding: rounding,
        extended_dropped_bits: 0,
        zeroes_operands: flushes_both || fpcr & FLUSH_INPUTS != 0,
        zeroes_results: fpcr & FLUSH_TO_ZERO != 0,
        zeroes_before_rounding: flushes_both,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_have_the_numbers_of_the_abi() {
        for name in ["x0", "x30", "sp", "v0", "v31", "p15", "vg", "ffr"] {
            let expected = gimli::AArch64::name_to_register(&name.to_uppercase()).unwrap().0;
            assert_eq!(named(name).unwrap().number, u32::from(expected), "{name}");
        }
        assert_eq!(["x31", "v32", "rax"].map(named), [None; 3]);
        assert_eq!(["z1_256", "z1"].map(wide_named), [Some((97, 2)), None]);
    }

    #[test]
    fn a_signature_ends_where_the_kernel_says() {
        let mut registers = Registers::default();
        assert_eq!(without_signature(0x0043_aaaa_bbbb_cccc, &registers), 0xaaaa_bbbb_cccc);
        // A kernel whose addresses have 39 bits.
        registers.set(SIGNATURE_MASK, Some(0x007f_ff80_0000_0000));
        assert_eq!(without_signature(0x0043_aa55_bbbb_cccc, &registers), 0x55_bbbb_cccc);
    }
}
