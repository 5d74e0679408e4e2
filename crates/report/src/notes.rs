//! The notes beside a value, kept short so that they do not push it off the screen.

use std::collections::HashSet;
use std::io::{self, Write};

use offsight_workspace::Diagnostic;

use crate::names;

const NAME_WIDTH: usize = 72;

/// Writes each note once.
#[derive(Default)]
pub struct Notes {
    /// Notes on missing code have their span and their C++.
    pub is_verbose: bool,
    written: HashSet<String>,
}

impl Notes {
    fn is_new(&mut self, note: &Diagnostic, expression: &str) -> bool {
        // An overflow is a fact about one operation, and the other notes about the program.
        let operation = expression.get(note.span.clone()).filter(|_| note.code == "signed-overflow");
        self.written.insert(format!("{} {}", note.message, operation.unwrap_or_default()))
    }

    pub fn write(
        &mut self,
        notes: &[Diagnostic],
        expression: &str,
        has_colour: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut missing = Vec::new();
        for note in notes {
            if !self.is_new(note, expression) {
                continue;
            } else if note.names_missing_code() && !self.is_verbose {
                missing.push(note);
            } else {
                writeln!(out, "{}", note.render(expression, has_colour))?;
            }
        }
        let Some((first, others)) = missing.split_first() else { return Ok(()) };
        let more = if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
        let hint = if missing.iter().any(|note| !note.suggestions.is_empty()) { "; see `suggest`" } else { "" };
        writeln!(out, "note[{}]: {}{more}{hint}", first.code, names::shorten_quoted(&first.to_string(), NAME_WIDTH))
    }
}
