//! Arithmetic on columns: on lines if it can be, then in the machine's own types, and else place by place.

use offsight_resolver::scalar::{self, Fault};
use offsight_resolver::{BinaryOp, Scalar};

use crate::columns::{Affine, Columns, Primitive};
use crate::program::{Cause, Reg, Repr};
use crate::runner::ColumnRunner;
use offsight_eval::math;

/// Runs `$body` with `$t` as the integer type of a representation.
macro_rules! with_integer {
    ($repr:expr, $t:ident => $body:expr) => {
        with_integer!($repr, $t => $body, I32 i32, U32 u32, I64 i64, U64 u64)
    };
    ($repr:expr, $t:ident => $body:expr, $($name:ident $ty:ty),*) => {
        match $repr {
            $(Repr::$name => {
                type $t = $ty;
                $body
            })*
        }
    };
}

pub fn is_comparison(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Eq | Ne | Lt | Gt | Le | Ge)
}

/// An overflow has a value and a note, which only the runner can give.
fn blame(fault: Fault, cause: Cause) -> Cause {
    if matches!(fault, Fault::Overflow(_)) { Cause::UNKNOWN } else { cause }
}

fn compare<T: Primitive + PartialOrd>(columns: &mut Columns, to: Reg, op: BinaryOp, [a, b]: [Reg; 2]) -> bool {
    let (a, b) = if matches!(op, BinaryOp::Gt | BinaryOp::Ge) { (b, a) } else { (a, b) };
    match op {
        BinaryOp::Eq => columns.zip(to, a, b, |a: T, b| (u32::from(a == b), true)),
        BinaryOp::Ne => columns.zip(to, a, b, |a: T, b| (u32::from(a != b), true)),
        BinaryOp::Lt | BinaryOp::Gt => columns.zip(to, a, b, |a: T, b| (u32::from(a < b), true)),
        _ => columns.zip(to, a, b, |a: T, b| (u32::from(a <= b), true)),
    }
}

/// Returns false if a result is in doubt, or the type is not one of the machine's.
#[allow(unused_comparisons, clippy::absurd_extreme_comparisons)]
fn natively(columns: &mut Columns, to: Reg, op: BinaryOp, ty: Scalar, [a, b]: [Reg; 2]) -> bool {
    use BinaryOp::*;
    macro_rules! float {
        ($t:ty) => {
            match op {
                Add => columns.zip(to, a, b, |a: $t, b| (a + b, true)),
                Sub => columns.zip(to, a, b, |a: $t, b| (a - b, true)),
                Mul => columns.zip(to, a, b, |a: $t, b| (a * b, true)),
                Div => columns.zip(to, a, b, |a: $t, b| (a / b, true)),
                _ => is_comparison(op) && compare::<$t>(columns, to, op, [a, b]),
            }
        };
    }
    match ty {
        Scalar::F32 => float!(f32),
        Scalar::F64 => float!(f64),
        _ if ty.is_float() => false,
        _ => with_integer!(a.repr, T => match op {
            _ if is_comparison(op) => compare::<T>(columns, to, op, [a, b]),
            BitAnd => columns.zip(to, a, b, |a: T, b| (a & b, true)),
            BitOr => columns.zip(to, a, b, |a: T, b| (a | b, true)),
            BitXor => columns.zip(to, a, b, |a: T, b| (a ^ b, true)),
            _ if ty.size() < 4 => false,
            // An overflow shows in the signs, and no unsigned value is below zero.
            Add => columns.zip(to, a, b, |a: T, b| (a.wrapping_add(b), (a ^ a.wrapping_add(b)) & !(a ^ b) >= 0)),
            Sub => columns.zip(to, a, b, |a: T, b| (a.wrapping_sub(b), (a ^ a.wrapping_sub(b)) & (a ^ b) >= 0)),
            Mul => columns.zip(to, a, b, |a: T, b| (a.wrapping_mul(b), T::MIN == 0 || a.checked_mul(b).is_some())),
            Div => columns.zip(to, a, b, |a: T, b| a.checked_div(b).map_or((0, false), |whole| (whole, true))),
            Rem => columns.zip(to, a, b, |a: T, b| a.checked_rem(b).map_or((0, false), |rest| (rest, true))),
            Shl => columns.zip(to, a, b, |a: T, b| (a.wrapping_shl(b as _), (0..T::BITS as T).contains(&b))),
            Shr => columns.zip(to, a, b, |a: T, b| (a.wrapping_shr(b as _), (0..T::BITS as T).contains(&b))),
            _ => false,
        }),
    }
}

/// The result, if the operands are lines and it is one too.
fn on_lines(columns: &Columns, op: BinaryOp, ty: Scalar, [a, b]: [Reg; 2]) -> Option<Affine> {
    let (x, y) = columns.line(a).zip(columns.line(b)).filter(|_| !ty.is_float() && ty.size() >= 4)?;
    let line = match op {
        BinaryOp::Add => Affine { first: x.first.wrapping_add(y.first), step: x.step.wrapping_add(y.step) },
        BinaryOp::Sub => Affine { first: x.first.wrapping_sub(y.first), step: x.step.wrapping_sub(y.step) },
        BinaryOp::Mul if x.step == 0 || y.step == 0 => Affine {
            first: x.first.wrapping_mul(y.first),
            step: x.step.wrapping_mul(y.first).wrapping_add(y.step.wrapping_mul(x.first)),
        },
        _ if is_comparison(op) => {
            let (a, b) = (columns.ends(a)?, columns.ends(b)?);
            let [first, last] = [0, 1].map(|end| scalar::binary(op, ty, a[end] as u128, b[end] as u128).ok());
            // Lines can meet between their ends.
            let is_settled = match op {
                BinaryOp::Eq | BinaryOp::Ne => a[0].cmp(&b[0]) == a[1].cmp(&b[1]),
                _ => first == last,
            };
            return first.filter(|_| is_settled).map(|holds| Affine::flat(holds as u64));
        }
        _ => return None,
    };
    if ty.is_signed() {
        let (a, b) = (columns.ends(a)?, columns.ends(b)?);
        (0..2).try_for_each(|end| scalar::binary(op, ty, a[end] as u128, b[end] as u128).ok().map(drop))?;
    }
    Some(line)
}

