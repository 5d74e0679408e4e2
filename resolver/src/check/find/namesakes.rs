//! Chooses among the declarations that several modules have of one name.

use gimli::constants::*;
use offsight_image::{SlotKind, SymbolKind};

use super::{Checker, names_scope};
use crate::linkage::{self, Binding, Use};
use crate::types::same_parameters;
use crate::{Entry, Module, Role, function, names, templates};

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Value,
    Function,
    Type,
}

impl Checker<'_> {
    fn sort_of(&self, entry: Entry) -> Option<Sort> {
        match entry.tag(self.db) {
            DW_TAG_variable | DW_TAG_enumerator => Some(Sort::Value),
            DW_TAG_subprogram => Some(Sort::Function),
            DW_TAG_namespace => None,
            tag => names_scope(tag).then_some(Sort::Type),
        }
    }

    /// Whether an entry of the stop's own module keeps one of another module from being meant.
    fn hides(&self, own: Entry, other: Entry) -> bool {
        let db = self.db;
        let is_external = |entry: Entry| entry.die(db).is_external();
        let is_in_unit = || self.scope.home(db).is_some_and(|home| home.unit == own.die(db).declaration().id().unit);
        match (self.sort_of(own), self.sort_of(other)) {
            (Some(Sort::Type), Some(Sort::Type)) => true,
            (Some(Sort::Value), Some(Sort::Value | Sort::Function)) => is_external(own) || !is_external(other),
            (Some(Sort::Function), Some(Sort::Value)) => is_external(own) || is_in_unit() || !is_external(other),
            (Some(Sort::Function), Some(Sort::Function)) => {
                !is_external(other) || is_external(own) && linkage::symbol_of(db, own) == linkage::symbol_of(db, other)
            }
            _ => false,
        }
    }

    /// The module whose definition a reference from `user` leads to. A copy counts as its original's.
    fn provider(&self, user: Module, entry: Entry) -> Option<Module> {
        let db = self.db;
        let symbol = linkage::symbol_of(db, entry)?;
        let is_function = entry.tag(db) == DW_TAG_subprogram;
        let Binding::To(found) = linkage::bind(db, user, symbol, if is_function { Use::Call } else { Use::Address })
        else {
            return None;
        };
        if (found.kind == SymbolKind::Function) != is_function {
            return None;
        }
        match (linkage::executable(db) == Some(found.module)).then(|| linkage::bind(db, user, symbol, Use::Original)) {
            Some(Binding::To(original)) => Some(original.module),
            _ => Some(found.module),
        }
    }

    /// Whether another unit's `static` has the name of a variable that the module links to. Debug info may lack that one.
    fn yields_to_symbol(&self, user: Module, entry: Entry) -> bool {
        let db = self.db;
        let is_foreign = names::private_unit(db, entry).is_some_and(|unit| Some(unit) != self.scope.home(db));
        let is_global = || names::parent(db, entry).namespace(db).path(db).is_empty();
        if entry.tag(db) != DW_TAG_variable || !is_foreign || !is_global() {
            return false;
        }
        let name = entry.die(db).name().unwrap_or_default();
        match linkage::bind(db, user, name, Use::Address) {
            Binding::To(found) if found.kind == SymbolKind::Function => false,
            Binding::To(found) if found.module == user => true,
            _ => user.image(db).dynamic().slots(name).any(|slot| slot.kind != SlotKind::Call),
        }
    }

    /// Drops those of `others` that the stop's module would not get, and puts its own first.
    /// `in_unit` are the declarations of the stop's own unit.
    pub(super) fn prefer_own_module(&self, in_unit: &[Entry], others: &mut Vec<Entry>) {
        let db = self.db;
        // A unit that has a `static` function cannot also declare an external one with its parameters.
        let is_static =
            |entry: &&Entry| entry.tag(db) == DW_TAG_subprogram && names::private_unit(db, **entry).is_some();
        for own in in_unit.iter().filter(is_static).map(|entry| function::function(db, *entry)) {
            others.retain(|other| {
                other.tag(db) != DW_TAG_subprogram
                    || templates::is_instance(db, *other)
                    || !same_parameters(db, &own.params, &function::function(db, *other).params)
            });
        }
        let Some(user) = self.scope.user(db).filter(|_| self.realm() == crate::Realm::Host) else { return };
        others.retain(|other| !self.yields_to_symbol(user, *other));
        let is_own = |entry: &Entry| entry.module(db) == user;
        if others.iter().all(is_own) {
            return;
        }
        others.sort_by_key(|entry| !is_own(entry));
        // An instance is told by its arguments, and any module's copy of an inline function may serve.
        let is_shared = |entry: &Entry| {
            templates::is_instance(db, *entry) || entry.tag(db) == DW_TAG_subprogram && function::is_inline(db, *entry)
        };
        let has_place = self.scope.module(db).is_some();
        let own: Vec<Entry> = in_unit.iter().chain(&*others).copied().filter(is_own).collect();
        others.retain(|other| {
            let is_hidden =
                |own: &Entry| self.hides(*own, *other) && (has_place || self.sort_of(*own) != Some(Sort::Type));
            is_own(other) || templates::is_instance(db, *other) || !own.iter().any(is_hidden)
        });
        let is_linked = |entry: &Entry| !is_own(entry) && !is_shared(entry) && linkage::symbol_of(db, *entry).is_some();
        let rivals = others.iter().chain(in_unit).filter(|entry| entry.module(db).role(db) != Role::Runtime);
        if rivals.count() == 0 && others.iter().all(|entry| entry.module(db) == others[0].module(db)) {
            return;
        }
        let providers: Vec<(Entry, Option<Module>)> =
            others.iter().copied().filter(is_linked).map(|entry| (entry, self.provider(user, entry))).collect();
        let has_visible = providers.iter().any(|(_, provider)| provider.is_some())
            || own.iter().any(|entry| entry.tag(db) == DW_TAG_subprogram && entry.die(db).is_external());
        let is_passed_over = |entry: Entry, provider: Option<Module>| match provider {
            None => has_visible && function::has_own_code(db, entry),
            Some(module) if module == entry.module(db) => false,
            Some(module) => providers.iter().any(|(other, _)| {
                other.module(db) == module && names::identity(db, *other) == names::identity(db, entry)
            }),
        };
        others.retain(|other| {
            !providers.iter().any(|(entry, provider)| entry == other && is_passed_over(*entry, *provider))
        });
    }
}
