//! The text of ranges, and of expressions that name their indices.
//!
//! An index is resolved as a `$` variable, so it hides the program's names but no member, and can reach compiled code.

use std::ops::Range;

use offsight_resolver::{self as resolver, Span};

use super::ScanError;
use crate::{Diagnostic, Error, Session, Severity};

/// A rewritten text has blanks for these, so that it can be converted without moving a span.
const CAST: &str = "static_cast<bool>(";
const CAST_END: &str = "\n)";

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_name(text: &str) -> bool {
    text.chars().all(is_word_character) && text.starts_with(|c: char| !c.is_numeric())
}

fn length_while(text: &str, keep: impl FnMut(char) -> bool) -> usize {
    text.len() - text.trim_start_matches(keep).len()
}

/// The length of the token that a text starts with. Numbers end at a dot, so that `0..9` is three tokens.
fn token_length(text: &str, first: char) -> usize {
    let through = |end: &str| text[2..].find(end).map_or(text.len(), |at| 2 + at + end.len());
    match first {
        '"' | '\'' => {
            let mut is_escaped = false;
            let inside = length_while(&text[1..], |c| {
                let is_inside = is_escaped || c != first;
                is_escaped = !is_escaped && c == '\\';
                is_inside
            });
            text.len().min(inside + 2)
        }
        '0'..='9' => length_while(text, |c| is_word_character(c) || c == '\''),
        _ if first == '$' || is_word_character(first) => length_while(text, |c| is_word_character(c) || c == '$'),
        _ if text.starts_with("/*") => through("*/"),
        _ if text.starts_with("//") => through("\n"),
        _ if ["->", "::", ".."].iter().any(|pair| text.starts_with(pair)) => 2,
        _ => first.len_utf8(),
    }
}

/// The tokens with their offsets, without blanks and comments.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    let next = move || {
        let (start, rest) = (end, &text[end..]);
        end += token_length(rest, rest.chars().next()?);
        Some((start, &text[start..end]))
    };
    std::iter::from_fn(next)
        .filter(|(_, token)| !token.trim().is_empty() && !token.starts_with("/*") && !token.starts_with("//"))
}

/// `NAME in A..B`, with the places of the bounds in it.
pub struct WrittenRange<'a> {
    pub text: &'a str,
    pub name: &'a str,
    pub bounds: [Range<usize>; 2],
    pub is_inclusive: bool,
}

impl WrittenRange<'_> {
    pub fn parse(text: &str) -> Result<WrittenRange<'_>, Error> {
        let parsed = || {
            let mut tokens = tokens(text);
            let (_, name) = tokens.next().filter(|(_, name)| is_name(name))?;
            let (word, _) = tokens.next().filter(|(_, word)| *word == "in")?;
            let (dots, _) = tokens.find(|(_, token)| *token == "..")?;
            let is_inclusive = text[dots + 2..].starts_with('=');
            let bounds = [word + 2..dots, dots + 2 + usize::from(is_inclusive)..text.len()];
            let is_whole = bounds.iter().all(|bound| !text[bound.clone()].trim().is_empty());
            (is_whole && !text[dots..].starts_with("...")).then_some(WrittenRange { text, name, bounds, is_inclusive })
        };
        parsed().ok_or_else(|| {
            Error::new(
                format!("`{text}` is not a range"),
                "write `NAME in A..B`, as in 'i in 0..n', which stops before n",
            )
        })
    }
}

/// An index, and the name of the `$` variable that stands for it.
#[derive(Clone)]
pub struct Index {
    pub name: String,
    pub variable: String,
}

impl Index {
    /// `texts` are all that may name it. Their own `$` variables keep their meaning.
    pub fn new(name: &str, texts: &[&str]) -> Index {
        let mut variable = name.to_string();
        let is_taken = |variable: &str| {
            texts
                .iter()
                .flat_map(|text| tokens(text))
                .any(|(_, token)| token.strip_prefix('$') == Some(variable) || token == variable && variable != name)
        };
        while is_taken(&variable) {
            variable.push('_');
        }
        Index { name: name.to_string(), variable }
    }
}

/// The user's text, and what the resolver gets for a part of it.
#[derive(Clone)]
pub struct Source {
    pub written: String,
    pub rewritten: String,
    /// For each byte of `rewritten` and for its end, the offset in `written`.
    origins: Vec<u32>,
}

