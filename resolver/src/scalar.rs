//! The machine's scalars, and arithmetic on them. Which scalar a C++ type has is up to the data model.
//!
//! A value is 128 bits: an integer extended by its sign, or a floating value's own encoding.

use std::cmp::Ordering;

use offsight_grammar::BinaryOp;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    // The floating formats are in order of precision.
    BF16,
    F16,
    F32,
    F64,
    /// 80 bits, stored in 16 bytes.
    X87,
    F128,
}

impl Scalar {
    /// The bytes that it takes in memory.
    pub fn size(self) -> u8 {
        use Scalar::*;
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | U128 | X87 | F128 => 16,
        }
    }

    /// The bits that hold its value. The rest of its size is padding.
    pub fn width(self) -> u8 {
        if self == Scalar::X87 { 80 } else { self.size() * 8 }
    }

    pub fn is_float(self) -> bool {
        use Scalar::*;
        matches!(self, BF16 | F16 | F32 | F64 | X87 | F128)
    }

    pub fn is_signed(self) -> bool {
        use Scalar::*;
        matches!(self, I8 | I16 | I32 | I64 | I128)
    }

    /// Cuts bits to the scalar's width, and extends its sign.
    pub fn wrap(self, bits: u128) -> u128 {
        extend(bits, self.width().into(), self.is_signed())
    }

    pub(crate) fn integer(size: u64, signed: bool) -> Option<Scalar> {
        use Scalar::*;
        let all = if signed { [I8, I16, I32, I64, I128] } else { [U8, U16, U32, U64, U128] };
        all.into_iter().find(|scalar| u64::from(scalar.size()) == size)
    }

    /// The name of the plainest C++ type that has it.
    pub fn text(self) -> &'static str {
        crate::Numeric::from(self).text()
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
    /// The thread's floating-point controls could change the result, in a way that is not known.
    FloatMode,
}

/// Runs `$body` with `$f` as the software type for a floating type.
macro_rules! with_format {
    ($ty:expr, $f:ident => $body:expr) => {
        match $ty {
            Scalar::BF16 => {
                type $f = BFloat;
                $body
            }
            Scalar::F16 => {
                type $f = Half;
                $body
            }
            Scalar::F32 => {
                type $f = Single;
                $body
            }
            Scalar::F64 => {
                type $f = Double;
                $body
            }
            Scalar::X87 => {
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

mod mode;

pub use mode::{FloatMode, is_subnormal};

fn to_quad(ty: Scalar, bits: u128) -> Quad {
    with_format!(ty, F => F::from_bits(bits).convert(&mut false).value)
}

pub fn to_f64(ty: Scalar, bits: u128) -> f64 {
    f64::from_bits(convert(ty, Scalar::F64, bits).unwrap_or_default() as u64)
}

pub fn from_f64(ty: Scalar, value: f64) -> u128 {
    convert(Scalar::F64, ty, value.to_bits().into()).unwrap_or_default()
}

/// Rounds a literal's digits. `None` if it is too large for the type.
pub(crate) fn parse_float(ty: Scalar, digits: &str) -> Option<u128> {
    match ty {
        _ if digits.starts_with("0x") => {}
        Scalar::F64 => {
            return digits.parse().ok().filter(|value: &f64| value.is_finite()).map(|value| value.to_bits().into());
        }
        Scalar::F32 => {
            return digits.parse().ok().filter(|value: &f32| value.is_finite()).map(|value| value.to_bits().into());
        }
        _ => {}
    }
    with_format!(ty, F => F::from_str_r(digits, Round::NearestTiesToEven).ok().filter(|parsed| parsed.value.is_finite()).map(|parsed| parsed.value.to_bits()))
}

/// The shortest decimal text that reads back as the same value.
pub fn text(ty: Scalar, bits: u128) -> String {
    let tidy = |text: String| text.strip_suffix(".0").map_or_else(|| text.clone(), String::from);
    match ty {
        _ if ty.is_signed() => (bits as i128).to_string(),
        _ if !ty.is_float() => bits.to_string(),
        _ if to_f64(ty, bits).is_nan() => "nan".into(),
        Scalar::F64 => tidy(format!("{:?}", f64::from_bits(bits as u64))),
        Scalar::F32 => tidy(format!("{:?}", f32::from_bits(bits as u32))),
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

pub fn convert(from: Scalar, to: Scalar, bits: u128) -> Result<u128, Fault> {
    use Scalar::Bool;
    Ok(match (from.is_float(), to.is_float()) {
        _ if from == to => bits,
        (false, false) if to == Bool => (bits != 0).into(),
        (false, false) => to.wrap(bits),
        (false, true) if from.size() <= 4 && to == Scalar::F64 => f64::to_bits(bits as i64 as f64).into(),
        (false, true) if from.is_signed() => with_format!(to, F => F::from_i128(bits as i128).value.to_bits()),
        (false, true) => with_format!(to, F => F::from_u128(bits).value.to_bits()),
        (true, true) if (from, to) == (Scalar::F32, Scalar::F64) => {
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

pub fn negate(ty: Scalar, bits: u128) -> Result<u128, Fault> {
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
pub fn binary(op: BinaryOp, ty: Scalar, a: u128, b: u128) -> Result<u128, Fault> {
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
        Scalar::F64 => float!(f64::from_bits(a as u64), f64::from_bits(b as u64), |x: f64| x.to_bits().into()),
        Scalar::F32 => float!(f32::from_bits(a as u32), f32::from_bits(b as u32), |x: f32| x.to_bits().into()),
        _ if ty.is_float() => {
            with_format!(ty, F => float!(F::from_bits(a), F::from_bits(b), |x: rustc_apfloat::StatusAnd<F>| x.value.to_bits()))
        }
        _ => return integer(op, ty, a, b),
    })
}

fn integer(op: BinaryOp, ty: Scalar, a: u128, b: u128) -> Result<u128, Fault> {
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
