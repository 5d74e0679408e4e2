//! The expression that ends in a name.

use std::ops::RangeInclusive;

use super::WrittenFile;
use crate::parse::tokens::Class;

/// How many tokens a chain may have.
const REACH: usize = 512;
/// After these a name is no variable.
const INTRODUCERS: [&str; 9] =
    ["struct", "class", "union", "enum", "typename", "namespace", "using", "goto", "operator"];

/// A variable with the members and subscripts that lead to a name, such as `rows[i].first`.
pub struct Chain {
    pub tokens: RangeInclusive<usize>,
    /// Those of its names that are looked up in the scope: `rows` and `i`.
    pub roots: Vec<usize>,
}

impl WrittenFile<'_> {
    /// The opening bracket around a token, or a closing bracket's partner, if it is near.
    fn opening(&self, index: usize) -> Option<usize> {
        (0..index).rev().take(REACH).find(|at| self.tokens.after(*at) > index)
    }

    /// There is none for what is called, is a type, a label or a designator, or hangs on a call's result.
    pub fn chain(&self, last: usize) -> Option<Chain> {
        let (previous, next) = (self.before(last), self.text(last + 1));
        let is_label = next == ":" && matches!(previous, ";" | "{" | "}" | ":");
        let is_offset = self.opening(last).is_some_and(|open| self.before(open).ends_with("offsetof"));
        if !self.is_name(last) || matches!(next, "::" | "(" | "{") || is_label || is_offset {
            return None;
        }
        let mut first = last;
        while matches!(self.before(first), "." | "->" | "::") && last - first < REACH {
            let mut object = first.wrapping_sub(2);
            while self.text(object) == "]" && self.before(first) != "::" {
                object = self.opening(object)?.wrapping_sub(1);
            }
            if self.is_name(object) {
                first = object;
            } else if self.before(first) == "::" && !matches!(self.text(object), ">" | ")") {
                first -= 1;
                break;
            } else {
                return None;
            }
        }
        let is_plain = |at: usize| {
            self.tokens.class(at) == Class::Literal
                || self.is_name(at)
                || matches!(self.text(at), "." | "->" | "::" | "[" | "]" | "+" | "-" | "*" | "/" | "%")
        };
        let is_whole = self.text(first) == "::" || self.is_unqualified(first);
        let roots = (first..=last).filter(|at| self.is_unqualified(*at)).collect();
        (is_whole && !INTRODUCERS.contains(&self.before(first)) && (first..=last).all(is_plain))
            .then_some(Chain { tokens: first..=last, roots })
    }
}

/// The name of the function that is called at an offset, with its scopes. Brackets need not match.
pub fn callee_at(text: &str, offset: usize) -> Option<String> {
    let tokens = super::Code::read(text, super::Branches::All).tokens;
    let last = tokens.iter().position(|token| token.range.contains(&offset))?;
    let word = |at: usize| tokens.get(at).map_or("", |token| &text[token.range.clone()]);
    let is_name = |at: usize| {
        tokens[at].kind == offsight_grammar::Lexical::Word
            && crate::parse::tokens::class_of(word(at)) == Class::Identifier
    };
    if !is_name(last) || !matches!(word(last + 1), "(" | "<" | "<<") {
        return None;
    }
    let mut first = last;
    while first >= 2 && word(first - 1) == "::" && is_name(first - 2) {
        first -= 2;
    }
    Some((first..=last).map(word).collect())
}
