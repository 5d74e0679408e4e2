//! `where` and `table` with a job's members as one more axis.

use std::collections::HashMap;
use std::hash::Hash;
use std::io::{self, Write};
use std::ops::ControlFlow;

use offsight_analysis::{Scan, ScanError, ScanExports, ScanKind, ScanPlace, ScanReport};
use offsight_ranks::{Gathered, Job, Members, Name, Place, Scanned};
use offsight_workspace::{Diagnostic, Error, escape};

use super::fold::{Folder, Region};
use super::{Outputs, SHOWN, ScanCommand, columns, grid, keep_error, text};
use crate::job::{tell_basis, tell_problems, tell_refusals};
use crate::text::widest;
use crate::{Outcome, Status, Streams, json, names};

const WIDTH: usize = 120;
const MAX_KINDS: usize = 16;
const MAX_NOTES: usize = 64;

/// Members by a key, in the order of their first ones. Each key keeps what its first member had.
struct Grouped<K, V> {
    indices: HashMap<K, usize>,
    groups: Vec<(Vec<Name>, V)>,
}

impl<K, V> Default for Grouped<K, V> {
    fn default() -> Self {
        Grouped { indices: HashMap::new(), groups: Vec::new() }
    }
}

impl<K: Hash + Eq, V> Grouped<K, V> {
    /// Returns whether the key is new.
    fn add(&mut self, name: &Name, key: K, value: impl FnOnce() -> V) -> bool {
        let count = self.groups.len();
        let index = *self.indices.entry(key).or_insert(count);
        self.groups.extend((index == count).then(|| (Vec::new(), value())));
        self.groups[index].0.push(name.clone());
        index == count
    }

    fn finish(self) -> Vec<(Members, V)> {
        self.groups.into_iter().map(|(names, value)| (names.into_iter().collect(), value)).collect()
    }
}

