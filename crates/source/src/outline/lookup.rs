//! Name lookup in blocks and namespaces, by the rules of C++. Lookup in classes needs their bases, which only debug info has.

use std::cell::Cell;

use super::Outline;
use super::records::{Declaration, DeclarationKind as Kind, Extent, Key, Scope, ScopeId, ScopeKind, Traits};
use super::stored::Table;
use crate::parse::tokens::Tokens;

/// How many using-declarations are followed one after another.
const MAX_USINGS: u32 = 8;

/// How many steps a lookup may spend on following `using`s, which can multiply each other.
const MAX_STEPS: usize = 1 << 20;

/// The steps that are left. A `using` that cannot be paid for stands for itself, as one that was not understood does.
struct Steps(Cell<usize>);

impl Steps {
    fn new() -> Steps {
        Steps(Cell::new(MAX_STEPS))
    }

    fn spend(&self, count: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(count));
        self.0.get() > 0
    }
}

/// What is wanted of the name in a `using` or a namespace alias.
#[derive(Clone, Copy, PartialEq)]
enum Named {
    Namespace,
    Enum,
    /// The scope that its last part is in.
    Qualifiers,
}

/// A name, and the place from which it is looked for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub key: Key,
    /// What is declared later is not seen.
    pub before: u32,
    /// Before `::`, only types and namespaces count.
    pub only_scopes: bool,
    usings: u32,
}

impl Wanted {
    pub fn new(key: Key, before: u32, only_scopes: bool) -> Wanted {
        Wanted { key, before, only_scopes, usings: 0 }
    }

    fn accepts(&self, declaration: &Declaration) -> bool {
        declaration.point <= self.before
            && declaration.declares_name()
            && (!self.only_scopes || declaration.may_name_scope())
    }
}

impl Outline {
    /// Fills in what each using-directive and namespace alias names. Each may depend on those before it.
    pub(super) fn resolve_namespaces(&mut self) {
        let is_open =
            |own: &Declaration| own.inner().is_none() && (own.key == Key::DIRECTIVE || own.kind == Kind::Namespace);
        let mut open: Vec<usize> =
            (0..self.declarations.len()).filter(|index| is_open(&self.declarations[*index])).collect();
        open.sort_by_key(|index| self.declarations[*index].point);
        let steps = &Steps(Cell::new(64 * MAX_STEPS));
        for index in open {
            let own = self.declarations[index];
            let named = self.scope_named(steps, own.value, Named::Namespace, 0);
            let named = named.filter(|named| self.scope(*named).kind == ScopeKind::Namespace);
            if let Table::Made(declarations) = &mut self.declarations {
                declarations[index].inner = named.unwrap_or(ScopeId::NONE);
            }
        }
    }

    /// The namespace, enum or class that a written name means.
    fn scope_named(&self, steps: &Steps, name: Extent, named: Named, usings: u32) -> Option<ScopeId> {
        if !steps.spend(64 + name.range().len()) {
            return None;
        }
        let tokens = Tokens::new(&self.text, name);
        let end = if named == Named::Qualifiers { tokens.name(0)?.last } else { tokens.len() };
        let mut scope = (tokens.at(0) == "::").then_some(ScopeId::GLOBAL);
        for at in (usize::from(scope.is_some())..end).step_by(2) {
            (tokens.is_identifier(at) && matches!(tokens.at(at + 1), "" | "::")).then_some(())?;
            let wanted = Wanted { key: Key::of(tokens.at(at)), before: name.start, only_scopes: true, usings };
            let found = match scope {
                Some(scope) => self.search_qualified(steps, scope, wanted),
                None => self.find_lexically(steps, self.scope_at(name.start), wanted, named == Named::Namespace),
            };
            let mut scopes =
                found.iter().filter(|own| own.kind != Kind::Class || own.inner().is_some()).map(|own| own.inner());
            let first = scopes.next()??;
            scope = Some(scopes.all(|other| other == Some(first)).then_some(first)?);
        }
        scope
    }

