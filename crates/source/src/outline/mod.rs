//! What a unit declares, scope by scope, and what its macros are at each point.

mod details;
mod holder;
mod lines;
mod lookup;
pub(crate) mod macros;
pub(crate) mod pragmas;
pub(crate) mod preprocessed;
pub(crate) mod records;
mod stored;

use std::ops::Range;
use std::sync::OnceLock;

pub use details::{Insertion, Parameter, Signature, TemplateParameter};
pub use holder::{Body, Holder};
pub use lines::Position;
pub use lookup::Wanted;
pub use macros::{Expansion, MacroError};
pub use preprocessed::File;
use preprocessed::Preprocessed;
use records::{Declaration, Extent, Key, MacroChange, Mark, Scope, ScopeId, ScopeKind, Statement};
use stored::Table;

use crate::parse::{Parser, Tables};
use crate::uncertain::Uncertain;

/// How many declarations of one name are few.
const NEAR: usize = 8;

/// Which functions' bodies are outlined. Those of installed libraries are most of a unit, and few stops are in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bodies {
    OfTheProject,
    All,
}

/// A place in it is an offset in [`Outline::text`].
pub struct Outline {
    text: Table<str>,
    macro_text: Table<str>,
    files: Vec<File>,
    marks: Table<[Mark]>,
    /// By key, and then by point.
    macros: Table<[MacroChange]>,
    /// In the order in which they open.
    scopes: Table<[Scope]>,
    /// By key, scope and point.
    declarations: Table<[Declaration]>,
    /// Where [`Key::DIRECTIVE`] and [`Key::USING_ENUM`] are among those. Every lookup asks for both in each scope.
    usings: OnceLock<[Range<usize>; 2]>,
    statements: Table<[Statement]>,
    pub(crate) uncertain: Uncertain,
}

impl Outline {
    /// Reads what `-E -dD` printed, which is under 4 GiB.
    pub fn read(printed: &[u8], bodies: Bodies) -> Outline {
        Outline::of(Preprocessed::read(printed), bodies)
    }

    /// The same unit, with the bodies of all its functions.
    pub(crate) fn with_all_bodies(&self) -> Outline {
        let (text, macro_text, files) = (self.text.to_string(), self.macro_text.to_string(), self.files.clone());
        let preprocessed =
            Preprocessed { text, macro_text, files, marks: self.marks.to_vec(), macros: self.macros.to_vec() };
        let mut whole = Outline::of(preprocessed, Bodies::All);
        whole.set_uncertain(self.uncertain.clone());
        whole
    }

    /// For an outline that was just read.
    pub(crate) fn set_uncertain(&mut self, uncertain: Uncertain) {
        let skipped = uncertain.skipped.iter().map(|&(key, offset, [start, end])| {
            let from = &self.scopes[self.scopes.partition_point(|scope| scope.extent.start < start)..];
            let same =
                from.iter().take_while(|scope| scope.extent.start == start).filter(|scope| scope.extent.end == end);
            let scope = same.last().map_or(ScopeId::GLOBAL, |scope| scope.home);
            Declaration::unsure(key, scope, offset)
        });
        let skipped: Vec<Declaration> = skipped.collect();
        if let (Table::Made(declarations), [_, ..]) = (&mut self.declarations, &skipped[..]) {
            declarations.extend(skipped);
            declarations.sort_by_key(|own| (own.key, own.scope, own.point));
            self.usings = OnceLock::new();
        }
        self.uncertain = uncertain;
    }

    fn of(preprocessed: Preprocessed, bodies: Bodies) -> Outline {
        let is_read: Vec<bool> =
            preprocessed.files.iter().map(|file| bodies == Bodies::All || !file.is_installed).collect();
        let reads_body = |offset: u32| {
            let before = preprocessed.marks.partition_point(|mark| mark.offset <= offset);
            preprocessed.marks[..before].last().is_none_or(|mark| is_read.get(mark.file as usize) != Some(&false))
        };
        let tables = Parser::unit(&preprocessed.text, &reads_body);
        let mut outline = Outline::assemble(preprocessed, tables);
        outline.resolve_namespaces();
        outline
    }

    /// Outlines a part of a file as it is written, which starts at `line`.
    pub(crate) fn of_excerpt(text: String, line: u32, is_lambda: bool) -> Outline {
        let tables = Parser::excerpt(&text, is_lambda);
        Outline::assemble(Preprocessed::of_raw(text, line), tables)
    }

    /// Scopes and declarations alone, for whoever keeps the text.
    pub(crate) fn of_tables(tables: Tables) -> Outline {
        Outline::assemble(Preprocessed::default(), tables)
    }

    pub(crate) fn scopes(&self) -> &[Scope] {
        &self.scopes
    }

