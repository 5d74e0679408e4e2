//! The threads and processes that are traced, and waiting for them.

use std::time::{Duration, Instant};

use nix::sys::ptrace;
use nix::unistd::Pid;
use offsight_host::live;
use offsight_machine::native::{BlockedCall, DebugRegisters};

use super::Tracee;
use super::calls::Call;
use super::handler::Handling;
use crate::sys::trace::{self, RawSignal, Report, Resume};

/// How long a thread in an uninterruptible wait is waited for. It stops before it runs another instruction.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Thread,
    /// A child with a copy of the memory.
    Copy,
    /// A child that runs in the program's own memory, as after `vfork`.
    Sharer,
    /// It has stopped at its start, before its parent has said what it is.
    Unclaimed,
}

pub struct Task {
    pub kind: Kind,
    /// `None` while it runs.
    pub report: Option<Report>,
    pub is_new: bool,
    pub is_leaving: bool,
    pub armed: DebugRegisters,
    /// The signals that it blocked when it was last seen.
    pub mask: u64,
    pub call: Option<Call>,
    /// Signals that were taken from it, and that it must still get.
    pub owed: Vec<RawSignal>,
    /// It is on its way to the system call that sets the action for SIGTRAP.
    pub sets_sigtrap: bool,
    /// The pc and the stack with which it is about to hit a breakpoint.
    pub expected: Option<(u64, u64)>,
    /// What it was waiting in just before it was interrupted.
    pub blocked: Option<BlockedCall>,
    /// A signal has rightly ended its system call, and it may not be past that yet.
    pub handling: Option<Handling>,
}

impl Task {
    pub fn new(kind: Kind) -> Task {
        let (armed, owed) = Default::default();
        Task {
            kind,
            report: None,
            is_new: true,
            is_leaving: false,
            armed,
            mask: 0,
            call: None,
            owed,
            sets_sigtrap: false,
            expected: None,
            blocked: None,
            handling: None,
        }
    }
}

impl Tracee {
    pub(super) fn threads(&self) -> impl Iterator<Item = Pid> {
        self.tasks.iter().filter(|(_, task)| task.kind == Kind::Thread).map(|(thread, _)| *thread)
    }

    /// Takes the next news of one task or of any, and queues it. Returns whether there was some.
    pub(super) fn collect(&mut self, only: Option<Pid>, blocks: bool) -> bool {
        let (thread, report) = match (trace::wait(only, blocks, self.pid), only) {
            (Ok(Some(news)), _) => news,
            (Ok(None), _) => return false,
            (Err(_), thread) => (thread.unwrap_or(self.pid), None),
        };
        let Some(report) = report else {
            self.tasks.remove(&thread);
            self.is_over |= thread == self.pid;
            return !self.is_over;
        };
        match report {
            Report::Exit => {
                self.on_exit(thread);
                return !self.is_over;
            }
            Report::Exec if thread == self.pid => {
                // Whichever thread called it has taken the first one's id, and the others are gone.
                self.tasks.retain(|_, task| task.kind != Kind::Thread);
                self.tasks.insert(thread, Task::new(Kind::Thread));
                self.ready.retain(|other| self.tasks.contains_key(other) && *other != thread);
                self.current = None;
            }
            Report::Spawn => self.claim_child(thread),
            _ => {}
        }
        let task = self.tasks.entry(thread).or_insert_with(|| Task::new(Kind::Unclaimed));
        task.report = Some(report);
        if let Some(call) = task.call.as_mut().filter(|_| report != Report::SystemCall) {
            call.take_back(thread);
        }
        if task.kind != Kind::Unclaimed {
            self.ready.push_back(thread);
        }
        true
    }

    /// An `exec` or a dump may be waiting for this thread, so it does not queue.
    fn on_exit(&mut self, thread: Pid) {
        self.tasks.remove(&thread);
        // The end of a container's first process kills the tracer, which may have more to say.
        if self.pid.as_raw() == 1 && self.threads().next().is_none() {
            self.is_over = true;
        } else {
            trace::resume(Resume::Continue, thread, 0);
        }
    }

    /// Waits until a thread stops, and takes it out of the queue. `None` if it has ended, or the program is another.
    pub(super) fn wait_for(&mut self, thread: Pid) -> Option<Report> {
        while self.tasks.get(&thread)?.report.is_none() && !self.is_over {
            self.collect(None, true);
        }
        let report = self.tasks.get(&thread)?.report.filter(|report| *report != Report::Exec)?;
        self.ready.retain(|other| *other != thread);
        Some(report)
    }

    fn running(&self) -> impl Iterator<Item = Pid> {
        self.tasks.iter().filter(|(_, it)| it.kind == Kind::Thread && it.report.is_none()).map(|(thread, _)| *thread)
    }

    /// Stops all threads. They stay in the queue, each with whatever reason it gave.
    pub(super) fn hold(&mut self) {
        while self.collect(None, false) {}
        // A thread that starts from now on stops by itself.
        for (thread, task) in self.tasks.iter_mut().filter(|(_, it)| it.kind == Kind::Thread && it.report.is_none()) {
            task.blocked = BlockedCall::of(*thread);
            let _ = ptrace::interrupt(*thread);
        }
        let started = Instant::now();
        while self.running().next().is_some() && !self.is_over {
            if self.collect(None, false) {
                continue;
            } else if started.elapsed() < Duration::from_millis(1) {
                std::thread::yield_now();
                continue;
            }
            let ended: Vec<Pid> = self.running().filter(|thread| live::has_ended(thread.as_raw())).collect();
            self.tasks.retain(|thread, _| !ended.contains(thread));
            let is_stuck =
                |thread: Pid| live::status_field(thread.as_raw(), "State").is_none_or(|it| it.starts_with('D'));
            if started.elapsed() > PATIENCE && self.running().all(is_stuck) {
                return;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
