//! One expression at many places: every thread or GPU lane, every element of an array, or ranges of indices.

mod array;
mod draft;
pub(crate) mod elements;
mod export;
#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
mod heat;
mod job;
pub(crate) mod npy;
#[cfg(feature = "pictures")]
mod picture;
mod prepare;
mod ranges;
mod results;
#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
pub mod shares;
#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
mod statistics;
mod text;
mod threads;

use std::ops::ControlFlow;
use std::path::PathBuf;

use offsight_sweep::Collect;
pub use results::*;

use offsight_workspace::Context;

/// The most runs that `scan_matches` passes on at once.
const MAX_RUNS: usize = 4096;

/// An expression, and the places to evaluate it at.
///
/// Without ranges, these are the elements of its value if that is array-like, and else all threads or GPU lanes.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// C++, which may name the ranges' indices. They have type `long`.
    pub expression: String,
    /// Each is `NAME in A..B` or `NAME in A..=B`, outermost first. A bound is C++, and may name outer indices.
    pub ranges: Vec<String>,
    /// A frame's number or its function's name. Without it, each thread uses its innermost frame in which the names
    /// resolve. For ranges and elements, that search starts at the current frame.
    pub frame: Option<String>,
    /// Stop after this many matches or values. Exports take no limit.
    pub limit: Option<u64>,
    /// Threads that run none of the program's own code are no places, unless all threads are such.
    pub skips_library_threads: bool,
}

impl Scan {
    /// A scan without ranges.
    pub fn new(expression: impl Into<String>) -> Scan {
        Scan { expression: expression.into(), ..Scan::default() }
    }

    /// Adds a range inside the others.
    pub fn over(mut self, range: impl Into<String>) -> Scan {
        self.ranges.push(range.into());
        self
    }
}

/// What `scan_numbers` makes besides the statistics. A file is replaced only once it is complete.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ScanExports {
    /// Fill in [`ScanStatistics::histogram`]. For many places, this takes a second pass.
    pub histogram: bool,
    /// An array for numpy. Every place must have a value.
    pub npy: Option<PathBuf>,
    /// A heat map. It needs the feature `pictures`.
    pub png: Option<PathBuf>,
}

pub fn scan_matches(
    context: &Context<'_>,
    scan: &Scan,
    mut found: impl FnMut(&ScanDomain, &[ScanRun]) -> ControlFlow<()>,
) -> Result<ScanReport, ScanError> {
    let job = prepare::prepare(context, scan, Collect::Matches)?;
    let mut runs = Vec::new();
    job.run(context, scan.limit, |stretch| {
        for run in stretch.findings.matches.iter().flat_map(|places| stretch.runs(places.clone())) {
            runs.push(run);
            if runs.len() == MAX_RUNS {
                found(&job.domain, &std::mem::take(&mut runs))?;
            }
        }
        found(&job.domain, &std::mem::take(&mut runs))
    })
}

pub fn scan_values(
    context: &Context<'_>,
    scan: &Scan,
    mut shown: impl FnMut(&ScanDomain, ScanCell) -> ControlFlow<()>,
) -> Result<ScanReport, ScanError> {
    let job = prepare::prepare(context, scan, Collect::Texts)?;
    job.run(context, scan.limit, |stretch| {
        stretch.findings.texts.iter().zip(0..).try_for_each(|(text, at)| {
            let (value, scalar) = match text {
                Ok(text) => (Ok(text.value.clone()), text.scalar.clone()),
                Err(refusal) => (Err(job.source.refusal(context, refusal.clone())), None),
            };
            shown(&job.domain, ScanCell { place: stretch.place(at), value, scalar })
        })
    })
}

pub fn scan_numbers(context: &Context<'_>, scan: &Scan, exports: &ScanExports) -> Result<ScanReport, ScanError> {
    let job = prepare::prepare(context, scan, Collect::Numbers)?;
    export::run(context, &job, exports)
}

/// The number at each place, as [`read_array`](crate::read_array) gives a value's. Every place must have one.
pub fn scan_array<B: AsMut<[u8]>>(
    context: &Context<'_>,
    scan: &Scan,
    allocate: impl FnOnce(usize) -> Option<B>,
) -> Result<(ScanReport, crate::ArrayLayout, B), ScanError> {
    array::run(context, &prepare::prepare(context, scan, Collect::Numbers)?, allocate)
}
