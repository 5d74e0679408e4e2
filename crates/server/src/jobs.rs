//! The requests that go to all ranks of a job at once.

use std::ops::ControlFlow;

use offsight_analysis::{Scan, ScanError, ScanExports};
use offsight_ranks::{self as ranks, Gathered, Job, Members, Name, Problem, Scanned};
use offsight_report::json;
use offsight_workspace::{Error, Rest};
use serde_json::{Value, json};

use super::fault::{Fault, Reply};
use super::stacks::Page;
use super::{Place, Server};

/// A job, or the view of one rank on another node, with the place to look for in each rank.
pub struct Whole {
    job: Job,
    place: ranks::Place,
}

fn problems(problems: &[Problem]) -> Value {
    json!(json::list::<_, json::JobProblem>(problems))
}

impl Server {
    /// `None` if the request is for one process that can be opened here.
    pub fn whole_job(&mut self, place: &Place) -> Result<Option<Whole>, Fault> {
        let Some(open) = self.targets.job(place.target)? else { return Ok(None) };
        let job = match place.member().unwrap_or(open.chosen) {
            Some(name) if open.job.is_remote() => open.job.only(&name),
            Some(_) => return Ok(None),
            None => open.job,
        };
        let canceller = job.canceller();
        canceller.reset();
        self.client.on_cancel(move || canceller.cancel());
        self.client.proceed()?;
        Ok(Some(Whole { job, place: place.in_job(open.place) }))
    }

    pub fn ask(&mut self, whole: &Whole, question: impl FnOnce(&Whole) -> Result<Value, Error>) -> Reply {
        let outcome = question(whole);
        self.client.proceed()?;
        Ok(outcome?)
    }
}

/// What `offsight/open` and `offsight/select` say of a job that has no thread and frame selected.
pub fn current(job: &Job, chosen: Option<&Name>) -> Result<Value, Error> {
    let all: Members = job.members()?.iter().map(|member| member.name.clone()).collect();
    let mut current = json!(json::Members::from(&all));
    (current["count"], current["rank"]) = (json!(all.len()), json!(chosen.and_then(Name::rank)));
    Ok(current)
}

pub fn members(server: &mut Server, page: &Page, place: &Place) -> Reply {
    let none = || Error::new("only a job has ranks", "open a folder or a list as `core`, or give `job` or `slurm`");
    let job = server.targets.job(place.target)?.ok_or_else(none)?.job;
    let (all, range) = (job.members()?, page.range());
    let member = |it: &ranks::Member| {
        let core = it.core.as_ref().map(|core| core.to_string_lossy());
        json!(json::Of::new(&it.name, json!({ "pid": it.pid, "core": core, "node": it.node })))
    };
    let members: Value = all.iter().skip(range.start as usize).take(range.count()).map(member).collect();
    Ok(json!({ "total": all.len(), "members": members }))
}

impl Whole {
    pub fn threads(&self) -> Result<Value, Error> {
        let Gathered { answer, problems: own, .. } = self.job.stacks(false)?;
        Ok(json!({ "groups": json::list::<_, json::StackGroup>(&answer), "problems": problems(&own) }))
    }

    pub fn explain(&self) -> Result<Value, Error> {
        let (gathered, mut text) = (self.job.explain()?, Vec::new());
        let mut answer = json!(json::JobExplanation::from(&gathered));
        // Nothing fails to write to memory.
        offsight_report::job::write_whole_explanation(&gathered, &mut text).ok();
        answer["text"] = json!(String::from_utf8_lossy(&text));
        Ok(answer)
    }

    pub fn evaluate(&self, expression: &str) -> Result<Value, Error> {
        let gathered = self.job.evaluate(&[expression], &self.place)?;
        let groups = || gathered.answer.values.iter().flatten();
        let group = |(group, rest): (&ranks::Group<_>, &Rest)| {
            let mut own = json!(json::Evaluation::new(expression, &group.value, 0));
            if *rest == Rest::Unread {
                own["partial"] = json!(true);
            }
            json!(json::Members::from(&group.members))
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(name, it)| own[name] = it.clone());
            own
        };
        let is_ok = gathered.is_whole() && groups().all(|group| group.value.is_ok());
        let values: Value = groups().zip(gathered.answer.rests.iter().flatten()).map(group).collect();
        Ok(json!({ "expr": expression, "ok": is_ok, "values": values, "problems": problems(&gathered.problems) }))
    }

    /// `field` is `matches` or `cells`. The scan's limit holds for the whole list.
    pub fn scan(&self, scan: &Scan, field: &str, wants_statistics: bool) -> Result<Value, Error> {
        let (mut scan, mut list, mut refusals) = (scan.clone(), Vec::new(), Vec::new());
        scan.frame = scan.frame.or(self.place.frame.clone());
        let limit = scan.limit.unwrap_or(u64::MAX).try_into().unwrap_or(usize::MAX);
        let (mut failed, mut is_cut) = (0_u64, false);
        let mut take = |name: &Name, scanned: Result<Scanned, ScanError>| {
            let scanned = scanned.inspect_err(|error| {
                refusals.extend(
                    (refusals.len() < limit)
                        .then(|| json!(json::Of::new(name, json::Unscanned::new(None, Some(error))))),
                )
            });
            for Scanned { report, runs, cells, .. } in scanned.iter() {
                let matches = runs
                    .iter()
                    .flat_map(|run| run.places())
                    .map(|it| json!(json::Of::new(name, json::Place::from(&it))));
                let mut own =
                    matches.chain(cells.iter().map(|cell| json!(json::Of::new(name, json::Cell::from(cell)))));
                list.extend(own.by_ref().take(limit - list.len()));
                failed = failed.saturating_add(report.failed());
                is_cut |= own.next().is_some() || report.visited < report.domain.count;
            }
            if is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let (mut report, mut exports) = (Value::Null, ScanExports::default());
        let own = if wants_statistics {
            (exports.histogram, scan.limit) = (true, None);
            let gathered =
                self.job.scan_numbers(&scan, &self.place, &exports, |name, scanned| _ = take(name, scanned))?;
            report = json!(gathered.answer.as_ref().map(json::JobReport::from));
            gathered.problems
        } else if field == "matches" {
            self.job.scan_matches(&scan, &self.place, take)?.problems
        } else {
            let each = |name: &Name, all: Vec<_>| all.into_iter().try_for_each(|scanned| take(name, scanned));
            self.job.scan_values(std::slice::from_ref(&scan), &self.place, each)?.problems
        };
        Ok(json!({
            "expr": scan.expression, "ok": refusals.is_empty(), field: list, "more": is_cut, "failed": failed,
            "report": report, "refusals": refusals, "problems": problems(&own),
        }))
    }
}
