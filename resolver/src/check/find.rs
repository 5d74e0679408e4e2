//! Name lookup: from an identifier to the declarations that it may mean.

mod namesakes;

use gimli::constants::*;
use offsight_grammar::Span;

use super::Checker;
use super::modelled::{self, Modelled};
use super::uncaptured::not_captured;
use crate::class::described_layout;
use crate::dwarf_types::{described_type, is_class_tag};
use crate::members::{self, find_field};
use crate::models::ItemKind;
use crate::names::{self, Namespace, Parent};
use crate::templates::{self, Argument};
use crate::{
    Base, BaseOffset, Class, Code, Diagnostic, Entry, Field, Kind, Outcome, Realm, Role, Storage, Type, enumeration,
    lookup, scope, variable,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LookupKind {
    Anything,
    /// Before `::` and after `struct`, only types and namespaces count.
    Scopes,
}

#[derive(Clone, Default)]
pub(super) struct Found {
    pub entries: Vec<Entry>,
    pub modelled: Vec<Modelled>,
    pub field: Option<Field>,
    /// A class's own name or template parameter, or a namespace that only models know.
    pub implied: Option<Implied>,
    /// The class in which the name was looked up, and the path to the base that declares it.
    pub member_of: Option<(Class, Vec<Base>)>,
    /// A namespace in which a model describes a class of this name.
    pub modelled_class_in: Option<Namespace>,
    /// The field is a member of this variable: a closure or an anonymous union.
    pub inside: Option<Entry>,
    /// The same name as the source declares it.
    pub written: Vec<super::source::Written>,
    pub is_mutable: bool,
}

#[derive(Clone)]
pub(super) enum Implied {
    Argument(Argument),
    Namespace(Namespace),
    Enumerator(Type, u128),
    /// A constant of the function around a lambda, and its value.
    Constant(Entry, u128),
    /// A scan's index, by its slot.
    Index(usize),
    Pack(Vec<Found>),
    /// A local of the function around an OpenMP region.
    InOuterFrame {
        variable: Entry,
        function: Entry,
    },
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
            && self.modelled.is_empty()
            && self.written.is_empty()
            && self.field.is_none()
            && self.implied.is_none()
            && self.modelled_class_in.is_none()
    }

    fn implied(implied: Implied) -> Found {
        Found { implied: Some(implied), ..Found::default() }
    }
}

pub(super) fn names_scope(tag: DwTag) -> bool {
    is_class_tag(tag)
        || matches!(
            tag,
            DW_TAG_namespace
                | DW_TAG_enumeration_type
                | DW_TAG_typedef
                | DW_TAG_template_alias
                | DW_TAG_template_type_parameter
        )
}

