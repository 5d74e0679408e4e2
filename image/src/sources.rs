//! What a unit records about its compilation: its files, and the macros that it started with.

use std::path::PathBuf;

use gimli::{AttributeValue, MacroEntry, SectionId};

use crate::dwarf::Reader;
use crate::unit::Unit;
use crate::{DebugInfo, UnitId};

/// Compilers predefine about a thousand.
const MAX_MACROS: usize = 4096;
/// This ends a cycle of imports.
const MAX_MACRO_ENTRIES: usize = 1 << 18;
const MAX_MACRO_LENGTH: usize = 4096;

impl DebugInfo {
    /// The unit whose line table numbers this one's files. A split unit of code uses its skeleton's.
    pub(crate) fn file_table<'a>(&'a self, unit: &'a Unit) -> Option<&'a Unit> {
        let is_split_code = unit.raw.dwo_id.is_some() && unit.id.is_split();
        if unit.raw.line_program.is_some() && !is_split_code { Some(unit) } else { self.skeleton(unit.id) }
    }

    /// A file's path as llvm-symbolizer writes it: the recorded parts joined, and not tidied.
    pub(crate) fn recorded_path(&self, unit: &Unit, index: u64) -> Option<String> {
        let unit = self.file_table(unit)?;
        let (header, dwarf) = (unit.raw.line_program.as_ref()?.header(), &self.file(unit.id.file)?.dwarf);
        let file = header.file(index).filter(|_| index != 0 || header.version() >= 5)?;
        let text = |value| dwarf.attr_string(&unit.raw, value).ok();
        // Folder 0 is the one that the compiler ran in.
        let compiled_in = unit.raw.comp_dir.filter(|_| file.directory_index() != 0);
        let parts = [compiled_in, file.directory(header).and_then(text), Some(text(file.path_name())?)];
        let path: PathBuf = parts.iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect();
        path.into_os_string().into_string().ok()
    }

    /// Every file of the unit's line table, with its MD5 if the table has one.
    pub fn unit_files(&self, unit: UnitId) -> Vec<(PathBuf, Option<[u8; 16]>)> {
        let Some(unit) = self.unit(unit).and_then(|unit| self.file_table(unit)) else { return Vec::new() };
        let Some(header) = unit.raw.line_program.as_ref().map(|program| program.header()) else { return Vec::new() };
        let numbered = header.file_names().iter().zip(u64::from(header.version() < 5)..);
        let described = numbered.filter_map(|(file, index)| {
            let sum = Some(*file.md5()).filter(|sum| header.file_has_md5() && *sum != [0; 16]);
            Some((self.file_path(unit, index)?, sum))
        });
        described.collect()
    }

    /// The macros that the compiler and its command line defined, each as `NAME VALUE`.
    /// `None` if the unit has no table of macros, which takes `-g3` or `-fdebug-macro`.
    pub fn predefined_macros(&self, unit: UnitId) -> Option<Vec<String>> {
        let (root, file) = (self.root(unit)?, self.file(unit.file)?);
        let table = |offset| gimli::DebugMacro::from(file.whole(SectionId::DebugMacro)).get_macros(offset).ok();
        let attributes = [gimli::DW_AT_macros, gimli::DW_AT_GNU_macros, gimli::DW_AT_macro_info];
        let first: gimli::MacroIter<Reader> = match attributes.into_iter().find_map(|name| root.value(name))? {
            AttributeValue::DebugMacroRef(offset) => table(offset)?,
            AttributeValue::SecOffset(offset) => table(gimli::DebugMacroOffset(offset))?,
            AttributeValue::DebugMacinfoRef(offset) => {
                gimli::DebugMacinfo::from(file.whole(SectionId::DebugMacinfo)).get_macinfo(offset).ok()?
            }
            _ => return None,
        };
        let text = |value: gimli::MacroString<Reader>| {
            let text = value.string(root.unit.raw.unit_ref(&file.dwarf)).ok();
            text.filter(|text| text.len() <= MAX_MACRO_LENGTH).map(|text| text.to_string_lossy().into_owned())
        };
        // g++ writes them before the first file and clang after the last, so the files' own are passed over.
        let (mut open, mut files, mut defined) = (vec![first], 0usize, Vec::<String>::new());
        for _ in 0..MAX_MACRO_ENTRIES {
            let Some(entries) = open.last_mut().filter(|_| defined.len() < MAX_MACROS) else { break };
            match entries.next() {
                Ok(Some(MacroEntry::Define { line: 0, text: value })) => defined.extend(text(value)),
                Ok(Some(MacroEntry::Undef { line: 0, name })) => {
                    let name = text(name);
                    defined.retain(|known| known.split([' ', '(']).next() != name.as_deref());
                }
                Ok(Some(MacroEntry::StartFile { .. })) => files += 1,
                Ok(Some(MacroEntry::EndFile)) => files = files.saturating_sub(1),
                Ok(Some(MacroEntry::Import { offset })) if files == 0 && open.len() < 16 => open.extend(table(offset)),
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => drop(open.pop()),
            }
        }
        Some(defined)
    }
}
