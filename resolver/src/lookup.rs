//! Lookup in namespaces, across units and modules.

use gimli::constants::*;
use offsight_image::{Die, Indexed, NamespacePath, UnitId, base_name};
use rustc_hash::FxHashSet;

use crate::dwarf_types::{is_class_tag, through_signature};
use crate::names::{self, Namespace, Parent};
use crate::{Db, Entry, Module, Realm, Role};

/// A unit of some module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Home {
    pub module: Module,
    pub unit: UnitId,
}

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub(crate) struct Search {
    #[returns(copy)]
    module: Module,
    /// `None` for all units.
    #[returns(copy)]
    unit: Option<UnitId>,
    #[returns(copy)]
    namespace: Namespace,
    name: String,
}

/// The declarations of a name, with any template arguments. Repeats of one type or function are dropped.
#[salsa::tracked]
fn search(db: &dyn Db, search: Search) -> Vec<Entry> {
    let (module, name) = (search.module(db), search.name(db));
    let Some(info) = module.debug_info(db) else { return Vec::new() };
    let indexed: Vec<_> = match search.unit(db) {
        Some(unit) => info.find_in(unit, name).collect(),
        None => info.find(name).collect(),
    };
    let namespace = search.namespace(db);
    let mut seen = FxHashSet::default();
    let mut found = Vec::new();
    let mut read = FxHashSet::default();
    for indexed in indexed {
        if search.unit(db).is_none() && indexed.repeat_key().is_some_and(|key| !read.insert(key)) {
            continue;
        }
        let is_member = |path: &NamespacePath<'_>| {
            namespace.holds(db, *path) || search.unit(db).is_none() && is_inline_within(db, module, *path, namespace)
        };
        let Some(path) = indexed.namespace.filter(is_member) else { continue };
        let Some(die) = info.die(indexed.id).map(through_signature) else { continue };
        let Some(whole) = declared_name(&die).filter(|whole| base_name(whole) == name) else { continue };
        let is_stray = path.clone().next().is_none() && module.realm(db) == Realm::Host && is_stray_member(&die);
        if is_stray || crate::unseen::is_only_named(db, module, &die) {
            indexed.repeat_key().into_iter().for_each(|key| _ = read.remove(&key));
            continue;
        }
        let is_per_unit = path.clone().any(|(name, _)| name.is_none())
            || matches!(die.tag(), DW_TAG_variable | DW_TAG_imported_declaration)
            || die.tag() == DW_TAG_subprogram && !die.is_external();
        let key = (path.collect::<Vec<_>>(), whole, die.tag(), die.linkage_name(), die.is_declaration());
        // g++ gives `Tag<1>` and `Tag<1L>` one name.
        let is_own_instance = search.unit(db).is_some() && is_class_tag(die.tag()) && whole != name;
        if is_per_unit || is_own_instance || seen.insert(key) {
            found.push(Entry::of(db, module, &die));
        }
    }
    found
}

/// g++ files a static member under the global namespace if it does not describe the class. Its symbol gives that away.
fn is_stray_member(die: &Die<'_>) -> bool {
    die.tag() == DW_TAG_variable && die.linkage_name().is_some_and(|symbol| symbol.starts_with("_ZN"))
}

/// Whether `path` is `outer` plus inline namespaces. dwz's partial units do not mark those, but the units that import them do.
fn is_inline_within(db: &dyn Db, module: Module, path: NamespacePath<'_>, outer: Namespace) -> bool {
    let inner = Namespace::from_path(db, path);
    inner.path(db).starts_with(outer.path(db))
        && std::iter::successors(Some(inner), |inner| inner.parent(db))
            .take_while(|inner| *inner != outer)
            .all(|inner| is_inline(db, module, inner))
}

#[salsa::tracked(returns(copy))]
fn is_inline(db: &dyn Db, module: Module, namespace: Namespace) -> bool {
    let (Some(info), Some(name)) = (module.debug_info(db), namespace.path(db).last()) else { return false };
    let mut openings = info.find(name).filter(Indexed::is_inline_namespace).filter_map(|indexed| info.die(indexed.id));
    openings.any(|die| Namespace::opened_by(db, &die) == namespace)
}

/// The name that an entry declares; a using-declaration takes its target's.
pub(crate) fn declared_name<'a>(die: &Die<'a>) -> Option<&'a str> {
    die.name()
        .or_else(|| through_signature(die.reference(DW_AT_import).or_else(|| die.reference(DW_AT_signature))?).name())
}

