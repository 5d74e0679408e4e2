//! A stack for people: the user's frames, with those of runtimes and of recursion folded.

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;

use offsight_workspace::{FrameInfo, escape};

use crate::names::{self, WIDTH};

/// A shorter recursion is worth reading frame by frame.
const SHORTEST_RECURSION: usize = 8;
const MAX_NAMED: usize = 3;
/// What a row leaves for its indent and number.
const MARGIN: usize = 8;

/// One line of a listing.
pub enum Row<'a> {
    Frame(&'a FrameInfo),
    /// Frames of the system, a compiler's headers or a runtime.
    Library(&'a [FrameInfo]),
    /// Frames at places that the stack has shown before.
    Recursion(&'a [FrameInfo]),
}

/// The longest runs of indices at which the flag is set, and those between them.
fn runs(flags: &[bool]) -> impl Iterator<Item = (bool, Range<usize>)> {
    flags.chunk_by(bool::eq).scan(0, |end, run| {
        *end += run.len();
        Some((run[0], *end - run.len()..*end))
    })
}

/// The innermost frame stays, and so does each one that the user's code called. A guess is never hidden.
fn fold_libraries<'a>(all: &'a [FrameInfo], part: Range<usize>, rows: &mut Vec<Row<'a>>) {
    let is_folded = |index: usize| {
        let is_called_by_user = all.get(index + 1).is_some_and(|caller| !caller.is_library);
        all[index].is_library && !all[index].is_guessed && all[index].number > 0 && !is_called_by_user
    };
    let frames = &all[part.clone()];
    for (is_folded, run) in runs(&part.map(is_folded).collect::<Vec<_>>()) {
        match &frames[run] {
            run @ [_, _, ..] if is_folded => rows.push(Row::Library(run)),
            run => rows.extend(run.iter().map(Row::Frame)),
        }
    }
}

pub fn fold(frames: &[FrameInfo]) -> Vec<Row<'_>> {
    let mut seen = HashSet::new();
    let is_repeat: Vec<bool> =
        frames.iter().map(|frame| !seen.insert((frame.pc, frame.line, &frame.function, frame.is_guessed))).collect();
    let (mut rows, mut done) = (Vec::new(), 0);
    for (_, run) in runs(&is_repeat).filter(|(is_repeat, run)| *is_repeat && run.len() >= SHORTEST_RECURSION) {
        // The outermost call stays, since its arguments started it all.
        let inner = &frames[run.start..run.end - 1];
        if inner.iter().any(|frame| !frame.is_library) {
            fold_libraries(frames, done..run.start, &mut rows);
            rows.push(Row::Recursion(inner));
            done = run.end - 1;
        }
    }
    fold_libraries(frames, done..frames.len(), &mut rows);
    rows
}

/// The first few of the distinct names.
fn some_of(names: impl Iterator<Item = String>) -> String {
    let mut seen = HashSet::new();
    let mut distinct: Vec<String> = names.filter(|name| seen.insert(name.clone())).take(MAX_NAMED + 1).collect();
    if let Some(extra) = distinct.get_mut(MAX_NAMED) {
        *extra = "…".into();
    }
    escape(&distinct.join(", "))
}

/// A library's name without its version, or the header that was compiled into the program.
fn home(frame: &FrameInfo) -> Option<String> {
    let library = frame.module.as_ref().and_then(|name| name.split_once(".so")).map(|(stem, _)| stem.to_string());
    library.or_else(|| Some(frame.file.as_ref()?.file_name()?.to_string_lossy().into_owned()))
}

impl Row<'_> {
    pub fn frames(&self) -> &[FrameInfo] {
        match self {
            Row::Frame(frame) => std::slice::from_ref(frame),
            Row::Library(frames) | Row::Recursion(frames) => frames,
        }
    }

    /// `#3` or `#3-40`.
    pub fn label(&self) -> String {
        match self.frames() {
            [first, .., last] => format!("#{}-{}", first.number, last.number),
            frames => frames.iter().map(|frame| format!("#{}", frame.number)).collect(),
        }
    }

    /// What follows the label. It is safe for a terminal.
    pub fn text(&self) -> String {
        match self {
            Row::Frame(frame) => names::frame(frame, WIDTH - MARGIN),
            Row::Library(frames) => format!("… in {}", some_of(frames.iter().filter_map(home))),
            Row::Recursion(frames) => {
                let own = frames.iter().filter(|frame| !frame.is_library).filter_map(FrameInfo::readable_function);
                let functions = some_of(own.take(WIDTH).map(|name| names::shorten(&name, WIDTH / (MAX_NAMED + 1))));
                let guess = if frames.iter().any(|frame| frame.is_guessed) { " (guessed)" } else { "" };
                format!("… {} frames of recursion through {functions}{guess}", frames.len())
            }
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Folded,
    /// Every frame has a line.
    Unfolded,
    /// And names are not shortened.
    Whole,
}

/// How a stack is listed.
#[derive(Clone, Copy, Default)]
pub struct Listing {
    pub detail: Detail,
    /// The frame to mark. It is never folded.
    pub current: Option<usize>,
}

impl Listing {
    pub fn rows<'a>(&self, frames: &'a [FrameInfo]) -> Vec<Row<'a>> {
        if self.detail != Detail::Folded {
            return frames.iter().map(Row::Frame).collect();
        }
        let mut rows = Vec::new();
        for row in fold(frames) {
            let (all, part): (_, fn(_) -> _) = match row {
                Row::Frame(frame) => (std::slice::from_ref(frame), Row::Library),
                Row::Library(all) => (all, Row::Library),
                Row::Recursion(all) => (all, Row::Recursion),
            };
            let at = all.iter().position(|frame| Some(frame.number) == self.current);
            let pieces = at.map_or([all, &[], &[]], |at| [&all[..at], &all[at..=at], &all[at + 1..]]);
            for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
                rows.push(if let [only] = piece { Row::Frame(only) } else { part(piece) });
            }
        }
        rows
    }

    pub fn write_row(&self, row: &Row<'_>, out: &mut dyn Write) -> io::Result<()> {
        let is_current = matches!(row, Row::Frame(frame) if Some(frame.number) == self.current);
        let text = match row {
            Row::Frame(frame) if self.detail == Detail::Whole => frame.to_string(),
            _ => row.text(),
        };
        writeln!(out, "{} {:<3} {text}", if is_current { '>' } else { ' ' }, row.label())
    }

    pub fn write(&self, frames: &[FrameInfo], out: &mut dyn Write) -> io::Result<()> {
        self.rows(frames).iter().try_for_each(|row| self.write_row(row, out))
    }
}
