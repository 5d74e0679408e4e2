//! One call on the stack, and what its code may have changed on the way to where it is.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use offsight_eval::StackFrame;
use offsight_machine::{Access, Base, Flow, Kind, Machine, Purpose, Registers, StackChange};
use offsight_resolver::variable;
use offsight_workspace::Context;
use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::{Node, Paths};
use super::program::{Callee, Program};
use crate::mpi::signatures;

/// The arguments that a function gets on the stack lie just above its frame.
const STACK_ARGUMENTS: u64 = 48;
/// In a set of registers, it stands for the arguments that have been put on the stack.
const OUTGOING: u32 = 1 << 31;

#[derive(Clone, PartialEq)]
enum Write {
    Nothing,
    At(Range<u64>),
    /// Any memory whose address it can know.
    ThroughPointer,
    Anywhere,
}

/// Who can know an object's address.
#[derive(Default)]
pub(super) struct Exposure {
    /// Anyone, as for all memory outside the frame.
    pub has_escaped: bool,
    /// These instructions, which keep no copy of it.
    pub borrowers: FxHashSet<usize>,
}

pub(super) struct Level {
    pub paths: Paths,
    machine: &'static Machine,
    /// As they are now.
    pub registers: Registers,
    /// For each register, the time after which nothing changes it. One that nothing changes has no entry.
    settled: FxHashMap<u32, usize>,
    /// Before each node.
    pub stack_pointers: Vec<Option<u64>>,
    /// The node that sets the frame pointer for good.
    frame_setter: Option<usize>,
    /// Memory below this has been used by the functions that it called.
    pub floor: u64,
    frame: Range<u64>,
    /// The addresses of the variables that debug info places in the frame.
    variables: Vec<Range<u64>>,
    writes: Vec<Write>,
    /// The nodes that write, the latest first.
    writers: Vec<usize>,
    exposures: RefCell<FxHashMap<Range<u64>, Rc<Exposure>>>,
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn variables(context: &Context<'_>, frames: &[StackFrame]) -> Vec<Range<u64>> {
    let mut extents = Vec::new();
    for frame in frames.iter().filter(|frame| frame.line().is_some()) {
        let evaluator = offsight_eval::Evaluator::new(context.db, context.process, frame);
        extents.extend(frame.scope(context.db).locals(context.db).iter().filter_map(|local| {
            let (ty, start) = (variable(context.db, local.entry).ty, evaluator.address_of_variable(local.entry)?);
            let size = if ty.referent(context.db).is_some() { 8 } else { ty.size(context.db)? };
            Some(start..start.checked_add(size)?)
        }));
    }
    extents
}

/// By how much a node lowers the stack pointer, if that is constant.
fn growth(node: &Node) -> Option<i64> {
    match node.decoded.instruction.stack {
        StackChange::None | StackChange::SetFrame => Some(0),
        StackChange::Grow(by) => by,
        StackChange::SaveFrame => Some(8),
        StackChange::RestoreFrame => Some(-8),
        _ => None,
    }
}

/// Spreads known stack pointers along the code, both ways. If two ways disagree, none is known.
fn spread(paths: &Paths, known: Vec<(usize, u64)>) -> Option<Vec<Option<u64>>> {
    let mut neighbours = vec![Vec::new(); paths.nodes.len()];
    for (index, node) in paths.nodes.iter().enumerate().filter(|(index, _)| paths.is_ahead(*index, 0)) {
        let instruction = &node.decoded.instruction;
        // An exception's handler starts without the arguments that were pushed.
        let is_plain = |next: &&usize| {
            let address = paths.nodes[**next].decoded.instruction.address;
            paths.is_ahead(**next, 0) && (!matches!(instruction.flow, Flow::Call(_)) || address == instruction.end)
        };
        for (next, by) in node.successors.iter().filter(is_plain).filter_map(|next| Some((*next, growth(node)?))) {
            neighbours[index].push((next, by.wrapping_neg()));
            neighbours[next].push((index, by));
        }
    }
    let (mut all, mut pending) = (vec![None; paths.nodes.len()], known);
    while let Some((index, value)) = pending.pop() {
        match all[index].replace(value) {
            Some(other) if other != value => return None,
            Some(_) => {}
            None => pending.extend(neighbours[index].iter().map(|(next, by)| (*next, value.wrapping_add_signed(*by)))),
        }
    }
    Some(all)
}

impl Level {
    /// `frames` are those of one call: the inlined ones, and then the real one.
    pub fn of(program: &Program<'_>, frames: &[StackFrame]) -> Option<Level> {
        let frame = frames.last().filter(|frame| !frame.is_guessed() && !frame.is_inlined())?;
        let address = frame.pc()?.checked_sub((!frame.is_interrupted()).into())?;
        let paths = Paths::to(program, program.entry_for(address)?, address)?;
        let (registers, end) = (frame.registers().clone(), frame.cfa(program.context.process)?);
        let start = registers.word(program.machine.stack_pointer)?;
        Some(Level::new(program, paths, registers, start..end, variables(program.context, frames)))
    }

