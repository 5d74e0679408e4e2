//! Splits a name as a compiler or a demangler spells it, which need not parse as C++.

use crate::word_length;

/// Longest first.
const OPERATORS: [&str; 39] = [
    "<=>", "<<=", ">>=", "->*", "()", "[]", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "=", ",",
];

/// The length of the operator's name that starts the text, without template arguments. `None` for any other name.
pub fn operator_length(text: &str) -> Option<usize> {
    let rest = operator_symbol(text)?;
    // A conversion function's type has scopes of its own, and runs to its parameters.
    let ends_type = |rest: &str| rest.starts_with('(') && !rest.starts_with("(anonymous ");
    Some(text.len() - rest.len() + symbol_length(rest).unwrap_or_else(|| find_outside(rest, ends_type)))
}

fn operator_symbol(text: &str) -> Option<&str> {
    text.strip_prefix("operator").filter(|rest| word_length(rest.as_bytes()) == 0).map(str::trim_start)
}

fn symbol_length(text: &str) -> Option<usize> {
    // In `operator<<int>`, the second `<` opens the arguments.
    let fits = |symbol: &&str| text.strip_prefix(symbol).is_some_and(|after| word_length(after.as_bytes()) == 0);
    OPERATORS.into_iter().find(fits).map(str::len)
}

/// The length of the bracketed group that starts the text, or of all the text if it is not closed.
pub fn group_length(text: &str) -> usize {
    let (bytes, mut open, mut at) = (text.as_bytes(), Vec::new(), 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'(' | b'[' | b'{' | b'<' => open.push(byte),
            b'>' if open.last() == Some(&b'<') && bytes[at - 1] != b'-' => _ = open.pop(),
            // A `<` that is still open here was a comparison.
            b')' | b']' | b'}' => while open.pop() == Some(b'<') {},
            b'o' if let Some(rest) = operator_symbol(&text[at..])
                && word_length(&bytes[at.saturating_sub(1)..at]) == 0 =>
            {
                at = text.len() - rest.len() + symbol_length(rest).unwrap_or(0) - 1;
            }
            _ => {}
        }
        at += 1;
        if open.is_empty() {
            return text.ceil_char_boundary(at);
        }
    }
    text.len()
}

/// The offset of the first character outside brackets at which `stop` holds for the rest, or else the length.
pub fn find_outside(text: &str, stop: impl Fn(&str) -> bool) -> usize {
    let mut at = 0;
    while let Some(first) = text[at..].chars().next().filter(|_| !stop(&text[at..])) {
        at += if matches!(first, '(' | '[' | '{' | '<') { group_length(&text[at..]) } else { first.len_utf8() };
    }
    at
}

/// The items between the commas that are outside all brackets.
pub fn split_list(mut text: &str) -> Vec<&str> {
    let mut items = Vec::new();
    while !text.trim_start().is_empty() {
        let end = find_outside(text, |rest| rest.starts_with(','));
        items.push(text[..end].trim());
        text = text.get(end + 1..).unwrap_or_default();
    }
    items
}

/// The parts between the `::`s that are outside all brackets. The symbol of an operator is no bracket.
pub fn split_qualified(mut name: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    loop {
        let start = name.len() - name.trim_start().len();
        let head = start + operator_length(&name[start..]).unwrap_or(0);
        let end = head + find_outside(&name[head..], |rest| rest.starts_with("::"));
        parts.push(&name[..end]);
        let Some(rest) = name.get(end + 2..) else { return parts };
        name = rest;
    }
}

/// A qualified name's scope, and its last part.
pub fn split_scope(name: &str) -> (Option<&str>, &str) {
    let last = split_qualified(name).pop().unwrap_or(name);
    (name[..name.len() - last.len()].strip_suffix("::"), last)
}

/// A name without its qualifiers and template arguments.
pub fn unqualified(name: &str) -> &str {
    base_name(split_scope(name).1)
}

/// A name without its template arguments.
#[inline]
pub fn base_name(name: &str) -> &str {
    let symbol =
        name.strip_prefix("operator").filter(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'));
    let skipped = match symbol {
        // A conversion function's type is part of its name.
        Some(symbol) if symbol.starts_with(' ') => return name,
        Some(symbol) => {
            let longest =
                ["<=>", "<<=", "<=", "<<", "<"].into_iter().find(|prefix| match symbol.strip_prefix(prefix) {
                    Some(rest) => rest.is_empty() || rest.starts_with(['<', ' ']),
                    None => false,
                });
            "operator".len() + longest.map_or(0, str::len)
        }
        None => 0,
    };
    name[skipped..].find('<').filter(|at| skipped + at > 0).map_or(name, |at| name[..skipped + at].trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_and_operators_keep_their_colons() {
        assert_eq!(split_qualified("ns::Box<ns::Item>::operator<<<a::b>"), ["ns", "Box<ns::Item>", "operator<<<a::b>"]);
        assert_eq!(
            split_qualified("f(a::b)::{lambda(c::d)#1}::operator()"),
            ["f(a::b)", "{lambda(c::d)#1}", "operator()"]
        );
        assert_eq!(split_qualified("Box::operator std::string"), ["Box", "operator std::string"]);
    }

    #[test]
    fn a_local_scope_follows_its_functions_parameters() {
        assert_eq!(
            split_scope("A::operator bool() const::{lambda()#1}"),
            (Some("A::operator bool() const"), "{lambda()#1}")
        );
        assert_eq!(split_scope("Tag<&A::operator< >::get"), (Some("Tag<&A::operator< >"), "get"));
        assert_eq!(split_scope("A::operator<<b::C>"), (Some("A"), "operator<<b::C>"));
        assert_eq!(split_scope("plain"), (None, "plain"));
        assert_eq!(unqualified("ns::Box<ns::Item>::get<ns::Key>"), "get");
        assert_eq!(unqualified("operators::run"), "run");
    }

    #[test]
    fn base_names_keep_an_operators_own_brackets() {
        for (name, base) in [
            ("vector<int>", "vector"),
            ("operator<", "operator<"),
            ("operator<<", "operator<<"),
            ("operator<<int>", "operator<"),
            ("operator< <int>", "operator<"),
            ("operator<<<int>", "operator<<"),
            ("operator<=><int>", "operator<=>"),
            ("operator[]<3>", "operator[]"),
            ("operator id<1>", "operator id<1>"),
            ("operators<int>", "operators"),
        ] {
            assert_eq!(base_name(name), base);
        }
    }
}
