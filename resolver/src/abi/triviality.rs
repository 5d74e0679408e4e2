//! Which classes the Itanium C++ ABI calls non-trivial for the purposes of calls, and which can be copied as bytes.

use gimli::constants::*;

use super::Unpassable;
use super::classify::real_layout;
use crate::{Class, Db, Entry, Kind, Type, function};

/// How many bases and members are examined.
const MAX_PARTS: usize = 1 << 14;

/// What a class declares itself, whatever its bases and members do.
#[derive(Clone, Copy, Default, PartialEq)]
struct SpecialMembers {
    provides_copy: bool,
    provides_destructor: bool,
    cannot_be_copied: bool,
    /// It has a defaulted and a provided form of one member. Constraints choose between them, and are not recorded.
    is_conditional: bool,
}

/// The standard library's `optional` and `expected` choose the defaulted form exactly if their parts allow it.
fn follows_its_parts(db: &dyn Db, class: Class) -> bool {
    class.parent(db).namespace(db).path(db).first().is_some_and(|outermost| outermost == "std")
}

#[salsa::tracked(returns(copy))]
fn special_members(db: &dyn Db, class: Class, definition: Entry) -> SpecialMembers {
    let (mut declared, mut deleted, mut assigns_by_move) = (0, 0, false);
    // For the destructor, the copy and the move: whether one is defaulted, and whether one is provided.
    let mut forms = [(false, false); 3];
    for method in definition.die(db).children_with(|tag| tag == DW_TAG_subprogram) {
        let name = method.name().unwrap_or_default();
        let is_provided = !method.is_artificial()
            && !method.flag(DW_AT_deleted)
            && method.unsigned(DW_AT_defaulted) != Some(DW_DEFAULTED_in_class.0.into());
        let mut note = |kind: usize| {
            forms[kind].0 |= !is_provided && !method.flag(DW_AT_deleted);
            forms[kind].1 |= is_provided;
        };
        if name.starts_with('~') {
            note(0);
        } else if name == class.name(db) || name == "operator=" {
            let function = function::function(db, Entry::of(db, definition.module(db), &method));
            let is_own = |param: &Type| param.referent(db).is_some_and(|to| to.same_unqualified(db, class.into()));
            match &function.params[..] {
                [param] if is_own(param) && !function.is_template && name == "operator=" => {
                    assigns_by_move |= matches!(param.kind, Kind::RvalueReference(_)) && !method.is_artificial();
                }
                [param] if is_own(param) && !function.is_template => {
                    note(if matches!(param.kind, Kind::RvalueReference(_)) { 2 } else { 1 });
                    declared += 1;
                    deleted += u32::from(function.is_deleted);
                }
                _ => {}
            }
        }
    }
    let [destructor, copy, moving] = forms.map(|(is_defaulted, is_provided)| is_provided && !is_defaulted);
    SpecialMembers {
        provides_copy: copy || moving,
        provides_destructor: destructor,
        cannot_be_copied: declared == deleted && (declared > 0 || assigns_by_move),
        is_conditional: forms.contains(&(true, true)) && !follows_its_parts(db, class),
    }
}

/// Whether `decide` says yes of the class or of any base or member. `Some(false)` passes over a class's parts.
fn any_part(db: &dyn Db, class: Class, decide: impl Fn(Class, Entry) -> Option<bool>) -> Result<bool, Unpassable> {
    let (mut pending, mut seen, mut unknown) = (vec![class], rustc_hash::FxHashSet::default(), None);
    while let Some(part) = pending.pop() {
        if seen.len() > MAX_PARTS {
            return Err(Unpassable::Unsupported(class.into(), "it has too many parts"));
        } else if !seen.insert(part) {
            continue;
        }
        let layout = match real_layout(db, part) {
            Ok(layout) => layout,
            Err(lack) => {
                unknown = Some(lack);
                continue;
            }
        };
        let verdict = layout.definition.map_or(Some(part.name(db) == "basic_string"), |entry| decide(part, entry));
        match verdict {
            Some(true) => return Ok(true),
            Some(false) => continue,
            None => pending.extend(layout.bases.iter().map(|base| base.class)),
        }
        pending.extend(layout.fields.iter().filter_map(|field| field.ty.innermost(db).class()));
    }
    unknown.map_or(Ok(false), Err)
}

/// Whether an object must keep its address, so that a call passes and returns it by a hidden pointer.
pub(crate) fn is_passed_by_address(db: &dyn Db, class: Class) -> Result<bool, Unpassable> {
    let is_open = std::cell::Cell::new(false);
    let is_by_address = any_part(db, class, |part, definition| {
        // clang says so itself. For g++ it follows from the members.
        if let Some(stated) = definition.die(db).unsigned(DW_AT_calling_convention) {
            return Some(stated == u64::from(DW_CC_pass_by_reference.0));
        }
        let own = special_members(db, part, definition);
        is_open.set(is_open.get() || own.is_conditional);
        (own.provides_copy || own.provides_destructor || own.cannot_be_copied || part.has_vtable(db)).then_some(true)
    })?;
    if is_open.get() && !is_by_address {
        return Err(Unpassable::Unsupported(class.into(), "the debug info does not show whether it is trivial"));
    }
    Ok(is_by_address)
}

/// Whether a copy has the same bytes. One with a vtable need not: the original may be part of a larger object.
pub(crate) fn copies_bitwise(db: &dyn Db, class: Class) -> bool {
    let differs = any_part(db, class, |part, definition| {
        let own = special_members(db, part, definition);
        (own.provides_copy || own.cannot_be_copied || own.is_conditional || part == class && part.has_vtable(db))
            .then_some(true)
    });
    matches!(differs, Ok(false))
}
