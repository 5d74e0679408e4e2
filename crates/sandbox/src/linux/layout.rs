//! Where the sandbox keeps its own memory, in a range that no known program, allocator or sanitiser uses.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub const PAGE: u64 = offsight_eval::PAGE_SIZE as u64;
pub const MIB: u64 = 1 << 20;
/// The end of a process's addresses.
pub const TOP: u64 = (1 << 47) - PAGE;

/// The stub's code.
pub const CODE: u64 = 0x4a00_0000_0000;
/// The allocator's state: the next free address, the start and end of this call's heap, then the free lists.
pub const HEAP_STATE: u64 = CODE + PAGE;
pub const HEAP_STATE_SIZE: usize = 64 + 128 * 8;
/// Stands in for a thread pointer that the target lacks. Nothing is mapped around it.
pub const NO_THREAD: u64 = CODE + 256 * MIB;
pub const STACK_SIZE: u64 = 8 * MIB;
pub const STACK: Range<u64> = CODE + 1024 * MIB - STACK_SIZE..CODE + 1024 * MIB;
/// What one call may allocate.
pub const HEAP_SIZE: u64 = 256 * MIB;

const ARENAS: Range<u64> = CODE + 4096 * MIB..0x4f00_0000_0000;

/// Addresses for blocks. Values outlive their sandbox and can meet later, so all sandboxes take turns.
pub fn arena(size: u64) -> u64 {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    ARENAS.start + TAKEN.fetch_add(size, Ordering::Relaxed) % (ARENAS.end - ARENAS.start - 1024 * MIB)
}

pub fn page_of(address: u64) -> u64 {
    address - address % PAGE
}
