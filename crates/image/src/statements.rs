//! Places to break: the statements of a source line, the start of a function's body, and inlined copies.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::lines::{Row, for_each_sequence};
use crate::unit::Unit;
use crate::{DebugInfo, Die, SourceLine, UnitId, base_name, names_file};

/// A place that the compiler recommends for a breakpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub at: SourceLine,
    /// From 1, or 0 if unknown.
    pub column: u32,
    /// From the place to where another statement or line starts. It is empty if that is at the same address.
    pub code: Range<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionStart {
    pub at: SourceLine,
    /// The first statement after the prologue.
    pub body: Statement,
}

/// The code of the statement that the first row starts, and how many rows it takes.
fn statement_code(rows: &[Row]) -> (Range<u64>, usize) {
    let first = rows[0];
    let goes_on = |row: &&Row| {
        let is_same_line = (row.file, row.line) == (first.file, first.line);
        row.line == 0 || is_same_line && (!row.is_statement || row.address == first.address)
    };
    let count = 1 + rows[1..].iter().take_while(goes_on).count();
    (first.address..rows[count - 1].end, count)
}

/// The rows of a function's line and of its body's first statement.
fn prologue(rows: &[Row]) -> Option<(usize, usize)> {
    let first = rows.iter().position(|row| row.line != 0)?;
    let has_line = |index: &usize| rows[*index].line != 0;
    // g++ and nvcc do not mark the prologue's end: their second row starts the body.
    let body = rows.iter().position(|row| row.ends_prologue).unwrap_or(first + 1);
    Some((first, (body..rows.len()).find(has_line).unwrap_or(first)))
}

impl DebugInfo {
    /// The statements of the first line from `line` on that has any in a file, in the order of their addresses.
    pub fn statements(&self, file: &Path, line: u32) -> Vec<Statement> {
        let units = self.units_naming(file);
        let mut all: Vec<Statement> =
            units.into_par_iter().with_min_len(4).flat_map_iter(|unit| self.statements_in(unit, file, line)).collect();
        let first = all.iter().map(|statement| statement.at.line).min();
        all.retain(|statement| Some(statement.at.line) == first);
        all.sort_by_key(|statement| statement.code.start);
        // Units that share an inline function each describe the copy that the linker kept.
        all.dedup_by_key(|statement| statement.code.start);
        all
    }

    fn statements_in(&self, unit: &Unit, file: &Path, line: u32) -> Vec<Statement> {
        let count = unit.raw.line_program.as_ref().map_or(0, |program| program.header().file_names().len() as u64);
        let paths = (0..=count).filter_map(|index| Some((index, self.file_path(unit, index)?)));
        let paths: FxHashMap<u64, PathBuf> = paths.filter(|(_, path)| names_file(path, file)).collect();
        let (mut found, mut best) = (Vec::new(), u32::MAX);
        if paths.is_empty() {
            return found;
        }
        for_each_sequence(unit, |mut rows| {
            while let Some(row) = rows.first() {
                let is_wanted = row.is_statement && (line.max(1)..=best).contains(&row.line);
                let mut taken = 1;
                if let Some(path) = is_wanted.then(|| paths.get(&row.file.into())).flatten() {
                    if row.line < best {
                        (found, best) = (Vec::new(), row.line);
                    }
                    let code;
                    (code, taken) = statement_code(rows);
                    let at = SourceLine { file: path.clone(), line: row.line };
                    found.push(Statement { at, column: row.column, code });
                }
                rows = &rows[taken..];
            }
        });
        found
    }

    /// For the code of each function, its first line and where its body starts. Each line table is read once.
    pub fn function_starts(&self, functions: &[Range<u64>]) -> Vec<Option<FunctionStart>> {
        let mut by_unit = FxHashMap::<UnitId, (&Unit, Vec<usize>)>::default();
        for (index, code) in functions.iter().enumerate() {
            if let Some(unit) = self.main_unit_at(code.start) {
                by_unit.entry(unit.id).or_insert((unit, Vec::new())).1.push(index);
            }
        }
        let mut starts = vec![None; functions.len()];
        for (unit, mut wanted) in by_unit.into_values() {
            wanted.sort_unstable_by_key(|index| functions[*index].start);
            for_each_sequence(unit, |rows| {
                let from = |address| wanted.partition_point(|index| functions[*index].start < address);
                let within = wanted.get(from(rows[0].address)..from(rows[rows.len() - 1].end)).unwrap_or_default();
                for index in within.iter().copied() {
                    let at = |address| rows.partition_point(|row| row.address < address);
                    let own = rows.get(at(functions[index].start)..at(functions[index].end)).unwrap_or_default();
                    starts[index] = starts[index].take().or_else(|| self.function_start(unit, own));
                }
            });
        }
        starts
    }

    fn function_start(&self, unit: &Unit, rows: &[Row]) -> Option<FunctionStart> {
        let (first, body) = prologue(rows)?;
        let line = |row: Row| Some(SourceLine { file: self.file_path(unit, row.file.into())?, line: row.line });
        let (code, _) = statement_code(&rows[body..]);
        let body = Statement { at: line(rows[body])?, column: rows[body].column, code };
        Some(FunctionStart { at: line(rows[first])?, body })
    }

    /// The inlined calls of functions with this name, which has no scope or template arguments.
    /// `everywhere` reads all units, and so also finds functions that the index does not list.
    pub fn inlined_copies(&self, name: &str, everywhere: bool) -> Vec<Die<'_>> {
        let mut units = if everywhere {
            self.units().to_vec()
        } else {
            let inlined = self.functions_named(name).into_iter().filter(|die| die.has(gimli::DW_AT_inline));
            inlined.map(|die| die.id().unit).collect()
        };
        units.dedup();
        let copies = |unit| {
            let calls = self.root(unit).into_iter();
            let calls = calls.flat_map(|root| root.descendants_with(|tag| tag == gimli::DW_TAG_inlined_subroutine));
            calls.filter(|call| call.name().map(base_name) == Some(name))
        };
        units.into_iter().flat_map(copies).collect()
    }
}
