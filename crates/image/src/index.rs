//! Finds entries by name: in one unit, which is indexed by itself, or in all of them.

use std::borrow::Cow;
use std::hash::Hash;
use std::path::Path;
use std::sync::OnceLock;

use crate::dwarf::MAIN;
use crate::name_table::{NameTable, Row};
use crate::names::{DEFINITION, DIRECTIVE, Entry, Kind, Namespace, UnitNames, hash, long_hash};
use crate::unit::Unit;
use crate::{DebugInfo, Die, DieId, NamespacePath, UnitId, base_name, parallel};

const CACHE_FILE: &str = "names";

#[derive(Default)]
pub(crate) struct Index {
    cached: OnceLock<Option<NameTable>>,
    built: OnceLock<Option<NameTable>>,
    units: OnceLock<Vec<UnitId>>,
}

/// An entry whose name has the hash that was asked for. The name itself may differ.
#[derive(Clone, Copy)]
pub struct Indexed<'a> {
    pub id: DieId,
    /// `None` for the definition of a variable or function that is declared elsewhere.
    pub namespace: Option<NamespacePath<'a>>,
    whole_hash: u64,
    kind: Kind,
}

impl<'a> Indexed<'a> {
    fn new(unit: UnitId, entry: Entry, namespaces: &'a [Namespace]) -> Option<Indexed<'a>> {
        let Entry { offset, namespace: at, whole_hash, kind, .. } = entry;
        let namespace = (at != DEFINITION).then_some(NamespacePath { namespaces, at });
        kind.is_at_namespace_scope().then_some(Indexed { id: DieId { unit, offset }, namespace, whole_hash, kind })
    }

    /// For a type or a namespace, a value that it shares with its repeats in the module's other units.
    /// With it, they can be passed over without reading those units.
    pub fn repeat_key(&self) -> Option<impl Hash + Eq + use<>> {
        let path = self.namespace.filter(|path| self.kind.repeats() && path.clone().all(|(name, _)| name.is_some()))?;
        Some((path.at, self.whole_hash, self.kind))
    }

    pub fn is_inline_namespace(&self) -> bool {
        self.kind == Kind::INLINE_NAMESPACE
    }

    /// False if the entry surely has another name than this, template arguments included.
    pub fn may_be(&self, whole_name: &str) -> bool {
        // Only a type's name is indexed with the arguments that `-gsimple-template-names` leaves out.
        self.whole_hash == long_hash(whole_name)
            || !self.kind.repeats() && self.whole_hash == long_hash(base_name(whole_name))
    }
}

impl DebugInfo {
    fn names_of(&self, id: UnitId) -> Option<&UnitNames> {
        let unit = self.unit(id)?;
        Some(unit.names.get_or_init(|| {
            let mut names = UnitNames::scan(self, unit);
            names.entries.sort_unstable_by_key(|entry| (entry.hash, entry.offset));
            names
        }))
    }

    fn takes_long(&self) -> bool {
        self.is_large() || self.main.slot(16).is_some()
    }

    fn names_for_table(&self, id: UnitId) -> Option<(UnitId, Cow<'_, UnitNames>)> {
        // A lookup in one of a few units is likely to follow, and would scan it again.
        if !self.takes_long() {
            return Some((id, Cow::Borrowed(self.names_of(id)?)));
        }
        let unit = self.unit(id)?;
        Some((id, unit.names.get().map_or_else(|| Cow::Owned(UnitNames::scan(self, unit)), Cow::Borrowed)))
    }

    fn build_table(&self) -> Option<NameTable> {
        let task = self.task("indexing", self.main.info_size());
        let of_main_unit = |index: usize| {
            let (index, slot) = (index as u32, self.main.slot(index as u32)?);
            let mut all: Vec<_> =
                self.contents_of(index).into_iter().filter_map(|id| self.names_for_table(id)).collect();
            let main = self.unit(UnitId { file: MAIN, index }).filter(|_| self.is_large() && !slot.is_type);
            all.extend(main.map(|main| (main.id, Cow::Owned(UnitNames::files(&self.main.dwarf, main)))));
            task.iter().for_each(|task| task.report(slot.extent.end.min(self.main.info_size()) as u64));
            Some(all)
        };
        let is_long = self.takes_long();
        let own = self.main.reading_ahead(usize::MAX, || parallel::in_order(is_long, of_main_unit));
        let common = self.common_units();
        let common = parallel::in_order(common.len() > 16, |number| Some(self.names_for_table(*common.get(number)?)));
        let units: Vec<_> = own.into_iter().flatten().chain(common.into_iter().flatten()).collect();
        let table = NameTable::build(&units).filter(|_| self.damage().is_none())?;
        // Split units are in files that come and go without the binary's changing.
        let is_whole = self.missing_files().is_empty() && !units.iter().any(|(id, _)| id.is_split());
        if let Some((cache, data)) = self.cache().filter(|_| is_whole).zip(table.bytes()) {
            cache.save(CACHE_FILE, data);
        }
        Some(table)
    }

