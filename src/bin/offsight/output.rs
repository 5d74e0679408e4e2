//! Text for people. Values and their notes go to standard output, refusals and warnings to standard error.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use offsight::{Answer, Diagnostic, Error, Local, Session, escape};

const MAX_LABEL: usize = 120;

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
pub fn basis(session: &mut Session, basis: offsight::Basis) {
    static SAID: std::sync::Once = std::sync::Once::new();
    if basis == offsight::Basis::Binary {
        SAID.call_once(|| {
            if let Some(why) = session.why_no_source() {
                let (cause, remedy) = (escape(&why.cause), escape(&why.remedy));
                aside(&format!("note: this rests on the binary alone, because {cause}; {remedy}"));
            }
        });
    }
}

pub fn refusal(expression: &str, refusal: &Diagnostic) {
    aside(&refusal.render(expression, AutoStream::choice(&io::stderr()) != ColorChoice::Never));
}

pub fn place(session: &Session) -> String {
    let frame = session.frame();
    match (session.lane(), session.thread()) {
        (Some(lane), _) => format!("{lane}, frame {}: {frame}", frame.number),
        (None, _) if session.is_gpu() => format!("no lane: {frame}"),
        (None, Some(thread)) => format!("thread {thread}, frame {}: {frame}", frame.number),
        (None, None) => format!("no process: {frame}"),
    }
}

/// Writes `label = value`, and then the notes.
pub fn answer(label: &str, expression: &str, answer: &Answer) -> io::Result<()> {
    let mut out = io::stdout();
    let shown = &label[..label.floor_char_boundary(MAX_LABEL)];
    writeln!(out, "{}{} = {}", escape(shown), if shown.len() < label.len() { "..." } else { "" }, answer.value)?;
    let colour = AutoStream::choice(&out) != ColorChoice::Never;
    answer.notes.iter().try_for_each(|note| writeln!(out, "{}", note.render(expression, colour)))
}

pub fn local(local: &Local) -> String {
    match &local.value {
        Ok(value) => format!("{} = {value}", escape(&local.name)),
        Err(refusal) => format!("{} = <{refusal}>", escape(&local.name)),
    }
}

/// `1 thread` or `2 threads`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn hex(address: u64) -> String {
    format!("{address:#x}")
}

/// The width of a column of these texts. `format!` panics on one that needs more than 16 bits.
pub fn widest<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> usize {
    texts.into_iter().map(|text| text.as_ref().chars().count()).max().unwrap_or(0).min(u16::MAX.into())
}
