//! Holds every thread of a live process still.
//!
//! Threads are seized and interrupted, and no signal is sent. A stop for a signal is never reaped either, so
//! the kernel keeps the signal that was about to be delivered. However the tracer ends, even by
//! `SIGKILL`, the process goes on as it was.

mod blocked;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use offsight_machine::native::{self, BlockedCall, UserRegisters};
use offsight_target::Thread;

pub use self::blocked::is_interrupted;
use self::blocked::{LastRun, TimedWait};
use crate::OpenError;

const PATIENCE: Duration = Duration::from_secs(10);

/// ptrace ties a tracee to one thread of ours, so a thread of its own takes the process and lets it go.
pub(crate) struct Tracer {
    release: mpsc::Sender<()>,
    holder: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Held {
    /// Those to detach from, each with the signal to hand back.
    threads: Vec<(Pid, Option<Signal>)>,
    waits: Vec<TimedWait>,
    /// The registers of those whose calls were set to restart, as they were.
    restarted: HashMap<Pid, UserRegisters>,
}

impl Tracer {
    pub fn attach(pid: i32) -> Result<(Tracer, Vec<Thread>), OpenError> {
        let (report, reported) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let hold = move || {
            let mut held = Held::default();
            let _ = report.send(stop_all(pid, &mut held));
            let _ = released.recv();
            held.waits.iter().for_each(TimedWait::shorten);
            for (thread, signal) in held.threads {
                held.restarted.get(&thread).inspect(|broken| blocked::fail_for_handler(thread, signal, broken));
                let _ = ptrace::detach(thread, signal);
            }
        };
        let failed = |why: String| OpenError::new(format!("cannot attach to process {pid}: {why}"), "try again");
        let holder = thread::Builder::new().spawn(hold).map_err(|error| failed(error.to_string()))?;
        let tracer = Tracer { release, holder: Some(holder) };
        Ok((tracer, reported.recv().map_err(|error| failed(error.to_string()))??))
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.release.send(());
        let _ = self.holder.take().map(JoinHandle::join);
    }
}

/// A line of `/proc/THREAD/status`.
pub fn status_field(thread: i32, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_string()))
}

