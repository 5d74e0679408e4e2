//! A whole file as it is written, for an editor: its functions, and which declaration each name refers to.
//!
//! No preprocessor runs, so the outliner guesses at macros. In doubt, a name counts as declared: that only hides a value.

mod branches;
mod chain;
#[cfg(test)]
mod tests;

use std::ops::Range;

use branches::{Branches, Code};
pub use chain::{Chain, callee_at};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::parse::Parser;
use crate::parse::tokens::Tokens;
use crate::{Declaration, DeclarationKind, Extent, Key, Outline, Scope, ScopeId, ScopeKind};

/// A function or a lambda. Its fields are indices of tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// The start of its declaration, or of a lambda's captures.
    pub first: usize,
    /// Where its own text starts: for a lambda at the `]`, since the captures are outside it.
    pub start: usize,
    pub open: usize,
    pub close: usize,
    pub is_lambda: bool,
}

/// A place in it is the index of a token.
pub struct WrittenFile<'a> {
    tokens: Tokens<'a>,
    outline: Outline,
    redefined: FxHashSet<&'a str>,
    /// In the order in which they open.
    functions: Vec<(ScopeId, Function)>,
    /// For each token that declares a name, the last token that sees it.
    declared: FxHashMap<usize, usize>,
}

impl<'a> WrittenFile<'a> {
    /// There is none if the brackets do not match.
    pub fn new(text: &'a str) -> Option<WrittenFile<'a>> {
        let whole = Extent { start: 0, end: text.len().try_into().ok()? };
        let (tokens, redefined) = [Branches::All, Branches::First].into_iter().find_map(|branches| {
            let code = Code::read(text, branches);
            let tokens = Tokens::of(text, whole, code.tokens.into_iter());
            tokens.is_balanced.then_some((tokens, code.redefined))
        })?;
        let (tables, tokens) = Parser::file(tokens);
        let (outline, functions, declared) = (Outline::of_tables(tables), Vec::new(), FxHashMap::default());
        let mut file = WrittenFile { tokens, outline, redefined, functions, declared };
        let mut starts = FxHashMap::default();
        for own in file.outline.declarations() {
            if own.kind == DeclarationKind::Function {
                starts.insert(own.inner, own.start);
            }
            if own.declares_name() && own.kind != DeclarationKind::Using {
                let end = file.last_token(file.outline.scope(own.scope));
                // An enumerator may be declared in two scopes.
                let known = file.declared.entry(file.tokens.index_at(own.name)).or_insert(end);
                *known = end.max(*known);
            }
        }
        for body in file.outline.scopes().iter().filter(|scope| scope.kind == ScopeKind::Block) {
            let scope = file.outline.scope(body.parent);
            let is_lambda = scope.kind == ScopeKind::Lambda;
            if is_lambda || scope.kind == ScopeKind::Function {
                let first = file.tokens.index_at(*starts.get(&body.parent).unwrap_or(&scope.extent.start));
                let start = if is_lambda { file.tokens.close(first) } else { first };
                let (open, close) = (file.tokens.index_at(body.extent.start), file.last_token(scope));
                file.functions.push((body.parent, Function { first, start, open, close, is_lambda }));
            }
        }
        file.functions.sort_by_key(|(_, function)| function.start);
        Some(file)
    }

    fn last_token(&self, scope: &Scope) -> usize {
        self.tokens.index_at(scope.extent.end).saturating_sub(1)
    }

    /// Empty outside the file, so that an index may wrap.
    pub fn text(&self, index: usize) -> &'a str {
        self.tokens.at(index)
    }

