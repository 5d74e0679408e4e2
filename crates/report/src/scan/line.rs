//! `where` and `table` as they are typed at a prompt: options first, and then the expression without quotes.

use clap::Parser;
use offsight_session::Session;
use offsight_text::cpp_tokens;
use offsight_workspace::Error;

use super::{Common, Outputs, ScanCommand, Streams};
use crate::Outcome;

const FLAGS: [&str; 2] = ["--json", "--stats"];
const WITH_VALUE: [&str; 5] = ["--for", "--limit", "--frame", "--npy", "--png"];

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Options {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    outputs: Outputs,
    #[arg(long)]
    frame: Option<String>,
}

/// A word, or a text in quotes, and what follows it.
fn split_word(text: &str) -> (&str, &str) {
    let quote = text.chars().next().filter(|first| ['\'', '"'].contains(first));
    let quoted = quote.and_then(|quote| text[1..].split_once(quote));
    let (word, rest) = quoted.or_else(|| text.split_once(char::is_whitespace)).unwrap_or((text, ""));
    (word, rest.trim_start())
}

pub fn parse(line: &str) -> Result<ScanCommand, Error> {
    let (command, mut rest) = split_word(line.trim());
    let usage = match command {
        "where" => "write `where [--for 'i in 0..n']... [--limit N] [--frame F] CONDITION`",
        _ => {
            "write `table [--for 'i in 0..n']... [--stats] [--npy F] [--png F] [--limit N] [--frame F] EXPR[; EXPR]...`"
        }
    };
    let mut words = Vec::new();
    while rest.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic)) {
        let name = &rest[..rest.find(|c: char| c.is_whitespace() || c == '=').unwrap_or(rest.len())];
        rest = rest[name.len()..].trim_start_matches('=').trim_start();
        if WITH_VALUE.contains(&name) {
            let value;
            (value, rest) = split_word(rest);
            words.push(format!("{name}={value}"));
        } else if FLAGS.contains(&name) {
            words.push(name.to_string());
        } else {
            return Err(Error::new(format!("`{command}` has no option `{name}`"), usage));
        }
    }
    let Options { common, outputs, frame } = Options::try_parse_from(words).map_err(|error| {
        Error::new(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "), usage)
    })?;
    if rest.is_empty() {
        return Err(Error::new(format!("`{command}` needs an expression"), usage));
    } else if command == "where" && (outputs.stats || outputs.npy.is_some() || outputs.png.is_some()) {
        return Err(Error::new("only `table` gives statistics and files", usage));
    }
    let parts = if command == "where" { vec![rest] } else { columns(rest) };
    let expressions = parts.into_iter().map(|part| unquoted(part).as_bytes().into()).collect();
    Ok(ScanCommand { common, outputs: (command != "where").then_some(outputs), frame, expressions })
}

/// The quotes that a shell needs are forgiven. A character literal is shorter than any condition.
fn unquoted(text: &str) -> &str {
    let inner = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    inner.filter(|inner| inner.len() > 1 && !inner.contains(['\'', '\\'])).unwrap_or(text)
}

/// A comma would be C++'s operator, so `;` parts them. One in a lambda's body is the lambda's.
fn columns(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for token in cpp_tokens(text.as_bytes()) {
        match &text[token.range.clone()] {
            "{" => depth += 1,
            "}" => depth -= 1,
            ";" if depth == 0 => {
                parts.push(text[start..token.range.start].trim());
                start = token.range.end;
            }
            _ => {}
        }
    }
    parts.extend(Some(text[start..].trim()).filter(|last| !last.is_empty()));
    parts
}

/// Answers a whole line that starts with `where` or `table`.
pub fn answer_line(session: &mut Session, line: &str, streams: &mut Streams<'_>) -> Outcome {
    parse(line)?.answer(session, streams)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_come_first_and_the_rest_is_the_expression() {
        let request = parse("where --for 'i in 0..n' --limit=3 --for \"j in 0..i\"  -a[i] == 'x' ").unwrap();
        assert_eq!(request.common.ranges, ["i in 0..n", "j in 0..i"]);
        assert_eq!((request.common.limit, request.expressions[0].text.as_str()), (Some(3), "-a[i] == 'x'"));
        assert_eq!(parse("table --stats 'a[0] + 1'").unwrap().expressions[0].text, "a[0] + 1");
        assert_eq!(columns("a[i]; s == \";\" ; [] { return 1; }();"), ["a[i]", "s == \";\"", "[] { return 1; }()"]);
        for wrong in ["where", "where --stats x", "table --limit x y", "table --colour x", "table --for"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
