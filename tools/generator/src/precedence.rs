//! Puts one piece of C++ into another, with only the parentheses that are needed.
//!
//! Binary operators are written with a space on each side, and nothing else is, so the text shows its own precedence.

const COMMA: u8 = 1;
const CONDITIONAL: u8 = 2;
const UNARY: u8 = 15;
const POSTFIX: u8 = 16;

fn binary(word: &str) -> Option<u8> {
    Some(match word {
        "," => COMMA,
        "?" | ":" => CONDITIONAL,
        "||" => 3,
        "&&" => 4,
        "|" => 5,
        "^" => 6,
        "&" => 7,
        "==" | "!=" => 8,
        "<" | ">" | "<=" | ">=" => 9,
        "<=>" => 10,
        "<<" | ">>" => 11,
        "+" | "-" => 12,
        "*" | "/" | "%" => 13,
        ".*" | "->*" => 14,
        _ => return None,
    })
}

/// The precedence of the outermost operator.
fn of(text: &str) -> u8 {
    let (mut depth, mut word_start, mut first_close, mut lowest) = (0usize, 0, None, POSTFIX);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => {
                depth = depth.saturating_sub(1);
                first_close = first_close.or((depth == 0).then_some(at));
            }
            b' ' if depth == 0 => {
                lowest = lowest.min(binary(&text[word_start..at]).unwrap_or(POSTFIX));
                word_start = at + 1;
            }
            _ => {}
        }
    }
    let after_parentheses = first_close.filter(|_| text.starts_with('(')).map_or("", |at| &text[at + 1..]);
    let is_cast = !after_parentheses.is_empty() && !starts_postfix(after_parentheses);
    let is_prefixed = text.starts_with(['-', '+', '!', '~', '*', '&']) || text.starts_with("sizeof");
    if is_cast || is_prefixed { lowest.min(UNARY) } else { lowest }
}

fn starts_postfix(text: &str) -> bool {
    let is_member = text.strip_prefix('.').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
    is_member || text.starts_with('[') || text.starts_with("->")
}

fn needed_after(before: &str) -> u8 {
    if let Some(words) = before.strip_suffix(' ') {
        return match words.rsplit(' ').next().unwrap_or(words) {
            "?" => COMMA,
            ":" => CONDITIONAL,
            word => binary(word).map_or(CONDITIONAL, |level| level + 1),
        };
    }
    match before.as_bytes() {
        [.., b'-' | b'+' | b'!' | b'~' | b'*' | b'&' | b')'] => UNARY,
        [] | [b'('] | [.., b' ' | b'(', b'('] => COMMA,
        _ => CONDITIONAL,
    }
}

fn needed_before(after: &str) -> u8 {
    match after.strip_prefix(' ').and_then(|words| words.split(' ').next()) {
        Some("?") => CONDITIONAL + 1,
        Some(":") => COMMA,
        Some(word) => binary(word).unwrap_or(COMMA),
        None if starts_postfix(after) => POSTFIX,
        None => COMMA,
    }
}

/// Appends `operand` to `text`, where `after` is going to follow it.
pub fn append(text: &mut String, operand: &str, after: &str) {
    let would_merge = ['-', '+', '&'].iter().any(|&sign| text.ends_with(sign) && operand.starts_with(sign));
    if would_merge || of(operand) < needed_after(text).max(needed_before(after)) {
        text.extend(["(", operand, ")"]);
    } else {
        text.push_str(operand);
    }
}

/// Replaces each `@` of `pattern` with `operand`.
pub fn around(pattern: &str, operand: &str) -> String {
    let (mut text, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('@') {
        text.push_str(before);
        append(&mut text, operand, after);
        rest = after;
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use super::around;

    #[test]
    fn parentheses_appear_only_where_they_change_the_meaning() {
        for (pattern, operand, expected) in [
            ("@ - c", "a - b", "a - b - c"),
            ("c - @", "a - b", "c - (a - b)"),
            ("c + @", "a * b", "c + a * b"),
            ("-@", "-a", "-(-a)"),
            ("@.x", "*p", "(*p).x"),
            ("@->x", "(Base*)p", "((Base*)p)->x"),
            ("@.y", "(*p).x", "(*p).x.y"),
            ("@ ? d : e", "a ? b : c", "(a ? b : c) ? d : e"),
            ("d ? e : @", "a ? b : c", "d ? e : a ? b : c"),
            ("f(@)", "a , b", "f((a , b))"),
        ] {
            assert_eq!(around(pattern, operand), expected);
        }
    }
}
