//! Runs a level's code on paper, up to its target.

use std::collections::BTreeMap;
use std::ops::Range;

use offsight_machine::{Destination, Flow, Storage, Word};
use rustc_hash::FxHashMap;

use super::level::{Exposure, Level, overlap};
use super::program::{Callee, Decoded, Program};
use crate::mpi::signatures::{self, Message};
use crate::mpi::{message_size, number};

/// The labels from here on are those of requests, and the others those of a register at some time.
const REQUESTS: u32 = 1 << 31;
/// How far below a frame the functions that it calls are taken to reach.
const SCRATCH: u64 = 1 << 16;
const MAX_RUN: usize = 1 << 13;
const MAX_DEPTH: usize = 8;
const MAX_STORED: usize = 1024;
const MAX_BUFFERS: usize = 256;
const MAX_ROUNDS: usize = 4;
const ANYWHERE: Range<u64> = 0..u64::MAX;

/// Memory into which a message may have arrived since a node started its receive.
#[derive(Clone, PartialEq)]
struct Buffer {
    node: usize,
    time: usize,
    extent: Range<u64>,
}

impl Buffer {
    fn may_hold(&self, place: &Range<u64>, exposure: &Exposure) -> bool {
        overlap(&self.extent, place) && (exposure.has_escaped || exposure.borrowers.contains(&self.node))
    }
}

/// A call that has started a request.
pub(super) struct Posted {
    pub message: Message,
    pub arguments: [Word; signatures::REQUEST + 1],
}

/// What is known of the registers, and of the memory that was written.
#[derive(Clone, Default)]
pub(super) struct State {
    registers: FxHashMap<u32, Word>,
    /// With each word's size.
    memory: BTreeMap<u64, (u8, Word)>,
}

fn label(time: usize, register: u32) -> u32 {
    (time as u32) << 6 | register
}

fn is_request(word: Word) -> bool {
    word.label.is_some_and(|(label, _)| label >= REQUESTS)
}

impl State {
    pub fn register(&self, number: u32) -> Word {
        self.registers.get(&number).copied().unwrap_or_default()
    }

    pub fn stored(&self, address: u64, size: u8) -> Word {
        let Some((start, (own, word))) = self.memory.range(..=address).next_back() else { return Word::UNKNOWN };
        match address - start {
            0 => word.low(size.min(*own)),
            offset @ 1..8 => {
                word.get(offset as u8 + size).map_or(Word::UNKNOWN, |bits| Word::of(bits >> (8 * offset)).low(size))
            }
            _ => Word::UNKNOWN,
        }
    }

    /// The index among the posted calls.
    pub fn request_at(&self, address: u64) -> Option<usize> {
        let (label, _) = self.stored(address, 4).label.filter(|(_, size)| *size == 4)?;
        Some(label.checked_sub(REQUESTS)? as usize)
    }

    fn forget(&mut self, place: Range<u64>) {
        let near = self.memory.range(place.start.saturating_sub(7)..place.end);
        let hit = near.filter(|(start, (size, _))| start.saturating_add((*size).into()) > place.start);
        for start in hit.map(|(start, _)| *start).collect::<Vec<_>>() {
            self.memory.remove(&start);
        }
    }
}

pub(super) struct Walked {
    /// Before the target.
    pub state: State,
    /// What the labels turned out to be, since a copy of each is still there.
    found: FxHashMap<u32, Word>,
}

impl Walked {
    /// What the function was given in a register, if it still has that.
    pub fn on_entry(&self, register: u32) -> Word {
        self.found.get(&label(0, register)).copied().unwrap_or_default()
    }
}

struct Walk<'a, 'p> {
    program: &'a Program<'p>,
    level: &'a Level,
    /// The levels that the target has called, which have run since.
    inner: &'a [Level],
    inner_receives: bool,
    /// Those that this walk and the earlier ones have come by.
    buffers: Vec<Buffer>,
    found: &'a FxHashMap<u32, Word>,
    posted: &'a mut Vec<Posted>,
    state: State,
    time: usize,
    /// The level's node that is running, and how many calls deep inside it the walk is.
    node: usize,
    depth: usize,
    /// A branch cannot have gone the way that it did, so something that was taken for granted is not so.
    is_refuted: bool,
}

