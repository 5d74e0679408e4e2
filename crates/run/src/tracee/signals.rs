//! What a signal is going to do to the program.

use std::fs;

use nix::libc::{self, SIGTRAP};
use nix::unistd::Pid;
use offsight_machine::native::RETURN_LOOKS_BROKEN_OFF;

use super::handler::Handling;
use super::tasks::Kind;
use super::{Current, Event, Tracee};
use crate::sys::trace;

pub const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// Those that an instruction raises, other than SIGTRAP.
pub const FAULTS: u64 = bit(libc::SIGILL) | bit(libc::SIGBUS) | bit(libc::SIGFPE) | bit(libc::SIGSEGV);
/// Those whose default action is to dump a core.
const DUMPING: u64 = FAULTS
    | bit(SIGTRAP)
    | bit(libc::SIGQUIT)
    | bit(libc::SIGABRT)
    | bit(libc::SIGSYS)
    | bit(libc::SIGXCPU)
    | bit(libc::SIGXFSZ);
/// Those whose default action is to do nothing more.
const HARMLESS: u64 = bit(libc::SIGCHLD) | bit(libc::SIGWINCH) | bit(libc::SIGURG) | bit(libc::SIGCONT);
/// A write raises these itself, when it can go no further.
const FROM_WRITES: u64 = bit(libc::SIGPIPE) | bit(libc::SIGXFSZ);

/// A thread's sets of signals.
#[derive(Default)]
pub struct Signals {
    pending: u64,
    blocked: u64,
    pub ignored: u64,
    pub caught: u64,
}

impl Signals {
    pub fn of(thread: Pid) -> Signals {
        let status = fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
        let mut signals = Signals::default();
        for (name, value) in String::from_utf8_lossy(&status).lines().filter_map(|line| line.split_once(":\t")) {
            let set = match name {
                "SigPnd" => &mut signals.pending,
                "SigBlk" => &mut signals.blocked,
                "SigIgn" => &mut signals.ignored,
                "SigCgt" => &mut signals.caught,
                _ => continue,
            };
            *set = u64::from_str_radix(value, 16).unwrap_or(0);
        }
        signals
    }

    fn without_effect(&self) -> u64 {
        self.blocked | self.ignored | HARMLESS & !self.caught
    }

    fn fatal(&self) -> u64 {
        DUMPING & !(self.blocked | self.ignored | self.caught)
    }
}

/// Whether a thread that stopped for another reason may have hit a breakpoint just before.
pub fn has_trap_pending(thread: Pid) -> bool {
    let signals = Signals::of(thread);
    signals.pending & !signals.blocked & bit(SIGTRAP) != 0
}

impl Tracee {
    /// Hands a thread the program's own signal, unless that is fatal and must be reported first.
    pub(super) fn deliver(&mut self, thread: Pid, signal: i32) -> Option<Event> {
        let is_watched = self.tasks.get(&thread)?.kind == Kind::Thread && !self.is_leaving;
        let may_be_fatal = is_watched && bit(signal) & DUMPING != 0;
        let has_broken_call = bit(signal) & FROM_WRITES == 0 && self.has_broken_call(thread);
        if may_be_fatal || has_broken_call {
            let signals = Signals::of(thread);
            if may_be_fatal && signals.fatal() & bit(signal) != 0 {
                self.current = Some(Current::Fatal(thread, trace::signal_info(thread).ok()?));
                return Some(Event::Fatal);
            } else if has_broken_call && signals.without_effect() & bit(signal) != 0 {
                // Only a traced thread is woken by such a signal.
                self.mend_call(thread);
            } else if has_broken_call && RETURN_LOOKS_BROKEN_OFF {
                self.tasks.get_mut(&thread)?.handling = Some(Handling::default());
            }
        }
        self.resume(thread, signal);
        None
    }
}
