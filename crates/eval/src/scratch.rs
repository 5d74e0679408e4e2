//! Memory of the evaluator's own, for temporaries and for variables that have no address.
//!
//! Each object has an address range to itself, where no program can have memory. So saved values from
//! different runs can meet in one expression, and a stray offset never reads a neighbour.

mod shared;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use offsight_resolver::{Bits, Code, Diagnostic, Outcome};

use crate::memory::{self, PAGE};
use crate::{Page, Target, refusal};

/// Its lowest bit puts an address in the kernel's half, even where a program keeps tags in the top byte.
const TAG: u64 = 0xa78 << 52;
const OFFSET_BITS: u32 = 24;
pub(crate) const MAX_OBJECT_SIZE: u64 = (1 << OFFSET_BITS) - 1;
const MAX_OBJECTS: usize = 1 << 14;
const MAX_BYTES: usize = 64 << 20;

fn is_tagged(address: u64) -> bool {
    address >> 55 == TAG >> 55
}

/// Bits whose value is not known, and why.
#[derive(Clone)]
struct Hole {
    bits: Range<u64>,
    cause: Arc<Diagnostic>,
}

#[derive(Clone)]
pub struct Object {
    address: u64,
    bytes: Arc<Vec<u8>>,
    holes: Vec<Hole>,
    /// Where its content has been since a call could reach it.
    moved_to: Option<u64>,
    /// The variable that this stands in for. `None` for a temporary.
    pub variable: Option<String>,
}

impl Object {
    pub fn zeroed(size: u64) -> Outcome<Object> {
        if size > MAX_OBJECT_SIZE {
            return Err(refusal(
                Code::Limit,
                format!("an object of {size} bytes is too large to copy; the limit is 16 MiB"),
            ));
        }
        Ok(Object::of(vec![0; size as usize]))
    }

    pub fn of(bytes: Vec<u8>) -> Object {
        Object { address: 0, bytes: Arc::new(bytes), holes: Vec::new(), moved_to: None, variable: None }
    }

    pub fn bit_count(&self) -> u64 {
        self.bytes.len() as u64 * 8
    }

    /// Sets `count` bits from bit `to` on, as far as the object goes. `source` counts as followed by zeros.
    pub fn set_bits(&mut self, to: u64, source: &[u8], from: u64, count: u64) {
        let count = count.min(self.bit_count().saturating_sub(to));
        let byte = |bit: u64| source.get((bit / 8) as usize).copied().unwrap_or(0);
        let bytes = Arc::make_mut(&mut self.bytes);
        if (to | from | count).is_multiple_of(8) {
            for at in (0..count).step_by(8) {
                bytes[((to + at) / 8) as usize] = byte(from.saturating_add(at));
            }
            return;
        }
        for at in 0..count {
            let (from, to) = (from.saturating_add(at), to + at);
            let slot = &mut bytes[(to / 8) as usize];
            *slot = *slot & !(1 << (to % 8)) | (byte(from) >> (from % 8) & 1) << (to % 8);
        }
    }

    pub fn mark_missing(&mut self, bits: Range<u64>, cause: Arc<Diagnostic>) {
        let bits = bits.start..bits.end.min(self.bit_count());
        if !bits.is_empty() {
            self.holes.push(Hole { bits, cause });
        }
    }

    /// Whether the target holds the same bytes at this address.
    pub fn equals(&self, target: &dyn Target, address: u64) -> bool {
        let mut held = vec![0; self.bytes.len()];
        memory::read(target, address, &mut held).is_ok() && held == *self.bytes
    }

    /// Why some of its bits are not known, if that is so.
    pub fn gap(&self) -> Option<&Diagnostic> {
        self.holes.first().map(|hole| &*hole.cause)
    }

    /// Why none of these bytes is known, if that is so.
    pub fn wholly_missing(&self, address: u64, size: u64) -> Option<&Diagnostic> {
        let start = (address - self.address) * 8;
        let holding = |bit: u64| self.holes.iter().find(|hole| hole.bits.contains(&bit));
        let first = holding(start)?;
        let mut end = first.bits.end;
        while end < start.saturating_add(size.saturating_mul(8)) {
            end = holding(end)?.bits.end;
        }
        Some(&first.cause)
    }

    fn bytes_at(&self, address: u64, size: usize) -> Outcome<&[u8]> {
        let rest = self.bytes.get((address - self.address) as usize..);
        rest.and_then(|rest| rest.get(..size)).ok_or_else(|| {
            let what = self.variable.as_ref().map_or("a temporary".to_string(), |name| format!("`{name}`"));
            refusal(Code::OutOfRange, format!("this reads outside the {} bytes of {what}", self.bytes.len()))
        })
    }

