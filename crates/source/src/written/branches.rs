//! Chooses the branches of `#if` in a file that has not been preprocessed.

use offsight_grammar::{CppToken, Lexical, cpp_tokens};
use rustc_hash::FxHashSet;

/// Which branches to read. `#if 0` is never read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Branches {
    All,
    First,
}

#[derive(Default)]
pub(super) struct Code<'a> {
    pub tokens: Vec<CppToken>,
    /// Names whose meaning a directive changes: macros, and OpenMP's private variables.
    pub redefined: FxHashSet<&'a str>,
}

struct Conditional {
    is_in_skipped: bool,
    was_taken: bool,
}

impl<'a> Code<'a> {
    pub fn read(text: &'a str, branches: Branches) -> Code<'a> {
        let (mut code, mut open, mut is_skipped) = (Code::default(), Vec::<Conditional>::new(), false);
        for token in cpp_tokens(text.as_bytes()).joined() {
            if token.kind != Lexical::Directive {
                if !is_skipped {
                    code.tokens.push(token);
                }
                continue;
            }
            let line = &text[token.range][1..];
            let words: Vec<&str> = cpp_tokens(line.as_bytes()).without_directives().map(|it| &line[it.range]).collect();
            match words[..] {
                ["if" | "ifdef" | "ifndef", ref condition @ ..] => {
                    open.push(Conditional { is_in_skipped: is_skipped, was_taken: condition != ["0"] });
                    is_skipped |= condition == ["0"];
                }
                ["else" | "elif" | "elifdef" | "elifndef", ..] if let Some(own) = open.last_mut() => {
                    is_skipped = own.is_in_skipped || own.was_taken && branches == Branches::First;
                    own.was_taken = true;
                }
                ["endif", ..] => is_skipped = open.pop().is_some_and(|own| own.is_in_skipped),
                ["define", name, ..] => _ = code.redefined.insert(name),
                ["pragma", "omp" | "acc", ref clauses @ ..] => {
                    let copies = |word: &&str| word.ends_with("private") || matches!(*word, "reduction" | "linear");
                    for clause in clauses.split(|word| *word == ")") {
                        code.redefined.extend(clause.iter().copied().skip_while(|word| !copies(word)));
                    }
                }
                _ => {}
            }
        }
        code
    }
}
