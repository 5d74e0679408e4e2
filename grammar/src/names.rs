//! Splits a name as a compiler or a demangler spells it, which need not parse as C++.

use crate::punctuator_length;

/// The parts between the `::`s that are outside all brackets. The symbol of an operator is no bracket.
pub fn split_qualified(name: &str) -> Vec<&str> {
    let (bytes, mut parts) = (name.as_bytes(), Vec::new());
    let (mut depth, mut start, mut at) = (0_usize, 0, 0);
    while let Some(&byte) = bytes.get(at) {
        let word = crate::tokens::word_length(&bytes[at..]);
        match byte {
            _ if &bytes[at..at + word] == b"operator" => {
                let rest = name[at + word..].trim_start();
                // A conversion function's type runs to the end.
                if depth == 0 && crate::tokens::word_length(rest.as_bytes()) > 0 {
                    break;
                }
                at = name.len() - rest.len()
                    + if rest.starts_with(['<', '>', '-']) { punctuator_length(rest.as_bytes()) } else { 0 };
                continue;
            }
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            b':' if depth == 0 && bytes.get(at + 1) == Some(&b':') => {
                parts.push(&name[start..at]);
                (start, at) = (at + 2, at + 1);
            }
            _ => {}
        }
        at += word.max(1);
    }
    parts.push(&name[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::split_qualified;

    #[test]
    fn brackets_and_operators_keep_their_colons() {
        assert_eq!(split_qualified("ns::Box<ns::Item>::operator<<<a::b>"), ["ns", "Box<ns::Item>", "operator<<<a::b>"]);
        assert_eq!(
            split_qualified("f(a::b)::{lambda(c::d)#1}::operator()"),
            ["f(a::b)", "{lambda(c::d)#1}", "operator()"]
        );
        assert_eq!(split_qualified("Box::operator std::string"), ["Box", "operator std::string"]);
    }
}
