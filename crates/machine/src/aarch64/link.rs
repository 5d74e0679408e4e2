//! Relocations, and the linker's own code.

use object::elf::{self, RelocationType};

use super::AArch64;
use crate::{Anchor, Fixup, Relocation, Runtime, SlotKind, Stubs, Subject};

const RET: u32 = 0xd65f_03c0;
const BRANCH: u32 = 0x1400_0000;
/// `ldr x0`, from the address that is a number of instructions on.
const LOAD_LITERAL: u32 = 0x5800_0000;

#[rustfmt::skip]
const RUNTIME: Runtime = Runtime {
    code: &[
        0x89, 0x01, 0x00, 0x10, //  0: adr x9, 48
        0xea, 0x03, 0x00, 0x91, //  4: mov x10, sp
        0x2a, 0x79, 0x00, 0xa9, //  8: stp x10, x30, [x9]
        0x00, 0x00, 0x00, 0x14, // 12: b the thunk
        0x09, 0x01, 0x00, 0x10, // 16: adr x9, 48
        0x2a, 0x79, 0x40, 0xa9, // 20: ldp x10, x30, [x9]
        0x5f, 0x01, 0x00, 0x91, // 24: mov sp, x10
        0xc0, 0x03, 0x5f, 0xd6, // 28: ret
        0x49, 0xd0, 0x3b, 0xd5, // 32: mrs x9, tpidr_el0
        0x21, 0x00, 0x09, 0xcb, // 36: sub x1, x1, x9
        0x01, 0x00, 0x00, 0xf9, // 40: str x1, [x0]
        0xc0, 0x03, 0x5f, 0xd6, // 44: ret
        0, 0, 0, 0, 0, 0, 0, 0, // 48: the stack pointer at the entry
        0, 0, 0, 0, 0, 0, 0, 0, // 56: the return address
    ],
    leave: 16,
    set_thread_local: 32,
    set_word: 40,
};

/// The bits of an instruction that hold a part of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The distance in pages of 4 KiB, whatever the kernel's are.
    Page,
    /// The offset in that page, shifted right by so much.
    Low(u8),
    Branch,
}

/// A signed number as so many bits, if it fits.
fn narrowed(value: i64, bits: u32) -> Option<u32> {
    matches!(value >> (bits - 1), 0 | -1).then_some(value as u32 & ((1 << bits) - 1))
}

fn distance(from: u64, to: u64) -> i64 {
    to.wrapping_sub(from).cast_signed()
}

fn with_word(instructions: [u32; 2], word: u64) -> Vec<u8> {
    [instructions.map(u32::to_le_bytes).as_flattened(), &word.to_le_bytes()].concat()
}

impl Field {
    /// The instruction at `place` with the target in it. `None` if that is out of its reach.
    pub fn aimed(self, instruction: u32, place: u64, target: u64) -> Option<u32> {
        Some(match self {
            Field::Page => {
                let pages = narrowed(distance(place & !0xfff, target & !0xfff) >> 12, 21)?;
                instruction & 0x9f00_001f | (pages & 3) << 29 | pages >> 2 << 5
            }
            Field::Low(shift) if !target.is_multiple_of(1 << shift) => return None,
            Field::Low(shift) => instruction & !(0xfff << 10) | (target as u32 & 0xfff) >> shift << 10,
            Field::Branch => instruction & 0xfc00_0000 | narrowed(distance(place, target) >> 2, 26)?,
        })
    }

    /// What must lie near the instruction, aligned to 8 bytes, for it to reach any target.
    pub fn detour(self, target: u64) -> Vec<u8> {
        match self {
            // ldr x16, the word; br x16
            Field::Branch => with_word([LOAD_LITERAL | 2 << 5 | 16, 0xd61f_0200], target),
            Field::Page | Field::Low(_) => (target & !0xfff).to_le_bytes().into(),
        }
    }

    /// The instruction that takes the [`Field::detour`] at an address. An `adrp` becomes a load.
    pub fn diverted(self, instruction: u32, place: u64, detour: u64) -> Option<u32> {
        match self {
            Field::Page => Some(LOAD_LITERAL | narrowed(distance(place, detour) >> 2, 19)? << 5 | instruction & 31),
            Field::Low(_) => None,
            Field::Branch => self.aimed(instruction, place, detour),
        }
    }
}

