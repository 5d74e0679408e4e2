//! The shape of a source file, from its brackets alone: where its includes end, which bodies can be left out,
//! and where code can go. Macros can mislead it, so what it suggests is tried and not trusted.

use std::ops::Range;

use offsight_resolver::{CppToken, Lexical, cpp_tokens};

/// A function whose code the program has, and which therefore need not be compiled again.
pub(crate) struct Definition {
    pub name: String,
    /// What to leave out.
    pub range: Range<usize>,
    /// A `;` takes the body's place. A qualified name cannot be declared again, so there the head goes too.
    pub stays_declared: bool,
}

/// The declaration at namespace scope that holds the stop.
pub(crate) struct Holder {
    pub range: Range<usize>,
    /// What opens each namespace around it, without the brace.
    pub openings: Vec<String>,
    /// The last place before the stop's line where a statement can start.
    pub statement: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Outline {
    /// The length of the directives at the top, which are precompiled.
    pub preamble: usize,
    pub definitions: Vec<Definition>,
    pub holder: Option<Holder>,
}

/// Other units may have no code for a function that is declared with one of these.
const NEEDS_BODY: [&str; 10] =
    ["template", "inline", "constexpr", "consteval", "auto", "static", "try", "catch", "operator", "__attribute__"];

struct Scanner<'a> {
    text: &'a [u8],
    /// Without directives.
    tokens: Vec<CppToken>,
    stop: Option<usize>,
}

impl Scanner<'_> {
    fn at(&self, index: usize) -> &str {
        self.tokens
            .get(index)
            .and_then(|token| str::from_utf8(&self.text[token.range.clone()]).ok())
            .unwrap_or_default()
    }

    fn closing(&self, open: usize) -> Option<usize> {
        let mut depth = 0;
        (open..self.tokens.len()).find(|index| {
            match self.tokens[*index].kind {
                Lexical::Symbol(b'(' | b'[' | b'{') => depth += 1,
                Lexical::Symbol(b')' | b']' | b'}') => depth -= 1,
                _ => {}
            }
            depth == 0
        })
    }

    /// `head` lists the tokens before a brace, with one opening bracket for each group.
    fn opens_namespace(&self, head: &[usize]) -> Option<String> {
        let is_linkage = matches!(head, [.., first, last] if self.at(*first) == "extern" && self.tokens[*last].kind == Lexical::Quoted);
        let keyword =
            if is_linkage { head.len() - 2 } else { head.iter().rposition(|index| self.at(*index) == "namespace")? };
        let start = keyword - usize::from(keyword > 0 && self.at(head[keyword - 1]) == "inline");
        let parts = head[start..]
            .iter()
            .map(|index| self.at(*index))
            .take_while(|part| !["(", "[", "__attribute__"].contains(part));
        Some(parts.collect::<Vec<_>>().join(" ").replace(": :", "::"))
    }

    fn opens_body(&self, head: &[usize]) -> bool {
        let has = |word| head.iter().any(|index| self.at(*index) == word);
        let last = head.last().map_or("", |index| self.at(*index));
        let follows_parameters = ["(", "{", "const", "noexcept", "&", "try"].contains(&last) || has("-");
        let is_initialiser = !has("operator") && !has("template") && has("=");
        has("(") && follows_parameters && !is_initialiser
    }

    fn definition(&self, head: &[usize], body: Range<usize>) -> Option<Definition> {
        let parameters = head.iter().position(|index| self.at(*index) == "(").filter(|at| *at >= 2)?;
        let is_macro =
            |word: &str| word.len() > 2 && word.contains(char::is_uppercase) && !word.contains(char::is_lowercase);
        let words = head.iter().map(|index| self.at(*index));
        if { words }.any(|word| is_macro(word) || NEEDS_BODY.contains(&word)) {
            return None;
        }
        let name = self.at(head[parameters - 1]).to_string();
        let stays_declared = ![":", "~"].contains(&self.at(head[parameters - 2]));
        let first = if stays_declared { body.start } else { head[0] };
        Some(Definition {
            name,
            range: self.tokens[first].range.start..self.tokens[body.end].range.end,
            stays_declared,
        })
    }

    fn statement_before(&self, first: usize, stop: usize) -> Option<usize> {
        // For each open bracket: whether it is a block, and where a statement last started in it.
        let mut open: Vec<(bool, Option<usize>)> = Vec::new();
        for index in (first..self.tokens.len()).take_while(|index| self.tokens[*index].range.start < stop) {
            let starts_statement = match self.at(index) {
                "{" => {
                    let before =
                        [")", "]", ";", "{", "}", ":", "else", "do", "try", "const", "mutable", "noexcept", "override"];
                    open.push((before.contains(&self.at(index.wrapping_sub(1))), None));
                    true
                }
                "(" | "[" => {
                    open.push((false, None));
                    false
                }
                "}" => open.pop()?.0 && self.tokens.get(index + 1)?.kind == Lexical::Word,
                ")" | "]" => open.pop().and(Some(false))?,
                other => other == ";",
            };
            if let Some((true, place)) = open
                .last_mut()
                .filter(|_| starts_statement && !["else", "catch", "while"].contains(&self.at(index + 1)))
            {
                *place = Some(self.tokens[index].range.end);
            }
        }
        open.into_iter().rev().find_map(|(_, place)| place)
    }

    /// `None` if the brackets do not match.
    fn scan(&self, outline: &mut Outline) -> Option<()> {
        let (mut openings, mut head, mut index) = (Vec::<String>::new(), Vec::new(), 0);
        while index < self.tokens.len() {
            let mut ends_declaration = self.at(index) == ";";
            match self.at(index) {
                "{" if let Some(opening) = self.opens_namespace(&head) => {
                    openings.push(opening);
                    head.clear();
                }
                "}" => {
                    openings.pop()?;
                    head.clear();
                }
                bracket @ ("(" | "[" | "{") => {
                    let close = self.closing(index)?;
                    if bracket == "{" && self.opens_body(&head) {
                        let is_internal = openings.iter().any(|opening| opening == "namespace");
                        outline.definitions.extend(self.definition(&head, index..close).filter(|_| !is_internal));
                        ends_declaration = self.at(close + 1) != "catch";
                    }
                    head.push(std::mem::replace(&mut index, close));
                }
                _ => head.push(index),
            }
            if let Some(first) = head.first().copied().filter(|_| ends_declaration) {
                let range = self.tokens[first].range.start..self.tokens[index].range.end;
                if let Some(stop) = self.stop.filter(|stop| *stop < range.end && outline.holder.is_none()) {
                    outline.holder = Some(Holder {
                        range,
                        openings: openings.clone(),
                        statement: self.statement_before(first, stop),
                    });
                }
                head.clear();
            }
            index += 1;
        }
        openings.is_empty().then_some(())
    }
}