    fn holes_in(&self, bits: Range<u64>) -> impl Iterator<Item = &Hole> {
        self.holes.iter().filter(move |hole| hole.bits.start < bits.end && bits.start < hole.bits.end)
    }
}

/// The target's memory together with scratch objects.
#[derive(Clone, Default)]
pub struct Scratch {
    /// Oldest first.
    objects: Vec<Arc<Object>>,
    /// The size of those that are not blocks.
    bytes: usize,
    has_blocks: bool,
    /// The target's pages that calls have written.
    written: BTreeMap<u64, Arc<Page>>,
}

impl Scratch {
    /// Gives the object an address.
    pub(crate) fn add(&mut self, mut object: Object) -> Outcome<u64> {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        if self.objects.len() >= MAX_OBJECTS
            || self.bytes + object.bytes.len() > MAX_BYTES
            || object.bytes.len() as u64 > MAX_OBJECT_SIZE
        {
            return Err(refusal(Code::Limit, "the expression needs too much memory for its temporaries"));
        }
        while object.address == 0 || self.object_at(object.address).is_some() {
            // The odd factor scatters the ranges, so that no plausible offset leads from one to another.
            let range = SERIAL.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b1);
            object.address = TAG | u64::from(range) << OFFSET_BITS;
        }
        let address = object.address;
        self.bytes += object.bytes.len();
        self.objects.push(Arc::new(object));
        Ok(address)
    }

    /// Makes another run's objects readable at their addresses.
    pub fn adopt(&mut self, other: &Scratch) {
        self.has_blocks |= other.has_blocks;
        for object in &other.objects {
            match self.index_of(object.address) {
                Some(known) if object.moved_to.is_some() => self.objects[known] = object.clone(),
                Some(_) => {}
                None => {
                    self.bytes += if object.is_block() { 0 } else { object.bytes.len() };
                    self.objects.push(object.clone());
                }
            }
        }
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        if !is_tagged(address) {
            let holds = |block: &Arc<Object>| address.wrapping_sub(block.address) < block.bytes.len() as u64;
            return self.has_blocks.then(|| self.objects.iter().rposition(holds)).flatten();
        }
        self.objects.iter().rposition(|object| object.address == address & !MAX_OBJECT_SIZE)
    }

    pub fn object_at(&self, address: u64) -> Option<&Object> {
        self.index_of(address).map(|index| &*self.objects[index])
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    /// Frees the objects after the first `count` that the roots do not lead to. Any word may be a pointer.
    pub fn release(&mut self, count: usize, roots: impl IntoIterator<Item = u64>) {
        if self.objects.len() <= count {
            return;
        }
        let mut is_kept: Vec<bool> = (0..self.objects.len()).map(|index| index < count).collect();
        let mut pending: Vec<usize> = roots.into_iter().filter_map(|root| self.index_of(root)).collect();
        if self.objects[count..].iter().any(|object| object.is_block()) {
            // A call may have stored a pointer to its block anywhere.
            let written =
                self.written.values().flat_map(|page| page.as_chunks().0).map(|word| u64::from_le_bytes(*word));
            let older = self.objects[..count].iter().flat_map(|object| object.words());
            pending.extend(written.chain(older).filter_map(|word| self.index_of(word)));
        }
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_kept[index], true) {
                let reached = self.objects[index].words().filter_map(|word| self.index_of(word));
                pending.extend(reached.filter(|index| !is_kept[*index]));
            }
        }
        let mut is_kept = is_kept.into_iter();
        self.objects.retain(|_| is_kept.next() == Some(true));
        self.bytes = self.objects.iter().filter(|object| !object.is_block()).map(|object| object.bytes.len()).sum();
    }

    pub fn read(&self, target: &dyn Target, address: u64, buffer: &mut [u8]) -> Outcome<()> {
        self.read_needing(target, address, 0..buffer.len() as u64 * 8, buffer)
    }

    /// Fills the buffer, of which only the bits `needed` have to be known.
    fn read_needing(&self, target: &dyn Target, address: u64, needed: Range<u64>, buffer: &mut [u8]) -> Outcome<()> {
        let address = self.forward(address);
        let Some(object) = self.object_at(address) else {
            if address < PAGE && !buffer.is_empty() {
                return Err(refusal(
                    Code::NullDereference,
                    format!("this reads through a null pointer, at {address:#x}"),
                ));
            }
            return memory::read(target, address, buffer).map(|()| self.overlay(target, address, buffer));
        };
        buffer.copy_from_slice(object.bytes_at(address, buffer.len())?);
        let start = (address - object.address) * 8;
        match object.holes_in(start + needed.start..start + needed.end).next() {
            Some(hole) => Err(Box::new((*hole.cause).clone())),
            None => Ok(()),
        }
    }

    /// Up to 128 bits, extended with zeros.
    pub fn read_bits(&self, target: &dyn Target, address: u64, bits: Bits) -> Outcome<u128> {
        let (shift, width) = (u32::from(bits.shift % 8), u32::from(bits.width.clamp(1, 128)));
        let mut bytes = [0; 17];
        let size = (shift + width).div_ceil(8) as usize;
        let address = address.wrapping_add((bits.shift / 8).into());
        self.read_needing(target, address, shift.into()..(shift + width).into(), &mut bytes[..size])?;
        let [low @ .., top] = bytes;
        let value = u128::from_le_bytes(low) >> shift | u128::from(top).unbounded_shl(128 - shift);
        Ok(value & u128::MAX >> (128 - width))
    }

    /// Copies bytes into an object. What is missing in the source stays missing in the copy.
    pub(crate) fn copy(
        &self,
        target: &dyn Target,
        address: u64,
        size: u64,
        into: &mut Object,
        offset: u64,
    ) -> Outcome<()> {
        let address = self.forward(address);
        let place =
            Arc::make_mut(&mut into.bytes).get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size as usize));
        let place = place.ok_or_else(|| refusal(Code::Corrupt, "the debug info places a member outside its object"))?;
        let Some(source) = self.object_at(address) else { return self.read(target, address, place) };
        place.copy_from_slice(source.bytes_at(address, place.len())?);
        let start = (address - source.address) * 8;
        let moved = |bit: u64| bit.clamp(start, start + size * 8) - start + offset * 8;
        for hole in source.holes_in(start..start + size * 8) {
            into.mark_missing(moved(hole.bits.start)..moved(hole.bits.end), hole.cause.clone());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mock::Mock;

    fn bits(shift: u8, width: u8) -> Bits {
        Bits { shift, width }
    }

    #[test]
    fn a_bit_field_reads_only_the_bytes_that_hold_it() {
        let target = Mock::with_memory(0x5000, &[0b1100_0000, 0b0000_0101]);
        assert_eq!(Scratch::default().read_bits(&target, 0x5000, bits(6, 5)).unwrap(), 0b10111);
        assert_eq!(Scratch::default().read_bits(&target, 0x5000, bits(6, 11)).unwrap_err().code, Code::Unreadable);
        assert_eq!(Scratch::default().read_bits(&target, 8, bits(0, 8)).unwrap_err().code, Code::NullDereference);
    }

    #[test]
    fn missing_bits_stay_missing_in_a_copy_and_spare_their_neighbours() {
        let (target, mut scratch) = (Mock::default(), Scratch::default());
        let mut object = Object::of(vec![1, 0xff, 3]);
        object.mark_missing(12..16, refusal(Code::OptimisedOut, "gone").into());
        let original = scratch.add(object).unwrap();
        let mut copy = Object::zeroed(6).unwrap();
        scratch.copy(&target, original + 1, 2, &mut copy, 4).unwrap();
        let copy = scratch.add(copy).unwrap();
        assert_eq!(scratch.read_bits(&target, copy + 4, bits(0, 4)).unwrap(), 15);
        assert_eq!(scratch.read_bits(&target, copy + 4, bits(0, 5)).unwrap_err().code, Code::OptimisedOut);
        assert_eq!(scratch.read_bits(&target, copy + 5, bits(0, 8)).unwrap(), 3);
    }

    #[test]
    fn a_read_past_an_object_does_not_reach_the_next() {
        let mut scratch = Scratch::default();
        let first = scratch.add(Object::of(vec![1; 8])).unwrap();
        scratch.add(Object::of(vec![2; 8])).unwrap();
        assert_eq!(scratch.read_bits(&Mock::default(), first + 8, bits(0, 8)).unwrap_err().code, Code::OutOfRange);
    }

    #[test]
    fn releasing_keeps_what_the_roots_point_to() {
        let mut scratch = Scratch::default();
        let text = scratch.add(Object::of(b"text".to_vec())).unwrap();
        let garbage = scratch.add(Object::of(vec![0; 8])).unwrap();
        let view = scratch.add(Object::of((text + 2).to_le_bytes().to_vec())).unwrap();
        scratch.release(0, [view]);
        assert_eq!([text, garbage, view].map(|address| scratch.object_at(address).is_some()), [true, false, true]);
    }

    #[test]
    fn scratch_memory_is_bounded() {
        let mut scratch = Scratch::default();
        assert!(Object::zeroed(1 << 60).is_err());
        let refused = (0..5).find_map(|_| scratch.add(Object::zeroed(MAX_OBJECT_SIZE).unwrap()).err());
        assert_eq!(refused.unwrap().code, Code::Limit);
    }
}
