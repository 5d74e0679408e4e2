//! What a client sees as threads, and the ids of their frames.
//!
//! A GPU has too many lanes to list. So each group with one stack is a thread, and a lane that the user picks is another.

use offsight_report::{names, text};
use offsight_session::Session;
use offsight_workspace::{Error, Frame, FrameInfo, LaneGroup, LaneInfo, Stop, escape};
use serde_json::{Value, json};

use super::failure::Failure;

/// Naming a thread after its function needs that one's debug info.
const MAX_LOCATED: usize = 256;
const NAME_WIDTH: usize = 48;

/// A frame, with the id of the thread that the client sees it in.
#[derive(Clone)]
pub struct Seen {
    pub frame: Frame,
    pub thread: usize,
}

pub struct Thread {
    label: String,
    stop: Stop,
    number: usize,
    /// The only frame of what has no stack.
    scope: Option<Frame>,
    /// The ids of the frames that are unwound.
    frames: Vec<usize>,
    rest: Option<Box<dyn Iterator<Item = Frame>>>,
}

pub struct Threads {
    /// Ids start at 1, here and for frames.
    all: Vec<Thread>,
    frames: Vec<Seen>,
}

impl Thread {
    fn new(label: String, stop: Stop, number: usize) -> Thread {
        Thread { label, stop, number, scope: None, frames: Vec::new(), rest: None }
    }

    fn without_stack(scope: Frame) -> Thread {
        let label = if scope.stop().is_gpu() { "no lane" } else { "no process" };
        Thread { scope: Some(scope.clone()), ..Thread::new(label.into(), scope.stop().clone(), 1) }
    }

    /// The frame that choosing the thread leads to.
    pub fn home(&self) -> Result<Frame, Error> {
        self.scope.clone().map_or_else(|| self.stop.thread(self.number), Ok)
    }

    fn holds(&self, frame: &Frame) -> bool {
        self.stop.lane() == frame.stop().lane() && frame.thread().unwrap_or(1) == self.number
    }
}

fn is_in(group: &LaneGroup, lane: &LaneInfo) -> bool {
    let fits =
        |axes: &[std::ops::RangeInclusive<u32>; 3], at: [u32; 3]| (0..3).all(|axis| axes[axis].contains(&at[axis]));
    group.first.grid == lane.grid
        && group.ranges.iter().any(|range| fits(&range.blocks, lane.block) && fits(&range.threads, lane.thread))
}

fn lane_label(stop: &Stop, lane: LaneInfo) -> String {
    let has_several_kernels = stop.gpu_stop().is_some_and(|gpu| gpu.kernels.len() > 1);
    if has_several_kernels { format!("grid {} {lane}", lane.grid) } else { lane.to_string() }
}

/// A group is shown by its first lane, or by the selected one if it has that.
fn lane_groups(stop: &Stop) -> Result<Vec<Thread>, Error> {
    let thread = |group: LaneGroup| {
        let lane = stop.lane().filter(|lane| is_in(&group, lane)).unwrap_or(group.first);
        let mut label = lane_label(stop, lane);
        if group.count > 1 {
            label = format!("{}, as {label}", text::count(group.count, "lane"));
        }
        if group.is_at_fault {
            label += ", at fault";
        }
        Ok(Thread::new(label, stop.seen_from(Some(lane.grid), lane.block, lane.thread)?, 1))
    };
    stop.lane_groups()?.into_iter().map(thread).collect()
}

fn whereabouts(frame: &FrameInfo) -> Option<String> {
    Some(escape(&names::shorten(&frame.readable_function()?, NAME_WIDTH)))
}

impl Threads {
    pub fn new(session: &Session) -> Result<Threads, Error> {
        let stop = session.stop();
        let mut all = if stop.is_gpu() {
            lane_groups(stop)?
        } else {
            let label = |number, id| format!("thread {number} (id {id})");
            stop.threads().iter().map(|it| Thread::new(label(it.number, it.id), stop.clone(), it.number)).collect()
        };
        if all.is_empty() {
            all.push(Thread::without_stack(session.place()));
        }
        Ok(Threads { all, frames: Vec::new() })
    }

    pub fn list(&self) -> Value {
        let describe = |(thread, id): (&Thread, usize)| {
            let place = (id <= MAX_LOCATED).then(|| whereabouts(&thread.home().ok()?.info())).flatten();
            json!({ "id": id, "name": place.map_or_else(|| thread.label.clone(), |it| format!("{}: {it}", thread.label)) })
        };
        json!({ "threads": self.all.iter().zip(1..).map(describe).collect::<Value>() })
    }

    /// The id of a frame's thread, and whether that was added now.
    pub fn id_of(&mut self, frame: &Frame) -> (usize, bool) {
        if let Some(index) = self.all.iter().position(|thread| thread.holds(frame)) {
            return (index + 1, false);
        }
        self.all.push(match frame.stop().lane() {
            Some(lane) => Thread::new(lane_label(frame.stop(), lane), frame.stop().clone(), 1),
            None => Thread::without_stack(frame.clone()),
        });
        (self.all.len(), true)
    }

    fn index(&self, id: i64) -> Result<usize, Failure> {
        let index = usize::try_from(id).ok().and_then(|id| id.checked_sub(1)).filter(|index| *index < self.all.len());
        index.ok_or_else(|| Failure::invalid(format!("there is no thread with the id {id}")))
    }

    pub fn get(&self, id: i64) -> Result<&Thread, Failure> {
        Ok(&self.all[self.index(id)?])
    }

    pub fn global_scope(&self) -> Seen {
        Seen { frame: self.all[0].stop.global_scope(), thread: 1 }
    }

    /// Whether addresses mean the same to a thread as to the first.
    pub fn has_common_memory(&self, seen: &Seen) -> bool {
        seen.frame.stop().shares_memory_with(&self.all[0].stop)
    }

    pub fn frame(&self, id: i64) -> Result<Seen, Failure> {
        let found = usize::try_from(id).ok().and_then(|id| self.frames.get(id.checked_sub(1)?));
        found.cloned().ok_or_else(|| Failure::invalid(format!("there is no frame with the id {id}")))
    }

    /// The ids of a thread's frames: at least `count`, unless the stack is shorter.
    pub fn unwind(&mut self, id: i64, count: usize) -> Result<&[usize], Failure> {
        let index = self.index(id)?;
        let thread = &mut self.all[index];
        let rest = match (&mut thread.rest, thread.scope.clone()) {
            (Some(rest), _) => rest,
            (rest, Some(scope)) => rest.insert(Box::new(std::iter::once(scope))),
            (rest, None) => rest.insert(Box::new(thread.stop.frames(thread.number)?.fuse())),
        };
        for frame in rest.take(count.saturating_sub(thread.frames.len())) {
            self.frames.push(Seen { frame, thread: index + 1 });
            thread.frames.push(self.frames.len());
        }
        Ok(&thread.frames)
    }
}
