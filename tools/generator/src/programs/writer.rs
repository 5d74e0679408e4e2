//! What is known while a program is written.
//!
//! The writer does not look names up. It only remembers enough to write what is likely to compile, and the compiler
//! says what must be dropped.

use std::collections::HashSet;

use super::text::{File, Text};
use crate::random::Random;

/// Each arithmetic type, with a literal of it.
pub const ARITHMETIC: [(&str, &str); 7] = [
    ("int", "2"),
    ("long", "3L"),
    ("unsigned", "4u"),
    ("double", "1.5"),
    ("char", "'c'"),
    ("short", "short(5)"),
    ("bool", "true"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Value,
    Function,
    Object,
    Class,
    Enum,
    Alias,
    ClassTemplate,
    VariableTemplate,
    AliasTemplate,
    Namespace,
    /// Known by its symbol.
    Operator,
    Pack,
}

impl Role {
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Role::Value => &["a", "b", "c", "d", "e"],
            Role::Function => &["f", "g", "h"],
            Role::Object => &["x", "y", "z", "w"],
            Role::Class => &["A", "B", "C"],
            Role::Enum => &["E", "F"],
            Role::Alias => &["I", "J"],
            Role::ClassTemplate => &["W", "X"],
            Role::VariableTemplate => &["v"],
            Role::AliasTemplate => &["Y"],
            Role::Namespace => &["n", "m"],
            Role::Operator => &["+", "-", "*", "|", "==", "<", "!=", "<=>"],
            Role::Pack => &["rest"],
        }
    }
}

/// What a parameter is meant to be given.
#[derive(Clone, Debug, PartialEq)]
pub enum Takes {
    Arithmetic(usize),
    /// A value of the class or enum with this qualified name.
    Named(String),
    Pointer,
    Anything,
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub role: Role,
    pub name: String,
    /// The qualifiers that lead to it, as in `n::A::`.
    pub path: String,
    /// Only its plain name can be written, since it is in a function.
    pub is_local: bool,
    /// It is a member that needs an object.
    pub needs_object: bool,
    /// The qualified name of its class or enum.
    pub of: String,
    pub takes: Vec<Takes>,
    /// A function can be given template arguments.
    pub is_template: bool,
}

