//! Sources of a program's bytes.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsight_image::Bytes;
use offsight_target::{MemoryCause, MemoryError};

pub(crate) trait Memory: Send + Sync {
    /// Fills the buffer up to the first byte that cannot be read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError>;

    /// The caller bounds `length`.
    fn bytes(&self, address: u64, length: u64) -> Option<Bytes> {
        copy(self, address, length)
    }

    /// Whether this file is known to be the one whose first byte is at the address, without reading either.
    fn has_file_at(&self, _address: u64, _file: &Bytes) -> bool {
        false
    }

    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word).ok().map(|()| u64::from_le_bytes(word))
    }
}

fn copy(memory: &(impl Memory + ?Sized), address: u64, length: u64) -> Option<Bytes> {
    let mut buffer = vec![0; usize::try_from(length).ok()?];
    memory.read(address, &mut buffer).ok().map(|()| buffer.into())
}

/// Runs of bytes at known addresses.
pub(crate) struct Pieces {
    sorted: Vec<(u64, Bytes)>,
    /// The index of the piece that was found last. Most reads go to the same one.
    recent: AtomicUsize,
    /// Why the other addresses cannot be read.
    otherwise: MemoryCause,
}

impl Pieces {
    pub fn new(mut pieces: Vec<(u64, Bytes)>, otherwise: MemoryCause) -> Pieces {
        pieces.retain(|(start, bytes)| !bytes.is_empty() && start.checked_add(bytes.len() as u64).is_some());
        pieces.sort_by_key(|(start, _)| *start);
        Pieces { sorted: pieces, recent: AtomicUsize::new(0), otherwise }
    }

    pub fn iter(&self) -> impl Iterator<Item = &(u64, Bytes)> {
        self.sorted.iter()
    }

    /// Keeps the pieces whose starts `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        self.sorted.retain(|(start, _)| keep(*start));
    }

    /// The piece that holds the address, and the address's offset in it.
    fn find(&self, address: u64) -> Option<(&Bytes, u64)> {
        let has_started = |index: usize| self.sorted.get(index).is_some_and(|(start, _)| *start <= address);
        let mut index = self.recent.load(Ordering::Relaxed);
        if !has_started(index) || has_started(index + 1) {
            index = self.sorted.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
            self.recent.store(index, Ordering::Relaxed);
        }
        let (start, bytes) = &self.sorted[index];
        (address - start < bytes.len() as u64).then_some((bytes, address - start))
    }

    /// Copies as much as one piece has, and returns how much that was.
    pub fn read_some(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let (bytes, offset) = self.find(address)?;
        let rest = &bytes[offset as usize..];
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Some(count)
    }
}

impl Memory for Pieces {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), MemoryError> {
        while !buffer.is_empty() {
            let count = self.read_some(address, buffer).ok_or(MemoryError { address, cause: self.otherwise })?;
            address += count as u64;
            buffer = &mut buffer[count..];
        }
        Ok(())
    }

    fn bytes(&self, address: u64, length: u64) -> Option<Bytes> {
        let (bytes, offset) = self.find(address)?;
        bytes.part(offset, length).or_else(|| copy(self, address, length))
    }
}

/// A set of addresses.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Ranges {
        let mut sorted: Vec<Range<u64>> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        sorted.sort_unstable_by_key(|range| range.start);
        sorted.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Ranges(sorted)
    }
}

impl Ranges {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    pub fn holding(&self, address: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|range| range.end <= address)).filter(|range| range.start <= address)
    }

    pub fn meets(&self, other: &Range<u64>) -> bool {
        let first = self.0.get(self.0.partition_point(|range| range.end <= other.start));
        first.is_some_and(|range| range.start < other.end) && !other.is_empty()
    }

    pub fn without(&self, holes: &Ranges) -> Ranges {
        let mut kept = Vec::new();
        for Range { mut start, end } in self.iter() {
            let first = holes.0.partition_point(|hole| hole.end <= start);
            for hole in holes.0[first..].iter().take_while(|hole| hole.start < end) {
                kept.push(start..hole.start);
                start = hole.end;
            }
            kept.push(start..end);
        }
        kept.into_iter().collect()
    }
}

pub(crate) fn extent(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

/// The little-endian words of some bytes.
pub(crate) fn words(data: &[u8]) -> impl Iterator<Item = u64> {
    data.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_merge_and_subtract() {
        let ranges: Ranges = [20..30, 0..5, 5..10, 22..25, 7..7].into_iter().collect();
        assert_eq!(ranges.0, [0..10, 20..30]);
        assert_eq!(ranges.without(&[2..4, 8..21, 29..99].into_iter().collect()).0, [0..2, 4..8, 21..29]);
    }
}
