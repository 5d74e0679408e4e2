//! Lets a system call go on that our stop has broken off.
//!
//! The kernel restarts most calls after a stop. Those that signal(7) lists, such as `epoll_wait`, fail with `EINTR`
//! instead. So their result is changed to the kernel's own request for a restart, as soon as the thread has stopped.
//! From then on the call needs nothing more of us, and it still fails if a signal's handler runs.

use std::fs;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use offsight_machine::native::{EPOLL_WAITS, RESTART_HEEDS_HANDLERS, UserRegisters};

/// Which argument of `epoll_wait` it is.
const TIMEOUT: usize = 3;
/// `/proc/stat` counts in these.
const TICK: Duration = Duration::from_millis(10);

/// Calls that have done nothing when they fail with `EINTR`, which is not so of `close`. So are [`EPOLL_WAITS`].
const REPEATABLE: [i64; 22] = [
    libc::SYS_epoll_pwait2,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    // These fail only on a socket that has a timeout.
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_preadv2,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_pwritev2,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
    libc::SYS_sendfile,
];

/// When a thread last ran, by the scheduler's clock of the processor that it ran on.
#[derive(Clone, Copy)]
pub(crate) struct LastRun(Duration);

impl LastRun {
    pub fn of(thread: Pid) -> Option<LastRun> {
        let text = fs::read(format!("/proc/{thread}/task/{thread}/sched")).ok()?;
        let text = String::from_utf8_lossy(&text);
        // The first line has the thread's name, which can be anything.
        let line = text.lines().rfind(|line| line.starts_with("se.exec_start"))?;
        let milliseconds: u64 = line.split([':', '.']).nth(2)?.trim().parse().ok()?;
        (milliseconds > 0).then(|| LastRun(Duration::from_millis(milliseconds)))
    }
}

/// How far the scheduler's clocks of two processors can differ: each leaves out its interrupts and its stolen time.
fn clock_spread() -> Option<Duration> {
    let text = fs::read_to_string("/proc/stat").ok()?;
    let (mut interrupts, mut stolen) = (Vec::new(), Vec::new());
    for line in text.lines().skip(1).take_while(|line| line.starts_with("cpu")) {
        let ticks: Vec<u32> = line.split(' ').skip(6).take(3).map_while(|field| field.parse().ok()).collect();
        let [hard, soft, steal] = ticks[..] else { return None };
        interrupts.push(hard.checked_add(soft)?);
        stolen.push(steal);
    }
    let spread = |ticks: &[u32]| Some(TICK * (ticks.iter().max()? - ticks.iter().min()?));
    Some(spread(&interrupts)? + spread(&stolen)? + 3 * TICK)
}

/// The least time that a thread slept before we woke it.
fn slept(thread: Pid, before: LastRun) -> Option<Duration> {
    let measured = LastRun::of(thread)?.0.checked_sub(before.0)?;
    // The scheduler's clock is not adjusted, as that of timeouts is.
    measured.checked_sub(measured / 1000 + clock_spread()?)
}

/// Whether the code is the C library's, which does not use a call's argument registers again. Inline code may.
fn is_in_c_library(thread: Pid, pc: u64) -> bool {
    let maps = fs::read(format!("/proc/{thread}/maps")).unwrap_or_default();
    let holder = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        Some(line.rsplit_once('/').filter(|_| range.contains(&pc))?.1.to_string())
    };
    let name = String::from_utf8_lossy(&maps).lines().find_map(holder).unwrap_or_default();
    ["libc.so", "libc-2.", "ld-musl-"].iter().any(|start| name.starts_with(start))
}

/// A restarted wait whose timeout is in a register, and so can be cut to what is left of it.
pub(crate) struct TimedWait {
    thread: Pid,
    registers: UserRegisters,
    deadline: Instant,
}

impl TimedWait {
    /// Without this, a program that is looked at again and again would never reach its timeout.
    pub fn shorten(&self) {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let mut registers = self.registers;
        *registers.system_call_argument(TIMEOUT) = left.as_micros().div_ceil(1000) as u64;
        let _ = registers.write(self.thread);
    }
}

/// A call that will start again.
pub(crate) struct Restarted {
    thread: Pid,
    registers: UserRegisters,
}

/// Whether a thread has just left a call that failed with `EINTR`, and that may be made again.
pub fn is_interrupted(registers: &UserRegisters) -> bool {
    registers.system_call().is_some_and(|(call, result)| {
        result == -i64::from(libc::EINTR) && (REPEATABLE.contains(&call) || EPOLL_WAITS.contains(&call))
    })
}

/// `registers` are those of a thread that we have just stopped.
pub(crate) fn restart(thread: Pid, mut registers: UserRegisters) -> Option<Restarted> {
    if !is_interrupted(&registers) {
        return None;
    }
    registers.restart_system_call();
    registers.write(thread).ok()?;
    Some(Restarted { thread, registers })
}

/// Takes a restart back if a handler is about to run, where the kernel does not. `signal` is being delivered.
pub(crate) fn fail_for_handler(thread: Pid, signal: Option<Signal>, broken: &UserRegisters) {
    let set = |name| super::status_field(thread.as_raw(), name).and_then(|it| u64::from_str_radix(&it, 16).ok());
    let has_handler = || {
        let waiting = (set("SigPnd")? | set("ShdPnd")?) & !set("SigBlk")?;
        Some((waiting | signal.map_or(0, |signal| 1 << (signal as u32 - 1))) & set("SigCgt")? != 0)
    };
    if !RESTART_HEEDS_HANDLERS && has_handler() == Some(true) {
        let _ = broken.write(thread);
    }
}

impl Restarted {
    /// `before` is from just before the stop. The deadline may be late, and is never early.
    pub fn timed(self, before: Option<LastRun>) -> Option<TimedWait> {
        let Restarted { thread, mut registers } = self;
        let timeout = u64::try_from(*registers.system_call_argument(TIMEOUT) as i32).ok()?;
        let is_epoll = EPOLL_WAITS.contains(&registers.system_call()?.0);
        if !is_epoll || !is_in_c_library(thread, registers.pc()) {
            return None;
        }
        let waited = before.and_then(|before| slept(thread, before)).unwrap_or_default();
        let deadline = Instant::now() + Duration::from_millis(timeout).saturating_sub(waited);
        Some(TimedWait { thread, registers, deadline })
    }
}
