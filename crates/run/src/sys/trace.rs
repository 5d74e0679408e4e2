//! `ptrace` and `waitid`, for real-time signals too.

use std::mem::MaybeUninit;

use nix::errno::Errno;
use nix::libc::{self, c_long};
use nix::unistd::Pid;

/// Why a traced thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    /// It is about to get this signal.
    Signal(i32),
    /// It was interrupted, has just started, or was continued after a group stop.
    Pause,
    /// A stop signal has stopped its process.
    GroupStop,
    /// It enters or leaves a system call.
    SystemCall,
    /// It has made a thread or a process.
    Spawn,
    Exec,
    Exit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resume {
    Continue = libc::PTRACE_CONT as isize,
    Step = libc::PTRACE_SINGLESTEP as isize,
    ToSystemCall = libc::PTRACE_SYSCALL as isize,
    /// It stays in its group stop, and reports when that ends.
    Listen = libc::PTRACE_LISTEN as isize,
    Detach = libc::PTRACE_DETACH as isize,
}

/// A `siginfo_t`.
#[derive(Clone, Copy)]
pub struct RawSignal(pub [u8; 128]);

impl RawSignal {
    const ADDRESS: std::ops::Range<usize> = 16..24;

    fn field(&self, index: usize) -> i32 {
        i32::from_ne_bytes(self.0.as_chunks().0[index])
    }

    pub fn signal(&self) -> i32 {
        self.field(0)
    }

    pub fn code(&self) -> i32 {
        self.field(2)
    }

    /// Whether a process or a timer sent it, and no instruction raised it.
    pub fn is_sent(&self) -> bool {
        self.code() <= 0
    }

    /// Has a fault that names one address name another.
    pub fn move_fault(&mut self, from: u64, to: u64) {
        if self.0[RawSignal::ADDRESS] == from.to_ne_bytes() {
            self.0[RawSignal::ADDRESS].copy_from_slice(&to.to_ne_bytes());
        }
    }
}

/// # Safety
/// Where the request takes `data` for a pointer, it must lead to as much memory as the request uses.
unsafe fn ptrace(request: c_long, thread: Pid, address: usize, data: usize) -> nix::Result<()> {
    // SAFETY: the caller vouches for the memory.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(thread.as_raw()), address, data) })
        .map(drop)
}

/// A thread that was killed meanwhile cannot be resumed, and will report its end.
pub fn resume(how: Resume, thread: Pid, signal: i32) {
    // SAFETY: these requests take no pointer.
    let _ = unsafe { ptrace(how as c_long, thread, 0, signal as usize) };
}

pub fn signal_info(thread: Pid) -> nix::Result<RawSignal> {
    let mut info = RawSignal([0; _]);
    // SAFETY: the kernel writes a `siginfo_t`, which has 128 bytes.
    unsafe { ptrace(libc::PTRACE_GETSIGINFO.into(), thread, 0, info.0.as_mut_ptr() as usize) }.map(|()| info)
}

pub fn set_signal_info(thread: Pid, info: &RawSignal) {
    // SAFETY: the kernel reads a `siginfo_t`.
    let _ = unsafe { ptrace(libc::PTRACE_SETSIGINFO.into(), thread, 0, info.0.as_ptr() as usize) };
}

/// Bit 0 is signal 1.
pub fn signal_mask(thread: Pid) -> nix::Result<u64> {
    let mut mask = 0_u64;
    // SAFETY: the kernel writes as many bytes as it is told.
    unsafe { ptrace(libc::PTRACE_GETSIGMASK.into(), thread, size_of::<u64>(), &raw mut mask as usize) }.map(|()| mask)
}

pub fn set_signal_mask(thread: Pid, mask: u64) {
    // SAFETY: the kernel reads as many bytes as it is told.
    let _ = unsafe { ptrace(libc::PTRACE_SETSIGMASK.into(), thread, size_of::<u64>(), &raw const mask as usize) };
}

pub fn send_to_thread(thread: Pid, signal: i32) {
    // SAFETY: it takes no pointer. The id of a traced thread is not reused before it is reaped.
    unsafe { libc::syscall(libc::SYS_tkill, c_long::from(thread.as_raw()), c_long::from(signal)) };
}

/// The thread, and its status if it has stopped and not ended.
fn wait_id(thread: Option<Pid>, flags: i32) -> nix::Result<Option<(Pid, Option<i32>)>> {
    let (kind, id) = thread.map_or((libc::P_ALL, 0), |thread| (libc::P_PID, thread.as_raw().cast_unsigned()));
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // The sandbox for calls is another thread's tracee.
    let flags = flags | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeros are a `siginfo_t`, and `waitid` leaves them or fills in the fields that are read here.
    unsafe {
        while let Err(error) = Errno::result(libc::waitid(kind, id, info.as_mut_ptr(), flags)) {
            if error != Errno::EINTR {
                return Err(error);
            }
        }
        let info = info.assume_init();
        let status = matches!(info.si_code, libc::CLD_TRAPPED | libc::CLD_STOPPED).then(|| info.si_status());
        Ok((info.si_pid() != 0).then(|| (Pid::from_raw(info.si_pid()), status)))
    }
}

fn report(status: i32) -> Report {
    match (status >> 8, status & 0xff) {
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Report::SystemCall,
        (0, signal) => Report::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Report::Pause,
        (libc::PTRACE_EVENT_STOP, _) => Report::GroupStop,
        (libc::PTRACE_EVENT_EXEC, _) => Report::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Report::Exit,
        _ => Report::Spawn,
    }
}

/// The next news of one thread or of any: why it stopped, or `None` if it ended.
///
/// The end of `process` is not reaped. So its parent learns of it only when the tracer has said its last word.
pub fn wait(thread: Option<Pid>, blocks: bool, process: Pid) -> nix::Result<Option<(Pid, Option<Report>)>> {
    let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | if blocks { 0 } else { libc::WNOHANG };
    while let Some((thread, status)) = wait_id(thread, flags)? {
        if status.is_none() && thread == process {
            return Ok(Some((thread, None)));
        }
        let kind = if status.is_some() { libc::WSTOPPED } else { libc::WEXITED };
        if let Ok(Some((_, status))) = wait_id(Some(thread), kind | libc::WNOHANG) {
            return Ok(Some((thread, status.map(report))));
        }
    }
    Ok(None)
}
