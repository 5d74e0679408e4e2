//! `where` and `table`.

mod command;
#[path = "../common/mod.rs"]
mod common;
mod exports;
mod indices;
mod lanes;
mod library;
#[allow(dead_code)]
#[path = "../stops/project.rs"]
mod project;
mod property;

use std::ops::ControlFlow;
use std::path::Path;

use offsight::{Scan, ScanExports, ScanPlace, ScanReport, Session};

fn index(place: &ScanPlace) -> Vec<i64> {
    match place {
        ScanPlace::Index(index) => index.clone(),
        ScanPlace::Thread { number, .. } => vec![*number as i64],
        other => panic!("{other:?} has no index"),
    }
}

#[track_caller]
fn matches(session: &mut Session, scan: &Scan) -> (Vec<Vec<i64>>, ScanReport) {
    let mut found = Vec::new();
    let report = session.scan_matches(scan, |_, runs| {
        found.extend(runs.iter().flat_map(|run| run.places()).map(|place| index(&place)));
        ControlFlow::Continue(())
    });
    (found, report.unwrap_or_else(|error| panic!("{scan:?}: {error}")))
}

fn to_npy(path: &Path) -> ScanExports {
    let mut exports = ScanExports::default();
    exports.npy = Some(path.to_path_buf());
    exports
}

/// The header's text and the data.
fn read_npy(path: &Path) -> (String, Vec<u8>) {
    let bytes = std::fs::read(path).unwrap();
    let (start, data) = bytes.split_at(10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]])));
    assert!(start.starts_with(b"\x93NUMPY\x01\x00") && start.ends_with(b"\n") && start.len() % 64 == 0);
    (str::from_utf8(&start[10..]).unwrap().trim_end().to_string(), data.to_vec())
}
