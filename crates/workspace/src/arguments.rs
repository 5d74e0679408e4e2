//! Values that a caller hands to one expression, as its `$` variables.

use std::sync::Arc;

use offsight_eval::Saved;
use offsight_resolver::{Code, Numeric, Scalar, Type};

use crate::{Context, Diagnostic, Frame, Number, Stop, Update, Value, Variables};

/// What a `$name` stands for.
#[derive(Clone)]
#[non_exhaustive]
pub enum Argument {
    /// A value of the same stop. An object stays where it is, so it may have any size.
    Value(Value),
    /// A number, with the type that its literal would have.
    Number(Number),
    /// A string literal of these bytes.
    Text(Vec<u8>),
}

impl Stop {
    /// Whether a type means the same in both.
    pub(crate) fn shares_database_with(&self, other: &Stop) -> bool {
        Arc::ptr_eq(&self.0.db, &other.0.db)
    }
}

fn literal(number: Number) -> (Scalar, u128) {
    match number {
        Number::Bool(truth) => (Scalar::Bool, truth.into()),
        Number::Floating(value) => (Scalar::F64, value.to_bits().into()),
        Number::Unsigned(value) => match i128::try_from(value) {
            Ok(value) => literal(Number::Signed(value)),
            Err(_) => (Scalar::U128, value),
        },
        Number::Signed(value) => {
            let fits = |scalar: &Scalar| scalar.wrap(value as u128) == value as u128;
            ([Scalar::I32, Scalar::I64, Scalar::U64].into_iter().find(fits).unwrap_or(Scalar::I128), value as u128)
        }
    }
}

impl Context<'_> {
    fn argument(&self, argument: &Argument) -> Result<Saved, (Code, &'static str)> {
        let value = match argument {
            Argument::Value(value) => {
                let stop = value.frame().stop();
                // A number is the same to every lane and rank, and an address is not.
                let is_number = value.inner.ty().is_scalar() && value.inner.ty().pointee(self.db).is_none();
                let is_near = stop.shares_memory_with(self.stop) || is_number && stop.shares_database_with(self.stop);
                if !is_near || stop.is_over() {
                    return Err((Code::Stale, "is from another stop or lane"));
                }
                Some(value.inner.clone())
            }
            Argument::Number(number) => {
                let (scalar, bits) = literal(*number);
                self.evaluator().value_of_bytes(scalar.into(), &bits.to_le_bytes()[..scalar.size().into()])
            }
            Argument::Text(text) => {
                let mut ty = Type::from(Numeric::CHAR).array(self.db, Some(text.len() as u64 + 1));
                ty.cv.is_const = true;
                self.evaluator().value_of_bytes(ty, &[&text[..], &[0]].concat())
            }
        };
        value.map(Saved::in_place).ok_or((Code::Limit, "is longer than 16 MiB"))
    }
}

impl Frame {
    /// As [`Frame::inspect`], where `$name` is the argument of that name.
    pub fn inspect_with(&self, text: &str, arguments: &[(String, Argument)]) -> Result<Value, Box<Diagnostic>> {
        self.enter(|context| {
            let mut variables = Variables::new();
            for (name, argument) in arguments {
                let refusal = |(code, why): (Code, _)| Diagnostic::new(code.text(), format!("`${name}` {why}"), 0..0);
                variables.apply(Update::Named(name.clone(), context.argument(argument).map_err(refusal)?));
            }
            Context { variables: &variables, ..*context }.inspect(text)
        })
    }
}
