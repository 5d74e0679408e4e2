//! Literals.

use std::sync::Arc;

use offsight_grammar::{Arithmetic, Cv, Encoding, FloatSuffix, IntegerSuffix, Literal, Span};

use super::Checker;
use super::operand::{Detail, Operand};
use crate::diagnostic::ill_formed;
use crate::scalar::{self, Properties};
use crate::{Kind, Outcome, Step, Type};

fn character_type(encoding: Encoding) -> Arithmetic {
    match encoding {
        Encoding::Plain => Arithmetic::Char,
        Encoding::Utf8 => Arithmetic::Char8,
        Encoding::Utf16 => Arithmetic::Char16,
        Encoding::Utf32 => Arithmetic::Char32,
        Encoding::Wide => Arithmetic::WideChar,
    }
}

pub(crate) fn integer_type(value: u64, decimal: bool, unsigned: bool, suffix: IntegerSuffix) -> Option<Arithmetic> {
    use Arithmetic::*;
    let ladder: &[Arithmetic] = match suffix {
        IntegerSuffix::None => &[Int, UnsignedInt, Long, UnsignedLong],
        IntegerSuffix::Long | IntegerSuffix::Size => &[Long, UnsignedLong],
        IntegerSuffix::LongLong => &[LongLong, UnsignedLongLong],
    };
    let is_allowed = |ty: &Arithmetic| if ty.is_signed() { !unsigned } else { unsigned || !decimal };
    ladder.iter().copied().filter(is_allowed).find(|ty| ty.wrap(value.into()) == u128::from(value))
}

impl Checker<'_> {
    pub(super) fn literal(&mut self, literal: &Literal, span: Span) -> Outcome<Operand> {
        Ok(match literal {
            Literal::Bool(value) => Operand::constant(Type::BOOL, (*value).into(), span),
            Literal::Nullptr => Operand::constant(Type::new(Kind::Nullptr), 0, span),
            &Literal::Integer { value, decimal, unsigned, suffix } => {
                let Some(ty) = integer_type(value, decimal, unsigned, suffix) else {
                    return ill_formed(format!("{value} is too large for a signed type; write `{value}u`"), span);
                };
                Operand::constant(ty.into(), value.into(), span).with(if value == 0 {
                    Detail::Zero
                } else {
                    Detail::None
                })
            }
            Literal::Float { digits, suffix } => {
                let ty = match suffix {
                    FloatSuffix::None => Arithmetic::Double,
                    FloatSuffix::Float => Arithmetic::Float,
                    FloatSuffix::Long => Arithmetic::LongDouble,
                    FloatSuffix::Half => Arithmetic::Half,
                    FloatSuffix::BFloat16 => Arithmetic::BFloat16,
                    FloatSuffix::Quad => Arithmetic::Float128,
                };
                let Some(bits) = scalar::parse_float(ty, digits) else {
                    return ill_formed(format!("this is too large for `{}`", ty.text()), span);
                };
                Operand::constant(ty.into(), bits, span)
            }
            Literal::Char(encoding, units) => {
                let ty = if units.len() > 1 { Arithmetic::Int } else { character_type(*encoding) };
                Operand::constant(
                    ty.into(),
                    ty.wrap(units.iter().fold(0, |bits, unit| bits << 8 | u128::from(*unit))),
                    span,
                )
            }
            Literal::String(encoding, units) => {
                let character = character_type(*encoding);
                let bytes = units
                    .iter()
                    .chain(&[0])
                    .flat_map(|unit| unit.to_le_bytes().into_iter().take(character.size().into()));
                let ty = Type::from(character).qualified(Cv::CONST).array(self.db, Some(units.len() as u64 + 1));
                Operand::lvalue(ty, Arc::new(Step::Data(bytes.collect())), span)
            }
        })
    }
}
