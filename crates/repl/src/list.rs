//! `list`: ten lines of the source.

use std::io::Write;
use std::path::PathBuf;

use offsight_report::{Outcome, Status};
use offsight_session::Session;
use offsight_workspace::{Error, FrameInfo};

const LINES: u32 = 10;

/// Where another `list` goes on, as long as the frame stays the same.
#[derive(Default)]
pub struct Lister(Option<(FrameInfo, PathBuf, u32)>);

fn line_of(frame: &FrameInfo) -> Option<(PathBuf, u32)> {
    frame.file.clone().zip(frame.line)
}

/// `LINE` in the current file, `FILE:LINE` or a function.
fn place_of(session: &Session, operand: &str) -> Result<(PathBuf, u32), Error> {
    let no_lines = || Error::new("this frame has no source lines", "choose another frame, or write `list FILE:LINE`");
    if operand.is_empty() || operand.parse::<u32>().is_ok() {
        let (file, line) = line_of(&session.frame()).ok_or_else(no_lines)?;
        return Ok((file, operand.parse().unwrap_or(line)));
    }
    let resolution = session.locate(operand)?;
    let found = resolution.locations.into_iter().find_map(|location| location.file.zip(location.line));
    let unlisted = || Error::new(format!("`{operand}` has no source lines"), "build its code with -g");
    found.ok_or_else(|| resolution.miss.unwrap_or_else(unlisted))
}

impl Lister {
    pub fn list(&mut self, session: &Session, operand: &str, out: &mut dyn Write) -> Outcome {
        let frame = session.frame();
        let (file, first) = match self.0.take() {
            Some((listed, file, next)) if listed == frame && operand.is_empty() => (file, next),
            _ => place_of(session, operand).map(|(file, line)| (file, line.saturating_sub(LINES / 2).max(1)))?,
        };
        let Some(lines) = session.stop().source_lines(&file, first..first.saturating_add(LINES)) else {
            let cause = format!("the source `{}` was not found", file.display());
            return Err(Error::new(cause, "give its folder with --source-dir").into());
        };
        if lines.is_empty() {
            let cause = format!("`{}` ends before line {first}", file.display());
            return Err(Error::new(cause, "`list` starts again at the frame's line").into());
        }
        let width = first.saturating_add(LINES).ilog10() as usize + 1;
        for (text, number) in lines.iter().zip(first..) {
            let mark = if line_of(&frame) == Some((file.clone(), number)) { '>' } else { ' ' };
            writeln!(out, "{}", format!("{mark} {number:>width$} | {text}").trim_end())?;
        }
        self.0 = Some((frame, file, first.saturating_add(LINES)));
        Ok(Status::Answered)
    }
}
