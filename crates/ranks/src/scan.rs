//! Scans with the members as one more axis.

use std::ops::ControlFlow;

use offsight_analysis::{
    self as analysis, MAX_PLACES, Naming, Scan, ScanCell, ScanDomain, ScanError, ScanExports, ScanKind, ScanPlace,
    ScanReport, ScanRun, ScanStatistics, Share, ShareRequest, Total,
};
use offsight_workspace::{Basis, Context, Diagnostic, Error, Stop, Variables};
use serde::{Deserialize, Serialize};

use crate::fold::{Alike, ByRank, Fold};
use crate::job::Reach;
use crate::question::{Question, Reply};
use crate::visit::Visited;
use crate::{Gathered, Group, Job, Member, Members, Name, Place, Problem};

/// One member's runs of matches or values are all in memory, so its scan stops after so many.
const MAX_KEPT: usize = 1 << 20;
const MAX_AXES: usize = 64;

/// One member's part of a scan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scanned {
    /// Its places are those of this member. Threads that run only a library's code are not among them.
    pub report: ScanReport,
    /// From [`Job::scan_matches`].
    pub runs: Vec<ScanRun>,
    /// From [`Job::scan_values`].
    pub cells: Vec<ScanCell>,
    /// Why it rests on the binary alone, if it does.
    pub why_no_source: Option<Error>,
    share: Option<Share>,
}

