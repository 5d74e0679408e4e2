//! Splits text into tokens.

use crate::token::{Lexeme, Token};
use crate::{AddressSpace, BinaryOp, CastKind, Cv, MAX_LENGTH, Span, SyntaxError, literal, words};

/// How debug info spells the name of an unnamed namespace.
pub const UNNAMED_NAMESPACE: &str = "(anonymous namespace)";

pub fn lex(text: &str) -> Result<Vec<Lexeme<'_>>, SyntaxError> {
    if text.len() > MAX_LENGTH {
        return Err(SyntaxError::limit(format!("the text is longer than {MAX_LENGTH} bytes"), Span::default()));
    }
    let mut lexemes: Vec<Lexeme<'_>> = Vec::with_capacity(16);
    let mut start = skip_blanks(text, 0)?;
    while start < text.len() {
        let after_parenthesis = lexemes.last().is_some_and(|last| last.token == Token::OpenParen);
        let (token, length) = match text[start..].strip_prefix('@').filter(|_| after_parenthesis) {
            Some(rest) => address_space(&rest[..word_length(rest)], start)?,
            None => token_at(text, start)?,
        };
        let span = Span::new(start, start + length);
        match (token, lexemes.last_mut()) {
            (Some(Token::Literal(next)), Some(Lexeme { token: Token::Literal(last), span: joined }))
                if next.ends_with('"') && last.ends_with('"') =>
            {
                joined.end = span.end;
                *last = &text[joined.range()];
            }
            (Some(token), _) => lexemes.push(Lexeme { token, span }),
            (None, _) => {}
        }
        start = skip_blanks(text, start + length)?;
    }
    words::join_type_words(&mut lexemes)?;
    Ok(lexemes)
}

/// The first position from `at` that is neither white space nor a comment.
pub fn skip_blanks(text: &str, mut at: usize) -> Result<usize, SyntaxError> {
    loop {
        let rest = text[at..].trim_start();
        at = text.len() - rest.len();
        if rest.starts_with("//") {
            at += rest.find('\n').unwrap_or(rest.len());
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let unclosed = || SyntaxError::new("this comment is never closed", Span::new(at, at + 2));
            at += comment.find("*/").ok_or_else(unclosed)? + 4;
        } else {
            return Ok(at);
        }
    }
}

/// The token at `start` and its length. Keywords that change nothing give no token.
fn token_at(text: &str, start: usize) -> Result<(Option<Token<'_>>, usize), SyntaxError> {
    let rest = &text[start..];
    if let Some(length) = literal::length(rest, start)? {
        return Ok((Some(Token::Literal(&rest[..length])), length));
    }
    if let Some(name) = rest.strip_prefix('$') {
        let length = name.strip_prefix('$').map_or_else(|| word_length(name), |rest| 1 + word_length(rest));
        return Ok((Some(Token::Dollar(&name[..length])), length + 1));
    }
    match word_length(rest) {
        0 if rest.starts_with(UNNAMED_NAMESPACE) => {
            Ok((Some(Token::Identifier(UNNAMED_NAMESPACE)), UNNAMED_NAMESPACE.len()))
        }
        0 => punctuation(rest).map(|(token, length)| (Some(token), length)).ok_or_else(|| stray(rest, start)),
        length if &rest[..length] == "operator" => {
            let length = length + operator_length(&rest[length..]);
            Ok((Some(Token::OperatorName(&rest[..length])), length))
        }
        length => Ok((word(&rest[..length]), length)),
    }
}

/// `name` follows the `@` at `start`.
fn address_space(name: &str, start: usize) -> Result<(Option<Token<'static>>, usize), SyntaxError> {
    let space = AddressSpace::ALL.into_iter().find(|space| space.text()[1..] == *name).ok_or_else(|| {
        let known = AddressSpace::ALL.map(AddressSpace::text).join(", ");
        SyntaxError::new(format!("a GPU's address spaces are {known}"), Span::new(start, start + 1 + name.len()))
    })?;
    Ok((Some(Token::Space(space)), 1 + name.len()))
}

fn stray(rest: &str, start: usize) -> SyntaxError {
    let found = rest.chars().next().unwrap_or_default();
    let hint = match found {
        ';' => ": write one expression, without a semicolon",
        '‘' | '’' | '“' | '”' => ": use straight quotes",
        '−' | '–' | '—' => ": use `-`",
        _ => "",
    };
    let message = format!("`{}` cannot be part of an expression{hint}", found.escape_debug());
    SyntaxError::new(message, Span::new(start, start + found.len_utf8()))
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !(c.is_alphanumeric() || c == '_')).unwrap_or(text.len())
}

/// The length of what follows `operator` in an operator's name.
fn operator_length(text: &str) -> usize {
    let rest = text.trim_start();
    let length = if rest.starts_with("()") || rest.starts_with("[]") {
        2
    } else if word_length(rest) > 0 {
        // A conversion function: its type runs up to the parameter list.
        rest[..rest.find('(').unwrap_or(rest.len())].trim_end().len()
    } else {
        punctuation(rest).map_or(0, |(_, length)| length)
    };
    text.len() - rest.len() + length
}

