//! Whether a name means a local variable, from its function's text alone. This needs no preprocessor.
//!
//! A macro that was defined before the variable would have changed the name that debug info records. So only what
//! stands between the declaration and the stop can give the name another meaning.

use offsight_grammar::{Lexical, cpp_tokens};

use crate::{DeclarationKind, Key, Outline, ScopeKind, Traits};

const MAX_LENGTH: usize = 1 << 20;
const HERE: &str = " __offsight_here";

/// A function as it is written, from the line of its name up to the stop.
pub struct Excerpt(Outline);

/// The offset at which a line starts. Lines count from 1.
pub fn line_start(text: &[u8], line: u32) -> Option<usize> {
    match line.checked_sub(2) {
        Some(skipped) => Some(memchr::memchr_iter(b'\n', text).nth(skipped as usize)? + 1),
        None => Some(0),
    }
}

impl Excerpt {
    /// `None` if a directive stands in it.
    pub fn new(file: &[u8], function_line: u32, is_lambda: bool, line: u32, column: u32) -> Option<Excerpt> {
        let start = line_start(file, function_line)?;
        let end = start
            + line_start(&file[start..], line.checked_sub(function_line)?.checked_add(1)?)?
            + (column as usize).saturating_sub(1);
        let text = file.get(start..end).filter(|text| text.len() <= MAX_LENGTH)?;
        let is_harmless = |directive: &[u8]| {
            let words: Vec<&[u8]> =
                cpp_tokens(&directive[1..]).take(2).map(|word| &directive[1..][word.range]).collect();
            matches!(words[..], [b"pragma", b"unroll" | b"GCC" | b"clang"])
        };
        let is_plain = cpp_tokens(text).all(|token| match token.kind {
            Lexical::Directive => is_harmless(&text[token.range]),
            // Digraphs and trigraphs spell brackets, and a splice may join two words.
            Lexical::Symbol(b'<' | b'?') => {
                !matches!(text[token.range.start..], [b'<', b'%', ..] | [b'<', b':', ..=b'9' | b';'.., ..] | [b'?', b'?', ..])
            }
            Lexical::Word => text.get(token.range.end) != Some(&b'\\'),
            kind => kind != Lexical::Unclosed,
        });
        is_plain.then(|| {
            Excerpt(Outline::of_excerpt(String::from_utf8_lossy(text).into_owned() + HERE, function_line, is_lambda))
        })
    }

    pub fn declares(&self, name: &str) -> bool {
        !self.0.named(Key::of(name)).is_empty()
    }

    /// The names of the function's parameter packs, in order.
    pub fn packs(&self) -> Vec<String> {
        let mut packs: Vec<_> = self
            .0
            .declarations()
            .iter()
            .filter(|own| own.kind == DeclarationKind::Variable && own.has(Traits::PACK))
            .collect();
        packs.sort_by_key(|own| own.name);
        packs.into_iter().map(|own| self.0.slice(own.declarator).to_string()).collect()
    }

    /// Whether the name certainly means the one variable that is declared at `line`.
    pub fn means_variable(&self, name: &str, line: u32) -> bool {
        let (outline, here) = (&self.0, (self.0.text().len() - HERE.len() + 1) as u32);
        for (id, scope) in outline.outwards(outline.scope_at(here)) {
            match outline.declared_in(id, Key::of(name)) {
                [] => {}
                // Inside its own initialiser, it may hide something that only the whole unit shows.
                [own]
                    if own.kind == DeclarationKind::Variable
                        && own.point <= here
                        && !own.has(Traits::PACK | Traits::EXTERN) =>
                {
                    return outline.place(own.name).is_some_and(|(_, own)| own == line);
                }
                _ => return false,
            }
            let may_hide = scope.flags.contains(Traits::UNSURE) || !outline.declared_in(id, Key::USING_ENUM).is_empty();
            // A function's outermost block cannot declare a parameter's name again.
            let is_body = scope.kind == ScopeKind::Block
                && matches!(outline.scope(scope.parent).kind, ScopeKind::Function | ScopeKind::Lambda);
            if may_hide && !is_body || !matches!(scope.kind, ScopeKind::Block | ScopeKind::Control) {
                return false;
            }
        }
        false
    }
}
