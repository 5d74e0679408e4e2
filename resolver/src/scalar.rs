//! Arithmetic on scalars, as x86-64 compilers do it.
//!
//! A scalar is 128 bits: an integer extended by its sign, or a floating value's own encoding.

use std::cmp::Ordering;

use offsight_grammar::{Arithmetic, BinaryOp};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

pub trait Properties: Copy {
    fn size(self) -> u8;
    fn is_float(self) -> bool;
    fn is_signed(self) -> bool;
    fn is_character(self) -> bool;
    /// Cuts bits to the type's width, and extends its sign.
    fn wrap(self, bits: u128) -> u128;
}

impl Properties for Arithmetic {
    fn size(self) -> u8 {
        use Arithmetic::*;
        match self {
            Bool | Char | SignedChar | UnsignedChar | Char8 => 1,
            Char16 | Short | UnsignedShort | Half | BFloat16 => 2,
            Char32 | WideChar | Int | UnsignedInt | Float => 4,
            Long | UnsignedLong | LongLong | UnsignedLongLong | Double => 8,
            Int128 | UnsignedInt128 | LongDouble | Float128 => 16,
        }
    }

    fn is_float(self) -> bool {
        use Arithmetic::*;
        matches!(self, BFloat16 | Half | Float | Double | LongDouble | Float128)
    }

    fn is_signed(self) -> bool {
        use Arithmetic::*;
        matches!(self, Char | SignedChar | WideChar | Short | Int | Long | LongLong | Int128)
    }

    fn is_character(self) -> bool {
        use Arithmetic::*;
        matches!(self, Char | SignedChar | UnsignedChar | Char8 | Char16 | Char32 | WideChar)
    }

    fn wrap(self, bits: u128) -> u128 {
        extend(bits, if self == Arithmetic::LongDouble { 80 } else { u32::from(self.size()) * 8 }, self.is_signed())
    }
}

/// Keeps the low `width` bits, which are 1 to 128, and fills the rest with zeros or the sign.
pub fn extend(bits: u128, width: u32, signed: bool) -> u128 {
    let unused = 128 - width;
    if signed { ((bits << unused) as i128 >> unused) as u128 } else { bits << unused >> unused }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Signed overflow, with the wrapped result.
    Overflow(u128),
    DivisionByZero,
    ShiftOutOfRange,
    /// A floating value that the integer type cannot hold.
    DoesNotFit,
}

/// Runs `$body` with `$f` as the software type for a floating type.
macro_rules! with_format {
    ($ty:expr, $f:ident => $body:expr) => {
        match $ty {
            Arithmetic::BFloat16 => {
                type $f = BFloat;
                $body
            }
            Arithmetic::Half => {
                type $f = Half;
                $body
            }
            Arithmetic::Float => {
                type $f = Single;
                $body
            }
            Arithmetic::Double => {
                type $f = Double;
                $body
            }
            Arithmetic::LongDouble => {
                type $f = X87DoubleExtended;
                $body
            }
            _ => {
                type $f = Quad;
                $body
            }
        }
    };
}

fn to_quad(ty: Arithmetic, bits: u128) -> Quad {
    with_format!(ty, F => F::from_bits(bits).convert(&mut false).value)
}

pub fn to_f64(ty: Arithmetic, bits: u128) -> f64 {
    f64::from_bits(convert(ty, Arithmetic::Double, bits).unwrap_or_default() as u64)
}

pub fn from_f64(ty: Arithmetic, value: f64) -> u128 {
    convert(Arithmetic::Double, ty, value.to_bits().into()).unwrap_or_default()
}

/// Rounds a literal's digits. `None` if it is too large for the type.
pub(crate) fn parse_float(ty: Arithmetic, digits: &str) -> Option<u128> {
    match ty {
        _ if digits.starts_with("0x") => {}
        Arithmetic::Double => {
            return digits.parse().ok().filter(|value: &f64| value.is_finite()).map(|value| value.to_bits().into());
        }
        Arithmetic::Float => {
            return digits.parse().ok().filter(|value: &f32| value.is_finite()).map(|value| value.to_bits().into());
        }
        _ => {}
    }
    with_format!(ty, F => F::from_str_r(digits, Round::NearestTiesToEven).ok().filter(|parsed| parsed.value.is_finite()).map(|parsed| parsed.value.to_bits()))
}

/// The shortest decimal text that reads back as the same value.
pub fn text(ty: Arithmetic, bits: u128) -> String {
    let tidy = |text: String| text.strip_suffix(".0").map_or_else(|| text.clone(), String::from);
    match ty {
        _ if ty.is_signed() => (bits as i128).to_string(),
        _ if !ty.is_float() => bits.to_string(),
        _ if to_f64(ty, bits).is_nan() => "nan".into(),
        Arithmetic::Double => tidy(format!("{:?}", f64::from_bits(bits as u64))),
        Arithmetic::Float => tidy(format!("{:?}", f32::from_bits(bits as u32))),
        _ if from_f64(ty, to_f64(ty, bits)) == bits && (ty.size() == 2 || to_f64(ty, bits).fract() == 0.0)
            || to_quad(ty, bits).is_infinite() =>
        {
            let value = to_f64(ty, bits);
            let shortest = (0..17)
                .filter_map(|digits| format!("{value:.digits$e}").parse::<f64>().ok())
                .find(|near| from_f64(ty, *near) == bits);
            tidy(format!("{:?}", shortest.filter(|_| value.fract() != 0.0).unwrap_or(value)))
        }
        _ => with_format!(ty, F => {
            let value = F::from_bits(bits);
            let reads_back = |text: &String| F::from_str_r(text, Round::NearestTiesToEven).is_ok_and(|read| read.value == value);
            (1..40).map(|digits| format!("{value:.digits$}")).find(reads_back).unwrap_or_else(|| value.to_string()).to_lowercase()
        }),
    }
}

