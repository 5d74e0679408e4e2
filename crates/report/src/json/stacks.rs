//! Threads, lanes, their frames and their barriers.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use offsight_analysis as analysis;
use offsight_workspace::{self as workspace, FrameInfo, GpuFault, GpuStop, KernelInfo, SmFault, ThreadInfo};
use serde::Serialize;

use super::{Shown, list, path};
use crate::text::hex;

#[derive(Serialize)]
pub struct Thread {
    number: usize,
    id: u32,
    signal: Option<u32>,
}

#[derive(Serialize)]
struct Local<'a> {
    name: &'a str,
    parameter: bool,
    #[serde(flatten)]
    shown: Shown<'a>,
}

#[derive(Serialize)]
pub struct Frame<'a> {
    number: usize,
    pc: Option<String>,
    function: Option<&'a str>,
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    module: Option<&'a str>,
    inlined: bool,
    guessed: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    folded: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    locals: Option<Vec<Local<'a>>>,
}

#[derive(Serialize)]
pub struct ThreadGroup<'a> {
    pub threads: Vec<Thread>,
    pub frames: Vec<Frame<'a>>,
    pub barriers: Vec<Barrier<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

#[derive(Serialize)]
pub struct Gpu<'a> {
    devices: &'a [String],
    fault: Option<Fault<'a>>,
    kernels: Vec<Kernel<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub barriers: Option<Vec<Barrier<'a>>>,
}

#[derive(Default, Serialize)]
struct Fault<'a> {
    cause: &'a str,
    exception: Option<u32>,
    access: Option<&'a str>,
    grid: Option<usize>,
    block: Option<[u32; 3]>,
    thread: Option<[u32; 3]>,
    candidates: usize,
    suspects: usize,
    certain: bool,
    address: Option<String>,
    frame: Option<Frame<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sm: Option<u32>,
}

#[derive(Serialize)]
struct Kernel<'a> {
    grid: usize,
    name: Option<&'a str>,
    device: usize,
    grid_dim: [u32; 3],
    block_dim: [u32; 3],
    lanes: usize,
}

#[derive(Serialize)]
struct LaneRange {
    block: [[u32; 2]; 3],
    thread: [[u32; 2]; 3],
}

#[derive(Serialize)]
pub struct LaneGroup<'a> {
    grid: usize,
    block: [u32; 3],
    thread: [u32; 3],
    lanes: usize,
    at_fault: bool,
    ranges: Vec<LaneRange>,
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct TeamMember {
    number: usize,
    id: u32,
    team_number: Option<u32>,
}

#[derive(Serialize)]
struct Party {
    count: usize,
    threads: Vec<TeamMember>,
    ranges: Vec<LaneRange>,
}

#[derive(Serialize)]
struct Absentees<'a> {
    #[serde(flatten)]
    party: Party,
    frame: Option<Frame<'a>>,
    calling: Option<&'a str>,
    other_barrier: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Barrier<'a> {
    kind: &'a str,
    inserted: Option<bool>,
    function: Option<&'a str>,
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    team_size: Option<usize>,
    grid: Option<usize>,
    waiting: Party,
    missing: Vec<Absentees<'a>>,
    notes: &'a [&'static str],
}

impl From<&ThreadInfo> for Thread {
    fn from(thread: &ThreadInfo) -> Self {
        Thread { number: thread.number, id: thread.id, signal: thread.signal }
    }
}

impl<'a> From<&'a workspace::Local> for Local<'a> {
    fn from(local: &'a workspace::Local) -> Self {
        Local { name: &local.name, parameter: local.is_parameter, shown: Shown::from(&local.value) }
    }
}

impl<'a> From<&'a FrameInfo> for Frame<'a> {
    fn from(frame: &'a FrameInfo) -> Self {
        Frame {
            number: frame.number,
            pc: frame.pc.map(hex),
            function: frame.function.as_deref(),
            file: path(frame.file.as_deref()),
            line: frame.line,
            module: frame.module.as_deref(),
            inlined: frame.is_inlined,
            guessed: frame.is_guessed,
            folded: &frame.folded,
            locals: None,
        }
    }
}

impl<'a> Frame<'a> {
    pub fn with_locals(frame: &'a FrameInfo, locals: &'a [workspace::Local]) -> Self {
        Frame { locals: Some(list(locals)), ..frame.into() }
    }

