//! Adds what is in scope in every kernel but has no debug info: `threadIdx` and its kin, the vector types, and data
//! that has only a symbol.

use gimli::constants::*;
use offsight_machine::{Coordinate, LaneState};
use rustc_hash::FxHashSet;

use crate::Register;
use crate::container::{Container, Kind};
use crate::dwarf::{Id, Ops, Tree, Value};

const WARP_SIZE: u64 = 32;

/// Such a variable has an address but no type, so it is read through a cast.
pub(crate) fn add_symbols<'a>(tree: &mut Tree<'a>, cubin: &'a Container) {
    let Some(&unit) = tree.units.last() else { return };
    let is_located = |id: &Id| tree.tag(*id) == DW_TAG_variable && tree.get(*id, DW_AT_location).is_some();
    let (mut names, mut addresses) = (FxHashSet::default(), FxHashSet::default());
    for id in tree.ids().filter(is_located) {
        names.extend(tree.linkage_name(id).or(tree.name(id)).map(String::from));
        if let Some(Value::Expression(ops)) = tree.get(id, DW_AT_location) {
            addresses.insert(ops.clone());
        }
    }
    let unknown = tree.add(unit, DW_TAG_unspecified_type, [(DW_AT_name, Value::text("<data without debug info>"))]);
    for symbol in cubin.symbols.iter().filter(|symbol| !names.contains(&symbol.name)) {
        let address = Ops::default().op(DW_OP_addr).then(&symbol.range.start.to_le_bytes());
        let Ops(location) = match symbol.kind {
            Kind::Data => address,
            Kind::Shared => address.content(Register::State(LaneState::SharedWindow), 0).op(DW_OP_plus),
            Kind::Function | Kind::Kernel => continue,
        };
        if !addresses.contains(&location) {
            let name = Value::Text(symbol.name.as_str().into());
            let attributes = [(DW_AT_type, Value::Entry(unknown)), (DW_AT_location, Value::Expression(location))];
            tree.add(unit, DW_TAG_variable, [(DW_AT_name, name)].into_iter().chain(attributes));
        }
    }
}

/// The start of a vector type's name, and the name, size and encoding of its elements' type.
type Element = (&'static str, &'static str, u64, DwAte);

const INT: Element = ("int", "int", 4, DW_ATE_signed);
const UNSIGNED: Element = ("uint", "unsigned int", 4, DW_ATE_unsigned);
const ELEMENTS: [Element; 12] = [
    ("char", "signed char", 1, DW_ATE_signed_char),
    ("uchar", "unsigned char", 1, DW_ATE_unsigned_char),
    ("short", "short", 2, DW_ATE_signed),
    ("ushort", "unsigned short", 2, DW_ATE_unsigned),
    INT,
    UNSIGNED,
    ("long", "long", 8, DW_ATE_signed),
    ("ulong", "unsigned long", 8, DW_ATE_unsigned),
    ("longlong", "long long", 8, DW_ATE_signed),
    ("ulonglong", "unsigned long long", 8, DW_ATE_unsigned),
    ("float", "float", 4, DW_ATE_float),
    ("double", "double", 8, DW_ATE_float),
];

fn base_type(tree: &mut Tree<'_>, unit: Id, (_, name, size, encoding): Element) -> Id {
    let attributes = [(DW_AT_byte_size, Value::Unsigned(size)), (DW_AT_encoding, Value::Unsigned(encoding.0.into()))];
    tree.add(unit, DW_TAG_base_type, [(DW_AT_name, Value::text(name))].into_iter().chain(attributes))
}

