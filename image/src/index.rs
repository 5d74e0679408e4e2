//! The names at namespace scope. Each unit is indexed by itself, the first time that it is asked.

use std::hash::BuildHasher;

use gimli::{AttributeValue, DwTag};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use crate::dwarf::Reader;
use crate::unit::Unit;
use crate::{DebugInfo, Die, DieId, UnitId};

const GLOBAL: u32 = u32::MAX;
/// In place of a namespace: the entry defines something that is declared elsewhere.
const DEFINITION: u32 = u32::MAX - 1;
const MAX_NAMESPACE_DEPTH: usize = 256;
/// The name under which using-directives are filed.
const DIRECTIVE: &str = "using namespace";

struct Namespace {
    name: Option<&'static str>,
    parent: u32,
    is_inline: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    hash: u32,
    offset: u32,
    namespace: u32,
    /// The hash of the name with its template arguments.
    whole_hash: u32,
}

#[derive(Default)]
pub(crate) struct UnitNames {
    namespaces: Vec<Namespace>,
    entries: Vec<Entry>,
}

/// The namespaces around an entry, innermost first: each one's name, and whether it is inline.
#[derive(Clone, Copy)]
pub struct NamespacePath<'a> {
    namespaces: &'a [Namespace],
    at: u32,
}

impl<'a> Iterator for NamespacePath<'a> {
    type Item = (Option<&'a str>, bool);

    fn next(&mut self) -> Option<Self::Item> {
        let namespace = self.namespaces.get(self.at as usize)?;
        self.at = namespace.parent;
        Some((namespace.name, namespace.is_inline))
    }
}

/// An entry whose name has the hash that was asked for. The name itself may differ.
#[derive(Clone, Copy)]
pub struct Indexed<'a> {
    pub id: DieId,
    /// `None` for the definition of a variable or function that is declared elsewhere.
    pub namespace: Option<NamespacePath<'a>>,
    whole_hash: u32,
}

impl Indexed<'_> {
    /// False if the entry surely has another name than this, template arguments included.
    pub fn may_be(&self, whole_name: &str) -> bool {
        self.whole_hash == hash(whole_name)
    }
}

/// A name without its template arguments.
pub fn base_name(name: &str) -> &str {
    let symbol =
        name.strip_prefix("operator").filter(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'));
    let skipped = match symbol {
        // A conversion function's type is part of its name.
        Some(symbol) if symbol.starts_with(' ') => return name,
        Some(symbol) => {
            let longest =
                ["<=>", "<<=", "<=", "<<", "<"].into_iter().find(|prefix| match symbol.strip_prefix(prefix) {
                    Some(rest) => rest.is_empty() || rest.starts_with(['<', ' ']),
                    None => false,
                });
            "operator".len() + longest.map_or(0, str::len)
        }
        None => 0,
    };
    name[skipped..].find('<').filter(|at| skipped + at > 0).map_or(name, |at| name[..skipped + at].trim_end())
}

fn hash(name: &str) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}

fn is_indexed(tag: DwTag) -> bool {
    use gimli::*;
    #[allow(non_upper_case_globals)]
    let indexed = matches!(
        tag,
        DW_TAG_namespace
            | DW_TAG_structure_type
            | DW_TAG_class_type
            | DW_TAG_union_type
            | DW_TAG_enumeration_type
            | DW_TAG_enumerator
            | DW_TAG_typedef
            | DW_TAG_template_alias
            | DW_TAG_variable
            | DW_TAG_subprogram
            | DW_TAG_imported_declaration
            | DW_TAG_imported_module
    );
    indexed
}

#[derive(Default)]
struct Attributes {
    name: Option<AttributeValue<Reader>>,
    target: Option<AttributeValue<Reader>>,
    signature: Option<AttributeValue<Reader>>,
    sibling: Option<gimli::UnitOffset>,
    is_inline: bool,
    is_scoped: bool,
}