impl Checker<'_> {
    /// Replaces using-declarations by what they name, and drops what is not wanted.
    fn sift(&self, entries: impl IntoIterator<Item = Entry>, wanted: LookupKind) -> Vec<Entry> {
        let mut kept = Vec::new();
        for entry in entries {
            let entry = match entry.tag(self.db) {
                DW_TAG_imported_declaration | DW_TAG_imported_module => {
                    let chain = std::iter::successors(Some(entry.die(self.db)), |die| die.reference(DW_AT_import));
                    chain.take(16).last().map_or(entry, |target| entry.sibling(self.db, &target))
                }
                _ => entry,
            };
            if wanted == LookupKind::Scopes && !names_scope(entry.tag(self.db)) {
                continue;
            }
            if kept.len() > 64 || !kept.contains(&entry) {
                kept.push(entry);
            }
        }
        kept
    }

    /// Whether the entries settle a name, so that other units need not be read.
    fn is_settled(&self, entries: &[Entry]) -> bool {
        let is_single =
            |entry: &Entry| entry.tag(self.db) != DW_TAG_subprogram && !templates::is_instance(self.db, *entry);
        !entries.is_empty() && entries.iter().all(is_single)
    }

    pub(super) fn add_from_namespace(
        &self,
        namespace: Namespace,
        name: &str,
        wanted: LookupKind,
        runtime_too: bool,
        found: &mut Found,
    ) {
        let (db, realm) = (self.db, self.realm());
        let modelled = modelled::in_namespace(db, namespace, name);
        let is_wanted = |item: &&Modelled| {
            (wanted == LookupKind::Anything || item.item.kind == ItemKind::Alias)
                && (self.frame.is_some() || !item.item.is_private())
        };
        found.modelled.extend(modelled.items.iter().filter(is_wanted).cloned());
        found.modelled_class_in = found.modelled_class_in.or(modelled.has_class.then_some(namespace));
        // Models mean the same in every program.
        if self.frame.is_some() && !found.modelled.is_empty() && !modelled.has_class {
            return;
        }
        let home = self.scope.home(db).filter(|home| home.module.realm(db) == realm);
        let mut entries = home.map_or_else(Vec::new, |home| {
            self.sift(lookup::in_unit(db, home, namespace, name).iter().copied(), wanted)
        });
        if !self.is_settled(&entries) {
            let mut others = self.sift(lookup::in_realm(db, realm, namespace, name, runtime_too), wanted);
            // The C library's private names would answer for misspellings.
            let is_public = |entry: &Entry| match entry.tag(db) {
                DW_TAG_variable | DW_TAG_subprogram => {
                    let dynamic = entry.module(db).image(db).dynamic();
                    entry.die(db).is_external()
                        && (dynamic.mentions(name) || entry.module(db).role(db) != Role::Runtime)
                }
                tag => names_scope(tag) && (name.ends_with("_t") || name == "FILE"),
            };
            others.retain(|entry| !runtime_too || wanted == LookupKind::Scopes || is_public(entry));
            self.prefer_own_module(&entries, &mut others);
            // Another unit's `static` function is no overload of those that can be seen here.
            let is_private =
                |entry: &Entry| entry.tag(db) == DW_TAG_subprogram && names::private_unit(db, *entry).is_some();
            if !entries.is_empty() || !others.iter().all(is_private) {
                others.retain(|entry| !is_private(entry));
            }
            let own = entries.len();
            entries.extend(others.into_iter().filter(|other| !entries[..own].contains(other)).collect::<Vec<_>>());
        }
        if realm != Realm::Host {
            self.add_host_constants(namespace, name, wanted, &mut entries);
        }
        if entries.is_empty() && modelled.has_namespace {
            found.implied = Some(Implied::Namespace(namespace.child(db, name)));
        }
        found.entries.extend(entries);
    }

    /// Device debug info drops the values of constants, and enums that the kernel does not use. The host's has them.
    fn add_host_constants(&self, namespace: Namespace, name: &str, wanted: LookupKind, entries: &mut Vec<Entry>) {
        let db = self.db;
        let has_no_value = |entry: &Entry| {
            entry.tag(db) == DW_TAG_variable
                && matches!(variable(db, *entry).storage, Storage::Gone | Storage::Undefined)
        };
        if entries.iter().all(has_no_value) {
            let mut host = self.sift(lookup::in_realm(db, Realm::Host, namespace, name, false), wanted);
            host.retain(|entry| match entry.tag(db) {
                DW_TAG_namespace | DW_TAG_enumeration_type | DW_TAG_enumerator => true,
                DW_TAG_variable => crate::storage::constant_value(db, *entry).is_some(),
                _ => false,
            });
            if !host.is_empty() {
                *entries = host;
            }
        }
    }

    fn unit_directives(&self) -> &[(Namespace, Namespace)] {
        self.scope
            .home(self.db)
            .filter(|_| self.frame.is_none())
            .map_or(&[], |home| lookup::directives(self.db, home.module, home.unit))
    }

    /// Adds the namespaces that using-directives inside `namespaces` name, and so on.
    fn close_over_directives(&self, namespaces: &mut Vec<Namespace>) {
        let mut next = 0;
        while let Some(&from) = namespaces.get(next) {
            for (_, named) in self.unit_directives().iter().filter(|(at, _)| *at == from) {
                if !namespaces.contains(named) {
                    namespaces.push(*named);
                }
            }
            next += 1;
        }
    }

    /// Qualified lookup.
    pub(super) fn find_in_namespace(&self, namespace: Namespace, name: &str, wanted: LookupKind) -> Found {
        self.find_in_source_namespace(namespace, name, wanted)
            .unwrap_or_else(|| self.find_in_recorded_namespace(namespace, name, wanted))
    }

    /// Qualified lookup in the debug info and the models alone.
    pub(super) fn find_in_recorded_namespace(&self, namespace: Namespace, name: &str, wanted: LookupKind) -> Found {
        let mut found = Found::default();
        self.add_from_namespace(namespace, name, wanted, false, &mut found);
        if found.is_empty() {
            let mut named = vec![namespace];
            self.close_over_directives(&mut named);
            named[1..].iter().for_each(|named| self.add_from_namespace(*named, name, wanted, false, &mut found));
        }
        if found.is_empty() && self.frame.is_none() && namespace.path(self.db).is_empty() {
            self.add_from_namespace(namespace, name, wanted, true, &mut found);
        }
        found
    }

    /// The functions of this name in one namespace, for argument-dependent lookup.
    pub(super) fn find_functions(&self, namespace: Namespace, name: &str) -> Found {
        let mut found = Found::default();
        self.add_from_namespace(namespace, name, LookupKind::Anything, false, &mut found);
        found
    }

    /// What the class itself declares. A field comes first, then a model, then the rest of the debug info.
    fn declared_by(&self, class: Class, name: &str, wanted: LookupKind, merged: bool) -> Found {
        let db = self.db;
        let mut found = Found::default();
        if wanted == LookupKind::Anything {
            let layout = if self.is_raw(class) { described_layout(db, class).as_ref() } else { class.layout(db) };
            found.field = layout.and_then(|layout| find_field(db, &layout.fields, name));
        }
        if found.field.is_some() {
            return found;
        }
        if class.name(db) == name {
            return Found::implied(Implied::Argument(Argument::Type(class.into())));
        }
        found.modelled = self.modelled_members(class, name);
        found.modelled.retain(|member| wanted == LookupKind::Anything || member.item.kind == ItemKind::Alias);
        if found.modelled.is_empty() || self.frame.is_none() && found.modelled[0].item.is_function() {
            let declared = if merged { members::merged_members(db, class) } else { members::own_members(db, class) };
            found.entries = self.sift(declared.get(name).into_iter().flatten().copied(), wanted);
            if merged && found.entries.is_empty() && found.modelled.is_empty() {
                // A type unit of g++'s lists neither the nested types nor their enumerators.
                let is_nested = |entry: &Entry| matches!(crate::names::parent(db, *entry), Parent::Class(outer) if outer.same(db, class));
                found.entries =
                    self.sift(lookup::definitions(db, class.realm(db), name).into_iter().filter(is_nested), wanted);
            }
            let is_field = |entry: &mut Entry| entry.tag(db) == DW_TAG_member && !entry.die(db).is_declaration();
            let imported: Vec<Entry> = found.entries.extract_if(.., is_field).collect();
            if let Some(field) = imported.first().and_then(|field| self.imported_field(class, *field, name)) {
                return field;
            }
        }
        found
    }

    /// The field that `using Base::name` brings into the class, and the way to that base.
    fn imported_field(&self, class: Class, field: Entry, name: &str) -> Option<Found> {
        let db = self.db;
        let Parent::Class(base) = names::parent(db, field) else { return None };
        let [path] = class.paths_to(db, base)[..] else { return None };
        let field = find_field(db, &base.layout(db)?.fields, name)?;
        Some(Found { field: Some(field), member_of: Some((class, path.to_vec())), ..Found::default() })
    }

    fn find_member_once(
        &self,
        class: Class,
        name: &str,
        wanted: LookupKind,
        merged: bool,
        span: Span,
    ) -> Outcome<Found> {
        let db = self.db;
        let is_virtual = |base: &Base| matches!(base.offset, BaseOffset::Virtual(_));
        let mut hits: Vec<(Class, &[Base], Found)> = Vec::new();
        for (holder, path) in class.subobjects(db) {
            if !hits.iter().any(|(_, hiding, _)| path.starts_with(hiding)) {
                let mut found = self.declared_by(*holder, name, wanted, merged);
                self.add_written_members(*holder, name, wanted, &mut found);
                hits.extend((!found.is_empty()).then_some((*holder, &path[..], found)));
            }
        }
        // A virtual base's name is hidden by any class that derives from it, on whichever path.
        let holders: Vec<Class> = hits.iter().map(|(holder, ..)| *holder).collect();
        hits.retain(|(_, path, _)| {
            !path
                .iter()
                .rfind(|base| is_virtual(base))
                .is_some_and(|shared| holders.iter().any(|other| other.derives_from(db, shared.class)))
        });
        let mut hits = hits.into_iter();
        let Some((holder, path, mut found)) = hits.next() else { return Ok(Found::default()) };
        if let Some((other, ..)) = hits.find(|(other, ..)| found.field.is_some() || !other.same(db, holder)) {
            let (first, second) = (self.spell(holder.into()), self.spell(other.into()));
            let message = format!(
                "`{name}` is ambiguous in `{}`: it is in both `{first}` and `{second}`",
                self.spell(class.into())
            );
            let error = Diagnostic::new(Code::Ambiguous, message, span);
            return Err(error.help(format!("say which, as in `{first}::{name}`")));
        }
        // `using Base::f` gives a class its base's overloads, which a model of the base stands for.
        if found.modelled.is_empty() {
            let imported = found
                .entries
                .iter()
                .filter_map(|entry| crate::function::owner(db, *entry))
                .find(|owner| !owner.same(db, holder));
            found.modelled = imported.map_or_else(Vec::new, |base| self.modelled_members(base, name));
        }
        let onward = found.member_of.take().map_or_else(Vec::new, |(_, onward)| onward);
        found.member_of = Some((class, [path, &onward].concat()));
        Ok(found)
    }

    pub(super) fn find_member(&self, class: Class, name: &str, wanted: LookupKind, span: Span) -> Outcome<Found> {
        let found = self.find_member_once(class, name, wanted, false, span)?;
        let is_settled = found.field.is_some()
            || found.implied.is_some()
            || self.is_settled(&found.entries)
            || !found.modelled.is_empty() && found.entries.is_empty()
            || found.is_empty() && self.has_all_members_in_source(class, name);
        if is_settled || self.frame.is_some() {
            Ok(found)
        } else {
            self.find_member_once(class, name, wanted, true, span)
        }
    }

    pub(super) fn find_in_type(&self, ty: Type, name: &str, wanted: LookupKind, span: Span) -> Outcome<Found> {
        match ty.kind {
            Kind::Class(class) => self.find_member(class, name, wanted, span),
            Kind::Enum(entry) => {
                let found = enumeration(self.db, entry).enumerators.iter().find(|(own, _)| own == name);
                // clang only declares the enum of a template's instance until one of its enumerators is used.
                if found.is_none() && entry.die(self.db).is_declaration() && self.witness.site.is_some() {
                    let message = format!("the debug info lacks the enumerators of `{}`", self.spell(ty));
                    return Err(self.doubt(message, span));
                }
                Ok(found.map_or_else(Found::default, |(_, value)| {
                    Found::implied(Implied::Enumerator(ty.unqualified(), *value))
                }))
            }
            _ => crate::diagnostic::ill_formed(format!("`{}` has no members", self.spell(ty)), span),
        }
    }

    /// The last declaration in the block that is in scope by the stop's line.
    pub(super) fn find_in_block(&self, block: Entry, name: &str, wanted: LookupKind) -> Found {
        let db = self.db;
        let (block, declared_by) = (scope::block(db, block), self.scope.declared_by(db));
        let mut visible: Vec<(u32, Entry)> = block
            .names
            .get(name)
            .into_iter()
            .flatten()
            .map(|entry| (block.lines.get(entry).copied().unwrap_or(0), *entry))
            .collect();
        visible.retain(|(line, _)| *line <= declared_by);
        let last = visible.iter().map(|(line, _)| *line).max();
        let entries = visible
            .into_iter()
            .filter(|(line, entry)| Some(*line) == last || entry.tag(db) != DW_TAG_variable)
            .map(|(_, entry)| entry);
        let mut found = Found { entries: self.sift(entries, wanted), ..Found::default() };
        let is_declared = |union: &Entry| block.lines.get(union).is_none_or(|line| *line <= declared_by);
        for union in block.unions.iter().filter(|union| wanted == LookupKind::Anything && is_declared(union)) {
            let layout =
                variable(db, *union).ty.class().and_then(|class| class.layout(db)).filter(|layout| layout.is_union);
            if let Some(field) =
                layout.and_then(|layout| find_field(db, &layout.fields, name)).filter(|_| found.is_empty())
            {
                found = Found { field: Some(field), inside: Some(*union), ..Found::default() };
            }
        }
        found
    }

    /// g++ puts `__` before a capture's name.
    fn capture_of(&self, class: Class, name: &str) -> Option<Field> {
        let fields = &class.is_closure(self.db).then(|| class.layout(self.db))??.fields;
        find_field(self.db, fields, name).or_else(|| find_field(self.db, fields, &format!("__{name}")))
    }

    /// A capture of the lambda that the stop is in.
    pub(super) fn find_capture(&self, name: &str) -> Option<Found> {
        let (closure, class) = self.scope.object(self.db)?;
        let field = self.capture_of(class, name)?;
        Some(Found { field: Some(field), inside: Some(closure), ..Found::default() })
    }

    fn find_in_enclosing_class(&self, class: Class, name: &str, wanted: LookupKind, span: Span) -> Outcome<Found> {
        let found = self.find_member(class, name, wanted, span)?;
        let definition = class.layout(self.db).and_then(|layout| layout.definition).filter(|_| found.is_empty());
        let parameters = definition.map_or(&[][..], |entry| templates::bound_parameters(self.db, entry));
        let pack: Vec<Found> = parameters
            .iter()
            .filter(|bound| bound.in_pack && bound.name.as_deref() == Some(name))
            .map(|bound| Found::implied(Implied::Argument(bound.argument.clone())))
            .collect();
        if !pack.is_empty() {
            return Ok(Found::implied(Implied::Pack(pack)));
        }
        let parameter = parameters.iter().find(|bound| !bound.in_pack && bound.name.as_deref() == Some(name));
        Ok(parameter.map_or(found, |bound| Found::implied(Implied::Argument(bound.argument.clone()))))
    }

    /// Unqualified lookup at the stop. `skip_classes` is for operators, whose members are found apart.
    pub(super) fn find_unqualified(
        &self,
        name: &str,
        wanted: LookupKind,
        skip_classes: bool,
        span: Span,
    ) -> Outcome<Found> {
        let db = self.db;
        if let Some(frame) = &self.frame {
            let member = frame
                .class
                .filter(|_| !skip_classes)
                .map(|class| self.find_member(class, name, wanted, span))
                .transpose()?;
            let outwards = std::iter::successors(Some(frame.namespace), |inner| inner.parent(db));
            let mut all =
                member.into_iter().chain(outwards.map(|namespace| self.find_in_namespace(namespace, name, wanted)));
            return Ok(all.find(|found| !found.is_empty()).unwrap_or_default());
        }
        if let Some(slot) = self.slot_of(name, true).filter(|_| wanted == LookupKind::Anything) {
            return Ok(Found::implied(Implied::Index(slot)));
        }
        if let Some(found) = self.find_in_source(name, wanted, skip_classes, span)? {
            return Ok(found);
        }
        if let Some(pack) = self.recorded_pack(name).filter(|_| wanted == LookupKind::Anything) {
            self.witness.needs_outline.set(true);
            return Ok(pack);
        }
        let mut named = Vec::new();
        let mut in_block = |block: Entry| {
            let directives =
                scope::block(db, block).directives.iter().filter(|(line, _)| *line <= self.scope.declared_by(db));
            named.extend(directives.map(|(_, namespace)| *namespace));
            Some(self.find_in_block(block, name, wanted)).filter(|found| !found.is_empty())
        };
        if let Some(found) = self.scope.blocks(db).iter().rev().find_map(|block| in_block(*block)) {
            self.note_local(name, &found);
            return Ok(found);
        }
        self.witness.needs_outline.set(true);
        if let Some(found) = self.find_capture(name).filter(|_| wanted == LookupKind::Anything) {
            return Ok(found);
        }
        let enclosing = self.scope.enclosing(db);
        for (at, scope) in enclosing.iter().enumerate() {
            let found = match *scope {
                Parent::Block(block) => {
                    self.refuse_doubtful(block, name, wanted, span)?;
                    in_block(block).map(|found| self.without_frame(found, name, span)).transpose()?
                }
                // An outer lambda's `[size = 2]` hides the function's `size`.
                Parent::Class(class)
                    if wanted == LookupKind::Anything && at > 0 && self.capture_of(class, name).is_some() =>
                {
                    return Err(not_captured(name, span));
                }
                Parent::Class(class) if !skip_classes && !class.is_closure(db) => {
                    Some(self.find_in_enclosing_class(class, name, wanted, span)?)
                }
                _ => None,
            };
            if let Some(found) = found.filter(|found| !found.is_empty()) {
                return Ok(found);
            }
        }
        Ok(self.find_in_namespaces_around(name, wanted, named))
    }

    /// `named` has the namespaces that the blocks' using-directives name.
    pub(super) fn find_in_namespaces_around(&self, name: &str, wanted: LookupKind, mut named: Vec<Namespace>) -> Found {
        let db = self.db;
        for scope in self.scope.enclosing(db) {
            let Parent::Namespace(namespace) = *scope else { continue };
            named.push(namespace);
            self.close_over_directives(&mut named);
            // A directive's names count as declared in the nearest namespace that holds both it and them.
            let mut found = Found::default();
            for inside in
                named.extract_if(.., |other| other.path(db).starts_with(namespace.path(db))).collect::<Vec<_>>()
            {
                self.add_from_namespace(inside, name, wanted, false, &mut found);
            }
            if !found.is_empty() {
                return found;
            }
        }
        Found::default()
    }

    /// The type that a class, enum or typedef entry names.
    pub(super) fn type_named_by(&self, entry: Entry) -> Type {
        match entry.tag(self.db) {
            DW_TAG_template_type_parameter => crate::type_of(self.db, entry.module(self.db), &entry.die(self.db)),
            _ => described_type(self.db, entry),
        }
    }
}
