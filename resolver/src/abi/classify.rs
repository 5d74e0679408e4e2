//! Assigns arguments and results to registers and the stack, as the machine's convention has it.
//!
//! The machine sees only the scalars in a value. What C++ adds, such as classes that must be passed by address, is here.

use std::sync::Arc;

use offsight_grammar::Span;
use offsight_machine::{Leaf, LeafKind, Machine, Taken};

use super::{Content, Destination, Eightbyte, Invocation, Passed, Returned, is_passed_by_address, spir};
use crate::Scalar;
use crate::types::MAX_TYPE_DEPTH;
use crate::{BaseOffset, Class, Db, Kind, Layout, Node, Realm, Step, Store, Stored, Type};

/// How many members of one small object are classified. Unions could make their number exponential.
const MAX_PARTS: u32 = 4096;
const BY_INSTRUCTION_SET: &str = "its place depends on the instruction set that the function was built for";

#[derive(Clone, Copy)]
pub(crate) struct Convention {
    pub machine: &'static Machine,
    /// SYCL kernels on the CPU return every class through memory, and pass one as scalars or by a pointer to a copy.
    pub is_spir: bool,
}

/// Why a type cannot cross into or out of a function.
pub(crate) enum Unpassable {
    Incomplete(Type),
    Unsupported(Type, &'static str),
}

impl Convention {
    pub fn of(db: &dyn Db, realm: Realm) -> Convention {
        Convention { machine: realm.machine(db), is_spir: realm != Realm::Host }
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
    leaves: Vec<Leaf>,
    parts: u32,
}

impl Classifier<'_> {
    fn scalar(&mut self, offset: u64, size: u64, alignment: u64, kind: LeafKind) {
        self.leaves.push(Leaf { offset, size, alignment, kind });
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
            Kind::Vector(..) if size()? > 16 => return Err(Unpassable::Unsupported(ty, BY_INSTRUCTION_SET)),
            Kind::Vector(..) => self.scalar(offset, size()?, size()?, LeafKind::Vector),
            // clang gives complex integers the same name, but `std::complex` holds none.
            Kind::Opaque(opaque)
                if matches!(opaque.name(db).as_str(), "complex float" | "complex double" | "complex __float128")
                    || opaque.name(db) == "complex" && holder.is_some_and(|class| class.name(db) == "complex") =>
            {
                self.scalar(offset, size()?, size()? / 2, LeafKind::Complex)
            }
            _ => {
                let kind = match ty.representation(db) {
                    Some(Scalar::X87) => LeafKind::Extended,
                    Some(scalar) if scalar.is_float() => LeafKind::Float,
                    Some(_) => LeafKind::Integer,
                    None => return Err(Unpassable::Unsupported(ty, "its place in a call is not known")),
                };
                self.scalar(offset, size()?, ty.alignment(db).unwrap_or(1), kind);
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
                    self.scalar(at, 1, 1, LeafKind::Integer);
                    self.scalar(at.saturating_add(last), 1, 1, LeafKind::Integer);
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

/// The scalars in a value, or `None` for one that goes through memory whatever they are.
fn leaves(db: &dyn Db, convention: Convention, ty: Type) -> Result<Option<Vec<Leaf>>, Unpassable> {
    let size = size_of(db, ty)?;
    let is_large = size > convention.machine.convention.largest();
    if convention.is_spir && ty.class().is_some() {
        return Ok(None);
    } else if is_large && is_wide_vector(db, ty, size) {
        return Err(Unpassable::Unsupported(ty, BY_INSTRUCTION_SET));
    } else if is_large && ty.class().is_none() {
        return Err(Unpassable::Unsupported(ty, "its place in a call is not known"));
    } else if is_large {
        return Ok(None);
    }
    let mut classifier = Classifier { db, leaves: Vec::new(), parts: 0 };
    classifier.add(ty, 0, None, 0)?;
    Ok(Some(classifier.leaves))
}

/// Lays out one call, argument by argument.
pub(crate) struct CallBuilder {
    convention: Convention,
    result: Returned,
    result_address: u8,
    arguments: Vec<Passed>,
    taken: Taken,
    stack_size: u64,
    /// The integer and vector registers that the CPU device believes are taken. It overlooks pointers and vectors.
    counted: [u8; 2],
}

impl CallBuilder {
    pub fn new(convention: Convention, result: Returned) -> CallBuilder {
        CallBuilder::with_result_in(convention.machine.convention.result_address(), convention, result)
    }

    fn with_result_in(result_address: u8, convention: Convention, result: Returned) -> CallBuilder {
        let takes_first = matches!(result, Returned::Memory(_)) && result_address == 0;
        let taken = Taken { integers: takes_first.into(), vectors: 0 };
        CallBuilder { convention, result, result_address, arguments: Vec::new(), taken, stack_size: 0, counted: [0; 2] }
    }

    pub fn returning(db: &dyn Db, convention: Convention, ty: Type) -> Result<CallBuilder, Unpassable> {
        let rules = convention.machine.convention;
        let is_long_complex = matches!(ty.kind, Kind::Opaque(opaque) if opaque.name(db) == "complex long double");
        let result = match ty.class() {
            None if ty.kind == Kind::Void => Returned::Nothing,
            None if is_long_complex => Returned::Object(32, rules.long_complex_result()),
            Some(class) if is_passed_by_address(db, class)? => Returned::Memory(size_of(db, ty)?),
            _ => {
                let size = size_of(db, ty)?;
                match (
                    leaves(db, convention, ty)?.and_then(|leaves| rules.result(&leaves, size)),
                    ty.representation(db),
                ) {
                    (Some(places), Some(scalar)) => Returned::Scalar(scalar, places),
                    (Some(places), None) => Returned::Object(size, places),
                    (None, _) => Returned::Memory(size),
                }
            }
        };
        Ok(CallBuilder::new(convention, result))
    }

    /// A constructor's `this` is its first argument.
    pub fn constructing(db: &dyn Db, convention: Convention, class: Class) -> Result<CallBuilder, Unpassable> {
        Ok(CallBuilder::with_result_in(0, convention, Returned::Memory(real_layout(db, class)?.size)))
    }

    pub fn word(&mut self, value: Node) {
        let destination = self
            .in_registers(&[Leaf::word(LeafKind::Integer)], 8)
            .unwrap_or_else(|| Destination::Stack(self.on_stack(8, 8)));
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
        match (self.convention.is_spir, ty.kind, ty.representation(db)) {
            (false, ..) => {}
            (_, Kind::Class(_), _) => return self.class_in_kernel(db, ty, size, value),
            (_, _, Some(_)) if size > 8 => {
                return Err(Unpassable::Unsupported(ty, "its place in a kernel's call is not known"));
            }
            (_, Kind::Arithmetic(_) | Kind::Enum(_) | Kind::MemberPointer(..), Some(scalar)) => {
                let kind = usize::from(scalar.is_float());
                self.counted[kind] = (self.counted[kind] + 1).min(self.available()[kind]);
            }
            _ => {}
        }
        let content = match ty.representation(db) {
            Some(_) => Content::Bits(if size > 8 { 16 } else { 8 }),
            None => Content::Object(ty, size),
        };
        let (rules, leaves, before) =
            (self.convention.machine.convention, leaves(db, self.convention, ty)?, self.taken);
        if rules.passes_copy(leaves.as_deref(), size) {
            self.copy(size, value);
            return Ok(());
        }
        let alignment = ty.alignment(db).unwrap_or(8).min(4096);
        let registers = leaves.as_ref().and_then(|leaves| self.in_registers(leaves, size));
        let is_in_doubt = rules.goes_by_members_alignment()
            && leaves.iter().flatten().all(|leaf| leaf.alignment.max(8) < alignment)
            && alignment > 8
            && (registers.is_none() || before.integers % 2 == 1 && self.taken.integers != before.integers);
        if is_in_doubt {
            return Err(Unpassable::Unsupported(ty, "its place depends on whether `alignas` is on it or on a member"));
        }
        let destination = registers.unwrap_or_else(|| Destination::Stack(self.on_stack(size, alignment)));
        self.arguments.push(Passed { value, content, destination });
        Ok(())
    }

    /// Passes the address of a copy of the object.
    fn copy(&mut self, size: u64, value: Node) {
        let stores = vec![Store { offset: 0, what: Stored::Copy(size), value }];
        self.word(Arc::new(Step::Object { size, stores }));
    }

    fn class_in_kernel(&mut self, db: &dyn Db, ty: Type, size: u64, value: Node) -> Result<(), Unpassable> {
        let parts = if size <= 16 { spir::split(db, ty, size)? } else { Vec::new() };
        let counted = [false, true]
            .map(|kind| self.counted[usize::from(kind)] + parts.iter().filter(|part| **part == kind).count() as u8);
        if parts.is_empty() || counted[0] > self.available()[0] || counted[1] > self.available()[1] {
            self.copy(size, value);
            return Ok(());
        }
        self.counted = counted;
        let place = |is_float| match self
            .in_registers(&[Leaf::word(if is_float { LeafKind::Float } else { LeafKind::Integer })], 8)
        {
            Some(Destination::Split(places)) => places[0],
            _ => Eightbyte::Stack(self.on_stack(8, 8)),
        };
        let destination = Destination::Split(parts.into_iter().map(place).collect());
        self.arguments.push(Passed { value, content: Content::Object(ty, size), destination });
        Ok(())
    }

    fn available(&self) -> [u8; 2] {
        let Taken { integers, vectors } = self.convention.machine.convention.available();
        [integers, vectors]
    }

    fn in_registers(&mut self, leaves: &[Leaf], size: u64) -> Option<Destination> {
        self.convention.machine.convention.argument(leaves, size, &mut self.taken).map(Destination::Split)
    }

    fn on_stack(&mut self, size: u64, alignment: u64) -> u64 {
        let rounded = |value: u64, to: u64| value.checked_next_multiple_of(to).unwrap_or(u64::MAX);
        let offset = rounded(self.stack_size, alignment.max(8));
        self.stack_size = rounded(offset.saturating_add(size), 8);
        offset
    }

    pub fn finish(self, name: String, function: Node, span: Span) -> Invocation {
        let CallBuilder { result, result_address, arguments, stack_size, taken, .. } = self;
        Invocation { name, function, arguments, result, result_address, stack_size, vector_count: taken.vectors, span }
    }
}
