//! The parts of one declaration as text. They are read when they are asked for, since few ever are.

use offsight_grammar::{Cv, cpp_tokens};

use super::Outline;
use super::records::{Declaration, DeclarationKind, Extent, Scope, ScopeId, ScopeKind, Traits};
use crate::parse::tokens::{Class, Tokens};

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: Option<String>,
    pub ty: String,
    pub default: Option<String>,
    pub is_pack: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    /// It ends in `...`.
    pub is_variadic: bool,
    pub cv: Cv,
    /// For a member that is qualified with `&` or `&&`: whether it is the latter.
    pub needs_rvalue: Option<bool>,
    /// For a conversion function, its type.
    pub result: String,
    /// It has `template <…>` of its own, or an `auto` parameter.
    pub is_template: bool,
    /// It has a `requires`, an explicit object parameter, or an attribute that takes part in overloading.
    pub is_constrained: bool,
    /// The body as one expression, if it is a `return` after at most some assertions.
    pub returned: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TemplateParameter {
    pub name: Option<String>,
    pub is_pack: bool,
    /// It is a plain `class T` or `typename T`.
    pub is_type: bool,
    /// It is a value whose type comes from its argument.
    pub is_auto: bool,
    pub has_default: bool,
}

/// Where a statement can be added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Insertion {
    pub offset: u32,
    /// Only one statement can stand there, as after an `if` without braces.
    pub is_substatement: bool,
}

impl Signature {
    pub fn takes(&self, count: usize) -> bool {
        // A declaration may add a default before those that an earlier one gave.
        let required =
            self.parameters.iter().take_while(|own| own.default.is_none()).filter(|own| !own.is_pack).count();
        count >= required
            && (count <= self.parameters.len() || self.is_variadic || self.parameters.iter().any(|own| own.is_pack))
    }
}

/// Whether a token of a declaration's specifiers is part of its type.
fn is_of_type(tokens: &Tokens<'_>, at: usize) -> bool {
    match tokens.class(at) {
        Class::Specifier => matches!(tokens.at(at), "const" | "volatile" | "_Complex" | "__complex__"),
        Class::Literal => tokens.at(at.wrapping_sub(1)) != "extern",
        _ => true,
    }
}

fn parameter(tokens: &Tokens<'_>, first: usize, end: usize) -> Option<Parameter> {
    let (_, declarator) = tokens.parameter(first)?;
    let default = (declarator.end < end).then(|| tokens.joined(declarator.end + 1, end, |_| true));
    (declarator.end == end || tokens.at(declarator.end) == "=").then_some(())?;
    let name = declarator.name.map(|name| name.last);
    let ty = tokens.joined(first, declarator.end, |at| Some(at) != name && is_of_type(tokens, at));
    Some(Parameter { name: name.map(|name| tokens.at(name).into()), ty, default, is_pack: declarator.is_pack })
}

impl Outline {
    /// The text on one line, without attributes.
    pub fn one_line(&self, extent: Extent) -> String {
        let tokens = Tokens::new(&self.text, extent);
        tokens.joined(0, tokens.len(), |_| true)
    }

    /// The identifiers in a stretch of text.
    pub fn words(&self, extent: Extent) -> Vec<&str> {
        let tokens = Tokens::new(&self.text, extent);
        (0..tokens.len()).filter(|at| tokens.is_identifier(*at)).map(|at| tokens.at(at)).collect()
    }

    /// Whether an attribute may give what is declared another type or alignment than its plain text says.
    pub fn has_type_attribute(&self, declaration: &Declaration) -> bool {
        let text =
            self.slice(Extent { start: declaration.start, end: declaration.declarator.end.max(declaration.point) });
        ["alignas", "__attribute", "[["].iter().any(|opening| text.contains(opening))
            && ["align", "vector", "mode", "address_space", "opencl"].iter().any(|name| text.contains(name))
    }

    /// Whether an attribute lets another unit's definition take the place of this one.
    pub fn is_weak(&self, declaration: &Declaration) -> bool {
        let is_marked = |own: &Declaration| {
            let text = self.slice(Extent { start: own.start, end: own.declarator.end.max(own.point) });
            let tokens: Vec<&str> = cpp_tokens(text.as_bytes()).map(|token| &text[token.range]).collect();
            let is_attribute = |token: &&str| token.starts_with("__attribute") || *token == "[";
            tokens.iter().copied().skip_while(|it| !is_attribute(it)).any(|it| matches!(it, "weak" | "__weak__"))
        };
        self.declared_in(declaration.scope, declaration.key).iter().take(16).any(is_marked)
    }

