//! The names that one unit declares.

use std::hash::BuildHasher;

use gimli::{AttributeValue, DwTag};
pub(crate) use offsight_text::base_name;
use rustc_hash::FxBuildHasher;

use crate::die::whole_name;
use crate::dwarf::Reader;
use crate::unit::Unit;
use crate::walk::{Shape, Walk};
use crate::{DebugInfo, Die};

pub(crate) const GLOBAL: u32 = u32::MAX;
/// In place of a namespace: the entry defines something that is declared elsewhere.
pub(crate) const DEFINITION: u32 = u32::MAX - 1;
const MAX_NAMESPACE_DEPTH: usize = 256;
/// The name under which using-directives are filed.
pub(crate) const DIRECTIVE: &str = "using namespace";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Namespace {
    pub name: Option<&'static str>,
    /// An earlier namespace of the same list, or no index at all.
    pub parent: u32,
    pub is_inline: bool,
}

/// What can be told about an entry without reading its unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Kind(u8);

impl Kind {
    pub const OTHER: Kind = Kind(0);
    /// Not a declaration.
    pub const FUNCTION: Kind = Kind(1);
    /// A function that is defined inside a class or another function.
    pub const INNER_FUNCTION: Kind = Kind(2);
    /// No entry, but the last component of a file in the unit's line table.
    pub const FILE: Kind = Kind(3);
    pub const NAMESPACE: Kind = Kind(4);
    pub const INLINE_NAMESPACE: Kind = Kind(5);

    /// One for each tag of a type, declared or defined.
    fn of_type(shape: Shape) -> Option<Kind> {
        use gimli::*;
        let tags =
            [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type, DW_TAG_enumeration_type, DW_TAG_typedef];
        Some(Kind(6 + 2 * tags.iter().position(|tag| *tag == shape.tag)? as u8 + u8::from(shape.is_declaration)))
    }

    /// Whether entries of this kind and one name in one namespace are the same thing.
    pub fn repeats(self) -> bool {
        self.0 >= Kind::NAMESPACE.0
    }

    pub fn is_at_namespace_scope(self) -> bool {
        self != Kind::INNER_FUNCTION && self != Kind::FILE
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
pub(crate) struct Entry {
    /// Of the name without its template arguments.
    pub hash: u32,
    pub offset: u32,
    pub namespace: u32,
    /// Of the name with them.
    pub whole_hash: u64,
    pub kind: Kind,
}

#[derive(Clone, Default)]
pub(crate) struct UnitNames {
    pub namespaces: Vec<Namespace>,
    pub entries: Vec<Entry>,
}

/// The namespaces around an entry, innermost first: each one's name, and whether it is inline.
#[derive(Clone, Copy)]
pub struct NamespacePath<'a> {
    pub(crate) namespaces: &'a [Namespace],
    pub(crate) at: u32,
}

impl<'a> Iterator for NamespacePath<'a> {
    type Item = (Option<&'a str>, bool);

    fn next(&mut self) -> Option<Self::Item> {
        let namespace = self.namespaces.get(self.at as usize)?;
        self.at = namespace.parent;
        Some((namespace.name, namespace.is_inline))
    }
}

pub(crate) fn hash(name: &str) -> u32 {
    long_hash(name) as u32
}

pub(crate) fn long_hash(name: &str) -> u64 {
    FxBuildHasher.hash_one(name)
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

/// gimli looks for a string's end a byte at a time, and C++'s names are long.
pub(crate) fn text(dwarf: &gimli::Dwarf<Reader>, unit: &Unit, value: AttributeValue<Reader>) -> Option<&'static str> {
    let offset = match value {
        AttributeValue::DebugStrRef(offset) => offset,
        AttributeValue::DebugStrOffsetsIndex(index) => dwarf.string_offset(&unit.raw, index).ok()?,
        _ => return str::from_utf8(dwarf.attr_string(&unit.raw, value).ok()?.slice()).ok(),
    };
    let rest = gimli::Section::reader(&dwarf.debug_str).slice().get(offset.0..)?;
    str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()
}

#[derive(Default)]
struct Attributes {
    name: Option<AttributeValue<Reader>>,
    origin: Option<AttributeValue<Reader>>,
    imported: Option<AttributeValue<Reader>>,
    signature: Option<AttributeValue<Reader>>,
    is_inline: bool,
    is_scoped: bool,
}

/// What an open entry's children are members of.
#[derive(Clone, Copy)]
struct Open {
    namespace: u32,
    depth: usize,
}

struct Scan<'a> {
    info: &'a DebugInfo,
    dwarf: &'a gimli::Dwarf<Reader>,
    unit: &'a Unit,
    names: UnitNames,
    /// The indices of the types whose names may lack their template arguments.
    simple: Vec<usize>,
}

impl<'a> Scan<'a> {
    fn attributes(&self, offset: u32) -> Option<Attributes> {
        let mut found = Attributes::default();
        self.unit.attributes(offset, |attribute| match attribute.name() {
            gimli::DW_AT_name => found.name = Some(attribute.raw_value()),
            gimli::DW_AT_specification | gimli::DW_AT_abstract_origin => found.origin = Some(attribute.raw_value()),
            gimli::DW_AT_import => found.imported = Some(attribute.raw_value()),
            gimli::DW_AT_signature => found.signature = Some(attribute.raw_value()),
            gimli::DW_AT_export_symbols => found.is_inline = true,
            gimli::DW_AT_enum_class => found.is_scoped = true,
            _ => {}
        })?;
        Some(found)
    }

