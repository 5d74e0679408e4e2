//! Characters and strings as C++ literals, with nothing left that a terminal would act on.

use offsight_resolver::{Arithmetic, Numeric, Outcome};

use crate::run::Runner;

/// The most code units that are shown of one string.
const MAX_UNITS: u64 = 1024;

/// Control characters, and those that reorder or hide the text around them.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

fn push_visible(out: &mut String, c: char) {
    match c {
        '\n' => *out += "\\n",
        '\t' => *out += "\\t",
        '\r' => *out += "\\r",
        // Unlike a hexadecimal escape, an octal one cannot swallow the digit after it.
        _ if c.is_ascii_control() => *out += &format!("\\{:03o}", u32::from(c)),
        _ if is_invisible(c) => *out += &format!("\\u{:04x}", u32::from(c)),
        _ => out.push(c),
    }
}

/// Makes control characters visible, so that text from a program stays text in a terminal.
pub fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    text.chars().for_each(|c| push_visible(&mut out, c));
    out
}

pub(super) fn literal(ty: Numeric, units: &[u32], quote: char) -> String {
    let mut out = String::from(match ty.name {
        Arithmetic::WideChar => "L",
        Arithmetic::Char8 => "u8",
        Arithmetic::Char16 => "u",
        Arithmetic::Char32 => "U",
        _ => "",
    });
    out.push(quote);
    let mut push = |decoded: Result<char, u32>| match decoded {
        Ok(c) if c == quote || c == '\\' => out.extend(['\\', c]),
        Ok(c) => push_visible(&mut out, c),
        Err(byte @ ..=0xff) => out += &format!("\\{byte:03o}"),
        Err(unit) => out += &format!("\\x{{{unit:x}}}"),
    };
    match ty.size() {
        1 => {
            for chunk in units.iter().map(|unit| *unit as u8).collect::<Vec<u8>>().utf8_chunks() {
                chunk
                    .valid()
                    .chars()
                    .map(Ok)
                    .chain(chunk.invalid().iter().map(|byte| Err((*byte).into())))
                    .for_each(&mut push);
            }
        }
        2 => char::decode_utf16(units.iter().map(|unit| *unit as u16))
            .for_each(|c| push(c.map_err(|error| error.unpaired_surrogate().into()))),
        _ => units.iter().for_each(|unit| push(char::from_u32(*unit).ok_or(*unit))),
    }
    out.push(quote);
    out
}

fn units(runner: &Runner<'_>, ty: Numeric, address: u64, count: u64) -> Outcome<Vec<u32>> {
    let mut characters = runner.characters(address, ty.size());
    (0..count.min(MAX_UNITS)).map(|_| characters.take()).collect()
}

/// A string of known length, which may hold zeros.
pub(super) fn counted(runner: &Runner<'_>, ty: Numeric, address: u64, count: u64) -> Outcome<String> {
    let text = literal(ty, &units(runner, ty, address, count)?, '"');
    Ok(if count > MAX_UNITS { format!("{text}... {} more", count - MAX_UNITS) } else { text })
}

/// An array's characters, without the zeros at its end.
pub(super) fn in_array(runner: &Runner<'_>, ty: Numeric, address: u64, count: u64) -> Outcome<String> {
    let units = units(runner, ty, address, count)?;
    let used = units.iter().rposition(|unit| *unit != 0).map_or(0, |last| last + 1);
    Ok(literal(ty, &units[..used], '"') + if count > MAX_UNITS { "..." } else { "" })
}

/// A string that ends with a zero, as far as it can be read.
pub(super) fn terminated(runner: &Runner<'_>, ty: Numeric, address: u64) -> Outcome<String> {
    let (mut characters, mut units) = (runner.characters(address, ty.size()), Vec::new());
    while (units.len() as u64) < MAX_UNITS {
        match characters.take() {
            Ok(0) => return Ok(literal(ty, &units, '"')),
            Ok(unit) => units.push(unit),
            Err(cause) if units.is_empty() => return Err(cause),
            Err(_) => break,
        }
    }
    Ok(literal(ty, &units, '"') + "...")
}

#[cfg(test)]
mod tests {
    use offsight_resolver::Scalar;

    use super::*;

    #[test]
    fn a_terminal_sees_only_text() {
        assert_eq!(escape("a\u{1b}[2J\n\u{9b}\u{202e}é"), "a\\033[2J\\n\\u009b\\u202eé");
    }

    #[test]
    fn strings_are_decoded_by_their_width() {
        let utf16 = Numeric { name: Arithmetic::Char16, scalar: Scalar::U16 };
        let wide = Numeric { name: Arithmetic::WideChar, scalar: Scalar::I32 };
        assert_eq!(literal(Numeric::CHAR, &[0x22, 0xc3, 0xa9, 0xff, 0], '"'), r#""\"é\377\000""#);
        assert_eq!(literal(utf16, &[0xd83d, 0xde00, 0xd800], '"'), r#"u"😀\x{d800}""#);
        assert_eq!(literal(wide, &[0x27], '\''), r"L'\''");
    }
}
