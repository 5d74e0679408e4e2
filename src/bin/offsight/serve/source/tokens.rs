//! The tokens of a C++ file that has not been preprocessed. Any text has some.

use std::collections::HashSet;

/// Those that must not be taken for their parts. `>>` is two tokens, as it may close two lists.
const OPERATORS: [&str; 17] =
    ["->*", "...", "::", "->", ".*", "++", "--", "<<", "<=", "==", "!=", "+=", "-=", "*=", "/=", "&=", "|="];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Literal,
    Punctuation,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

/// Which branches of `#if` to read. `#if 0` is never read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branches {
    All,
    First,
}

#[derive(Default)]
pub struct Tokens<'a> {
    pub code: Vec<Token<'a>>,
    /// Names whose meaning a directive changes: macros, and OpenMP's private variables.
    pub redefined: HashSet<&'a str>,
}

struct Conditional {
    is_skipped: bool,
    was_taken: bool,
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii() && !c.is_whitespace() && c != '\u{feff}'
}

/// The length up to an end of line that no backslash continues, or through the first `quote` that none escapes.
fn length_until(text: &str, quote: Option<char>) -> usize {
    let mut chars = text.char_indices().skip(1).peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' if matches!(chars.next(), Some((_, '\r'))) => drop(chars.next_if(|(_, c)| *c == '\n')),
            '\r' | '\n' => return at,
            _ if Some(c) == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}

/// `text` starts at the quote of `R"tag(`.
fn raw_string_length(text: &str) -> Option<usize> {
    let open = text.bytes().take(18).position(|byte| byte == b'(')?;
    let end = format!("){}\"", &text[1..open]);
    Some(text[open..].find(&end).map_or(text.len(), |at| open + at + end.len()))
}

/// The length of what `text` starts with, and its kind unless it is white space or a comment.
fn next(text: &str, first: char) -> (usize, Option<Kind>) {
    let run = |is_part: fn(char) -> bool| text.find(|c| !is_part(c)).unwrap_or(text.len());
    match first {
        '/' if text.starts_with("//") => (length_until(text, None), None),
        '/' if text.starts_with("/*") => (text[2..].find("*/").map_or(text.len(), |end| end + 4), None),
        '\\' if text.starts_with("\\\r\n") => (3, None),
        '\\' if text.starts_with("\\\n") => (2, None),
        '"' | '\'' => (length_until(text, Some(first)), Some(Kind::Literal)),
        '0'..='9' => (run(|c| is_word_part(c) || c == '.' || c == '\''), Some(Kind::Literal)),
        _ if is_word_part(first) => {
            let (word, rest) = text.split_at(run(is_word_part));
            let literal = match word {
                "R" | "LR" | "uR" | "UR" | "u8R" if rest.starts_with('"') => raw_string_length(rest),
                "L" | "u" | "U" | "u8" if rest.starts_with(['"', '\'']) => {
                    Some(length_until(rest, rest.chars().next()))
                }
                _ => None,
            };
            (word.len() + literal.unwrap_or(0), Some(if literal.is_some() { Kind::Literal } else { Kind::Word }))
        }
        _ if first.is_ascii_punctuation() => {
            let operator = OPERATORS.iter().find(|operator| text.starts_with(**operator));
            (operator.map_or(1, |operator| operator.len()), Some(Kind::Punctuation))
        }
        _ => (first.len_utf8(), None),
    }
}

impl<'a> Tokens<'a> {
    pub fn read(text: &'a str, branches: Branches) -> Tokens<'a> {
        let (mut tokens, mut conditionals) = (Tokens::default(), Vec::new());
        let (mut start, mut is_line_start, mut is_skipped) = (0, true, false);
        let mut directive: Option<Vec<&str>> = None;
        while let Some(first) = text[start..].chars().next() {
            let (length, kind) = next(&text[start..], first);
            let piece = &text[start..start + length];
            match (kind, &mut directive) {
                (None, _) if matches!(first, '\r' | '\n') => {
                    if let Some(words) = directive.take() {
                        tokens.obey(&words, &mut conditionals, branches);
                        is_skipped = conditionals.iter().any(|conditional| conditional.is_skipped);
                    }
                    is_line_start = true;
                }
                (None, _) => {}
                (Some(_), Some(words)) => words.push(piece),
                (Some(_), None) if is_line_start && piece == "#" => directive = Some(Vec::new()),
                (Some(kind), None) if !is_skipped => tokens.code.push(Token { kind, text: piece, start }),
                (Some(_), None) => {}
            }
            is_line_start &= kind.is_none();
            start += length;
        }
        tokens
    }

    fn obey(&mut self, words: &[&'a str], conditionals: &mut Vec<Conditional>, branches: Branches) {
        const MAX_NESTING: usize = 256;
        let is_nested_too_deep = conditionals.len() == MAX_NESTING;
        match (words, conditionals.last_mut()) {
            (["if" | "ifdef" | "ifndef", condition @ ..], _) if !is_nested_too_deep => {
                conditionals.push(Conditional { is_skipped: condition == ["0"], was_taken: condition != ["0"] });
            }
            (["else" | "elif" | "elifdef" | "elifndef", ..], Some(open)) => {
                *open = Conditional { is_skipped: open.was_taken && branches == Branches::First, was_taken: true };
            }
            (["endif", ..], _) => drop(conditionals.pop()),
            (["define", name, ..], _) => drop(self.redefined.insert(name)),
            (["pragma", "omp" | "acc", clauses @ ..], _) => {
                let copies = |word: &&str| word.ends_with("private") || matches!(*word, "reduction" | "linear");
                let lists = clauses.split(|word| *word == ")");
                self.redefined.extend(lists.flat_map(|clause| clause.iter().copied().skip_while(|word| !copies(word))));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str, branches: Branches) -> Vec<&str> {
        let tokens = Tokens::read(text, branches).code.into_iter();
        tokens.filter(|token| token.kind == Kind::Word).map(|token| token.text).collect()
    }

    #[test]
    fn comments_literals_and_directives_hold_no_words() {
        let text = "a /* x */ \"x\\\"x\" b R\"t(x)\"x)t\" 1'000ul c // x \\\r\n x\r\n  # define x \\\n x\nL'x' größe";
        assert_eq!(words(text, Branches::All), ["a", "b", "c", "größe"]);
    }

    #[test]
    fn conditionals_can_be_read_by_their_first_branch() {
        let text = "#if 0\nx\n#elif A\na\n#else\nb\n#endif\nc";
        assert_eq!(words(text, Branches::All), ["a", "b", "c"]);
        assert_eq!(words(text, Branches::First), ["a", "c"]);
    }
}