    fn text(&self, value: Option<AttributeValue<Reader>>) -> Option<&'static str> {
        text(self.dwarf, self.unit, value?)
    }

    /// The name of the entry that is referred to. Most are a step or two away in the same unit.
    fn name_of(&self, mut reference: AttributeValue<Reader>) -> Option<&'a str> {
        for _ in 0..2 {
            let AttributeValue::UnitRef(offset) = reference else { break };
            let found = self.attributes(u32::try_from(offset.0).ok()?)?;
            match self.text(found.name) {
                None => reference = found.origin?,
                name => return name,
            }
        }
        self.info.follow(self.unit, reference)?.name()
    }

    fn add(&mut self, name: &str, offset: u32, namespace: u32, kind: Kind) {
        self.names.entries.push(Entry {
            hash: hash(base_name(name)),
            offset,
            namespace,
            whole_hash: long_hash(name),
            kind,
        });
    }

    fn add_inner_function(&mut self, offset: u32) -> Option<()> {
        let found = self.attributes(offset)?;
        let name = self.text(found.name).or_else(|| self.name_of(found.origin?))?;
        self.add(name, offset, DEFINITION, Kind::INNER_FUNCTION);
        Some(())
    }

    /// Returns the namespace that the entry's children belong to, if they are at namespace scope too.
    fn add_member(&mut self, offset: u32, shape: Shape, enclosing: u32) -> Option<u32> {
        let found = self.attributes(offset)?;
        let own_name = self.text(found.name);
        let name = match shape.tag {
            gimli::DW_TAG_imported_module if own_name.is_none() => Some(DIRECTIVE),
            _ => own_name.or_else(|| self.name_of(found.origin.or(found.imported).or(found.signature)?)),
        };
        let is_definition = found.origin.is_some() && found.imported.is_none();
        if let Some(name) = name {
            let kind = match shape.tag {
                gimli::DW_TAG_subprogram if !shape.is_declaration => Kind::FUNCTION,
                gimli::DW_TAG_namespace if found.is_inline => Kind::INLINE_NAMESPACE,
                gimli::DW_TAG_namespace => Kind::NAMESPACE,
                _ => Kind::of_type(shape)
                    .filter(|_| own_name.is_some() && found.signature.is_none())
                    .unwrap_or(Kind::OTHER),
            };
            if kind.repeats() && shape.has_children && shape.tag != gimli::DW_TAG_namespace && !name.ends_with('>') {
                self.simple.push(self.names.entries.len());
            }
            self.add(name, offset, if is_definition { DEFINITION } else { enclosing }, kind);
        }
        match shape.tag {
            gimli::DW_TAG_namespace if shape.has_children => {
                self.names.namespaces.push(Namespace { name: own_name, parent: enclosing, is_inline: found.is_inline });
                Some(self.names.namespaces.len() as u32 - 1)
            }
            gimli::DW_TAG_enumeration_type if found.is_scoped => None,
            // In a type unit, g++ defines an enum outside the namespace that declares it.
            gimli::DW_TAG_enumeration_type if is_definition => {
                let is_origin = |entry: &&Entry| {
                    found.origin == Some(AttributeValue::UnitRef(gimli::UnitOffset(entry.offset as usize)))
                };
                Some(
                    self.names
                        .entries
                        .iter()
                        .rev()
                        .take(64)
                        .find(is_origin)
                        .map_or(DEFINITION, |entry| entry.namespace),
                )
            }
            gimli::DW_TAG_enumeration_type => Some(enclosing),
            _ => None,
        }
    }

    /// Puts the template arguments into the hashes of the types' names that lack them.
    fn complete_names(&mut self) -> Option<()> {
        let entries = &mut self.names.entries;
        if !whole_name::may_be_simple(self.info, self.unit) {
            return None;
        }
        self.simple.retain(|index| whole_name::starts_with_parameter(self.unit, entries[*index].offset));
        self.simple.first()?;
        // The tree and the names of every unit of a large program would not fit in memory, so a copy holds them.
        let file = self.info.file(self.unit.id.file)?;
        let copy = Unit::new(self.unit.id, file.read_unit(file.slot(self.unit.id.index)?)?);
        for index in &self.simple {
            if let Some(name) = Die::read(self.info, &copy, entries[*index].offset).and_then(|die| die.name()) {
                entries[*index].whole_hash = long_hash(name);
            }
        }
        Some(())
    }

    fn add_entries(&mut self) {
        let mut walk = Walk::new(&self.unit.raw);
        if walk.next().is_none_or(|(_, root)| !root.has_children) {
            return;
        }
        let (mut open, mut outer, mut depth) = (Open { namespace: GLOBAL, depth: 1 }, Vec::new(), 1);
        for (offset, shape) in walk {
            if depth > open.depth {
                if shape.tag == gimli::DW_TAG_subprogram && !shape.is_declaration {
                    self.add_inner_function(offset);
                }
            } else if shape.is_end() {
                let Some(enclosing) = outer.pop() else { return };
                open = enclosing;
            } else if is_indexed(shape.tag)
                && let Some(namespace) = self.add_member(offset, shape, open.namespace)
                && shape.has_children
                && outer.len() < MAX_NAMESPACE_DEPTH
            {
                outer.push(std::mem::replace(&mut open, Open { namespace, depth: depth + 1 }));
            }
            depth = depth + usize::from(shape.has_children) - usize::from(shape.is_end());
        }
    }
}

impl UnitNames {
    /// In file order. A damaged unit keeps the names that come before the damage.
    pub fn scan(info: &DebugInfo, unit: &Unit) -> UnitNames {
        let Some(file) = info.file(unit.id.file) else { return UnitNames::default() };
        let mut scan = Scan { info, dwarf: &file.dwarf, unit, names: UnitNames::default(), simple: Vec::new() };
        scan.add_entries();
        scan.complete_names();
        scan.names
    }

    /// The files of a unit's line table.
    pub fn files(dwarf: &gimli::Dwarf<Reader>, unit: &Unit) -> UnitNames {
        let header = unit.raw.line_program.as_ref().map(|program| program.header());
        let files = header.into_iter().flat_map(|header| header.file(0).into_iter().chain(header.file_names()));
        let paths = files.filter_map(|file| dwarf.attr_string(&unit.raw, file.path_name()).ok());
        let entries = paths.filter_map(|path| {
            let hash = hash(std::path::Path::new(&*path.to_string_lossy()).file_name()?.to_str()?);
            Some(Entry { hash, offset: 0, namespace: DEFINITION, whole_hash: 0, kind: Kind::FILE })
        });
        UnitNames { namespaces: Vec::new(), entries: entries.collect() }
    }
}
