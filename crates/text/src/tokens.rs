//! The C++ lexer. It splits any text into the preprocessor's tokens, and never fails.
//!
//! Expressions, source files, macros' bodies and a compiler's preprocessed output are all read through it. Each
//! punctuation character is a token of its own, since `>>` may close two lists; [`punctuator_length`] joins them.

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

const IS_WORD_BYTE: [bool; 128] = {
    let (mut table, mut byte) = ([false; 128], 0_u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

/// `None` for bytes that are not UTF-8.
fn first_char(text: &[u8]) -> Option<char> {
    text[..text.len().min(4)].utf8_chunks().next()?.valid().chars().next()
}

/// The length of the identifier, keyword or digits that start the text.
#[inline]
pub fn word_length(text: &[u8]) -> usize {
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        at += match IS_WORD_BYTE.get(usize::from(byte)) {
            Some(true) => 1,
            Some(false) => break,
            None => match first_char(&text[at..]) {
                Some(letter) if unicode_ident::is_xid_continue(letter) => letter.len_utf8(),
                Some(_) => break,
                None => 1,
            },
        };
    }
    at
}

fn splice_length(text: &[u8]) -> Option<usize> {
    match text {
        [b'\\', b'\r', b'\n', ..] => Some(3),
        [b'\\', b'\r' | b'\n', ..] => Some(2),
        _ => None,
    }
}

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// Up to the first line end that is not spliced.
fn line_length(text: &[u8]) -> usize {
    let mut at = 0;
    while text.get(at).is_some_and(|byte| !is_line_end(*byte)) {
        at += splice_length(&text[at..]).unwrap_or(1);
    }
    at
}

fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match *text.get(at)? {
            b'\n' | b'\r' => return None,
            b'\\' => splice_length(&text[at..]).unwrap_or(2),
            byte if byte == text[0] => return Some(at + 1),
            _ => 1,
        };
    }
}

fn raw_length(text: &[u8]) -> Option<usize> {
    let open = text.iter().take(18).position(|byte| *byte == b'(')?;
    let end = [b")", &text[1..open], b"\""].concat();
    Some(open + memchr::memmem::find(&text[open..], &end)? + end.len())
}

fn number_length(text: &[u8]) -> usize {
    let exponent = if matches!(text, [b'0', b'x' | b'X', ..]) { b'p' } else { b'e' };
    let continues = |at: &usize| match text[*at] {
        b'+' | b'-' => text[at - 1].to_ascii_lowercase() == exponent,
        b'\'' => text.get(at + 1).is_some_and(u8::is_ascii_hexdigit),
        // People write `0..n` in a scan's range, and `1...` in a fold.
        b'.' => text.get(at + 1) != Some(&b'.'),
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    1 + (1..text.len()).take_while(continues).count()
}

/// The kind and length of what starts the text, which is not empty. Blanks and comments have no kind.
#[inline]
pub fn next_token(text: &[u8]) -> (Option<Lexical>, usize) {
    let literal = |prefix: usize, length: Option<usize>, unclosed: usize| match length {
        Some(length) => (Some(Lexical::Quoted), prefix + length + word_length(&text[prefix + length..])),
        None => (Some(Lexical::Unclosed), unclosed),
    };
    let quoted = |prefix: usize| match quoted_length(&text[prefix..]) {
        None => (Some(Lexical::Unclosed), line_length(text)),
        length => literal(prefix, length, 0),
    };
    match text {
        [b' ' | b'\t'..=b'\r', ..] => (None, 1),
        [b'\\', ..] => splice_length(text).map_or((Some(Lexical::Symbol(b'\\')), 1), |length| (None, length)),
        [b'/', b'/', ..] => (None, line_length(text)),
        [b'/', b'*', rest @ ..] => match memchr::memmem::find(rest, b"*/") {
            Some(at) => (None, at + 4),
            None => (Some(Lexical::Unclosed), text.len()),
        },
        [b'"' | b'\'', ..] => quoted(0),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Some(Lexical::Number), number_length(text)),
        _ => match text.split_at(word_length(text)) {
            ([], [symbol @ ..0x80, ..]) => (Some(Lexical::Symbol(*symbol)), 1),
            ([], _) => {
                let other = first_char(text).unwrap_or_default();
                let is_blank = other.is_whitespace() || other == '\u{feff}';
                (if is_blank { None } else { Some(Lexical::Symbol(text[0])) }, other.len_utf8())
            }
            (word @ (b"R" | b"u8R" | b"uR" | b"UR" | b"LR"), rest @ [b'"', ..]) => {
                literal(word.len(), raw_length(rest), text.len())
            }
            (word @ (b"u8" | b"u" | b"U" | b"L"), [b'"' | b'\'', ..]) => quoted(word.len()),
            (word, _) => (Some(Lexical::Word), word.len()),
        },
    }
}