    /// For a function or a class that is defined under a qualified name: the namespace that it belongs to, and
    /// whether it is a class's member.
    fn owner_of(&self, steps: &Steps, defined: &Scope, usings: u32) -> Option<(ScopeId, bool)> {
        let tokens = Tokens::new(&self.text, defined.name);
        let mut scope = (tokens.at(0) == "::").then_some(ScopeId::GLOBAL);
        let last = tokens.name(0)?.last;
        for at in (usize::from(scope.is_some())..last).step_by(2) {
            let wanted = Wanted { key: Key::of(tokens.at(at)), before: defined.name.start, only_scopes: true, usings };
            let found = match scope {
                _ if !steps.spend(64) => return None,
                Some(scope) => self.search_qualified(steps, scope, wanted),
                None => self.find_lexically(steps, defined.parent, wanted, false),
            };
            match found.first()? {
                class if class.kind == Kind::Class => return Some((self.namespace_around(class.scope), true)),
                other if other.kind == Kind::Namespace => scope = Some(other.inner()?),
                _ => return None,
            }
        }
        scope.map(|scope| (scope, false))
    }

    /// Lookup for the names in `using`. It does not see into bases, and so finds nothing where one may have the name.
    fn find_lexically(&self, steps: &Steps, from: ScopeId, wanted: Wanted, is_namespace: bool) -> Vec<&Declaration> {
        let may_be_inherited = || {
            let named = self.named(wanted.key);
            let is_member_type =
                |own: &Declaration| own.may_name_scope() && self.scope(own.scope).kind == ScopeKind::Class;
            !is_namespace && (!steps.spend(named.len()) || named.iter().any(is_member_type))
        };
        let mut namespace = self.namespace_around(from);
        for (id, scope) in self.outwards(from) {
            if matches!(scope.kind, ScopeKind::Namespace | ScopeKind::Linkage) {
                break;
            }
            let mut found = Vec::new();
            self.add_own(steps, id, wanted, &mut found);
            if !found.is_empty() {
                return found;
            }
            let mut has_unseen_members = scope.kind == ScopeKind::Class && !scope.clause.is_empty();
            if matches!(scope.kind, ScopeKind::Class | ScopeKind::Function) && scope.flags.contains(Traits::QUALIFIED) {
                let Some((owner, is_member)) = self.owner_of(steps, scope, wanted.usings) else { return found };
                (namespace, has_unseen_members) = (owner, has_unseen_members || is_member);
            }
            if has_unseen_members && may_be_inherited() {
                return found;
            }
        }
        self.search_outwards(steps, namespace, from, wanted)
    }

    /// What one scope declares. A using-declaration gives what it names, or itself if that is not in a namespace.
    pub fn find_in(&self, scope: ScopeId, wanted: Wanted) -> Vec<&Declaration> {
        let mut found = Vec::new();
        self.add_own(&Steps::new(), scope, wanted, &mut found);
        found
    }

    /// Qualified lookup in a namespace. A directive that was not understood stands for what it may bring.
    pub fn find_qualified(&self, namespace: ScopeId, wanted: Wanted) -> Vec<&Declaration> {
        self.search_qualified(&Steps::new(), namespace, wanted)
    }

    /// Unqualified lookup from `namespace` outwards, with the using-directives of the blocks around `from`.
    pub fn find_outwards(&self, namespace: ScopeId, from: ScopeId, wanted: Wanted) -> Vec<&Declaration> {
        self.search_outwards(&Steps::new(), namespace, from, wanted)
    }

