//! Function heads such as `at<T>(const T &key, fallback = 0)`, in which a parameter's type is optional.

use crate::classify::{self, Context};
use crate::parse::{parse_lexemes, type_of_lexemes};
use crate::token::{Lexeme, Token};
use crate::{Expr, ExprKind, Name, NoScope, Span, SyntaxError, TypeId, lexer};

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    /// Template arguments on the last segment are the function's template parameters.
    pub name: Name,
    pub params: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub ty: Option<TypeId>,
    pub default: Option<Expr>,
    /// Written `name...`: takes all remaining arguments.
    pub is_pack: bool,
}

pub fn parse_signature(text: &str) -> Result<Signature, SyntaxError> {
    let lexemes = lexer::lex(text)?;
    let marked = classify::classify(&lexemes, Context::Value, &mut NoScope)?;
    let whole = Span::new(0, text.len());
    let open = marked.last().filter(|last| last.token == Token::CloseParen).map(|last| last.partner);
    let open = open
        .filter(|open| *open < marked.len())
        .ok_or_else(|| SyntaxError::new("expected a name and `(parameters)`", whole))?;
    let between = |start: u32, end: u32| {
        let first = lexemes.partition_point(|lexeme| lexeme.span.start < start);
        &lexemes[first..lexemes.partition_point(|lexeme| lexeme.span.start < end).max(first)]
    };

    let ExprKind::Name(name) =
        parse_lexemes(text, between(0, marked[open].span.start), Context::Value, &mut NoScope)?.kind
    else {
        return Err(SyntaxError::new("expected a function's name", whole));
    };
    let mut params = Vec::new();
    let (mut start, mut at) = (marked[open].span.end, open + 1);
    while let Some(next) = marked.get(at) {
        let last = at + 1 == marked.len();
        if next.token == Token::COMMA || last && at > open + 1 {
            params.push(parameter(text, between(start, next.span.start), next.span)?);
            start = next.span.end;
        }
        at = if next.token.is_opening() { next.partner } else { at } + 1;
    }
    Ok(Signature { name, params })
}

fn parameter(text: &str, lexemes: &[Lexeme<'_>], after: Span) -> Result<Parameter, SyntaxError> {
    let (mut head, default) = match lexemes.iter().position(|lexeme| lexeme.token == Token::Assign(None)) {
        Some(at) => (&lexemes[..at], Some(parse_lexemes(text, &lexemes[at + 1..], Context::Value, &mut NoScope)?)),
        None => (lexemes, None),
    };
    let is_pack = head.last().is_some_and(|last| last.token == Token::Ellipsis);
    head = &head[..head.len() - usize::from(is_pack)];
    let [ty @ .., Lexeme { token: Token::Identifier(name), .. }] = head else {
        return Err(SyntaxError::new("each parameter needs a name", after));
    };
    let ty = if ty.is_empty() { None } else { Some(type_of_lexemes(text, ty, &mut NoScope)?) };
    Ok(Parameter { name: name.to_string(), ty, default, is_pack })
}