    pub fn before(&self, index: usize) -> &'a str {
        self.text(index.wrapping_sub(1))
    }

    /// A token's bytes in the file.
    pub fn range(&self, index: usize) -> Range<usize> {
        self.tokens.extent(index, index + 1).range()
    }

    /// The first token that starts at or after an offset.
    pub fn token_from(&self, offset: usize) -> usize {
        self.tokens.index_at(offset.try_into().unwrap_or(u32::MAX))
    }

    pub fn is_name(&self, index: usize) -> bool {
        self.tokens.is_identifier(index) || self.text(index) == "this"
    }

    /// It is looked up in the scope, and not in an object, a class or a namespace.
    pub fn is_unqualified(&self, index: usize) -> bool {
        self.is_name(index) && !matches!(self.before(index), "." | "->" | "::" | "template")
    }

    /// Whether a macro of the file or an OpenMP clause gives the name another meaning somewhere.
    pub fn redefines(&self, name: &str) -> bool {
        self.redefined.contains(name)
    }

    /// In the order of their starts.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().map(|(_, function)| function)
    }

    /// The innermost function around a token. The members of a local class are not in the function around that.
    pub fn function_at(&self, index: usize) -> Option<Function> {
        let begun = &self.functions[..self.functions.partition_point(|(_, function)| function.start <= index)];
        let (id, function) = begun.iter().rfind(|(_, function)| index <= function.close)?;
        let around = self.outline.outwards(self.outline.scope_at(self.tokens.start(index)));
        let mut inner = around.take_while(|(own, _)| own > id);
        inner.all(|(_, scope)| !matches!(scope.kind, ScopeKind::Class | ScopeKind::Enum)).then_some(*function)
    }

    /// Whether a name is, or may be, the one that a declaration introduces.
    pub fn declares(&self, index: usize) -> bool {
        self.declared.contains_key(&index)
    }

    pub(crate) fn declarations(&self) -> &[Declaration] {
        self.outline.declarations()
    }

    /// The names of the namespaces down to a scope. `None` if anything else is on the way.
    pub(crate) fn namespaces_to(&self, scope: ScopeId) -> Option<Vec<&'a str>> {
        let mut names = Vec::new();
        for (_, own) in self.outline.outwards(scope).filter(|(id, _)| *id != ScopeId::GLOBAL) {
            match own.kind {
                ScopeKind::Namespace => names.insert(0, self.tokens.text.get(own.name.range())?),
                ScopeKind::Linkage => {}
                _ => return None,
            }
        }
        Some(names)
    }

    /// Whether a scope is the body of a function at the top of the file.
    pub(crate) fn is_outermost_block(&self, scope: ScopeId) -> bool {
        self.outline.scope(scope).kind == ScopeKind::Block && self.outline.outwards(scope).count() == 3
    }

    /// Whether a token is outside every namespace, class and function.
    pub fn is_global(&self, index: usize) -> bool {
        self.outline.outwards(self.outline.scope_at(self.tokens.start(index))).count() == 1
    }

    /// The last token that sees a name that is declared at `index`, also by a macro.
    pub fn scope_end(&self, index: usize) -> usize {
        match self.declared.get(&index) {
            Some(end) => *end,
            None => self.last_token(self.outline.scope(self.outline.scope_at(self.tokens.start(index)))),
        }
    }

    /// The next `;` outside brackets, or else the last token before the closing bracket around `first`.
    pub fn declaration_end(&self, first: usize) -> usize {
        let end = self.tokens.find_outside(first, &[";"]);
        if self.text(end) == ";" { end } else { end.saturating_sub(1) }
    }

    /// The offsets of the `using` declarations and directives in effect at a token that may bring in `name`.
    pub fn imports(&self, index: usize, name: &str) -> Vec<u32> {
        let (offset, mut found) = (self.tokens.start(index), Vec::new());
        for key in [Key::DIRECTIVE, Key::USING_ENUM, Key::of(name)] {
            for own in self.outline.named(key) {
                let is_using = matches!(own.kind, DeclarationKind::Using | DeclarationKind::Alias);
                if is_using && own.start < offset && self.outline.scope(own.scope).extent.contains(offset) {
                    found.push(own.start);
                }
            }
        }
        found
    }
}
