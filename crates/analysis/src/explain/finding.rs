//! A cause, before it is put in the program's own terms.

use offsight_eval::StackFrame;

use super::Cause;
use super::statement::Symptom;

#[derive(Default)]
pub(super) struct Finding {
    pub cause: Cause,
    /// The first words of the summary.
    pub what: String,
    /// Such as `a read at 0x330`.
    pub detail: Option<String>,
    pub message: Option<String>,
    pub address: Option<u64>,
    /// The index of the innermost frame that has a part in it. Those further in belong to handlers.
    pub origin: usize,
    /// The instruction of that frame has faulted.
    pub is_fault: bool,
    /// As the frame at `origin` would have it.
    pub symptom: Option<Symptom>,
    /// The user's frame is no longer at the statement that went wrong.
    pub has_moved_on: bool,
    pub notes: Vec<String>,
}

impl Finding {
    pub fn new(cause: Cause, what: &str, origin: usize) -> Finding {
        Finding { cause, what: what.into(), origin, ..Finding::default() }
    }

    pub fn noting(mut self, note: impl Into<String>) -> Finding {
        self.notes.push(note.into());
        self
    }
}

/// A frame's symbol without what glibc's aliases and a compiler's clones add, and without leading underscores.
pub(super) fn plain_symbol(frame: &StackFrame) -> &str {
    let name = frame.symbol().unwrap_or_default();
    name.split(['.', '@']).next().unwrap_or(name).trim_start_matches("__GI_").trim_start_matches('_')
}

pub(super) fn is_allocator(frame: &StackFrame) -> bool {
    let name = plain_symbol(frame);
    ["malloc", "free", "cfree", "realloc", "calloc"].contains(&name.strip_prefix("libc_").unwrap_or(name))
}
