//! Runs one call to its end, and serves the faults and traps on the way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use offsight_eval::{MachineCall, MachineResult, Page, Process};
use offsight_machine::native::TRAP_ADVANCE;
use offsight_resolver::{Code, Outcome};

use super::hooks::Hook;
use super::layout::{MIB, NO_THREAD, STACK, STACK_SIZE, page_of, page_size};
use super::process::ScratchProcess;
use super::processor::{self, MAX_INSTRUCTION, State};
use super::tracee::Event;
use super::{pages, stub};

/// The processor time of one call. Waiting for the target's memory does not count, so there is a second limit.
const MAX_PROCESSOR_TIME: Duration = Duration::from_secs(2);
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_RESIDENT: u64 = 1024 * MIB;
const MAX_WRITTEN: u64 = 128 * MIB;
/// In pages.
const STACK_GROWTH: u64 = 4;
/// A fault that the kernel gives no address for.
const SI_KERNEL: i32 = 0x80;

pub struct Execution<'a> {
    pub machine: &'a mut ScratchProcess,
    pub process: &'a Process,
    pub call: &'a MachineCall<'a>,
    pub written: &'a mut BTreeMap<u64, Arc<Page>>,
    pub stack: Range<u64>,
    /// How far down the stack is mapped.
    stack_floor: u64,
    /// Where the call's allocations start.
    pub heap: u64,
    pub state: State,
    /// The call has failed, and the program's runtime is being asked why.
    pub is_explaining: bool,
    started: (Instant, Duration),
}

