//! Runs work without the interpreter's lock, and ends it at Ctrl-C.
//!
//! offsight installs no signal handler. Python runs its own only on the main thread, and only when that asks. So the main
//! thread hands long work to another, which lasts no longer than the work, and asks while it waits.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

use crate::failure::Outcome;
use crate::owner::{Held, Owner, Ticket};

const POLL: Duration = Duration::from_millis(20);
/// Cancelled work ends its compiler and removes its files within this time. Indexing goes on to its end, unattended.
const GRACE: Duration = Duration::from_secs(1);
/// As much as the command's main thread has.
const STACK: usize = 8 << 20;

/// Calls `cancel` if a signal's handler raises an exception, and passes that on.
pub fn heeding_signals<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
    cancel: impl FnOnce(),
) -> PyResult<T> {
    if nix::unistd::gettid() != nix::unistd::getpid() {
        return Ok(py.detach(work)?);
    }
    let (alive, mut ended) = mpsc::channel::<()>();
    let worker = thread::Builder::new().name("offsight".into()).stack_size(STACK).spawn(move || {
        let _alive = alive;
        work()
    })?;
    let mut is_running_after = |time| {
        let ended = &mut ended;
        py.detach(move || ended.recv_timeout(time)) == Err(RecvTimeoutError::Timeout)
    };
    while is_running_after(POLL) {
        if let Err(exception) = py.check_signals() {
            cancel();
            if !is_running_after(GRACE) {
                py.detach(|| drop(worker.join()));
            }
            return Err(exception);
        }
    }
    Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
}

impl<T: Send + Sync + 'static> Held<T> {
    /// For work that starts no compiler, and whose time does not grow with the program's data.
    pub fn briefly<R: Send>(&self, py: Python<'_>, work: impl Fn(&T, &Arc<Owner>) -> Outcome<R> + Sync) -> PyResult<R> {
        Ok(py.detach(|| self.owner().run(&Ticket::default(), || work(&*self.get()?, self.owner())))?)
    }

    /// For work that Ctrl-C should end. It may be run more than once.
    pub fn at_length<R: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl Fn(&T, &Arc<Owner>) -> Outcome<R> + Send + 'static,
    ) -> PyResult<R> {
        let (held, ticket) = (self.clone(), Arc::new(Ticket::default()));
        let own = ticket.clone();
        let work = move || held.owner().run(&own, || work(&*held.get()?, held.owner()));
        heeding_signals(py, work, || self.owner().interrupt(&ticket))
    }
}
