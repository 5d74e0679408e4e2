//! The dump as a target, from one lane.

use std::ops::Range;
use std::sync::Arc;

use offsight_image::Bytes;
use offsight_machine::{Coordinate, GpuArchitecture, LaneState, Registers};
use offsight_target::{
    BarrierWait, Block, Build, Device, ExceptionKind, FaultingAccess, Focus, Gpu, Grid, Lane, LaneStack, Launcher,
    ListedInstruction, LoadedModule, MemoryCause, MemoryError, SmException, Target, Thread, ThreadGroup, Warp,
};

use super::exceptions;
use super::sections::{Index, Row, kind};
use super::stack::Stack;
use super::tables::Dump;
use crate::instruction::SIZE;
use crate::{ARCHITECTURE, Instruction, Register, barrier, sass};

/// A lane's 512 KiB of stack hold no more.
const MAX_CALLS: usize = 1 << 16;

pub(super) struct View {
    pub dump: Arc<Dump>,
    focus: Focus,
    thread: Option<Thread>,
}

impl View {
    pub fn new(dump: Arc<Dump>, focus: Focus) -> View {
        let thread = match &focus {
            Focus::Lane(lane) => Some(Thread { id: lane.number, signal: None, registers: Registers::default() }),
            _ => None,
        };
        View { dump, focus, thread }
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        self.dump.cubins.at(address)?.instruction_at(address)
    }

    /// The content at the stop, if it was recorded and is the lane's own.
    pub fn register(&self, lane: &Lane, register: Register) -> Option<u64> {
        let dump = &*self.dump;
        let word =
            |section: Index, index: u8| Row(dump.sections.data(section)).word(4 * usize::from(index)).map(u64::from);
        let warp = dump.warps.get(lane.warp)?;
        match register {
            Register::ZERO => Some(0),
            Register::General(index) if !lane.is_in_driver || register == Register::STACK_POINTER => {
                word(dump.section_of(lane, kind::REGISTERS), index)
            }
            Register::Predicate(index) if !lane.is_in_driver => word(dump.section_of(lane, kind::PREDICATES), index),
            Register::Uniform(index) if warp.in_driver == 0 && self.is_with_warp(lane) => {
                word(dump.warp_sections[lane.warp].registers, index)
            }
            Register::UniformPredicate(index) if warp.in_driver == 0 && self.is_with_warp(lane) => {
                word(dump.warp_sections[lane.warp].predicates, index)
            }
            Register::General(_) | Register::Predicate(_) | Register::Uniform(_) | Register::UniformPredicate(_) => {
                None
            }
            Register::State(state) => self.state(lane, state),
        }
    }

    /// A warp's own registers hold a lane's values only while the warp is where the lane is.
    fn is_with_warp(&self, lane: &Lane) -> bool {
        let mut others = self.dump.warps[lane.warp].lanes.clone().filter_map(|index| self.dump.lane(index));
        lane.is_active || others.all(|other| other.pc == lane.pc)
    }
}

impl Target for View {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let lane = if let Focus::Lane(lane) = &self.focus { Some(lane) } else { None };
        self.dump.read_memory(lane, address, buffer)
    }

    fn modules(&self) -> &[LoadedModule] {
        &self.dump.cubins.modules
    }

    fn threads(&self) -> &[Thread] {
        self.thread.as_slice()
    }

    fn gpu(&self) -> Option<&dyn Gpu> {
        Some(self)
    }

    fn stop_together(&self) -> ThreadGroup {
        ThreadGroup::Device
    }

    fn step_together(&self) -> ThreadGroup {
        ThreadGroup::Warp
    }
}

