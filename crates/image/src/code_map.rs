//! One unit's functions, inlined calls and lines by address, in bytes that can be cached and used without parsing.

use bytemuck::{Pod, Zeroable};
use gimli::AttributeValue;
use gimli::constants::*;

use crate::dwarf::Reader;
use crate::records::{put, take};
use crate::unit::Unit;
use crate::walk::Walk;
use crate::{Bytes, DebugInfo};

const NONE: u32 = u32::MAX;
/// Deeper calls are cut off.
const MAX_INLINE_DEPTH: usize = 256;

/// Code, and the part of another array that describes it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Extent {
    start: u64,
    end: u64,
    first: u32,
    after: u32,
}

/// Code of one call. A function's spans are in the order of its entries, so the last that fits is the innermost.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Span {
    start: u64,
    size: u32,
    call: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u16,
    pub discriminator: u32,
}

/// A function, or an inlined call of one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Call {
    caller: u32,
    /// The offset of the entry that names the function.
    pub entry: u32,
    /// 0 if its code has no single start.
    pub start: u64,
    /// Where the caller calls it.
    pub from: Position,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Row {
    /// From the start of its sequence.
    offset: u32,
    position: Position,
}

pub(crate) struct CodeMap {
    /// The arrays borrow from `data`.
    functions: &'static [Extent],
    spans: &'static [Span],
    calls: &'static [Call],
    sequences: &'static [Extent],
    rows: &'static [Row],
    pub files: Vec<std::sync::Arc<str>>,
    pub data: Bytes,
}

/// Linkers move the code that they drop to address 0, or to the top.
fn is_kept(start: u64, end: u64) -> bool {
    start != 0 && start < end
}

#[derive(Default)]
struct Builder {
    functions: Vec<Extent>,
    spans: Vec<Span>,
    calls: Vec<Call>,
    sequences: Vec<Extent>,
    rows: Vec<Row>,
}

impl Builder {
    /// Adds the entry and its spans, unless it has no code.
    #[allow(non_upper_case_globals)]
    fn add_call(&mut self, dwarf: &gimli::Dwarf<Reader>, unit: &Unit, offset: u32, caller: u32) -> Option<u32> {
        let mut call = Call { caller, entry: offset, start: 0, from: Position { file: NONE, ..Position::default() } };
        let (mut low, mut high, mut list, mut origin, mut is_described) = (None, None, None, None, false);
        unit.attributes(offset, |attribute| {
            let number = || attribute.udata_value().unwrap_or(0) as u32;
            match attribute.name() {
                DW_AT_low_pc => low = Some(attribute.raw_value()),
                DW_AT_high_pc => high = Some(attribute.raw_value()),
                DW_AT_ranges => list = Some(attribute.value()),
                DW_AT_abstract_origin => origin = Some(attribute.raw_value()),
                DW_AT_name | DW_AT_linkage_name | DW_AT_decl_file | DW_AT_decl_line => is_described = true,
                DW_AT_call_file => call.from.file = number(),
                DW_AT_call_line => call.from.line = number(),
                DW_AT_call_column => call.from.column = number() as u16,
                DW_AT_GNU_discriminator => call.from.discriminator = number(),
                _ => {}
            }
        })?;
        if let (Some(AttributeValue::UnitRef(origin)), false) = (origin, is_described) {
            call.entry = u32::try_from(origin.0).ok()?;
        }
        let address = |value| dwarf.attr_address(&unit.raw, value).ok()?;
        let (index, first) = (self.calls.len() as u32, self.spans.len());
        let mut add = |start: u64, end: u64| {
            let size = u32::try_from(end.wrapping_sub(start)).ok().filter(|_| is_kept(start, end));
            self.spans.extend(size.map(|size| Span { start, size, call: index }));
        };
        call.start = low.and_then(address).unwrap_or(0);
        if let Some(list) = list {
            let mut list = dwarf.attr_ranges(&unit.raw, list).ok()??;
            while let Ok(Some(range)) = list.next() {
                add(range.begin, range.end);
            }
        } else {
            add(call.start, address(high?).or_else(|| call.start.checked_add(high?.udata_value()?))?);
        }
        (self.spans.len() > first).then(|| self.calls.push(call))?;
        Some(index)
    }

