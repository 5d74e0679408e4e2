//! Expands an expression's macros as they stand at a point of the unit.
//!
//! Each token carries the macros that it came out of, and those do not expand it again.

use std::borrow::Cow;
use std::rc::Rc;

use offsight_grammar::{Lexical, MAX_NESTING, Span, cpp_tokens};

use super::Outline;
use super::records::{Key, MacroChange};
use crate::uncertain::Doubt;

/// How many tokens one expansion may handle. Long ones count as several.
const MAX_TOKENS: usize = 1 << 18;

/// Their values are those of a compilation, and the program's compilation is over.
pub(crate) const OF_THE_BUILD: [&str; 3] = ["__TIME__", "__DATE__", "__TIMESTAMP__"];

/// The preprocessor gives these a value without a definition.
const BUILT_IN: [&str; 5] = ["__FILE__", "__FILE_NAME__", "__BASE_FILE__", "__COUNTER__", "__INCLUDE_LEVEL__"];

#[derive(Debug, PartialEq)]
pub enum MacroError {
    /// The message says what the preprocessor would object to.
    IllFormed(String, Span),
    TooLarge,
    /// Only the program's own compilation could expand this macro, and its name would become a string.
    OfTheBuild(String, Span),
    /// The macro's name, and why its definition cannot be known.
    Uncertain(String, Doubt, Span),
}

/// An expression with its macros expanded.
#[derive(Debug)]
pub struct Expansion {
    pub text: String,
    /// Where each token starts in `text`, and the user's text that it came from.
    origins: Vec<(u32, Span)>,
}

impl Expansion {
    /// The user's text that a span of the expansion came from.
    pub fn origin(&self, span: Span) -> Span {
        let origin = |at: u32| {
            self.origins[..self.origins.partition_point(|(start, _)| *start <= at)].last().map(|(_, origin)| *origin)
        };
        let (first, last) =
            (origin(span.start).unwrap_or_default(), origin(span.end.saturating_sub(1)).unwrap_or_default());
        Span { start: first.start.min(last.start), end: first.end.max(last.end) }
    }
}

#[derive(Clone)]
struct Token<'a> {
    text: Cow<'a, str>,
    kind: Lexical,
    follows_blank: bool,
    /// It did not stand beside the token before it, so it must be kept from joining that.
    is_new: bool,
    /// The preprocessor would have expanded it by now.
    stands_for_value: bool,
    origin: Span,
    hidden: Rc<[Key]>,
}

fn lex(text: &str) -> Vec<Token<'_>> {
    let (mut end, hidden): (usize, Rc<[Key]>) = (0, Rc::new([]));
    let token = |token: offsight_grammar::CppToken| {
        let follows_blank = std::mem::replace(&mut end, token.range.end) < token.range.start;
        let origin = Span::new(token.range.start, token.range.end);
        Token {
            text: text[token.range].into(),
            kind: token.kind,
            follows_blank,
            is_new: false,
            stands_for_value: false,
            origin,
            hidden: hidden.clone(),
        }
    };
    cpp_tokens(text.as_bytes()).joined().without_directives().map(token).collect()
}

struct Definition<'a> {
    /// `None` if it is not like a function.
    parameters: Option<Vec<Cow<'a, str>>>,
    is_variadic: bool,
    body: Vec<Token<'a>>,
}

impl<'a> Definition<'a> {
    fn read(text: &'a str) -> Definition<'a> {
        let mut body = lex(text);
        if !body.get(1).is_some_and(|open| open.text == "(" && !open.follows_blank) {
            return Definition { parameters: None, is_variadic: false, body: body.split_off(1.min(body.len())) };
        }
        let close = body.iter().position(|token| token.text == ")").unwrap_or(body.len() - 1);
        let (rest, is_variadic) = (body.split_off(close + 1), body[close - 1].text == "...");
        let mut names: Vec<_> =
            body[1..].iter().filter(|token| token.kind == Lexical::Word).map(|token| token.text.clone()).collect();
        if is_variadic && body[close - 2].kind != Lexical::Word {
            names.push("__VA_ARGS__".into());
        }
        Definition { parameters: Some(names), is_variadic, body: rest }
    }

    fn parameter(&self, token: &Token<'_>) -> Option<usize> {
        self.parameters.as_ref()?.iter().position(|name| *name == token.text)
    }
}

fn stringified(tokens: &[Token<'_>]) -> String {
    let mut text = String::from('"');
    for (index, token) in tokens.iter().enumerate() {
        text.extend((index > 0 && token.follows_blank).then_some(' '));
        text += &if token.kind == Lexical::Quoted {
            token.text.replace('\\', "\\\\").replace('"', "\\\"")
        } else {
            token.text.to_string()
        };
    }
    text + "\""
}

struct Expander<'a> {
    outline: &'a Outline,
    point: u32,
    line: u32,
    budget: usize,
    has_expanded: bool,
}

type Tokens<'a> = Vec<Token<'a>>;

impl<'a> Expander<'a> {
    fn spend(&mut self, tokens: usize) -> Result<(), MacroError> {
        self.budget = self.budget.checked_sub(tokens).ok_or(MacroError::TooLarge)?;
        Ok(())
    }