pub(crate) fn in_unit<'a>(db: &'a dyn Db, home: Home, namespace: Namespace, name: &str) -> &'a [Entry] {
    search(db, Search::new(db, home.module, Some(home.unit), namespace, name))
}

/// The C library has debug info on many machines, and indexing it takes longer than most programs'.
/// So the runtime is searched only for its own namespaces, or when nothing else has the name.
pub(crate) fn in_realm(db: &dyn Db, realm: Realm, namespace: Namespace, name: &str, runtime_too: bool) -> Vec<Entry> {
    let modules = searched(db, realm, namespace, Some(name), runtime_too);
    modules.flat_map(|module| search(db, Search::new(db, module, None, namespace, name))).copied().collect()
}

/// Without a name, debug info is downloaded for all that lack it.
fn searched<'a>(
    db: &'a dyn Db,
    realm: Realm,
    namespace: Namespace,
    name: Option<&'a str>,
    runtime_too: bool,
) -> impl Iterator<Item = Module> {
    let is_standard = namespace.path(db).first().is_some_and(|top| top == "std" || top.starts_with("__"));
    let all = realm.modules(db);
    all.iter().copied().filter(move |module| {
        let is_wanted = module.role(db) != Role::Runtime
            || runtime_too
            || is_standard && module.image(db).file_name().contains("++");
        let is_likely = || *module == all[0] || name.is_none_or(|name| module.image(db).may_describe(base_name(name)));
        is_wanted && is_likely() && module.debug_info(db).is_some()
    })
}

/// The entries that define the same class or enum as `entry`, each of which may hold other members.
/// Those of its own module come first.
#[salsa::tracked]
pub(crate) fn descriptions(db: &dyn Db, entry: Entry) -> Vec<Entry> {
    let die = entry.die(db);
    let Some(name) = die.name() else { return Vec::new() };
    let is_same = |other: &Entry| names::is_same_type(db, *other, entry);
    let is_type = |tag| if die.tag() == DW_TAG_enumeration_type { tag == die.tag() } else { is_class_tag(tag) };
    let mut found = Vec::new();
    let consider = |found: &mut Vec<Entry>, module: Module, other: Die<'_>| {
        if is_type(other.tag()) && declared_name(&other).is_some_and(|other| base_name(other) == base_name(name)) {
            // A stub of a type unit's class lists the members that its own unit defines.
            let (stub, whole) = (Entry::of(db, module, &other), through_signature(other));
            let defined = Entry::of(db, module, &whole);
            if !whole.is_declaration() && is_same(&defined) {
                found.extend([defined, stub]);
            }
        }
    };
    match names::parent(db, entry) {
        Parent::Block(_) => {}
        Parent::Class(outer) => {
            // Checking the depth keeps a cycle of parents from becoming a cycle of queries.
            let is_rooted = Parent::Class(outer).outwards(db).any(|scope| matches!(scope, Parent::Namespace(_)));
            for holder in outer.entry(db).filter(|_| is_rooted).map_or(&[][..], |outer| descriptions(db, outer)) {
                holder.die(db).children_with(is_type).for_each(|child| consider(&mut found, holder.module(db), child));
            }
            definitions(db, entry.realm(db), name)
                .into_iter()
                .for_each(|other| consider(&mut found, other.module(db), other.die(db)));
        }
        Parent::Namespace(namespace) => {
            let (realm, is_runtimes) = (entry.realm(db), entry.module(db).role(db) == Role::Runtime);
            // A library need not export anything that names a class which it hides.
            for hint in [Some(name), None] {
                for module in searched(db, realm, namespace, hint, is_runtimes) {
                    let Some(info) = module.debug_info(db) else { continue };
                    let same_compiler = module == entry.module(db);
                    let candidates = info.find(base_name(name)).filter(|it| !same_compiler || it.may_be(name));
                    candidates.filter_map(|it| info.die(it.id)).for_each(|other| consider(&mut found, module, other));
                }
                if !found.is_empty() || realm.modules(db).iter().all(|module| !module.image(db).awaits_server()) {
                    break;
                }
            }
        }
    }
    let mut seen = FxHashSet::default();
    found.retain(|entry| seen.insert(*entry));
    found.sort_by_key(|other| other.module(db) != entry.module(db));
    found
}

/// The entries at namespace scope that have this whole name and complete some declaration.
pub(crate) fn definitions(db: &dyn Db, realm: Realm, name: &str) -> Vec<Entry> {
    let mut found = Vec::new();
    for module in searched(db, realm, Namespace::global(db), Some(name), false) {
        let Some(info) = module.debug_info(db) else { continue };
        let candidates =
            info.find(base_name(name)).filter(|indexed| indexed.namespace.is_none() && indexed.may_be(name));
        found.extend(candidates.filter_map(|indexed| info.die(indexed.id)).map(|die| Entry::of(db, module, &die)));
    }
    found
}

