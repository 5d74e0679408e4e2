//! Literals.

use std::sync::Arc;

use offsight_grammar::{Arithmetic, Cv, Encoding, FloatSuffix, IntegerSuffix, Literal, Span};

use super::Checker;
use super::operand::{Detail, Operand};
use crate::diagnostic::ill_formed;
use crate::scalar;
use crate::{Code, Diagnostic, Kind, Numeric, Outcome, Step, Type};

pub(crate) fn integer_type(value: u64, decimal: bool, unsigned: bool, suffix: IntegerSuffix) -> Option<Numeric> {
    use Arithmetic::*;
    let ladder: &[Arithmetic] = match suffix {
        IntegerSuffix::None => &[Int, UnsignedInt, Long, UnsignedLong],
        IntegerSuffix::Long | IntegerSuffix::Size => &[Long, UnsignedLong],
        IntegerSuffix::LongLong => &[LongLong, UnsignedLongLong],
    };
    let is_allowed = |ty: &Numeric| if ty.is_signed() { !unsigned } else { unsigned || !decimal };
    ladder
        .iter()
        .copied()
        .map(Numeric::usual)
        .filter(is_allowed)
        .find(|ty| ty.scalar.wrap(value.into()) == u128::from(value))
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
                let name = match suffix {
                    FloatSuffix::None if self.has_flag(|flags| flags.has_single_constants) => Arithmetic::Float,
                    FloatSuffix::None => Arithmetic::Double,
                    FloatSuffix::Float => Arithmetic::Float,
                    FloatSuffix::Long => Arithmetic::LongDouble,
                    FloatSuffix::Half => Arithmetic::Half,
                    FloatSuffix::BFloat16 => Arithmetic::BFloat16,
                    FloatSuffix::Quad => Arithmetic::Float128,
                };
                let ty = self.numeric(name, span)?;
                let Some(bits) = scalar::parse_float(ty.scalar, digits) else {
                    return ill_formed(format!("this is too large for `{}`", ty.text()), span);
                };
                Operand::constant(ty.into(), bits, span)
            }
            Literal::Char(encoding, units) => {
                let character = self.character_type(*encoding, units, span)?;
                let ty = if units.len() > 1 { Numeric::INT } else { character };
                let bits = units.iter().fold(0, |bits, unit| bits << 8 | u128::from(*unit));
                if bits >> ty.scalar.width() != 0 {
                    return ill_formed(format!("this does not fit one `{}`", ty.text()), span);
                }
                Operand::constant(ty.into(), ty.scalar.wrap(bits), span)
            }
            Literal::String(encoding, units) => {
                let character = self.character_type(*encoding, units, span)?;
                let units = if character.size() == 2 { as_utf16(units) } else { units.clone() };
                let bytes = units
                    .iter()
                    .chain(&[0])
                    .flat_map(|unit| unit.to_le_bytes().into_iter().take(character.size().into()));
                let ty = Type::from(character).qualified(Cv::CONST).array(self.db, Some(units.len() as u64 + 1));
                Operand::lvalue(ty, Arc::new(Step::Data(bytes.collect())), span)
            }
        })
    }

    fn character_type(&self, encoding: Encoding, units: &[u32], span: Span) -> Outcome<Numeric> {
        let is_ascii = units.iter().all(|unit| *unit < 0x80);
        let charset = match encoding {
            Encoding::Plain => self.flags().and_then(|flags| flags.narrow_charset.as_ref()),
            Encoding::Wide => self.flags().and_then(|flags| flags.wide_charset.as_ref()),
            _ => None,
        };
        if let Some(charset) = charset
            && !(is_ascii && charset.extends_ascii)
        {
            let message = format!("this unit's literals are in {}, and offsight writes Unicode", charset.name);
            return Err(
                Diagnostic::new(Code::Unsupported, message, span).help("write the characters' codes as numbers")
            );
        }
        let name = match encoding {
            Encoding::Plain => Arithmetic::Char,
            Encoding::Utf8 if self.has_flag(|flags| flags.lacks_char8) => Arithmetic::Char,
            Encoding::Utf8 => Arithmetic::Char8,
            Encoding::Utf16 => Arithmetic::Char16,
            Encoding::Utf32 => Arithmetic::Char32,
            Encoding::Wide => Arithmetic::WideChar,
        };
        // Either sign gives ASCII the same values.
        if name == Arithmetic::Char && is_ascii {
            Ok(Numeric::on(self.realm().machine(self.db), name))
        } else {
            self.numeric(name, span)
        }
    }
}

/// Splits the characters that a 16-bit `wchar_t` cannot hold into surrogates.
fn as_utf16(units: &[u32]) -> Vec<u32> {
    let mut short = Vec::new();
    for unit in units {
        match char::from_u32(*unit) {
            Some(character) => short.extend(character.encode_utf16(&mut [0; 2]).iter().map(|half| u32::from(*half))),
            None => short.push(*unit),
        }
    }
    short
}
