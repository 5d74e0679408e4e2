//! Who waits for whom.
//!
//! Each rank is a gate that opens once enough of its inputs have: all of a barrier's absentees, or any one sender of a
//! wildcard. A rank that is not known to wait is open from the start. So those that stay shut can never go on.

use rustc_hash::{FxHashMap, FxHashSet};

use super::look::{Ending, Site, Standing, Waits};
use crate::fold::ByRank;
use crate::mpi::{Needs, Wait};
use crate::{Communicator, Direction, Members, Name, Operation, Peer, Tag};

/// Beyond so many inputs in all, a wait counts as unknown.
const MAX_INPUTS: usize = 1 << 25;
const NOBODY: u32 = u32::MAX;

pub(super) struct Ranks<'a> {
    /// That of the job, if its launcher said so.
    pub size: Option<u32>,
    pub standings: &'a ByRank<Standing>,
    pub waits: &'a ByRank<Waits>,
    pub moving: &'a Members,
    /// They are paused, so they do not take the messages that have arrived.
    pub suspended: &'a Members,
    /// Each of the others was found in the same call twice.
    pub is_steady: bool,
}

/// The function, the root and the members, where `None` is the world.
type Collective<'a> = (&'a str, Option<Peer>, Option<&'a Members>);

#[derive(Clone, Copy, Default)]
struct Gate {
    /// Among the graph's inputs.
    start: u32,
    count: u32,
    lacking: u32,
    /// The input that opened it, if the gate is sure to wait for that one.
    opener: u32,
    needs_all: bool,
    /// How many of the first inputs it is sure to wait for. Any of the others may be done already.
    sure: u32,
}

pub(super) struct Graph<'a> {
    ranks: &'a Ranks<'a>,
    /// The ranks come first, and then a gate that is always open.
    gates: Vec<Gate>,
    inputs: Vec<u32>,
    size: u32,
    /// The job's ranks of which nothing is known.
    unread: Members,
    /// Who is in each collective, and who is in a function with a communicator that is not known.
    present: FxHashMap<Collective<'a>, Members>,
    unsure: FxHashMap<&'a str, Members>,
    collectives: FxHashMap<Collective<'a>, u32>,
    wildcards: FxHashMap<Option<&'a Members>, u32>,
    /// Operations whose other end is there, by rank and by their numbers among the rank's.
    matched: FxHashSet<(u32, usize)>,
    /// In the order in which they opened.
    opened: Vec<u32>,
}

impl<'a> Ranks<'a> {
    pub fn calls(&self, rank: u32) -> impl Iterator<Item = (&'a Site, &'a Wait)> + use<'a> {
        let both = self.standings.get(rank).zip(self.waits.get(rank));
        both.into_iter().flat_map(|(standing, waits)| standing.sites.iter().zip(&waits.0))
    }

    fn operations(&self, rank: u32) -> impl Iterator<Item = (&'a Wait, &'a Operation)> + use<'a> {
        self.calls(rank).flat_map(|(_, wait)| wait.operations.iter().map(move |operation| (wait, operation)))
    }

    pub fn all(&self) -> impl Iterator<Item = u32> {
        self.standings.groups.iter().flat_map(|group| group.members.ranks())
    }
}

/// `Some(None)` is the world.
fn members_of(operation: &Operation) -> Option<Option<&Members>> {
    match operation.communicator.as_ref()? {
        Communicator::World => Some(None),
        Communicator::Other { members, .. } => members.as_ref().map(Some),
    }
}

fn collective<'a>(site: &'a Site, operation: &'a Operation) -> Option<Collective<'a>> {
    let lacks_root = operation.peer.is_none() && crate::mpi::has_root(&site.function);
    Some((site.function.as_str(), operation.peer, members_of(operation)?)).filter(|_| !lacks_root)
}

fn may_match(sender: u32, send: &Operation, receive: &Operation) -> bool {
    let tags = send.tag.zip(receive.tag).is_none_or(|(sent, wanted)| wanted == Tag::Any || sent == wanted);
    let communicators = send.communicator.as_ref().zip(receive.communicator.as_ref()).is_none_or(|(a, b)| a.may_be(b));
    let is_from_other = matches!(receive.peer, Some(Peer::Rank(rank)) if rank != sender);
    receive.direction == Direction::Receive && !is_from_other && tags && communicators
}

