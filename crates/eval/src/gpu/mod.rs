//! GPUs: grids, blocks, warps and lanes.
//!
//! A GPU's [`Target`] is a view from one lane, which is its only thread. Shared and local memory are that lane's, in
//! their windows of the generic address space.

mod stack;

use std::ops::Range;
use std::sync::Arc;

use offsight_nvidia::{Cubin, Register};

pub(crate) use self::stack::LaneCall;
use crate::Target;

/// `CUDBG_EXCEPTION_WARP_ASSERT`.
pub const FAILED_ASSERT: u32 = 12;

/// All the stopped devices of a program.
pub trait Gpu: Send + Sync {
    fn devices(&self) -> &[Device];
    fn grids(&self) -> &[Grid];
    /// Those that are running, in the order of their SMs.
    fn blocks(&self) -> &[Block];
    fn warps(&self) -> &[Warp];

    fn lane_count(&self) -> usize {
        self.warps().last().map_or(0, |warp| warp.lanes.end)
    }

    /// Lanes that have exited are not counted.
    fn lane(&self, index: usize) -> Option<Lane>;

    /// The lane's pc, then its return addresses outwards.
    fn stack(&self, index: usize) -> Vec<u64>;

    /// The content at the stop, if it was recorded and is the lane's own.
    fn register(&self, lane: &Lane, register: Register) -> Option<u64>;

    /// The cubin whose code holds the address.
    fn cubin_at(&self, address: u64) -> Option<&Cubin>;

    /// The number of the constant bank that holds a generic address, and the offset in it.
    fn constant_bank_at(&self, address: u64) -> Option<(u32, u64)>;

    /// The lane that faulted or trapped.
    fn culprit(&self) -> Option<Lane>;

    /// The exceptions that SMs recorded, or `None` if the dump is from a driver that leaves them out.
    fn sm_exceptions(&self) -> Option<&[SmException]>;

    /// Whether lanes may be missing that had not exited.
    fn is_partial(&self) -> bool;

    /// The lane that this view is from.
    fn focus(&self) -> &Focus;

    fn view(&self, focus: Focus) -> Arc<dyn Target>;
}

#[derive(Clone, Debug)]
pub enum Focus {
    Lane(Lane),
    /// Outside any lane, as on an idle device.
    Device,
    /// A lane that was asked for and does not exist, with why.
    Missing(String),
}

#[derive(Clone, Debug)]
pub struct Device {
    pub name: String,
    /// Such as `sm_90`.
    pub architecture: String,
}

/// A launch of a kernel.
#[derive(Clone, Debug)]
pub struct Grid {
    /// The driver's number for it, from 1 on each device.
    pub id: u64,
    pub device: usize,
    /// The kernel's first instruction.
    pub entry: u64,
    pub grid_dim: [u32; 3],
    pub block_dim: [u32; 3],
    /// Zeros without clusters. A block may be in a larger one.
    pub cluster_dim: [u32; 3],
}

#[derive(Clone, Debug)]
pub struct Block {
    pub grid: usize,
    pub index: [u32; 3],
    pub cluster: [u32; 3],
    /// The size of its own cluster, which is the grid's or the preferred one. Zeros without clusters.
    pub cluster_dim: [u32; 3],
    pub warps: Range<usize>,
}

/// An exception in any warp of an SM. It stays recorded when those warps have exited.
#[derive(Clone, Debug)]
pub struct SmException {
    pub device: usize,
    pub sm: u32,
    /// A `CUDBGException_t`.
    pub exception: u32,
    pub error_pc: Option<u64>,
    /// Those that are still on the SM.
    pub blocks: Range<usize>,
}

/// Each mask has a bit for each lane number.
#[derive(Clone, Debug)]
pub struct Warp {
    pub block: usize,
    pub lanes: Range<usize>,
    /// The lanes that have not exited.
    pub valid: u32,
    /// The lanes that run the warp's next instruction. The others have diverged.
    pub active: u32,
    /// The lanes in a routine of the driver's, such as `assert` or `printf`.
    pub in_driver: u32,
    /// It ran a trap or a breakpoint.
    pub is_broken: bool,
    /// The instruction that faulted.
    pub error_pc: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    pub index: usize,
    pub grid: usize,
    pub warp: usize,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// Its place in the warp.
    pub number: u32,
    pub pc: u64,
    /// A `CUDBGException_t`, or 0. Lanes that are not active carry their warp's too.
    pub exception: u32,
    /// A `CUDBGCbuThreadState`, from driver 575 on.
    pub state: Option<u32>,
    pub is_active: bool,
    /// The driver's routine has overwritten all its registers but the stack pointer.
    pub is_in_driver: bool,
}

impl Lane {
    /// Sorts lanes as people count them.
    pub fn order(&self) -> (usize, [u32; 3], [u32; 3]) {
        let reversed = |[x, y, z]: [u32; 3]| [z, y, x];
        (self.grid, reversed(self.block), reversed(self.thread))
    }
}
