//! Chooses among the declarations that several units and modules have of one name.

use gimli::constants::*;
use offsight_image::{SlotKind, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Checker, names_scope};
use crate::linkage::{self, Binding, Use};
use crate::types::same_parameters;
use crate::{Db, Entry, Module, Realm, function, names, templates};

fn is_function(db: &dyn Db, entry: Entry) -> bool {
    entry.tag(db) == DW_TAG_subprogram
}

/// What the stop's own module declares under a name.
#[derive(Default)]
struct Own<'a> {
    has_type: bool,
    has_value: bool,
    has_external_variable: bool,
    has_function: bool,
    /// One that is external, or in the stop's unit.
    has_visible_function: bool,
    function_symbols: FxHashSet<&'a str>,
}

impl<'a> Own<'a> {
    fn add(&mut self, db: &'a dyn Db, entry: Entry, is_in_unit: bool) {
        let is_external = entry.die(db).is_external();
        match entry.tag(db) {
            DW_TAG_variable | DW_TAG_enumerator => {
                self.has_value = true;
                self.has_external_variable |= is_external;
            }
            DW_TAG_subprogram => {
                self.has_function = true;
                self.has_visible_function |= is_external || is_in_unit;
                self.function_symbols.extend(linkage::symbol_of(db, entry));
            }
            tag => self.has_type |= names_scope(tag) && tag != DW_TAG_namespace,
        }
    }

    /// Whether that keeps another module's entry from being meant.
    fn hides(&self, db: &dyn Db, other: Entry) -> bool {
        let is_private = || !other.die(db).is_external() && (self.has_value || self.has_function);
        match other.tag(db) {
            DW_TAG_variable | DW_TAG_enumerator => {
                self.has_external_variable || self.has_visible_function || is_private()
            }
            DW_TAG_subprogram => {
                let is_defined_here =
                    linkage::symbol_of(db, other).is_some_and(|it| self.function_symbols.contains(it));
                self.has_external_variable || is_defined_here || is_private()
            }
            tag => self.has_type && names_scope(tag) && tag != DW_TAG_namespace,
        }
    }
}

/// The module whose definition a reference from `user` leads to. A copy counts as its original's.
fn provider(db: &dyn Db, user: Module, symbol: &str, is_function: bool) -> Option<Module> {
    let purpose = if is_function { Use::Call } else { Use::Address };
    let Binding::To(found) = linkage::bind(db, user, symbol, purpose) else { return None };
    if (found.kind == SymbolKind::Function) != is_function {
        return None;
    }
    if !is_function
        && linkage::executable(db) == Some(found.module)
        && let Binding::To(original) = linkage::bind(db, user, symbol, Use::Original)
    {
        return Some(original.module);
    }
    Some(found.module)
}

/// Drops the entries of other modules for which the linker would take another's, or which it would not find while it
/// finds some. `has_function` says that `user` has such a function itself.
fn keep_linked(db: &dyn Db, user: Module, has_function: bool, entries: &mut Vec<Entry>) {
    // An instance is told by its arguments, and any module's copy of an inline function may serve.
    let is_shared =
        |entry| templates::is_instance(db, entry) || is_function(db, entry) && function::is_inline(db, entry);
    let mut providers = FxHashMap::default();
    for &entry in entries.iter().filter(|entry| entry.module(db) != user && !is_shared(**entry)) {
        if let Some(symbol) = linkage::symbol_of(db, entry) {
            providers.insert(entry, (symbol, provider(db, user, symbol, is_function(db, entry))));
        }
    }
    let described: FxHashSet<_> = providers.iter().map(|(entry, (symbol, _))| (entry.module(db), *symbol)).collect();
    let has_visible = has_function || providers.values().any(|(_, provider)| provider.is_some());
    entries.retain(|entry| match providers.get(entry) {
        None => true,
        Some((_, None)) => !has_visible || !function::has_own_code(db, *entry),
        Some(&(symbol, Some(module))) => module == entry.module(db) || !described.contains(&(module, symbol)),
    });
}

impl Checker<'_> {
    /// Whether another unit's `static` has the name of a variable that the module links to. Debug info may lack that one.
    fn yields_to_symbol(&self, user: Module, entry: Entry) -> bool {
        let db = self.db;
        let is_foreign = || names::private_unit(db, entry).is_some_and(|unit| Some(unit) != self.scope.home(db));
        let is_global = || names::parent(db, entry).namespace(db).path(db).is_empty();
        if entry.tag(db) != DW_TAG_variable || !is_foreign() || !is_global() {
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
        let is_static = |entry: &&Entry| is_function(db, **entry) && names::private_unit(db, **entry).is_some();
        for own in in_unit.iter().filter(is_static).map(|entry| function::function(db, *entry)) {
            others.retain(|other| {
                !is_function(db, *other)
                    || templates::is_instance(db, *other)
                    || !same_parameters(db, &own.params, &function::function(db, *other).params)
            });
        }
        if self.realm() != Realm::Host || others.is_empty() {
            return;
        }
        let Some(user) = self.scope.user(db) else { return };
        others.retain(|other| !self.yields_to_symbol(user, *other));
        let is_own = |entry: &Entry| entry.module(db) == user;
        if others.iter().all(is_own) {
            return;
        }
        others.sort_by_key(|entry| !is_own(entry));
        let mut own = Own::default();
        in_unit.iter().filter(|entry| is_own(entry)).for_each(|entry| own.add(db, *entry, true));
        others.iter().filter(|entry| is_own(entry)).for_each(|entry| own.add(db, *entry, false));
        // Outside any module, no module's type comes first.
        own.has_type &= self.scope.module(db).is_some();
        others.retain(|other| is_own(other) || templates::is_instance(db, *other) || !own.hides(db, *other));
        if others.len() + in_unit.len() > 1 {
            keep_linked(db, user, !own.function_symbols.is_empty(), others);
        }
    }
}
