//! Functions that debug info declares: their signatures, and whether the binary has their code.

use gimli::constants::*;
use offsight_grammar::{Cv, TypeId, parse_type};
use offsight_image::{Symbol, SymbolKind, base_name, generic_signature};

use crate::names::{self, Parent};
use crate::templates::has_parameters;
use crate::types::{Signature, same_parameters};
use crate::{Class, Db, Entry, Kind, Module, Type, lookup, type_of};

#[derive(Debug, PartialEq)]
pub(crate) struct Function {
    /// Without qualifiers or template arguments.
    pub name: String,
    pub result: Type,
    pub params: Vec<Type>,
    pub variadic: bool,
    /// The qualifiers on `this`, for a non-static member.
    pub object: Option<Cv>,
    /// For a member that is qualified with `&` or `&&`: whether it is the latter.
    pub needs_rvalue: Option<bool>,
    pub is_template: bool,
    pub is_explicit: bool,
    pub is_deleted: bool,
    /// Declared by the compiler, or with `= default`.
    pub is_implicit: bool,
    pub vtable_index: Option<u64>,
}

#[salsa::tracked]
pub(crate) fn function(db: &dyn Db, entry: Entry) -> Function {
    let (die, module) = (entry.die(db), entry.module(db));
    let declaration = die.declaration();
    let whole = die.name().unwrap_or_default();
    let mut function = Function {
        name: base_name(whole).to_string(),
        result: type_of(db, module, &die),
        params: Vec::new(),
        variadic: false,
        object: None,
        needs_rvalue: [(DW_AT_reference, false), (DW_AT_rvalue_reference, true)]
            .into_iter()
            .find(|(at, _)| declaration.flag(*at))
            .map(|(_, rvalue)| rvalue),
        is_template: base_name(whole) != whole || has_parameters(&declaration),
        is_explicit: declaration.flag(DW_AT_explicit),
        is_deleted: declaration.flag(DW_AT_deleted),
        is_implicit: declaration.is_artificial() || declaration.unsigned(DW_AT_defaulted).is_some_and(|how| how != 0),
        vtable_index: declaration.location(DW_AT_vtable_elem_location).and_then(|location| match location.at(0)?[..] {
            [offsight_image::Op::Constant(index, _)] => Some(index as u64),
            _ => None,
        }),
    };
    let children = declaration.children().flat_map(|child| match child.tag() {
        DW_TAG_GNU_formal_parameter_pack => child.children().collect(),
        _ => vec![child],
    });
    for child in children {
        match child.tag() {
            DW_TAG_formal_parameter if child.is_artificial() => {
                function.object = function.object.or_else(|| Some(type_of(db, module, &child).pointee(db)?.cv));
            }
            DW_TAG_formal_parameter => function.params.push(type_of(db, module, &child).unqualified()),
            DW_TAG_unspecified_parameters => function.variadic = true,
            _ => {}
        }
    }
    function
}

impl Function {
    pub fn ty(&self, db: &dyn Db) -> Type {
        Type::new(Kind::Function(Signature::new(
            db,
            self.result,
            self.params.clone(),
            self.variadic,
            self.object.unwrap_or_default(),
        )))
    }
}

pub(crate) fn owner(db: &dyn Db, entry: Entry) -> Option<Class> {
    match names::parent(db, entry) {
        Parent::Class(class) => Some(class),
        _ => None,
    }
}

/// The template's own parameter types, in terms of `__T0`, `__T1` and so on.
#[salsa::tracked]
pub(crate) fn generic_parameters(db: &dyn Db, entry: Entry) -> Option<Vec<TypeId>> {
    let text = generic_signature(entry.die(db).linkage_name()?)?;
    match parse_type(&format!("void {text}"), &mut offsight_grammar::NoScope).ok()? {
        TypeId::Function { params, .. } if params.len() == function(db, entry).params.len() => Some(params),
        _ => None,
    }
}

/// A function's qualified name, for a stack trace.
pub fn function_name(db: &dyn Db, entry: Entry) -> String {
    let name = entry.spell(db);
    let outer = names::parent(db, entry).outwards(db).find_map(|scope| match scope {
        Parent::Block(block) if block.tag(db) == DW_TAG_subprogram => Some(block),
        _ => None,
    });
    match (owner(db, entry), outer) {
        (Some(class), Some(outer)) if class.is_closure(db) => {
            format!("{}::(lambda)::{}", outer.spell(db), function(db, entry).name)
        }
        (Some(class), None) if class.name(db).starts_with("_ZTS") => format!("(lambda)::{}", function(db, entry).name),
        _ => name,
    }
}

