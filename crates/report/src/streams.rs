//! Where an answer goes.

use std::io::{self, Write};

use offsight_session::Session;
use offsight_workspace::{Answer, Basis, Diagnostic, Error, escape};

use crate::stack::Detail;
use crate::{Notes, text};

const MAX_LABEL: usize = 120;

/// Values and their notes go `out`. Refusals, and all text beside JSON, go `aside`.
pub struct Streams<'a> {
    pub out: &'a mut dyn Write,
    pub aside: &'a mut dyn Write,
    pub has_colour: bool,
    pub notes: &'a mut Notes,
}

impl Streams<'_> {
    pub fn detail(&self) -> Detail {
        if self.notes.is_verbose { Detail::Whole } else { Detail::Folded }
    }

    /// A line aside, after all that went out before it. If that stream is closed, there is nowhere left to say so.
    pub fn remark(&mut self, text: &str) {
        let _ = self.out.flush();
        let _ = writeln!(self.aside, "{text}");
    }

    fn problem(&mut self, level: &str, colour: u8, Error { cause, remedy, .. }: &Error) {
        self.remark(&if self.has_colour {
            format!("\x1b[1;{colour}m{level}\x1b[0m\x1b[1m: {cause}\x1b[0m\n  = \x1b[1mhelp\x1b[0m: {remedy}")
        } else {
            format!("{level}: {cause}\n  = help: {remedy}")
        });
    }

    pub fn error(&mut self, error: &Error) {
        self.problem("error", 91, error);
    }

    pub fn warning(&mut self, warning: &Error) {
        self.problem("warning", 33, warning);
    }

    pub fn refusal(&mut self, expression: &str, refusal: &Diagnostic) {
        self.remark(&refusal.render(expression, self.has_colour));
    }

    /// Says once that answers rest on the binary alone, and why.
    pub fn basis(&mut self, session: &Session, basis: Basis) {
        if let Some(note) = text::basis_note(session, basis) {
            self.remark(&note);
        }
    }

    /// Writes `label = value`, and then the notes.
    pub fn answer(&mut self, label: &str, expression: &str, answer: &Answer) -> io::Result<()> {
        let shown = &label[..label.floor_char_boundary(MAX_LABEL)];
        let cut = if shown.len() < label.len() { "..." } else { "" };
        writeln!(self.out, "{}{cut} = {}", escape(shown), answer.value)?;
        self.notes.write(&answer.notes, expression, self.has_colour, self.out)
    }
}
