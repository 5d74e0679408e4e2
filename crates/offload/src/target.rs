//! Processors: their names, and the instruction that a breakpoint would replace.

use object::LittleEndian as LE;
use object::elf::{self, EM_AARCH64, EM_AMDGPU, EM_CUDA};
use object::read::elf::{FileHeader, SectionHeader};
use offsight_machine::{EM_INTELGT, Machine};

use crate::layout::{Header, code_section};
use crate::stream::field;

/// `EF_AMDGPU_MACH` from 0x20 on, as in LLVM's `BinaryFormat/ELF.h`. A dash is a reserved number.
const AMD_PROCESSORS: &str = "600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906 \
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a \
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950 \
    - 9-generic 10-1-generic 10-3-generic 11-generic 1152 - - 1153 12-generic 1251 - - - - 9-4-generic";

pub(crate) fn is_device(machine: elf::Machine) -> bool {
    [EM_CUDA, EM_INTELGT, EM_AMDGPU].contains(&machine)
}

/// The processor that an ELF file is for, such as `x86_64`, `gfx90a`, `sm_90` or `intelgt`.
pub fn architecture(elf: &[u8]) -> Option<String> {
    let header = Header::parse(elf).ok()?;
    let flags = header.e_flags(LE).0;
    Some(match header.e_machine(LE) {
        EM_AARCH64 => "aarch64".into(),
        EM_INTELGT => "intelgt".into(),
        EM_AMDGPU => {
            let name = AMD_PROCESSORS.split(' ').nth((flags as usize & 0xff).checked_sub(0x20)?)?;
            (name != "-").then(|| format!("gfx{name}"))?
        }
        EM_CUDA => {
            let (number, specific) =
                if header.e_ident.abi_version >= 8 { (flags >> 8, flags & 0x8) } else { (flags, flags & 0x800) };
            format!("sm_{}{}", number & 0xff, if specific == 0 { "" } else { "a" })
        }
        other => Machine::of(other)?.name.into(),
    })
}

/// The first word of an AMDGPU instruction, which is all that a trap replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub word: u32,
    pub is_nop: bool,
    /// `s_trap 7`, the breakpoint of AMD's debugger, if this processor's encoding is known.
    pub trap: Option<u32>,
}

/// `None` on other processors.
pub fn instruction_at(elf: &[u8], address: u64) -> Option<Instruction> {
    const S_NOP: u32 = 0xBF80_0000;
    const BREAKPOINT: u32 = 7;
    Header::parse(elf).ok().filter(|header| header.e_machine(LE) == EM_AMDGPU)?;
    let section = code_section(elf, address)?;
    let word = field(section.data(LE, elf).ok()?, address - section.sh_addr(LE), 4).ok()? as u32;
    let trap = architecture(elf).map(|name| match name.starts_with("gfx11") || name.starts_with("gfx12") {
        true => 0xBF90_0000 + BREAKPOINT,
        false => 0xBF92_0000 + BREAKPOINT,
    });
    Some(Instruction { word, is_nop: word & 0xFFFF_0000 == S_NOP, trap })
}
