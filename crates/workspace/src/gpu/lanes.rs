//! Choosing a lane.

use std::fmt;

use offsight_target::{Focus, Gpu, Lane};
use rustc_hash::FxHashSet;

use super::coordinates;
use crate::stop::Opened;
use crate::{Context, Error, Stop};

const LIST_LANES: &str = "`offsight threads` lists the lanes in the dump";

/// One thread of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct LaneInfo {
    /// The number of its kernel's launch, from 1 in the dump's order.
    pub grid: usize,
    /// Its `blockIdx`.
    pub block: [u32; 3],
    /// Its `threadIdx`.
    pub thread: [u32; 3],
}

impl LaneInfo {
    #[doc(hidden)]
    pub fn of(lane: &Lane) -> LaneInfo {
        LaneInfo { grid: lane.grid + 1, block: lane.block, thread: lane.thread }
    }
}

impl fmt::Display for LaneInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block {} thread {}", coordinates(self.block), coordinates(self.thread))
    }
}

/// The lane, or why the dump has none.
fn find(gpu: &dyn Gpu, grid: usize, block: [u32; 3], thread: [u32; 3]) -> Result<Lane, String> {
    let name = LaneInfo { grid, block, thread };
    let launch = gpu.grids().get(grid).ok_or_else(|| format!("there is no {name}: {}", why_idle(gpu)))?;
    let fits = |index: [u32; 3], extent: [u32; 3]| index.iter().zip(extent).all(|(index, extent)| *index < extent);
    if !fits(block, launch.grid_dim) {
        return Err(format!("there is no block {}: gridDim is {}", coordinates(block), coordinates(launch.grid_dim)));
    } else if !fits(thread, launch.block_dim) {
        return Err(format!(
            "there is no thread {}: blockDim is {}",
            coordinates(thread),
            coordinates(launch.block_dim)
        ));
    }
    let running = gpu.blocks().iter().find(|own| own.grid == grid && own.index == block);
    let warps = running.map_or(&[][..], |block| &gpu.warps()[block.warps.clone()]);
    let lanes = || warps.iter().flat_map(|warp| warp.lanes.clone()).filter_map(|index| gpu.lane(index));
    let [width, height, _] = launch.block_dim.map(u128::from);
    let warp_of = |[x, y, z]: [u32; 3]| {
        (u128::from(x) + width * (u128::from(y) + height * u128::from(z))) / u128::from(gpu.architecture().warp_size)
    };
    lanes().find(|lane| lane.thread == thread).ok_or_else(|| match running {
        _ if gpu.is_partial() => format!("{name} is not in the dump, which is incomplete; it may also have exited"),
        None => format!("block {} is not in the dump: it has exited, or has not yet started", coordinates(block)),
        _ if lanes().any(|lane| lane.has_failed_assert && warp_of(lane.thread) == warp_of(thread)) => {
            format!("{name} is not in the dump: when a lane fails an assert, the rest of its warp is left out")
        }
        _ => format!("{name} has exited"),
    })
}

fn why_idle(gpu: &dyn Gpu) -> &'static str {
    if gpu.is_partial() { "the dump is incomplete, and its lanes are gone" } else { "the GPU is idle" }
}

impl Stop {
    /// The lane that it is seen from.
    pub fn lane(&self) -> Option<LaneInfo> {
        self.0.process.lane().map(|(_, lane)| LaneInfo::of(lane))
    }

    /// The same stop, as another lane sees it. `grid` is a [`KernelInfo::number`](crate::KernelInfo). Without it, the lane
    /// is in the current kernel if that has it.
    ///
    /// If the lane has exited or is not in the dump, [`Stop::why_no_lane`] says which, and so does each expression.
    pub fn seen_from(&self, grid: Option<usize>, block: [u32; 3], thread: [u32; 3]) -> Result<Stop, Error> {
        let gpu = self.gpu()?;
        let found = match (grid, gpu.grids().len()) {
            (None, _) => self.find_in_any_kernel(gpu, block, thread),
            (Some(grid), count) if count == 0 || (1..=count).contains(&grid) => {
                find(gpu, grid.wrapping_sub(1), block, thread)
            }
            (Some(grid), count) => Err(format!("there is no grid {grid}: the dump has {count}, numbered from 1")),
        };
        let target = gpu.view(found.map_or_else(Focus::Missing, Focus::Lane));
        Ok(self.seen_as(Opened { target, ..self.0.opened.clone() }))
    }

    /// Why the lane that was asked for does not exist.
    pub fn why_no_lane(&self) -> Option<Error> {
        if let Focus::Missing(why) = self.target().gpu()?.focus() { Some(Error::new(why, LIST_LANES)) } else { None }
    }

    fn find_in_any_kernel(&self, gpu: &dyn Gpu, block: [u32; 3], thread: [u32; 3]) -> Result<Lane, String> {
        let current = self.0.process.lane().map(|(_, lane)| *lane).or(gpu.culprit()).map_or(0, |lane| lane.grid);
        let elsewhere = || (0..gpu.grids().len()).find_map(|grid| find(gpu, grid, block, thread).ok());
        // Another kernel's lane must not answer for one that has exited.
        let is_in_launch = gpu.grids().get(current).is_some_and(|grid| {
            block.iter().chain(&thread).zip(grid.grid_dim.iter().chain(&grid.block_dim)).all(|(index, end)| index < end)
        });
        find(gpu, current, block, thread).or_else(|why| (!is_in_launch).then(elsewhere).flatten().ok_or(why))
    }

    /// The lanes that would run the next instruction together with this one, which is among them.
    pub fn lanes_in_step(&self) -> Vec<LaneInfo> {
        let Some((gpu, own)) = self.0.process.lane() else { return Vec::new() };
        let warp = gpu.warps()[own.warp].lanes.clone().filter_map(|index| gpu.lane(index));
        warp.filter(|lane| (lane.pc, lane.is_active) == (own.pc, own.is_active))
            .map(|lane| LaneInfo::of(&lane))
            .collect()
    }

    pub(super) fn gpu(&self) -> Result<&dyn Gpu, Error> {
        let missing = || Error::new("only a GPU's dump has blocks and lanes", "choose a thread by its number");
        self.target().gpu().ok_or_else(missing)
    }

    /// Why a GPU's dump has no thread of this number.
    pub(crate) fn no_such_gpu_thread(&self, number: usize) -> Option<Error> {
        let gpu = self.target().gpu()?;
        Some(match gpu.focus() {
            Focus::Lane(_) => Error::new(
                format!("there is no thread {number}: a GPU's threads have coordinates"),
                "choose one with --block X,Y,Z --thread X,Y,Z",
            ),
            Focus::Missing(why) => Error::new(why, LIST_LANES),
            Focus::Device => {
                Error::new(format!("there are no threads or frames: {}", why_idle(gpu)), "ask for globals and types")
            }
        })
    }
}

impl Context<'_> {
    /// Some lane that has a frame in a function.
    pub(crate) fn lane_in_function(&self, name: &str) -> Option<LaneInfo> {
        let (gpu, mut seen) = (self.target().gpu()?, FxHashSet::default());
        let is_in =
            |index: &usize| self.process.for_lane(*index).and_then(|lane| lane.frame_named(self.db, 0, name)).is_some();
        let index = (0..gpu.lane_count()).filter(|index| seen.insert(gpu.stack(*index))).find(is_in)?;
        gpu.lane(index).as_ref().map(LaneInfo::of)
    }
}