/// How the members' parts of one scan went.
#[derive(Default)]
struct Tally {
    members: usize,
    places: u64,
    visited: u64,
    matches: u64,
    first: Option<ScanReport>,
    /// Some index has no value, or a member has none at all.
    has_gaps: bool,
    refusals: Grouped<(String, &'static str), (String, Diagnostic)>,
    errors: Grouped<String, Error>,
    /// The places without a value: the first with its reason, and how many there are.
    failures: Vec<(String, Diagnostic, u64)>,
    notes: Vec<Diagnostic>,
    why_no_source: Option<Error>,
}

/// A place of a member. A frame's number differs with where MPI happens to be.
fn label(place: &ScanPlace, report: &ScanReport) -> String {
    match place {
        ScanPlace::Thread { number, frame: Some(frame), .. } => {
            format!("thread {number}, {}", names::frame(frame, WIDTH))
        }
        _ => Region::of(place).label(&report.domain),
    }
}

impl Tally {
    fn add<'a>(&mut self, name: &Name, scanned: &'a Result<Scanned, ScanError>) -> Option<&'a Scanned> {
        let scanned = match scanned {
            Ok(scanned) => scanned,
            Err(error) => {
                self.has_gaps = true;
                match error {
                    ScanError::Refused { text, diagnostic } => {
                        self.refusals
                            .add(name, (text.clone(), diagnostic.code), || (text.clone(), (**diagnostic).clone()))
                    }
                    ScanError::Unusable(error) => self.errors.add(name, error.cause.clone(), || error.clone()),
                    other => self
                        .errors
                        .add(name, other.to_string(), || Error::new(other.to_string(), "see `offsight --help`")),
                };
                return None;
            }
        };
        let report = &scanned.report;
        self.members += 1;
        self.places = self.places.saturating_add(report.domain.count);
        self.visited = self.visited.saturating_add(report.visited);
        self.matches = self.matches.saturating_add(report.matches);
        self.first.get_or_insert_with(|| report.clone());
        let is_by_thread = matches!(report.domain.kind, ScanKind::Threads | ScanKind::Lanes);
        self.has_gaps |= report.failed() > 0 && (!is_by_thread || report.failed() == report.visited);
        let is_alike = |a: &Diagnostic, b: &Diagnostic| (a.code, &a.span) == (b.code, &b.span);
        for failure in report.failures.iter().filter(|failure| !failure.is_elsewhere) {
            match self.failures.iter().position(|(_, known, _)| is_alike(known, &failure.diagnostic)) {
                Some(index) => self.failures[index].2 = self.failures[index].2.saturating_add(failure.count),
                None if self.failures.len() < MAX_KINDS => {
                    let first = format!("{}, {}", name.label(), label(&failure.first, report));
                    self.failures.push((first, failure.diagnostic.clone(), failure.count));
                }
                None => {}
            }
        }
        for note in &report.notes {
            if self.notes.len() < MAX_NOTES && !self.notes.iter().any(|known| is_alike(known, note)) {
                self.notes.push(note.clone());
            }
        }
        self.why_no_source = self.why_no_source.take().or_else(|| scanned.why_no_source.clone());
        Some(scanned)
    }

    /// As in `32 elements of 8 processes`.
    fn extent(&self) -> String {
        let places = self.first.as_ref().map(|first| text::places(self.places, &first.domain));
        format!(
            "{} of {} process{}",
            places.unwrap_or_default(),
            self.members,
            if self.members == 1 { "" } else { "es" }
        )
    }

    fn conclude(self, expression: &str, is_json: bool, streams: &mut Streams<'_>) -> io::Result<Status> {
        streams.out.flush()?;
        let out = if is_json { &mut *streams.aside } else { &mut *streams.out };
        for (first, refusal, count) in &self.failures {
            let which = if *count == 1 {
                "1 place has no value:".into()
            } else {
                format!("{count} places have no value, starting with")
            };
            writeln!(out, "{which} {first}\n{}", refusal.render(expression, streams.has_colour))?;
        }
        streams.notes.write(&self.notes, expression, streams.has_colour, out)?;
        let (refusals, errors) = (self.refusals.finish(), self.errors.finish());
        tell_refusals(refusals.iter().map(|(members, (text, refusal))| (members, text.as_str(), refusal)), streams);
        for (members, error) in errors.iter().take(MAX_KINDS) {
            streams.warning(&Error::new(format!("{}: {}", members.label(), error.cause), &error.remedy));
        }
        if errors.len() > MAX_KINDS {
            streams.warning(&Error::new(
                format!("{} more like these", errors.len() - MAX_KINDS),
                "`table --json` has a line for each",
            ));
        }
        tell_basis(self.why_no_source.as_ref().filter(|_| !is_json), streams);
        Ok(if self.has_gaps { Status::Refused } else { Status::Answered })
    }
}

/// A member's matches as lines.
fn match_lines(Scanned { report, runs, .. }: &Scanned) -> io::Result<Vec<String>> {
    if report.domain.kind == ScanKind::Threads {
        return Ok(runs.iter().map(|run| label(&run.first, report)).collect());
    }
    let (mut text, mut folder) = (Vec::new(), Folder::new(&report.domain));
    runs.iter().try_for_each(|run| folder.add(&mut text, run))?;
    folder.finish(&mut text)?;
    Ok(String::from_utf8_lossy(&text).lines().map(String::from).collect())
}

/// Cuts a member's matches off after so many, and gives how many are left.
fn keep_matches(scanned: &mut Scanned, most: u64) -> u64 {
    let mut left = most;
    scanned.runs.retain_mut(|run| {
        run.count = run.count.min(left);
        left -= run.count;
        run.count > 0
    });
    scanned.report.matches = most - left;
    left
}

/// The values of each expression, each with its place's label.
type Row = Vec<Vec<(String, String)>>;

