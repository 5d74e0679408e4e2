//! Functions that debug info declares: their signatures, and whether the binary has their code.

use std::ffi::OsStr;
use std::path::Path;

use gimli::constants::*;
use offsight_grammar::{Cv, TypeId, parse_type};
use offsight_image::{Die, Symbol, SymbolKind, base_name, generic_signature};

use crate::linkage::{self, Binding, Definition, Use};
use crate::names::{self, Parent};
use crate::templates::has_parameters;
use crate::types::{Signature, same_parameters};
use crate::{Class, Code, Db, Diagnostic, Entry, Kind, Module, Outcome, Realm, Role, Span, Type, lookup, type_of};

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
#[salsa::tracked(returns(clone))]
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
    /// It has code, but which module's is meant cannot be told.
    Unbound,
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

/// Whether every module that uses the function may have its own copy of it.
pub(crate) fn is_inline(db: &dyn Db, entry: Entry) -> bool {
    let die = entry.die(db);
    let is_weak = |symbol: &str| {
        let export = entry.module(db).image(db).dynamic().export(symbol, None);
        // A weak function that is no member may be a default for another module to replace, and is not in a header.
        export.is_some_and(|export| export.is_weak) && (owner(db, entry).is_some() || is_in_header(db, entry))
    };
    let is_defined_in_class = || {
        let declaration = die.declaration();
        declaration.id() != die.id() && owner(db, entry).is_some() && die.declared_at() == declaration.declared_at()
    };
    function(db, entry).is_template
        || owner(db, entry).is_some_and(|class| class.is_templated(db))
        || die.inherited(|die| die.unsigned(DW_AT_inline)).is_some_and(|how| how >= 2)
        || is_defined_in_class()
        || die.linkage_name().is_some_and(is_weak)
        || !die.is_declaration() && is_in_header(db, entry)
}

fn is_in_header(db: &dyn Db, entry: Entry) -> bool {
    let die = entry.die(db);
    let unit = entry.module(db).debug_info(db).and_then(|info| info.root(die.declaration().id().unit)?.name());
    unit.zip(die.declared_at()).is_some_and(|(unit, at)| Path::new(unit).file_name() != at.file.file_name())
}

/// Whether the entry is a definition, of a variable or of a function with code.
pub(crate) fn has_own_code(db: &dyn Db, entry: Entry) -> bool {
    match entry.tag(db) {
        DW_TAG_subprogram => matches!(body_of(db, entry), Body::At(..)),
        _ => entry.die(db).has(DW_AT_location),
    }
}

/// g++ declares a constructor under a name that no symbol has.
fn callable_symbol(db: &dyn Db, entry: Entry, symbol: &str) -> String {
    let is_constructor = owner(db, entry).is_some_and(|class| class.name(db) == function(db, entry).name);
    if is_constructor { symbol.replacen("C4", "C1", 1) } else { symbol.to_string() }
}

/// What the debug info and the symbols have of a function, and the entry that shows it. Its own module comes first.
fn described_body(db: &dyn Db, entry: Entry) -> (Entry, Body) {
    let (die, module) = (entry.die(db), entry.module(db));
    let mut best = (entry, body_of(db, entry));
    if let Body::At(..) = best.1 {
        return best;
    }
    let (image, name) = (module.image(db), die.name().unwrap_or_default());
    // Each unit may have a local symbol of this name.
    let is_own = |found: &Symbol<'_>| {
        let code = || image.debug_info().ok()?.scopes_at(found.address).into_iter().next();
        die.is_external() && found.global
            || code().is_none_or(|code| is_same_function(db, entry, entry.sibling(db, &code)))
    };
    let symbol = die.linkage_name().or(owner(db, entry).is_none().then_some(name));
    let found = symbol.and_then(|symbol| image.symbol_named(&callable_symbol(db, entry, symbol)));
    if let Some(found) = found.filter(|found| found.kind == SymbolKind::Function).filter(is_own) {
        return (entry, Body::At(module, found.address));
    }
    let mut others = lookup::definitions(db, entry.realm(db), name);
    others.sort_by_key(|other| other.module(db) != module);
    for other in others {
        if other.module(db) != module && best.0.module(db) == module && best.1 != Body::Absent {
            break;
        }
        if other.tag(db) != DW_TAG_subprogram || !is_same_function(db, entry, other) {
            continue;
        }
        match body_of(db, other) {
            Body::At(..) if !linkage::suits_class(db, entry, other.module(db)) => {}
            found @ Body::At(..) => return (other, found),
            Body::Absent => {}
            found if best.1 != Body::InlinedEverywhere => best = (other, found),
            _ => {}
        }
    }
    best
}

/// Whether another module's code may be that of a function which this module has compiled, and kept no code of.
fn is_from_same_line(db: &dyn Db, entry: Entry, found: &Definition) -> bool {
    let place = |die: Die<'_>| die.declared_at().map(|at| (at.file.file_name().map(OsStr::to_owned), at.line));
    let info = found.module.debug_info(db).filter(|_| found.module.role(db) == Role::Host);
    let code = info.and_then(|info| info.scopes_at(found.address).into_iter().next());
    code.is_none_or(|code| place(code) == place(entry.die(db)))
}

