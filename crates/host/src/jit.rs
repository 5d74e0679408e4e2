//! The objects that a JIT compiler lists for debuggers. SYCL kernels on the CPU device are such objects.

use std::collections::HashSet;

use offsight_image::{Elf, is_runtime_library};
use offsight_target::LoadedModule;

use crate::files::Finder;
use crate::memory::{Memory, words};

const DESCRIPTOR: &str = "__jit_debug_descriptor";
const FIRST_ENTRY_OFFSET: u64 = 16;
const MAX_OBJECTS: usize = 16_384;
const MAX_TOTAL_SIZE: u64 = 1 << 30;

/// The objects in the order of their creation, and whether all could be read.
pub(crate) fn objects(memory: &dyn Memory, modules: &[LoadedModule], finder: &Finder) -> (Vec<LoadedModule>, bool) {
    let mut walk = Walk { memory, seen: HashSet::new(), budget: MAX_TOTAL_SIZE, found: Vec::new() };
    let mut is_whole = true;
    for module in modules.iter().filter(|module| !is_runtime_library(&module.image.file_name())) {
        if let Some(descriptor) = module.image.scan_for_symbol(DESCRIPTOR) {
            is_whole &= walk.list(descriptor.address.wrapping_add(module.bias)).is_some();
        }
    }
    let module =
        |(object, number)| LoadedModule { is_device: true, ..finder.module(format!("jit-{number}").into(), object, 0) };
    (walk.found.into_iter().rev().zip(1..).map(module).collect(), is_whole)
}

struct Walk<'a> {
    memory: &'a dyn Memory,
    seen: HashSet<u64>,
    budget: u64,
    found: Vec<Elf>,
}

impl Walk<'_> {
    fn list(&mut self, descriptor: u64) -> Option<()> {
        let mut entry = self.memory.word(descriptor.checked_add(FIRST_ENTRY_OFFSET)?)?;
        while entry != 0 && self.seen.insert(entry) {
            let fields: Vec<u64> = words(&self.memory.bytes(entry, 32)?).collect();
            let [next, _previous, address, size] = fields[..] else { return None };
            self.budget = self.budget.checked_sub(size).filter(|_| self.seen.len() <= MAX_OBJECTS)?;
            // Other JIT compilers list objects in formats of their own.
            self.found.extend(Elf::parse(self.memory.bytes(address, size)?));
            entry = next;
        }
        Some(())
    }
}