    /// A function that `caller` called, and that has given up its frame with this jump.
    pub fn left_by_jump(program: &Program<'_>, entry: u64, jump: u64, caller: &StackFrame) -> Option<Level> {
        let (mut registers, number) = (caller.registers().clone(), program.machine.stack_pointer);
        let end = registers.word(number)?;
        registers.set(number, Some(end.checked_sub(8)?.into()));
        let level = Level::new(program, Paths::to(program, entry, jump)?, registers, end - 8..end, Vec::new());
        Some(Level { floor: end, ..level })
    }

    fn new(
        program: &Program<'_>,
        paths: Paths,
        registers: Registers,
        frame: Range<u64>,
        variables: Vec<Range<u64>>,
    ) -> Level {
        let (machine, mut settled) = (program.machine, FxHashMap::<u32, usize>::default());
        for (node, times) in paths.nodes.iter().filter_map(|node| Some((node, node.times.as_ref()?))) {
            for number in &node.decoded.effect.changed {
                let time = settled.entry(*number).or_default();
                *time = (*time).max(*times.end());
            }
        }
        let sets_frame = |link: &usize| paths.nodes[*link].decoded.instruction.stack == StackChange::SetFrame;
        let last_change = settled.get(&machine.frame_pointer).filter(|time| *time % 2 == 0);
        let frame_setter = last_change.map(|time| paths.chain[time / 2]).filter(sets_frame);
        let mut known = vec![(paths.target_index(), frame.start)];
        known.extend(frame_setter.zip(registers.word(machine.frame_pointer)));
        // After `alloca` on one path of two, only the frame pointer holds.
        let stack_pointers = spread(&paths, known).unwrap_or_else(|| {
            let straight = (0..paths.regions.len()).rev().take_while(|link| paths.regions[*link].is_empty());
            let (mut all, mut value) = (vec![None; paths.nodes.len()], Some(frame.start));
            all[paths.target_index()] = value;
            for link in straight.map(|link| paths.chain[link]) {
                value = value.zip(growth(&paths.nodes[link])).map(|(after, by)| after.wrapping_add_signed(by));
                all[link] = value;
            }
            all
        });
        let calls = paths.nodes.iter().zip(&stack_pointers).filter(|(node, _)| node.callee.is_some());
        let floor = calls.filter_map(|(_, value)| *value).fold(frame.start, u64::max);
        let (writes, writers, exposures) = Default::default();
        let mut level = Level {
            paths,
            machine,
            registers,
            settled,
            stack_pointers,
            frame_setter,
            floor,
            frame,
            variables,
            writes,
            writers,
            exposures,
        };
        level.writes = (0..level.paths.nodes.len()).map(|node| level.write_of(node)).collect();
        level.writers = (0..level.writes.len()).filter(|node| level.writes[*node] != Write::Nothing).collect();
        let last = |node: &usize| std::cmp::Reverse(level.paths.nodes[*node].times.as_ref().map(|times| *times.end()));
        level.writers.sort_by_cached_key(last);
        level
    }

    /// What a register holds from this time on, if nothing changes it any more.
    pub fn settled_register(&self, number: u32, time: usize) -> Option<u64> {
        let is_settled =
            self.machine.preserved.contains(&number) && self.settled.get(&number).is_none_or(|last| *last < time);
        self.registers.word(number).filter(|_| is_settled)
    }

    /// What a register holds whenever a node runs.
    fn fixed_register(&self, node: usize, number: u32) -> Option<u64> {
        if number == self.machine.stack_pointer {
            return self.stack_pointers[node];
        }
        self.settled_register(number, *self.paths.nodes[node].times.as_ref()?.start())
    }

    /// An operand's address, but for its index.
    fn fixed_address(&self, node: usize, access: &Access) -> Option<u64> {
        let base = if let Base::Register(base) = access.base { self.fixed_register(node, base)? } else { 0 };
        Some(base.wrapping_add_signed(access.offset)).filter(|_| !access.is_thread_local)
    }