    /// Takes a call's arguments from `pending`, which is in reverse. Gives its closing parenthesis too.
    fn arguments(
        name: &Token<'a>,
        definition: &Definition<'a>,
        pending: &mut Tokens<'a>,
    ) -> Result<(Vec<Tokens<'a>>, Token<'a>), MacroError> {
        let wanted = definition.parameters.as_ref().map_or(0, Vec::len);
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0_usize);
        pending.pop();
        while let Some(token) = pending.pop() {
            match &*token.text {
                ")" if depth == 0 => {
                    arguments.extend((wanted > 0 || !current.is_empty()).then_some(current));
                    arguments.extend((definition.is_variadic && arguments.len() + 1 == wanted).then(Vec::new));
                    if arguments.len() == wanted {
                        return Ok((arguments, token));
                    }
                    let message =
                        format!("the macro `{}` takes {wanted} arguments, not {}", name.text, arguments.len());
                    return Err(MacroError::IllFormed(message, name.origin));
                }
                "," if depth == 0 && !(definition.is_variadic && arguments.len() + 1 == wanted) => {
                    arguments.push(std::mem::take(&mut current))
                }
                other => {
                    depth = depth + usize::from(other == "(") - usize::from(other == ")");
                    current.push(token);
                }
            }
        }
        Err(MacroError::IllFormed(format!("the arguments of the macro `{}` are never closed", name.text), name.origin))
    }

    /// Gives the parameters in `body` their arguments, and applies `#`, `##` and `__VA_OPT__`.
    fn substitute(
        &mut self,
        definition: &Definition<'a>,
        body: &[Token<'a>],
        arguments: &[Tokens<'a>],
        depth: usize,
    ) -> Result<Tokens<'a>, MacroError> {
        let (mut out, mut at, mut pastes, mut left_is_empty) = (Tokens::new(), 0, false, false);
        let has_rest = definition.is_variadic && arguments.last().is_some_and(|rest| !rest.is_empty());
        while let Some(token) = body.get(at) {
            at += 1;
            let next = body.get(at);
            let mut piece = match (&*token.text, definition.parameter(token)) {
                ("##", _) => {
                    pastes = true;
                    continue;
                }
                ("#", _) if let Some(index) = next.and_then(|next| definition.parameter(next)) => {
                    at += 1;
                    if let Some(own) = arguments[index].iter().find(|own| own.stands_for_value) {
                        return Err(MacroError::OfTheBuild(own.text.to_string(), own.origin));
                    }
                    vec![Token { text: stringified(&arguments[index]).into(), kind: Lexical::Quoted, ..token.clone() }]
                }
                ("__VA_OPT__", _) if depth < MAX_NESTING => {
                    let mut open = 0_isize;
                    let closes = |token: &Token<'_>| {
                        open += isize::from(token.text == "(") - isize::from(token.text == ")");
                        open <= 0
                    };
                    let close = body[at..].iter().position(closes).map_or(body.len(), |length| at + length);
                    let inner = body.get(std::mem::replace(&mut at, close + 1) + 1..close).filter(|_| has_rest);
                    self.substitute(definition, inner.unwrap_or_default(), arguments, depth + 1)?
                }
                // `, ## __VA_ARGS__` drops the comma if nothing follows it.
                (_, Some(index))
                    if pastes
                        && definition.is_variadic
                        && index + 1 == arguments.len()
                        && out.last().is_some_and(|last| last.text == ",") =>
                {
                    pastes = false;
                    out.pop_if(|_| !has_rest);
                    arguments[index].clone()
                }
                (_, Some(index)) if pastes || next.is_some_and(|next| next.text == "##") => arguments[index].clone(),
                (_, Some(index)) => self.expand(arguments[index].clone(), depth + 1)?,
                _ => vec![token.clone()],
            };
            let parameters = definition.parameters.as_ref().map_or(0, Vec::len);
            self.spend(piece.iter().map(|own| 1 + own.text.len() / 16).sum::<usize>() + 1 + parameters / 64)?;
            if let Some(first) = piece.first_mut() {
                first.follows_blank = token.follows_blank;
            }
            let is_empty = piece.is_empty() && (!pastes || left_is_empty);
            if let Some(left) = out.last_mut().filter(|_| pastes && !left_is_empty && !piece.is_empty()) {
                left.text = format!("{}{}", left.text, piece.remove(0).text).into();
                left.kind = cpp_tokens(left.text.as_bytes()).next().map_or(left.kind, |joined| joined.kind);
                self.spend(left.text.len())?;
            }
            (pastes, left_is_empty) = (false, is_empty);
            out.extend(piece);
        }
        Ok(out)
    }

