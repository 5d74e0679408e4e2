//! Relocations in the debug and unwind sections of relocatable objects.

use std::ffi::CStr;

use object::LittleEndian as LE;
use object::elf::{self, EM_AMDGPU, EM_CUDA};
use object::read::elf::SectionHeader;
use offsight_machine::{Anchor, EM_INTELGT, Fixup, Machine, Relocation, Subject};
use rustc_hash::FxHashMap;

use crate::elf::{Section, table_of};
use crate::{Bytes, Elf};

/// How many bytes a relocation writes, and whether its value is relative to its place.
fn form(machine: elf::Machine, kind: elf::RelocationType) -> Option<(usize, bool)> {
    if let Some(machine) = Machine::of(machine) {
        let Relocation::Static(Fixup { subject, anchor, size }) = (machine.relocation)(kind)? else { return None };
        let is_plain = matches!(subject, Subject::Symbol | Subject::ThreadLocalOffset) && anchor != Anchor::Table;
        return is_plain.then_some((size, anchor == Anchor::Place));
    }
    match (machine, kind.0) {
        // R_CUDA_64 and R_CUDA_G64, R_ZE_SYM_ADDR, R_AMDGPU_ABS64.
        (EM_CUDA, 2 | 4) | (EM_INTELGT, 1) | (EM_AMDGPU, 3) => Some((8, false)),
        // R_CUDA_32 and R_CUDA_G32, R_ZE_SYM_ADDR_32, R_AMDGPU_ABS32.
        (EM_CUDA, 1 | 3) | (EM_INTELGT, 2) | (EM_AMDGPU, 6) => Some((4, false)),
        _ => None,
    }
}

impl Elf {
    /// Applies the relocations that occur in debug and unwind sections.
    pub(crate) fn relocate(&self, index: usize, mut data: Bytes) -> Bytes {
        for kind in [elf::SHT_REL, elf::SHT_RELA] {
            let applies =
                |table: &&Section| table.header.sh_type(LE) == kind && table.header.sh_info(LE) as usize == index;
            if let Some(table) = self.sections.iter().find(applies) {
                let mut copy = data.to_vec();
                self.apply(table, self.sections[index].address(), &mut copy);
                data = copy.into();
            }
        }
        data
    }

    fn linked(&self, section: &Section) -> Option<&Section> {
        self.sections.get(section.header.sh_link(LE) as usize)
    }

    fn apply(&self, table: &Section, base: u64, data: &mut [u8]) {
        let contents = |section: Option<&Section>| section.and_then(|it| self.raw(it)).unwrap_or(Bytes::EMPTY);
        let (entries, symbols) = (contents(Some(table)), contents(self.linked(table)));
        let names = contents(self.linked(table).and_then(|symbols| self.linked(symbols)));
        let symbols = table_of::<elf::Sym64<LE>>(&symbols);
        // Intel's compiler refers to a section by a symbol of its name, whose own section index is another's.
        let starts = self.sections.iter().filter(|_| self.machine == EM_INTELGT).map(|it| (&*it.name, it.address()));
        let starts: FxHashMap<&str, u64> = starts.filter(|(name, _)| !name.is_empty()).collect();
        let address_of = |symbol: &elf::Sym64<LE>| {
            let name = names.get(symbol.st_name.get(LE) as usize..).filter(|_| !starts.is_empty());
            let name = name.and_then(|rest| CStr::from_bytes_until_nul(rest).ok()?.to_str().ok());
            let start = name.and_then(|name| self.named_section_start(&starts, name));
            start.map_or_else(|| self.symbol_address(symbol), |start| start.wrapping_add(symbol.st_value.get(LE)))
        };
        let has_addends = table.header.sh_type(LE) == elf::SHT_RELA;
        let (explicit, implicit) = if has_addends { (&entries[..], &[][..]) } else { (&[][..], &entries[..]) };
        let implicit = table_of::<elf::Rel64<LE>>(implicit).iter().map(|entry| elf::Rela64::from(*entry));
        for entry in table_of::<elf::Rela64<LE>>(explicit).iter().copied().chain(implicit) {
            let Some(symbol) = symbols.get(entry.r_sym(LE, false) as usize) else { continue };
            let Some((width, is_relative)) = form(self.machine, entry.r_type(LE, false)) else { continue };
            let offset = entry.r_offset.get(LE);
            let Some(place) = data.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..width)) else { continue };
            let in_place = || place.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte));
            let addend = if has_addends { entry.r_addend.get(LE) as u64 } else { in_place() };
            let origin = if is_relative { base.wrapping_add(offset) } else { 0 };
            let value = address_of(symbol).wrapping_add(addend).wrapping_sub(origin);
            place.copy_from_slice(&value.to_le_bytes()[..width]);
        }
    }

    /// A section with a very long name is known only by its kernel, which starts it.
    fn named_section_start(&self, starts: &FxHashMap<&str, u64>, name: &str) -> Option<u64> {
        starts.get(name).copied().or_else(|| Some(crate::symbols::scan(self, name.strip_prefix(".text.")?)?.address))
    }
}
