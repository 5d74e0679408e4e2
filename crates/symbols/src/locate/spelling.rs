//! Compares C++ names as people and demanglers spell them.
//!
//! The expression grammar cannot serve: demangled names hold lambdas, local scopes and ABI tags, and requests hold globs.

use offsight_text::{find_outside, group_length, operator_length, split_list, split_qualified};

/// Deeper template arguments are compared as text.
const MAX_DEPTH: u32 = 32;
/// The standard libraries' inline namespaces, and what else nobody writes.
const UNWRITTEN_SCOPES: [&str; 5] = ["(anonymous namespace)", "_V1", "_V2", "__cxx11", "__1"];
const BUILTIN_WORDS: [&str; 7] = ["char", "double", "int", "long", "short", "signed", "unsigned"];
/// Mangled names have no typedefs. These are the ones on x86-64 Linux and its accelerators.
const TYPEDEFS: [(&str, &str); 10] = [
    ("size_t", "long unsigned"),
    ("ptrdiff_t", "long"),
    ("int8_t", "char signed"),
    ("int16_t", "short"),
    ("int32_t", "int"),
    ("int64_t", "long"),
    ("uint8_t", "char unsigned"),
    ("uint16_t", "short unsigned"),
    ("uint32_t", "unsigned"),
    ("uint64_t", "long unsigned"),
];

/// A name between two `::`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Component<'a> {
    pub base: &'a str,
    /// Without the brackets.
    pub arguments: Option<&'a str>,
    /// With the parentheses, and any qualifiers after them.
    pub parameters: Option<&'a str>,
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// What follows `operator` in an operator's name.
pub fn operator_of(name: &str) -> Option<&str> {
    name.strip_prefix("operator").filter(|rest| !rest.is_empty() && !rest.starts_with(is_word)).map(str::trim_start)
}

fn base_length(text: &str) -> usize {
    if let Some(length) = operator_length(text) {
        return length;
    }
    let ends = |rest: &str| rest.starts_with(['<', '(', '[']);
    if text.starts_with(['(', '{']) { group_length(text) } else { find_outside(text, ends) }
}

pub fn components(text: &str) -> Vec<Component<'_>> {
    let (mut all, mut parts) = (Vec::new(), split_qualified(text));
    parts.pop_if(|last| last.trim().is_empty());
    for text in parts.into_iter().map(str::trim_start) {
        let (base, mut rest) = text.split_at(base_length(text));
        while rest.starts_with("[abi:") {
            rest = &rest[group_length(rest)..];
        }
        rest = rest.trim_start();
        let (arguments, parameters) = rest.split_at(if rest.starts_with('<') { group_length(rest) } else { 0 });
        all.push(Component {
            base: base.trim_end(),
            arguments: arguments.strip_prefix('<').map(|inner| inner.strip_suffix('>').unwrap_or(inner)),
            parameters: Some(parameters.trim()).filter(|text| text.starts_with('(')),
        });
    }
    all
}

/// A declaration such as `void f<int>(int)`, from its name on.
pub fn without_result(mut text: &str) -> &str {
    loop {
        let end = find_outside(text, |rest| rest.starts_with([' ', '(']));
        let (word, rest) = (&text[..end], text[end..].trim_start_matches([' ', '*', '&']));
        let is_type =
            text[end..].starts_with(' ') && rest.trim_start_matches("::").starts_with(is_word) && !word.ends_with("::");
        if !is_type || word.rsplit("::").next().is_some_and(|last| last == "operator" || operator_of(last).is_some()) {
            return text;
        }
        text = rest;
    }
}

/// `*` stands for any text.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

fn same_text(a: &str, b: &str) -> bool {
    a.chars().filter(|c| *c != ' ').eq(b.chars().filter(|c| *c != ' '))
}

/// Whether `wanted` names `actual`, given that it may leave out leading scopes and trailing template arguments.
pub fn same_name(wanted: &str, actual: &str) -> bool {
    name_within(wanted, actual, 0)
}

fn name_within(wanted: &str, actual: &str, depth: u32) -> bool {
    let relative = wanted.strip_prefix("::");
    let same = |wanted: &Component<'_>, actual: &Component<'_>| {
        let is_spelled_out = operator_of(wanted.base).is_some() || wanted.base.starts_with('{');
        (if is_spelled_out { same_text(wanted.base, actual.base) } else { glob(wanted.base, actual.base) })
            && wanted.arguments.is_none_or(|wanted| {
                let (wanted, Some(actual)) = (split_list(wanted), actual.arguments.map(split_list)) else {
                    return false;
                };
                wanted.len() <= actual.len() && wanted.iter().zip(actual).all(|(a, b)| same_type(a, b, depth + 1))
            })
    };
    let mut actual = components(actual).into_iter().rev();
    let is_written = |scope: &Component<'_>| !UNWRITTEN_SCOPES.contains(&scope.base);
    components(relative.unwrap_or(wanted)).iter().rev().all(|wanted| {
        actual.find(|actual| is_written(actual) || actual.base == wanted.base).is_some_and(|it| same(wanted, &it))
    }) && (relative.is_none() || !actual.any(|scope| is_written(&scope)))
}

