//! The functions of `<math.h>`.
//!
//! Where Rust's standard library calls the system's, that is used, since it is most likely what the program linked.

mod system;

use offsight_resolver::scalar::{self, FloatMode};
use offsight_resolver::{BinaryOp, Code, Outcome, Scalar};

use crate::refusal;

/// Their results need no rounding, so a wider type gives the same as `double` where its operands fit in one.
const NEVER_ROUNDED: [&str; 15] = [
    "fabs",
    "floor",
    "ceil",
    "trunc",
    "round",
    "rint",
    "nearbyint",
    "fmin",
    "fmax",
    "copysign",
    "fmod",
    "remainder",
    "logb",
    "signbit",
    "isnan",
];

macro_rules! functions {
    ($call:ident, $float:ty, $system:ident) => {
        fn $call(name: &str, operands: &[$float]) -> Option<$float> {
            type Library = libm::Libm<$float>;
            Some(match (name, operands) {
                ("sin", &[x]) => x.sin(),
                ("cos", &[x]) => x.cos(),
                ("tan", &[x]) => x.tan(),
                ("asin", &[x]) => x.asin(),
                ("acos", &[x]) => x.acos(),
                ("atan", &[x]) => x.atan(),
                ("sinh", &[x]) => x.sinh(),
                ("cosh", &[x]) => x.cosh(),
                ("tanh", &[x]) => x.tanh(),
                ("asinh", &[x]) => system::$system::asinh(x),
                ("acosh", &[x]) => system::$system::acosh(x),
                ("atanh", &[x]) => system::$system::atanh(x),
                ("exp", &[x]) => x.exp(),
                ("exp2", &[x]) => x.exp2(),
                ("exp10", &[x]) => <$float>::powf(10.0, x),
                ("expm1", &[x]) => x.exp_m1(),
                ("log", &[x]) => x.ln(),
                ("log2", &[x]) => x.log2(),
                ("log10", &[x]) => x.log10(),
                ("log1p", &[x]) => x.ln_1p(),
                ("logb", &[x]) if x == 0.0 || !x.is_finite() => x.abs().log2(),
                ("logb", &[x]) => Library::ilogb(x) as $float,
                ("ilogb", &[x]) => Library::ilogb(x) as $float,
                ("sqrt", &[x]) => x.sqrt(),
                ("cbrt", &[x]) => system::$system::cbrt(x),
                ("erf", &[x]) => system::$system::erf(x),
                ("erfc", &[x]) => system::$system::erfc(x),
                ("tgamma", &[x]) => system::$system::tgamma(x),
                ("lgamma", &[x]) => system::$system::lgamma(x),
                ("fabs", &[x]) => x.abs(),
                ("floor", &[x]) => x.floor(),
                ("ceil", &[x]) => x.ceil(),
                ("trunc", &[x]) => x.trunc(),
                ("round", &[x]) => x.round(),
                ("rint" | "nearbyint", &[x]) => x.round_ties_even(),
                ("signbit", &[x]) => x.is_sign_negative().into(),
                ("isnan", &[x]) => x.is_nan().into(),
                ("atan2", &[y, x]) => y.atan2(x),
                ("pow", &[x, y]) => x.powf(y),
                ("hypot", &[x, y]) => x.hypot(y),
                ("fmod", &[x, y]) => x % y,
                ("remainder", &[x, y]) => Library::remainder(x, y),
                ("fmin", &[x, y]) => x.min(y),
                ("fmax", &[x, y]) => x.max(y),
                ("fdim", &[x, y]) => Library::fdim(x, y),
                ("copysign", &[x, y]) => x.copysign(y),
                ("nextafter", &[x, y]) => Library::nextafter(x, y),
                ("ldexp" | "scalbn", &[x, exponent]) => Library::ldexp(x, exponent as i32),
                ("fma", &[x, y, z]) => x.mul_add(y, z),
                _ => return None,
            })
        }
    };
}

functions!(in_single, f32, single);
functions!(in_double, f64, double);

/// As `call`, for a thread in this mode. Only a result that the mode cannot change is given.
pub fn call_in(mode: FloatMode, name: &str, ty: Scalar, operands: &[u128]) -> Outcome<u128> {
    let result = call(name, ty, operands)?;
    if mode.is_default() || matches!(name, "fabs" | "copysign" | "signbit" | "isnan") {
        return Ok(result);
    }
    if mode.is_of_gpu && ty != Scalar::F32 {
        return Ok(result);
    } else if mode.approximates_roots && name == "sqrt" && result != operands[0] {
        return Err(crate::float_mode::refusal(mode, "`sqrt`"));
    }
    let wide = |bits| scalar::convert(ty, Scalar::F128, bits).unwrap_or_default();
    let is_exact = || match name {
        "rint" | "nearbyint" => result == operands[0],
        "sqrt" => scalar::binary(BinaryOp::Mul, Scalar::F128, wide(result), wide(result)) == Ok(wide(operands[0])),
        _ => NEVER_ROUNDED.contains(&name) || matches!(name, "ilogb" | "nextafter"),
    };
    let may_be_flushed = mode.flushes() && operands.iter().chain([&result]).any(|bits| scalar::is_subnormal(ty, *bits));
    if may_be_flushed || !mode.rounds_to_nearest() && !is_exact() {
        return Err(crate::float_mode::refusal(mode, &format!("`{name}`")));
    }
    Ok(result)
}

/// The operands and the result all have type `ty`.
fn call(name: &str, ty: Scalar, operands: &[u128]) -> Outcome<u128> {
    let widened: Vec<f64> = operands.iter().map(|bits| scalar::to_f64(ty, *bits)).collect();
    let single = || in_single(name, &widened.iter().map(|value| *value as f32).collect::<Vec<_>>()).map(f64::from);
    let fits_double = || operands.iter().zip(&widened).all(|(bits, value)| scalar::from_f64(ty, *value) == *bits);
    let is_exact = |result: &f64| {
        NEVER_ROUNDED.contains(&name)
            || name == "sqrt" && *result == f64::from(*result as f32) && result * result == widened[0]
    };
    let result = match ty {
        Scalar::F64 => in_double(name, &widened),
        Scalar::F32 => single(),
        Scalar::F16 | Scalar::BF16 if name != "nextafter" => single(),
        Scalar::X87 | Scalar::F128 if fits_double() => in_double(name, &widened).filter(is_exact),
        _ => None,
    };
    let unsupported = || {
        refusal(Code::Unsupported, format!("offsight cannot compute `{name}` in `{}`", ty.text()))
            .help("convert the operands to `double`")
    };
    Ok(scalar::from_f64(ty, result.ok_or_else(unsupported)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn computed(name: &str, ty: Scalar, operands: &[f64]) -> Option<f64> {
        let operands: Vec<u128> = operands.iter().map(|value| scalar::from_f64(ty, *value)).collect();
        call(name, ty, &operands).ok().map(|bits| scalar::to_f64(ty, bits))
    }

    #[test]
    fn a_function_is_computed_in_its_operands_type() {
        assert_eq!(computed("sqrt", Scalar::F32, &[2.0]), Some(std::f32::consts::SQRT_2.into()));
        assert_eq!(computed("ldexp", Scalar::F64, &[1.5, 4.0]), Some(24.0));
    }

    #[test]
    fn long_double_is_answered_only_where_double_is_exact() {
        assert_eq!(computed("floor", Scalar::X87, &[-2.5]), Some(-3.0));
        assert_eq!(computed("sqrt", Scalar::X87, &[6.25]), Some(2.5));
        assert_eq!(computed("sqrt", Scalar::X87, &[2.0]), None);
    }
}
