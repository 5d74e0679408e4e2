//! The name of the function that is called under the cursor.

use lsp_types::Position;

use super::outline::OPERATOR_WORDS;
use super::tokens::{Branches, Kind, Tokens};
use crate::serve::text::Text;

/// With its scopes. Brackets need not match, as in a watch that is half typed.
pub fn callee(text: &Text, position: Position) -> Option<String> {
    let (tokens, offset) = (Tokens::read(text.content(), Branches::All).code, text.offset(position));
    let last = tokens.iter().position(|token| (token.start..token.start + token.text.len()).contains(&offset))?;
    let is_name = |at: usize| tokens[at].kind == Kind::Word && !OPERATOR_WORDS.contains(&tokens[at].text);
    if !is_name(last) || !matches!(tokens.get(last + 1)?.text, "(" | "<" | "<<") {
        return None;
    }
    let mut first = last;
    while first >= 2 && tokens[first - 1].text == "::" && is_name(first - 2) {
        first -= 2;
    }
    Some(tokens[first..=last].iter().map(|token| token.text).collect())
}
