//! Reads expressions, one a line.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use offsight_report::Line;
use offsight_workspace::Error;

/// Well over what the parser takes, so that only input without line ends meets it.
const MAX_LINE: u64 = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot read `{}`: {error}", path.display()), "give a text file with one expression a line")
}

/// The lines that are neither blank nor a comment, as they arrive.
fn read(mut input: impl BufRead) -> impl Iterator<Item = io::Result<Line>> {
    let mut buffer = Vec::new();
    std::iter::from_fn(move || {
        loop {
            buffer.clear();
            match input.by_ref().take(MAX_LINE).read_until(b'\n', &mut buffer) {
                Ok(0) => return None,
                Ok(length) if length as u64 == MAX_LINE => {
                    return Some(Err(io::Error::other("a line is over 64 MiB long")));
                }
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
            let line = buffer.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&buffer).trim_ascii_end();
            if !line.is_empty() && !line.trim_ascii_start().starts_with(b"//") {
                return Some(Ok(line.into()));
            }
        }
    })
}

/// The lines of the file, where `-` is standard input, and then the arguments.
pub fn gather(
    file: Option<&Path>,
    arguments: Vec<OsString>,
) -> Result<impl Iterator<Item = Result<Line, Error>>, Error> {
    let input: Box<dyn BufRead> = match file {
        None => Box::new(io::empty()),
        Some(path) if path == Path::new("-") => Box::new(io::stdin().lock()),
        Some(path) => Box::new(BufReader::new(File::open(path).map_err(|error| unreadable(path, &error))?)),
    };
    let from_file =
        read(input).map(move |line| line.map_err(|error| unreadable(file.unwrap_or(Path::new("-")), &error)));
    Ok(from_file.chain(arguments.into_iter().map(|argument| Ok(argument.as_encoded_bytes().into()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_marks_comments_and_blank_lines_make_no_difference() {
        for file in ["a\nb + 1\n", "a\r\nb + 1\r\n", "\u{feff}a\n\n  \t\r\n // c\nb + 1"] {
            let lines: Vec<String> = read(file.as_bytes()).map(|line| line.unwrap().text).collect();
            assert_eq!(lines, ["a", "b + 1"], "{file:?}");
        }
    }

    #[test]
    fn a_line_that_is_not_utf8_is_refused() {
        assert_eq!(Line::from(&b"sizeof \"\xe9\""[..]).expression().unwrap_err().span.start, 8);
        assert!(Line::from(&b"y // caf\xe9"[..]).expression().is_ok());
    }
}
