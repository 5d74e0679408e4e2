//! Reads types from DWARF.

use gimli::constants::*;
use offsight_grammar::{Arithmetic, Cv};
use offsight_image::{Constant, Die};

use crate::class::Origin;
use crate::types::{Alias, Inner, MAX_TYPE_DEPTH, Signature};
use crate::{Class, Db, Entry, Kind, Module, Numeric, Scalar, Type, data_model, linkage};

/// The type that a type's entry describes.
#[salsa::tracked(returns(copy))]
pub(crate) fn described_type(db: &dyn Db, entry: Entry) -> Type {
    Reader { db, module: entry.module(db), fuel: 4096 }.read(entry.die(db), 0)
}

/// The type of a variable, member or parameter, or a function's result.
pub fn type_of(db: &dyn Db, module: Module, die: &Die<'_>) -> Type {
    match die.inherited(|die| die.has(DW_AT_type).then(|| die.reference(DW_AT_type))) {
        Some(Some(ty)) if ty.tag() == DW_TAG_base_type => base_type(db, module, &ty),
        Some(Some(ty)) => described_type(db, Entry::of(db, module, &ty)),
        Some(None) => damaged(db),
        None => Type::VOID,
    }
}

pub(crate) fn is_class_tag(tag: DwTag) -> bool {
    matches!(tag, DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type)
}

/// The entry in a type unit that a stub stands for, or else the entry itself.
pub(crate) fn through_signature(die: Die<'_>) -> Die<'_> {
    die.reference(DW_AT_signature).unwrap_or(die)
}

fn damaged(db: &dyn Db) -> Type {
    Type::opaque(db, "<damaged type>", None)
}

fn base_type(db: &dyn Db, module: Module, die: &Die<'_>) -> Type {
    let (name, size) = (die.name().unwrap_or("<unnamed>"), die.unsigned(DW_AT_byte_size));
    if let Some(named) = Arithmetic::from_keywords(name)
        && let Some(numeric) = data_model::described(db, module, named, die)
    {
        return numeric.into();
    }
    // Whoever shows or passes a complex number goes by its name.
    let name = match (name, size) {
        ("complex long double", Some(16)) => "complex double",
        ("complex long double", _) if data_model::has_quad_long_double(db, module, die) => "complex __float128",
        _ => name,
    };
    let scalar = match (die.encoding(), size) {
        _ if name.contains("BitInt") => None,
        (Some(DW_ATE_boolean), Some(1)) => Some(Scalar::Bool),
        (Some(DW_ATE_float), Some(2)) => Some(Scalar::F16),
        (Some(DW_ATE_float), Some(4)) => Some(Scalar::F32),
        (Some(DW_ATE_float), Some(8)) => Some(Scalar::F64),
        (Some(DW_ATE_signed | DW_ATE_signed_char), Some(size)) => Scalar::integer(size, true),
        (Some(DW_ATE_unsigned | DW_ATE_unsigned_char | DW_ATE_UTF), Some(size)) => Scalar::integer(size, false),
        _ => None,
    };
    scalar.map_or_else(|| Type::opaque(db, name, size), Type::from)
}

struct Reader<'a> {
    db: &'a dyn Db,
    module: Module,
    /// Function types can share parts, which would make the depth limit alone exponential.
    fuel: u32,
}