impl Storage for Walk<'_, '_> {
    fn register(&mut self, number: u32) -> Word {
        let own = self.state.register(number);
        if own.get(8).is_some() || is_request(own) || self.depth > 0 {
            return own;
        } else if let Some(bits) = self.level.settled_register(number, self.time) {
            return Word::of(bits);
        } else if self.time % 2 == 1 || !own.is_unknown() || own.label.is_some() {
            return own;
        }
        let label = label(self.time, number);
        let word = self.found.get(&label).copied().unwrap_or(Word::labelled(label));
        self.state.registers.insert(number, word);
        word
    }

    fn set_register(&mut self, number: u32, word: Word) {
        self.state.registers.insert(number, word);
    }

    fn load(&mut self, address: Option<u64>, size: u8) -> Word {
        let Some(address) = address else { return Word::UNKNOWN };
        let own = self.state.stored(address, size);
        match (own.get(size), self.unchanged(address, size, self.time)) {
            _ if is_request(own) => own,
            (Some(written), Some(present)) if written != present => Word::UNKNOWN,
            (_, Some(present)) => Word::of(present).low(size),
            (_, None) => own,
        }
    }

    fn store(&mut self, address: Option<u64>, size: usize, word: Word) {
        let Some(start) = address else { return self.forget_memory(self.node) };
        self.state.forget(start..start.saturating_add(size as u64));
        if size <= 8 && word != Word::UNKNOWN && self.state.memory.len() < MAX_STORED {
            self.state.memory.insert(start, (size as u8, word));
        }
    }
}

impl Walk<'_, '_> {
    /// The present content of memory, if nothing can have changed it since this time.
    fn unchanged(&self, address: u64, size: u8, time: usize) -> Option<u64> {
        let (level, place) = (self.level, address..address.checked_add(size.into())?);
        if !self.program.is_constant(address) {
            let floor = level.floor.max(level.stack_pointers[self.node].unwrap_or(0));
            (!(floor.saturating_sub(SCRATCH)..floor).contains(&address)).then_some(())?;
            let exposure = level.exposure(self.program, address);
            let has_escaped = exposure.has_escaped || exposure.borrowers.contains(&level.paths.target_index());
            let inside = Exposure { has_escaped, ..Exposure::default() };
            let may_have_changed = exposure.has_escaped && self.program.is_shared
                || level.may_write_from(time, &place, &exposure)
                || self.buffers.iter().any(|buffer| buffer.time >= time && buffer.may_hold(&place, &exposure))
                || has_escaped && self.inner_receives
                || self.inner.iter().any(|inner| inner.may_write_from(0, &place, &inside));
            (!may_have_changed).then_some(())?;
        }
        number(self.program.context, address, size)
    }

    fn forget_memory(&mut self, node: usize) {
        let (level, program) = (self.level, self.program);
        if !level.may_change_memory(node) {
            return;
        }
        let is_tired = program.spend(self.state.memory.len()).is_none();
        self.state.memory.retain(|start, (size, word)| {
            let (place, exposure) = (*start..start.saturating_add((*size).into()), level.exposure(program, *start));
            let may_change = if is_request(*word) { Level::may_replace_request } else { Level::may_write };
            !is_tired && !may_change(level, node, &place, &exposure)
        });
    }

    fn receive_into(&mut self, node: usize, extent: Range<u64>) {
        let (level, program) = (self.level, self.program);
        let extent = if self.buffers.len() < MAX_BUFFERS { extent } else { ANYWHERE };
        let buffer = Buffer { node, time: self.time, extent };
        // The frames of a function that is stepped through lie here.
        let scratch = level.floor.saturating_sub(SCRATCH)..level.floor;
        self.state.memory.retain(|start, (size, word)| {
            let place = *start..start.saturating_add((*size).into());
            let is_apart = is_request(*word) || scratch.contains(start) || !overlap(&buffer.extent, &place);
            is_apart || !buffer.may_hold(&place, &level.exposure(program, *start))
        });
        if !self.buffers.contains(&buffer) {
            self.buffers.push(buffer);
        }
    }