/// Its name and parameters, as in a declaration.
pub(crate) fn declarator(db: &dyn Db, entry: Entry) -> String {
    let function = function(db, entry);
    let params: Vec<String> = function
        .params
        .iter()
        .map(|param| param.spell_for_source(db))
        .chain(function.variadic.then(|| "...".into()))
        .collect();
    let reference = function.needs_rvalue.map_or("", |rvalue| if rvalue { "&&" } else { "&" });
    let qualifiers = format!("{}{reference}", function.object.unwrap_or_default().text());
    format!("{}({}) {qualifiers}", entry.spell(db), params.join(", ")).trim_end().to_string()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Body {
    At(Module, u64),
    InlinedEverywhere,
    RemovedByLinker,
    Absent,
}

fn body_of(db: &dyn Db, entry: Entry) -> Body {
    let die = entry.die(db);
    match die
        .address(DW_AT_low_pc)
        .filter(|_| die.has(DW_AT_high_pc))
        .or_else(|| die.ranges().first().map(|range| range.start))
    {
        Some(0 | u64::MAX) => Body::RemovedByLinker,
        Some(address) => Body::At(entry.module(db), address),
        None if die.unsigned(DW_AT_inline).is_some_and(|how| how & 1 == 1) => Body::InlinedEverywhere,
        None => Body::Absent,
    }
}

/// The dynamic linker binds what a library exports to the executable's function of that name, if there is one.
fn interposed(db: &dyn Db, library: Module, symbol: &str) -> Option<Body> {
    let executable = *library.realm(db).modules(db).first().filter(|first| **first != library)?;
    let found = executable.image(db).exported_symbol(symbol).filter(|found| found.kind == SymbolKind::Function)?;
    library.image(db).exported_symbol(symbol).map(|_| Body::At(executable, found.address))
}

/// Only a mangled name shows that a parameter points at a `noexcept` function.
pub(crate) fn differ_in_noexcept(db: &dyn Db, a: Entry, b: Entry) -> bool {
    let marks = |entry: Entry| {
        Some(entry.die(db).linkage_name()?.match_indices("DoF").map(|(at, _)| at).collect::<Vec<usize>>())
    };
    let takes_function = |param: &Type| {
        let to = param.without_reference(db);
        matches!(to.kind, Kind::MemberPointer(..)) || matches!(to.pointee(db).unwrap_or(to).kind, Kind::Function(_))
    };
    function(db, a).params.iter().any(takes_function) && marks(a).zip(marks(b)).is_some_and(|(a, b)| a != b)
}

/// Members with the same parameters differ in their constraints, which are not recorded. Only the one that applies can
/// have code, so either will do as long as they are called alike.
pub(crate) fn are_unlike_twins(db: &dyn Db, a: Entry, b: Entry) -> bool {
    let (own, theirs) = (function(db, a), function(db, b));
    let is_listed_beside = || {
        let [a, b] = [a, b].map(|entry| (entry.module(db), entry.die(db).declaration().id()));
        a != b && (a.0, a.1.unit) == (b.0, b.1.unit)
    };
    let are_alike = own.result.same(db, theirs.result)
        && (own.is_explicit, own.is_deleted) == (theirs.is_explicit, theirs.is_deleted);
    !are_alike && !own.is_template && owner(db, a).is_some() && is_listed_beside()
}

/// Whether two entries of one name declare the same function.
fn is_same_function(db: &dyn Db, a: Entry, b: Entry) -> bool {
    let same_scope = match (names::parent(db, a), names::parent(db, b)) {
        (Parent::Class(a), Parent::Class(b)) => a.same(db, b),
        (x, y) => x == y && names::private_unit(db, a) == names::private_unit(db, b),
    };
    let (own, theirs) = (function(db, a), function(db, b));
    same_scope
        && (own.object, own.needs_rvalue, own.variadic) == (theirs.object, theirs.needs_rvalue, theirs.variadic)
        && same_parameters(db, &own.params, &theirs.params)
        && !differ_in_noexcept(db, a, b)
}

#[salsa::tracked(returns(copy))]
pub(crate) fn body(db: &dyn Db, entry: Entry) -> Body {
    let (die, realm) = (entry.die(db), entry.realm(db));
    let mut best = body_of(db, entry);
    let name = die.name().unwrap_or_default();
    let symbol = die.linkage_name().or(owner(db, entry).is_none().then_some(name));
    if let Body::At(module, _) = best {
        return symbol.filter(|_| die.is_external()).and_then(|symbol| interposed(db, module, symbol)).unwrap_or(best);
    }
    // g++ declares a constructor under a name that no symbol has.
    let symbol = symbol.map(|symbol| {
        if owner(db, entry).is_some_and(|class| class.name(db) == base_name(name)) {
            symbol.replacen("C4", "C1", 1)
        } else {
            symbol.to_string()
        }
    });
    for &module in realm.modules(db) {
        let image = module.image(db);
        let found = symbol.as_ref().and_then(|symbol| {
            if module == entry.module(db) { image.symbol_named(symbol) } else { image.exported_symbol(symbol) }
        });
        // Each unit may have a local symbol of this name.
        let is_own = |found: &Symbol<'_>| {
            let code = || image.debug_info().ok()?.scopes_at(found.address).into_iter().next();
            die.is_external()
                || module == entry.module(db)
                    && code().is_none_or(|code| is_same_function(db, entry, entry.sibling(db, &code)))
        };
        if let Some(found) = found.filter(|found| found.kind == SymbolKind::Function).filter(is_own) {
            return interposed(db, module, found.name).unwrap_or(Body::At(module, found.address));
        }
    }
    for other in lookup::definitions(db, realm, name) {
        if other.tag(db) == DW_TAG_subprogram && is_same_function(db, entry, other) {
            match body_of(db, other) {
                found @ Body::At(..) => return found,
                Body::Absent => {}
                found if best != Body::InlinedEverywhere => best = found,
                _ => {}
            }
        }
    }
    best
}