impl Source {
    pub fn new(written: &str, part: Range<usize>, indices: &[Index]) -> Source {
        let mut source = Source { written: written.to_string(), rewritten: String::new(), origins: Vec::new() };
        let tokens: Vec<(usize, &str)> = tokens(&written[part.clone()]).collect();
        let mut copied = part.start;
        source.insert(&" ".repeat(CAST.len()), part.start);
        for (at, (offset, token)) in tokens.iter().enumerate() {
            let is_among = |at: usize, marks: &[&str]| tokens.get(at).is_some_and(|(_, token)| marks.contains(token));
            let is_qualified = is_among(at.wrapping_sub(1), &[".", "->", "::"]) || is_among(at + 1, &["::"]);
            if let Some(index) = indices.iter().find(|index| index.name == *token && !is_qualified) {
                source.copy(copied..part.start + offset);
                source.insert(&format!("${}", index.variable), part.start + offset);
                copied = part.start + offset + token.len();
            }
        }
        source.copy(copied..part.end);
        source.insert(&" ".repeat(CAST_END.len()), part.end);
        source.origins.push(part.end as u32);
        source
    }

    fn copy(&mut self, part: Range<usize>) {
        self.rewritten += &self.written[part.clone()];
        self.origins.extend(part.map(|offset| offset as u32));
    }

    fn insert(&mut self, text: &str, origin: usize) {
        self.rewritten += text;
        self.origins.resize(self.rewritten.len(), origin as u32);
    }

    /// The same expression, converted as the condition of an `if` would be. Its spans are those of `self`.
    pub fn as_condition(&self) -> Source {
        let expression = &self.rewritten[CAST.len()..self.rewritten.len() - CAST_END.len()];
        Source { rewritten: format!("{CAST}{expression}{CAST_END}"), ..self.clone() }
    }

    /// Moves the span from the resolver's text to the user's.
    pub fn locate(&self, mut diagnostic: Box<resolver::Diagnostic>) -> Box<resolver::Diagnostic> {
        let origin = |offset: u32| self.origins.get(offset as usize).copied();
        diagnostic.span = match origin(diagnostic.span.start).zip(origin(diagnostic.span.end)) {
            Some((start, end)) if diagnostic.span != Span::default() => Span { start, end },
            _ => Span::default(),
        };
        diagnostic
    }

    pub fn refusal(&self, session: &Session, refusal: Box<resolver::Diagnostic>) -> Box<Diagnostic> {
        session.refusal(self.locate(refusal), &self.written, 0)
    }

    pub fn note(&self, note: resolver::Diagnostic) -> Diagnostic {
        Diagnostic::adopt(*self.locate(note.into()), Severity::Note, 0)
    }

    pub fn error(&self, session: &Session, refusal: Box<resolver::Diagnostic>) -> ScanError {
        ScanError::Refused { text: self.written.clone(), diagnostic: self.refusal(session, refusal) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(text: &str, name: &str) -> String {
        Source::new(text, 0..text.len(), &[Index::new(name, &[text])]).rewritten.trim().to_string()
    }

    #[test]
    fn an_index_hides_variables_but_no_members_or_literals() {
        assert_eq!(rewritten("p.i + q-> i * ::i - i::j + a[i]", "i"), "p.i + q-> i * ::i - i::j + a[$i]");
        assert_eq!(
            rewritten(r#"'f' + "\"f" + 1.f + 0xf + 1'0 * f /* f */"#, "f"),
            r#"'f' + "\"f" + 1.f + 0xf + 1'0 * $f /* f */"#
        );
        assert_eq!(rewritten("i + $i + i_", "i"), "$i__ + $i + i_");
    }

    #[test]
    fn a_range_splits_at_its_dots() {
        let range = WrittenRange::parse("größe in p.x..=s[\"..\"]").unwrap();
        assert_eq!((range.name, range.is_inclusive), ("größe", true));
        assert_eq!(range.bounds.map(|bound| &range.text[bound]), [" p.x", "s[\"..\"]"]);
        for bad in ["", "i", "i in", "i in 4", "i in ..4", "i in 0..", "i in 0...4", "4 in 0..4", "i = 0..4", "i in '"]
        {
            assert!(WrittenRange::parse(bad).is_err(), "{bad}");
        }
    }
}
