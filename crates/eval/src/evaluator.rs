//! Runs plans in a frame, and keeps their results.

use offsight_resolver::scalar;
use offsight_resolver::{Code, Db, Diagnostic, Kind, Outcome, Plan, Scalar, Type};

use crate::run::Runner;
use crate::scratch::{Object, Scratch};
use crate::show::Printer;
use crate::{Format, Limits, Process, Reached, StackFrame, Target, direct, reach, refusal};

#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub(crate) db: &'a dyn Db,
    pub(crate) process: &'a Process,
    pub(crate) frame: &'a StackFrame,
}

/// A plan's result. An object in the program's memory is read only when it is shown or saved.
#[derive(Clone)]
pub struct Value {
    pub(crate) ty: Type,
    /// A scalar's bits, or an object's address.
    pub(crate) bits: u128,
    pub(crate) scratch: Scratch,
    pub(crate) notes: Vec<Diagnostic>,
    /// Where in the program the object was copied from.
    origin: Option<u64>,
    /// It is listed as a base of an object, and so is not shown as that whole object.
    pub(crate) is_base: bool,
}

/// A copy of a value, which outlives the stop that it was made at.
#[derive(Clone)]
pub struct Saved {
    pub(crate) value: Value,
}

impl Value {
    pub(crate) fn new(ty: Type, bits: u128, scratch: Scratch) -> Value {
        Value { ty, bits, scratch, notes: Vec::new(), origin: None, is_base: false }
    }

    pub(crate) fn into_base(self) -> Value {
        Value { is_base: true, ..self }
    }

    /// Whether its own bytes are known without the program's memory.
    pub fn is_self_contained(&self) -> bool {
        self.ty.is_scalar() || self.scratch.object_at(self.bits as u64).is_some()
    }

    /// Whether both have one type, and the same bits or address.
    pub fn is_same_object(&self, db: &dyn Db, other: &Value) -> bool {
        let is_temporary = |value: &Value| !value.ty.is_scalar() && value.is_self_contained();
        self.bits == other.bits
            && !is_temporary(self)
            && self.ty.unqualified().spell(db) == other.ty.unqualified().spell(db)
    }

    pub fn ty(&self) -> Type {
        self.ty
    }

    /// A scalar's bits, or an object's address.
    pub fn bits(&self) -> u128 {
        self.bits
    }

    /// The temporaries that it refers to.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// What the result depends on that C++ or the debug info leaves open.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }
}

impl Saved {
    /// An input of a 64-bit integer type.
    pub fn index(ty: Type, index: i64) -> Saved {
        Saved::in_place(Value::new(ty, i128::from(index) as u128, Scratch::default()))
    }

    /// An input that holds only for this stop: an object of any size stays where it is.
    pub fn in_place(value: Value) -> Saved {
        Saved { value }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn into_value(self) -> Value {
        self.value
    }

    pub fn ty(&self) -> Type {
        self.value.ty
    }

    /// The original stands in for the copy while the two are equal, since a list or tree points into itself.
    pub fn as_input(&self, target: &dyn Target) -> u128 {
        let copy = self.value.scratch.object_at(self.value.bits as u64);
        let unchanged = self.value.origin.filter(|origin| copy.is_some_and(|copy| copy.equals(target, *origin)));
        unchanged.map_or(self.value.bits, u128::from)
    }
}

impl Process {
    /// The value of a plan that only reads memory and computes, which needs no database. `None` if it does more, or fails.
    pub fn run_directly(&self, frame: &StackFrame, plan: &Plan) -> Option<Value> {
        self.proceed().ok()?;
        Some(Value::new(plan.ty, direct::run(self, frame, plan)?, Scratch::default()))
    }
}

impl<'a> Evaluator<'a> {
    pub fn process(&self) -> &'a Process {
        self.process
    }

