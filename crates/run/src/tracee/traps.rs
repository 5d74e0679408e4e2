//! Tells our SIGTRAPs from the program's own, and undoes what ours do to its handling of that signal.
//!
//! If a thread that blocks or ignores SIGTRAP hits a breakpoint, the kernel unblocks the signal and resets its action.
//! So the action is noted whenever the program sets it, and both are put back.

use nix::libc::{self, SIGTRAP};
use nix::unistd::Pid;
use offsight_machine::native::{DebugRegisters, TRAP, TRAP_ADVANCE, TRAP_CODE, UserRegisters};

use super::breakpoints::displace;
use super::signals::{FAULTS, Signals, bit};
use super::tasks::Kind;
use super::{Current, Event, Tracee};
use crate::sys::trace::{self, Resume};

/// A thread at one of our breakpoints.
#[derive(Clone, Copy)]
pub struct Trap {
    pub thread: Pid,
    /// The pc is the breakpoint's address.
    pub registers: UserRegisters,
    is_software: bool,
    /// The program is about to look at its action.
    needs_action: bool,
    /// See [`Tracee::expect_trap`].
    is_expected: bool,
}

/// What the program has asked to be done with SIGTRAP.
#[derive(Default)]
pub struct Action {
    /// The kernel's `sigaction`, which starts with the handler and the flags.
    words: [u64; 4],
}

impl Action {
    /// That of a program which has just been started.
    pub fn inherited(pid: Pid) -> Action {
        let is_ignored = Signals::of(pid).ignored & bit(SIGTRAP) != 0;
        let handler = if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL };
        Action { words: [handler as u64, 0, 0, 0] }
    }

    fn is_ignored(&self) -> bool {
        self.words[0] == libc::SIG_IGN as u64
    }

    fn has_handler(&self) -> bool {
        !self.is_ignored() && self.words[0] != libc::SIG_DFL as u64
    }

    fn is_lost(&self, thread: Pid) -> bool {
        self.has_handler() && Signals::of(thread).caught & bit(SIGTRAP) == 0
    }
}

impl Tracee {
    pub(super) fn on_sigtrap(&mut self, thread: Pid) -> Option<Event> {
        let (info, mut registers) = (trace::signal_info(thread).ok()?, UserRegisters::read(thread).ok()?);
        let task = self.tasks.get_mut(&thread)?;
        let before = registers.pc().wrapping_sub(TRAP_ADVANCE);
        let replaced = || self.breakpoints.replaced_length(self.memory.as_ref()?, before);
        // The kernel drops a SIGTRAP if one is already pending, so a sent one may stand for a hit as well.
        let is_software = match info.code() {
            libc::TRAP_HWBKPT => false,
            TRAP_CODE if replaced().is_some() => true,
            _ if info.is_sent() && replaced().is_some_and(|length| length > TRAP.len()) => true,
            _ if info.is_sent() && task.armed.is_hit(thread, &registers) => false,
            _ => return self.deliver_sigtrap(thread),
        };
        if info.is_sent() {
            task.owed.push(info);
        }
        if is_software {
            registers.set_pc(before);
        } else if info.is_sent() || self.sigtrap.has_handler() || self.sigtrap.is_ignored() {
            DebugRegisters::forget_hit(thread);
        }
        let address = registers.pc();
        let is_expected = task.expected.take_if(|at| *at == (address, registers.free_stack())).is_some();
        let trap = Trap { thread, registers, is_software, needs_action: false, is_expected };
        // The breakpoint may have been removed since, or be set in the other way, and then it is hit again.
        let is_set = match is_software {
            true => self.breakpoints.software(address).is_some(),
            false => self.breakpoints.registers().contains(address),
        };
        if is_set && task.kind == Kind::Thread {
            self.current = Some(Current::Trap(trap));
            return Some(Event::Trap(address));
        }
        self.pass_trap(trap);
        None
    }

    /// Has the thread of an [`Event::Trap`] run one instruction, and gives its new pc. After `None`, it is no longer held.
    pub fn step(&mut self) -> Option<u64> {
        let Some(Current::Trap(trap)) = self.current.take() else { return None };
        let Some(displaced) =
            self.breakpoints.scratch.and_then(|_| displace(self.memory.as_ref()?, trap.registers.pc()))
        else {
            self.pass_trap(trap);
            return None;
        };
        if self.step_over(trap.thread, trap.registers, &displaced)? {
            self.restore_sigtrap(trap, true);
            self.resume(trap.thread, 0);
            return None;
        }
        let registers = UserRegisters::read(trap.thread).ok()?;
        self.current = Some(Current::Trap(Trap { registers, is_software: false, ..trap }));
        Some(registers.pc())
    }

    /// After [`Tracee::step`], notes that the thread has come to a breakpoint which it has yet to hit.
    pub fn expect_trap(&mut self) {
        if let Some(Current::Trap(Trap { thread, registers, .. })) = self.current
            && let Some(task) = self.tasks.get_mut(&thread)
        {
            task.expected = Some((registers.pc(), registers.free_stack()));
        }
    }

    /// Whether the last [`Event::Trap`] is one that [`Tracee::expect_trap`] has noted.
    pub fn was_expected(&self) -> bool {
        matches!(self.current, Some(Current::Trap(Trap { is_expected: true, .. })))
    }

