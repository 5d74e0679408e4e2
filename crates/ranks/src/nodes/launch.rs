//! Runs launchers, and hands on the lines that they print.

use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use offsight_workspace::Error;

use super::lines::MAX_LINE;
use crate::JobCanceller;

/// For all nodes together.
const MAX_OUTPUT: u64 = 2 << 30;
const MAX_COMPLAINT: usize = 600;
const TICK: Duration = Duration::from_millis(20);
/// How long a launcher gets to end, by itself and then after each signal.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Ended {
    pub has_timed_out: bool,
    /// The start of what the launchers wrote to standard error.
    pub complaint: String,
}

struct Launcher(Child);

impl Launcher {
    fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            let _ = killpg(Pid::from_raw(self.0.id().cast_signed()), signal);
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

/// Sends whole lines, many at a time. One that is too long to be a node's is cut into pieces.
fn forward(output: impl Read, batches: &SyncSender<Vec<u8>>) {
    let (mut output, mut batch) = (BufReader::with_capacity(1 << 16, output), Vec::new());
    while output.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut batch).is_ok_and(|count| count > 0) {
        batch.extend((batch.last() != Some(&b'\n')).then_some(b'\n'));
        let has_more = output.buffer().contains(&b'\n') && batch.len() < 1 << 16;
        if !has_more && batches.send(std::mem::take(&mut batch)).is_err() {
            return;
        }
    }
}

fn keep_start(mut errors: impl Read, kept: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = errors.read(&mut buffer) {
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        let room = MAX_COMPLAINT - kept.len();
        kept.extend(&buffer[..count.min(room)]);
    }
}

fn wait_for(mut is_over: impl FnMut() -> bool) {
    let deadline = Instant::now() + GRACE;
    while !is_over() && Instant::now() < deadline {
        thread::sleep(TICK / 10);
    }
}

/// Runs the commands side by side, until all have ended, the time is over, or `take` has had enough.
pub(super) fn run(
    commands: Vec<Command>,
    timeout: Duration,
    canceller: &JobCanceller,
    mut take: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> Result<Ended, Error> {
    let ((sender, batches), complaint) = (mpsc::sync_channel(64), Arc::new(Mutex::new(Vec::new())));
    let (mut launchers, mut listeners) = (Vec::new(), Vec::new());
    for mut command in commands {
        // In a group of its own, it can be ended with all that it has started.
        let started =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn();
        let mut child = started.map_err(|error| {
            Error::new(
                format!("cannot start `{}`: {error}", command.get_program().display()),
                "check that it is on PATH",
            )
        })?;
        if let Some((output, errors)) = child.stdout.take().zip(child.stderr.take()) {
            let (sender, complaint) = (sender.clone(), complaint.clone());
            thread::spawn(move || forward(output, &sender));
            listeners.push(thread::spawn(move || keep_start(errors, &complaint)));
        }
        launchers.push(Launcher(child));
    }
    drop(sender);

    let (started, mut heard, mut total, mut has_timed_out) = (Instant::now(), Instant::now(), 0, false);
    let mut is_whole = false;
    while canceller.proceed().is_ok() && total < MAX_OUTPUT {
        // The time that merging takes is not the nodes' fault, so what has arrived is always taken.
        let batch = batches.try_recv().or_else(|_| {
            has_timed_out = started.elapsed() > timeout;
            if has_timed_out { Err(RecvTimeoutError::Timeout) } else { batches.recv_timeout(TICK) }
        });
        match batch {
            Ok(batch) => {
                total += batch.len() as u64;
                is_whole = batch.split(|byte| *byte == b'\n').try_for_each(&mut take).is_break();
                heard = Instant::now();
            }
            Err(RecvTimeoutError::Disconnected) => is_whole = true,
            // What a launcher leaves running may keep its output open.
            Err(RecvTimeoutError::Timeout) => {
                is_whole = launchers.iter_mut().all(Launcher::has_ended) && heard.elapsed() > GRACE
            }
        }
        if is_whole || has_timed_out {
            break;
        }
    }
    if is_whole {
        wait_for(|| launchers.iter_mut().all(Launcher::has_ended) && listeners.iter().all(|it| it.is_finished()));
    }
    launchers.iter_mut().for_each(|launcher| launcher.signal(Signal::SIGTERM));
    wait_for(|| launchers.iter_mut().all(Launcher::has_ended));
    canceller.proceed()?;
    let complaint = String::from_utf8_lossy(&complaint.lock().unwrap_or_else(PoisonError::into_inner)).into_owned();
    Ok(Ended {
        has_timed_out: has_timed_out && !is_whole,
        complaint: complaint.split_whitespace().collect::<Vec<_>>().join(" "),
    })
}
