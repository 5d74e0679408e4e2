//! The text of ranges, and the part of a text that is one expression.

use std::ops::Range;

use offsight_grammar::{CppToken, Lexical, cpp_tokens};
use offsight_resolver::{self as resolver, Span};

use super::ScanError;
use offsight_workspace::{Context, Diagnostic, Error, Severity, adopt};

/// An expression has blanks before it for the first, so that it can be converted without moving a span.
const CAST: &str = "static_cast<bool>(";
const CAST_END: &str = "\n)";

/// `NAME in A..B`, with the places of the bounds in it.
pub struct WrittenRange<'a> {
    pub text: &'a str,
    pub name: &'a str,
    pub bounds: [Range<usize>; 2],
    pub is_inclusive: bool,
}

/// Where the dots of a range start in a token. To the preprocessor, `0..9` is one number.
fn dots_in(text: &str, token: &CppToken) -> Option<usize> {
    if !matches!(token.kind, Lexical::Number | Lexical::Symbol(b'.')) {
        return None;
    }
    token.range.clone().find(|at| text.as_bytes()[*at..].starts_with(b".."))
}

impl WrittenRange<'_> {
    pub fn parse(text: &str) -> Result<WrittenRange<'_>, Error> {
        let parsed = || {
            let mut tokens = cpp_tokens(text.as_bytes());
            let name = &text[tokens.next().filter(|name| name.kind == Lexical::Word)?.range];
            let word = tokens.next().filter(|word| &text[word.range.clone()] == "in")?;
            let dots = tokens.find_map(|token| dots_in(text, &token))?;
            let is_inclusive = text[dots + 2..].starts_with('=');
            let bounds = [word.range.end..dots, dots + 2 + usize::from(is_inclusive)..text.len()];
            let is_whole = bounds.iter().all(|bound| !text[bound.clone()].trim().is_empty());
            if !is_whole || name.contains('$') || text[dots..].starts_with("...") {
                return None;
            }
            Some(WrittenRange { text, name, bounds, is_inclusive })
        };
        parsed().ok_or_else(|| {
            Error::new(
                format!("`{text}` is not a range"),
                "write `NAME in A..B`, as in 'i in 0..n', which stops before n",
            )
        })
    }
}

/// The user's text, and the expression that the resolver gets of it.
#[derive(Clone)]
pub struct ScanText {
    pub written: String,
    part: Range<usize>,
    pub expression: String,
}

impl ScanText {
    pub fn new(written: &str, part: Range<usize>) -> ScanText {
        let expression = " ".repeat(CAST.len()) + &written[part.clone()];
        ScanText { written: written.to_string(), part, expression }
    }

    /// The same expression, converted as the condition of an `if` would be. Its spans are those of `self`.
    pub fn as_condition(&self) -> ScanText {
        ScanText { expression: format!("{CAST}{}{CAST_END}", &self.written[self.part.clone()]), ..self.clone() }
    }

    /// Moves the span from the resolver's text to the user's.
    pub fn locate(&self, mut diagnostic: Box<resolver::Diagnostic>) -> Box<resolver::Diagnostic> {
        let origin = |at: u32| (self.part.start + (at as usize).saturating_sub(CAST.len())).min(self.part.end);
        if diagnostic.span != Span::default() {
            diagnostic.span = Span::new(origin(diagnostic.span.start), origin(diagnostic.span.end));
        }
        diagnostic
    }

    pub fn refusal(&self, context: &Context<'_>, refusal: Box<resolver::Diagnostic>) -> Box<Diagnostic> {
        context.refusal(self.locate(refusal), &self.written, 0)
    }

    pub fn note(&self, note: resolver::Diagnostic) -> Diagnostic {
        adopt(*self.locate(note.into()), Severity::Note, 0)
    }

    pub fn error(&self, context: &Context<'_>, refusal: Box<resolver::Diagnostic>) -> ScanError {
        ScanError::Refused { text: self.written.clone(), diagnostic: self.refusal(context, refusal) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(text: &str) -> [&str; 2] {
        WrittenRange::parse(text).unwrap().bounds.map(|bound| text[bound].trim())
    }

    #[test]
    fn a_range_splits_at_its_dots() {
        let range = WrittenRange::parse("größe in p.x..=s[\"..\"]").unwrap();
        assert_eq!((range.name, range.is_inclusive), ("größe", true));
        assert_eq!(bounds(range.text), ["p.x", "s[\"..\"]"]);
        assert_eq!(bounds("i in 1'0..v.size()"), ["1'0", "v.size()"]);
        assert_eq!(bounds("i in n..5"), ["n", "5"]);
        assert_eq!(bounds("i in sizeof(R\"(\"..)\") /* .. */ ..9"), ["sizeof(R\"(\"..)\") /* .. */", "9"]);
        for bad in
            ["", "i", "i in", "i in 4", "i in ..4", "i in 0..", "i in 0...4", "4 in 0..4", "$i in 0..4", "i in '"]
        {
            assert!(WrittenRange::parse(bad).is_err(), "{bad}");
        }
    }
}
