//! The JSON that the command writes and the server sends. Each object is a type here, so both have the same fields.

mod addresses;
mod explanation;
mod job;
mod scans;
mod stacks;
mod values;

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

pub use addresses::{Location, Mapping, Whois};
pub use explanation::{Explanation, Operand};
pub use job::{JobExplanation, JobProblem, Members, Of, StackGroup};
pub use scans::{Cell, JobReport, Place, Report, Unscanned, write_run};
use serde::Serialize;
pub use stacks::{Barrier, Frame, Gpu, LaneGroup, Thread, ThreadGroup};
pub use values::{Diagnostic, Evaluation, Problem, Refusal, Shown};

/// JSON lets DEL and the C1 controls through, and terminals act on them.
pub fn escape_controls(json: String) -> String {
    let escaped = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    if json.contains(char::is_control) { json.chars().map(escaped).collect() } else { json }
}

/// One line, which is safe for a terminal.
pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    out.write_all((escape_controls(serde_json::to_string(value)?) + "\n").as_bytes())
}

/// The JSON type of each of some items.
pub fn list<'a, T: 'a, J: From<&'a T>>(items: impl IntoIterator<Item = &'a T>) -> Vec<J> {
    items.into_iter().map(J::from).collect()
}

fn path(path: Option<&Path>) -> Option<Cow<'_, str>> {
    path.map(Path::to_string_lossy)
}