    pub(crate) fn cached_table(&self) -> Option<&NameTable> {
        self.index.cached.get_or_init(|| NameTable::open(self.cache()?.open(CACHE_FILE)?)).as_ref()
    }

    /// The entries of all units whose name has this one's hash, in the order of the units.
    fn rows(&self, name: &str) -> impl Iterator<Item = (&NameTable, UnitId, Entry)> + use<'_> {
        let wanted = hash(name);
        let cached = self.cached_table().and_then(|table| Some((table, table.bucket(wanted)?)));
        let found = cached.or_else(|| {
            let table = self.index.built.get_or_init(|| self.build_table()).as_ref()?;
            Some((table, table.bucket(wanted)?))
        });
        found.into_iter().flat_map(move |(table, bucket): (&NameTable, &[Row])| {
            let rows = bucket.iter().filter(move |row| { row.entry.hash } == wanted);
            rows.filter_map(move |row| Some((table, table.unit(row)?, row.entry)))
        })
    }

    fn entries_in(&self, unit: UnitId, name: &str) -> impl Iterator<Item = (&UnitNames, Entry)> + use<'_> {
        let wanted = hash(name);
        self.names_of(unit).into_iter().flat_map(move |names| {
            let from = &names.entries[names.entries.partition_point(|entry| { entry.hash } < wanted)..];
            from.iter().take_while(move |entry| { entry.hash } == wanted).map(move |entry| (names, *entry))
        })
    }

    /// A unit's entries at namespace scope that may be named `name`, with any template arguments.
    pub fn find_in(&self, unit: UnitId, name: &str) -> impl Iterator<Item = Indexed<'_>> + use<'_> {
        self.entries_in(unit, name).filter_map(move |(names, entry)| Indexed::new(unit, entry, &names.namespaces))
    }

    /// Like [`DebugInfo::find_in`], over all units.
    pub fn find<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Indexed<'a>> {
        self.rows(name).filter_map(|(table, unit, entry)| Indexed::new(unit, entry, table.namespaces()))
    }

    /// Every unit that holds entries. This opens all split files.
    pub fn units(&self) -> &[UnitId] {
        self.index.units.get_or_init(|| {
            let own = self.main.slots().flat_map(|(index, _)| self.contents_of(index));
            let mut all: Vec<UnitId> = own.collect();
            // Only now is it known whether a package is in use.
            all.extend(self.common_units());
            all
        })
    }

    /// The definitions of functions with this name and any template arguments, in any scope.
    /// They include the abstract entries of inlined ones, and the copies that the linker dropped.
    pub fn functions_named(&self, name: &str) -> Vec<Die<'_>> {
        let is_function = |entry: &Entry| matches!(entry.kind, Kind::FUNCTION | Kind::INNER_FUNCTION);
        let lacks_table = self.is_large() && self.index.built.get().is_none() && self.cached_table().is_none();
        let found: Vec<(UnitId, Entry)> = match lacks_table.then(|| self.units_with_function(name)).flatten() {
            Some(units) => {
                let units: Vec<UnitId> = units.into_iter().flat_map(|index| self.contents_of(index)).collect();
                parallel::in_order(units.len() > 1, |number| units.get(number).map(|unit| _ = self.names_of(*unit)));
                let entries = |unit| self.entries_in(unit, name).map(move |(_, entry)| (unit, entry));
                units.into_iter().flat_map(entries).collect()
            }
            None => self.rows(name).map(|(_, unit, entry)| (unit, entry)).collect(),
        };
        let functions = found.into_iter().filter(|(_, entry)| is_function(entry));
        let functions = functions.filter_map(|(unit, entry)| self.die(DieId { unit, offset: entry.offset }));
        functions.filter(|die| die.name().map(base_name) == Some(name)).collect()
    }

    /// The main file's units whose line table may list a file with the same last component.
    pub(crate) fn units_naming(&self, file: &Path) -> Vec<&Unit> {
        let Some(name) = file.file_name().filter(|_| self.is_large()) else { return self.main_units().collect() };
        let files = self.rows(&name.to_string_lossy()).filter(|(.., entry)| entry.kind == Kind::FILE);
        let mut units: Vec<UnitId> = files.map(|(_, unit, _)| unit).collect();
        units.dedup();
        units.into_iter().filter_map(|id| self.unit(id)).collect()
    }

    /// A unit's using-directives at namespace scope.
    pub fn directives_in(&self, unit: UnitId) -> impl Iterator<Item = Indexed<'_>> {
        self.find_in(unit, DIRECTIVE)
    }

    /// Everything that a unit declares at namespace scope.
    pub fn declared_in(&self, unit: UnitId) -> impl Iterator<Item = (NamespacePath<'_>, Die<'_>)> {
        let all = self.names_of(unit).into_iter().flat_map(move |names| {
            names.entries.iter().filter_map(move |entry| Indexed::new(unit, *entry, &names.namespaces))
        });
        all.filter_map(|indexed| Some((indexed.namespace?, self.die(indexed.id)?)))
    }
}
