//! Runs a prepared scan on all cores, and keeps count of what it finds.

use std::num::NonZero;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use offsight_eval::{Evaluator, StackFrame};
use offsight_resolver::{self as resolver, Database, Outcome, Plan, Type};
use offsight_sweep::{Collect, Findings, Pace, Question, Serve, Sweep, Tile, in_order};

use super::prepare::is_about_scope;
use super::ranges::Space;
use super::text::ScanText;
use super::threads::ThreadSet;
use super::{ScanDomain, ScanError, ScanFailure, ScanPlace, ScanReport, ScanRun};
use offsight_workspace::{Context, Diagnostic, Via};

/// For fewer places, starting threads takes longer than it saves.
const MIN_SHARED: u64 = 4096;

#[allow(clippy::large_enum_variant)]
pub enum Places {
    Indices { frame: Arc<StackFrame>, question: Question, space: Space },
    Threads(ThreadSet),
}

pub struct Job {
    pub domain: ScanDomain,
    pub source: ScanText,
    pub wanted: Collect,
    pub places: Places,
    pub ty: Type,
    pub via: resolver::Via,
    pub basis: offsight_workspace::Basis,
    pub notes: Vec<Diagnostic>,
    pub is_brief: bool,
    /// The last axis holds the two parts of a `std::complex`.
    pub is_complex: bool,
}

/// The places that one worker takes at a time.
enum Portion {
    /// Each with the number of places before it.
    Tiles(Vec<Tile>, Vec<u64>),
    Members(Range<usize>),
}

/// Neighbouring places, and what they gave.
pub struct Stretch<'a> {
    pub findings: Findings,
    /// How many places come before it.
    pub start: u64,
    portion: Portion,
    job: &'a Job,
}

impl Stretch<'_> {
    /// The longest run from a place on, of at most `most` places.
    fn run_at(&self, at: u64, most: u64) -> ScanRun {
        match (&self.portion, &self.job.places) {
            (Portion::Members(members), Places::Threads(threads)) => threads.run_at(members.start + at as usize, most),
            (Portion::Tiles(tiles, starts), _) => {
                let which = starts.partition_point(|start| *start <= at) - 1;
                let (Tile { ranges, places }, mut index) = (&tiles[which], Vec::new());
                let place = places.start + at - starts[which];
                Tile::index_of(ranges, place, &mut index);
                let in_row = ranges.last().zip(index.last()).map_or(1, |(range, last)| range.end.abs_diff(*last));
                ScanRun { first: ScanPlace::Index(index), count: most.min(in_row).min(places.end - place) }
            }
            (Portion::Members(_), Places::Indices { .. }) => unreachable!("only threads are split into members"),
        }
    }

    pub fn place(&self, at: u64) -> ScanPlace {
        self.run_at(at, 1).first
    }

    pub fn runs(&self, mut places: Range<u64>) -> impl Iterator<Item = ScanRun> {
        std::iter::from_fn(move || {
            let run = (!places.is_empty()).then(|| self.run_at(places.start, places.end - places.start))?;
            places.start += run.count;
            Some(run)
        })
    }

    /// Cuts the stretch off after this many matches or values. Returns how many it has left.
    fn keep(&mut self, most: u64) -> u64 {
        if self.job.wanted != Collect::Matches {
            self.findings.truncate(most);
            return self.findings.count;
        }
        let mut kept = 0;
        for Range { start, end } in &self.findings.matches {
            if end - start >= most - kept {
                self.findings.truncate(start + (most - kept));
                return most;
            }
            kept += end - start;
        }
        kept
    }
}

/// The places that have a value, each with its number.
pub fn valued(findings: &Findings) -> impl Iterator<Item = (u64, u128)> {
    let starts = std::iter::once(0).chain(findings.failures.iter().map(|(places, _)| places.end));
    let ends = findings.failures.iter().map(|(places, _)| places.start).chain([findings.count]);
    starts.zip(ends).flat_map(|(start, end)| (start..end).zip(findings.numbers[start as usize..].iter().copied()))
}

impl Job {
    /// `plans` are all that it runs, and there is at least one.
    pub fn new(
        domain: ScanDomain,
        source: ScanText,
        wanted: Collect,
        places: Places,
        plans: &[&Plan],
        is_brief: bool,
    ) -> Job {
        let mut notes: Vec<Diagnostic> = Vec::new();
        let missing = plans.iter().flat_map(|plan| &plan.missing).filter(|_| !is_brief);
        for note in missing.map(|missing| *missing.diagnostic()).map(|note| source.note(note)) {
            if !notes.iter().any(|known| known.message == note.message) {
                notes.push(note);
            }
        }
        let via = plans.iter().map(|plan| plan.via).max().unwrap_or(resolver::Via::Builtin);
        Job {
            domain,
            source,
            wanted,
            places,
            ty: plans[0].ty,
            via,
            basis: offsight_workspace::Basis::Source,
            notes,
            is_brief,
            is_complex: false,
        }
    }

    /// Refuses an array that reaches beyond the program's memory. Its size is most likely garbage.
    pub fn check_last_element(&self, context: &Context<'_>) -> Result<(), ScanError> {
        let Places::Indices { frame, question, space } = &self.places else { return Ok(()) };
        let last: Vec<i64> = self.domain.axes.iter().filter_map(|axis| Some(axis.range.as_ref()?.end - 1)).collect();
        let unmapped = question.clone().unmapped_at(&Evaluator::new(context.db, context.process, frame), &last);
        unmapped.map_or(Ok(()), |mut refusal| {
            refusal.message =
                format!("the last of this array's {} elements is missing: {}", space.count, refusal.message);
            Err(self.source.error(context, refusal))
        })
    }