impl<'a> Execution<'a> {
    pub fn new(
        machine: &'a mut ScratchProcess,
        process: &'a Process,
        call: &'a MachineCall<'a>,
        written: &'a mut BTreeMap<u64, Arc<Page>>,
        stack: u64,
        heap: u64,
    ) -> Execution<'a> {
        let (state, started) = (machine.blank.clone(), (Instant::now(), machine.tracee.processor_time()));
        let stack_floor = if stack == STACK.start { stack } else { stack + STACK_SIZE };
        let stack = stack..stack + STACK_SIZE;
        Execution { machine, process, call, written, stack, stack_floor, heap, state, is_explaining: false, started }
    }

    pub fn used_stack(&self) -> Range<u64> {
        self.stack_floor..self.stack.end
    }

    pub fn run(&mut self) -> Outcome<MachineResult> {
        let call = self.call;
        let thread_pointer = call.thread_pointer.filter(|base| (1..processor::top()).contains(base));
        self.state.prepare(call, thread_pointer.unwrap_or(NO_THREAD));
        self.trap_placed_code()?;
        self.enter(call.function, call.integers, &call.stack, self.stack.end - 64)?;
        Ok(self.state.result())
    }

    /// Runs a function until it returns, with its stack below `top`.
    pub fn enter(&mut self, function: u64, integers: [u64; 9], on_stack: &[u8], top: u64) -> Outcome<()> {
        let arguments = page_of(top.saturating_sub(on_stack.len() as u64)).max(self.stack.start + page_size());
        self.grow_stack(arguments - 8)?;
        self.machine.tracee.write(&[(arguments - 8, &stub::RETURN.to_le_bytes()), (arguments, on_stack)])?;
        self.state.enter(function, integers, arguments);
        while !self.advance()? {}
        Ok(())
    }

    fn is_late(&self) -> bool {
        let elapsed = self.started.0.elapsed();
        elapsed > MAX_TIME
            || elapsed > MAX_PROCESSOR_TIME
                && self.machine.tracee.processor_time().saturating_sub(self.started.1) > MAX_PROCESSOR_TIME
    }

    /// Runs to the next stop, or for one instruction.
    pub fn resume(&mut self, is_single: bool) -> Outcome<Event> {
        self.process.proceed()?;
        if self.is_late() {
            return Err(self
                .failure(Code::CallLimit, "did not return in time")
                .help("a call may take 2 s of processor time, and 30 s in all"));
        }
        let is_overdue = || self.process.monitor.is_cancelled() || self.is_late();
        let stop;
        (stop, self.state) = self.machine.tracee.resume(self.state.clone(), is_single, is_overdue)?;
        Ok(stop)
    }

    /// Returns whether the function has returned.
    fn advance(&mut self) -> Outcome<bool> {
        let mut stop = self.resume(false)?;
        while let Event::Fault(Signal::SIGSEGV, reason, address) = stop
            && reason != SI_KERNEL
        {
            match self.page_fault(address)? {
                Some(next) => stop = next,
                None => return Ok(false),
            }
        }
        match stop {
            Event::Interrupted => {}
            Event::SystemCall => self.system_call()?,
            Event::Fault(Signal::SIGTRAP, ..) if self.state.pc() == stub::RETURN + TRAP_ADVANCE => return Ok(true),
            Event::Fault(Signal::SIGTRAP, ..) => self.trap()?,
            Event::Fault(signal, reason, _) => return self.refuse_ambient().and(Err(self.signalled(signal, reason))),
        }
        Ok(false)
    }

    fn trap(&mut self) -> Outcome<()> {
        let address = self.state.pc().wrapping_sub(TRAP_ADVANCE);
        self.state.set_pc(address);
        match self.machine.pages.hooks.at(address) {
            Some(Hook::Jump(to)) => self.state.set_pc(to),
            Some(hook) => return Err(self.ended(hook)),
            None if address == stub::OUT_OF_MEMORY => return Err(self.out_of_memory()),
            None if self.is_at_trap() => return Err(self.failure(Code::CallFault, "reached a trap instruction")),
            None => return Err(self.failure(Code::CallFault, "reached a breakpoint instruction")),
        }
        Ok(())
    }

    fn grow_stack(&mut self, address: u64) -> Outcome<()> {
        if address < self.stack_floor {
            let floor = address - address % (STACK_GROWTH * page_size());
            self.machine.pages.map_for_block(&self.machine.tracee, floor..self.stack_floor)?;
            self.stack_floor = floor;
        }
        Ok(())
    }

    /// Returns another stop, if serving the fault led to one.
    fn page_fault(&mut self, address: u64) -> Outcome<Option<Event>> {
        let (page, process) = (page_of(address), self.process);
        let is_in_instruction = address.wrapping_sub(self.state.pc()) < MAX_INSTRUCTION;
        let ScratchProcess { tracee, pages, .. } = &mut *self.machine;
        if (self.stack.start..self.stack_floor).contains(&address) {
            self.grow_stack(address).map(|()| None)
        } else if pages.resident_bytes() > MAX_RESIDENT {
            Err(self.failure(Code::CallLimit, "read more than 1 GiB of the program's memory"))
        } else if pages.writable_bytes() > MAX_WRITTEN {
            Err(self.failure(Code::CallLimit, "wrote more than 128 MiB of the program's memory"))
        } else if is_in_instruction && pages.is_resident(page) && !pages.is_runnable(page) {
            self.step_on_unchecked_page(page)
        } else if pages.is_resident(page) && !pages.is_writable(page) && !pages::is_constant(process, page) {
            pages.allow_writes(tracee, process, page).map(|()| None)
        } else if pages.is_resident(page) {
            Err(self.failure(Code::CallFault, format!("wrote to the constant memory at {address:#x}")))
        } else if pages.fetch(tracee, process, page)? {
            Ok(None)
        } else if self.state.pc() == stub::REALLOC_COPY && process.is_unmapped(address) {
            self.state.end_copy();
            Ok(None)
        } else if process.target().read(address, &mut [0]).is_ok() {
            self.step_on_partial_pages(address)
        } else {
            self.refuse_ambient()?;
            Err(self.lacks_memory(address))
        }
    }

    /// Memory as the function sees it.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let in_copy = self.machine.tracee.read(&mut [(address, buffer)]).ok();
        in_copy.or_else(|| self.process.read_unchanged(address, buffer).ok())
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    /// The start of a text that ends with a zero, or after `length` bytes.
    pub fn text(&self, address: u64, length: u64) -> String {
        const MAX_TEXT: u64 = 1000;
        let byte = |offset: u64| {
            let mut byte = [0];
            self.read(address.wrapping_add(offset), &mut byte).and(Some(byte[0]).filter(|byte| *byte != 0))
        };
        String::from_utf8_lossy(&(0..length.min(MAX_TEXT)).map_while(byte).collect::<Vec<u8>>()).into_owned()
    }
}
