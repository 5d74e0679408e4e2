//! Finds the frame that a debugger has selected. Its numbers differ: it hides some inlined calls, and adds tail calls.

use offsight_eval::StackFrame;

use super::Bridge;
use offsight_workspace::Error;

impl Bridge<'_> {
    /// Moves to a call of the thread with this system id: the one at `pc`, after `recursion` others there.
    /// `inlining` is how many inlined calls lie between its function and the frame.
    pub fn select(&mut self, thread: u32, pc: u64, recursion: usize, inlining: usize) -> Result<(), Error> {
        let frame = self.enter(|context| {
            let index = context.target().threads().iter().position(|known| known.id == thread);
            let index =
                index.ok_or_else(|| Error::new(format!("there is no thread {thread}"), "select another one"))?;
            let (mut call, mut passed) = (Vec::<StackFrame>::new(), 0);
            for frame in context.process.frames(context.db, index).filter(|frame| frame.pc() == Some(pc)) {
                let is_outermost = !frame.is_inlined();
                if passed == recursion {
                    call.push(frame);
                }
                passed += usize::from(is_outermost);
                if passed > recursion {
                    break;
                }
            }
            // The runtime's inlined calls have no frames here.
            let frame = call.drain(..).rev().take(inlining.saturating_add(1)).last();
            frame.map(|frame| context.handle(frame.selected_in_debugger(context.db).into())).ok_or_else(|| {
                Error::new(
                    format!("the selected frame, at {pc:#x}, is not on the stack as offsight unwinds it"),
                    "select a frame that is not a tail call's, and not beyond a call that the debugger made",
                )
            })
        })?;
        self.0.go_to(&frame)
    }
}
