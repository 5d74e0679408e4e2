//! Nested ranges of indices, whose bounds may depend on the outer ones.

use std::ops::Range;
use std::sync::Arc;

use offsight_eval::Evaluator;
use offsight_resolver::{Code, Diagnostic, Span};
use offsight_sweep::{Question, Tile};

use super::text::ScanText;
use super::{ScanAxis, ScanError};
use offsight_workspace::{Context, Error};

/// At a nanosecond each, these take a quarter of an hour.
const MAX_PLACES: u128 = 1 << 40;
/// The most ranges whose bounds are evaluated one by one.
const MAX_ROWS: u128 = 1 << 28;
const MAX_TILES: usize = 1024;

#[derive(Clone)]
#[allow(clippy::large_enum_variant)]
pub enum Limit {
    Fixed(i64),
    /// The value of an integer plan at the outer indices, plus a number.
    Computed(Question, i64, ScanText),
}

#[derive(Clone)]
pub struct Axis {
    /// An array's dimensions have none.
    pub name: Option<String>,
    pub limits: [Limit; 2],
}

/// Ranges that hold at least one place.
pub struct Space {
    axes: Vec<Axis>,
    pub count: u64,
    /// Two of an axis's ranges, if they are not all equal.
    pub raggedness: Option<Raggedness>,
}

pub struct Raggedness {
    pub is_of_array: bool,
    /// The outer indices, and the range there.
    pub examples: [(Vec<i64>, Range<i64>); 2],
}

fn too_large(what: String) -> ScanError {
    Error::new(what, "scan a smaller range with --for; a size like this often means that a bound is not initialised")
        .into()
}

fn volume<'a>(ranges: impl IntoIterator<Item = &'a Range<i64>>) -> u128 {
    let length = |range: &Range<i64>| if range.is_empty() { 0 } else { range.end.abs_diff(range.start) };
    ranges.into_iter().fold(1, |count: u128, range| count.saturating_mul(length(range).into()))
}

impl Limit {
    /// How many of the outer indices are needed to compute it.
    fn depth(&self) -> usize {
        let Limit::Computed(question, ..) = self else { return 0 };
        question.indices.iter().rposition(Option::is_some).map_or(0, |axis| axis + 1)
    }

    fn at(&mut self, context: &Context<'_>, evaluator: &Evaluator<'_>, outer: &[i64]) -> Result<i64, ScanError> {
        let (question, extra, source) = match self {
            Limit::Fixed(value) => return Ok(*value),
            Limit::Computed(question, extra, source) => (question, *extra, source),
        };
        let value = question.integer_at(evaluator, outer).map_err(|refusal| match outer {
            [_, ..] if refusal.code != Code::Cancelled => refusal.help(format!("this is at the outer index {outer:?}")),
            _ => refusal,
        });
        let value = value.map_err(|refusal| source.error(context, refusal))?;
        i64::try_from(value.saturating_add(extra.into()))
            .map_err(|_| too_large(format!("`{}` reaches {value}, and an index is a `long`", source.written)))
    }
}

impl Axis {
    fn fixed(&self) -> Option<Range<i64>> {
        if let [Limit::Fixed(start), Limit::Fixed(end)] = self.limits { Some(start..end) } else { None }
    }

    /// Computes the bounds that need no index, and refuses a range that is empty wherever it is met.
    fn settle(&mut self, context: &Context<'_>, evaluator: &Evaluator<'_>, source: &ScanText) -> Result<(), ScanError> {
        for limit in self.limits.iter_mut().filter(|limit| limit.depth() == 0) {
            *limit = Limit::Fixed(limit.at(context, evaluator, &[])?);
        }
        let Some(Range { start, end }) = self.fixed().filter(Range::is_empty) else { return Ok(()) };
        Err(match &self.name {
            None => no_elements(context, source),
            Some(name) if start == end => Error::new(
                format!("the range of `{name}` is empty: it is {start}..{end}"),
                "`A..B` stops before B, and `A..=B` includes it",
            )
            .into(),
            Some(name) => Error::new(
                format!("the range of `{name}` is reversed: it is {start}..{end}"),
                "write the smaller bound first",
            )
            .into(),
        })
    }
}

fn no_elements(context: &Context<'_>, source: &ScanText) -> ScanError {
    source.error(context, Diagnostic::new(Code::OutOfRange, "this array is empty", Span::default()))
}

