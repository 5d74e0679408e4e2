//! The requests that evaluate an expression at many places.

use std::ops::ControlFlow;

use offsight_analysis::{Scan, ScanError, ScanExports, ScanReport};
use offsight_session::Session;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::{Fault, Reply};
use super::{Place, Server};
use offsight_report::json;

/// A response is built in memory.
const MAX_LIMIT: u64 = 100_000;
const DEFAULT_LIMIT: u64 = 1000;

#[derive(Deserialize)]
pub struct ScanParams {
    expression: String,
    #[serde(default, rename = "for")]
    ranges: Vec<String>,
    limit: Option<u64>,
    #[serde(default)]
    stats: bool,
    #[serde(flatten)]
    place: Place,
}

/// `work` fills the list that the result has as `field`.
fn run(
    server: &mut Server,
    ScanParams { expression, ranges, limit, mut place, stats }: ScanParams,
    field: &str,
    work: impl FnOnce(&mut Session, &mut Scan, &mut Vec<Value>) -> Result<ScanReport, ScanError>,
) -> Reply {
    if limit > Some(MAX_LIMIT) {
        return Err(Fault::invalid_params(format!("`limit` may be at most {MAX_LIMIT}")));
    }
    let (mut scan, mut list) = (Scan::new(expression), Vec::new());
    // Each thread looks for the frame itself, and the selected one need not have it.
    (scan.ranges, scan.limit, scan.frame) = (ranges, limit.or(Some(DEFAULT_LIMIT)), place.take_frame());
    if let Some(whole) = server.whole_job(&place)? {
        return server.ask(&whole, |whole| whole.scan(&scan, field, stats && field == "cells"));
    }
    match server.at(&place, |session| Ok(work(session, &mut scan, &mut list)))? {
        Ok(report) => {
            Ok(json!({ "expr": scan.expression, "ok": true, field: list, "report": json::Report::from(&report) }))
        }
        Err(ScanError::Refused { text, diagnostic }) => Ok(json!(json::Refusal::new(&text, &diagnostic))),
        Err(ScanError::Unusable(error)) => Err(error.into()),
        Err(other) => Err(offsight_workspace::Error::new(other.to_string(), "see docs/scanning.md").into()),
    }
}

pub fn matches(server: &mut Server, request: ScanParams) -> Reply {
    run(server, request, "matches", |session, scan, matches| {
        session.scan_matches(scan, |_, runs| {
            matches.extend(runs.iter().flat_map(|run| run.places()).map(|place| json!(json::Place::from(&place))));
            ControlFlow::Continue(())
        })
    })
}

pub fn table(server: &mut Server, request: ScanParams) -> Reply {
    let wants_statistics = request.stats;
    run(server, request, "cells", |session, scan, cells| {
        if wants_statistics {
            let mut exports = ScanExports::default();
            (exports.histogram, scan.limit) = (true, None);
            return session.scan_numbers(scan, &exports);
        }
        session.scan_values(scan, |_, cell| {
            cells.push(json!(json::Cell::from(&cell)));
            ControlFlow::Continue(())
        })
    })
}