fn vector(tree: &mut Tree<'_>, unit: Id, name: &str, element: Element, count: u64) -> Id {
    let (ty, size) = (base_type(tree, unit, element), element.2);
    let attributes = [(DW_AT_name, Value::text(name)), (DW_AT_byte_size, Value::Unsigned(size * count))];
    let class = tree.add(unit, DW_TAG_structure_type, attributes);
    for (axis, index) in ["x", "y", "z", "w"].into_iter().zip(0..count) {
        let attributes = [(DW_AT_type, Value::Entry(ty)), (DW_AT_data_member_location, Value::Unsigned(size * index))];
        tree.add(class, DW_TAG_member, [(DW_AT_name, Value::text(axis))].into_iter().chain(attributes));
    }
    class
}

/// Those that the program does not use, so that memory can be read as a `float4`.
pub(crate) fn add_vector_types(tree: &mut Tree<'_>) {
    let Some(&unit) = tree.units.first() else { return };
    let global = tree.units.iter().flat_map(|unit| tree.children(*unit));
    let defined = global.filter(|id| tree.get(*id, DW_AT_declaration).is_none());
    let taken: FxHashSet<String> = defined.filter_map(|id| tree.name(id).map(String::from)).collect();
    for (element, count) in ELEMENTS.into_iter().flat_map(|element| (1..=4).map(move |count| (element, count))) {
        let name = format!("{}{count}", element.0);
        if !taken.contains(&name) {
            vector(tree, unit, &name, element, count);
        }
    }
}

/// `const uint3` or `const dim3`.
fn triple(tree: &mut Tree<'_>, unit: Id, name: &str) -> Id {
    let is_own = |id: &Id| tree.tag(*id) == DW_TAG_structure_type && tree.name(*id) == Some(name);
    let own = tree.children(unit).filter(is_own).find(|id| tree.number(*id, DW_AT_byte_size) == Some(12));
    let class = own.unwrap_or_else(|| vector(tree, unit, name, UNSIGNED, 3));
    tree.add(unit, DW_TAG_const_type, [(DW_AT_type, Value::Entry(class))])
}

/// They come from the dump's tables. clang's own entries for them are empty objects.
pub(crate) fn add_coordinates(tree: &mut Tree<'_>) {
    let is_built_in = |name: &str| name == "warpSize" || Coordinate::ALL.iter().any(|known| known.name() == name);
    let mut taken = FxHashSet::default();
    for id in tree.units.iter().flat_map(|unit| tree.children(*unit)).collect::<Vec<_>>() {
        match tree.name(id).filter(|name| is_built_in(name)) {
            // These two are the debugger's names, which a program may use for something else.
            Some(name) if name.starts_with("cluster") => drop(taken.insert(name.to_string())),
            Some(_) => tree.remove(id),
            None => {}
        }
    }
    let Some(&unit) = tree.units.first() else { return };
    let add = |tree: &mut Tree<'_>, name: &str, ty: Id, (how, value): (DwAt, Value<'static>)| {
        let attributes =
            [(DW_AT_name, Value::text(name)), (DW_AT_type, Value::Entry(ty)), (DW_AT_external, Value::Flag)];
        tree.add(unit, DW_TAG_variable, attributes.into_iter().chain([(DW_AT_artificial, Value::Flag), (how, value)]));
    };
    let (index, extent) = (triple(tree, unit, "uint3"), triple(tree, unit, "dim3"));
    for coordinate in Coordinate::ALL.into_iter().filter(|coordinate| !taken.contains(coordinate.name())) {
        let piece = |ops: Ops, axis| ops.register(Register::State(LaneState::Coordinate(coordinate, axis))).bits(32, 0);
        let location = Value::Expression((0..3).fold(Ops::default(), piece).0);
        let ty = if coordinate.name().ends_with("Idx") { index } else { extent };
        add(tree, coordinate.name(), ty, (DW_AT_location, location));
    }
    let int = base_type(tree, unit, INT);
    let constant = tree.add(unit, DW_TAG_const_type, [(DW_AT_type, Value::Entry(int))]);
    add(tree, "warpSize", constant, (DW_AT_const_value, Value::Unsigned(WARP_SIZE)));
}
