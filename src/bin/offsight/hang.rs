//! Barriers, in `threads`.

use std::io::{self, Write};

use offsight::{Absentees, Barrier, Party, ThreadInfo};
use serde_json::{Value, json};

use crate::threads::{range_json, write_ranges};
use crate::{json, output};

/// How many of the team are in neither list.
fn unseen(barrier: &Barrier) -> usize {
    let seen: usize = barrier.waiting.count + barrier.missing.iter().map(|absent| absent.party.count).sum::<usize>();
    barrier.team_size.unwrap_or(0).saturating_sub(seen)
}

fn write_barrier(barrier: &Barrier, out: &mut dyn Write) -> io::Result<()> {
    let count = barrier.waiting.count;
    let who = match (barrier.grid, barrier.team_size) {
        (Some(_), _) => output::count(count, "lane"),
        (None, Some(size)) => format!("{count} of a team's {size} threads"),
        (None, None) => output::count(count, "thread"),
    };
    let place = barrier.place.as_ref().map_or(String::new(), |place| format!(" in {place}"));
    writeln!(out, "\n{who} wait{} at {}{place}", if count == 1 { "s" } else { "" }, barrier.kind)?;
    writeln!(out, "  waiting: {}", barrier.waiting)?;
    write_ranges(&barrier.waiting.lanes, "    ", out)?;
    for absent in &barrier.missing {
        writeln!(out, "  not arrived: {absent}")?;
        write_ranges(&absent.party.lanes, "    ", out)?;
    }
    if let count @ 1.. = unseen(barrier) {
        writeln!(out, "  not found: {}, which may have exited or started inner teams", output::count(count, "thread"))?;
    }
    barrier.notes.iter().try_for_each(|note| writeln!(out, "  note: {note}"))
}

pub fn write(barriers: &[Barrier], out: &mut dyn Write) -> io::Result<()> {
    barriers.iter().try_for_each(|barrier| write_barrier(barrier, out))
}

fn party_json(party: &Party) -> Value {
    let threads = party
        .threads
        .iter()
        .map(|member| json!({ "number": member.thread, "id": member.id, "team_number": member.number }));
    let ranges: Value = party.lanes.iter().map(range_json).collect();
    json!({ "count": party.count, "threads": threads.collect::<Value>(), "ranges": ranges })
}

fn absentees_json(absent: &Absentees) -> Value {
    let mut object = party_json(&absent.party);
    object["frame"] = json!(absent.place.as_ref().map(|place| json::frame(place, None)));
    object["calling"] = json!(absent.calling);
    object["other_barrier"] = json!(absent.other_barrier.map(|kind| kind.name()));
    object
}

fn barrier_json(barrier: &Barrier) -> Value {
    let place = barrier.place.as_ref();
    json!({
        "kind": barrier.kind.name(), "inserted": barrier.kind.is_inserted(),
        "function": place.and_then(|place| place.function.as_ref()),
        "file": place.and_then(|place| place.file.as_ref()).map(|file| file.to_string_lossy()),
        "line": place.and_then(|place| place.line),
        "team_size": barrier.team_size, "grid": barrier.grid, "waiting": party_json(&barrier.waiting),
        "missing": barrier.missing.iter().map(absentees_json).collect::<Value>(), "notes": barrier.notes,
    })
}

pub fn json(barriers: &[Barrier]) -> Value {
    barriers.iter().map(barrier_json).collect()
}

/// The barriers at which any of these threads wait.
pub fn json_of(barriers: &[Barrier], threads: &[ThreadInfo]) -> Value {
    let is_among = |number| threads.iter().any(|thread| thread.number == number);
    let own = barriers.iter().filter(|barrier| barrier.waiting.threads.iter().any(|member| is_among(member.thread)));
    own.map(barrier_json).collect()
}
