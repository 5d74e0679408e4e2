//! Takes a plan through ranges of indices, batch by batch.

use std::ops::Range;
use std::sync::Arc;

use offsight_resolver::{Code, Diagnostic, Outcome, Plan, Via};
use rustc_hash::FxHashMap;

use crate::columns::{Affine, BATCH};
use crate::compile::{Val, compile};
use crate::program::{Cause, Program, Reg, Repr};
use crate::runner::ColumnRunner;
use crate::{Collect, Findings};
use offsight_eval::Runner;
use offsight_eval::Scratch;
use offsight_eval::{Evaluator, Saved, Value, memory};

/// Shorter rows share a batch, at the price of writing their indices out.
const MIN_ROW: u64 = 48;

/// A plan, and the inputs that it has at every place.
#[derive(Clone)]
pub struct Question {
    pub plan: Arc<Plan>,
    pub inputs: Vec<Saved>,
    /// For each axis, outermost first, the input that holds its index. There is none if the plan does not use it.
    pub indices: Vec<Option<usize>>,
}

/// Some of the places in a product of ranges, which count from 0 with the last axis running fastest.
pub struct Tile {
    pub ranges: Arc<[Range<i64>]>,
    pub places: Range<u64>,
}

/// What a plan of 64 bits yields for a batch of places.
pub enum Words<'a> {
    /// `first + step × place`, wrapping.
    Line {
        first: u64,
        step: u64,
    },
    Listed(&'a [u64]),
    /// Some place needs [`Question::at`].
    Unsettled,
}

impl Question {
    /// Evaluates the plan at one place, as any other expression is.
    pub fn at(&mut self, evaluator: &Evaluator<'_>, index: impl IntoIterator<Item = i64>) -> Outcome<Value> {
        for (slot, index) in self.indices.iter().zip(index) {
            if let Some(slot) = slot {
                self.inputs[*slot] = Saved::index(self.inputs[*slot].ty(), index);
            }
        }
        evaluator.run(&self.plan, &self.inputs.iter().collect::<Vec<_>>())
    }

    /// The value of an integer plan at one place. One that overflowed is refused.
    pub fn integer_at(&mut self, evaluator: &Evaluator<'_>, index: &[i64]) -> Outcome<i128> {
        let value = self.at(evaluator, index.iter().copied())?;
        let overflow = value.notes().iter().find(|note| note.code == Code::SignedOverflow);
        overflow.map_or(Ok(value.bits() as i128), |note| Err(note.clone().into()))
    }

    /// The refusal at one place, if it reads where the program has no memory.
    pub fn unmapped_at(&mut self, evaluator: &Evaluator<'_>, index: &[i64]) -> Option<Box<Diagnostic>> {
        self.at(evaluator, index.iter().copied()).err().filter(|refusal| memory::is_unmapped(refusal))
    }

    fn compile(&self, runner: &mut Runner<'_>) -> Option<Program> {
        // A call may change what the steps after it read, so nothing can be moved past it.
        let ty = self.plan.ty.representation(runner.db).filter(|_| self.plan.via < Via::Call)?;
        for input in &self.inputs {
            if runner.scratch.conflicts_with(input.value().scratch()) {
                return None;
            }
            runner.scratch.adopt(input.value().scratch());
        }
        let mut slots: Vec<Val> =
            self.inputs.iter().map(|input| Val::Known(input.as_input(runner.process.target()))).collect();
        for (at, slot) in self.indices.iter().enumerate() {
            if let Some(slot) = *slot {
                let repr = self.inputs[slot]
                    .ty()
                    .arithmetic()
                    .and_then(|ty| Repr::of(ty.scalar))
                    .filter(|repr| repr.is_wide())?;
                slots[slot] = Val::Column(Reg { at, repr });
            }
        }
        compile(runner, &self.plan, ty, slots, self.indices.len())
    }
}

fn index_column(axis: usize) -> Reg {
    Reg { at: axis, repr: Repr::I64 }
}

fn length(range: &Range<i64>) -> u64 {
    range.end.abs_diff(range.start)
}

impl Tile {
    /// The index of a place in a product of ranges, none of which is empty.
    pub fn index_of(ranges: &[Range<i64>], mut place: u64, index: &mut Vec<i64>) {
        index.resize(ranges.len(), 0);
        for (index, range) in index.iter_mut().zip(ranges).rev() {
            *index = range.start.wrapping_add_unsigned(place % length(range));
            place /= length(range);
        }
    }
}

/// A question that is ready to be asked in one frame, on one thread.
pub struct Sweep<'a> {
    evaluator: Evaluator<'a>,
    question: Question,
    wanted: Collect,
    program: Program,
    machine: ColumnRunner<'a>,
}