pub(super) fn relocation(kind: RelocationType) -> Option<Relocation> {
    let fixup = |subject, anchor, size| Relocation::Static(Fixup { subject, anchor, size });
    let low = |shift| Relocation::InCode(Subject::Symbol, Field::Low(shift));
    Some(match kind {
        elf::R_AARCH64_ABS64 => fixup(Subject::Symbol, Anchor::None, 8),
        elf::R_AARCH64_ABS32 => fixup(Subject::Symbol, Anchor::None, 4),
        elf::R_AARCH64_PREL64 => fixup(Subject::Symbol, Anchor::Place, 8),
        elf::R_AARCH64_PREL32 => fixup(Subject::Symbol, Anchor::Place, 4),
        elf::R_AARCH64_TLS_DTPREL => fixup(Subject::ThreadLocalOffset, Anchor::None, 8),
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => Relocation::InCode(Subject::Symbol, Field::Branch),
        elf::R_AARCH64_ADR_PREL_PG_HI21 => Relocation::InCode(Subject::Symbol, Field::Page),
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => low(0),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => low(1),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => low(2),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => low(3),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => low(4),
        elf::R_AARCH64_ADR_GOT_PAGE => Relocation::InCode(Subject::Slot, Field::Page),
        elf::R_AARCH64_LD64_GOT_LO12_NC => Relocation::InCode(Subject::Slot, Field::Low(3)),
        elf::R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 => Relocation::InCode(Subject::ThreadLocalSlot, Field::Page),
        elf::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => Relocation::InCode(Subject::ThreadLocalSlot, Field::Low(3)),
        elf::R_AARCH64_GLOB_DAT => Relocation::Dynamic(SlotKind::Address),
        elf::R_AARCH64_JUMP_SLOT => Relocation::Dynamic(SlotKind::Call),
        elf::R_AARCH64_COPY => Relocation::Dynamic(SlotKind::Copy),
        elf::R_AARCH64_TLS_DTPMOD => Relocation::Dynamic(SlotKind::TlsModule),
        elf::R_AARCH64_TLS_TPREL => Relocation::Dynamic(SlotKind::TlsOffset),
        elf::R_AARCH64_TLSDESC => Relocation::Dynamic(SlotKind::TlsDescriptor),
        _ => return None,
    })
}

/// An image is smaller than a branch's reach.
fn branch(from: u64, to: u64) -> [u8; 4] {
    Field::Branch.aimed(BRANCH, from, to).unwrap_or(0).to_le_bytes()
}

impl Stubs for AArch64 {
    fn runtime(&self) -> &'static Runtime {
        &RUNTIME
    }

    fn entry_to(&self, function: u64) -> (u64, Vec<u8>) {
        (12, branch(12, function).into())
    }

    fn leaving_with(&self, number: i32, at: u64) -> Vec<u8> {
        // ldrsw x0, the number; b leave
        [0x9800_0040_u32.to_le_bytes(), branch(at + 4, RUNTIME.leave), number.to_le_bytes()].concat()
    }

    fn returning(&self, word: u64) -> (Vec<u8>, u64) {
        (with_word([LOAD_LITERAL | 2 << 5, RET], word), 8)
    }
}

#[cfg(test)]
mod tests {
    use super::super::MACHINE;
    use super::*;

    fn assembly(instruction: u32, address: u64) -> String {
        MACHINE.decoder.assembly(&instruction.to_le_bytes(), address)
    }

    #[test]
    fn a_page_out_of_reach_is_loaded_from_a_word() {
        const ADRP_X3: u32 = 0x9000_0003;
        assert_eq!(assembly(Field::Page.aimed(ADRP_X3, 0x9004, 0x2abc).unwrap(), 0x9004), "adrp x3, 0x2000");
        assert_eq!(Field::Page.aimed(ADRP_X3, 0x9004, 1 << 40), None);
        assert_eq!(assembly(Field::Page.diverted(ADRP_X3, 0x9004, 0x9100).unwrap(), 0x9004), "ldr x3, 0x9100");
    }
}
