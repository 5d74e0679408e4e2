//! The ranks by their pending calls, and the sentence for each group.

use offsight_workspace::FrameInfo;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::graph::{Graph, Ranks};
use super::look::Site;
use crate::fold::{Alike, Digest, Fold, digest};
use crate::mpi::{Needs, Wait};
use crate::stacks::likeness;
use crate::{Communicator, Direction, Members, Name, Operation, Peer, Tag};

/// If a call has more groups than this, peers are counted from each rank's own.
const FEW: usize = 16;
const MAX_NAMED: usize = 4;

/// Ranks that are in one MPI call, at one line and with the same arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PendingGroup {
    /// Who they are.
    pub members: Members,
    /// Such as `MPI_Recv`.
    pub function: String,
    /// The first one's innermost frame of the program's own.
    pub frame: FrameInfo,
    /// What the call is about, or for a wait the requests that may not be complete.
    pub operations: Vec<Operation>,
    /// How many more requests there are, that could not be followed to their calls.
    pub unknown_requests: u32,
    /// In a collective, the ranks that are not in it. Some may have left one that need not wait for all, such as
    /// `MPI_Gather`.
    pub absent: Members,
    /// They can never go on.
    pub is_stuck: bool,
    /// The same for people, in one line. It is not escaped.
    pub sentence: String,
}

#[derive(Serialize)]
struct Shifted<'a> {
    wait: Wait,
    is_stuck: bool,
    #[serde(skip)]
    site: &'a Site,
}

impl Alike for Shifted<'_> {}

/// As in `in main at m.cpp:16`.
pub(super) fn place(frame: &FrameInfo) -> String {
    let mut short = frame.clone();
    (short.file, short.is_inlined) = (frame.file.as_ref().and_then(|file| file.file_name()).map(Into::into), false);
    format!("in {short}")
}

fn peer_words(peer: Peer, size: u32) -> String {
    match peer {
        Peer::Rank(rank) => format!("rank {rank}"),
        Peer::Any => "any rank (MPI_ANY_SOURCE)".into(),
        Peer::Within(rank) => format!("member {rank} of the communicator"),
        Peer::Offset(by) => {
            format!("its own rank {} {} (modulo {size})", if by < 0 { '-' } else { '+' }, by.unsigned_abs())
        }
    }
}

/// As in ` from rank 3 with tag 17 on MPI_COMM_WORLD`.
fn operation_words(operation: &Operation, size: u32) -> String {
    let mut words = String::new();
    if let Some(peer) = operation.peer {
        let joint = match operation.direction {
            Direction::Send => "to",
            Direction::Receive => "from",
            Direction::Collective => "with the root at",
        };
        words += &format!(" {joint} {}", peer_words(peer, size));
    }
    match operation.tag {
        Some(Tag::Number(tag)) => words += &format!(" with tag {tag}"),
        Some(Tag::Any) => words += " with any tag (MPI_ANY_TAG)",
        None => {}
    }
    match &operation.communicator {
        Some(Communicator::World) => words += " on MPI_COMM_WORLD",
        Some(Communicator::Other { name, members }) => {
            words += &name.as_ref().map_or(" on a communicator".into(), |name| format!(" on `{name}`"));
            words += &members.as_ref().map_or(String::new(), |members| format!(" of {}", members.label()));
        }
        None => {}
    }
    words
}

/// All but who it is, as in `in MPI_Recv from rank 3 with tag 17 on MPI_COMM_WORLD, in main at m.cpp:16`.
pub(super) fn call_words(site: &Site, wait: &Wait, absent: &Members, size: u32) -> String {
    let is_of_requests = site.function.starts_with("MPI_Wait") || site.function.starts_with("MPI_Sendrecv");
    let mut words = format!("in {}", site.function);
    if is_of_requests {
        let one = |it: &Operation| {
            format!(
                "a {}{}",
                if it.direction == Direction::Send { "send" } else { "receive" },
                operation_words(it, size)
            )
        };
        let mut parts: Vec<String> = wait.operations.iter().take(MAX_NAMED).map(one).collect();
        parts
            .extend((wait.operations.len() > MAX_NAMED).then(|| format!("{} more", wait.operations.len() - MAX_NAMED)));
        match wait.unknown {
            0 => {}
            1 => parts.push("a request that cannot be followed to its call".into()),
            count => parts.push(format!("{count} requests that cannot be followed to their calls")),
        }
        if !parts.is_empty() {
            words += &format!(" for {}", parts.join(if wait.needs == Needs::All { ", and " } else { ", or " }));
        }
    } else if let Some(operation) = wait.operations.first() {
        words += &operation_words(operation, size);
    }
    if !absent.is_empty() {
        words += &format!(" {} {}", if wait.needs == Needs::All { "for" } else { "without" }, absent.label());
    }
    format!("{words}, {}", place(&site.frame))
}

