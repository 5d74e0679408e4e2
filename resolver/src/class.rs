//! Classes: their identity, layout and bases.

use gimli::constants::*;
use offsight_image::{Die, Location, Op, base_name};

use crate::names::{self, Namespace, Parent};
use crate::stack::deeper;
use crate::templates::{Argument, same_arguments};
use crate::types::{Alias, Inner, MAX_TYPE_DEPTH};
use crate::{Bits, Db, Entry, Kind, Module, Realm, Type, check, linkage, type_of};

/// No real class has this many base subobjects.
const MAX_SUBOBJECTS: usize = 4096;

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Class {
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Described(Entry),
    /// A type that only a model knows.
    Modelled {
        realm: Realm,
        namespace: Namespace,
        name: String,
        args: Vec<Argument>,
    },
}

#[derive(Debug, Default, PartialEq)]
pub struct Layout {
    pub size: u64,
    pub is_union: bool,
    pub fields: Vec<Field>,
    pub bases: Vec<Base>,
    /// `None` for a model's own storage, which says nothing of objects in the program's memory.
    pub definition: Option<Entry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// `None` for an anonymous struct or union.
    pub name: Option<String>,
    pub ty: Type,
    pub offset: u64,
    pub bits: Option<Bits>,
    pub is_vtable_pointer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Base {
    pub class: Class,
    pub offset: BaseOffset,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BaseOffset {
    Fixed(u64),
    /// The offset is in the vtable, this many bytes before where the object points.
    Virtual(u64),
}

impl Layout {
    /// The types of its fields, and then of its bases.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Type> {
        self.fields.iter().map(|field| field.ty).chain(self.bases.iter().map(|base| base.class.into()))
    }
}

impl Class {
    pub fn entry(self, db: &dyn Db) -> Option<Entry> {
        match self.origin(db) {
            Origin::Described(entry) => Some(*entry),
            Origin::Modelled { .. } => None,
        }
    }

    /// Without qualifiers or template arguments; empty if it has none.
    pub fn name(self, db: &dyn Db) -> &str {
        match self.origin(db) {
            Origin::Described(entry) => short_name(db, *entry),
            Origin::Modelled { name, .. } => name,
        }
    }

    pub fn realm(self, db: &dyn Db) -> Realm {
        match self.origin(db) {
            Origin::Described(entry) => entry.realm(db),
            Origin::Modelled { realm, .. } => *realm,
        }
    }

    pub(crate) fn parent(self, db: &dyn Db) -> Parent {
        match self.origin(db) {
            Origin::Described(entry) => names::parent(db, *entry),
            Origin::Modelled { namespace, .. } => Parent::Namespace(*namespace),
        }
    }

    pub fn same(self, db: &dyn Db, other: Class) -> bool {
        self == other
            || self.name(db) == other.name(db)
                && match (self.origin(db), other.origin(db)) {
                    (Origin::Described(a), Origin::Described(b)) => names::is_same_type(db, *a, *b),
                    (
                        Origin::Modelled { namespace: x, args: a, .. },
                        Origin::Modelled { namespace: y, args: b, .. },
                    ) => x == y && same_arguments(db, a, b),
                    _ => false,
                }
    }

    /// Whether it is a template's instance, or is nested in one.
    pub(crate) fn is_templated(self, db: &dyn Db) -> bool {
        Parent::Class(self).outwards(db).any(|scope| match scope {
            Parent::Class(class) => {
                class.entry(db).is_none_or(|entry| entry.die(db).name().is_some_and(|name| name.ends_with('>')))
            }
            _ => false,
        })
    }

    /// Whether a model made it up, as `std::_node_iterator`. No library declares such a name.
    pub(crate) fn is_models_own(self, db: &dyn Db) -> bool {
        let is_made_up = |rest: &str| rest.starts_with(|first: char| first.is_ascii_lowercase());
        self.entry(db).is_none() && self.name(db).strip_prefix('_').is_some_and(is_made_up)
    }

    pub(crate) fn is_closure(self, db: &dyn Db) -> bool {
        let name = self.name(db);
        (name.is_empty() || name.starts_with("_ZTS") || name.starts_with("<lambda"))
            && !matches!(self.parent(db), Parent::Class(_))
    }

    /// `None` if no module defines the class and no model gives it storage.
    pub fn layout(self, db: &dyn Db) -> Option<&Layout> {
        described_layout(db, self).as_ref().or_else(|| check::modelled_layout(db, self).as_ref())
    }

    pub(crate) fn bases(self, db: &dyn Db) -> &[Base] {
        described_layout(db, self).as_ref().map_or(&[], |layout| &layout.bases)
    }

