//! GPU dumps, and their lanes.

mod arguments;
mod groups;
mod lanes;
mod stop;

use std::path::Path;

use offsight_image::{Bytes, DebugSearch};
use offsight_target::{Gpu, Lane};

pub use self::arguments::KernelArgument;
pub use self::groups::{LaneGroup, LaneRange, lane_ranges};
pub use self::lanes::LaneInfo;
pub use self::stop::{GpuFault, GpuStop, KernelInfo, SmFault};
use crate::stop::Opened;
use crate::{Error, Stop};

/// `None` if the file is not a GPU's dump. `path` is for messages.
pub(crate) fn open_dump_bytes(path: &Path, bytes: &Bytes, search: &DebugSearch) -> Option<Result<Opened, Error>> {
    let opened = offsight_nvidia::open_dump(path, bytes, &search.monitor)?.map_err(Error::opening);
    Some(opened.map(|(target, warnings)| Opened::new(target, warnings.into_iter().map(Error::opening).collect())))
}

impl Stop {
    /// Whether it is a GPU's dump. Its chosen lane is then thread 1.
    pub fn is_gpu(&self) -> bool {
        self.target().gpu().is_some()
    }
}

/// Whether a lane ran an instruction that raised an exception or trapped.
pub fn has_faulted(gpu: &dyn Gpu, lane: &Lane) -> bool {
    lane.is_active && (lane.exception != 0 || gpu.warps()[lane.warp].is_broken)
}

/// The same, unless the lane's own address shows that only others of its warp were at fault.
fn may_be_at_fault(gpu: &dyn Gpu, lane: &Lane) -> bool {
    let suspects = gpu.faulting_access().map_or(&[][..], |access| &access.suspects);
    let is_cleared = suspects.iter().any(|it| it.lane.warp == lane.warp) && suspects.iter().all(|it| it.lane != *lane);
    has_faulted(gpu, lane) && !is_cleared
}

/// Coordinates as cuda-gdb writes them.
fn coordinates([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}
