//! Describes the functions that have only a symbol and lines, and the calls that were inlined into them.

use std::ops::Range;

use gimli::constants::*;
use gimli::{LineInstruction, LineRow, LittleEndian, Reader as _};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::container::{Container, Symbol};
use crate::dwarf::{Id, Reader, Tree, Value};

/// Its operands hold for the rows that follow: the call site's row, and the offset of the callee's name.
const INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);
const MAX_INLINING: usize = 256;
const MAX_NAME: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    file: u64,
    line: u64,
    /// The index of the call site's row in the same sequence, and the offset of the callee's name in `.debug_str`.
    inlined: Option<(usize, u64)>,
}

/// The sequences of the line program at an offset, each with a last row for its end, and the next program's offset.
fn sequences(section: &[u8], offset: usize) -> Option<(Vec<Vec<Row>>, usize)> {
    let lines = gimli::DebugLine::new(section, LittleEndian);
    let mut program = lines.program(gimli::DebugLineOffset(offset), 8, None, None).ok()?;
    let header = program.header().clone();
    let end = offset + usize::from(header.format().initial_length_size()) + header.unit_length();
    // The header's last word says where this program's names start.
    let before = section.get(..end - header.raw_program_buf().len())?;
    let names = u64::from(u32::from_le_bytes(*before.last_chunk()?));
    let (mut all, mut rows, mut inlined) = (Vec::new(), Vec::new(), None);
    let (mut instructions, mut state) = (header.instructions(), LineRow::new(&header));
    while let Ok(Some(instruction)) = instructions.next_instruction(&header) {
        if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
            let site = operands.read_uleb128().ok().and_then(|site| (site as usize).checked_sub(1));
            let name = operands.read_uleb128().ok().map(|name| name.saturating_add(names));
            inlined = site.filter(|site| *site < rows.len()).zip(name);
        } else if state.execute(instruction, &mut program).ok()? {
            let line = state.line().map_or(0, u64::from);
            rows.push(Row { address: state.address(), file: state.file_index(), line, inlined });
            if state.end_sequence() {
                all.push(std::mem::take(&mut rows));
                inlined = None;
            }
            state.reset(&header);
        }
    }
    Some((all, end))
}

/// A unit for what has no debug info of its own.
struct StandIn {
    unit: Id,
    unknown_type: Id,
    /// By the offset of their names.
    callees: FxHashMap<u64, Id>,
}

impl StandIn {
    fn new(tree: &mut Tree<'_>, lines: Option<u32>) -> StandIn {
        let lines = lines.map(|offset| (DW_AT_stmt_list, Value::LineProgram(offset)));
        let unit = tree.add_unit([(DW_AT_artificial, Value::Flag)].into_iter().chain(lines));
        let unknown_type = tree.add(unit, DW_TAG_unspecified_type, [(DW_AT_name, Value::text("<unknown result>"))]);
        StandIn { unit, unknown_type, callees: FxHashMap::default() }
    }

