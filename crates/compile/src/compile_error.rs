//! Picks the one message that matters from what a compiler printed.

use crate::scaffold::{EXPRESSION, SCAFFOLD, YIELD};

const MAX_MESSAGE: usize = 400;

#[derive(Debug, PartialEq)]
pub(crate) enum Culprit {
    /// The expression, at this column, or a template that it instantiates there.
    Expression(usize),
    /// The code around the expression.
    Scaffold,
    /// The program's own source, or the flags.
    Source,
}

#[derive(Debug, PartialEq)]
pub(crate) struct CompileError {
    pub message: String,
    /// The file's name and the line, if the error is in the program's source.
    pub place: Option<String>,
    pub culprit: Culprit,
}

fn column_in_expression(line: &str) -> Option<usize> {
    line.strip_prefix(EXPRESSION)?.split(':').nth(2)?.parse().ok()
}

const OWN: &str = "__offsight";

/// Drops the `{aka …}` and `(aka …)` that spell a type a second time, unless the first spelling is an alias of ours.
fn without_aliases(mut message: &str) -> String {
    let mut kept = String::new();
    while let Some((at, close)) =
        [(" {aka '", "'}"), (" (aka '", "')")].iter().find_map(|(open, close)| Some((message.find(open)?, close)))
    {
        let (aka, rest) = message[at + " {aka '".len()..].split_once(close).unwrap_or_default();
        match message[..at].trim_end_matches('\'').rsplit_once('\'') {
            Some((before, alias)) if alias.contains(OWN) => kept += &format!("{before}'{aka}'"),
            _ => kept += &message[..at],
        }
        message = rest;
    }
    kept + message
}

/// The user never wrote the thunk's names. g++ quotes the expression with them, which the underline shows anyway.
fn without_own_names(message: &str) -> String {
    let mut text = message.to_string();
    if let Some((before, rest)) = message.split_once(" in '")
        && let Some((_, after)) = rest.split_once('\'').filter(|(quoted, _)| quoted.contains(OWN))
    {
        text = format!("{before}{after}");
    }
    while let Some(start) = text.find(OWN) {
        let rest = &text[start..];
        let word = offsight_text::word_length(rest.as_bytes());
        let end =
            word + if rest[word..].starts_with(['(', '<']) { offsight_text::group_length(&rest[word..]) } else { 0 };
        let is_scope = rest[end..].starts_with("::");
        text.replace_range(start..start + end + if is_scope { 2 } else { 0 }, if is_scope { "" } else { "…" });
    }
    text
}

impl CompileError {
    /// `None` if the compiler reported no error, as when it crashed.
    pub fn read(printed: &str) -> Option<CompileError> {
        let (place, message) = printed
            .lines()
            .find_map(|line| line.split_once(": fatal error: ").or_else(|| line.split_once(": error: ")))?;
        let mut message = without_aliases(message.rsplit_once(" [-").map_or(message, |(text, _)| text));
        if message.len() > MAX_MESSAGE {
            message = format!("{}…", &message[..message.floor_char_boundary(MAX_MESSAGE)]);
        }
        let is_own = [EXPRESSION, SCAFFOLD].iter().any(|name| place.starts_with(name));
        let column = column_in_expression(place)
            .or_else(|| printed.lines().filter(|_| !place.starts_with(SCAFFOLD)).find_map(column_in_expression));
        let culprit = match column {
            Some(column) => Culprit::Expression(column),
            None if printed.lines().any(|line| line.starts_with(SCAFFOLD)) => Culprit::Scaffold,
            None => Culprit::Source,
        };
        let file_and_line = place.rsplit_once(':').and_then(|(rest, _)| rest.rsplit('/').next());
        Some(CompileError { message, place: file_and_line.filter(|_| !is_own).map(String::from), culprit })
    }

    pub fn is_about_binding_the_result(&self) -> bool {
        // In a template, g++ takes `object.enumerator` for an lvalue, and then finds that it is none.
        let is_enumerator = self.culprit == Culprit::Scaffold && self.message.contains("lvalue reference");
        let parts = [YIELD, "void expression", "bit-field", "packed field", "vector element", "captured"];
        is_enumerator || self.culprit != Culprit::Source && parts.iter().any(|part| self.message.contains(part))
    }

    /// The stopped lambda may read a constant of its function's that the thunk's own lambda cannot.
    pub fn is_about_a_capture(&self) -> bool {
        self.message.contains("is not captured") || self.message.contains("cannot be implicitly captured")
    }

    pub fn may_be_about_a_type(&self) -> bool {
        ["expected", "type name", "names a type", "refer to a value"].iter().any(|part| self.message.contains(part))
    }

    pub fn text(&self) -> String {
        let message = without_own_names(&self.message);
        self.place.as_ref().map_or_else(|| message.clone(), |place| format!("{message} (at {place})"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_deep_in_a_template_points_at_the_use_in_the_expression() {
        let printed = "/src/grid.h: In instantiation of 'T Grid<T>::sum() const [with T = Cell]':
offsight-expression:1:9:   required from here
/src/grid.h:12:30: error: no match for 'operator+=' (operand types are 'Sum' {aka 'Cell'} and 'const Cell')
compilation terminated due to -fmax-errors=1.";
        let complaint = CompileError::read(printed).unwrap();
        assert_eq!(complaint.culprit, Culprit::Expression(9));
        assert_eq!(
            complaint.text(),
            "no match for 'operator+=' (operand types are 'Sum' and 'const Cell') (at grid.h:12)"
        );
    }

    #[test]
    fn the_thunks_own_names_are_left_out() {
        let printed = "offsight-expression:1:9: error: no match for 'operator==' in '(* __offsight_p0) == 1' \
            (operand types are '__offsight_T0' {aka 'P'} and '__offsight_S0::__offsight_body(int)::Local')";
        let text = CompileError::read(printed).unwrap().text();
        assert_eq!(text, "no match for 'operator==' (operand types are 'P' and 'Local')");
    }

    #[test]
    fn a_missing_header_is_not_the_expressions_fault() {
        let complaint = CompileError::read("/src/a.cpp:3:10: fatal error: 'b.h' file not found").unwrap();
        assert_eq!(
            (complaint.text().as_str(), complaint.culprit),
            ("'b.h' file not found (at a.cpp:3)", Culprit::Source)
        );
    }
}
