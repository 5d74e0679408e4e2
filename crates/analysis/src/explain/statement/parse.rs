//! A clause's expressions as trees, with holes for what the grammar leaves to a compiler.

use std::ops::Range;

use offsight_compile::{Purpose, Reach};
use offsight_grammar::{Expr, Lexical, Name, NameKind, Oracle, parse_expression};
use offsight_resolver::{Kind, Query};
use offsight_workspace::Context;

use super::clauses::elements;
use super::tokens::Tokens;

const MAX_NESTING: usize = 8;

pub(super) struct Parsed {
    /// Where `text` starts in the file. The tree's spans are in `text`.
    pub start: usize,
    /// The expression, with `_` in place of each hole.
    pub text: String,
    /// Lambdas, and the heads of `new`.
    pub holes: Vec<Range<usize>>,
    pub tree: Expr,
    /// It is a piece of something that could not be parsed, so its guards are unknown.
    pub is_piece: bool,
}

struct Names<'a> {
    context: &'a Context<'a>,
    text: &'a str,
}

impl Oracle for Names<'_> {
    fn kind(&mut self, name: &Name) -> NameKind {
        let text = self.text.get(name.span().range()).unwrap_or_default();
        match self.context.plan(text, &[], Purpose::Type, Reach::Preprocess).map(|planned| planned.plan) {
            Ok(plan) if plan.query == Query::Type => NameKind::Type,
            Ok(plan) if !matches!(plan.ty.kind, Kind::Function(_)) => NameKind::Value,
            _ => NameKind::Other,
        }
    }
}

/// The index after a hole that starts at `at`.
fn hole(tokens: &Tokens<'_>, at: usize, end: usize) -> Option<usize> {
    let mut rest = tokens.outermost(at..end);
    if tokens.starts_lambda(at) {
        return rest.find(|at| tokens.at(*at) == "{").map(|body| tokens.skip(body));
    } else if tokens.at(at) != "new" {
        return None;
    }
    let mut after = tokens.after_name(at + 1)?;
    while tokens.is(after, Lexical::Word) || tokens.at(after) == "*" {
        after += 1;
    }
    Some(after.min(end))
}

pub(super) fn parse(context: &Context<'_>, tokens: &Tokens<'_>, range: Range<usize>, nesting: usize) -> Vec<Parsed> {
    // Only the preprocessor knows which of its tokens count.
    if nesting > MAX_NESTING || range.clone().any(|at| tokens.is(at, Lexical::Directive)) {
        return Vec::new();
    }
    let bytes = tokens.bytes(&range);
    let (mut text, mut holes, mut at) = (tokens.text[bytes.clone()].to_string(), Vec::new(), range.start);
    while at < range.end {
        let end = hole(tokens, at, range.end).filter(|end| *end <= range.end);
        if let Some(own) = end.map(|end| tokens.bytes(&(at..end))) {
            let own = own.start - bytes.start..own.end - bytes.start;
            text.replace_range(own.clone(), &"_".repeat(own.len()));
            holes.push(own);
        }
        at = end.unwrap_or(at + 1);
    }
    if let Ok(tree) = parse_expression(&text, &mut Names { context, text: &text }) {
        return vec![Parsed { start: bytes.start, text, holes, tree, is_piece: nesting > 0 }];
    }
    let lists = tokens.outermost(range).filter(|at| matches!(tokens.at(*at), "(" | "[" | "{") && !tokens.is_block(*at));
    let pieces = lists.flat_map(|open| elements(tokens, open, 0));
    pieces.flat_map(|piece| parse(context, tokens, piece, nesting + 1)).collect()
}
