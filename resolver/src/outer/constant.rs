//! The value of a `const` local, without its frame.

use gimli::constants::*;
use offsight_image::{Die, Image};

use super::code::Unoptimised;
use super::flow::value_on_every_path;
use super::function_of;
use crate::{Db, Entry, type_of};

/// Each copy of a function may have its code read.
const MAX_COPIES: usize = 256;

/// g++ declares a variable for each capture, and keeps it when it drops the capture because a constant needs none.
pub(crate) fn is_folded_capture(local: &Die<'_>) -> bool {
    if local.tag() != DW_TAG_variable || local.has(DW_AT_location) || !local.is_artificial() {
        return false;
    }
    let declaration = local.declaration();
    let Some(name) = declaration.name().filter(|name| !name.starts_with("__") && !declaration.has(DW_AT_decl_line))
    else {
        return false;
    };
    let call = declaration.parent().filter(|call| call.name().is_some_and(|name| name.starts_with("operator()")));
    call.and_then(|call| call.declaration().parent()).is_some_and(|closure| {
        let mut fields = closure.children_with(|tag| tag == DW_TAG_member).filter_map(|field| field.name());
        !fields.any(|field| field.trim_start_matches('_') == name.trim_start_matches('_'))
    })
}

/// Whether the code serves any caller, unlike an inlined call or a clone such as `f.constprop.0`.
fn is_general(image: &Image, function: &Die<'_>) -> bool {
    let symbols: Vec<_> = function.ranges().iter().map(|range| image.symbol_at(range.start)).collect();
    function.tag() == DW_TAG_subprogram && symbols.iter().flatten().any(|symbol| !symbol.name.contains('.'))
}

/// The bits of a `const` scalar that has the same value in every call of its function.
/// `is_constant_expression` says that it must have, so that any one copy of the function shows them.
#[salsa::tracked(returns(copy))]
pub(crate) fn value_in_every_call(db: &dyn Db, local: Entry, is_constant_expression: bool) -> Option<u128> {
    let (die, module) = (local.die(db), local.module(db));
    let (image, ty) = (module.image(db), type_of(db, module, &die));
    let is_fixed = die.tag() == DW_TAG_variable && ty.is_scalar() && ty.cv.is_const && !ty.cv.is_volatile;
    let (representation, size) = (ty.representation(db).filter(|_| is_fixed)?, usize::try_from(ty.size(db)?).ok()?);
    let value = |copy: &Die<'_>| {
        let stored = || Unoptimised::of(image, &function_of(copy)?)?.only_value_of(copy, size);
        copy.constant(DW_AT_const_value)
            .map(|stated| stated.bits())
            .or_else(|| value_on_every_path(image, copy))
            .or_else(stored)
            .map(|bits| representation.wrap(bits))
    };
    if !function_of(&die)?.ranges().is_empty() {
        return value(&die);
    }
    let is_copy =
        |other: &Die<'_>| other.reference(DW_AT_abstract_origin).is_some_and(|origin| origin.id() == die.id());
    let all = module.debug_info(db)?.root(die.id().unit)?.descendants_with(|tag| tag == DW_TAG_variable);
    let copies: Vec<Die<'_>> = all.filter(is_copy).take(MAX_COPIES).collect();
    if is_constant_expression || die.flag(DW_AT_const_expr) {
        return copies.iter().find_map(value);
    }
    let general = copies.iter().find(|copy| function_of(copy).is_some_and(|function| is_general(image, &function)));
    let differs = |copy: &Die<'_>, bits| {
        copy.constant(DW_AT_const_value).is_some_and(|stated| representation.wrap(stated.bits()) != bits)
    };
    value(general?).filter(|bits| !copies.iter().any(|copy| differs(copy, *bits)))
}
