//! What can go wrong in opening a target. Each message says what to do.

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub(crate) const COPY_AGAIN: &str = "copy it again, or raise `ulimit -c` and free disk space before the next run";

#[derive(Debug, thiserror::Error)]
#[error("{cause}; {remedy}")]
#[non_exhaustive]
pub struct OpenError {
    pub cause: String,
    pub remedy: String,
}

impl OpenError {
    pub(crate) fn new(cause: impl Into<String>, remedy: impl Into<String>) -> OpenError {
        OpenError { cause: cause.into(), remedy: remedy.into() }
    }

    /// `role` is what the file was meant to be, such as "core".
    pub(crate) fn file(role: &str, path: &Path, why: impl fmt::Display, remedy: impl Into<String>) -> OpenError {
        OpenError::new(format!("cannot open the {role} `{}`: {why}", path.display()), remedy)
    }

    pub(crate) fn io(role: &str, path: &Path, error: &io::Error) -> OpenError {
        match error.kind() {
            io::ErrorKind::NotFound => OpenError::file(role, path, "there is no such file", "check the path"),
            io::ErrorKind::PermissionDenied => {
                OpenError::file(role, path, "permission denied", "make it readable, or run as its owner")
            }
            _ => OpenError::file(role, path, error, "give the path of a readable, regular file"),
        }
    }
}

/// Something that is missing from a target which opened all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    Truncated { size: u64, expected: u64 },
    MissingLibrary(PathBuf),
    MismatchedLibrary { path: PathBuf, why: String },
    UnverifiedExecutable(PathBuf),
    NewerExecutable(PathBuf),
    JitList,
}

impl Warning {
    pub fn remedy(&self) -> &'static str {
        match self {
            Warning::Truncated { .. } => COPY_AGAIN,
            Warning::MissingLibrary(_) | Warning::MismatchedLibrary { .. } => {
                "put the library that the program loaded beside the core, or under --sysroot DIR"
            }
            Warning::UnverifiedExecutable(_) => "set bit 4 of /proc/PID/coredump_filter before the next dump",
            Warning::NewerExecutable(_) => "make sure that it is the build that ran, and link with -Wl,--build-id",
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
            Warning::UnverifiedExecutable(path) => {
                write!(f, "the core holds no ELF header, so `{}` was matched by its layout alone", path.display())
            }
            Warning::NewerExecutable(path) => {
                write!(
                    f,
                    "`{}` is newer than the core, and has no build id to show that it is the same",
                    path.display()
                )
            }
            Warning::JitList => write!(f, "some JIT-compiled code cannot be read, so kernels may have no debug info"),
        }
    }
}