impl<'a> Sweep<'a> {
    pub fn new(evaluator: Evaluator<'a>, question: &Question, wanted: Collect) -> Sweep<'a> {
        let mut runner = Runner::new(&evaluator, Scratch::default());
        let program = if wanted == Collect::Texts { None } else { question.compile(&mut runner) };
        let program = program.unwrap_or_else(|| Program::deferring(question.indices.len()));
        Sweep { evaluator, question: question.clone(), wanted, machine: ColumnRunner::new(runner, &program), program }
    }

    /// Fails only if the work is cancelled.
    pub fn run(&mut self, tiles: &[Tile]) -> Outcome<Findings> {
        let (mut findings, mut explained, mut index) = (Findings::new(self.wanted), FxHashMap::default(), Vec::new());
        for Tile { ranges, places } in tiles {
            let mut place = places.start;
            while place < places.end {
                self.evaluator.process().proceed()?;
                Tile::index_of(ranges, place, &mut index);
                place += self.set_indices(ranges, &index, (places.end - place).min(BATCH as u64));
                self.machine.run(&self.program);
                if self.machine.has_causes {
                    self.collect_singly(&mut findings, &mut explained)?;
                } else {
                    self.collect(&mut findings);
                }
            }
        }
        findings.add_notes_of_every_value(self.question.inputs.iter().flat_map(|input| input.value().notes()));
        self.evaluator.process().proceed().map(|()| findings)
    }

    /// Runs one batch of up to `most` places from `place` on, for a plan of 64 bits. Also gives the batch's length.
    pub fn batch(&mut self, ranges: &[Range<i64>], place: u64, most: u64) -> (u64, Words<'_>) {
        let mut index = Vec::new();
        Tile::index_of(ranges, place, &mut index);
        let count = self.set_indices(ranges, &index, most.min(BATCH as u64));
        self.machine.run(&self.program);
        let (columns, result) = (&self.machine.columns, self.program.result);
        let words = match columns.line(result) {
            _ if self.machine.has_causes || !result.repr.is_wide() => Words::Unsettled,
            Some(Affine { first, step }) => Words::Line { first, step },
            None => Words::Listed(columns.words(result)),
        };
        (count, words)
    }

    /// Starts a batch of up to `most` places at this index, and returns its length.
    fn set_indices(&mut self, ranges: &[Range<i64>], index: &[i64], most: u64) -> u64 {
        let columns = &mut self.machine.columns;
        let (row, rest) =
            ranges.last().zip(index.last()).map_or((1, 1), |(range, at)| (length(range), range.end.abs_diff(*at)));
        if row >= MIN_ROW || most <= rest {
            columns.count = most.min(rest) as usize;
            for (axis, at) in index.iter().enumerate() {
                columns
                    .set_line(index_column(axis), Affine { first: *at as u64, step: (axis + 1 == index.len()).into() });
            }
            return most.min(rest);
        }
        columns.count = most as usize;
        // Each index holds for `period` places, of which `spent` lie before the batch.
        let (mut period, mut spent) = (1, 0);
        for (axis, (range, first)) in ranges.iter().zip(index).enumerate().rev() {
            let (mut at, mut left) = (*first, period - spent);
            if left >= most {
                columns.set_line(index_column(axis), Affine::flat(at as u64));
            } else {
                columns.write(index_column(axis), |_, words: &mut [u64]| {
                    for word in words {
                        *word = at as u64;
                        left -= 1;
                        if left == 0 {
                            (at, left) = (if at + 1 == range.end { range.start } else { at + 1 }, period);
                        }
                    }
                });
            }
            (period, spent) = (period * length(range), spent + period * first.abs_diff(range.start));
        }
        most
    }

    fn collect(&mut self, findings: &mut Findings) {
        let (columns, result) = (&mut self.machine.columns, self.program.result);
        if self.wanted == Collect::Numbers {
            findings.numbers.extend((0..columns.count).map(|place| columns.get(result, place) as u128));
            findings.count += columns.count as u64;
        } else if let Some(truth) = columns.uniform(result) {
            findings.add_run(columns.count, truth != 0);
        } else {
            columns.fill::<u32>(result);
            findings.add_truths(columns.words(result));
        }
    }

    /// `explained` holds the causes whose refusal the runner has already worded.
    fn collect_singly(&mut self, findings: &mut Findings, explained: &mut FxHashMap<Cause, usize>) -> Outcome<()> {
        let columns = &self.machine.columns;
        for (place, cause) in self.machine.causes[..columns.count].iter().enumerate() {
            if *cause == Cause::NONE {
                findings.add_bits(columns.get(self.program.result, place) as u128);
            } else if let Some(refusal) = explained.get(cause) {
                findings.refuse_again(*refusal);
            } else {
                self.evaluator.process().proceed()?;
                let index = (0..self.question.indices.len()).map(|axis| columns.get(index_column(axis), place) as i64);
                findings.add(&self.evaluator, self.question.at(&self.evaluator, index));
                let refused = findings.failures.last().filter(|(places, _)| places.end == findings.count);
                explained.extend(refused.filter(|_| *cause != Cause::UNKNOWN).map(|(_, refusal)| (*cause, *refusal)));
            }
        }
        Ok(())
    }
}
