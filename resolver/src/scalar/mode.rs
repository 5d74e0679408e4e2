//! Floating arithmetic as a thread does it, whose controls may round otherwise or take subnormal numbers for zero.
//!
//! `float`, `double` and the extended format follow the controls. Other types are computed by whichever routines the
//! compiler chose, so a result that the controls could change is a fault.

use offsight_grammar::BinaryOp;
use offsight_machine::FloatControls;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

use super::Scalar::{self, BF16, F32, F64, X87};
use super::{Fault, to_quad};

/// By [`FloatControls::rounding`].
const ROUNDINGS: [Round; 4] =
    [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatMode {
    controls: FloatControls,
    /// It is from the flags of a GPU's code, which change only `float`.
    pub is_of_gpu: bool,
    approximates_quotients: bool,
    pub approximates_roots: bool,
}

pub fn is_subnormal(ty: Scalar, bits: u128) -> bool {
    match ty {
        F32 => f32::from_bits(bits as u32).is_subnormal(),
        F64 => f64::from_bits(bits as u64).is_subnormal(),
        _ => ty.is_float() && with_format!(ty, F => F::from_bits(bits).is_denormal()),
    }
}

fn signed_zero(ty: Scalar, bits: u128) -> u128 {
    bits & 1 << (ty.width() - 1)
}

fn rounded<F: Float>(op: BinaryOp, a: F, b: F, rounding: u8) -> StatusAnd<F> {
    let round = ROUNDINGS[usize::from(rounding)];
    match op {
        BinaryOp::Add => a.add_r(b, round),
        BinaryOp::Sub => a.sub_r(b, round),
        BinaryOp::Mul => a.mul_r(b, round),
        _ => a.div_r(b, round),
    }
}

fn narrowed(value: Quad, to: Scalar, rounding: u8) -> u128 {
    let round = ROUNDINGS[usize::from(rounding)];
    with_format!(to, F => FloatConvert::<F>::convert_r(value, round, &mut false).value.to_bits())
}

impl FloatMode {
    pub fn new(controls: FloatControls) -> FloatMode {
        FloatMode { controls, ..FloatMode::default() }
    }

    pub fn of_gpu(flushes: bool, approximates_quotients: bool, approximates_roots: bool) -> FloatMode {
        FloatMode {
            controls: FloatControls { zeroes_operands: flushes, zeroes_results: flushes, ..FloatControls::default() },
            is_of_gpu: flushes || approximates_quotients || approximates_roots,
            approximates_quotients,
            approximates_roots,
        }
    }

    pub fn is_default(self) -> bool {
        self == FloatMode::default()
    }

    pub fn rounds_to_nearest(self) -> bool {
        self.controls.rounding == 0 && self.controls.extended_rounding == 0
    }

    pub fn flushes(self) -> bool {
        self.controls.zeroes_operands || self.controls.zeroes_results
    }

    /// How it differs from the default, as words that follow "the thread".
    pub fn describe(self) -> String {
        let direction = ["", "rounds downward", "rounds upward", "rounds toward zero"];
        let mut parts = vec![direction[usize::from(self.controls.rounding.max(self.controls.extended_rounding))]];
        parts.extend(self.flushes().then_some("takes subnormal numbers for zero"));
        parts.extend((self.controls.extended_dropped_bits > 0).then_some("has lowered the x87's precision"));
        parts.extend(
            (self.approximates_quotients || self.approximates_roots).then_some("runs code built to approximate"),
        );
        parts.retain(|part| !part.is_empty());
        parts.join(" and ")
    }

    fn operand(self, ty: Scalar, bits: u128) -> u128 {
        if self.controls.zeroes_operands && (ty == F32 || !self.is_of_gpu) && is_subnormal(ty, bits) {
            signed_zero(ty, bits)
        } else {
            bits
        }
    }

    /// Whether a result in the default mode is this mode's too, as most are. The type is `float` or `double`.
    fn keeps(self, ty: Scalar, plain: u128) -> bool {
        let (size, least) = match ty {
            F32 => (f32::from_bits(plain as u32).abs().into(), f32::MIN_POSITIVE.into()),
            _ => (f64::from_bits(plain as u64).abs(), f64::MIN_POSITIVE),
        };
        size.is_nan() || self.controls.rounding == 0 && (size > least || plain == signed_zero(ty, plain))
    }

    /// 113 bits are more than twice a `double`'s, so rounding twice gives what rounding once would.
    fn result(self, ty: Scalar, wide: Quad) -> u128 {
        let bits = narrowed(wide, ty, self.controls.rounding);
        // Other processors call a result tiny after rounding it as if the exponent had no bound.
        let unbounded = match self.controls.zeroes_before_rounding {
            true => wide,
            false => to_quad(ty, narrowed(wide.scalbn(64), ty, self.controls.rounding)).scalbn(-64),
        };
        let least = to_quad(ty, with_format!(ty, F => F::smallest_normalized().to_bits()));
        if self.controls.zeroes_results && unbounded.abs() < least { signed_zero(ty, bits) } else { bits }
    }

    /// As [`super::binary`].
    pub fn binary(self, op: BinaryOp, ty: Scalar, a: u128, b: u128) -> Result<u128, Fault> {
        if self.is_default() || !ty.is_float() || self.is_of_gpu && ty != F32 {
            return super::binary(op, ty, a, b);
        }
        // The GPU multiplies by the reciprocal, which is exact only for a power of two, and 0 beyond 2^126.
        let has_exact_reciprocal = || b & 0x7f_ffff == 0 && (1..=253).contains(&(b >> 23 & 0xff));
        if self.approximates_quotients && op == BinaryOp::Div && !has_exact_reciprocal() {
            return Err(Fault::FloatMode);
        }
        let (a, b) = if matches!(ty, F32 | F64) { (self.operand(ty, a), self.operand(ty, b)) } else { (a, b) };
        let plain = super::binary(op, ty, a, b)?;
        let compares = !matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div);
        if ty == BF16
            && self.flushes()
            && [a, b, if compares { 0 } else { plain }].iter().any(|it| is_subnormal(ty, *it))
        {
            return Err(Fault::FloatMode);
        }
        match ty {
            _ if compares => Ok(plain),
            F32 | F64 if self.keeps(ty, plain) => Ok(plain),
            F32 | F64 => Ok(self.result(ty, rounded(op, to_quad(ty, a), to_quad(ty, b), self.controls.rounding).value)),
            X87 => {
                let [a, b] = [a, b].map(X87DoubleExtended::from_bits);
                let StatusAnd { status, value } = rounded(op, a, b, self.controls.extended_rounding);
                let fits = status == Status::OK
                    && value.to_bits().trailing_zeros() >= self.controls.extended_dropped_bits.into();
                if self.controls.extended_dropped_bits == 0 || fits {
                    Ok(value.to_bits())
                } else {
                    Err(Fault::FloatMode)
                }
            }
            _ => {
                let own = with_format!(ty, F => rounded(op, F::from_bits(a), F::from_bits(b), self.controls.rounding).value.to_bits());
                if own == plain { Ok(plain) } else { Err(Fault::FloatMode) }
            }
        }
    }

    /// As [`super::convert`].
    pub fn convert(self, from: Scalar, to: Scalar, bits: u128) -> Result<u128, Fault> {
        if self.is_default() || from == to || !from.is_float() && !to.is_float() {
            return super::convert(from, to, bits);
        }
        let is_in_sse = matches!(from, F32 | F64) && matches!(to, F32 | F64 | Scalar::Bool);
        let bits = if is_in_sse { self.operand(from, bits) } else { bits };
        let plain = super::convert(from, to, bits)?;
        if self.flushes() && (from == BF16 || to == BF16) && (is_subnormal(from, bits) || is_subnormal(to, plain)) {
            return Err(Fault::FloatMode);
        }
        if !to.is_float() || (from, to) == (F32, F64) || self.rounds_to_nearest() && (from, to) != (F64, F32) {
            return Ok(plain);
        }
        let round = ROUNDINGS[usize::from(self.controls.rounding)];
        let wide = || match from {
            _ if from.is_float() => to_quad(from, bits),
            _ if from.is_signed() => Quad::from_i128_r(bits as i128, round).value,
            _ => Quad::from_u128_r(bits, round).value,
        };
        match (from, to) {
            (F64, F32) if self.keeps(to, plain) => Ok(plain),
            (F64, F32) => Ok(self.result(to, wide())),
            (X87, F32 | F64) => Ok(narrowed(wide(), to, self.controls.extended_rounding)),
            (_, F32 | F64) if !from.is_float() && from.size() <= 8 => Ok(narrowed(wide(), to, self.controls.rounding)),
            _ if [self.controls.rounding, self.controls.extended_rounding]
                .iter()
                .all(|it| narrowed(wide(), to, *it) == plain) =>
            {
                Ok(plain)
            }
            _ => Err(Fault::FloatMode),
        }
    }
}
