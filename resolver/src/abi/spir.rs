//! How DPC++'s CPU device passes a class by value.
//!
//! Its compiler starts from SPIR, where every class goes through memory, and splits small arguments into
//! scalars. It sees LLVM's types and not C++'s: an empty class is a byte, and a union is one of its members.

use super::Unpassable;
use super::classify::real_layout;
use crate::{BaseOffset, Db, Kind, Scalar, Type};

const MAX_PARTS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Padding,
    Float,
    Integer,
}

/// For each eight bytes of a class of up to 16, whether they become a floating-point argument.
pub(super) fn split(db: &dyn Db, whole: Type, size: u64) -> Result<Vec<bool>, Unpassable> {
    let unknown = || Unpassable::Unsupported(whole, "its place in a kernel's call does not follow from the debug info");
    let (mut bytes, mut pending) = (vec![Byte::Padding; size as usize], vec![(whole, 0_u64, false)]);
    let mut mark = |offset: u64, size: u64, kind| {
        bytes.iter_mut().skip(offset as usize).take(size as usize).for_each(|byte| *byte = kind)
    };
    for _ in 0..MAX_PARTS {
        let Some((ty, offset, is_base)) = pending.pop() else { break };
        match (ty.kind, ty.representation(db)) {
            (Kind::Class(class), _) => {
                let layout = real_layout(db, class)?;
                if layout.size == 1 && layout.fields.is_empty() && !is_base {
                    mark(offset, 1, Byte::Integer);
                }
                for base in &layout.bases {
                    let BaseOffset::Fixed(at) = base.offset else { return Err(unknown()) };
                    pending.push((base.class.into(), offset.saturating_add(at), true));
                }
                let stored = layout.fields.iter().rev().max_by_key(|field| (field.ty.alignment(db), field.ty.size(db)));
                for field in layout.fields.iter().filter(|field| !layout.is_union || Some(*field) == stored) {
                    let at = offset.saturating_add(field.offset);
                    match field.bits {
                        _ if layout.is_union && layout.fields.len() > 1 && field.ty.alignment(db).is_none() => {
                            return Err(unknown());
                        }
                        Some(bits) => {
                            mark(at, (u64::from(bits.shift) + u64::from(bits.width)).div_ceil(8), Byte::Integer)
                        }
                        None => pending.push((field.ty, at, false)),
                    }
                }
            }
            (Kind::Array(element, Some(count @ ..=16)), _) => {
                let stride = element.get(db).size(db).filter(|stride| *stride <= 16).ok_or_else(unknown)?;
                pending.extend((0..count).map(|index| (element.get(db), offset.saturating_add(index * stride), false)));
            }
            (_, Some(scalar))
                if scalar.size() <= 8 && scalar != Scalar::BF16 && offset.is_multiple_of(scalar.size().into()) =>
            {
                mark(offset, scalar.size().into(), if scalar.is_float() { Byte::Float } else { Byte::Integer })
            }
            _ => return Err(unknown()),
        }
    }
    // Padding may or may not be written out as bytes in LLVM's type, which would make an integer of its neighbours.
    let is_float = |part: &[Byte]| match (part.contains(&Byte::Integer), part.contains(&Byte::Padding)) {
        (false, true) => Err(unknown()),
        (is_integer, _) => Ok(!is_integer),
    };
    if pending.is_empty() { bytes.chunks(8).map(is_float).collect() } else { Err(unknown()) }
}
