//! What a client sees as threads, and the ids of their frames.
//!
//! A GPU has too many lanes to list, and a job too many ranks. So each group with one stack is a thread, which one of
//! its members stands for. A lane or a rank that the user picks is another.

use std::ops::RangeInclusive;
use std::rc::Rc;

use offsight_ranks::{Name, StackGroup};
use offsight_report::{job, names, text};
use offsight_workspace::{Canceller, Error, Frame, FrameInfo, LaneGroup, LaneInfo, Stop, escape};
use serde_json::{Value, json};

use super::failure::Failure;
use super::ranks::{self, Ranks};

/// Naming a thread after its function needs that one's debug info.
const MAX_LOCATED: usize = 256;
const NAME_WIDTH: usize = 48;

/// A frame, with the id of the thread that the client sees it in.
#[derive(Clone)]
pub struct Seen {
    pub frame: Frame,
    pub thread: usize,
}

#[derive(Clone)]
enum Seat {
    /// A stop, and the number of a thread in it.
    Thread(Stop, usize),
    /// The only frame of what has no stack.
    Scope(Frame),
    /// A job's group, whose rank is opened when the client looks at it.
    Group(Rc<StackGroup>),
}

struct Thread {
    label: String,
    member: Option<Name>,
    seat: Seat,
    /// The ids of the frames that are unwound.
    frames: Vec<usize>,
    rest: Option<Box<dyn Iterator<Item = Frame>>>,
}

/// Ids start at 1, for threads and for frames.
pub struct Threads {
    all: Vec<Thread>,
    frames: Vec<Seen>,
    pub ranks: Option<Ranks>,
}

impl Seat {
    fn of(frame: &Frame) -> Seat {
        frame.thread().map_or_else(|| Seat::Scope(frame.clone()), |number| Seat::Thread(frame.stop().clone(), number))
    }
}

impl Thread {
    fn new(label: String, member: Option<Name>, seat: Seat) -> Thread {
        Thread { label, member, seat, frames: Vec::new(), rest: None }
    }

    fn for_group(group: &Rc<StackGroup>, member: Option<Name>, seat: Seat) -> Thread {
        Thread::new(group_label(group, member.as_ref()), member, seat)
    }

    fn holds(&self, frame: &Frame) -> bool {
        match &self.seat {
            Seat::Thread(stop, number) => stop.lane() == frame.stop().lane() && frame.thread() == Some(*number),
            Seat::Scope(_) => frame.thread().is_none(),
            Seat::Group(_) => false,
        }
    }
}

pub fn group_label(group: &StackGroup, shown_by: Option<&Name>) -> String {
    match shown_by.filter(|_| group.members.len() > 1) {
        Some(member) => format!("{}, as {}", job::heading(group), member.label()),
        None => job::heading(group),
    }
}

/// The innermost frame of the program's own.
pub fn telling_frame(group: &StackGroup) -> Option<&FrameInfo> {
    group.frames.iter().find(|frame| !frame.is_library).or(group.frames.first())
}

pub fn describe(id: usize, label: &str, frame: Option<&FrameInfo>) -> Value {
    let function = frame.and_then(FrameInfo::readable_function).map(|name| escape(&names::shorten(&name, NAME_WIDTH)));
    json!({ "id": id, "name": function.map_or_else(|| label.into(), |function| format!("{label}: {function}")) })
}

fn is_in(group: &LaneGroup, lane: &LaneInfo) -> bool {
    let fits = |axes: &[RangeInclusive<u32>; 3], at: [u32; 3]| (0..3).all(|axis| axes[axis].contains(&at[axis]));
    group.first.grid == lane.grid
        && group.ranges.iter().any(|range| fits(&range.blocks, lane.block) && fits(&range.threads, lane.thread))
}

fn lane_label(lane: LaneInfo) -> String {
    if lane.grid > 1 { format!("grid {} {lane}", lane.grid) } else { lane.to_string() }
}

fn label(frame: &Frame) -> String {
    match (frame.stop().lane(), frame.thread()) {
        (Some(lane), _) => lane_label(lane),
        (None, Some(number)) => format!("thread {number}"),
        (None, None) if frame.stop().is_gpu() => "no lane".into(),
        (None, None) => "no process".into(),
    }
}

/// A group is shown by its first lane, or by the selected one if it has that.
fn lane_groups(stop: &Stop) -> Result<Vec<Thread>, Error> {
    let thread = |group: LaneGroup| {
        let lane = stop.lane().filter(|lane| is_in(&group, lane)).unwrap_or(group.first);
        let mut label = lane_label(lane);
        if group.count > 1 {
            label = format!("{}, as {label}", text::count(group.count, "lane"));
        }
        if group.is_at_fault {
            label += ", at fault";
        }
        Ok(Thread::new(label, None, Seat::Thread(stop.seen_from(Some(lane.grid), lane.block, lane.thread)?, 1)))
    };
    stop.lane_groups()?.into_iter().map(thread).collect()
}

impl Threads {
    pub fn of_process(stop: &Stop) -> Result<Threads, Error> {
        let thread =
            |number, id| Thread::new(format!("thread {number} (id {id})"), None, Seat::Thread(stop.clone(), number));
        let all = match stop.is_gpu() {
            true => lane_groups(stop)?,
            false => stop.threads().iter().map(|it| thread(it.number, it.id)).collect(),
        };
        Ok(Threads { all, frames: Vec::new(), ranks: None })
    }

