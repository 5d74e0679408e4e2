//! What only a kernel's source says of a variable: whether it can change, and what it was set to.
//!
//! This reads tokens as they are written, and takes every doubt for a change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use gimli::constants::*;
use offsight_image::{Die, base_name};
use rustc_hash::FxHashMap;

use crate::Process;

/// Each token with its line. A directive is one token.
type Tokens = Vec<(u32, String)>;
type Read = dyn Fn(&Path) -> Option<Tokens> + Send + Sync;

/// The words that name no variable, and take what follows them in parentheses by value.
pub(super) const PLAIN_WORDS: [&str; 30] = [
    "if",
    "while",
    "switch",
    "return",
    "sizeof",
    "static_cast",
    "const",
    "true",
    "false",
    "std",
    "bool",
    "char",
    "short",
    "int",
    "long",
    "signed",
    "unsigned",
    "float",
    "double",
    "size_t",
    "ptrdiff_t",
    "int8_t",
    "int16_t",
    "int32_t",
    "int64_t",
    "uint8_t",
    "uint16_t",
    "uint32_t",
    "uint64_t",
    "uint",
];
pub(super) const CHANGES: [&str; 13] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
/// Bounds each search for a bracket or for the start of a statement.
const MAX_REACH: usize = 1 << 10;

#[derive(Clone, Default)]
pub(crate) struct Sources {
    read: Option<Arc<Read>>,
    files: Arc<Mutex<FxHashMap<PathBuf, Option<Arc<Tokens>>>>>,
}

impl Process {
    /// `read` gives the tokens of a source file with their lines, if it is as it was when the program was built.
    pub fn read_sources_with(&mut self, read: impl Fn(&Path) -> Option<Tokens> + Send + Sync + 'static) {
        self.sources = Sources { read: Some(Arc::new(read)), files: Arc::default() };
    }
}

/// The declaration of a variable or a member.
pub(super) struct Declared {
    tokens: Arc<Tokens>,
    /// The index of its name.
    at: usize,
}

pub(super) fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !token.ends_with(['"', '\''])
}

/// Whether an operator after this token has two operands.
pub(super) fn ends_operand(token: &str) -> bool {
    token != "return" && token.ends_with(|c: char| c.is_alphanumeric() || "_]".contains(c))
}

/// Whether a directive defines a macro whose own text has this variable, which a use of it may then change.
fn is_macro_naming(directive: &str, name: &str) -> bool {
    let Some(definition) = directive.strip_prefix('#').and_then(|rest| rest.trim_start().strip_prefix("define")) else {
        return false;
    };
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let has_name = |text: &str| text.split(|c| !is_part(c)).any(|word| word == name);
    let rest = definition.trim_start().trim_start_matches(is_part);
    let parameters = rest.strip_prefix('(').and_then(|rest| rest.split(')').next());
    has_name(rest) && !parameters.is_some_and(has_name)
}

/// Whether the unit has a function of this name, and none that could change an argument.
fn takes_copies(unit: &Die<'_>, name: &str) -> bool {
    let can_change = |parameter: Die<'_>| {
        let ty = parameter.inherited(|die| die.reference(DW_AT_type));
        let mut chain = std::iter::successors(ty, |ty| ty.reference(DW_AT_type)).take(16).map(|ty| ty.tag());
        let mut chain = chain.by_ref().filter(|tag| *tag != DW_TAG_typedef);
        chain.next() == Some(DW_TAG_reference_type) && chain.next() != Some(DW_TAG_const_type)
    };
    let functions = unit.descendants_with(|tag| tag == DW_TAG_subprogram);
    let mut named = functions.filter(|function| function.name().map(base_name) == Some(name)).peekable();
    named.peek().is_some()
        && !named.any(|function| function.children_with(|tag| tag == DW_TAG_formal_parameter).any(can_change))
}

impl Declared {
    /// `None` if the source cannot be had.
    pub fn of(process: &Process, die: &Die<'_>) -> Option<Declared> {
        let (place, name, Sources { read, files }) = (die.declared_at()?, die.name()?, &process.sources);
        let (read, mut files) = (read.as_ref()?, files.lock().unwrap_or_else(PoisonError::into_inner));
        let file: &Path = &place.file;
        let tokens = files.entry(file.to_path_buf()).or_insert_with(|| read(file).map(Arc::new)).clone()?;
        let start = tokens.partition_point(|(line, _)| *line < place.line);
        let at =
            start + tokens[start..].iter().take_while(|(line, _)| *line == place.line).position(|it| it.1 == name)?;
        Some(Declared { tokens, at })
    }

