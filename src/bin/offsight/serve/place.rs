//! The target, thread and frame that a request names.

use offsight::{Error, Session};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`frame` must be a number from 0, or a function's name")]
enum Frame {
    Number(usize),
    Function(String),
}

#[derive(Clone, Default, Deserialize)]
pub struct Place {
    pub target: Option<u32>,
    thread: Option<usize>,
    frame: Option<Frame>,
}

impl Place {
    /// Moves the session there, or leaves it where it was.
    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        if let Some(thread) = self.thread {
            session.select_thread(thread)?;
        }
        match &self.frame {
            Some(Frame::Number(number)) => session.select_frame(*number),
            Some(Frame::Function(name)) => crate::place::select_frame(session, name),
            None => Ok(()),
        }
    }

    /// Does some work there, and goes back.
    pub fn visit<T>(&self, session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> Result<T, Error> {
        if self.thread.is_none() && self.frame.is_none() {
            return Ok(work(session));
        }
        let home = session.thread().map(|thread| (thread, session.frame().number));
        let outcome = self.select(session).map(|()| work(session));
        if let Some((thread, frame)) = home {
            session.select_thread(thread)?;
            session.select_frame(frame)?;
        }
        outcome
    }
}
