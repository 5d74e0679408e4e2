//! The functions, calls and source lines of code that has no machine addresses: SPIR-V and PTX.

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashSet;

/// Longer chains of wrappers than this are not a library's.
const MAX_WRAPPERS: usize = 4096;

#[derive(Debug, Default)]
pub struct Outline {
    pub files: Vec<PathBuf>,
    pub routines: Vec<Routine>,
}

/// A function, or one inlined copy of it.
#[derive(Debug, Default)]
pub struct Routine {
    /// Empty if the compiler recorded none.
    pub symbol: Arc<str>,
    pub is_kernel: bool,
    /// The index of the function whose code holds this copy.
    pub inlined_into: Option<usize>,
    /// The index of a file and a line, in the order of the code.
    pub lines: Vec<(usize, u32)>,
    /// The indexes of what it calls, inlined or not.
    pub callees: Vec<usize>,
}

impl Routine {
    pub(crate) fn add_line(&mut self, line: (usize, u32)) {
        if line.1 != 0 && self.lines.last() != Some(&line) {
            self.lines.push(line);
        }
    }
}

impl Outline {
    /// The first routines that are no wrappers on each path of calls from a kernel.
    pub fn past_wrappers(&self, kernel: usize, is_wrapper: impl Fn(usize) -> bool) -> Vec<usize> {
        let (mut seen, mut open, mut found) = (FxHashSet::from_iter([kernel]), vec![kernel], Vec::new());
        while let Some(caller) = open.pop().filter(|_| seen.len() < MAX_WRAPPERS) {
            for callee in self.routines[caller].callees.iter().copied().filter(|callee| seen.insert(*callee)) {
                if is_wrapper(callee) { open.push(callee) } else { found.push(callee) }
            }
        }
        found
    }
}
