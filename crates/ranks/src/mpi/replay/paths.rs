//! The ways from a function's start to one of its instructions, the target.
//!
//! The instructions that are on every way form a **chain**, and their last executions came in its order. Between two of
//! those lies a **region**: all that may have run in between, in any order and any number of times. **Time** counts both:
//! link `i` of the chain ran at `2i`, and the region after it at `2i + 1`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use offsight_machine::{Base, Destination, Flow, Instruction, Kind};
use rustc_hash::FxHashSet;

use super::program::{Callee, Decoded, Program};
use crate::mpi::number;

const MAX_INSTRUCTIONS: usize = 1 << 16;
const MAX_TABLE: u64 = 4096;

pub(super) struct Node {
    pub decoded: Rc<Decoded>,
    /// What it calls, or jumps to in place of a call.
    pub callee: Option<Callee>,
    pub successors: Vec<usize>,
    /// When it may have run. The target's last execution, which is under way, does not count.
    pub times: Option<RangeInclusive<usize>>,
    /// The last region that has it.
    pub last_region: Option<usize>,
}

pub(super) struct Paths {
    pub nodes: Vec<Node>,
    /// It ends with the target.
    pub chain: Vec<usize>,
    pub regions: Vec<Vec<usize>>,
    /// A jump to another function may have led back here, with other arguments than the caller's.
    pub may_be_entered_again: bool,
}

/// All instructions of a function, by their addresses, with those that it jumps to elsewhere.
fn decode(program: &Program<'_>, entry: u64) -> Option<BTreeMap<u64, Node>> {
    let (extent, _) = program.function_at(entry)?;
    let (mut nodes, mut pending) = (BTreeMap::new(), vec![entry]);
    while let Some(address) = pending.pop() {
        if nodes.contains_key(&address) {
            continue;
        }
        let decoded = program.decode(address).filter(|_| nodes.len() < MAX_INSTRUCTIONS)?;
        let instruction = decoded.instruction;
        let call = if let Flow::Call(to) = instruction.flow { Some(to) } else { program.tail_call(&instruction) };
        let callee = call.map(|to| program.callee(to));
        pending.extend(instruction.target().filter(|_| callee.is_none()));
        let starts_another = || program.function_at(instruction.end).is_some_and(|it| it.0.start == instruction.end);
        let is_inside = extent.contains(&instruction.end);
        if is_inside || !extent.contains(&address) && falls_through(&instruction, &callee) && !starts_another() {
            pending.push(instruction.end);
        }
        nodes.insert(address, Node { decoded, callee, successors: Vec::new(), times: None, last_region: None });
    }
    program.spend(nodes.len()).map(|()| nodes)
}

fn falls_through(instruction: &Instruction, callee: &Option<Callee>) -> bool {
    !instruction.ends_path() && (!matches!(instruction.flow, Flow::Call(_)) || *callee != Some(Callee::NoReturn))
}

/// The jumps with which a function may end, each with where it leads.
pub(super) fn tail_calls(program: &Program<'_>, entry: u64) -> Option<Vec<(u64, Callee)>> {
    let exit = |(address, node): (u64, Node)| match node.decoded.instruction.flow {
        Flow::Call(_) => None,
        Flow::Jump(Destination::Computed) => Some((address, Callee::Opaque)),
        _ => Some((address, node.callee?)),
    };
    Some(decode(program, entry)?.into_iter().filter_map(exit).collect())
}

/// Where a `switch` may lead: the entries of each table of constants that the function names.
fn table_entries(program: &Program<'_>, nodes: &[Node], index_of: impl Fn(u64) -> Option<usize>) -> FxHashSet<usize> {
    let accesses = nodes.iter().filter_map(|node| node.decoded.instruction.access);
    let tables = accesses.filter(|it| !matches!(it.base, Base::Register(_))).map(|it| it.offset.cast_unsigned());
    let mut entries = FxHashSet::default();
    for table in tables {
        // A label's address may also be taken by itself.
        entries.extend(index_of(table));
        for size in [4, 8] {
            let entry = |at: u64| {
                let word = number(program.context, table.wrapping_add(at * u64::from(size)), size)?;
                index_of(if size == 4 { table.wrapping_add_signed((word as i32).into()) } else { word })
            };
            entries.extend((0..MAX_TABLE).map_while(entry));
        }
    }
    entries
}

