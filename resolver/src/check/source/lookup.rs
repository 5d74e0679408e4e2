//! Lookup by the outline. It says which declaration a name means, and the debug info is searched for that one.

use gimli::constants::*;
use offsight_grammar::Span;
use offsight_source::{Declaration, DeclarationKind as Kind, Outline, ScopeId, ScopeKind, Traits};

use super::base::{PassedOver, may_be_member};
use super::local::{Way, is_block};
use super::{Written, key_of};
use crate::check::Checker;
use crate::check::find::{Found, Implied, LookupKind};
use crate::dwarf_types::is_class_tag;
use crate::names::{self, Namespace, Parent, UNNAMED_NAMESPACE};
use crate::site::{is_declared_in, namespace_of, scope_of};
use crate::{Class, Entry, Outcome, Realm, lookup};

/// Whether an entry is of the kind that a declaration is.
pub(super) fn is_of_kind(declaration: &Declaration, tag: DwTag) -> bool {
    match declaration.kind {
        Kind::Variable => matches!(tag, DW_TAG_variable | DW_TAG_member | DW_TAG_formal_parameter),
        Kind::Function => {
            tag == DW_TAG_subprogram || declaration.has(Traits::MAY_BE_VARIABLE) && tag == DW_TAG_variable
        }
        Kind::Enumerator => tag == DW_TAG_enumerator,
        Kind::Alias => matches!(tag, DW_TAG_typedef | DW_TAG_template_alias),
        Kind::Class => is_class_tag(tag),
        Kind::Enum => tag == DW_TAG_enumeration_type,
        _ => false,
    }
}

fn is_value(declaration: &&Declaration) -> bool {
    matches!(declaration.kind, Kind::Variable | Kind::Function | Kind::Enumerator)
}

/// Whether a function or a variable may be `extern "C"`, and so be the same one in every namespace.
pub(super) fn may_have_c_linkage(outline: &Outline, declaration: &Declaration) -> bool {
    outline.declared_in(declaration.scope, declaration.key).iter().any(|own| {
        outline.slice(own.specifiers).contains("\"C\"")
            || outline.outwards(outline.scope_at(own.name)).any(|(_, scope)| scope.kind == ScopeKind::Linkage)
    })
}

/// A variable, a function or an enumerator hides a class or an enum of its own scope.
pub(super) fn without_hidden_types(mut declarations: Vec<&Declaration>) -> Vec<&Declaration> {
    let values: Vec<ScopeId> = declarations.iter().copied().filter(is_value).map(|own| own.scope).collect();
    declarations.retain(|own| !matches!(own.kind, Kind::Class | Kind::Enum) || !values.contains(&own.scope));
    declarations
}

impl<'a> Checker<'a> {
    fn wanted(&self, name: &str, wanted: LookupKind) -> offsight_source::Wanted {
        offsight_source::Wanted::new(key_of(name), self.position().offset, wanted == LookupKind::Scopes)
    }

    /// The classes whose members are in scope, innermost first.
    pub(super) fn classes_around(&self) -> Vec<Class> {
        let db = self.db;
        let scopes: Vec<Parent> = match self.foreign_context() {
            Some(context) => context.class.into_iter().flat_map(|class| Parent::Class(class).outwards(db)).collect(),
            None => self.scope.enclosing(db).to_vec(),
        };
        let classes =
            scopes.into_iter().filter_map(|scope| if let Parent::Class(class) = scope { Some(class) } else { None });
        classes.filter(|class| !class.is_closure(db) || self.class_definition(*class).is_some()).collect()
    }

    /// A member that is defined outside its class sees the namespaces around that class.
    pub(in crate::check) fn namespace_around(&self, outline: &Outline, from: ScopeId) -> ScopeId {
        let (db, written) = (self.db, outline.namespace_around(from));
        let recorded = match self.foreign_context() {
            Some(context) => context.class.map(|class| class.parent(db).namespace(db)),
            None => self.scope.enclosing(db).first().map(|parent| parent.namespace(db)),
        };
        let recorded = recorded.and_then(|namespace| scope_of(db, outline, namespace));
        recorded
            .filter(|recorded| outline.outwards(*recorded).any(|(_, outer)| outer.home == written))
            .unwrap_or(written)
    }

