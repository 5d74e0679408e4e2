//! The program as one thread's hit shows it, while the others run.

use std::sync::{Arc, Mutex, PoisonError};

use offsight_host::live::ProcessMemory;
use offsight_target::{LoadedModule, MemoryError, Target, Thread};

/// A read costs the same up to this size, and a condition's next read is seldom far from its last.
const BLOCK: usize = 512;
const MAX_BLOCKS: usize = 64;

/// An expression that reads a variable twice gets one value, although other threads may write to it.
pub(crate) struct Hit {
    memory: Arc<ProcessMemory>,
    modules: Arc<[LoadedModule]>,
    thread: [Thread; 1],
    blocks: Mutex<Vec<(u64, [u8; BLOCK])>>,
}

impl Hit {
    pub fn new(memory: Arc<ProcessMemory>, modules: Arc<[LoadedModule]>, thread: Thread) -> Hit {
        Hit { memory, modules, thread: [thread], blocks: Mutex::new(Vec::with_capacity(4)) }
    }
}

impl Target for Hit {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), MemoryError> {
        let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        while (1..=BLOCK).contains(&buffer.len()) {
            let offset = address as usize % BLOCK;
            let start = address - offset as u64;
            let index = blocks.iter().position(|(known, _)| *known == start).unwrap_or(blocks.len());
            if index == MAX_BLOCKS {
                break;
            } else if index == blocks.len() {
                let mut bytes = [0; BLOCK];
                self.memory.read(start, &mut bytes).map_err(|error| MemoryError { address, ..error })?;
                blocks.push((start, bytes));
            }
            let (part, rest) = buffer.split_at_mut(buffer.len().min(BLOCK - offset));
            part.copy_from_slice(&blocks[index].1[offset..][..part.len()]);
            (address, buffer) = (address + part.len() as u64, rest);
        }
        self.memory.read(address, buffer)
    }

    fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    fn threads(&self) -> &[Thread] {
        &self.thread
    }
}
