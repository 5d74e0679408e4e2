//! Extremes, the mean and a histogram, in constant memory.

use offsight_resolver::scalar;
use offsight_resolver::{BinaryOp, Scalar};
use offsight_sweep::Findings;

use super::job::{Stretch, valued};
use super::{ScanBin, ScanExtreme, ScanStatistics, ScanTally};

const BINS: usize = 16;
/// A sum of 2^40 values, each scaled by this, cannot overflow.
const SHRINK: f64 = 1.0 / (1_u64 << 48) as f64;

/// The nearest `double`. A finite value stays finite.
#[inline]
pub fn approximate(ty: Scalar, bits: u128) -> f64 {
    match ty {
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F64 => f64::from_bits(bits as u64),
        _ if !ty.is_float() && ty.size() <= 8 && ty.is_signed() => bits as i64 as f64,
        _ if !ty.is_float() && ty.size() <= 8 => bits as u64 as f64,
        _ => match scalar::to_f64(ty, bits) {
            near if near.is_infinite() && scalar::from_f64(ty, near) != bits => f64::MAX.copysign(near),
            near => near,
        },
    }
}

/// Where a value lies between two others, from 0 to 1.
#[inline]
pub fn fraction(value: f64, low: f64, high: f64) -> f64 {
    let scale = if (high - low).is_finite() { 1.0 } else { 0.5 };
    if high > low { (value * scale - low * scale) / (high * scale - low * scale) } else { 0.5 }
}

pub fn between(low: f64, high: f64, fraction: f64) -> f64 {
    low * (1.0 - fraction) + high * fraction
}

/// A value in as few digits as tell it from its neighbours `step` away.
pub fn rounded(value: f64, step: f64) -> String {
    let digits = if step > 0.0 { (value.abs().log10().floor() - step.log10().floor() + 2.0).min(16.0) } else { 5.0 };
    let near = if digits < 0.0 { 0.0 } else { format!("{value:.0$e}", digits as usize).parse().unwrap_or(value) };
    scalar::text(Scalar::F64, if near.is_finite() { near + 0.0 } else { value }.to_bits().into())
}

#[derive(Clone, Copy)]
struct Number {
    near: f64,
    bits: u128,
}

#[inline]
fn is_less(ty: Scalar, a: Number, b: Number) -> bool {
    a.near < b.near || a.near == b.near && a.bits != b.bits && scalar::binary(BinaryOp::Lt, ty, a.bits, b.bits) == Ok(1)
}

/// What is known after one pass.
pub struct Summary {
    pub ty: Scalar,
    statistics: ScanStatistics,
    extremes: Option<[Number; 2]>,
    /// The sum with what rounding took from it, and a scaled one in case that overflows.
    sums: [f64; 3],
}

impl Summary {
    pub fn new(ty: Scalar) -> Summary {
        Summary { ty, statistics: ScanStatistics::default(), extremes: None, sums: [0.0; 3] }
    }

    pub fn add(&mut self, stretch: &Stretch<'_>) {
        let (ty, statistics) = (self.ty, &mut self.statistics);
        let is_less = |a, b| is_less(ty, a, b);
        let (mut extremes, mut moved, [mut sum, mut lost, mut scaled]) = (self.extremes, [None; 2], self.sums);
        valued(&stretch.findings).for_each(|(at, bits)| {
            let number @ Number { near, .. } = Number { near: approximate(ty, bits), bits };
            statistics.count += 1;
            if !near.is_finite() {
                let ScanTally { count, first } =
                    if near.is_nan() { &mut statistics.nans } else { &mut statistics.infinities };
                *count += 1;
                first.get_or_insert_with(|| stretch.place(at));
                return;
            }
            let next = sum + near;
            let added = next - sum;
            (sum, lost, scaled) = (next, lost + ((sum - (next - added)) + (near - added)), scaled + near * SHRINK);
            match &mut extremes {
                Some([least, _]) if is_less(number, *least) => (*least, moved[0]) = (number, Some(at)),
                Some([_, greatest]) if is_less(*greatest, number) => (*greatest, moved[1]) = (number, Some(at)),
                Some(_) => {}
                None => (extremes, moved) = (Some([number; 2]), [Some(at); 2]),
            }
        });
        (self.extremes, self.sums) = (extremes, [sum, lost, scaled]);
        for (end, extreme) in [&mut statistics.minimum, &mut statistics.maximum].into_iter().enumerate() {
            if let Some((at, extremes)) = moved[end].zip(extremes) {
                *extreme = Some(ScanExtreme { value: scalar::text(ty, extremes[end].bits), first: stretch.place(at) });
            }
        }
    }

    /// The counts and places, the bits of the extremes, and the sums.
    pub fn into_parts(self) -> (ScanStatistics, Option<[u128; 2]>, [f64; 3]) {
        (self.statistics, self.extremes.map(|both| both.map(|number| number.bits)), self.sums)
    }

