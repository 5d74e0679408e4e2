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
    /// `FILE:LINE`, for an executable alone.
    at: Option<String>,
}

fn select_line(session: &mut Session, at: &str) -> Result<(), Error> {
    if !session.threads().is_empty() {
        return Err(Error::new("`at` is for an executable alone", "choose a `thread` and a `frame`"));
    }
    match at.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
        Some((file, line)) if !file.is_empty() => session.select_line(file.as_ref(), line),
        _ => Err(Error::new("`at` names no line", "write a file and a line, such as main.cpp:12")),
    }
}

impl Place {
    /// After an error, the session may have gone a part of the way.
    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        if let Some(at) = &self.at {
            select_line(session, at)?;
        }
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
        if let Place { thread: None, frame: None, at: None, .. } = self {
            return Ok(work(session));
        }
        let home = session.place();
        let outcome = self.select(session).map(|()| work(session));
        session.go_to(&home).and(outcome)
    }

    /// Becomes the place that is reached by selecting this one and then `next`.
    pub fn follow_with(&mut self, next: Place) {
        match next {
            Place { thread: None, at: None, frame, .. } => self.frame = frame.or(self.frame.take()),
            next => *self = next,
        }
    }
}
