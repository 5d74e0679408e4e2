//! Why a target cannot be opened. Each message says what to do.

use std::path::Path;
use std::{fmt, io};

#[derive(Debug, thiserror::Error)]
#[error("{cause}; {remedy}")]
#[non_exhaustive]
pub struct OpenError {
    pub cause: String,
    pub remedy: String,
}

impl OpenError {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> OpenError {
        OpenError { cause: cause.into(), remedy: remedy.into() }
    }

    /// `role` is what the file was meant to be, such as "core".
    pub fn file(role: &str, path: &Path, why: impl fmt::Display, remedy: impl Into<String>) -> OpenError {
        OpenError::new(format!("cannot open the {role} `{}`: {why}", path.display()), remedy)
    }

    pub fn io(role: &str, path: &Path, error: &io::Error) -> OpenError {
        match error.kind() {
            io::ErrorKind::NotFound => OpenError::file(role, path, "there is no such file", "check the path"),
            io::ErrorKind::PermissionDenied => {
                OpenError::file(role, path, "permission denied", "make it readable, or run as its owner")
            }
            _ => OpenError::file(role, path, error, "give the path of a readable, regular file"),
        }
    }
}
