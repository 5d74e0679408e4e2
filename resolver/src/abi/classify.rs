//! Assigns arguments and results to registers and the stack, by section 3.2.3 of the x86-64 psABI.

use std::sync::Arc;

use offsight_grammar::Span;

use super::{Content, Destination, Eightbyte, Invocation, Passed, Returned, is_passed_by_address, spir};
use crate::Scalar;
use crate::types::MAX_TYPE_DEPTH;
use crate::{BaseOffset, Class, Db, Kind, Layout, Node, Realm, Step, Store, Stored, Type};

const INTEGER_REGISTERS: u8 = 6;
const VECTOR_REGISTERS: u8 = 8;
/// How many members of one small object are classified. Unions could make their number exponential.
const MAX_PARTS: u32 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Convention {
    SystemV,
    /// SYCL kernels on the CPU return every class through memory, and pass one as scalars or by a pointer to a copy.
    Spir,
}

/// Why a type cannot cross into or out of a function.
pub(crate) enum Unpassable {
    Incomplete(Type),
    Unsupported(Type, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Group {
    None,
    Integer,
    Sse,
    SseUp,
    X87,
    X87Up,
    Memory,
}

impl Convention {
    pub fn of(realm: Realm) -> Convention {
        if realm == Realm::Host { Convention::SystemV } else { Convention::Spir }
    }
}

impl Group {
    fn merge(self, other: Group) -> Group {
        use Group::*;
        match (self, other) {
            (a, b) if a == b => a,
            (None, only) | (only, None) => only,
            (Memory, _) | (_, Memory) => Memory,
            (Integer, _) | (_, Integer) => Integer,
            (X87 | X87Up, _) | (_, X87 | X87Up) => Memory,
            _ => Sse,
        }
    }
}

impl Class {
    /// Whether its layout is the compiler's. Of the models' own layouts, only those of strings are.
    pub fn has_library_layout(self, db: &dyn Db) -> bool {
        let is_string = self.entry(db).is_some() && matches!(self.name(db), "basic_string" | "basic_string_view");
        self.layout(db).is_some_and(|layout| layout.definition.is_some() || is_string)
    }
}

pub(super) fn real_layout(db: &dyn Db, class: Class) -> Result<&Layout, Unpassable> {
    class.layout(db).filter(|_| class.has_library_layout(db)).ok_or(Unpassable::Incomplete(class.into()))
}

struct Classifier<'a> {
    db: &'a dyn Db,
    groups: [Group; 2],
    parts: u32,
}

impl Classifier<'_> {
    fn mark(&mut self, offset: u64, group: Group) {
        match self.groups.get_mut((offset / 8) as usize) {
            Some(held) => *held = held.merge(group),
            None => self.groups[0] = Group::Memory,
        }
    }

    fn scalar(&mut self, offset: u64, size: u64, alignment: u64, [low, high]: [Group; 2]) {
        self.mark(offset, if offset.is_multiple_of(alignment.max(1)) { low } else { Group::Memory });
        if size > 8 || offset % 8 + size > 8 {
            self.mark(offset.saturating_add(8), high);
        }
    }

    fn add(&mut self, ty: Type, offset: u64, holder: Option<Class>, depth: u32) -> Result<(), Unpassable> {
        let db = self.db;
        self.parts += 1;
        if self.parts > MAX_PARTS || depth > MAX_TYPE_DEPTH {
            return Err(Unpassable::Unsupported(ty, "it has too many parts"));
        }
        let size = || ty.size(db).ok_or(Unpassable::Incomplete(ty));
        match ty.kind {
            Kind::Class(class) => self.class(class, offset, depth)?,
            Kind::Array(element, count) => {
                let stride = element.get(db).size(db).ok_or(Unpassable::Incomplete(ty))?;
                for index in 0..count.unwrap_or(0).min(16) {
                    self.add(element.get(db), offset.saturating_add(index.saturating_mul(stride)), holder, depth + 1)?;
                }
            }
            Kind::Vector(..) if size()? < 8 => {
                return Err(Unpassable::Unsupported(ty, "compilers pass it differently"));
            }
            Kind::Vector(..) => self.scalar(offset, size()?, size()?, [Group::Sse, Group::SseUp]),
            // clang gives complex integers the same name, but `std::complex` holds none.
            Kind::Opaque(opaque)
                if matches!(opaque.name(db).as_str(), "complex float" | "complex double")
                    || opaque.name(db) == "complex" && holder.is_some_and(|class| class.name(db) == "complex") =>
            {
                self.scalar(offset, size()?, size()? / 2, [Group::Sse; 2])
            }
            _ => {
                let groups = match ty.representation(db) {
                    Some(Scalar::X87) => [Group::X87, Group::X87Up],
                    Some(scalar) if scalar.is_float() => [Group::Sse, Group::SseUp],
                    Some(_) => [Group::Integer; 2],
                    None => return Err(Unpassable::Unsupported(ty, "its place in a call is not known")),
                };
                self.scalar(offset, size()?, ty.alignment(db).unwrap_or(1), groups);
            }
        }
        Ok(())
    }

