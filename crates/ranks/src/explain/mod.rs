//! What happened to a job: who crashed first, or who waits for whom.

mod calls;
mod graph;
mod look;
mod verdict;
pub(crate) mod watch;

use offsight_analysis::{Cause, Explanation};
use offsight_session::{Explain, Session};
use offsight_workspace::{Error, FrameInfo};

pub use self::calls::PendingGroup;
use self::graph::{Graph, Ranks};
use self::look::{Ending, Site};
pub(crate) use self::look::{Look, Standing, Waits};
use crate::fold::ByRank;
use crate::question::Question;
use crate::{Gathered, Job, Members, Name, Problem, mpi};

/// Members that have the same cause and the same stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fate {
    /// Who they are.
    pub members: Members,
    /// What stopped them.
    pub cause: Cause,
    /// It was their own fault, and no signal from outside.
    pub has_crashed: bool,
    /// The signal that ended them.
    pub signal: Option<u32>,
    /// The first one's, as in [`Explanation::summary`].
    pub summary: String,
    /// The first one's innermost frame of the program's own.
    pub frame: Option<FrameInfo>,
    /// The first one's, as in [`StackGroup::frames`](crate::StackGroup::frames).
    pub stack: Vec<FrameInfo>,
}

/// What happened to a job. Its texts are not escaped, and what does not apply or is not certain is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobExplanation {
    /// Unrelated cores have none, unless all have the same.
    pub cause: Option<Cause>,
    /// The first sentences for people.
    pub summary: String,
    /// The rank that crashed first, or in a hang the one to look at.
    pub lead: Option<Name>,
    /// That one's innermost frame of the program's own.
    pub frame: Option<FrameInfo>,
    /// That one's own explanation, if it has crashed and is on this machine.
    pub explanation: Option<Explanation>,
    /// All members. Those that have crashed come first, and among them the largest groups.
    pub fates: Vec<Fate>,
    /// The ranks that are in a call of MPI. Those that are stuck come first, and among them the smallest groups.
    pub calls: Vec<PendingGroup>,
    /// In a deadlock, ranks of which each waits for the next, and the last for the first, if that is certain.
    pub cycle: Vec<u32>,
    /// Without a deadlock, the longest line of ranks of which each waits for the next.
    pub chain: Vec<u32>,
    /// Live ranks that were seen to leave their calls.
    pub moving: Members,
    /// More sentences.
    pub notes: Vec<String>,
}

/// Adds a note to a single process's explanation for each thread that is in a call of MPI.
pub fn add_pending_calls(session: &Session, explanation: &mut Explanation) {
    for call in offsight_session::enter(session, mpi::pending_calls).0 {
        let site = Site { function: call.function, frame: call.frame };
        let words = calls::call_words(&site, &call.wait, &Members::default(), 0);
        explanation.notes.push(format!("thread {} {} {words}", call.thread + 1, calls::verb(&call.wait, 1)));
    }
}

fn suspended_among(standings: &ByRank<Standing>) -> Members {
    Members::union(standings.groups.iter().filter(|group| group.value.pause.is_some()).map(|group| &group.members))
}

impl Job {
    /// The ranks are read one after another, so their waits make a cycle only if each is still in its call afterwards.
    ///
    /// Gives those that are not, and those that are paused by then.
    fn changed_since(
        &self,
        marks: &ByRank<u64>,
        waits: &ByRank<Waits>,
        problems: &mut Vec<Problem>,
    ) -> Result<(Members, Members), Error> {
        let waiting = Members::union(marks.groups.iter().map(|group| &group.members));
        let again = Job { enough: Some(waiting.clone()), ..self.clone() }.ask(&Question::Look { watches: false })?;
        let is_new = |problem: &Problem| {
            !problem.is_warning && !waiting.without(&again.answer.answered).is_empty() && !problems.contains(problem)
        };
        let new: Vec<Problem> = again.problems.iter().filter(|problem| is_new(problem)).cloned().collect();
        problems.extend(new);
        let (later_marks, later_waits) = (ByRank::new(again.answer.marks), ByRank::new(again.answer.waits));
        let is_same = |rank: &u32| {
            let both = waits.get(*rank).zip(later_waits.get(*rank));
            marks.get(*rank) == later_marks.get(*rank) && both.is_some_and(|(first, later)| first.may_be(later))
        };
        Ok((
            waiting.ranks().filter(|rank| !is_same(rank)).collect(),
            suspended_among(&ByRank::new(again.answer.standings)),
        ))
    }

    /// Tells the rank that crashed first from those that were killed after it, or says who waits for whom.
    ///
    /// Cores that are no ranks of one job are grouped by cause and stack. Live ranks that wait are read twice, a fifth of
    /// a second apart.
    pub fn explain(&self) -> Result<Gathered<JobExplanation>, Error> {
        let Gathered { answer: reply, mut problems } = self.ask(&Question::Look { watches: true })?;
        let (standings, waits, marks) =
            (ByRank::new(reply.standings), ByRank::new(reply.waits), ByRank::new(reply.marks));
        let (mut moving, is_steady) = (reply.moving, !marks.groups.is_empty());
        let mut suspended = suspended_among(&standings);
        if is_steady {
            let (changed, later) = self.changed_since(&marks, &waits, &mut problems)?;
            (moving, suspended) = (Members::union([&moving, &changed]), Members::union([&suspended, &later]));
        }
        let size = reply.job.and_then(|job| job.size);
        let ranks =
            Ranks { size, standings: &standings, waits: &waits, moving: &moving, suspended: &suspended, is_steady };
        let graph = Graph::new(&ranks);
        let fate = |group: &crate::Group<Standing>| {
            let Standing { cause, ending, signal, summary, frame, stack, .. } = group.value.clone();
            let (has_crashed, signal) = (ending == Ending::Crashed, signal.filter(|_| ending != Ending::Stopped));
            Fate { members: group.members.clone(), cause, has_crashed, signal, summary, frame, stack }
        };
        let mut fates: Vec<Fate> = standings.groups.iter().map(fate).collect();
        fates.sort_by_key(|fate| (!fate.has_crashed, std::cmp::Reverse(fate.members.len())));
        let (calls, cycle) = (calls::groups(&ranks, &graph), graph.cycle());
        let stuck = graph.first_stuck();
        let chain = if stuck.is_none() { graph.chain() } else { Vec::new() };
        let mut answer =
            JobExplanation { fates, calls, cycle, chain, moving: moving.clone(), ..JobExplanation::default() };
        if let Some(first) = verdict::first_crash(self, &standings) {
            answer.explanation = self.with_stop(&first, |stop| stop.explain());
            answer.lead = Some(first);
        }
        self.canceller.proceed()?;
        let is_whole =
            problems.iter().all(|problem| problem.is_warning) && ranks.all().count() == graph.size() as usize;
        verdict::conclude(&mut answer, self, &ranks, stuck, is_whole);
        Ok(Gathered { answer, problems })
    }
}
