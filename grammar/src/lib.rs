//! C++ expressions and type names, from text to a syntax tree with spans.
//!
//! Text goes through three stages: the lexer, a classifier that settles what C++ leaves ambiguous,
//! and an LALR(1) parser. The crate knows no program: it asks an [`Oracle`] about names.

mod actions;
mod ast;
mod classify;
mod error;
mod lexer;
mod literal;
mod parse;
mod print;
mod signature;
mod token;
mod words;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unused_qualifications)]
    cpp
);

pub use ast::{AddressSpace, Arithmetic, BinaryOp, CastKind, Cv, Expr, ExprKind, Name, Segment, Span, TypeId, UnaryOp};
pub use classify::{NameKind, NoScope, Oracle};
pub use error::{MAX_DEPTH, MAX_LENGTH, MAX_NESTING, SyntaxError};
pub use lexer::UNNAMED_NAMESPACE;
pub use literal::{Encoding, FloatSuffix, IntegerSuffix, Literal};
pub use offsight_text::{CppToken, CppTokens, Lexical, cpp_tokens, punctuator_length, split_qualified, unqualified};
pub use parse::{normalise_name, parse_expansion, parse_expression, parse_type};
pub use signature::{Parameter, Signature, parse_signature};