    fn class(&mut self, class: Class, offset: u64, depth: u32) -> Result<(), Unpassable> {
        let layout = real_layout(self.db, class)?;
        for base in &layout.bases {
            if let BaseOffset::Fixed(at) = base.offset {
                self.add(base.class.into(), offset.saturating_add(at), None, depth + 1)?;
            }
        }
        for field in &layout.fields {
            let at = offset.saturating_add(field.offset);
            match field.bits {
                Some(bits) => {
                    let last = (u64::from(bits.shift) + u64::from(bits.width) - 1) / 8;
                    self.mark(at, Group::Integer);
                    self.mark(at.saturating_add(last), Group::Integer);
                }
                None => self.add(field.ty, at, Some(class), depth + 1)?,
            }
        }
        Ok(())
    }
}

/// Whether the type is one wide vector, perhaps wrapped in classes and arrays.
fn is_wide_vector(db: &dyn Db, mut ty: Type, size: u64) -> bool {
    for _ in 0..MAX_TYPE_DEPTH {
        let inner = match ty.kind {
            Kind::Vector(..) => return true,
            Kind::Array(element, Some(1)) => Some(element.get(db)),
            Kind::Class(class) => {
                class.layout(db).and_then(|layout| layout.parts().find(|part| part.size(db) == Some(size)))
            }
            _ => None,
        };
        let Some(inner) = inner else { break };
        ty = inner;
    }
    false
}

fn size_of(db: &dyn Db, ty: Type) -> Result<u64, Unpassable> {
    match ty.class() {
        Some(class) => real_layout(db, class).map(|layout| layout.size),
        None => ty.size(db).ok_or(Unpassable::Incomplete(ty)),
    }
}

/// The group of each eight bytes, or `None` for a value that goes through memory.
fn classify(db: &dyn Db, convention: Convention, ty: Type) -> Result<Option<Vec<Group>>, Unpassable> {
    let size = size_of(db, ty)?;
    if convention == Convention::Spir && ty.class().is_some() {
        return Ok(None);
    } else if size > 16 && is_wide_vector(db, ty, size) {
        return Err(Unpassable::Unsupported(
            ty,
            "its place depends on the instruction set that the function was built for",
        ));
    } else if size > 16 && ty.class().is_none() {
        return Err(Unpassable::Unsupported(ty, "its place in a call is not known"));
    } else if size > 16 {
        return Ok(None);
    }
    let mut classifier = Classifier { db, groups: [Group::None; 2], parts: 0 };
    classifier.add(ty, 0, None, 0)?;
    let groups = match classifier.groups {
        [Group::Memory, _] | [_, Group::Memory] => return Ok(None),
        [low, Group::X87Up] if low != Group::X87 => return Ok(None),
        [low, Group::SseUp] if low != Group::Sse => [low, Group::Sse],
        groups => groups,
    };
    Ok(Some(groups[..size.div_ceil(8) as usize].to_vec()))
}

/// Hands out registers, counting on from `integers` and `vectors`.
fn assign(groups: &[Group], integers: &mut u8, vectors: &mut u8) -> Vec<Eightbyte> {
    let take = |count: &mut u8| std::mem::replace(count, *count + 1);
    let place = |group: &Group| match group {
        Group::None | Group::Memory => Eightbyte::Padding,
        Group::Integer => Eightbyte::Integer(take(integers)),
        Group::Sse => Eightbyte::Vector { register: take(vectors), is_high: false },
        Group::SseUp => Eightbyte::Vector { register: *vectors - 1, is_high: true },
        Group::X87 | Group::X87Up => Eightbyte::X87 { register: 0, is_high: *group == Group::X87Up },
    };
    groups.iter().map(place).collect()
}

/// Lays out one call, argument by argument.
pub(crate) struct Arranger {
    convention: Convention,
    result: Returned,
    arguments: Vec<Passed>,
    integers: u8,
    vectors: u8,
    stack_size: u64,
    /// The integer and vector registers that the CPU device believes are taken. It overlooks pointers and vectors.
    counted: [u8; 2],
}

impl Arranger {
    pub fn new(convention: Convention, result: Returned) -> Arranger {
        let integers = matches!(result, Returned::Memory(_)).into();
        Arranger { convention, result, arguments: Vec::new(), integers, vectors: 0, stack_size: 0, counted: [0; 2] }
    }

