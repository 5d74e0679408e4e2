//! Finds the frame that a debugger has selected. Its numbers differ: it hides some inlined calls, and adds tail calls.

use offsight_eval::Frame;

use super::Bridge;
use crate::Error;

impl Bridge<'_> {
    /// Moves to a call of the thread with this system id: the one at `pc`, after `recursion` others there.
    /// `inlining` is how many inlined calls lie between its function and the frame.
    pub fn select(&mut self, thread: u32, pc: u64, recursion: usize, inlining: usize) -> Result<(), Error> {
        let session = &mut *self.0;
        let index = session.opened.target.threads().iter().position(|known| known.id == thread);
        let index = index.ok_or_else(|| Error::new(format!("there is no thread {thread}"), "select another one"))?;
        let (mut call, mut passed) = (Vec::<Frame>::new(), 0);
        for frame in session.process.frames(&session.db, index).filter(|frame| frame.pc() == Some(pc)) {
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
        let frame = frame.map(|frame| frame.selected_in_debugger(&session.db));
        session.move_to(frame.ok_or_else(|| {
            Error::new(
                format!("the selected frame, at {pc:#x}, is not on the stack as offsight unwinds it"),
                "select a frame that is not a tail call's, and not beyond a call that the debugger made",
            )
        }))
    }
}
