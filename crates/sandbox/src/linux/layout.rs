//! Where the sandbox keeps its own memory, in a range that no known program, allocator or sanitiser uses.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub use offsight_machine::native::page_size;

pub const MIB: u64 = 1 << 20;
/// No kernel has larger pages.
pub const MAX_PAGE: u64 = 64 << 10;

/// The stub's code.
pub const CODE: u64 = 0x4a00_0000_0000;
/// The allocator's state: the next free address, the start and end of this call's heap, then the free lists.
pub const HEAP_STATE: u64 = CODE + MAX_PAGE;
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
    address - address % page_size()
}

pub fn pages_in(range: Range<u64>) -> impl Iterator<Item = u64> {
    range.step_by(page_size() as usize)
}

pub fn blank_page() -> Vec<u8> {
    vec![0; page_size() as usize]
}
