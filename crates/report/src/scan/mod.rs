//! `where` and `table`.

mod columns;
mod fold;
mod grid;
mod job;
mod line;
mod text;

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
pub use line::{answer_line, parse};
use offsight_analysis::{Scan, ScanError, ScanExports, ScanKind, ScanReport};
use offsight_session::Session;
use offsight_workspace::Error;

pub use crate::Streams;
use crate::{Line, Outcome, Status, json};

/// How many values a table for people has, unless a limit is given.
const SHOWN: u64 = 4096;
/// How long a range of matches is held back, in case it grows.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Common {
    /// An index from A to just before B, or to B with `..=`; repeat it to nest, and name outer indices in the bounds
    #[arg(long = "for", value_name = "NAME in A..B")]
    ranges: Vec<String>,
    /// Write a line of JSON for each match or value
    #[arg(long)]
    json: bool,
    /// Stop after this many matches or values [default: none, but 4096 for a table as text]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

#[derive(Args)]
pub struct Outputs {
    /// Give the count, extremes, mean, NaNs, infinities and a histogram, in place of the values
    #[arg(long, conflicts_with = "limit")]
    stats: bool,
    /// Write the values as an array for numpy
    #[arg(long, value_name = "F", conflicts_with = "limit")]
    npy: Option<PathBuf>,
    /// Draw a heat map
    #[arg(long, value_name = "F", conflicts_with = "limit")]
    png: Option<PathBuf>,
}

/// A whole `where`, or with `outputs` a whole `table`.
pub struct ScanCommand {
    pub common: Common,
    pub outputs: Option<Outputs>,
    pub frame: Option<String>,
    /// Only a table has more than one.
    pub expressions: Vec<Line>,
}

