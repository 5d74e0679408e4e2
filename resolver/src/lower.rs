//! Prints a plan as a plain C expression over members, for another debugger's watch window or breakpoint condition.
//!
//! Checks are left out, since C cannot refuse. Temporaries are dissolved into the values that were stored in them.

use std::rc::Rc;

use offsight_grammar::{Arithmetic, BinaryOp};
use rustc_hash::FxHashMap;

use crate::scalar::{self, Properties};
use crate::{Code, Db, Diagnostic, Kind, Node, Outcome, Plan, Query, Retyping, Span, Step, Stored, Type, UnaryStep};

/// Slots are written out at each use, so the text can grow much faster than the plan.
const MAX_LENGTH: usize = 1 << 16;
const POSTFIX: u8 = 18;
const PREFIX: u8 = 16;
const CONDITIONAL: u8 = 2;

/// C text, with the precedence of its outermost operator.
#[derive(Clone)]
struct Text(String, u8);

impl Text {
    fn at(&self, precedence: u8) -> String {
        if self.1 >= precedence { self.0.clone() } else { format!("({})", self.0) }
    }
}

#[derive(Clone)]
enum Form {
    Number(u128),
    Value(Text),
    /// The address of this lvalue.
    Place(Text),
    /// The address of this array's first element.
    First(Text),
    /// An address in a temporary: its scalars by offset, and the offset of this part.
    Temporary(Rc<Vec<(u64, Arithmetic, Form)>>, u64),
    /// An array, or a class that was copied whole, inside a temporary.
    Unspeakable(&'static str),
}

struct Lowerer<'a> {
    db: &'a dyn Db,
    slots: FxHashMap<u32, Form>,
}

fn no_form<T>(why: &str) -> Outcome<T> {
    Err(Diagnostic::new(Code::Unsupported, format!("this has no form in plain C: {why}"), Span::default())
        .help("`offsight suggest` gives code that makes a plain debugger evaluate it"))
}

pub fn lower(db: &dyn Db, plan: &Plan) -> Outcome<String> {
    if plan.query != Query::Value {
        return no_form("it is not a value");
    }
    let mut lowerer = Lowerer { db, slots: FxHashMap::default() };
    let form = lowerer.form(&plan.root)?;
    match (form, plan.ty.representation(db).filter(|_| plan.ty.is_scalar())) {
        (form, Some(ty)) => Ok(text(form, ty)?.0),
        (Form::Temporary(..), None) => no_form("its value is a temporary object; lower one of its members or elements"),
        (form, None) => Ok(place(form)?.0),
    }
}

fn literal(bits: u128, ty: Arithmetic) -> Outcome<Text> {
    let digits = scalar::text(ty, bits);
    let text = match ty {
        _ if ty.size() > 8 && i64::try_from(bits as i128).is_err() || digits.ends_with(['n', 'f']) => {
            return no_form("it has a constant that debuggers cannot read");
        }
        Arithmetic::Double if !digits.contains(['.', 'e']) => digits + ".0",
        Arithmetic::Double => digits,
        _ if ty.is_float() => return Ok(Text(format!("({}){:?}", ty.text(), scalar::to_f64(ty, bits)), PREFIX)),
        Arithmetic::UnsignedInt => digits + "U",
        Arithmetic::UnsignedLong | Arithmetic::UnsignedLongLong => digits + "UL",
        _ if ty.size() >= 8 => digits + "L",
        _ => digits,
    };
    let precedence = if text.starts_with('-') { PREFIX } else { POSTFIX };
    Ok(Text(text, precedence))
}

fn text(form: Form, ty: Arithmetic) -> Outcome<Text> {
    match form {
        Form::Number(bits) => literal(bits, ty),
        Form::Value(text) => Ok(text),
        Form::Place(place) => Ok(Text(format!("&{}", place.at(PREFIX)), PREFIX)),
        Form::First(array) => Ok(Text(format!("&{}[0]", array.at(POSTFIX)), PREFIX)),
        Form::Temporary(..) => no_form("it needs the address of a temporary"),
        Form::Unspeakable(why) => no_form(why),
    }
}

fn place(address: Form) -> Outcome<Text> {
    match address {
        Form::Place(place) => Ok(place),
        Form::First(array) => Ok(Text(format!("{}[0]", array.at(POSTFIX)), POSTFIX)),
        Form::Number(_) => no_form("it reads a fixed address; cast it to a pointer in the debugger"),
        other => Ok(Text(format!("*{}", text(other, Arithmetic::UnsignedLong)?.at(PREFIX)), PREFIX)),
    }
}

