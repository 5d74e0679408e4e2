//! The generic address space: a lane's and its block's windows, the kernel's parameters, and global memory.

use std::ops::Range;

use crate::ARCHITECTURE;
use offsight_target::{Lane, MemoryCause, MemoryError};

use super::sections::{Index, kind};
use super::tables::Dump;

const SKIP_GLOBAL: u32 = 1 << 1;
const SKIP_CONSTANT: u32 = 1 << 5;
const NULL_PAGE: u64 = 4096;

impl Dump {
    pub fn section_of(&self, lane: &Lane, kind: u32) -> Index {
        let slot = kind::OF_LANE.iter().position(|known| *known == kind);
        slot.zip(self.lane_sections.get(lane.index)).map_or(0, |(slot, sections)| sections[slot])
    }

    /// In a cluster, each block's shared memory has a window of its own, in the order of their ranks.
    pub fn shared_window(&self, lane: &Lane) -> u64 {
        let block = &self.blocks[self.warps[lane.warp].block];
        let axes = lane.block.into_iter().zip(block.cluster_dim.map(|size| size.max(1)));
        let rank =
            axes.rfold(0_u64, |rank, (index, size)| rank.wrapping_mul(size.into()).wrapping_add((index % size).into()));
        self.spaces[lane.grid].shared_window.wrapping_add(rank.wrapping_mul(ARCHITECTURE.window_size))
    }

    /// What a section holds from an offset on.
    fn rest_of(&self, index: Index, offset: Option<u64>) -> Result<&[u8], MemoryCause> {
        let offset = offset.filter(|offset| self.sections.get(index).is_some_and(|section| *offset < section.size()));
        let rest = self.sections.data(index).get(offset.ok_or(MemoryCause::Unmapped)? as usize..);
        rest.filter(|rest| !rest.is_empty()).ok_or(MemoryCause::Truncated)
    }

    fn in_window(&self, index: Index, offset: u64, name: &'static str) -> Result<&[u8], MemoryCause> {
        match self.sections.get(index) {
            Some(section) => self.rest_of(index, offset.checked_sub(section.address())),
            None if self.is_partial => Err(MemoryCause::Truncated),
            None => Err(MemoryCause::Skipped(name)),
        }
    }

    pub fn constant_bank_at(&self, address: u64) -> Option<(u32, u64)> {
        self.spaces.iter().flat_map(|spaces| self.sections.rows(spaces.banks)).find_map(|bank| {
            let offset = address.checked_sub(bank.long(0)?)?;
            (offset < bank.word(8)?.into()).then_some((bank.word(12)?, offset))
        })
    }

    /// The generic address of one of a grid's constant banks.
    pub fn constant_bank(&self, grid: usize, number: u32) -> Option<u64> {
        let spaces = &self.spaces[grid];
        let listed = || self.sections.rows(spaces.banks).find(|bank| bank.word(12) == Some(number))?.long(0);
        if number == 0 { Some(spaces.parameter_bank) } else { listed() }
    }

    pub fn memory_ranges(&self) -> Vec<Range<u64>> {
        let range =
            |(start, index): &(u64, Index)| Some(*start..start.saturating_add(self.sections.get(*index)?.size()));
        let mut ranges: Vec<Range<u64>> = self.global_memory.iter().filter_map(range).collect();
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        ranges
    }

    fn in_global_memory(&self, address: u64) -> Result<&[u8], MemoryCause> {
        let before = &self.global_memory[..self.global_memory.partition_point(|(start, _)| *start <= address)];
        let found = before.last().map(|(start, index)| self.rest_of(*index, Some(address - start)));
        found.unwrap_or(Err(MemoryCause::Unmapped)).map_err(|cause| match cause {
            _ if cause != MemoryCause::Unmapped || address < NULL_PAGE => cause,
            _ if self.flags & SKIP_CONSTANT != 0 && self.constant_bank_at(address).is_some() => {
                MemoryCause::Skipped("constbank")
            }
            _ if self.global_memory.is_empty() && self.is_partial => MemoryCause::Truncated,
            _ if self.global_memory.is_empty() || self.flags & SKIP_GLOBAL != 0 => MemoryCause::Skipped("global"),
            _ => cause,
        })
    }

    fn bytes_from(&self, lane: Option<&Lane>, address: u64) -> Result<&[u8], MemoryCause> {
        let offset_in = |window: u64| address.checked_sub(window).filter(|offset| *offset < ARCHITECTURE.window_size);
        let Some(lane) = lane else {
            let mut windows = self.spaces.iter().flat_map(|spaces| [spaces.local_window, spaces.shared_window]);
            let is_private = windows.any(|window| offset_in(window).is_some());
            return if is_private { Err(MemoryCause::NoLane) } else { self.in_global_memory(address) };
        };
        let spaces = &self.spaces[lane.grid];
        if let Some(offset) = offset_in(spaces.local_window) {
            self.in_window(self.section_of(lane, kind::LOCAL_MEMORY), offset, "local")
        } else if let Some(offset) = offset_in(self.shared_window(lane)) {
            self.in_window(self.shared_memory[self.warps[lane.warp].block], offset, "shared")
        } else {
            let offset = address.checked_sub(spaces.parameter_bank.wrapping_add(spaces.parameters_offset));
            self.rest_of(spaces.parameters, offset).or_else(|_| self.in_global_memory(address))
        }
    }

    pub fn read_memory(&self, lane: Option<&Lane>, mut address: u64, mut buffer: &mut [u8]) -> Result<(), MemoryError> {
        while !buffer.is_empty() {
            let bytes = self.bytes_from(lane, address).map_err(|cause| MemoryError { address, cause })?;
            let (filled, rest) = buffer.split_at_mut(bytes.len().min(buffer.len()));
            filled.copy_from_slice(&bytes[..filled.len()]);
            (address, buffer) = (address.wrapping_add(filled.len() as u64), rest);
        }
        Ok(())
    }
}
