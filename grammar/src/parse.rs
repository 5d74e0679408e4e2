//! The entry points: from text to a tree.

use crate::classify::{self, Context};
use crate::token::Lexeme;
use crate::{Expr, ExprKind, NoScope, Oracle, Span, SyntaxError, TypeId, cpp, lexer, print};

/// Parses an expression. Text that can only be a type gives [`ExprKind::Type`].
pub fn parse_expression(text: &str, oracle: &mut dyn Oracle) -> Result<Expr, SyntaxError> {
    parse_lexemes(text, &lexer::lex(text)?, Context::Argument, oracle)
}

/// As [`parse_expression`], for what `text` became when its macros were expanded. The tree's spans are in `text`.
pub fn parse_expansion(
    text: &str,
    expansion: &str,
    origin: &dyn Fn(Span) -> Span,
    oracle: &mut dyn Oracle,
) -> Result<Expr, SyntaxError> {
    let mut lexemes = lexer::lex(expansion).map_err(|error| SyntaxError { span: origin(error.span), ..error })?;
    lexemes.iter_mut().for_each(|lexeme| lexeme.span = origin(lexeme.span));
    parse_lexemes(text, &lexemes, Context::Argument, oracle)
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
