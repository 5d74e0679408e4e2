//! The tokens that pass from the lexer, through the classifier, to the parser.

use crate::{AddressSpace, Arithmetic, BinaryOp, CastKind, Cv, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Identifier(&'a str),
    /// The text of an operator's name, from `operator` on.
    OperatorName(&'a str),
    Dollar(&'a str),
    /// The literal's text; adjacent strings are one token.
    Literal(&'a str),
    /// One keyword of a built-in type, before [`crate::words`] joins them.
    TypeWord(&'a str),
    Builtin(Builtin),
    Cv(Cv),
    Cast(CastKind),
    /// Such as `@shared`, at the start of a cast.
    Space(AddressSpace),
    /// `struct`, `class`, `union` or `enum`.
    Elaborated,
    This,
    Sizeof,
    Alignof,
    Decltype,
    Op(BinaryOp),
    Assign(Option<BinaryOp>),
    Not,
    Tilde,
    Increment,
    Decrement,
    Question,
    Colon,
    Dot,
    Arrow,
    Ellipsis,
    Scope,
    /// `::` that starts a name.
    GlobalScope,
    /// `::*`.
    ScopeStar,
    OpenParen,
    CloseParen,
    OpenSquare,
    CloseSquare,
    OpenBrace,
    CloseBrace,
    OpenTemplate,
    CloseTemplate,
    /// Has no width, and stands before each type-id.
    TypeMark,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Builtin {
    Void,
    Auto,
    Arithmetic(Arithmetic),
}

#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'a> {
    pub token: Token<'a>,
    pub span: Span,
}

impl Token<'_> {
    pub const COMMA: Token<'static> = Token::Op(BinaryOp::Comma);

    pub fn is_opening(self) -> bool {
        matches!(self, Token::OpenParen | Token::OpenSquare | Token::OpenBrace | Token::OpenTemplate)
    }

    pub fn is_closing(self) -> bool {
        matches!(self, Token::CloseParen | Token::CloseSquare | Token::CloseBrace | Token::CloseTemplate)
    }

    /// Whether the token can begin an operand and cannot continue one.
    pub fn only_starts_operand(self) -> bool {
        use Token::*;
        matches!(
            self,
            Identifier(_)
                | Dollar(_)
                | Literal(_)
                | Builtin(_)
                | Cast(_)
                | This
                | Sizeof
                | Alignof
                | Decltype
                | Not
                | Tilde
        )
    }

    pub fn ends_operand(self) -> bool {
        use Token::*;
        self.is_closing()
            || matches!(self, Identifier(_) | OperatorName(_) | Dollar(_) | Literal(_) | Builtin(_) | This)
    }
}