    /// `limit` counts matches if those are wanted, and else places.
    pub fn run(
        &self,
        context: &Context<'_>,
        limit: Option<u64>,
        mut take: impl FnMut(&Stretch<'_>) -> ControlFlow<()>,
    ) -> Result<ScanReport, ScanError> {
        let via = Via::from(self.via);
        let (domain, notes, (visited, matches, failures, statistics)) =
            (self.domain.clone(), self.notes.clone(), Default::default());
        let mut report = ScanReport { domain, visited, matches, failures, notes, via, basis: self.basis, statistics };
        let task = context.process.monitor.start("scanning", Some(self.domain.count));
        let mut left = limit.unwrap_or(u64::MAX);
        self.spread(context, |portion, findings| {
            let mut stretch = Stretch { findings, start: report.visited, portion, job: self };
            if left == 0 {
                stretch.findings.truncate(0);
            }
            let kept = stretch.keep(left);
            left -= kept;
            report.matches += if self.wanted == Collect::Matches { kept } else { 0 };
            self.count_in(context, &mut report, &stretch);
            task.report(report.visited);
            take(&stretch)?;
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(report)
    }

    fn count_in(&self, context: &Context<'_>, report: &mut ScanReport, stretch: &Stretch<'_>) {
        let Findings { count, failures, causes, notes, .. } = &stretch.findings;
        let is_alike = |a: &Diagnostic, b: &Diagnostic| (a.code, &a.span) == (b.code, &b.span);
        report.visited += count;
        let mut groups = vec![None; causes.len()];
        for (places, cause) in failures {
            let group = *groups[*cause].get_or_insert_with(|| {
                let diagnostic = *self.source.refusal(context, causes[*cause].clone().into());
                report.failures.iter().position(|known| is_alike(&known.diagnostic, &diagnostic)).unwrap_or_else(|| {
                    let is_elsewhere = matches!(self.places, Places::Threads(_)) && is_about_scope(&causes[*cause]);
                    report.failures.push(ScanFailure {
                        count: 0,
                        first: stretch.place(places.start),
                        diagnostic,
                        is_elsewhere,
                    });
                    report.failures.len() - 1
                })
            });
            report.failures[group].count += places.end - places.start;
        }
        let wanted = notes.iter().filter(|(_, note)| !self.is_brief || !note.code.names_missing_function());
        for note in wanted.map(|(_, note)| self.source.note(note.clone())) {
            if !report.notes.iter().any(|known| is_alike(known, &note)) {
                report.notes.push(note);
            }
        }
    }

    /// A database for each worker. A debugger that serves the program answers one read at a time.
    fn workers(&self, context: &Context<'_>) -> Vec<Database> {
        let is_long = self.domain.count >= MIN_SHARED || self.via >= resolver::Via::Call && self.domain.count > 64;
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        vec![context.db.clone(); if is_long && !context.is_hosted() { cores() } else { 1 }]
    }

    fn spread(
        &self,
        context: &Context<'_>,
        mut take: impl FnMut(Portion, Findings) -> ControlFlow<()>,
    ) -> Result<(), ScanError> {
        let (process, wanted) = (&**context.process, self.wanted);
        // The findings of one portion take a few megabytes at most.
        let pace = Pace::up_to(match wanted {
            Collect::Matches => 1 << 20,
            Collect::Numbers => 1 << 16,
            Collect::Texts => 1 << 9,
        });
        let mut take = |portion, findings: Outcome<Findings>| match findings {
            Ok(findings) => take(portion, findings).map_break(Ok),
            Err(cancelled) => ControlFlow::Break(Err(self.source.error(context, cancelled))),
        };
        let mut failure = None;
        let flow = match &self.places {
            Places::Indices { frame, question, space } => {
                let mut walk = space.walk(context, Evaluator::new(context.db, process, frame));
                let next = |places| {
                    let tiles = failure.is_none().then(|| walk.tiles(places))?;
                    let tiles = tiles.map_err(|error| failure = Some(error)).ok().filter(|tiles| !tiles.is_empty())?;
                    let after = |start: &mut u64, tile: &Tile| {
                        Some(std::mem::replace(start, *start + tile.places.end - tile.places.start))
                    };
                    let starts = tiles.iter().scan(0, after).collect();
                    Some((tiles, starts))
                };
                let work = |db: &Database, serve: Serve<'_, (Vec<Tile>, Vec<u64>), _>| {
                    let mut sweep = Sweep::new(Evaluator::new(db, process, frame), question, wanted);
                    serve(&mut |(tiles, _)| sweep.run(tiles));
                };
                in_order(self.workers(context), pace, next, work, |(tiles, starts), findings| {
                    take(Portion::Tiles(tiles, starts), findings)
                })
            }
            Places::Threads(threads) => {
                let mut rest = 0..self.domain.count as usize;
                let next = |places: u64| {
                    let members = rest.start..rest.end.min(rest.start + places as usize);
                    rest.start = members.end;
                    Some(members).filter(|members| !members.is_empty())
                };
                let work = |db: &Database, serve: Serve<'_, Range<usize>, _>| {
                    serve(&mut |members| threads.ask(db, process, members.clone(), wanted));
                };
                in_order(self.workers(context), pace, next, work, |members, findings| {
                    take(Portion::Members(members), findings)
                })
            }
        };
        flow.break_value().unwrap_or_else(|| failure.map_or(Ok(()), Err))
    }
}