/// Keeps the first failure to write, and stops the scan there.
fn keep_error(written: io::Result<()>, failure: &mut io::Result<()>) -> ControlFlow<()> {
    *failure = written;
    if failure.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

type Scanned = io::Result<Result<ScanReport, ScanError>>;

impl ScanCommand {
    pub fn answer(&self, session: &mut Session, streams: &mut Streams<'_>) -> Outcome {
        match (&self.expressions[..], &self.outputs) {
            ([_, _, ..], Some(Outputs { npy: Some(_), .. } | Outputs { png: Some(_), .. })) => {
                Err(Error::new("a file holds the values of one expression", "run `table` once for each").into())
            }
            ([_, _, ..], Some(Outputs { stats: false, .. })) if !self.common.json => self.columns(session, streams),
            (lines, _) => lines.iter().try_fold(Status::Answered, |status, line| {
                if lines.len() > 1 && !self.common.json {
                    writeln!(streams.out, "{}:", offsight_workspace::escape(line.text.trim()))?;
                }
                Ok(status.max(self.single(session, line, streams)?))
            }),
        }
    }

    fn scan_of(&self, line: &Line) -> Result<Scan, ScanError> {
        let refused = |diagnostic| ScanError::Refused { text: line.text.clone(), diagnostic };
        let mut scan = Scan::new(line.expression().map_err(refused)?);
        (scan.ranges, scan.frame, scan.limit) = (self.common.ranges.clone(), self.frame.clone(), self.common.limit);
        Ok(scan)
    }

    fn single(&self, session: &mut Session, line: &Line, streams: &mut Streams<'_>) -> Outcome {
        let scanned = match (self.scan_of(line), &self.outputs) {
            (Err(refusal), _) => Err(refusal),
            (Ok(scan), None) => self.matches(session, &scan, streams.out)?,
            (Ok(scan), Some(Outputs { stats: false, npy: None, png: None })) => {
                self.values(session, scan, streams.out)?
            }
            (Ok(scan), Some(outputs)) => self.numbers(session, &scan, outputs, streams.out)?,
        };
        self.conclude(session, line, scanned, streams)
    }

    fn columns(&self, session: &mut Session, streams: &mut Streams<'_>) -> Outcome {
        let (mut columns, mut outcomes) = (columns::Columns::default(), Vec::new());
        for line in &self.expressions {
            let mut cells = Vec::new();
            let scanned = self.scan_of(line).and_then(|mut scan| {
                scan.limit = scan.limit.or(Some(SHOWN));
                session.scan_values(&scan, |_, cell| {
                    cells.push(cell);
                    ControlFlow::Continue(())
                })
            });
            if let Ok(report) = &scanned {
                columns.add(&line.text, &report.domain, cells)?;
            }
            outcomes.push(scanned);
        }
        let reports: Vec<&ScanReport> = outcomes.iter().flatten().collect();
        // Each expression looks for its own frame.
        for same in reports.chunk_by(|a, b| a.domain.frame == b.domain.frame) {
            text::heading(streams.out, &same[0].domain, &text::thread(session))?;
        }
        if !reports.is_empty() {
            columns.write(streams.out)?;
        }
        if let Some(cut) = reports.iter().find(|report| report.visited < report.domain.count) {
            text::values(streams.out, cut)?;
        }
        let mut all = self.expressions.iter().zip(outcomes);
        all.try_fold(Status::Answered, |status, (line, scanned)| {
            Ok(status.max(self.conclude(session, line, scanned, streams)?))
        })
    }

    /// Writes what follows the values.
    fn conclude(
        &self,
        session: &Session,
        line: &Line,
        scanned: Result<ScanReport, ScanError>,
        streams: &mut Streams<'_>,
    ) -> Outcome {
        streams.out.flush()?;
        match scanned {
            Ok(report) => {
                let out = if self.common.json { &mut *streams.aside } else { &mut *streams.out };
                text::explain(out, streams.notes, &report, &line.text, streams.has_colour)?;
                if !self.common.json
                    && let Some(note) = crate::text::basis_note(session, report.basis)
                {
                    writeln!(streams.aside, "{note}")?;
                }
                // Some threads are always elsewhere, but every index was asked for.
                let is_by_thread = matches!(report.domain.kind, ScanKind::Threads | ScanKind::Lanes);
                let is_whole = report.failed() == 0 || is_by_thread && report.failed() < report.visited;
                Ok(if is_whole { Status::Answered } else { Status::Refused })
            }
            Err(ScanError::Refused { text, diagnostic }) => {
                writeln!(streams.aside, "{}", diagnostic.render(&text, streams.has_colour))?;
                Ok(Status::Refused)
            }
            Err(ScanError::Unusable(error)) => Err(error.into()),
            Err(other) => Err(Error::new(other.to_string(), "see `offsight --help`").into()),
        }
    }

    fn matches(&self, session: &mut Session, scan: &Scan, out: &mut dyn Write) -> Scanned {
        let (thread, mut written, mut folder, mut flushed) = (text::thread(session), Ok(()), None, Instant::now());
        let scanned = session.scan_matches(scan, |domain, runs| {
            let mut write = || {
                if self.common.json {
                    runs.iter().try_for_each(|run| json::write_run(out, run))?;
                    return out.flush();
                }
                if folder.is_none() {
                    text::heading(out, domain, &thread)?;
                }
                let folder = folder.get_or_insert_with(|| fold::Folder::new(domain));
                runs.iter().try_for_each(|run| folder.add(out, run))?;
                if runs.is_empty() && flushed.elapsed() > PATIENCE {
                    flushed = Instant::now();
                    folder.finish(out)?;
                }
                out.flush()
            };
            keep_error(write(), &mut written)
        });
        written?;
        folder.map_or(Ok(()), |mut folder| folder.finish(out))?;
        scanned.iter().filter(|_| !self.common.json).try_for_each(|report| text::matches(out, report))?;
        Ok(scanned)
    }

    fn values(&self, session: &mut Session, mut scan: Scan, out: &mut dyn Write) -> Scanned {
        scan.limit = scan.limit.or((!self.common.json).then_some(SHOWN));
        let (thread, mut written, mut grid) = (text::thread(session), Ok(()), None);
        let scanned = session.scan_values(&scan, |domain, cell| {
            let write = || {
                if self.common.json {
                    let mut line = json::Cell::from(&cell);
                    line.expr = (self.expressions.len() > 1).then_some(&scan.expression);
                    return json::write(out, &line);
                }
                if grid.is_none() {
                    text::heading(out, domain, &thread)?;
                }
                grid.get_or_insert_with(|| grid::Grid::new(domain)).add(out, cell)
            };
            keep_error(write(), &mut written)
        });
        written?;
        grid.map_or(Ok(()), |mut grid| grid.finish(out))?;
        scanned.iter().filter(|_| !self.common.json).try_for_each(|report| text::values(out, report))?;
        Ok(scanned)
    }

    fn numbers(&self, session: &mut Session, scan: &Scan, outputs: &Outputs, out: &mut dyn Write) -> Scanned {
        let mut exports = ScanExports::default();
        (exports.histogram, exports.npy, exports.png) = (outputs.stats, outputs.npy.clone(), outputs.png.clone());
        let scanned = session.scan_numbers(scan, &exports);
        match &scanned {
            Ok(report) if self.common.json => json::write(out, &json::Report::from(report))?,
            Ok(report) => {
                text::heading(out, &report.domain, &text::thread(session))?;
                text::values(out, report)?;
                report
                    .statistics
                    .iter()
                    .filter(|_| outputs.stats)
                    .try_for_each(|all| text::statistics(out, &report.domain, all))?;
                for path in outputs.npy.iter().chain(&outputs.png) {
                    writeln!(out, "wrote {}", offsight_workspace::escape(&path.to_string_lossy()))?;
                }
            }
            Err(_) => {}
        }
        Ok(scanned)
    }
}
