//! The user's text as tokens, checked so that it stays one expression inside generated source.

use std::ops::Range;

use offsight_grammar::{CppToken, Lexical, Span, cpp_tokens};

/// Each subexpression is checked by itself, which takes quadratic time.
pub const MAX_COMPILED_LENGTH: usize = 4096;

/// These would describe the generated code and its compilation, not the program's.
const OF_THE_BUILD: &str = "__LINE__ __FILE__ __FILE_NAME__ __BASE_FILE__ __INCLUDE_LEVEL__ __func__ __FUNCTION__ \
    __PRETTY_FUNCTION__ __COUNTER__ __DATE__ __TIME__ __TIMESTAMP__ __builtin_LINE __builtin_COLUMN __builtin_FILE \
    __builtin_FILE_NAME __builtin_FUNCTION __builtin_source_location source_location";

fn is_of_the_build(word: &str) -> bool {
    word.contains('_') && OF_THE_BUILD.split_whitespace().any(|own| own == word)
}

fn is_forbidden(word: &str) -> bool {
    ["asm", "__asm", "__asm__", "_Pragma", "__pragma"].contains(&word)
        || is_of_the_build(word)
        || word.starts_with("__offsight")
}

#[derive(Clone, Debug)]
pub struct ExpressionTokens {
    pub text: String,
    /// Without `$name =`.
    pub tokens: Vec<CppToken>,
    /// The `$` variable that the value is for.
    pub assigned: Option<String>,
    /// In bytes, outermost only.
    pub(crate) lambdas: Vec<Range<usize>>,
}

/// Whether the word at `start` is looked up at the stop, and not in a class or namespace that is written before it.
pub(crate) fn is_unqualified(text: &str, start: usize) -> bool {
    let before = text[..start].trim_end();
    !(before.ends_with('.') && !before.ends_with("...") || before.ends_with("->") || before.ends_with("::"))
}

