//! Holds every thread of a live process still.
//!
//! Threads are seized and interrupted, and no signal is sent. Their stops are never reaped either, so
//! the kernel keeps a signal that was about to be delivered. However the tracer ends, even by
//! `SIGKILL`, the process goes on as it was.

use std::collections::HashSet;
use std::fs;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options, regset};
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use offsight_eval::{MachineCall, Thread};

use crate::{OpenError, notes};

const PATIENCE: Duration = Duration::from_secs(10);

/// ptrace ties a tracee to one thread of ours, so a thread of its own takes the process and lets it go.
pub(crate) struct Tracer {
    release: mpsc::Sender<()>,
    holder: Option<JoinHandle<()>>,
}

impl Tracer {
    pub fn attach(pid: i32) -> Result<(Tracer, Vec<Thread>), OpenError> {
        let (report, reported) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let hold = move || {
            let mut held = Vec::new();
            let _ = report.send(stop_all(pid, &mut held));
            let _ = released.recv();
            for (thread, signal) in held {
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

fn status_field(thread: i32, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_string()))
}

fn has_ended(thread: i32) -> bool {
    status_field(thread, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

fn denied(pid: i32, thread: i32, error: Errno) -> OpenError {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let (why, remedy) = match status_field(thread, "TracerPid").filter(|tracer| tracer != "0") {
        Some(tracer) => {
            (format!("process {tracer} is already tracing it"), "detach that debugger, or have it write a core")
        }
        None if pid as u32 == std::process::id() => ("it is this process".into(), "give the id of another one"),
        None if error != Errno::EPERM => (error.desc().into(), "open a core of it instead"),
        None if scope.trim() == "3" => {
            ("kernel.yama.ptrace_scope is 3, which forbids ptrace".into(), "open a core of it instead")
        }
        None if matches!(scope.trim(), "1" | "2") => (
            format!("ptrace is denied, and kernel.yama.ptrace_scope is {}", scope.trim()),
            "run as root, or as its owner after `sysctl kernel.yama.ptrace_scope=0`",
        ),
        None => ("ptrace is denied".into(), "run as its owner or as root; a container needs `--cap-add SYS_PTRACE`"),
    };
    OpenError::new(format!("cannot attach to process {pid}: {why}"), remedy)
}

/// Stops threads until no new one appears. `held` gets those to detach from, each with the signal to hand back.
fn stop_all(pid: i32, held: &mut Vec<(Pid, Option<Signal>)>) -> Result<Vec<Thread>, OpenError> {
    let (mut seen, mut threads, deadline) = (HashSet::new(), Vec::new(), Instant::now() + PATIENCE);
    loop {
        let listed = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let ids = listed.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
        let new: Vec<i32> = ids.filter(|id| seen.insert(*id)).collect();
        if new.is_empty() {
            break;
        }
        let mut seized = Vec::new();
        for id in new {
            let thread = Pid::from_raw(id);
            match ptrace::seize(thread, Options::empty()).and_then(|()| ptrace::interrupt(thread)) {
                Ok(()) => seized.push(thread),
                Err(_) if has_ended(id) => {}
                Err(error) => return Err(denied(pid, id, error)),
            }
        }
        for thread in seized {
            wait_for(thread, deadline, held)?;
            threads.extend(read_thread(thread));
        }
    }
    if threads.is_empty() {
        return Err(OpenError::new(format!("there is no running process {pid}"), "check the id with `ps`"));
    }
    threads.sort_by_key(|thread| thread.id != pid as u32);
    Ok(threads)
}

fn wait_for(thread: Pid, deadline: Instant, held: &mut Vec<(Pid, Option<Signal>)>) -> Result<(), OpenError> {
    let flags = WaitPidFlag::WSTOPPED
        | WaitPidFlag::WEXITED
        | WaitPidFlag::WNOWAIT
        | WaitPidFlag::WNOHANG
        | WaitPidFlag::__WALL;
    loop {
        match waitid(Id::Pid(thread), flags) {
            Ok(WaitStatus::PtraceEvent(_, signal, event)) => held.push((thread, (event == 0).then_some(signal))),
            Ok(WaitStatus::StillAlive) | Err(Errno::EINTR) if !has_ended(thread.as_raw()) => {
                if Instant::now() > deadline {
                    let cause = format!("thread {thread} does not stop: it is in an uninterruptible wait");
                    return Err(OpenError::new(cause, "try again once its input or output has finished"));
                }
                thread::sleep(Duration::from_micros(200));
                continue;
            }
            // It ended, or stopped for a real-time signal, which nix cannot name and the end of our thread delivers.
            _ => {}
        }
        return Ok(());
    }
}

fn read_thread(thread: Pid) -> Option<Thread> {
    let r = ptrace::getregs(thread).ok()?;
    let mut registers = notes::general_registers([
        r.r15, r.r14, r.r13, r.r12, r.rbp, r.rbx, r.r11, r.r10, r.r9, r.r8, r.rax, r.rcx, r.rdx, r.rsi, r.rdi,
        r.orig_rax, r.rip, r.cs, r.eflags, r.rsp, r.ss, r.fs_base, r.gs_base, r.ds, r.es, r.fs, r.gs,
    ]);
    if let Ok(floating) = ptrace::getregset::<regset::NT_PRFPREG>(thread) {
        let content: Vec<u8> =
            floating.st_space.iter().chain(&floating.xmm_space).flat_map(|word| word.to_le_bytes()).collect();
        notes::add_floating_registers(&mut registers, &content);
        registers.set(MachineCall::MXCSR, Some(floating.mxcsr.into()));
        registers.set(MachineCall::X87_CONTROL, Some(floating.cwd.into()));
    }
    Some(Thread { id: thread.as_raw() as u32, signal: None, registers })
}
