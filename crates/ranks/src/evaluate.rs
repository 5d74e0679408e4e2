//! Expressions in every member, with equal values folded.

use offsight_session::Session;
use offsight_workspace::{Answer, Diagnostic, Error, Frame, FrameInfo, LaneInfo, Rest, Stop, may_be_cut};
use serde::{Deserialize, Serialize};

use crate::fold::{Alike, Digest, Fold, digest};
use crate::question::Question;
use crate::stacks::likeness;
use crate::{Gathered, Group, Job};

/// A thread or a lane, and a frame, to look for in each member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    /// From 1. Without it, the one that stopped, or else the first that runs the program's own code.
    pub thread: Option<usize>,
    /// In a GPU's dump, the kernel's number.
    pub grid: Option<usize>,
    /// In a GPU's dump, `blockIdx`.
    pub block: Option<[u32; 3]>,
    /// In a GPU's dump, `threadIdx`.
    pub lane: Option<[u32; 3]>,
    /// A frame's number, or its function's name.
    pub frame: Option<String>,
}

/// Where a member's expressions were evaluated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Located {
    /// The host's thread.
    pub thread: Option<usize>,
    /// A GPU's lane.
    pub lane: Option<LaneInfo>,
    /// The frame.
    pub frame: FrameInfo,
    /// Why values there rest on the binary alone, if some do.
    pub why_no_source: Option<Error>,
}

/// What [`Job::evaluate`] found. Groups come in the order of their first members.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluations {
    /// The members by thread, function and line.
    pub places: Vec<Group<Located>>,
    /// For each expression, the members by its value.
    pub values: Vec<Vec<Group<Evaluated>>>,
    /// For each group of `values`. Two groups may have one text, and differ in what it leaves out.
    pub rests: Vec<Vec<Rest>>,
}

pub(crate) type Evaluated = Result<Answer, Box<Diagnostic>>;

/// One member's value.
#[derive(Serialize, Deserialize)]
pub(crate) enum Shown {
    Ok(Answer),
    Err(Box<Diagnostic>),
    Cut(Answer, Rest),
}

impl Alike for Shown {}

fn split(Group { members, value }: Group<Shown>) -> (Group<Evaluated>, Rest) {
    let (value, rest) = match value {
        Shown::Ok(answer) => (Ok(answer), Rest::Nothing),
        Shown::Err(refusal) => (Err(refusal), Rest::Nothing),
        Shown::Cut(answer, rest) => (Ok(answer), rest),
    };
    (Group { members, value }, rest)
}

impl Alike for Located {
    fn key(&self) -> Digest {
        digest(&(self.thread, self.lane, likeness(&self.frame), &self.why_no_source))
    }
}

pub(crate) fn is_programs_own(frame: &FrameInfo) -> bool {
    !frame.is_library && frame.line.is_some()
}

impl Place {
    /// The place in one stop, but for the frame. A signal may have stopped a thread that MPI keeps for itself.
    pub(crate) fn thread_in(&self, stop: &Stop) -> Result<Frame, Error> {
        if stop.is_gpu() && (self.thread.is_some() || self.grid.is_some() || self.block.or(self.lane).is_some()) {
            let own = stop.lane();
            let lane = self.lane.or(self.thread.map(|x| [x as u32, 0, 0])).or(own.map(|lane| lane.thread));
            let block = self.block.or(own.map(|lane| lane.block));
            return Ok(stop.seen_from(self.grid, block.unwrap_or_default(), lane.unwrap_or_default())?.frame());
        } else if self.grid.is_some() || self.block.or(self.lane).is_some() {
            return Err(Error::new("only a GPU's dump has blocks and lanes", "choose a thread by its number"));
        } else if let Some(thread) = self.thread {
            return stop.thread(thread);
        }
        let (first, count) = (stop.frame(), stop.threads().len());
        if count == 1 || is_programs_own(&first.info()) {
            return Ok(first);
        }
        let mut others = (2..=count).filter_map(|number| stop.thread(number).ok());
        Ok(others.find(|frame| is_programs_own(&frame.info())).unwrap_or(first))
    }

    fn frame_in(&self, stop: &Stop) -> Result<Frame, Error> {
        let frame = self.thread_in(stop)?;
        match self.frame.as_deref().map(|name| name.parse().map_err(|_| name)) {
            Some(Ok(number)) => frame.numbered(number),
            Some(Err(function)) => frame.in_function(function),
            None => Ok(frame),
        }
    }
}

pub(crate) fn read(stop: &Stop, texts: &[String], place: &Place) -> Result<(Located, Vec<Shown>), Error> {
    let frame = place.frame_in(stop)?;
    let mut session = Session::from(frame.clone());
    let mut lacks_source = false;
    let evaluate = |text: &String| {
        let mut answer = match session.evaluate(text) {
            Ok(answer) => answer,
            Err(refusal) => return Shown::Err(refusal),
        };
        lacks_source |= answer.basis == offsight_workspace::Basis::Binary;
        let history = answer.history.take();
        if !may_be_cut(&answer.value) {
            return Shown::Ok(answer);
        }
        let value = history.and_then(|number| session.inspect(&format!("${number}")).ok());
        Shown::Cut(answer, value.map_or(Rest::Unread, |value| Rest::of([&value])))
    };
    let values = texts.iter().map(evaluate).collect();
    let (lane, why_no_source) = (frame.stop().lane(), lacks_source.then(|| frame.why_no_source()).flatten());
    let thread = frame.thread().filter(|_| lane.is_none());
    Ok((Located { thread, lane, frame: frame.info(), why_no_source }, values))
}

impl Job {
    /// Evaluates the expressions in each member, one after another, so that a later one can use an earlier `$name`.
    pub fn evaluate<S: AsRef<str>>(&self, texts: &[S], place: &Place) -> Result<Gathered<Evaluations>, Error> {
        let question =
            Question::Evaluate { texts: texts.iter().map(|it| it.as_ref().into()).collect(), place: place.clone() };
        let Gathered { answer: reply, problems } = self.ask(&question)?;
        let groups = |fold: Fold<Shown>| -> (Vec<_>, Vec<_>) { fold.into_groups().into_iter().map(split).unzip() };
        let (mut values, mut rests): (Vec<_>, Vec<_>) = reply.values.into_iter().map(groups).unzip();
        values.resize(texts.len(), Vec::new());
        rests.resize(texts.len(), Vec::new());
        Ok(Gathered { answer: Evaluations { places: reply.places.into_groups(), values, rests }, problems })
    }
}
