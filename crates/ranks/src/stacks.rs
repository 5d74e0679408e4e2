//! The threads of all members, grouped by their stacks.

use std::path::Path;

use offsight_workspace::{Error, Frame, FrameInfo, Local, Rest, Stop};
use serde::{Deserialize, Serialize};

use crate::evaluate::is_programs_own;
use crate::fold::{Alike, Digest, digest};
use crate::question::Question;
use crate::{Gathered, Job, Members, mpi};

/// Runaway recursion leaves many thousands. The innermost and the outermost are kept.
const MAX_FRAMES: usize = 256;
/// How the runtimes of OpenMP start their names. Their threads spin too.
const OPENMP: [&str; 3] = ["libgomp", "libomp.", "libiomp5."];

/// Threads or lanes that are at the same place, in any members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackGroup {
    /// Those that have such a thread.
    pub members: Members,
    /// The numbers that the threads have in their processes.
    pub threads: Vec<usize>,
    /// The first member's, with its own numbers. What lies inside a call of MPI or OpenMP is left out.
    pub frames: Vec<FrameInfo>,
    /// The signal that stopped them.
    pub signal: Option<u32>,
    /// They run none of the program's own code.
    pub is_library: bool,
    /// In GPU dumps, how many lanes these are in all.
    pub lanes: Option<usize>,
    /// The lanes have faulted.
    pub is_at_fault: bool,
    /// Those of each of `frames`, if they were asked for.
    pub locals: Vec<Vec<Local>>,
    /// What their texts leave out. Two groups may differ only in this.
    pub rest: Rest,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stack {
    pub threads: Vec<usize>,
    pub frames: Vec<FrameInfo>,
    pub signal: Option<u32>,
    pub lanes: Option<usize>,
    pub is_at_fault: bool,
    pub locals: Vec<Vec<Local>>,
    #[serde(default)]
    pub rest: Rest,
}

/// What is the same wherever a module was loaded. A library's line says only where it happened to spin.
pub(crate) fn likeness(frame: &FrameInfo) -> impl Serialize {
    let line = frame.file.as_deref().map(Path::to_string_lossy).zip(frame.line).filter(|_| !frame.is_library);
    let within_page = frame.pc.filter(|_| frame.function.is_none() && !frame.is_library).map(|pc| pc % 4096);
    (&frame.function, &frame.module, line, within_page, frame.is_guessed)
}

impl Alike for Stack {
    fn key(&self) -> Digest {
        let frames: Vec<_> = self.frames.iter().map(likeness).collect();
        digest(&(frames, self.signal, self.lanes.is_some(), self.is_at_fault, &self.locals, self.rest))
    }

    fn absorb(&mut self, other: Stack) {
        for thread in other.threads {
            if let Err(at) = self.threads.binary_search(&thread) {
                self.threads.insert(at, thread);
            }
        }
        self.lanes = self.lanes.zip(other.lanes).map(|(own, more)| own.saturating_add(more));
    }
}

pub(crate) fn is_in_openmp(frame: &FrameInfo) -> bool {
    frame.module.as_ref().is_some_and(|module| OPENMP.iter().any(|start| module.starts_with(start)))
}

/// The outermost frame of a call of MPI that has not called the program back. It may go through libraries of any name.
fn mpi_call(frames: &[FrameInfo]) -> Option<usize> {
    let inner = &frames[..frames.iter().position(is_programs_own).unwrap_or(frames.len())];
    let named = inner.iter().rposition(|frame| frame.function.as_deref().and_then(mpi::function_name).is_some());
    let call = named.or_else(|| inner.iter().rposition(mpi::is_in_library))?;
    let program = frames.get(call + 1).map(|caller| &caller.module).filter(|module| **module != frames[call].module);
    let is_callback = |frame: &FrameInfo| !frame.is_library && Some(&frame.module) == program;
    (!frames[..call].iter().any(is_callback)).then_some(call)
}