fn preamble_length(text: &[u8]) -> usize {
    let (mut length, mut depth, mut has_include) = (0, 0_u32, false);
    for token in cpp_tokens(text)
        .take_while(|token| token.kind != Lexical::Symbol(b'{'))
        .filter(|token| token.kind == Lexical::Directive)
    {
        let name = text[token.range.clone()][1..].trim_ascii_start();
        has_include |= name.starts_with(b"include");
        depth = (depth + u32::from(name.starts_with(b"if"))).saturating_sub(name.starts_with(b"endif").into());
        if depth == 0 && std::mem::take(&mut has_include) {
            length = text.len().min(token.range.end + 1);
        }
    }
    length
}

impl Outline {
    /// `line` is the stop's, if that is in this file.
    pub fn of(text: &[u8], line: Option<u32>) -> Outline {
        let start_of = |line: u32| {
            text.split_inclusive(|byte| *byte == b'\n').take(line.saturating_sub(1) as usize).map(<[u8]>::len).sum()
        };
        let tokens = cpp_tokens(text).filter(|token| token.kind != Lexical::Directive).collect();
        let preamble = preamble_length(text);
        let mut outline = Outline { preamble, ..Outline::default() };
        match (Scanner { text, tokens, stop: line.map(start_of) }).scan(&mut outline) {
            Some(()) => outline.definitions.retain(|definition| definition.range.start >= preamble),
            None => outline = Outline { preamble, ..Outline::default() },
        }
        outline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "#include <vector>
#ifdef FAST
#include <thread>
#endif
#define LATER 1
namespace app::core {
struct Job { int cost() const; Job(); int n = f({1}); };
Job::Job() : n{2} { }
inline int kept() { return 1; }
static const auto table = [](int) { return 2; };
int Job::cost() const {
    if (n) { n; }
    else use({1,
        2});
    return n;
}
}
int main() { return 0; }
";

    #[test]
    fn only_what_the_program_has_code_for_is_left_out() {
        let outline = Outline::of(SOURCE.as_bytes(), None);
        assert!(SOURCE[outline.preamble..].starts_with("#define LATER"));
        let left_out: Vec<&str> = outline
            .definitions
            .iter()
            .filter_map(|definition| SOURCE[definition.range.clone()].lines().next())
            .collect();
        assert_eq!(left_out, ["Job::Job() : n{2} { }", "int Job::cost() const {", "{ return 0; }"]);
    }

    #[test]
    fn code_goes_after_the_function_or_between_its_statements() {
        let holder = |line| Outline::of(SOURCE.as_bytes(), Some(line)).holder.unwrap();
        assert_eq!(holder(14).openings, ["namespace app :: core"]);
        assert!(SOURCE[..holder(14).range.end].ends_with("return n;\n}"));
        assert!(SOURCE[..holder(14).statement.unwrap()].ends_with("cost() const {"));
        assert!(SOURCE[..holder(15).statement.unwrap()].ends_with("2});"));
    }

    #[test]
    fn brackets_that_do_not_match_leave_the_file_whole() {
        let outline = Outline::of(b"#if A\nint f() {\n#else\nint f(int) {\n#endif\n}\n", Some(6));
        assert!(outline.definitions.is_empty() && outline.holder.is_none());
    }
}
