//! A stop's place in the outline of its unit, and the way between the outline and the debug info.

use std::sync::Arc;

use gimli::constants::*;
use offsight_image::{Die, base_name};
use offsight_source::{
    Declaration, DeclarationKind, Extent, Key, Outline, Position, ScopeId, ScopeKind, Traits, Wanted,
};

use crate::names::{self, Namespace, Parent, UNNAMED_NAMESPACE};
use crate::{Db, Entry};

#[salsa::input]
pub struct SourceUnit {
    pub outline: Arc<Outline>,
    /// The build's switches, if they are known.
    pub switches: Option<String>,
}

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX)]
pub struct Site {
    #[returns(copy)]
    pub unit: SourceUnit,
    #[returns(copy)]
    pub position: Position,
    #[returns(copy)]
    pub line: u32,
    /// An inline function of one `return` is taken from the source even if it has code, since calls are slow or impossible.
    #[returns(copy)]
    pub prefers_source: bool,
}

pub(crate) fn namespace_of(db: &dyn Db, outline: &Outline, scope: ScopeId) -> Namespace {
    let name = |name: &str| if name.is_empty() { UNNAMED_NAMESPACE } else { name }.to_string();
    Namespace::new(db, outline.path(scope).into_iter().map(name).collect::<Vec<_>>())
}

pub(crate) fn scope_of(db: &dyn Db, outline: &Outline, namespace: Namespace) -> Option<ScopeId> {
    let path = namespace.path(db).iter().map(|name| if name == UNNAMED_NAMESPACE { "" } else { name });
    // clang leaves an inline namespace out of the path of one that is opened again from outside it.
    let step = |outer: ScopeId, name: &str| {
        let own = outline.find_qualified(outer, Wanted::new(Key::of(name), u32::MAX, true));
        let is_inside = |own: &&Declaration| {
            let mut between =
                outline.outwards(own.scope).map(|(_, scope)| scope.home).take_while(|home| *home != outer);
            own.kind == DeclarationKind::Namespace
                && between.all(|home| outline.scope(home).flags.contains(Traits::INLINE))
        };
        own.into_iter().find(is_inside)?.inner()
    };
    outline.namespace_at(path.clone()).or_else(|| { path }.try_fold(ScopeId::GLOBAL, step))
}

/// Whether the debug info says that something was declared on one of these lines.
pub(crate) fn is_declared_in(outline: &Outline, extent: Extent, die: &Die<'_>) -> bool {
    [die.declared_at(), die.declaration().declared_at()]
        .into_iter()
        .flatten()
        .any(|at| outline.covers(extent, &at.file, at.line))
}

fn has_parent(db: &dyn Db, outline: &Outline, declaration: &Declaration, parent: Parent) -> bool {
    let scope = outline.scope(declaration.scope);
    match (parent, scope.kind) {
        _ if declaration.has(Traits::QUALIFIED) => {
            let (written, own) = (declaration.inner().map(|inner| outline.scope(inner).name), declaration.name);
            let qualifiers = outline.words(Extent { start: written.map_or(own, |name| name.start), end: own });
            match parent {
                Parent::Namespace(namespace) => {
                    namespace.path(db).iter().any(|name| qualifiers.contains(&name.as_str()))
                }
                Parent::Class(class) => qualifiers.contains(&class.name(db)),
                Parent::Block(_) => false,
            }
        }
        (Parent::Namespace(namespace), ScopeKind::Namespace) => {
            namespace_of(db, outline, declaration.scope) == namespace
        }
        (Parent::Class(class), ScopeKind::Class) => {
            let is_named = outline.words(scope.name).contains(&class.name(db)) || scope.name.is_empty();
            is_named
                && namespace_of(db, outline, declaration.scope).path(db).len() <= parent.namespace(db).path(db).len()
                && parent.namespace(db).path(db).starts_with(namespace_of(db, outline, declaration.scope).path(db))
        }
        (Parent::Block(_), kind) => matches!(kind, ScopeKind::Block | ScopeKind::Control),
        _ => false,
    }
}

/// The definition that a class or an enum was made from. There are several if the debug info does not show which.
///
/// g++ and clang give an instance the line of the template or partial specialisation that it came from. After an
/// explicit instantiation clang gives that one's line, and a class that is only declared has none.
#[salsa::tracked]
pub(crate) fn definitions(db: &dyn Db, unit: SourceUnit, entry: Entry) -> Vec<Declaration> {
    let (outline, die) = (&**unit.outline(db), entry.die(db));
    let kind = if die.tag() == DW_TAG_enumeration_type { DeclarationKind::Enum } else { DeclarationKind::Class };
    let named = outline.named(Key::of(base_name(die.name().unwrap_or_default()))).iter();
    let all: Vec<&Declaration> = named.filter(|own| own.kind == kind && own.inner().is_some()).collect();
    let on_its_line =
        |own: &&Declaration| is_declared_in(outline, Extent { start: own.start, end: own.value.start }, &die);
    let mut found: Vec<&Declaration> = all.iter().copied().filter(on_its_line).collect();
    if found.len() != 1 {
        let parent = names::parent(db, entry);
        let is_found_by_name = die.name().is_some() && !matches!(parent, Parent::Block(_));
        found = if found.is_empty() && is_found_by_name { all } else { found };
        found.retain(|own| has_parent(db, outline, own, parent));
    }
    if found.len() > 1 {
        let members: Vec<Die<'_>> =
            die.children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_typedef)).take(4).collect();
        let holds_members = |own: &&Declaration| {
            let declares = |member: &Die<'_>| {
                own.inner()
                    .zip(member.name())
                    .is_some_and(|(inner, name)| !outline.declared_in(inner, Key::of(name)).is_empty())
            };
            members.iter().any(|member| is_declared_in(outline, own.value, member) && declares(member))
        };
        if found.iter().any(holds_members) {
            found.retain(holds_members);
        }
    }
    found.into_iter().copied().collect()
}
