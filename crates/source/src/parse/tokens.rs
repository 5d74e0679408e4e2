//! A stretch of source as an array of tokens, with its brackets paired.

use std::cell::Cell;

use offsight_grammar::{CppToken, Lexical, cpp_tokens};

use crate::{Extent, Traits};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Identifier,
    /// Such as `unsigned` and `auto`.
    TypeWord,
    /// Such as `static` and `const`.
    Specifier,
    Keyword,
    Literal,
    Symbol,
}

#[derive(Clone, Copy)]
struct Token {
    start: u32,
    end: u32,
    /// The index after it, or after its partner if it opens a bracket.
    after: u32,
    class: Class,
}

pub(crate) struct Tokens<'a> {
    pub text: &'a str,
    tokens: Vec<Token>,
    /// Each directive other than a line marker, with the index of the token after it.
    pub directives: Vec<(usize, Extent)>,
    /// Bounds the searches for a closing `>`, which crafted text could make quadratic.
    lookahead: Cell<usize>,
    /// How many more tokens may be read. After that the text seems to end, whichever loop is reading it.
    pub fuel: Cell<usize>,
    pub is_balanced: bool,
}

pub(crate) fn specifier_flag(word: &str) -> Option<Traits> {
    Some(match word {
        "static" => Traits::STATIC,
        "extern" => Traits::EXTERN,
        "inline" | "__inline" | "__inline__" => Traits::INLINE,
        "const" | "__const" => Traits::CONST,
        "constexpr" | "consteval" => Traits::CONSTEXPR,
        "mutable" => Traits::MUTABLE,
        "virtual" => Traits::VIRTUAL,
        "explicit" => Traits::EXPLICIT,
        "friend" => Traits::FRIEND,
        "typedef" => Traits::TYPEDEF,
        "thread_local" | "__thread" | "_Thread_local" => Traits::THREAD_LOCAL,
        "volatile" | "__volatile__" | "constinit" | "register" | "__extension__" | "_Noreturn" | "__restrict"
        | "__restrict__" | "_Nonnull" | "_Nullable" | "_Complex" | "__complex__" => Traits::empty(),
        _ => return None,
    })
}

pub(crate) fn class_of(word: &str) -> Class {
    match word {
        "void" | "bool" | "char" | "char8_t" | "char16_t" | "char32_t" | "wchar_t" | "short" | "int" | "long"
        | "signed" | "__signed__" | "unsigned" | "float" | "double" | "auto" | "__int128" | "__float128"
        | "_Float16" | "__fp16" | "__bf16" => Class::TypeWord,
        "true" | "false" | "nullptr" | "__null" => Class::Literal,
        "alignas" | "alignof" | "and" | "asm" | "__asm" | "__asm__" | "__attribute" | "__attribute__" | "bitand"
        | "bitor" | "break" | "case" | "catch" | "class" | "co_await" | "co_return" | "co_yield" | "compl"
        | "const_cast" | "continue" | "decltype" | "__decltype" | "__declspec" | "default" | "delete" | "do"
        | "dynamic_cast" | "else" | "enum" | "for" | "goto" | "if" | "namespace" | "new" | "noexcept" | "not"
        | "not_eq" | "operator" | "or" | "private" | "protected" | "public" | "reinterpret_cast" | "return"
        | "sizeof" | "static_assert" | "_Static_assert" | "static_cast" | "struct" | "switch" | "template" | "this"
        | "throw" | "try" | "typeid" | "typename" | "__typeof" | "__typeof__" | "union" | "using" | "while" | "xor" => {
            Class::Keyword
        }
        _ if specifier_flag(word).is_some() => Class::Specifier,
        _ => Class::Identifier,
    }
}

