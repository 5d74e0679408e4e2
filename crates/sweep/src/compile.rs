//! Splits a plan into what is the same at every place, which is computed now, and a program for the rest.
//!
//! Operations come in the order in which the runner takes the steps, so a place's first failure is the runner's too.

use std::rc::Rc;

use offsight_resolver::{BinaryOp, Native, Node, Outcome, Plan, Scalar, Step, UnaryStep};

use crate::arithmetic::is_comparison;
use crate::program::{Cause, Instruction, Op, Program, Reg, Repr};
use crate::temporary::Temporary;
use offsight_eval::Runner;

/// Bounds the time to compile, and the memory of a batch's columns. Larger plans are left to the runner.
const MAX_STEPS: usize = 1 << 13;

/// What a step yields.
#[derive(Clone)]
pub enum Val {
    Known(u128),
    Column(Reg),
    /// A column of zeros and ones.
    Truth(Reg),
    /// An address in an object that is made anew at each place. It is never built: its parts are used directly.
    Inside(Rc<Temporary>, u64),
    /// The first where a condition holds, and the second elsewhere. They are merged once a use shows their type.
    Either(Reg, Rc<[Val; 2]>),
}

pub struct Compiler<'r, 'a> {
    pub runner: &'r mut Runner<'a>,
    slots: Vec<Val>,
    instructions: Vec<Instruction>,
    constants: Vec<(Reg, u64)>,
    columns: usize,
    steps: usize,
}

/// `slots` hold the inputs, of which `rank` are indices. The result is a scalar of type `ty`.
pub fn compile(runner: &mut Runner<'_>, plan: &Plan, ty: Scalar, mut slots: Vec<Val>, rank: usize) -> Option<Program> {
    slots.resize(slots.len().max(plan.slots as usize), Val::Known(0));
    let (instructions, constants, steps) = Default::default();
    let mut compiler = Compiler { runner, slots, instructions, constants, columns: rank, steps };
    let repr = Repr::of(ty)?;
    let value = compiler.value(&plan.root);
    let result = compiler.column(value, repr);
    let Compiler { instructions, constants, columns, steps, .. } = compiler;
    (steps <= MAX_STEPS).then_some(Program { instructions, columns, constants, result })
}

impl Compiler<'_, '_> {
    /// Adds an operation that fails exactly where the runner would refuse.
    pub fn emit(&mut self, op: Op) {
        self.steps += 1;
        self.instructions.push((op, Cause::refusal(self.steps)));
    }

    /// Adds an operation that leaves the places where it fails to the runner.
    pub fn doubt(&mut self, op: Op) {
        self.steps += 1;
        self.instructions.push((op, Cause::UNKNOWN));
    }

    /// Leaves the places that get here to the runner. What it returns is never used for a result.
    pub fn defer(&mut self) -> Val {
        self.doubt(Op::Fail);
        Val::Known(0)
    }

    fn fresh(&mut self, repr: Repr) -> Reg {
        self.columns += 1;
        Reg { at: self.columns - 1, repr }
    }

    /// Adds an operation with a result of this type.
    pub fn produce(&mut self, ty: Scalar, op: impl FnOnce(Reg) -> Op) -> Val {
        let Some(repr) = Repr::of(ty) else { return self.defer() };
        let to = self.fresh(repr);
        self.emit(op(to));
        if ty == Scalar::Bool { Val::Truth(to) } else { Val::Column(to) }
    }