    /// Unqualified lookup. `None` leaves it to the debug info: there is no outline, or nothing there has the name.
    pub(in crate::check) fn find_in_source(
        &self,
        name: &str,
        wanted: LookupKind,
        skip_classes: bool,
        span: Span,
    ) -> Outcome<Option<Found>> {
        let Some(outline) = self.witness.site.and_then(|_| self.own_outline()) else { return Ok(None) };
        if let Some(found) = self.unwritten_local(outline, name, wanted) {
            return Ok(Some(found));
        }
        let mut passed_over = None;
        if let Some(found) = self.find_as_compiler(outline, name, wanted, skip_classes, &mut passed_over, span)? {
            if passed_over.is_some_and(|member| member.is_unsure) {
                return Err(self.doubt(format!("`{name}` is a base's member, unless that base is dependent"), span));
            }
            return Ok(Some(found));
        }
        self.refuse_ended_scope(outline, name, span)?;
        Ok(passed_over.map(|member| member.found).or_else(|| self.foreign_context().map(|_| Found::default())))
    }

    /// Whether ordinary lookup finds nothing for the compiler. What answers then is only a convenience.
    pub(super) fn is_out_of_sight(&self, outline: &Outline, name: &str) -> bool {
        let found = self.find_as_compiler(outline, name, LookupKind::Anything, false, &mut None, Span::default());
        matches!(found, Ok(None))
    }

    fn find_as_compiler(
        &self,
        outline: &Outline,
        name: &str,
        wanted: LookupKind,
        skip_classes: bool,
        passed_over: &mut Option<PassedOver>,
        span: Span,
    ) -> Outcome<Option<Found>> {
        let (from, query) = (outline.scope_at(self.position().offset), self.wanted(name, wanted));
        let mut classes = if skip_classes { Vec::new() } else { self.classes_around() };
        let mut way = Way::default();
        for (id, scope) in outline.outwards(from) {
            match scope.kind {
                ScopeKind::Namespace | ScopeKind::Linkage => break,
                ScopeKind::Class if skip_classes => {}
                ScopeKind::Class => match classes.iter().position(|class| self.is_defined_by(*class, id)) {
                    Some(at) => {
                        if let Some(found) =
                            self.find_around_member(classes.remove(at), name, wanted, passed_over, span)?
                        {
                            return Ok(Some(found));
                        }
                    }
                    // A friend that is defined in a class sees its members, and so does a kernel.
                    None if may_be_member(outline, id, query.key) => {
                        return Err(self.doubt(
                            format!("`{name}` may be a member of the class that this function is written in"),
                            span,
                        ));
                    }
                    None => {}
                },
                _ => {
                    let mut found = outline.find_in(id, query);
                    // What a using-declaration brings hides the block's class as well.
                    if found.iter().any(is_value) {
                        found.retain(|own| !matches!(own.kind, Kind::Class | Kind::Enum));
                    }
                    if let Some(found) = self.found_in_block(outline, name, &found, &mut way, wanted, span)? {
                        return Ok(Some(found));
                    }
                }
            }
            way.leave(id, scope);
        }
        for class in classes {
            if let Some(found) = self.find_around_member(class, name, wanted, passed_over, span)? {
                return Ok(Some(found));
            }
        }
        let namespace = self.namespace_around(outline, from);
        let declarations = outline.find_outwards(namespace, from, query);
        if declarations.is_empty() {
            return Ok(None);
        }
        // From a namespace that was reopened outside its inline one, compilers also see the namesakes around that.
        let is_left_unwritten =
            |inline: ScopeId| !outline.outwards(from).any(|(_, open)| open.home == inline && !open.clause.is_empty());
        for (_, scope) in outline.outwards(namespace).filter(|(_, scope)| scope.kind == ScopeKind::Namespace) {
            if outline.scope(scope.home).flags.contains(Traits::INLINE)
                && is_left_unwritten(scope.home)
                && outline.find_outwards(scope.home, from, query) == declarations
            {
                let around = outline.find_outwards(outline.scope(scope.parent).home, from, query);
                if let Some(hidden) = around.iter().find(|own| !declarations.contains(own)) {
                    self.doubt_declaration(name, hidden, span);
                }
            }
        }
        let modelled =
            || self.foreign_context().is_none().then(|| self.find_in_namespaces_around(name, wanted, Vec::new()));
        Ok(Some(self.found_for(outline, name, declarations, wanted, modelled)))
    }

    /// Qualified lookup. `None` as for [`Checker::find_in_source`].
    pub(in crate::check) fn find_in_source_namespace(
        &self,
        namespace: Namespace,
        name: &str,
        wanted: LookupKind,
    ) -> Option<Found> {
        let outline = self.own_outline()?;
        let declarations = outline.find_qualified(scope_of(self.db, outline, namespace)?, self.wanted(name, wanted));
        let modelled = || Some(self.find_in_recorded_namespace(namespace, name, wanted));
        (!declarations.is_empty()).then(|| self.found_for(outline, name, declarations, wanted, modelled))
    }