/// Compares texts such as `(const Pair &, int) const`. Qualifiers that `wanted` leaves out do not count.
pub fn same_parameters(wanted: &str, actual: &str) -> bool {
    fn split(text: &str) -> (Vec<&str>, &str) {
        let (inner, qualifiers) = text.split_at(group_length(text));
        let items = split_list(inner.get(1..inner.len().saturating_sub(1)).unwrap_or_default());
        (if items == ["void"] { Vec::new() } else { items }, qualifiers.trim())
    }
    let ((wanted, wanted_qualifiers), (actual, qualifiers)) = (split(wanted), split(actual));
    (wanted_qualifiers.is_empty() || same_text(wanted_qualifiers, qualifiers))
        && wanted.len() == actual.len()
        && wanted.iter().zip(actual).all(|(a, b)| same_type(a, b, 0))
}

fn same_type(wanted: &str, actual: &str, depth: u32) -> bool {
    if wanted == "*" || same_text(wanted, actual) {
        return true;
    }
    let (wanted, actual) = (tokens(wanted), tokens(actual));
    let same = |(a, b): (&String, &String)| {
        same_text(a, b) || a.starts_with(|c| is_word(c) || c == ':') && name_within(a, b, depth)
    };
    depth < MAX_DEPTH && wanted.len() == actual.len() && wanted.iter().zip(&actual).all(same)
}

/// A type or a value in one form: the base type, its qualifiers, and then the declarator.
fn tokens(text: &str) -> Vec<String> {
    // A demangler casts a value to its parameter's type.
    let value = if text.starts_with('(') { &text[group_length(text)..] } else { text };
    if value.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        return vec![value.trim_end_matches(['u', 'l', 'U', 'L']).into()];
    }
    let (mut builtin, mut names, mut qualifiers, mut declarator) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next() {
        let is_name = is_word(first) || first == ':' || rest.starts_with(UNWRITTEN_SCOPES[0]);
        let length =
            if is_name { find_outside(rest, |rest| rest.starts_with([' ', '*', '&'])) } else { first.len_utf8() };
        let word = &rest[..length];
        let typedef = TYPEDEFS.iter().find(|(name, _)| *name == word.strip_prefix("std::").unwrap_or(word));
        match word {
            _ if !is_name || !declarator.is_empty() => declarator.push(word),
            "const" | "volatile" => qualifiers.push(word),
            "struct" | "class" | "enum" => {}
            _ if BUILTIN_WORDS.contains(&word) => builtin.push(word),
            _ => match typedef {
                Some((_, words)) => builtin.extend(words.split(' ')),
                None => names.push(word),
            },
        }
        rest = rest[length..].trim_start();
    }
    if !builtin.is_empty() && !builtin.contains(&"char") {
        builtin.retain(|word| !matches!(*word, "int" | "signed"));
        builtin.push("int");
    }
    builtin.sort_unstable();
    qualifiers.sort_unstable();
    [builtin, names, qualifiers, declarator].concat().into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_may_leave_out_scopes_and_arguments() {
        let actual = "img::(anonymous namespace)::Grid<unsigned long, ns::Cell const*>::fill[abi:cxx11]<(Mode)2, 64u>";
        for wanted in
            ["fill", "Grid::fill", "::img::Grid::fill", "fill<2,64>", "Grid<size_t, const Cell *>::fill", "f*l"]
        {
            assert!(same_name(wanted, actual), "{wanted}");
        }
        for wanted in ["ill", "Grid", "img::fill", "::Grid::fill", "fill<3>", "Grid<long>::fill", "fill<2, 64, 1>"] {
            assert!(!same_name(wanted, actual), "{wanted}");
        }
    }

    #[test]
    fn operators_keep_their_brackets_and_stars() {
        assert!(same_name("Box::operator ()", "ns::Box<int>::operator()<3>"));
        assert!(same_name("operator<", "operator< <int>"));
        assert!(same_name("operator bool", "Box::operator bool"));
        assert!(!same_name("operator<", "operator<<"));
        assert!(!same_name("operator*", "operator+"));
    }

    #[test]
    fn parameters_compare_as_types() {
        assert!(same_parameters("(const Pair &, unsigned)", "(app::Pair const&, unsigned int) const"));
        assert!(same_parameters("(void)", "()"));
        assert!(!same_parameters("(int *const)", "(int const*)"));
        assert!(!same_parameters("(long)", "(long long)"));
        assert!(!same_parameters("() const", "()"));
    }

    #[test]
    fn a_result_type_is_passed_over() {
        assert_eq!(without_result("unsigned int *ns::f<int, 2>(int a)"), "ns::f<int, 2>(int a)");
        assert_eq!(without_result("Box::operator bool() const"), "Box::operator bool() const");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default() })]
        #[test]
        fn no_text_panics(a in "(operator|::|[a*é<>(){}\\[\\], &1-]){0,12}", b in "(operator|::|[aé<>(),* ]){0,12}") {
            same_name(without_result(&a), &b);
            prop_assert!(same_type(&a, &a, 0));
            same_parameters(&format!("({a}"), &format!("({b})"));
        }
    }
}