    /// Empty beyond either end.
    fn token(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |(_, text)| text)
    }

    /// The tokens before `at`, nearest first, without what is in brackets that close before it.
    fn backwards(&self, at: usize) -> impl Iterator<Item = (usize, &str)> {
        let mut depth = 0_usize;
        (0..at).rev().take(MAX_REACH).map(|at| (at, self.token(at))).filter(move |(_, token)| {
            depth += usize::from(matches!(*token, ")" | "]" | "}"));
            let is_outside = depth == 0;
            depth = depth.saturating_sub(usize::from(matches!(*token, "(" | "[" | "{")));
            is_outside
        })
    }

    /// The index after the bracket that closes the one at `at`.
    fn after_brackets(&self, at: usize) -> usize {
        let mut depth = 0;
        let closes = |at: &usize| {
            depth += i32::from(matches!(self.token(*at), "(" | "[" | "{"));
            depth -= i32::from(matches!(self.token(*at), ")" | "]" | "}"));
            depth <= 0
        };
        (at..self.tokens.len()).find(closes).map_or(self.tokens.len(), |close| close + 1)
    }

    pub fn is_mutable(&self) -> bool {
        self.backwards(self.at)
            .take_while(|(_, token)| !matches!(*token, ";" | "{"))
            .any(|(_, token)| token == "mutable")
    }

    /// What a local is set to where it is declared.
    pub fn initialiser(&self) -> Option<Vec<&str>> {
        let start = self.at + 1;
        let mut end = start + usize::from(self.token(start) == "=");
        while !matches!(self.token(end), "," | ";") {
            if matches!(self.token(end), "" | ")" | "}" | ":") && self.token(start) != "=" || end > start + MAX_REACH {
                return None;
            }
            end = if matches!(self.token(end), "(" | "[" | "{") { self.after_brackets(end) } else { end + 1 };
        }
        let tokens = (start..end).map(|at| self.token(at)).skip(usize::from(self.token(start) == "="));
        Some(tokens.collect::<Vec<_>>()).filter(|tokens| !tokens.is_empty())
    }

    /// Whether the file defines this name once, as a number.
    pub fn defines_number(&self, name: &str) -> bool {
        let directives = self.tokens.iter().filter_map(|(_, text)| text.strip_prefix('#'));
        let words =
            directives.map(|text| text.split("//").next().unwrap_or(text).split_whitespace().collect::<Vec<_>>());
        let definitions: Vec<_> = words.filter(|words| words.get(..2) == Some(&["define", name])).collect();
        let is_number =
            |text: &str| text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(char::is_alphanumeric);
        matches!(&definitions[..], [words] if words.len() == 3 && is_number(words[2].trim_matches(['(', ')'])))
    }

    /// Whether nothing in its scope can change the variable. The scope reaches at least to `line`.
    /// The elements and members of an object count, and what a pointer points to does not.
    pub fn is_constant(&self, die: &Die<'_>, is_object: bool, line: u32) -> bool {
        let unit = std::iter::successors(Some(die.clone()), Die::parent).take(MAX_REACH).last();
        let is_parameter = die.tag() == DW_TAG_formal_parameter;
        self.stays(is_parameter, is_object, line, &|name| unit.as_ref().is_some_and(|unit| takes_copies(unit, name)))
    }

    fn stays(&self, is_parameter: bool, is_object: bool, line: u32, takes_copies: &dyn Fn(&str) -> bool) -> bool {
        let (name, mut depth) = (self.token(self.at), -i32::from(is_parameter));
        if self.tokens.iter().any(|(_, token)| is_macro_naming(token, name)) {
            return false;
        }
        for at in self.at + 1..self.tokens.len() {
            match self.token(at) {
                "{" => depth += 1,
                "}" => depth -= 1,
                token if token == name && self.may_change(at, is_object, takes_copies) => return false,
                token if token.starts_with('#') && token.contains("include") => return false,
                _ => {}
            }
            if self.token(at) == "}" && depth < 0 && self.tokens.get(at + 1).is_none_or(|(next, _)| *next > line) {
                return true;
            }
        }
        false
    }

    fn may_change(&self, mut start: usize, is_object: bool, takes_copies: &dyn Fn(&str) -> bool) -> bool {
        let before = |at: usize, back: usize| self.token(at.wrapping_sub(back));
        if matches!(before(start, 1), "." | "->" | "::") {
            return false;
        }
        let mut end = start + 1;
        loop {
            let is_grouping = !matches!(before(start, 2), ">" | ")") && !ends_operand(before(start, 2));
            match (self.token(end), self.token(end + 2)) {
                ("[" | "->", _) if !is_object => return false,
                ("[", _) => end = self.after_brackets(end),
                (".", _) if self.token(end + 1) == "operator" => return true,
                (".", "(") => return !self.token(end + 1).starts_with("get") && self.token(end + 1) != "size",
                (".", _) => end += 2,
                (")", _) if before(start, 1) == "(" && is_grouping => (start, end) = (start - 1, end + 1),
                _ => break,
            }
        }
        let (previous, next) = (before(start, 1), self.token(end));
        if CHANGES.contains(&next) || matches!(previous, "++" | "--") {
            return true;
        }
        if previous == "&" {
            return !ends_operand(before(start, 2));
        }
        // What is left is a reference that is bound to it.
        if !matches!(previous, "(" | "," | "{" | "=" | "?" | ":" | "return")
            || !matches!(next, ")" | "," | "}" | ";" | ":")
        {
            return false;
        }
        let enclosing = self.backwards(start).find(|(_, token)| matches!(*token, "(" | "[" | "{" | ";"));
        match enclosing {
            Some((open, "(")) if matches!(previous, "(" | ",") => !self.copies(open, takes_copies),
            Some((_, "[")) if previous != "=" => false,
            Some((open, bracket)) => {
                let from = if bracket == "{" && matches!(previous, "{" | ",") { open } else { start };
                let mut statement = self.backwards(from).take_while(|(_, token)| !matches!(*token, ";" | "{"));
                previous == "return" && is_object
                    || statement.any(|(_, token)| matches!(token, "&" | "&&" | "decltype"))
            }
            None => true,
        }
    }

    /// Whether what stands before the parenthesis at `open` leaves its operands alone.
    fn copies(&self, open: usize, takes_copies: &dyn Fn(&str) -> bool) -> bool {
        let mut name = open.wrapping_sub(1);
        if self.token(name) == ">" {
            match self.backwards(name).find(|(_, token)| matches!(*token, "<" | ">" | "&" | "&&" | ";")) {
                Some((start, "<")) => name = start.wrapping_sub(1),
                _ => return false,
            }
        }
        let name = self.token(name);
        PLAIN_WORDS.contains(&name) || is_word(name) && takes_copies(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The declaration of the first `at` in a text that has spaces between its tokens.
    fn declared(text: &str) -> Declared {
        let tokens: Tokens = text.split(' ').map(|token| (1, token.to_string())).collect();
        Declared { at: tokens.iter().position(|(_, token)| token == "at").unwrap(), tokens: tokens.into() }
    }

    fn stays(body: &str) -> bool {
        declared(&format!("( id < 1 > at ) {{ {body} }}")).stays(true, true, 1, &|name| name == "by_value")
    }

    #[test]
    fn reading_a_variable_leaves_it_alone() {
        for body in [
            "out [ at ] = at [ 0 ] * 2 ;",
            "size_t i = at ; i += 1 ;",
            "int i = static_cast < int > ( at . get ( 0 ) ) ;",
            "if ( at [ 0 ] ) by_value ( 1 , at ) ;",
            "x = mask & at ; other . at = 1 ;",
        ] {
            assert!(stays(body), "{body}");
        }
    }

    #[test]
    fn a_write_or_a_reference_may_change_it() {
        for body in [
            "at += 1 ;",
            "at [ f ( 0 ) ] ++ ;",
            "-- at [ 0 ] ;",
            "( at ) = 1 ;",
            "p = & at ;",
            "auto & r = at ;",
            "auto & r { at [ 0 ] } ;",
            "auto & r ( at ) ;",
            "auto && r = c ? at : b ;",
            "advance ( 1 , at ) ;",
            "static_cast < id < 1 > & > ( at ) = 1 ;",
            "at . operator += ( 1 ) ;",
        ] {
            assert!(!stays(body), "{body}");
        }
    }

    #[test]
    fn a_declaration_is_read_to_its_own_ends() {
        assert_eq!(declared("int at = f ( a , b ) , c = 1 ;").initialiser().unwrap().concat(), "f(a,b)");
        assert_eq!(declared("int at ;").initialiser(), None);
        assert!(declared("{ mutable int a { 0 } , at ;").is_mutable());
        assert!(!declared("{ mutable int a ; int at ;").is_mutable());
    }

    #[test]
    fn a_macro_may_change_a_variable_that_it_names() {
        assert!(is_macro_naming("# define NEXT ++at", "at") && is_macro_naming("#define ADD(n) at += n", "at"));
        assert!(!is_macro_naming("#define CELL(at) out[at]", "at") && !is_macro_naming("#define N flat", "at"));
    }
}
