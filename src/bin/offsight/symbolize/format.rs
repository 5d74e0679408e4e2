//! Answers as llvm-symbolizer writes them.

use std::io::{self, Write};

use offsight::{SourceFrame, escape};

use super::Request;

static UNKNOWN: std::sync::LazyLock<[SourceFrame; 1]> = std::sync::LazyLock::new(Default::default);

/// Nearly all names are, and they are most of the output. Each 16 bytes compile to vector code.
fn is_plain(text: &str) -> bool {
    let is_special = |byte: u8| (byte.wrapping_sub(b' ') > b'~' - b' ') | (byte == b'"') | (byte == b'\\');
    let has_special = |bytes: &[u8; 16]| bytes.iter().fold(0, |any, byte| any | u8::from(is_special(*byte))) != 0;
    match text.as_bytes().last_chunk() {
        Some(last) => !has_special(last) && !text.as_bytes().as_chunks().0.iter().any(has_special),
        None => !text.bytes().any(is_special),
    }
}

fn write_string(out: &mut impl Write, text: &str) -> io::Result<()> {
    if is_plain(text) {
        return ["\"", text, "\""].into_iter().try_for_each(|part| out.write_all(part.as_bytes()));
    }
    // JSON lets DEL and the C1 controls through, and terminals act on them.
    let quoted = serde_json::to_string(text)?;
    quoted
        .chars()
        .try_for_each(|c| if c.is_control() { write!(out, "\\u{:04x}", u32::from(c)) } else { write!(out, "{c}") })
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
