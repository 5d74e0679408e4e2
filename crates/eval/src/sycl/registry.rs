//! Which of a kernel's arguments the compiler dropped, from the table that a binary registers with the SYCL runtime.
//!
//! The layouts are those of `sycl_device_binaries_struct` and its parts, in DPC++'s `sycl/source/detail/compiler.hpp`.

use crate::{Process, memory};

const DESCRIPTOR: &str = ".sycl_offloading.descriptor";
/// The set of properties that has a mask for each kernel that lost an argument.
const MASKS: &str = "SYCL/kernel param opt";
const TARGETS: [&str; 2] = ["spir64", "spir64_x86_64"];
/// Later versions of an image's record have other fields.
const MAX_VERSION: u64 = 2;
const MAX_RECORDS: u64 = 1 << 16;
const MAX_ARGUMENTS: u64 = 1 << 12;

// The sizes of records, and the places of an image's fields, in words.
const IMAGE: u64 = 12;
const ENTRY: u64 = 4;
const PROPERTY_SET: u64 = 3;
const PROPERTY: u64 = 4;
const TARGET: u64 = 1;
const ENTRIES: u64 = 8;
const PROPERTY_SETS: u64 = 10;

struct Registry<'a> {
    process: &'a Process,
    /// How many more records may be looked at.
    budget: u64,
}

impl Registry<'_> {
    fn word(&self, record: u64, index: u64) -> Option<u64> {
        memory::word_at(self.process.target(), record, index).ok()
    }

    fn points_to(&self, record: u64, index: u64, text: &str) -> bool {
        let mut held = vec![0; text.len() + 1];
        let is_read = self.word(record, index).and_then(|address| self.process.read(address, &mut held)).is_some();
        is_read && held.strip_suffix(&[0]) == Some(text.as_bytes())
    }

    /// Among the records between the two pointers at `index`, the one whose word `name.0` points to `name.1`.
    /// The outer `None` is for a table that cannot be read.
    fn find(&mut self, record: u64, index: u64, size: u64, name: (u64, &str)) -> Option<Option<u64>> {
        let (start, end) = (self.word(record, index)?, self.word(record, index + 1)?);
        self.budget = self.budget.checked_sub(end.checked_sub(start)? / (8 * size))?;
        Some((start..end).step_by(8 * size as usize).find(|record| self.points_to(*record, name.0, name.1)))
    }

    fn mask(&mut self, image: u64, kernel: &str, count: usize) -> Option<Vec<bool>> {
        let property = match self.find(image, PROPERTY_SETS, PROPERTY_SET, (0, MASKS))? {
            Some(set) => self.find(set, 1, PROPERTY, (0, kernel))?,
            None => None,
        };
        let Some(property) = property else { return Some(vec![false; count]) };
        // The value is a count of bits, and then the bits.
        let value = self.word(property, 1)?;
        self.word(value, 0).filter(|bits| *bits == count as u64 && *bits <= MAX_ARGUMENTS)?;
        let mut bytes = vec![0; count.div_ceil(8)];
        self.process.read(value.checked_add(8)?, &mut bytes)?;
        Some((0..count).map(|bit| bytes[bit / 8] >> (bit % 8) & 1 != 0).collect())
    }

    /// The mask, if all of a binary's images for the CPU that have the kernel agree on it.
    fn agreed_mask(&mut self, descriptor: u64, kernel: &str, count: usize) -> Option<Vec<bool>> {
        let (images, first) = (self.word(descriptor, 0)? >> 16 & 0xffff, self.word(descriptor, 1)?);
        let mut masks = Vec::new();
        for image in (0..images).map(|index| first.wrapping_add(index * IMAGE * 8)) {
            self.word(image, 0).filter(|first| first & 0xffff <= MAX_VERSION)?;
            if TARGETS.iter().any(|target| self.points_to(image, TARGET, target))
                && self.find(image, ENTRIES, ENTRY, (1, kernel))?.is_some()
            {
                masks.push(self.mask(image, kernel, count)?);
            }
        }
        masks.dedup();
        masks.pop().filter(|_| masks.is_empty())
    }
}

/// For each of the kernel's `count` parameters, whether it is dropped.
pub(super) fn dropped_arguments(process: &Process, kernel: &str, count: usize) -> Option<Vec<bool>> {
    let mut registry = Registry { process, budget: MAX_RECORDS };
    let hosts = process.target().modules().iter().filter(|module| !module.is_device);
    hosts.enumerate().find_map(|(index, module)| {
        // Sorting the symbols of every library would take too long.
        let symbol =
            if index == 0 { module.image.symbol_named(DESCRIPTOR) } else { module.image.scan_for_symbol(DESCRIPTOR) };
        registry.agreed_mask(symbol?.address.wrapping_add(module.bias), kernel, count)
    })
}
