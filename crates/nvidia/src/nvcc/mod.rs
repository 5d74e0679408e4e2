//! Restores what nvcc's DWARF leaves out, from the mangled names that it does have.
//!
//! | nvcc writes | This makes it |
//! |---|---|
//! | No namespaces, and mangled names for what is in one | Namespaces, and plain names in them |
//! | Classes with bare names, whose arguments may be typedefs | Classes in their scope, with template parameters |
//! | Member functions outside their class | Members of the class of `this` |
//! | A member `__b_MANGLED` | A base |
//! | Some static locals as variables of the unit | Variables of their function |
//! | A lambda as a struct with a mangled name | An unnamed class in its function |
//! | `void` as a type, and a count of 0 for an array without a bound | No type, and no count |
#![allow(non_upper_case_globals)]

mod classes;
mod scopes;
mod text;

use gimli::constants::*;
use offsight_image::base_name;
use rustc_hash::FxHashMap;

use self::classes::Evidence;
use self::scopes::Scopes;
use crate::container::Container;
use crate::dwarf::{Id, Tree, Value};

const MAX_FILES: usize = 1 << 14;
const MAX_PATH: usize = 4096;
const BASE_PREFIX: &str = "__b_";
/// A class as a base, where that is smaller than a whole object of it.
const SUBOBJECT_PREFIX: &str = "__SO__";

fn is_class(tag: DwTag) -> bool {
    matches!(tag, DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type)
}

pub(crate) fn restore(tree: &mut Tree<'_>, cubin: &Container) {
    for unit in tree.units.clone() {
        if !tree.text(unit, DW_AT_producer).is_some_and(|producer| producer.contains("clang")) {
            restore_unit(tree, unit, &folders(tree, unit, cubin).unwrap_or_default());
        }
    }
}

/// The folder of each of the unit's files, by the file's number.
fn folders(tree: &Tree<'_>, unit: Id, cubin: &Container) -> Option<Vec<String>> {
    let Value::LineProgram(offset) = tree.get(unit, DW_AT_stmt_list)? else { return None };
    let lines = gimli::DebugLine::new(cubin.section(".debug_line"), gimli::LittleEndian);
    let program = lines.program(gimli::DebugLineOffset(*offset as usize), 8, None, None).ok()?;
    let header = program.header();
    let folder = |number| match header.file(number).and_then(|file| file.directory(header)) {
        Some(gimli::AttributeValue::String(path)) if path.len() <= MAX_PATH => format!("{}/", path.to_string_lossy()),
        _ => String::new(),
    };
    Some((0..=header.file_names().len() as u64).take(MAX_FILES).map(folder).collect())
}

fn restore_unit(tree: &mut Tree<'_>, unit: Id, folders: &[String]) {
    let all = tree.descendants(unit);
    let evidence = Evidence::gather(tree, &all, folders);
    let mut scopes = Scopes::new(tree, unit, &all, &evidence);
    let functions = Functions::index(tree, &all);
    for &id in &all {
        tidy(tree, id);
        let is_loose = tree.parent(id) == Some(unit);
        match tree.tag(id) {
            tag if is_class(tag) => {
                let holder = tree.name(id).and_then(|name| functions.enclosing(name));
                scopes.place_class(tree, id, holder);
            }
            DW_TAG_subprogram if is_loose => place_function(tree, &mut scopes, id),
            DW_TAG_enumeration_type => place_enum(tree, &mut scopes, id),
            DW_TAG_variable | DW_TAG_typedef if is_loose => place_variable(tree, &mut scopes, &functions, id),
            DW_TAG_member => restore_base(tree, &scopes, id),
            _ => {}
        }
    }
}

fn tidy(tree: &mut Tree<'_>, id: Id) {
    if tree.type_of(id).is_some_and(|ty| tree.tag(ty) == DW_TAG_unspecified_type && tree.name(ty) == Some("void")) {
        tree.take(id, DW_AT_type);
    }
    if tree.number(id, DW_AT_count) == Some(0) {
        tree.take(id, DW_AT_count);
    }
}

/// A unit's functions, by the text that starts the mangled names of what is local to them.
struct Functions(FxHashMap<String, Id>);

impl Functions {
    fn index(tree: &Tree<'_>, all: &[Id]) -> Functions {
        let prefix = |id: Id| {
            let symbol = tree.linkage_name(id).or(tree.name(id))?;
            Some(symbol.strip_prefix("_Z").map_or_else(|| format!("{}{symbol}", symbol.len()), String::from))
        };
        let functions = all.iter().filter(|id| tree.tag(**id) == DW_TAG_subprogram);
        Functions(functions.filter_map(|id| Some((prefix(*id)?, *id))).collect())
    }