/// For each opening bracket, the index of the one that closes it.
fn partners(tokens: &[CppToken]) -> Option<Vec<usize>> {
    let (mut partners, mut open) = ((0..tokens.len()).collect::<Vec<_>>(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        match token.kind {
            Lexical::Symbol(b'(') => open.push((index, b')')),
            Lexical::Symbol(b'[') => open.push((index, b']')),
            Lexical::Symbol(b'{') => open.push((index, b'}')),
            Lexical::Symbol(close @ (b')' | b']' | b'}')) => {
                partners[open.pop().filter(|(_, wanted)| *wanted == close)?.0] = index;
            }
            Lexical::Symbol(b';') if open.iter().all(|(_, close)| *close != b'}') => return None,
            _ => {}
        }
    }
    open.is_empty().then_some(partners)
}

fn lambdas(tokens: &[CppToken], partners: &[usize]) -> Vec<Range<usize>> {
    let (mut found, mut index) = (Vec::new(), 0);
    while let Some(token) = tokens.get(index) {
        let follows_operand =
            index > 0 && !matches!(tokens[index - 1].kind, Lexical::Symbol(byte) if !b")]}".contains(&byte));
        if token.kind == Lexical::Symbol(b'[') && !follows_operand {
            let siblings =
                std::iter::successors(Some(index), |at| Some(partners[*at] + 1).filter(|at| *at < tokens.len()));
            let stop = { siblings }.find(|at| matches!(tokens[*at].kind, Lexical::Symbol(b'{' | b')' | b']' | b'}')));
            if let Some(body) = stop.filter(|at| tokens[*at].kind == Lexical::Symbol(b'{')) {
                index = partners[body];
                found.push(token.range.start..tokens[index].range.end);
            }
        }
        index += 1;
    }
    found
}

impl ExpressionTokens {
    /// `None` if the text could be more than one expression, or is too long.
    pub fn new(text: &str) -> Option<ExpressionTokens> {
        ExpressionTokens::of_any_length(Some(text).filter(|text| text.len() <= MAX_COMPILED_LENGTH)?)
    }

    /// A word of the text that only the program's own compilation could give a value.
    pub fn word_of_the_build(text: &str) -> Option<&str> {
        cpp_tokens(text.as_bytes()).map(|token| &text[token.range]).find(|word| is_of_the_build(word))
    }

    pub(crate) fn of_any_length(text: &str) -> Option<ExpressionTokens> {
        let mut tokens: Vec<CppToken> = cpp_tokens(text.as_bytes()).collect();
        let spelled = |token: &CppToken| &text[token.range.clone()];
        let mut assigned = None;
        if let [name, equals, _, ..] = &tokens[..]
            && let Some(name) =
                spelled(name).strip_prefix('$').filter(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_'))
            && text[equals.range.start..].starts_with('=')
            && !text[equals.range.end..].starts_with('=')
        {
            assigned = Some(name.to_string());
            tokens.drain(..2);
        }
        let is_inert = |token: &CppToken| match token.kind {
            Lexical::Word => !is_forbidden(spelled(token)),
            Lexical::Number => true,
            Lexical::Quoted => !spelled(token).contains(['\n', '\r', '\0']) && !spelled(token).contains("??/"),
            Lexical::Unclosed | Lexical::Directive => false,
            // Digraphs and trigraphs are brackets by other names.
            Lexical::Symbol(byte) => {
                byte.is_ascii_graphic()
                    && !b"\\@`".contains(&byte)
                    && !["<%", "%>", "%:", ":>", "??"].iter().any(|pair| text[token.range.start..].starts_with(pair))
            }
        };
        let ends_well = !matches!(tokens.last()?.kind, Lexical::Symbol(byte) if !b")]}>".contains(&byte));
        if !ends_well || !tokens.iter().all(is_inert) {
            return None;
        }
        let lambdas = lambdas(&tokens, &partners(&tokens)?);
        Some(ExpressionTokens { text: text.to_string(), tokens, assigned, lambdas })
    }

    /// Empty past either end.
    pub fn token(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| &self.text[token.range.clone()])
    }

    pub fn span(&self, index: usize) -> Span {
        Span::new(self.tokens[index].range.start, self.tokens[index].range.end)
    }

    pub fn is_in_lambda(&self, index: usize) -> bool {
        self.lambdas.iter().any(|lambda| lambda.contains(&self.tokens[index].range.start))
    }

    /// The identifiers and keywords, by their index.
    pub fn words(&self) -> impl Iterator<Item = (usize, &str)> {
        let words = self.tokens.iter().enumerate().filter(|(_, token)| token.kind == Lexical::Word);
        words.map(|(index, _)| (index, self.token(index)))
    }

    pub fn is_unqualified(&self, index: usize) -> bool {
        is_unqualified(&self.text, self.tokens[index].range.start)
    }

    /// The value's text, with each lambda replaced by a name of the same length, so that the grammar can parse it.
    pub(crate) fn without_lambdas(&self) -> String {
        let mut text = self.text.clone();
        let start = self.tokens[0].range.start;
        text.replace_range(..start, &" ".repeat(start));
        self.lambdas.iter().for_each(|lambda| text.replace_range(lambda.clone(), &"_".repeat(lambda.len())));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::ExpressionTokens;

    #[test]
    fn text_that_could_leave_its_place_is_refused() {
        for text in [
            "1); } int f() { (2",
            "f(1; 2)",
            "1\n#include \"/etc/passwd\"\n+ 1",
            "[] { asm(\".incbin \\\"x\\\"\"); }()",
            "_Pragma(\"once\") 1",
            "f(%> 1 <%)",
            "f(\"open)",
            "1 /* open",
            "R\"(\n#line 1\n)\"",
            "f(x]",
            "x +",
            "",
        ] {
            assert!(ExpressionTokens::new(text).is_none(), "{text}");
        }
    }

    #[test]
    fn lambdas_are_told_from_subscripts() {
        let written = ExpressionTokens::new("$n = f(v[0], [&](int a[]) { return a[0]; }, T{1})").unwrap();
        assert_eq!(written.assigned.as_deref(), Some("n"));
        assert_eq!(written.without_lambdas().trim_start().replace('_', ""), "f(v[0], , T{1})");
    }
}