pub(super) fn verb(wait: &Wait, count: usize) -> &'static str {
    [["waits", "wait"], ["is", "are"]][usize::from(wait.needs == Needs::Nothing)][usize::from(count > 1)]
}

/// The same wait, with each peer as its distance from `rank`.
fn shifted(wait: &Wait, rank: u32, size: u32) -> Wait {
    let mut wait = wait.clone();
    for operation in wait.operations.iter_mut().filter(|it| it.direction != Direction::Collective) {
        if let Some(Peer::Rank(peer)) = operation.peer.filter(|peer| matches!(peer, Peer::Rank(it) if *it < size)) {
            let ahead = ((peer + size - rank) % size).cast_signed();
            operation.peer =
                Some(Peer::Offset(if ahead > size.cast_signed() / 2 { ahead - size.cast_signed() } else { ahead }));
        }
    }
    wait
}

/// The smallest groups first.
pub(super) fn groups<'a>(ranks: &Ranks<'a>, graph: &Graph<'a>) -> Vec<PendingGroup> {
    // Ranks that share their entries in both tables are alike without a look at those.
    let mut alike: FxHashMap<(Option<usize>, Option<usize>, bool), Members> = FxHashMap::default();
    for rank in ranks.all() {
        let key = (ranks.standings.index(rank), ranks.waits.index(rank), graph.is_stuck(rank));
        alike.entry(key).or_default().push(Name::Rank(rank));
    }
    let mut keys: FxHashMap<*const Site, Digest> = FxHashMap::default();
    let mut by_site: FxHashMap<Digest, Vec<(Members, &Site, &Wait, bool)>> = FxHashMap::default();
    for ((.., is_stuck), members) in alike {
        let members = members.sorted();
        for (site, wait) in members.ranks().take(1).flat_map(|rank| ranks.calls(rank)) {
            let key = *keys.entry(site).or_insert_with(|| digest(&(&site.function, likeness(&site.frame))));
            by_site.entry(key).or_default().push((members.clone(), site, wait, is_stuck));
        }
    }
    let mut groups = Vec::new();
    for all in by_site.into_values() {
        let mut fold = Fold::default();
        if all.len() > FEW {
            for (members, site, wait, is_stuck) in &all {
                let one = |rank| Shifted { wait: shifted(wait, rank, graph.size()), is_stuck: *is_stuck, site };
                members.ranks().for_each(|rank| fold.add(&Name::Rank(rank), one(rank)));
            }
        }
        if all.len() <= FEW || fold.len() > all.len() / 2 {
            fold = Fold::default();
            for (members, site, wait, is_stuck) in all {
                fold.add_group(crate::Group { members, value: Shifted { wait: wait.clone(), is_stuck, site } });
            }
        }
        for crate::Group { members, value: Shifted { wait, is_stuck, site } } in fold.into_groups() {
            let absent = graph.awaited(site, &wait);
            let sentence = format!(
                "{} {} {}",
                members.label(),
                verb(&wait, members.len()),
                call_words(site, &wait, &absent, graph.size())
            );
            let (function, frame, unknown_requests) = (site.function.clone(), site.frame.clone(), wait.unknown);
            groups.push(PendingGroup {
                members,
                function,
                frame,
                operations: wait.operations,
                unknown_requests,
                absent,
                is_stuck,
                sentence,
            });
        }
    }
    groups.sort_by(|a, b| {
        let key = |it: &PendingGroup| (!it.is_stuck, it.members.len(), it.members.first());
        key(a).cmp(&key(b)).then_with(|| a.sentence.cmp(&b.sentence))
    });
    groups
}