/// The length of the longest operator or other punctuator that starts the text.
#[inline]
pub fn punctuator_length(text: &[u8]) -> usize {
    match text {
        [b'<', b'=', b'>', ..] | [b'-', b'>', b'*', ..] | [b'.', b'.', b'.', ..] => 3,
        [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => 3,
        [b'-', b'>', ..] | [b'.', b'*', ..] => 2,
        [b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' | b'<' | b'>' | b'=' | b'!', b'=', ..] => 2,
        [first @ (b':' | b'+' | b'-' | b'&' | b'|' | b'<' | b'>' | b'#'), second, ..] if first == second => 2,
        _ => 1,
    }
}

/// See [`cpp_tokens`].
pub struct CppTokens<'a> {
    text: &'a [u8],
    at: usize,
    has_directives: bool,
    joins_punctuators: bool,
}

/// Source need not be UTF-8.
pub fn cpp_tokens(text: &[u8]) -> CppTokens<'_> {
    CppTokens { text, at: 0, has_directives: true, joins_punctuators: false }
}

impl CppTokens<'_> {
    /// For the inside of a directive, where `#` is an operator.
    pub fn without_directives(self) -> Self {
        CppTokens { has_directives: false, ..self }
    }

    /// Makes one token of `->` and its like. Its kind names its first character.
    pub fn joined(self) -> Self {
        CppTokens { joins_punctuators: true, ..self }
    }
}

impl Iterator for CppTokens<'_> {
    type Item = CppToken;

    #[inline]
    fn next(&mut self) -> Option<CppToken> {
        let text = self.text;
        while self.at < text.len() {
            let start = self.at;
            let (kind, length) = next_token(&text[start..]);
            self.at += length;
            let kind = match kind {
                None => continue,
                Some(Lexical::Symbol(b'#')) if self.has_directives => {
                    while text.get(self.at).is_some_and(|byte| !is_line_end(*byte)) {
                        self.at += next_token(&text[self.at..]).1;
                    }
                    Lexical::Directive
                }
                Some(symbol @ Lexical::Symbol(..0x80)) if self.joins_punctuators => {
                    self.at = start + punctuator_length(&text[start..]);
                    symbol
                }
                Some(kind) => kind,
            };
            return Some(CppToken { kind, range: start..self.at });
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled<'a>(text: &'a str, tokens: CppTokens<'_>) -> Vec<&'a str> {
        tokens.map(|token| &text[token.range]).collect()
    }

    #[test]
    fn brackets_in_literals_comments_and_directives_are_not_tokens() {
        let text = "f(1'000, u8\"}\\\"\"s /* { */, R\"x()\")x\", '{') // }\n#define A \\\r\n {\n1e+3-$v";
        let expected = ["f", "(", "1'000", ",", "u8\"}\\\"\"s", ",", "R\"x()\")x\"", ",", "'{'", ")"];
        let rest = ["#define A \\\r\n {", "1e+3", "-", "$v"];
        assert_eq!(spelled(text, cpp_tokens(text.as_bytes())), [&expected[..], &rest].concat());
    }

    #[test]
    fn punctuators_are_joined_on_request_and_only_letters_make_words() {
        let text = "\u{feff}größe\u{a0}<<=a##b−c";
        let tokens = cpp_tokens(text.as_bytes()).joined().without_directives();
        assert_eq!(spelled(text, tokens), ["größe", "<<=", "a", "##", "b", "−", "c"]);
    }
}
