//! Joins the keywords of a built-in type, which may come in any order, into one token.

use crate::token::{Builtin, Lexeme, Token};
use crate::{Arithmetic, Span, SyntaxError};

/// The types that one keyword names and no other keyword modifies.
fn whole_type(word: &str) -> Option<Builtin> {
    Some(Builtin::Arithmetic(match word {
        "void" => return Some(Builtin::Void),
        "auto" => return Some(Builtin::Auto),
        "bool" | "_Bool" => Arithmetic::Bool,
        "char8_t" => Arithmetic::Char8,
        "char16_t" => Arithmetic::Char16,
        "char32_t" => Arithmetic::Char32,
        "wchar_t" => Arithmetic::WideChar,
        "float" => Arithmetic::Float,
        "_Float16" => Arithmetic::Half,
        "__fp16" => Arithmetic::StoredHalf,
        "__bf16" => Arithmetic::BFloat16,
        "__float128" | "_Float128" => Arithmetic::Float128,
        "__int128_t" => Arithmetic::Int128,
        "__uint128_t" => Arithmetic::UnsignedInt128,
        _ => return None,
    }))
}

pub fn is_type_word(word: &str) -> bool {
    matches!(word, "signed" | "unsigned" | "short" | "long" | "int" | "char" | "double" | "__int128")
        || whole_type(word).is_some()
}

fn combine(words: &[&str]) -> Option<Builtin> {
    use Arithmetic::*;
    if let [word] = words
        && let Some(whole) = whole_type(word)
    {
        return Some(whole);
    }
    let count = |wanted: &str| words.iter().filter(|word| **word == wanted).count();
    let (signed, unsigned, short, long) = (count("signed"), count("unsigned"), count("short"), count("long"));
    let mut bases = words.iter().filter(|word| !matches!(**word, "signed" | "unsigned" | "short" | "long"));
    let base = bases.next().copied().unwrap_or("int");
    if bases.next().is_some() || signed + unsigned > 1 {
        return None;
    }
    let pick = |plain, other| if unsigned == 1 { other } else { plain };
    Some(Builtin::Arithmetic(match (base, short, long) {
        ("char", 0, 0) if signed == 1 => SignedChar,
        ("char", 0, 0) => pick(Char, UnsignedChar),
        ("int", 1, 0) => pick(Short, UnsignedShort),
        ("int", 0, 0) => pick(Int, UnsignedInt),
        ("int", 0, 1) => pick(Long, UnsignedLong),
        ("int", 0, 2) => pick(LongLong, UnsignedLongLong),
        ("__int128", 0, 0) => pick(Int128, UnsignedInt128),
        ("double", 0, 0) if signed + unsigned == 0 => Double,
        ("double", 0, 1) if signed + unsigned == 0 => LongDouble,
        _ => return None,
    }))
}

impl Arithmetic {
    /// The type that keywords such as `long unsigned int` name.
    pub fn from_keywords(text: &str) -> Option<Arithmetic> {
        let words: Vec<&str> = text.split_whitespace().collect();
        match combine(&words).filter(|_| !words.is_empty())? {
            Builtin::Arithmetic(arithmetic) => Some(arithmetic),
            _ => None,
        }
    }
}

/// Qualifiers between the keywords end up after the joined token.
pub fn join_type_words(lexemes: &mut Vec<Lexeme<'_>>) -> Result<(), SyntaxError> {
    let mut joined = false;
    for first in 0..lexemes.len() {
        if !matches!(lexemes[first].token, Token::TypeWord(_)) {
            continue;
        }
        let mut words = Vec::new();
        let mut span = lexemes[first].span;
        for lexeme in &mut lexemes[first..] {
            match lexeme.token {
                Token::TypeWord(word) => {
                    words.push(word);
                    span = Span { end: lexeme.span.end, ..span };
                    lexeme.token = Token::TypeMark;
                }
                Token::Cv(_) => {}
                _ => break,
            }
        }
        let builtin = combine(&words).ok_or_else(|| SyntaxError::new("these keywords do not name a type", span))?;
        lexemes[first] = Lexeme { token: Token::Builtin(builtin), span };
        joined |= words.len() > 1;
    }
    if joined {
        lexemes.retain(|lexeme| lexeme.token != Token::TypeMark);
    }
    Ok(())
}
