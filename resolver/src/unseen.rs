//! Frames whose declarations are not known, so that a bare name may mean anything.

use gimli::constants::*;
use offsight_image::{Die, SymbolKind, UnitId, base_name, demangle, demangle_name};

use crate::{Db, Entry, Module};

/// A compiler splits a function in two at most.
const MAX_PARTS: usize = 4;

/// Why a frame's locals are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unseen {
    /// Its code was built without them, or the file that has them is missing.
    NoVariables,
    /// Its binary is missing, or it has none.
    NoModule,
    Damaged,
    /// The stack does not prove that the frame is there.
    Guessed,
    /// Its code is that of several functions.
    Folded,
}

/// The level of the last `-g` among g++'s recorded flags.
fn recorded_level(producer: &str) -> Option<u8> {
    let mut level = None;
    for flag in producer.split(' ').filter_map(|flag| flag.strip_prefix("-ggdb").or(flag.strip_prefix("-g"))) {
        match flag.parse() {
            Ok(number) => level = Some(number),
            Err(_) if flag.is_empty() => level = Some(2),
            Err(_) => {}
        }
    }
    level
}

/// Whether a unit lists its functions' parameters and locals. One from `-g1` or `-gline-tables-only` does not.
#[salsa::tracked(returns(copy))]
fn lists_variables(db: &dyn Db, root: Entry) -> bool {
    let root = root.die(db);
    let is_typed = |tag| {
        matches!(
            tag,
            DW_TAG_formal_parameter
                | DW_TAG_base_type
                | DW_TAG_pointer_type
                | DW_TAG_structure_type
                | DW_TAG_class_type
                | DW_TAG_enumeration_type
                | DW_TAG_typedef
        )
    };
    let mut variables = root.descendants_with(|tag| tag == DW_TAG_variable || tag == DW_TAG_subprogram);
    if root.descendants_with(is_typed).next().is_some() || variables.any(|die| die.has(DW_AT_type)) {
        return true;
    }
    // A unit may just have no variables.
    match root.string(DW_AT_producer).filter(|producer| producer.starts_with("GNU ")) {
        Some(producer) => recorded_level(producer) >= Some(2),
        None => root.descendants_with(|tag| tag == DW_TAG_subprogram).any(|function| function.has(DW_AT_frame_base)),
    }
}

pub(crate) fn has_variables(db: &dyn Db, module: Module, unit: UnitId) -> bool {
    let root = module.debug_info(db).and_then(|info| info.root(unit));
    root.is_some_and(|root| root.tag() != DW_TAG_compile_unit || lists_variables(db, Entry::of(db, module, &root)))
}

/// Whether a variable or function is listed without its type, and perhaps outside its namespace, as by `-g1`.
pub(crate) fn is_only_named(db: &dyn Db, module: Module, die: &Die<'_>) -> bool {
    matches!(die.tag(), DW_TAG_variable | DW_TAG_subprogram)
        && !die.has(DW_AT_type)
        && !has_variables(db, module, die.declaration().id().unit)
}

/// Whether a symbol names a function that had a body of its own, and not just another name for one.
fn had_own_body(db: &dyn Db, module: Module, symbol: &str) -> bool {
    let name = demangle_name(symbol);
    // Only compilers make aliases of C++ functions, and they do so for destructors alone.
    if name != symbol && !name.contains('~') {
        return true;
    }
    let short = base_name(name.rfind('~').map_or(&name, |at| &name[at..]));
    let definitions = module.debug_info(db).map(|info| info.functions_named(short)).unwrap_or_default();
    definitions.iter().any(|die| die.linkage_name().is_none_or(|own| demangle(own) == demangle(symbol)))
}

/// The functions that debug info places at one address, as it does after gold has folded them.
fn described_at(db: &dyn Db, module: Module, address: u64) -> Vec<String> {
    let Some(info) = module.debug_info(db) else { return Vec::new() };
    let functions = info.functions_starting_at(address, module.image(db).is_linked_by_gold());
    // An assembler describes each label of a function.
    let functions = functions.iter().filter(|die| die.has(DW_AT_frame_base));
    let mut names: Vec<&str> = functions.filter_map(|die| die.linkage_name().or(die.name())).collect();
    if names.len() > 1 {
        names.sort_by_cached_key(|name| demangle(name));
        names.dedup_by_key(|name| demangle(name));
    }
    names.into_iter().map(String::from).collect()
}

/// The symbols of all the functions that the compiler or linker folded into this one's code, its own among them.
/// Empty if there is only itself.
#[salsa::tracked]
fn folded(db: &dyn Db, function: Entry) -> Vec<String> {
    let module = function.module(db);
    let starts: Vec<u64> = function.die(db).ranges().iter().take(MAX_PARTS).map(|range| range.start).collect();
    let described = starts.first().map(|start| described_at(db, module, *start)).unwrap_or_default();
    if described.len() > 1 {
        return described;
    }
    let symbols = module.image(db).symbols_starting_at(&starts).into_iter();
    // A suffix such as `.cold` or `.localalias` names the same function, and so do a constructor's variants.
    let functions = symbols.filter(|symbol| symbol.kind == SymbolKind::Function);
    let mut names: Vec<&str> = functions.filter_map(|symbol| symbol.name.split('.').next()).collect();
    names.dedup();
    if names.len() > 1 {
        names.sort_by_cached_key(|name| demangle(name));
        names.dedup_by_key(|name| demangle(name));
    }
    if names.len() > 1 {
        names.retain(|name| had_own_body(db, module, name));
    }
    if names.len() > 1 { names.into_iter().map(String::from).collect() } else { Vec::new() }
}

/// The mangled names of the functions that share a function's code, or none if it has that to itself.
pub fn folded_functions<'a>(db: &'a dyn Db, module: Module, function: &Die<'_>) -> &'a [String] {
    folded(db, Entry::of(db, module, function))
}
