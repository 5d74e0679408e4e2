//! C++ names and frames, shortened to fit a line.

use std::path::{Path, PathBuf};

use offsight_text::{find_outside, group_length, operator_length, word_length};
use offsight_workspace::FrameInfo;

/// The columns that text for people aims at.
pub const WIDTH: usize = 120;
/// A name is not cut below this, however long its path is.
const SHORTEST_NAME: usize = 48;
/// Inline namespaces, which nobody writes.
const VERSIONS: [&str; 3] = ["::_V1::", "::__1::", "::__cxx11::"];
const MAX_DEPTH: usize = 3;

fn width(text: &str) -> usize {
    text.chars().count()
}

/// Replaces what is inside more than `depth` brackets with `…`.
fn elide_brackets(mut rest: &str, depth: usize) -> String {
    let mut text = String::new();
    while let Some(first) = rest.chars().next() {
        let is_kept = rest.starts_with("(anonymous namespace)") || rest.starts_with("(lambda)");
        let length = match first {
            '<' | '(' => group_length(rest),
            // A conversion function's type is an ordinary name.
            'o' if let Some(length) = operator_length(rest).filter(|_| !rest.starts_with("operator ")) => length,
            _ => word_length(rest.as_bytes()).max(first.len_utf8()),
        };
        let (part, after) = rest.split_at(rest.ceil_char_boundary(length));
        match part.strip_prefix(['<', '(']).and_then(|part| part.strip_suffix(['>', ')'])) {
            Some(inner) if !is_kept && width(inner) > 1 => {
                let inner = if depth == 0 { "…".into() } else { elide_brackets(inner.trim_end(), depth - 1) };
                text += &format!("{first}{inner}{}", &part[part.len() - 1..]);
            }
            _ => text += part,
        }
        rest = after;
    }
    text
}

/// Leaves out inner brackets first, and then the outer scopes.
pub fn shorten(name: &str, most: usize) -> String {
    let whole = VERSIONS.iter().fold(name.to_string(), |name, version| name.replace(version, "::"));
    let mut short = whole.clone();
    for depth in (0..=MAX_DEPTH).rev() {
        if width(&short) > most {
            short = elide_brackets(&whole, depth);
        }
    }
    let mut rest = short.as_str();
    while width(rest) > most
        && let Some(inner) = rest.get(find_outside(rest, |rest| rest.starts_with("::")) + 2..)
    {
        rest = inner;
    }
    let scope = if rest.len() < short.len() { "…::" } else { "" };
    let end = if width(rest) > most { "…" } else { "" };
    format!("{scope}{}{end}", rest.chars().take(most).collect::<String>())
}

/// Shortens each name that a sentence has in backticks.
pub fn shorten_quoted(sentence: &str, most: usize) -> String {
    let part = |(index, part): (usize, &str)| if index % 2 == 1 { shorten(part, most) } else { part.to_string() };
    sentence.split('`').enumerate().map(part).collect::<Vec<_>>().join("`")
}

fn last_parts(file: &Path) -> PathBuf {
    let parts: Vec<_> = file.iter().collect();
    match parts.len().checked_sub(2) {
        Some(start @ 2..) => Path::new("…").iter().chain(parts[start..].iter().copied()).collect(),
        _ => file.into(),
    }
}

/// A frame in about this many columns. The user's own file keeps its path, so that a terminal can link to it.
pub fn frame(frame: &FrameInfo, most: usize) -> String {
    let mut short = frame.clone();
    if frame.is_library {
        short.file = frame.file.as_deref().map(last_parts);
    }
    if let Some(name) = frame.readable_function() {
        short.function = Some(String::new());
        let room = most.saturating_sub(width(&short.to_string())).max(SHORTEST_NAME);
        short.function = Some(shorten(&name, room));
    }
    short.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inner_arguments_go_first_and_the_functions_own_name_last() {
        let name = "std::__1::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::operator<<<char>";
        assert_eq!(shorten(name, 70), "std::vector<std::pair<…>, std::allocator<…>>::operator<<<char>");
        assert_eq!(shorten(name, 30), "std::vector<…>::operator<<<…>");
        assert_eq!(shorten(name, 15), "…::operator<<<…>");
        assert_eq!(
            shorten("(anonymous namespace)::f(int, long)::(lambda)::operator()", 50),
            "(anonymous namespace)::f(…)::(lambda)::operator()"
        );
        assert_eq!(shorten("a_very_long_name", 6), "a_very…");
    }

    #[test]
    fn any_text_can_be_shortened() {
        for name in ["", "<", "é<é", ")(", "operator", "a<b>>::", "<é>", "operator é<", "(é"] {
            assert!((0..8).all(|most| width(&shorten(name, most)) <= most + 4), "{name}");
        }
    }
}