pub fn has_ended(thread: i32) -> bool {
    status_field(thread, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

/// Why a thread cannot be traced, and the remedy.
pub fn why_denied(thread: i32, error: Errno) -> (String, &'static str) {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match status_field(thread, "TracerPid").filter(|tracer| tracer != "0") {
        Some(tracer) => {
            (format!("process {tracer} is already tracing it"), "detach that debugger, or have it write a core")
        }
        None if error != Errno::EPERM => (error.desc().into(), "open a core of it instead"),
        None if scope.trim() == "3" => {
            ("kernel.yama.ptrace_scope is 3, which forbids ptrace".into(), "open a core of it instead")
        }
        None if matches!(scope.trim(), "1" | "2") => (
            format!("ptrace is denied, and kernel.yama.ptrace_scope is {}", scope.trim()),
            "run as root, or as its owner after `sysctl kernel.yama.ptrace_scope=0`",
        ),
        None => ("ptrace is denied".into(), "run as its owner or as root; a container needs `--cap-add SYS_PTRACE`"),
    }
}

fn denied(pid: i32, thread: i32, error: Errno) -> OpenError {
    let (why, remedy) = match pid as u32 == std::process::id() {
        true => ("it is this process".into(), "give the id of another one"),
        false => why_denied(thread, error),
    };
    OpenError::new(format!("cannot attach to process {pid}: {why}"), remedy)
}

/// Has a system call go on that a stop has broken off, in a thread that is about to be let go.
pub fn restart(thread: Pid, registers: UserRegisters) {
    blocked::restart(thread, registers);
}

/// Stops threads until no new one appears.
fn stop_all(pid: i32, held: &mut Held) -> Result<Vec<Thread>, OpenError> {
    let (mut seen, mut threads, deadline) = (HashSet::new(), Vec::new(), Instant::now() + PATIENCE);
    loop {
        let listed = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let ids = listed.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
        let new: Vec<Pid> = ids.filter(|id| seen.insert(*id)).map(Pid::from_raw).collect();
        if new.is_empty() {
            break;
        }
        // Seizing wakes nobody, so a thread that is denied leaves the others undisturbed.
        let mut seized = Vec::new();
        for thread in new {
            match ptrace::seize(thread, Options::empty()) {
                Ok(()) => seized.push((thread, LastRun::of(thread))),
                Err(_) if has_ended(thread.as_raw()) => {}
                Err(error) => return Err(denied(pid, thread.as_raw(), error)),
            }
        }
        threads.extend(interrupt(&seized, deadline, held)?);
    }
    if threads.is_empty() {
        return Err(OpenError::new(format!("there is no running process {pid}"), "check the id with `ps`"));
    }
    threads.sort_by_key(|thread| thread.id != pid as u32);
    Ok(threads)
}

/// Until its call is set to restart, a thread depends on us. So each is tended as it stops, and all else comes later.
fn interrupt(seized: &[(Pid, Option<LastRun>)], deadline: Instant, held: &mut Held) -> Result<Vec<Thread>, OpenError> {
    let wake =
        |at: usize| Some((at, BlockedCall::of(seized[at].0))).filter(|_| ptrace::interrupt(seized[at].0).is_ok());
    let mut pending: Vec<_> = (0..seized.len()).filter_map(wake).collect();
    let (mut stopped, started) = (Vec::new(), Instant::now());
    while !pending.is_empty() && Instant::now() < deadline {
        let is_slow = started.elapsed() > Duration::from_millis(1);
        pending.retain(|&(at, call)| {
            let thread = seized[at].0;
            let Some(was_stopped) = poll(thread, held) else { return !is_slow || !has_ended(thread.as_raw()) };
            if let Ok(mut registers) = UserRegisters::read(thread) {
                registers.recall_system_call(thread, call, false);
                // A call that the program's own stop signal broke off is not ours to restart.
                stopped.push((at, registers, if was_stopped { None } else { blocked::restart(thread, registers) }));
            }
            false
        });
        if is_slow { thread::sleep(Duration::from_micros(200)) } else { thread::yield_now() }
    }
    if let Some((at, _)) = pending.first() {
        let cause = format!("thread {} does not stop: it is in an uninterruptible wait", seized[*at].0);
        return Err(OpenError::new(cause, "try again once its input or output has finished"));
    }
    stopped.sort_by_key(|(at, ..)| *at);
    let mut threads = Vec::new();
    for (at, registers, restarted) in stopped {
        let (thread, last_run) = seized[at];
        held.restarted.extend(restarted.is_some().then_some((thread, registers)));
        if let Some(wait) = restarted.and_then(|call| call.timed(last_run)) {
            wait.shorten();
            held.waits.push(wait);
        }
        threads.push(read_thread(thread, registers));
    }
    Ok(threads)
}

/// `None` while the thread runs on, and then whether a stop signal had stopped it.
fn poll(thread: Pid, held: &mut Held) -> Option<bool> {
    let flags = WaitPidFlag::WSTOPPED
        | WaitPidFlag::WEXITED
        | WaitPidFlag::WNOWAIT
        | WaitPidFlag::WNOHANG
        | WaitPidFlag::__WALL;
    match waitid(Id::Pid(thread), flags) {
        Ok(WaitStatus::PtraceEvent(_, signal, event)) => {
            held.threads.push((thread, (event == 0).then_some(signal)));
            // A program that embeds offsight and waits for this child would take the report for the child's end.
            if event != 0 {
                let _ = waitid(Id::Pid(thread), flags - WaitPidFlag::WEXITED - WaitPidFlag::WNOWAIT);
            }
            Some(event != 0 && signal != Signal::SIGTRAP)
        }
        Ok(WaitStatus::StillAlive) | Err(Errno::EINTR) => None,
        // It ended, or stopped for a real-time signal, which nix cannot name and the end of our thread delivers.
        _ => Some(false),
    }
}

/// A stopped thread with all its registers.
pub fn read_thread(thread: Pid, general: UserRegisters) -> Thread {
    let mut registers = general.general();
    native::read_floating(thread, &mut registers);
    Thread { id: thread.as_raw() as u32, signal: None, registers }
}