    fn add_calls(&mut self, dwarf: &gimli::Dwarf<Reader>, unit: &Unit) {
        // For each open function or call: its depth, its index or `NONE` without code, and its own ranges.
        let mut open: Vec<(usize, u32, std::ops::Range<usize>)> = Vec::new();
        let (mut depth, mut innermost) = (0, None);
        let most_spans = unit.most_ranges();
        for (offset, shape) in Walk::new(&unit.raw) {
            if shape.is_end() {
                depth = usize::saturating_sub(depth, 1);
            } else if [DW_TAG_subprogram, DW_TAG_inlined_subroutine].contains(&shape.tag) && !shape.is_declaration {
                let caller = open.last().filter(|_| shape.tag != DW_TAG_subprogram).map(|(_, call, _)| *call);
                let (first, listed) = (self.spans.len(), self.functions.len());
                let is_wanted = shape.has_code && caller != Some(NONE) && first < most_spans;
                let call = is_wanted.then(|| self.add_call(dwarf, unit, offset, caller.unwrap_or(NONE))).flatten();
                for span in self.spans[first..].iter().filter(|_| caller.is_none()) {
                    let (start, first) = (span.start, first as u32);
                    let after = self.spans.len() as u32;
                    self.functions.push(Extent { start, end: start + u64::from(span.size), first, after });
                }
                open.push((depth, call.unwrap_or(NONE), listed..self.functions.len()));
                innermost = Some(depth);
            }
            depth += usize::from(shape.has_children);
            while innermost >= Some(depth) {
                let Some((.., own)) = open.pop() else { break };
                innermost = open.last().map(|(outside, ..)| *outside);
                self.functions[own].iter_mut().for_each(|function| function.after = self.spans.len() as u32);
            }
        }
    }

    fn add_rows(&mut self, program: gimli::IncompleteLineProgram<Reader>) {
        let (mut all, mut sequence) = (program.rows(), None);
        while let Ok(Some((_, row))) = all.next_row() {
            let (start, first) = *sequence.get_or_insert((row.address(), self.rows.len()));
            if row.end_sequence() {
                let (end, first, after) = (row.address(), first as u32, self.rows.len() as u32);
                self.sequences.extend(is_kept(start, end).then_some(Extent { start, end, first, after }));
                sequence = None;
            } else if let (1.., Ok(offset)) = (start, u32::try_from(row.address().wrapping_sub(start))) {
                // Of the rows at one address, the last owns the instruction.
                if self.rows[first..].last().is_some_and(|last| { last.offset } == offset) {
                    self.rows.pop();
                }
                let position = Position {
                    file: row.file_index() as u32,
                    line: row.line().map_or(0, |line| line.get() as u32),
                    column: if let gimli::ColumnType::Column(column) = row.column() { column.get() as u16 } else { 0 },
                    discriminator: row.discriminator() as u32,
                };
                self.rows.push(Row { offset, position });
            }
        }
    }
}

fn holding<'a, T>(extents: &[Extent], parts: &'a [T], address: u64) -> Option<(u64, &'a [T])> {
    let before = &extents[..extents.partition_point(|extent| { extent.start } <= address)];
    let extent = before.iter().rev().take(64).find(|extent| (extent.start..extent.end).contains(&address))?;
    Some((extent.start, parts.get(extent.first as usize..extent.after as usize)?))
}

impl CodeMap {
    /// `entries` is `main` itself, or its split unit.
    pub fn build(info: &DebugInfo, main: &Unit, entries: &Unit) -> Option<CodeMap> {
        let mut builder = Builder::default();
        builder.add_calls(&info.file(entries.id.file)?.dwarf, entries);
        main.raw.line_program.iter().for_each(|program| builder.add_rows(program.clone()));
        builder.functions.sort_by_key(|extent| extent.start);
        builder.sequences.sort_by_key(|extent| extent.start);
        let mut data = Vec::new();
        put(&mut data, &builder.functions);
        put(&mut data, &builder.spans);
        put(&mut data, &builder.calls);
        put(&mut data, &builder.sequences);
        put(&mut data, &builder.rows);
        let files = main.raw.line_program.as_ref().map_or(0, |program| program.header().file_names().len());
        for index in 0..=files as u64 {
            put(&mut data, info.recorded_path(main, index).unwrap_or_default().as_bytes());
        }
        CodeMap::open(data.into())
    }

    pub fn open(data: Bytes) -> Option<CodeMap> {
        let rest = &mut data.unbound();
        let (functions, spans, calls, sequences, rows) =
            (take(rest)?, take(rest)?, take(rest)?, take(rest)?, take(rest)?);
        let files =
            std::iter::from_fn(|| take(rest)).map(|path| str::from_utf8(path).unwrap_or_default().into()).collect();
        Some(CodeMap { functions, spans, calls, sequences, rows, files, data })
    }

    pub fn position(&self, address: u64) -> Option<Position> {
        let (start, rows) = holding(self.sequences, self.rows, address)?;
        Some(rows[..rows.partition_point(|row| u64::from(row.offset) <= address - start)].last()?.position)
    }

    /// The inlined calls that hold the address, innermost first, and then their function.
    pub fn calls(&self, address: u64) -> impl Iterator<Item = &Call> {
        let spans = holding(self.functions, self.spans, address).map_or(&[][..], |(_, spans)| spans);
        let span = spans.iter().rfind(|span| address.wrapping_sub(span.start) < u64::from(span.size));
        let innermost = span.and_then(|span| self.calls.get(span.call as usize));
        std::iter::successors(innermost, |call| self.calls.get(call.caller as usize)).take(MAX_INLINE_DEPTH)
    }
}
