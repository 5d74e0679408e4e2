//! Who waits at which barrier, and for whom.

mod blocks;
mod directives;
mod sites;
mod stacks;
mod step;
mod teams;

use std::fmt;

use self::blocks::block_barriers;
pub use self::step::{StepWarning, barrier_ahead};
use self::teams::teams;
use offsight_workspace::{Context, Error, FrameInfo, LaneRange, escape};

/// What a barrier is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BarrierKind {
    /// `#pragma omp barrier`, or `__syncthreads()` and its kin.
    Explicit,
    /// The end of a worksharing loop.
    Loop,
    /// Where a reduction's results are combined.
    Reduction,
    /// The end of `single`.
    Single,
    /// The end of `sections`.
    Sections,
    /// The end of a parallel region.
    Region,
    /// Another that the compiler inserted, as for `copyin`.
    Implicit,
    /// Neither the code nor the source says.
    Unknown,
}

impl BarrierKind {
    /// The variant's name in lower case.
    pub fn name(self) -> &'static str {
        ["explicit", "loop", "reduction", "single", "sections", "region", "implicit", "unknown"][self as usize]
    }

    /// Whether the compiler inserted it, if that is known.
    pub fn is_inserted(self) -> Option<bool> {
        (self != BarrierKind::Unknown).then_some(self != BarrierKind::Explicit)
    }
}

impl fmt::Display for BarrierKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            BarrierKind::Explicit => "the explicit barrier",
            BarrierKind::Loop => "the barrier that the compiler inserted after the loop",
            BarrierKind::Reduction => "the barrier that the compiler inserted for the reduction",
            BarrierKind::Single => "the barrier that the compiler inserted after `single`",
            BarrierKind::Sections => "the barrier that the compiler inserted after `sections`",
            BarrierKind::Region => "the barrier that the compiler inserted after the parallel region",
            BarrierKind::Implicit => "a barrier that the compiler inserted",
            BarrierKind::Unknown => "a barrier",
        })
    }
}

/// A barrier that some of an OpenMP team, or of a GPU's blocks, have reached and others have not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Barrier {
    /// What it is there for.
    pub kind: BarrierKind,
    /// Its function, and the line of its directive or call.
    pub place: Option<FrameInfo>,
    /// Those that have arrived.
    pub waiting: Party,
    /// Those that have not, by where they are.
    pub missing: Vec<Absentees>,
    /// How many threads an OpenMP team has, if its runtime says. Some may be in neither list.
    pub team_size: Option<usize>,
    /// On a GPU, the number of the kernel's launch.
    pub grid: Option<usize>,
    /// What the stop leaves open.
    pub notes: Vec<&'static str>,
}

/// Some threads of a team, or some lanes of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Party {
    /// How many there are.
    pub count: usize,
    /// On the host.
    pub threads: Vec<TeamMember>,
    /// On a GPU.
    pub lanes: Vec<LaneRange>,
}

/// A thread of an OpenMP team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TeamMember {
    /// Its [`ThreadInfo::number`](offsight_workspace::ThreadInfo::number).
    pub thread: usize,
    /// The system's id.
    pub id: u32,
    /// Its `omp_get_thread_num()`, if that is known.
    pub number: Option<u32>,
}

/// Those that are at one place, and not at the barrier.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Absentees {
    /// Who they are.
    pub party: Party,
    /// Their innermost frame of the program's own.
    pub place: Option<FrameInfo>,
    /// The function that this frame is calling, or else its library, unescaped.
    pub calling: Option<String>,
    /// They wait at another barrier, of this kind.
    pub other_barrier: Option<BarrierKind>,
}

/// The host's threads by their numbers, or a count of lanes.
impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.count == 1 { "" } else { "s" };
        if self.threads.is_empty() {
            return write!(f, "{} lane{plural}", self.count);
        }
        let threads: Vec<String> = self.threads.iter().map(|member| member.thread.to_string()).collect();
        write!(f, "thread{plural} {}", threads.join(", "))?;
        let numbers: Option<Vec<String>> = self.threads.iter().map(|it| Some(it.number?.to_string())).collect();
        numbers.map_or(Ok(()), |numbers| write!(f, " (OpenMP's {})", numbers.join(", ")))
    }
}

impl fmt::Display for Absentees {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.party)?;
        self.other_barrier.map_or(Ok(()), |kind| write!(f, ", waiting at {kind}"))?;
        self.place.as_ref().map_or(Ok(()), |place| write!(f, " in {place}"))?;
        self.calling.as_ref().map_or(Ok(()), |function| write!(f, ", inside {}", escape(function)))
    }
}

/// Whether two frames are on one line of one function. Without lines, they must be at one instruction.
fn is_same_place(a: Option<&FrameInfo>, b: Option<&FrameInfo>) -> bool {
    fn key(frame: &FrameInfo) -> impl PartialEq {
        (&frame.function, &frame.file, frame.line, frame.pc.filter(|_| frame.line.is_none()))
    }
    a.map(key) == b.map(key)
}

pub fn barriers(context: &Context<'_>) -> Result<Vec<Barrier>, Error> {
    let found = match context.target().gpu() {
        Some(gpu) => block_barriers(context, gpu),
        None => teams(context).iter().flat_map(teams::Team::barriers).collect(),
    };
    match context.process.monitor.is_cancelled() {
        true => Err(Error::new("looking for barriers was cancelled", "ask again")),
        false => Ok(found),
    }
}