/// The namespace that a using-directive or a namespace alias names.
pub(crate) fn imported_namespace(db: &dyn Db, die: &Die<'_>) -> Option<Namespace> {
    let target = std::iter::successors(Some(die.clone()), |die| die.reference(DW_AT_import)).take(16).last()?;
    (target.tag() == DW_TAG_namespace).then(|| Namespace::opened_by(db, &target))
}

/// A unit's using-directives at namespace scope: where each stands, and what it names.
#[salsa::tracked]
pub(crate) fn directives(db: &dyn Db, module: Module, unit: UnitId) -> Vec<(Namespace, Namespace)> {
    let Some(info) = module.debug_info(db) else { return Vec::new() };
    let directive = |indexed: Indexed<'_>| {
        let (at, die) = (Namespace::from_path(db, indexed.namespace?), info.die(indexed.id)?);
        let target = die.reference(DW_AT_import).filter(|_| die.tag() == DW_TAG_imported_module)?;
        // Lookup sees through these anyway.
        let is_implied = target.name().is_none() || target.flag(DW_AT_export_symbols);
        Some((at, imported_namespace(db, &die).filter(|_| !is_implied)?))
    };
    info.directives_in(unit).filter_map(directive).collect()
}

/// The names that a unit declares in a namespace, for completion and "did you mean".
pub(crate) fn names_in(db: &dyn Db, home: Home, namespace: Namespace) -> impl Iterator<Item = &str> {
    let declared = home.module.debug_info(db).into_iter().flat_map(move |info| info.declared_in(home.unit));
    declared
        .filter(move |(path, _)| namespace.holds(db, *path))
        .filter_map(|(_, die)| declared_name(&die))
        .map(base_name)
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use offsight_image::{Bytes, Elf, Image};

    use super::*;
    use crate::{Database, Scope};

    fn load(db: &mut Database, name: &str, role: Role) -> Module {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/stops").join(name).join(name);
        let elf = Elf::parse(Bytes::map(&path).unwrap()).unwrap();
        db.add_module(Arc::new(Image::new(path, elf, Arc::default())), role)
    }

    fn queries_for<T>(db: &Database, work: impl FnOnce() -> T) -> (u64, T) {
        let before = db.queries_run();
        let result = work();
        (db.queries_run() - before, result)
    }

    #[test]
    fn loading_a_library_reruns_only_the_lookups_that_it_can_change() {
        let mut db = Database::new(Arc::default(), true);
        let program = load(&mut db, "tour", Role::Host);
        db.set_modules(vec![program]);
        let image = program.image(&db).clone();
        let blocks = image.debug_info().unwrap().scopes_at(image.symbol_named("_Z7descendi").unwrap().address);
        let scope = Scope::inside(&db, program, &blocks, None);
        let plan = |db: &Database, text| queries_for(db, || crate::plan(db, scope, text, &[]).is_ok());
        let look_up = |db: &Database, name| {
            queries_for(db, || in_realm(db, Realm::Host, Namespace::global(db), name, false).len())
        };
        assert_eq!(
            ["depth + twice", "sizeof(Link)", "sizeof(Sample)"].map(|text| plan(&db, text).1),
            [true, true, false]
        );
        assert_eq!(["counter", "items"].map(|name| look_up(&db, name).1), [1, 0]);

        // A device's code is another program: only the list of the host's modules is made again, and it is the same.
        let device = load(&mut db, "cpp_refusals", Role::Device);
        db.set_modules(vec![program, device]);
        assert_eq!([look_up(&db, "counter"), look_up(&db, "items")], [(1, 1), (0, 0)]);
        assert_eq!(plan(&db, "sizeof(Sample)"), (0, false));

        let library = load(&mut db, "cpp_optimised", Role::Host);
        db.set_modules(vec![program, device, library]);
        // What the stop's own unit settles cannot change. Only the list of modules and its first are made again.
        assert_eq!([plan(&db, "depth + twice"), plan(&db, "sizeof(Link)")], [(2, true), (0, true)]);
        // Each name is looked for in the library, and not again in the program.
        assert_eq!([look_up(&db, "counter"), look_up(&db, "items")], [(1, 1), (1, 1)]);
        assert!(plan(&db, "sizeof(Sample)").1);
    }
}
