//! The scratch process, and the thread that traces it.
//!
//! ptrace ties a tracee to one thread, while a session may move between threads. So a thread of its own does
//! the tracing. When that thread ends, in whatever way, the kernel kills the process.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{self, Signal};
use nix::sys::uio::{self, RemoteIoVec};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::time::ClockId;
use nix::unistd::Pid;
use offsight_machine::Machine;
use offsight_resolver::{Diagnostic, Outcome};

use super::processor::{self, State};
use super::stub;
use crate::no_sandbox;

/// How often a running function is checked for cancellation and its time limit.
const WATCH: Duration = Duration::from_millis(20);
/// The most pieces that one system call can copy.
const MAX_PIECES: usize = 1024;

type Job = Box<dyn FnOnce(Pid) + Send>;

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// It was about to make a system call, which the kernel will skip.
    SystemCall,
    /// The processor raised this signal, with the kernel's reason and address.
    Fault(Signal, i32, u64),
    /// A signal came from outside. It is never delivered.
    Interrupted,
}

pub struct Tracee {
    pid: Pid,
    jobs: Option<mpsc::Sender<Job>>,
    tracer: Option<JoinHandle<()>>,
}

fn lost(error: Errno) -> Box<Diagnostic> {
    match error {
        Errno::ESRCH => {
            no_sandbox("the scratch process was killed").help("try again; the system may be short of memory")
        }
        _ => no_sandbox(format!("the scratch process cannot be controlled: {}", error.desc())),
    }
}