    fn specified_type(&self, declaration: &Declaration) -> String {
        let tokens = Tokens::new(&self.text, declaration.specifiers);
        tokens.joined(0, tokens.len(), |at| is_of_type(&tokens, at))
    }

    /// The type of a variable, or the one that an alias names.
    pub fn type_text(&self, declaration: &Declaration) -> Option<String> {
        if self.has_type_attribute(declaration) {
            return None;
        }
        if declaration.kind == DeclarationKind::Alias && !declaration.has(Traits::TYPEDEF) {
            return Some(self.one_line(declaration.value));
        }
        let tokens = Tokens::new(&self.text, declaration.declarator);
        let rest = tokens.joined(0, tokens.len(), |at| tokens.start(at) != declaration.name);
        Some(format!("{} {rest}", self.specified_type(declaration)).trim_end().into())
    }

    /// The one expression that a variable or an enumerator is given, whether after `=` or in brackets.
    pub fn initialiser(&self, declaration: &Declaration) -> Option<String> {
        let tokens = Tokens::new(&self.text, declaration.value);
        let first = usize::from(tokens.at(0) == "=");
        let is_bracketed = tokens.at(first) == "{" || first == 0 && tokens.at(0) == "(";
        let text = if is_bracketed {
            tokens.joined(first + 1, tokens.close(first), |_| true)
        } else {
            tokens.joined(first, tokens.len(), |_| true)
        };
        let has_one = !is_bracketed || tokens.split_commas(first + 1, tokens.close(first)).len() == 1;
        (has_one && tokens.at(0) != ":" && !text.is_empty()).then_some(text)
    }

    pub fn signature(&self, function: &Declaration) -> Option<Signature> {
        let tokens = Tokens::new(&self.text, function.declarator);
        let declarator = tokens.declarator(0, true)?;
        let (name, open) = declarator.name.zip(declarator.parameters)?;
        let (mut parameters, mut is_variadic) = (Vec::new(), false);
        for (first, end) in tokens.split_commas(open + 1, tokens.close(open)) {
            match (tokens.at(first), end - first) {
                ("...", _) => is_variadic = true,
                ("void", 1) => {}
                _ => parameters.push(parameter(&tokens, first, end)?),
            }
        }
        let is_qualifier = |word: &&str| matches!(*word, "const" | "volatile" | "&" | "&&");
        let qualifiers: Vec<&str> = (tokens.after(open)..).map(|at| tokens.at(at)).take_while(is_qualifier).collect();
        let tail = tokens.function_tail(declarator.end)?;
        let result = match tail.result {
            Some((first, end)) => tokens.joined(first, end, |_| true),
            None if function.key == crate::Key::CONVERSION => tokens.joined(name.last + 1, open, |_| true),
            // What a function that returns a pointer to an array has after its parameters is left out, and does not parse.
            None => {
                format!("{} {}", self.specified_type(function), tokens.joined(0, name.first, |_| true)).trim().into()
            }
        };
        let head = self.slice(Extent { start: function.start, end: function.declarator.end });
        let has_auto = (open..tokens.after(open)).any(|at| tokens.at(at) == "auto");
        Some(Signature {
            parameters,
            is_variadic,
            cv: Cv { is_const: qualifiers.contains(&"const"), is_volatile: qualifiers.contains(&"volatile") },
            needs_rvalue: qualifiers.last().filter(|last| last.starts_with('&')).map(|last| *last == "&&"),
            result,
            is_template: has_auto
                || function.has(Traits::TEMPLATE)
                    && (!function.has(Traits::QUALIFIED) || self.has_own_header(function)),
            is_constrained: tokens.at(open + 1) == "this"
                || ["requires", "enable_if__", "(enable_if"].iter().any(|word| head.contains(word)),
            returned: self.returned(function),
        })
    }

    /// Whether a member that is defined outside its class has a `template <…>` beyond those of its qualifiers.
    fn has_own_header(&self, function: &Declaration) -> bool {
        let headers = self
            .outwards(self.scope_at(function.specifiers.start))
            .take_while(|(_, scope)| matches!(scope.kind, ScopeKind::Template | ScopeKind::Function));
        let tokens = Tokens::new(&self.text, Extent { start: function.declarator.start, end: function.name });
        let lists = (1..tokens.len()).filter(|at| tokens.at(*at) == "::" && tokens.at(at - 1) == ">").count();
        headers.filter(|(_, scope)| scope.kind == ScopeKind::Template).count() > lists
    }

