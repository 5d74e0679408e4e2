//! A scan's places, values and report.

use std::io::{self, Write};

use offsight_analysis::{ScanCell, ScanError, ScanFailure, ScanKind, ScanPlace, ScanReport, ScanRun, ScanStatistics};
use offsight_ranks::JobStatistics;
use serde::Serialize;

use super::{Diagnostic, Frame, Members, Of, Problem, Shown, list, write};

#[derive(Serialize)]
#[serde(untagged)]
pub enum Place<'a> {
    Index { index: &'a [i64] },
    Thread { index: [usize; 1], thread: usize, frame: Option<Frame<'a>> },
    Lane { block: [u32; 3], thread: [u32; 3], grid: usize },
    Other {},
}

#[derive(Serialize)]
pub struct Cell<'a> {
    /// Only if the table has several expressions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expr: Option<&'a str>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    shown: Shown<'a>,
}

#[derive(Serialize)]
pub struct Report<'a> {
    over: &'a str,
    places: u64,
    #[serde(rename = "type")]
    type_name: &'a str,
    names: Vec<Option<&'a str>>,
    start: Vec<Option<i64>>,
    shape: Vec<Option<u64>>,
    visited: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<u64>,
    #[serde(flatten)]
    statistics: Option<Statistics<'a>>,
    failures: Vec<Failure<'a>>,
    via: &'a str,
    basis: &'a str,
    notes: Vec<Diagnostic<'a>>,
}

#[derive(Serialize)]
struct Statistics<'a> {
    count: u64,
    minimum: Option<&'a str>,
    maximum: Option<&'a str>,
    mean: Option<f64>,
    nans: u64,
    infinities: u64,
    first: Firsts<'a>,
    histogram: Vec<Bin<'a>>,
}

#[derive(Serialize)]
struct Firsts<'a> {
    minimum: Option<Place<'a>>,
    maximum: Option<Place<'a>>,
    nan: Option<Place<'a>>,
    infinity: Option<Place<'a>>,
}

#[derive(Serialize)]
struct Bin<'a> {
    from: &'a str,
    to: &'a str,
    count: u64,
}

#[derive(Serialize)]
struct Failure<'a> {
    count: u64,
    first: Place<'a>,
    error: Diagnostic<'a>,
}

/// The statistics of a whole job. Each of the first places has its member.
#[derive(Serialize)]
pub struct JobReport<'a> {
    #[serde(flatten)]
    members: Members<'a>,
    places: u64,
    #[serde(rename = "type")]
    type_name: &'a str,
    #[serde(flatten)]
    statistics: serde_json::Value,
}

/// A member of a job whose scan has no places at all.
#[derive(Serialize)]
pub struct Unscanned<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    expr: Option<&'a str>,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Diagnostic<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem<'a>>,
}

impl<'a> Unscanned<'a> {
    pub fn new(expr: Option<&'a str>, why: Option<&'a ScanError>) -> Self {
        let error = if let Some(ScanError::Refused { diagnostic, .. }) = why {
            Some(Diagnostic::from(&**diagnostic))
        } else {
            None
        };
        let problem = if let Some(ScanError::Unusable(error)) = why { Some(Problem::from(error)) } else { None };
        Unscanned { expr, ok: false, error, problem }
    }
}

impl<'a> From<&'a JobStatistics> for JobReport<'a> {
    fn from(all: &'a JobStatistics) -> Self {
        let mut statistics = serde_json::json!(Statistics::from(&all.statistics));
        for (which, name) in ["minimum", "maximum", "nan", "infinity"].into_iter().zip(&all.firsts) {
            let place = &mut statistics["first"][which];
            if let Some(name) = name.as_ref().filter(|_| place.is_object()) {
                *place = serde_json::json!(Of::new(name, place.take()));
            }
        }
        JobReport {
            members: Members::from(&all.members),
            places: all.places,
            type_name: &all.domain.type_name,
            statistics,
        }
    }
}

/// A line for each place. There may be millions, so indices are written directly.
pub fn write_run(out: &mut dyn Write, run: &ScanRun) -> io::Result<()> {
    if let ScanPlace::Index(index) = &run.first
        && let Some((first, outer)) = index.split_last()
    {
        let outer: String = outer.iter().map(|index| format!("{index},")).collect();
        return (*first..).take(run.count as usize).try_for_each(|last| writeln!(out, "{{\"index\":[{outer}{last}]}}"));
    }
    run.places().try_for_each(|place| write(out, &Place::from(&place)))
}

impl<'a> From<&'a ScanPlace> for Place<'a> {
    fn from(place: &'a ScanPlace) -> Self {
        match place {
            ScanPlace::Index(index) => Place::Index { index },
            ScanPlace::Thread { number, frame, .. } => {
                Place::Thread { index: [*number], thread: *number, frame: frame.as_ref().map(Frame::from) }
            }
            &ScanPlace::Lane { grid, block, thread, .. } => Place::Lane { block, thread, grid },
            _ => Place::Other {},
        }
    }
}

impl<'a> From<&'a ScanCell> for Cell<'a> {
    fn from(cell: &'a ScanCell) -> Self {
        let mut shown = Shown::from(&cell.value);
        shown.scalar = cell.scalar.as_deref();
        Cell { expr: None, place: Place::from(&cell.place), shown }
    }
}

impl<'a> From<&'a ScanStatistics> for Statistics<'a> {
    fn from(all: &'a ScanStatistics) -> Self {
        let (minimum, maximum) = (all.minimum.as_ref(), all.maximum.as_ref());
        Statistics {
            count: all.count,
            minimum: minimum.map(|extreme| &*extreme.value),
            maximum: maximum.map(|extreme| &*extreme.value),
            mean: all.mean,
            nans: all.nans.count,
            infinities: all.infinities.count,
            first: Firsts {
                minimum: minimum.map(|extreme| Place::from(&extreme.first)),
                maximum: maximum.map(|extreme| Place::from(&extreme.first)),
                nan: all.nans.first.as_ref().map(Place::from),
                infinity: all.infinities.first.as_ref().map(Place::from),
            },
            histogram: all.histogram.iter().map(|bin| Bin { from: &bin.from, to: &bin.to, count: bin.count }).collect(),
        }
    }
}

impl<'a> From<&'a ScanFailure> for Failure<'a> {
    fn from(failure: &'a ScanFailure) -> Self {
        Failure {
            count: failure.count,
            first: Place::from(&failure.first),
            error: Diagnostic::from(&failure.diagnostic),
        }
    }
}

impl<'a> From<&'a ScanReport> for Report<'a> {
    fn from(report: &'a ScanReport) -> Self {
        let domain = &report.domain;
        let ranges = || domain.axes.iter().map(|axis| axis.range.as_ref());
        Report {
            over: match domain.kind {
                ScanKind::Elements => "elements",
                ScanKind::Threads => "threads",
                ScanKind::Lanes => "lanes",
                _ => "indices",
            },
            places: domain.count,
            type_name: &domain.type_name,
            names: domain.axes.iter().map(|axis| axis.name.as_deref()).collect(),
            start: ranges().map(|range| range.map(|range| range.start)).collect(),
            shape: ranges().map(|range| range.map(|range| range.end.abs_diff(range.start))).collect(),
            visited: report.visited,
            matches: report.statistics.is_none().then_some(report.matches),
            statistics: report.statistics.as_ref().map(Statistics::from),
            failures: list(&report.failures),
            via: report.via.name(),
            basis: report.basis.name(),
            notes: list(&report.notes),
        }
    }
}
