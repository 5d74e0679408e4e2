//! What can be missing from a target that opens. Each message says what to do.

use std::fmt;
use std::path::PathBuf;

use offsight_target::OpenError;

pub(crate) const COPY_AGAIN: &str = "copy it again, or raise `ulimit -c` and free disk space before the next run";

/// Something that is missing from a target which opened all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    Truncated {
        size: u64,
        expected: u64,
    },
    MissingLibrary(PathBuf),
    MismatchedLibrary {
        path: PathBuf,
        why: String,
    },
    /// It is not used, since nothing shows that it is the build that ran.
    ChangedFile {
        path: PathBuf,
        change: Change,
    },
    JitList,
}

/// A sign that a file is not the one that the program loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Newer,
    Replaced,
}

impl From<Warning> for OpenError {
    fn from(warning: Warning) -> OpenError {
        OpenError::new(warning.to_string(), warning.remedy())
    }
}

impl Warning {
    pub fn remedy(&self) -> &'static str {
        match self {
            Warning::Truncated { .. } => COPY_AGAIN,
            Warning::MissingLibrary(_) | Warning::MismatchedLibrary { .. } => {
                "put the library that the program loaded beside the core, or under --sysroot DIR"
            }
            Warning::ChangedFile { .. } => {
                "if it is the build that ran, pass --trust-files; otherwise put that build back"
            }
            Warning::JitList => "dump the program again, with all of its anonymous memory",
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Warning::Truncated { size, expected } => {
                write!(f, "the core is truncated: it has {size} of {expected} bytes, so some memory is missing")
            }
            Warning::MissingLibrary(path) => write!(f, "the library `{}` was not found", path.display()),
            Warning::MismatchedLibrary { path, why } => {
                write!(f, "the library `{}` is not the one that was loaded, and is ignored: {why}", path.display())
            }
            Warning::ChangedFile { path, change } => {
                let sign = match change {
                    Change::Newer => "is newer than the core",
                    Change::Replaced => "was replaced while the program ran",
                };
                write!(f, "`{}` is not used: it {sign}, and no build id shows that it is the same", path.display())
            }
            Warning::JitList => write!(f, "some JIT-compiled code cannot be read, so kernels may have no debug info"),
        }
    }
}
