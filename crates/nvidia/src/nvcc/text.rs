//! Takes demangled names apart.

use offsight_image::{demangle, demangle_name, demangle_type};
pub(super) use offsight_text::split_scope;
use offsight_text::{find_outside, split_list};

/// Stands for an unnamed namespace, as one word without spaces or parentheses.
pub(super) const UNNAMED: &str = "{unnamed}";
pub(super) const UNNAMED_IN_DWARF: &str = "(anonymous namespace)";
const MAX_NESTING: usize = 64;

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Namespaces that no source names: nvcc's for what is private to a file, and Thrust's and CUB's for their ABI.
fn is_hidden(word: &str) -> bool {
    let is_tagged =
        |prefix| word.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()));
    word.starts_with("_INTERNAL_") || ["THRUST_", "CUB_", "_V_"].into_iter().any(is_tagged)
}

fn clean(text: &str) -> String {
    let (text, mut kept) = (text.replace(UNNAMED_IN_DWARF, UNNAMED), String::new());
    for part in text.split_inclusive("::") {
        let hidden = part.strip_suffix("::").and_then(|part| {
            let before = part.trim_end_matches(is_word);
            is_hidden(&part[before.len()..]).then_some(before)
        });
        kept += hidden.unwrap_or(part);
    }
    // The demangler writes `4ul` as a cast.
    for (cast, suffix) in [("(unsigned long)", "ul"), ("(unsigned int)", "u"), ("(long)", "l")] {
        let mut parts = kept.split(cast);
        kept = parts.next().unwrap_or_default().to_string()
            + &parts
                .map(|part| {
                    match part.len() - part.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-').len() {
                        0 => format!("{cast}{part}"),
                        digits => format!("{}{suffix}{}", &part[..digits], &part[digits..]),
                    }
                })
                .collect::<String>();
    }
    kept
}

/// The qualified name in a symbol, without a function's parameters.
pub(super) fn name_in(symbol: &str) -> Option<String> {
    Some(demangle_name(symbol)).filter(|text| text != symbol && !text.starts_with('{')).map(|text| clean(&text))
}

/// A symbol with a function's result and parameters.
pub(super) fn signature_in(symbol: &str) -> Option<String> {
    Some(demangle(symbol)).filter(|text| text != symbol).map(|text| clean(&text))
}

pub(super) fn type_in(mangled: &str) -> Option<String> {
    demangle_type(mangled).map(|text| clean(&text))
}

/// A function's name as a scope may start with its result type.
pub(super) fn without_result(function: &str) -> &str {
    let mut name = function;
    loop {
        let (word, rest) = name.split_at(find_outside(name, |rest| rest.starts_with([' ', '('])));
        match rest.strip_prefix(' ') {
            Some(rest) if !word.ends_with("operator") => name = rest,
            _ => return name,
        }
    }
}

/// What is before the last pair of these brackets, and the list in them, if the text ends with them.
fn last_list(text: &str, open: u8, close: u8) -> Option<(&str, Vec<&str>)> {
    let mut depth = 0_i32;
    let start = text.bytes().rposition(|byte| {
        depth += i32::from(byte == close) - i32::from(byte == open);
        depth == 0
    });
    let start = start.filter(|start| text.as_bytes()[*start] == open)?;
    let inside = text.get(start + 1..text.len() - 1)?;
    Some((&text[..start], split_list(inside)))
}

/// The arguments of an unqualified name that is a template's instance.
pub(super) fn template_arguments(name: &str) -> Option<Vec<&str>> {
    let base = offsight_image::base_name(name);
    last_list(name.get(base.len()..)?.trim(), b'<', b'>').map(|(_, list)| list)
}

/// The name of a function, and its parameters' types.
pub(super) fn parameters(signature: &str) -> Option<(&str, Vec<&str>)> {
    last_list(&signature[..=signature.rfind(')')?], b'(', b')')
}

/// A type without the pointers, references and qualifiers that follow it.
pub(super) fn innermost_type(mut ty: &str) -> &str {
    while let Some(inner) =
        ["*", "&", " ", " const", " volatile", " restrict"].iter().find_map(|end| ty.strip_suffix(end))
    {
        ty = inner;
    }
    ty
}

