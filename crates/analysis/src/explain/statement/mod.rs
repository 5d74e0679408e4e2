//! The values of a statement's sub-expressions, and the one that explains a fault.

use offsight_workspace::Context;

use super::{Culprit, StatementValues};

/// How far a frame is with its statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// None of it has run, as at a breakpoint.
    Before,
    /// Any of its side effects may have happened.
    During,
}

/// What went wrong, for a sub-expression to explain.
#[allow(dead_code)]
pub(super) enum Symptom {
    /// Memory could not be accessed. Without an address, any access of memory that the program lacks explains it.
    Access { address: Option<u64>, is_write: Option<bool> },
}

#[derive(Default)]
pub(super) struct Examined {
    pub statement: Option<StatementValues>,
    pub culprit: Option<Culprit>,
    /// The address of the access that failed, as the statement computes it.
    pub address: Option<u64>,
}

pub(super) fn examine(context: &Context<'_>, _moment: Moment, _symptom: Option<&Symptom>) -> Examined {
    let frame = context.frame_info(context.frame);
    let written = frame.line.zip(context.stop.source_line(&frame));
    let statement = written.map(|(line, text)| StatementValues { line, text, ..StatementValues::default() });
    Examined { statement, ..Examined::default() }
}

/// The statement that the context's frame is at, if its source is there. Nothing is compiled, and nothing is called.
pub fn statement_values(context: &Context<'_>, moment: Moment) -> Option<StatementValues> {
    examine(context, moment, None).statement
}
