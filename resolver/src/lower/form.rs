//! C text, and what a step stands for before it is known how it will be used.

use std::rc::Rc;

use offsight_grammar::BinaryOp;

use crate::Scalar;
use crate::scalar;
use crate::{Code, Db, Diagnostic, Outcome, Span, Stored, Type};

/// Slots are written out at each use, so the text can grow much faster than the plan.
const MAX_LENGTH: usize = 1 << 16;
pub(super) const POSTFIX: u8 = 18;
pub(super) const PREFIX: u8 = 16;
const CONDITIONAL: u8 = 2;

pub(super) fn no_form<T>(why: &str) -> Outcome<T> {
    Err(Diagnostic::new(Code::Unsupported, format!("this has no form in plain C: {why}"), Span::default())
        .because(crate::Cause::NoPlainForm(why.into()))
        .help("`offsight suggest` gives code that makes a plain debugger evaluate it"))
}

#[derive(Clone)]
pub(super) struct Text {
    pub code: String,
    /// That of its outermost operator.
    pub precedence: u8,
    /// The type that a debugger gives it, which need not be the one that the plan means.
    pub ty: Type,
}

impl Text {
    pub fn new(code: String, precedence: u8, ty: impl Into<Type>) -> Outcome<Text> {
        if code.len() > MAX_LENGTH {
            no_form("it would be too long")
        } else {
            Ok(Text { code, precedence, ty: ty.into() })
        }
    }

    pub fn at(&self, precedence: u8) -> String {
        if self.precedence >= precedence { self.code.clone() } else { format!("({})", self.code) }
    }

    /// Whether it names or dereferences an object, and computes nothing.
    pub fn is_lvalue(&self) -> bool {
        self.precedence == POSTFIX || self.precedence == PREFIX && self.code.starts_with('*')
    }

    pub fn cast(self, db: &dyn Db, to: Type) -> Outcome<Text> {
        if self.ty.same_unqualified(db, to) {
            return Ok(self);
        }
        Text::new(format!("({}){}", to.name_in_debug_info(db), self.at(PREFIX)), PREFIX, to)
    }

    /// As a number, also if it is a pointer or an enum.
    fn number(self, db: &dyn Db, ty: Scalar) -> Outcome<Text> {
        if self.ty.arithmetic().is_some() { Ok(self) } else { self.cast(db, ty.into()) }
    }

    pub fn joined(&self, op: BinaryOp, right: &Text, ty: impl Into<Type>) -> Outcome<Text> {
        let precedence = op.precedence();
        Text::new(format!("{} {} {}", self.at(precedence), op.text(), right.at(precedence + 1)), precedence, ty)
    }
}

