//! Lanes, grouped by their stack.

use std::fmt;
use std::ops::RangeInclusive;

use offsight_target::{Gpu, Lane};
use rustc_hash::FxHashMap;

use super::{LaneInfo, may_be_at_fault};
use crate::{Context, Error, FrameInfo, Stop};

/// The lanes of one kernel whose stacks have the same functions and lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaneGroup {
    /// The first in launch order. The frames' pcs are this lane's.
    pub first: LaneInfo,
    /// How many there are.
    pub count: usize,
    /// Each lane is in exactly one.
    pub ranges: Vec<LaneRange>,
    /// Innermost first.
    pub frames: Vec<FrameInfo>,
    /// These are the lanes that faulted or trapped.
    pub is_at_fault: bool,
}

/// Some threads of each of some blocks: a range for each of `x`, `y` and `z`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaneRange {
    /// The values of `blockIdx`.
    pub blocks: [RangeInclusive<u32>; 3],
    /// The values of `threadIdx`.
    pub threads: [RangeInclusive<u32>; 3],
}

/// Few ranges that hold exactly these lanes.
pub fn lane_ranges(lanes: &[Lane]) -> Vec<LaneRange> {
    join(lanes.iter().map(bounds_of).collect())
}

impl fmt::Display for LaneRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |ranges: &[RangeInclusive<u32>; 3]| {
            let axis = |range: &RangeInclusive<u32>| match range.clone().into_inner() {
                (first, last) if first == last => first.to_string(),
                (first, last) => format!("{first}-{last}"),
            };
            ranges.each_ref().map(axis).join(",")
        };
        write!(f, "block ({}) thread ({})", text(&self.blocks), text(&self.threads))
    }
}

/// The first and last value on each axis, from the block's `z` to the thread's `x`.
type Bounds = [[u32; 2]; 6];

fn bounds_of(lane: &Lane) -> Bounds {
    let (_, [a, b, c], [d, e, f]) = lane.order();
    [a, b, c, d, e, f].map(|index| [index; 2])
}

/// Joins boxes that are neighbours on one axis and equal on the others, an axis at a time.
fn join(mut boxes: Vec<Bounds>) -> Vec<LaneRange> {
    for _ in 0..6 {
        boxes.sort_unstable();
        boxes.dedup_by(|next, last| {
            let is_neighbour = next[..5] == last[..5] && last[5][1].checked_add(1) == Some(next[5][0]);
            last[5][1] = if is_neighbour { next[5][1] } else { last[5][1] };
            is_neighbour
        });
        boxes.iter_mut().for_each(|bounds| bounds.rotate_right(1));
    }
    boxes.sort_unstable();
    let range = |bounds: Bounds| {
        let [a, b, c, d, e, f] = bounds.map(|[first, last]| first..=last);
        LaneRange { blocks: [c, b, a], threads: [f, e, d] }
    };
    boxes.into_iter().map(range).collect()
}

struct Members {
    first: Lane,
    bounds: Vec<Bounds>,
    is_at_fault: bool,
}

impl Stop {
    /// A GPU's lanes. Those at fault come first, and then the smallest groups, which are the most likely to matter.
    pub fn lane_groups(&self) -> Result<Vec<LaneGroup>, Error> {
        self.global_scope().enter(|context| context.lane_groups())
    }
}

impl Context<'_> {
    fn lane_groups(&self) -> Result<Vec<LaneGroup>, Error> {
        let gpu = self.stop.gpu()?;
        let mut all = self.members(gpu)?;
        all.sort_by_key(|members| (!members.is_at_fault, members.bounds.len(), members.first.order()));
        let group = |members: Members| LaneGroup {
            first: LaneInfo::of(&members.first),
            count: members.bounds.len(),
            frames: self.lane_frames(members.first.index),
            ranges: join(members.bounds),
            is_at_fault: members.is_at_fault,
        };
        Ok(all.into_iter().map(group).collect())
    }

    fn lane_frames(&self, index: usize) -> Vec<FrameInfo> {
        let Some(process) = self.process.for_lane(index) else { return Vec::new() };
        process.frames(self.db, 0).map(|frame| self.frame_info(&frame)).collect()
    }

    fn members(&self, gpu: &dyn Gpu) -> Result<Vec<Members>, Error> {
        let task = self.process.monitor.start("grouping lanes", Some(gpu.lane_count() as u64));
        let (mut all, mut by_stack, mut by_lines) = (Vec::<Members>::new(), FxHashMap::default(), FxHashMap::default());
        let culprit = gpu.culprit();
        for lane in (0..gpu.lane_count()).filter_map(|index| gpu.lane(index)) {
            if lane.index % 4096 == 0 {
                task.report(lane.index as u64);
                if self.process.monitor.is_cancelled() {
                    return Err(Error::new("grouping the lanes was cancelled", "ask again"));
                }
            }
            let is_at_fault = may_be_at_fault(gpu, &lane) || culprit == Some(lane);
            let group = *by_stack.entry((lane.grid, is_at_fault, gpu.stack(lane.index))).or_insert_with(|| {
                let mut frames = self.lane_frames(lane.index);
                // Lanes in one loop are at many instructions of a few lines.
                frames.iter_mut().filter(|frame| frame.function.is_some()).for_each(|frame| frame.pc = None);
                *by_lines.entry((lane.grid, is_at_fault, frames)).or_insert_with(|| {
                    all.push(Members { first: lane, bounds: Vec::new(), is_at_fault });
                    all.len() - 1
                })
            });
            let members = &mut all[group];
            members.first = std::cmp::min_by_key(members.first, lane, Lane::order);
            members.bounds.push(bounds_of(&lane));
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn neighbours_join_into_ranges() {
        let lanes =
            (0..3).flat_map(|block| (0..16).map(move |at| [0, 0, block, 0, at / 4, at % 4].map(|index| [index; 2])));
        let without_one = lanes.filter(|bounds| bounds.map(|[first, _]| first) != [0, 0, 2, 0, 3, 3]);
        let ranges: Vec<String> = super::join(without_one.collect()).iter().map(ToString::to_string).collect();
        assert_eq!(
            ranges,
            [
                "block (0-1,0,0) thread (0-3,0-3,0)",
                "block (2,0,0) thread (0-3,0-2,0)",
                "block (2,0,0) thread (0-2,3,0)"
            ]
        );
    }
}
