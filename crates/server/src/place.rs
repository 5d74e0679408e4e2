//! The target, the thread or lane, and the frame that a request names.

use offsight_ranks::Name;
use offsight_report::place::Selection;
use offsight_session::Session;
use offsight_workspace::Error;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`frame` must be a number from 0, or a function's name")]
enum FrameName {
    Number(usize),
    Function(String),
}

impl FrameName {
    fn into_text(self) -> String {
        match self {
            FrameName::Number(number) => number.to_string(),
            FrameName::Function(name) => name,
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "`thread` must be a number from 1, or on a GPU three numbers")]
enum Thread {
    Number(usize),
    Lane([u32; 3]),
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`rank` must be a number from 0, a file's name, or \"all\"")]
enum Rank {
    Number(u32),
    Text(String),
}

#[derive(Clone, Default, Deserialize)]
pub struct Place {
    pub target: Option<u32>,
    rank: Option<Rank>,
    grid: Option<usize>,
    block: Option<[u32; 3]>,
    thread: Option<Thread>,
    frame: Option<FrameName>,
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
    /// The member of a job that it names, if it says anything of that. The inner `None` is all of them.
    pub fn member(&self) -> Option<Option<Name>> {
        Some(match self.rank.as_ref()? {
            Rank::Number(rank) => Some(Name::Rank(*rank)),
            Rank::Text(text) => text.parse().ok().filter(|_| text != "all"),
        })
    }

    /// The place to look for in each member of a job. What it does not name stays as it is selected.
    pub fn in_job(&self, selected: offsight_ranks::Place) -> offsight_ranks::Place {
        let mut place = if self.keeps_thread() { selected } else { Default::default() };
        match self.thread {
            Some(Thread::Number(number)) => place.thread = Some(number),
            Some(Thread::Lane(lane)) => place.lane = Some(lane),
            None => {}
        }
        (place.grid, place.block) = (self.grid.or(place.grid), self.block.or(place.block));
        place.frame = self.frame.clone().map(FrameName::into_text).or(place.frame);
        place
    }

    fn names_lane(&self) -> bool {
        self.grid.is_some() || self.block.is_some() || matches!(self.thread, Some(Thread::Lane(_)))
    }

    fn keeps_thread(&self) -> bool {
        self.thread.is_none() && self.at.is_none() && !self.names_lane()
    }

    pub fn take_frame(&mut self) -> Option<String> {
        self.frame.take().map(FrameName::into_text)
    }

    /// After an error, the session may have gone a part of the way.
    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        if let Some(at) = &self.at {
            select_line(session, at)?;
        }
        let frame = self.frame.clone().map(FrameName::into_text);
        let mut selection = Selection { grid: self.grid, block: self.block, frame, ..Selection::default() };
        match self.thread {
            // On the command line a lone number on a GPU is `threadIdx.x`. Here it is always the thread's number.
            Some(Thread::Number(_)) if self.names_lane() => {
                return Err(Error::new("a thread in a block has three numbers", "write `thread` as [5, 2, 0]"));
            }
            Some(Thread::Number(number)) => selection.thread = Some(number),
            Some(Thread::Lane(lane)) => selection.lane = Some(lane),
            None => {}
        }
        selection.select(session)
    }

    /// Does some work there, and goes back.
    pub fn visit<T>(&self, session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> Result<T, Error> {
        if self.keeps_thread() && self.frame.is_none() {
            return Ok(work(session));
        }
        let home = session.place();
        let outcome = self.select(session).map(|()| work(session));
        session.go_to(&home).and(outcome)
    }

    /// Fills in the coordinates that were left to the lane before.
    pub fn spell_out_lane(&mut self, session: &Session) {
        if let Some(lane) = session.lane().filter(|_| !self.keeps_thread()) {
            (self.grid, self.block, self.thread) = (Some(lane.grid), Some(lane.block), Some(Thread::Lane(lane.thread)));
        }
    }

    /// Becomes the place that is reached by selecting this one and then `next`.
    pub fn follow_with(&mut self, next: Place) {
        if next.keeps_thread() && next.rank.is_none() {
            self.frame = next.frame.or(self.frame.take());
        } else {
            *self = Place { rank: next.rank.or(self.rank.take()), ..next };
        }
    }
}
