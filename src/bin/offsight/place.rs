//! The thread and frame that the command line names.

use clap::Args;
use offsight::{Error, Session};

#[derive(Args)]
#[command(next_help_heading = "Place")]
pub struct Place {
    /// The thread, from 1 [default: the one that stopped]
    #[arg(long, value_name = "N")]
    pub thread: Option<usize>,
    /// The frame, by its number from 0 or its function's unqualified name [default: the innermost of the program's own]
    #[arg(long, value_name = "N|FUNCTION")]
    pub frame: Option<String>,
}

impl Place {
    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        if let Some(thread) = self.thread {
            session.select_thread(thread)?;
        }
        self.frame.as_ref().map_or(Ok(()), |frame| select_frame(session, frame))
    }
}

/// `frame` is a number or a function's name.
pub fn select_frame(session: &mut Session, frame: &str) -> Result<(), Error> {
    match frame.parse() {
        Ok(number) => session.select_frame(number),
        Err(_) => session.select_function(frame),
    }
}
