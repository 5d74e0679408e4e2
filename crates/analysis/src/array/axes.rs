//! The axes that are swept, and the indices that are chosen on each.

use std::ops::Range;
use std::sync::Arc;

use offsight_resolver::{Code, Outcome, Plan, Step};
use offsight_sweep::{Collect, Question, Sweep, Tile};
use offsight_workspace::Context;

use super::{ArraySlice, MAX_BYTES, refusal};
use crate::scan::elements::derived;

/// How many numbers are computed at a time.
pub const PORTION: u64 = 1 << 16;

/// Outermost first. A **place** counts the chosen indices from 0.
pub struct Axes(Vec<ArraySlice>);

pub fn volume(ranges: &[Range<i64>]) -> u64 {
    ranges.iter().fold(1, |count: u64, range| count.saturating_mul(range.end as u64))
}

impl ArraySlice {
    fn index(self, place: i64) -> i128 {
        i128::from(self.start) + i128::from(self.step) * i128::from(place)
    }

    fn fits(self, extent: u64) -> bool {
        let is_inside = |place: u64| (0..extent.into()).contains(&self.index(place as i64));
        self.count == 0 || self.count <= MAX_BYTES && is_inside(0) && is_inside(self.count - 1)
    }
}

impl Axes {
    pub fn measure(context: &Context<'_>, extents: Vec<Question>, slices: &[ArraySlice]) -> Outcome<Axes> {
        if slices.len() > extents.len() {
            let message = format!("{} axes are indexed, and the array has {}", slices.len(), extents.len());
            return Err(refusal(Code::OutOfRange, message));
        }
        let mut axes = Axes(Vec::new());
        for (axis, extent) in extents.into_iter().enumerate() {
            let extent = axes.extent(context, extent)?;
            let slice = slices.get(axis).copied().unwrap_or(ArraySlice { start: 0, step: 1, count: extent });
            if extent > MAX_BYTES {
                let message = format!("the object is corrupt or not initialised: its size is {extent}");
                return Err(refusal(Code::Corrupt, message));
            } else if !slice.fits(extent) && volume(&axes.ranges()) > 0 {
                return Err(refusal(Code::OutOfRange, format!("a slice is out of range: the bound is {extent}")));
            }
            axes.0.push(slice);
        }
        Ok(axes)
    }

    /// The extent of the next axis, which must be the same at each place so far.
    fn extent(&self, context: &Context<'_>, extent: Question) -> Outcome<u64> {
        let ranges: Arc<[Range<i64>]> = self.ranges()[..extent.indices.len()].into();
        let (count, mut first) = (volume(&ranges), None);
        let mut sweep = Sweep::new(context.evaluator(), &self.select(extent), Collect::Numbers);
        for start in (0..count).step_by(PORTION as usize) {
            let found = sweep.run(&[Tile { ranges: ranges.clone(), places: start..count.min(start + PORTION) }])?;
            let name = |place: u64| {
                let mut index = Vec::new();
                Tile::index_of(&ranges, place, &mut index);
                self.name(&index)
            };
            if let Some((places, cause)) = found.failures.first() {
                return Err(at(&name(start + places.start), found.causes[*cause].clone().into()));
            }
            let first = *first.get_or_insert(found.numbers[0]);
            if let Some(other) = found.numbers.iter().position(|extent| *extent != first) {
                let (one, another, many) = (name(0), name(start + other as u64), found.numbers[other]);
                let message = format!("this array is ragged: {one} has {first} elements, and {another} has {many}");
                return Err(refusal(Code::Unsupported, message).help("make an array of each row"));
            }
        }
        Ok(first.unwrap_or(0) as u64)
    }

    pub fn counts(&self) -> Vec<u64> {
        self.0.iter().map(|slice| slice.count).collect()
    }

    pub fn ranges(&self) -> Vec<Range<i64>> {
        self.0.iter().map(|slice| 0..slice.count as i64).collect()
    }

    /// The program's indices at a place, as in `[2][5]`.
    pub fn name(&self, place: &[i64]) -> String {
        self.0.iter().zip(place).map(|(slice, place)| format!("[{}]", slice.index(*place))).collect()
    }

    /// The same question, which takes places for its indices.
    pub fn select(&self, question: Question) -> Question {
        let mut root = question.plan.root.clone();
        for (slot, slice) in question.indices.iter().zip(&self.0) {
            if let Some(slot) = slot.filter(|_| (slice.start, slice.step) != (0, 1)) {
                let (base, index) = (Step::Constant(slice.start.into()).into(), Step::Slot(slot as u32).into());
                let value = Step::Element { base, index, stride: slice.step as u64 }.into();
                root = Step::Let { slot: slot as u32, value, body: root }.into();
            }
        }
        let plan: Plan = derived(&question.plan, question.plan.ty, root);
        Question { plan: plan.into(), ..question }
    }

    /// Whether neighbours on the first axis lie closer than those on the last. That only decides the order of reading.
    pub fn is_column_major(&self, context: &Context<'_>, addresses: &Question) -> bool {
        let (evaluator, mut addresses) = (context.evaluator(), addresses.clone());
        let long: Vec<usize> = (0..self.0.len()).filter(|axis| self.0[*axis].count > 1).collect();
        let [first, .., last] = long[..] else { return false };
        let mut beside = |axis: Option<usize>| {
            let place = (0..self.0.len()).map(|own| i64::from(Some(own) == axis));
            addresses.at(&evaluator, place).ok().map(|address| address.bits())
        };
        let [Some(origin), Some(down), Some(across)] = [None, Some(first), Some(last)].map(&mut beside) else {
            return false;
        };
        let stride =
            |address: u128, axis: usize| address.abs_diff(origin) / u128::from(self.0[axis].step.unsigned_abs().max(1));
        stride(down, first) < stride(across, last)
    }
}

/// Says which element a refusal is about.
pub fn at(name: &str, mut refusal: Box<offsight_resolver::Diagnostic>) -> Box<offsight_resolver::Diagnostic> {
    if !name.is_empty() && refusal.code != Code::Cancelled {
        refusal.message = format!("at {name}, {}", refusal.message);
    }
    refusal
}