fn row_of(scans: &[Result<Scanned, ScanError>]) -> Row {
    let column = |scanned: &Result<Scanned, ScanError>| {
        let Ok(Scanned { report, cells, .. }) = scanned else { return Vec::new() };
        let is_about = |cell: &&offsight_analysis::ScanCell| {
            let is_elsewhere = |refusal: &Diagnostic| {
                report.failures.iter().any(|it| it.is_elsewhere && it.diagnostic.code == refusal.code)
            };
            !cell.value.as_ref().is_err_and(|refusal| is_elsewhere(refusal))
        };
        let entry = |cell: &offsight_analysis::ScanCell| {
            let place = match &cell.place {
                ScanPlace::Thread { number, .. } => format!("thread {number}"),
                place => Region::of(place).label(&report.domain),
            };
            (place, cell.value.as_deref().map_or("?".into(), escape))
        };
        cells.iter().filter(is_about).map(entry).collect()
    };
    scans.iter().map(column).collect()
}

fn write_rows(heads: Vec<String>, rows: Vec<Vec<String>>, out: &mut dyn Write) -> io::Result<()> {
    let all: Vec<&Vec<String>> = Some(&heads).filter(|heads| !heads.is_empty()).into_iter().chain(&rows).collect();
    let columns = all.iter().map(|row| row.len()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns).map(|at| widest(all.iter().filter_map(|row| row.get(at)))).collect();
    for row in all {
        let cell = |(at, (text, width)): (usize, (&String, &usize))| {
            if at == 0 { format!("{text:width$}") } else { format!("  {text:>width$}") }
        };
        writeln!(out, "{}", row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end())?;
    }
    Ok(())
}

fn write_table(texts: &[&str], groups: Vec<(Members, (Row, Vec<Scanned>))>, out: &mut dyn Write) -> io::Result<()> {
    let columns = || groups.iter().flat_map(|(_, (row, _))| row);
    let is_by_thread =
        groups.iter().flat_map(|(_, (_, scans))| scans).all(|it| it.report.domain.kind == ScanKind::Threads);
    let first = columns().max_by_key(|column| column.len()).cloned().unwrap_or_default();
    if is_by_thread && first.len() <= 1 {
        let value = |column: &Vec<(String, String)>| column.first().map_or("?".into(), |(_, value)| value.clone());
        if let [_] = texts {
            return groups.iter().try_for_each(|(members, (row, _))| writeln!(out, "{members}: {}", value(&row[0])));
        }
        let heads = [String::new()].into_iter().chain(texts.iter().map(|text| escape(text.trim()))).collect();
        let line = |(members, (row, _)): &(Members, (Row, _))| {
            [format!("{members}:")].into_iter().chain(row.iter().map(value)).collect()
        };
        return write_rows(heads, groups.iter().map(line).collect(), out);
    }
    // One axis of a few places makes a matrix with the members.
    let has_same_places = columns().all(|column| column.iter().zip(&first).all(|(own, its)| own.0 == its.0));
    let width = widest(columns().flatten().flat_map(|(place, value)| [place, value])) + 2;
    if texts.len() == 1 && has_same_places && width.saturating_mul(first.len()) <= WIDTH {
        let heads = [String::new()].into_iter().chain(first.into_iter().map(|(place, _)| place)).collect();
        let line = |(members, (row, _)): &(Members, (Row, _))| {
            [format!("{members}:")].into_iter().chain(row[0].iter().map(|it| it.1.clone())).collect()
        };
        return write_rows(heads, groups.iter().map(line).collect(), out);
    }
    for (members, (_, scans)) in groups {
        writeln!(out, "{}:", members.label())?;
        let mut side_by_side = columns::Columns::default();
        let is_whole = scans.len() == texts.len() && texts.len() > 1;
        if is_whole
            && texts
                .iter()
                .zip(&scans)
                .all(|(text, it)| side_by_side.add(text, &it.report.domain, it.cells.clone()).is_ok())
        {
            side_by_side.write(out)?;
            continue;
        }
        for scanned in scans {
            let mut grid = grid::Grid::new(&scanned.report.domain);
            scanned.cells.into_iter().try_for_each(|cell| grid.add(out, cell))?;
            grid.finish(out)?;
        }
    }
    Ok(())
}

