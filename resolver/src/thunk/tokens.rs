//! Splits any C++ into tokens, coarsely: enough to match brackets and find names in what the grammar does not parse.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexical {
    /// An identifier, a keyword or a `$` name.
    Word,
    Number,
    /// A string or character literal, with its prefix and suffix.
    Quoted,
    /// A literal or a comment that never ends.
    Unclosed,
    /// A whole preprocessor line.
    Directive,
    Symbol(u8),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CppToken {
    pub kind: Lexical,
    pub range: Range<usize>,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn word_length(text: &[u8]) -> usize {
    text.iter().position(|byte| !is_word_byte(*byte)).unwrap_or(text.len())
}

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}

fn splice_length(text: &[u8]) -> Option<usize> {
    [&b"\\\n"[..], b"\\\r\n"].into_iter().find(|splice| text.starts_with(splice)).map(<[u8]>::len)
}

/// Up to the first line end that is not spliced.
fn line_length(text: &[u8]) -> usize {
    let mut at = 0;
    while text.get(at).is_some_and(|byte| *byte != b'\n') {
        at += splice_length(&text[at..]).unwrap_or(1);
    }
    at
}

fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match *text.get(at)? {
            b'\n' => return None,
            b'\\' => splice_length(&text[at..]).unwrap_or(2),
            byte if byte == text[0] => return Some(at + 1),
            _ => 1,
        };
    }
}

fn raw_length(text: &[u8]) -> Option<usize> {
    let open = text.iter().take(18).position(|byte| *byte == b'(')?;
    let end = [b")", &text[1..open], b"\""].concat();
    Some(open + find(&text[open..], &end)? + end.len())
}

fn number_length(text: &[u8]) -> usize {
    let continues = |at: &usize| match text[*at] {
        b'+' | b'-' => b"eEpP".contains(&text[at - 1]),
        b'\'' => text.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        byte => byte == b'.' || is_word_byte(byte),
    };
    1 + (1..text.len()).take_while(continues).count()
}

/// The kind and length of what starts the text. Blanks and comments have no kind.
fn next(text: &[u8]) -> (Option<Lexical>, usize) {
    let literal = |prefix: usize, length: Option<usize>| match length.map(|length| prefix + length) {
        Some(end) => (Some(Lexical::Quoted), end + word_length(&text[end..])),
        None => (Some(Lexical::Unclosed), line_length(text)),
    };
    match text {
        [b' ' | b'\t'..=b'\r', ..] => (None, 1),
        [b'\\', ..] => splice_length(text).map_or((Some(Lexical::Symbol(b'\\')), 1), |length| (None, length)),
        [b'/', b'/', ..] => (None, line_length(text)),
        [b'/', b'*', rest @ ..] => find(rest, b"*/").map_or((Some(Lexical::Unclosed), text.len()), |at| (None, at + 4)),
        [b'"' | b'\'', ..] => literal(0, quoted_length(text)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Some(Lexical::Number), number_length(text)),
        _ => match text.split_at(word_length(text)) {
            ([], _) => (Some(Lexical::Symbol(text[0])), 1),
            (word @ (b"R" | b"u8R" | b"uR" | b"UR" | b"LR"), rest @ [b'"', ..]) => {
                literal(word.len(), raw_length(rest))
            }
            (word @ (b"u8" | b"u" | b"U" | b"L"), rest @ [b'"' | b'\'', ..]) => {
                literal(word.len(), quoted_length(rest))
            }
            (word, _) => (Some(Lexical::Word), word.len()),
        },
    }
}

/// Source need not be UTF-8.
pub fn cpp_tokens(text: &[u8]) -> impl Iterator<Item = CppToken> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < text.len() {
            let start = at;
            let (mut kind, length) = next(&text[at..]);
            at += length;
            if kind == Some(Lexical::Symbol(b'#')) {
                kind = Some(Lexical::Directive);
                while text.get(at).is_some_and(|byte| *byte != b'\n') {
                    at += next(&text[at..]).1;
                }
            }
            if let Some(kind) = kind {
                return Some(CppToken { kind, range: start..at });
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn brackets_in_literals_comments_and_directives_are_not_tokens() {
        let text = "f(1'000, u8\"}\\\"\"s /* { */, R\"x()\")x\", '{') // }\n#define A \\\r\n {\n1e+3-$v";
        let tokens: Vec<&str> = super::cpp_tokens(text.as_bytes()).map(|token| &text[token.range]).collect();
        let expected = ["f", "(", "1'000", ",", "u8\"}\\\"\"s", ",", "R\"x()\")x\"", ",", "'{'", ")"];
        assert_eq!(tokens, [&expected[..], &["#define A \\\r\n {", "1e+3", "-", "$v"]].concat());
    }
}