impl<'a> Graph<'a> {
    pub fn new(ranks: &'a Ranks<'a>) -> Graph<'a> {
        let end =
            ranks.standings.groups.iter().filter_map(|group| group.members.last_rank()).max().map_or(0, |it| it + 1);
        let size = ranks.size.unwrap_or(0).max(end);
        let (inputs, present, unsure, collectives, wildcards, matched, opened) = Default::default();
        let gates = vec![Gate { opener: NOBODY, ..Gate::default() }; size as usize + 1];
        let unread = Members::below(size).without(&Members::union(ranks.standings.groups.iter().map(|it| &it.members)));
        let mut graph =
            Graph { ranks, gates, inputs, size, unread, present, unsure, collectives, wildcards, matched, opened };
        ranks.all().for_each(|rank| graph.survey(rank));
        graph.present.values_mut().chain(graph.unsure.values_mut()).for_each(|set| *set = std::mem::take(set).sorted());
        ranks.all().for_each(|rank| graph.connect(rank));
        graph.open();
        graph
    }

    fn survey(&mut self, rank: u32) {
        let ranks = self.ranks;
        for (site, wait) in ranks.calls(rank) {
            for operation in wait.operations.iter().filter(|it| it.direction == Direction::Collective) {
                match collective(site, operation) {
                    Some(key) => self.present.entry(key).or_default().push(Name::Rank(rank)),
                    None => self.unsure.entry(&site.function).or_default().push(Name::Rank(rank)),
                }
            }
        }
        for (own, (wait, send)) in
            ranks.operations(rank).enumerate().filter(|(_, it)| it.1.direction == Direction::Send)
        {
            let Some(Peer::Rank(peer)) = send.peer else { continue };
            for (its, (other, receive)) in
                ranks.operations(peer).enumerate().filter(|(_, it)| may_match(rank, send, it.1))
            {
                // If a small message has not gone by the second look, one of the two ends is an earlier one's.
                let is_stale =
                    ranks.is_steady && send.is_small && (wait.needs == Needs::Some || other.needs == Needs::Some);
                if !is_stale || receive.peer.is_none() {
                    self.matched.extend([(rank, own), (peer, its)]);
                }
            }
        }
    }

    fn set(&mut self, gate: u32, inputs: impl IntoIterator<Item = u32>, needs_all: bool) -> u32 {
        let start = self.inputs.len();
        self.inputs.extend(inputs);
        let count = (self.inputs.len() - start) as u32;
        let lacking = if needs_all { count } else { count.min(1) };
        let needs_all = needs_all || count == 1;
        self.gates[gate as usize] =
            Gate { start: start as u32, count, lacking, opener: NOBODY, needs_all, sure: count };
        gate
    }

    fn gate(&mut self, inputs: Vec<u32>, needs_all: bool) -> u32 {
        if let [only] = inputs[..] {
            return only;
        }
        self.gates.push(Gate::default());
        self.set(self.gates.len() as u32 - 1, inputs, needs_all)
    }

    /// A gate for a wait that needs all of these, of which it is not known which are done, but for the `done` ones.
    fn unsure_gate(&mut self, mut inputs: Vec<u32>, done: Vec<u32>) -> u32 {
        inputs.dedup();
        let sure = u32::from(inputs.len() == 1);
        inputs.extend(done);
        let (first_new, gate) = (self.gates.len(), self.gate(inputs, false));
        self.gates[first_new..].iter_mut().for_each(|new| new.sure = sure);
        gate
    }

    fn gate_over(&mut self, set: &Members, needs: Needs) -> u32 {
        if self.inputs.len() + set.len() > MAX_INPUTS {
            return self.size;
        }
        let inputs = set.ranks().map(|rank| rank.min(self.size)).collect();
        if needs == Needs::Some { self.unsure_gate(inputs, Vec::new()) } else { self.gate(inputs, needs == Needs::All) }
    }

    /// The ranks that a collective is sure not to have, and whether there are more that it may lack.
    fn absentees(&self, key: &Collective<'_>) -> (Members, bool) {
        let none = Members::default();
        let others = key.2.unwrap_or(&Members::below(self.size)).without(self.present.get(key).unwrap_or(&none));
        let absent = others.without(self.unsure.get(key.0).unwrap_or(&none)).without(&self.unread);
        let has_more = absent != others || key.2.is_none() && self.ranks.size.is_none();
        (absent, has_more)
    }

    fn gate_of(&mut self, site: &'a Site, wait: &Wait, operation: &'a Operation) -> u32 {
        let open = self.size;
        match (operation.direction, operation.peer) {
            (Direction::Collective, _) => {
                let Some(key) = collective(site, operation) else { return open };
                if !self.collectives.contains_key(&key) {
                    let ((absent, has_more), needs_all) = (self.absentees(&key), wait.needs == Needs::All);
                    let gate = if has_more && !needs_all { open } else { self.gate_over(&absent, wait.needs) };
                    self.collectives.insert(key, gate);
                }
                self.collectives[&key]
            }
            (_, Some(Peer::Rank(peer))) => peer.min(open),
            // A sender that is not known is still one of the communicator's, or of the job's.
            (Direction::Receive, _) => {
                let members = members_of(operation).flatten();
                if !self.wildcards.contains_key(&members) {
                    let world = self.ranks.size.map(Members::below);
                    let gate = members.or(world.as_ref()).map_or(open, |senders| self.gate_over(senders, Needs::Any));
                    self.wildcards.insert(members, gate);
                }
                self.wildcards[&members]
            }
            _ => open,
        }
    }

    fn connect(&mut self, rank: u32) {
        let Some(standing) = self.ranks.standings.get(rank) else { return };
        let may_go_on = [self.ranks.moving, self.ranks.suspended].iter().any(|set| set.contains(&Name::Rank(rank)));
        if may_go_on || standing.may_call || standing.ending == Ending::Crashed {
            return;
        }
        let (mut threads, mut number) = (Vec::new(), 0);
        for (site, wait) in self.ranks.calls(rank) {
            let (mut inputs, mut sent, mut receives) = (Vec::new(), Vec::new(), 0);
            for operation in &wait.operations {
                let is_matched = self.matched.contains(&(rank, number));
                let gate = if is_matched { self.size } else { self.gate_of(site, wait, operation) };
                number += 1;
                if operation.is_eager {
                    sent.push(gate);
                    continue;
                }
                // A cycle follows the first input, and a small send is seldom what a rank waits for.
                inputs.insert(if operation.direction == Direction::Receive { receives } else { inputs.len() }, gate);
                receives += usize::from(operation.direction == Direction::Receive);
            }
            if wait.unknown > 0 || inputs.is_empty() {
                inputs.push(self.size);
            }
            threads.push(match wait.needs {
                Needs::Some => self.unsure_gate(inputs, sent),
                needs => self.gate(inputs, needs == Needs::All),
            });
        }
        self.set(rank, threads, false);
    }

    fn inputs_of(&self, gate: u32) -> &[u32] {
        let Gate { start, count, .. } = self.gates[gate as usize];
        &self.inputs[start as usize..][..count as usize]
    }

    fn open(&mut self) {
        let all = 0..self.gates.len() as u32;
        let mut edges: Vec<(u32, u32)> =
            all.clone().flat_map(|gate| self.inputs_of(gate).iter().map(move |it| (*it, gate))).collect();
        edges.sort_unstable();
        self.opened = all.filter(|gate| self.gates[*gate as usize].lacking == 0).collect();
        let mut done = 0;
        while let Some(input) = self.opened.get(done).copied() {
            let from = &edges[edges.partition_point(|(own, _)| *own < input)..];
            for (_, index) in from.iter().take_while(|(own, _)| *own == input) {
                let gate = &mut self.gates[*index as usize];
                if gate.lacking > 0 && gate.needs_all && input != self.size {
                    gate.opener = input;
                }
                if gate.lacking == 1 {
                    self.opened.push(*index);
                }
                gate.lacking = gate.lacking.saturating_sub(1);
            }
            done += 1;
        }
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn is_stuck(&self, rank: u32) -> bool {
        self.gates[rank as usize].lacking > 0
    }

    /// For a collective, the ranks that are not in it.
    pub fn awaited(&self, site: &Site, wait: &Wait) -> Members {
        let operation = wait.operations.first().filter(|it| it.direction == Direction::Collective);
        operation.and_then(|it| collective(site, it)).map(|key| self.absentees(&key).0).unwrap_or_default()
    }

    fn waits_for_message(&self, rank: u32) -> bool {
        self.ranks.operations(rank).any(|(_, operation)| operation.direction != Direction::Collective)
    }

    /// The ranks of the cycle that an input makes which leads back to `way[start]`.
    fn closed(&self, way: &[(u32, u32)], start: usize) -> Option<Vec<u32>> {
        let is_rank = |gate: &u32| *gate < self.size;
        let mut gates = way[start..].iter().map(|(gate, _)| *gate);
        let ranks: Vec<u32> = gates.clone().filter(is_rank).collect();
        if ranks.len() > 1 || gates.all(|gate| self.gates[gate as usize].needs_all) {
            return Some(ranks);
        }
        // A wildcard counts the rank itself among its senders. Two ranks that share one wait for each other.
        let (shared, before) = (way[start].0, way[..start].iter().map(|(gate, _)| *gate).rfind(is_rank)?);
        let is_mutual = !is_rank(&shared) && self.inputs_of(shared).binary_search(&before).is_ok();
        is_mutual.then(|| [before].into_iter().chain(ranks).collect())
    }

    /// Searches in depth, along the waits that are certain.
    fn find_cycle(&self, crosses_choices: bool) -> Option<Vec<u32>> {
        let (mut is_seen, mut places) = (vec![false; self.gates.len()], FxHashMap::default());
        for first in (0..self.size).filter(|rank| self.is_stuck(*rank)) {
            // Each gate, with the number of its inputs that were tried.
            let mut way = Vec::new();
            if !std::mem::replace(&mut is_seen[first as usize], true) {
                places.insert(first, 0);
                way.push((first, 0));
            }
            while let Some((gate, tried)) = way.last_mut() {
                let Gate { sure, needs_all, .. } = self.gates[*gate as usize];
                if *tried >= sure || !needs_all && !crosses_choices {
                    places.remove(gate);
                    way.pop();
                    continue;
                }
                let input = self.inputs_of(*gate)[*tried as usize];
                *tried += 1;
                if let Some(cycle) = places.get(&input).and_then(|start| self.closed(&way, *start)) {
                    return Some(cycle);
                } else if self.is_stuck(input) && !std::mem::replace(&mut is_seen[input as usize], true) {
                    places.insert(input, way.len());
                    way.push((input, 0));
                }
            }
        }
        None
    }

    /// The stuck rank to look at, if no cycle is certain.
    pub fn first_stuck(&self) -> Option<u32> {
        (0..self.size).filter(|rank| self.is_stuck(*rank)).min_by_key(|rank| !self.waits_for_message(*rank))
    }

    /// Ranks of which each is sure to wait for the next, and the last for the first. A deadlock may have none.
    pub fn cycle(&self) -> Vec<u32> {
        let mut cycle = self.find_cycle(false).or_else(|| self.find_cycle(true)).unwrap_or_default();
        let first = (0..cycle.len()).min_by_key(|at| (!self.waits_for_message(cycle[*at]), cycle[*at]));
        cycle.rotate_left(first.unwrap_or(0));
        cycle
    }

    /// The longest line of ranks of which each waits for the next. The last one is not known to wait.
    pub fn chain(&self) -> Vec<u32> {
        let (mut lengths, mut longest) = (vec![0_u32; self.gates.len()], (1, NOBODY));
        for gate in self.opened.iter().copied() {
            let before = lengths.get(self.gates[gate as usize].opener as usize).copied().unwrap_or(0);
            lengths[gate as usize] = before + u32::from(gate < self.size);
            if gate < self.size && before + 1 > longest.0 {
                longest = (before + 1, gate);
            }
        }
        let opener = |gate: &u32| Some(self.gates.get(*gate as usize)?.opener);
        std::iter::successors(Some(longest.1), opener).filter(|gate| *gate < self.size).collect()
    }
}
