//! What one member is doing, or what ended it. No source is read for this.

use offsight_analysis::{Cause, Explanation};
use offsight_compile::Reach;
use offsight_workspace::{Context, Error, FrameInfo, Stop, Variables};
use serde::{Deserialize, Serialize};

use super::watch::Watch;
use crate::fold::{Alike, Digest, digest};
use crate::mpi::{self, Pending, Wait};
use crate::stacks::{likeness, telling};
use crate::visit::Pause;
use crate::{Member, Operation, Peer};

/// What stopped a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ending {
    /// Its own fault.
    Crashed,
    /// A signal from outside.
    Killed,
    /// Nothing: it is live, or was dumped on request.
    Stopped,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Site {
    pub function: String,
    pub frame: FrameInfo,
}

/// What many members have in common.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub cause: Cause,
    pub ending: Ending,
    pub signal: Option<u32>,
    pub summary: String,
    /// An assertion's text, or an exception's.
    pub message: Option<String>,
    pub frame: Option<FrameInfo>,
    pub stack: Vec<FrameInfo>,
    /// Each thread's MPI call.
    pub sites: Vec<Site>,
    /// Another thread may yet call MPI.
    pub may_call: bool,
    pub pause: Option<Pause>,
}

/// One for each of the sites.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Waits(pub Vec<Wait>);

pub(crate) struct Look {
    pub standing: Standing,
    pub waits: Waits,
    /// Of a live member that is in a call.
    pub mark: Option<u64>,
    pub watches: Vec<Watch>,
}

impl Waits {
    /// Whether nothing that is known of both differs. How much the library can tell depends on where it is stopped.
    pub fn may_be(&self, other: &Waits) -> bool {
        let agree = |(a, b): (&Operation, &Operation)| {
            let ranks = matches!((a.peer, b.peer), (Some(Peer::Rank(one)), Some(Peer::Rank(other))) if one != other);
            !ranks && a.tag.zip(b.tag).is_none_or(|(one, other)| one == other)
        };
        let are_alike = |(a, b): (&Wait, &Wait)| {
            (a.needs, a.operations.len()) != (b.needs, b.operations.len())
                || a.operations.iter().zip(&b.operations).all(agree)
        };
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(are_alike)
    }
}

impl Alike for Waits {}

impl Alike for Standing {
    fn key(&self) -> Digest {
        let stack: Vec<_> = self.stack.iter().map(likeness).collect();
        let sites: Vec<_> = self.sites.iter().map(|site| (&site.function, likeness(&site.frame))).collect();
        digest(&(self.cause, self.ending, self.signal, &self.message, stack, sites, self.may_call, self.pause))
    }
}

/// The index of the first frame below all signal handlers.
fn below_handlers(context: &Context<'_>, count: usize) -> usize {
    let frames: Vec<_> = context.process.frames(context.db, 0).take(count.min(256)).collect();
    (1..frames.len()).rfind(|at| frames[*at].is_interrupted() && !frames[at - 1].is_inlined()).unwrap_or(0)
}

/// Open MPI and UCX catch a fatal signal, print the stack, and raise it again. And a watchdog's handler aborts.
fn ending(explanation: &Explanation, interrupted: usize, signal: Option<u32>) -> Ending {
    let raises = |frame: &FrameInfo| {
        let name = frame.function.as_deref().unwrap_or_default().trim_start_matches("__GI_").trim_start_matches('_');
        matches!(name, "raise" | "gsignal" | "abort")
    };
    let is_own_doing = explanation.stack.iter().skip(interrupted).take_while(|frame| frame.is_library).any(raises);
    match explanation.cause {
        _ if explanation.lane.is_some() && explanation.cause != Cause::Barrier => Ending::Crashed,
        Cause::Signal | Cause::Abort if is_own_doing => Ending::Crashed,
        Cause::Abort if interrupted == 0 => Ending::Crashed,
        Cause::Signal | Cause::Abort if signal.is_some() => Ending::Killed,
        // A debugger stops a process with one of these two.
        Cause::None | Cause::Barrier if signal.is_some_and(|signal| ![5, 19].contains(&signal)) => Ending::Killed,
        Cause::None | Cause::Barrier => Ending::Stopped,
        _ => Ending::Crashed,
    }
}

impl Look {
    pub fn at(stop: &Stop, member: &Member, pause: Option<Pause>, watches: bool) -> Result<Look, Error> {
        Context::enter(&stop.frame(), &Variables::new(), |context| {
            let context = &Context { reach: Reach::Binary, ..*context };
            let explanation = offsight_analysis::explain(context)?;
            let threads = context.target().threads();
            let signal = threads.first().and_then(|thread| thread.signal).filter(|_| !stop.is_gpu());
            let interrupted = if stop.is_gpu() { 0 } else { below_handlers(context, explanation.stack.len()) };
            let ending = ending(&explanation, interrupted, signal);
            let Explanation { cause, summary, message, mut frame, mut stack, .. } = explanation;
            if ending != Ending::Crashed {
                stack.drain(..interrupted.min(stack.len()));
                frame = stack.iter().find(|frame| crate::evaluate::is_programs_own(frame)).cloned().or(frame);
            }
            let cause = if ending == Ending::Killed { Cause::Signal } else { cause };
            let (calls, may_call) = mpi::pending_calls(context);
            let live = if member.core.is_none() { &calls[..] } else { &[] };
            let mark = live.iter().map(|call| call.mark).reduce(u64::wrapping_add);
            let watch = |call: &Pending| Watch::at(threads[call.thread].id, call.return_address);
            let watches = live.iter().filter(|_| watches).map(watch).collect();
            let split = |Pending { function, frame, wait, .. }| (Site { function, frame }, wait);
            let (sites, waits) = calls.into_iter().map(split).unzip();
            let stack = telling(stack);
            let standing = Standing { cause, ending, signal, summary, message, frame, stack, sites, may_call, pause };
            Ok(Look { standing, waits: Waits(waits), mark, watches })
        })
    }
}
