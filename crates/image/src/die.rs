//! One debugging information entry.

pub(crate) mod whole_name;

use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag};

use crate::dwarf::{FIRST_SPLIT, Reader, SHARED};
use crate::expression;
use crate::unit::Unit;
use crate::{DebugInfo, Location};

/// Longer chains of origins are cycles.
const MAX_ORIGINS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnitId {
    pub(crate) file: u32,
    pub(crate) index: u32,
}

impl UnitId {
    /// The same in any run that has the same files. Archives name their units by it.
    pub fn number(self) -> u64 {
        u64::from(self.file) << 32 | u64::from(self.index)
    }

    /// Whether it is in a `.dwo` or `.dwp` file.
    pub fn is_split(self) -> bool {
        self.file >= FIRST_SPLIT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DieId {
    pub unit: UnitId,
    pub(crate) offset: u32,
}

/// A `DW_AT_const_value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constant {
    Signed(i64),
    /// Also the fixed-size forms, in which compilers write only what needs no sign extension.
    Unsigned(u128),
    Bytes(Vec<u8>),
}

impl Constant {
    /// The value's low 128 bits.
    pub fn bits(&self) -> u128 {
        match self {
            Constant::Signed(value) => i128::from(*value) as u128,
            Constant::Unsigned(value) => *value,
            Constant::Bytes(bytes) => bytes.iter().take(16).rfold(0, |bits, byte| bits << 8 | u128::from(*byte)),
        }
    }
}

#[derive(Clone)]
pub struct Die<'a> {
    pub(crate) info: &'a DebugInfo,
    pub(crate) unit: &'a Unit,
    entry: gimli::DebuggingInformationEntry<Reader>,
}

