//! Carries out a plan's steps.

mod formats;

use std::cell::OnceCell;
use std::sync::Arc;

use offsight_resolver::scalar::{self, Fault, FloatMode};
use offsight_resolver::{
    Bits, Code, Db, Diagnostic, Node, Outcome, Plan, Requirement, Scalar, Span, Step, Store, Stored, Type, UnaryStep,
    Variable,
};

use crate::call::CallState;
use crate::context::Context;
use crate::corruption::{CYCLE, CycleFinder, corrupt};
use crate::location::Environment;
use crate::scratch::{Object, Scratch};
use crate::{Evaluator, Process, StackFrame, refusal};

/// For all the loops of one run together.
const MAX_ITERATIONS: u32 = 1 << 24;
/// A loop frees its temporaries once it has made this many.
const RELEASE_AFTER: usize = 32;

pub struct Runner<'a> {
    pub db: &'a dyn Db,
    pub process: &'a Process,
    pub frame: &'a StackFrame,
    pub scratch: Scratch,
    /// The variables that were copied to scratch memory, and where.
    pub copies: Vec<(Arc<Variable>, u64)>,
    pub notes: Vec<Diagnostic>,
    pub slots: Vec<u128>,
    pub(crate) calls: CallState,
    iterations: u32,
    float_mode: OnceCell<FloatMode>,
}

/// The bits of an object of this type that hold its value.
fn value_bits(ty: Scalar, bits: Option<Bits>) -> Bits {
    let width = ty.width();
    bits.map_or(Bits { shift: 0, width }, |bits| Bits { width: bits.width.clamp(1, width), ..bits })
}