impl<'a> Tokens<'a> {
    /// Reads up to the first closing bracket that has no partner. A bracket that stays open runs to the end.
    pub fn new(text: &'a str, extent: Extent) -> Tokens<'a> {
        let part = text.get(extent.range()).unwrap_or_default();
        Tokens::of(text, extent, cpp_tokens(part.as_bytes()).joined())
    }

    /// The same, from some of the tokens that the lexer found in the extent.
    pub fn of(text: &'a str, extent: Extent, lexed: impl Iterator<Item = CppToken>) -> Tokens<'a> {
        let (part, mut is_balanced) = (text.as_bytes().get(extent.range()).unwrap_or_default(), true);
        let (mut tokens, mut directives) = (Vec::<Token>::with_capacity(part.len() / 5), Vec::new());
        let mut open: Vec<(u8, usize)> = Vec::new();
        for token in lexed {
            let (mut start, end) = (extent.start + token.range.start as u32, extent.start + token.range.end as u32);
            let class = match token.kind {
                Lexical::Word => class_of(&text[start as usize..end as usize]),
                Lexical::Number | Lexical::Quoted | Lexical::Unclosed => Class::Literal,
                Lexical::Directive => {
                    if !matches!(part[token.range], [b'#', b' ', b'0'..=b'9', ..]) {
                        directives.push((tokens.len(), Extent { start, end }));
                    }
                    continue;
                }
                Lexical::Symbol(symbol) => {
                    match symbol {
                        b'(' => open.push((b')', tokens.len())),
                        b'[' => open.push((b']', tokens.len())),
                        b'{' => open.push((b'}', tokens.len())),
                        b')' | b']' | b'}' => match open.pop_if(|(close, _)| *close == symbol) {
                            Some((_, partner)) => tokens[partner].after = tokens.len() as u32 + 1,
                            None => {
                                is_balanced = false;
                                break;
                            }
                        },
                        // `>>` may close two lists.
                        b'>' if part[token.range].starts_with(b">>") => {
                            tokens.push(Token {
                                start,
                                end: start + 1,
                                after: tokens.len() as u32 + 1,
                                class: Class::Symbol,
                            });
                            start += 1;
                        }
                        _ => {}
                    }
                    Class::Symbol
                }
            };
            tokens.push(Token { start, end, after: tokens.len() as u32 + 1, class });
        }
        is_balanced &= open.is_empty();
        for (_, unclosed) in open {
            tokens[unclosed].after = tokens.len() as u32 + 1;
        }
        Tokens {
            text,
            lookahead: Cell::new(16 * tokens.len() + 4096),
            fuel: Cell::new(usize::MAX),
            is_balanced,
            tokens,
            directives,
        }
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Empty outside the text, so that an index may wrap.
    #[inline]
    pub fn at(&self, index: usize) -> &'a str {
        let Some(fuel) = self.fuel.get().checked_sub(1) else { return "" };
        self.fuel.set(fuel);
        self.tokens.get(index).map_or("", |token| &self.text[token.start as usize..token.end as usize])
    }

    #[inline]
    pub fn class(&self, index: usize) -> Class {
        self.tokens.get(index).map_or(Class::Symbol, |token| token.class)
    }

    pub fn is_identifier(&self, index: usize) -> bool {
        self.class(index) == Class::Identifier
    }

    /// The token after this one, or after the group that this one opens.
    #[inline]
    pub fn after(&self, index: usize) -> usize {
        self.tokens.get(index).map_or(index + 1, |token| token.after as usize)
    }

    /// The bracket that closes this one.
    pub fn close(&self, open: usize) -> usize {
        self.after(open) - 1
    }

    pub fn start(&self, index: usize) -> u32 {
        self.tokens.get(index).map_or_else(|| self.end_before(index), |token| token.start)
    }

    /// Where the token before this one ends.
    pub fn end_before(&self, index: usize) -> u32 {
        match index.min(self.len()).checked_sub(1) {
            Some(last) => self.tokens[last].end,
            None => self.tokens.first().map_or(0, |first| first.start),
        }
    }

    /// From the token `first` up to, and without, the token `end`.
    pub fn extent(&self, first: usize, end: usize) -> Extent {
        let start = self.start(first);
        Extent { start, end: self.end_before(end).max(start) }
    }

    /// The index of the token that starts at or after an offset.
    pub fn index_at(&self, offset: u32) -> usize {
        self.tokens.partition_point(|token| token.start < offset)
    }

    fn angles(&self, open: usize, is_header: bool, heeds_spacing: bool) -> Option<usize> {
        let (mut depth, mut at) = (1, open + 1);
        loop {
            self.lookahead.set(self.lookahead.get().checked_sub(1)?);
            match self.at(at) {
                "" | ";" | ")" | "]" | "}" => return None,
                "=" if !is_header => return None,
                "operator" => at += 1,
                "<" if self.is_identifier(at - 1) => {
                    depth += usize::from(!heeds_spacing || self.end_before(at) == self.start(at));
                }
                "<" if self.at(at - 1) == "template" || self.at(at - 1).ends_with("_cast") => depth += 1,
                ">" if depth == 1 => return Some(at + 1),
                ">" => depth -= 1,
                _ => {}
            }
            at = self.after(at);
        }
    }

    /// The index after the `>` that closes the `<` at `open`, if there is one.
    ///
    /// Nothing here knows which names are templates. So each `<` after a name opens a list, and if that leaves one
    /// open, those with a blank before them compare.
    pub fn after_angles(&self, open: usize) -> Option<usize> {
        let is_header = matches!(self.at(open.wrapping_sub(1)), "template" | "]");
        self.angles(open, is_header, false).or_else(|| self.angles(open, is_header, true))
    }

    /// The first of the stoppers from `at` on that is outside all brackets, or else the closing bracket around it.
    pub fn find_outside(&self, mut at: usize, stoppers: &[&str]) -> usize {
        loop {
            let word = self.at(at);
            if matches!(word, "" | ")" | "]" | "}") || stoppers.contains(&word) {
                return at;
            }
            let opens =
                word == "<" && (self.class(at.wrapping_sub(1)) != Class::Symbol || self.at(at.wrapping_sub(1)) == "]");
            at = match word {
                "operator" => self.after(at + 1),
                _ if opens && self.class(at - 1) != Class::Literal => self.after_angles(at).unwrap_or(at + 1),
                _ => self.after(at),
            };
        }
    }

    /// The ranges of tokens between the commas from `first` up to `end`.
    pub fn split_commas(&self, first: usize, end: usize) -> Vec<(usize, usize)> {
        let (mut parts, mut at) = (Vec::new(), first);
        while at < end {
            let next = self.find_outside(at, if self.at(end) == ">" { &[",", ">"] } else { &[","] }).min(end);
            parts.push((at, next));
            at = next + 1;
        }
        parts
    }

    pub fn after_attributes(&self, mut at: usize) -> usize {
        loop {
            at = match self.at(at) {
                "[" if self.at(at + 1) == "[" => self.after(at),
                "__attribute__" | "__attribute" | "alignas" | "__declspec" | "asm" | "__asm" | "__asm__"
                    if self.at(at + 1) == "(" =>
                {
                    self.after(at + 1)
                }
                _ => return at,
            };
        }
    }

    /// The tokens as text on one line, less those that are not wanted. Tokens that touched still touch.
    pub fn joined(&self, first: usize, end: usize, is_wanted: impl Fn(usize) -> bool) -> String {
        let (mut text, mut at) = (String::new(), first);
        while at < end.min(self.len()) {
            let next = self.after_attributes(at);
            if next == at && is_wanted(at) {
                if !text.is_empty() && (self.end_before(at) < self.start(at) || !is_wanted(at - 1)) {
                    text.push(' ');
                }
                text += self.at(at);
            }
            at = next.max(at + 1);
        }
        text
    }
}
