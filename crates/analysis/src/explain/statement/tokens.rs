//! A file's tokens as it is written, with their brackets paired.

use std::ops::Range;

use offsight_grammar::{CppToken, Lexical, cpp_tokens};

pub(super) struct Tokens<'a> {
    pub text: &'a str,
    pub all: Vec<CppToken>,
    /// For an opening bracket, the index of the closing one.
    partners: Vec<Option<usize>>,
    /// The bracket that each token is in.
    parents: Vec<Option<usize>>,
    /// For a `{`, whether it holds statements, and not an initialiser.
    is_block: Vec<bool>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Tokens<'a> {
        let all: Vec<CppToken> = cpp_tokens(text.as_bytes()).joined().collect();
        let (partners, parents, is_block) = (vec![None; all.len()], vec![None; all.len()], vec![false; all.len()]);
        let (mut tokens, mut open) = (Tokens { text, all, partners, parents, is_block }, Vec::<usize>::new());
        for index in 0..tokens.all.len() {
            tokens.parents[index] = open.last().copied();
            match (tokens.at(index), open.last().map(|start| (*start, tokens.at(*start)))) {
                ("(" | "[" | "{", _) => open.push(index),
                (";", Some((start, "{"))) => tokens.is_block[start] = true,
                (")", Some((start, "("))) | ("]", Some((start, "["))) | ("}", Some((start, "{"))) => {
                    open.pop();
                    tokens.close(start, index);
                }
                _ => {}
            }
        }
        tokens
    }

    fn close(&mut self, start: usize, end: usize) {
        (self.partners[start], self.parents[end]) = (Some(end), self.parents[start]);
        const BEFORE_BLOCK: [&str; 11] =
            [")", "}", ";", ":", "else", "do", "try", "const", "noexcept", "override", "mutable"];
        self.is_block[start] |= self.at(start) == "{" && end == start + 1 && BEFORE_BLOCK.contains(&self.before(start));
        if let Some(outer) = self.parents[start].filter(|outer| self.is_block[start] && self.at(*outer) == "{") {
            self.is_block[outer] = true;
        }
    }

    /// The token's text, which is empty past the last.
    pub fn at(&self, index: usize) -> &'a str {
        self.all.get(index).and_then(|token| self.text.get(token.range.clone())).unwrap_or_default()
    }

    pub fn before(&self, index: usize) -> &'a str {
        index.checked_sub(1).map_or("", |index| self.at(index))
    }

    pub fn is(&self, index: usize, kind: Lexical) -> bool {
        self.all.get(index).is_some_and(|token| token.kind == kind)
    }

    pub fn is_block(&self, index: usize) -> bool {
        self.is_block.get(index) == Some(&true)
    }

    /// The index after the token, or after its partner if it opens a bracket.
    pub fn skip(&self, index: usize) -> usize {
        self.partners.get(index).copied().flatten().unwrap_or(index) + 1
    }

    /// The tokens between an opening bracket and its partner.
    pub fn inside(&self, open: usize) -> Range<usize> {
        open + 1..(self.skip(open) - 1).max(open + 1)
    }

    /// The tokens of a range that are in none of its brackets.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(range.start), |index| Some(self.skip(*index))).take_while(move |at| *at < range.end)
    }

    pub fn split(&self, range: Range<usize>, separator: &str) -> Vec<Range<usize>> {
        let ends = self.outermost(range.clone()).filter(|index| self.at(*index) == separator).chain([range.end]);
        ends.scan(range.start, |start, end| Some(std::mem::replace(start, end + 1)..end)).collect()
    }

    /// The contents of the innermost block around a token, or else the whole file.
    pub fn block_around(&self, index: usize) -> Range<usize> {
        let mut outwards = std::iter::successors(self.parents[index], |parent| self.parents[*parent]);
        match outwards.find(|parent| self.is_block[*parent]) {
            Some(open) => open + 1..self.partners[open].unwrap_or(self.all.len()),
            None => 0..self.all.len(),
        }
    }

    pub fn bytes(&self, range: &Range<usize>) -> Range<usize> {
        match self.all.get(range.clone()) {
            Some([first, .., last]) => first.range.start..last.range.end,
            Some([only]) => only.range.clone(),
            _ => 0..0,
        }
    }

    /// Whether a token is the `[` that starts a lambda.
    pub fn starts_lambda(&self, index: usize) -> bool {
        let before = self.before(index);
        let follows_operand = matches!(before, ")" | "]" | "[" | ">" | "&" | "&&")
            || index > 0 && !matches!(self.all[index - 1].kind, Lexical::Symbol(_) | Lexical::Directive);
        self.at(index) == "[" && self.at(index + 1) != "[" && (!follows_operand || before == "return")
    }

    /// The index after a name such as `::std::vector<int>::size_type`.
    pub fn after_name(&self, mut index: usize) -> Option<usize> {
        index += usize::from(self.at(index) == "::");
        loop {
            self.is(index, Lexical::Word).then_some(())?;
            index = match (self.at(index), self.at(index + 1)) {
                ("decltype", "(") => self.skip(index + 1),
                (_, "<") => self.after_template(index + 1)?,
                _ => index + 1,
            };
            if self.at(index) != "::" {
                return Some(index);
            }
            index += 1;
        }
    }

    fn after_template(&self, open: usize) -> Option<usize> {
        let mut depth = 0;
        for index in self.outermost(open..self.all.len()) {
            match self.at(index) {
                "<" => depth += 1,
                ">" => depth -= 1,
                ">>" => depth -= 2,
                ";" | ")" | "]" | "}" | "=" => return None,
                _ => {}
            }
            if depth <= 0 {
                return (depth == 0).then_some(index + 1);
            }
        }
        None
    }
}
