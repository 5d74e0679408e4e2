//! Pages of which the target has only some bytes, as in a snapshot or at the end of a GPU's allocation.
//!
//! Such a page is mapped for one instruction at a time, after a check that the instruction stays within them.

use std::ops::Range;
use std::sync::Arc;

use iced_x86::{InstructionInfoFactory, OpAccess, Register};
use libc::user_regs_struct as Registers;
use nix::sys::signal::Signal;
use offsight_eval::{PAGE_SIZE, Page, Process};
use offsight_resolver::Outcome;

use super::execution::Execution;
use super::layout::{PAGE, page_of};
use super::tracee::Event;

/// The bytes that the target has. The others are zero, and no instruction may touch them.
fn known_bytes(process: &Process, page: u64) -> Arc<Page> {
    let (mut bytes, mut at) = ([0; PAGE_SIZE], 0);
    while at < PAGE_SIZE {
        let Err(missing) = process.target().read(page + at as u64, &mut bytes[at..]) else { break };
        let end = (missing.address.saturating_sub(page) as usize).clamp(at, PAGE_SIZE);
        if end > at && process.target().read(page + at as u64, &mut bytes[at..end]).is_ok() {
            at = end;
        } else {
            // A debugger may not say which byte it lacks.
            let _ = process.target().read(page + at as u64, &mut bytes[at..=at]);
            at += 1;
        }
    }
    Arc::new(bytes)
}

fn content(r: &Registers, register: Register) -> Option<u64> {
    let general =
        [r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15];
    match register {
        Register::FS => Some(r.fs_base),
        Register::GS => Some(r.gs_base),
        _ if register.is_segment_register() => Some(0),
        _ if register.is_gpr64() => Some(general[register.number()]),
        _ => None,
    }
}

impl Execution<'_> {
    /// The memory that the next instruction occupies and uses.
    fn accesses(&self) -> Option<Vec<Range<u64>>> {
        let registers = &self.state.registers;
        let instruction = self.original_instruction();
        let mut ranges = Vec::new();
        ranges.push(registers.rip..registers.rip.checked_add(instruction.len() as u64)?);
        for used in InstructionInfoFactory::new()
            .info(&instruction)
            .used_memory()
            .iter()
            .filter(|used| used.access() != OpAccess::NoMemAccess)
        {
            let start = used.virtual_address(0, |register, _, _| content(registers, register))?;
            // A repeated instruction takes one element in each step.
            let size =
                if instruction.is_string_instruction() { instruction.memory_size() } else { used.memory_size() }.size();
            ranges.push(start..start.checked_add(Some(size as u64).filter(|size| *size > 0)?)?);
        }
        (!instruction.is_invalid()).then_some(ranges)
    }

    /// Runs the instruction that faulted at an address. Returns the stop, unless it is just the end of that instruction.
    pub fn step_on_partial_pages(&mut self, address: u64) -> Outcome<Option<Event>> {
        self.refuse_ambient()?;
        let process = self.process;
        let accesses = self.accesses().filter(|ranges| ranges.iter().any(|range| range.contains(&address)));
        let mut open = Vec::new();
        for range in accesses.ok_or_else(|| self.lacks_memory(address))? {
            for page in (page_of(range.start)..range.end).step_by(PAGE_SIZE) {
                if !self.machine.pages.is_vacant(page) || self.machine.is_in_heap(page) || self.stack.contains(&page) {
                    continue;
                }
                let part = range.start.max(page)..range.end.min(page + PAGE);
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
        open.iter().try_for_each(|page| self.machine.tracee.unmap(*page..page + PAGE))?;
        Ok(Some(stop?).filter(|stop| !matches!(stop, Event::Fault(Signal::SIGTRAP, libc::TRAP_TRACE, _))))
    }

    fn with_open(&mut self, pages: &[u64]) -> Outcome<Event> {
        let mut before = Vec::new();
        for &page in pages {
            let bytes = self.written.get(&page).unwrap_or(&self.machine.pages.partial[&page]).clone();
            self.machine.tracee.map(page..page + PAGE)?;
            self.machine.tracee.write(&[(page, &bytes[..])])?;
            before.push((page, bytes));
        }
        let stop = self.step_checked_instruction(None)?;
        for (page, bytes) in before {
            let mut after = [0; PAGE_SIZE];
            self.machine.tracee.read(&mut [(page, &mut after)])?;
            if after != *bytes {
                self.written.insert(page, Arc::new(after));
            }
        }
        Ok(stop)
    }
}
