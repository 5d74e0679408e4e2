//! Completion of a line.

use offsight_session::Session;

use crate::{COMMANDS, split_command};

/// Where the expression starts, in a line that may begin with a command that takes one.
fn expression_start(line: &str) -> usize {
    let (word, operand) = split_command(line);
    let takes_expression = word.len() < line.len() && matches!(word, "print" | "p" | "suggest" | "lower");
    if takes_expression { line.len() - operand.len() } else { 0 }
}

/// The names and commands that can continue the text, and the offset from which each replaces it.
pub fn complete(session: &Session, text: &str) -> (usize, Vec<String>) {
    let offset = expression_start(text);
    let mut found = session.complete(&text[offset..]);
    if offset + found.start == 0 {
        let commands = COMMANDS.iter().map(|(name, ..)| name.to_string());
        found.candidates.extend(commands.filter(|name| name.starts_with(text)));
    }
    // Names come from debug info, and an editor prints them as they are.
    found.candidates.retain(|name| offsight_workspace::escape(name) == *name);
    found.candidates.sort();
    found.candidates.dedup();
    (offset + found.start, found.candidates)
}