fn scan(info: &DebugInfo, unit: &Unit, names: &mut UnitNames) -> Option<()> {
    let dwarf = &info.file(unit.id.file)?.dwarf;
    let mut entries = unit.raw.entries_raw(None).ok()?;
    let root = entries.read_abbreviation().ok()??;
    entries.skip_attributes(root.attributes()).ok()?;
    // The namespace of each open entry.
    let mut open = if root.has_children() { vec![GLOBAL] } else { Vec::new() };
    while let Some(&enclosing) = open.last() {
        let offset = u32::try_from(entries.next_offset().0).ok()?;
        let Some(abbreviation) = entries.read_abbreviation().ok()? else {
            open.pop();
            continue;
        };
        let tag = abbreviation.tag();
        if !is_indexed(tag) && !abbreviation.has_children() {
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            continue;
        }
        let mut found = Attributes::default();
        for specification in abbreviation.attributes() {
            let value = entries.read_attribute_inline(*specification).ok()?.raw_value();
            match (specification.name(), value) {
                (gimli::DW_AT_name, _) => found.name = Some(value),
                (gimli::DW_AT_specification | gimli::DW_AT_abstract_origin | gimli::DW_AT_import, _) => {
                    found.target = Some(value)
                }
                (gimli::DW_AT_sibling, AttributeValue::UnitRef(sibling)) => found.sibling = Some(sibling),
                (gimli::DW_AT_signature, _) => found.signature = Some(value),
                (gimli::DW_AT_export_symbols, _) => found.is_inline = true,
                (gimli::DW_AT_enum_class, _) => found.is_scoped = true,
                _ => {}
            }
        }
        let own_name =
            found.name.and_then(|name| str::from_utf8(dwarf.attr_string(&unit.raw, name).ok()?.slice()).ok());
        let is_definition = found.target.is_some()
            && !matches!(tag, gimli::DW_TAG_imported_declaration | gimli::DW_TAG_imported_module);
        let name = match tag {
            gimli::DW_TAG_imported_module if own_name.is_none() => Some(DIRECTIVE),
            _ if is_indexed(tag) => own_name.or_else(|| info.follow(unit, found.target.or(found.signature)?)?.name()),
            _ => None,
        };
        if let Some(name) = name {
            let namespace = if is_definition { DEFINITION } else { enclosing };
            names.entries.push(Entry { hash: hash(base_name(name)), offset, namespace, whole_hash: hash(name) });
        }
        if !abbreviation.has_children() {
            continue;
        }
        if tag == gimli::DW_TAG_namespace && open.len() < MAX_NAMESPACE_DEPTH {
            open.push(names.namespaces.len() as u32);
            names.namespaces.push(Namespace { name: own_name, parent: enclosing, is_inline: found.is_inline });
        } else if tag == gimli::DW_TAG_enumeration_type && !found.is_scoped {
            // In a type unit, g++ defines an enum outside the namespace that declares it.
            let is_target = |entry: &&Entry| matches!(found.target, Some(AttributeValue::UnitRef(to)) if to.0 == entry.offset as usize);
            let declared =
                names.entries.iter().rev().take(64).find(is_target).map_or(DEFINITION, |entry| entry.namespace);
            open.push(if is_definition { declared } else { enclosing });
        } else if let Some(sibling) = found.sibling.filter(|sibling| *sibling > entries.next_offset()) {
            entries = unit.raw.entries_raw(Some(sibling)).ok()?;
        } else {
            let depth = entries.next_depth();
            while entries.next_depth() >= depth {
                if let Some(inner) = entries.read_abbreviation().ok()? {
                    entries.skip_attributes(inner.attributes()).ok()?;
                }
            }
        }
    }
    Some(())
}

impl DebugInfo {
    fn names_of(&self, id: UnitId) -> Option<&UnitNames> {
        let unit = self.unit(id)?;
        Some(unit.names.get_or_init(|| {
            let mut names = UnitNames::default();
            // A damaged unit keeps the names that come before the damage.
            let _ = scan(self, unit, &mut names);
            names.entries.sort_unstable();
            names.entries.shrink_to_fit();
            names
        }))
    }

    /// All units, with their names indexed.
    pub fn units(&self) -> &[UnitId] {
        self.indexed.get_or_init(|| {
            let units = self.all_units();
            if units.len() > 16 {
                units.par_iter().for_each(|unit| _ = self.names_of(*unit));
            }
            units
        })
    }

    /// A unit's entries at namespace scope that may be named `name`, with any template arguments.
    pub fn find_in(&self, unit: UnitId, name: &str) -> impl Iterator<Item = Indexed<'_>> + use<'_> {
        let wanted = hash(name);
        self.names_of(unit).into_iter().flat_map(move |names| {
            let from = &names.entries[names.entries.partition_point(|entry| entry.hash < wanted)..];
            from.iter().take_while(move |entry| entry.hash == wanted).map(move |entry| names.indexed(unit, entry))
        })
    }

    /// Like [`DebugInfo::find_in`], over all units.
    pub fn find<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Indexed<'a>> {
        self.units().iter().flat_map(move |unit| self.find_in(*unit, name))
    }

    /// The definitions of functions with this name and any template arguments, in any scope.
    /// They include abstract entries, and the copies that the linker dropped.
    pub fn functions_named(&self, name: &str) -> Vec<Die<'_>> {
        let is_wanted = |die: &Die<'_>| {
            die.tag() == gimli::DW_TAG_subprogram && !die.is_declaration() && die.name().map(base_name) == Some(name)
        };
        self.find(name).filter_map(|indexed| self.die(indexed.id)).filter(is_wanted).collect()
    }

    /// The main file's units whose line table may list a file with the same last component.
    pub(crate) fn units_naming(&self, _file: &std::path::Path) -> Vec<&Unit> {
        self.main_units().collect()
    }

    /// A unit's using-directives at namespace scope.
    pub fn directives_in(&self, unit: UnitId) -> impl Iterator<Item = Indexed<'_>> {
        self.find_in(unit, DIRECTIVE)
    }

    /// Everything that a unit declares at namespace scope.
    pub fn declared_in(&self, unit: UnitId) -> impl Iterator<Item = (NamespacePath<'_>, Die<'_>)> {
        let all = self
            .names_of(unit)
            .into_iter()
            .flat_map(move |names| names.entries.iter().map(move |entry| names.indexed(unit, entry)));
        all.filter_map(|indexed| Some((indexed.namespace?, self.die(indexed.id)?)))
    }
}

impl UnitNames {
    fn indexed(&self, unit: UnitId, entry: &Entry) -> Indexed<'_> {
        let namespace = (entry.namespace != DEFINITION)
            .then_some(NamespacePath { namespaces: &self.namespaces, at: entry.namespace });
        Indexed { id: DieId { unit, offset: entry.offset }, namespace, whole_hash: entry.whole_hash }
    }
}

#[cfg(test)]
mod tests {
    use super::base_name;

    #[test]
    fn base_names_keep_an_operators_own_brackets() {
        for (name, base) in [
            ("vector<int>", "vector"),
            ("operator<", "operator<"),
            ("operator<<", "operator<<"),
            ("operator<<int>", "operator<"),
            ("operator< <int>", "operator<"),
            ("operator<<<int>", "operator<<"),
            ("operator<=><int>", "operator<=>"),
            ("operator[]<3>", "operator[]"),
            ("operator id<1>", "operator id<1>"),
            ("operators<int>", "operators"),
        ] {
            assert_eq!(base_name(name), base);
        }
    }
}