    fn found_in_block(
        &self,
        outline: &Outline,
        name: &str,
        declarations: &[&Declaration],
        way: &mut Way,
        wanted: LookupKind,
        span: Span,
    ) -> Outcome<Option<Found>> {
        let Some(&last) = declarations.last() else { return Ok(None) };
        if let Some(unsure) = declarations.iter().find(|own| own.kind == Kind::Unsure) {
            return Err(self.doubt_declaration(name, unsure, span));
        }
        let is_local = is_block(outline.scope(last.scope).kind) || last.kind == Kind::TemplateParameter;
        if !is_local || last.kind == Kind::Function {
            return Ok(Some(self.found_for(outline, name, declarations.to_vec(), wanted, || None)));
        }
        match last.kind {
            Kind::TemplateParameter => {
                let found = self.template_parameter(outline, name, last, way.inner, span)?;
                let is_value = matches!(found.implied, Some(Implied::Argument(crate::templates::Argument::Value(..))));
                Ok((wanted == LookupKind::Anything || !is_value).then_some(found))
            }
            _ => self.find_local(outline, name, last, way, span).map(Some),
        }
    }

    /// Whether a declaration is an installed library's own.
    pub(super) fn is_installed(&self, outline: &Outline, declaration: &Declaration) -> bool {
        outline.place(declaration.name).is_some_and(|(file, _)| file.is_installed || file.is_system && self.is_on_gpu())
    }

    /// What the debug info and the models have of declarations at namespace scope.
    ///
    /// A library may declare a name elsewhere or as something else than its specification says. So for a library's
    /// names, `as_specified` is asked for a model first.
    fn found_for(
        &self,
        outline: &Outline,
        name: &str,
        declarations: Vec<&Declaration>,
        wanted: LookupKind,
        as_specified: impl FnOnce() -> Option<Found>,
    ) -> Found {
        let (db, declarations) = (self.db, without_hidden_types(declarations));
        let mut written: Vec<Written> =
            declarations.iter().map(|own| Written { declaration: **own, class: None, is_late: false }).collect();
        if let Some(first) = declarations.first().filter(|first| first.kind == Kind::Namespace)
            && let Some(named) =
                first.inner().filter(|named| declarations.iter().all(|own| own.inner() == Some(*named)))
        {
            return Found { implied: Some(Implied::Namespace(namespace_of(db, outline, named))), ..Found::default() };
        }
        // A model gives an enum that has no debug info as a namespace of constants.
        let is_modelled = |found: &Found| {
            !found.modelled.is_empty()
                || found.modelled_class_in.is_some()
                || matches!(found.implied, Some(Implied::Namespace(_)))
        };
        let is_library = declarations.iter().all(|own| self.is_installed(outline, own));
        if is_library && let Some(found) = as_specified().filter(is_modelled) {
            written.retain(|own| {
                own.declaration.kind == Kind::Function && found.modelled.iter().all(|model| model.item.is_function())
            });
            return Found { written, ..found };
        }
        let (mut found, mut searched, mut own_entries) = (Found::default(), Vec::new(), Vec::new());
        for declaration in declarations.iter().filter(|own| outline.scope(own.scope).kind == ScopeKind::Namespace) {
            let mut around =
                outline.outwards(declaration.scope).filter(|(_, scope)| scope.kind == ScopeKind::Namespace);
            let outermost = around.find(|(_, scope)| !outline.scope(scope.home).flags.contains(Traits::INLINE));
            let namespace = namespace_of(db, outline, outermost.map_or(ScopeId::GLOBAL, |(id, _)| id));
            if !searched.contains(&namespace) {
                searched.push(namespace);
                self.add_from_namespace(namespace, name, wanted, false, &mut found);
                own_entries
                    .extend(self.scope.home(db).map_or(&[][..], |home| lookup::in_unit(db, home, namespace, name)));
            }
        }
        found.implied = None;
        found.entries.retain(|entry| {
            declarations.iter().any(|own| self.describes(outline, own, *entry, own_entries.contains(entry)))
        });
        // A global name of the program's own is not the C library's, and a function is not a model's constant.
        let has_function = declarations.iter().any(|own| own.kind == Kind::Function);
        found.modelled.retain(|model| {
            model.item.is_function() == has_function
                && (is_library || !model.namespace.path(db).is_empty() || has_function)
        });
        found.modelled_class_in =
            found.modelled_class_in.filter(|_| declarations.iter().any(|own| own.kind == Kind::Class));
        Found { written, ..found }
    }

