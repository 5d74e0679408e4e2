//! Progress and cancellation of long work.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// How far a long task has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done, such as `indexing ceph-osd`. It may hold the program's text, unescaped.
    pub task: &'a str,
    /// How many of the task's units are done.
    pub done: u64,
    /// How many there are, if that is known.
    pub total: Option<u64>,
    /// This is the task's last report.
    pub is_over: bool,
}

type Listener = dyn Fn(Progress<'_>) + Send + Sync + RefUnwindSafe;

/// Connects long work to whoever waits for it. Clones share one cancellation flag.
#[derive(Clone, Default)]
pub struct Monitor {
    listener: Option<Arc<Listener>>,
    cancelled: Arc<AtomicBool>,
}

/// A running task, which reports its end when it is dropped.
pub struct Task {
    monitor: Monitor,
    name: String,
    total: Option<u64>,
    /// It times the task for the log.
    _span: tracing::Span,
}

impl Monitor {
    pub fn new(listener: impl Fn(Progress<'_>) + Send + Sync + RefUnwindSafe + 'static) -> Monitor {
        Monitor { listener: Some(Arc::new(listener)), cancelled: Arc::default() }
    }

    /// The same listener, with a cancellation flag of its own.
    pub fn fork(&self) -> Monitor {
        Monitor { listener: self.listener.clone(), cancelled: Arc::default() }
    }

    pub fn start(&self, name: impl Into<String>, total: Option<u64>) -> Task {
        let name = name.into();
        let task = Task { monitor: self.clone(), _span: tracing::info_span!("task", name), name, total };
        task.report(0);
        task
    }

    pub fn set_cancelled(&self, cancelled: bool) {
        self.cancelled.store(cancelled, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}

impl Task {
    pub fn report(&self, done: u64) {
        self.send(done, false);
    }

    fn send(&self, done: u64, is_over: bool) {
        if let Some(listener) = &self.monitor.listener {
            listener(Progress { task: &self.name, done, total: self.total, is_over });
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.send(self.total.unwrap_or(0), true);
    }
}