fn spawn() -> std::io::Result<Child> {
    let executable = MFdFlags::from_bits_retain(libc::MFD_EXEC);
    // Older kernels do not know the flag.
    let create = |flags| memfd_create(c"offsight-sandbox", MFdFlags::MFD_CLOEXEC | flags);
    let mut file = File::from(create(executable).or_else(|_| create(MFdFlags::empty()))?);
    file.write_all(&stub::executable())?;
    let mut command = Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
    // Its own process group keeps it from the terminal's signals.
    command.arg0("offsight-sandbox").env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// Takes the report of the stop, which a program that embeds offsight would else get from its own `wait`.
pub fn wait(pid: Pid) -> nix::Result<Event> {
    let event = await_stop(pid)?;
    let _ = waitid(Id::Pid(pid), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::__WALL);
    Ok(event)
}

/// Never reaps, so that the id stays the scratch process's until the tracer ends.
fn await_stop(pid: Pid) -> nix::Result<Event> {
    let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    loop {
        return match waitid(Id::Pid(pid), flags) {
            Err(Errno::EINTR) => continue,
            Ok(WaitStatus::PtraceSyscall(_)) => Ok(Event::SystemCall),
            Ok(WaitStatus::PtraceEvent(_, signal, 0)) => {
                let info = ptrace::getsiginfo(pid)?;
                let is_raised =
                    info.si_code > 0 && !matches!(signal, Signal::SIGSTOP | Signal::SIGCONT | Signal::SIGHUP);
                Ok(if is_raised {
                    let address = stub::fault_address(&info);
                    Event::Fault(signal, info.si_code, Machine::host().map_or(address, |host| host.untagged(address)))
                } else {
                    Event::Interrupted
                })
            }
            Ok(WaitStatus::PtraceEvent(..)) | Err(Errno::EINVAL) => Ok(Event::Interrupted),
            Ok(_) | Err(_) => Err(Errno::ESRCH),
        };
    }
}

fn seize(pid: Pid) -> nix::Result<State> {
    ptrace::seize(pid, Options::PTRACE_O_EXITKILL | Options::PTRACE_O_TRACESYSGOOD)?;
    ptrace::interrupt(pid)?;
    wait(pid)?;
    State::of(pid)
}

/// Lets the stub's own code run.
pub fn run_to_trap(pid: Pid) -> nix::Result<()> {
    loop {
        ptrace::cont(pid, None)?;
        match wait(pid)? {
            Event::Interrupted => {}
            Event::Fault(Signal::SIGTRAP, ..) => return Ok(()),
            _ => return Err(Errno::EFAULT),
        }
    }
}

/// Has the stub make a system call. This overwrites the general registers.
fn inject(pid: Pid, number: i64, arguments: [u64; 6]) -> nix::Result<nix::Result<()>> {
    processor::start_system_call(pid, number, arguments)?;
    run_to_trap(pid)?;
    let result = processor::system_call_result(pid)?;
    Ok(if (-4095..0).contains(&result) { Err(Errno::from_raw(-result as i32)) } else { Ok(()) })
}

impl Tracee {
    /// Returns the state in which the process first stopped.
    pub fn start() -> Outcome<(Tracee, State)> {
        let ((jobs, pending), (report, reported)) = (mpsc::channel::<Job>(), mpsc::channel());
        let trace = move || {
            let mut child = match spawn() {
                Ok(child) => child,
                Err(error) => {
                    return drop(report.send(Err(no_sandbox(format!("a scratch process cannot be started: {error}")))));
                }
            };
            let pid = Pid::from_raw(child.id() as i32);
            let seized = seize(pid).map(|state| (pid, state)).map_err(|error| {
                no_sandbox(format!("ptrace is denied ({})", error.desc())).help(
                    "a container needs `--cap-add SYS_PTRACE`, kernel.yama.ptrace_scope must be below 2, and no debugger may follow offsight's children",
                )
            });
            let is_seized = seized.is_ok();
            if report.send(seized).is_ok() && is_seized {
                pending.into_iter().for_each(|job| job(pid));
            }
            let _ = child.kill();
            while matches!(
                nix::sys::wait::waitpid(pid, Some(WaitPidFlag::__WALL)),
                Err(Errno::EINTR)
                    | Ok(WaitStatus::Stopped(..) | WaitStatus::PtraceEvent(..) | WaitStatus::PtraceSyscall(_))
            ) {}
        };
        let tracer = thread::Builder::new().name("offsight-sandbox".into()).spawn(trace).map_err(no_sandbox)?;
        let (pid, state) = reported.recv().map_err(no_sandbox)??;
        Ok((Tracee { pid, jobs: Some(jobs), tracer: Some(tracer) }, state))
    }

    fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(Pid) -> nix::Result<T> + Send + 'static,
    ) -> Receiver<nix::Result<T>> {
        let (answer, answered) = mpsc::sync_channel(1);
        let _ = self.jobs.as_ref().map(|jobs| jobs.send(Box::new(move |pid| drop(answer.send(job(pid))))));
        answered
    }

    /// The outer error is that the process is lost, and the inner one is the system call's own.
    pub fn try_system_call(&self, number: i64, arguments: [u64; 6]) -> Outcome<nix::Result<()>> {
        self.submit(move |pid| inject(pid, number, arguments)).recv().unwrap_or(Err(Errno::ESRCH)).map_err(lost)
    }

    fn change_memory(&self, number: i64, range: Range<u64>, protection: i32, flags: i32) -> Outcome<()> {
        let arguments = [range.start, range.end - range.start, protection as u64, flags as u64, u64::MAX, 0];
        self.try_system_call(number, arguments)?.map_err(|error| {
            no_sandbox(format!("the scratch process cannot have memory at {:#x}: {}", range.start, error.desc()))
        })
    }

    /// Maps zeros that can be read, written and run.
    pub fn map(&self, range: Range<u64>) -> Outcome<()> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        self.change_memory(libc::SYS_mmap, range, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC, flags)
    }

    pub fn protect(&self, range: Range<u64>, is_writable: bool, is_runnable: bool) -> Outcome<()> {
        let write = if is_writable { libc::PROT_WRITE } else { 0 };
        let run = if is_runnable { libc::PROT_EXEC } else { 0 };
        self.change_memory(libc::SYS_mprotect, range, libc::PROT_READ | write | run, 0)
    }

    pub fn unmap(&self, range: Range<u64>) -> Outcome<()> {
        self.change_memory(libc::SYS_munmap, range, 0, 0)
    }

    /// Runs from this state to the next stop, or for one instruction. Once `is_overdue`, it is interrupted.
    pub fn resume(&self, state: State, is_single: bool, is_overdue: impl Fn() -> bool) -> Outcome<(Event, State)> {
        let stopped = self.submit(move |pid| state.run(pid, is_single));
        loop {
            match stopped.recv_timeout(WATCH) {
                Ok(outcome) => return outcome.map_err(lost),
                Err(RecvTimeoutError::Timeout) if is_overdue() => {
                    signal::kill(self.pid, Signal::SIGSTOP).map_err(lost)?
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(lost(Errno::ESRCH)),
            }
        }
    }

    pub fn processor_time(&self) -> Duration {
        ClockId::pid_cpu_clock_id(self.pid).and_then(ClockId::now).map_or(Duration::ZERO, Duration::from)
    }

    pub fn write(&self, pieces: &[(u64, &[u8])]) -> Outcome<()> {
        // Only a write through this file brings the instruction cache up to date.
        if processor::NEEDS_FLUSH {
            let memory = File::options().write(true).open(format!("/proc/{}/mem", self.pid));
            let write = |memory: File| pieces.iter().try_for_each(|(at, bytes)| memory.write_all_at(bytes, *at));
            return memory
                .and_then(write)
                .map_err(|error| lost(error.raw_os_error().map_or(Errno::ESRCH, Errno::from_raw)));
        }
        for pieces in pieces.chunks(MAX_PIECES) {
            let remote: Vec<_> =
                pieces.iter().map(|(at, bytes)| RemoteIoVec { base: *at as usize, len: bytes.len() }).collect();
            let local: Vec<_> = pieces.iter().map(|(_, bytes)| IoSlice::new(bytes)).collect();
            all_copied(uio::process_vm_writev(self.pid, &local, &remote), &remote)?;
        }
        Ok(())
    }

    pub fn read(&self, pieces: &mut [(u64, &mut [u8])]) -> Outcome<()> {
        for pieces in pieces.chunks_mut(MAX_PIECES) {
            let remote: Vec<_> =
                pieces.iter().map(|(at, bytes)| RemoteIoVec { base: *at as usize, len: bytes.len() }).collect();
            let mut local: Vec<_> = pieces.iter_mut().map(|(_, bytes)| IoSliceMut::new(bytes)).collect();
            all_copied(uio::process_vm_readv(self.pid, &mut local, &remote), &remote)?;
        }
        Ok(())
    }
}

fn all_copied(count: nix::Result<usize>, pieces: &[RemoteIoVec]) -> Outcome<()> {
    let is_whole = count.map_err(lost)? == pieces.iter().map(|piece| piece.len).sum::<usize>();
    if is_whole { Ok(()) } else { Err(lost(Errno::EFAULT)) }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // The tracer may be waiting for a function that never returns.
        let _ = signal::kill(self.pid, Signal::SIGKILL);
        self.jobs = None;
        let _ = self.tracer.take().map(JoinHandle::join);
    }
}
