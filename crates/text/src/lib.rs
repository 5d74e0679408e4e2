//! The C++ lexer, and the splitter of names. Both take any text, and never fail.

mod names;
mod tokens;

pub use names::{
    base_name, find_outside, group_length, operator_length, split_list, split_qualified, split_scope, unqualified,
};
pub use tokens::{CppToken, CppTokens, Lexical, cpp_tokens, next_token, punctuator_length, word_length};