    /// Of the call that comes next.
    fn argument(&mut self, index: usize) -> Word {
        let machine = self.program.machine;
        if let Some(number) = machine.arguments.get(index) {
            return self.register(*number);
        }
        let Some(stack) = self.state.register(machine.stack_pointer).get(8) else { return Word::UNKNOWN };
        self.state.stored(stack.wrapping_add(8 * (index - machine.arguments.len()) as u64), 8)
    }

    /// Notes the buffer of the call that comes next, if it has one. Without a size, it may be the rest of its variable.
    fn note_buffer(&mut self, callee: &Callee) {
        let Callee::Mpi(name) = callee else { return };
        let Some(index) = signatures::early_buffer(name) else { return };
        let [start, count, datatype] = [0, 1, 2].map(|offset| self.argument(index + offset));
        let Some(start) = start.get(8) else { return self.receive_into(self.node, ANYWHERE) };
        let size = message_size(count, datatype).filter(|_| self.program.handle_size == 4);
        let in_global = || {
            let (symbol, offset) = self.program.context.process.symbol_at(start)?;
            symbol.size.checked_sub(offset).filter(|rest| *rest > 0)
        };
        let end = size.or_else(in_global).map(|size| start.saturating_add(size));
        self.receive_into(self.node, start..end.or(self.level.variable_end(start)).unwrap_or(u64::MAX));
    }

    /// What any call may change.
    fn forget_scratch(&mut self) {
        let machine = self.program.machine;
        self.state.registers.retain(|number, _| machine.preserved.contains(number) || *number == machine.stack_pointer);
        let stack = self.state.register(machine.stack_pointer).get(8).unwrap_or(self.level.floor);
        self.state.forget(stack.saturating_sub(SCRATCH)..stack);
    }

    fn forget_region(&mut self, region: &[usize]) {
        for index in region.iter().copied() {
            let node = &self.level.paths.nodes[index];
            for number in node.decoded.effect.changed.iter().chain([&self.program.machine.flags]) {
                self.state.registers.remove(number);
            }
            if node.callee.is_some() {
                self.state.registers.remove(&self.program.machine.stack_pointer);
                self.forget_scratch();
            }
            self.forget_memory(index);
            if self.level.may_receive(index) {
                self.receive_into(index, ANYWHERE);
            }
        }
    }

    fn move_stack(&mut self, by: i64) -> Option<()> {
        let number = self.program.machine.stack_pointer;
        let moved = self.state.register(number).get(8)?.wrapping_add_signed(by);
        self.state.registers.insert(number, Word::of(moved));
        Some(())
    }

    /// Whether the code at an address goes straight to a call that does not return, as a failed check does.
    fn is_dead_end(&self, address: u64) -> bool {
        let next = |it: &std::rc::Rc<Decoded>| {
            self.program.decode(it.instruction.end).filter(|_| it.instruction.flow == Flow::Next)
        };
        let last = std::iter::successors(self.program.decode(address), next).take(8).last();
        last.is_some_and(
            |it| matches!(it.instruction.flow, Flow::Call(to) if self.program.callee(to) == Callee::NoReturn),
        )
    }

    /// Runs a plain function to its return. `None` if its way is not known.
    fn step_through(&mut self, mut address: u64) -> Option<()> {
        self.move_stack(-8)?;
        for _ in 0..MAX_RUN {
            let decoded = self.program.spend(1).and_then(|()| self.program.decode(address))?;
            let instruction = &decoded.instruction;
            let is_taken = match instruction.flow {
                Flow::Return => return self.move_stack(8),
                Flow::Trap | Flow::Invalid => return None,
                Flow::Call(to) => self.call(&self.program.callee(to)).map(|()| false)?,
                Flow::Jump(_) => true,
                Flow::Next => (self.program.machine.perform)(&decoded.bytes, address, self).unwrap_or(false),
                Flow::Branch(to) => match (self.program.machine.perform)(&decoded.bytes, address, self) {
                    Some(is_taken) => is_taken,
                    None if self.is_dead_end(to) => false,
                    None => self.is_dead_end(instruction.end).then_some(true)?,
                },
            };
            if let Some(to) = self.program.tail_call(instruction).filter(|_| is_taken) {
                self.move_stack(8)?;
                return self.call(&self.program.callee(to));
            }
            address = if is_taken { instruction.target()? } else { instruction.end };
        }
        None
    }

