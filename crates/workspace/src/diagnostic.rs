//! Refusals and notes, and how they look in a terminal.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use offsight_eval::escape;
use offsight_resolver::Code;

/// How much of an expression is shown on either side of each end of the span, in bytes.
const CONTEXT: usize = 48;
const MAX_MESSAGE: usize = 2000;

/// Whether a diagnostic stands in place of a value, or beside one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Severity {
    /// The expression was refused.
    Error,
    /// The expression has a value.
    Note,
}

/// Why an expression was refused, or something to know about its value.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// A refusal, or a note.
    pub severity: Severity,
    /// Its kind, such as `never-instantiated`. `docs/diagnostics.md` lists them.
    #[serde(deserialize_with = "crate::wire::code")]
    pub code: crate::wire::CodeName,
    /// One sentence. It may quote the program or the expression, unescaped.
    pub message: String,
    /// The bytes of the expression that it is about.
    pub span: Range<usize>,
    /// What to do about it.
    pub help: Vec<String>,
    /// C++ to add to the program.
    pub suggestions: Vec<String>,
}

/// Escapes the text, and leaves out all but its first `head` and last `tail` bytes.
fn elide(text: &str, head: usize, tail: usize) -> String {
    if text.len() <= head + tail + 3 {
        return escape(text);
    }
    let (head, tail) = (text.floor_char_boundary(head), text.ceil_char_boundary(text.len() - tail));
    format!("{}...{}", escape(&text[..head]), escape(&text[tail..]))
}

/// A refusal or a note of the resolver's, for the user. `offset` is where the resolver's text starts in the user's.
pub fn adopt(inner: offsight_resolver::Diagnostic, severity: Severity, offset: usize) -> Diagnostic {
    let offsight_resolver::Diagnostic { code, message, span, help, suggestions, .. } = inner;
    let span = offset + span.start as usize..offset + span.end as usize;
    let suggestions = suggestions.iter().map(offsight_resolver::Suggestion::text).collect();
    Diagnostic { severity, code: code.text(), message, span, help, suggestions }
}

impl Diagnostic {
    /// A refusal without help or suggestions.
    pub fn new(code: &'static str, message: impl Into<String>, span: Range<usize>) -> Box<Diagnostic> {
        let (help, suggestions) = Default::default();
        Box::new(Diagnostic { severity: Severity::Error, code, message: message.into(), span, help, suggestions })
    }

    /// Whether it is about a function that the binary has no code for.
    pub fn names_missing_code(&self) -> bool {
        Code::ALL.iter().any(|code| code.names_missing_function() && code.text() == self.code)
    }

    /// The diagnostic as rustc would lay it out, with the span underlined in `expression`.
    /// Control characters are escaped, and the far parts of a long expression are left out.
    pub fn render(&self, expression: &str, colour: bool) -> String {
        let end = expression.ceil_char_boundary(self.span.end.min(expression.len()));
        let start = expression.floor_char_boundary(self.span.start.min(end));
        let (before, marked) =
            (elide(&expression[..start], 0, CONTEXT), elide(&expression[start..end], CONTEXT, CONTEXT));
        let source = format!("{before}{marked}{}", elide(&expression[end..], CONTEXT, 0));
        let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());

        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::NOTE };
        let title = level.primary_title(elide(&self.message, MAX_MESSAGE, CONTEXT)).id(self.code);
        let help = self.help.iter().map(|help| elide(help, MAX_MESSAGE, CONTEXT));
        let suggestions = self.suggestions.iter().map(|code| {
            code.lines()
                .fold("to give the program this code, add:".to_string(), |text, line| text + "\n    " + &escape(line))
        });
        let group = title
            .element(Snippet::source(source).annotation(mark))
            .elements(help.chain(suggestions).map(|text| Level::HELP.message(text)));
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.term_width(8 * CONTEXT).render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&elide(&self.message, MAX_MESSAGE, CONTEXT))
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_span_is_underlined() {
        let text = Diagnostic::new("no-member", "no `det`", 2..5).render("m.det()", false);
        assert_eq!(text, "error[no-member]: no `det`\n  |\n1 | m.det()\n  |   ^^^");
    }

    #[test]
    fn a_long_expression_is_elided_and_control_characters_are_escaped() {
        let expression = format!("{0}\x1b{0}", "é".repeat(100_000));
        let text = Diagnostic::new("syntax", "stray \x1b", 200_000..200_001).render(&expression, false);
        assert!(text.len() < 500 && !text.contains('\x1b'), "{text}");
    }

    #[test]
    fn any_span_can_be_rendered() {
        for expression in ["", "é", "a\n\tb"] {
            for (start, end) in (0..6).flat_map(|start| (0..6).map(move |end| (start, end))) {
                assert!(
                    Diagnostic::new("syntax", "bad", start..end)
                        .render(expression, false)
                        .starts_with("error[syntax]: bad")
                );
            }
        }
    }
}
