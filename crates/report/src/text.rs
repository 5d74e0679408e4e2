//! Pieces of text that several answers have.

use offsight_session::Session;
use offsight_workspace::{Basis, Local, escape};

use crate::names;

/// Why answers rest on the binary alone, if they do. It is said once in a run.
pub fn basis_note(session: &Session, basis: Basis) -> Option<String> {
    static IS_SAID: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    if basis != Basis::Binary || IS_SAID.swap(true, std::sync::atomic::Ordering::Relaxed) {
        return None;
    }
    let why = session.place().why_no_source()?;
    Some(format!("note: this rests on the binary alone, because {why}"))
}

pub fn place(session: &Session) -> String {
    let frame = session.frame();
    let start = match (session.lane(), session.thread()) {
        (Some(lane), _) => format!("{lane}, frame {}", frame.number),
        (None, _) if session.is_gpu() => "no lane".to_string(),
        (None, Some(thread)) => format!("thread {thread}, frame {}", frame.number),
        (None, None) => "no process".to_string(),
    };
    format!("{start}: {}", names::frame(&frame, names::WIDTH.saturating_sub(start.len())))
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