impl Reader<'_> {
    fn target(&mut self, die: &Die<'_>, depth: u32) -> Type {
        match die.reference(DW_AT_type) {
            Some(target) => self.read(target, depth + 1),
            None if die.has(DW_AT_type) => damaged(self.db),
            None => Type::VOID,
        }
    }

    fn read(&mut self, die: Die<'_>, depth: u32) -> Type {
        let db = self.db;
        if depth > MAX_TYPE_DEPTH || self.fuel == 0 {
            return damaged(db);
        }
        self.fuel -= 1;
        let die = through_signature(die);
        let module = self.module;
        let entry = || Entry::of(db, module, &die.reference(DW_AT_abstract_origin).unwrap_or_else(|| die.clone()));
        match die.tag() {
            DW_TAG_base_type => base_type(db, module, &die),
            DW_TAG_unspecified_type if die.name().is_some_and(|name| name.contains("nullptr")) => {
                Type::new(Kind::Nullptr)
            }
            DW_TAG_unspecified_type => Type::opaque(db, die.name().unwrap_or("auto"), None),
            tag if is_class_tag(tag) => Class::new(db, Origin::Described(entry())).into(),
            DW_TAG_enumeration_type => Type::new(Kind::Enum(entry())),
            DW_TAG_typedef | DW_TAG_template_alias => self.target(&die, depth).aliased(Alias::Described(entry())),
            DW_TAG_const_type => self.target(&die, depth).qualified(Cv::CONST),
            DW_TAG_volatile_type => self.target(&die, depth).qualified(Cv::VOLATILE),
            DW_TAG_restrict_type | DW_TAG_atomic_type => self.target(&die, depth),
            DW_TAG_pointer_type => self.target(&die, depth).pointer(db),
            tag @ (DW_TAG_reference_type | DW_TAG_rvalue_reference_type) => {
                self.target(&die, depth).reference(db, tag == DW_TAG_rvalue_reference_type)
            }
            DW_TAG_array_type => self.array(&die, depth),
            DW_TAG_subroutine_type => self.function(&die, depth),
            DW_TAG_ptr_to_member_type => {
                let class = die.reference(DW_AT_containing_type).and_then(|class| self.read(class, depth + 1).class());
                let to = Inner::new(db, self.target(&die, depth));
                class.map_or_else(|| damaged(db), |class| Type::new(Kind::MemberPointer(class, to)))
            }
            _ => Type::opaque(db, die.name().unwrap_or("<unknown type>"), die.unsigned(DW_AT_byte_size)),
        }
    }

    fn array(&mut self, die: &Die<'_>, depth: u32) -> Type {
        let db = self.db;
        let bound = |range: Die<'_>| match range.constant(DW_AT_upper_bound) {
            // An expression, for an array whose length is known only at run time.
            Some(Constant::Bytes(_)) => None,
            Some(last) => Some((last.bits() as u64).wrapping_add(1)),
            None => range.unsigned(DW_AT_count),
        };
        let bounds: Vec<Option<u64>> =
            die.children_with(|tag| tag == DW_TAG_subrange_type).take(64).map(bound).collect();
        let element = self.target(die, depth + bounds.len() as u32);
        match bounds[..] {
            [Some(count)] if die.flag(DW_AT_GNU_vector) => Type::new(Kind::Vector(Inner::new(db, element), count)),
            [] => element.array(db, None),
            _ => bounds.into_iter().rfold(element, |inner, bound| inner.array(db, bound)),
        }
    }

    fn function(&mut self, die: &Die<'_>, depth: u32) -> Type {
        let (mut params, mut variadic, mut cv) = (Vec::new(), false, Cv::NONE);
        for child in die.children() {
            match child.tag() {
                DW_TAG_formal_parameter if child.is_artificial() => {
                    cv = self.target(&child, depth).pointee(self.db).map_or(cv, |object| object.cv);
                }
                DW_TAG_formal_parameter => params.push(self.target(&child, depth).unqualified()),
                DW_TAG_unspecified_parameters => variadic = true,
                _ => {}
            }
        }
        Type::new(Kind::Function(Signature::new(self.db, self.target(die, depth), params, variadic, cv)))
    }
}

#[derive(Debug, PartialEq)]
pub struct Enumeration {
    pub underlying: Numeric,
    pub is_scoped: bool,
    pub enumerators: Vec<(String, u128)>,
}

#[salsa::tracked]
pub fn enumeration(db: &dyn Db, entry: Entry) -> Enumeration {
    let defined = linkage::definition_of(db, entry).unwrap_or(entry);
    let die = defined.die(db);
    let values: Vec<_> =
        die.children().filter_map(|child| Some((child.name()?, child.constant(DW_AT_const_value)?))).collect();
    let underlying = type_of(db, defined.module(db), &die)
        .arithmetic()
        .filter(|underlying| !underlying.is_float())
        .unwrap_or_else(|| {
            let signed = values.iter().any(|(_, value)| (value.bits() as i128) < 0);
            let scalar = die.unsigned(DW_AT_byte_size).and_then(|size| Scalar::integer(size, signed));
            scalar.map_or(Numeric::INT, Numeric::from)
        });
    let enumerators =
        values.into_iter().map(|(name, value)| (name.to_string(), underlying.scalar.wrap(value.bits()))).collect();
    Enumeration { underlying, is_scoped: die.flag(DW_AT_enum_class), enumerators }
}