    fn enclosing(&self, symbol: &str) -> Option<Id> {
        let rest = symbol.strip_prefix("_ZZ")?;
        rest.rmatch_indices('E').take(64).find_map(|(at, _)| self.0.get(&rest[..at])).copied()
    }
}

/// The parameter `this`, and its class.
fn object_of(tree: &Tree<'_>, function: Id) -> Option<(Id, Id)> {
    let first = tree.children(function).find(|id| tree.tag(*id) == DW_TAG_formal_parameter)?;
    Some((first, classes::class_behind(tree, first).filter(|_| tree.name(first) == Some("this"))?))
}

fn place_function(tree: &mut Tree<'_>, scopes: &mut Scopes<'_>, id: Id) {
    let qualified = tree.linkage_name(id).and_then(text::name_in);
    let (scope, own) = qualified.as_deref().map(text::split_scope).unwrap_or_default();
    match tree.name(id) {
        None if own.is_empty() => tree.set(id, DW_AT_name, Value::text(tree.linkage_name(id).unwrap_or("??"))),
        Some(name) if base_name(name) != base_name(own) && !own.starts_with("operator ") => {}
        _ => scopes.rename(tree, id, own),
    }
    let parent = match object_of(tree, id) {
        Some((this, class)) => {
            tree.set(this, DW_AT_artificial, Value::Flag);
            class
        }
        None => scopes.scope(tree, scope, 0),
    };
    tree.move_into(id, parent);
}

/// Gives an entry with a mangled name its plain one, and returns its scope's name.
fn demangle_own(tree: &mut Tree<'_>, id: Id) -> Option<Option<String>> {
    let qualified = text::name_in(tree.name(id)?)?;
    let (scope, own) = text::split_scope(&qualified);
    tree.set(id, DW_AT_name, Value::text(own.replace(text::UNNAMED, text::UNNAMED_IN_DWARF)));
    Some(scope.map(String::from))
}

fn place_enum(tree: &mut Tree<'_>, scopes: &mut Scopes<'_>, id: Id) {
    let mut scope = demangle_own(tree, id);
    for enumerator in tree.children(id).collect::<Vec<_>>() {
        let Some(Some(holder)) = demangle_own(tree, enumerator) else { continue };
        if Some(text::split_scope(&holder).1) == tree.name(id) {
            tree.set(id, DW_AT_enum_class, Value::Flag);
        } else {
            // An enum without a name has no other sign of its scope.
            scope.get_or_insert(Some(holder));
        }
    }
    if let Some(scope) = scope.filter(|_| tree.parent(id) == Some(scopes.unit)) {
        let parent = scopes.scope(tree, scope.as_deref(), 0);
        tree.move_into(id, parent);
    }
}

fn place_variable(tree: &mut Tree<'_>, scopes: &mut Scopes<'_>, functions: &Functions, id: Id) {
    let Some(symbol) = tree.linkage_name(id).or(tree.name(id)).map(String::from) else { return };
    demangle_own(tree, id);
    if let Some(function) = functions.enclosing(&symbol) {
        tree.move_into(id, function);
    } else if symbol.starts_with("_ZZ") {
        // Its function is not described. Here it would stand in for a global, or for another function's local.
        tree.set(id, DW_AT_name, Value::text(symbol));
    } else if let Some(qualified) = text::name_in(&symbol) {
        let parent = scopes.scope(tree, text::split_scope(&qualified).0, 0);
        tree.move_into(id, parent);
    }
}

fn restore_base(tree: &mut Tree<'_>, scopes: &Scopes<'_>, member: Id) {
    let Some(mangled) = tree.name(member).and_then(|name| name.strip_prefix(BASE_PREFIX)) else { return };
    let Some(stated) = classes::class_behind(tree, member) else { return };
    // An ordinary member's name may start in the same way, but it has a line.
    let Some(name) = text::type_in(mangled).or_else(|| tree.get(member, DW_AT_decl_line).is_none().then(String::new))
    else {
        return;
    };
    let is_subobject = tree.name(stated).is_some_and(|name| name.starts_with(SUBOBJECT_PREFIX));
    let base = scopes.defined(tree, &name).filter(|_| is_subobject).unwrap_or(stated);
    tree.set_tag(member, DW_TAG_inheritance);
    tree.set(member, DW_AT_type, Value::Entry(base));
    tree.take(member, DW_AT_name);
}