    pub fn new(db: &'a dyn Db, process: &'a Process, frame: &'a StackFrame) -> Evaluator<'a> {
        Evaluator { db, process, frame }
    }

    /// `inputs` are the values of the `$variables` that the plan was made with, in the same order.
    pub fn run(&self, plan: &Plan, inputs: &[&Saved]) -> Outcome<Value> {
        self.process.proceed()?;
        if inputs.is_empty()
            && let Some(bits) = direct::run(self.process, self.frame, plan)
        {
            if cfg!(debug_assertions) {
                let mut full = Runner::new(self, Scratch::default());
                assert_eq!((full.run(plan, []), full.notes), (Ok(bits), Vec::new()), "the runners disagree");
            }
            return Ok(Value::new(plan.ty, bits, Scratch::default()));
        }
        let mut runner = Runner::new(self, Scratch::default());
        for input in inputs {
            if runner.scratch.conflicts_with(&input.value.scratch) {
                let message = "two of these `$` values share an object, which a call changed for only one of them";
                return Err(refusal(Code::Unsupported, message).help("use them in separate expressions"));
            }
            runner.scratch.adopt(&input.value.scratch);
            runner.notes.extend(input.value.notes.iter().cloned());
        }
        let bits = runner.run(plan, inputs.iter().map(|input| input.as_input(self.process.target())))?;
        let ty = match plan.length.as_ref().zip(plan.ty.elements(self.db)) {
            Some((length, (element, _))) => element.array(self.db, Some(runner.step(length)? as u64)),
            None => plan.ty,
        };
        if runner.calls.first_call.is_some() && matches!(ty.kind, Kind::Void | Kind::Arithmetic(_) | Kind::Enum(_)) {
            // The history need not keep what the calls allocated.
            runner.scratch = Scratch::default();
        }
        Ok(Value { notes: runner.notes, ..Value::new(ty, bits, runner.scratch) })
    }

    /// The value for people: escaped, and bounded in depth and length.
    ///
    /// A member that cannot be read says so in the text. A value of which nothing can be read is refused.
    pub fn show(&self, value: &Value, format: Option<Format>) -> Outcome<String> {
        let printer = Printer::new(Runner::new(self, value.scratch.clone()), format);
        if value.is_base {
            printer.print_as_declared(value.ty, value.bits)
        } else {
            printer.print(value.ty, value.bits)
        }
    }

    /// An arithmetic, enum or pointer value for programs: a decimal integer, or a `double` in digits that round-trip.
    pub fn scalar(&self, value: &Value) -> Option<String> {
        let ty = match value.ty.kind {
            Kind::Pointer(_) if value.scratch.object_at(value.bits as u64).is_some() => None,
            Kind::Arithmetic(_) | Kind::Enum(_) | Kind::Pointer(_) | Kind::Nullptr => value.ty.representation(self.db),
            _ => None,
        }?;
        Some(match ty.is_float().then(|| scalar::to_f64(ty, value.bits)) {
            Some(wide) if wide.is_nan() => "nan".to_string(),
            Some(wide) => format!("{wide:?}"),
            None => scalar::text(ty, value.bits),
        })
    }

    pub fn is_true(&self, value: &Value) -> Outcome<bool> {
        let ty = value.ty.representation(self.db).filter(|_| !matches!(value.ty.kind, Kind::MemberPointer(..)));
        let mode = |ty: Scalar| {
            if ty.is_float() { crate::float_mode::of(self.process, &self.frame.call) } else { Default::default() }
        };
        let truth = ty.and_then(|ty| mode(ty).convert(ty, Scalar::Bool, value.bits).ok());
        truth.map(|bits| bits != 0).ok_or_else(|| {
            refusal(Code::IllFormed, format!("a value of type `{}` is not a condition", value.ty.spell(self.db)))
        })
    }

    /// Where an object lies in the program.
    pub fn address(&self, value: &Value) -> Option<u64> {
        (!value.is_self_contained() && value.ty.kind != Kind::Void).then_some(value.bits as u64)
    }

    /// The value as the program would store it.
    pub fn bytes(&self, value: &Value) -> Outcome<Vec<u8>> {
        let (db, ty) = (self.db, value.ty);
        let unknown = || refusal(Code::UnknownLayout, format!("the layout of `{}` is not known", ty.spell(db)));
        let is_described = ty.class().is_none_or(|class| class.layout(db).is_some_and(|own| own.definition.is_some()));
        let size = ty.size(db).filter(|_| is_described).ok_or_else(unknown)?;
        let mut bytes = vec![0; Object::zeroed(size).map(|_| size as usize)?];
        if ty.is_scalar() {
            bytes.iter_mut().zip(value.bits.to_le_bytes()).for_each(|(byte, own)| *byte = own);
        } else {
            value.scratch.read(self.process.target(), value.bits as u64, &mut bytes)?;
        }
        let is_private = |word: &[u8; 8]| value.scratch.object_at(u64::from_le_bytes(*word)).is_some();
        if bytes.as_chunks().0.iter().any(is_private) {
            return Err(refusal(Code::Unsupported, "the value points to a temporary, which has no address"));
        }
        Ok(bytes)
    }

    /// Copies the object itself. What it points to in the program stays there.
    pub fn save(&self, value: &Value) -> Outcome<Saved> {
        let (ty, mut bits, mut scratch) = (value.ty, value.bits, value.scratch.clone());
        let (address, mut origin) = (bits as u64, value.origin);
        if !ty.is_scalar() && !matches!(ty.kind, Kind::Function(_)) && scratch.object_at(address).is_none() {
            let size = ty.size(self.db).ok_or_else(|| {
                refusal(Code::IncompleteType, format!("a value of type `{}` cannot be kept", ty.spell(self.db)))
            })?;
            if ty.class().and_then(|class| class.layout(self.db)).is_some_and(|layout| layout.definition.is_none()) {
                Runner::new(self, Scratch::default()).made_by_model(address, ty)?;
            }
            let mut copy = Object::zeroed(size)?;
            scratch.copy(self.process.target(), address, size, &mut copy, 0)?;
            (bits, origin) = (scratch.add(copy)?.into(), Some(address));
        }
        scratch.release(0, [bits as u64]);
        let mut notes = Vec::new();
        if scratch.has_writes() {
            let mut kept = scratch.without_writes();
            kept.release(0, [bits as u64]);
            let shown = |scratch: &Scratch| self.show(&Value::new(ty, bits, scratch.clone()), None).ok();
            if shown(&kept) != shown(&scratch) {
                let message = "this value cannot be kept: it shows memory of the program's that its call wrote, and those writes end with the expression";
                return Err(
                    refusal(Code::Unsupported, message).help("make the call in the expression that uses its result")
                );
            } else if kept.points_to_writes(bits as u64, &scratch, self.process.target()) {
                let message = "a `$` value here points to the program's own memory; what its call wrote there ended with that expression";
                notes.push(
                    *refusal(Code::Assumed, message).help("to see those writes, make the call in this expression"),
                );
            }
            scratch = kept;
        }
        Ok(Saved { value: Value { origin, notes, ..Value::new(ty, bits, scratch) } })
    }

    /// Reads an array or a container with all its elements, as [`Evaluator::read_reachable`] does within its limits.
    pub fn read_whole(&self, value: &Value) -> Outcome<Vec<offsight_target::Text>> {
        if value.ty.is_scalar() || matches!(value.ty.kind, Kind::Void | Kind::Function(_)) {
            let message = format!("a value of type `{}` is not an array or a container", value.ty.spell(self.db));
            return Err(refusal(Code::IllFormed, message).help("for `n` elements after a pointer, write `*p@n`"));
        }
        reach::read_whole(Runner::new(self, value.scratch.clone()), value.ty, value.bits as u64)
    }

    /// The value that these bytes are in the program's memory. `None` if the type has another size.
    pub fn value_of_bytes(&self, ty: Type, bytes: &[u8]) -> Option<Value> {
        if ty.size(self.db)? != bytes.len() as u64 {
            return None;
        }
        let mut scratch = Scratch::default();
        let bits = match ty.is_scalar() {
            true => {
                let address = scratch.add(Object::of(bytes.to_vec())).ok()?;
                Runner::new(self, std::mem::take(&mut scratch))
                    .load_raw(address, ty.representation(self.db)?, None)
                    .ok()?
            }
            false => scratch.add(Object::of(bytes.to_vec())).ok()?.into(),
        };
        Some(Value::new(ty, bits, scratch))
    }

    /// Reads all that the frame's variables and its unit's globals lead to, so that a recording target can note it.
    ///
    /// Use a process that has cached nothing yet.
    pub fn read_reachable(&self, limits: &Limits) -> Reached {
        reach::read_reachable(Runner::new(self, Scratch::default()), limits)
    }
}
