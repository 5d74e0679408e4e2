//! Scans for programs.

use std::io::{self, Write};

use offsight::{
    ScanCell, ScanDomain, ScanExtreme, ScanKind, ScanPlace, ScanReport, ScanRun, ScanStatistics, ScanTally,
};
use serde_json::{Value, json};

pub use crate::json::write;
use crate::json::{diagnostic, frame};

/// A line for each place. There may be millions, so indices are written without building a tree.
pub fn write_run(out: &mut dyn Write, run: &ScanRun) -> io::Result<()> {
    let ScanPlace::Index(index) = &run.first else { return run.places().try_for_each(|at| write(out, &place(&at))) };
    let Some((first, outer)) = index.split_last() else { return write(out, &place(&run.first)) };
    let outer: String = outer.iter().map(|index| format!("{index},")).collect();
    (*first..).take(run.count as usize).try_for_each(|last| writeln!(out, "{{\"index\":[{outer}{last}]}}"))
}

pub fn place(place: &ScanPlace) -> Value {
    match place {
        ScanPlace::Index(index) => json!({ "index": index }),
        ScanPlace::Thread { number, frame: found, .. } => {
            json!({ "index": [number], "thread": number, "frame": found.as_ref().map(|found| frame(found, None)) })
        }
        ScanPlace::Lane { grid, block, thread, .. } => json!({ "block": block, "thread": thread, "grid": grid }),
        _ => json!({}),
    }
}

pub fn cell(cell: &ScanCell) -> Value {
    let mut line = place(&cell.place);
    line["ok"] = json!(cell.value.is_ok());
    match &cell.value {
        Ok(value) => line["value"] = json!(value),
        Err(refusal) => line["error"] = diagnostic(refusal),
    }
    if let Some(scalar) = &cell.scalar {
        line["scalar"] = json!(scalar);
    }
    line
}

fn domain(domain: &ScanDomain) -> Value {
    let over = match domain.kind {
        ScanKind::Elements => "elements",
        ScanKind::Threads => "threads",
        ScanKind::Lanes => "lanes",
        _ => "indices",
    };
    let ranges = || domain.axes.iter().map(|axis| axis.range.as_ref());
    json!({
        "over": over,
        "places": domain.count,
        "type": domain.type_name,
        "names": domain.axes.iter().map(|axis| &axis.name).collect::<Vec<_>>(),
        "start": ranges().map(|range| range.map(|range| range.start)).collect::<Vec<_>>(),
        "shape": ranges().map(|range| range.map(|range| range.end.abs_diff(range.start))).collect::<Vec<_>>(),
    })
}

fn statistics(all: &ScanStatistics) -> Value {
    let first = |extreme: &Option<ScanExtreme>| extreme.as_ref().map(|extreme| place(&extreme.first));
    let value = |extreme: &Option<ScanExtreme>| extreme.as_ref().map(|extreme| extreme.value.clone());
    let first_of = |tally: &ScanTally| tally.first.as_ref().map(place);
    let bins = all.histogram.iter().map(|bin| json!({ "from": bin.from, "to": bin.to, "count": bin.count }));
    json!({
        "count": all.count,
        "minimum": value(&all.minimum),
        "maximum": value(&all.maximum),
        "mean": all.mean,
        "nans": all.nans.count,
        "infinities": all.infinities.count,
        "first": {
            "minimum": first(&all.minimum),
            "maximum": first(&all.maximum),
            "nan": first_of(&all.nans),
            "infinity": first_of(&all.infinities),
        },
        "histogram": bins.collect::<Value>(),
    })
}

/// The domain, the counts, the places without a value and any statistics, in one flat object.
pub fn report(report: &ScanReport) -> Value {
    let failures = report.failures.iter().map(|failure| {
        json!({ "count": failure.count, "first": place(&failure.first), "error": diagnostic(&failure.diagnostic) })
    });
    let mut line = domain(&report.domain);
    line["visited"] = json!(report.visited);
    match report.statistics.as_ref().map(statistics) {
        Some(Value::Object(fields)) => fields.into_iter().for_each(|(name, value)| line[name] = value),
        _ => line["matches"] = json!(report.matches),
    }
    line["failures"] = failures.collect();
    line["via"] = json!(report.via.name());
    line["basis"] = json!(report.basis.name());
    line["notes"] = report.notes.iter().map(diagnostic).collect();
    line
}