    fn returned(&self, function: &Declaration) -> Option<String> {
        let tokens = Tokens::new(&self.text, Some(function.value).filter(|body| body.range().len() <= 4096)?);
        (tokens.at(0) == "{" && tokens.directives.is_empty()).then_some(())?;
        let (mut at, mut text) = (1, String::new());
        loop {
            let end = tokens.find_outside(at, &[";"]);
            match tokens.at(at) {
                "return" if end > at + 1 && end + 2 == tokens.len() => {
                    return Some(text + &tokens.joined(at + 1, end, |_| true));
                }
                "static_assert" => {}
                // Only an expression starts so, as the macros for assertions do.
                "(" => text += &format!("(void)({}), ", tokens.joined(at, end, |_| true)),
                _ => return None,
            }
            at = end + 1;
        }
    }

    pub(super) fn has_auto_parameter(&self, function: &Scope) -> bool {
        let end =
            self.slice(Extent { start: function.name.end, ..function.extent }).find(['{', ';']).unwrap_or(0) as u32;
        let tokens = Tokens::new(&self.text, Extent { start: function.name.end, end: function.name.end + end });
        tokens.at(0) == "(" && (0..tokens.close(0)).any(|at| tokens.at(at) == "auto")
    }

    pub fn template_parameters(&self, template: ScopeId) -> Option<Vec<TemplateParameter>> {
        let tokens = Tokens::new(&self.text, self.scope(template).clause);
        let read = |(first, end): (usize, usize)| {
            let (name, is_pack) = tokens.template_parameter(first, end)?;
            let default = tokens.find_outside(first, &["=", ","]);
            Some(TemplateParameter {
                name: name.map(|name| tokens.at(name).into()),
                is_pack,
                is_type: matches!(tokens.at(first), "class" | "typename")
                    && default <= first + 2 + usize::from(is_pack),
                is_auto: (first..default).any(|at| tokens.at(at) == "auto"),
                has_default: default < end,
            })
        };
        tokens.split_commas(0, tokens.len()).into_iter().map(read).collect()
    }

    /// The scope of the `template <…>` that stands directly before a declaration.
    pub fn template_of(&self, declaration: &Declaration) -> Option<ScopeId> {
        let mut around = self
            .outwards(self.scope_at(declaration.name))
            .take_while(|(_, scope)| scope.extent.start >= declaration.start);
        around.find(|(_, scope)| scope.kind == ScopeKind::Template).map(|(id, _)| id)
    }

    /// Each base of a class, as it is written.
    pub fn bases(&self, class: ScopeId) -> Vec<Extent> {
        let tokens = Tokens::new(&self.text, self.scope(class).clause);
        tokens.split_commas(0, tokens.len()).into_iter().map(|(first, end)| tokens.extent(first, end)).collect()
    }

    /// The enumerators of an enum, in order.
    pub fn enumerators(&self, scope: ScopeId) -> Vec<&Declaration> {
        let tokens = Tokens::new(&self.text, self.scope(scope).extent);
        let open = tokens.find_outside(0, &["{"]);
        let names = tokens.split_commas(open + 1, tokens.close(open)).into_iter();
        names.filter_map(|(name, _)| self.declared_in(scope, crate::Key::of(tokens.at(name))).first()).collect()
    }

    /// The start of the statement that holds an offset, or of the body that the offset is in the head of.
    pub fn insertion(&self, offset: u32) -> Option<Insertion> {
        let mut scope = self.scope_at(offset);
        while matches!(self.scope(scope).kind, ScopeKind::Region | ScopeKind::Class | ScopeKind::Enum) {
            scope = self.scope(scope).parent;
        }
        let (kind, extent) = (self.scope(scope).kind, self.scope(scope).extent);
        let split = self.statements.partition_point(|statement| statement.offset <= offset);
        let mut before = self.statements[..split].iter().rev().take_while(|statement| statement.offset >= extent.start);
        let mut after = self.statements[split..].iter().take_while(|statement| statement.offset < extent.end);
        let is_next = |scope_of: ScopeId| scope_of == scope || self.scope(scope_of).parent == scope;
        let found = match kind {
            ScopeKind::Block | ScopeKind::Control => {
                before.find(|own| own.scope == scope).or_else(|| after.find(|own| is_next(own.scope)))
            }
            ScopeKind::Function | ScopeKind::Lambda => after.find(|own| self.scope(own.scope).parent == scope),
            _ => None,
        }?;
        Some(Insertion { offset: found.offset, is_substatement: self.scope(found.scope).kind != ScopeKind::Block })
    }
}
