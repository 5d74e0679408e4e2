//! Notices that a file has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What has happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// The path leads to another file or to none, as after linking. The old file can still be read.
    Replaced,
    /// The file itself was written, as by `cp`. What is mapped of it cannot be trusted.
    Overwritten,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    identity: (u64, u64),
    content: (u64, i64, i64),
}

/// A file as it was when it was opened.
pub struct Stamp {
    path: PathBuf,
    /// The file that was opened.
    first: Option<State>,
    latest: Option<State>,
}

fn state(path: &Path) -> Option<State> {
    let file = path.metadata().ok()?;
    Some(State { identity: (file.dev(), file.ino()), content: (file.len(), file.mtime(), file.mtime_nsec()) })
}

impl Stamp {
    /// Notes the file as it is now.
    pub fn take(path: &Path) -> Stamp {
        let first = state(path);
        Stamp { path: path.into(), first, latest: first }
    }

    /// As it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file that was opened has been written to since.
    pub fn is_overwritten(&self) -> bool {
        let both = state(&self.path).zip(self.first);
        both.is_some_and(|(now, first)| now.identity == first.identity && now != first)
    }

    /// Gives each change once.
    pub fn renew(&mut self) -> Option<Change> {
        let now = state(&self.path);
        let is_first = now.zip(self.first).is_some_and(|(now, first)| now.identity == first.identity);
        (std::mem::replace(&mut self.latest, now) != now).then_some(if is_first {
            Change::Overwritten
        } else {
            Change::Replaced
        })
    }
}
