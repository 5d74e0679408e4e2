//! Line tables: from an address to a source line, and back.

use std::ops::Range;
use std::path::{Path, PathBuf};

use gimli::{AttributeValue, DwAt};

use crate::unit::Unit;
use crate::{DebugInfo, Die};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: PathBuf,
    pub line: u32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub address: u64,
    /// The next row's address.
    pub end: u64,
    pub file: u32,
    pub line: u32,
    pub column: u32,
    pub is_statement: bool,
    pub ends_prologue: bool,
    begins_epilogue: bool,
}

/// Visits the rows of each sequence, less those of code that the linker dropped.
pub(crate) fn for_each_sequence(unit: &Unit, mut visit: impl FnMut(&[Row])) {
    let Some(program) = unit.raw.line_program.clone() else { return };
    let (mut all, mut rows) = (program.rows(), Vec::<Row>::new());
    while let Ok(Some((_, row))) = all.next_row() {
        if let Some(last) = rows.last_mut() {
            last.end = row.address().max(last.address);
        }
        if row.end_sequence() {
            if rows.first().is_some_and(|first| first.address != 0) {
                visit(&rows);
            }
            rows.clear();
            continue;
        }
        rows.push(Row {
            address: row.address(),
            end: row.address(),
            file: row.file_index() as u32,
            line: row.line().map_or(0, |line| line.get() as u32),
            column: match row.column() {
                gimli::ColumnType::Column(column) => column.get() as u32,
                gimli::ColumnType::LeftEdge => 0,
            },
            is_statement: row.is_stmt(),
            ends_prologue: row.prologue_end(),
            begins_epilogue: row.epilogue_begin(),
        });
    }
}

#[derive(Default)]
pub(crate) struct LineTable {
    /// Sorted by address.
    sequences: Vec<(Range<u64>, Vec<Row>)>,
}

impl LineTable {
    fn read(unit: &Unit) -> LineTable {
        let mut table = LineTable::default();
        for_each_sequence(unit, |rows| {
            table.sequences.push((rows[0].address..rows[rows.len() - 1].end, rows.to_vec()))
        });
        table.sequences.sort_by_key(|(range, _)| range.start);
        table
    }

    fn sequence_before(&self, address: u64) -> Option<&(Range<u64>, Vec<Row>)> {
        self.sequences[..self.sequences.partition_point(|(range, _)| range.start <= address)].last()
    }

    fn row_at(&self, address: u64) -> Option<Row> {
        let (range, rows) = self.sequence_before(address)?;
        let before = &rows[..rows.partition_point(|row| row.address <= address)];
        // Line 0 is code of no line: it goes with the line before.
        let mut known = before.iter().rev().filter(|row| row.line != 0 && range.contains(&address));
        // Of the rows at one address, the last owns the instructions. A stop right there is at the statement that starts.
        let statement = known.clone().take_while(|row| row.address == address).find(|row| row.is_statement);
        statement.or_else(|| known.next()).copied()
    }
}

impl DebugInfo {
    pub fn line_at(&self, address: u64) -> Option<SourceLine> {
        let unit = self.main_unit_at(address)?;
        let row = unit.lines.get_or_init(|| LineTable::read(unit)).row_at(address)?;
        Some(SourceLine { file: self.file_path(unit, row.file.into())?, line: row.line })
    }

    /// From 1, or 0 if it is not recorded.
    pub fn column_at(&self, address: u64) -> Option<u32> {
        let unit = self.main_unit_at(address)?;
        Some(unit.lines.get_or_init(|| LineTable::read(unit)).row_at(address)?.column)
    }

    /// Whether the line table describes the address twice, as it does when the linker has folded two functions.
    pub fn has_rival_lines(&self, address: u64) -> bool {
        let Some(unit) = self.main_unit_at(address) else { return false };
        let sequences = &unit.lines.get_or_init(|| LineTable::read(unit)).sequences;
        sequences.iter().filter(|(range, _)| range.contains(&address)).count() > 1
    }

    /// Whether the address is in the prologue or an epilogue of the function whose code starts with `function`.
    pub fn is_outside_body(&self, function: Range<u64>, address: u64) -> Option<bool> {
        let unit = self.main_unit_at(address).filter(|_| function.contains(&address))?;
        let (_, rows) = unit.lines.get_or_init(|| LineTable::read(unit)).sequence_before(address)?;
        let at = |address| rows.partition_point(|row| row.address < address);
        let rows = rows.get(at(function.start)..at(function.end))?;
        // g++ marks neither end: its second row starts the body.
        let body = rows.iter().find(|row| row.ends_prologue).or(rows.get(1))?;
        let current = rows.iter().rfind(|row| row.address <= address)?;
        Some(address < body.address || current.begins_epilogue && address > current.address)
    }

    /// The first line from `line` on that has code, in the file whose path ends with `file`, and its lowest address.
    pub fn address_of_line(&self, file: &Path, line: u32) -> Option<(u32, u64)> {
        let in_unit = |unit: &Unit| {
            let count = unit.raw.line_program.as_ref()?.header().file_names().len() as u32;
            let matching: Vec<u32> = (0..=count)
                .filter(|index| self.file_path(unit, (*index).into()).is_some_and(|path| path.ends_with(file)))
                .collect();
            matching.first()?;
            let rows = unit.lines.get_or_init(|| LineTable::read(unit)).sequences.iter().flat_map(|(_, rows)| rows);
            rows.filter(|row| row.is_statement && row.line >= line && matching.contains(&row.file))
                .map(|row| (row.line, row.address))
                .min()
        };
        self.units_naming(file).into_iter().filter_map(in_unit).min()
    }
}

impl Die<'_> {
    fn source_line(&self, file: DwAt, line: DwAt) -> Option<SourceLine> {
        let file = self.inherited(|die| match die.value(file)? {
            AttributeValue::FileIndex(index) => die.info.file_path(die.unit, index),
            _ => None,
        })?;
        Some(SourceLine { file, line: self.inherited(|die| die.unsigned(line))? as u32 })
    }

    pub fn declared_at(&self) -> Option<SourceLine> {
        self.source_line(gimli::DW_AT_decl_file, gimli::DW_AT_decl_line)
    }

    /// Where an inlined function was called.
    pub fn called_at(&self) -> Option<SourceLine> {
        self.source_line(gimli::DW_AT_call_file, gimli::DW_AT_call_line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_names_its_own_address_and_the_last_row_those_after_it() {
        let row = |address, line, is_statement| Row { address, line, is_statement, ..Row::default() };
        let table =
            LineTable { sequences: vec![(16..48, vec![row(16, 115, true), row(16, 117, false), row(32, 0, true)])] };
        let lines = [15, 16, 20, 40, 48].map(|address| table.row_at(address).map(|row| row.line));
        assert_eq!(lines, [None, Some(115), Some(117), Some(117), None]);
    }
}
