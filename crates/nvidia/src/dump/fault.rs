//! Which lanes of a warp were at fault. A GPU records only the warp and the instruction.

use offsight_target::{FaultingAccess, Lane, MemoryCause, Space, Suspect};

use super::exceptions;
use super::view::View;
use crate::sass::{Fault, LaneAtStop, Sm, Touch};
use crate::{ARCHITECTURE, Register};

/// No page of a GPU or of its host is smaller.
const PAGE: u64 = 4096;
/// Linux maps nothing below this.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// What is known of one lane's address.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Good,
    Bad,
    /// It is not in the device's memory, but may be in the host's.
    Outside,
    Unknown,
}

pub(super) struct LaneView<'a>(pub &'a View, pub &'a Lane);

impl LaneAtStop for LaneView<'_> {
    fn register(&self, register: Register) -> Option<u32> {
        self.0.register(self.1, register).map(|content| content as u32)
    }

    fn constant(&self, bank: u32, offset: u32) -> Option<u32> {
        let (dump, mut word) = (&*self.0.dump, [0; 4]);
        let grid = &dump.grids[self.1.grid];
        let read = dump.constant_bank(self.1.grid, bank).map(|start| start.saturating_add(offset.into()));
        if read.is_some_and(|address| dump.read_memory(Some(self.1), address, &mut word).is_ok()) {
            return Some(u32::from_le_bytes(word));
        }
        // A light dump lacks the banks. The first starts with the launch's dimensions.
        let start = if self.0.sm(self.1)? < Sm(100) { 0 } else { 0x360 };
        let index = offset.checked_sub(start).filter(|past| bank == 0 && past.is_multiple_of(4))? / 4;
        [grid.block_dim, grid.grid_dim].as_flattened().get(index as usize).copied()
    }
}

impl View {
    pub fn sm(&self, lane: &Lane) -> Option<Sm> {
        Sm::named(&self.dump.devices.get(self.dump.grids[lane.grid].device)?.architecture)
    }

    fn window(&self, lane: &Lane, space: Space) -> u64 {
        match space {
            Space::Generic => 0,
            Space::Shared => self.dump.shared_window(lane),
            Space::Local => self.dump.spaces[lane.grid].local_window,
        }
    }

    fn verdict(&self, lane: &Lane, fault: &Fault, address: u64) -> Verdict {
        let (dump, space) = (&*self.dump, fault.space());
        if lane.exception == exceptions::MISALIGNED {
            return match fault.size() {
                Some(size) if address.is_multiple_of(size.into()) => Verdict::Good,
                Some(_) => Verdict::Bad,
                None => Verdict::Unknown,
            };
        }
        let generic = self.window(lane, space).wrapping_add(address);
        let is_in = |space| generic.wrapping_sub(self.window(lane, space)) < ARCHITECTURE.window_size;
        // Another block's shared memory is there to be used in a cluster.
        let has_cluster = dump.blocks[dump.warps[lane.warp].block].cluster_dim.iter().any(|size| *size > 1);
        if !exceptions::is_unmapped(lane.exception) || has_cluster && space == Space::Shared {
            return Verdict::Unknown;
        }
        // An x86-64 host puts code just below 2^47, and has nothing above.
        let end = if lane.pc >> 44 == 7 { 1 << 47 } else { 1 << 57 };
        match dump.read_memory(Some(lane), generic, &mut [0]).map_err(|error| error.cause) {
            _ if space != Space::Generic && address >= ARCHITECTURE.window_size => Verdict::Bad,
            Ok(()) => Verdict::Good,
            Err(MemoryCause::Unmapped) if is_in(Space::Shared) && !has_cluster => Verdict::Bad,
            _ if is_in(Space::Local) || is_in(Space::Shared) => Verdict::Unknown,
            _ if !(LOWEST_ADDRESS..end).contains(&address) => Verdict::Bad,
            Err(MemoryCause::Unmapped) if !dump.is_partial && !has_cluster => Verdict::Outside,
            Err(_) => Verdict::Unknown,
        }
    }