    /// The class itself and each of its base subobjects, with the path to it. A virtual base comes once.
    pub fn subobjects(self, db: &dyn Db) -> &[(Class, Vec<Base>)] {
        subobjects(db, self)
    }

    /// The paths to each subobject of this type.
    pub(crate) fn paths_to(self, db: &dyn Db, base: Class) -> Vec<&[Base]> {
        self.subobjects(db).iter().filter(|(class, _)| class.same(db, base)).map(|(_, path)| &path[..]).collect()
    }

    pub(crate) fn derives_from(self, db: &dyn Db, base: Class) -> bool {
        self.subobjects(db)[1..].iter().any(|(class, _)| class.same(db, base))
    }

    /// Whether an object starts with a pointer to a vtable.
    pub fn has_vtable(self, db: &dyn Db) -> bool {
        self.subobjects(db).iter().any(|(class, path)| {
            path.last().is_some_and(|base| matches!(base.offset, BaseOffset::Virtual(_)))
                || described_layout(db, *class)
                    .as_ref()
                    .is_some_and(|layout| layout.fields.iter().any(|field| field.is_vtable_pointer))
        })
    }

    pub(crate) fn is_polymorphic(self, db: &dyn Db) -> bool {
        let definitions =
            self.subobjects(db).iter().filter_map(|(class, _)| described_layout(db, *class).as_ref()?.definition);
        definitions.into_iter().any(|entry| {
            entry.die(db).children_with(|tag| tag == DW_TAG_subprogram).any(|method| method.has(DW_AT_virtuality))
        })
    }
}

#[salsa::tracked]
fn short_name(db: &dyn Db, entry: Entry) -> String {
    base_name(entry.die(db).name().unwrap_or_default()).to_string()
}

#[salsa::tracked]
fn subobjects(db: &dyn Db, class: Class) -> Vec<(Class, Vec<Base>)> {
    let is_virtual = |path: &[Base]| path.last().is_some_and(|base| matches!(base.offset, BaseOffset::Virtual(_)));
    let mut all = vec![(class, Vec::<Base>::new())];
    let mut next = 0;
    while let Some((derived, path)) = all.get(next).cloned().filter(|(_, path)| path.len() < MAX_TYPE_DEPTH as usize) {
        for base in derived.bases(db).iter().take(MAX_SUBOBJECTS.saturating_sub(all.len())) {
            let path = [&path[..], &[*base]].concat();
            if !(is_virtual(&path) && all.iter().any(|(seen, path)| is_virtual(path) && seen.same(db, base.class))) {
                all.push((base.class, path));
            }
        }
        next += 1;
    }
    all
}

#[salsa::tracked]
pub(crate) fn described_layout(db: &dyn Db, class: Class) -> Option<Layout> {
    let own = class.entry(db)?;
    let definition = linkage::definition_of(db, own)?;
    let (die, module) = (definition.die(db), definition.module(db));
    let size = die.unsigned(DW_AT_byte_size)?;
    let mut layout =
        Layout { size, is_union: die.tag() == DW_TAG_union_type, definition: Some(definition), ..Layout::default() };
    for child in die.children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_inheritance)) {
        if child.tag() == DW_TAG_inheritance {
            layout.bases.push(Base { class: type_of(db, module, &child).class()?, offset: member_offset(&child)? });
        } else if !child.is_declaration() && !child.flag(DW_AT_external) {
            layout.fields.push(field(db, module, &child)?);
        }
    }
    if is_c(db, definition) && die.children_with(|tag| tag == DW_TAG_member).any(|member| is_big_endian(&member)) {
        layout.fields.iter_mut().for_each(|field| field.ty = stored_big_endian(db, field.ty));
    } else if layout.fields.iter().all(|field| field.ty.innermost(db).arithmetic().is_none())
        && is_from_gcc_before_14(db, definition)
    {
        let has_big_endian = || uses_big_endian(db, definition);
        for field in &mut layout.fields {
            // Most bits are a value of the enum in either order, so the value cannot settle it.
            field.ty = match field.bits.is_some() && has_big_endian() {
                true => Type::opaque(db, "bit-field of unknown byte order", field.ty.size(db)),
                false => stored_in_either_order(db, field.ty),
            };
        }
    }
    Some(layout)
}

/// No C++ compiler reverses a structure's bytes, so C++ pays nothing for the search.
fn is_c(db: &dyn Db, entry: Entry) -> bool {
    let root = entry.module(db).debug_info(db).and_then(|info| info.root(entry.id(db).unit));
    let cpp = [DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14].map(|language| language.0.into());
    !root.and_then(|root| root.unsigned(DW_AT_language)).is_some_and(|language| cpp.contains(&language))
}

