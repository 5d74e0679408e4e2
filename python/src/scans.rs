//! `where`, `table` and `array`.

use std::ops::ControlFlow;

use offsight::{Error, Frame, Scan, ScanCell, ScanDomain, ScanFailure, ScanKind, ScanPlace, ScanReport, ScanRun};
use offsight_analysis::{scan_array, scan_matches, scan_values};
use offsight_workspace::{Context, Variables};
use pyo3::prelude::*;

use crate::arrays::{Array, Block};
use crate::failure::{Either, Outcome, Remark, either};
use crate::frame::{Caveats, caveats};

/// A table's rows are Python objects, so more would take gigabytes.
const MAX_ROWS: u64 = 1 << 22;
/// Likewise for the runs of matches.
const MAX_RUN_BYTES: usize = 4 << 30;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Question {
    expression: String,
    ranges: Vec<String>,
    frame: Option<String>,
    limit: Option<u64>,
}

#[derive(IntoPyObject)]
pub struct Report {
    kind: &'static str,
    /// One for each axis.
    names: Vec<Option<String>>,
    places: u64,
    visited: u64,
    type_name: String,
    /// How many places, the first of them, why they have no value, and whether they are threads that are elsewhere.
    failures: Vec<(u64, Vec<i64>, Remark, bool)>,
}

#[derive(Default)]
pub struct Words {
    /// For each run of matches: how many come before it, and its first place. All are 64-bit words.
    pub bytes: Vec<u8>,
    /// How many matches there are.
    pub count: u64,
}

pub type Runs = (Vec<u8>, u64, Report, Caveats);
/// A place, with its text and its scalar.
pub type Cell = (Vec<i64>, Either<(String, Option<String>)>);
pub type Cells = (Vec<Cell>, Report, Caveats);

impl Words {
    pub fn add(&mut self, runs: &[ScanRun]) {
        for run in runs {
            let words = [self.count as i64].into_iter().chain(coordinates(&run.first));
            self.bytes.extend(words.flat_map(i64::to_ne_bytes));
            self.count += run.count;
        }
    }
}

impl Question {
    pub fn scan(&self) -> Scan {
        let mut scan = Scan::new(&self.expression);
        (scan.ranges, scan.frame, scan.limit) = (self.ranges.clone(), self.frame.clone(), self.limit);
        scan
    }
}

/// A run goes along the last of them. A lane has its grid, and then its block and thread from `z` to `x`.
fn coordinates(place: &ScanPlace) -> Vec<i64> {
    match place {
        ScanPlace::Index(index) => index.clone(),
        ScanPlace::Thread { number, .. } => vec![*number as i64],
        ScanPlace::Lane { grid, block, thread, .. } => {
            let axes = block.iter().rev().chain(thread.iter().rev());
            std::iter::once(*grid as i64).chain(axes.map(|index| i64::from(*index))).collect()
        }
        _ => Vec::new(),
    }
}

pub fn cell(cell: ScanCell) -> Cell {
    (coordinates(&cell.place), either(cell.value.map(|text| (text, cell.scalar))))
}

impl Report {
    pub fn of(report: &ScanReport, expression: &str) -> Report {
        let ScanDomain { kind, axes, count, type_name, .. } = &report.domain;
        let failure = |it: &ScanFailure| {
            (it.count, coordinates(&it.first), Remark::about(&it.diagnostic, expression), it.is_elsewhere)
        };
        Report {
            kind: match kind {
                ScanKind::Threads => "threads",
                ScanKind::Lanes => "lanes",
                _ => "indices",
            },
            names: axes.iter().map(|axis| axis.name.clone()).collect(),
            places: *count,
            visited: report.visited,
            type_name: type_name.clone(),
            failures: report.failures.iter().map(failure).collect(),
        }
    }
}

fn enter<T>(frame: &Frame, work: impl FnOnce(&Context<'_>) -> T) -> T {
    Context::enter(frame, &Variables::new(), work)
}

fn too_many(what: String) -> Error {
    Error::new(what, "give a `limit`, or read the numbers with `array`")
}

pub fn matches(frame: &Frame, question: &Question) -> Outcome<Runs> {
    let mut words = Words::default();
    let report = enter(frame, |context| {
        scan_matches(context, &question.scan(), |_, runs| {
            words.add(runs);
            if words.bytes.len() > MAX_RUN_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    })?;
    if words.bytes.len() > MAX_RUN_BYTES {
        return Err(too_many(format!("there are more than {} scattered matches", words.count)).into());
    }
    let text = &question.expression;
    Ok((words.bytes, words.count, Report::of(&report, text), caveats(frame, text, &report.notes, report.basis)))
}

pub fn cells(frame: &Frame, question: &Question) -> Outcome<Cells> {
    let mut cells = Vec::new();
    let is_too_long = |domain: &ScanDomain| question.limit.is_none() && domain.count > MAX_ROWS;
    let report = enter(frame, |context| {
        scan_values(context, &question.scan(), |domain, shown| {
            cells.push(cell(shown));
            if is_too_long(domain) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    })?;
    if is_too_long(&report.domain) {
        return Err(too_many(format!("the table would have {} rows", report.domain.count)).into());
    }
    let text = &question.expression;
    Ok((cells, Report::of(&report, text), caveats(frame, text, &report.notes, report.basis)))
}

pub fn array(frame: &Frame, question: &Question) -> Outcome<(Array, Caveats)> {
    let (report, layout, block) = enter(frame, |context| scan_array(context, &question.scan(), Block::zeroed))?;
    Ok((Array::new(layout, block), caveats(frame, &question.expression, &report.notes, report.basis)))
}
