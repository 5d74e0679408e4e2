//! What stopped the GPU, and what it was running.

use offsight_cubin::Register;
use offsight_eval::{FAILED_ASSERT, Focus, Gpu, Lane, MemoryCause, MemoryError};
use offsight_image::demangle_name;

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
    /// There is none in a dump that was made on request.
    pub fault: Option<GpuFault>,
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
        Some(GpuStop {
            devices: gpu.devices().iter().map(|device| format!("{}, {}", device.name, device.architecture)).collect(),
            fault: gpu.culprit().and_then(|lane| self.fault(gpu, &lane)),
            kernels: kernels.collect(),
        })
    }

    fn function_at(&self, address: u64) -> Option<String> {
        let outermost = self.process.frames_at_address(address).last().and_then(|frame| frame.function(&self.db));
        outermost.or_else(|| Some(demangle_name(self.process.symbol_at(address)?.0.name)))
    }

    fn fault(&self, gpu: &dyn Gpu, lane: &Lane) -> Option<GpuFault> {
        let warp = &gpu.warps()[lane.warp];
        let known = EXCEPTIONS.get((lane.exception as usize).wrapping_sub(4)).filter(|name| !name.is_empty());
        let instruction = warp.error_pc.filter(|_| lane.exception != FAILED_ASSERT);
        let frame = match instruction {
            Some(address) => self.process.frames_at_address(address).next()?,
            None => self.process.for_lane(lane.index)?.default_frame(&self.db, 0)?,
        };
        Some(GpuFault {
            cause: match (known, lane.exception) {
                (Some(name), _) => name.to_string(),
                (None, 0) if warp.is_broken && has_overflowed(gpu, lane) => "stack overflow".into(),
                (None, 0) if warp.is_broken => "trap".into(),
                (None, 0) => "fault".into(),
                (None, number) => format!("exception {number}"),
            },
            exception: Some(lane.exception).filter(|number| *number != 0),
            lane: LaneInfo::of(lane),
            candidates: (warp.active & warp.valid).count_ones().max(1) as usize,
            place: self.frame_info(&frame),
            access: instruction.and_then(|address| gpu.cubin_at(address)?.instruction_at(address)?.access()),
        })
    }
}