    fn declare<'a>(&self, tree: &mut Tree<'a>, symbol: &'a str) -> Id {
        let name = if symbol.starts_with("_Z") { DW_AT_linkage_name } else { DW_AT_name };
        let attributes = [(name, Value::Text(symbol.into())), (DW_AT_type, Value::Entry(self.unknown_type))];
        let function = tree.add(self.unit, DW_TAG_subprogram, attributes);
        tree.add(function, DW_TAG_unspecified_parameters, []);
        function
    }

    fn define<'a>(&self, tree: &mut Tree<'a>, symbol: &'a Symbol) -> Id {
        let function = self.declare(tree, symbol.own_name());
        tree.set(function, DW_AT_low_pc, Value::Address(symbol.range.start));
        tree.set(function, DW_AT_high_pc, Value::Address(symbol.range.end));
        function
    }

    fn callee<'a>(&mut self, tree: &mut Tree<'a>, strings: &'a [u8], offset: u64) -> Id {
        if let Some(known) = self.callees.get(&offset) {
            return *known;
        }
        // A name starts after the end of another, so that names cannot overlap.
        let is_start = offset.checked_sub(1).is_none_or(|before| strings.get(before as usize) == Some(&0));
        let rest = strings.get(offset as usize..).filter(|_| is_start).unwrap_or_default();
        let name = Reader::new(&rest[..rest.len().min(MAX_NAME)], LittleEndian).read_null_terminated_slice();
        let function = self.declare(tree, name.ok().and_then(|name| str::from_utf8(name.slice()).ok()).unwrap_or("??"));
        tree.set(function, DW_AT_inline, Value::Unsigned(DW_INL_inlined.0.into()));
        self.callees.insert(offset, function);
        function
    }

    /// `own` gives the entry of the function that holds an address, unless the compiler described that.
    fn add_calls<'a>(&mut self, tree: &mut Tree<'a>, strings: &'a [u8], rows: &[Row], own: impl Fn(u64) -> Option<Id>) {
        let mut calls = FxHashMap::<(Id, (usize, u64)), (Id, Vec<Range<u64>>)>::default();
        for (row, next) in rows.iter().zip(&rows[1..]).filter(|(row, next)| row.address < next.address) {
            let Some(mut outer) = own(row.address) else { continue };
            let chain = std::iter::successors(row.inlined, |(site, _)| rows[*site].inlined).take(MAX_INLINING);
            for (site, name) in chain.collect::<Vec<_>>().into_iter().rev() {
                let (call, ranges) = calls.entry((outer, (site, name))).or_insert_with(|| {
                    let attributes = [
                        (DW_AT_abstract_origin, Value::Entry(self.callee(tree, strings, name))),
                        (DW_AT_call_file, Value::Unsigned(rows[site].file)),
                        (DW_AT_call_line, Value::Unsigned(rows[site].line)),
                    ];
                    (tree.add(outer, DW_TAG_inlined_subroutine, attributes), Vec::new())
                });
                match ranges.last_mut() {
                    Some(last) if last.end == row.address => last.end = next.address,
                    _ => ranges.push(row.address..next.address),
                }
                outer = *call;
            }
        }
        calls.into_values().for_each(|(call, ranges)| tree.set(call, DW_AT_ranges, Value::Ranges(ranges)));
    }
}

pub(crate) fn add_functions<'a>(tree: &mut Tree<'a>, cubin: &'a Container) {
    let mut described = FxHashSet::default();
    for unit in tree.units.clone() {
        let inside = tree.descendants(unit);
        // Triton and clang's `-gline-tables-only` write a unit with no types.
        if inside.iter().all(|id| tree.type_of(*id).is_none()) {
            tree.set(unit, DW_AT_artificial, Value::Flag);
        }
        let functions = inside.into_iter().filter(|id| tree.tag(*id) == DW_TAG_subprogram);
        described.extend(functions.filter_map(|id| Some(tree.code(id)?.start)));
    }
    let undescribed = |address| cubin.function_at(address).filter(|symbol| !described.contains(&symbol.range.start));
    let (mut added, mut offset) = (FxHashMap::<u64, Id>::default(), 0);
    let (lines, strings) = (cubin.section(".debug_line"), cubin.section(".debug_str"));
    while let Some((sequences, next)) = sequences(lines, offset) {
        let mut stand_in = None;
        for rows in sequences {
            for symbol in rows[..rows.len() - 1].iter().filter_map(|row| undescribed(row.address)) {
                let stand_in = stand_in.get_or_insert_with(|| StandIn::new(tree, offset.try_into().ok()));
                added.entry(symbol.range.start).or_insert_with(|| stand_in.define(tree, symbol));
            }
            if let Some(stand_in) = &mut stand_in {
                let own = |address| added.get(&cubin.function_at(address)?.range.start).copied();
                stand_in.add_calls(tree, strings, &rows, own);
            }
        }
        offset = next;
    }
    let rest = StandIn::new(tree, None);
    let is_left =
        |symbol: &&Symbol| !described.contains(&symbol.range.start) && !added.contains_key(&symbol.range.start);
    for symbol in cubin.symbols.iter().filter(|symbol| symbol.is_code()).filter(is_left) {
        rest.define(tree, symbol);
    }
}
