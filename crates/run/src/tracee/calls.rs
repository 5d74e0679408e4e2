//! Carries on a system call that only tracing has broken off: by an interrupt, or by a signal that the program ignores.
//!
//! The kernel restarts most calls by itself. The others would fail with `EINTR`, or write only a part of their bytes.
//! Such a call is made again for what is left of it, and the thread is followed until it returns. If a signal's handler
//! is to run meanwhile, the thread is put back as it was when the call was broken off.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use nix::libc;
use nix::unistd::Pid;
use offsight_host::live::{self, ProcessMemory};
use offsight_machine::native::UserRegisters;

use super::Tracee;

const INTERRUPTED: i64 = -libc::EINTR as i64;
/// The kernel's own results, from `ERESTART_RESTARTBLOCK` to `ERESTARTSYS`.
const TO_BE_RESTARTED: std::ops::RangeInclusive<i64> = -516..=-512;
/// Which arguments of `write` and `sendto` these are.
const BYTES: usize = 1;
const COUNT: usize = 2;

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
    progress: Progress,
}

fn is_short_write(mut registers: UserRegisters) -> bool {
    let Some((libc::SYS_write | libc::SYS_sendto, written @ 1..)) = registers.system_call() else { return false };
    written.cast_unsigned() < *registers.system_call_argument(COUNT)
}

/// A write to a file ends early only for reasons of its own.
fn is_stream(thread: Pid, descriptor: u64) -> bool {
    let kind = fs::metadata(format!("/proc/{thread}/fd/{}", descriptor as i32)).map(|file| file.file_type());
    kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket() || kind.is_char_device())
}

/// Nothing says how long the call had waited when it was first broken off. So it may end late, and never early.
fn deadline(mut registers: UserRegisters, memory: &ProcessMemory) -> Option<(Timeout, Instant)> {
    let timeout = match registers.system_call()?.0 {
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => Timeout::Milliseconds(3),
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
    fn of(thread: Pid, mut registers: UserRegisters, memory: &ProcessMemory) -> Option<Call> {
        let is_unfinished = live::is_interrupted(&registers)
            || is_short_write(registers) && is_stream(thread, *registers.system_call_argument(0));
        is_unfinished.then(|| Call { registers, deadline: deadline(registers, memory), progress: Progress::BrokenOff })
    }

    pub fn is_under_way(&self) -> bool {
        self.progress != Progress::BrokenOff
    }

    fn written(&self) -> u64 {
        self.registers.system_call().map_or(0, |(_, result)| result.max(0).cast_unsigned())
    }

    fn arrange(&mut self, thread: Pid, memory: &ProcessMemory) {
        let mut rest = self.registers;
        *rest.system_call_argument(BYTES) += self.written();
        *rest.system_call_argument(COUNT) -= self.written();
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
    fn take_result(&mut self, result: i64) -> bool {
        let written = self.written();
        if written == 0 {
            self.registers.set_system_call_result(result);
            result != INTERRUPTED
        } else if result > 0 {
            self.registers.set_system_call_result(written.cast_signed() + result);
            !is_short_write(self.registers)
        } else {
            result != INTERRUPTED && !TO_BE_RESTARTED.contains(&result)
        }
    }
}

impl Tracee {
    pub(super) fn has_broken_call(&self, thread: Pid) -> bool {
        UserRegisters::read(thread).is_ok_and(|registers| live::is_interrupted(&registers) || is_short_write(registers))
    }

    /// For a thread that has stopped for nothing that the program would have noticed.
    pub(super) fn mend_call(&mut self, thread: Pid) {
        let (Some(task), Some(memory)) = (self.tasks.get_mut(&thread), &self.memory) else { return };
        let Ok(registers) = UserRegisters::read(thread) else { return };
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
        let (Some(call), Some((_, result))) = (&mut task.call, registers.system_call()) else { return };
        if call.progress == Progress::Arranged {
            call.progress = Progress::Entered;
        } else if call.take_result(result) {
            let _ = call.registers.write(thread);
            task.call = None;
        } else {
            call.arrange(thread, memory);
        }
    }
}
