//! Pages of which the target has only some bytes, as in a snapshot or at the end of a GPU's allocation.
//!
//! Such a page is mapped for one instruction at a time, after a check that the instruction stays within them.

use std::ops::Range;
use std::sync::Arc;

use nix::sys::signal::Signal;
use offsight_eval::{Page, Process};
use offsight_resolver::Outcome;

use super::execution::Execution;
use super::layout::{blank_page, page_of, page_size, pages_in};
use super::tracee::Event;

/// The bytes that the target has. The others are zero, and no instruction may touch them.
fn known_bytes(process: &Process, page: u64) -> Arc<Page> {
    let (mut bytes, mut at) = (blank_page(), 0);
    while at < bytes.len() {
        let Err(missing) = process.target().read(page + at as u64, &mut bytes[at..]) else { break };
        let end = (missing.address.saturating_sub(page) as usize).clamp(at, bytes.len());
        if end > at && process.target().read(page + at as u64, &mut bytes[at..end]).is_ok() {
            at = end;
        } else {
            // A debugger may not say which byte it lacks.
            let _ = process.target().read(page + at as u64, &mut bytes[at..=at]);
            at += 1;
        }
    }
    bytes.into()
}

impl Execution<'_> {
    /// The memory that the next instruction occupies and uses.
    fn accesses(&self) -> Option<Vec<Range<u64>>> {
        let (instruction, mut ranges) = (self.original_instruction()?, self.state.accesses(&self.original_code())?);
        ranges.insert(0, instruction.address..instruction.end);
        Some(ranges)
    }

    /// Runs the instruction that faulted at an address. Returns the stop, unless it is just the end of that instruction.
    pub fn step_on_partial_pages(&mut self, address: u64) -> Outcome<Option<Event>> {
        self.refuse_ambient()?;
        let process = self.process;
        let accesses = self.accesses().filter(|ranges| ranges.iter().any(|range| range.contains(&address)));
        let mut open = Vec::new();
        for range in accesses.ok_or_else(|| self.lacks_memory(address))? {
            for page in pages_in(page_of(range.start)..range.end) {
                if !self.machine.pages.is_vacant(page) || self.machine.is_in_heap(page) || self.stack.contains(&page) {
                    continue;
                }
                let part = range.start.max(page)..range.end.min(page + page_size());
                if let Err(missing) = process.target().read(part.start, &mut vec![0; (part.end - part.start) as usize])
                {
                    return Err(self.lacks_memory(missing.address));
                }
                if !self.machine.pages.fetch(&self.machine.tracee, process, page)? && !open.contains(&page) {
                    self.machine.pages.partial.entry(page).or_insert_with(|| known_bytes(process, page));
                    open.push(page);
                }
            }
        }
        if !open.contains(&page_of(address)) {
            return Err(self.lacks_memory(address));
        }
        let stop = self.with_open(&open);
        open.iter().try_for_each(|page| self.machine.tracee.unmap(*page..page + page_size()))?;
        Ok(Some(stop?).filter(|stop| !matches!(stop, Event::Fault(Signal::SIGTRAP, libc::TRAP_TRACE, _))))
    }

    fn with_open(&mut self, pages: &[u64]) -> Outcome<Event> {
        let mut before = Vec::new();
        for &page in pages {
            let bytes = self.written.get(&page).unwrap_or(&self.machine.pages.partial[&page]).clone();
            self.machine.tracee.map(page..page + page_size())?;
            self.machine.tracee.write(&[(page, &bytes[..])])?;
            before.push((page, bytes));
        }
        let stop = self.step_checked_instruction(None)?;
        for (page, bytes) in before {
            let mut after = blank_page();
            self.machine.tracee.read(&mut [(page, &mut after)])?;
            if after != *bytes {
                self.written.insert(page, after.into());
            }
        }
        Ok(stop)
    }
}
