//! The macros that a unit's compilation started with.

use gimli::{AttributeValue, MacroEntry, SectionId};

use crate::dwarf::Reader;
use crate::{DebugInfo, UnitId};

/// Compilers predefine about a thousand.
const MAX_MACROS: usize = 4096;
/// This ends a cycle of imports.
const MAX_MACRO_ENTRIES: usize = 1 << 18;
const MAX_MACRO_LENGTH: usize = 4096;

impl DebugInfo {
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