impl ColumnRunner<'_> {
    fn varies(&self, reg: Reg) -> bool {
        self.columns.uniform(reg).is_none()
    }

    fn bits(&self, reg: Reg, place: usize) -> u128 {
        self.columns.get(reg, place) as u128
    }

    pub fn binary(&mut self, to: Reg, op: BinaryOp, ty: Scalar, [a, b]: [Reg; 2], cause: Cause) {
        let mode = self.runner.mode(&[ty]);
        if let Some(line) = on_lines(&self.columns, op, ty, [a, b]) {
            self.columns.set_line(to, line);
        } else if !(mode.is_default()
            && (self.varies(a) || self.varies(b))
            && natively(&mut self.columns, to, op, ty, [a, b]))
        {
            self.each(to, &[a, b], |machine, place| {
                mode.binary(op, ty, machine.bits(a, place), machine.bits(b, place)).map_err(|fault| blame(fault, cause))
            });
        }
    }

    #[allow(clippy::unnecessary_cast)]
    pub fn cast(&mut self, to: Reg, from: Reg, ty: Scalar) {
        let is_kept = |ends: &[i128; 2]| ty.size() >= 4 || ends.iter().all(|end| ty.wrap(*end as u128) == *end as u128);
        if let Some((line, [first, _])) = self.columns.line(from).zip(self.columns.ends(from).filter(is_kept)) {
            return self.columns.set_line(to, Affine { first: first as u64, step: line.slope(from.repr) as u64 });
        }
        let (columns, unused) = (&mut self.columns, 32_u32.saturating_sub(u32::from(ty.size()) * 8));
        with_integer!(from.repr, T => match to.repr {
            Repr::I32 => columns.map(to, from, |value: T| ((value as i32) << unused >> unused, true)),
            Repr::U32 => columns.map(to, from, |value: T| ((value as u32) << unused >> unused, true)),
            Repr::I64 | Repr::U64 => columns.map(to, from, |value: T| (value as u64, true)),
        });
    }

    pub fn truth(&mut self, to: Reg, from: Reg) {
        match self.columns.uniform(from) {
            Some(value) => self.columns.set_line(to, Affine::flat((value != 0).into())),
            None if from.repr.is_wide() => drop(self.columns.map(to, from, |word: u64| (u32::from(word != 0), true))),
            None => drop(self.columns.map(to, from, |word: u32| (u32::from(word != 0), true))),
        }
    }

    #[allow(clippy::unnecessary_cast)]
    pub fn convert(&mut self, to: Reg, from: Reg, (source, target): (Scalar, Scalar), cause: Cause) {
        let mode = self.runner.mode(&[source, target]);
        let (varies, columns) = (self.varies(from), &mut self.columns);
        macro_rules! from_float {
            ($f:ty) => {
                match target {
                    Scalar::F32 => columns.map(to, from, |value: $f| (value as f32, true)),
                    Scalar::F64 => columns.map(to, from, |value: $f| (value as f64, true)),
                    Scalar::Bool => columns.map(to, from, |value: $f| (u32::from(value != 0.0), true)),
                    _ if target.size() < 4 => false,
                    _ => with_integer!(to.repr, T => columns.map(to, from, |value: $f| {
                        (value as T, value >= T::MIN as $f && value < T::MAX as $f)
                    })),
                }
            };
        }
        let is_done = match (source, target) {
            _ if !varies || !mode.is_default() => false,
            (Scalar::F32, _) => from_float!(f32),
            (Scalar::F64, _) => from_float!(f64),
            _ if source.is_float() => false,
            (_, Scalar::F32) => {
                with_integer!(from.repr, T => columns.map(to, from, |whole: T| (whole as f32, true)))
            }
            (_, Scalar::F64) => {
                with_integer!(from.repr, T => columns.map(to, from, |whole: T| (whole as f64, true)))
            }
            _ => false,
        };
        if !is_done {
            self.each(to, &[from], |machine, place| {
                mode.convert(source, target, machine.bits(from, place)).map_err(|fault| blame(fault, cause))
            });
        }
    }

    pub fn math(&mut self, to: Reg, name: &str, ty: Scalar, operands: &[Reg]) {
        let (mode, columns) = (self.runner.mode(&[ty]), &mut self.columns);
        macro_rules! exactly_rounded {
            ($f:ty, $x:expr) => {
                match name {
                    "fabs" => columns.map(to, $x, |x: $f| (x.abs(), true)),
                    "sqrt" => columns.map(to, $x, |x: $f| (x.sqrt(), true)),
                    "floor" => columns.map(to, $x, |x: $f| (x.floor(), true)),
                    "ceil" => columns.map(to, $x, |x: $f| (x.ceil(), true)),
                    _ => false,
                }
            };
        }
        let is_done = match (ty, operands) {
            _ if !mode.is_default() => false,
            (Scalar::F32, &[x]) => exactly_rounded!(f32, x),
            (Scalar::F64, &[x]) => exactly_rounded!(f64, x),
            _ => false,
        };
        if !is_done {
            self.each(to, operands, |machine, place| {
                let values: Vec<u128> = operands.iter().map(|operand| machine.bits(*operand, place)).collect();
                math::call_in(mode, name, ty, &values).map_err(|_| Cause::UNKNOWN)
            });
        }
    }
}
