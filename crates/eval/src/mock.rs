//! A target for tests: one run of bytes, and nothing else.

use offsight_target::Thread;

use crate::{LoadedModule, MemoryCause, MemoryError, Target};

#[derive(Default)]
pub(crate) struct Mock {
    start: u64,
    bytes: Vec<u8>,
    pub threads: Vec<Thread>,
}

impl Mock {
    pub fn with_memory(start: u64, bytes: &[u8]) -> Mock {
        Mock { start, bytes: bytes.to_vec(), threads: Vec::new() }
    }

    pub fn with_words(start: u64, words: &[u64]) -> Mock {
        Mock::with_memory(start, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }
}

impl Target for Mock {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let held =
            address.checked_sub(self.start).and_then(|offset| self.bytes.get(offset as usize..)?.get(..buffer.len()));
        buffer.copy_from_slice(held.ok_or(MemoryError { address, cause: MemoryCause::Unmapped })?);
        Ok(())
    }

    fn modules(&self) -> &[LoadedModule] {
        &[]
    }

    fn threads(&self) -> &[Thread] {
        &self.threads
    }
}
