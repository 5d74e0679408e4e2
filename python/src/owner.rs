//! Who keeps a stop alive.
//!
//! Any frame or value keeps its stop open, and so a live process still. Python frees objects when it likes, so they hold
//! only weak handles, and the stop's **owner** holds all the rest. Closing it drops those.

use std::any::Any;
use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

use offsight::escape;
use offsight_resolver::Code;
use offsight_workspace::Stamp;

use crate::failure::{Failure, Outcome};

/// Cancels all work on a stop, or lets it go on.
pub type Switch = Box<dyn Fn(bool) + Send + Sync>;

pub struct Owner {
    /// After a fork, the child has neither the threads that trace, nor a right to end what they trace.
    process: u32,
    set_cancelled: Switch,
    /// Those that are mapped. Reading beyond the end of one would end the interpreter with a `SIGBUS`.
    files: Vec<Stamp>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    items: HashMap<u64, Arc<dyn Any + Send + Sync>>,
    next_key: u64,
    running: usize,
    is_closed: bool,
    /// The operations that were interrupted and have not yet ended. The stop is cancelled while there are any.
    interrupted: usize,
    /// How often it was cancelled.
    epoch: u64,
}

/// One operation. Its flags change only under the owner's lock.
#[derive(Default)]
pub struct Ticket {
    is_interrupted: AtomicBool,
    is_done: AtomicBool,
}

/// A handle that lasts until its owner is closed.
pub struct Held<T>(Arc<Slot<T>>);

struct Slot<T> {
    owner: Arc<Owner>,
    key: u64,
    item: Weak<T>,
}

fn closed() -> Failure {
    Failure::new(Code::Stale, "this is from a stop that has been closed", "read what you need before closing the stop")
}

/// Runs this when it is dropped, also in a panic.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Owner {
    pub fn new<'a>(set_cancelled: Switch, files: impl IntoIterator<Item = &'a Path>) -> Arc<Owner> {
        let mapped = |path: &Path| Some(Stamp::take(&std::path::absolute(path).ok()?));
        let (files, (state, changed)) = (files.into_iter().filter_map(mapped).collect(), Default::default());
        Arc::new(Owner { process: std::process::id(), set_cancelled, files, state, changed })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(self.lock(), condition).unwrap_or_else(PoisonError::into_inner)
    }

    fn is_forked(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn is_closed(&self) -> bool {
        self.is_forked() || self.lock().is_closed
    }

    /// It takes no lock, since a thread that a fork has left behind may hold one.
    pub fn check(&self) -> Outcome<()> {
        if self.is_forked() {
            let message = "this was opened in another process, before a fork";
            return Err(Failure::new(Code::Stale, message, "open it again in this process"));
        }
        // A file that was replaced or removed stays as it was for those who have it mapped.
        self.files.iter().find(|file| file.is_overwritten()).map_or(Ok(()), |file| {
            let message =
                format!("`{}` has been written to since it was opened", escape(&file.path().to_string_lossy()));
            Err(Failure::new(Code::Stale, message, "open it again"))
        })
    }

    pub fn hold<T: Send + Sync + 'static>(self: &Arc<Self>, item: T) -> Held<T> {
        let (item, mut state) = (Arc::new(item), self.lock());
        state.next_key += 1;
        let key = state.next_key;
        state.items.insert(key, item.clone());
        Held(Arc::new(Slot { owner: self.clone(), key, item: Arc::downgrade(&item) }))
    }

    /// Cancelling stops the work of every thread. So work that another's interruption has met starts again.
    pub fn run<T>(&self, ticket: &Ticket, work: impl Fn() -> Outcome<T>) -> Outcome<T> {
        let is_interrupted = || ticket.is_interrupted.load(Ordering::Relaxed);
        let _finish = (!self.is_forked()).then(|| Finally(|| self.finish(ticket)));
        self.check()?;
        loop {
            let mut state = self.wait_while(|state| state.interrupted > 0 && !state.is_closed && !is_interrupted());
            if state.is_closed || is_interrupted() {
                return Err(closed());
            }
            state.running += 1;
            let epoch = state.epoch;
            drop(state);
            let _leave = Finally(|| {
                self.lock().running -= 1;
                self.changed.notify_all();
            });
            let outcome = work();
            if self.lock().epoch == epoch {
                return outcome;
            }
        }
    }

    fn finish(&self, ticket: &Ticket) {
        let mut state = self.lock();
        ticket.is_done.store(true, Ordering::Relaxed);
        if ticket.is_interrupted.load(Ordering::Relaxed) {
            state.interrupted -= 1;
            (self.set_cancelled)(state.interrupted > 0 || state.is_closed && state.running > 0);
            self.changed.notify_all();
        }
    }

    fn cancel(&self, state: &mut State) {
        state.epoch += 1;
        (self.set_cancelled)(true);
        self.changed.notify_all();
    }

    pub fn interrupt(&self, ticket: &Ticket) {
        if self.is_forked() {
            return;
        }
        let mut state = self.lock();
        if !ticket.is_done.load(Ordering::Relaxed) {
            ticket.is_interrupted.store(true, Ordering::Relaxed);
            state.interrupted += 1;
            self.cancel(&mut state);
        }
    }

    /// Ends the work of other threads. When it returns, a live process runs again.
    pub fn close(&self) {
        if self.is_forked() {
            return;
        }
        let mut state = self.lock();
        state.is_closed = true;
        self.changed.notify_all();
        // A live rank's stop may have another owner, or its job, at work on it.
        let is_busy = state.running > 0;
        if is_busy {
            self.cancel(&mut state);
        }
        drop(state);
        let items = std::mem::take(&mut self.wait_while(|state| state.running > 0).items);
        if is_busy {
            (self.set_cancelled)(false);
        }
        drop(items);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.is_forked() {
            std::mem::forget(std::mem::take(&mut self.state));
        }
    }
}

impl<T> Held<T> {
    pub fn owner(&self) -> &Arc<Owner> {
        &self.0.owner
    }

    /// Only for work that the owner runs, which it waits for before it closes.
    pub fn get(&self) -> Outcome<Arc<T>> {
        self.0.item.upgrade().ok_or_else(closed)
    }
}

impl<T> Clone for Held<T> {
    fn clone(&self) -> Held<T> {
        Held(self.0.clone())
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        if !self.owner.is_forked() {
            let item = self.owner.lock().items.remove(&self.key);
            drop(item);
        }
    }
}