impl ScanCommand {
    /// The place's frame is not used, since the command has its own.
    pub fn answer_for_job(&self, job: &Job, place: &Place, streams: &mut Streams<'_>) -> Outcome {
        let mut scans = Vec::new();
        for line in &self.expressions {
            match self.scan_of(line) {
                Ok(scan) => scans.push(scan),
                Err(_) => line.expression().err().into_iter().for_each(|refusal| streams.refusal(&line.text, &refusal)),
            }
        }
        match (&scans[..], &self.outputs) {
            _ if scans.len() < self.expressions.len() => Ok(Status::Refused),
            ([scan], None) => self.job_matches(job, place, scan, streams),
            (_, None | Some(Outputs { stats: false, npy: None, png: None })) => {
                self.job_values(job, place, scans, streams)
            }
            ([_, _, ..], Some(Outputs { npy: Some(_), .. } | Outputs { png: Some(_), .. })) => {
                Err(Error::new("a file holds the values of one expression", "run `table` once for each").into())
            }
            (_, Some(outputs)) => scans.iter().try_fold(Status::Answered, |status, scan| {
                if scans.len() > 1 && !self.common.json {
                    writeln!(streams.out, "{}:", escape(scan.expression.trim()))?;
                }
                Ok(status.max(self.job_numbers(job, place, scan, outputs, streams)?))
            }),
        }
    }