    fn expand(&mut self, mut pending: Tokens<'a>, depth: usize) -> Result<Tokens<'a>, MacroError> {
        self.spend(pending.len())?;
        if depth > MAX_NESTING {
            return Err(MacroError::TooLarge);
        }
        pending.reverse();
        let mut out = Tokens::new();
        while let Some(token) = pending.pop() {
            let key = Key::of(&token.text);
            if token.kind != Lexical::Word || token.hidden.contains(&key) {
                out.push(token);
                continue;
            }
            if token.text == "__LINE__" {
                self.has_expanded = true;
                out.push(Token { text: self.line.to_string().into(), kind: Lexical::Number, ..token });
                continue;
            }
            if BUILT_IN.iter().chain(&OF_THE_BUILD).any(|name| *name == token.text) {
                out.push(Token { stands_for_value: true, ..token });
                continue;
            }
            let written = self.outline.definition(&token.text, self.point);
            self.spend(written.map_or(0, str::len) / 16)?;
            let definition = written.map(Definition::read);
            if let Some(doubt) = self.outline.uncertain.of_macro(key, self.point, definition.is_some()) {
                return Err(MacroError::Uncertain(token.text.into(), doubt.clone(), token.origin));
            }
            let is_called = pending.last().is_some_and(|next| next.text == "(");
            let Some(definition) = definition.filter(|definition| definition.parameters.is_none() || is_called) else {
                out.push(token);
                continue;
            };
            let (arguments, last) = match definition.parameters {
                Some(_) => Expander::arguments(&token, &definition, &mut pending)?,
                None => (Vec::new(), token.clone()),
            };
            let hidden: Rc<[Key]> =
                token.hidden.iter().filter(|key| last.hidden.contains(key)).copied().chain([key]).collect();
            let origin = Span { start: token.origin.start, end: last.origin.end.max(token.origin.end) };
            let mut replacement = self.substitute(&definition, &definition.body, &arguments, depth)?;
            let copied = replacement.iter().filter(|own| !own.hidden.is_empty());
            self.spend(copied.map(|own| (own.hidden.len() + hidden.len()) / 8).sum::<usize>() + token.hidden.len())?;
            for (index, own) in replacement.iter_mut().enumerate() {
                own.hidden = if own.hidden.is_empty() {
                    hidden.clone()
                } else {
                    own.hidden.iter().chain(&*hidden).copied().collect()
                };
                (own.origin, own.is_new) = (origin, true);
                own.follows_blank = if index == 0 { token.follows_blank } else { own.follows_blank };
            }
            if let Some(next) = pending.last_mut() {
                next.is_new = true;
            }
            self.has_expanded = true;
            pending.extend(replacement.into_iter().rev());
        }
        Ok(out)
    }
}

impl Outline {
    pub(crate) fn macro_changes(&self) -> &[MacroChange] {
        &self.macros
    }

    pub(crate) fn macro_name(&self, change: &MacroChange) -> Option<&str> {
        self.macro_text.get(change.definition.range())?.split([' ', '(']).next().filter(|name| !name.is_empty())
    }

    pub(crate) fn changes_of(&self, key: Key) -> &[MacroChange] {
        let rest = &self.macros[self.macros.partition_point(|change| change.key < key)..];
        &rest[..rest.partition_point(|change| change.key == key)]
    }

    /// What follows `#define`, if the word is a macro at this point.
    pub fn definition(&self, word: &str, point: u32) -> Option<&str> {
        let changes = self.changes_of(Key::of(word));
        let change = changes[..changes.partition_point(|change| change.point <= point)].last()?;
        let is_ours = OF_THE_BUILD.contains(&word)
            || self.files.get(change.file as usize).is_some_and(|file| file.path.as_os_str() == crate::PROLOGUE);
        self.macro_text.get(change.definition.range()).filter(|text| !text.is_empty() && !is_ours)
    }

    /// `None` if the text uses no macro. `line` is what `__LINE__` gives.
    pub fn expand(&self, text: &str, point: u32, line: u32) -> Result<Option<Expansion>, MacroError> {
        let may_expand = |word: &str| {
            word == "__LINE__"
                || self.definition(word, point).is_some()
                || self.uncertain.of_macro(Key::of(word), point, false).is_some()
        };
        if !cpp_tokens(text.as_bytes()).any(|token| token.kind == Lexical::Word && may_expand(&text[token.range])) {
            return Ok(None);
        }
        let mut expander = Expander { outline: self, point, line, budget: MAX_TOKENS, has_expanded: false };
        let mut expansion = Expansion { text: String::new(), origins: Vec::new() };
        let mut last = Cow::Borrowed("");
        for token in expander.expand(lex(text), 0)? {
            // `Class::*` is one token to the parser.
            if !expansion.text.is_empty()
                && (token.follows_blank || token.is_new)
                && (&*last, &*token.text) != ("::", "*")
            {
                expansion.text.push(' ');
            }
            expansion.origins.push((expansion.text.len() as u32, token.origin));
            expansion.text += &token.text;
            last = token.text;
            if expansion.text.len() > offsight_grammar::MAX_LENGTH {
                return Err(MacroError::TooLarge);
            }
        }
        Ok(expander.has_expanded.then_some(expansion))
    }
}
