//! `where` and `table`.

mod fold;
mod grid;
pub mod json;
mod line;
mod text;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
pub use line::answer_line;
use offsight::{Scan, ScanError, ScanExports, ScanKind, ScanReport, Session};

use crate::arguments::Setting;
use crate::lines::Line;
use crate::{Outcome, Status, interrupt, progress};

/// How many values a table for people has, unless a limit is given.
const SHOWN: u64 = 4096;
/// How long a range of matches is held back, in case it grows.
const PATIENCE: Duration = Duration::from_millis(500);

const WHERE_EXAMPLES: &str = "\
Examples:
  offsight where --core gpu.nvcore 'mine < 0'
  offsight where --core core --for 'i in 0..v.size()' 'isnan(v[i])'
  offsight where --core core --for 'i in 0..n' --for 'j in 0..i' 'a[i][j] != a[j][i]'

The exit status is 1 if the condition has no value at some index, or in every thread.";

const TABLE_EXAMPLES: &str = "\
Examples:
  offsight table --core core acc
  offsight table --core core --stats --npy acc.npy --png acc.png acc
  offsight table --core core --for 'i in 0..n' 'bodies[i].mass'
  offsight table --core gpu.nvcore --stats mine

The exit status is 1 if the expression has no value at some index, or in every thread.";

/// Find the threads, GPU lanes or indices at which a condition holds
#[derive(Args)]
#[command(after_help = WHERE_EXAMPLES)]
pub struct Where {
    #[command(flatten)]
    common: Common,
    /// C++; without --for, each thread uses its innermost frame in which the names resolve
    #[arg(value_name = "CONDITION")]
    expression: OsString,
    #[command(flatten)]
    setting: Setting,
}

/// Show a value across threads, GPU lanes, indices or an array's elements
#[derive(Args)]
#[command(after_help = TABLE_EXAMPLES)]
pub struct Table {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    outputs: Outputs,
    /// C++; without --for, an array-like value is shown by its elements, and any other by thread
    #[arg(value_name = "EXPR")]
    expression: OsString,
    #[command(flatten)]
    setting: Setting,
}

#[derive(Args)]
struct Common {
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
struct Outputs {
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
struct Request {
    common: Common,
    outputs: Option<Outputs>,
    frame: Option<String>,
    expression: Line,
}

/// Where an answer goes. Refusals, and all text beside JSON, go `aside`.
pub struct Streams<'a> {
    pub out: &'a mut dyn Write,
    pub aside: &'a mut dyn Write,
    pub has_colour: bool,
}

impl Where {
    pub fn run(self) -> Outcome {
        run(self.setting, self.common, None, self.expression)
    }
}

impl Table {
    pub fn run(self) -> Outcome {
        run(self.setting, self.common, Some(self.outputs), self.expression)
    }
}

fn run(mut setting: Setting, common: Common, outputs: Option<Outputs>, expression: OsString) -> Outcome {
    // Each thread looks for the frame itself, and the one that stopped need not have it.
    let frame = setting.place.frame.take();
    let request = Request { common, outputs, frame, expression: expression.as_encoded_bytes().into() };
    on_terminal(&mut setting.open()?, |session, streams| request.answer(session, streams))
}

/// Answers a prompt's whole line, such as `where --for 'i in 0..n' v[i] < 0`.
pub fn at_prompt(session: &mut Session, line: &str) -> Outcome {
    on_terminal(session, |session, streams| answer_line(session, line, streams))
}

/// Standard output, with the progress bar out of its way.
struct Terminal;

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        progress::suspend(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Answers on the standard streams. Ctrl-C cancels the scan, and a second one ends the process.
fn on_terminal(session: &mut Session, answer: impl FnOnce(&mut Session, &mut Streams<'_>) -> Outcome) -> Outcome {
    let (mut out, has_colour) = (BufWriter::with_capacity(1 << 16, Terminal), text::has_colour());
    let outcome = interrupt::cancels(session, |session| {
        answer(session, &mut Streams { out: &mut out, aside: &mut io::stderr(), has_colour })
    });
    out.flush()?;
    outcome
}

/// Keeps the first failure to write, and stops the scan there.
fn keep_error(written: io::Result<()>, failure: &mut io::Result<()>) -> ControlFlow<()> {
    *failure = written;
    if failure.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

type Scanned = io::Result<Result<ScanReport, ScanError>>;

impl Request {
    fn answer(&self, session: &mut Session, streams: &mut Streams<'_>) -> Outcome {
        let mut scan = Scan::new(&self.expression.text);
        (scan.ranges, scan.frame, scan.limit) = (self.common.ranges.clone(), self.frame.clone(), self.common.limit);
        let scanned = match (self.expression.expression(), &self.outputs) {
            (Err(diagnostic), _) => Err(ScanError::Refused { text: scan.expression.clone(), diagnostic }),
            (_, None) => self.matches(session, &scan, streams.out)?,
            (_, Some(Outputs { stats: false, npy: None, png: None })) => self.values(session, scan, streams.out)?,
            (_, Some(outputs)) => self.numbers(session, &scan, outputs, streams.out)?,
        };
        streams.out.flush()?;
        match scanned {
            Ok(report) => {
                let out = if self.common.json { &mut *streams.aside } else { &mut *streams.out };
                text::explain(out, &report, &self.expression.text, streams.has_colour)?;
                if !self.common.json {
                    crate::output::basis(session, report.basis);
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
            Err(other) => Err(offsight::Error::new(other.to_string(), "see `offsight --help`").into()),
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
                    return json::write(out, &json::cell(&cell));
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
            Ok(report) if self.common.json => json::write(out, &json::report(report))?,
            Ok(report) => {
                text::heading(out, &report.domain, &text::thread(session))?;
                text::values(out, report)?;
                report
                    .statistics
                    .iter()
                    .filter(|_| outputs.stats)
                    .try_for_each(|all| text::statistics(out, &report.domain, all))?;
                for path in outputs.npy.iter().chain(&outputs.png) {
                    writeln!(out, "wrote {}", offsight::escape(&path.to_string_lossy()))?;
                }
            }
            Err(_) => {}
        }
        Ok(scanned)
    }
}