/// What [`Job::scan_numbers`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobStatistics {
    /// Those that have a part in the numbers.
    pub members: Members,
    /// The first one's places.
    pub domain: ScanDomain,
    /// How many places they have together.
    pub places: u64,
    /// Over all of those.
    pub statistics: ScanStatistics,
    /// The members with the first minimum, maximum, NaN and infinity.
    pub firsts: [Option<Name>; 4],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Wanted {
    Matches,
    Values,
    Numbers(ShareRequest),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScanQuestion {
    pub scans: Vec<Scan>,
    pub place: Place,
    pub wanted: Wanted,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Shape {
    report: ScanReport,
    runs: Vec<ScanRun>,
    places: Vec<ScanPlace>,
    why_no_source: Option<Error>,
}

pub(crate) type Outline = Result<Shape, ScanError>;

type Text = Result<String, Box<Diagnostic>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Contents(Vec<(Text, Option<String>)>, Option<Share>);

impl Alike for Outline {}
impl Alike for Contents {}

/// Each process has its code at another address.
fn forget_address(place: &mut ScanPlace) {
    if let ScanPlace::Thread { frame: Some(frame), .. } = place {
        frame.pc = None;
    }
}

pub(crate) fn split(scanned: Result<Scanned, ScanError>) -> (Outline, Contents) {
    let Scanned { mut report, mut runs, cells, why_no_source, share } = match scanned {
        Ok(scanned) => scanned,
        Err(error) => return (Err(error), Contents::default()),
    };
    let (mut places, values): (Vec<_>, _) =
        cells.into_iter().map(|cell| (cell.place, (cell.value, cell.scalar))).unzip();
    let firsts = runs.iter_mut().map(|run| &mut run.first).chain(report.failures.iter_mut().map(|it| &mut it.first));
    firsts.chain(&mut places).for_each(forget_address);
    report.domain.frame.iter_mut().for_each(|frame| frame.pc = None);
    (Ok(Shape { report, runs, places, why_no_source }), Contents(values, share))
}

fn has_place(domain: &ScanDomain, place: &ScanPlace, count: u64) -> bool {
    match (domain.kind, place) {
        (ScanKind::Indices | ScanKind::Elements, ScanPlace::Index(index)) => {
            index.len() == domain.axes.len() && index.last().is_none_or(|last| last.checked_add(count as i64).is_some())
        }
        (ScanKind::Threads, ScanPlace::Thread { number, .. }) => count == 1 && (*number as u64) < MAX_PLACES,
        _ => false,
    }
}

/// Whether a scan can have given this, in a live process. Another node may have sent anything.
fn is_possible(Shape { report, runs, places, .. }: &Shape, Contents(values, share): &Contents) -> bool {
    let domain = &report.domain;
    let total = |counts: &mut dyn Iterator<Item = u64>| counts.fold(0, u64::saturating_add);
    let lengths = domain.axes.iter().filter_map(|axis| axis.range.as_ref());
    let others =
        places.iter().chain(report.failures.iter().map(|it| &it.first)).chain(share.iter().flat_map(Share::places));
    [report.matches, report.visited, domain.count, MAX_PLACES].is_sorted()
        && domain.axes.len() <= MAX_AXES
        && (domain.kind != ScanKind::Threads || domain.axes.is_empty())
        && lengths.into_iter().all(|range| range.start <= range.end && range.end.abs_diff(range.start) <= MAX_PLACES)
        && total(&mut report.failures.iter().map(|failure| failure.count)) <= report.visited
        && total(&mut runs.iter().map(|run| run.count)) <= report.matches
        && runs.iter().all(|run| run.count > 0 && has_place(domain, &run.first, run.count))
        && others.into_iter().all(|place| has_place(domain, place, 1))
        && values.len() == places.len()
        && report.statistics.is_none()
        && share.as_ref().is_none_or(|share| share.is_possible(domain.count))
}

fn join(outline: Option<&Outline>, contents: Option<&Contents>) -> Result<Scanned, ScanError> {
    let damaged = || Error::new("its node's reply makes no sense", "start the same build of offsight on all nodes");
    let shape = outline.ok_or_else(damaged)?.as_ref().map_err(ScanError::clone)?;
    let Contents(values, share) = contents.filter(|contents| is_possible(shape, contents)).ok_or_else(damaged)?.clone();
    let Shape { report, runs, places, why_no_source } = shape.clone();
    let cells = places.into_iter().zip(values).map(|(place, (value, scalar))| ScanCell::new(place, value, scalar));
    Ok(Scanned { report, runs, cells: cells.collect(), why_no_source, share })
}

impl ScanQuestion {
    pub fn read(&self, stop: &Stop) -> Result<Vec<Result<Scanned, ScanError>>, Error> {
        let frame = self.place.thread_in(stop)?;
        let go_on = |kept: usize| if kept < MAX_KEPT { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        let one = |scan: &Scan| {
            let (mut runs, mut cells, mut share, mut scan) = (Vec::new(), Vec::new(), None, scan.clone());
            scan.skips_library_threads = true;
            if let Wanted::Values = self.wanted {
                scan.limit = Some(scan.limit.unwrap_or(u64::MAX).min(MAX_KEPT as u64));
            }
            let mut is_cut = false;
            let report = Context::enter(&frame, &Variables::new(), |context| match self.wanted {
                Wanted::Matches => analysis::scan_matches(context, &scan, |_, found| {
                    runs.extend_from_slice(found);
                    is_cut = go_on(runs.len()).is_break();
                    go_on(runs.len())
                }),
                Wanted::Values => analysis::scan_values(context, &scan, |_, cell| {
                    cells.push(cell);
                    ControlFlow::Continue(())
                }),
                Wanted::Numbers(request) => analysis::scan_share(context, &scan, request).map(|(report, own)| {
                    share = Some(own);
                    report
                }),
            })?;
            if is_cut {
                let cause = format!("it has more than {MAX_KEPT} separate matches");
                return Err(Error::new(cause, "give --limit, or scan this one alone with --rank").into());
            }
            let why_no_source = (report.basis == Basis::Binary).then(|| frame.why_no_source()).flatten();
            Ok(Scanned { report, runs, cells, why_no_source, share })
        };
        Ok(self.scans.iter().map(one).collect())
    }
}

type Each<'a> = &'a mut dyn FnMut(&Name, Vec<Result<Scanned, ScanError>>) -> ControlFlow<()>;

impl Job {
    /// The problems are those of whole nodes, and the warnings.
    fn scan(&self, question: ScanQuestion, each: Each<'_>) -> Result<Gathered<()>, Error> {
        let count = question.scans.len();
        let failed = |error: &Error| vec![Err(ScanError::from(error.clone())); count];
        let nodes = match &*self.reach {
            Reach::Remote(nodes, _) => nodes,
            Reach::Local(local) => {
                let mut reply = Reply::default();
                let take = |member: &Member, visited: Visited<_>| match visited {
                    Ok((scans, warnings)) => {
                        warnings.into_iter().for_each(|warning| reply.warnings.add(&member.name, warning));
                        each(&member.name, scans)
                    }
                    Err(error) => each(&member.name, failed(&error)),
                };
                local.visit(self.asked(local)?, &self.canceller, |_, stop, _| question.read(stop), take);
                return self.canceller.proceed().map(|()| Gathered { answer: (), problems: reply.take_problems() });
            }
        };
        let Gathered { answer: mut reply, mut problems } = nodes.ask(&Question::Scan(question), self)?;
        let failures = ByRank::new(std::mem::take(&mut reply.failures));
        problems.extend(reply.take_problems());
        reply.scans.resize_with(count, <(Fold<_>, Fold<_>)>::default);
        let scans: Vec<_> = reply.scans.into_iter().map(|(a, b)| (ByRank::new(a), ByRank::new(b))).collect();
        let all =
            Members::union(failures.groups.iter().map(|group: &Group<_>| &group.members).chain([&reply.answered]));
        for rank in all.ranks() {
            let joined =
                || scans.iter().map(|(outlines, contents)| join(outlines.get(rank), contents.get(rank))).collect();
            if each(&Name::Rank(rank), failures.get(rank).map_or_else(joined, failed)).is_break() {
                break;
            }
            self.canceller.proceed()?;
        }
        Ok(Gathered { answer: (), problems })
    }

    /// Finds where a condition holds. `each` gets the members in order, also those that cannot be opened.
    ///
    /// The scan's limit holds for each member. The place's frame is not used, since the scan has its own.
    pub fn scan_matches(
        &self,
        scan: &Scan,
        place: &Place,
        mut each: impl FnMut(&Name, Result<Scanned, ScanError>) -> ControlFlow<()>,
    ) -> Result<Gathered<()>, Error> {
        let question = ScanQuestion { scans: vec![scan.clone()], place: place.clone(), wanted: Wanted::Matches };
        self.scan(question, &mut |name, scans| scans.into_iter().try_for_each(|scanned| each(name, scanned)))
    }

    /// Shows values, as [`Job::scan_matches`] finds matches. A member is opened once for all the scans, and each of
    /// those stops after 2^20 places.
    pub fn scan_values(
        &self,
        scans: &[Scan],
        place: &Place,
        mut each: impl FnMut(&Name, Vec<Result<Scanned, ScanError>>) -> ControlFlow<()>,
    ) -> Result<Gathered<()>, Error> {
        self.scan(ScanQuestion { scans: scans.into(), place: place.clone(), wanted: Wanted::Values }, &mut each)
    }

    /// Sums up a number over all places of all members, and writes files that have the members as their first axis.
    ///
    /// `each` is told how each member's part went. The answer is `None` if no member has a number.
    pub fn scan_numbers(
        &self,
        scan: &Scan,
        place: &Place,
        exports: &ScanExports,
        mut each: impl FnMut(&Name, Result<Scanned, ScanError>),
    ) -> Result<Gathered<Option<JobStatistics>>, Error> {
        let question = |request| ScanQuestion {
            scans: vec![scan.clone()],
            place: place.clone(),
            wanted: Wanted::Numbers(request),
        };
        let (mut total, mut members, mut places) = (Total::new(exports), Members::default(), 0_u64);
        let mut lacking = None;
        let Gathered { problems, .. } = self.scan(question(total.request()), &mut |name, scans| {
            for mut scanned in scans {
                if let Ok(Scanned { report, share, .. }) = &mut scanned {
                    if share.take().is_some_and(|share| total.add(name, report, share)) {
                        members.push(name.clone());
                        places = places.saturating_add(report.domain.count);
                    } else {
                        let cause = format!("the value is a `{}` here, and not in the others", report.domain.type_name);
                        scanned = Err(Error::new(cause, "convert it, as in 'double(x)'").into());
                    }
                }
                lacking = lacking.take().or(scanned.is_err().then(|| name.clone()));
                each(name, scanned);
            }
            ControlFlow::Continue(())
        })?;
        let members = members.sorted();
        if let Some(request) = total.second_request() {
            self.scan(question(request), &mut |name, scans| {
                let shares = scans.iter().flatten().filter_map(|scanned| scanned.share.as_ref());
                shares.filter(|_| members.contains(name)).for_each(|share| total.add_bars(share));
                ControlFlow::Continue(())
            })?;
        }
        let Some((statistics, domain)) = total.statistics().zip(total.domain.clone()).filter(|(all, _)| all.count > 0)
        else {
            return Ok(Gathered { answer: None, problems });
        };
        self.check_rows(exports, &members, lacking, &problems)?;
        let axis = if members.others().is_empty() { "rank" } else { "process" };
        let number = &|name: &Name| name.rank().map(u64::from);
        total.export(&Naming { title: &scan.expression, axis, label: &Name::to_string, number }, &|it| {
            self.is_input(it)
        })?;
        Ok(Gathered {
            answer: Some(JobStatistics { members, domain, places, statistics, firsts: total.firsts }),
            problems,
        })
    }

    /// In an array, a row's number must be its rank.
    fn check_rows(
        &self,
        exports: &ScanExports,
        rows: &Members,
        lacking: Option<Name>,
        problems: &[Problem],
    ) -> Result<(), Error> {
        let Some(path) = &exports.npy else { return Ok(()) };
        let gap = Members::below(rows.last_rank().unwrap_or(0)).without(rows).first().filter(|_| self.only.is_none());
        let why = match (lacking.or(gap), problems.iter().find(|problem| !problem.is_warning)) {
            (Some(name), _) => format!("{} has no values", name.label()),
            (None, Some(problem)) => problem.named().cause,
            (None, None) => return Ok(()),
        };
        let cause = format!("cannot write `{}`: an array cannot mark a row that is missing, and {why}", path.display());
        Err(Error::new(cause, "use --png, --stats or --json, or export one process with --rank"))
    }
}
