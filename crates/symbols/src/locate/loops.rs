//! The part of a loop's first line that runs in each turn.
//!
//! Such a line starts with code that runs once: the initialiser of a `for`, or g++'s jump to the test of a `while`.

use std::ops::Range;

use offsight_grammar::cpp_tokens;

/// The columns of the loop's body, if that starts on the line, and then those of its condition. Columns count from 1.
pub(super) fn turns(line: &[u8]) -> Vec<Range<u32>> {
    let tokens: Vec<Range<usize>> = cpp_tokens(line).map(|token| token.range).collect();
    let text = |index: usize| tokens.get(index).map_or(&[][..], |range| &line[range.clone()]);
    let column = |index: usize| tokens.get(index).map_or(line.len(), |range| range.start) as u32 + 1;
    let (mut at, mut parts) = (0, Vec::new());
    // The innermost of several loops counts.
    while matches!(text(at), b"for" | b"while") && text(at + 1) == b"(" {
        let (mut depth, mut separators) = (0, Vec::new());
        let close = (at + 1..tokens.len()).find(|index| {
            match text(*index) {
                b"(" | b"[" | b"{" => depth += 1,
                b")" | b"]" | b"}" => depth -= 1,
                b";" if depth == 1 => separators.push(*index),
                _ => {}
            }
            depth == 0
        });
        let close = close.unwrap_or(tokens.len());
        let condition = match separators[..] {
            [first, second, ..] => Some(column(first + 1)..column(second)),
            _ => (text(at) == b"while").then(|| column(at + 2)..column(close)),
        };
        let is_block = text(close + 1) == b"{";
        at = close + 1 + usize::from(is_block);
        // What follows the body's first statement may be past the loop.
        let end = (at..tokens.len()).find(|index| matches!(text(*index), b";" | b"}")).unwrap_or(tokens.len());
        parts = std::iter::once(column(at)..column(end)).chain(condition).collect();
    }
    parts.retain(|part| !part.is_empty());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(line: &str) -> Vec<&str> {
        turns(line.as_bytes()).into_iter().map(|part| &line[part.start as usize - 1..part.end as usize - 1]).collect()
    }

    #[test]
    fn the_body_comes_before_the_condition() {
        assert_eq!(parts("  for (int i = f(1); i < 4; i++) sum += v[i]; done();"), ["sum += v[i]", "i < 4"]);
        assert_eq!(parts("while (more(a)) { // why"), ["more(a)"]);
        assert_eq!(parts("for (auto row : grid) { for (int x : row) sum += x; }"), ["sum += x"]);
        assert!(parts("} while (more);").is_empty() && parts("for (;;) {").is_empty());
    }
}
