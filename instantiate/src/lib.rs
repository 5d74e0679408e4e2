//! Compiles an expression whose code the binary lacks, and links it against the stopped program.
//!
//! `recipe` finds the unit's source and flags, `source` writes a thunk into a copy of it, `translate` turns that text
//! into an object, and `link` binds the object to the program's own functions and data. A `job` takes one expression
//! through these. The result is an ordinary plan, whose one call runs in the sandbox.
#![allow(non_upper_case_globals)]

mod cache;
mod compile_commands;
mod compiler;
mod complaint;
mod cuda;
mod flags;
mod freshness;
mod instantiator;
mod job;
mod link;
mod outline;
mod recipe;
mod source;
mod stop;
mod subprocess;
mod survey;
mod symbols;
mod translate;

use std::path::{Path, PathBuf};

pub use instantiator::{Instantiator, Request, Setup};
use offsight_resolver::{Code, Diagnostic, Span};
pub use stop::Stop;

/// What the user chose.
pub struct Settings<'a> {
    pub compiler: Option<&'a Path>,
    pub cache: Option<&'a Path>,
    pub source_dirs: &'a [PathBuf],
    /// Where a file that the debug info names may be now.
    pub source_candidates: &'a dyn Fn(&Path) -> Vec<PathBuf>,
}

/// Something that is missing or unknown, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    pub cause: String,
    pub remedy: String,
}

/// Why there is no compiled value.
#[derive(Debug)]
pub enum Failure {
    /// The expression could not be tried.
    Lacking(Lack),
    /// The unit declares nothing of a name in it.
    Undeclared(Span),
    /// The compiler's own message.
    IllFormed(String, Span),
    Refused(Box<Diagnostic>),
}

impl Lack {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Lack {
        Lack { cause: cause.into(), remedy: remedy.into() }
    }
}

impl Failure {
    fn cancelled() -> Failure {
        Diagnostic::new(Code::Cancelled, "the compilation was cancelled", Span::default()).into()
    }
}

impl From<Lack> for Failure {
    fn from(lack: Lack) -> Failure {
        Failure::Lacking(lack)
    }
}

impl From<Box<Diagnostic>> for Failure {
    fn from(refusal: Box<Diagnostic>) -> Failure {
        Failure::Refused(refusal)
    }
}

fn unwritable(error: std::io::Error) -> Lack {
    Lack::new(format!("temporary files cannot be written: {error}"), "make room, or set TMPDIR")
}

fn work_folder() -> Result<tempfile::TempDir, Lack> {
    tempfile::Builder::new().prefix("offsight").tempdir().map_err(unwritable)
}
