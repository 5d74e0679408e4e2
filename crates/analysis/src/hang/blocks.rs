//! The barriers of a GPU's blocks.

use std::collections::BTreeMap;

use offsight_target::{BarrierWait, Gpu, Lane};
use rustc_hash::FxHashMap;

use super::{Absentees, Barrier, BarrierKind, Party, is_same_place};
use offsight_workspace::{Context, FrameInfo};
use offsight_workspace::{has_faulted, lane_ranges};

/// The toolkit's functions, whose callers say more about a barrier or a lane.
const TOOLKIT: [&str; 5] = ["__", "cooperative_groups::", "cuda::", "cub::", "thrust::"];

const MAY_HAVE_PASSED: &str =
    "the waiting lanes are just past the barrier and the others are later in the code, so it may have been released";
const COUNTED: &str = "this barrier waits for a number of threads, which need not be all that are listed";
const PARTIAL: &str = "the dump is incomplete, so more lanes may be missing";

/// What lanes with one stack have in common.
struct Position {
    stack: Vec<u64>,
    wait: Option<BarrierWait>,
    /// An index that is equal for positions on one line, if both wait or neither does.
    spot: usize,
}

struct Spot {
    place: Option<FrameInfo>,
    calling: Option<String>,
    is_barrier: bool,
}

/// The blocks of one kernel that are held up at one barrier.
#[derive(Default)]
struct Holdup {
    waiting: Vec<Lane>,
    /// By their spot.
    missing: BTreeMap<usize, Vec<Lane>>,
    notes: Vec<&'static str>,
}

fn party(lanes: &[Lane]) -> Party {
    Party { count: lanes.len(), threads: Vec::new(), lanes: lane_ranges(lanes) }
}

/// Whether `other` is further on in the function where the two stacks part.
fn is_later(other: &Position, waiter: &Position) -> bool {
    other.stack.iter().rev().gt(waiter.stack.iter().rev())
}

fn spot_of(context: &Context<'_>, lane: &Lane, wait: Option<BarrierWait>) -> Spot {
    let process = context.process.for_lane(lane.index);
    let mut frames: Vec<FrameInfo> =
        process.iter().flat_map(|it| it.frames(context.db, 0)).map(|frame| context.frame_info(&frame)).collect();
    if let Some(wait) = wait {
        // The lane may be on a later line than its barrier.
        let own = frames.iter().position(|frame| !frame.is_inlined).map_or(0, |last| last + 1);
        frames.splice(..own, context.process.frames_at_address(wait.barrier).map(|frame| context.frame_info(&frame)));
    }
    let is_toolkits = |frame: &FrameInfo| {
        frame.function.as_ref().is_some_and(|name| TOOLKIT.iter().any(|prefix| name.starts_with(prefix)))
    };
    let own = frames.iter().position(|frame| frame.line.is_some() && !is_toolkits(frame)).unwrap_or(0);
    let calling = own.checked_sub(1).filter(|_| wait.is_none()).and_then(|callee| frames[callee].function.clone());
    Spot { place: frames.into_iter().nth(own), calling, is_barrier: wait.is_some() }
}

pub(super) fn block_barriers(context: &Context<'_>, gpu: &dyn Gpu) -> Vec<Barrier> {
    let task = context.process.monitor.start("looking for barriers", Some(gpu.blocks().len() as u64));
    let (mut positions, mut spots) = (Vec::<Position>::new(), Vec::<Spot>::new());
    let (mut by_stack, mut waits) = (FxHashMap::default(), FxHashMap::default());
    let mut holdups = BTreeMap::<(usize, usize), Holdup>::new();
    for (block, done) in gpu.blocks().iter().zip(0..).take_while(|_| !context.process.monitor.is_cancelled()) {
        task.report(done);
        let indices = gpu.warps()[block.warps.clone()].iter().flat_map(|warp| warp.lanes.clone());
        let lanes: Vec<Lane> = indices.filter_map(|index| gpu.lane(index)).collect();
        let mut wait_of = |lane: &Lane| {
            waits.entry(lane.pc).or_insert_with(|| gpu.barrier_at(lane.pc)).filter(|_| !has_faulted(gpu, lane))
        };
        if !lanes.iter().any(|lane| wait_of(lane).is_some()) {
            continue;
        }
        let mut members = BTreeMap::<usize, Vec<(Lane, usize)>>::new();
        for lane in lanes {
            let wait = wait_of(&lane);
            let position = *by_stack.entry((gpu.stack(lane.index), wait.is_some())).or_insert_with(|| {
                let own = spot_of(context, &lane, wait);
                let known = spots.iter().position(|spot| {
                    spot.is_barrier == own.is_barrier && is_same_place(spot.place.as_ref(), own.place.as_ref())
                });
                let spot = known.unwrap_or(spots.len());
                match spots.get_mut(spot) {
                    Some(known) if known.calling != own.calling => known.calling = None,
                    Some(_) => {}
                    None => spots.push(own),
                }
                positions.push(Position { stack: gpu.stack(lane.index), wait, spot });
                positions.len() - 1
            });
            members.entry(positions[position].spot).or_default().push((lane, position));
        }
        for (spot, waiting) in members.iter().filter(|(spot, _)| spots[**spot].is_barrier && members.len() > 1) {
            let holdup = holdups.entry((block.grid, *spot)).or_default();
            holdup.add(*spot, waiting, &members, &positions);
        }
    }
    let barrier = |((grid, spot), holdup): ((usize, usize), Holdup)| {
        let absentees = |(spot, lanes): (&usize, &Vec<Lane>)| {
            let Spot { place, calling, is_barrier } = &spots[*spot];
            let other_barrier = is_barrier.then_some(BarrierKind::Explicit);
            Absentees { party: party(lanes), place: place.clone(), calling: calling.clone(), other_barrier }
        };
        let mut missing: Vec<Absentees> = holdup.missing.iter().map(absentees).collect();
        missing.sort_by_key(|absent| absent.party.count);
        let notes = holdup.notes.into_iter().chain(gpu.is_partial().then_some(PARTIAL)).collect();
        let (place, waiting) = (spots[spot].place.clone(), party(&holdup.waiting));
        Barrier { kind: BarrierKind::Explicit, place, waiting, missing, team_size: None, grid: Some(grid + 1), notes }
    };
    holdups.into_iter().map(barrier).collect()
}

impl Holdup {
    /// Adds one block, whose lanes are in `members` by their spot, each with its position.
    fn add(
        &mut self,
        spot: usize,
        waiting: &[(Lane, usize)],
        members: &BTreeMap<usize, Vec<(Lane, usize)>>,
        positions: &[Position],
    ) {
        let others = || members.iter().filter(|(other, _)| **other != spot);
        self.waiting.extend(waiting.iter().map(|(lane, _)| lane));
        for (other, lanes) in others() {
            self.missing.entry(*other).or_default().extend(lanes.iter().map(|(lane, _)| lane));
        }
        let (first, waits) = (&positions[waiting[0].1], || waiting.iter().filter_map(|(_, at)| positions[*at].wait));
        let may_have_passed = waits().all(|wait| wait.is_past)
            && others().flat_map(|(_, lanes)| lanes).all(|(_, at)| is_later(&positions[*at], first));
        for (holds, note) in [(may_have_passed, MAY_HAVE_PASSED), (waits().any(|wait| wait.is_counted), COUNTED)] {
            if holds && !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }
}
