//! A node's reply as lines on its standard output.
//!
//! A launcher mixes the output of all nodes, may put a label before each line, and keeps only short lines whole. So each
//! line names its sender, and ends with a bar:
//!
//! ```text
//! offsight-node SENDER hello VERSION NODE|
//! offsight-node SENDER part NUMBER JSON|
//! offsight-node SENDER end COUNT|
//! ```
//!
//! The first of these must stay as it is, so that any version can name a node of any other.

use std::io::{self, Write};

use super::MARK;

/// Slurm passes lines of up to 1,024 bytes on in one piece.
const PART: usize = 900;
pub(super) const MAX_LINE: usize = 4096;

pub(super) enum Line<'a> {
    Hello { version: &'a str, node: &'a str },
    Part { number: usize, text: &'a str },
    End { count: usize },
}

/// A line with its sender, unless it is something else that a node or the launcher prints.
pub(super) fn parse(line: &[u8]) -> Option<(&str, Line<'_>)> {
    let own = &line[memchr::memmem::find(line, MARK.as_bytes())? + MARK.len()..];
    let own = str::from_utf8(own).ok()?.trim_end().strip_prefix(' ')?.strip_suffix('|')?;
    let mut words = own.splitn(4, ' ');
    let (sender, kind, first) = (words.next()?, words.next()?, words.next()?);
    Some(match kind {
        "hello" => (sender, Line::Hello { version: first, node: words.next()? }),
        "part" => (sender, Line::Part { number: first.parse().ok()?, text: words.next()? }),
        "end" => (sender, Line::End { count: first.parse().ok()? }),
        _ => return None,
    })
}

/// Each line is one write, which a pipe does not mix with another's.
fn write(out: &mut dyn Write, sender: &str, rest: std::fmt::Arguments<'_>) -> io::Result<()> {
    out.write_all(format!("{MARK} {sender} {rest}|\n").as_bytes()).and_then(|()| out.flush())
}

pub(super) fn write_hello(out: &mut dyn Write, sender: &str, version: &str, node: &str) -> io::Result<()> {
    write(out, sender, format_args!("hello {version} {}", offsight_workspace::escape(node)))
}

pub(super) fn write_reply(out: &mut dyn Write, sender: &str, mut json: &str) -> io::Result<()> {
    let mut count = 0;
    while !json.is_empty() {
        let part;
        (part, json) = json.split_at(json.floor_char_boundary(PART));
        write(out, sender, format_args!("part {count} {part}"))?;
        count += 1;
    }
    write(out, sender, format_args!("end {count}"))
}
