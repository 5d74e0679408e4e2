//! Where a unit's own text overrules its flags for floating arithmetic.

use memchr::memmem;

use crate::Outline;

/// Parts of the pragmas and attributes that change the target, the optimisation or the contraction.
const OVERRULING: [&str; 11] = [
    "FP_CONTRACT",
    "clang fp",
    "float_control",
    "GCC optimize",
    "optimize(\"",
    "optimize__(",
    "GCC target",
    "target(\"",
    "target (\"",
    "target__(",
    "target_clones",
];

/// Whether text as it is written has one of those.
pub(crate) fn has_floating_pragma(written: &[u8]) -> bool {
    OVERRULING.iter().any(|part| memmem::find(written, part.as_bytes()).is_some())
}

impl Outline {
    /// Where the program's own text first has one of these.
    pub fn first_own_mention(&self, parts: &[&str]) -> Option<u32> {
        let is_own = |at: &u32| self.place(*at).is_some_and(|(file, _)| !file.is_installed);
        let first = |part: &&str| memmem::find_iter(self.text().as_bytes(), part).map(|at| at as u32).find(is_own);
        parts.iter().filter_map(first).min()
    }

    /// The first such pragma or attribute, also in a branch that the program's build may have taken.
    pub fn first_floating_pragma(&self) -> Option<u32> {
        self.first_own_mention(&OVERRULING).into_iter().chain(self.uncertain.floating_pragma).min()
    }
}
