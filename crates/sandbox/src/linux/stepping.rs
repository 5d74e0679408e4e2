//! Keeps a call from [`ambient`] instructions where its code has no traps for them, by looking at each step.

use nix::sys::signal::Signal;
use offsight_resolver::Outcome;

use super::ambient::{self, Decoded};
use super::execution::Execution;
use super::layout::{blank_page, page_of};
use super::processor::{self, HALT, MAX_INSTRUCTION};
use super::tracee::Event;

impl Execution<'_> {
    /// The code at the pc, as it was before any trap was put there.
    pub fn original_code(&self) -> Vec<u8> {
        let unit = |offset: u64| {
            let (address, mut bytes) = (self.state.pc().wrapping_add(offset), [0; HALT.len()]);
            self.read(address, &mut bytes)?;
            if bytes == HALT {
                let mut placed = self.call.placed.iter();
                match placed
                    .find_map(|code| code.bytes.get(address.wrapping_sub(code.address) as usize..)?.first_chunk())
                {
                    Some(original) => bytes = *original,
                    None => _ = self.process.target().read(address, &mut bytes),
                }
            }
            Some(bytes)
        };
        (0..MAX_INSTRUCTION).step_by(HALT.len()).map_while(unit).flatten().collect()
    }

    pub fn original_instruction(&self) -> Option<Decoded> {
        processor::decode(&self.original_code(), self.state.pc()).next()
    }

    /// Compiled code comes as a block, and not through the pages of the target.
    pub fn trap_placed_code(&self) -> Outcome<()> {
        let mut traps = Vec::new();
        for code in self.call.placed {
            for (range, _) in &code.functions {
                let offset = |address: u64| address.wrapping_sub(code.address) as usize;
                let bytes = code.bytes.get(offset(range.start)..offset(range.end)).unwrap_or_default();
                traps.extend(ambient::in_function(bytes, range.start).into_iter().map(|at| (at, &HALT[..])));
            }
        }
        self.machine.tracee.write(&traps)
    }

    /// Runs code on a resident page that no unwind table or symbol explains, such as a JIT compiler's.
    /// Returns the stop, unless it is just the end of one instruction.
    pub fn step_on_unchecked_page(&mut self, page: u64) -> Outcome<Option<Event>> {
        self.refuse_ambient()?;
        let mut code = blank_page();
        self.machine.tracee.read(&mut [(page, &mut code)])?;
        if !ambient::may_be_in(self.process, page, &code) {
            return self.machine.pages.set_runnable(&self.machine.tracee, page, true).map(|()| None);
        }
        let stop = self.step_checked_instruction(Some(page))?;
        Ok(Some(stop).filter(|stop| !matches!(stop, Event::Fault(Signal::SIGTRAP, libc::TRAP_TRACE, _))))
    }

    /// Runs one instruction that [`Execution::refuse_ambient`] has passed, even if the rest of its page may not run.
    pub fn step_checked_instruction(&mut self, faulted: Option<u64>) -> Outcome<Event> {
        let (pages, pc) = (&self.machine.pages, self.state.pc());
        let last = self.original_instruction().map_or(pc, |instruction| instruction.end.wrapping_sub(1));
        let mut opened = vec![page_of(pc), page_of(last)];
        opened.extend(faulted);
        opened.retain(|page| pages.is_resident(*page) && !pages.is_runnable(*page));
        opened.dedup();
        self.set_runnable(&opened, true)?;
        let stop = self.resume(true);
        self.set_runnable(&opened, false)?;
        stop
    }

    fn set_runnable(&mut self, pages: &[u64], is_runnable: bool) -> Outcome<()> {
        pages.iter().try_for_each(|page| self.machine.pages.set_runnable(&self.machine.tracee, *page, is_runnable))
    }
}
