//! The tables that compilers and linkers add for debuggers, used only where they cannot lose an answer.
//!
//! Neither lists declarations or using-declarations, so neither can stand in for the table of all names.

use gimli::SectionId;
use rustc_hash::FxHashSet;

use crate::dwarf::MAIN;
use crate::{DebugInfo, UnitId, base_name};

fn field<const N: usize>(data: &[u8], offset: usize) -> Option<[u8; N]> {
    data.get(offset..)?.first_chunk().copied()
}

/// The offset of the unit that `.gdb_index` gives for the address.
fn indexed_unit(index: &[u8], address: u64) -> Option<usize> {
    let word = |data, offset| field(data, offset).map(|bytes| u32::from_le_bytes(bytes) as usize);
    let long = |data, offset| field(data, offset).map(u64::from_le_bytes);
    word(index, 0).filter(|version| (7..=9).contains(version))?;
    let (units, ranges) =
        (index.get(word(index, 4)?..word(index, 8)?)?, index.get(word(index, 12)?..word(index, 16)?)?);
    let range =
        ranges.chunks_exact(20).find(|range| long(range, 0) <= Some(address) && Some(address) < long(range, 8))?;
    usize::try_from(long(units, word(range, 16)? * 16)?).ok()
}

impl DebugInfo {
    /// The unit that `.gdb_index` gives for the address, if the unit itself agrees.
    pub(crate) fn hinted_unit_at(&self, address: u64) -> Option<usize> {
        let offset = indexed_unit(&self.gdb_index, address)?;
        let ranges = self.root(self.main_unit_from(offset)?.id)?.ranges();
        ranges.iter().any(|range| range.start != 0 && range.contains(&address)).then_some(offset)
    }

    /// The main file's units that may hold code of a function with this base name, according to `.debug_names`.
    ///
    /// LLVM's tables list every function that has code and every inlined call, as DWARF 5 section 6.1.1.1 requires.
    /// Those that gdb writes do not. A unit that no such table covers may hold anything.
    pub(crate) fn units_with_function(&self, name: &str) -> Option<Vec<u32>> {
        let strings = gimli::Section::reader(&self.main.dwarf.debug_str).slice();
        let (mut covered, mut listed) = (FxHashSet::default(), FxHashSet::default());
        let section = self.main.whole(SectionId::DebugNames);
        // Any number of names may share one list of entries.
        let mut budget = section.len();
        let mut headers = gimli::DebugNames::from(section).headers();
        while let Some(header) = headers.next().ok()? {
            header.augmentation_string().filter(|producer| producer.starts_with(b"LLVM"))?;
            let table = header.index().ok()?;
            for unit in 0..table.compile_unit_count() {
                covered.insert(table.compile_unit(unit).ok()?.0);
            }
            for number in table.names() {
                let rest = strings.get(table.name_string_offset(number).ok()?.0..)?;
                let whole = || std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_str().ok();
                if !rest.starts_with(name.as_bytes()) || whole().map(base_name) != Some(name) {
                    continue;
                }
                let mut entries = table.name_entries(number).ok()?;
                while let Some(entry) = entries.next().ok()? {
                    budget = budget.checked_sub(1)?;
                    if matches!(entry.tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) {
                        let unit = entry.compile_unit(&table).ok()?.or(table.default_compile_unit().ok()?)?;
                        listed.insert((unit.0, entry.die_offset().ok()??.0));
                    }
                }
            }
        }
        let mut units = Vec::new();
        for (unit, entry) in listed {
            let index = self.main.slot_holding(unit)?.0;
            units.push(index);
            // After LTO, a call and the function that it inlines are in different units.
            if self.unit(UnitId { file: MAIN, index })?.raw.dwo_id.is_none() {
                let origins = self.at_section_offset(MAIN, unit.checked_add(entry)?)?.with_origins();
                units.extend(origins.map(|die| die.id().unit).filter(|id| id.file == MAIN).map(|id| id.index));
            }
        }
        // What dwz moved out is listed nowhere.
        if covered.is_empty() || self.file(crate::dwarf::SHARED).is_some() {
            return None;
        }
        let others = self.main.slots().filter(|(_, slot)| !slot.is_type && !covered.contains(&slot.extent.start));
        let others: Vec<u32> = others.map(|(index, _)| index).collect();
        // Where most units must be read, they had better be indexed once and for all.
        (others.len() <= covered.len()).then_some(())?;
        units.extend(others);
        units.sort_unstable();
        units.dedup();
        Some(units)
    }
}
