//! Has one thread run a few bytes of ours, while the others run on: a displaced instruction, or a system call.
//!
//! Signals are blocked meanwhile, so no handler ever sees a pc in those bytes.

use nix::libc::{SIGSTOP, SIGTRAP};
use nix::sys::ptrace;
use nix::unistd::Pid;
use offsight_machine::native::{Displaced, SYSTEM_CALL, TRAP, TRAP_ADVANCE, UserRegisters};

use super::Tracee;
use super::signals::{FAULTS, bit};
use crate::sys::trace::{self, RawSignal, Report, Resume};

pub const SCRATCH_SIZE: u64 = 64;
/// Where in the scratch memory a system call's data goes.
const DATA: u64 = 32;

impl Tracee {
    /// The kernel would reset the handler of a fault or a trap that is blocked, so those stay as they are.
    fn with_signals_blocked<T>(&mut self, thread: Pid, work: impl FnOnce(&mut Tracee) -> Option<T>) -> Option<T> {
        let mask = trace::signal_mask(thread).ok()?;
        trace::set_signal_mask(thread, (mask | !FAULTS) & !bit(SIGTRAP));
        let result = work(self)?;
        trace::set_signal_mask(thread, mask);
        Some(result)
    }

    /// Gives the registers at the end, and the fault if one ended the run. `None` if the thread is gone.
    fn run_until(
        &mut self,
        thread: Pid,
        how: Resume,
        mut is_done: impl FnMut(Report, u64) -> bool,
    ) -> Option<(UserRegisters, Option<RawSignal>)> {
        let (mut signal, mut has_left_group_stop) = (0, false);
        loop {
            self.tasks.get_mut(&thread)?.report = None;
            trace::resume(how, thread, std::mem::take(&mut signal));
            let report = self.wait_for(thread)?;
            let (registers, mut fault) = (UserRegisters::read(thread).ok()?, None);
            match report {
                Report::Signal(SIGSTOP) => signal = SIGSTOP,
                Report::Signal(number) => match trace::signal_info(thread).ok()? {
                    info if info.is_sent() => self.tasks.get_mut(&thread)?.owed.push(info),
                    info => fault = Some(info).filter(|_| number != SIGTRAP),
                },
                Report::GroupStop => has_left_group_stop = true,
                _ => {}
            }
            if fault.is_some() || is_done(report, registers.pc()) {
                if has_left_group_stop {
                    // It then reports that stop again before its next instruction.
                    let _ = ptrace::interrupt(thread);
                }
                return Some((registers, fault));
            }
        }
    }

    /// Takes a thread past the trap at its pc. Returns whether the instruction faulted; the thread then owes the signal.
    pub(super) fn step_over(&mut self, thread: Pid, before: UserRegisters, displaced: &Displaced) -> Option<bool> {
        let (memory, copy) = (self.memory.clone()?, self.breakpoints.scratch?);
        memory.write(copy, displaced.code()).ok()?;
        displaced.enter(before, copy).write(thread).ok()?;
        let how = if displaced.needs_step() { Resume::Step } else { Resume::Continue };
        let is_done = |report, pc| report == Report::Signal(SIGTRAP) && displaced.is_done(pc, copy);
        let (after, fault) = self.with_signals_blocked(thread, |tracee| tracee.run_until(thread, how, is_done))?;
        let (after, return_address) = displaced.leave(before, after, copy);
        if let Some((slot, address)) = return_address {
            memory.write(slot, &address.to_ne_bytes()).ok()?;
        }
        after.write(thread).ok()?;
        if let Some(mut fault) = fault {
            fault.move_fault(copy, before.pc());
            self.tasks.get_mut(&thread)?.owed.insert(0, fault);
        }
        Some(fault.is_some())
    }

    /// Has a thread make a system call. `arguments` is given the address of a copy of `data`.
    ///
    /// With `ends_in_trap`, the thread is then stopped as for a signal, so that it can be handed one.
    pub(super) fn make_system_call(
        &mut self,
        thread: Pid,
        (number, data): (i64, &[u8]),
        arguments: impl FnOnce(u64) -> [u64; 4],
        ends_in_trap: bool,
    ) -> Option<()> {
        let (memory, code) = (self.memory.clone()?, self.breakpoints.scratch?);
        memory.write(code, &[&SYSTEM_CALL[..], &TRAP].concat()).ok()?;
        memory.write(code + DATA, data).ok()?;
        let before = UserRegisters::read(thread).ok()?;
        let mut registers = before;
        registers.start_system_call(code, number, &arguments(code + DATA));
        registers.write(thread).ok()?;
        let mut stops = 0;
        let is_done = |report, pc| {
            stops += u8::from(report == Report::SystemCall);
            stops == 2 || report == Report::Signal(SIGTRAP) && pc >= code + SYSTEM_CALL.len() as u64 + TRAP_ADVANCE
        };
        let how = if ends_in_trap { Resume::Continue } else { Resume::ToSystemCall };
        self.with_signals_blocked(thread, |tracee| tracee.run_until(thread, how, is_done))?;
        before.write(thread).ok()
    }
}
