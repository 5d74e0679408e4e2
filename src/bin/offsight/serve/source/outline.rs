//! The brackets and functions of a C++ file, as far as they can be told without knowing its types.

use std::collections::HashSet;

use super::tokens::{Branches, Kind, Token, Tokens};

/// How many tokens or groups a search for the other end of a construct may pass.
pub const REACH: usize = 512;
const MAX_NESTING: usize = 256;
/// The words after which an operand follows, and not a name that is declared.
pub const OPERATOR_WORDS: [&str; 19] = [
    "return",
    "else",
    "do",
    "case",
    "throw",
    "new",
    "delete",
    "sizeof",
    "goto",
    "co_return",
    "co_await",
    "co_yield",
    "and",
    "or",
    "not",
    "xor",
    "bitand",
    "bitor",
    "compl",
];

/// A function or a lambda. Its fields are indices of tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// The start of its declaration. A lambda's starts with the `]` of its captures, which are outside it.
    pub start: usize,
    pub open: usize,
    pub close: usize,
    pub is_lambda: bool,
}

/// What a pair of braces holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Braces {
    /// A namespace's or a class's.
    Members,
    /// An enum's or a union's, which may be names of the scope around it.
    OpenMembers,
    /// Statements, or an initialiser.
    Code,
}

pub struct Outline<'a> {
    pub tokens: Vec<Token<'a>>,
    pub redefined: HashSet<&'a str>,
    /// For a bracket its partner, and for any other token itself.
    pub partners: Vec<usize>,
    /// The innermost opening bracket around each token.
    pub parents: Vec<Option<usize>>,
    /// For each `{`.
    pub braces: Vec<Option<Braces>>,
    /// In the order of their starts.
    pub functions: Vec<Function>,
}

/// What has been seen of a declaration or a statement.
#[derive(Default)]
struct Heading {
    start: usize,
    angles: usize,
    is_namespace: bool,
    /// What `class`, `struct`, `enum` or `union` announces, unless a function's signature follows.
    keyword: Option<Braces>,
    has_parameters: bool,
    has_initialisers: bool,
}

