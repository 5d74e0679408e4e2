//! Reads what `-E -dD` printed: the text, where each of its lines came from, and when each macro changes.
//!
//! The text is kept fit to be compiled, without the definitions of macros, which would expand a second time.

use std::fmt::Write;
use std::path::PathBuf;

use offsight_grammar::{Lexical, cpp_tokens};
use rustc_hash::FxHashMap;

use super::records::{Extent, Key, MacroChange, Mark};

/// A mark at least this often keeps the search for a line short.
pub(super) const LINES_PER_MARK: u32 = 64;

#[derive(Default)]
pub(crate) struct Preprocessed {
    pub text: String,
    pub macro_text: String,
    pub files: Vec<File>,
    pub marks: Vec<Mark>,
    pub macros: Vec<MacroChange>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct File {
    pub path: PathBuf,
    /// The preprocessor opened it, and did not just meet its name after `#line`.
    pub was_read: bool,
    /// The compiler takes it for a system header.
    pub is_system: bool,
    /// It is a library's, and not one of the project's own.
    pub is_installed: bool,
}

/// Both compilers escape the bytes of a file's name in octal.
fn unescaped(mut rest: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while !rest.is_empty() {
        let (byte, length) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', escaped, ..] => (escaped, 2),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// A string in a file that is not UTF-8 keeps its bytes through escapes, and a raw one becomes an ordinary one for that.
fn push_escaped(literal: &[u8], out: &mut String) {
    let quote = literal.iter().position(|byte| b"\"'".contains(byte)).unwrap_or(0);
    let open = literal.iter().position(|byte| *byte == b'(').filter(|_| literal[..quote].ends_with(b"R"));
    let close = literal.iter().rposition(|byte| *byte == b')');
    let Some(body) = open.zip(close).and_then(|(open, close)| literal.get(open + 1..close)) else {
        for &byte in literal {
            _ = if byte.is_ascii() { out.write_char(byte.into()) } else { write!(out, "\\{byte:03o}") };
        }
        return;
    };
    *out += &String::from_utf8_lossy(&literal[..quote - 1]);
    out.push('"');
    body.iter().for_each(|byte| _ = write!(out, "\\{byte:03o}"));
    out.push('"');
    out.extend(body.iter().filter(|byte| **byte == b'\n').map(|_| '\n'));
}

/// Writes each raw string that spans lines as an ordinary one. clang does not count those lines, and prints as many again.
fn with_strings_on_one_line(code: &[u8]) -> Vec<u8> {
    let (mut out, mut copied) = (Vec::new(), 0);
    for token in cpp_tokens(code).without_directives().filter(|token| token.kind == Lexical::Quoted) {
        let literal = &code[token.range.clone()];
        let between = |open, close| memchr::memchr(open, literal).zip(memchr::memrchr(close, literal));
        let (Some((quote @ 1.., last)), Some((open, close))) = (between(b'"', b'"'), between(b'(', b')')) else {
            continue;
        };
        let Some(body) = literal.get(open + 1..close).filter(|body| body.contains(&b'\n')) else { continue };
        out.extend(&code[copied..token.range.start + quote - 1]);
        out.push(b'"');
        for &byte in body {
            match byte {
                ..b' ' | b'"' | b'\\' | b'?' => out.extend(format!("\\{byte:03o}").bytes()),
                _ => out.push(byte),
            }
        }
        copied = token.range.start + last;
    }
    out.extend(&code[copied..]);
    out
}

/// g++ writes the letters of a name that are not ASCII as `\U000000f6`. Gives the letter, and that length.
fn universal_letter(text: &[u8]) -> Option<(char, usize)> {
    let length = match text {
        [b'\\', b'U', ..] => 10,
        [b'\\', b'u', ..] => 6,
        _ => return None,
    };
    let number = u32::from_str_radix(str::from_utf8(text.get(2..length)?).ok()?, 16).ok()?;
    Some((char::from_u32(number).filter(|letter| !letter.is_ascii())?, length))
}

/// The brackets that a digraph at the start of the text spells, padded to its length.
fn digraph(text: &[u8]) -> Option<&'static str> {
    match text {
        [b'<', b'%', ..] => Some("{ "),
        [b'%', b'>', ..] => Some(" }"),
        [b'<', b':', b':', b'>', ..] => Some("[  ]"),
        [b'<', b':', b':', ..] => None,
        [b'<', b':', ..] => Some("[ "),
        [b':', b'>', ..] => Some(" ]"),
        _ => None,
    }
}

/// Appends text that has no directive.
fn push_code(code: &[u8], out: &mut String) {
    let has_letters = || memchr::memchr_iter(b'\\', code).any(|at| universal_letter(&code[at..]).is_some());
    let has_digraphs = || {
        memchr::memchr2_iter(b'<', b'>', code)
            .any(|at| digraph(&code[at..]).or(digraph(&code[at.saturating_sub(1)..])).is_some())
    };
    match str::from_utf8(code) {
        Ok(text) if !has_letters() && !has_digraphs() => return out.push_str(text),
        _ => {}
    }
    let mut copied = 0;
    for token in cpp_tokens(code).without_directives().joined() {
        let (start, spelled) = (token.range.start, &code[token.range.clone()]);
        if start < copied {
            continue;
        } else if let Some(brackets) = digraph(&code[start..]) {
            *out += &String::from_utf8_lossy(&code[copied..start]);
            *out += brackets;
            copied = start + brackets.len();
        } else if token.kind == Lexical::Quoted && str::from_utf8(spelled).is_err() {
            *out += &String::from_utf8_lossy(&code[copied..start]);
            push_escaped(spelled, out);
            copied = token.range.end;
        } else if let Some((letter, length)) = universal_letter(&code[start..]) {
            *out += &String::from_utf8_lossy(&code[copied..start]);
            out.push(letter);
            copied = start + length;
        }
    }
    *out += &String::from_utf8_lossy(&code[copied..]);
}

/// Where the next directive's line starts. A raw string may hold what looks like one.
fn next_directive(text: &[u8]) -> Option<usize> {
    if text.starts_with(b"#") {
        return Some(0);
    }
    let candidate = memchr::memchr_iter(b'#', text).find(|at| text[at - 1] == b'\n')?;
    if !memchr::memchr_iter(b'"', &text[..candidate]).any(|at| text[..at].ends_with(b"R")) {
        return Some(candidate);
    }
    let mut directives = cpp_tokens(text).filter(|token| token.kind == Lexical::Directive);
    directives.find(|token| text[token.range.start - 1] == b'\n').map(|token| token.range.start)
}

#[derive(Default)]
struct Reader<'a> {
    out: Preprocessed,
    numbers: FxHashMap<&'a [u8], u32>,
    file: u32,
    line: u32,
    is_from_clang: bool,
}

impl<'a> Reader<'a> {
    fn mark(&mut self, offset: usize) {
        self.out.marks.push(Mark { offset: offset as u32, file: self.file, line: self.line });
    }

