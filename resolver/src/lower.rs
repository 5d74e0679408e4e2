//! Prints a plan as a plain C expression over members, for another debugger's watch window or breakpoint condition.
//!
//! Checks are left out, since C cannot refuse; only a breakpoint's condition keeps them. Temporaries are dissolved
//! into the values that were stored in them.

mod address;

mod form;
mod guard;

use std::rc::Rc;
use std::sync::Arc;

use offsight_grammar::BinaryOp;
use rustc_hash::FxHashMap;

use crate::Scalar;
use crate::scalar;
use crate::stack::deeper;
use crate::{
    Code, Db, Kind, Node, Outcome, Plan, Query, Retyping, Scope, Step, Store, Stored, Type, UnaryStep, Variable,
};
use form::{Form, POSTFIX, PREFIX, Text, no_form};

/// How many `?:` there may be, when each is counted at each of its uses.
const MAX_CHOICES: u32 = 1024;

struct Lowerer<'a> {
    db: &'a dyn Db,
    scope: Scope,
    slots: FxHashMap<u32, Form>,
    choices: u32,
    /// `None` if checks are left out.
    guards: Option<guard::Guards>,
}

/// `scope` is the one that the plan was made in.
pub fn lower(db: &dyn Db, scope: Scope, plan: &Plan) -> Outcome<String> {
    if plan.query != Query::Value || plan.ty.kind == Kind::Void {
        return no_form("it is not a value");
    }
    let form = Lowerer::new(db, scope).form(&plan.root)?;
    let text = match (plan.ty.kind, plan.ty.representation(db).filter(|_| plan.ty.is_scalar())) {
        (Kind::MemberPointer(..), _) => return no_form("C has no pointers to members"),
        (Kind::Pointer(_), _) => address::pointer(db, &form, plan.ty),
        (Kind::Arithmetic(ty), _) => form.number(db, ty.scalar),
        (_, Some(ty)) => form.text(db, ty),
        _ if matches!(form, Form::Temporary(..)) => {
            no_form("its value is a temporary object; lower one of its members or elements")
        }
        _ if plan.length.is_some() => no_form("its length is known only at run time; lower one of its elements"),
        _ => address::object(db, &form, plan.ty),
    };
    text.map(|text| text.code)
}

/// Whether a module other than the one that holds a variable describes a copy of its own.
fn has_namesake_module(db: &dyn Db, variable: &Variable) -> bool {
    if variable.is_automatic() || variable.name == variable.qualified_name {
        return false;
    }
    let mut others = variable.module.realm(db).modules(db).iter().filter(|module| module.role(db) == crate::Role::Host);
    others.any(|&module| {
        let Some(info) = module.debug_info(db) else { return false };
        let dies = info.find(&variable.name).filter_map(|indexed| info.die(indexed.id));
        let mut defined = dies.filter(|die| die.tag() == gimli::DW_TAG_variable && die.has(gimli::DW_AT_location));
        defined.any(|die| {
            let other = crate::variable(db, crate::Entry::of(db, module, &die));
            other.qualified_name == variable.qualified_name && module != variable.module && !is_copied(db, variable)
        })
    })
}

/// Debuggers know that the executable's copy of a library's variable is the one in use.
fn is_copied(db: &dyn Db, variable: &Variable) -> bool {
    let crate::Storage::Located(location) = &variable.storage else { return false };
    let Some(&[offsight_image::Op::Address(address)]) = location.at(0).map(|ops| &ops[..]) else { return false };
    let mut slots = variable.module.image(db).dynamic().all_slots().iter();
    slots.any(|slot| slot.kind == offsight_image::SlotKind::Copy && slot.address == address)
}

/// A branch that only reports a fault in the program's data.
fn is_check(step: &Step) -> bool {
    matches!(step, Step::Refuse(refusal, None) if matches!(refusal.code, Code::NullDereference | Code::OutOfRange))
}