impl<'a> Runner<'a> {
    pub fn new(evaluator: &Evaluator<'a>, scratch: Scratch) -> Runner<'a> {
        let Evaluator { db, process, frame } = *evaluator;
        let (copies, notes, slots, calls) = Default::default();
        Runner { db, process, frame, scratch, copies, notes, slots, calls, iterations: 0, float_mode: OnceCell::new() }
    }

    /// The mode of an operation on these types. The thread's is read only for floating ones.
    pub fn mode(&self, types: &[Scalar]) -> FloatMode {
        if !types.iter().any(|ty| ty.is_float()) {
            return FloatMode::default();
        }
        *self.float_mode.get_or_init(|| crate::float_mode::of(self.process, &self.frame.call))
    }

    pub fn run(&mut self, plan: &Plan, inputs: impl IntoIterator<Item = u128>) -> Outcome<u128> {
        self.slots.clear();
        self.slots.extend(inputs);
        self.slots.resize(self.slots.len().max(plan.slots as usize), 0);
        self.step(&plan.root)
    }

    /// The type and the value of a big-endian object. `None` for any other.
    pub fn load_big_endian(&self, ty: Type, address: u64, bits: Option<Bits>) -> Outcome<Option<(Type, u128)>> {
        if ty.may_be_big_endian()
            && bits.is_none()
            && let Some(scalar) = ty.representation(self.db)
        {
            self.check_byte_order(ty, self.load_raw(address, scalar, None)?)?;
        }
        let Some((ty, size, bits)) = ty.big_endian(self.db, bits) else { return Ok(None) };
        let Some(scalar) = ty.representation(self.db) else { return Ok(None) };
        let mut bytes = vec![0; size.into()];
        self.scratch.read(self.process.target(), address, &mut bytes)?;
        let whole = bytes.iter().fold(0, |whole, byte| whole << 8 | u128::from(*byte));
        let bits = value_bits(scalar, bits);
        Ok(Some((ty, scalar::extend(whole >> bits.shift, bits.width.into(), scalar.is_signed()))))
    }

    /// A scalar as it is in memory, even if no value of its type has those bits.
    pub fn load_raw(&self, address: u64, ty: Scalar, bits: Option<Bits>) -> Outcome<u128> {
        if ty == Scalar::X87 {
            self.check_x87(address)?;
        }
        let bits = value_bits(ty, bits);
        Ok(scalar::extend(
            self.scratch.read_bits(self.process.target(), address, bits)?,
            bits.width.into(),
            ty.is_signed(),
        ))
    }

    pub fn word(&self, address: u64) -> Outcome<u64> {
        Ok(self.load_raw(address, Scalar::U64, None)? as u64)
    }

    fn address(&mut self, step: &Step) -> Outcome<u64> {
        Ok(self.step(step)? as u64)
    }

    fn slot(&mut self, slot: u32) -> Outcome<&mut u128> {
        self.slots
            .get_mut(slot as usize)
            .ok_or_else(|| refusal(Code::Unsupported, "the plan needs an input that it was not given"))
    }

    pub fn step(&mut self, step: &Step) -> Outcome<u128> {
        match step {
            Step::Constant(bits) => Ok(*bits),
            Step::Slot(slot) => self.slot(*slot).copied(),
            _ => stacker::maybe_grow(256 << 10, 2 << 20, || self.compute(step)),
        }
    }

    fn compute(&mut self, step: &Step) -> Outcome<u128> {
        Ok(match step {
            Step::Constant(_) | Step::Slot(_) => self.step(step)?,
            Step::Data(bytes) => self.scratch.add(Object::of(bytes.clone()))?.into(),
            Step::Variable(variable, span) => self.variable(variable).map_err(|error| error.at(*span))?.into(),
            Step::OuterVariable { variable, function, span } => {
                self.outer_variable(variable, *function).map_err(|error| error.at(*span))?.into()
            }
            Step::Address(module, address) => {
                let loaded = self
                    .process
                    .loaded(*module)
                    .ok_or_else(|| refusal(Code::NoProcess, "the module that holds this is not loaded"))?;
                self.process.loaded_address(self.frame, loaded, *address)?.into()
            }
            Step::Register(number, span) => {
                Context::new(self.process, &self.frame.call).register(*number).map_err(|error| error.at(*span))?
            }
            Step::Let { slot, value, body } => {
                let value = self.step(value)?;
                let outer = std::mem::replace(self.slot(*slot)?, value);
                let result = self.step(body)?;
                *self.slot(*slot)? = outer;
                result
            }
            Step::Load { address, ty, bits, span } => {
                let address = self.address(address)?;
                match self.load_raw(address, *ty, *bits).map_err(|error| error.at(*span))? {
                    held @ 2.. if *ty == Scalar::Bool => {
                        let message = format!("this `bool` holds {held}, which is neither true nor false");
                        return Err(
                            Diagnostic::new(Code::Undefined, message, *span).help("it may not be initialised yet")
                        );
                    }
                    value => value,
                }
            }
            Step::Member { object, offset, .. } => self.address(object)?.wrapping_add(*offset).into(),
            Step::Element { base, index, stride } => {
                self.address(base)?.wrapping_add(self.address(index)?.wrapping_mul(*stride)).into()
            }
            Step::Unary(UnaryStep::Negate(ty), operand, span) => {
                let value = self.step(operand)?;
                scalar::negate(*ty, value).or_else(|fault| self.fault(fault, *ty, String::new, *span))?
            }
            Step::Unary(UnaryStep::Convert { from, to }, operand, span) => {
                let value = self.step(operand)?;
                self.mode(&[*from, *to])
                    .convert(*from, *to, value)
                    .or_else(|fault| self.fault(fault, *to, || scalar::text(*from, value), *span))?
            }
            Step::Binary(op, ty, a, b, span) => {
                let (a, b) = (self.step(a)?, self.step(b)?);
                let (a, b) = (self.forwarded(*ty, a), self.forwarded(*ty, b));
                self.mode(&[*ty])
                    .binary(*op, *ty, a, b)
                    .or_else(|fault| self.fault(fault, *ty, || (b as i128).to_string(), *span))?
            }
            Step::If(condition, then, otherwise) => {
                let chosen = if self.step(condition)? != 0 { then } else { otherwise };
                self.step(chosen)?
            }
            Step::Then(first, second) => self.step(first).and_then(|_| self.step(second))?,
            Step::Object { size, stores } => self.object(*size, stores)?.into(),
            Step::NonNull(pointer, span) => match self.step(pointer)? {
                0 => return Err(Diagnostic::new(Code::NullDereference, "this dereferences a null pointer", *span)),
                pointer => pointer,
            },
            Step::InProgram(address, span) => {
                let address = self.address(address)?;
                self.in_program(address).map_err(|error| error.at(*span))?.into()
            }
            Step::InScratch(address, class, span) => {
                let address = self.address(address)?;
                self.made_by_model(address, (*class).into()).map_err(|error| error.at(*span))?.into()
            }
            Step::Bounds { index, bound, span } => match (self.step(index)? as i128, self.step(bound)) {
                // An optimised kernel is not given the range of an accessor that it only subscripts.
                (index, Err(lost)) if lost.code == Code::OptimisedOut && self.frame.call.is_sycl() => index as u128,
                (_, Err(refusal)) => return Err(refusal),
                (index, Ok(bound)) if (0..bound as i128).contains(&index) => index as u128,
                (index, Ok(bound)) => {
                    return Err(Diagnostic::new(
                        Code::OutOfRange,
                        format!("index {index} is out of range: the bound is {}", bound as i128),
                        *span,
                    ));
                }
            },
            Step::Require(requirement, body) => self.require(requirement).and_then(|()| self.step(body))?,
            Step::Loop { state, condition, result, span } => {
                self.repeat(state, condition, *span).and_then(|()| self.step(result))?
            }
            Step::DynamicCast { object, from, to, span } => {
                let object = self.address(object)?;
                self.dynamic_cast(object, *from, *to).map_err(|error| error.at(*span))?.into()
            }
            Step::Native(native, operands, span) => {
                let mut values = [0; 4];
                for (value, operand) in values.iter_mut().zip(operands) {
                    *value = self.step(operand)?;
                }
                self.native(native, &values[..operands.len().min(4)]).map_err(|error| error.at(*span))?
            }
            Step::Call(invocation) => self.call(invocation)?,
            Step::Placed(code) => self.place(code)?.into(),
            Step::Retyped(operand, _) | Step::Modelled(_, operand) => self.step(operand)?,
            Step::Remarked { body, notes, help } => self.remarked(body, notes, help)?,
            Step::Refuse(diagnostic, _) => return Err(diagnostic.clone()),
        })
    }

    fn remarked(&mut self, body: &Step, notes: &[Diagnostic], help: &[String]) -> Outcome<u128> {
        use Code::*;
        let value = self.step(body).map_err(|error| match error.code {
            NeverInstantiated | InlinedEverywhere | RemovedByLinker | IncompleteType | Unsupported | UnknownLayout
            | NeedsGpu => help.iter().fold(error, Diagnostic::help),
            _ => error,
        })?;
        self.notes.extend_from_slice(notes);
        Ok(value)
    }

    /// A pointer from before a call must compare equal to the one that the callee was given.
    fn forwarded(&self, ty: Scalar, bits: u128) -> u128 {
        let moved = self.scratch.forward(bits as u64);
        if moved != bits as u64 && matches!(ty, Scalar::I64 | Scalar::U64) { moved.into() } else { bits }
    }

    fn fault(&mut self, fault: Fault, ty: Scalar, operand: impl FnOnce() -> String, span: Span) -> Outcome<u128> {
        let (code, message) = match fault {
            Fault::Overflow(wrapped) => {
                if !self.notes.iter().any(|note| note.span == span) {
                    let message =
                        format!("this overflows `{}`, which C++ leaves undefined; the result has wrapped", ty.text());
                    self.notes.push(*Diagnostic::new(Code::SignedOverflow, message, span));
                }
                return Ok(wrapped);
            }
            Fault::DivisionByZero => (Code::DivisionByZero, "this divides by zero".to_string()),
            Fault::ShiftOutOfRange => (
                Code::Undefined,
                format!("`{}` has {} bits, and cannot be shifted by {}", ty.text(), ty.size() * 8, operand()),
            ),
            Fault::FloatMode => {
                return Err(
                    crate::float_mode::refusal(self.mode(&[Scalar::F64]), &format!("this `{}`", ty.text())).at(span)
                );
            }
            Fault::DoesNotFit => (Code::Undefined, format!("{} does not fit in `{}`", operand(), ty.text())),
        };
        Err(Diagnostic::new(code, message, span))
    }

    fn in_program(&self, address: u64) -> Outcome<u64> {
        let Some(object) = self.scratch.object_at(address) else { return Ok(address) };
        if let Some((variable, _)) = self
            .copies
            .iter()
            .find(|(_, copy)| self.scratch.object_at(*copy).is_some_and(|it| std::ptr::eq(it, object)))
            && let offsight_resolver::Storage::Either { doubt, .. } = &variable.storage
        {
            return Err(doubt.clone());
        }
        Err(match (object.wholly_missing(address, 1), &object.variable) {
            (Some(cause), _) => Box::new(cause.clone()),
            (None, Some(name)) => refusal(
                Code::OptimisedOut,
                format!("`{name}` has a value but no address: it is not in the program's memory here"),
            ),
            (None, None) => refusal(Code::Unsupported, "this value is a temporary, and has no address in the program"),
        })
    }

    /// Refuses an object of the program's: only a model describes its type, and not as the compiler laid it out.
    pub fn made_by_model(&self, address: u64, ty: Type) -> Outcome<u64> {
        // A call makes objects as the compiler lays them out, which only the models of strings repeat.
        let is_exact = ty.class().is_some_and(|class| class.has_library_layout(self.db));
        match self.scratch.object_at(address) {
            Some(object) if object.variable.is_none() && (is_exact || !object.is_block()) => Ok(address),
            _ => Err(refusal(
                Code::UnknownLayout,
                format!("the debug info does not give the layout of `{}`", ty.spell(self.db)),
            )
            .help("build with `-fstandalone-debug` (clang) or `-femit-class-debug-always` (GCC)")),
        }
    }

    fn object(&mut self, size: u64, stores: &[Store]) -> Outcome<u64> {
        let mut object = Object::zeroed(size)?;
        for store in stores {
            let value = self.step(&store.value)?;
            match store.what {
                Stored::Copy(size) => {
                    self.scratch.copy(self.process.target(), value as u64, size, &mut object, store.offset)?
                }
                Stored::Scalar(ty, bits) => {
                    let bits = value_bits(ty, bits);
                    object.set_bits(
                        store.offset.saturating_mul(8).saturating_add(bits.shift.into()),
                        &value.to_le_bytes(),
                        0,
                        bits.width.into(),
                    );
                }
            }
        }
        self.scratch.add(object)
    }

    fn require(&mut self, requirement: &Requirement) -> Outcome<()> {
        if self.step(&requirement.condition)? != 0 {
            return Ok(());
        }
        let shown = |(name, ty, operand): &(String, Scalar, Node)| {
            Some(format!("`{name}` is {}", scalar::text(*ty, self.step(operand).ok()?)))
        };
        let operands: Vec<String> = requirement.shown.iter().filter_map(shown).collect();
        let message = if operands.is_empty() {
            requirement.message.clone()
        } else {
            format!("{}: {}", requirement.message, operands.join(", "))
        };
        Err(Diagnostic::new(requirement.code, message, requirement.span))
    }

    fn repeat(&mut self, state: &[(u32, Node, Node)], condition: &Step, span: Span) -> Outcome<()> {
        let older = self.scratch.count();
        let mut values = Vec::with_capacity(state.len());
        for (slot, first, _) in state {
            let value = self.step(first)?;
            *self.slot(*slot)? = value;
            values.push(value);
        }
        let (mut cycle, mut kept) = (CycleFinder::default(), self.scratch.count());
        while self.step(condition)? != 0 {
            self.iterations += 1;
            self.process.proceed()?;
            if cycle.has_seen(&values) {
                return Err(corrupt(CYCLE).at(span));
            } else if self.iterations > MAX_ITERATIONS {
                return Err(corrupt("it has no end after 16 million steps").at(span));
            }
            for (value, (_, _, next)) in values.iter_mut().zip(state) {
                *value = self.step(next)?;
            }
            for (value, (slot, ..)) in values.iter().zip(state) {
                *self.slot(*slot)? = *value;
            }
            if self.scratch.count() > kept + RELEASE_AFTER {
                self.scratch.release(older, values.iter().map(|value| *value as u64));
                kept = self.scratch.count();
            }
        }
        Ok(())
    }
}
