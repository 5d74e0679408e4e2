//! Barriers, in `threads`.

use std::io::{self, Write};

use offsight_analysis::Barrier;
use offsight_workspace::ThreadInfo;

use crate::threads::write_ranges;
use crate::{json, text};

/// How many of the team are in neither list.
fn unseen(barrier: &Barrier) -> usize {
    let seen: usize = barrier.waiting.count + barrier.missing.iter().map(|absent| absent.party.count).sum::<usize>();
    barrier.team_size.unwrap_or(0).saturating_sub(seen)
}

fn write_barrier(barrier: &Barrier, out: &mut dyn Write) -> io::Result<()> {
    let count = barrier.waiting.count;
    let who = match (barrier.grid, barrier.team_size) {
        (Some(_), _) => text::count(count, "lane"),
        (None, Some(size)) => format!("{count} of a team's {size} threads"),
        (None, None) => text::count(count, "thread"),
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
        writeln!(out, "  not found: {}, which may have exited or started inner teams", text::count(count, "thread"))?;
    }
    barrier.notes.iter().try_for_each(|note| writeln!(out, "  note: {note}"))
}

pub fn write(barriers: &[Barrier], out: &mut dyn Write) -> io::Result<()> {
    barriers.iter().try_for_each(|barrier| write_barrier(barrier, out))
}

/// The barriers at which any of these threads wait.
pub fn json_of<'a>(barriers: &'a [Barrier], threads: &[ThreadInfo]) -> Vec<json::Barrier<'a>> {
    let is_among = |number| threads.iter().any(|thread| thread.number == number);
    let own = barriers.iter().filter(|barrier| barrier.waiting.threads.iter().any(|member| is_among(member.thread)));
    json::list(own)
}
