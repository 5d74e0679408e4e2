//! One thread's stack, and the frame in it that the user wrote.

use offsight_eval::StackFrame;
use offsight_text::{base_name, split_qualified};
use offsight_workspace::{Context, FrameInfo};
use rustc_hash::FxHashMap;

/// The frames that are searched for a cause.
const MAX_FRAMES: usize = 1024;

pub(super) struct Stack {
    pub thread: usize,
    /// The innermost.
    pub frames: Vec<StackFrame>,
    pub all: Vec<FrameInfo>,
}

impl Stack {
    pub fn of(context: &Context<'_>, thread: usize) -> Stack {
        let mut stack = Stack { thread, frames: Vec::new(), all: Vec::new() };
        let (mut known, mut inlined) = (FxHashMap::default(), 0);
        let is_wanted = |_: &StackFrame| !context.process.monitor.is_cancelled();
        for frame in context.process.frames(context.db, thread).take_while(is_wanted) {
            // A recursion has few places, and naming one is half the work.
            inlined = if stack.all.last().is_some_and(|callee| callee.is_inlined) { inlined + 1 } else { 0 };
            let place = (frame.pc(), frame.is_interrupted(), frame.is_guessed(), inlined);
            let mut info = match frame.number() < MAX_FRAMES {
                true => context.frame_info(&frame),
                false => known.entry(place).or_insert_with(|| context.frame_info(&frame)).clone(),
            };
            info.number = frame.number();
            stack.all.push(info);
            let is_main = stack.all.last().is_some_and(|it| it.function.as_deref() == Some("main") && !it.is_inlined);
            stack.frames.extend(Some(frame).filter(|frame| frame.number() < MAX_FRAMES));
            // What calls it says nothing, and its lines would take the C library's debug info.
            if is_main {
                break;
            }
        }
        stack
    }

    /// Whether the frame has a line of the user's. A special member that the compiler wrote has only its class's.
    pub fn is_written(&self, index: usize) -> bool {
        let is_special = |name: &String| match split_qualified(name)[..] {
            [.., class, own] => own.starts_with('~') || own == "operator=" || base_name(class) == base_name(own),
            _ => false,
        };
        let is_artificial = || self.frames[index].blocks().first().is_some_and(|function| function.is_artificial());
        let frame = &self.all[index];
        !frame.is_library
            && frame.line.is_some()
            && !(frame.function.as_ref().is_some_and(is_special) && is_artificial())
    }

    /// The innermost frame of the user's from `origin` on, or else the one that says most.
    pub fn own(&self, origin: usize) -> Option<usize> {
        let outwards = || origin..self.frames.len();
        let is_programs = |index: &usize| !self.all[*index].is_library && self.all[*index].module.is_some();
        let found = outwards().find(|index| self.is_written(*index)).or_else(|| outwards().find(is_programs));
        found.or(outwards().next()).or((0..self.frames.len()).next())
    }
}
