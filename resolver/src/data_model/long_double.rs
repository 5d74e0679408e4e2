//! Tells the two 16-byte formats of `long double` apart, which DWARF describes alike.
//!
//! g++ records `-mlong-double-128`. clang does not, so there the unit must give it away: by a mangled name, by a
//! variable's initial bytes, or by its code. Where none does, a value's own bytes are checked when it is read.

use gimli::constants::*;
use offsight_grammar::Arithmetic;
use offsight_image::{Die, Image, Location, Op, demangle};
use offsight_machine::{Access, Format, Instruction, Kind};

use super::{recorded_flags, witnesses};
use crate::outer::{Unoptimised, instructions_of};
use crate::{Db, Entry, Realm, Scalar};

#[salsa::tracked(returns(copy))]
pub(super) fn format(db: &dyn Db, unit: Entry) -> Scalar {
    if unit.realm(db) != Realm::Host {
        return Scalar::X87;
    } else if has_one_format(db, unit) {
        return Scalar::F128;
    }
    // A type unit, or one that dwz made, shows nothing by itself.
    let shown = match unit.tag(db) {
        DW_TAG_compile_unit => shown_by(db, unit),
        _ => witnesses(db, unit.module(db)).iter().find_map(|source| shown_by(db, *source)),
    };
    shown.unwrap_or(Scalar::X87)
}

fn has_one_format(db: &dyn Db, unit: Entry) -> bool {
    unit.realm(db).machine(db).data.is_long_double_quad
}

/// Whether a unit has this entry for a 16-byte `long double`, and shows no format.
pub(super) fn is_open(db: &dyn Db, unit: Entry, ty: &Die<'_>) -> bool {
    is_long_double(ty) && unit.realm(db) == Realm::Host && !has_one_format(db, unit) && shown_by(db, unit).is_none()
}

#[salsa::tracked(returns(copy))]
fn shown_by(db: &dyn Db, unit: Entry) -> Option<Scalar> {
    if let Some(flags) = recorded_flags(db, unit) {
        let machine = unit.realm(db).machine(db);
        return Some(flags.numeric(machine, Arithmetic::LongDouble).scalar).filter(|format| format.size() == 16);
    }
    let (root, image) = (unit.die(db), unit.module(db).image(db));
    root.children_with(|tag| tag == DW_TAG_base_type).find(is_long_double)?;
    root.descendants_with(|tag| matches!(tag, DW_TAG_subprogram | DW_TAG_variable)).find_map(|die| match die.tag() {
        DW_TAG_variable => by_initial_bytes(image, &die),
        _ => by_mangled_name(&die).or_else(|| by_x87_code(image, &die)).or_else(|| by_code(image, &die)),
    })
}

fn is_long_double(ty: &Die<'_>) -> bool {
    ty.tag() == DW_TAG_base_type && ty.name() == Some("long double") && ty.unsigned(DW_AT_byte_size) == Some(16)
}

/// Whether a variable is a `long double`, or leads to one through types with these tags.
fn holds_long_double(variable: &Die<'_>, through: &[DwTag]) -> bool {
    let is_transparent =
        |tag| matches!(tag, DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type) || through.contains(&tag);
    let first = variable.inherited(|die| die.reference(DW_AT_type));
    let mut types = std::iter::successors(first, |ty| ty.reference(DW_AT_type)).take(16);
    types.find(|ty| !is_transparent(ty.tag())).is_some_and(|ty| is_long_double(&ty))
}

/// The 128-bit format is mangled as `__float128` is.
fn by_mangled_name(function: &Die<'_>) -> Option<Scalar> {
    let through = [DW_TAG_pointer_type, DW_TAG_reference_type];
    let mut parameters = function.children_with(|tag| tag == DW_TAG_formal_parameter);
    parameters.find(|parameter| holds_long_double(parameter, &through))?;
    let name = demangle(function.linkage_name()?);
    if name.contains("long double") {
        return Some(Scalar::X87);
    }
    name.contains("__float128").then_some(Scalar::F128)
}

/// An x87 number in a file has six bytes of zeros at its top, where the other format has its exponent.
fn by_initial_bytes(image: &Image, variable: &Die<'_>) -> Option<Scalar> {
    if variable.is_plain_local() || !holds_long_double(variable, &[DW_TAG_array_type]) {
        return None;
    }
    let Location::Everywhere(ops) = variable.location(DW_AT_location)? else { return None };
    let [Op::Address(address @ 1..)] = ops[..] else { return None };
    let bytes = image.elf().loads().find_map(|segment| {
        let offset = address.checked_sub(segment.address)?;
        let start = segment.offset.checked_add(offset)?;
        (offset.checked_add(16)? <= segment.file_size).then(|| image.elf().bytes.part(start, 16))?
    })?;
    let last = bytes.iter().rposition(|byte| *byte != 0)?;
    Some(if last < 10 { Scalar::X87 } else { Scalar::F128 })
}

/// clang uses the x87 for nothing else, however it optimises.
fn by_x87_code(image: &Image, function: &Die<'_>) -> Option<Scalar> {
    let uses_x87 = |it: &Instruction| it.kind == Kind::MoveExtended;
    instructions_of(image, function)?.iter().any(uses_x87).then_some(Scalar::X87)
}

/// Unoptimised code moves an x87 number with the x87's own instructions, and the other format with SSE.
fn by_code(image: &Image, function: &Die<'_>) -> Option<Scalar> {
    let mut locals = function.descendants_with(|tag| matches!(tag, DW_TAG_variable | DW_TAG_formal_parameter));
    let local = locals.find(|local| holds_long_double(local, &[]))?;
    let code = Unoptimised::of(image, function)?;
    let slot = code.slot(&local)?;
    let moves_it = |access: Access| access.slot() == Some(slot) && access.format == Format::Wide;
    code.instructions.iter().filter_map(|instruction| instruction.access).any(moves_it).then_some(Scalar::F128)
}