/// gcc's `scalar_storage_order` holds for a whole structure, but is recorded only on the base types of its members.
fn is_big_endian(member: &Die<'_>) -> bool {
    let mut types = std::iter::successors(member.reference(DW_AT_type), |ty| ty.reference(DW_AT_type)).take(16);
    types.any(|ty| ty.unsigned(DW_AT_endianity) == Some(DW_END_big.0.into()))
}

/// Whether the entry's unit has a big-endian structure, or was told to make all so.
fn uses_big_endian(db: &dyn Db, entry: Entry) -> bool {
    let Some(root) = entry.module(db).debug_info(db).and_then(|info| info.root(entry.id(db).unit)) else {
        return false;
    };
    root.string(DW_AT_producer).is_some_and(|producer| producer.contains("-fsso-struct=big-endian"))
        || root.children_with(|tag| tag == DW_TAG_base_type).any(|ty| ty.has(DW_AT_endianity))
}

/// Those record a structure's byte order on no enum, and so not at all if it has no other scalars.
fn is_from_gcc_before_14(db: &dyn Db, entry: Entry) -> bool {
    let home = crate::lookup::Home { module: entry.module(db), unit: entry.id(db).unit };
    is_c(db, entry) && crate::data_model::gcc_version(db, home).is_some_and(|major| major < 14)
}

fn stored_in_either_order(db: &dyn Db, ty: Type) -> Type {
    match ty.kind {
        Kind::Enum(_) => {
            let name = crate::types::Text::new(db, ty.unqualified().spell(db));
            Type { alias: Some(Alias::EitherOrder(name)), ..ty }
        }
        Kind::Array(element, bound) if matches!(ty.innermost(db).kind, Kind::Enum(_)) => {
            stored_in_either_order(db, element.get(db)).array(db, bound).qualified(ty.cv)
        }
        _ => ty,
    }
}

fn stored_big_endian(db: &dyn Db, ty: Type) -> Type {
    let stored = match ty.kind {
        Kind::Arithmetic(_) | Kind::Enum(_) => Type::new(Kind::BigEndian(Inner::new(db, ty.unqualified()))),
        // Text stays text.
        Kind::Array(element, _) if element.get(db).arithmetic().is_some_and(|element| element.size() == 1) => ty,
        Kind::Array(element, bound) => stored_big_endian(db, element.get(db)).array(db, bound),
        // Versions of gcc differ on whether a pointer is reversed, and so do its initialisers and its code.
        Kind::Pointer(_) => Type::opaque(db, "pointer in a big-endian structure", Some(8)),
        Kind::Opaque(opaque) => Type::opaque(db, &format!("big-endian {}", opaque.name(db)), opaque.size(db)),
        _ => ty,
    };
    stored.qualified(ty.cv)
}

fn member_offset(die: &Die<'_>) -> Option<BaseOffset> {
    if !die.has(DW_AT_data_member_location) {
        return Some(BaseOffset::Fixed(0));
    }
    if let Some(offset) = die.unsigned(DW_AT_data_member_location) {
        return Some(BaseOffset::Fixed(offset));
    }
    let Location::Everywhere(ops) = die.location(DW_AT_data_member_location)? else { return None };
    match ops[..] {
        [Op::PlusConstant(offset)] => Some(BaseOffset::Fixed(offset)),
        [
            Op::Pick(0),
            Op::Deref(..),
            Op::Constant(slot, _),
            Op::Stack(DW_OP_minus),
            Op::Deref(..),
            Op::Stack(DW_OP_plus),
        ] => Some(BaseOffset::Virtual(slot as u64)),
        _ => None,
    }
}

fn field(db: &dyn Db, module: Module, die: &Die<'_>) -> Option<Field> {
    let ty = type_of(db, module, die);
    let BaseOffset::Fixed(mut offset) = member_offset(die)? else { return None };
    let mut bits = None;
    if let Some(width) = die.unsigned(DW_AT_bit_size) {
        let first = match die.constant(DW_AT_bit_offset) {
            // The older form counts from the top of a storage unit, and is negative in packed structs.
            Some(from_top) => {
                let unit =
                    die.unsigned(DW_AT_byte_size).or_else(|| ty.representation(db).map(|bits| bits.size().into()))?;
                offset.wrapping_add(unit).wrapping_mul(8).wrapping_sub(from_top.bits() as u64).wrapping_sub(width)
            }
            None => offset.wrapping_mul(8).wrapping_add(die.unsigned(DW_AT_data_bit_offset).unwrap_or(0)),
        };
        offset = first / 8;
        bits = Some(Bits { shift: (first % 8) as u8, width: width.clamp(1, 128) as u8 });
    }
    let name = die.name().filter(|name| !name.is_empty());
    let is_vtable_pointer = name.is_some_and(|name| name.starts_with("_vptr")) && die.is_artificial();
    Some(Field { name: name.map(String::from), ty, offset, bits, is_vtable_pointer })
}

