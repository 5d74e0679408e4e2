//! Finds the frame that has a variable which the chosen frame lacks.

use offsight_eval::StackFrame;
use offsight_resolver::{Code, Diagnostic};

use crate::Context;

/// A refusal stays quick in a runaway recursion, and among thousands of threads.
const MAX_FRAMES: usize = 200;
const MAX_THREADS: usize = 16;

impl Context<'_> {
    fn frame_with_variable(&self, thread: usize, name: &str) -> Option<StackFrame> {
        let is_current =
            |frame: &StackFrame| frame.thread() == self.frame.thread() && frame.number() == self.frame.number();
        let has_it = |frame: &StackFrame| frame.scope(self.db).listing(self.db).iter().any(|it| it.name() == name);
        let mut frames = self.process.frames(self.db, thread).take(MAX_FRAMES);
        frames.find(|frame| !is_current(frame) && !frame.is_library(self.db) && frame.line().is_some() && has_it(frame))
    }

    /// `name` is what the refusal underlines.
    pub(crate) fn name_frame_with(&self, name: &str, refusal: &mut Diagnostic) {
        let is_name = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let Some(own) = self.frame.thread().filter(|_| is_name) else { return };
        if self.frame.scope(self.db).listing(self.db).iter().any(|it| it.name() == name) {
            return;
        }
        let others = (0..self.target().threads().len().min(MAX_THREADS)).filter(|thread| *thread != own);
        let mut threads = std::iter::once(own).chain(others);
        let Some(frame) = threads.find_map(|thread| self.frame_with_variable(thread, name)) else { return };
        let function = self.frame_info(&frame).readable_function().unwrap_or_default();
        let thread = frame.thread().filter(|thread| *thread != own).map(|thread| format!("thread {}, ", thread + 1));
        let place = format!("{}frame {}", thread.unwrap_or_default(), frame.number());
        // A capture's refusal ends with a guess at the same advice.
        if refusal.code == Code::NotInScope {
            refusal.help.clear();
        }
        refusal.help.insert(0, format!("`{name}` is a variable of {place}, in `{function}`; choose that frame"));
    }
}