impl<'a> Die<'a> {
    pub(crate) fn read(info: &'a DebugInfo, unit: &'a Unit, offset: u32) -> Option<Die<'a>> {
        Some(Die { info, unit, entry: unit.raw.entry(gimli::UnitOffset(offset as usize)).ok()? })
    }

    pub fn id(&self) -> DieId {
        DieId { unit: self.unit.id, offset: self.entry.offset.0 as u32 }
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag
    }

    fn dwarf(&self) -> Option<&'a gimli::Dwarf<Reader>> {
        self.info.file(self.unit.id.file).map(|file| &file.dwarf)
    }

    pub(crate) fn in_unit(&self, offset: gimli::UnitOffset) -> Option<Die<'a>> {
        Die::read(self.info, self.unit, u32::try_from(offset.0).ok()?)
    }

    pub(crate) fn in_section(&self, offset: gimli::DebugInfoOffset) -> Option<Die<'a>> {
        self.info.at_section_offset(self.unit.id.file, offset.0)
    }

    pub(crate) fn indexed_address(&self, index: gimli::DebugAddrIndex) -> Option<u64> {
        self.dwarf()?.address(&self.unit.raw, index).ok()
    }

    pub(crate) fn value(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.entry.attr_value(name)
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.entry.attr(name).is_some()
    }

    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.value(name), Some(AttributeValue::Flag(true)))
    }

    pub fn unsigned(&self, name: DwAt) -> Option<u64> {
        self.entry.attr(name)?.raw_value().udata_value()
    }

    pub fn encoding(&self) -> Option<gimli::DwAte> {
        Some(gimli::DwAte(u8::try_from(self.unsigned(gimli::DW_AT_encoding)?).ok()?))
    }

    pub fn constant(&self, name: DwAt) -> Option<Constant> {
        Some(match self.entry.attr(name)?.raw_value() {
            AttributeValue::Sdata(value) => Constant::Signed(value),
            AttributeValue::Data16(value) => Constant::Unsigned(value),
            AttributeValue::Block(bytes) => Constant::Bytes(bytes.to_vec()),
            other => match other.udata_value() {
                Some(value) => Constant::Unsigned(value.into()),
                None => Constant::Bytes([&*self.dwarf()?.attr_string(&self.unit.raw, other).ok()?, &[0]].concat()),
            },
        })
    }

    pub fn string(&self, name: DwAt) -> Option<&'a str> {
        crate::names::text(self.dwarf()?, self.unit, self.value(name)?)
    }

    pub fn address(&self, name: DwAt) -> Option<u64> {
        self.dwarf()?.attr_address(&self.unit.raw, self.value(name)?).ok()?
    }

    pub fn reference(&self, name: DwAt) -> Option<Die<'a>> {
        self.info.follow(self.unit, self.value(name)?)
    }

    /// The declaration that this entry defines, or the abstract entry that it is an instance of.
    pub fn origin(&self) -> Option<Die<'a>> {
        self.reference(gimli::DW_AT_abstract_origin).or_else(|| self.reference(gimli::DW_AT_specification))
    }

    /// This entry, then its origin, and so on.
    pub fn with_origins(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        std::iter::successors(Some(self.clone()), Die::origin).take(MAX_ORIGINS)
    }

    /// The last of the origins, which stands where the source declared the thing.
    pub fn declaration(&self) -> Die<'a> {
        self.with_origins().last().unwrap_or_else(|| self.clone())
    }

    /// The first answer from this entry or its origins.
    pub fn inherited<T>(&self, read: impl Fn(&Die<'a>) -> Option<T>) -> Option<T> {
        read(self).or_else(|| self.origin()?.with_origins().find_map(|origin| read(&origin)))
    }

    /// With its template arguments, also where the compiler left them out of it.
    pub fn name(&self) -> Option<&'a str> {
        self.inherited(|die| Some(whole_name::of(die, die.string(gimli::DW_AT_name)?)))
    }

    pub(crate) fn has_children(&self) -> bool {
        self.entry.has_children
    }

    pub fn linkage_name(&self) -> Option<&'a str> {
        self.inherited(|die| {
            die.string(gimli::DW_AT_linkage_name).or_else(|| die.string(gimli::DW_AT_MIPS_linkage_name))
        })
    }

    pub fn is_declaration(&self) -> bool {
        self.flag(gimli::DW_AT_declaration)
    }

    /// Whether it is a variable that nothing outside its block could refer to, as far as its own attributes show.
    pub fn is_plain_local(&self) -> bool {
        use gimli::*;
        let shared = [DW_AT_linkage_name, DW_AT_specification, DW_AT_external, DW_AT_const_expr];
        self.tag() == DW_TAG_variable && !self.entry.has_children && !shared.into_iter().any(|name| self.has(name))
    }

    pub fn is_artificial(&self) -> bool {
        self.inherited(|die| die.flag(gimli::DW_AT_artificial).then_some(())).is_some()
    }

    pub fn is_external(&self) -> bool {
        self.inherited(|die| die.flag(gimli::DW_AT_external).then_some(())).is_some()
    }

    pub fn parent(&self) -> Option<Die<'a>> {
        let tree = self.unit.tree();
        let parent = tree.get(tree[self.unit.node_at(self.id().offset)?].parent as usize)?;
        Die::read(self.info, self.unit, parent.offset)
    }

    pub fn children(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        self.children_with(|_| true)
    }

    /// The children whose tag is wanted. The others are not parsed.
    pub fn children_with<F: Fn(DwTag) -> bool>(&self, wanted: F) -> impl Iterator<Item = Die<'a>> + use<'a, F> {
        let (info, unit) = (self.info, self.unit);
        let at = self.entry.has_children.then(|| unit.node_at(self.id().offset)).flatten();
        let (mut next, end) = at.map_or((0, 0), |at| (at as u32 + 1, unit.tree()[at].end));
        let nodes = std::iter::from_fn(move || {
            let node = (next < end).then(|| unit.tree()[next as usize])?;
            next = node.end;
            Some(node)
        });
        nodes.filter(move |node| wanted(node.tag)).filter_map(move |node| Die::read(info, unit, node.offset))
    }

    /// The entries at any depth below this one whose tag is wanted.
    pub fn descendants_with<F: Fn(DwTag) -> bool>(&self, wanted: F) -> impl Iterator<Item = Die<'a>> + use<'a, F> {
        let (info, unit) = (self.info, self.unit);
        let below = unit.node_at(self.id().offset).and_then(|at| unit.tree().get(at + 1..unit.tree()[at].end as usize));
        below
            .unwrap_or_default()
            .iter()
            .filter(move |node| wanted(node.tag))
            .filter_map(move |node| Die::read(info, unit, node.offset))
    }

    /// The code that belongs to a unit, function or block.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        if let Some(start) = self.address(gimli::DW_AT_low_pc).filter(|_| !self.has(gimli::DW_AT_ranges)) {
            let end =
                self.address(gimli::DW_AT_high_pc).or_else(|| start.checked_add(self.unsigned(gimli::DW_AT_high_pc)?));
            return end.map(|end| start..end).into_iter().collect();
        }
        let list =
            self.value(gimli::DW_AT_ranges).and_then(|list| self.dwarf()?.attr_ranges(&self.unit.raw, list).ok()?);
        let Some(mut list) = list else { return Vec::new() };
        std::iter::from_fn(|| list.next().ok()?).map(|range| range.begin..range.end).collect()
    }

    /// An attribute that holds an expression or a location list.
    pub fn location(&self, name: DwAt) -> Option<Location> {
        let decode = |expression: gimli::Expression<Reader>| {
            expression::decode(expression.0, self.unit.raw.encoding(), Some(self))
        };
        let value = self.value(name)?;
        if let Some(expression) = value.exprloc_value() {
            return Some(Location::Everywhere(decode(expression)));
        }
        let list = self.info.file(self.unit.id.file)?.location_list(&self.unit.raw, value)?;
        let entries = list.into_iter().map(|entry| (entry.range.begin..entry.range.end, decode(entry.data)));
        Some(Location::List(entries.collect()))
    }
}

impl DebugInfo {
    pub(crate) fn follow<'a>(&'a self, unit: &'a Unit, reference: AttributeValue<Reader>) -> Option<Die<'a>> {
        match reference {
            AttributeValue::UnitRef(offset) => Die::read(self, unit, u32::try_from(offset.0).ok()?),
            AttributeValue::DebugInfoRef(offset) => self.at_section_offset(unit.id.file, offset.0),
            AttributeValue::DebugInfoRefSup(offset) => self.at_section_offset(SHARED, offset.0),
            AttributeValue::DebugTypesRef(signature) => self.with_signature(unit.id.file, signature),
            _ => None,
        }
    }
}
