//! Answers as llvm-symbolizer writes them.

use std::io::{self, Write};

use offsight::{SourceFrame, escape};

use super::Request;
use crate::json::escape_controls;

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

pub fn write_json(out: &mut impl Write, module: &str, request: &Request<'_>, frames: &[SourceFrame]) -> io::Result<()> {
    out.write_all(b"{")?;
    if let Request::Symbol(name, _) = request {
        out.write_all(br#""Loc":["#)?;
        write_json_frames(out, frames)?;
        out.write_all(br#"],"ModuleName":"#)?;
        write_string(out, module)?;
        out.write_all(br#","SymName":"#)?;
        write_string(out, name)?;
        return out.write_all(b"}");
    }
    request.address().iter().try_for_each(|address| write!(out, r#""Address":"{address:#x}","#))?;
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
