//! What one operation works with.

use std::sync::Arc;

use offsight_compile::Reach;
use offsight_eval::{Evaluator, Process, StackFrame};
use offsight_image::DebugSearch;
use offsight_resolver::{Database, Module};
use offsight_target::{LoadedModule, Target};

use crate::{Frame, Options, Stop, Variables};

/// A frame, the `$` variables, and this thread's handle on the database.
///
/// A copy may take another frame of the stop, or another lane's process.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Context<'a> {
    pub db: &'a Database,
    pub stop: &'a Stop,
    pub process: &'a Arc<Process>,
    pub frame: &'a Arc<StackFrame>,
    pub variables: &'a Variables,
    /// The indices that are in scope while a scan's text is resolved.
    pub indices: &'a [String],
    pub reach: Reach,
}

impl<'a> Context<'a> {
    /// Does some work in a frame. The variables must come from the frame's stop, or from earlier ones of its program.
    pub fn enter<T>(frame: &Frame, variables: &Variables, work: impl FnOnce(&Context<'_>) -> T) -> T {
        let Frame { stop, inner, reach } = frame;
        let (db, process) = (&*stop.db(), &stop.0.process);
        work(&Context { db, stop, process, frame: inner, variables, indices: &[], reach: *reach })
    }

    /// Runs plans in the frame.
    pub fn evaluator(&self) -> Evaluator<'a> {
        Evaluator::new(self.db, self.process, self.frame)
    }

    /// Memory, threads and modules.
    pub fn target(&self) -> &'a dyn Target {
        self.process.target()
    }

    /// One for each of the target's modules.
    pub fn modules(&self) -> &'a [Module] {
        &self.stop.0.linkage.modules
    }

    /// The workspace's.
    pub fn options(&self) -> &'a Options {
        self.stop.options()
    }

    /// A handle on a frame of the stop's own process.
    pub fn handle(&self, frame: Arc<StackFrame>) -> Frame {
        Frame { stop: self.stop.clone(), inner: frame, reach: self.reach }
    }

    /// Whether a debugger serves the program, which answers one read at a time.
    pub fn is_hosted(&self) -> bool {
        self.stop.0.opened.hosted.is_some()
    }

    /// Whether it is a snapshot, which leaves the runtimes out.
    pub fn is_snapshot(&self) -> bool {
        self.stop.0.opened.host.as_ref().is_some_and(|host| host.is_snapshot())
    }

    /// The program's own modules, and where to look for their debug files.
    pub fn binaries(&self) -> (&'a [LoadedModule], DebugSearch) {
        let monitor = &self.process.monitor;
        let fallback = |_| DebugSearch { monitor: monitor.clone(), ..DebugSearch::default() };
        // The image that a line's scope adds to an executable is not loaded anywhere.
        let modules = self.stop.executable_alone().map_or(self.target().modules(), |host| host.modules());
        (modules, self.stop.workspace().search(monitor).unwrap_or_else(fallback))
    }
}
