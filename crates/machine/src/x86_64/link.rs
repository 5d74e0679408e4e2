//! Relocations, and the linker's own code.

use object::elf::{self, RelocationType};

use super::X86_64;
use crate::{Anchor, Fixup, Relocation, Runtime, SlotKind, Stubs, Subject};

#[rustfmt::skip]
const RUNTIME: Runtime = Runtime {
    code: &[
        0x48, 0x89, 0x25, 33, 0, 0, 0,            //  0: mov [rip + 33], rsp
        0xe9, 0, 0, 0, 0,                         //  7: jmp the thunk
        0x48, 0x89, 0xf8,                         // 12: mov rax, rdi
        0x48, 0x8b, 0x25, 18, 0, 0, 0,            // 15: mov rsp, [rip + 18]
        0xc3,                                     // 22: ret
        0x64, 0x48, 0x2b, 0x34, 0x25, 0, 0, 0, 0, // 23: sub rsi, fs:[0]
        0x48, 0x89, 0x37,                         // 32: mov [rdi], rsi
        0xc3, 0, 0, 0, 0,                         // 35: ret
        0, 0, 0, 0, 0, 0, 0, 0,                   // 40: the stack pointer at the entry
    ],
    leave: 12,
    set_thread_local: 23,
    set_word: 32,
};

pub(super) fn relocation(kind: RelocationType) -> Option<Relocation> {
    let fixup = |subject, anchor, size| Relocation::Static(Fixup { subject, anchor, size });
    Some(match kind {
        elf::R_X86_64_64 => fixup(Subject::Symbol, Anchor::None, 8),
        elf::R_X86_64_32 | elf::R_X86_64_32S => fixup(Subject::Symbol, Anchor::None, 4),
        elf::R_X86_64_PC64 => fixup(Subject::Symbol, Anchor::Place, 8),
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => fixup(Subject::Symbol, Anchor::Place, 4),
        elf::R_X86_64_GOTOFF64 | elf::R_X86_64_PLTOFF64 => fixup(Subject::Symbol, Anchor::Table, 8),
        elf::R_X86_64_GOTPC64 => fixup(Subject::Table, Anchor::Place, 8),
        elf::R_X86_64_GOTPC32 => fixup(Subject::Table, Anchor::Place, 4),
        elf::R_X86_64_GOT64 => fixup(Subject::Slot, Anchor::Table, 8),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            fixup(Subject::Slot, Anchor::Place, 4)
        }
        elf::R_X86_64_GOTTPOFF => fixup(Subject::ThreadLocalSlot, Anchor::Place, 4),
        elf::R_X86_64_DTPOFF64 => fixup(Subject::ThreadLocalOffset, Anchor::None, 8),
        elf::R_X86_64_DTPOFF32 => fixup(Subject::ThreadLocalOffset, Anchor::None, 4),
        elf::R_X86_64_GLOB_DAT => Relocation::Dynamic(SlotKind::Address),
        elf::R_X86_64_JUMP_SLOT => Relocation::Dynamic(SlotKind::Call),
        elf::R_X86_64_COPY => Relocation::Dynamic(SlotKind::Copy),
        elf::R_X86_64_DTPMOD64 => Relocation::Dynamic(SlotKind::TlsModule),
        elf::R_X86_64_TPOFF64 => Relocation::Dynamic(SlotKind::TlsOffset),
        elf::R_X86_64_TLSDESC => Relocation::Dynamic(SlotKind::TlsDescriptor),
        _ => return None,
    })
}

impl Stubs for X86_64 {
    fn runtime(&self) -> &'static Runtime {
        &RUNTIME
    }

    fn entry_to(&self, function: u64) -> (u64, Vec<u8>) {
        (8, (function.wrapping_sub(12) as u32).to_le_bytes().into())
    }

    fn leaving_with(&self, number: i32, at: u64) -> Vec<u8> {
        let distance = RUNTIME.leave.wrapping_sub(at + 12) as u32;
        // mov rdi, number; jmp leave
        [&[0x48, 0xc7, 0xc7][..], &number.to_le_bytes(), &[0xe9], &distance.to_le_bytes()].concat()
    }

    fn returning(&self, word: u64) -> (Vec<u8>, u64) {
        // mov rax, word; ret
        ([&[0x48, 0xb8][..], &word.to_le_bytes(), &[0xc3]].concat(), 2)
    }
}