    /// Adds the parts of a later summary. Says whether it has the first minimum, maximum, NaN and infinity.
    pub fn absorb(&mut self, other: &ScanStatistics, extremes: Option<[u128; 2]>, sums: [f64; 3]) -> [bool; 4] {
        let (ty, own) = (self.ty, &mut self.statistics);
        let mut moved = [false; 4];
        let numbers = extremes.map(|both| both.map(|bits| Number { near: approximate(ty, bits), bits }));
        if let Some([low, high]) = numbers.filter(|[low, high]| low.near <= high.near && !is_less(ty, *high, *low)) {
            let is_first = self.extremes.is_none();
            let [least, greatest] = self.extremes.get_or_insert([low, high]);
            if is_first || is_less(ty, low, *least) {
                (*least, own.minimum, moved[0]) = (low, other.minimum.clone(), true);
            }
            if is_first || is_less(ty, *greatest, high) {
                (*greatest, own.maximum, moved[1]) = (high, other.maximum.clone(), true);
            }
        }
        own.count = own.count.saturating_add(other.count);
        let tallies = [(&mut own.nans, &other.nans), (&mut own.infinities, &other.infinities)];
        for ((tally, more), has_moved) in tallies.into_iter().zip(&mut moved[2..]) {
            *has_moved = tally.first.is_none() && more.first.is_some();
            tally.count = tally.count.saturating_add(more.count);
            tally.first = tally.first.take().or_else(|| more.first.clone());
        }
        let [sum, lost, scaled] = self.sums;
        let next = sum + sums[0];
        let added = next - sum;
        self.sums = [next, lost + sums[1] + ((sum - (next - added)) + (sums[0] - added)), scaled + sums[2]];
        moved
    }

    /// The least and the greatest finite value.
    pub fn span(&self) -> Option<[f64; 2]> {
        self.extremes.map(|extremes| extremes.map(|number| number.near))
    }

    pub fn statistics(&self) -> ScanStatistics {
        let (ScanStatistics { count, nans, infinities, .. }, [sum, lost, scaled]) = (&self.statistics, self.sums);
        let finite = count.saturating_sub(nans.count).saturating_sub(infinities.count) as f64;
        let mean = if (sum + lost).is_finite() { (sum + lost) / finite } else { scaled / finite / SHRINK };
        let is_beyond_double = |span: &[f64; 2]| self.ty.size() == 16 && span.iter().any(|end| end.abs() == f64::MAX);
        let span = self.span().filter(|span| !is_beyond_double(span));
        ScanStatistics { mean: span.map(|[low, high]| mean.clamp(low, high)), ..self.statistics.clone() }
    }

    pub fn histogram(&self) -> Option<Histogram> {
        Some(Histogram::between(self.ty, self.extremes?.map(|number| number.bits)))
    }
}

pub struct Histogram {
    ty: Scalar,
    extremes: [Number; 2],
    /// How many integers a bar has.
    width: u128,
    pub counts: Vec<u64>,
}

impl Histogram {
    pub fn between(ty: Scalar, bounds: [u128; 2]) -> Histogram {
        let extremes @ [least, greatest] = bounds.map(|bits| Number { near: approximate(ty, bits), bits });
        let distance = greatest.bits.wrapping_sub(least.bits);
        let width = distance / BINS as u128 + 1;
        let bins = match ty.is_float() {
            true if least.near == greatest.near => 1,
            true => BINS,
            false => (distance / width) as usize + 1,
        };
        Histogram { ty, extremes, width, counts: vec![0; bins] }
    }

    pub fn bounds(&self) -> [u128; 2] {
        self.extremes.map(|number| number.bits)
    }

    #[inline]
    pub fn count(&mut self, bits: u128) {
        let ([least, greatest], bins) = (self.extremes, self.counts.len());
        let bin = match self.ty.is_float().then(|| approximate(self.ty, bits)) {
            Some(near) if !near.is_finite() => return,
            Some(near) => (fraction(near, least.near, greatest.near) * bins as f64) as usize,
            None => (bits.wrapping_sub(least.bits) / self.width) as usize,
        };
        self.counts[bin.min(bins - 1)] += 1;
    }

    pub fn add(&mut self, findings: &Findings) {
        valued(findings).for_each(|(_, bits)| self.count(bits));
    }

    pub fn bins(&self) -> Vec<ScanBin> {
        let ([least, greatest], bins) = (self.extremes, self.counts.len());
        let step = greatest.near / bins as f64 - least.near / bins as f64;
        let edge = |bin: usize| rounded(between(least.near, greatest.near, bin as f64 / bins as f64), step);
        let start = |bin: usize| least.bits.wrapping_add(self.width.wrapping_mul(bin as u128));
        let describe = |(bin, count): (usize, &u64)| {
            let last = if bin + 1 == bins { greatest.bits } else { start(bin + 1).wrapping_sub(1) };
            let [from, to] = match self.ty.is_float() {
                true => [bin, bin + 1].map(edge),
                false => [start(bin), last].map(|bits| scalar::text(self.ty, bits)),
            };
            ScanBin { from, to, count: *count }
        };
        self.counts.iter().enumerate().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_has_the_digits_that_its_step_needs() {
        let labels = [(0.30000000000000004, 0.1), (1e-17, 0.1), (1000.1234, 0.25), (-2.5e30, 1e30), (f64::MAX, 1e307)];
        assert_eq!(
            labels.map(|(value, step)| rounded(value, step)),
            ["0.3", "0", "1000.123", "-2.5e30", "1.7976931348623157e308"]
        );
    }
}
