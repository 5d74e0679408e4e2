//! Members, elements and loads: by name where a debugger is sure to find the same object, and by offset elsewhere.

use std::rc::Rc;

use offsight_grammar::BinaryOp;

use super::form::{Form, POSTFIX, PREFIX, Text, no_form};
use crate::Scalar;
use crate::class::described_layout;
use crate::members::find_field;
use crate::{Base, BaseOffset, Class, Db, Field, Kind, Layout, Numeric, Outcome, Stored, Type};

pub(super) fn moved(address: &Form, by: u64) -> Form {
    match address {
        Form::Number(bits) => Form::Number((*bits as u64).wrapping_add(by).into()),
        Form::Temporary(parts, at) => Form::Temporary(parts.clone(), at.wrapping_add(by)),
        Form::Offset(start, at) => Form::Offset(start.clone(), at.wrapping_add(by)),
        other => Form::Offset(Rc::new(other.clone()), by),
    }
}

/// The form without an offset, and that offset.
fn split(address: &Form) -> (&Form, u64) {
    if let Form::Offset(start, at) = address { (start, *at) } else { (address, 0) }
}

/// lldb misplaces a field in the padding at the end of a base, and misreads packed bit-fields.
fn misleads_lldb(db: &dyn Db, layout: &Layout, field: &Field) -> bool {
    let covers = |base: &Base| match (base.offset, base.class.layout(db)) {
        (BaseOffset::Fixed(start), Some(own)) => own.size > 1 && field.offset.wrapping_sub(start) < own.size,
        _ => false,
    };
    let straddles = |other: &Field| {
        other.bits.zip(other.ty.size(db).filter(|size| (1..=16).contains(size))).is_some_and(|(bits, size)| {
            other.offset % size * 8 + u64::from(bits.shift) + u64::from(bits.width) > size * 8
        })
    };
    layout.bases.iter().any(covers) || field.bits.is_some() && layout.fields.iter().any(straddles)
}

/// The field that a debugger finds for `object.name`, with its offset in the whole object.
fn field_named(db: &dyn Db, class: Class, name: &str) -> Option<Field> {
    let mut found = class.subobjects(db).iter().filter_map(|(holder, path)| {
        let layout = described_layout(db, *holder).as_ref()?;
        Some((find_field(db, &layout.fields, name)?, layout, path))
    });
    let (field, layout, path) = found.next().filter(|(.., path)| path.is_empty() || found.next().is_none())?;
    if misleads_lldb(db, layout, &field) {
        return None;
    }
    let offset = path.iter().try_fold(field.offset, |sum, base| match base.offset {
        BaseOffset::Fixed(offset) => Some(sum.wrapping_add(offset)),
        BaseOffset::Virtual(_) => None,
    })?;
    Some(Field { offset, ..field })
}

pub(super) fn member(db: &dyn Db, object: &Form, offset: u64, name: Option<&str>) -> Outcome<Form> {
    let (start, at) = split(object);
    let (Some(name), Some(whole)) = (name, start.place(db)?) else { return Ok(moved(object, offset)) };
    let field = whole.ty.class().and_then(|class| field_named(db, class, name));
    let Some(field) = field.filter(|field| field.offset == at.wrapping_add(offset)) else {
        return Ok(moved(object, offset));
    };
    let code = match start {
        // gdb takes `this` for clang's closure, and lldb for the object that it captured.
        Form::Value(_) if name == "this" => {
            return no_form("debuggers disagree on `this` in a lambda that clang compiled");
        }
        Form::Value(pointer)
            if pointer.code == "this" && whole.ty.class().is_some_and(|class| class.is_closure(db)) =>
        {
            name.to_string()
        }
        Form::Value(pointer) => format!("{}->{name}", pointer.at(POSTFIX)),
        _ => format!("{}.{name}", whole.at(POSTFIX)),
    };
    Text::new(code, POSTFIX, field.ty).map(Form::Place)
}

