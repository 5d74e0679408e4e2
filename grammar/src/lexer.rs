//! Gives an expression's tokens their meaning for the parser.

use offsight_text::{Lexical, next_token, punctuator_length};

use crate::token::{Lexeme, Token};
use crate::{AddressSpace, BinaryOp, CastKind, Cv, MAX_LENGTH, Span, SyntaxError, words};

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
fn skip_blanks(text: &str, mut at: usize) -> Result<usize, SyntaxError> {
    while at < text.len() {
        match next_token(&text.as_bytes()[at..]) {
            (None, length) => at += length,
            (Some(Lexical::Unclosed), _) if text[at..].starts_with("/*") => {
                return Err(SyntaxError::new("this comment is never closed", Span::new(at, at + 2)));
            }
            _ => break,
        }
    }
    Ok(at)
}

/// The token at `start` and its length. Keywords that change nothing give no token.
fn token_at(text: &str, start: usize) -> Result<(Option<Token<'_>>, usize), SyntaxError> {
    let rest = &text[start..];
    let (kind, length) = next_token(rest.as_bytes());
    let spelled = &rest[..length];
    Ok(match kind {
        Some(Lexical::Number | Lexical::Quoted) => (Some(Token::Literal(spelled)), length),
        Some(Lexical::Unclosed) => {
            return Err(SyntaxError::new("this quote is never closed", Span::new(start, text.len())));
        }
        Some(Lexical::Word) if spelled == "operator" => {
            let length = length + operator_length(&rest[length..]);
            (Some(Token::OperatorName(&rest[..length])), length)
        }
        Some(Lexical::Word) => (spelled.strip_prefix('$').map(Token::Dollar).or_else(|| word(spelled)), length),
        _ if rest.starts_with(UNNAMED_NAMESPACE) => {
            (Some(Token::Identifier(UNNAMED_NAMESPACE)), UNNAMED_NAMESPACE.len())
        }
        _ => {
            let (token, length) = punctuation(rest).ok_or_else(|| stray(rest, start))?;
            (Some(token), length)
        }
    })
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
    offsight_text::word_length(text.as_bytes())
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
        // What `NULL` expands to.
        "__null" => Token::Identifier("NULL"),
        "__builtin_offsetof" => Token::Identifier("offsetof"),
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
        "typename" | "template" | "__restrict" | "__restrict__" | "__extension__" => return None,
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
    if text.starts_with("::*") {
        return Some((Token::ScopeStar, 3));
    }
    let length = punctuator_length(text.as_bytes());
    let token = match text.get(..length)? {
        "(" => Token::OpenParen,
        ")" => Token::CloseParen,
        "[" => Token::OpenSquare,
        "]" => Token::CloseSquare,
        "{" => Token::OpenBrace,
        "}" => Token::CloseBrace,
        "." => Token::Dot,
        "->" => Token::Arrow,
        "::" => Token::Scope,
        "..." => Token::Ellipsis,
        "++" => Token::Increment,
        "--" => Token::Decrement,
        "=" => Token::Assign(None),
        "!" => Token::Not,
        "~" => Token::Tilde,
        "?" => Token::Question,
        ":" => Token::Colon,
        "+=" => Token::Assign(Some(Add)),
        "-=" => Token::Assign(Some(Sub)),
        "*=" => Token::Assign(Some(Mul)),
        "/=" => Token::Assign(Some(Div)),
        "%=" => Token::Assign(Some(Rem)),
        "&=" => Token::Assign(Some(BitAnd)),
        "|=" => Token::Assign(Some(BitOr)),
        "^=" => Token::Assign(Some(BitXor)),
        "<<=" => Token::Assign(Some(Shl)),
        ">>=" => Token::Assign(Some(Shr)),
        other => Token::Op(BinaryOp::spelled(other)?),
    };
    Some((token, length))
}
