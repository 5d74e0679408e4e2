//! The entry points, and the helpers that the grammar's actions call.

use crate::classify::{self, Context};
use crate::token::Lexeme;
use crate::{
    BinaryOp, Cv, Expr, ExprKind, MAX_DEPTH, MAX_NESTING, Name, NoScope, Oracle, Span, SyntaxError, TypeId, cpp, lexer,
    print,
};

/// Parses an expression. Text that can only be a type gives [`ExprKind::Type`].
pub fn parse_expression(text: &str, oracle: &mut dyn Oracle) -> Result<Expr, SyntaxError> {
    parse_lexemes(text, &lexer::lex(text)?, Context::Argument, oracle)
}

pub fn parse_type(text: &str, oracle: &mut dyn Oracle) -> Result<TypeId, SyntaxError> {
    type_of_lexemes(text, &lexer::lex(text)?, oracle)
}

/// Spells a name from debug info the same way whichever compiler wrote it:
/// `Ring<short int, 4UL>` becomes `Ring<short, 4>`. Text that does not parse stays as it is.
pub fn normalise_name(text: &str) -> String {
    match text.contains('<').then(|| parse_expression(text, &mut NoScope)) {
        Some(Ok(parsed)) => print::normalised(&parsed),
        _ => text.to_string(),
    }
}

pub(crate) fn parse_lexemes(
    text: &str,
    lexemes: &[Lexeme<'_>],
    context: Context,
    oracle: &mut dyn Oracle,
) -> Result<Expr, SyntaxError> {
    let marked = classify::classify(lexemes, context, oracle)?;
    let parsed = cpp::QueryParser::new().parse(classify::stream(&marked));
    parsed.map(|expr| *expr).map_err(|error| SyntaxError::from_parser(error, text))
}

pub(crate) fn type_of_lexemes(
    text: &str,
    lexemes: &[Lexeme<'_>],
    oracle: &mut dyn Oracle,
) -> Result<TypeId, SyntaxError> {
    let parsed = parse_lexemes(text, lexemes, Context::Type, oracle)?;
    match parsed.kind {
        ExprKind::Type(ty) => Ok(*ty),
        _ => Err(SyntaxError::new("expected a type", parsed.span)),
    }
}

pub(crate) fn node(kind: ExprKind, start: usize, end: usize) -> Result<Box<Expr>, SyntaxError> {
    let expr = Expr::new(kind, Span::new(start, end));
    if expr.depth() > MAX_DEPTH {
        return Err(SyntaxError::too_deep(MAX_DEPTH as usize, expr.span));
    }
    Ok(Box::new(expr))
}

pub(crate) fn binary(op: BinaryOp, left: Box<Expr>, right: Box<Expr>) -> Result<Box<Expr>, SyntaxError> {
    let (start, end) = (left.span.range().start, right.span.range().end);
    node(ExprKind::Binary(op, left, right), start, end)
}

pub(crate) enum Declarator {
    Pointer(Cv),
    Reference,
    RvalueReference,
    MemberPointer(Name, Cv),
    Array(Option<Box<Expr>>),
    #[allow(clippy::vec_box)]
    Function(Vec<Box<TypeId>>, bool, Cv),
}

/// Applies declarators, given outermost first, to a type.
pub(crate) fn declare(base: TypeId, declarators: Vec<Declarator>, span: Span) -> Result<Box<TypeId>, SyntaxError> {
    if base.depth() as usize + declarators.len() > MAX_NESTING * 2 {
        return Err(SyntaxError::too_deep(MAX_NESTING, span));
    }
    Ok(declarators.into_iter().rfold(Box::new(base), |inner, declarator| {
        Box::new(match declarator {
            Declarator::Pointer(cv) => TypeId::Pointer(inner).qualified(cv),
            Declarator::Reference => TypeId::Reference(inner),
            Declarator::RvalueReference => TypeId::RvalueReference(inner),
            Declarator::MemberPointer(class, cv) => TypeId::MemberPointer(class, inner).qualified(cv),
            Declarator::Array(bound) => TypeId::Array(inner, bound),
            Declarator::Function(params, variadic, cv) => {
                let params = params.into_iter().map(|param| *param).filter(|param| *param != TypeId::Void).collect();
                TypeId::Function { result: inner, params, variadic, cv }
            }
        })
    }))
}
