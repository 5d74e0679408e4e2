//! Literals, `$` names and `sizeof`: expressions whose value needs nothing from the program's memory.

use std::sync::Arc;

use offsight_cubin::Register;
use offsight_grammar::{Arithmetic, Cv, Encoding, Expr, FloatSuffix, IntegerSuffix, Literal, Span};

use super::operand::{Detail, Operand};
use super::{Checker, Term};
use crate::diagnostic::{ill_formed, nearest};
use crate::scalar::{self, Properties};
use crate::{Category, Code, Diagnostic, Kind, Outcome, Step, Type, plan};

/// The general registers of x86-64, in DWARF's order, by their names at 64, 32, 16 and 8 bits.
const REGISTERS: [[&str; 4]; 8] = [
    ["rax", "eax", "ax", "al"],
    ["rdx", "edx", "dx", "dl"],
    ["rcx", "ecx", "cx", "cl"],
    ["rbx", "ebx", "bx", "bl"],
    ["rsi", "esi", "si", "sil"],
    ["rdi", "edi", "di", "dil"],
    ["rbp", "ebp", "bp", "bpl"],
    ["rsp", "esp", "", "spl"],
];

fn character_type(encoding: Encoding) -> Arithmetic {
    match encoding {
        Encoding::Plain => Arithmetic::Char,
        Encoding::Utf8 => Arithmetic::Char8,
        Encoding::Utf16 => Arithmetic::Char16,
        Encoding::Utf32 => Arithmetic::Char32,
        Encoding::Wide => Arithmetic::WideChar,
    }
}

fn integer_type(value: u64, decimal: bool, unsigned: bool, suffix: IntegerSuffix) -> Option<Arithmetic> {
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

    pub(super) fn dollar(&mut self, name: &str, span: Span) -> Outcome<Operand> {
        if let Some(slot) = self.inputs.iter().position(|input| input.name == name).filter(|_| self.frame.is_none()) {
            let ty = self.inputs[slot].ty;
            let category = if ty.is_scalar() { Category::Prvalue } else { Category::Lvalue };
            return Ok(Operand::new(ty, category, Arc::new(Step::Slot(slot as u32)), span));
        }
        self.register(name, span).ok_or_else(|| {
            if name.chars().all(|c| c.is_ascii_digit() || c == '$') {
                return Diagnostic::new(Code::UnknownName, format!("the history has no value `${name}`"), span);
            }
            if self.is_on_gpu() {
                return Diagnostic::new(
                    Code::UnknownName,
                    format!("`${name}` is neither a variable nor a register"),
                    span,
                )
                .help("a GPU's registers are spelled as in `$R0`, `$P0`, `$UR0`, `$UP0`, `$pc` and `$errorpc`");
            }
            let near = nearest(name, REGISTERS.iter().map(|names| names[0]));
            let error =
                Diagnostic::new(Code::UnknownName, format!("`${name}` is neither a variable nor a register"), span);
            error.did_you_mean(near.map(|near| format!("${near}"))).help(format!("give it a value with `${name} = …`"))
        })
    }

    pub(super) fn register(&self, name: &str, span: Span) -> Option<Operand> {
        const WIDTHS: [Arithmetic; 4] = [Arithmetic::Long, Arithmetic::Int, Arithmetic::Short, Arithmetic::SignedChar];
        let numbered = |prefix: &str, suffix: &str| {
            name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse::<u32>().ok().filter(|n| *n < 16)
        };
        let address = Type::VOID.pointer(self.db);
        let (number, ty) = match name {
            _ if self.is_on_gpu() => {
                let register = Register::named(name)?;
                (register.number(), if register.is_address() { address } else { Arithmetic::UnsignedInt.into() })
            }
            "pc" | "rip" => (16, address),
            "sp" | "rsp" => (7, address),
            "fp" | "rbp" => (6, address),
            "eflags" => (49, Type::INT),
            "fs_base" => (58, Type::LONG),
            "gs_base" => (59, Type::LONG),
            "" => return None,
            _ if name.starts_with("xmm") => (17 + numbered("xmm", "")?, Arithmetic::UnsignedInt128.into()),
            _ => {
                let old = REGISTERS
                    .iter()
                    .zip(0..)
                    .find_map(|(names, number)| Some((number, names.iter().position(|known| *known == name)?)));
                let new = || {
                    ["", "d", "w", "b"]
                        .iter()
                        .enumerate()
                        .find_map(|(width, suffix)| Some((numbered("r", suffix).filter(|n| *n >= 8)?, width)))
                };
                old.or_else(new).map(|(number, width)| (number, WIDTHS[width].into()))?
            }
        };
        let content = Arc::new(Step::Register(number, span));
        Some(Operand::prvalue(
            ty,
            plan::convert(Arithmetic::UnsignedInt128, self.representation(ty), content, span),
            span,
        ))
    }

    /// `sizeof` or `alignof`.
    pub(super) fn measure(&mut self, operand: &Expr, alignment: bool, span: Span) -> Outcome<Operand> {
        let ty = match self.unevaluated(operand)? {
            Term::Type(ty) => ty.without_reference(self.db),
            Term::Value(value) if value.bits().is_some() && value.category != Category::Prvalue => {
                return ill_formed("a bit-field has no size in bytes", span);
            }
            Term::Value(value) => match value.length().zip(value.ty.elements(self.db)) {
                Some((length, (element, _))) if !alignment => {
                    let size = plan::element(plan::constant(0), length, self.size_of(element, span)?);
                    return Ok(Operand::prvalue(Type::SIZE, size, span));
                }
                _ => value.ty,
            },
        };
        let mut result = self.size_of(ty, span)?;
        if alignment {
            result = ty.alignment(self.db).ok_or_else(|| {
                Diagnostic::new(
                    Code::Unsupported,
                    format!("the debug info does not determine the alignment of `{}`", self.spell(ty)),
                    span,
                )
            })?;
        }
        Ok(Operand::constant(Type::SIZE, result.into(), span))
    }
}