/// How many of the innermost frames say only where a runtime happens to be with one call.
fn inside_runtime(frames: &[FrameInfo]) -> usize {
    // The program's own frames need not have lines.
    let count = frames.iter().take_while(|frame| frame.is_library || mpi::is_in_library(frame)).count();
    let runtime = || frames[..count].iter().rposition(|frame| mpi::is_in_library(frame) || is_in_openmp(frame));
    mpi_call(frames).or_else(runtime).unwrap_or(0)
}

/// The frames that tell a thread from others.
pub(crate) fn telling(mut frames: Vec<FrameInfo>) -> Vec<FrameInfo> {
    frames.drain(..inside_runtime(&frames));
    if let Some(first) = frames.first_mut()
        && let Some(name) = first.function.as_deref().and_then(mpi::function_name)
    {
        first.function = Some(name.into());
    }
    if frames.len() > MAX_FRAMES {
        frames.drain(MAX_FRAMES / 2..frames.len() - MAX_FRAMES / 2);
    }
    frames
}

/// What calls `main` is the same everywhere, and naming it would take the C library's debug info.
fn up_to_main(frames: impl Iterator<Item = Frame>) -> Vec<FrameInfo> {
    let mut all = Vec::new();
    for frame in frames.map(|frame| frame.info()) {
        let is_main = frame.function.as_deref() == Some("main") && !frame.is_inlined;
        all.push(frame);
        if is_main {
            break;
        }
    }
    all
}

fn locals(stop: &Stop, thread: usize, frames: &[FrameInfo]) -> Result<(Vec<Vec<Local>>, Rest), Error> {
    let (mut all, mut cut) = (stop.frames(thread)?.enumerate(), Vec::new());
    let of = |info: &FrameInfo| match all.find(|(number, _)| *number == info.number) {
        Some((_, frame)) if !info.is_library => {
            frame.locals().into_iter().map(|variable| Local::noting_cut(variable, &mut cut)).collect()
        }
        _ => Vec::new(),
    };
    Ok((frames.iter().map(of).collect(), Rest::of(&cut)))
}

pub(crate) fn read(stop: &Stop, with_locals: bool) -> Result<Vec<Stack>, Error> {
    let mut stacks = Vec::new();
    if stop.is_gpu() {
        for group in stop.lane_groups()? {
            let (frames, first) = (telling(group.frames), group.first);
            let (locals, rest) = match with_locals {
                true => locals(&stop.seen_from(Some(first.grid), first.block, first.thread)?, 1, &frames)?,
                false => Default::default(),
            };
            let (lanes, is_at_fault) = (Some(group.count), group.is_at_fault);
            stacks.push(Stack { frames, lanes, is_at_fault, locals, rest, ..Stack::default() });
        }
        return Ok(stacks);
    }
    for thread in stop.threads() {
        let frames = telling(up_to_main(stop.frames(thread.number)?));
        let (locals, rest) = if with_locals { locals(stop, thread.number, &frames)? } else { Default::default() };
        stacks.push(Stack {
            threads: vec![thread.number],
            frames,
            signal: thread.signal,
            locals,
            rest,
            ..Stack::default()
        });
    }
    Ok(stacks)
}

impl Job {
    /// Groups all threads by their stacks. The smallest groups come first, and those that run only a library's code last.
    pub fn stacks(&self, with_locals: bool) -> Result<Gathered<Vec<StackGroup>>, Error> {
        let Gathered { answer: reply, problems } = self.ask(&Question::Stacks { with_locals })?;
        let group = |crate::Group { members, value }| {
            let Stack { threads, frames, signal, lanes, is_at_fault, locals, rest } = value;
            let is_library = frames.iter().all(|frame: &FrameInfo| frame.is_library);
            StackGroup { members, threads, frames, signal, is_library, lanes, is_at_fault, locals, rest }
        };
        let mut groups: Vec<StackGroup> = reply.stacks.into_groups().into_iter().map(group).collect();
        groups.sort_by_key(|it| (it.is_library, it.members.len(), !it.is_at_fault, it.threads.len(), it.lanes));
        Ok(Gathered { answer: groups, problems })
    }
}
