//! The name of the function that is called under the cursor.

use lsp_types::Position;

use crate::text::Text;

/// With its scopes. Brackets need not match, as in a watch that is half typed.
pub fn callee(text: &Text, position: Position) -> Option<String> {
    offsight_source::callee_at(text.content(), text.offset(position))
}
