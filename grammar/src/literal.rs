//! Numbers, characters and strings.

use crate::{Span, SyntaxError, cpp_tokens};

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Bool(bool),
    Nullptr,
    /// `decimal` matters because only other bases may take an unsigned type unasked.
    Integer {
        value: u64,
        decimal: bool,
        unsigned: bool,
        suffix: IntegerSuffix,
    },
    /// `digits` has neither separators nor suffix; rounding is up to whoever knows the type.
    Float {
        digits: String,
        suffix: FloatSuffix,
    },
    /// More than one code unit makes a multicharacter literal.
    Char(Encoding, Vec<u32>),
    /// Code units, without the final zero.
    String(Encoding, Vec<u32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegerSuffix {
    None,
    Long,
    LongLong,
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatSuffix {
    None,
    Float,
    Long,
    Half,
    BFloat16,
    Quad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Utf8,
    Utf16,
    Utf32,
    Wide,
}

impl Encoding {
    pub fn prefix(self) -> &'static str {
        match self {
            Encoding::Plain => "",
            Encoding::Utf8 => "u8",
            Encoding::Utf16 => "u",
            Encoding::Utf32 => "U",
            Encoding::Wide => "L",
        }
    }

    fn split(text: &str) -> (Encoding, &str) {
        let encoding = match text.as_bytes() {
            [b'u', b'8', ..] => Encoding::Utf8,
            [b'u', ..] => Encoding::Utf16,
            [b'U', ..] => Encoding::Utf32,
            [b'L', ..] => Encoding::Wide,
            _ => Encoding::Plain,
        };
        (encoding, &text[encoding.prefix().len()..])
    }

    fn largest_unit(self) -> u32 {
        match self {
            Encoding::Plain | Encoding::Utf8 => 0xff,
            Encoding::Utf16 => 0xffff,
            Encoding::Utf32 | Encoding::Wide => u32::MAX,
        }
    }

    fn push(self, c: char, units: &mut Vec<u32>) {
        match self {
            Encoding::Plain | Encoding::Utf8 => units.extend(c.encode_utf8(&mut [0; 4]).bytes().map(u32::from)),
            Encoding::Utf16 => units.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| u32::from(*unit))),
            Encoding::Utf32 | Encoding::Wide => units.push(c.into()),
        }
    }
}

fn starts_number(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

/// The content and whole length of `R"delimiter(…)delimiter"`.
fn raw_parts(text: &str) -> Option<(&str, usize)> {
    let (delimiter, rest) = text[2..].split_once('(').filter(|(delimiter, _)| delimiter.len() <= 16)?;
    let end = rest.find(&format!("){delimiter}\""))?;
    Some((&rest[..end], end + 2 * delimiter.len() + 5))
}

pub fn parse(text: &str, span: Span) -> Result<Literal, SyntaxError> {
    let parsed = match text {
        "true" => Ok(Literal::Bool(true)),
        "false" => Ok(Literal::Bool(false)),
        "nullptr" => Ok(Literal::Nullptr),
        _ if starts_number(text) => number(text),
        _ if text.ends_with('"') => string(text),
        _ if !text.ends_with('\'') => Err(user_defined(text)),
        _ => character(text),
    };
    parsed.map_err(|message| SyntaxError::new(message, span))
}

fn number(text: &str) -> Result<Literal, String> {
    let cleaned;
    let plain = if text.bytes().all(|byte| byte.is_ascii_digit()) {
        text
    } else {
        cleaned = text.replace('\'', "").to_ascii_lowercase();
        &cleaned
    };
    let (radix, body) = match plain.as_bytes() {
        [b'0', b'x', ..] => (16, &plain[2..]),
        [b'0', b'b', ..] => (2, &plain[2..]),
        [b'0', ..] => (8, plain),
        _ => (10, plain),
    };
    let (digits, suffix) = split_digits(body, radix.max(10));
    if radix != 2 && suffix.starts_with(['.', if radix == 16 { 'p' } else { 'e' }]) {
        return float(plain, radix == 16);
    }
    let without_u = suffix.strip_prefix('u').or_else(|| suffix.strip_suffix('u'));
    let suffix = match without_u.unwrap_or(suffix) {
        "" => IntegerSuffix::None,
        "l" => IntegerSuffix::Long,
        "ll" if !text.contains("lL") && !text.contains("Ll") => IntegerSuffix::LongLong,
        "z" => IntegerSuffix::Size,
        _ => return Err(bad_suffix(text, suffix)),
    };
    let value = u64::from_str_radix(digits, radix).map_err(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => format!("`{text}` is too large for any integer type"),
        _ => format!("`{text}` is not a number in base {radix}"),
    })?;
    Ok(Literal::Integer {
        value,
        decimal: radix == 10 || digits == "0" && radix == 8,
        unsigned: without_u.is_some(),
        suffix,
    })
}

fn split_digits(text: &str, radix: u32) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_digit(radix)).unwrap_or(text.len()))
}

