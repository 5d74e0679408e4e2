//! Runs a plan as the program's own code would: past null pointers and bounds, up to a load that fails.

use std::ops::Range;
use std::sync::Arc;

use offsight_resolver::{Entry, Node, Outcome, Plan, Step, variable};

use crate::run::Runner;
use crate::scratch::Scratch;
use crate::{Evaluator, Value, memory};

const MAX_LOADS: usize = 64;

/// What a run without checks did.
pub struct Probe {
    pub value: Option<Value>,
    /// An integer's or a pointer's bits, or an object's address, unless that is not in the program.
    pub word: Option<u64>,
    /// The addresses of the first loads.
    pub loads: Vec<u64>,
    /// The program's bytes that the last load was of.
    pub last_load: Option<Range<u64>>,
    /// That load failed, since the program has no memory there.
    pub is_unmapped: bool,
}

struct Unchecked<'a> {
    runner: Runner<'a>,
    loads: Vec<u64>,
    last_load: Option<Range<u64>>,
    is_unmapped: bool,
}

impl Unchecked<'_> {
    fn operand(&mut self, step: &Step) -> Outcome<Node> {
        Ok(Arc::new(Step::Constant(self.step(step)?)))
    }

    fn step(&mut self, step: &Step) -> Outcome<u128> {
        stacker::maybe_grow(256 << 10, 2 << 20, || self.compute(step))
    }

    /// The ordinary runner does each operation, once its operands are known.
    fn compute(&mut self, step: &Step) -> Outcome<u128> {
        let ready = match step {
            Step::NonNull(inner, _)
            | Step::Bounds { index: inner, .. }
            | Step::Require(_, inner)
            | Step::Retyped(inner, _)
            | Step::Modelled(_, inner)
            | Step::Remarked { body: inner, .. } => return self.step(inner),
            Step::If(condition, then, otherwise) => {
                let chosen = if self.step(condition)? != 0 { then } else { otherwise };
                return self.step(chosen);
            }
            Step::Then(first, second) => return self.step(first).and_then(|_| self.step(second)),
            Step::Let { slot, value, body } if (*slot as usize) < self.runner.slots.len() => {
                let value = self.step(value)?;
                let outer = std::mem::replace(&mut self.runner.slots[*slot as usize], value);
                let result = self.step(body);
                self.runner.slots[*slot as usize] = outer;
                return result;
            }
            Step::Load { address, ty, bits, span } => {
                let at = self.step(address)?;
                let load = Step::Load { address: Arc::new(Step::Constant(at)), ty: *ty, bits: *bits, span: *span };
                let (loaded, start) = (self.runner.step(&load), at as u64);
                // The compiler may take a bit-field from any byte of its word.
                let (start, size) = if bits.is_some() { (start & !7, 8) } else { (start, ty.size().into()) };
                let is_programs = self.runner.scratch.object_at(start).is_none();
                self.loads.extend((self.loads.len() < MAX_LOADS).then_some(start));
                self.last_load = is_programs.then_some(start..start.saturating_add(size));
                self.is_unmapped = loaded.as_ref().is_err_and(|refusal| memory::is_unmapped(refusal));
                return loaded;
            }
            Step::Member { object, offset, .. } => {
                Step::Member { object: self.operand(object)?, offset: *offset, name: None }
            }
            Step::Element { base, index, stride } => {
                Step::Element { base: self.operand(base)?, index: self.operand(index)?, stride: *stride }
            }
            Step::Unary(op, a, span) => Step::Unary(*op, self.operand(a)?, *span),
            Step::Binary(op, ty, a, b, span) => Step::Binary(*op, *ty, self.operand(a)?, self.operand(b)?, *span),
            Step::InProgram(address, span) => Step::InProgram(self.operand(address)?, *span),
            _ => return self.runner.step(step),
        };
        self.runner.step(&ready)
    }
}

impl Evaluator<'_> {
    /// `inputs` are scalars.
    pub fn probe(&self, plan: &Plan, inputs: &[u64]) -> Probe {
        let mut run = Unchecked {
            runner: Runner::new(self, Scratch::default()),
            loads: Vec::new(),
            last_load: None,
            is_unmapped: false,
        };
        run.runner.slots.extend(inputs.iter().map(|input| u128::from(*input)));
        run.runner.slots.resize(inputs.len().max(plan.slots as usize), 0);
        let bits = run.step(&plan.root).ok();
        let Unchecked { runner, loads, last_load, is_unmapped } = run;
        let is_float = plan.ty.representation(self.db).is_some_and(|scalar| scalar.is_float());
        let word = bits.map(|bits| bits as u64).filter(|word| !is_float && runner.scratch.object_at(*word).is_none());
        Probe { value: bits.map(|bits| Value::new(plan.ty, bits, runner.scratch)), word, loads, last_load, is_unmapped }
    }

    /// Where a variable itself is in the program's memory, even if it is a reference.
    pub fn address_of_variable(&self, entry: Entry) -> Option<u64> {
        let mut runner = Runner::new(self, Scratch::default());
        let address = runner.variable(variable(self.db, entry)).ok()?;
        runner.scratch.object_at(address).is_none().then_some(address)
    }
}
