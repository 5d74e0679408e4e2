//! The cause of a whole job's trouble, and its words.

use std::time::{Duration, SystemTime};

use offsight_analysis::{Cause, signal_name};

use super::calls::place;
use super::graph::Ranks;
use super::look::{Ending, Standing};
use super::{Fate, JobExplanation};
use crate::fold::ByRank;
use crate::visit::Pause;
use crate::{Job, Members, Name};

const MAX_CALLS: usize = 20;
const MAX_GROUPS: usize = 6;
const MAX_LINKS: usize = 12;
/// What a launcher ends the other ranks with: SIGINT, SIGQUIT, SIGABRT, SIGKILL or SIGTERM.
const LAUNCHERS_SIGNALS: [u32; 5] = [2, 3, 6, 9, 15];
/// A core's date is the end of its dump, so that of a rank which the launcher has killed may be older by this much.
const CLOSE: Duration = Duration::from_millis(500);

fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The words for one member, or those for several.
fn either<'a>(members: &Members, one: &'a str, several: &'a str) -> &'a str {
    if members.len() == 1 { one } else { several }
}

fn ranks_among(members: &Members) -> Members {
    members.without(&Members::default())
}

fn date(job: &Job, rank: u32) -> Option<SystemTime> {
    if job.is_live() { None } else { job.member(&Name::Rank(rank)).ok()?.dumped }
}

/// The killed ranks whose cores are older than that of the one that crashed. `None` if a date is not known.
fn killed_before(answer: &JobExplanation, job: &Job, lead: &Name) -> Option<Members> {
    let (crash, mut earlier) = (date(job, lead.rank()?)?, Vec::new());
    for fate in answer.fates.iter().filter(|fate| !fate.has_crashed) {
        let Some(signal) = fate.signal else { continue };
        let margin = if LAUNCHERS_SIGNALS.contains(&signal) { CLOSE } else { Duration::ZERO };
        for rank in fate.members.ranks() {
            if crash.duration_since(date(job, rank)?).is_ok_and(|age| age > margin) {
                earlier.push(rank);
            }
        }
    }
    Some(earlier.into_iter().collect())
}

/// A rank that crashes inside MPI has most likely just lost its peer. Among the others, the oldest core is first.
pub(super) fn first_crash(job: &Job, standings: &ByRank<Standing>) -> Option<Name> {
    let crashed = standings.groups.iter().filter(|group| group.value.ending == Ending::Crashed);
    let candidates = crashed.flat_map(|group| group.members.ranks().map(|rank| (!group.value.sites.is_empty(), rank)));
    candidates.min_by_key(|(is_in_mpi, rank)| (*is_in_mpi, date(job, *rank), *rank)).map(|it| Name::Rank(it.1))
}

fn arrows(ranks: &[u32]) -> String {
    let mut links: Vec<String> = ranks.iter().take(MAX_LINKS).map(u32::to_string).collect();
    if let Some(last) = ranks.last().filter(|_| ranks.len() > MAX_LINKS) {
        links.splice(MAX_LINKS - 2.., ["…".into(), last.to_string()]);
    }
    links.join(" → ")
}

fn first_line(fate: &Fate) -> &str {
    fate.summary.lines().next().unwrap_or_default()
}

/// The ranks that a signal from outside has ended, for each signal.
fn killed(answer: &JobExplanation) -> Vec<(Members, String)> {
    let victims = || answer.fates.iter().filter(|fate| !fate.has_crashed);
    let signals: std::collections::BTreeSet<u32> = victims().filter_map(|fate| fate.signal).collect();
    let of = |signal| {
        let members = Members::union(victims().filter(|fate| fate.signal == Some(signal)).map(|fate| &fate.members));
        Some((ranks_among(&members), signal_name(signal))).filter(|(members, _)| !members.is_empty())
    };
    signals.into_iter().filter_map(of).take(MAX_GROUPS).collect()
}

/// A rank that goes on is in its call only by chance.
fn call_lines(answer: &JobExplanation) -> Vec<String> {
    let mut waiting = answer.calls.iter().filter(|group| !group.members.without(&answer.moving).is_empty());
    let mut lines: Vec<String> = waiting.by_ref().take(MAX_CALLS).map(|group| group.sentence.clone()).collect();
    if let more @ 1.. = waiting.count() {
        lines.push(format!("… and {}, which --json lists", counted(more, "more group")));
    }
    lines
}

