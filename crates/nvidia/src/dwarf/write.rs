//! Writes a tree as DWARF 4. gimli's writer cannot refer to a line table that it did not write itself.

use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::{Id, Tree, Value};
use crate::container::is_loaded;

pub(super) fn unsigned(out: &mut Vec<u8>, number: u64) {
    out.extend(gimli::leb128::write::Leb128::unsigned(number).bytes());
}

pub(super) fn signed(out: &mut Vec<u8>, number: i64) {
    out.extend(gimli::leb128::write::Leb128::signed(number).bytes());
}

#[derive(Default)]
struct Writer {
    info: Vec<u8>,
    abbreviations: Vec<u8>,
    locations: Vec<u8>,
    ranges: Vec<u8>,
    codes: FxHashMap<Vec<u8>, u64>,
    /// The attributes of the entry that is being written.
    body: Vec<u8>,
    /// Where each reference is, and its target.
    references: Vec<(usize, Id)>,
}

impl Writer {
    fn value(&mut self, value: &Value<'_>) -> DwForm {
        let out = &mut self.body;
        let counted = |out: &mut Vec<u8>, bytes: &[u8]| {
            unsigned(out, bytes.len() as u64);
            out.extend(bytes);
        };
        match value {
            Value::Flag => {}
            Value::Unsigned(number) => unsigned(out, *number),
            Value::Signed(number) => signed(out, *number),
            Value::Sized(size, number) => out.extend(&number.to_le_bytes()[..usize::from(*size)]),
            Value::Block(bytes) => counted(out, bytes),
            Value::Expression(ops) => counted(out, ops),
            Value::Text(text) => out.extend(text.bytes().chain([0])),
            Value::Address(address) => out.extend(address.to_le_bytes()),
            Value::LineProgram(offset) => out.extend(offset.to_le_bytes()),
            Value::Entry(target) => {
                self.references.push((out.len(), *target));
                out.extend([0; 4]);
            }
            Value::Locations(list) => {
                out.extend((self.locations.len() as u32).to_le_bytes());
                for (range, ops) in list.iter().filter(|(range, _)| !range.is_empty()) {
                    let Ok(length) = u16::try_from(ops.len()) else { continue };
                    self.locations.extend([range.start, range.end].map(u64::to_le_bytes).as_flattened());
                    self.locations.extend(length.to_le_bytes().iter().chain(ops));
                }
                self.locations.extend([0; 16]);
            }
            Value::Ranges(list) => {
                out.extend((self.ranges.len() as u32).to_le_bytes());
                let bounds = list.iter().filter(|range| !range.is_empty()).flat_map(|range| [range.start, range.end]);
                self.ranges.extend(bounds.chain([0, 0]).flat_map(u64::to_le_bytes));
            }
        }
        match value {
            Value::Flag => DW_FORM_flag_present,
            Value::Unsigned(_) => DW_FORM_udata,
            Value::Signed(_) => DW_FORM_sdata,
            Value::Sized(1, _) => DW_FORM_data1,
            Value::Sized(2, _) => DW_FORM_data2,
            Value::Sized(4, _) => DW_FORM_data4,
            Value::Sized(..) => DW_FORM_data8,
            Value::Block(_) => DW_FORM_block,
            Value::Expression(_) => DW_FORM_exprloc,
            Value::Text(_) => DW_FORM_string,
            Value::Address(_) => DW_FORM_addr,
            Value::Entry(_) => DW_FORM_ref_addr,
            Value::LineProgram(_) | Value::Locations(_) | Value::Ranges(_) => DW_FORM_sec_offset,
        }
    }

    fn entry(&mut self, entry: &super::Entry<'_>) {
        let (mut shape, first_reference) = (Vec::new(), self.references.len());
        unsigned(&mut shape, entry.tag.0.into());
        shape.push((!entry.children.is_empty()).into());
        for (name, value) in &entry.attributes {
            unsigned(&mut shape, name.0.into());
            unsigned(&mut shape, self.value(value).0.into());
        }
        let next = self.codes.len() as u64 + 1;
        let code = self.codes.entry(shape).or_insert_with_key(|shape| {
            unsigned(&mut self.abbreviations, next);
            self.abbreviations.extend(shape.iter().chain(&[0, 0]));
            next
        });
        unsigned(&mut self.info, *code);
        self.references[first_reference..].iter_mut().for_each(|(at, _)| *at += self.info.len());
        self.info.append(&mut self.body);
    }
}

impl Tree<'_> {
    /// ptxas gives a unit no ranges, and a reader needs them to find the unit of an address.
    fn set_ranges(&mut self, unit: Id) {
        let functions = self.descendants(unit).into_iter().filter(|id| self.tag(*id) == DW_TAG_subprogram);
        let ranges = functions.filter_map(|id| self.code(id)).filter(|range| is_loaded(range.start)).collect();
        self.take(unit, DW_AT_high_pc);
        self.set(unit, DW_AT_low_pc, Value::Address(0));
        self.set(unit, DW_AT_ranges, Value::Ranges(ranges));
    }

    /// The debug sections, by name.
    pub fn write(mut self) -> [(&'static str, Vec<u8>); 4] {
        let (mut writer, mut offsets) = (Writer::default(), vec![0_u32; self.entries.len()]);
        for unit in self.units.clone() {
            self.set_ranges(unit);
            let start = writer.info.len();
            // The length, the version, the abbreviations' offset and the size of an address.
            writer.info.extend([0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 8]);
            let mut pending = vec![Some(unit)];
            while let Some(next) = pending.pop() {
                match next {
                    Some(id) if offsets[id] != 0 => {}
                    Some(id) => {
                        offsets[id] = writer.info.len() as u32;
                        writer.entry(&self.entries[id]);
                        if !self.entries[id].children.is_empty() {
                            pending.extend([None].into_iter().chain(self.children(id).rev().map(Some)));
                        }
                    }
                    None => writer.info.push(0),
                }
            }
            let length = (writer.info.len() - start - 4) as u32;
            writer.info[start..start + 4].copy_from_slice(&length.to_le_bytes());
        }
        for (at, target) in writer.references {
            writer.info[at..at + 4].copy_from_slice(&offsets[target].to_le_bytes());
        }
        writer.abbreviations.push(0);
        let Writer { info, abbreviations, locations, ranges, .. } = writer;
        [(".debug_info", info), (".debug_abbrev", abbreviations), (".debug_loc", locations), (".debug_ranges", ranges)]
    }
}