impl<'a> Outline<'a> {
    /// There is none if the brackets do not match.
    pub fn new(text: &'a str) -> Option<Outline<'a>> {
        let mut outline = [Branches::All, Branches::First].into_iter().find_map(|way| Outline::pair(text, way))?;
        outline.find_lambdas();
        outline.find_functions(0, outline.tokens.len(), true);
        outline.functions.sort_by_key(|function| function.start);
        Some(outline)
    }

    fn pair(text: &'a str, branches: Branches) -> Option<Outline<'a>> {
        let Tokens { code: tokens, redefined } = Tokens::read(text, branches);
        let (mut partners, mut parents) = ((0..tokens.len()).collect::<Vec<_>>(), Vec::new());
        let mut open: Vec<usize> = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if matches!(token.text, ")" | "]" | "}") {
                let is_pair =
                    |at: &usize| matches!((tokens[*at].text, token.text), ("(", ")") | ("[", "]") | ("{", "}"));
                let partner = open.pop().filter(is_pair)?;
                partners.swap(partner, index);
            }
            parents.push(open.last().copied());
            if matches!(token.text, "(" | "[" | "{") {
                open.push(index);
            }
            if open.len() > MAX_NESTING {
                return None;
            }
        }
        let braces = vec![None; tokens.len()];
        open.is_empty().then_some(Outline { tokens, redefined, partners, parents, braces, functions: Vec::new() })
    }

    /// Empty outside the file, so that an index may wrap.
    pub fn text(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    pub fn before(&self, index: usize) -> &'a str {
        self.text(index.wrapping_sub(1))
    }

    pub fn is_name(&self, index: usize) -> bool {
        self.tokens.get(index).is_some_and(|token| token.kind == Kind::Word && !OPERATOR_WORDS.contains(&token.text))
    }

    /// The token after this one, or after the group that this one opens.
    pub fn after(&self, index: usize) -> usize {
        self.partners.get(index).map_or(index, |partner| index.max(*partner)) + 1
    }

    /// The tokens from this one to the closing bracket around it, with each group's opening bracket standing for it.
    pub fn siblings(&self, first: usize) -> impl Iterator<Item = usize> {
        let all = std::iter::successors(Some(first), |index| Some(self.after(*index)));
        all.take_while(|index| !matches!(self.text(*index), "" | ")" | "]" | "}"))
    }

    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.parents[index], |parent| self.parents[*parent])
    }

    /// The innermost function around a token. The members of a local class are not in the function around that.
    pub fn function_at(&self, index: usize) -> Option<Function> {
        let begun = &self.functions[..self.functions.partition_point(|function| function.start <= index)];
        let function = begun.iter().rfind(|function| index <= function.close)?;
        let mut inner = self.ancestors(index).take_while(|open| *open > function.start);
        inner.all(|open| self.braces[open].is_none_or(|braces| braces == Braces::Code)).then_some(*function)
    }

    /// The `{` of the lambda whose captures this token opens.
    pub fn lambda_body(&self, index: usize) -> Option<usize> {
        let follows_operand = self.is_name(index.wrapping_sub(1)) || self.before(index) == "]";
        let is_attribute = self.text(index + 1) == "[" || self.before(index) == "[";
        if self.text(index) != "[" || follows_operand || is_attribute {
            return None;
        }
        let mut angles = 0;
        for next in self.siblings(self.after(index)).take(REACH) {
            match self.text(next) {
                "{" => return Some(next),
                "<" => angles += 1,
                ">" => angles -= 1,
                "," | "=" | ":" if angles > 0 => {}
                "," | "=" | ":" | ";" => return None,
                _ => {}
            }
        }
        None
    }

    /// The `{` of a lambda whose captures are in a macro, as in `for_each(n, KOKKOS_LAMBDA(int i) { … })`.
    fn macro_lambda_body(&self, index: usize) -> Option<usize> {
        let is_argument = self.parents[index].is_some_and(|open| self.text(open) == "(");
        let is_operand =
            matches!(self.before(index), "=" | "return") || is_argument && matches!(self.before(index), "(" | ",");
        let next = self.after(index + 1);
        let open = next + usize::from(self.text(next) == "mutable");
        (is_operand && self.is_name(index) && self.text(index + 1) == "(" && self.text(open) == "{").then_some(open)
    }

    fn find_lambdas(&mut self) {
        for index in 0..self.tokens.len() {
            let body = self.lambda_body(index).or_else(|| self.macro_lambda_body(index));
            if let Some(open) = body.filter(|open| self.braces[*open].is_none()) {
                self.braces[open] = Some(Braces::Code);
                let (start, close) = (self.partners[index], self.partners[open]);
                self.functions.push(Function { start, open, close, is_lambda: true });
            }
        }
    }

    fn find_functions(&mut self, first: usize, end: usize, holds_members: bool) {
        let (mut index, mut heading) = (first, Heading { start: first, ..Heading::default() });
        while index < end {
            let (next, mut inner) = (self.after(index), Braces::Code);
            let mut is_over = false;
            match self.text(index) {
                ";" => is_over = true,
                "<" if self.before(index) == "template" || heading.angles > 0 => heading.angles += 1,
                ">" if heading.angles > 0 => heading.angles -= 1,
                _ if heading.angles > 0 => {}
                "namespace" => heading.is_namespace = true,
                "class" | "struct" => heading.keyword = heading.keyword.or(Some(Braces::Members)),
                "enum" | "union" => heading.keyword = heading.keyword.or(Some(Braces::OpenMembers)),
                "\"C\"" | "\"C++\"" if self.text(next) == "{" => heading.is_namespace = true,
                "(" => heading.has_parameters = true,
                ":" if matches!(self.before(index), "public" | "protected" | "private") => is_over = true,
                ":" => heading.has_initialisers = heading.has_parameters,
                "{" if self.braces[index].is_none() => {
                    let last = self.before(index);
                    let ends_signature = matches!(last, ")" | "const" | "noexcept" | "override" | "=");
                    let is_initialiser = heading.has_initialisers && !matches!(last, ")" | "}" | "...");
                    let keyword = heading.keyword.filter(|_| !ends_signature);
                    inner = if heading.is_namespace { Braces::Members } else { keyword.unwrap_or(Braces::Code) };
                    self.braces[index] = Some(inner);
                    is_over = inner != Braces::Code || !is_initialiser;
                    if holds_members && inner == Braces::Code && heading.has_parameters && !is_initialiser {
                        let (start, close) = (heading.start, next - 1);
                        self.functions.push(Function { start, open: index, close, is_lambda: false });
                    }
                }
                _ => {}
            }
            if next > index + 1 {
                self.find_functions(index + 1, next - 1, inner != Braces::Code);
            }
            if is_over {
                heading = Heading { start: next, ..Heading::default() };
            }
            index = next;
        }
    }

    /// The last token of the statement that starts at `first`.
    pub fn statement_end(&self, first: usize) -> usize {
        let (mut index, mut open_ifs) = (first, 0);
        loop {
            let end = match self.text(index) {
                word @ ("if" | "for" | "while" | "switch" | "catch") => {
                    open_ifs += usize::from(word == "if");
                    index = self.after(index + if self.text(index + 1) == "constexpr" { 2 } else { 1 });
                    continue;
                }
                "[" if self.text(index + 1) == "[" => {
                    index = self.after(index);
                    continue;
                }
                "try" => {
                    index += 1;
                    continue;
                }
                "{" => self.partners[index],
                _ => self.declaration_end(index),
            };
            match self.text(end + 1) {
                "else" if open_ifs > 0 => (index, open_ifs) = (end + 2, open_ifs - 1),
                "catch" if self.text(first) != "catch" => index = end + 1,
                _ => return end,
            }
        }
    }

    /// The next `;` among a token's siblings, or else the last token before their closing bracket.
    pub fn declaration_end(&self, first: usize) -> usize {
        let mut last = first.saturating_sub(1);
        for index in self.siblings(first) {
            last = self.after(index) - 1;
            if self.text(index) == ";" {
                break;
            }
        }
        last
    }
}