#[derive(Clone)]
pub(super) enum Form {
    Number(u128),
    Value(Text),
    /// The address of this lvalue.
    Place(Text),
    /// The address of this array's first element.
    First(Text),
    /// An address and a number of bytes after it, where there is no safe name for what is there.
    Offset(Rc<Form>, u64),
    /// An address in a temporary: what was stored in it by offset, and the offset of this part.
    Temporary(Rc<Vec<(u64, Stored, Form)>>, u64),
    /// `condition ? a : b`. What is done to it is done to each arm.
    Choice(Text, Rc<Form>, Rc<Form>),
    /// A fault only if it is used.
    NotC(&'static str),
}

fn literal(bits: u128, ty: Scalar) -> Outcome<Text> {
    let digits = scalar::text(ty, bits);
    let wide = if ty.is_float() { scalar::to_f64(ty, bits) } else { 0.0 };
    let code = match ty {
        Scalar::Bool => u8::from(bits != 0).to_string(),
        _ if ty.is_float() && (!wide.is_finite() || ty.size() == 2 || scalar::from_f64(ty, wide) != bits) => {
            return no_form("it has a constant that debuggers cannot read");
        }
        Scalar::F64 => format!("{wide:?}"),
        Scalar::F32 => format!("{:?}f", wide as f32),
        _ if ty.is_float() => format!("({}){wide:?}", ty.text()),
        _ if ty.size() > 8 => return no_form("debuggers have no 128-bit constants"),
        // The digits of the lowest value do not fit its type.
        Scalar::I32 if bits as i32 == i32::MIN => format!("({} - 1)", i32::MIN + 1),
        Scalar::I64 if bits as i64 == i64::MIN => format!("({}L - 1)", i64::MIN + 1),
        Scalar::U32 => digits + "U",
        Scalar::U64 => digits + "UL",
        _ if ty.size() == 8 => digits + "L",
        _ => digits,
    };
    let precedence = if code.starts_with(['-', '(']) { PREFIX } else { POSTFIX };
    Text::new(code, precedence, ty)
}

impl Form {
    /// The text of a scalar. `ty` is for the constants in it, which have none of their own.
    pub fn text(&self, db: &dyn Db, ty: Scalar) -> Outcome<Text> {
        match self {
            Form::Number(bits) => literal(*bits, ty),
            Form::Value(text) => Ok(text.clone()),
            Form::Place(place) => Text::new(format!("&{}", place.at(PREFIX + 1)), PREFIX, place.ty.pointer(db)),
            Form::First(array) => Form::Place(first_element(db, array)?).text(db, ty),
            Form::Offset(address, 0) => address.bytes(db),
            Form::Offset(address, offset) => {
                let (bytes, offset) = (address.bytes(db)?, *offset as i64);
                let op = if offset < 0 { BinaryOp::Sub } else { BinaryOp::Add };
                bytes.joined(op, &Text::new(offset.unsigned_abs().to_string(), POSTFIX, Type::LONG)?, bytes.ty)
            }
            Form::Choice(condition, a, b) => choice(db, condition, a, b, ty),
            Form::Temporary(..) => no_form("it needs the address of a temporary"),
            Form::NotC(why) => no_form(why),
        }
    }

    /// The address as a `char *`, which no debugger adjusts in a cast.
    pub fn bytes(&self, db: &dyn Db) -> Outcome<Text> {
        self.text(db, Scalar::U64)?.cast(db, Type::from(crate::Numeric::CHAR).pointer(db))
    }

    pub fn number(&self, db: &dyn Db, ty: Scalar) -> Outcome<Text> {
        self.text(db, ty)?.number(db, ty)
    }

    /// The lvalue at this address, if a debugger knows its type.
    pub fn place(&self, db: &dyn Db) -> Outcome<Option<Text>> {
        match self {
            Form::Place(place) => Ok(Some(place.clone())),
            Form::First(array) => first_element(db, array).map(Some),
            Form::Value(pointer) => {
                pointer.ty.pointee(db).map(|to| Text::new(format!("*{}", pointer.at(PREFIX)), PREFIX, to)).transpose()
            }
            _ => Ok(None),
        }
    }
}

fn first_element(db: &dyn Db, array: &Text) -> Outcome<Text> {
    Text::new(format!("{}[0]", array.at(POSTFIX)), POSTFIX, array.ty.elements(db).map_or(Type::VOID, |(of, _)| of))
}

fn choice(db: &dyn Db, condition: &Text, a: &Form, b: &Form, ty: Scalar) -> Outcome<Text> {
    let (mut then, mut otherwise) = (a.text(db, ty)?, b.text(db, ty)?);
    match (a, b) {
        (_, Form::Number(0)) if ty == Scalar::Bool => return condition.joined(BinaryOp::And, &then, ty),
        (Form::Number(1), _) if ty == Scalar::Bool => return condition.joined(BinaryOp::Or, &otherwise, ty),
        _ if then.ty.same_unqualified(db, otherwise.ty) => {}
        _ => (then, otherwise) = (then.number(db, ty)?, otherwise.number(db, ty)?),
    }
    let code =
        format!("{} ? {} : {}", condition.at(CONDITIONAL + 1), then.at(CONDITIONAL + 1), otherwise.at(CONDITIONAL));
    Text::new(code, CONDITIONAL, then.ty)
}
