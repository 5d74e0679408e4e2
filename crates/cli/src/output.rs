//! Text for people. Values and their notes go to standard output, refusals and warnings to standard error.

use std::io::{self, BufWriter, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use anstream::{AutoStream, ColorChoice};
use offsight_report::stack::Detail;
use offsight_report::{Notes, Streams};
use offsight_session::Session;
use offsight_workspace::{Answer, Basis, Diagnostic, Error};

use crate::progress;

/// What this terminal has been told.
pub fn notes() -> MutexGuard<'static, Notes> {
    static NOTES: LazyLock<Mutex<Notes>> = LazyLock::new(Mutex::default);
    NOTES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Standard output, with the progress bar out of its way.
struct Terminal;

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        progress::suspend(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

fn has_colour(choice: ColorChoice) -> bool {
    choice != ColorChoice::Never
}

/// Answers on the standard streams. The answer must use no other function of this module.
pub fn to_streams<T, E: From<io::Error>>(answer: impl FnOnce(&mut Streams<'_>) -> Result<T, E>) -> Result<T, E> {
    let mut out = BufWriter::with_capacity(1 << 16, Terminal);
    let has_colour = has_colour(AutoStream::choice(&io::stdout())) && has_colour(AutoStream::choice(&io::stderr()));
    let outcome = answer(&mut Streams { out: &mut out, aside: &mut io::stderr(), has_colour, notes: &mut notes() });
    out.flush()?;
    outcome
}

fn to_standard_error(write: impl FnOnce(&mut Streams<'_>)) {
    let has_colour = has_colour(AutoStream::choice(&io::stderr()));
    write(&mut Streams { out: &mut io::sink(), aside: &mut io::stderr(), has_colour, notes: &mut Notes::default() });
}

pub fn detail() -> Detail {
    if notes().is_verbose { Detail::Whole } else { Detail::Folded }
}

/// If standard error is closed, there is nowhere left to say so.
pub fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn error(error: &Error) {
    to_standard_error(|streams| streams.error(error));
}

pub fn warning(warning: &Error) {
    to_standard_error(|streams| streams.warning(warning));
}

pub fn basis(session: &Session, basis: Basis) {
    to_standard_error(|streams| streams.basis(session, basis));
}

pub fn refusal(expression: &str, refusal: &Diagnostic) {
    to_standard_error(|streams| streams.refusal(expression, refusal));
}

pub fn answer(label: &str, expression: &str, answer: &Answer) -> io::Result<()> {
    let (out, has_colour) = (&mut io::stdout(), has_colour(AutoStream::choice(&io::stdout())));
    Streams { out, aside: &mut io::stderr(), has_colour, notes: &mut notes() }.answer(label, expression, answer)
}
