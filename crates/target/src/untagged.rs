//! A target whose pointers may have a tag in their top byte, which its processor ignores.

use std::path::Path;
use std::sync::Arc;

use offsight_machine::{Machine, Registers, SignalInfo};

use crate::{LoadedModule, MemoryError, RecordedFrame, Target, Thread, ThreadGroup};

struct Untagged {
    inner: Arc<dyn Target>,
    machine: &'static Machine,
}

/// The same target, which reads through a pointer as its processor would.
pub fn ignoring_tags(inner: Arc<dyn Target>) -> Arc<dyn Target> {
    let machine = inner.machine();
    if machine.ignores_top_byte && inner.gpu().is_none() { Arc::new(Untagged { inner, machine }) } else { inner }
}

impl Target for Untagged {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let plain = self.machine.untagged(address);
        let tagged = |error: MemoryError| MemoryError { address: error.address.wrapping_add(address - plain), ..error };
        self.inner.read(plain, buffer).map_err(tagged)
    }

    fn mapped_file(&self, address: u64) -> Option<&Path> {
        self.inner.mapped_file(self.machine.untagged(address))
    }

    fn machine(&self) -> &'static Machine {
        self.machine
    }

    fn modules(&self) -> &[LoadedModule] {
        self.inner.modules()
    }

    fn threads(&self) -> &[Thread] {
        self.inner.threads()
    }

    fn registers(&self, thread: usize) -> Option<Registers> {
        self.inner.registers(thread)
    }

    fn signal_info(&self) -> Option<SignalInfo> {
        self.inner.signal_info()
    }

    fn recorded_stack(&self, thread: usize) -> Option<&[RecordedFrame]> {
        self.inner.recorded_stack(thread)
    }

    fn recorded_fact(&self, name: &str) -> Option<u64> {
        self.inner.recorded_fact(name)
    }

    fn stop_together(&self) -> ThreadGroup {
        self.inner.stop_together()
    }

    fn step_together(&self) -> ThreadGroup {
        self.inner.step_together()
    }
}
