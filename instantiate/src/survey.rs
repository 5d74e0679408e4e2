//! What the preprocessor makes of a unit: the files that it reads, its macros, and every word in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use offsight_resolver::{Lexical, cpp_tokens};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::cache::Stamp;

#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    /// The hash of the preprocessed text.
    pub digest: String,
    pub files: Vec<(PathBuf, Stamp)>,
    /// Each between two spaces.
    words: String,
    /// A line for each macro: its name, then the words of its body that may name locals or other macros.
    macros: String,
}

fn words(text: &[u8]) -> impl Iterator<Item = &str> {
    cpp_tokens(text)
        .filter(|token| token.kind == Lexical::Word)
        .filter_map(|token| str::from_utf8(&text[token.range]).ok())
}

/// The file of a line marker, `# 12 "file" 1`. Both compilers escape bytes in octal.
fn marked_file(line: &[u8]) -> Option<PathBuf> {
    let (open, close) = (line.iter().position(|byte| *byte == b'"')?, line.iter().rposition(|byte| *byte == b'"')?);
    let (mut rest, mut bytes) = (line.get(open + 1..close)?, Vec::new());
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
    Some(PathBuf::from(String::from_utf8(bytes).ok()?)).filter(|path| path.is_absolute())
}

impl Survey {
    /// Reads what `-E -dD` printed.
    pub fn read(text: &[u8]) -> Survey {
        let (mut all, mut files) = (FxHashSet::default(), BTreeSet::new());
        let mut macros = BTreeMap::<&str, BTreeSet<&str>>::new();
        for token in cpp_tokens(text) {
            let spelled = &text[token.range];
            match (token.kind, spelled.strip_prefix(b"#define ")) {
                (Lexical::Word, _) => all.extend(str::from_utf8(spelled)),
                (Lexical::Directive, Some(definition)) => {
                    let (head, body) = definition
                        .split_at(definition.iter().position(|byte| *byte == b' ').unwrap_or(definition.len()));
                    let head: Vec<&str> = words(head).collect();
                    let Some(name) = head.first() else { continue };
                    all.insert(*name);
                    macros
                        .entry(name)
                        .or_default()
                        .extend(words(body).filter(|word| !word.starts_with("__") && !head[1..].contains(word)));
                }
                (Lexical::Directive, None) if spelled.starts_with(b"# ") => files.extend(marked_file(spelled)),
                _ => {}
            }
        }
        let lines =
            macros.iter().map(|(name, body)| body.iter().fold(format!("\n{name} "), |line, word| line + word + " "));
        Survey {
            digest: crate::cache::key([text]),
            files: files
                .into_iter()
                .filter_map(|file| Some((Stamp::of(&file)?, file)))
                .map(|(stamp, file)| (file, stamp))
                .collect(),
            words: all.into_iter().fold(" ".to_string(), |text, word| text + word + " "),
            macros: lines.collect(),
        }
    }

    pub fn is_current(&self) -> bool {
        self.files.iter().all(|(file, stamp)| Stamp::of(file).as_ref() == Some(stamp))
    }

    /// If not, the unit declares no such name.
    pub fn has_word(&self, word: &str) -> bool {
        self.words.contains(&format!(" {word} "))
    }

    /// If the word is a macro, the words that it may expand to.
    pub fn expansion(&self, word: &str) -> Option<Vec<String>> {
        let body = |name: &str| {
            Some(self.macros.split_once(&format!("\n{name} "))?.1.split('\n').next()?.split_terminator(' '))
        };
        let (mut found, mut next): (Vec<&str>, _) = (body(word)?.collect(), 0);
        while let Some(word) = found.get(next).filter(|_| next < 256) {
            found.extend(body(word).into_iter().flatten().filter(|word| !found.contains(word)).collect::<Vec<_>>());
            next += 1;
        }
        Some(found.into_iter().map(String::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_leads_to_the_locals_that_it_uses() {
        let survey = Survey::read(
            b"#define PITCH (width + pad)\n#define AT(r,c) ((r) * PITCH + (c))\n#define EMPTY\nint rows;\n",
        );
        assert_eq!(survey.expansion("AT").unwrap(), ["PITCH", "pad", "width"]);
        assert_eq!((survey.expansion("EMPTY"), survey.expansion("rows")), (Some(vec![]), None));
        assert!(survey.has_word("rows") && survey.has_word("AT") && !survey.has_word("row"));
        assert_eq!(marked_file(br#"# 1 "/a b/\303\251\"x.h" 1 3"#).unwrap(), PathBuf::from("/a b/é\"x.h"));
    }
}
