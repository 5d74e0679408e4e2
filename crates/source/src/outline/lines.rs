//! Between a file's lines and the outline's offsets.

use std::ops::{Range, RangeInclusive};
use std::path::Path;

use offsight_grammar::{Lexical, cpp_tokens};

use super::Outline;
use super::preprocessed::File;
use super::records::{Extent, ScopeKind};
use crate::paths::{normalised, shared_tail};

/// Where a stop is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub offset: u32,
    /// It may be anywhere up to here, as when it is inside a macro's expansion.
    pub until: u32,
}

impl Position {
    pub fn at(offset: u32) -> Position {
        Position { offset, until: offset }
    }
}

impl Outline {
    /// The file and the line that an offset came from.
    pub fn place(&self, offset: u32) -> Option<(&File, u32)> {
        let mark = self.marks[..self.marks.partition_point(|mark| mark.offset <= offset)].last()?;
        let between = self.text.as_bytes().get(mark.offset as usize..offset as usize)?;
        Some((
            self.files.get(mark.file as usize)?,
            mark.line.saturating_add(memchr::memchr_iter(b'\n', between).count() as u32),
        ))
    }

    /// The file that an extent starts in, and its first and last line.
    pub fn lines_of(&self, extent: Extent) -> Option<(&File, RangeInclusive<u32>)> {
        let (file, first) = self.place(extent.start)?;
        let is_one_line = self.text.get(extent.range()).is_some_and(|text| !text.contains('\n'));
        Some((file, first..=if is_one_line { first } else { self.place(extent.end)?.1 }))
    }

    /// `FILE:LINE`, for people.
    pub fn describe(&self, offset: u32) -> String {
        let Some((file, line)) = self.place(offset) else { return "an unknown line".into() };
        format!("{}:{line}", file.path.file_name().unwrap_or_default().display())
    }

    /// Whether a line of a file that debug info names is one of those of the extent.
    pub fn covers(&self, extent: Extent, file: &Path, line: u32) -> bool {
        let Some((own, lines)) = self.lines_of(extent) else { return false };
        lines.contains(&line) && own.path.file_name() == file.file_name()
    }

    /// The files whose paths are most like one that debug info records. One file may be named in several ways.
    fn files_like(&self, recorded: &Path) -> Vec<u32> {
        let namesakes = self.files.iter().zip(0..).filter(|(file, _)| file.path.file_name() == recorded.file_name());
        let recorded = normalised(recorded);
        let scored: Vec<(usize, u32)> =
            namesakes.map(|(file, index)| (shared_tail(&normalised(&file.path), &recorded), index)).collect();
        let best = scored.iter().map(|(score, _)| *score).max();
        scored.into_iter().filter(|(score, _)| Some(*score) == best).map(|(_, index)| index).collect()
    }

    pub(super) fn end_of_mark(&self, index: usize) -> usize {
        self.marks.get(index + 1).map_or(self.text.len(), |next| next.offset as usize)
    }

    /// The part of the text that a mark covers and that came from this line.
    fn piece(&self, index: usize, line: u32) -> Option<Extent> {
        let (mark, end) = (self.marks[index], self.end_of_mark(index));
        let text = self.text.as_bytes().get(mark.offset as usize..end)?;
        let start = match line.checked_sub(mark.line)?.checked_sub(1) {
            Some(skipped) => memchr::memchr_iter(b'\n', text).nth(skipped as usize)? + 1,
            None => 0,
        };
        let length = memchr::memchr(b'\n', &text[start..]).unwrap_or(text.len() - start);
        Some(Extent { start: mark.offset + start as u32, end: mark.offset + (start + length) as u32 })
    }

    /// What a line became, once for each time that its file was included and gave some code for it.
    pub(crate) fn line_extents(&self, files: &[u32], line: u32) -> Vec<Extent> {
        let (mut found, mut is_joined) = (Vec::<Extent>::new(), false);
        for (index, mark) in self.marks.iter().enumerate() {
            is_joined &= files.contains(&mark.file);
            if !files.contains(&mark.file) || line.wrapping_sub(mark.line) > super::preprocessed::LINES_PER_MARK {
                continue;
            }
            let has_code = |piece: &Extent| !matches!(self.slice(*piece).trim_start().as_bytes(), [] | [b'#', ..]);
            let Some(piece) = self.piece(index, line).filter(has_code) else { continue };
            match found.last_mut() {
                Some(last) if is_joined => last.end = piece.end,
                _ => found.push(piece),
            }
            is_joined = true;
        }
        found
    }

    /// Where a line is or would be, the first time that its file is included.
    pub(crate) fn offset_of_line(&self, files: &[u32], line: u32) -> Option<u32> {
        let own = self.marks.iter().enumerate().filter(|(_, mark)| files.contains(&mark.file));
        let (index, _) = own.take_while(|(_, mark)| mark.line <= line).last()?;
        let before_next_marker = || {
            let text = &self.text[..self.end_of_mark(index)];
            text.trim_end_matches('\n').rfind('\n').map_or(0, |at| at as u32).max(self.marks[index].offset)
        };
        Some(self.piece(index, line).map_or_else(before_next_marker, |piece| piece.start))
    }

