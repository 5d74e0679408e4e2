//! llvm-symbolizer's input and output. Its JSON is written directly, since that is most of the time of a large batch.

use std::io::{self, Write};

use offsight_symbols::SourceFrame;
use offsight_workspace::escape;

use crate::json::escape_controls;

/// A line of input.
pub enum Query<'a> {
    Address(u64),
    Symbol(&'a str, u64),
    Blank,
    Unreadable(&'a str),
}

/// As C writes it.
fn number(text: &str) -> Option<u64> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', _, ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}

impl<'a> Query<'a> {
    pub fn parse(line: &'a str) -> Query<'a> {
        let line = line.trim_start_matches('\u{feff}').trim();
        let Some(word) = line.strip_prefix("CODE ").unwrap_or(line).split_whitespace().next() else {
            return Query::Blank;
        };
        let query = match word.split_once('+') {
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => number(word).map(Query::Address),
            Some((name, offset)) => number(offset).map(|offset| Query::Symbol(name, offset)),
            None => Some(Query::Symbol(word, 0)),
        };
        query.unwrap_or(Query::Unreadable(word))
    }

    pub fn address(&self) -> Option<u64> {
        if let Query::Address(address) = self { Some(*address) } else { None }
    }
}

/// The object that `--json` writes for an address.
pub fn object(module: &str, address: u64, frames: &[SourceFrame]) -> serde_json::Value {
    let mut text = Vec::new();
    write_json(&mut text, module, &Query::Address(address), frames).expect("writing to memory cannot fail");
    serde_json::from_slice(&text).expect("what was written is JSON")
}

static UNKNOWN: std::sync::LazyLock<[SourceFrame; 1]> = std::sync::LazyLock::new(Default::default);

/// Whether it is printable ASCII that needs no escape. Names are most of the output, so this tests eight bytes at once.
fn is_plain(text: &str) -> bool {
    const ONES: u64 = u64::MAX / 0xff;
    // In ASCII, a byte's top bit ends up set only if some byte wraps around or is DEL.
    let marks = |word: u64| {
        let equal = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        word | word.wrapping_add(ONES) | word.wrapping_sub(ONES * u64::from(b' ')) | equal(b'"') | equal(b'\\')
    };
    let (words, rest) = text.as_bytes().as_chunks();
    let last = rest.iter().fold(ONES * u64::from(b' '), |word, byte| word << 8 | u64::from(*byte));
    words.iter().fold(marks(last), |all, word| all | marks(u64::from_le_bytes(*word))) & (ONES * 0x80) == 0
}

fn write_string(out: &mut impl Write, text: &str) -> io::Result<()> {
    if is_plain(text) {
        return ["\"", text, "\""].into_iter().try_for_each(|part| out.write_all(part.as_bytes()));
    }
    out.write_all(escape_controls(serde_json::to_string(text)?).as_bytes())
}

fn write_json_frames(out: &mut impl Write, frames: &[SourceFrame]) -> io::Result<()> {
    for (index, frame) in frames.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        write!(out, r#"{comma}{{"Column":{},"Discriminator":{},"FileName":"#, frame.column, frame.discriminator)?;
        write_string(out, &frame.file)?;
        out.write_all(br#","FunctionName":"#)?;
        write_string(out, &frame.function)?;
        write!(out, r#","Line":{},"StartAddress":""#, frame.line)?;
        frame.start_address.iter().try_for_each(|start| write!(out, "{start:#x}"))?;
        out.write_all(br#"","StartFileName":"#)?;
        write_string(out, &frame.start_file)?;
        write!(out, r#","StartLine":{}}}"#, frame.start_line)?;
    }
    Ok(())
}

pub fn write_json(out: &mut impl Write, module: &str, query: &Query<'_>, frames: &[SourceFrame]) -> io::Result<()> {
    out.write_all(b"{")?;
    if let Query::Symbol(name, _) = query {
        out.write_all(br#""Loc":["#)?;
        write_json_frames(out, frames)?;
        out.write_all(br#"],"ModuleName":"#)?;
        write_string(out, module)?;
        out.write_all(br#","SymName":"#)?;
        write_string(out, name)?;
        return out.write_all(b"}");
    }
    query.address().iter().try_for_each(|address| write!(out, r#""Address":"{address:#x}","#))?;
    out.write_all(br#""ModuleName":"#)?;
    write_string(out, module)?;
    out.write_all(br#","Symbol":["#)?;
    write_json_frames(out, if frames.is_empty() { &UNKNOWN[..] } else { frames })?;
    out.write_all(b"]}")
}

pub fn write_text(out: &mut impl Write, frames: &[SourceFrame]) -> io::Result<()> {
    let mut write = |text: &str, after: std::fmt::Arguments<'_>| match text {
        "" => write!(out, "??{after}"),
        _ if is_plain(text) => write!(out, "{text}{after}"),
        _ => write!(out, "{}{after}", escape(text)),
    };
    for frame in if frames.is_empty() { &UNKNOWN[..] } else { frames } {
        write(&frame.function, format_args!("\n"))?;
        write(&frame.file, format_args!(":{}:{}\n", frame.line, frame.column))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_special_character_is_noticed_at_any_place() {
        for (c, before) in ('\0'..='\u{ff}').flat_map(|c| (0..20).map(move |before| (c, before))) {
            let is_plain = (' '..='~').contains(&c) && c != '"' && c != '\\';
            assert_eq!(super::is_plain(&format!("{}{c} ~", "a".repeat(before))), is_plain, "{c:?} at {before}");
        }
    }
}
