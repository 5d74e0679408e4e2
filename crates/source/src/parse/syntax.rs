//! The parts of a declaration, told by their shape alone.

use super::tokens::{Class, Tokens, specifier_flag};
use crate::{Key, Traits};

const MAX_GROUPS: usize = 64;

/// A name with its qualifiers. Its fields are indices of tokens.
#[derive(Clone, Copy)]
pub(crate) struct Name {
    pub first: usize,
    /// Its last word, or `operator` or `~`.
    pub last: usize,
    pub end: usize,
    /// The word before the last `::`.
    pub qualifier: Option<usize>,
    pub has_arguments: bool,
}

/// `struct X : Base {`, `enum class E : int;` or just `struct X`.
#[derive(Clone, Copy)]
pub(crate) struct TypeHead {
    pub keyword: usize,
    pub name: Option<Name>,
    /// The tokens after the colon.
    pub clause: (usize, usize),
    pub body: Option<usize>,
    pub end: usize,
}

#[derive(Default)]
pub(crate) struct Specifiers {
    pub end: usize,
    pub flags: Traits,
    pub has_type: bool,
    pub head: Option<TypeHead>,
}

#[derive(Default)]
pub(crate) struct Declarator {
    pub name: Option<Name>,
    pub end: usize,
    /// The `(` that makes the name a function's, unless it starts an initialiser.
    pub parameters: Option<usize>,
    pub is_pack: bool,
    /// A `*`, a `&` or a suffix has been applied to the name.
    is_derived: bool,
}

/// What follows a function's declarator.
#[derive(Default)]
pub(crate) struct FunctionTail {
    /// The tokens after `->`.
    pub result: Option<(usize, usize)>,
    pub is_constrained: bool,
    pub end: usize,
}

impl Name {
    pub fn is_qualified(&self) -> bool {
        self.first != self.last
    }
}

