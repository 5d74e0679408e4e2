//! One line of a model: a function, an alias, a constant or a field.

use std::sync::{Arc, OnceLock};

use offsight_grammar::{
    Expr, Name, NameKind, Oracle, Signature, SyntaxError, TypeId, parse_expression, parse_signature, parse_type,
};
use offsight_image::base_name;
use rustc_hash::FxHashMap;

use super::ModelError;

/// The names under which constructors and conversion functions are filed.
pub(crate) const CONSTRUCTOR: &str = "Self";
pub(crate) const CONVERSION: &str = "operator T";

pub(crate) type Items = FxHashMap<String, Vec<Arc<Item>>>;

pub(crate) fn friend_key(name: &str) -> String {
    format!("friend {name}")
}

/// An expression in a model file. It is parsed once, on first use.
#[derive(Debug)]
pub(crate) struct Code {
    pub text: String,
    pub file: Arc<str>,
    pub line: usize,
    parsed: OnceLock<Result<Expr, SyntaxError>>,
}

/// Models are parsed outside any scope, so spacing decides: `a < b` compares, and `a<b>` does not.
struct BySpacing<'a>(&'a str);

impl BySpacing<'_> {
    fn has_space_at(&self, offset: usize) -> bool {
        self.0[offset..].starts_with(char::is_whitespace)
    }
}

impl Oracle for BySpacing<'_> {
    fn kind(&mut self, name: &Name) -> NameKind {
        if self.has_space_at(name.span().range().end) { NameKind::Value } else { NameKind::Other }
    }

    fn is_data_member(&mut self, offset: u32) -> bool {
        self.0[offset as usize..]
            .find(|c: char| c == '<' || c.is_whitespace())
            .is_some_and(|at| self.has_space_at(offset as usize + at))
    }
}

impl Code {
    pub fn new(text: String, file: Arc<str>, line: usize) -> Code {
        Code { text, file, line, parsed: OnceLock::new() }
    }

    pub fn error(&self, message: impl Into<String>) -> ModelError {
        ModelError { file: self.file.to_string(), line: self.line, message: message.into() }
    }

    fn syntax_error(&self, error: &SyntaxError, text: &str) -> ModelError {
        self.error(format!("{error}, in `{}`", text.trim()))
    }

    pub fn expr(&self) -> Result<&Expr, ModelError> {
        let parsed = self.parsed.get_or_init(|| parse_expression(&self.text, &mut BySpacing(&self.text)));
        parsed.as_ref().map_err(|error| self.syntax_error(error, &self.text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ItemKind {
    /// A member function, or a function of a namespace.
    Function,
    StaticFunction,
    Friend,
    Alias,
    Constant,
    /// Where an implementation keeps a value. Only the model itself sees it.
    Field,
}

#[derive(Debug)]
pub(crate) struct Item {
    pub kind: ItemKind,
    pub name: String,
    pub is_explicit: bool,
    /// The key without its leading keywords.
    pub head: String,
    pub body: Code,
    pub when: Option<Code>,
    pub requires: Option<Code>,
    /// What to say if `requires` fails.
    pub otherwise: Option<String>,
    signature: OnceLock<Result<Signature, SyntaxError>>,
}

impl PartialEq for Item {
    fn eq(&self, other: &Item) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Item {
    pub fn new(key: &str, body: Code) -> Item {
        let key = key.trim();
        let (keyword, head) = key
            .split_once(' ')
            .filter(|(word, _)| ["using", "static", "friend", "explicit"].contains(word))
            .unwrap_or(("", key));
        let head = head.trim();
        let kind = match (keyword, head.ends_with(')')) {
            ("using", _) => ItemKind::Alias,
            ("static", true) => ItemKind::StaticFunction,
            ("static", false) => ItemKind::Constant,
            ("friend", _) => ItemKind::Friend,
            (_, true) => ItemKind::Function,
            (_, false) => ItemKind::Field,
        };
        let name = match head.strip_prefix("operator") {
            Some(rest) if rest.starts_with("()") && rest.len() > 2 => "operator()",
            _ => base_name(head.split('(').next().unwrap_or(head).trim_end()),
        };
        let (name, head) = (name.to_string(), head.to_string());
        Item {
            kind,
            name,
            is_explicit: keyword == "explicit",
            head,
            body,
            when: None,
            requires: None,
            otherwise: None,
            signature: OnceLock::new(),
        }
    }

    pub fn is_function(&self) -> bool {
        matches!(self.kind, ItemKind::Function | ItemKind::StaticFunction | ItemKind::Friend)
    }

    /// Whether only models may use it.
    pub fn is_private(&self) -> bool {
        self.kind == ItemKind::Field || self.name.starts_with('_') && !self.name.starts_with("__")
    }

    pub fn key(&self) -> String {
        match self.kind {
            ItemKind::Friend => friend_key(&self.name),
            _ if self.name.starts_with("operator ") => CONVERSION.to_string(),
            _ => self.name.clone(),
        }
    }

    /// An alias or a constant has the signature of a function without parameters.
    pub fn signature(&self) -> Result<&Signature, ModelError> {
        let parse = || {
            if self.is_function() { parse_signature(&self.head) } else { parse_signature(&format!("{}()", self.head)) }
        };
        self.signature.get_or_init(parse).as_ref().map_err(|error| self.body.syntax_error(error, &self.head))
    }

    /// The type that a conversion function converts to.
    pub fn converts_to(&self) -> Result<TypeId, ModelError> {
        let text = self.name.trim_start_matches("operator ");
        parse_type(text, &mut BySpacing(text)).map_err(|error| self.body.syntax_error(&error, text))
    }

    pub fn validate(&self) -> Result<(), ModelError> {
        self.signature()?;
        if self.key() == CONVERSION {
            self.converts_to()?;
        }
        [Some(&self.body), self.when.as_ref(), self.requires.as_ref()]
            .into_iter()
            .flatten()
            .try_for_each(|code| code.expr().map(drop))
    }
}