    fn add_own<'a>(&'a self, steps: &Steps, scope: ScopeId, wanted: Wanted, found: &mut Vec<&'a Declaration>) {
        let declared = self.declared_in(scope, wanted.key);
        steps.spend(1 + declared.len());
        for own in declared.iter().filter(|own| wanted.accepts(own)) {
            let may_follow =
                own.kind == Kind::Using && wanted.usings < MAX_USINGS && self.scope(scope).kind != ScopeKind::Class;
            let source =
                may_follow.then(|| self.scope_named(steps, own.value, Named::Qualifiers, wanted.usings + 1)).flatten();
            let named = match source.filter(|source| self.scope(*source).kind == ScopeKind::Namespace) {
                Some(source) => self.search_qualified(
                    steps,
                    source,
                    Wanted { before: own.start, usings: wanted.usings + 1, ..wanted },
                ),
                None => vec![own],
            };
            for declaration in named {
                if found.len() > 256 || !found.contains(&declaration) {
                    found.push(declaration);
                }
            }
        }
        for using in self
            .declared_in(scope, Key::USING_ENUM)
            .iter()
            .filter(|using| !wanted.only_scopes && using.point <= wanted.before)
        {
            let mut enumerators = self.named(wanted.key).iter().filter(|own| own.kind == Kind::Enumerator).peekable();
            if enumerators.peek().is_some() && wanted.usings < MAX_USINGS {
                let named = self.scope_named(steps, using.value, Named::Enum, wanted.usings + 1);
                found.extend(enumerators.any(|own| named.is_none_or(|named| own.scope == named)).then_some(using));
            }
        }
    }

    fn directives(&self, scope: ScopeId, before: u32) -> impl Iterator<Item = &Declaration> {
        self.declared_in(scope, Key::DIRECTIVE).iter().take_while(move |directive| directive.point <= before)
    }

    /// Adds the namespaces that the directives inside `namespaces` name, and so on. Gives one whose namespace is not known.
    fn follow_directives(
        &self,
        steps: &Steps,
        namespaces: &mut Vec<ScopeId>,
        before: u32,
        only_inline: bool,
    ) -> Option<&Declaration> {
        let (mut next, mut unknown) = (0, None);
        while let Some(&from) = namespaces.get(next) {
            for directive in
                self.directives(from, before).filter(|directive| !only_inline || directive.has(Traits::INLINE))
            {
                if !steps.spend(1 + namespaces.len()) {
                    return Some(directive);
                }
                match directive.inner() {
                    Some(named) if !namespaces.contains(&named) => namespaces.push(named),
                    Some(_) => {}
                    None => unknown = Some(directive),
                }
            }
            next += 1;
        }
        unknown
    }

    /// What a namespace and its inline namespaces declare.
    fn add_with_inline<'a>(
        &'a self,
        steps: &Steps,
        namespace: ScopeId,
        wanted: Wanted,
        found: &mut Vec<&'a Declaration>,
    ) -> Vec<ScopeId> {
        let mut set = vec![namespace];
        found.extend(self.follow_directives(steps, &mut set, wanted.before, true));
        set.iter().for_each(|member| self.add_own(steps, *member, wanted, found));
        set
    }

    fn search_qualified(&self, steps: &Steps, namespace: ScopeId, wanted: Wanted) -> Vec<&Declaration> {
        let (mut found, mut pending, mut next) = (Vec::new(), vec![namespace], 0);
        while let Some(&from) = pending.get(next) {
            let (known, mut own) = (found.len(), Vec::new());
            let set = self.add_with_inline(steps, from, wanted, &mut own);
            let is_declared = !own.is_empty();
            own.retain(|own| known > 256 || !found[..known].contains(own));
            found.extend(own);
            for directive in
                set.iter().filter(|_| !is_declared).flat_map(|member| self.directives(*member, wanted.before))
            {
                if !steps.spend(pending.len() + set.len()) {
                    found.push(directive);
                    return found;
                }
                match directive.inner() {
                    Some(named) if !pending.contains(&named) && !set.contains(&named) => pending.push(named),
                    Some(_) => {}
                    None => found.push(directive),
                }
            }
            next += 1;
        }
        found
    }

    fn search_outwards(&self, steps: &Steps, namespace: ScopeId, from: ScopeId, wanted: Wanted) -> Vec<&Declaration> {
        let blocks =
            self.outwards(from).filter(|(_, scope)| matches!(scope.kind, ScopeKind::Block | ScopeKind::Control));
        let mut named: Vec<ScopeId> = blocks.map(|(id, _)| id).collect();
        let mut searched = Vec::new();
        for (level, _) in self.outwards(namespace).filter(|(_, scope)| scope.kind == ScopeKind::Namespace) {
            let level = self.scope(level).home;
            if !named.contains(&level) {
                named.push(level);
            }
            let unknown = self.follow_directives(steps, &mut named, wanted.before, false);
            steps.spend(named.len());
            // A directive's names count as declared in the nearest namespace that holds both it and them.
            let mut found = Vec::new();
            for &other in &named {
                let is_inside = self.scope(other).kind == ScopeKind::Namespace
                    && self.outwards(other).any(|(_, outer)| outer.home == level);
                if is_inside && !searched.contains(&other) {
                    searched.push(other);
                    self.add_own(steps, other, wanted, &mut found);
                }
            }
            found.extend(unknown);
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    /// What argument-dependent lookup finds in the namespace of an argument's type.
    pub fn find_associated(&self, namespace: ScopeId, wanted: Wanted) -> Vec<&Declaration> {
        let mut around = self
            .outwards(namespace)
            .filter(|(_, scope)| scope.kind == ScopeKind::Namespace)
            .map(|(_, scope)| scope.home);
        let outermost = around.find(|home| !self.scope(*home).flags.contains(Traits::INLINE)).unwrap_or(namespace);
        let mut found = Vec::new();
        self.add_with_inline(&Steps::new(), outermost, wanted, &mut found);
        found.retain(|own| matches!(own.kind, Kind::Function | Kind::Using | Kind::Unsure) && own.key == wanted.key);
        found
    }
}