    /// The offsets among the kernel's parameters of those that were added to make a lane's address.
    fn summands(&self, lane: &Lane, fault: &Fault) -> Vec<u64> {
        let first = self.dump.spaces[lane.grid].parameters_offset;
        fault.summands(&LaneView(self, lane)).into_iter().filter_map(|at| u64::from(at).checked_sub(first)).collect()
    }

    fn is_device_pointer(&self, lane: &Lane, offset: u64) -> bool {
        let parameters = self.dump.sections.data(self.dump.spaces[lane.grid].parameters);
        let pointer = parameters.get(offset as usize..).and_then(|rest| rest.first_chunk());
        pointer.is_some_and(|bytes| self.dump.read_memory(None, u64::from_le_bytes(*bytes), &mut [0]).is_ok())
    }

    /// `first` is an active lane of the warp that faulted.
    pub fn find_access(&self, first: &Lane) -> Option<FaultingAccess> {
        let warp = &self.dump.warps[first.warp];
        let error_pc = warp.error_pc.filter(|_| first.is_active && first.exception != 0 && !first.is_in_driver)?;
        let (start, code) = self.dump.cubins.at(error_pc)?.code_around(error_pc)?;
        let fault = Fault::at(self.sm(first)?, code, error_pc - start, first.pc.checked_sub(start)?)?;

        let lanes = warp.lanes.clone().filter_map(|index| self.dump.lane(index));
        let active: Vec<Lane> = lanes.filter(|lane| lane.is_active).collect();
        if active.len() != (warp.active & warp.valid).count_ones() as usize {
            return None;
        }
        let mut judged: Vec<(Lane, Touch, Verdict)> = Vec::new();
        for lane in active {
            let touch = (lane.pc == first.pc).then(|| fault.touch(&LaneView(self, &lane)))?;
            let verdict = touch.address.map_or(Verdict::Unknown, |address| self.verdict(&lane, &fault, address));
            judged.extend((touch.has_run != Some(false)).then_some((lane, touch, verdict)));
        }
        judged.sort_by_key(|(lane, ..)| lane.order());
        // An access that starts from the device's memory was not meant for the host's.
        let is_on_device =
            judged.iter().any(|(_, touch, verdict)| *verdict == Verdict::Good && touch.has_run.is_some())
                || self.summands(first, &fault).into_iter().any(|offset| self.is_device_pointer(first, offset));
        let is_bad = |(_, touch, verdict): &(Lane, Touch, Verdict)| {
            touch.has_run.is_some() && (*verdict == Verdict::Bad || *verdict == Verdict::Outside && is_on_device)
        };
        let has_bad = judged.iter().any(is_bad);
        judged.retain(|own| if has_bad { is_bad(own) } else { own.2 != Verdict::Good });

        // One of those that are left did fault, and so did all that ran the instruction on the same page.
        let (lane, touch, _) = judged.first()?;
        let is_by_page = exceptions::is_unmapped(first.exception) && fault.space() == Space::Generic;
        let place = |touch: &Touch| touch.address.map(|address| if is_by_page { address / PAGE } else { address });
        let is_alike = |(_, other, _): &(Lane, Touch, Verdict)| {
            other.has_run.is_some() && other.address.is_some() && place(other) == place(touch)
        };
        let suspect = |(lane, touch, _): &(Lane, Touch, Verdict)| Suspect { lane: *lane, address: touch.address };
        Some(FaultingAccess {
            space: fault.space(),
            window: self.window(lane, fault.space()),
            size: fault.size(),
            is_certain: has_bad || judged.len() == 1 || judged.iter().all(is_alike),
            summands: self.summands(lane, &fault),
            suspects: judged.iter().map(suspect).collect(),
        })
    }
}