    fn assemble(preprocessed: Preprocessed, Tables { scopes, declarations, statements }: Tables) -> Outline {
        let Preprocessed { text, macro_text, files, marks, macros } = preprocessed;
        Outline {
            text: Table::Made(text),
            macro_text: Table::Made(macro_text),
            files,
            marks: Table::Made(marks),
            macros: Table::Made(macros),
            scopes: Table::Made(scopes),
            declarations: Table::Made(declarations),
            usings: OnceLock::new(),
            statements: Table::Made(statements),
            uncertain: Uncertain::default(),
        }
    }

    /// The preprocessed unit, with its line markers and pragmas.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, extent: Extent) -> &str {
        self.text.get(extent.range()).unwrap_or_default()
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// The main file reaches the preprocessor as text, behind a `#line`.
    pub(crate) fn mark_as_read(&mut self, path: &std::path::Path) {
        self.files.iter_mut().filter(|file| file.path == path).for_each(|file| file.was_read = true);
    }

    pub fn declarations(&self) -> &[Declaration] {
        &self.declarations
    }

    /// The declarations of a name, in all scopes.
    pub fn named(&self, key: Key) -> &[Declaration] {
        let usings = || self.usings.get_or_init(|| [Key::DIRECTIVE, Key::USING_ENUM].map(|key| self.range_of(key)));
        &self.declarations[match key {
            Key::DIRECTIVE => usings()[0].clone(),
            Key::USING_ENUM => usings()[1].clone(),
            _ => self.range_of(key),
        }]
    }

    fn range_of(&self, key: Key) -> Range<usize> {
        let start = self.declarations.partition_point(|own| own.key < key);
        let rest = &self.declarations[start..];
        // Most names have few declarations, so a search near the first spares reading cold memory.
        let near = if rest.get(NEAR).is_some_and(|own| own.key != key) { &rest[..NEAR] } else { rest };
        start..start + near.partition_point(|own| own.key == key)
    }

    /// In the order of the text.
    pub fn declared_in(&self, scope: ScopeId, key: Key) -> &[Declaration] {
        let named = self.named(key);
        let rest = &named[named.partition_point(|own| own.scope < scope)..];
        &rest[..rest.partition_point(|own| own.scope == scope)]
    }

    pub fn scope(&self, id: ScopeId) -> &Scope {
        self.scopes.get(id.0 as usize).unwrap_or(&self.scopes[0])
    }

    /// The scope itself, then each that is written around it.
    pub fn outwards(&self, id: ScopeId) -> impl Iterator<Item = (ScopeId, &Scope)> {
        let first = (id, self.scope(id));
        std::iter::successors(Some(first), |(id, scope)| {
            (scope.parent < *id).then(|| (scope.parent, self.scope(scope.parent)))
        })
    }

    /// The innermost scope around an offset.
    pub fn scope_at(&self, offset: u32) -> ScopeId {
        let last = self.scopes.partition_point(|scope| scope.extent.start <= offset).saturating_sub(1);
        let around = self.outwards(ScopeId(last as u32)).find(|(_, scope)| scope.extent.contains(offset));
        around.map_or(ScopeId::GLOBAL, |(id, _)| id)
    }

    /// The innermost namespace that is written around a scope.
    pub fn namespace_around(&self, id: ScopeId) -> ScopeId {
        let found = self.outwards(id).find(|(_, scope)| scope.kind == ScopeKind::Namespace);
        found.map_or(ScopeId::GLOBAL, |(_, scope)| scope.home)
    }

    /// The names of the namespaces down to this one. An unnamed one is empty.
    pub fn path(&self, namespace: ScopeId) -> Vec<&str> {
        let namespaces =
            self.outwards(namespace).filter(|(id, scope)| scope.kind == ScopeKind::Namespace && *id != ScopeId::GLOBAL);
        let mut path: Vec<&str> = namespaces.map(|(_, scope)| self.slice(scope.name)).collect();
        path.reverse();
        path
    }

    /// The reverse of [`Outline::path`].
    pub fn namespace_at<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Option<ScopeId> {
        let is_namespace = |own: &&Declaration| own.kind == crate::DeclarationKind::Namespace;
        path.into_iter().try_fold(ScopeId::GLOBAL, |outer, name| {
            self.declared_in(outer, Key::of(name)).iter().find(is_namespace)?.inner()
        })
    }

    /// Whether a scope is in a template, or in a generic lambda.
    pub fn is_templated(&self, id: ScopeId) -> bool {
        self.outwards(id).any(|(_, scope)| match scope.kind {
            ScopeKind::Template => !scope.clause.is_empty(),
            ScopeKind::Lambda => scope.flags.contains(crate::Traits::TEMPLATE),
            ScopeKind::Function => self.has_auto_parameter(scope),
            _ => false,
        })
    }
}