/// The code that the function's name means in the module `user`.
#[salsa::tracked(returns(clone))]
pub(crate) fn code(db: &dyn Db, entry: Entry, user: Module, purpose: Use) -> Outcome<Body> {
    let symbol_of = |entry: Entry| {
        let symbol = linkage::symbol_of(db, entry).filter(|_| entry.realm(db) == Realm::Host);
        symbol.map(|symbol| callable_symbol(db, entry, symbol))
    };
    let suits = |entry: Entry, found: &Definition| {
        found.kind == SymbolKind::Function
            && (entry.module(db) == user || linkage::suits_class(db, entry, found.module))
    };
    // What the module itself refers to needs no search of the debug info.
    if !has_own_code(db, entry)
        && let Some(symbol) = symbol_of(entry)
        && let Binding::To(found) = linkage::bind(db, user, &symbol, purpose)
        && (found.module == user
            || found.module.role(db) == Role::Runtime
            || user.image(db).dynamic().mentions(&symbol))
        && suits(entry, found)
    {
        return Ok(Body::At(found.module, found.address));
    }
    let (entry, own) = described_body(db, entry);
    let (home, has_code) = (entry.module(db), matches!(own, Body::At(..)));
    let Some(symbol) = symbol_of(entry) else { return Ok(own) };
    let in_table = |name: &str| home.image(db).symbol_named(name);
    let is_indirect = || in_table(&symbol).is_some_and(|found| home.image(db).is_indirect(&found));
    if has_code && in_table(&format!("{symbol}.resolver")).is_some() && !is_indirect() {
        let message =
            format!("`{}` has versions for several processors, and the loader chose one", declarator(db, entry));
        return Err(Diagnostic::new(Code::Ambiguous, message, Span::default())
            .help("call it through a pointer that the program has to it"));
    }
    // A strong definition replaces a weak one, whose code stays. `--wrap` sends calls elsewhere too.
    let is_replaced = || {
        in_table(&symbol).is_some_and(|found| found.global && own != Body::At(home, found.address))
            || in_table(&format!("__wrap_{symbol}")).is_some()
    };
    if home == user && has_code && !linkage::is_preemptible(db, home, &symbol) && !is_replaced() {
        return Ok(own);
    }
    let doubt = match linkage::bind(db, user, &symbol, purpose) {
        Binding::To(found) if !suits(entry, found) => {
            return if home == user { Ok(own) } else { code(db, entry, home, purpose) };
        }
        // Had `user` called an inline function, it might have kept a copy of its own, which uses its own variables.
        Binding::To(found)
            if found.is_weak
                && found.module != user
                && found.module.role(db) == Role::Host
                && !user.image(db).dynamic().mentions(&symbol)
                && linkage::have_namesake_variables(db, user, found.module) =>
        {
            return Ok(if has_code { Body::Absent } else { own });
        }
        Binding::To(found) if has_code || own == Body::Absent || is_from_same_line(db, entry, found) => {
            return Ok(Body::At(found.module, found.address));
        }
        _ if is_inline(db, entry) => None,
        Binding::Unknown(why) => Some(why.clone()),
        Binding::Outside(_) => {
            let message =
                format!("`{}` is bound to a library whose file is missing or not used", declarator(db, entry));
            Some(Diagnostic::new(Code::Unreadable, message, Span::default()).because(crate::Cause::MissingLibrary))
        }
        _ => None,
    };
    let body = if own != Body::Absent && (home == user || !has_code) {
        own
    } else {
        borrowed(db, entry, user, &symbol, purpose)?.unwrap_or(own)
    };
    match (body, doubt) {
        (Body::At(..), Some(doubt)) => Err(doubt),
        _ => Ok(body),
    }
}

/// The code of a function that `user` is not linked to, if the symbols of other modules have it.
fn borrowed(db: &dyn Db, entry: Entry, user: Module, symbol: &str, purpose: Use) -> Outcome<Option<Body>> {
    let copies = linkage::copies(db, entry, symbol, purpose);
    let at = |copy: &Definition| Body::At(copy.module, copy.address);
    // The compiler would give `user` its own copy of an inline function, which uses its own variables. Only a strong
    // export is sure to be no inline function.
    let will_do = |copy: &&Definition| {
        let is_strong = copy.module.image(db).dynamic().export(symbol, None).is_some_and(|export| !export.is_weak);
        is_strong || !linkage::have_namesake_variables(db, user, copy.module)
    };
    match &copies[..] {
        [] => Ok(None),
        _ if copies.len() == 1 || is_inline(db, entry) => {
            Ok(Some(copies.iter().find(will_do).map_or(Body::Absent, at)))
        }
        _ => Err(linkage::several_copies(db, symbol, copies.iter().map(|copy| copy.module))),
    }
}

/// The function's code, as the module that declares it sees it.
pub(crate) fn body(db: &dyn Db, entry: Entry) -> Body {
    code(db, entry, entry.module(db), Use::Call).unwrap_or(Body::Unbound)
}
