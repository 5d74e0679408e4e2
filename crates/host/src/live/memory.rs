//! The memory of a process that this one traces.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{PoisonError, RwLock};

use offsight_target::{MemoryCause, MemoryError};

/// It lasts until the process calls `exec`, and reads as it would without the tracer's patches.
pub struct ProcessMemory {
    file: File,
    /// The bytes that patches have replaced.
    hidden: RwLock<BTreeMap<u64, u8>>,
}

impl ProcessMemory {
    /// For a tracer that sets breakpoints.
    pub fn open(thread: u32) -> io::Result<ProcessMemory> {
        ProcessMemory::open_for(thread, true)
    }

    pub(super) fn open_for(thread: u32, writes: bool) -> io::Result<ProcessMemory> {
        let file = File::options().read(true).write(writes).open(format!("/proc/{thread}/mem"))?;
        Ok(ProcessMemory { file, hidden: RwLock::default() })
    }

    /// Fills the buffer up to the first byte that cannot be read.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let outcome = self.read_patched(address, buffer);
        let end = outcome.map_or_else(|error| error.address, |()| address + buffer.len() as u64);
        for (at, byte) in self.hidden.read().unwrap_or_else(PoisonError::into_inner).range(address..end) {
            buffer[(at - address) as usize] = *byte;
        }
        outcome
    }

    fn read_patched(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), MemoryError> {
        while !buffer.is_empty() {
            let count = self.file.read_at(buffer, address).ok();
            // A bad address is an error. Only a process whose memory is gone gives no bytes.
            if count == Some(0) {
                return Err(MemoryError { address, cause: MemoryCause::Ended });
            }
            let next = count.and_then(|count| Some((count, address.checked_add(count as u64)?)));
            let (count, next) = next.ok_or(MemoryError { address, cause: MemoryCause::Unmapped })?;
            (address, buffer) = (next, &mut buffer[count..]);
        }
        Ok(())
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word).ok().map(|()| u64::from_le_bytes(word))
    }

    /// Code can be written too.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, address)
    }

    /// Writes bytes, which go on reading as the start of `original`.
    pub fn patch(&self, address: u64, original: &[u8], bytes: &[u8]) -> io::Result<()> {
        let replaced = (address..).zip(original.iter().copied()).take(bytes.len());
        self.hidden.write().unwrap_or_else(PoisonError::into_inner).extend(replaced);
        self.write(address, bytes).inspect_err(|_| self.reveal(address, bytes.len()))
    }

    /// Has patched bytes read as they are.
    pub fn reveal(&self, address: u64, count: usize) {
        let mut hidden = self.hidden.write().unwrap_or_else(PoisonError::into_inner);
        (address..).take(count).for_each(|at| _ = hidden.remove(&at));
    }
}