/// The name under which debug info lists an operator, such as `operator+` or `operator bool`.
pub fn operator_name(text: &str) -> String {
    let symbol = text["operator".len()..].trim();
    if word_length(symbol) > 0 { format!("operator {symbol}") } else { format!("operator{symbol}") }
}

fn word(word: &str) -> Option<Token<'_>> {
    use BinaryOp::*;
    Some(match word {
        "true" | "false" | "nullptr" => Token::Literal(word),
        "this" => Token::This,
        "sizeof" => Token::Sizeof,
        "alignof" | "__alignof__" | "_Alignof" => Token::Alignof,
        "decltype" => Token::Decltype,
        "static_cast" => Token::Cast(CastKind::Static),
        "dynamic_cast" => Token::Cast(CastKind::Dynamic),
        "const_cast" => Token::Cast(CastKind::Const),
        "reinterpret_cast" => Token::Cast(CastKind::Reinterpret),
        "const" => Token::Cv(Cv::CONST),
        "volatile" => Token::Cv(Cv::VOLATILE),
        "struct" | "class" | "union" | "enum" => Token::Elaborated,
        "typename" | "template" | "__restrict" | "__restrict__" => return None,
        "and" => Token::Op(And),
        "or" => Token::Op(Or),
        "not" => Token::Not,
        "compl" => Token::Tilde,
        "bitand" => Token::Op(BitAnd),
        "bitor" => Token::Op(BitOr),
        "xor" => Token::Op(BitXor),
        "not_eq" => Token::Op(Ne),
        "and_eq" => Token::Assign(Some(BitAnd)),
        "or_eq" => Token::Assign(Some(BitOr)),
        "xor_eq" => Token::Assign(Some(BitXor)),
        _ if words::is_type_word(word) => Token::TypeWord(word),
        _ => Token::Identifier(word),
    })
}

fn punctuation(text: &str) -> Option<(Token<'static>, usize)> {
    use BinaryOp::*;
    let compound = |op, length: usize| match text.as_bytes().get(length) {
        Some(b'=') => (Token::Assign(Some(op)), length + 1),
        _ => (Token::Op(op), length),
    };
    Some(match text.as_bytes() {
        [b'<', b'=', b'>', ..] => (Token::Op(Spaceship), 3),
        [b'-', b'>', b'*', ..] => (Token::Op(ArrowStar), 3),
        [b'.', b'.', b'.', ..] => (Token::Ellipsis, 3),
        [b':', b':', b'*', ..] => (Token::ScopeStar, 3),
        [b':', b':', ..] => (Token::Scope, 2),
        [b'-', b'>', ..] => (Token::Arrow, 2),
        [b'.', b'*', ..] => (Token::Op(DotStar), 2),
        [b'+', b'+', ..] => (Token::Increment, 2),
        [b'-', b'-', ..] => (Token::Decrement, 2),
        [b'<', b'<', ..] => compound(Shl, 2),
        [b'>', b'>', ..] => compound(Shr, 2),
        [b'<', b'=', ..] => (Token::Op(Le), 2),
        [b'>', b'=', ..] => (Token::Op(Ge), 2),
        [b'=', b'=', ..] => (Token::Op(Eq), 2),
        [b'!', b'=', ..] => (Token::Op(Ne), 2),
        [b'&', b'&', ..] => (Token::Op(And), 2),
        [b'|', b'|', ..] => (Token::Op(Or), 2),
        [b'+', ..] => compound(Add, 1),
        [b'-', ..] => compound(Sub, 1),
        [b'*', ..] => compound(Mul, 1),
        [b'/', ..] => compound(Div, 1),
        [b'%', ..] => compound(Rem, 1),
        [b'&', ..] => compound(BitAnd, 1),
        [b'|', ..] => compound(BitOr, 1),
        [b'^', ..] => compound(BitXor, 1),
        [b'<', ..] => (Token::Op(Lt), 1),
        [b'>', ..] => (Token::Op(Gt), 1),
        [b'@', ..] => (Token::Op(Repeat), 1),
        [b',', ..] => (Token::COMMA, 1),
        [b'=', ..] => (Token::Assign(None), 1),
        [b'!', ..] => (Token::Not, 1),
        [b'~', ..] => (Token::Tilde, 1),
        [b'?', ..] => (Token::Question, 1),
        [b':', ..] => (Token::Colon, 1),
        [b'.', ..] => (Token::Dot, 1),
        [b'(', ..] => (Token::OpenParen, 1),
        [b')', ..] => (Token::CloseParen, 1),
        [b'[', ..] => (Token::OpenSquare, 1),
        [b']', ..] => (Token::CloseSquare, 1),
        [b'{', ..] => (Token::OpenBrace, 1),
        [b'}', ..] => (Token::CloseBrace, 1),
        _ => return None,
    })
}
