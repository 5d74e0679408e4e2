//! Syntax errors, and the limits on what is parsed.

use std::fmt;

use lalrpop_util::ParseError;

use crate::Span;
use crate::token::Token;

/// The longest text that is parsed, in bytes.
pub const MAX_LENGTH: usize = 1 << 20;
/// How many brackets may be open at once.
pub const MAX_NESTING: usize = 256;
/// How many operators may be stacked on one operand.
pub const MAX_DEPTH: u32 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub message: String,
    pub span: Span,
    /// The text may be valid C++, but is past one of the limits.
    pub over_limit: bool,
}

impl SyntaxError {
    pub(crate) fn new(message: impl Into<String>, span: Span) -> SyntaxError {
        SyntaxError { message: message.into(), span, over_limit: false }
    }

    pub(crate) fn limit(message: String, span: Span) -> SyntaxError {
        SyntaxError { message, span, over_limit: true }
    }

    pub(crate) fn too_deep(limit: usize, span: Span) -> SyntaxError {
        Self::limit(format!("the expression is nested more than {limit} deep"), span)
    }

    pub(crate) fn from_parser(error: ParseError<usize, Token<'_>, SyntaxError>, text: &str) -> SyntaxError {
        match error {
            ParseError::User { error } => error,
            ParseError::UnrecognizedEof { expected, .. } => {
                let end = text.trim_end().len();
                Self::new(format!("expected {}, but the text ends", describe(&expected)), Span::new(end, end))
            }
            ParseError::UnrecognizedToken { token: (start, Token::TypeMark, _), expected } => {
                Self::new(format!("expected {}, found a type", describe(&expected)), Span::new(start, start + 1))
            }
            ParseError::UnrecognizedToken { token: (start, _, end), expected } => {
                let found = text.get(start..end).unwrap_or_default();
                Self::new(format!("expected {}, found `{found}`", describe(&expected)), Span::new(start, end))
            }
            ParseError::ExtraToken { token: (start, _, end) } => Self::new(
                format!("expected the end, found `{}`", text.get(start..end).unwrap_or_default()),
                Span::new(start, end),
            ),
            ParseError::InvalidToken { location } => Self::new("unexpected text", Span::new(location, location)),
        }
    }
}

/// Sums up the parser's list of acceptable tokens, which is usually dozens long.
fn describe(expected: &[String]) -> String {
    let names: Vec<&str> = expected.iter().map(|name| name.trim_matches('"')).collect();
    let has = |name: &str| names.contains(&name);
    if has("literal") {
        return "an expression".into();
    }
    if has("builtin") || names == ["TYPE"] {
        return "a type".into();
    }
    if has("identifier") {
        return "a name".into();
    }
    let mut options = Vec::new();
    if has("+") {
        options.push("an operator".to_string());
    }
    let shown = names.iter().filter(|name| !has("+") || matches!(**name, ")" | "]" | "}" | ":" | "CLOSE"));
    options.extend(shown.map(|name| match *name {
        "OPEN" => "`<`".to_string(),
        "CLOSE" => "`>`".to_string(),
        other => format!("`{other}`"),
    }));
    if options.is_empty() { "the end".into() } else { options.join(" or ") }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SyntaxError {}
