//! The outliner: which names each scope of a unit declares, and where.
//!
//! It reads declarations by their shape and knows no types, so that a unit takes a small part of the time of its
//! preprocessing. It may be unsure, but never wrong: each word of a declaration that it does not understand is filed
//! as [`DeclarationKind::Unsure`] in that scope, and whoever looks that word up asks the compiler.

mod declaration;
mod guesses;
mod statement;
pub(crate) mod syntax;
pub(crate) mod tokens;

use rustc_hash::{FxHashMap, FxHashSet};
use tokens::Tokens;

use crate::outline::records::Statement;
use crate::{Declaration, DeclarationKind, Extent, Key, Scope, ScopeId, ScopeKind, Traits};

/// How deep scopes may nest. Each `else if` counts.
const MAX_DEPTH: usize = 1024;
/// Each opening of a namespace may look through all of them.
const MAX_INLINE_NAMESPACES: usize = 128;
/// How often each token may be read, on average. This bounds the time that crafted text can take.
const READS_PER_TOKEN: usize = 256;

#[derive(Default)]
pub(crate) struct Tables {
    pub scopes: Vec<Scope>,
    pub declarations: Vec<Declaration>,
    pub statements: Vec<Statement>,
}

pub(crate) struct Parser<'a> {
    tokens: Tokens<'a>,
    tables: Tables,
    /// The first opening of each namespace, by its parent and its name.
    namespaces: FxHashMap<(ScopeId, &'a str), ScopeId>,
    /// The same in the order of their opening, so that the last ones can be taken back.
    opened: Vec<((ScopeId, &'a str), ScopeId)>,
    /// Each inline namespace, after its parent.
    inline_namespaces: Vec<(ScopeId, ScopeId)>,
    /// A namespace was opened by a name that fits two.
    has_ambiguous_namespace: bool,
    /// Whether the body of a function at this offset is read.
    reads_body: &'a dyn Fn(u32) -> bool,
    /// The stretches of tokens under a `#pragma pack`.
    packed: Vec<(usize, usize)>,
    /// The text is as it was written, so any word may be a macro.
    is_raw: bool,
    /// The text is a whole file as it was written, whose functions must be found in spite of macros.
    guesses_macros: bool,
    depth: usize,
}

fn packed_stretches(tokens: &Tokens<'_>) -> Vec<(usize, usize)> {
    let (mut stretches, mut saved, mut since) = (Vec::new(), Vec::new(), None);
    for (index, extent) in &tokens.directives {
        let text: String = tokens.text[extent.range()].split_whitespace().collect();
        let Some(arguments) = text.strip_prefix("#pragmapack(") else { continue };
        stretches.extend(since.map(|first| (first, *index)));
        let mut is_packed = since.is_some();
        if arguments.starts_with("push") {
            saved.push(is_packed);
        } else {
            is_packed = arguments.starts_with("pop") && saved.pop().unwrap_or(false);
        }
        since = (is_packed || arguments.contains(|c: char| c.is_ascii_digit())).then_some(*index);
    }
    stretches.extend(since.map(|first| (first, usize::MAX)));
    stretches
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, is_raw: bool, reads_body: &'a dyn Fn(u32) -> bool) -> Parser<'a> {
        Parser { is_raw, ..Parser::of(Tokens::new(text, Extent { start: 0, end: text.len() as u32 }), reads_body) }
    }

    fn of(tokens: Tokens<'a>, reads_body: &'a dyn Fn(u32) -> bool) -> Parser<'a> {
        tokens.fuel.set(READS_PER_TOKEN * (tokens.len() + 256));
        let mut parser = Parser {
            packed: packed_stretches(&tokens),
            tokens,
            tables: Tables::default(),
            namespaces: FxHashMap::default(),
            opened: Vec::new(),
            inline_namespaces: Vec::new(),
            has_ambiguous_namespace: false,
            reads_body,
            is_raw: false,
            guesses_macros: false,
            depth: 0,
        };
        parser.open(ScopeKind::Namespace, ScopeId::NONE, Extent { start: 0, end: u32::MAX });
        parser
    }

    /// Outlines a whole file as it was written, and gives the tokens back.
    pub fn file(tokens: Tokens<'a>) -> (Tables, Tokens<'a>) {
        let mut parser = Parser { guesses_macros: true, ..Parser::of(tokens, &|_| true) };
        parser.declarations(0, parser.tokens.len(), ScopeId::GLOBAL);
        (parser.finish(), parser.tokens)
    }

    /// Outlines a preprocessed unit.
    pub fn unit(text: &'a str, reads_body: &'a dyn Fn(u32) -> bool) -> Tables {
        let mut parser = Parser::new(text, false, reads_body);
        parser.declarations(0, parser.tokens.len(), ScopeId::GLOBAL);
        parser.finish()
    }

    /// Outlines text as it was written, which starts on the line of a function's name or of a lambda's captures.
    pub fn excerpt(text: &'a str, is_lambda: bool) -> Tables {
        let mut parser = Parser::new(text, true, &|_| true);
        if is_lambda {
            parser.expression(0, parser.tokens.len(), ScopeId::GLOBAL);
        } else {
            parser.declarations(0, parser.tokens.len(), ScopeId::GLOBAL);
        }
        parser.finish()
    }

    fn finish(&mut self) -> Tables {
        // Whatever was read without fuel is a guess.
        if self.tokens.fuel.replace(usize::MAX) == 0 {
            self.tables = Tables { scopes: vec![self.tables.scopes[0]], ..Tables::default() };
            self.file_unsure(0, self.tokens.len(), ScopeId::GLOBAL);
        }
        self.tables.declarations.sort_unstable_by_key(|own| (own.key, own.scope, own.point, own.name));
        self.tables.statements.sort_by_key(|statement| statement.offset);
        std::mem::take(&mut self.tables)
    }

    fn scope(&mut self, id: ScopeId) -> &mut Scope {
        &mut self.tables.scopes[id.0 as usize]
    }

    fn open(&mut self, kind: ScopeKind, parent: ScopeId, extent: Extent) -> ScopeId {
        let home = ScopeId(self.tables.scopes.len() as u32);
        let (name, clause, flags) = (Extent::default(), Extent::default(), Traits::empty());
        self.tables.scopes.push(Scope { kind, parent, home, extent, name, clause, flags });
        home
    }

    /// Opens a scope whose end [`Parser::close`] gives later.
    fn open_at(&mut self, kind: ScopeKind, parent: ScopeId, first: usize) -> ScopeId {
        self.open(kind, parent, self.tokens.extent(first, first + 1))
    }

    fn close(&mut self, scope: ScopeId, end: usize) -> usize {
        self.scope(scope).extent.end = self.tokens.end_before(end);
        end
    }

    /// Where what is declared in a scope is filed.
    fn home(&self, mut scope: ScopeId) -> ScopeId {
        while self.tables.scopes[scope.0 as usize].kind == ScopeKind::Template {
            scope = self.tables.scopes[scope.0 as usize].parent;
        }
        self.tables.scopes[scope.0 as usize].home
    }

    fn kind_of_home(&self, scope: ScopeId) -> ScopeKind {
        self.tables.scopes[self.home(scope).0 as usize].kind
    }

    /// A declaration of the word at `name`, with nothing more known.
    fn plain(&self, kind: DeclarationKind, scope: ScopeId, name: usize) -> Declaration {
        let word = self.tokens.extent(name, name + 1);
        Declaration {
            key: Key::of(self.tokens.at(name)),
            scope,
            point: word.end,
            kind,
            flags: Traits::empty(),
            name: word.start,
            inner: ScopeId::NONE,
            start: word.start,
            specifiers: Extent::default(),
            declarator: word,
            value: Extent::default(),
        }
    }

    fn declare(&mut self, declaration: Declaration) {
        self.tables.declarations.push(declaration);
    }

    /// `None` if scopes nest too deep.
    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth >= MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let result = stacker::maybe_grow(64 << 10, 1 << 20, || work(self));
        self.depth -= 1;
        result
    }

    /// Runs `read`. If that fails, drops what it found and files each word up to the next declaration as unsure.
    fn or_unsure(
        &mut self,
        first: usize,
        end: usize,
        scope: ScopeId,
        read: impl FnOnce(&mut Self) -> Option<usize>,
    ) -> usize {
        let known = (self.tables.scopes.len(), self.tables.declarations.len(), self.tables.statements.len());
        if let Some(next) = self.deeper(read).filter(|next| *next > first) {
            return next;
        }
        self.tables.scopes.truncate(known.0);
        self.tables.declarations.truncate(known.1);
        self.tables.statements.truncate(known.2);
        while let Some((name, _)) = self.opened.pop_if(|(_, opening)| opening.0 as usize >= known.0) {
            self.namespaces.remove(&name);
            self.inline_namespaces.pop_if(|(_, home)| home.0 as usize >= known.0);
        }
        if self.tokens.fuel.get() == 0 {
            return end.max(first + 1);
        }
        let mut next = first;
        while next < end {
            let word = self.tokens.at(next);
            next = self.tokens.after(next);
            if word == ";" || word == "{" && !matches!(self.tokens.at(next), ";" | "," | "{" | ")" | "." | "(") {
                break;
            }
        }
        let holds_members = matches!(self.kind_of_home(scope), ScopeKind::Namespace | ScopeKind::Class);
        if self.guesses_macros && holds_members {
            self.deeper(|parser| parser.guess_definition(first, next.min(end), scope));
        } else {
            self.file_unsure(first, next.min(end), scope);
        }
        next
    }

    fn file_unsure(&mut self, first: usize, end: usize, scope: ScopeId) {
        let (home, point, mut seen) = (self.home(scope), self.tokens.start(first), FxHashSet::default());
        self.scope(scope).flags |= Traits::UNSURE;
        for at in first..end {
            let key = match self.tokens.at(at) {
                "operator" => self.tokens.name(at).map(|name| self.tokens.key(&name)),
                word if self.tokens.is_identifier(at) => Some(Key::of(word)),
                _ => None,
            };
            if let Some(key) = key.filter(|key| seen.insert(*key)) {
                self.declare(Declaration { key, point, ..self.plain(DeclarationKind::Unsure, home, at) });
            }
        }
    }
}