    pub fn returning(db: &dyn Db, convention: Convention, ty: Type) -> Result<Arranger, Unpassable> {
        let is_long_complex = matches!(ty.kind, Kind::Opaque(opaque) if opaque.name(db) == "complex long double");
        let result = match ty.class() {
            None if ty.kind == Kind::Void => Returned::Nothing,
            None if is_long_complex => {
                let halves = |register| [false, true].map(|is_high| Eightbyte::X87 { register, is_high });
                Returned::Object(32, [halves(0), halves(1)].concat())
            }
            Some(class) if is_passed_by_address(db, class)? => Returned::Memory(size_of(db, ty)?),
            _ => match (classify(db, convention, ty)?, ty.representation(db)) {
                (Some(groups), Some(scalar)) => Returned::Scalar(scalar, assign(&groups, &mut 0, &mut 0)),
                (Some(groups), None) => Returned::Object(size_of(db, ty)?, assign(&groups, &mut 0, &mut 0)),
                (None, _) => Returned::Memory(size_of(db, ty)?),
            },
        };
        Ok(Arranger::new(convention, result))
    }

    /// A constructor's `this` is where a hidden result would be.
    pub fn constructing(db: &dyn Db, convention: Convention, class: Class) -> Result<Arranger, Unpassable> {
        Ok(Arranger::new(convention, Returned::Memory(real_layout(db, class)?.size)))
    }

    pub fn word(&mut self, value: Node) {
        let destination =
            self.in_registers(&[Group::Integer]).unwrap_or_else(|| Destination::Stack(self.on_stack(8, 8)));
        self.arguments.push(Passed { value, content: Content::Bits(8), destination });
    }

    /// `value` yields a scalar's bits, or the address of an object that the callee may change.
    pub fn argument(&mut self, db: &dyn Db, ty: Type, value: Node) -> Result<(), Unpassable> {
        if let Some(class) = ty.class()
            && is_passed_by_address(db, class)?
        {
            self.word(value);
            return Ok(());
        }
        let size = size_of(db, ty)?;
        match (self.convention, ty.kind, ty.representation(db)) {
            (Convention::SystemV, ..) => {}
            (_, Kind::Class(_), _) => return self.class_in_kernel(db, ty, size, value),
            (_, _, Some(_)) if size > 8 => {
                return Err(Unpassable::Unsupported(ty, "its place in a kernel's call is not known"));
            }
            (_, Kind::Arithmetic(_) | Kind::Enum(_) | Kind::MemberPointer(..), Some(scalar)) => {
                let kind = usize::from(scalar.is_float());
                self.counted[kind] = (self.counted[kind] + 1).min([INTEGER_REGISTERS, VECTOR_REGISTERS][kind]);
            }
            _ => {}
        }
        let content = match ty.representation(db) {
            Some(_) => Content::Bits(if size > 8 { 16 } else { 8 }),
            None => Content::Object(ty, size),
        };
        let destination = match classify(db, self.convention, ty)?.and_then(|groups| self.in_registers(&groups)) {
            Some(registers) => registers,
            None => Destination::Stack(self.on_stack(size, ty.alignment(db).unwrap_or(8).min(4096))),
        };
        self.arguments.push(Passed { value, content, destination });
        Ok(())
    }

    fn class_in_kernel(&mut self, db: &dyn Db, ty: Type, size: u64, value: Node) -> Result<(), Unpassable> {
        let parts = if size <= 16 { spir::split(db, ty, size)? } else { Vec::new() };
        let counted = [false, true]
            .map(|kind| self.counted[usize::from(kind)] + parts.iter().filter(|part| **part == kind).count() as u8);
        if parts.is_empty() || counted[0] > INTEGER_REGISTERS || counted[1] > VECTOR_REGISTERS {
            let stores = vec![Store { offset: 0, what: Stored::Copy(size), value }];
            self.word(Arc::new(Step::Object { size, stores }));
            return Ok(());
        }
        self.counted = counted;
        let place = |is_float| match self.in_registers(&[if is_float { Group::Sse } else { Group::Integer }]) {
            Some(Destination::Split(places)) => places[0],
            _ => Eightbyte::Stack(self.on_stack(8, 8)),
        };
        let destination = Destination::Split(parts.into_iter().map(place).collect());
        self.arguments.push(Passed { value, content: Content::Object(ty, size), destination });
        Ok(())
    }

    fn in_registers(&mut self, groups: &[Group]) -> Option<Destination> {
        let (mut integers, mut vectors) = (self.integers, self.vectors);
        let places = assign(groups, &mut integers, &mut vectors);
        let fits = integers <= INTEGER_REGISTERS && vectors <= VECTOR_REGISTERS && !groups.contains(&Group::X87);
        fits.then(|| {
            (self.integers, self.vectors) = (integers, vectors);
            Destination::Split(places)
        })
    }

    fn on_stack(&mut self, size: u64, alignment: u64) -> u64 {
        let rounded = |value: u64, to: u64| value.checked_next_multiple_of(to).unwrap_or(u64::MAX);
        let offset = rounded(self.stack_size, alignment.max(8));
        self.stack_size = rounded(offset.saturating_add(size), 8);
        offset
    }

    pub fn finish(self, name: String, function: Node, span: Span) -> Invocation {
        let Arranger { result, arguments, stack_size, vectors, .. } = self;
        Invocation { name, function, arguments, result, stack_size, vector_count: vectors, span }
    }
}
