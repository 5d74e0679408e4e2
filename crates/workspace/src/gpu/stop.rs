//! What stopped the GPU, and what it was running.

use offsight_image::demangle_name;
use offsight_target::{ExceptionKind, Gpu, Lane, SmException};

use super::LaneInfo;
use crate::{Context, FrameInfo, Stop};

/// The state of the GPUs in a dump. Texts are the dump's, unescaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuStop {
    /// Each device's name and architecture.
    pub devices: Vec<String>,
    /// There is none in a dump that was made on request, or if the lanes at fault have exited.
    pub fault: Option<GpuFault>,
    /// The exception that is left where no lane has one.
    pub sm_fault: Option<SmFault>,
    /// A dump without a fault proves that there was none. One that is cut short or from before driver 555 does not.
    pub records_all_faults: bool,
    /// An idle GPU has none.
    pub kernels: Vec<KernelInfo>,
}

/// An exception or a trap.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuFault {
    /// Such as `illegal address`, `failed assert` or `trap`.
    pub cause: String,
    /// The driver's number for it, such as a `CUDBGException_t`. A trap has none.
    pub exception: Option<u32>,
    /// The first of the suspects.
    pub lane: LaneInfo,
    /// How many lanes ran the instruction together. A GPU does not record which of them was at fault.
    pub candidates: usize,
    /// How many of those are not ruled out by their own addresses.
    pub suspects: usize,
    /// Each of the suspects was at fault, and so `lane` was.
    pub is_certain: bool,
    /// The generic address that `lane` accessed, if it is certain.
    pub address: Option<u64>,
    /// The faulting instruction and its line, or else the lane's innermost frame that has a line.
    pub place: FrameInfo,
    /// What that instruction does, if it uses memory, such as `load from global memory`.
    pub access: Option<&'static str>,
}

/// An exception whose warps exited before the GPU stopped, so that only their SM records it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SmFault {
    /// As [`GpuFault::cause`].
    pub cause: String,
    /// The driver's number for it, such as a `CUDBGException_t`.
    pub exception: u32,
    /// An index into [`GpuStop::devices`].
    pub device: usize,
    /// The number of the first SM that records one.
    pub sm: u32,
    /// The faulting instruction and its line, if the SM knew it.
    pub place: Option<FrameInfo>,
    /// As [`GpuFault::access`].
    pub access: Option<&'static str>,
}

/// A launch of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// From 1, in the dump's order.
    pub number: usize,
    /// The qualified name, if the dump has the kernel's binary.
    pub name: Option<String>,
    /// An index into [`GpuStop::devices`].
    pub device: usize,
    /// Its `gridDim`.
    pub grid_dim: [u32; 3],
    /// Its `blockDim`.
    pub block_dim: [u32; 3],
    /// How many of its lanes are in the dump.
    pub lanes: usize,
}

impl Stop {
    /// What happened, if the target is a GPU's dump.
    pub fn gpu_stop(&self) -> Option<GpuStop> {
        self.global_scope().enter(|context| context.gpu_stop())
    }
}

impl Context<'_> {
    fn gpu_stop(&self) -> Option<GpuStop> {
        let gpu = self.target().gpu()?;
        let mut lanes = vec![0; gpu.grids().len()];
        gpu.warps().iter().for_each(|warp| lanes[gpu.blocks()[warp.block].grid] += warp.lanes.len());
        let kernels = gpu.grids().iter().zip(lanes).zip(1..).map(|((grid, lanes), number)| KernelInfo {
            number,
            name: self.function_at(grid.entry),
            device: grid.device,
            grid_dim: grid.grid_dim,
            block_dim: grid.block_dim,
            lanes,
        });
        let fault = gpu.culprit().and_then(|lane| self.fault(gpu, &lane));
        let on_sm = gpu.sm_exceptions().and_then(<[_]>::first).filter(|_| fault.is_none());
        Some(GpuStop {
            devices: gpu.devices().iter().map(|device| format!("{}, {}", device.name, device.architecture)).collect(),
            fault,
            sm_fault: on_sm.map(|recorded| self.sm_fault(gpu, recorded)),
            records_all_faults: gpu.sm_exceptions().is_some() && !gpu.is_partial(),
            kernels: kernels.collect(),
        })
    }

    fn function_at(&self, address: u64) -> Option<String> {
        let outermost = self.process.frames_at_address(address).last().and_then(|frame| frame.function(self.db));
        outermost.or_else(|| Some(demangle_name(self.process.symbol_at(address)?.0.name)))
    }

    fn sm_fault(&self, gpu: &dyn Gpu, recorded: &SmException) -> SmFault {
        let frame = recorded.error_pc.and_then(|address| self.process.frames_at_address(address).next());
        SmFault {
            cause: gpu.exception_name(recorded.exception),
            exception: recorded.exception,
            device: recorded.device,
            sm: recorded.sm,
            place: frame.map(|frame| self.frame_info(&frame)),
            access: recorded.error_pc.and_then(|address| gpu.access_at(address)),
        }
    }

    fn fault(&self, gpu: &dyn Gpu, lane: &Lane) -> Option<GpuFault> {
        let warp = &gpu.warps()[lane.warp];
        // The lanes that ran the instruction may have exited, and left others of their warp.
        let mut on_sm = gpu.sm_exceptions().unwrap_or_default().iter().filter(|sm| sm.blocks.contains(&warp.block));
        let exception = match on_sm.find(|sm| sm.error_pc.is_some() && sm.error_pc == warp.error_pc) {
            Some(sm) if lane.exception == 0 => sm.exception,
            _ => lane.exception,
        };
        let instruction = warp.error_pc.filter(|_| !lane.has_failed_assert);
        let frame = match instruction {
            Some(address) => self.process.frames_at_address(address).next()?,
            None => self.process.for_lane(lane.index)?.default_frame(self.db, 0)?,
        };
        let (candidates, found) = ((warp.active & warp.valid).count_ones().max(1) as usize, gpu.faulting_access());
        // Any other exception is the instruction's own, in every lane that runs it.
        let is_by_lane = gpu.exception_kind(exception) == ExceptionKind::Address || exception == 0 && !warp.is_broken;
        let has_exited = lane.exception == 0 && !warp.is_broken;
        let certain = found.filter(|access| access.is_certain);
        Some(GpuFault {
            cause: match exception {
                0 if warp.is_broken && gpu.has_overflowed(lane) => "stack overflow".into(),
                0 if warp.is_broken => "trap".into(),
                0 => "fault".into(),
                number => gpu.exception_name(number),
            },
            exception: Some(exception).filter(|number| *number != 0),
            lane: LaneInfo::of(lane),
            candidates,
            suspects: found.map_or(candidates, |access| access.suspects.len()),
            is_certain: certain.is_some() || !has_exited && (candidates == 1 || !is_by_lane),
            address: certain.and_then(|access| Some(access.window.wrapping_add(access.suspects.first()?.address?))),
            place: self.frame_info(&frame),
            access: instruction.and_then(|address| gpu.access_at(address)),
        })
    }
}
