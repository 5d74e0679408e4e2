//! Starts the program in offsight's own place, with a tracer beside it.
//!
//! The process that the shell or the launcher started becomes the program. So no signal or status is ever passed on:
//! its parent, its process group and its terminal deal with the program itself.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{self, Pid};
use offsight_host::live;
use offsight_workspace::Error;

use crate::sys::process;
use crate::tracee::Tracee;

/// A batch system sends these to every process of a job, and the tracer must outlive the program's answer.
const MEANT_FOR_THE_PROGRAM: [Signal; 8] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU]
};
/// The tracer writes to the terminal from the background, and reports a file that grows too large as an error.
const OBSTACLES: [Signal; 4] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGXFSZ];

/// Why the program was not started.
pub struct NotStarted {
    /// The cause and the remedy.
    pub error: Error,
    /// The exit status: a shell's for a program that cannot be run, or else 2.
    pub status: u8,
}

impl From<Error> for NotStarted {
    fn from(error: Error) -> NotStarted {
        NotStarted { error, status: 2 }
    }
}

fn no_tracer(error: impl Into<io::Error>) -> NotStarted {
    Error::new(format!("cannot start the tracer: {}", error.into()), "check the limits on processes and files").into()
}

fn send(channel: &mut UnixStream, number: i32) -> io::Result<()> {
    channel.write_all(&number.to_ne_bytes())
}

fn receive(channel: &mut UnixStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    channel.read_exact(&mut bytes).map(|()| i32::from_ne_bytes(bytes))
}

/// Returns in the tracer, which is a new process. The calling one returns only if it cannot become the program.
pub(crate) fn launch(command: &[OsString]) -> Result<Tracee, NotStarted> {
    let (pid, (ours, theirs)) = (unistd::getpid(), UnixStream::pair().map_err(no_tracer)?);
    let adopts_orphans = pid.as_raw() == 1 || prctl::get_child_subreaper() == Ok(true);
    if process::fork_unseen(adopts_orphans).map_err(no_tracer)? {
        drop(ours);
        return Ok(become_tracer(pid, theirs).unwrap_or_else(|| std::process::exit(0)));
    }
    drop(theirs);
    await_tracer(ours)?;
    Err(become_program(command))
}

fn await_tracer(mut channel: UnixStream) -> Result<(), NotStarted> {
    process::allow_tracer(Some(Pid::from_raw(receive(&mut channel).map_err(no_tracer)?)));
    let outcome = send(&mut channel, 0).and_then(|()| receive(&mut channel));
    process::allow_tracer(None);
    match outcome.map_err(no_tracer)? {
        0 => Ok(()),
        error => {
            let (why, remedy) = live::why_denied(unistd::getpid().as_raw(), Errno::from_raw(error));
            Err(Error::new(format!("cannot trace the program: {why}"), remedy).into())
        }
    }
}

fn become_program(command: &[OsString]) -> NotStarted {
    // An argument of a process holds no zero.
    let words: Vec<CString> = command.iter().map(|word| CString::new(word.as_bytes()).unwrap_or_default()).collect();
    process::restore_inheritance();
    let Err(error) = unistd::execvp(&words[0], &words);
    let (why, remedy, status) = match error {
        Errno::ENOENT => ("it was not found", "check the path; a program in this folder is written `./NAME`", 127),
        _ => (error.desc(), "give an executable or a script that you may run", 126),
    };
    NotStarted { error: Error::new(format!("cannot run `{}`: {why}", command[0].display()), remedy), status }
}

/// `None` if the program's process has gone, or reports the failure itself.
fn become_tracer(pid: Pid, mut channel: UnixStream) -> Option<Tracee> {
    // Ctrl-C, Ctrl-Z and `kill -- -GROUP` then reach the program alone.
    let _ = unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0));
    MEANT_FOR_THE_PROGRAM.into_iter().chain(OBSTACLES).for_each(|signal| process::set_ignored(signal, true));
    process::set_ignored(Signal::SIGCHLD, false);
    let _ = SigSet::empty().thread_set_mask();

    send(&mut channel, unistd::getpid().as_raw()).and_then(|()| receive(&mut channel)).ok()?;
    let tracee = Tracee::seize(pid);
    send(&mut channel, tracee.as_ref().err().map_or(0, |error| *error as i32)).ok()?;
    drop(channel);

    // Whoever is at the other end of a pipe must see it close when the program closes it.
    process::close_from(3);
    let _ = unistd::dup2_stdout(io::stderr());
    if !io::stdin().is_terminal()
        && let Ok(nothing) = File::open("/dev/null")
    {
        let _ = unistd::dup2_stdin(nothing);
    }
    tracee.ok()
}