impl Declared {
    pub fn qualified(&self) -> String {
        format!("{}{}", self.path, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Namespace,
    Class,
    Block,
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub level: Level,
    pub path: String,
    /// The names that it declares, and its functions' signatures.
    pub taken: Vec<String>,
    /// `T` is a template's parameter here.
    pub has_t: bool,
    pub is_local: bool,
}

pub struct Writer {
    pub random: Random,
    pub text: Text,
    pub file: File,
    pub scope: Scope,
    pub declared: Vec<Declared>,
    /// What namespaces declare in this unit, by qualified name.
    pub in_unit: HashSet<String>,
    /// What the first unit defines, so that the second keeps its namesakes to itself.
    pub in_first_unit: HashSet<String>,
    /// Inside a class that allows it: the definitions of members that are to follow the class.
    pub definitions: Option<Vec<String>>,
    /// The path, the name and a declaration of each definition that a block could repeat.
    pub redeclarable: Vec<(String, &'static str, String)>,
    /// How many inline namespaces are open, and the namespaces that were opened outside any.
    pub inline_depth: usize,
    opened: HashSet<String>,
    last_number: usize,
}

/// Whether two qualified names, with any parameters, may be one. A type has several spellings.
fn may_be_one(a: &str, b: &str) -> bool {
    let Some(((name, own), (other, theirs))) = a.split_once('(').zip(b.split_once('(')) else { return a == b };
    let types = |list: &str| -> Vec<String> {
        let last_word =
            |ty: &str| ty.rsplit([':', ' ']).find(|word| word.contains(char::is_alphabetic)).map(String::from);
        list.split(',').filter_map(|ty| last_word(ty.trim_end_matches(')'))).collect()
    };
    let (own, theirs, aliases) = (types(own), types(theirs), Role::Alias.names());
    let may_match =
        |(a, b): (&String, &String)| a == b || aliases.contains(&a.as_str()) || aliases.contains(&b.as_str());
    name == other && own.len() == theirs.len() && own.iter().zip(&theirs).all(may_match)
}

impl Writer {
    pub fn new(random: Random) -> Writer {
        Writer {
            random,
            text: Text::default(),
            file: File::Shared,
            scope: Scope {
                level: Level::Namespace,
                path: String::new(),
                taken: Vec::new(),
                has_t: false,
                is_local: false,
            },
            declared: Vec::new(),
            in_unit: HashSet::new(),
            in_first_unit: HashSet::new(),
            definitions: None,
            redeclarable: Vec::new(),
            inline_depth: 0,
            opened: HashSet::new(),
            last_number: 100,
        }
    }

    /// No two declarations have one value.
    pub fn number(&mut self) -> usize {
        self.last_number += 7;
        self.last_number
    }

    pub fn one(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.below(choices.len())]
    }

    pub fn maybe(&mut self, percent: usize, text: &'static str) -> &'static str {
        if self.random.percent(percent) { text } else { "" }
    }

    /// A line of the group that is open.
    pub fn part(&mut self, text: impl Into<String>) {
        self.text.push(self.file, text.into(), false);
    }

    /// A line that can be dropped by itself.
    pub fn line(&mut self, text: impl Into<String>) {
        let is_joined = self.random.percent(4);
        self.text.begin();
        self.text.push(self.file, text.into(), is_joined);
        self.text.end();
    }

    pub fn group(&mut self, head: impl Into<String>, tail: &str, body: impl FnOnce(&mut Self)) {
        self.text.begin();
        self.part(head);
        body(self);
        self.part(tail);
        self.text.end();
    }

    /// `name` is empty for a scope that adds no qualifier.
    pub fn inside(&mut self, level: Level, name: &str, body: impl FnOnce(&mut Self)) {
        let path = if name.is_empty() { self.scope.path.clone() } else { format!("{}{name}::", self.scope.path) };
        let is_local = self.scope.is_local || level == Level::Block;
        let inner = Scope { level, path, taken: Vec::new(), has_t: self.scope.has_t, is_local };
        let (outer, known) = (std::mem::replace(&mut self.scope, inner), self.declared.len());
        body(self);
        if level == Level::Block {
            self.declared.truncate(known);
        }
        self.scope = outer;
    }

    pub fn is_taken(&self, key: &str) -> bool {
        match self.scope.level {
            Level::Namespace => self.in_unit.contains(&format!("{}{key}", self.scope.path)),
            _ => self.scope.taken.iter().any(|taken| taken == key),
        }
    }

    /// Whether a name or a signature was still free in this scope.
    pub fn take(&mut self, key: &str) -> bool {
        let is_free = !self.is_taken(key);
        match self.scope.level {
            Level::Namespace => _ = self.in_unit.insert(format!("{}{key}", self.scope.path)),
            _ => self.scope.taken.push(key.into()),
        }
        is_free
    }

    /// Whether a definition with linkage would clash with the other unit's.
    pub fn clashes(&self, key: &str) -> bool {
        let key = format!("{}{key}", self.scope.path);
        self.scope.level == Level::Namespace && self.in_first_unit.iter().any(|other| may_be_one(&key, other))
    }

    /// A name that is free here. Now and then it is one that is usually something else's.
    pub fn fresh(&mut self, role: Role) -> Option<&'static str> {
        let other = match role {
            Role::Value => Role::Function,
            Role::Alias => Role::Class,
            Role::Class => Role::Value,
            _ => role,
        };
        let names = if self.random.percent(4) { other.names() } else { role.names() };
        let free: Vec<&str> = names.iter().copied().filter(|name| !self.is_taken(name)).collect();
        let name = *free.get(self.random.below(free.len()))?;
        self.take(name);
        Some(name)
    }

    /// A namesake in an inline namespace would make the next opening ill-formed, which clang does not report.
    pub fn namespace_name(&mut self) -> &'static str {
        let name = self.one(Role::Namespace.names());
        let qualified = format!("{}{name}", self.scope.path);
        if self.inline_depth == 0 {
            self.opened.insert(qualified);
        } else if self.opened.contains(&qualified) {
            return "p";
        }
        name
    }

    /// An inline or an unnamed namespace.
    pub fn transparent_namespace(&mut self, is_inline: bool, body: impl FnOnce(&mut Self)) {
        self.inline_depth += usize::from(is_inline);
        self.group(if is_inline { "inline namespace v1 {" } else { "namespace {" }, "}", body);
        self.inline_depth -= usize::from(is_inline);
    }

    pub fn declare(&mut self, role: Role, name: &str) -> &mut Declared {
        self.declared.push(Declared {
            role,
            name: name.into(),
            path: self.scope.path.clone(),
            is_local: self.scope.is_local,
            needs_object: false,
            of: String::new(),
            takes: Vec::new(),
            is_template: false,
        });
        let last = self.declared.len() - 1;
        &mut self.declared[last]
    }

    pub fn choose(&mut self, test: impl Fn(&Declared) -> bool) -> Option<Declared> {
        let all: Vec<&Declared> = self.declared.iter().filter(|own| test(own)).collect();
        all.get(self.random.below(all.len())).map(|own| (*own).clone())
    }

    /// Something that can be named without an object, more often than not from the scopes around.
    pub fn any(&mut self, role: Role) -> Option<Declared> {
        let (here, is_near) = (self.scope.path.clone(), self.random.percent(55));
        let is_usable = |own: &Declared| {
            let is_around = here.starts_with(&own.path);
            own.role == role && (is_around || !is_near && !own.needs_object)
        };
        self.choose(is_usable)
    }

    /// One way to write a name. The short ways may well find a namesake.
    pub fn spell(&mut self, declared: &Declared) -> String {
        let is_around = self.scope.path.starts_with(&declared.path);
        if declared.is_local || self.random.percent(if is_around { 80 } else { 15 }) {
            return declared.name.clone();
        }
        match declared.path.split_once("::") {
            Some((_, rest)) if self.random.percent(15) => format!("{rest}{}", declared.name),
            _ => {
                format!("{}{}", self.maybe(if declared.path.is_empty() { 100 } else { 40 }, "::"), declared.qualified())
            }
        }
    }

    /// The way to write a name that is most likely to find it.
    pub fn spell_fully(&self, declared: &Declared) -> String {
        if declared.is_local { declared.name.clone() } else { format!("::{}", declared.qualified()) }
    }

    pub fn named(&mut self, role: Role) -> Option<String> {
        let declared = self.any(role)?;
        Some(self.spell(&declared))
    }
}

#[cfg(test)]
mod tests {
    use super::may_be_one;

    #[test]
    fn two_spellings_of_a_function_clash() {
        assert!(may_be_one("n::f(const ::n::A &, int)", "n::f(const A &, m::I)"));
        assert!(!may_be_one("n::f(const A &, int)", "n::f(const B &, int)"));
        assert!(!may_be_one("f(int)", "n::f(int)"));
    }
}
