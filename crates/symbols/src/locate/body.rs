//! What a function's text shows of its loops and of its calls of itself. Optimised code no longer does.

use std::sync::Arc;

use offsight_eval::StackFrame;
use offsight_grammar::cpp_tokens;
use offsight_image::Bytes;
use offsight_workspace::Context;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Loops {
    None,
    /// It seems to use a macro, which may have one.
    Hidden,
    Some,
}

/// A call of something that has the function's own name.
#[derive(Debug, PartialEq)]
pub(super) struct OwnCall {
    pub line: u32,
    /// It follows `.`, `->` or `::`, and so may well be another class's.
    pub is_qualified: bool,
}

pub(super) struct Body {
    pub loops: Loops,
    pub own_calls: Vec<OwnCall>,
}

impl Body {
    /// The first one after the function's name, in a text that starts at this line.
    fn read(text: &[u8], name: &str, mut line: u32) -> Body {
        let first_line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let named = cpp_tokens(first_line).find(|token| first_line[token.range.clone()] == *name.as_bytes());
        let text = &text[named.map_or(0, |token| token.range.start)..];
        let (mut parentheses, mut braces, mut counted) = (0, 0, 0);
        let (mut body, mut before) = (Body { loops: Loops::None, own_calls: Vec::new() }, [&b""[..]; 2]);
        for token in cpp_tokens(text) {
            let word = &text[token.range.clone()];
            if word == b"(" && braces > 0 && before[1] == name.as_bytes() {
                line += text[counted..token.range.start].iter().filter(|byte| **byte == b'\n').count() as u32;
                counted = token.range.start;
                let is_qualified = matches!(before[0].last(), Some(b'.' | b'>' | b':'));
                body.own_calls.push(OwnCall { line, is_qualified });
            }
            match word {
                b"do" | b"for" | b"while" | b"goto" => body.loops = Loops::Some,
                b"(" => parentheses += 1,
                b")" => parentheses -= 1,
                b"{" => braces += 1,
                b"}" if braces == 1 && parentheses <= 0 => break,
                b"}" => braces -= 1,
                [b'A'..=b'Z', b'A'..=b'Z', ..] if braces > 0 && body.loops == Loops::None => body.loops = Loops::Hidden,
                _ => {}
            }
            before = [before[1], word];
        }
        body
    }

    /// That of a frame's function. Without its source, it may have any loop.
    pub fn of(context: &Context<'_>, frame: &StackFrame) -> Body {
        let read = || {
            let declared = frame.blocks().first()?.declared_at()?;
            let path = Context { frame: &Arc::new(frame.clone()), ..*context }.checked_source()?.ok()?;
            let file = Bytes::map(&path).ok()?;
            let before = file.split_inclusive(|byte| *byte == b'\n').take(declared.line.checked_sub(1)? as usize);
            let text = &file[before.map(<[u8]>::len).sum::<usize>()..];
            Some(Body::read(text, &frame.short_name(context.db)?, declared.line))
        };
        read().unwrap_or(Body { loops: Loops::Hidden, own_calls: Vec::new() })
    }
}

#[cfg(test)]
mod tests {
    use super::{Body, Loops, OwnCall};

    #[test]
    fn only_the_first_body_counts() {
        let loops = |text: &str| Body::read(text.as_bytes(), "wait", 1).loops;
        assert_eq!(loops("void wait(Flag f = {}) { if (f) { go(); } while (!f); }"), Loops::Some);
        assert_eq!(loops("struct S { void wait() { go(\"for\"); } void all() { for (;;) wait(); } };"), Loops::None);
        assert_eq!(loops("void wait() { SPIN(f); }"), Loops::Hidden);
    }

    #[test]
    fn a_call_of_its_own_name_has_its_line() {
        let body = Body::read(b"int size(Node *n) {\n  return size(n->left)\n + n->right->size(); }", "size", 7);
        assert_eq!(body.own_calls, [OwnCall { line: 8, is_qualified: false }, OwnCall { line: 9, is_qualified: true }]);
    }
}
