//! What may stand before an expression: a format letter, `whatis` or `ptype`.

use offsight_eval::Format;
use offsight_resolver::Code;

use crate::Diagnostic;

#[derive(Clone, Copy)]
pub(crate) enum Prefix {
    Value(Option<Format>),
    TypeName,
    Layout,
}

/// The prefix, and the offset at which its expression starts.
pub(crate) fn split(text: &str) -> Result<(Prefix, usize), Box<Diagnostic>> {
    let trimmed = text.trim_start();
    let offset = |rest: &str| text.len() - rest.trim_start().len();
    if let Some(rest) = trimmed.strip_prefix('/').filter(|rest| rest.starts_with(char::is_alphanumeric)) {
        let (letters, rest) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()));
        let Some(format) = letters.parse().ok().and_then(Format::from_letter) else {
            let start = offset(trimmed);
            let mut refusal =
                Diagnostic::new(Code::Syntax.text(), "this is not a format", start..start + 1 + letters.len());
            refusal.help.push(format!("write `/`, one of the letters `{}`, and a space", Format::LETTERS));
            return Err(refusal);
        };
        return Ok((Prefix::Value(Some(format)), offset(rest)));
    }
    for (word, prefix) in [("whatis", Prefix::TypeName), ("ptype", Prefix::Layout)] {
        if let Some(rest) = trimmed.strip_prefix(word).filter(|rest| rest.starts_with(char::is_whitespace)) {
            return Ok((prefix, offset(rest)));
        }
    }
    Ok((Prefix::Value(None), 0))
}