    fn post(&mut self, message: Message) -> Option<()> {
        let arguments = std::array::from_fn(|index| self.argument(index));
        let (request, size) = (Word::labelled(REQUESTS + self.posted.len() as u32), self.program.handle_size);
        self.posted.push(Posted { message, arguments });
        let address = arguments[signatures::REQUEST].get(8)?;
        self.forget_scratch();
        self.store(Some(address), size.into(), request.low(size));
        Some(())
    }

    /// `None` if it does not return.
    fn call(&mut self, callee: &Callee) -> Option<()> {
        self.note_buffer(callee);
        match callee {
            Callee::NoReturn => return None,
            Callee::Mpi(name) if signatures::started(name).is_some_and(|message| self.post(message).is_some()) => {
                return Some(());
            }
            Callee::Plain { entry, .. } if self.depth < MAX_DEPTH => {
                // The function will save these, and may use them meanwhile.
                for number in self.program.machine.preserved {
                    let word = self.register(*number);
                    self.set_register(*number, word);
                }
                let before = self.state.clone();
                self.depth += 1;
                let has_returned = self.step_through(*entry).is_some();
                self.depth -= 1;
                if has_returned {
                    let result = self.state.register(self.program.machine.result);
                    self.forget_scratch();
                    self.set_register(self.program.machine.result, result);
                    return Some(());
                }
                self.state = before;
            }
            _ => {}
        }
        self.forget_scratch();
        if matches!(callee, Callee::Plain { starts_requests: true, .. }) {
            self.receive_into(self.node, ANYWHERE);
        }
        let starts_requests = matches!(callee, Callee::Mpi(_) | Callee::Plain { starts_requests: true, .. });
        if self.depth == 0 || starts_requests {
            self.forget_memory(self.node);
        }
        Some(())
    }

    fn arrive(&mut self, index: usize) {
        self.node = index;
        let stack = self.level.stack_pointers[index].map_or(Word::UNKNOWN, Word::of);
        self.state.registers.insert(self.program.machine.stack_pointer, stack);
    }

    /// Runs a node, and gives the one that comes next, if that is known.
    fn execute(&mut self, index: usize) -> Option<usize> {
        let paths = &self.level.paths;
        let (node, instruction) = (&paths.nodes[index], &paths.nodes[index].decoded.instruction);
        self.arrive(index);
        let is_taken = match (instruction.flow, &node.callee) {
            (Flow::Call(_), Some(callee)) => {
                if self.call(callee).is_none() {
                    self.forget_region(&[index]);
                }
                None
            }
            (Flow::Jump(Destination::At(_) | Destination::Computed), _) => None,
            _ => (self.program.machine.perform)(&node.decoded.bytes, instruction.address, self),
        };
        let wanted = is_taken.map(|is_taken| if is_taken { instruction.target() } else { Some(instruction.end) });
        let is_wanted =
            |next: &usize| wanted.is_none_or(|it| it == Some(paths.nodes[*next].decoded.instruction.address));
        let time = self.time | 1;
        let mut ahead = node.successors.iter().copied().filter(|next| paths.is_ahead(*next, time)).filter(is_wanted);
        let next = ahead.next();
        self.is_refuted |= next.is_none();
        next.filter(|_| ahead.next().is_none())
    }

    /// Follows the code from the start of a region to a link of the chain, if each branch on the way is known.
    fn run(&mut self, mut node: usize, until: usize) -> Option<()> {
        for _ in 0..MAX_RUN {
            if node == until {
                return Some(());
            }
            self.program.spend(1)?;
            node = self.execute(node)?;
        }
        None
    }

