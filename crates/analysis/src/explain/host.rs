//! What happened to a process.

use offsight_workspace::{Context, Error};

use super::wording::place;
use super::{Cause, Explanation, Moment, statement_values};

pub(super) fn explain(context: &Context<'_>) -> Result<Explanation, Error> {
    let thread = context.frame.thread().unwrap_or(0);
    let (cause, what) = match context.target().threads().get(thread).and_then(|thread| thread.signal) {
        Some(7 | 11) => (Cause::BadAddress, "bad address"),
        Some(8) => (Cause::Arithmetic, "arithmetic fault"),
        Some(4) => (Cause::IllegalInstruction, "illegal instruction"),
        Some(6) => (Cause::Abort, "abort"),
        Some(_) => (Cause::Signal, "signal"),
        None => (Cause::None, "no fault"),
    };
    let frame = context.frame_info(context.frame);
    Ok(Explanation {
        cause,
        summary: format!("{what}{} (thread {})", place(Some(&frame)), thread + 1),
        frame: Some(frame),
        thread: Some(thread + 1),
        statement: statement_values(context, Moment::During),
        stack: context.process.frames(context.db, thread).map(|frame| context.frame_info(&frame)).collect(),
        ..Explanation::default()
    })
}