fn connect(program: &Program<'_>, nodes: &mut [Node], entry: usize) -> Option<()> {
    let addresses: Vec<u64> = nodes.iter().map(|node| node.decoded.instruction.address).collect();
    let index_of = |address| addresses.binary_search(&address).ok();
    let mut is_reached = vec![false; nodes.len()];
    is_reached[entry] = true;
    for (index, node) in nodes.iter_mut().enumerate() {
        let instruction = &node.decoded.instruction;
        let jump = instruction.target().filter(|_| node.callee.is_none());
        let next = falls_through(instruction, &node.callee).then_some(instruction.end);
        node.successors = jump.into_iter().chain(next).filter_map(index_of).collect();
        // Padding that nothing leads to leads nowhere.
        let counts = is_reached[index] || instruction.kind != Kind::Padding;
        node.successors.iter().filter(|_| counts).for_each(|next| is_reached[*next] = true);
    }
    let is_orphan = |index: &usize| !is_reached[*index] && nodes[*index].decoded.instruction.kind != Kind::Padding;
    let orphans: Vec<usize> = (0..nodes.len()).filter(is_orphan).collect();
    let is_switch = |node: &Node| node.decoded.instruction.flow == Flow::Jump(Destination::Computed);
    let mut cases =
        if nodes.iter().any(is_switch) { table_entries(program, nodes, index_of) } else { FxHashSet::default() };
    cases.extend(&orphans);
    cases.remove(&entry);
    // Only a handler leads from an exception back into the function.
    let call_of = |node: &Node| if let Flow::Call(to) = node.decoded.instruction.flow { Some(to) } else { None };
    let catches = nodes.iter().filter_map(call_of).any(|to| program.is_named(to, "__cxa_begin_catch"));
    for node in nodes {
        if is_switch(node) {
            node.successors.extend(&cases);
        } else if catches && call_of(node).is_some() && !matches!(node.callee, Some(Callee::Mpi(_))) {
            node.successors.extend(&orphans);
        }
        program.spend(node.successors.len())?;
    }
    Some(())
}

/// The nodes that every way from the entry to the target passes: those of one way that no other jumps over.
fn chain(nodes: &[Node], parents: &[Option<usize>], target: usize) -> Vec<usize> {
    let mut way: Vec<usize> = std::iter::successors(Some(target), |at| parents[*at].filter(|it| it != at)).collect();
    way.reverse();
    let (mut places, mut is_seen) = (vec![None; nodes.len()], vec![false; nodes.len()]);
    way.iter().enumerate().for_each(|(place, node)| places[*node] = Some(place));
    let (mut chain, mut furthest) = (Vec::new(), 0);
    for (place, node) in way.iter().enumerate() {
        chain.extend((furthest <= place).then_some(*node));
        let mut pending = nodes[*node].successors.clone();
        while let Some(next) = pending.pop() {
            match places[next] {
                Some(reached) => furthest = furthest.max(reached),
                None if std::mem::replace(&mut is_seen[next], true) => {}
                None => pending.extend(&nodes[next].successors),
            }
        }
    }
    chain
}

impl Paths {
    /// `address` is in the target.
    pub fn to(program: &Program<'_>, entry: u64, address: u64) -> Option<Paths> {
        let mut nodes: Vec<Node> = decode(program, entry)?.into_values().collect();
        let holds = |node: &Node, at| (node.decoded.instruction.address..node.decoded.instruction.end).contains(&at);
        let [first, target] = [entry, address].map(|at| nodes.iter().position(|node| holds(node, at)));
        let (first, target) = first.zip(target)?;
        connect(program, &mut nodes, first)?;

        let (mut parents, mut predecessors) = (vec![None; nodes.len()], vec![Vec::new(); nodes.len()]);
        let mut pending = std::collections::VecDeque::from([first]);
        parents[first] = Some(first);
        while let Some(at) = pending.pop_front() {
            for next in nodes[at].successors.iter().copied() {
                predecessors[next].push(at);
                if parents[next].is_none() {
                    parents[next] = Some(at);
                    pending.push_back(next);
                }
            }
        }
        parents[target].filter(|_| predecessors[first].is_empty())?;

        let (chain, mut regions) = (chain(&nodes, &parents, target), Vec::new());
        let mut mark = |node: usize, time: usize| {
            let Node { times, last_region, .. } = &mut nodes[node];
            if time % 2 == 1 {
                *last_region = Some(time / 2);
            }
            let is_new = times.as_ref().is_none_or(|times| *times.end() != time);
            *times = Some(times.as_ref().map_or(time, |times| *times.start())..=time);
            is_new
        };
        for (link, pair) in chain.windows(2).enumerate() {
            mark(pair[0], 2 * link);
            let (mut region, mut pending) = (Vec::new(), predecessors[pair[1]].clone());
            while let Some(at) = pending.pop() {
                if at != pair[0] && mark(at, 2 * link + 1) {
                    region.push(at);
                    pending.extend(&predecessors[at]);
                }
            }
            program.spend(region.len())?;
            regions.push(region);
        }
        let leaves = |node: &Node| {
            node.decoded.instruction.jump().is_some()
                && matches!(node.callee, Some(Callee::Opaque | Callee::Plain { .. }))
        };
        Some(Paths { may_be_entered_again: nodes.iter().any(leaves), nodes, chain, regions })
    }

    pub fn entry(&self) -> u64 {
        self.nodes[self.chain[0]].decoded.instruction.address
    }

    pub fn target_index(&self) -> usize {
        self.chain[self.chain.len() - 1]
    }

    pub fn target(&self) -> &Instruction {
        &self.nodes[self.target_index()].decoded.instruction
    }

    /// The time of the target's last execution.
    pub fn end(&self) -> usize {
        2 * (self.chain.len() - 1)
    }

    /// Whether a node may run at this time or later.
    pub fn is_ahead(&self, node: usize, time: usize) -> bool {
        node == self.target_index() || self.nodes[node].times.as_ref().is_some_and(|times| *times.end() >= time)
    }
}
