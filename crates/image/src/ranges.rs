//! From an address to the unit whose code holds it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::dwarf::MAIN;
use crate::unit::Unit;
use crate::{DebugInfo, UnitId, parallel};

const CACHE_FILE: &str = "ranges";
/// Reading fewer units than this is worth neither threads nor a file.
const MANY_UNITS: usize = 64;
const MAX_HINTS: usize = 256;

/// Code ranges, sorted, each with its unit's offset in `.debug_info`.
type Table = Vec<(Range<u64>, usize)>;

#[derive(Default)]
pub(crate) struct UnitRanges {
    /// From `.debug_aranges`, which needs no unit to be read.
    listed: OnceLock<Table>,
    /// From the units that it leaves out.
    unlisted: OnceLock<Table>,
    /// How many addresses were left to those units.
    misses: AtomicUsize,
}

/// The value of the range that holds the address, among ranges sorted by their start.
pub(crate) fn holding<T: Copy>(sorted: &[(Range<u64>, T)], address: u64) -> Option<T> {
    let before = &sorted[..sorted.partition_point(|(range, _)| range.start <= address)];
    before.iter().rev().take(64).find(|(range, _)| range.contains(&address)).map(|(_, value)| *value)
}

/// Where several units claim one function, the first one's copy is the one that the linker kept.
fn sorted(mut table: Table) -> Table {
    table.retain(|(range, _)| range.start != 0 && !range.is_empty());
    table.sort_unstable_by_key(|(range, unit)| (range.start, Reverse(*unit)));
    table
}

impl DebugInfo {
    fn listed_ranges(&self) -> &Table {
        self.ranges.listed.get_or_init(|| {
            let mut ranges = Vec::new();
            let mut tables = self.main.dwarf.debug_aranges.headers();
            while let Ok(Some(table)) = tables.next() {
                let mut entries = table.entries();
                while let Ok(Some(entry)) = entries.next() {
                    ranges.push((entry.range().begin..entry.range().end, table.debug_info_offset().0));
                }
            }
            sorted(ranges)
        })
    }

    fn unlisted_ranges(&self) -> Table {
        if let Some(kept) = self.cache().and_then(|cache| cache.load(CACHE_FILE)) {
            let rows = kept.chunks_exact(size_of::<[u64; 3]>()).map(bytemuck::pod_read_unaligned::<[u64; 3]>);
            return rows.map(|[start, end, unit]| (start..end, unit as usize)).collect();
        }
        let listed: rustc_hash::FxHashSet<usize> = self.listed_ranges().iter().map(|(_, unit)| *unit).collect();
        let slots = self.main.reading_ahead(usize::MAX, || self.main.slots().collect::<Vec<_>>());
        let unlisted: Vec<_> =
            slots.into_iter().filter(|(_, slot)| !slot.is_type && !listed.contains(&slot.extent.start)).collect();
        let own = parallel::in_order(unlisted.len() >= MANY_UNITS, |number| {
            let (index, slot) = *unlisted.get(number)?;
            let ranges = self.root(UnitId { file: MAIN, index }).map(|root| root.ranges()).unwrap_or_default();
            Some(ranges.into_iter().map(|range| (range, slot.extent.start)))
        });
        let table = sorted(own.into_iter().flatten().collect());
        if let Some(cache) = self.cache().filter(|_| !unlisted.is_empty()) {
            // A file cannot be empty, and an empty range holds no address.
            let rows = table.iter().map(|(range, unit)| [range.start, range.end, *unit as u64]);
            cache.save(CACHE_FILE, bytemuck::cast_slice(&[[0; 3]].into_iter().chain(rows).collect::<Vec<_>>()));
        }
        table
    }

    /// The offset of the unit that holds the address, if it is known without reading any unit.
    pub(crate) fn listed_unit_at(&self, address: u64) -> Option<usize> {
        holding(self.listed_ranges(), address)
    }

    pub(crate) fn unit_offset_at(&self, address: u64) -> Option<usize> {
        // A hint saves reading every unit, but each one is searched for and checked.
        let is_early =
            || self.ranges.unlisted.get().is_none() && self.ranges.misses.fetch_add(1, Ordering::Relaxed) < MAX_HINTS;
        self.listed_unit_at(address)
            .or_else(|| is_early().then(|| self.hinted_unit_at(address))?)
            .or_else(|| holding(self.ranges.unlisted.get_or_init(|| self.unlisted_ranges()), address))
    }

    /// The offsets of all the units whose code holds the address. This may read every unit's root.
    pub(crate) fn unit_offsets_at(&self, address: u64) -> Vec<usize> {
        let tables = [self.listed_ranges(), self.ranges.unlisted.get_or_init(|| self.unlisted_ranges())];
        let holders = tables.into_iter().flat_map(|table| {
            let before = &table[..table.partition_point(|(range, _)| range.start <= address)];
            before.iter().rev().take(64).filter(move |(range, _)| range.contains(&address))
        });
        holders.map(|(_, unit)| *unit).collect()
    }

    pub(crate) fn main_unit_from(&self, offset: usize) -> Option<&Unit> {
        let (index, _) = self.main.reading_ahead(offset, || self.main.slot_holding(offset))?;
        self.unit(UnitId { file: MAIN, index })
    }

    /// The main file's unit whose code holds the address.
    pub(crate) fn main_unit_at(&self, address: u64) -> Option<&Unit> {
        self.main_unit_from(self.unit_offset_at(address)?)
    }
}