impl Lowerer<'_> {
    fn text(&mut self, step: &Node, ty: Arithmetic) -> Outcome<Text> {
        self.form(step).and_then(|form| text(form, ty))
    }

    fn form(&mut self, step: &Node) -> Outcome<Form> {
        let form = stacker::maybe_grow(64 << 10, 1 << 20, || self.translate(step))?;
        match &form {
            Form::Value(text) | Form::Place(text) if text.0.len() > MAX_LENGTH => no_form("it would be too long"),
            _ => Ok(form),
        }
    }

    fn translate(&mut self, step: &Step) -> Outcome<Form> {
        Ok(match step {
            Step::Constant(bits) => Form::Number(*bits),
            Step::Variable(variable, _) => Form::Place(Text(variable.qualified_name.clone(), POSTFIX)),
            Step::Slot(slot) => {
                self.slots.get(slot).cloned().map_or_else(|| no_form("it uses a `$` variable of offsight's"), Ok)?
            }
            Step::Let { slot, value, body } => {
                let value = self.form(value)?;
                self.slots.insert(*slot, value);
                self.form(body)?
            }
            Step::Load { address, ty, .. } => match self.form(address)? {
                Form::Temporary(parts, at) => match parts.iter().rfind(|(offset, ..)| *offset == at) {
                    Some((_, stored, value)) if stored.size() == ty.size() && stored.is_float() == ty.is_float() => {
                        value.clone()
                    }
                    _ => return no_form("it reads a temporary in a way that C cannot"),
                },
                address => Form::Value(place(address)?),
            },
            Step::Member { object, offset, name } => self.member(object, *offset, name.as_deref())?,
            Step::Element { base, index, stride } => match (self.form(base)?, self.form(index)?) {
                (Form::Temporary(parts, at), Form::Number(index)) => {
                    Form::Temporary(parts, at.wrapping_add((index as u64).wrapping_mul(*stride)))
                }
                (Form::Temporary(..), _) => return no_form("it indexes a temporary by a value that is not constant"),
                (base, index) => {
                    let base =
                        if let Form::First(array) = base { array } else { text(base, Arithmetic::UnsignedLong)? };
                    let index = if let Form::Number(bits) = index {
                        (bits as i64).to_string()
                    } else {
                        text(index, Arithmetic::Long)?.0
                    };
                    Form::Place(Text(format!("{}[{index}]", base.at(POSTFIX)), POSTFIX))
                }
            },
            Step::Unary(UnaryStep::Negate(ty), operand, _) => {
                Form::Value(Text(format!("-{}", self.text(operand, *ty)?.at(PREFIX + 1)), PREFIX))
            }
            Step::Unary(UnaryStep::Convert { from, to }, operand, _) => match self.form(operand)? {
                Form::Number(bits) => scalar::convert(*from, *to, bits)
                    .map_or(Form::Unspeakable("a conversion in it is undefined"), Form::Number),
                other if *to == Arithmetic::Bool => Form::Value(Text(
                    format!("{} != 0", text(other, *from)?.at(BinaryOp::Ne.precedence() + 1)),
                    BinaryOp::Ne.precedence(),
                )),
                other => Form::Value(Text(format!("({}){}", to.text(), text(other, *from)?.at(PREFIX)), PREFIX)),
            },
            Step::Binary(op, ty, left, right, _) => self.binary(*op, *ty, left, right)?,
            Step::If(condition, then, otherwise) => self.conditional(condition, then, otherwise)?,
            Step::Object { stores, .. } => {
                let mut parts = Vec::new();
                for store in stores {
                    match (store.what, self.form(&store.value)?) {
                        (Stored::Scalar(ty, None), value) => parts.push((store.offset, ty, value)),
                        (Stored::Copy(size), Form::Temporary(inner, at)) => {
                            let inside = inner.iter().filter(|(offset, ..)| offset.wrapping_sub(at) < size);
                            parts.extend(inside.map(|(offset, ty, value)| {
                                (store.offset.wrapping_add(offset - at), *ty, value.clone())
                            }));
                        }
                        _ => return Ok(Form::Unspeakable("it copies an object")),
                    }
                }
                Form::Temporary(Rc::new(parts), 0)
            }
            Step::Retyped(operand, how) => self.retyped(operand, *how)?,
            Step::Then(_, inner)
            | Step::Require(_, inner)
            | Step::Bounds { index: inner, .. }
            | Step::Modelled(_, inner) => self.form(inner)?,
            Step::NonNull(inner, _) | Step::InProgram(inner, _) | Step::InScratch(inner, ..) => self.form(inner)?,
            Step::Refuse(refusal, _) => return Err(refusal.clone()),
            Step::Data(_) => Form::Unspeakable("it reads a string literal"),
            Step::Address(..) | Step::Register(..) => Form::Unspeakable("it uses a register or a function's address"),
            Step::Loop { .. } => Form::Unspeakable("it needs a loop"),
            Step::DynamicCast { .. } => Form::Unspeakable("it needs the object's dynamic type"),
            Step::Native(crate::Native::WorkItem(_), ..) => {
                Form::Unspeakable("the work-item's ids are in the runtime, not in a variable")
            }
            Step::Native(..) => Form::Unspeakable("it needs a library function"),
        })
    }

    fn member(&mut self, object: &Node, offset: u64, name: Option<&str>) -> Outcome<Form> {
        Ok(match (self.form(object)?, name) {
            (Form::Temporary(parts, at), _) => Form::Temporary(parts, at.wrapping_add(offset)),
            // A debugger finds a base's members by itself.
            (object, None) => object,
            (Form::Value(pointer), Some(name)) => {
                Form::Place(Text(format!("{}->{name}", pointer.at(POSTFIX)), POSTFIX))
            }
            (object, Some(name)) => Form::Place(Text(format!("{}.{name}", place(object)?.at(POSTFIX)), POSTFIX)),
        })
    }

    fn binary(&mut self, op: BinaryOp, ty: Arithmetic, left: &Node, right: &Node) -> Outcome<Form> {
        Ok(match (self.form(left)?, self.form(right)?) {
            (Form::Number(a), Form::Number(b)) if let Ok(bits) = scalar::binary(op, ty, a, b) => Form::Number(bits),
            (Form::Number(0), other @ Form::Value(_)) | (other @ Form::Value(_), Form::Number(0))
                if op == BinaryOp::Add && !ty.is_float() =>
            {
                other
            }
            (Form::Number(0), _) if op == BinaryOp::Mul && !ty.is_float() => Form::Number(0),
            (a, b) => Form::Value(Text(
                format!("{} {} {}", text(a, ty)?.at(op.precedence()), op.text(), text(b, ty)?.at(op.precedence() + 1)),
                op.precedence(),
            )),
        })
    }

    fn conditional(&mut self, condition: &Node, then: &Node, otherwise: &Node) -> Outcome<Form> {
        let condition = match self.form(condition)? {
            Form::Number(truth) => return self.form(if truth != 0 { then } else { otherwise }),
            other => text(other, Arithmetic::Int)?.at(CONDITIONAL + 1),
        };
        let choice = |a: Text, b: Text| {
            Text(format!("{condition} ? {} : {}", a.at(CONDITIONAL + 1), b.at(CONDITIONAL)), CONDITIONAL)
        };
        // A plan does not keep the type of a constant here, so only small integers are safe to print.
        let arm = |form| match form {
            Form::Number(bits) if i32::try_from(bits as i128).is_err() || bits >= 1 << 20 => {
                no_form("it chooses between large or floating constants")
            }
            other => text(other, Arithmetic::Int),
        };
        Ok(match (self.form(then)?, self.form(otherwise)?) {
            (Form::Place(a), Form::Place(b)) => {
                Form::Value(choice(text(Form::Place(a), Arithmetic::Int)?, text(Form::Place(b), Arithmetic::Int)?))
            }
            (a, b) => Form::Value(choice(arm(a)?, arm(b)?)),
        })
    }

    fn retyped(&mut self, operand: &Node, how: Retyping) -> Outcome<Form> {
        // The debugger follows a reference by itself.
        if let (Retyping::Reference, Step::Load { address, .. }) = (how, &**operand)
            && let reference @ Form::Place(_) = self.form(address)?
        {
            return Ok(reference);
        }
        Ok(match (self.form(operand)?, how) {
            (form @ (Form::Temporary(..) | Form::Unspeakable(_)), _) | (form, Retyping::Reference) => form,
            (array, Retyping::Decay) => Form::First(place(array)?),
            (_, Retyping::Cast(_)) if has_silent_offset(operand) => {
                return no_form("it converts between a class and a base that is not at its start");
            }
            (address, Retyping::Cast(ty)) => Form::Value(Text(
                format!("({}){}", self.type_text(ty), text(address, Arithmetic::UnsignedLong)?.at(PREFIX)),
                PREFIX,
            )),
        })
    }

    /// Debuggers know a class only by the name that the compiler gave it.
    fn type_text(&self, ty: Type) -> String {
        match ty.pointee(self.db).map(|to| (to.kind, to.class().and_then(|class| class.entry(self.db)))) {
            Some((Kind::Class(_), Some(entry))) => {
                let name = entry.die(self.db).name().unwrap_or_default();
                let path = crate::names::parent(self.db, entry).namespace(self.db).path(self.db);
                if name.contains('<') {
                    format!("{}{name} *", path.iter().map(|part| format!("{part}::")).collect::<String>())
                } else {
                    ty.spell_exactly(self.db)
                }
            }
            _ => ty.spell_exactly(self.db),
        }
    }
}

/// Whether the step moves a pointer to or from a base, which the printed member names do not show.
fn has_silent_offset(step: &Step) -> bool {
    matches!(step, Step::Member { name: None, offset: 1.., .. })
}