fn user_defined(text: &str) -> String {
    format!("`{text}` is a user-defined literal, whose operator is only in the source; write the value out")
}

fn bad_suffix(text: &str, suffix: &str) -> String {
    if suffix.starts_with('_') { user_defined(text) } else { format!("`{text}` has a suffix that no number takes") }
}

fn float(text: &str, hex: bool) -> Result<Literal, String> {
    let (radix, marker, body) = if hex { (16, 'p', &text[2..]) } else { (10, 'e', text) };
    let (whole, rest) = split_digits(body, radix);
    let (fraction, mut rest) = rest.strip_prefix('.').map_or(("", rest), |rest| split_digits(rest, radix));
    let mut complete = !hex;
    if let Some(exponent) = rest.strip_prefix(marker) {
        let digits;
        (digits, rest) = split_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent), 10);
        complete = !digits.is_empty();
    }
    if !complete || whole.len() + fraction.len() == 0 {
        return Err(format!("`{text}` lacks digits or an exponent"));
    }
    let suffix = match rest {
        "" | "f64" => FloatSuffix::None,
        "f" | "f32" => FloatSuffix::Float,
        "l" => FloatSuffix::Long,
        "f16" => FloatSuffix::Half,
        "bf16" => FloatSuffix::BFloat16,
        "q" | "f128" => FloatSuffix::Quad,
        _ => return Err(bad_suffix(text, rest)),
    };
    Ok(Literal::Float { digits: text[..text.len() - rest.len()].to_string(), suffix })
}

fn character(text: &str) -> Result<Literal, String> {
    let (encoding, quoted) = Encoding::split(text);
    let mut units = Vec::new();
    unescape(&quoted[1..quoted.len() - 1], encoding, &mut units)?;
    match units.len() {
        0 => Err("a character literal cannot be empty".into()),
        1 => Ok(Literal::Char(encoding, units)),
        2..=4 if encoding == Encoding::Plain && text.is_ascii() => Ok(Literal::Char(encoding, units)),
        _ => Err("this does not fit one character; a string takes double quotes".into()),
    }
}

/// One or more adjacent strings.
fn string(text: &str) -> Result<Literal, String> {
    let mut pieces = Vec::new();
    let mut encoding = Encoding::Plain;
    for token in cpp_tokens(text.as_bytes()) {
        let (own, quoted) = Encoding::split(&text[token.range]);
        if own != Encoding::Plain && ![own, Encoding::Plain].contains(&std::mem::replace(&mut encoding, own)) {
            return Err("strings of different encodings cannot be joined".into());
        }
        pieces.push(quoted);
    }
    let mut units = Vec::new();
    for piece in pieces {
        match piece.starts_with('R').then(|| raw_parts(piece)).flatten() {
            Some((raw, _)) => raw.chars().for_each(|c| encoding.push(c, &mut units)),
            None => unescape(&piece[1..piece.len() - 1], encoding, &mut units)?,
        }
    }
    Ok(Literal::String(encoding, units))
}

fn unescape(mut text: &str, encoding: Encoding, units: &mut Vec<u32>) -> Result<(), String> {
    while let Some((plain, escape)) = text.split_once('\\') {
        plain.chars().for_each(|c| encoding.push(c, units));
        let letter = escape.chars().next().unwrap_or_default();
        let after = &escape[letter.len_utf8().min(escape.len())..];
        let (value, rest) = match letter {
            '0'..='7' => numeric_escape(escape, 8, 1..=3),
            'o' => numeric_escape(after, 8, 0..=0),
            'x' => numeric_escape(after, 16, 1..=usize::MAX),
            'u' => numeric_escape(after, 16, 4..=4),
            'U' => numeric_escape(after, 16, 8..=8),
            _ => simple_escape(letter).map(|value| (value, after)),
        }
        .ok_or_else(|| format!("`\\{}` does not start a valid escape", letter.escape_debug()))?;
        if matches!(letter, 'u' | 'U') {
            encoding.push(char::from_u32(value).ok_or("this escape names no character")?, units);
        } else if value <= encoding.largest_unit() {
            units.push(value);
        } else {
            return Err("this escape is too large for the character type".into());
        }
        text = rest;
    }
    text.chars().for_each(|c| encoding.push(c, units));
    Ok(())
}

fn numeric_escape(text: &str, radix: u32, count: std::ops::RangeInclusive<usize>) -> Option<(u32, &str)> {
    let (digits, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => {
            let length = split_digits(text, radix).0.len().min(*count.end());
            count.contains(&length).then(|| text.split_at(length))?
        }
    };
    Some((u32::from_str_radix(digits, radix).ok()?, rest))
}

fn simple_escape(letter: char) -> Option<u32> {
    Some(match letter {
        'a' => 7,
        'b' => 8,
        't' => 9,
        'n' => 10,
        'v' => 11,
        'f' => 12,
        'r' => 13,
        'e' => 27,
        '\\' | '\'' | '"' | '?' => letter.into(),
        _ => return None,
    })
}