impl Gpu for View {
    fn architecture(&self) -> &'static GpuArchitecture {
        &ARCHITECTURE
    }

    fn devices(&self) -> &[Device] {
        &self.dump.devices
    }

    fn grids(&self) -> &[Grid] {
        &self.dump.grids
    }

    fn blocks(&self) -> &[Block] {
        &self.dump.blocks
    }

    fn warps(&self) -> &[Warp] {
        &self.dump.warps
    }

    fn lane(&self, index: usize) -> Option<Lane> {
        self.dump.lane(index)
    }

    fn stack(&self, index: usize) -> Vec<u64> {
        let Some(lane) = self.dump.lane(index) else { return Vec::new() };
        let rows = self.dump.sections.rows(self.dump.section_of(&lane, kind::CALL_STACK)).take(MAX_CALLS);
        let mut returns: Vec<(u32, u64)> = rows.filter_map(|row| row.word(16).zip(row.long(8))).collect();
        returns.sort_unstable();
        // Past a missing level, each call would get another's registers.
        let whole = returns.into_iter().zip(0..).take_while(|((level, pc), expected)| level == expected && *pc != 0);
        [lane.pc].into_iter().chain(whole.map(|((_, pc), _)| pc)).collect()
    }

    fn unwind(&self, lane: &Lane) -> Box<dyn LaneStack> {
        Box::new(Stack::of(View::new(self.dump.clone(), Focus::Lane(*lane)), *lane))
    }

    fn state(&self, lane: &Lane, state: LaneState) -> Option<u64> {
        let dump = &*self.dump;
        let (warp, grid) = (dump.warps.get(lane.warp)?, dump.grids.get(lane.grid)?);
        match state {
            LaneState::Coordinate(coordinate, axis) => {
                let block = &dump.blocks[warp.block];
                let has_clusters = !block.cluster_dim.contains(&0);
                let triple = match coordinate {
                    Coordinate::ThreadIdx => lane.thread,
                    Coordinate::BlockIdx => lane.block,
                    Coordinate::BlockDim => grid.block_dim,
                    Coordinate::GridDim => grid.grid_dim,
                    Coordinate::ClusterIdx if has_clusters => block.cluster,
                    Coordinate::ClusterDim if has_clusters => block.cluster_dim,
                    Coordinate::ClusterIdx | Coordinate::ClusterDim => return None,
                };
                triple.get(usize::from(axis)).map(|number| u64::from(*number))
            }
            LaneState::Pc => Some(lane.pc),
            LaneState::ErrorPc => warp.error_pc,
            LaneState::SharedWindow => Some(dump.shared_window(lane)),
            LaneState::LocalWindow => Some(dump.spaces[lane.grid].local_window),
            LaneState::ParameterBank => Some(dump.spaces[lane.grid].parameter_bank),
        }
    }

    fn access_at(&self, address: u64) -> Option<&'static str> {
        self.instruction_at(address)?.access()
    }

    fn build_at(&self, address: u64) -> Option<&Build> {
        Some(self.dump.cubins.at(address)?.build())
    }

    fn barrier_at(&self, pc: u64) -> Option<BarrierWait> {
        barrier::wait_at(|address| self.instruction_at(address), pc)
    }

    fn shared_variables(&self, kernel: u64) -> Option<Vec<(&str, Range<u64>)>> {
        Some(self.dump.cubins.at(kernel)?.shared_variables(kernel).collect())
    }

    fn exception_name(&self, exception: u32) -> String {
        exceptions::name(exception)
    }

    fn exception_kind(&self, exception: u32) -> ExceptionKind {
        exceptions::kind(exception)
    }

    /// With `-G`, each function traps on entry if its frame is past the end of the lane's local memory.
    fn has_overflowed(&self, lane: &Lane) -> bool {
        let top = self.state(lane, LaneState::LocalWindow).zip(self.register(lane, Register::STACK_POINTER));
        let read = top.map(|(window, offset)| self.dump.read_memory(Some(lane), window.wrapping_add(offset), &mut [0]));
        self.stack(lane.index).len() > 1 && matches!(read, Some(Err(MemoryError { cause: MemoryCause::Unmapped, .. })))
    }

    fn constant_bank_at(&self, address: u64) -> Option<(u32, u64)> {
        self.dump.constant_bank_at(address)
    }

    fn culprit(&self) -> Option<Lane> {
        self.faulting_access().and_then(|access| access.suspects.first()).map(|it| it.lane).or(self.dump.culprit)
    }

    fn faulting_access(&self) -> Option<&FaultingAccess> {
        self.dump.faulting_access.get_or_init(|| self.find_access(self.dump.culprit.as_ref()?)).as_ref()
    }

    fn arguments(&self, grid: usize) -> Option<Vec<(u64, &[u8])>> {
        let (dump, entry) = (&*self.dump, self.dump.grids.get(grid)?.entry);
        let (bytes, places) =
            (dump.sections.data(dump.spaces[grid].parameters), dump.cubins.at(entry)?.parameters(entry)?);
        // The last parameter ends the bytes, unless the cubin lists them in a way that is not known.
        let is_whole = places.last().map_or(0, |last| last.end).next_multiple_of(16) >= bytes.len();
        places
            .into_iter()
            .map(|place| Some((place.start as u64, bytes.get(place)?)))
            .collect::<Option<_>>()
            .filter(|_| is_whole)
    }

    fn memory_ranges(&self) -> Vec<Range<u64>> {
        self.dump.memory_ranges()
    }

    fn has_kernel_of(&self, grid: usize, binary: &Bytes) -> bool {
        let entry = self.dump.grids.get(grid).map(|grid| grid.entry);
        entry.is_some_and(|entry| self.dump.cubins.at(entry).is_some_and(|cubin| cubin.has_same_kernel(entry, binary)))
    }

    fn disassemble(&self, address: u64, around: u64, launch: &Launcher<'_>) -> Vec<ListedInstruction> {
        let list = || {
            let (start, code) = self.dump.cubins.at(address)?.code_around(address)?;
            let first = (address - start).saturating_sub(around * SIZE);
            let end = (address - start + (around + 1) * SIZE).min(code.len() as u64);
            let grid = self.dump.culprit.map(|lane| &self.dump.grids[lane.grid]);
            let device = self.dump.devices.get(grid.map_or(0, |grid| grid.device))?;
            Some(sass::disassemble(
                &device.architecture,
                code.get(first as usize..end as usize)?,
                start + first,
                launch,
            ))
        };
        list().unwrap_or_default()
    }

    fn sm_exceptions(&self) -> Option<&[SmException]> {
        (!self.dump.lacks_sm_exceptions).then_some(&self.dump.sm_exceptions)
    }

    fn is_partial(&self) -> bool {
        self.dump.is_partial
    }

    fn focus(&self) -> &Focus {
        &self.focus
    }

    fn view(&self, focus: Focus) -> Arc<dyn Target> {
        Arc::new(View::new(self.dump.clone(), focus))
    }
}
