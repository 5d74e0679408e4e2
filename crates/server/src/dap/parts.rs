//! How a value's children are laid out as a tree.
//!
//! A pointer shows its object's members. An array of several dimensions shows its rows. What is too long for one
//! response shows ranges, so that a client which cannot page still reaches every element.

use std::ops::Range;

use offsight_workspace::{Child, Diagnostic, Value};

/// The most children for a client that gives no count.
const MAX_UNPAGED: u64 = 1000;
const MAX_PAGE: u64 = 10_000;
/// The ranges at one level.
const FAN_OUT: u64 = 100;

/// A run of a value's children, or of its rows.
#[derive(Clone)]
pub struct Parts {
    pub whole: Value,
    /// They are elements, and not members.
    pub is_indexed: bool,
    pub range: Range<u64>,
    /// The extents of a row. There are none if the parts are children.
    pub inner: Vec<u64>,
    /// For a row, its first child's position in the whole.
    start: Option<u64>,
}

pub enum Part {
    Child(Child),
    Row(u64, Parts),
    Range(Parts),
}

fn child(value: &Value, index: u64) -> Option<(u64, Child)> {
    let mut children = value.children(index..index + 1).ok()?;
    Some((children.total, children.items.pop()?))
}

/// The numbers in a child's name such as `[3][4]`.
fn indices(name: &str) -> Option<Vec<u64>> {
    name.strip_prefix('[')?.strip_suffix(']')?.split("][").map(|digits| digits.parse().ok()).collect()
}

/// The extents of a value whose children have several indices.
fn shape(value: &Value, first: &Child, total: u64) -> Option<Vec<u64>> {
    indices(&first.name).filter(|all| all.len() > 1)?;
    let last = indices(&child(value, total - 1)?.1.name)?;
    let extents: Vec<u64> = last.iter().map(|index| index.saturating_add(1)).collect();
    (extents.iter().try_fold(1_u64, |product, extent| product.checked_mul(*extent)) == Some(total)).then_some(extents)
}

impl Parts {
    /// There are none for a value without children.
    pub fn of(value: &Value) -> Option<Parts> {
        let (total, first) = child(value, 0)?;
        if let ("*", Ok(object)) = (first.name.as_str(), &first.value)
            && let Some((members, member)) = child(object, 0)
            && !member.name.starts_with(['[', '*'])
        {
            return Some(Parts {
                whole: object.clone(),
                is_indexed: false,
                range: 0..members,
                inner: Vec::new(),
                start: None,
            });
        }
        let mut inner = shape(value, &first, total).unwrap_or_else(|| vec![total]);
        let range = 0..inner.remove(0);
        Some(Parts { whole: value.clone(), is_indexed: first.name.starts_with('['), range, inner, start: None })
    }

    pub fn count(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn ranges(&self, wanted: Range<u64>) -> Vec<Part> {
        let mut step = FAN_OUT;
        while (wanted.end - wanted.start).div_ceil(step) > FAN_OUT {
            step *= FAN_OUT;
        }
        let starts = std::iter::successors(Some(wanted.start), |start| start.checked_add(step));
        let range = |start: u64| Parts { range: start..start.saturating_add(step).min(wanted.end), ..self.clone() };
        starts.take_while(|start| *start < wanted.end).map(range).map(Part::Range).collect()
    }

    /// Those from `skipped` on: `count` of them, or else all.
    pub fn page(&self, skipped: u64, count: Option<u64>) -> Result<Vec<Part>, Box<Diagnostic>> {
        let first = self.range.start.saturating_add(skipped).min(self.range.end);
        let wanted = first..first.saturating_add(count.unwrap_or(u64::MAX)).min(self.range.end);
        if wanted.end - first > count.map_or(MAX_UNPAGED, |_| MAX_PAGE) {
            return Ok(self.ranges(wanted));
        }
        let start = self.start.unwrap_or(0);
        if let Some((extent, inner)) = self.inner.split_first() {
            let size: u64 = self.inner.iter().product();
            let row = |index: u64| {
                let (range, start) = (0..*extent, Some(start + index * size));
                Part::Row(index, Parts { range, inner: inner.to_vec(), start, ..self.clone() })
            };
            return Ok(wanted.map(row).collect());
        }
        let mut children = self.whole.children(start + wanted.start..start + wanted.end)?.items;
        if self.start.is_some() {
            children.iter_mut().zip(wanted).for_each(|(child, index)| child.name = format!("[{index}]"));
        }
        Ok(children.into_iter().map(Part::Child).collect())
    }
}
