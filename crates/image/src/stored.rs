//! One file of the cache: its data, then a checksum for each block of the data.
//!
//! A block is checked the first time that it is read. Its checksum also covers the file's identity and length and the
//! block's place, so a block that is missing, half written, damaged or another file's reads as absent.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Bytes;

pub(crate) const BLOCK: usize = 32 << 10;
const SUM: usize = size_of::<u32>();

/// What the checksums of one file depend on, besides its data.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub identity: u32,
    pub length: usize,
}

impl Layout {
    pub fn file_size(self) -> u64 {
        (self.length + self.length.div_ceil(BLOCK) * SUM) as u64
    }

    /// Never 0, which a block has until it is written.
    fn sum(self, index: usize, block: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.identity);
        hasher.update(bytemuck::bytes_of(&[self.length as u64, index as u64]));
        hasher.update(block);
        hasher.finalize().max(1)
    }

    /// Writes whole blocks. Any process may do so at any time, since all would write the same bytes.
    pub fn write(self, file: &File, offset: usize, data: &[u8]) -> io::Result<()> {
        let first = offset / BLOCK;
        let sums = data.chunks(BLOCK).zip(first..).flat_map(|(block, index)| self.sum(index, block).to_le_bytes());
        let sums: Vec<u8> = sums.collect();
        file.write_all_at(data, offset as u64)?;
        file.write_all_at(&sums, (self.length + first * SUM) as u64)
    }
}

pub(crate) struct Stored {
    layout: Layout,
    data: Bytes,
    sums: Vec<u32>,
    is_checked: Vec<AtomicBool>,
}

impl Stored {
    pub fn open(file: &File, identity: u32) -> Option<Stored> {
        let whole = Bytes::map_file(file).ok()?;
        let blocks = whole.len().div_ceil(BLOCK + SUM);
        let layout = Layout { identity, length: whole.len().checked_sub(blocks * SUM)? };
        if blocks == 0 || layout.length == 0 || layout.file_size() != whole.len() as u64 {
            return None;
        }
        // Read, not mapped: touching a hole of a mapped file on a full tmpfs raises a signal.
        let mut sums = vec![0; blocks];
        file.read_exact_at(bytemuck::cast_slice_mut(&mut sums), layout.length as u64).ok()?;
        let is_checked = sums.iter().map(|_| AtomicBool::new(false)).collect();
        Some(Stored { layout, data: whole.part(0, layout.length as u64)?, sums, is_checked })
    }

    /// Data that this process made, and so needs no check.
    pub fn trusted(data: Bytes) -> Stored {
        Stored { layout: Layout { identity: 0, length: data.len() }, data, sums: Vec::new(), is_checked: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.layout.length
    }

    fn is_sound(&self, index: usize) -> bool {
        let Some(is_checked) = self.is_checked.get(index) else { return true };
        if !is_checked.load(Ordering::Relaxed) {
            let block = &self.data[index * BLOCK..self.len().min((index + 1) * BLOCK)];
            let sum = u32::from_le(self.sums[index]);
            if sum == 0 || sum != self.layout.sum(index, block) {
                return false;
            }
            is_checked.store(true, Ordering::Relaxed);
        }
        true
    }

    /// The data up to the end of `range`, if all of `range` is sound. The rule of [`Bytes::unbound`] applies.
    pub fn through(&self, range: Range<usize>) -> Option<&'static [u8]> {
        let data = self.data.unbound().get(..range.end)?;
        (range.start / BLOCK..range.end.div_ceil(BLOCK)).all(|index| self.is_sound(index)).then_some(data)
    }

    pub fn get(&self, range: Range<usize>) -> Option<&[u8]> {
        self.through(range.clone())?.get(range)
    }

    pub fn whole(self) -> Option<Bytes> {
        self.through(0..self.len())?;
        Some(self.data)
    }
}
