//! Runs a program over one batch, and marks the places that it cannot answer for.

use crate::columns::{Affine, BATCH, Columns};
use crate::program::{Cause, Instruction, Op, Program, Reg};
use offsight_eval::Runner;

pub struct ColumnRunner<'a> {
    /// Holds the temporaries and copied variables that the program's constants point to.
    pub runner: Runner<'a>,
    pub columns: Columns,
    /// For each place, the first reason why it has no value.
    pub causes: Vec<Cause>,
    pub has_causes: bool,
    /// Memory on its way to a column.
    pub window: Vec<u8>,
    /// The conditions of the arms that are being run although only some places take them.
    guards: Vec<(Reg, bool)>,
    /// No place is left, so the rest of the program need not run.
    is_over: bool,
}

impl<'a> ColumnRunner<'a> {
    pub fn new(runner: Runner<'a>, program: &Program) -> ColumnRunner<'a> {
        let (has_causes, window, guards, is_over) = Default::default();
        let (columns, causes) = (Columns::new(program), vec![Cause::NONE; BATCH]);
        ColumnRunner { runner, columns, causes, has_causes, window, guards, is_over }
    }

    /// The batch's length and indices must be set.
    pub fn run(&mut self, program: &Program) {
        if std::mem::take(&mut self.has_causes) {
            self.causes.fill(Cause::NONE);
        }
        self.is_over = false;
        self.run_all(&program.instructions);
    }

    fn run_all(&mut self, instructions: &[Instruction]) {
        for (op, cause) in instructions {
            if self.is_over {
                return;
            }
            self.execute(op, *cause);
        }
    }

    /// Whether evaluation at this place gets to the current operation.
    pub fn is_live(&self, place: usize) -> bool {
        self.causes[place] == Cause::NONE
            && self.guards.iter().all(|(condition, holds)| (self.columns.get(*condition, place) != 0) == *holds)
    }

    pub fn fail(&mut self, place: usize, cause: Cause) {
        if self.is_live(place) {
            (self.causes[place], self.has_causes) = (cause, true);
        }
    }

    pub fn fail_all(&mut self, cause: Cause) {
        (0..self.columns.count).for_each(|place| self.fail(place, cause));
        self.is_over = self.guards.is_empty();
    }

    pub fn fail_unless(&mut self, cause: Cause, holds: impl Fn(&ColumnRunner<'a>, usize) -> bool) {
        for place in 0..self.columns.count {
            if !holds(self, place) {
                self.fail(place, cause);
            }
        }
    }

    /// Computes a column place by place, or just once if no operand varies.
    pub fn each(
        &mut self,
        to: Reg,
        operands: &[Reg],
        compute: impl Fn(&ColumnRunner<'a>, usize) -> Result<u128, Cause>,
    ) {
        if operands.iter().all(|operand| self.columns.uniform(*operand).is_some()) {
            return match compute(self, 0) {
                Ok(bits) => self.columns.set_line(to, Affine::flat(bits as u64)),
                Err(cause) => self.fail_all(cause),
            };
        }
        let value = |machine: &mut ColumnRunner<'a>, place| match machine.is_live(place) {
            true => compute(machine, place).map_err(|cause| machine.fail(place, cause)).unwrap_or(0),
            false => 0,
        };
        if to.repr.is_wide() {
            let mut words = self.columns.take(to);
            (0..self.columns.count).for_each(|place| words[place] = value(self, place) as u64);
            self.columns.put(to, words);
        } else {
            let mut words = self.columns.take(to);
            (0..self.columns.count).for_each(|place| words[place] = value(self, place) as u32);
            self.columns.put(to, words);
        }
    }

    fn execute(&mut self, op: &Op, cause: Cause) {
        match *op {
            Op::Cast { to, from, ty } => self.cast(to, from, ty),
            Op::Truth { to, from } => self.truth(to, from),
            Op::Convert { to, from, types } => self.convert(to, from, types, cause),
            Op::Binary { to, op, ty, a, b } => self.binary(to, op, ty, [a, b], cause),
            Op::Math { to, ref name, ty, ref operands } => self.math(to, name, ty, operands),
            Op::Load { to, address, ty, bits } => self.load(to, address, ty, bits, cause),
            Op::Probe { address, size } => self.probe(address, size),
            Op::Bounds { index, bound } => self.bounds(index, bound, cause),
            Op::NonZero(value) => {
                let is_clear = |[first, last]: [i128; 2]| first.signum() * last.signum() > 0;
                if !self.columns.ends(value).is_some_and(is_clear) {
                    self.fail_unless(cause, |machine, place| machine.columns.get(value, place) != 0);
                }
            }
            Op::InProgram(address) => self.fail_unless(cause, |machine, place| {
                machine.runner.scratch.object_at(machine.columns.get(address, place) as u64).is_none()
            }),
            Op::Same(a, b) => {
                if self.columns.ends(a).is_none_or(|ends| Some(ends) != self.columns.ends(b)) {
                    self.fail_unless(cause, |machine, place| {
                        machine.columns.get(a, place) == machine.columns.get(b, place)
                    });
                }
            }
            Op::Branch { condition, ref then, ref otherwise } => {
                stacker::maybe_grow(64 << 10, 1 << 20, || self.branch(condition, then, otherwise));
            }
            Op::Select { to, condition, then, otherwise } => {
                let chosen = self.columns.uniform(condition).map(|holds| if holds == 0 { otherwise } else { then });
                match chosen.and_then(|chosen| self.columns.line(chosen)) {
                    Some(line) => self.columns.set_line(to, line),
                    None if to.repr.is_wide() => self.columns.select::<u64>(to, condition, then, otherwise),
                    None => self.columns.select::<u32>(to, condition, then, otherwise),
                }
            }
            Op::Fail => self.fail_all(cause),
        }
    }

    fn branch(&mut self, condition: Reg, then: &[Instruction], otherwise: &[Instruction]) {
        match self.columns.count_true(condition) {
            0 => self.run_all(otherwise),
            count if count == self.columns.count => self.run_all(then),
            _ => {
                for (arm, holds) in [(then, true), (otherwise, false)] {
                    self.guards.push((condition, holds));
                    self.run_all(arm);
                    self.guards.pop();
                }
            }
        }
    }

    fn bounds(&mut self, index: Reg, bound: Reg, cause: Cause) {
        match (self.columns.ends(index), self.columns.uniform(bound)) {
            (Some(ends), Some(bound)) if ends.iter().all(|end| (0..bound).contains(end)) => return,
            (Some(ends), Some(bound)) if ends.iter().all(|end| *end >= bound) => return self.fail_all(cause),
            (_, Some(bound)) if index.repr.is_wide() => {
                // A negative index has its top bit set, and so is above any bound that this takes.
                let bound = bound.clamp(0, i64::MAX.into()) as u64;
                self.columns.fill::<u64>(index);
                if self.columns.words::<u64>(index).iter().fold(true, |are_below, word| are_below & (*word < bound)) {
                    return;
                }
            }
            _ => {}
        }
        self.fail_unless(cause, |machine, place| {
            (0..machine.columns.get(bound, place)).contains(&machine.columns.get(index, place))
        });
    }
}
