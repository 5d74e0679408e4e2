//! Carries on a system call that only tracing has broken off: by an interrupt, or by a signal that the program ignores.
//!
//! The kernel restarts most calls by itself. The others would fail with `EINTR`, or move only a part of their bytes.
//! Such a call is made again for what is left of it, and the thread is followed until it returns. If a signal's handler
//! is to run meanwhile, the thread is put back as it was when the call was broken off.

use std::time::{Duration, Instant};

use nix::libc;
use nix::unistd::Pid;
use offsight_host::live::{self, ProcessMemory};
use offsight_machine::native::{EPOLL_WAITS, UserRegisters};

use super::Tracee;
use super::handler::Handling;
use super::transfer::Transfer;

const INTERRUPTED: i64 = -libc::EINTR as i64;
const ENTERING: i64 = -libc::ENOSYS as i64;
/// The kernel's own results, from `ERESTART_RESTARTBLOCK` to `ERESTARTSYS`.
const TO_BE_RESTARTED: std::ops::RangeInclusive<i64> = -516..=-512;

/// Which argument a call's timeout is.
#[derive(Clone, Copy)]
enum Timeout {
    Milliseconds(usize),
    Timespec(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// The thread's registers are the program's own.
    BrokenOff,
    Arranged,
    Entered,
}

pub struct Call {
    /// As the program would see them if the call ended now.
    registers: UserRegisters,
    deadline: Option<(Timeout, Instant)>,
    /// Only of a call that had moved a part of its bytes when it was broken off.
    transfer: Option<Transfer>,
    progress: Progress,
}

/// Nothing says how long the call had waited when it was first broken off. So it may end late, and never early.
fn deadline(mut registers: UserRegisters, memory: &ProcessMemory) -> Option<(Timeout, Instant)> {
    let timeout = match registers.system_call()?.0 {
        call if EPOLL_WAITS.contains(&call) => Timeout::Milliseconds(3),
        libc::SYS_rt_sigtimedwait => Timeout::Timespec(2),
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => Timeout::Timespec(3),
        libc::SYS_io_getevents => Timeout::Timespec(4),
        _ => return None,
    };
    let length = match timeout {
        Timeout::Milliseconds(at) => {
            Duration::from_millis((*registers.system_call_argument(at) as i32).try_into().ok()?)
        }
        Timeout::Timespec(at) => {
            let address = *registers.system_call_argument(at);
            let (seconds, rest) = (memory.word(address)?, memory.word(address.checked_add(8)?)?);
            Duration::from_secs(seconds).checked_add(Duration::from_nanos(rest))?
        }
    };
    Some((timeout, Instant::now().checked_add(length)?))
}

impl Call {
    fn of(thread: Pid, registers: UserRegisters, memory: &ProcessMemory) -> Option<Call> {
        let transfer = Transfer::unfinished(thread, registers, memory);
        let is_unfinished = transfer.is_some() || live::is_interrupted(&registers);
        is_unfinished.then(|| Call {
            registers,
            deadline: deadline(registers, memory),
            transfer,
            progress: Progress::BrokenOff,
        })
    }

    pub fn is_under_way(&self) -> bool {
        self.progress != Progress::BrokenOff
    }

    fn moved(&self) -> u64 {
        self.registers.system_call().map_or(0, |(_, result)| result.max(0).cast_unsigned())
    }

    fn arrange(&mut self, thread: Pid, memory: &ProcessMemory) {
        let mut rest = self.registers;
        if self.transfer.as_ref().is_some_and(|transfer| transfer.aim(&mut rest, self.moved(), memory).is_none()) {
            self.progress = Progress::BrokenOff;
            let _ = self.registers.write(thread);
            return;
        }
        if let Some((timeout, deadline)) = self.deadline {
            let left = deadline.saturating_duration_since(Instant::now());
            match timeout {
                Timeout::Milliseconds(at) => *rest.system_call_argument(at) = left.as_micros().div_ceil(1000) as u64,
                Timeout::Timespec(at) => {
                    let timespec = [left.as_secs(), left.subsec_nanos().into()].map(u64::to_ne_bytes);
                    let room = rest.free_stack().wrapping_sub(size_of_val(&timespec) as u64);
                    if memory.write(room, timespec.as_flattened()).is_ok() {
                        *rest.system_call_argument(at) = room;
                    }
                }
            }
        }
        rest.repeat_system_call();
        self.progress = Progress::Arranged;
        let _ = rest.write(thread);
    }

    /// For a thread that has stopped before it could make the call again.
    pub fn take_back(&mut self, thread: Pid) {
        if std::mem::replace(&mut self.progress, Progress::BrokenOff) == Progress::Arranged {
            let _ = self.registers.write(thread);
        }
    }

    /// Takes the result of one more try, and says whether the call is over.
    fn take_result(&mut self, thread: Pid, result: i64, memory: &ProcessMemory) -> bool {
        let Some(transfer) = &self.transfer else {
            self.registers.set_system_call_result(result);
            self.transfer = Transfer::unfinished(thread, self.registers, memory);
            return result != INTERRUPTED && self.transfer.is_none();
        };
        if result <= 0 {
            return result != INTERRUPTED && !TO_BE_RESTARTED.contains(&result);
        }
        self.registers.set_system_call_result(self.moved().cast_signed() + result);
        transfer.is_done(self.moved())
    }
}

impl Tracee {
    fn registers_after_call(&self, thread: Pid) -> Option<UserRegisters> {
        let task = self.tasks.get(&thread)?;
        if let Some(call) = task.call.as_ref().filter(|call| !call.is_under_way()) {
            return Some(call.registers);
        }
        let mut registers = UserRegisters::read(thread).ok()?;
        registers.recall_system_call(thread, task.blocked, task.handling.is_some_and(Handling::may_be_at_old_call));
        Some(registers)
    }

    pub(super) fn has_broken_call(&self, thread: Pid) -> bool {
        let (Some(registers), Some(memory)) = (self.registers_after_call(thread), &self.memory) else { return false };
        Call::of(thread, registers, memory).is_some()
    }

    /// For a thread that has stopped for nothing that the program would have noticed.
    pub(super) fn mend_call(&mut self, thread: Pid) {
        let Some(registers) = self.registers_after_call(thread) else { return };
        let (Some(task), Some(memory)) = (self.tasks.get_mut(&thread), &self.memory) else { return };
        if self.is_leaving || task.is_leaving {
            return live::restart(thread, registers);
        }
        task.call = task.call.take().or_else(|| Call::of(thread, registers, memory));
        if let Some(call) = &mut task.call {
            call.arrange(thread, memory);
        }
    }

    /// For a thread that enters or leaves a system call.
    pub(super) fn follow_call(&mut self, thread: Pid, registers: UserRegisters) {
        let (Some(task), Some(memory)) = (self.tasks.get_mut(&thread), &self.memory) else { return };
        let Some((number, result)) = registers.system_call() else { return };
        if result == ENTERING {
            task.handling = task.handling.and_then(|handling| handling.after_entry(number));
        }
        let Some(call) = &mut task.call else { return };
        if call.progress == Progress::Arranged {
            call.progress = Progress::Entered;
        } else if call.take_result(thread, result, memory) {
            let _ = call.registers.write(thread);
            task.call = None;
        } else {
            call.arrange(thread, memory);
        }
    }
}
