//! What a branch that was not taken would declare. The program's build may have taken it.
//!
//! Each such name goes into the outline as one that was not understood, so that every lookup that meets it is in doubt.

use crate::{Declaration, DeclarationKind as Kind, Extent, Key, Outline, ScopeId, ScopeKind, Traits, WrittenFile};

/// The scope of the unit that a scope of the conditional's own text adds to, if that is there without it.
fn shared_scope(outline: &Outline, around: ScopeId, own: &WrittenFile<'_>, scope: ScopeId) -> Option<ScopeId> {
    let path = own.namespaces_to(scope)?;
    path.into_iter().try_fold(around, |outer, name| {
        outline.declared_in(outer, Key::of(name)).iter().find(|it| it.kind == Kind::Namespace)?.inner()
    })
}

/// The names, each with its scope, that a conditional's text declares and that the unit lacks in its `stretch`.
pub(super) fn declarations(outline: &Outline, stretch: Extent, written: &[u8]) -> Vec<(Key, ScopeId)> {
    let mut around = outline.outwards(outline.scope_at(stretch.start));
    let Some((_, scope)) = around.find(|(_, it)| !matches!(it.kind, ScopeKind::Linkage | ScopeKind::Template)) else {
        return Vec::new();
    };
    let is_block = !matches!(scope.kind, ScopeKind::Namespace | ScopeKind::Class);
    let written = String::from_utf8_lossy(written);
    let text = if is_block { format!("void f() {{\n{written}\n}}") } else { written.into_owned() };
    let Some(own) = WrittenFile::new(&text).filter(|_| scope.kind != ScopeKind::Enum) else { return Vec::new() };
    let is_new = |it: &&Declaration| {
        it.declares_name()
            && !matches!(it.kind, Kind::Unsure | Kind::Namespace | Kind::Private)
            && ![Key::DIRECTIVE, Key::USING_ENUM].contains(&it.key)
            && outline.named(it.key).iter().all(|known| !stretch.contains(known.name))
    };
    let home = |it: &Declaration| match is_block {
        // Debug info shows an ordinary local, and a statement's macro can look like one.
        true if it.kind == Kind::Variable && !it.has(Traits::CONST | Traits::CONSTEXPR | Traits::STATIC) => None,
        true => (it.kind != Kind::Function && own.is_outermost_block(it.scope)).then_some(scope.home),
        false => shared_scope(outline, scope.home, &own, it.scope),
    };
    own.declarations().iter().filter(is_new).filter_map(|it| Some((it.key, home(it)?))).collect()
}
