//! Text for people. Values and their notes go to standard output, refusals and warnings to standard error.

use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use anstream::{AutoStream, ColorChoice};
use offsight_report::stack::Detail;
use offsight_report::{Notes, text};
use offsight_session::Session;
use offsight_workspace::{Answer, Basis, Diagnostic, Error, escape};

const MAX_LABEL: usize = 120;

/// What this terminal has been told.
pub fn notes() -> MutexGuard<'static, Notes> {
    static NOTES: LazyLock<Mutex<Notes>> = LazyLock::new(Mutex::default);
    NOTES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn detail() -> Detail {
    if notes().is_verbose { Detail::Whole } else { Detail::Folded }
}

/// If standard error is closed, there is nowhere left to say so.
pub fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

fn problem(level: &str, colour: u8, error: &Error) {
    let text = format!(
        "\x1b[1;{colour}m{level}\x1b[0m\x1b[1m: {}\x1b[0m\n  = \x1b[1mhelp\x1b[0m: {}",
        error.cause, error.remedy
    );
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn error(error: &Error) {
    problem("error", 91, error);
}

pub fn warning(warning: &Error) {
    problem("warning", 33, warning);
}

/// Says once that answers rest on the binary alone, and why.
pub fn basis(session: &Session, basis: Basis) {
    text::basis_note(session, basis).inspect(|note| aside(note));
}

pub fn refusal(expression: &str, refusal: &Diagnostic) {
    aside(&refusal.render(expression, AutoStream::choice(&io::stderr()) != ColorChoice::Never));
}

/// Writes `label = value`, and then the notes.
pub fn answer(label: &str, expression: &str, answer: &Answer) -> io::Result<()> {
    let mut out = io::stdout();
    let shown = &label[..label.floor_char_boundary(MAX_LABEL)];
    writeln!(out, "{}{} = {}", escape(shown), if shown.len() < label.len() { "..." } else { "" }, answer.value)?;
    let colour = AutoStream::choice(&out) != ColorChoice::Never;
    notes().write(&answer.notes, expression, colour, &mut out)
}