    fn code(&mut self, code: &[u8]) {
        let start = self.out.text.len();
        if self.is_from_clang && memchr::memchr_iter(b'"', code).any(|at| code[..at].ends_with(b"R")) {
            push_code(&with_strings_on_one_line(code), &mut self.out.text);
        } else {
            push_code(code, &mut self.out.text);
        }
        let Reader { out: Preprocessed { text, marks, .. }, file, line, .. } = self;
        for at in memchr::memchr_iter(b'\n', &text.as_bytes()[start..]) {
            *line = line.saturating_add(1);
            if line.is_multiple_of(LINES_PER_MARK) {
                marks.push(Mark { offset: (start + at + 1) as u32, file: *file, line: *line });
            }
        }
    }

    /// `12 "file" 1 3`. The flags that enter and leave a file go, so that the text can be cut at any declaration.
    fn line_marker(&mut self, marker: &'a [u8]) -> Option<()> {
        let (open, close) = (memchr::memchr(b'"', marker)?, memchr::memrchr(b'"', marker)?);
        let (name, flags) = (marker.get(open + 1..close)?, &marker[close..]);
        self.line = str::from_utf8(&marker[..open]).ok()?.trim().parse().ok()?;
        let files = &mut self.out.files;
        self.file = *self.numbers.entry(name).or_insert_with(|| {
            let path = unescaped(name);
            let is_installed = crate::is_installed(&crate::normalised(&path)) || path.as_os_str() == crate::PROLOGUE;
            files.push(File { path, is_installed, was_read: false, is_system: flags.contains(&b'3') });
            files.len() as u32 - 1
        });
        files[self.file as usize].was_read |= flags.contains(&b'1');
        self.out.text += "# ";
        push_code(&marker[..=close], &mut self.out.text);
        self.out.text += if flags.contains(&b'3') { " 3\n" } else { "\n" };
        self.mark(self.out.text.len());
        Some(())
    }

    fn change_macro(&mut self, written: &[u8], is_definition: bool) {
        let start = self.out.macro_text.len();
        push_code(written, &mut self.out.macro_text);
        let key = Key::of(self.out.macro_text[start..].split([' ', '(']).next().unwrap_or_default());
        if !is_definition {
            self.out.macro_text.truncate(start);
        }
        let definition = Extent { start: start as u32, end: self.out.macro_text.len() as u32 };
        let (point, file, line) = (self.out.text.len() as u32, self.file, self.line);
        self.out.macros.push(MacroChange { key, point, definition, file, line });
        self.code(b"\n");
    }
}

impl Preprocessed {
    pub fn read(mut rest: &[u8]) -> Preprocessed {
        let mut reader = Reader::default();
        reader.out.text.reserve(rest.len());
        while let Some(start) = next_directive(rest) {
            reader.code(&rest[..start]);
            let end = memchr::memchr(b'\n', &rest[start..]).map_or(rest.len(), |length| start + length);
            let directive = &rest[start..end];
            if let Some(definition) = directive.strip_prefix(b"#define ") {
                reader.is_from_clang |= definition.starts_with(b"__clang__ ");
                reader.change_macro(definition, true);
            } else if let Some(name) = directive.strip_prefix(b"#undef ") {
                reader.change_macro(name, false);
            } else if directive.strip_prefix(b"# ").and_then(|marker| reader.line_marker(marker)).is_none() {
                reader.code(directive);
                reader.code(b"\n");
            }
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        reader.code(rest);
        reader.out.macros.sort_by_key(|change| (change.key, change.point));
        reader.out
    }

    /// A file as it is written, from `line` on. Its macros stay as they are.
    pub fn of_raw(text: String, line: u32) -> Preprocessed {
        let file = File { path: PathBuf::new(), was_read: false, is_system: false, is_installed: false };
        Preprocessed { text, files: vec![file], marks: vec![Mark { offset: 0, file: 0, line }], ..Default::default() }
    }
}