    fn through_chain(&mut self) -> Option<()> {
        let (paths, mut link) = (&self.level.paths, 0);
        while link + 1 < paths.chain.len() {
            self.time = 2 * link;
            let next = self.execute(paths.chain[link]);
            self.time += 1;
            let region = &paths.regions[link];
            // Only at a link that is in no loop is the first arrival the last.
            let runs_once = |later: &usize| paths.nodes[paths.chain[*later]].last_region < Some(link);
            let until = next.filter(|_| !region.is_empty()).and_then(|_| (link + 1..paths.chain.len()).find(runs_once));
            let before = until.map(|_| self.state.clone());
            match until.filter(|until| next.is_some_and(|next| self.run(next, paths.chain[*until]).is_some())) {
                Some(until) => link = until,
                None => {
                    before.into_iter().for_each(|before| self.state = before);
                    self.forget_region(region);
                    link += 1;
                }
            }
            self.program.spend(1).filter(|()| !self.is_refuted)?;
        }
        self.time = paths.end();
        self.arrive(paths.target_index());
        for number in self.program.machine.arguments {
            let word = self.register(*number);
            self.set_register(*number, word);
        }
        if let Some(callee) = &paths.nodes[paths.target_index()].callee {
            self.note_buffer(callee);
        }
        Some(())
    }

    /// The labels of which the level still has a copy, in a register or in memory that no one else can reach.
    fn survivors(&self) -> FxHashMap<u32, Word> {
        let (level, mut found) = (self.level, FxHashMap::<u32, Word>::default());
        let preserved = self.program.machine.preserved.iter();
        let in_registers = preserved.map(|number| (self.state.register(*number), level.registers.word(*number)));
        let in_memory =
            self.state.memory.iter().filter(|(_, (_, word))| word.label.is_some()).map(|(start, (size, word))| {
                let exposure = level.exposure(self.program, *start);
                let is_private = !exposure.has_escaped && exposure.borrowers.is_empty();
                (*word, self.unchanged(*start, *size, self.time).filter(|_| is_private))
            });
        for (word, present) in in_registers.chain(in_memory).filter(|(word, _)| !is_request(*word)) {
            if let Some(((label, size), bits)) = word.label.zip(present)
                && found.get(&label).is_none_or(|known| known.get(size).is_none())
            {
                found.insert(label, Word::of(bits).low(size));
            }
        }
        found
    }
}

/// `entry` is the caller's state. The second pass knows the values that the first found copies of.
///
/// A value may be read from memory that turns out to be a later receive's buffer. So both are repeated until they come by
/// no new buffer.
pub(super) fn walk(
    program: &Program<'_>,
    level: &Level,
    inner: &[Level],
    mut entry: State,
    posted: &mut Vec<Posted>,
) -> Option<Walked> {
    let is_meaningful = |word: Word| !word.is_unknown() || is_request(word);
    entry.registers.retain(|number, word| program.machine.arguments.contains(number) && is_meaningful(*word));
    entry.memory.retain(|_, (_, word)| is_meaningful(*word));
    let receives = |level: &Level| {
        (0..level.paths.nodes.len()).any(|node| level.may_receive(node) && level.paths.is_ahead(node, 0))
    };
    let inner_receives = inner.iter().any(receives);
    let mut pass = |found: &FxHashMap<u32, Word>, buffers: &[Buffer]| {
        let (state, node, posted, buffers) = (entry.clone(), level.paths.chain[0], &mut *posted, buffers.to_vec());
        let mut walk = Walk {
            program,
            level,
            inner,
            inner_receives,
            buffers,
            found,
            posted,
            state,
            time: 0,
            node,
            depth: 0,
            is_refuted: false,
        };
        program.machine.arguments.iter().for_each(|number| _ = walk.register(*number));
        walk.through_chain()?;
        Some((walk.survivors(), (walk.state, walk.buffers)))
    };
    let mut known = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let (found, first) = pass(&FxHashMap::default(), &known)?;
        let (state, buffers) = if found.is_empty() { first } else { pass(&found, &known)?.1 };
        if buffers.len() == known.len() {
            return Some(Walked { state, found });
        }
        known = buffers;
    }
    None
}
