//! Whether a step can finish while the other threads are held.

use std::fmt;

use offsight_eval::CallSite;
use rustc_hash::FxHashSet;

use super::sites::{Site, Sites};
use super::stacks::is_openmp_library;
use super::teams::teams;
use super::{Absentees, BarrierKind};
use offsight_workspace::{Context, FrameInfo};

/// How many of the functions that a line leads to are searched for a barrier.
const MAX_CALLEES: usize = 64;

/// Why a step of one thread alone may never finish.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepWarning {
    /// What the barrier is there for.
    pub kind: BarrierKind,
    /// Its function and line.
    pub place: Option<FrameInfo>,
    /// The thread is in the barrier already. Otherwise the current line can reach it.
    pub is_waiting: bool,
    /// The threads of its team that have not arrived. A region that is about to start has none yet.
    pub missing: Vec<Absentees>,
}

impl fmt::Display for StepWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = if self.is_waiting { "this thread waits at" } else { "this line can reach" };
        write!(f, "{subject} {}", self.kind)?;
        self.place.as_ref().map_or(Ok(()), |place| write!(f, " in {place}"))?;
        // A debugger has thread numbers of its own.
        let members = self.missing.iter().flat_map(|absent| &absent.party.threads);
        let missing: Vec<String> = members.map(|member| format!("LWP {}", member.id)).collect();
        let who = if missing.is_empty() { "the team's other threads".into() } else { missing.join(", ") };
        write!(f, ", which waits for {who}; a step cannot pass it while scheduler locking holds them, so first ")?;
        write!(f, "`set scheduler-locking off`")
    }
}

impl Sites<'_> {
    /// The first barrier among these calls, or else in the functions that they lead to.
    fn barrier_among(&self, mut calls: Vec<CallSite>, counts: impl Fn(&Site) -> bool) -> Option<Site> {
        let (mut next, mut seen) = (0, FxHashSet::default());
        while let Some(call) = calls.get(next).copied() {
            next += 1;
            if let Some(site) = self.barrier(&call).filter(&counts) {
                return Some(site);
            }
            let is_programs = |address: u64| {
                let module = self.context.process.module_at(address).map(|(_, loaded)| loaded.image.file_name());
                module.is_some_and(|name| !is_openmp_library(&name) && !offsight_image::is_runtime_library(&name))
            };
            let callee =
                (seen.len() < MAX_CALLEES && self.entry(&call).is_none()).then(|| self.callee(&call)).flatten();
            if let Some((_, callee)) = callee.filter(|(address, _)| is_programs(*address) && seen.insert(*address)) {
                calls.extend(&callee.calls);
            }
        }
        None
    }
}

/// The calls that the current frame can make before it leaves its line.
fn calls_on_line(context: &Context<'_>, sites: &Sites<'_>) -> Option<Vec<CallSite>> {
    let (pc, own) = (context.frame.pc()?, context.frame.line()?);
    let routine = sites.routine(pc.wrapping_sub((context.frame.number() > 0).into()))?;
    let stays = |address| context.process.frames_at_address(address).any(|it| it.line().is_none_or(|at| at == own));
    Some(routine.calls_ahead(pc, stays))
}

pub fn barrier_ahead(context: &Context<'_>) -> Option<StepWarning> {
    let thread = context.frame.thread().map(|index| index + 1).filter(|_| !context.stop.is_gpu())?;
    let is_linked = context.target().modules().iter().any(|module| is_openmp_library(&module.image.file_name()));
    let (sites, teams) = (Sites::new(context), teams(context));
    if teams.is_empty() && !is_linked {
        return None;
    }
    // A thread that leads an inner team is listed in the outer one too, with a number other than 0 or none.
    let memberships =
        teams.iter().filter_map(|team| Some((team, team.members.iter().find(|it| it.id.thread == thread)?)));
    let membership = memberships.min_by_key(|(team, member)| (member.id.number != Some(0), team.size));
    let has_company = membership.is_some_and(|(team, _)| team.size.unwrap_or(team.members.len()) > 1);
    // A region inside a team has one thread, unless nesting is turned on.
    let counts = |site: &Site| (site.kind == BarrierKind::Region) != has_company;
    let waiting = membership.and_then(|(_, member)| member.site().cloned()).filter(|_| has_company);
    let is_waiting = waiting.is_some();
    let site = waiting.or_else(|| sites.barrier_among(calls_on_line(context, &sites)?, counts))?;
    let mut missing = Vec::new();
    if let Some((team, member)) = membership.filter(|_| has_company) {
        missing = team.absent_from(&site, Some(thread));
        let is_complete = missing.is_empty() && team.size == Some(team.members.len());
        if is_complete && (!team.is_llvm || member.id.number == Some(0)) {
            return None;
        }
    }
    Some(StepWarning { kind: site.kind, place: site.place, is_waiting, missing })
}