pub fn convert(from: Arithmetic, to: Arithmetic, bits: u128) -> Result<u128, Fault> {
    use Arithmetic::Bool;
    Ok(match (from.is_float(), to.is_float()) {
        _ if from == to => bits,
        (false, false) if to == Bool => (bits != 0).into(),
        (false, false) => to.wrap(bits),
        (false, true) if from.size() <= 4 && to == Arithmetic::Double => f64::to_bits(bits as i64 as f64).into(),
        (false, true) if from.is_signed() => with_format!(to, F => F::from_i128(bits as i128).value.to_bits()),
        (false, true) => with_format!(to, F => F::from_u128(bits).value.to_bits()),
        (true, true) if (from, to) == (Arithmetic::Float, Arithmetic::Double) => {
            f64::from(f32::from_bits(bits as u32)).to_bits().into()
        }
        (true, true) => {
            with_format!(to, F => FloatConvert::<F>::convert(to_quad(from, bits), &mut false).value.to_bits())
        }
        (true, false) if to == Bool => (!to_quad(from, bits).is_zero()).into(),
        (true, false) => {
            let (value, width) = (to_quad(from, bits), usize::from(to.size()) * 8);
            let whole =
                if to.is_signed() { value.to_i128(width).map(|whole| whole as u128) } else { value.to_u128(width) };
            if whole.status.contains(Status::INVALID_OP) {
                return Err(Fault::DoesNotFit);
            }
            whole.value
        }
    })
}

pub fn negate(ty: Arithmetic, bits: u128) -> Result<u128, Fault> {
    if ty.is_float() {
        Ok(with_format!(ty, F => (-F::from_bits(bits)).to_bits()))
    } else {
        binary(BinaryOp::Sub, ty, 0, bits)
    }
}

fn compare(op: BinaryOp, order: Option<Ordering>) -> u128 {
    let holds = match op {
        BinaryOp::Ne => order != Some(Ordering::Equal),
        BinaryOp::Eq => order.is_some_and(Ordering::is_eq),
        BinaryOp::Lt => order.is_some_and(Ordering::is_lt),
        BinaryOp::Gt => order.is_some_and(Ordering::is_gt),
        BinaryOp::Le => order.is_some_and(Ordering::is_le),
        _ => order.is_some_and(Ordering::is_ge),
    };
    holds.into()
}

/// Both operands have type `ty`, but for a shift's count, which has any integer type.
pub fn binary(op: BinaryOp, ty: Arithmetic, a: u128, b: u128) -> Result<u128, Fault> {
    macro_rules! float {
        ($a:expr, $b:expr, $bits:expr) => {{
            let (a, b) = ($a, $b);
            match op {
                BinaryOp::Add => $bits(a + b),
                BinaryOp::Sub => $bits(a - b),
                BinaryOp::Mul => $bits(a * b),
                BinaryOp::Div => $bits(a / b),
                _ => compare(op, a.partial_cmp(&b)),
            }
        }};
    }
    Ok(match ty {
        Arithmetic::Double => float!(f64::from_bits(a as u64), f64::from_bits(b as u64), |x: f64| x.to_bits().into()),
        Arithmetic::Float => float!(f32::from_bits(a as u32), f32::from_bits(b as u32), |x: f32| x.to_bits().into()),
        _ if ty.is_float() => {
            with_format!(ty, F => float!(F::from_bits(a), F::from_bits(b), |x: rustc_apfloat::StatusAnd<F>| x.value.to_bits()))
        }
        _ => return integer(op, ty, a, b),
    })
}

fn integer(op: BinaryOp, ty: Arithmetic, a: u128, b: u128) -> Result<u128, Fault> {
    use BinaryOp::*;
    let (x, y, signed) = (a as i128, b as i128, ty.is_signed());
    let (exact, overflowed) = match op {
        Div | Rem if b == 0 => return Err(Fault::DivisionByZero),
        Shl | Shr if b >= u128::from(ty.size()) * 8 => return Err(Fault::ShiftOutOfRange),
        Shl => return Ok(ty.wrap(a << b)),
        Shr => return Ok(if signed { (x >> b) as u128 } else { a >> b }),
        BitAnd => return Ok(a & b),
        BitOr => return Ok(a | b),
        BitXor => return Ok(a ^ b),
        Div if !signed => return Ok(a / b),
        Rem if !signed => return Ok(a % b),
        Add => x.overflowing_add(y),
        Sub => x.overflowing_sub(y),
        Mul => x.overflowing_mul(y),
        Div => x.overflowing_div(y),
        Rem => x.overflowing_rem(y),
        _ => return Ok(compare(op, Some(if signed { x.cmp(&y) } else { a.cmp(&b) }))),
    };
    let wrapped = ty.wrap(exact as u128);
    if signed && (overflowed || wrapped != exact as u128) { Err(Fault::Overflow(wrapped)) } else { Ok(wrapped) }
}
