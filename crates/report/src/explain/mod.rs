//! `explain`, for people.

mod launch;
pub mod page;
mod statement;

use std::io::{self, Write};

use offsight_analysis::Explanation;
use offsight_session::Session;
use offsight_workspace::escape;

pub use self::statement::write_statement;
use self::statement::{head, write_culprit};
use crate::stack::Listing;
use crate::{Outcome, Status, hang};

/// The whole answer fits on a screen.
const MAX_LINES: usize = 40;
const MAX_SENTENCE: usize = 400;

/// All but the stack.
pub fn write_findings(explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    explanation.summary.lines().try_for_each(|line| writeln!(out, "{}", head(&escape(line), MAX_SENTENCE)))?;
    if let Some(statement) = &explanation.statement {
        writeln!(out)?;
        write_statement(statement, explanation.culprit.as_ref(), out)?;
    } else if let Some(culprit) = &explanation.culprit {
        writeln!(out)?;
        write_culprit(culprit, out)?;
    }
    if !explanation.notes.is_empty() {
        writeln!(out)?;
    }
    explanation.notes.iter().try_for_each(|note| writeln!(out, "{}", head(&escape(note), MAX_SENTENCE)))?;
    explanation.launch.iter().try_for_each(|own| launch::write(own, out))?;
    hang::write(&explanation.barriers, out)
}

/// A handler's frames, and the runtime's way to `abort`, are folded with the other libraries'.
fn write_stack(explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    if !explanation.stack.is_empty() {
        writeln!(out)?;
    }
    let listing = Listing { current: explanation.frame.as_ref().map(|frame| frame.number), ..Listing::default() };
    listing.rows(&explanation.stack).iter().take(MAX_LINES).try_for_each(|row| listing.write_row(row, out))
}

/// The text, which is safe for a terminal.
pub fn write(explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    let mut text = Vec::new();
    write_findings(explanation, &mut text)?;
    write_stack(explanation, &mut text)?;
    let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    if lines.len() <= MAX_LINES {
        return out.write_all(&text);
    }
    out.write_all(&lines[..MAX_LINES - 1].concat())?;
    writeln!(out, "  … `offsight threads` lists the rest")
}

/// Explains the session's stop, at a prompt.
pub fn answer(session: &Session, out: &mut dyn Write) -> Outcome {
    write(&session.explain()?, out)?;
    Ok(Status::Answered)
}
