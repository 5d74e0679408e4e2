//! The names that a class or a block declares.

use gimli::constants::*;
use offsight_image::{Die, base_name};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::class::described_layout;
use crate::dwarf_types::through_signature;
use crate::lookup::{self, declared_name};
use crate::{Class, Db, Entry, Field, Module, linkage, names};

/// How deep anonymous structs and unions are looked into.
const MAX_ANONYMOUS_DEPTH: u32 = 8;

/// By name without template arguments.
pub(crate) type Declarations = FxHashMap<String, Vec<Entry>>;

/// Adds what `die` declares in the scope that it stands in.
pub(crate) fn declare(db: &dyn Db, module: Module, die: &Die<'_>, into: &mut Declarations) {
    let defined = through_signature(die.clone());
    if let Some(name) = declared_name(&defined) {
        into.entry(base_name(name).to_string()).or_default().push(Entry::of(db, module, &defined));
    }
    if defined.tag() == DW_TAG_enumeration_type && !defined.flag(DW_AT_enum_class) {
        defined
            .children_with(|tag| tag == DW_TAG_enumerator)
            .for_each(|enumerator| declare(db, module, &enumerator, into));
    }
}

fn declare_members(
    db: &dyn Db,
    holder: Entry,
    seen: &mut FxHashSet<(String, Option<String>, Option<u64>)>,
    into: &mut Declarations,
) {
    let is_member = |tag| !crate::templates::is_parameter_tag(tag) && tag != DW_TAG_inheritance;
    for child in holder.die(db).children_with(is_member) {
        let is_field = child.tag() == DW_TAG_member && !child.is_declaration() && !child.flag(DW_AT_external);
        let line = child.unsigned(DW_AT_decl_line).filter(|_| child.linkage_name().is_none());
        let key = (declared_name(&child).unwrap_or_default().to_string(), child.linkage_name().map(String::from), line);
        // Overloads on one line, as from a macro, differ in nothing else that is cheap to read.
        let is_new = seen.insert(key.clone())
            || key.0.is_empty()
            || into.get(base_name(&key.0)).is_some_and(|all| all[0].id(db).unit == holder.id(db).unit);
        if !is_field && is_new {
            declare(db, holder.module(db), &child, into);
        }
    }
}

/// The members other than fields, as one unit describes them.
#[salsa::tracked]
pub(crate) fn own_members(db: &dyn Db, class: Class) -> Declarations {
    let mut members = Declarations::default();
    let definition = described_layout(db, class).as_ref().and_then(|layout| layout.definition);
    if let Some(holder) = definition.or(class.entry(db)) {
        declare_members(db, holder, &mut FxHashSet::default(), &mut members);
    }
    members
}

/// The members other than fields, from every unit: each describes only those that it uses.
#[salsa::tracked]
pub(crate) fn merged_members(db: &dyn Db, class: Class) -> Declarations {
    let Some(own) = class.entry(db) else { return Declarations::default() };
    let (mut members, mut seen) = Default::default();
    // What is only declared has the same name as another module's class, and only its definition tells them apart.
    let defined = linkage::definition_of(db, own).unwrap_or(own);
    let is_same = |other: &Entry| other.module(db) == defined.module(db) || names::is_same_type(db, defined, *other);
    let others = lookup::descriptions(db, own).iter().copied().filter(|other| *other != own).filter(is_same);
    for holder in std::iter::once(own).chain(others) {
        declare_members(db, holder, &mut seen, &mut members);
    }
    members
}

/// The first named field that is wanted, also inside anonymous structs and unions, with its offset in the whole.
/// Each class is entered once, since damaged debug info can make them hold each other.
fn first_field<'a>(
    db: &'a dyn Db,
    fields: &'a [Field],
    is_wanted: &mut impl FnMut(&'a Field) -> bool,
    entered: &mut FxHashSet<Class>,
    depth: u32,
) -> Option<Field> {
    fields.iter().find_map(|field| {
        if field.name.is_some() {
            return is_wanted(field).then(|| field.clone());
        }
        let class = field.ty.class().filter(|class| depth < MAX_ANONYMOUS_DEPTH && entered.insert(*class))?;
        let inner = first_field(db, &described_layout(db, class).as_ref()?.fields, is_wanted, entered, depth + 1)?;
        Some(Field { offset: field.offset.wrapping_add(inner.offset), ty: inner.ty.qualified(field.ty.cv), ..inner })
    })
}

pub(crate) fn find_field(db: &dyn Db, fields: &[Field], name: &str) -> Option<Field> {
    first_field(db, fields, &mut |field| field.name.as_deref() == Some(name), &mut FxHashSet::default(), 0)
}

/// The names that [`find_field`] finds in a class.
pub(crate) fn field_names(db: &dyn Db, class: Class) -> Vec<&str> {
    let fields = described_layout(db, class).as_ref().map_or(&[][..], |layout| &layout.fields);
    let mut names = Vec::new();
    first_field(
        db,
        fields,
        &mut |field| {
            names.extend(field.name.as_deref().filter(|_| !field.is_vtable_pointer));
            false
        },
        &mut FxHashSet::default(),
        0,
    );
    names
}
