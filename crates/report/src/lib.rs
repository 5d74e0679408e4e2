//! Answers as text for people and as JSON for programs.
//!
//! The command prints these, the server sends the JSON, and the plug-ins show the text. So all three agree.

pub mod explain;
pub mod hang;
pub mod job;
pub mod json;
mod line;
pub mod names;
mod notes;
pub mod place;
pub mod plain;
pub mod scan;
pub mod stack;
mod streams;
pub mod symbolized;
pub mod text;
pub mod threads;
pub mod whois;

use std::io;

pub use line::Line;
pub use notes::Notes;
use offsight_workspace::Error;
pub use streams::Streams;

/// How a command that ran to its end went.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Answered = 0,
    Refused = 1,
}

/// Why a command could not go on.
pub enum Failure {
    Unusable(Error),
    Output(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Unusable(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Output(error)
    }
}

pub type Outcome = Result<Status, Failure>;