pub(super) fn element(db: &dyn Db, base: &Form, index: &Form, stride: u64) -> Outcome<Form> {
    let element = base.place(db)?.map(|first| first.ty).filter(|ty| ty.size(db) == Some(stride));
    let position = match (index, element) {
        (Form::Number(index), None) => return Ok(moved(base, (*index as u64).wrapping_mul(stride))),
        _ if matches!(base, Form::Temporary(..)) => {
            return no_form("it indexes a temporary by a value that is not constant");
        }
        (Form::Number(index), _) => Text::new((*index as i64).to_string(), POSTFIX, Type::LONG)?,
        _ => index.number(db, Scalar::I64)?,
    };
    let Some(element) = element else {
        let (bytes, mut offset) = (base.bytes(db)?, position.cast(db, Type::LONG)?);
        if stride != 1 {
            offset = offset.joined(BinaryOp::Mul, &Text::new(stride.to_string(), POSTFIX, Type::LONG)?, Type::LONG)?;
        }
        return bytes.joined(BinaryOp::Add, &offset, bytes.ty).map(Form::Value);
    };
    let sequence = if let Form::First(array) = base { array.clone() } else { base.text(db, Scalar::U64)? };
    Text::new(format!("{}[{}]", sequence.at(POSTFIX), position.code), POSTFIX, element).map(Form::Place)
}

/// The object of type `ty` at the address.
pub(super) fn object(db: &dyn Db, address: &Form, ty: Type) -> Outcome<Text> {
    let (start, at) = split(address);
    match start.place(db)?.filter(|place| at == 0 && place.ty.same_unqualified(db, ty)) {
        Some(place) => Ok(place),
        None => Text::new(format!("*{}", pointer(db, address, ty.pointer(db))?.at(PREFIX)), PREFIX, ty),
    }
}

/// The address as a pointer of this type, with no adjustment.
pub(super) fn pointer(db: &dyn Db, address: &Form, ty: Type) -> Outcome<Text> {
    let text = if let (start, 0) = split(address) { start } else { address }.text(db, Scalar::U64)?;
    let target = |ty: Type| ty.pointee(db).unwrap_or(Type::VOID);
    if text.ty.pointee(db).is_some() && target(text.ty).same_unqualified(db, target(ty)) {
        return Ok(text);
    }
    let is_between_classes = target(text.ty).class().is_some() && target(ty).class().is_some();
    if is_between_classes { address.bytes(db)? } else { text }.cast(db, ty)
}

fn is_read_as(own: Scalar, wanted: Scalar) -> bool {
    let as_number = |scalar| if scalar == Scalar::Bool { Scalar::U8 } else { scalar };
    as_number(own) == as_number(wanted)
}

pub(super) fn load(db: &dyn Db, address: &Form, ty: Scalar, is_bit_field: bool) -> Outcome<Form> {
    if let Form::Temporary(parts, at) = address {
        let size = |stored: Stored| match stored {
            Stored::Scalar(ty, _) => u64::from(ty.size()),
            Stored::Copy(size) => size,
        };
        return match parts.iter().rfind(|(offset, stored, _)| at.wrapping_sub(*offset) < size(*stored)) {
            _ if is_bit_field => no_form("it reads a bit-field of a temporary"),
            Some((offset, Stored::Scalar(own, None), value)) if offset == at && is_read_as(*own, ty) => {
                Ok(value.clone())
            }
            Some((offset, Stored::Copy(_), source)) if !matches!(source, Form::Choice(..)) => {
                load(db, &moved(source, at.wrapping_sub(*offset)), ty, false)
            }
            None if !parts.iter().any(|(offset, ..)| offset.wrapping_sub(*at) < u64::from(ty.size())) => {
                Ok(Form::Number(0))
            }
            _ => no_form("it reads a temporary in a way that C cannot"),
        };
    }
    let (start, at) = split(address);
    let fits = |place: &Text| {
        matches!(place.ty.kind, Kind::Arithmetic(_) | Kind::Enum(_) | Kind::Pointer(_))
            && !place.ty.arithmetic().is_some_and(Numeric::misleads_debuggers)
            && place.ty.representation(db).is_some_and(|own| is_read_as(own, ty))
    };
    match start.place(db)?.filter(|place| at == 0 && fits(place)) {
        Some(place) => Ok(Form::Value(place)),
        None if is_bit_field => no_form("it reads a bit-field that not every debugger can read here"),
        None => object(db, address, ty.into()).map(Form::Value),
    }
}
