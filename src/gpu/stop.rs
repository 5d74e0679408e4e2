//! What stopped the GPU, and what it was running.

use offsight_eval::{FAILED_ASSERT, Focus, Gpu, Lane, MemoryCause, MemoryError, SmException};
use offsight_image::demangle_name;
use offsight_nvidia::Register;

use super::LaneInfo;
use crate::{FrameInfo, Session};

/// `CUDBGException_t`, from 4 on. Empty names are reserved numbers.
const EXCEPTIONS: [&str; 32] = [
    "illegal instruction",
    "shared or local address out of range",
    "misaligned address",
    "invalid address space",
    "invalid pc",
    "hardware stack overflow",
    "illegal address",
    "",
    "failed assert",
    "",
    "illegal address",
    "",
    "",
    "cluster address out of range",
    "cluster's block not present",
    "damaged stack canary",
    "bad access to tensor memory",
    "tensor memory leak",
    "call that needs a newer driver",
    "misaligned pc",
    "pc overflow",
    "misaligned register",
    "illegal instruction encoding",
    "illegal instruction parameter",
    "register out of range",
    "invalid constant address",
    "memory management fault",
    "invalid arrival at a barrier",
    "poisoned cluster memory",
    "error on the API stack",
    "block not present",
    "stack overflow",
];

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
    /// The driver's `CUDBGException_t`. A trap has none.
    pub exception: Option<u32>,
    /// The first of the lanes that ran the instruction.
    pub lane: LaneInfo,
    /// How many lanes ran it together. A GPU does not record which of them was at fault.
    pub candidates: usize,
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
    /// The driver's `CUDBGException_t`.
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
    /// The qualified name, if the dump has the kernel's cubin.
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

fn exception_name(number: u32) -> String {
    match EXCEPTIONS.get((number as usize).wrapping_sub(4)).filter(|name| !name.is_empty()) {
        Some(name) => name.to_string(),
        None => format!("exception {number}"),
    }
}

fn access_at(gpu: &dyn Gpu, address: u64) -> Option<&'static str> {
    gpu.cubin_at(address)?.instruction_at(address)?.access()
}

/// With `-G`, each function traps on entry if its frame is past the end of the lane's local memory.
fn has_overflowed(gpu: &dyn Gpu, lane: &Lane) -> bool {
    let top = gpu.register(lane, Register::LocalWindow).zip(gpu.register(lane, Register::STACK_POINTER));
    let read = top.map(|(window, offset)| gpu.view(Focus::Lane(*lane)).read(window.wrapping_add(offset), &mut [0]));
    gpu.stack(lane.index).len() > 1 && matches!(read, Some(Err(MemoryError { cause: MemoryCause::Unmapped, .. })))
}

impl Session {
    /// What happened, if the target is a GPU's dump.
    pub fn gpu_stop(&self) -> Option<GpuStop> {
        let gpu = self.opened.target.gpu()?;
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
        let outermost = self.process.frames_at_address(address).last().and_then(|frame| frame.function(&self.db));
        outermost.or_else(|| Some(demangle_name(self.process.symbol_at(address)?.0.name)))
    }

    fn sm_fault(&self, gpu: &dyn Gpu, recorded: &SmException) -> SmFault {
        let frame = recorded.error_pc.and_then(|address| self.process.frames_at_address(address).next());
        SmFault {
            cause: exception_name(recorded.exception),
            exception: recorded.exception,
            device: recorded.device,
            sm: recorded.sm,
            place: frame.map(|frame| self.frame_info(&frame)),
            access: recorded.error_pc.and_then(|address| access_at(gpu, address)),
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
        let instruction = warp.error_pc.filter(|_| exception != FAILED_ASSERT);
        let frame = match instruction {
            Some(address) => self.process.frames_at_address(address).next()?,
            None => self.process.for_lane(lane.index)?.default_frame(&self.db, 0)?,
        };
        Some(GpuFault {
            cause: match exception {
                0 if warp.is_broken && has_overflowed(gpu, lane) => "stack overflow".into(),
                0 if warp.is_broken => "trap".into(),
                0 => "fault".into(),
                number => exception_name(number),
            },
            exception: Some(exception).filter(|number| *number != 0),
            lane: LaneInfo::of(lane),
            candidates: (warp.active & warp.valid).count_ones().max(1) as usize,
            place: self.frame_info(&frame),
            access: instruction.and_then(|address| access_at(gpu, address)),
        })
    }
}