/// Where the ranks are that have neither crashed nor called MPI.
fn outside_lines(answer: &JobExplanation) -> Vec<String> {
    let inside = Members::union(answer.calls.iter().map(|group| &group.members));
    let mut places: Vec<(Members, String)> = Vec::new();
    for fate in answer.fates.iter().filter(|fate| !fate.has_crashed) {
        let (members, words) = (fate.members.without(&inside), fate.frame.as_ref().map(place).unwrap_or_default());
        match places.iter_mut().take(64).find(|(_, known)| *known == words) {
            _ if members.is_empty() => {}
            Some((known, _)) => *known = Members::union([known, &members]),
            None => places.push((members, words)),
        }
    }
    let last = answer.chain.last().map(|rank| Name::Rank(*rank));
    places.sort_by_key(|(members, _)| {
        (!last.as_ref().is_some_and(|it| members.contains(it)), members.len(), members.first())
    });
    let line = |(members, words): &(Members, String)| {
        let comma = if words.is_empty() { "" } else { ", but " };
        format!("{} {} not in MPI{comma}{words}", members.label(), either(members, "is", "are"))
    };
    let more = (places.len() > MAX_GROUPS).then(|| "… `offsight threads` shows where the others are".to_string());
    places.iter().take(MAX_GROUPS).map(line).chain(more).collect()
}

fn crash(answer: &mut JobExplanation, job: &Job, lead: &Name, is_whole: bool) {
    let Some(own) = answer.fates.iter().find(|fate| fate.members.contains(lead)) else { return };
    let (cause, frame, summary) = match &answer.explanation {
        Some(it) => (it.cause, &it.frame, &it.summary),
        None => (own.cause, &own.frame, &own.summary),
    };
    let crashed = || answer.fates.iter().filter(|fate| fate.has_crashed);
    let is_alone = ranks_among(&Members::union(crashed().map(|fate| &fate.members))).len() == 1;
    let killed = killed(answer);
    let earlier = killed_before(answer, job, lead);
    let is_first = is_alone && is_whole && !killed.is_empty() && earlier.as_ref().is_some_and(Members::is_empty);
    let verb = match (cause, is_first) {
        (Cause::Deadlock, _) => "hangs",
        (_, true) => "crashed first",
        (_, false) => "crashed",
    };
    let mut notes = Vec::new();
    let others = crashed().map(|fate| (fate.members.without(&[lead.clone()].into_iter().collect()), fate));
    for (members, fate) in others.filter(|(members, _)| !members.is_empty()).take(MAX_GROUPS) {
        notes.push(match fate.members.contains(lead) {
            true => format!("{} had the same kind of fault at the same place", members.label()),
            false => format!("{} had another fault: {}", members.label(), first_line(fate)),
        });
    }
    if !is_alone && cause != Cause::Deadlock {
        notes.push(format!(
            "{} is shown because a fault outside MPI comes first, and then the oldest core",
            lead.label()
        ));
    }
    notes.extend(killed.iter().map(|(members, signal)| {
        format!(
            "{} {} killed by {signal}, with no fault of {} own",
            members.label(),
            either(members, "was", "were"),
            either(members, "its", "their")
        )
    }));
    if let Some(earlier) = earlier.filter(|earlier| !earlier.is_empty()) {
        let words = either(&earlier, "has an older core", "have older cores");
        notes.push(format!("{} {words} than {}, and may have ended first", earlier.label(), lead.label()));
    }
    notes.extend(call_lines(answer).into_iter().chain(outside_lines(answer)));
    (answer.cause, answer.frame, answer.summary) =
        (Some(cause), frame.clone(), format!("{} {verb}: {summary}", lead.label()));
    answer.notes = notes;
}