    fn job_matches(&self, job: &Job, place: &Place, scan: &Scan, streams: &mut Streams<'_>) -> Outcome {
        let (mut tally, mut grouped, mut written) = (Tally::default(), Grouped::default(), Ok(()));
        let (mut left, mut matching) = (scan.limit.unwrap_or(u64::MAX), Vec::new());
        let gathered = job.scan_matches(scan, place, |name, mut scanned| {
            scanned.iter_mut().for_each(|scanned| left = keep_matches(scanned, left));
            let mut write = |scanned: &Scanned| {
                if self.common.json {
                    let mut places = scanned.runs.iter().flat_map(|run| run.places());
                    return places
                        .try_for_each(|it| json::write(streams.out, &json::Of::new(name, json::Place::from(&it))));
                }
                let lines = match_lines(scanned)?;
                grouped.add(name, lines.clone(), || lines);
                matching.push(name.clone());
                Ok(())
            };
            keep_error(
                tally.add(name, &scanned).filter(|it| !it.runs.is_empty()).map_or(Ok(()), &mut write),
                &mut written,
            )?;
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        written?;
        let Gathered { problems, .. } = gathered?;
        for (members, lines) in grouped.finish() {
            lines.iter().try_for_each(|line| writeln!(streams.out, "{}: {line}", members.label()))?;
        }
        if !self.common.json && tally.members > 0 {
            let (count, matching) = (tally.matches, Members::from_iter(matching));
            let whose = if matching.is_empty() { String::new() } else { format!(", in {}", matching.label()) };
            let among = if left == 0 { "the first " } else { "" };
            writeln!(
                streams.out,
                "{count} {} in {among}{}{whose}",
                if count == 1 { "match" } else { "matches" },
                tally.extent()
            )?;
        }
        Ok(tally.conclude(&scan.expression, self.common.json, streams)?.max(tell_problems(&problems, streams)))
    }

    fn job_values(&self, job: &Job, place: &Place, mut scans: Vec<Scan>, streams: &mut Streams<'_>) -> Outcome {
        let limit = self.common.limit.or((!self.common.json).then_some(SHOWN));
        scans.iter_mut().for_each(|scan| scan.limit = limit);
        let texts: Vec<&str> = scans.iter().map(|scan| scan.expression.as_str()).collect();
        let mut tallies: Vec<Tally> = texts.iter().map(|_| Tally::default()).collect();
        let (mut grouped, mut written, mut left) = (Grouped::default(), Ok(()), limit.unwrap_or(u64::MAX));
        let mut is_cut = false;
        let gathered = job.scan_values(&scans, place, |name, mut all| {
            is_cut = left == 0;
            if is_cut {
                return ControlFlow::Break(());
            }
            for scanned in all.iter_mut().flatten().filter(|_| self.common.limit.is_some()) {
                scanned.cells.truncate(left.try_into().unwrap_or(usize::MAX));
                scanned.report.visited = scanned.report.visited.min(left);
            }
            let count = all.iter().flatten().map(|scanned| scanned.cells.len() as u64).max().unwrap_or(0);
            tallies.iter_mut().zip(&all).for_each(|(tally, scanned)| _ = tally.add(name, scanned));
            // Values that fold into an earlier line take no room.
            let mut takes_room = true;
            if self.common.json {
                let mut write = |(text, scanned): (&&str, &Result<Scanned, ScanError>)| {
                    let expr = (texts.len() > 1).then_some(*text);
                    let Ok(scanned) = scanned else {
                        return json::write(
                            streams.out,
                            &json::Of::new(name, json::Unscanned::new(expr, scanned.as_ref().err())),
                        );
                    };
                    scanned.cells.iter().try_for_each(|cell| {
                        let mut line = json::Cell::from(cell);
                        line.expr = expr;
                        json::write(streams.out, &json::Of::new(name, line))
                    })
                };
                keep_error(texts.iter().zip(&all).try_for_each(&mut write), &mut written)?;
            } else {
                let row = row_of(&all);
                let is_new = grouped.add(name, row.clone(), || (row, all.into_iter().flatten().collect()));
                takes_room = is_new || self.common.limit.is_some();
            }
            left = left.saturating_sub(if takes_room { count } else { 0 });
            ControlFlow::Continue(())
        });
        written?;
        let Gathered { problems, .. } = gathered?;
        let is_cut = is_cut || tallies.iter().any(|tally| tally.visited < tally.places);
        let mut status = Status::Answered;
        if let Some((tally, first)) = tallies.iter().find_map(|tally| Some((tally, tally.first.as_ref()?))) {
            if !self.common.json {
                write_table(&texts, grouped.finish(), streams.out)?;
                let of_type = if texts.len() == 1 {
                    format!(", of type {}", escape(&first.domain.type_name))
                } else {
                    String::new()
                };
                let rest =
                    if is_cut { "; not all are shown: see more with --limit, --stats, --npy or --png" } else { "" };
                writeln!(streams.out, "{}{of_type}{rest}", tally.extent())?;
            } else if is_cut && limit.is_none() {
                streams.warning(&Error::new(
                    "only the first 2^20 values of each process are given",
                    "use --npy, or --rank",
                ));
                status = Status::Refused;
            }
        }
        for (tally, text) in tallies.into_iter().zip(texts) {
            status = status.max(tally.conclude(text, self.common.json, streams)?);
        }
        Ok(status.max(tell_problems(&problems, streams)))
    }

    fn job_numbers(
        &self,
        job: &Job,
        place: &Place,
        scan: &Scan,
        outputs: &Outputs,
        streams: &mut Streams<'_>,
    ) -> Outcome {
        let (mut exports, mut tally) = (ScanExports::default(), Tally::default());
        (exports.histogram, exports.npy, exports.png) = (outputs.stats, outputs.npy.clone(), outputs.png.clone());
        let gathered = job.scan_numbers(scan, place, &exports, |name, scanned| _ = tally.add(name, &scanned));
        match gathered.as_ref().ok().and_then(|gathered| gathered.answer.as_ref()) {
            Some(all) if self.common.json => json::write(streams.out, &json::JobReport::from(all))?,
            Some(all) => {
                writeln!(streams.out, "{}, of type {}", tally.extent(), escape(&all.domain.type_name))?;
                let first = |which: usize, place: &ScanPlace| match (&all.firsts[which], place) {
                    (Some(name), ScanPlace::Thread { number, .. }) => format!("{}, thread {number}", name.label()),
                    (Some(name), _) => format!("{}, {}", name.label(), Region::of(place).label(&all.domain)),
                    (None, _) => String::new(),
                };
                if outputs.stats {
                    text::statistics_at(streams.out, &all.statistics, &first)?;
                }
                for path in outputs.npy.iter().chain(&outputs.png) {
                    writeln!(streams.out, "wrote {}", escape(&path.to_string_lossy()))?;
                }
            }
            None => {}
        }
        let status = tally.conclude(&scan.expression, self.common.json, streams)?;
        Ok(status.max(tell_problems(&gathered?.problems, streams)))
    }
}
