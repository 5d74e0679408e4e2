//! DWARF as a tree that can be changed.

mod read;
mod write;

use std::borrow::Cow;
use std::ops::Range;

use gimli::constants::*;
use gimli::{DwAt, DwTag, LittleEndian};

pub(crate) type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
pub(crate) type Id = usize;
pub(crate) type LocationList = Vec<(Range<u64>, Vec<u8>)>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Flag,
    Unsigned(u64),
    Signed(i64),
    /// A constant of this many bytes, whose sign its type decides.
    Sized(u8, u64),
    Block(&'a [u8]),
    Text(Cow<'a, str>),
    Address(u64),
    LineProgram(u32),
    Entry(Id),
    Expression(Vec<u8>),
    Locations(LocationList),
    Ranges(Vec<Range<u64>>),
}

impl Value<'_> {
    pub fn text(text: impl Into<String>) -> Value<'static> {
        Value::Text(text.into().into())
    }
}

struct Entry<'a> {
    tag: DwTag,
    parent: Option<Id>,
    /// Those that have moved away stay listed.
    children: Vec<Id>,
    attributes: Vec<(DwAt, Value<'a>)>,
}

#[derive(Default)]
pub(crate) struct Tree<'a> {
    entries: Vec<Entry<'a>>,
    pub units: Vec<Id>,
}

impl<'a> Tree<'a> {
    pub fn add_unit(&mut self, attributes: impl IntoIterator<Item = (DwAt, Value<'a>)>) -> Id {
        let attributes = attributes.into_iter().collect();
        self.entries.push(Entry { tag: DW_TAG_compile_unit, parent: None, children: Vec::new(), attributes });
        self.units.push(self.entries.len() - 1);
        self.entries.len() - 1
    }

    pub fn add(&mut self, parent: Id, tag: DwTag, attributes: impl IntoIterator<Item = (DwAt, Value<'a>)>) -> Id {
        let id = self.entries.len();
        self.entries.push(Entry {
            tag,
            parent: None,
            children: Vec::new(),
            attributes: attributes.into_iter().collect(),
        });
        self.move_into(id, parent);
        id
    }

    pub fn move_into(&mut self, id: Id, parent: Id) {
        if self.entries[id].parent.replace(parent) != Some(parent) {
            self.entries[parent].children.push(id);
        }
    }

    pub fn remove(&mut self, id: Id) {
        self.entries[id].parent = None;
    }

    pub fn ids(&self) -> Range<Id> {
        0..self.entries.len()
    }

    pub fn tag(&self, id: Id) -> DwTag {
        self.entries[id].tag
    }

    pub fn set_tag(&mut self, id: Id, tag: DwTag) {
        self.entries[id].tag = tag;
    }

    pub fn parent(&self, id: Id) -> Option<Id> {
        self.entries[id].parent
    }

    pub fn children(&self, id: Id) -> impl DoubleEndedIterator<Item = Id> {
        self.entries[id].children.iter().copied().filter(move |child| self.parent(*child) == Some(id))
    }

    /// Everything inside an entry, in file order.
    pub fn descendants(&self, id: Id) -> Vec<Id> {
        let (mut all, mut pending) = (Vec::new(), self.children(id).rev().collect::<Vec<_>>());
        while let Some(next) = pending.pop() {
            all.push(next);
            pending.extend(self.children(next).rev());
        }
        all
    }

    pub fn get(&self, id: Id, name: DwAt) -> Option<&Value<'a>> {
        self.entries[id].attributes.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn take(&mut self, id: Id, name: DwAt) -> Option<Value<'a>> {
        let attributes = &mut self.entries[id].attributes;
        Some(attributes.remove(attributes.iter().position(|(known, _)| *known == name)?).1)
    }

    pub fn set(&mut self, id: Id, name: DwAt, value: Value<'a>) {
        self.take(id, name);
        self.entries[id].attributes.push((name, value));
    }

    pub fn text(&self, id: Id, name: DwAt) -> Option<&str> {
        if let Value::Text(text) = self.get(id, name)? { Some(text) } else { None }
    }

    pub fn name(&self, id: Id) -> Option<&str> {
        self.text(id, DW_AT_name)
    }

    pub fn linkage_name(&self, id: Id) -> Option<&str> {
        self.text(id, DW_AT_MIPS_linkage_name).or_else(|| self.text(id, DW_AT_linkage_name))
    }

    pub fn number(&self, id: Id, name: DwAt) -> Option<u64> {
        match *self.get(id, name)? {
            Value::Unsigned(number) | Value::Sized(_, number) | Value::Address(number) => Some(number),
            Value::Signed(number) => number.try_into().ok(),
            _ => None,
        }
    }

    pub fn type_of(&self, id: Id) -> Option<Id> {
        if let Value::Entry(ty) = self.get(id, DW_AT_type)? { Some(*ty) } else { None }
    }

    /// The code of a function that is in one piece.
    pub fn code(&self, id: Id) -> Option<Range<u64>> {
        let start = self.number(id, DW_AT_low_pc)?;
        match self.get(id, DW_AT_high_pc)? {
            Value::Address(end) => Some(start..*end),
            _ => Some(start..start.checked_add(self.number(id, DW_AT_high_pc)?)?),
        }
    }
}

/// Builds a DWARF expression.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Ops(pub Vec<u8>);

impl Ops {
    pub fn op(mut self, op: DwOp) -> Ops {
        self.0.push(op.0);
        self
    }

    pub fn unsigned(mut self, number: u64) -> Ops {
        write::unsigned(&mut self.0, number);
        self
    }

    pub fn signed(mut self, number: i64) -> Ops {
        write::signed(&mut self.0, number);
        self
    }

    pub fn then(mut self, bytes: &[u8]) -> Ops {
        self.0.extend(bytes);
        self
    }

    /// The object is in the register.
    pub fn register(self, register: crate::Register) -> Ops {
        self.op(DW_OP_regx).unsigned(register.number().into())
    }

    /// Pushes the register's content plus an offset.
    pub fn content(self, register: crate::Register, offset: i64) -> Ops {
        self.op(DW_OP_bregx).unsigned(register.number().into()).signed(offset)
    }

    pub fn bits(self, count: u64, offset: u64) -> Ops {
        self.op(DW_OP_bit_piece).unsigned(count).unsigned(offset)
    }
}