impl Space {
    /// Evaluates every bound, so that a scan which starts also has an end.
    pub fn survey(
        context: &Context<'_>,
        evaluator: Evaluator<'_>,
        mut axes: Vec<Axis>,
        source: &ScanText,
    ) -> Result<Space, ScanError> {
        axes.iter_mut().try_for_each(|axis| axis.settle(context, &evaluator, source))?;
        let mut walk = Walk::new(context, evaluator, axes.clone());
        let too_many_rows =
            || too_large("bounds that depend on outer indices can be evaluated 2^28 times at most".into());
        if volume(&axes[..walk.depth].iter().filter_map(Axis::fixed).collect::<Vec<_>>()) > MAX_ROWS {
            return Err(too_many_rows());
        }
        let (_task, mut count) = (context.process.monitor.start("measuring the ranges", None), 0_u128);
        while let Some(ranges) = walk.next_product()? {
            count = count.saturating_add(volume(&ranges));
            if count > MAX_PLACES {
                let exactly = if walk.depth == 0 && count < u128::MAX { "" } else { "at least " };
                return Err(too_large(format!("there are {exactly}{count} places, and a scan takes at most 2^40")));
            } else if walk.rows > MAX_ROWS || walk.pending.iter().any(|range| volume([range]) > MAX_ROWS) {
                return Err(too_many_rows());
            }
        }
        if count == 0 && axes.iter().all(|axis| axis.name.is_none()) {
            return Err(no_elements(context, source));
        } else if count == 0 {
            let cause = "the inner ranges are empty or reversed at every outer index";
            return Err(Error::new(cause, "write the smaller bound first; `A..B` stops before B").into());
        }
        let mut raggedness = None;
        for (axis, seen) in axes.iter_mut().zip(walk.seen) {
            match <[_; 2]>::try_from(seen) {
                Ok(examples) => _ = raggedness.get_or_insert(Raggedness { is_of_array: axis.name.is_none(), examples }),
                Err(same) => {
                    same.iter().for_each(|(_, range)| axis.limits = [range.start, range.end].map(Limit::Fixed))
                }
            }
        }
        Ok(Space { axes, count: count as u64, raggedness })
    }

    pub fn described(&self) -> Vec<ScanAxis> {
        self.axes.iter().map(|axis| ScanAxis { name: axis.name.clone(), range: axis.fixed() }).collect()
    }

    pub fn walk<'a>(&self, context: &'a Context<'a>, evaluator: Evaluator<'a>) -> Walk<'a> {
        Walk::new(context, evaluator, self.axes.clone())
    }
}

/// Goes through the outer indices that bounds depend on. For each, the remaining axes are a plain product.
pub struct Walk<'a> {
    context: &'a Context<'a>,
    evaluator: Evaluator<'a>,
    axes: Vec<Axis>,
    /// How many axes are gone through one index at a time.
    depth: usize,
    /// What is left of their ranges.
    pending: Vec<Range<i64>>,
    index: Vec<i64>,
    rows: u128,
    /// For each axis, its first range and the first that differs, with the outer indices there.
    seen: Vec<Vec<(Vec<i64>, Range<i64>)>>,
    /// What is left of the current product.
    rest: Option<Tile>,
}

impl<'a> Walk<'a> {
    fn new(context: &'a Context<'a>, evaluator: Evaluator<'a>, axes: Vec<Axis>) -> Walk<'a> {
        let depth = axes.iter().flat_map(|axis| &axis.limits).map(Limit::depth).max().unwrap_or(0);
        let (seen, (pending, index, rows, rest)) = (vec![Vec::new(); axes.len()], Default::default());
        Walk { context, evaluator, axes, depth, pending, index, rows, seen, rest }
    }

    fn range(&mut self, axis: usize) -> Result<Range<i64>, ScanError> {
        let [start, end] =
            self.axes[axis].limits.each_mut().map(|limit| limit.at(self.context, &self.evaluator, &self.index));
        let (range, seen) = (start?..end?, &mut self.seen[axis]);
        if seen.len() < 2 && seen.first().is_none_or(|(_, first)| *first != range) {
            seen.push((self.index.clone(), range.clone()));
        }
        Ok(range)
    }

    /// Takes one step. The product may be empty.
    fn next_product(&mut self) -> Result<Option<Vec<Range<i64>>>, ScanError> {
        if self.rows > 0 {
            let at = loop {
                let Some(innermost) = self.pending.last_mut() else { return Ok(None) };
                match innermost.next() {
                    Some(at) => break at,
                    None => _ = self.pending.pop(),
                }
            };
            self.index.truncate(self.pending.len() - 1);
            self.index.push(at);
        }
        self.rows += 1;
        if self.index.len() < self.depth {
            let range = self.range(self.index.len())?;
            self.pending.push(range);
            return Ok(Some(vec![Range::default()]));
        }
        let mut ranges: Vec<Range<i64>> = self.index.iter().map(|at| *at..at + 1).collect();
        for axis in self.depth..self.axes.len() {
            ranges.push(self.range(axis)?);
        }
        Ok(Some(ranges))
    }

    /// The next tiles, with about this many places in all.
    pub fn tiles(&mut self, mut places: u64) -> Result<Vec<Tile>, ScanError> {
        let mut tiles = Vec::new();
        while places > 0 && tiles.len() < MAX_TILES {
            let Some(rest) = self.rest.as_mut().filter(|rest| !rest.places.is_empty()) else {
                let Some(ranges) = self.next_product()? else { break };
                self.rest = Some(Tile { places: 0..volume(&ranges) as u64, ranges: Arc::from(ranges) });
                continue;
            };
            let taken = rest.places.start..rest.places.end.min(rest.places.start + places);
            (places, rest.places.start) = (places - (taken.end - taken.start), taken.end);
            tiles.push(Tile { ranges: rest.ranges.clone(), places: taken });
        }
        Ok(tiles)
    }
}