impl Tokens<'_> {
    /// The index after an operator's name, given that of `operator`.
    fn after_operator(&self, keyword: usize) -> usize {
        let symbol = keyword + 1;
        match self.at(symbol) {
            "(" | "[" => self.after(symbol),
            "new" | "delete" if self.at(symbol + 1) == "[" => self.after(symbol + 1),
            ">" if matches!(self.at(symbol + 1), ">" | ">=") && self.start(symbol + 1) == self.start(symbol) + 1 => {
                symbol + 2
            }
            _ if self.class(symbol) == Class::Symbol && self.at(symbol) != "::" => symbol + 1,
            "decltype" => self.find_outside(self.after(symbol + 1), &["(", ";"]),
            _ => self.find_outside(symbol, &["(", ";"]),
        }
    }

    pub fn key(&self, name: &Name) -> Key {
        match (self.at(name.last), self.at(name.last + 1)) {
            ("operator", "new" | "delete" | "co_await") => Key::of(&format!("operator {}", self.at(name.last + 1))),
            ("operator", symbol)
                if self.class(name.last + 1) == Class::Symbol && symbol != "::" || symbol.starts_with('"') =>
            {
                Key::of(&(name.last..self.after_operator(name.last)).map(|at| self.at(at)).collect::<String>())
            }
            ("operator", _) => Key::CONVERSION,
            ("~", class) => Key::of(&format!("~{class}")),
            (word, _) => Key::of(word),
        }
    }

    pub fn name(&self, first: usize) -> Option<Name> {
        let (mut at, mut qualifier) = (first + usize::from(self.at(first) == "::"), None);
        loop {
            at += usize::from(qualifier.is_some() && self.at(at) == "template");
            let last = at;
            at = match self.at(at) {
                "operator" => self.after_operator(at),
                "~" if self.is_identifier(at + 1) => at + 2,
                "decltype" | "__decltype" | "__typeof" | "__typeof__" if self.at(at + 1) == "(" => self.after(at + 1),
                _ if self.is_identifier(at) => at + 1,
                _ => return None,
            };
            let has_arguments = self.at(at) == "<";
            if has_arguments {
                at = self.after_angles(at)?;
            }
            if self.at(at) != "::" || self.at(at + 1) == "*" || self.at(last) == "operator" {
                return Some(Name { first, last, end: at, qualifier, has_arguments });
            }
            (at, qualifier) = (at + 1, Some(last));
        }
    }

    fn type_head(&self, keyword: usize) -> Option<TypeHead> {
        let is_enum = self.at(keyword) == "enum";
        let is_scoped = is_enum && matches!(self.at(keyword + 1), "class" | "struct");
        let first = self.after_attributes(keyword + 1 + usize::from(is_scoped));
        let name = if matches!(self.at(first), "{" | ":") { None } else { Some(self.name(first)?) };
        let mut at = name.map_or(first, |name| name.end);
        at += usize::from(matches!(self.at(at), "final" | "__final") && matches!(self.at(at + 1), "{" | ":"));
        let mut head = TypeHead { keyword, name, clause: (at, at), body: None, end: at };
        // `enum E : 3` is a bit-field without a name.
        if self.at(at) == ":" && self.class(at + 1) != Class::Literal {
            head.end = self.find_outside(at + 1, &["{", ";"]);
            head.clause = (at + 1, head.end);
        }
        if self.at(head.end) == "{" {
            (head.body, head.end) = (Some(head.end), self.after(head.end));
        }
        Some(head)
    }

    /// `class` is the name of the class that the declaration is directly in.
    fn starts_declarator(&self, name: &Name, class: Option<&str>) -> bool {
        let (word, next) = (self.at(name.last), self.after_attributes(name.end));
        let is_constructor = name.qualifier.is_some_and(|qualifier| self.at(qualifier) == word)
            || class == Some(word) && !matches!(self.at(next + 1), "*" | "&");
        let is_guide = || class.is_none() && self.at(self.after(next)) == "->";
        matches!(word, "operator" | "~") || self.at(next) == "(" && (is_constructor || is_guide())
    }

    pub fn specifiers(&self, first: usize, class: Option<&str>) -> Option<Specifiers> {
        let (mut found, mut at) = (Specifiers::default(), first);
        loop {
            at = self.after_attributes(at);
            let word = self.at(at);
            at = match self.class(at) {
                Class::Specifier => {
                    found.flags |= specifier_flag(word)?;
                    let has_operand = word == "explicit" && self.at(at + 1) == "("
                        || word == "extern" && self.class(at + 1) == Class::Literal;
                    if has_operand { self.after(at + 1) } else { at + 1 }
                }
                Class::TypeWord => {
                    found.flags.set(Traits::AUTO, word == "auto");
                    found.has_type = true;
                    at + 1
                }
                _ if found.has_type => break,
                _ if word == "typename" => at + 1,
                _ if matches!(word, "class" | "struct" | "union" | "enum") => {
                    let head = self.type_head(at)?;
                    (found.head, found.has_type) = (Some(head), true);
                    head.end
                }
                _ => match self.name(at) {
                    Some(name) if !self.starts_declarator(&name, class) => {
                        found.flags.set(Traits::AUTO, word == "decltype" && self.at(at + 2) == "auto");
                        found.has_type = true;
                        name.end
                    }
                    _ => break,
                },
            };
        }
        Some(Specifiers { end: at, ..found })
    }

    /// The index after `Class::*`, if that starts here.
    fn after_member_pointer(&self, first: usize) -> Option<usize> {
        let end = self.name(first)?.end;
        (self.at(end) == "::" && self.at(end + 1) == "*").then_some(end + 2)
    }

    /// Whether the `(` groups a declarator. In a parameter, which needs no name, it may start a list of parameters.
    fn opens_group(&self, open: usize, needs_name: bool) -> bool {
        let first = self.after_attributes(open + 1);
        needs_name || matches!(self.at(first), "*" | "&" | "&&") || self.after_member_pointer(first).is_some()
    }

    pub fn declarator(&self, first: usize, needs_name: bool) -> Option<Declarator> {
        self.nested_declarator(first, needs_name, 0)
    }

    fn nested_declarator(&self, mut at: usize, needs_name: bool, depth: usize) -> Option<Declarator> {
        let (mut has_pointer, mut is_pack) = (false, false);
        loop {
            at = self.after_attributes(at);
            match self.at(at) {
                "*" | "&" | "&&" => has_pointer = true,
                "..." => is_pack = true,
                _ if self.class(at) == Class::Specifier => {}
                _ if let Some(end) = self.after_member_pointer(at) => (has_pointer, at) = (true, end - 1),
                _ => break,
            }
            at += 1;
        }
        let mut found = if self.at(at) == "(" && self.opens_group(at, needs_name) && depth < MAX_GROUPS {
            let inner = self.nested_declarator(at + 1, needs_name, depth + 1)?;
            (inner.end == self.close(at)).then_some(Declarator { end: self.after(at), ..inner })?
        } else {
            let name = self.name(at);
            Declarator { name, end: name.map_or(at, |name| name.end), ..Declarator::default() }
        };
        loop {
            let at = self.after_attributes(found.end);
            found.end = match self.at(at) {
                "[" => self.after(at),
                "(" => {
                    if !found.is_derived {
                        found.parameters = Some(at);
                    }
                    self.after_qualifiers(self.after(at))
                }
                _ => {
                    found.end = at;
                    break;
                }
            };
            found.is_derived = true;
        }
        found.is_derived |= has_pointer;
        found.is_pack |= is_pack;
        Some(found).filter(|found| found.name.is_some() || !needs_name)
    }

    /// Skips what may follow a list of parameters as part of a function's type.
    fn after_qualifiers(&self, mut at: usize) -> usize {
        loop {
            at = match self.at(at) {
                "const" | "volatile" | "&" | "&&" | "__restrict" | "__restrict__" => at + 1,
                "noexcept" | "throw" if self.at(at + 1) == "(" => self.after(at + 1),
                "noexcept" => at + 1,
                _ => return at,
            };
        }
    }

    /// The index after the condition of a `requires`, which starts at `at`.
    pub fn after_constraint(&self, mut at: usize) -> Option<usize> {
        loop {
            at += usize::from(self.at(at) == "!");
            at = match self.at(at) {
                "(" => self.after(at),
                "requires" if self.at(at + 1) == "(" => self.after(self.after(at + 1)),
                "requires" => self.after(at + 1),
                _ if self.class(at) == Class::Literal => at + 1,
                // A compiler's own trait, such as `__is_same(A, B)`.
                word if word.starts_with("__") && self.at(at + 1) == "(" => self.after(at + 1),
                _ => self.name(at)?.end,
            };
            if !matches!(self.at(at), "&&" | "||" | "and" | "or") {
                return Some(at);
            }
            at += 1;
        }
    }

    pub fn function_tail(&self, mut at: usize) -> Option<FunctionTail> {
        let mut tail = FunctionTail::default();
        loop {
            at = self.after_attributes(at);
            at = match self.at(at) {
                "override" | "final" => at + 1,
                "->" => {
                    let end = self.find_outside(at + 1, &["{", ";", "=", ",", "requires", "override", "final", "try"]);
                    tail.result = Some((at + 1, end));
                    end
                }
                "requires" => {
                    tail.is_constrained = true;
                    self.after_constraint(at + 1)?
                }
                _ => return Some(FunctionTail { end: at, ..tail }),
            };
        }
    }

    /// The `{` of a function's body, given the end of its tail, if it has a body.
    pub fn function_body(&self, mut at: usize) -> Option<usize> {
        at += usize::from(self.at(at) == "try");
        if self.at(at) == ":" {
            while matches!(self.at(at), ":" | ",") {
                at = self.after(self.name(at + 1)?.end);
                at += usize::from(self.at(at) == "...");
            }
        }
        (self.at(at) == "{").then_some(at)
    }

    /// The index after a function's body and the handlers of its `try`.
    pub fn after_body(&self, open: usize) -> usize {
        let mut at = self.after(open);
        while self.at(at) == "catch" {
            at = self.after(self.after(at + 1));
        }
        at
    }

    /// The declarator of the parameter that starts at `first`.
    pub fn parameter(&self, first: usize) -> Option<(Specifiers, Declarator)> {
        let specifiers = self.specifiers(first + usize::from(self.at(first) == "this"), Some(""))?;
        let declarator = self.declarator(specifiers.end, false)?;
        Some((specifiers, declarator))
    }

    /// The name of the template parameter in these tokens, and whether it is a pack.
    pub fn template_parameter(&self, mut first: usize, end: usize) -> Option<(Option<usize>, bool)> {
        if self.at(first) == "template" {
            first = self.after_angles(first + 1)?;
        }
        let is_pack = self.at(first + 1) == "...";
        let name = first + 1 + usize::from(is_pack);
        let after = name + usize::from(self.is_identifier(name));
        if matches!(self.at(first), "class" | "typename") && (after >= end || self.at(after) == "=") {
            return Some(((after > name).then_some(name), is_pack));
        }
        let (_, declarator) = self.parameter(first)?;
        Some((declarator.name.map(|name| name.last), declarator.is_pack))
    }

    /// Whether the parentheses after a name hold parameters and not an initialiser. `None` if only lookup could tell.
    pub fn holds_parameters(&self, open: usize) -> Option<bool> {
        let mut verdict = None;
        for (first, end) in self.split_commas(open + 1, self.close(open)) {
            match self.parameter(first) {
                _ if self.at(first) == "..." => return Some(true),
                Some((specifiers, declarator))
                    if specifiers.has_type && (declarator.end == end || self.at(declarator.end) == "=") =>
                {
                    // `f(x)`, `a * b` and `a[1]` are expressions too.
                    let is_bare = self.name(first).is_some_and(|name| name.end == specifiers.end);
                    let may_be_value = specifiers.end == end && is_bare
                        || self.at(specifiers.end) == "("
                        || is_bare && self.at(specifiers.end) == "["
                        || is_bare && declarator.is_derived && declarator.name.is_some() && declarator.end == end;
                    verdict = verdict.or((!may_be_value).then_some(true));
                }
                _ => return Some(false),
            }
        }
        verdict.or((self.close(open) == open + 1).then_some(true))
    }
}