    /// The selected frame's rank stands for its group.
    pub fn of_job(ranks: Ranks, groups: Vec<StackGroup>, (member, frame): (&Name, &Frame)) -> Threads {
        let own = groups.iter().position(|group| group.members.contains(member) && ranks::is_like(group, frame));
        let thread = |(index, group): (usize, StackGroup)| match Rc::new(group) {
            group if Some(index) == own => Thread::for_group(&group, Some(member.clone()), Seat::of(frame)),
            group => Thread::for_group(&group, group.members.first(), Seat::Group(group.clone())),
        };
        Threads { all: groups.into_iter().enumerate().map(thread).collect(), frames: Vec::new(), ranks: Some(ranks) }
    }

    pub fn list(&self) -> Value {
        let thread = |(thread, id): (&Thread, usize)| {
            let frame = match &thread.seat {
                Seat::Thread(stop, number) if id <= MAX_LOCATED => stop.thread(*number).ok().map(|frame| frame.info()),
                Seat::Thread(..) => None,
                Seat::Scope(frame) => Some(frame.info()),
                Seat::Group(group) => telling_frame(group).cloned(),
            };
            describe(id, &thread.label, frame.as_ref())
        };
        json!({ "threads": self.all.iter().zip(1..).map(thread).collect::<Value>() })
    }

    /// The frame in its thread, and whether that was added now.
    pub fn find(&mut self, member: Option<&Name>, frame: Frame) -> (Seen, bool) {
        for thread in self.all.iter_mut().filter(|thread| thread.member.as_ref() == member) {
            if matches!(&thread.seat, Seat::Group(group) if ranks::is_like(group, &frame)) {
                thread.seat = Seat::of(&frame);
                break;
            }
        }
        let known = self.all.iter().position(|thread| thread.member.as_ref() == member && thread.holds(&frame));
        if known.is_none() {
            let label = member.map_or_else(|| label(&frame), |it| format!("{}, {}", it.label(), label(&frame)));
            self.all.push(Thread::new(label, member.cloned(), Seat::of(&frame)));
        }
        (Seen { frame, thread: known.map_or(self.all.len(), |index| index + 1) }, known.is_none())
    }

    /// The index of a thread, which is then no group.
    fn seated(&mut self, id: i64) -> Result<usize, Failure> {
        let index = usize::try_from(id).ok().and_then(|id| id.checked_sub(1)).filter(|index| *index < self.all.len());
        let index = index.ok_or_else(|| Failure::invalid(format!("there is no thread with the id {id}")))?;
        let thread = &mut self.all[index];
        if let (Seat::Group(group), Some(member), Some(ranks)) = (&thread.seat, &thread.member, &mut self.ranks) {
            thread.seat = Seat::of(&ranks.thread_like(member, group)?);
        }
        Ok(index)
    }

    /// The frame that choosing a thread leads to.
    pub fn home(&mut self, id: i64) -> Result<Seen, Failure> {
        let index = self.seated(id)?;
        let frame = match &self.all[index].seat {
            Seat::Thread(stop, number) => stop.thread(*number)?,
            Seat::Scope(frame) => frame.clone(),
            Seat::Group(_) => unreachable!("only a job has groups"),
        };
        Ok(Seen { frame, thread: index + 1 })
    }

    /// The console opens a rank for itself.
    pub fn cancellers(&self) -> impl Iterator<Item = Canceller> {
        self.all.iter().filter_map(|thread| match &thread.seat {
            Seat::Thread(stop, _) if self.ranks.is_some() => Some(stop.canceller()),
            _ => None,
        })
    }

    pub fn member(&self, seen: &Seen) -> Option<&Name> {
        self.all[seen.thread - 1].member.as_ref()
    }

    /// Whether addresses mean the same to a thread as to the first.
    pub fn has_common_memory(&self, seen: &Seen) -> bool {
        match &self.all[0].seat {
            Seat::Thread(first, _) if self.ranks.is_none() => seen.frame.stop().shares_memory_with(first),
            _ => self.ranks.is_none(),
        }
    }

    pub fn frame(&self, id: i64) -> Result<Seen, Failure> {
        let found = usize::try_from(id).ok().and_then(|id| self.frames.get(id.checked_sub(1)?));
        found.cloned().ok_or_else(|| Failure::invalid(format!("there is no frame with the id {id}")))
    }

    /// The ids of a thread's frames: at least `count`, unless the stack is shorter.
    pub fn unwind(&mut self, id: i64, count: usize) -> Result<&[usize], Failure> {
        let index = self.seated(id)?;
        let thread = &mut self.all[index];
        let rest = match (&mut thread.rest, thread.seat.clone()) {
            (Some(rest), _) => rest,
            (rest, Seat::Thread(stop, number)) => rest.insert(Box::new(stop.frames(number)?.fuse())),
            (rest, Seat::Scope(frame)) => rest.insert(Box::new(std::iter::once(frame))),
            (_, Seat::Group(_)) => unreachable!("only a job has groups"),
        };
        for frame in rest.take(count.saturating_sub(thread.frames.len())) {
            self.frames.push(Seen { frame, thread: index + 1 });
            thread.frames.push(self.frames.len());
        }
        Ok(&thread.frames)
    }
}