    /// Finds a column of the line as it was written in what the line became. The two agree outside macros.
    fn align(&self, extent: Extent, written: &[u8], column: usize) -> Position {
        let text = self.slice(extent).as_bytes();
        let own: Vec<_> =
            cpp_tokens(text).filter(|token| token.kind != Lexical::Directive).map(|token| token.range).collect();
        let theirs: Vec<_> = cpp_tokens(written).map(|token| token.range).collect();
        let are_same = |(a, b): &(&Range<usize>, &Range<usize>)| text[(*a).clone()] == written[(*b).clone()];
        let leading = own.iter().zip(&theirs).take_while(are_same).count();
        let trailing = own[leading..].iter().rev().zip(theirs[leading..].iter().rev()).take_while(are_same).count();
        let offset = |index: usize| extent.start + own.get(index).map_or(text.len(), |token| token.start) as u32;
        match theirs.iter().position(|token| column <= token.end).filter(|_| column > 0) {
            Some(index) if index < leading => Position::at(offset(index)),
            Some(index) if index >= theirs.len() - trailing => Position::at(offset(own.len() - (theirs.len() - index))),
            Some(_) => Position { offset: offset(leading), until: offset(own.len() - trailing) },
            None => Position { offset: offset(0), until: extent.end },
        }
    }

    /// A line in the middle of a macro's arguments. The whole expansion stands on an earlier line.
    fn in_expansion(&self, files: &[u32], line: u32, written: &[u8], column: usize) -> Option<(Extent, Position)> {
        let before = self.text.get(..self.offset_of_line(files, line)? as usize)?;
        let code = before.rsplit('\n').find(|own| !own.trim().is_empty() && !own.starts_with('#'))?;
        let (_, first) = self.place((code.as_ptr().addr() - before.as_ptr().addr()) as u32)?;
        let [extent] = self.line_extents(files, first)[..] else { return None };
        let text = self.slice(extent).as_bytes();
        let own: Vec<_> = cpp_tokens(text).filter(|it| it.kind != Lexical::Directive).map(|it| it.range).collect();
        let theirs: Vec<_> = cpp_tokens(written).map(|token| token.range).collect();
        let is_copy =
            |run: &&[Range<usize>]| run.iter().zip(&theirs).all(|(a, b)| text[a.clone()] == written[b.clone()]);
        let mut copies = own.windows(theirs.len().max(1)).filter(is_copy);
        let position = match (copies.next(), copies.next()) {
            (Some([first, .., last]), None) => self.align(
                Extent { start: extent.start + first.start as u32, end: extent.start + last.end as u32 },
                written,
                column,
            ),
            _ => Position { offset: extent.start, until: extent.end },
        };
        Some((extent, position))
    }

    /// Whether the innermost function around an offset may be the one that debug info calls `name`.
    fn is_in_function(&self, offset: u32, name: &str) -> bool {
        let mut around = self.outwards(self.scope_at(offset)).map(|(_, scope)| scope);
        match around.find(|scope| matches!(scope.kind, ScopeKind::Function | ScopeKind::Lambda)) {
            Some(scope) if scope.kind == ScopeKind::Lambda => name == "operator()",
            Some(scope) => {
                let own = self.slice(scope.name);
                own.contains(name) || own.contains("operator") && name.starts_with("operator")
            }
            None => false,
        }
    }

    /// Where a stop is, if only one place can be meant.
    ///
    /// `column` counts bytes from 1, or is 0. `written` is the line in its file, and `function` the frame's short name.
    pub fn position(&self, file: &Path, line: u32, column: u32, written: &[u8], function: &str) -> Option<Position> {
        let files = self.files_like(file);
        let mut found = Vec::new();
        let extents = self.line_extents(&files, line);
        let in_expansion =
            extents.is_empty().then(|| self.in_expansion(&files, line, written, column as usize)).flatten();
        let aligned = extents.into_iter().map(|extent| (extent, self.align(extent, written, column as usize)));
        for (extent, mut position) in aligned.chain(in_expansion) {
            if !self.is_in_function(position.offset, function) {
                // A macro may hold the whole function, and a prologue may be put at the start of its head.
                let first = self.scopes.partition_point(|scope| scope.extent.start < position.offset);
                let limit = if position.until > position.offset { position.until } else { extent.end };
                let opened = self.scopes[first..].iter().take_while(|scope| scope.extent.start < limit);
                let mut bodies = opened.filter(|scope| {
                    let is_body = matches!(self.scope(scope.parent).kind, ScopeKind::Function | ScopeKind::Lambda);
                    scope.kind == ScopeKind::Block && is_body && self.is_in_function(scope.extent.start, function)
                });
                if let (Some(body), None) = (bodies.next(), bodies.next()) {
                    position = Position { offset: body.extent.start, until: position.until.max(body.extent.start) };
                }
            }
            found.push(position);
        }
        if found.len() > 1 {
            found.retain(|position| self.is_in_function(position.offset, function));
            return found.pop().filter(|_| found.is_empty());
        }
        found.pop().filter(|at| in_expansion.is_none() || self.is_in_function(at.offset, function))
    }
}
