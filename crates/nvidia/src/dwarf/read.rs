//! Reads a cubin's DWARF into a tree.
#![allow(non_upper_case_globals)]

use gimli::constants::*;
use gimli::{AttributeValue, LittleEndian};
use rustc_hash::FxHashMap;

use super::{Id, Reader, Tree, Value};
use crate::container::Container;

const MAX_DEPTH: usize = 512;
/// Entries can share strings and lists. Together they may be this many times as large as the debug sections.
const MAX_SHARING: usize = 64;

struct UnitReader<'d, 'a> {
    dwarf: &'d gimli::Dwarf<Reader<'a>>,
    unit: gimli::Unit<Reader<'a>>,
}

impl<'a> UnitReader<'_, 'a> {
    /// A reference holds its offset in the section, until all entries are read.
    fn value(&self, attribute: &gimli::Attribute<Reader<'a>>) -> Option<Value<'a>> {
        let (dwarf, unit) = (self.dwarf, &self.unit);
        Some(match (attribute.name(), attribute.value()) {
            (DW_AT_sibling, _) => return None,
            (_, AttributeValue::DebugLineRef(offset)) => Value::LineProgram(offset.0.try_into().ok()?),
            (DW_AT_location | DW_AT_frame_base | DW_AT_data_member_location, AttributeValue::Exprloc(ops)) => {
                Value::Expression(ops.0.to_vec())
            }
            (DW_AT_location | DW_AT_frame_base, value) => {
                let mut list = dwarf.attr_locations(unit, value).ok()??;
                let entries = std::iter::from_fn(|| list.next().ok()?);
                Value::Locations(entries.map(|at| (at.range.begin..at.range.end, at.data.0.to_vec())).collect())
            }
            (DW_AT_ranges, value) => {
                let mut list = dwarf.attr_ranges(unit, value).ok()??;
                Value::Ranges(std::iter::from_fn(|| list.next().ok()?).map(|range| range.begin..range.end).collect())
            }
            (_, AttributeValue::Exprloc(ops)) => Value::Expression(ops.0.to_vec()),
            _ => match attribute.raw_value() {
                AttributeValue::Flag(is_set) => is_set.then_some(Value::Flag)?,
                AttributeValue::Data1(number) => Value::Sized(1, number.into()),
                AttributeValue::Data2(number) => Value::Sized(2, number.into()),
                AttributeValue::Data4(number) => Value::Sized(4, number.into()),
                AttributeValue::Data8(number) => Value::Sized(8, number),
                AttributeValue::Udata(number) => Value::Unsigned(number),
                AttributeValue::Sdata(number) => Value::Signed(number),
                AttributeValue::Block(bytes) => Value::Block(bytes.slice()),
                AttributeValue::UnitRef(offset) => Value::Entry(unit.header.offset().0.saturating_add(offset.0)),
                AttributeValue::DebugInfoRef(offset) => Value::Entry(offset.0),
                other => match dwarf.attr_address(unit, other).ok()? {
                    Some(address) => Value::Address(address),
                    None => Value::Text(dwarf.attr_string(unit, other).ok()?.to_string_lossy()),
                },
            },
        })
    }
}

fn weight(value: &Value<'_>) -> usize {
    match value {
        Value::Text(text) => 1 + text.len(),
        Value::Locations(list) => 1 + list.iter().map(|(_, ops)| 16 + ops.len()).sum::<usize>(),
        Value::Ranges(list) => 1 + 16 * list.len(),
        _ => 1,
    }
}

impl<'a> Tree<'a> {
    pub fn read(cubin: &'a Container) -> Result<Tree<'a>, String> {
        let mut budget = 0;
        let section = |id: gimli::SectionId| {
            let data = cubin.section(id.name());
            budget += MAX_SHARING * data.len();
            Ok::<_, String>(Reader::new(data, LittleEndian))
        };
        let dwarf = gimli::Dwarf::load(section)?;
        let (mut tree, mut at_offset) = (Tree::default(), FxHashMap::<usize, Id>::default());
        let mut headers = dwarf.units();
        let why = |error: gimli::Error| error.to_string();
        while let Some(header) = headers.next().map_err(why)? {
            let mut unit = dwarf.unit(header).map_err(why)?;
            // ptxas writes absolute addresses in lists, whatever the unit's base.
            unit.low_pc = 0;
            let source = UnitReader { dwarf: &dwarf, unit };
            let (mut entries, mut open) = (source.unit.entries_raw(None).map_err(why)?, Vec::new());
            while !entries.is_empty() {
                let offset = header.offset().0 + entries.next_offset().0;
                let Some(abbreviation) = entries.read_abbreviation().map_err(why)? else {
                    open.pop();
                    continue;
                };
                let mut attributes = Vec::new();
                for specification in abbreviation.attributes() {
                    let attribute = entries.read_attribute(*specification).map_err(why)?;
                    let value = source.value(&attribute);
                    budget = budget.checked_sub(value.as_ref().map_or(1, weight)).ok_or("its entries overlap")?;
                    attributes.extend(value.map(|value| (attribute.name(), value)));
                }
                let id = match open.last() {
                    Some(parent) => tree.add(*parent, abbreviation.tag(), attributes),
                    None => tree.add_unit(attributes),
                };
                at_offset.insert(offset, id);
                open.extend(abbreviation.has_children().then_some(id));
                if open.len() > MAX_DEPTH {
                    return Err(format!("its entries nest more than {MAX_DEPTH} deep"));
                }
            }
        }
        // A reference to nothing goes to a unit, which is no type.
        let values = tree.entries.iter_mut().flat_map(|entry| &mut entry.attributes);
        for (_, value) in values {
            if let Value::Entry(target) = value {
                *target = at_offset.get(target).copied().unwrap_or(0);
            }
        }
        Ok(tree)
    }
}