fn hang(answer: &mut JobExplanation, ranks: &Ranks<'_>, first_stuck: Option<u32>, is_partial: bool) {
    let set = |wanted: &dyn Fn(&super::PendingGroup) -> bool| {
        Members::union(answer.calls.iter().filter(|it| wanted(it)).map(|it| &it.members))
    };
    let (stuck, waiting) = (set(&|group| group.is_stuck), set(&|_| true).without(&answer.moving));
    let is_held_up = !is_partial && !set(&|group| !group.absent.is_empty()).without(&answer.moving).is_empty();
    let (killed, count) = (killed(answer), ranks.all().count());
    let (cause, headline) = if !stuck.is_empty() {
        (Cause::Deadlock, format!("deadlock: {} can never go on", counted(stuck.len(), "rank")))
    } else if waiting.is_empty() && !answer.moving.is_empty() {
        (Cause::None, format!("no hang: {} {} on", answer.moving.label(), either(&answer.moving, "goes", "go")))
    } else if let Some((_, signal)) = killed.first() {
        (Cause::Signal, format!("no rank that is here has crashed: {signal} ended the job"))
    } else if is_held_up {
        (Cause::Barrier, "not all ranks have reached a collective".into())
    } else if waiting.is_empty() {
        (Cause::None, format!("no fault in {}, and no call of MPI", counted(count, "rank")))
    } else {
        (
            Cause::None,
            format!(
                "no fault, and no cycle of waits is certain: {} of {} in MPI",
                waiting.len(),
                counted(count, "rank")
            ),
        )
    };
    let unread = ranks.size.and_then(|size| (size as usize).checked_sub(count)).filter(|it| *it > 0 && !is_partial);
    let mut lines = vec![headline + &unread.map_or(String::new(), |unread| format!(" ({unread} more not read)"))];
    lines.extend(call_lines(answer).into_iter().chain(outside_lines(answer)));
    let held = ranks.standings.groups.iter().filter(|group| group.value.pause == Some(Pause::Held));
    let held = Members::union(held.map(|group| &group.members));
    let pauses = [
        (ranks.suspended.without(&held), "stopped by a signal, and may go on after `kill -CONT`"),
        (held, "held by offsight, and may go on once all ranks are selected"),
    ];
    for (who, words) in pauses.iter().filter(|(who, _)| !who.is_empty()) {
        lines.push(format!("{} {} {words}", who.label(), either(who, "is", "are")));
    }
    if let Some(first) = answer.cycle.first() {
        let length =
            if answer.cycle.len() > MAX_LINKS { format!(" ({} ranks)", answer.cycle.len()) } else { String::new() };
        lines.push(format!("cycle of waits: {} → {first}{length}", arrows(&answer.cycle)));
    } else if let Some(last) = answer.chain.last().filter(|_| !is_partial) {
        let end = match ranks.standings.get(*last) {
            None => ", which is not among those that were read",
            Some(_) if answer.moving.contains(&Name::Rank(*last)) => ", which goes on",
            Some(_) if ranks.suspended.contains(&Name::Rank(*last)) => ", which is stopped",
            Some(standing) if standing.sites.is_empty() => ", which is not in MPI",
            Some(standing) if standing.may_call => ", where another thread may yet call MPI",
            Some(_) => "",
        };
        lines.push(format!("chain of waits: {}{end}", arrows(&answer.chain)));
    }
    let lead = answer
        .cycle
        .first()
        .or(answer.chain.last())
        .copied()
        .or(first_stuck)
        .filter(|rank| ranks.standings.get(*rank).is_some());
    answer.frame = lead
        .and_then(|rank| ranks.standings.get(rank))
        .and_then(|it| it.sites.first().map(|it| it.frame.clone()).or(it.frame.clone()));
    (answer.cause, answer.lead, answer.summary) = (Some(cause), lead.map(Name::Rank), lines.join("\n"));
    answer.notes.extend(killed.iter().map(|(members, signal)| format!("{signal} ended {}", members.label())));
    if !answer.moving.is_empty() && !waiting.is_empty() {
        answer.notes.push(format!("{} went on while the job was read", answer.moving.label()));
    }
}

fn unrelated(answer: &mut JobExplanation) {
    let first = answer.fates.first().map(|fate| fate.cause);
    answer.cause = first.filter(|first| answer.fates.iter().all(|fate| fate.cause == *first));
    let (count, groups) = (answer.fates.iter().map(|fate| fate.members.len()).sum::<usize>(), answer.fates.len());
    let processes = if count == 1 { "1 process".into() } else { format!("{count} processes") };
    answer.summary = format!("{processes} in {} by cause and stack", counted(groups, "group"));
}

/// `is_whole` says that every rank of the job was read.
pub(super) fn conclude(
    answer: &mut JobExplanation,
    job: &Job,
    ranks: &Ranks<'_>,
    first_stuck: Option<u32>,
    is_whole: bool,
) {
    match answer.lead.clone() {
        Some(lead) => crash(answer, job, &lead, is_whole),
        None if ranks.all().next().is_some() => hang(answer, ranks, first_stuck, job.only.is_some()),
        None => unrelated(answer),
    }
}