impl<'a> Lowerer<'a> {
    fn new(db: &'a dyn Db, scope: Scope) -> Lowerer<'a> {
        Lowerer { db, scope, slots: FxHashMap::default(), choices: 0, guards: None }
    }

    fn form(&mut self, step: &Node) -> Outcome<Form> {
        deeper(|| match self.guards {
            Some(_) => self.translate_checked(step),
            None => self.translate(step),
        })
    }

    fn choice(&mut self, condition: Text, a: Form, b: Form) -> Outcome<Form> {
        self.choices += 1;
        if self.choices > MAX_CHOICES {
            return no_form("it would be too long");
        }
        Ok(Form::Choice(condition, Rc::new(a), Rc::new(b)))
    }

    fn each_arm(&mut self, form: &Form, change: &dyn Fn(&Form) -> Outcome<Form>) -> Outcome<Form> {
        match form {
            Form::Choice(condition, a, b) => deeper(|| {
                let (a, b) = (self.each_arm(a, change)?, self.each_arm(b, change)?);
                self.choice(condition.clone(), a, b)
            }),
            Form::NotC(_) => Ok(form.clone()),
            _ => change(form),
        }
    }

    fn changed(&mut self, step: &Node, change: &dyn Fn(&Form) -> Outcome<Form>) -> Outcome<Form> {
        self.form(step).and_then(|form| self.each_arm(&form, change))
    }

    fn translate(&mut self, step: &Step) -> Outcome<Form> {
        let db = self.db;
        Ok(match step {
            Step::Constant(bits) => Form::Number(*bits),
            Step::Variable(variable, _) => self.variable(variable)?,
            Step::Slot(slot) => {
                self.slots.get(slot).cloned().map_or_else(|| no_form("it uses a `$` variable of offsight's"), Ok)?
            }
            Step::Let { slot, value, body } => {
                let value = self.form(value)?;
                self.slots.insert(*slot, value);
                self.form(body)?
            }
            Step::Load { address, ty, bits, .. } => {
                self.changed(address, &|address| address::load(db, address, *ty, bits.is_some()))?
            }
            Step::Member { object, offset, name } => {
                self.changed(object, &|object| address::member(db, object, *offset, name.as_deref()))?
            }
            Step::Element { base, index, stride } => {
                let index = self.form(index)?;
                self.changed(base, &|base| address::element(db, base, &index, *stride))?
            }
            Step::Unary(UnaryStep::Negate(ty), operand, _) => self.changed(operand, &|form| negate(db, form, *ty))?,
            Step::Unary(UnaryStep::Convert { from, to }, operand, _) => convert(db, &self.form(operand)?, *from, *to)?,
            Step::Binary(op, ty, left, right, _) => binary(db, *op, *ty, self.form(left)?, self.form(right)?)?,
            Step::If(_, check, other) | Step::If(_, other, check) if is_check(check) => self.form(other)?,
            Step::If(condition, then, otherwise) => match self.form(condition)? {
                Form::Number(truth) => self.form(if truth != 0 { then } else { otherwise })?,
                condition => {
                    let (a, b) = (self.arm(&condition, true, then)?, self.arm(&condition, false, otherwise)?);
                    self.choice(condition.text(db, Scalar::Bool)?, a, b)?
                }
            },
            Step::Object { size, stores } => self.temporary(*size, stores)?,
            Step::Retyped(operand, how) => match (how, &**operand) {
                (Retyping::Reference, Step::Load { address, .. }) => self.changed(address, &|at| referent(db, at))?,
                (Retyping::Reference, _) => self.form(operand)?,
                (Retyping::Decay, _) => self.changed(operand, &|array| decay(db, array))?,
                (Retyping::Cast(ty), _) => self.changed(operand, &|address| cast(db, address, *ty))?,
            },
            Step::Then(_, inner)
            | Step::Require(_, inner)
            | Step::Bounds { index: inner, .. }
            | Step::Remarked { body: inner, .. }
            | Step::Modelled(_, inner) => self.form(inner)?,
            Step::NonNull(inner, _) | Step::InProgram(inner, _) => self.form(inner)?,
            Step::InScratch(inner, ..) => self.changed(inner, &|form| match form {
                Form::Temporary(..) => Ok(form.clone()),
                _ => no_form("the debug info does not give the layout of an object in it"),
            })?,
            Step::Refuse(refusal, _) => return Err(refusal.clone()),
            Step::Data(_) => Form::NotC("it reads a string literal"),
            Step::OuterVariable { .. } => Form::NotC("it uses a local of another frame"),
            Step::Address(..) | Step::Register(..) => Form::NotC("it uses a register or a function's address"),
            Step::Loop { .. } => Form::NotC("it needs a loop"),
            Step::DynamicCast { .. } => Form::NotC("it needs the object's dynamic type"),
            Step::Native(crate::Native::WorkItem(_), ..) => {
                Form::NotC("the work-item's ids are in the runtime, not in a variable")
            }
            Step::Native(crate::Native::ByteOrder(_), value, _) if let [value] = &value[..] => self.form(value)?,
            Step::Native(crate::Native::Math(name, _), ..) if name == "fma" => {
                Form::NotC("it needs a fused multiplication and addition")
            }
            Step::Native(..) => Form::NotC("it needs a library function"),
            // Even if its result is not used, the rest of the expression sees what it wrote.
            Step::Call(..) | Step::Placed(..) => return no_form("it calls a function"),
        })
    }

    /// The variable that a name stands for at the stop.
    fn named(&self, name: &str) -> Option<Arc<Variable>> {
        let mut step = crate::plan(self.db, self.scope, name, &[]).ok()?.root.clone();
        loop {
            step = match &*step {
                Step::Variable(variable, _) => return Some(variable.clone()),
                Step::Load { address: inner, .. } | Step::Retyped(inner, _) => inner.clone(),
                _ => return None,
            };
        }
    }

    /// Debuggers look a qualified name up from the stop's namespace, and lldb does so even after a leading `::`.
    fn variable(&self, variable: &Variable) -> Outcome<Form> {
        let name = &variable.qualified_name;
        let is_hidden = match name.strip_prefix("::") {
            Some(plain) => self
                .named(plain)
                .is_some_and(|other| other.qualified_name.contains("::") && other.qualified_name != *name),
            None => name.contains("::") && self.named(name).is_none_or(|other| other.qualified_name != *name),
        };
        Ok(match is_hidden {
            _ if name.contains('<') => Form::NotC("lldb cannot find a static member of a template's instance"),
            _ if has_namesake_module(self.db, variable) => {
                Form::NotC("several modules define a variable in it, and a debugger may choose another copy")
            }
            true => Form::NotC("a debugger that stands here would take a name in it for another variable"),
            false => Form::Place(Text::new(name.clone(), POSTFIX, variable.ty)?),
        })
    }

    fn temporary(&mut self, size: u64, stores: &[Store]) -> Outcome<Form> {
        // Nothing is written, so a copy of a whole object is as good as the object.
        if let [Store { offset: 0, what: Stored::Copy(copied), value }] = stores
            && *copied == size
        {
            return self.form(value);
        }
        let mut parts = Vec::new();
        for store in stores {
            match (store.what, self.form(&store.value)?) {
                (Stored::Scalar(_, Some(_)), _) => return Ok(Form::NotC("it sets a bit-field of a temporary")),
                (what, value) => parts.push((store.offset, what, value)),
            }
        }
        Ok(Form::Temporary(Rc::new(parts), 0))
    }
}

/// A debugger follows a reference by itself.
fn referent(db: &dyn Db, address: &Form) -> Outcome<Form> {
    match address {
        Form::Place(place) if let Some(ty) = place.ty.referent(db) => Ok(Form::Place(Text { ty, ..place.clone() })),
        _ => address::load(db, address, Scalar::U64, false),
    }
}

fn decay(db: &dyn Db, address: &Form) -> Outcome<Form> {
    let array = address.place(db)?.filter(|array| matches!(array.ty.kind, Kind::Array(..)));
    Ok(array.map_or_else(|| address::moved(address, 0), Form::First))
}

fn cast(db: &dyn Db, address: &Form, ty: Type) -> Outcome<Form> {
    // Debuggers find a template's instance only under the compiler's own spelling, if at all.
    let has_simple_name = !ty.name_in_debug_info(db).contains(['<', '(']);
    Ok(match address {
        Form::Temporary(..) | Form::Number(_) => address.clone(),
        _ if ty.pointee(db).is_none() => Form::Value(address.number(db, Scalar::U64)?),
        _ if has_simple_name => Form::Value(address::pointer(db, address, ty)?),
        _ => address::moved(address, 0),
    })
}

fn negate(db: &dyn Db, operand: &Form, ty: Scalar) -> Outcome<Form> {
    if let Form::Number(bits) = operand
        && let Ok(bits) = scalar::negate(ty, *bits)
    {
        return Ok(Form::Number(bits));
    }
    let mut text = operand.number(db, ty)?;
    // What is taken from a pointer is negated in this type, without a conversion.
    if ty == Scalar::I128 && text.ty.representation(db) != Some(ty) {
        text = text.cast(db, Type::LONG)?;
    }
    Text::new(format!("-{}", text.at(PREFIX + 1)), PREFIX, text.ty).map(Form::Value)
}

fn convert(db: &dyn Db, operand: &Form, from: Scalar, to: Scalar) -> Outcome<Form> {
    match operand {
        Form::Number(bits) => {
            Ok(scalar::convert(from, to, *bits).map_or(Form::NotC("a conversion in it is undefined"), Form::Number))
        }
        Form::NotC(_) => Ok(operand.clone()),
        _ if to == Scalar::Bool => binary(db, BinaryOp::Ne, from, operand.clone(), Form::Number(0)),
        _ if to.is_float() && to.size() == 2 => Ok(Form::NotC("debuggers cannot round to half precision")),
        _ if !to.is_float() && to.size() > 8 => Ok(Form::NotC("debuggers cannot compute with 128 bits")),
        _ => {
            let text = operand.text(db, from)?;
            Text::new(format!("({}){}", to.text(), text.at(PREFIX)), PREFIX, to).map(Form::Value)
        }
    }
}

fn binary(db: &dyn Db, op: BinaryOp, ty: Scalar, a: Form, b: Form) -> Outcome<Form> {
    let is_integer = !ty.is_float();
    Ok(match (a, b) {
        (Form::Number(a), Form::Number(b)) if let Ok(bits) = scalar::binary(op, ty, a, b) => Form::Number(bits),
        (unspeakable @ Form::NotC(_), _) | (_, unspeakable @ Form::NotC(_)) => unspeakable,
        _ if is_integer && ty.size() > 8 => Form::NotC("debuggers cannot compute with 128 bits"),
        (Form::Number(0), other) | (other, Form::Number(0)) if op == BinaryOp::Add && is_integer => other,
        (Form::Number(0), _) if op == BinaryOp::Mul && is_integer => Form::Number(0),
        (a, b) => {
            let result = if op.is_comparison() { Scalar::Bool } else { ty };
            Form::Value(a.number(db, ty)?.joined(op, &b.number(db, ty)?, result)?)
        }
    })
}