    /// Whether an entry is what a declaration at namespace scope declares.
    fn describes(&self, outline: &Outline, declaration: &Declaration, entry: Entry, is_in_this_unit: bool) -> bool {
        let (db, die) = (self.db, entry.die(self.db));
        let namespace = namespace_of(db, outline, declaration.scope);
        let is_in_place = || {
            is_declared_in(
                outline,
                declaration.extent(),
                &die.parent().filter(|_| die.tag() == DW_TAG_enumerator).unwrap_or(die.clone()),
            )
        };
        let is_in_namespace = names::parent(db, entry) == Parent::Namespace(namespace)
            || die.linkage_name().is_none() && die.is_external() && may_have_c_linkage(outline, declaration);
        if !is_of_kind(declaration, entry.tag(db)) || !is_in_namespace && !is_in_place() {
            return false;
        }
        // clang files the typedef of a class that it does not describe under the global namespace.
        let is_its_origin = |other: &Declaration| {
            other.kind == Kind::Alias
                && outline.scope(other.scope).kind != ScopeKind::Namespace
                && is_declared_in(outline, other.extent(), &die)
        };
        if declaration.kind == Kind::Alias
            && namespace.path(db).is_empty()
            && outline.named(declaration.key).iter().any(is_its_origin)
        {
            return false;
        }
        let is_private =
            declaration.has(Traits::STATIC) || namespace.path(db).iter().any(|name| name == UNNAMED_NAMESPACE);
        match declaration.kind {
            _ if is_in_this_unit => true,
            // Device code has only some of its constants and enums. The host's may differ, so a constant is read from the source.
            Kind::Variable | Kind::Enumerator if entry.realm(db) != self.realm() && self.realm() != Realm::Host => {
                declaration.kind == Kind::Enumerator
            }
            _ if is_private => false,
            Kind::Variable
                if declaration.has(Traits::CONST | Traits::CONSTEXPR)
                    && !declaration.has(Traits::EXTERN | Traits::INLINE | Traits::TEMPLATE) =>
            {
                die.is_external() && outline.slice(declaration.declarator).contains(['*', '&'])
            }
            Kind::Variable | Kind::Function => die.is_external(),
            Kind::Class | Kind::Enum => true,
            Kind::Enumerator => declaration.inner().is_some_and(|own| {
                die.parent().is_some_and(|of| is_declared_in(outline, outline.scope(own).extent, &of))
            }),
            _ => false,
        }
    }

    /// The functions of the source that argument-dependent lookup finds in these namespaces and classes.
    pub(in crate::check) fn associated_functions(
        &self,
        name: &str,
        namespaces: &[Namespace],
        classes: &[Class],
    ) -> Vec<Written> {
        let (db, key) = (self.db, key_of(name));
        let Some(outline) = self.outline().filter(|outline| !outline.named(key).is_empty()) else { return Vec::new() };
        let here = self.position().offset;
        let sees_later = self.frame.is_some() || outline.is_templated(outline.scope_at(here));
        let query = offsight_source::Wanted::new(key, if sees_later { u32::MAX } else { here }, false);
        let mut found = Vec::new();
        for scope in namespaces.iter().filter_map(|namespace| scope_of(db, outline, *namespace)) {
            // An early function is late too if only a later using-declaration brings it here.
            let early = outline.find_associated(scope, offsight_source::Wanted::new(key, here, false));
            let written = |own: &Declaration| Written {
                declaration: *own,
                class: None,
                is_late: self.frame.is_none() && !early.iter().any(|known| std::ptr::eq(*known, own)),
            };
            found.extend(outline.find_associated(scope, query).into_iter().map(written));
        }
        for &class in classes {
            let scopes = self.class_definitions(class).iter().filter_map(Declaration::inner);
            let friends = scopes.flat_map(|scope| outline.declared_in(scope, key));
            let is_friend = |own: &&Declaration| {
                own.kind == Kind::Unsure
                    || own.has(Traits::FRIEND) && !own.has(Traits::QUALIFIED | Traits::SPECIALISATION)
            };
            found.extend(friends.filter(is_friend).map(|own| Written {
                declaration: *own,
                class: Some(class),
                is_late: false,
            }));
        }
        // A model stands for what its library would find.
        found.retain(|own| {
            self.frame.is_none()
                || !self.is_installed(outline, &own.declaration)
                    && !self.frame.as_ref().is_some_and(|frame| self.shares_library(outline, own, frame.namespace))
        });
        found
    }

    /// Whether a declaration is in the same outermost namespace as a model, which is not the global one.
    pub(super) fn shares_library(&self, outline: &Outline, written: &Written, model: Namespace) -> bool {
        let own = outline.path(outline.namespace_around(written.declaration.scope));
        let is_same = own.first().is_some_and(|top| model.path(self.db).first().is_some_and(|theirs| theirs == top));
        // A program may add its own overloads to `std`, whatever the standard says.
        is_same && (own[0] != "std" || self.is_installed(outline, &written.declaration))
    }
}