    fn write_of(&self, index: usize) -> Write {
        let node = &self.paths.nodes[index];
        let mut written = node.decoded.effect.accesses.iter().filter(|access| access.purpose == Purpose::Write);
        match (&node.callee, written.next()) {
            _ if node.times.is_none() => Write::Nothing,
            (Some(Callee::Mpi(name)), _) if !signatures::is_quiet(name) => Write::ThroughPointer,
            (Some(Callee::Opaque), _) => Write::ThroughPointer,
            (Some(_), _) | (None, None) => Write::Nothing,
            (None, Some(access)) => match self.fixed_address(index, access).filter(|_| access.index.is_none()) {
                _ if written.next().is_some() => Write::Anywhere,
                Some(start) => Write::At(start..start.saturating_add(access.size as u64)),
                None if access.base != Base::Register(self.machine.stack_pointer) => Write::ThroughPointer,
                // These lie below all variables.
                None if node.decoded.instruction.stack != StackChange::None => Write::Nothing,
                None if self.stack_pointers[index].is_some() => Write::ThroughPointer,
                None => Write::Anywhere,
            },
        }
    }

    /// Whether a node makes an address in an object from the frame's own registers, as a value or with an index.
    fn takes_address(&self, index: usize, object: &Range<u64>) -> bool {
        let (decoded, stack_pointer) = (&self.paths.nodes[index].decoded, self.machine.stack_pointer);
        if Some(index) == self.frame_setter
            || decoded.effect.changed == [stack_pointer] && decoded.effect.accesses.is_empty()
        {
            return false;
        }
        let is_in_frame = |number: &u32| {
            *number == stack_pointer
                || self
                    .fixed_register(index, *number)
                    .is_some_and(|at| (self.frame.start..=self.frame.end).contains(&at))
        };
        let access = decoded
            .instruction
            .access
            .filter(|it| it.purpose == Purpose::Address || it.index.is_some() && it.purpose == Purpose::Write);
        let addresses: Vec<(Option<u64>, u64)> = match access {
            Some(access @ Access { base: Base::Register(base), .. }) if is_in_frame(&base) => {
                // The compiler folds the constant of `a[i - 1]` into the offset.
                vec![(self.fixed_address(index, &access), access.index.map_or(0, |(_, scale)| 2 * u64::from(scale)))]
            }
            _ => decoded
                .effect
                .inputs
                .iter()
                .filter(|it| is_in_frame(it))
                .map(|it| (self.fixed_register(index, *it), 0))
                .collect(),
        };
        addresses.into_iter().any(|(address, slack)| match address {
            Some(address) => (object.start.saturating_sub(slack)..object.end).contains(&address),
            None => self.frame_setter.is_none(),
        })
    }

    /// Whether a node puts an argument on the stack for the MPI call that follows it.
    fn passes_to_mpi(&self, index: usize) -> bool {
        let nodes = &self.paths.nodes;
        let mut following = std::iter::successors(Some(index), |at| {
            nodes[*at].successors.first().copied().filter(|_| nodes[*at].successors.len() == 1)
        });
        let Some(call) = following.by_ref().take(24).find(|at| nodes[*at].callee.is_some()) else { return false };
        let (Some(Callee::Mpi(name)), Write::At(written), Some(stack)) =
            (&nodes[call].callee, &self.writes[index], self.stack_pointers[call])
        else {
            return false;
        };
        let size = if signatures::started(name).is_some() { 8 } else { 0 };
        let is_pushed = nodes[index].decoded.instruction.stack != StackChange::None;
        written.start.wrapping_sub(stack) < if is_pushed { STACK_ARGUMENTS } else { size }
    }

    /// The registers that may hold an address in an object after a node, given those that may before it.
    fn follow(&self, index: usize, holders: u32, object: &Range<u64>, exposure: &mut Exposure) -> u32 {
        let (node, machine) = (&self.paths.nodes[index], self.machine);
        let (instruction, effect) = (&node.decoded.instruction, &node.decoded.effect);
        let set = |numbers: &[u32]| numbers.iter().filter(|it| **it < 31).fold(0, |set, number| set | 1 << number);
        if let Some(callee) = &node.callee {
            let is_given = holders & (set(machine.arguments) | OUTGOING) != 0;
            if is_given {
                exposure.borrowers.insert(index);
                exposure.has_escaped |= *callee == Callee::Opaque && node.times.is_some();
            }
            let returns_it = is_given && matches!(callee, Callee::Plain { .. } | Callee::Harmless);
            return holders & set(machine.preserved) | if returns_it { set(&[machine.result]) } else { 0 };
        }
        let is_taken = self.takes_address(index, object);
        let is_indexed = is_taken && instruction.accesses(Purpose::Write).is_some_and(|access| access.index.is_some());
        let uses_it = is_taken && !is_indexed || holders & set(&effect.inputs) != 0;
        let (mut after, mut stores) = (holders & !set(&effect.changed), false);
        for written in effect.accesses.iter().filter(|access| access.purpose == Purpose::Write) {
            let base = if let Base::Register(base) = written.base { base } else { u32::MAX };
            if is_indexed || holders & set(&[base, written.index.map_or(u32::MAX, |(index, _)| index)]) != 0 {
                exposure.borrowers.insert(index);
            }
            stores = true;
        }
        if uses_it && stores && self.passes_to_mpi(index) {
            after |= OUTGOING;
        } else if uses_it {
            exposure.has_escaped |= stores || effect.changed.is_empty() && instruction.kind != Kind::Compare;
            after |= set(&effect.changed) & !set(&[machine.stack_pointer]);
        }
        after
    }

