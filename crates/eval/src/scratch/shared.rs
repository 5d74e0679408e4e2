//! The part of scratch memory that calls see and write.
//!
//! No code can use a scratch object's own address. So an object that a call can reach moves into a **block**:
//! an object at an ordinary address, which also holds the call's result and what it allocates. Pointers that
//! the callee gets are rewritten, and those that the evaluator still holds are forwarded when they are used.

use std::sync::Arc;

use offsight_resolver::{Code, Outcome};

use super::{Object, Scratch, is_tagged};
use crate::{CallBlock, Changes, Target, refusal};

/// Suits every type short of an over-aligned one.
const ALIGNMENT: usize = 64;
/// For all the blocks of one expression together.
const MAX_BLOCK_BYTES: usize = 512 << 20;

impl Object {
    pub fn is_block(&self) -> bool {
        !is_tagged(self.address)
    }

    /// Every word that may be a pointer. Compiled code aligns them, and a packed temporary may not.
    pub(super) fn words(&self) -> impl Iterator<Item = u64> {
        let stride = if self.is_block() && self.bytes.len() > 1 << 20 { 8 } else { 1 };
        self.bytes.array_windows().step_by(stride).map(|word| u64::from_le_bytes(*word)).chain(self.moved_to)
    }
}

impl Scratch {
    /// Where the content of an address is now.
    pub fn forward(&self, address: u64) -> u64 {
        let object = (self.has_blocks && is_tagged(address)).then(|| self.object_at(address)).flatten();
        object.and_then(|object| Some(object.moved_to? + (address - object.address))).unwrap_or(address)
    }

    /// Rewrites the pointers to objects that have moved. No other word looks like one: 40 of its bits must match.
    pub fn forward_words(&self, bytes: &mut [u8]) {
        for at in 0..bytes.len() {
            if let Some(word) = bytes[at..].first_chunk_mut() {
                *word = self.forward(u64::from_le_bytes(*word)).to_le_bytes();
            }
        }
    }

    /// The objects that these bytes lead to, and that are in no block yet.
    pub fn unshared_from(&self, roots: &[Vec<u8>]) -> Vec<u64> {
        let words = roots.iter().flat_map(|bytes| bytes.array_windows().map(|word| u64::from_le_bytes(*word)));
        let (mut pending, mut found): (Vec<u64>, _) = (words.collect(), Vec::new());
        while let Some(word) = pending.pop() {
            if let Some(object) = self.object_at(word).filter(|object| !object.is_block() && object.moved_to.is_none())
                && !found.contains(&object.address)
            {
                found.push(object.address);
                pending.extend(object.words().filter(|word| is_tagged(*word)));
            }
        }
        found
    }

    /// Moves objects into a new block, after `room` bytes for a result. Returns all that a call is to see.
    pub fn share(&mut self, objects: &[u64], address: u64, room: u64) -> Changes {
        let mut bytes = vec![0; room as usize];
        for object in self.objects.iter_mut().filter(|object| objects.contains(&object.address)) {
            bytes.resize((bytes.len() + 1).next_multiple_of(ALIGNMENT), 0);
            Arc::make_mut(object).moved_to = Some(address + bytes.len() as u64);
            bytes.extend(object.bytes.iter());
        }
        self.has_blocks = true;
        self.forward_words(&mut bytes[room as usize..]);
        // A pointer to the end of the last object must still be inside the block.
        bytes.resize(bytes.len() + usize::from(!bytes.is_empty()), 0);
        let older = self.objects.iter().filter(|object| object.is_block());
        let older = older.map(|block| CallBlock { address: block.address, bytes: block.bytes.clone() });
        Changes {
            pages: self.written.clone(),
            blocks: older.chain([CallBlock { address, bytes: Arc::new(bytes) }]).collect(),
        }
    }

    /// Takes over what a call has left.
    pub fn apply(&mut self, Changes { pages, blocks }: Changes) -> Outcome<()> {
        self.written = pages;
        blocks
            .into_iter()
            .filter(|block| !block.bytes.is_empty())
            .try_for_each(|block| self.place(block.address, block.bytes))
    }

    /// Adds or replaces a block.
    pub fn place(&mut self, address: u64, bytes: Arc<Vec<u8>>) -> Outcome<()> {
        self.has_blocks = true;
        match self.objects.iter_mut().find(|object| object.address == address) {
            Some(known) if Arc::ptr_eq(&known.bytes, &bytes) => return Ok(()),
            Some(known) => Arc::make_mut(known).bytes = bytes,
            None => self.objects.push(Arc::new(Object { address, bytes, ..Object::of(Vec::new()) })),
        }
        let total: usize = self.objects.iter().map(|object| object.bytes.len()).sum();
        if total > MAX_BLOCK_BYTES || self.objects.len() > super::MAX_OBJECTS {
            return Err(refusal(Code::CallLimit, "the calls of this expression allocate too much memory together"));
        }
        Ok(())
    }

    /// Puts what calls have written over bytes that were read from the target.
    pub(super) fn overlay(&self, target: &dyn Target, address: u64, buffer: &mut [u8]) {
        let Some(size) = self.page_size() else { return };
        let address = target.machine().untagged(address);
        let end = address.saturating_add(buffer.len() as u64);
        for (&start, page) in self.written.range(address - address % size..end) {
            let (from, to) = (start.max(address), (start + size).min(end));
            buffer[(from - address) as usize..(to - address) as usize]
                .copy_from_slice(&page[(from - start) as usize..(to - start) as usize]);
        }
    }

    /// `None` if no page was written.
    fn page_size(&self) -> Option<u64> {
        self.written.first_key_value().map(|(_, page)| page.len() as u64)
    }

    /// The bytes of an object, with zeros where some are missing.
    pub fn read_with_gaps(&self, target: &dyn Target, address: u64, size: u64) -> Outcome<Vec<u8>> {
        let mut copy = Object::zeroed(size)?;
        self.copy(target, address, size, &mut copy, 0)?;
        Ok(Arc::unwrap_or_clone(copy.bytes))
    }

    pub fn has_writes(&self) -> bool {
        !self.written.is_empty()
    }

    pub fn without_writes(&self) -> Scratch {
        Scratch { objects: self.objects.clone(), written: Default::default(), ..*self }
    }

    /// Whether the root or an object points at or just before a byte of the target's that the other has changed.
    pub fn points_to_writes(&self, root: u64, other: &Scratch, target: &dyn Target) -> bool {
        const NEAR: u64 = 64;
        let Some(page_size) = other.page_size() else { return false };
        let is_changed = |address: u64| {
            let size = NEAR.min(page_size - address % page_size) as usize;
            let mut original = [0; NEAR as usize];
            other.written.get(&(address - address % page_size)).is_some_and(|page| {
                target.read(address, &mut original[..size]).is_ok()
                    && original[..size] != page[(address % page_size) as usize..][..size]
            })
        };
        self.objects.iter().flat_map(|object| object.words()).chain([root]).any(is_changed)
    }

    /// Whether the other has one of these objects, with another content.
    pub fn conflicts_with(&self, other: &Scratch) -> bool {
        fn content<'a>(scratch: &'a Scratch, object: &Object) -> Option<&'a [u8]> {
            let address = scratch.forward(object.address);
            scratch.object_at(address)?.bytes_at(address, object.bytes.len()).ok()
        }
        (self.has_blocks || other.has_blocks)
            && other.objects.iter().any(|object| {
                self.object_at(object.address).is_some() && content(self, object) != content(other, object)
            })
    }
}
