//! Splitting offsight in two, and what each half does with what it has inherited.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{self, SigHandler, Signal};
use nix::unistd::{self, ForkResult, Pid};

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before `main`, Rust ignores SIGPIPE and opens any standard stream that is closed. This runs earlier still.
extern "C" fn note_inheritance() {
    // SAFETY: these calls only ask, and zeros are a `sigaction`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut action);
        WAS_SIGPIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
        for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
            was_closed.store(libc::fcntl(descriptor, libc::F_GETFD) < 0, Ordering::Relaxed);
        }
    }
}

// SAFETY: the function needs nothing of Rust's runtime.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITANCE: extern "C" fn() = note_inheritance;

/// Undoes what Rust's runtime did, just before an `exec`.
pub fn restore_inheritance() {
    set_ignored(Signal::SIGPIPE, WAS_SIGPIPE_IGNORED.load(Ordering::Relaxed));
    for (descriptor, _) in (0..).zip(&WAS_CLOSED).filter(|(_, was_closed)| was_closed.load(Ordering::Relaxed)) {
        // SAFETY: the descriptor stays open until the `exec`.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

pub fn set_ignored(signal: Signal, is_ignored: bool) {
    // SAFETY: neither of these runs any code.
    let _ = unsafe { signal::signal(signal, if is_ignored { SigHandler::SigIgn } else { SigHandler::SigDfl }) };
}

/// Makes a process that the caller's `wait` does not see, and for whose end it gets no signal. Returns true in that one.
///
/// It is a grandchild, and its parent ends at once. If orphans would fall to the caller, its parent stays instead.
/// The caller must have no other thread.
pub fn fork_unseen(adopts_orphans: bool) -> nix::Result<bool> {
    // SAFETY: with no flags this is `fork` without SIGCHLD, and no other thread can hold a lock. The C library does not
    // know of the child, which uses it only to fork again and to wait.
    unsafe {
        let child = Errno::result(libc::syscall(libc::SYS_clone, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize))?;
        if child != 0 {
            if !adopts_orphans {
                libc::waitpid(child as i32, std::ptr::null_mut(), libc::__WALL);
            }
            return Ok(false);
        }
        match unistd::fork() {
            Ok(ForkResult::Child) => return Ok(true),
            Ok(ForkResult::Parent { child }) if adopts_orphans => {
                libc::setpgid(0, 0);
                close_from(0);
                libc::waitpid(child.as_raw(), std::ptr::null_mut(), 0);
            }
            _ => {}
        }
        libc::_exit(0)
    }
}

/// Lets a process that is no ancestor trace this one, where Yama would forbid it.
pub fn allow_tracer(tracer: Option<Pid>) {
    // SAFETY: it takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, tracer.map_or(0, Pid::as_raw) as libc::c_ulong, 0, 0, 0) };
}

/// Keeps the kernel from writing a core of a process.
pub fn forbid_core(pid: Pid) {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call reads one whole `rlimit`, and writes none.
    unsafe { libc::prlimit(pid.as_raw(), libc::RLIMIT_CORE, &raw const none, std::ptr::null_mut()) };
}

/// Closes the inherited descriptors from `first` on. No `File` may own one of them.
pub fn close_from(first: i32) {
    let listed = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor >= first) {
        // SAFETY: nothing owns it.
        unsafe { libc::close(descriptor) };
    }
}

/// The process group that may read the terminal on standard input.
pub fn foreground() -> Option<Pid> {
    // SAFETY: it takes no pointer.
    Errno::result(unsafe { libc::tcgetpgrp(0) }).ok().map(Pid::from_raw)
}

/// The terminal on standard input, taken from the program until this is dropped.
pub struct Foreground {
    owner: Pid,
    modes: libc::termios,
}

impl Foreground {
    pub fn take(owner: Pid) -> Option<Foreground> {
        // SAFETY: zeros are a `termios`, and each call gets a whole one.
        unsafe {
            let mut modes: libc::termios = std::mem::zeroed();
            Errno::result(libc::tcgetattr(0, &raw mut modes)).ok()?;
            Errno::result(libc::tcsetpgrp(0, libc::getpgrp())).ok()?;
            // The program may have the terminal in raw mode.
            let (c_oflag, c_lflag) = (modes.c_oflag | libc::OPOST | libc::ONLCR, modes.c_lflag | libc::ISIG);
            libc::tcsetattr(0, libc::TCSADRAIN, &libc::termios { c_oflag, c_lflag, ..modes });
            Some(Foreground { owner, modes })
        }
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        // SAFETY: the call gets a whole `termios`.
        unsafe {
            libc::tcsetattr(0, libc::TCSADRAIN, &raw const self.modes);
            libc::tcsetpgrp(0, self.owner.as_raw());
        }
    }
}