    pub fn exposure(&self, program: &Program<'_>, address: u64) -> Rc<Exposure> {
        let escaped = || Rc::new(Exposure { has_escaped: true, ..Exposure::default() });
        if !(self.frame.start..self.frame.end).contains(&address) {
            return escaped();
        }
        // An object that debug info does not describe may start anywhere above the last one that it does.
        let object = self.variables.iter().find(|extent| extent.contains(&address)).cloned().unwrap_or_else(|| {
            let below = self.variables.iter().map(|extent| extent.end).filter(|end| *end <= address);
            below.max().unwrap_or(0)..address + 1
        });
        let compute = || {
            let (mut exposure, mut holders) = (Exposure::default(), vec![0; self.paths.nodes.len()]);
            let mut pending: Vec<usize> =
                (0..holders.len()).rev().filter(|node| self.paths.is_ahead(*node, 0)).collect();
            while let Some(index) = pending.pop().filter(|_| !exposure.has_escaped) {
                let after = self.follow(index, holders[index], &object, &mut exposure);
                for next in self.paths.nodes[index].successors.iter().filter(|next| self.paths.is_ahead(**next, 0)) {
                    if after & !holders[*next] != 0 {
                        holders[*next] |= after;
                        pending.push(*next);
                    }
                }
                exposure.has_escaped |= program.spend(1).is_none();
            }
            Rc::new(exposure)
        };
        self.exposures.borrow_mut().entry(object.clone()).or_insert_with(compute).clone()
    }

    /// Where the variable of the frame ends that holds an address.
    pub fn variable_end(&self, address: u64) -> Option<u64> {
        self.variables.iter().filter(|extent| extent.contains(&address)).map(|extent| extent.end).max()
    }

    /// Whether a node may start a receive. Only a walk can tell where that writes.
    pub fn may_receive(&self, node: usize) -> bool {
        match &self.paths.nodes[node].callee {
            Some(Callee::Mpi(name)) => signatures::early_buffer(name).is_some(),
            Some(Callee::Plain { starts_requests, .. }) => *starts_requests,
            _ => false,
        }
    }

    pub fn may_change_memory(&self, node: usize) -> bool {
        self.writes[node] != Write::Nothing || self.paths.nodes[node].callee.is_some()
    }

    pub fn may_write(&self, node: usize, place: &Range<u64>, exposure: &Exposure) -> bool {
        match &self.writes[node] {
            Write::Nothing => false,
            Write::At(written) => overlap(written, place),
            Write::ThroughPointer => exposure.has_escaped || exposure.borrowers.contains(&node),
            Write::Anywhere => true,
        }
    }

    /// Whether a node may put another request in a place. A call that completes one leaves a null handle, which shows.
    pub fn may_replace_request(&self, node: usize, place: &Range<u64>, exposure: &Exposure) -> bool {
        let can_reach = exposure.has_escaped || exposure.borrowers.contains(&node);
        match &self.paths.nodes[node].callee {
            Some(Callee::Mpi(name)) => can_reach && signatures::may_make_request(name),
            Some(Callee::Plain { starts_requests, .. }) => can_reach && *starts_requests,
            _ => self.may_write(node, place, exposure),
        }
    }

    /// Whether anything may write to a place at this time or later.
    pub fn may_write_from(&self, time: usize, place: &Range<u64>, exposure: &Exposure) -> bool {
        let is_later =
            |node: &&usize| self.paths.nodes[**node].times.as_ref().is_some_and(|times| *times.end() >= time);
        self.writers.iter().take_while(is_later).any(|node| self.may_write(*node, place, exposure))
    }
}