/// Text that is the same for nvcc's spelling of a class and for the demangler's, unless nvcc's uses a typedef.
pub(super) fn key(name: &str) -> String {
    let (mut key, mut constants) = (String::new(), 0);
    for part in name.split_inclusive(|c| !is_word(c)) {
        let word = part.trim_end_matches(|c| !is_word(c));
        match (word, part[word.len()..].trim()) {
            (_, ":") => {}
            ("const", end) => (constants, key) = (constants + 1, key + end),
            (_, end) if word.starts_with(|c: char| c.is_ascii_digit()) => {
                key = key + word.trim_end_matches(char::is_alphabetic) + end
            }
            (_, end) => key = key + word + end,
        }
    }
    format!("{key}/{constants}")
}

/// A qualified name in a longer text.
pub(super) struct Mention<'t> {
    pub name: &'t str,
    /// It is a whole template argument or parameter, and so not a namespace.
    pub is_type: bool,
}

/// Every qualified name in the text and each of its scopes, except those of functions and what is local to them.
pub(super) fn mentions<'t>(text: &'t str, mut found: impl FnMut(Mention<'t>)) {
    // For each open bracket, where the name that is being read starts.
    let (mut starts, mut braces) = (vec![0], 0_usize);
    let bytes = text.as_bytes();
    for at in 0..=bytes.len() {
        let byte = bytes.get(at).copied().unwrap_or(b' ');
        braces = (braces + usize::from(byte == b'{')).saturating_sub((byte == b'}').into());
        let depth = starts.len() - 1;
        if braces > 0 || depth > MAX_NESTING {
            continue;
        }
        let is_scope = byte == b':' && bytes.get(at + 1) == Some(&b':');
        if is_scope || b" ,>)*&".contains(&byte) {
            let name = text.get(starts[depth]..at).unwrap_or_default();
            if name.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '{')
                && !name.ends_with(')')
                && !matches!(name, "const" | "volatile")
            {
                found(Mention { name, is_type: !is_scope && depth > 0 });
            }
        }
        match byte {
            b'<' | b'(' => starts.push(at + 1),
            b'>' | b')' if depth > 0 => drop(starts.pop()),
            b' ' | b',' | b'*' | b'&' => starts[depth] = at + 1,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_private_namespace_is_dropped() {
        assert_eq!(name_in("_ZN37_INTERNAL_557b7503_7_blur_cu_kWeights9atomicAddEPii").unwrap(), "atomicAdd");
        assert_eq!(type_in("N6thrust16_V_300200_SM_90010device_ptrIfEE").unwrap(), "thrust::device_ptr<float>");
        assert_eq!(type_in("N4cuda3std3__45arrayIfLm3EEE").unwrap(), "cuda::std::__4::array<float, 3ul>");
    }

    #[test]
    fn scopes_end_before_an_operator() {
        assert_eq!(split_scope("a::B<c::D>::operator<<"), (Some("a::B<c::D>"), "operator<<"));
        assert_eq!(split_scope("B::operator c::D"), (Some("B"), "operator c::D"));
        assert_eq!(split_scope("f(a::B)::{lambda(c::D)#1}"), (Some("f(a::B)"), "{lambda(c::D)#1}"));
        assert_eq!(split_scope("plain"), (None, "plain"));
    }

    #[test]
    fn both_spellings_of_a_class_have_one_key() {
        assert_eq!(key("span<const Item,8UL>"), key("span<ns::Item const, 8ul>"));
        assert_ne!(key("span<Item,8UL>"), key("span<ns::Item const, 8ul>"));
    }

    #[test]
    fn types_and_their_scopes_are_mentions() {
        let mut all = Vec::new();
        mentions("a::f(b::C<d::E> const&)", |mention| all.push((mention.name, mention.is_type)));
        assert_eq!(all, [("a", false), ("b", false), ("d", false), ("d::E", true), ("b::C<d::E>", true)]);
    }
}