    /// `locals` has those of the first frames, by their numbers.
    pub fn stack(frames: &'a [FrameInfo], locals: &'a [Vec<workspace::Local>]) -> Vec<Self> {
        frames.iter().map(|frame| Frame { locals: locals.get(frame.number).map(list), ..frame.into() }).collect()
    }
}

impl<'a> From<&'a GpuFault> for Fault<'a> {
    fn from(fault: &'a GpuFault) -> Self {
        Fault {
            cause: &fault.cause,
            exception: fault.exception,
            access: fault.access,
            grid: Some(fault.lane.grid),
            block: Some(fault.lane.block),
            thread: Some(fault.lane.thread),
            candidates: fault.candidates,
            suspects: fault.suspects,
            certain: fault.is_certain,
            address: fault.address.map(|address| format!("{address:#x}")),
            frame: Some(Frame::from(&fault.place)),
            ..Fault::default()
        }
    }
}

impl<'a> From<&'a SmFault> for Fault<'a> {
    fn from(fault: &'a SmFault) -> Self {
        Fault {
            cause: &fault.cause,
            exception: Some(fault.exception),
            access: fault.access,
            frame: fault.place.as_ref().map(Frame::from),
            device: Some(fault.device),
            sm: Some(fault.sm),
            ..Fault::default()
        }
    }
}

impl<'a> From<&'a KernelInfo> for Kernel<'a> {
    fn from(kernel: &'a KernelInfo) -> Self {
        let KernelInfo { number, device, grid_dim, block_dim, lanes, .. } = *kernel;
        Kernel { grid: number, name: kernel.name.as_deref(), device, grid_dim, block_dim, lanes }
    }
}

impl<'a> From<&'a GpuStop> for Gpu<'a> {
    fn from(stop: &'a GpuStop) -> Self {
        let fault = stop.fault.as_ref().map(Fault::from).or_else(|| stop.sm_fault.as_ref().map(Fault::from));
        Gpu { devices: &stop.devices, fault, kernels: list(&stop.kernels), barriers: None }
    }
}

impl From<&workspace::LaneRange> for LaneRange {
    fn from(range: &workspace::LaneRange) -> Self {
        let bounds = |ranges: &[RangeInclusive<u32>; 3]| ranges.each_ref().map(|range| [*range.start(), *range.end()]);
        LaneRange { block: bounds(&range.blocks), thread: bounds(&range.threads) }
    }
}

impl<'a> LaneGroup<'a> {
    pub fn new(group: &'a workspace::LaneGroup, locals: &'a [Vec<workspace::Local>]) -> Self {
        LaneGroup {
            grid: group.first.grid,
            block: group.first.block,
            thread: group.first.thread,
            lanes: group.count,
            at_fault: group.is_at_fault,
            ranges: list(&group.ranges),
            frames: Frame::stack(&group.frames, locals),
        }
    }
}

impl From<&analysis::Party> for Party {
    fn from(party: &analysis::Party) -> Self {
        let member = |it: &analysis::TeamMember| TeamMember { number: it.thread, id: it.id, team_number: it.number };
        Party { count: party.count, threads: party.threads.iter().map(member).collect(), ranges: list(&party.lanes) }
    }
}

impl<'a> From<&'a analysis::Absentees> for Absentees<'a> {
    fn from(absent: &'a analysis::Absentees) -> Self {
        Absentees {
            party: Party::from(&absent.party),
            frame: absent.place.as_ref().map(Frame::from),
            calling: absent.calling.as_deref(),
            other_barrier: absent.other_barrier.map(|kind| kind.name()),
        }
    }
}

impl<'a> From<&'a analysis::Barrier> for Barrier<'a> {
    fn from(barrier: &'a analysis::Barrier) -> Self {
        let place = barrier.place.as_ref();
        Barrier {
            kind: barrier.kind.name(),
            inserted: barrier.kind.is_inserted(),
            function: place.and_then(|place| place.function.as_deref()),
            file: path(place.and_then(|place| place.file.as_deref())),
            line: place.and_then(|place| place.line),
            team_size: barrier.team_size,
            grid: barrier.grid,
            waiting: Party::from(&barrier.waiting),
            missing: list(&barrier.missing),
            notes: &barrier.notes,
        }
    }
}
