//! Relocations in the debug and unwind sections of relocatable objects.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::SectionHeader;

use crate::elf::{Section, table_of};
use crate::{Bytes, Elf};

impl Elf {
    /// Applies the relocations that occur in debug and unwind sections.
    pub(crate) fn relocate(&self, index: usize, data: Bytes) -> Bytes {
        let applies = |section: &&Section| {
            section.header.sh_type(LE) == elf::SHT_RELA && section.header.sh_info(LE) as usize == index
        };
        let Some(table) = self.sections.iter().find(applies) else { return data };
        let entries = self.raw(table).unwrap_or(Bytes::EMPTY);
        let symbols = self
            .sections
            .get(table.header.sh_link(LE) as usize)
            .and_then(|symbols| self.raw(symbols))
            .unwrap_or(Bytes::EMPTY);
        let symbols = table_of::<elf::Sym64<LE>>(&symbols);
        let mut data = data.to_vec();
        for entry in table_of::<elf::Rela64<LE>>(&entries) {
            let Some(symbol) = symbols.get(entry.r_sym(LE, false) as usize) else { continue };
            let offset = entry.r_offset.get(LE);
            let value = self.symbol_address(symbol).wrapping_add_signed(entry.r_addend.get(LE));
            let relative = value.wrapping_sub(self.sections[index].address().wrapping_add(offset));
            let (value, width) = match entry.r_type(LE, false) {
                elf::R_X86_64_64 | elf::R_X86_64_DTPOFF64 => (value, 8),
                elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_DTPOFF32 => (value, 4),
                elf::R_X86_64_PC64 => (relative, 8),
                elf::R_X86_64_PC32 => (relative, 4),
                _ => continue,
            };
            if let Some(place) = data.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..width)) {
                place.copy_from_slice(&value.to_le_bytes()[..width]);
            }
        }
        data.into()
    }
}
