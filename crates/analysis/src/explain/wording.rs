//! Pieces of a summary.

use offsight_text::{base_name, split_qualified};
use offsight_workspace::FrameInfo;

const MAX_NAME: usize = 80;

/// The text, with its end left out if it has more than so many bytes.
pub(super) fn clipped(text: &str, length: usize) -> String {
    match text.len() > length {
        true => format!("{}...", &text[..text.floor_char_boundary(length.saturating_sub(3))]),
        false => text.into(),
    }
}

/// A frame's function, without its brackets' contents if it is long.
pub(super) fn function(frame: &FrameInfo) -> String {
    let name = frame.readable_function().unwrap_or_default();
    if name.len() <= MAX_NAME {
        return name;
    }
    let parts: Vec<&str> = split_qualified(&name).into_iter().collect();
    let short = parts[parts.len().saturating_sub(3)..].iter().map(|part| base_name(part));
    clipped(&short.collect::<Vec<_>>().join("::"), MAX_NAME)
}

/// `1 byte` or `2 bytes`.
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The text with a blank in place of each line break and the indentation around it.
pub(super) fn one_line(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

/// Such as `SIGSEGV`.
pub fn signal_name(signal: u32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
        TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = signal.checked_sub(1).and_then(|index| NAMES.split_whitespace().nth(index as usize));
    name.map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}

/// Such as ` in total at mesh.cpp:12`.
pub(super) fn place(frame: Option<&FrameInfo>) -> String {
    let Some(frame) = frame else { return String::new() };
    let function = if frame.function.is_some() { format!(" in {}", function(frame)) } else { String::new() };
    match (frame.file.as_ref().and_then(|file| file.file_name()).zip(frame.line), &frame.module) {
        (Some((file, line)), _) => format!("{function} at {}:{line}", file.display()),
        (None, Some(module)) => format!("{function} in {module}"),
        (None, None) => function,
    }
}