    /// Resumes a thread as if the breakpoint had not been there.
    pub(super) fn pass_trap(&mut self, trap: Trap) {
        let Trap { thread, registers, .. } = trap;
        let mut has_faulted = false;
        if trap.is_software {
            let displaced = self.breakpoints.software(registers.pc()).cloned();
            match displaced.and_then(|displaced| self.step_over(thread, registers, &displaced)) {
                Some(outcome) => has_faulted = outcome,
                None if self.tasks.get(&thread).is_none_or(|task| task.is_new) => return,
                None => _ = registers.write(thread),
            }
        }
        self.restore_sigtrap(trap, has_faulted);
        self.resume(thread, 0);
    }

    fn restore_sigtrap(&mut self, Trap { thread, needs_action, .. }: Trap, has_faulted: bool) -> Option<()> {
        let (mask, is_alone) = (trace::signal_mask(thread).ok()?, self.tasks.len() == 1);
        let task = self.tasks.get(&thread)?;
        // The old mask is gone. A thread that blocks even its faults has blocked every signal.
        let is_as_last_seen = mask == task.mask & !bit(SIGTRAP);
        let mut was_blocked = if is_as_last_seen { mask != task.mask } else { mask & FAULTS == FAULTS };
        // A child has actions of its own, which its `exec` resets.
        if task.kind == Kind::Thread {
            if self.sigtrap.has_handler() && (was_blocked || is_alone || needs_action) {
                // With other threads, it may have been lost through any of them.
                let is_lost = self.sigtrap.is_lost(thread);
                was_blocked = if is_alone { is_lost } else { was_blocked };
                if is_lost {
                    self.reinstall(thread)?;
                }
            } else if self.sigtrap.is_ignored() && !has_faulted {
                self.reinstall(thread)?;
            }
        }
        let mask = if was_blocked { mask | bit(SIGTRAP) } else { mask };
        self.tasks.get_mut(&thread)?.mask = mask;
        if was_blocked {
            trace::set_signal_mask(thread, mask);
        }
        Some(())
    }

    fn reinstall(&mut self, thread: Pid) -> Option<()> {
        let action = self.sigtrap.words.map(u64::to_ne_bytes);
        let arguments = |address| [SIGTRAP as u64, address, 0, size_of::<u64>() as u64];
        // A trap would reset an ignored signal again.
        let ends_in_trap = self.sigtrap.has_handler();
        self.make_system_call(thread, (libc::SYS_rt_sigaction, action.as_flattened()), arguments, ends_in_trap)
    }

    /// Hands a thread the program's own SIGTRAP.
    fn deliver_sigtrap(&mut self, thread: Pid) -> Option<Event> {
        let info = trace::signal_info(thread).ok()?;
        if self.sigtrap.is_ignored() && info.is_sent() {
            self.mend_call(thread);
            self.resume(thread, 0);
            return None;
        } else if !self.sigtrap.has_handler() || self.tasks.get(&thread)?.kind != Kind::Thread {
            return self.deliver(thread, SIGTRAP);
        }
        // Another thread's hit may reset the action at any moment, so none runs until the handler is entered.
        let is_contested = self.tasks.len() > 1;
        if is_contested {
            self.hold();
        }
        // A lone thread that runs a trap of its own with the signal blocked has lost its handler without us.
        if self.sigtrap.is_lost(thread) && (info.is_sent() || self.has_had_threads) {
            self.reinstall(thread)?;
            trace::set_signal_info(thread, &info);
        }
        let is_blocked = trace::signal_mask(thread).ok()? & bit(SIGTRAP) != 0;
        if !is_blocked && self.sigtrap.words[1] & u64::from(libc::SA_RESETHAND.cast_unsigned()) != 0 {
            self.sigtrap.words[0] = libc::SIG_DFL as u64;
        }
        if !is_contested || is_blocked {
            return self.deliver(thread, SIGTRAP);
        }
        let task = self.tasks.get_mut(&thread)?;
        (task.report, task.call) = (None, None);
        trace::resume(Resume::Step, thread, SIGTRAP);
        match self.wait_for(thread)? {
            trace::Report::Signal(SIGTRAP) => self.resume(thread, 0),
            _ => self.ready.push_front(thread),
        }
        None
    }

    /// For the thread of an [`Event::Trap`] at the entry of `sigaction`.
    pub fn enter_sigaction(&mut self) {
        let Some(Current::Trap(trap)) = &mut self.current else { return };
        let [signal, action] = trap.registers.first_arguments();
        if let Some(task) = self.tasks.get_mut(&trap.thread).filter(|_| signal as i32 == SIGTRAP) {
            (trap.needs_action, task.sets_sigtrap) = (true, action != 0);
        }
    }

    /// For a thread that enters or leaves a system call.
    pub(super) fn note_sigaction(&mut self, thread: Pid, mut registers: UserRegisters) -> Option<()> {
        let (task, (call, result)) = (self.tasks.get_mut(&thread)?, registers.system_call()?);
        let is_leaving_call = call == libc::SYS_rt_sigaction && result != -i64::from(libc::ENOSYS);
        if task.sets_sigtrap && is_leaving_call && *registers.system_call_argument(0) as i32 == SIGTRAP {
            task.sets_sigtrap = false;
            let mut words = [[0; 8]; 4];
            self.memory.as_ref()?.read(*registers.system_call_argument(1), words.as_flattened_mut()).ok()?;
            if result == 0 {
                self.sigtrap.words = words.map(u64::from_ne_bytes);
            }
        }
        Some(())
    }
}