    fn branch(&mut self, condition: Reg, mut arm: impl FnMut(&mut Self, usize) -> Val) -> [Val; 2] {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return [Val::Known(0), Val::Known(0)];
        }
        let before = std::mem::take(&mut self.instructions);
        let [(first, then), (second, otherwise)] = [0, 1].map(|which| {
            let value = stacker::maybe_grow(256 << 10, 2 << 20, || arm(self, which));
            (value, std::mem::take(&mut self.instructions))
        });
        self.instructions = before;
        if !then.is_empty() || !otherwise.is_empty() {
            self.emit(Op::Branch { condition, then, otherwise });
        }
        [first, second]
    }

    /// Applies an operation to each arm of a choice.
    pub fn in_arms(&mut self, condition: Reg, arms: &[Val; 2], apply: impl Fn(&mut Self, Val) -> Val) -> Val {
        Val::Either(condition, Rc::new(self.branch(condition, |compiler, which| apply(compiler, arms[which].clone()))))
    }

    /// The same scalar in a column of this form. Where it does not fit, the place is left to the runner.
    pub fn column(&mut self, value: Val, repr: Repr) -> Reg {
        match value {
            Val::Known(bits) if repr.holds(bits as i128) => {
                let reg = self.fresh(repr);
                self.constants.push((reg, bits as u64));
                reg
            }
            Val::Truth(reg) if !repr.is_wide() => Reg { repr, ..reg },
            Val::Column(from) | Val::Truth(from) => {
                let to = self.wrap_column(from, repr.integer());
                let is_exact = from.repr == repr || !from.repr.is_wide() && repr == Repr::I64;
                if !is_exact {
                    self.doubt(Op::Same(from, to));
                }
                to
            }
            Val::Either(condition, arms) => {
                let to = self.fresh(repr);
                let arm = |compiler: &mut Self, which: usize| Val::Column(compiler.column(arms[which].clone(), repr));
                if let [Val::Column(then), Val::Column(otherwise)] = self.branch(condition, arm) {
                    self.emit(Op::Select { to, condition, then, otherwise });
                }
                to
            }
            Val::Known(_) | Val::Inside(..) => {
                self.defer();
                self.fresh(repr)
            }
        }
    }

    /// A column in whatever form the value has.
    fn any_column(&mut self, value: Val) -> Reg {
        match value {
            Val::Column(reg) | Val::Truth(reg) => reg,
            _ => self.column(value, Repr::I64),
        }
    }

    fn wrap_column(&mut self, from: Reg, ty: Scalar) -> Reg {
        let repr = Repr::of(ty).unwrap_or(from.repr);
        if ty.size() >= 4 && repr.is_wide() == from.repr.is_wide() {
            return Reg { repr, ..from };
        }
        let to = self.fresh(repr);
        self.emit(Op::Cast { to, from, ty });
        to
    }

    /// Cuts the bits to a type's width, and extends its sign.
    pub fn wrap(&mut self, value: Val, ty: Scalar) -> Val {
        match value {
            Val::Known(bits) => Val::Known(ty.wrap(bits)),
            Val::Inside(..) if ty == Scalar::U64 => value,
            Val::Truth(_) if ty.size() <= 4 => value,
            Val::Column(from) | Val::Truth(from) if ty.size() <= 8 => Val::Column(self.wrap_column(from, ty)),
            Val::Either(condition, arms) => self.in_arms(condition, &arms, |compiler, arm| compiler.wrap(arm, ty)),
            _ => self.defer(),
        }
    }

    /// Whether any bit is set. The result is known, or a column.
    fn truth(&mut self, value: Val) -> Val {
        match value {
            Val::Known(bits) => Val::Known((bits != 0).into()),
            Val::Inside(..) => Val::Known(1),
            Val::Truth(_) => value,
            Val::Column(from) => self.produce(Scalar::Bool, |to| Op::Truth { to, from }),
            Val::Either(condition, arms) => {
                let truths = self.in_arms(condition, &arms, Self::truth);
                Val::Truth(self.column(truths, Repr::U32))
            }
        }
    }

    fn require(&mut self, value: Val) {
        match value {
            Val::Known(0) => self.emit(Op::Fail),
            Val::Known(_) | Val::Inside(..) => {}
            Val::Column(reg) | Val::Truth(reg) => self.emit(Op::NonZero(reg)),
            Val::Either(..) => {
                let truth = self.truth(value);
                self.require(truth);
            }
        }
    }

    fn varies(&self, step: &Step) -> bool {
        match step {
            Step::Slot(slot) => !matches!(self.slots.get(*slot as usize), Some(Val::Known(_))),
            _ => stacker::maybe_grow(64 << 10, 1 << 20, || step.children().into_iter().any(|child| self.varies(child))),
        }
    }

    /// The value of something that is the same at every place. Its failure counts only at the places that reach it.
    pub fn known(&mut self, outcome: Outcome<u128>) -> Val {
        match outcome {
            _ if !std::mem::take(&mut self.runner.notes).is_empty() => self.defer(),
            Ok(bits) => Val::Known(bits),
            Err(_) => {
                self.emit(Op::Fail);
                Val::Known(0)
            }
        }
    }

    pub fn value(&mut self, step: &Step) -> Val {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            Val::Known(0)
        } else if self.varies(step) {
            stacker::maybe_grow(256 << 10, 2 << 20, || self.varying(step))
        } else {
            let known = |value: &Val| if let Val::Known(bits) = value { *bits } else { 0 };
            self.runner.slots = self.slots.iter().map(known).collect();
            let outcome = self.runner.step(step);
            self.known(outcome)
        }
    }

    fn varying(&mut self, step: &Step) -> Val {
        match step {
            Step::Slot(slot) => self.slots.get(*slot as usize).cloned().unwrap_or_else(|| self.defer()),
            Step::Let { slot, value, body } if (*slot as usize) < self.slots.len() => {
                let value = self.value(value);
                let outer = std::mem::replace(&mut self.slots[*slot as usize], value);
                let result = self.value(body);
                self.slots[*slot as usize] = outer;
                result
            }
            Step::Load { address, ty, bits, span: _ } => {
                let address = self.value(address);
                self.load(address, *ty, *bits)
            }
            Step::Member { object, offset, name: _ } => {
                let object = self.value(object);
                self.offset(object, Val::Known((*offset).into()))
            }
            Step::Element { base, index, stride } => {
                let (base, index) = (self.value(base), self.value(index));
                let index = self.wrap(index, Scalar::U64);
                let distance = self.binary(BinaryOp::Mul, Scalar::U64, index, Val::Known((*stride).into()));
                self.offset(base, distance)
            }
            Step::Unary(unary, operand, _) => {
                let operand = self.value(operand);
                self.unary(*unary, operand)
            }
            Step::Binary(op, ty, a, b, _) => {
                let (a, b) = (self.value(a), self.value(b));
                self.binary(*op, *ty, a, b)
            }
            Step::If(condition, then, otherwise) => self.choose(condition, [then, otherwise]),
            Step::Then(first, second) => {
                self.value(first);
                self.value(second)
            }
            Step::Object { size, stores } => self.temporary(*size, stores),
            Step::NonNull(pointer, _) => {
                let pointer = self.value(pointer);
                self.require(pointer.clone());
                pointer
            }
            Step::InProgram(address, _) => {
                let address = self.value(address);
                let address = self.column(address, Repr::U64);
                self.doubt(Op::InProgram(address));
                Val::Column(address)
            }
            Step::InScratch(address, class, _) => match self.value(address) {
                address @ Val::Inside(..) => address,
                Val::Known(address) if self.runner.made_by_model(address as u64, (*class).into()).is_ok() => {
                    Val::Known(address)
                }
                _ => self.defer(),
            },
            Step::Bounds { index, bound, span: _ } => match (self.value(index), self.value(bound)) {
                (Val::Known(index), Val::Known(bound)) if (0..bound as i128).contains(&(index as i128)) => {
                    Val::Known(index)
                }
                (index, bound) => {
                    let (index, bound) = (self.any_column(index), self.any_column(bound));
                    self.emit(Op::Bounds { index, bound });
                    Val::Column(index)
                }
            },
            Step::Require(requirement, body) => {
                let holds = self.value(&requirement.condition);
                self.require(holds);
                self.value(body)
            }
            Step::Native(Native::Math(name, ty), operands, _) if operands.len() <= 4 => {
                let Some(repr) = Repr::of(*ty) else { return self.defer() };
                let values: Vec<Val> = operands.iter().map(|operand| self.value(operand)).collect();
                let operands = values.into_iter().map(|value| self.column(value, repr)).collect();
                self.produce(*ty, |to| Op::Math { to, name: name.clone(), ty: *ty, operands })
            }
            Step::Remarked { body, notes, .. } if notes.is_empty() => self.value(body),
            Step::Retyped(operand, _) | Step::Modelled(_, operand) => self.value(operand),
            Step::Constant(_)
            | Step::Data(_)
            | Step::Variable(..)
            | Step::OuterVariable { .. }
            | Step::Address(..)
            | Step::Register(..)
            | Step::Let { .. }
            | Step::Loop { .. }
            | Step::DynamicCast { .. }
            | Step::Native(..)
            | Step::Call(_)
            | Step::Placed(_)
            | Step::Remarked { .. }
            | Step::Refuse(..) => self.defer(),
        }
    }

    fn choose(&mut self, condition: &Step, arms: [&Node; 2]) -> Val {
        let condition = self.value(condition);
        match self.truth(condition) {
            Val::Known(holds) => self.value(arms[usize::from(holds == 0)]),
            condition => {
                let condition = self.column(condition, Repr::U32);
                Val::Either(condition, Rc::new(self.branch(condition, |compiler, which| compiler.value(arms[which]))))
            }
        }
    }

    /// An address plus a number of bytes.
    pub fn offset(&mut self, base: Val, distance: Val) -> Val {
        match (self.wrap(base, Scalar::U64), distance) {
            (base, Val::Known(0)) => base,
            (Val::Inside(object, at), Val::Known(distance)) => Val::Inside(object, at.wrapping_add(distance as u64)),
            (Val::Either(condition, arms), distance @ Val::Known(_)) => {
                self.in_arms(condition, &arms, |compiler, arm| compiler.offset(arm, distance.clone()))
            }
            (base, distance) => self.binary(BinaryOp::Add, Scalar::U64, base, distance),
        }
    }

    fn unary(&mut self, unary: UnaryStep, operand: Val) -> Val {
        match (unary, operand) {
            (UnaryStep::Negate(ty), operand) if ty.is_float() && ty.size() <= 8 => {
                let holder = if ty.size() == 8 { Scalar::U64 } else { Scalar::U32 };
                self.binary(BinaryOp::BitXor, holder, operand, Val::Known(1 << (ty.size() * 8 - 1)))
            }
            (UnaryStep::Negate(ty), _) if ty.is_float() => self.defer(),
            (UnaryStep::Negate(ty), operand) => self.binary(BinaryOp::Sub, ty, Val::Known(0), operand),
            (UnaryStep::Convert { from, to }, operand) if from == to => operand,
            (UnaryStep::Convert { from, to }, Val::Known(bits)) => {
                self.runner.mode(&[from, to]).convert(from, to, bits).map_or_else(|_| self.defer(), Val::Known)
            }
            (UnaryStep::Convert { from, to: Scalar::Bool }, operand) if !from.is_float() => self.truth(operand),
            (UnaryStep::Convert { from, to }, operand) if !from.is_float() && !to.is_float() => self.wrap(operand, to),
            (UnaryStep::Convert { from: source, to: target }, operand) => {
                let Some(repr) = Repr::of(source) else { return self.defer() };
                let from = self.column(operand, repr);
                self.produce(target, |to| Op::Convert { to, from, types: (source, target) })
            }
        }
    }

    fn binary(&mut self, op: BinaryOp, ty: Scalar, a: Val, b: Val) -> Val {
        if let (Val::Known(a), Val::Known(b)) = (&a, &b)
            && let Ok(bits) = self.runner.mode(&[ty]).binary(op, ty, *a, *b)
        {
            return Val::Known(bits);
        }
        let Some(repr) = Repr::of(ty) else { return self.defer() };
        let (a, b) = (self.column(a, repr), self.column(b, repr));
        self.produce(if is_comparison(op) { Scalar::Bool } else { ty }, |to| Op::Binary { to, op, ty, a, b })
    }
}