impl Type {
    /// `None` where debug info does not determine it, as for a packed struct.
    pub fn alignment(self, db: &dyn Db) -> Option<u64> {
        match self.kind {
            Kind::Class(class) => class_alignment(db, class),
            Kind::Array(inner, _) => inner.get(db).alignment(db),
            Kind::MemberPointer(..) => Some(8),
            Kind::Opaque(_) => None,
            _ => self.size(db),
        }
    }

    /// What `alignof` gives. A typedef's `aligned` attribute counts here, though not in how arguments are passed.
    pub(crate) fn written_alignment(self, db: &dyn Db, realm: Realm) -> Option<u64> {
        if let Some(Alias::Described(alias)) = self.alias {
            let is_transparent =
                |die: &Die<'_>| matches!(die.tag(), DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type);
            let chain = std::iter::successors(Some(alias.die(db)), |die| die.reference(DW_AT_type));
            let mut typedefs = chain.take(MAX_TYPE_DEPTH as usize).take_while(is_transparent);
            if let Some(stated) = typedefs.find_map(|die| die.unsigned(DW_AT_alignment)) {
                return Some(stated);
            }
        }
        match self.kind {
            Kind::Array(inner, _) => inner.get(db).written_alignment(db, realm),
            Kind::Vector(..) => Some(self.size(db)?.min(realm.machine(db).data.max_vector_alignment)),
            _ => self.alignment(db),
        }
    }
}

impl Class {
    /// Whether a class without bases has more room before a member, or at its end, than alignment asks for.
    pub(crate) fn has_gap(self, db: &dyn Db) -> bool {
        let has_gap = || {
            let (layout, mut end) = (self.layout(db).filter(|it| it.bases.is_empty() && !it.is_union)?, 0_u64);
            for field in &layout.fields {
                if field.offset > end.checked_next_multiple_of(field.ty.written_alignment(db, self.realm(db))?)? {
                    return Some(true);
                }
                end = end.max(field.offset.checked_add(field.ty.size(db)?)?);
            }
            Some(layout.size > end.max(1).checked_next_multiple_of(class_alignment(db, self)?)?)
        };
        has_gap() == Some(true)
    }
}

fn no_alignment(_: &dyn Db, _: salsa::Id, _: Class) -> Option<u64> {
    None
}

#[salsa::tracked(returns(copy), cycle_result = no_alignment)]
fn class_alignment(db: &dyn Db, class: Class) -> Option<u64> {
    let layout = class.layout(db)?;
    let Some(definition) = layout.definition else {
        return layout.fields.iter().try_fold(1, |most, field| Some(field.ty.alignment(db)?.max(most)));
    };
    let die = definition.die(db);
    if let Some(stated) = die.unsigned(DW_AT_alignment) {
        return Some(stated);
    }
    if class.realm(db) != Realm::Host {
        // Device debug info drops `alignas`.
        return None;
    }
    let mut most = die
        .children_with(|tag| tag == DW_TAG_member)
        .filter_map(|member| member.unsigned(DW_AT_alignment))
        .max()
        .unwrap_or(1);
    // A field of unknown alignment needs no more than the room that it has.
    let mut unknown = 0;
    for (index, field) in layout.fields.iter().enumerate() {
        let Some(natural) = deeper(|| field.ty.written_alignment(db, class.realm(db))) else {
            let end = layout.fields.get(index + 1).map_or(layout.size, |next| next.offset);
            unknown = end.checked_sub(field.offset).filter(|room| *room > 0)?.max(unknown);
            continue;
        };
        let natural = natural.max(1);
        if field.bits.is_none() && field.offset % natural != 0 {
            return None;
        }
        most = most.max(natural);
    }
    for base in &layout.bases {
        most = most.max(deeper(|| class_alignment(db, base.class))?).max(if let BaseOffset::Virtual(_) = base.offset {
            8
        } else {
            1
        });
    }
    (unknown <= most && layout.size % most.max(1) == 0).then_some(most)
}
