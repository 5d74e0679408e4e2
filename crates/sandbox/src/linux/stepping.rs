//! Keeps a call from [`ambient`] instructions where its code has no traps for them, by looking at each step.

use iced_x86::{Decoder, DecoderOptions, Instruction};
use nix::sys::signal::Signal;
use offsight_eval::PAGE_SIZE;
use offsight_resolver::Outcome;

use super::ambient::{self, HALT, MAX_INSTRUCTION};
use super::execution::Execution;
use super::layout::page_of;
use super::tracee::Event;

impl Execution<'_> {
    /// The instruction at the pc, as it was before any trap was put there.
    pub fn original_instruction(&self) -> Instruction {
        let pc = self.state.registers.rip;
        let byte = |offset: u64| {
            let (address, mut byte) = (pc.wrapping_add(offset), [0]);
            self.read(address, &mut byte)?;
            if byte == [HALT] {
                let mut placed = self.call.placed.iter();
                match placed.find_map(|code| code.bytes.get(address.wrapping_sub(code.address) as usize)) {
                    Some(original) => byte = [*original],
                    None => _ = self.process.target().read(address, &mut byte),
                }
            }
            Some(byte[0])
        };
        let code: Vec<u8> = (0..MAX_INSTRUCTION).map_while(byte).collect();
        Decoder::with_ip(64, &code, pc, DecoderOptions::NONE).decode()
    }

    /// Compiled code comes as a block, and not through the pages of the target.
    pub fn trap_placed_code(&self) -> Outcome<()> {
        let mut traps = Vec::new();
        for code in self.call.placed {
            for (range, _) in &code.functions {
                let offset = |address: u64| address.wrapping_sub(code.address) as usize;
                let bytes = code.bytes.get(offset(range.start)..offset(range.end)).unwrap_or_default();
                traps.extend(ambient::in_function(bytes, range.start).into_iter().map(|at| (at, &[HALT][..])));
            }
        }
        self.machine.tracee.write(&traps)
    }

    /// Runs code on a resident page that no unwind table or symbol explains, such as a JIT compiler's.
    /// Returns the stop, unless it is just the end of one instruction.
    pub fn step_on_unchecked_page(&mut self, page: u64) -> Outcome<Option<Event>> {
        self.refuse_ambient()?;
        let mut code = [0; PAGE_SIZE];
        self.machine.tracee.read(&mut [(page, &mut code)])?;
        if !ambient::may_be_in(self.process, page, &code) {
            return self.machine.pages.set_runnable(&self.machine.tracee, page, true).map(|()| None);
        }
        let stop = self.step_checked_instruction(Some(page))?;
        Ok(Some(stop).filter(|stop| !matches!(stop, Event::Fault(Signal::SIGTRAP, libc::TRAP_TRACE, _))))
    }

    /// Runs one instruction that [`Execution::refuse_ambient`] has passed, even if the rest of its page may not run.
    pub fn step_checked_instruction(&mut self, faulted: Option<u64>) -> Outcome<Event> {
        let (pages, instruction) = (&self.machine.pages, self.original_instruction());
        let mut opened = vec![page_of(instruction.ip()), page_of(instruction.next_ip().wrapping_sub(1))];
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
