//! C++ types. A [`Type`] is small and `Copy`; what it points to is interned.

use offsight_grammar::Cv;

use crate::{Bits, Class, Db, Entry, Numeric, Scalar, enumeration, names};

/// Bounds the walks over types that debug info could make cyclic.
pub(crate) const MAX_TYPE_DEPTH: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub kind: Kind,
    /// An array's qualifiers are kept here, not on its element.
    pub cv: Cv,
    /// The typedef that it was reached by. It affects only how the type is spelled.
    pub(crate) alias: Option<Alias>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Void,
    Nullptr,
    Arithmetic(Numeric),
    Enum(Entry),
    Class(Class),
    Pointer(Inner),
    Reference(Inner),
    RvalueReference(Inner),
    Array(Inner, Option<u64>),
    /// A SIMD vector of the compiler's.
    Vector(Inner, u64),
    Function(Signature),
    MemberPointer(Class, Inner),
    /// A number or an enum in a structure that is stored with its highest byte first.
    BigEndian(Inner),
    /// A type that offsight cannot work with, such as `_Complex int`.
    Opaque(Opaque),
}

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Inner {
    #[returns(copy)]
    pub get: Type,
}

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Signature {
    #[returns(copy)]
    pub result: Type,
    pub params: Vec<Type>,
    #[returns(copy)]
    pub variadic: bool,
    /// The qualifiers of a member function.
    #[returns(copy)]
    pub cv: Cv,
}

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Opaque {
    pub name: String,
    #[returns(copy)]
    pub size: Option<u64>,
}

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Text {
    pub get: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Alias {
    Described(Entry),
    Modelled(Text),
    SizeT,
    /// An enum of this name in a structure whose byte order is not recorded.
    EitherOrder(Text),
    /// The type stands in for an enum of the source that has no debug info: its name, and its scope in the outline.
    UnrecordedEnum(Text, offsight_source::ScopeId),
}

impl Alias {
    pub fn is_stand_in(self) -> bool {
        matches!(self, Alias::UnrecordedEnum(..))
    }
}

impl From<Numeric> for Type {
    fn from(numeric: Numeric) -> Type {
        Type::new(Kind::Arithmetic(numeric))
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Numeric::from(scalar).into()
    }
}

impl From<Class> for Type {
    fn from(class: Class) -> Type {
        Type::new(Kind::Class(class))
    }
}

impl Type {
    pub const VOID: Type = Type::new(Kind::Void);
    pub const BOOL: Type = Type::new(Kind::Arithmetic(Numeric::BOOL));
    pub const INT: Type = Type::new(Kind::Arithmetic(Numeric::INT));
    pub const LONG: Type = Type::new(Kind::Arithmetic(Numeric::LONG));
    pub const SIZE: Type = Type { alias: Some(Alias::SizeT), ..Type::new(Kind::Arithmetic(Numeric::UNSIGNED_LONG)) };

    pub const fn new(kind: Kind) -> Type {
        Type { kind, cv: Cv::NONE, alias: None }
    }

    pub(crate) fn opaque(db: &dyn Db, name: &str, size: Option<u64>) -> Type {
        Type::new(Kind::Opaque(Opaque::new(db, name, size)))
    }

    pub fn pointer(self, db: &dyn Db) -> Type {
        Type::new(Kind::Pointer(Inner::new(db, self)))
    }

    /// With references collapsed as C++ does.
    pub(crate) fn reference(self, db: &dyn Db, rvalue: bool) -> Type {
        match self.kind {
            Kind::Reference(inner) => Type::new(Kind::Reference(inner)),
            Kind::RvalueReference(inner) => inner.get(db).reference(db, rvalue),
            _ if rvalue => Type::new(Kind::RvalueReference(Inner::new(db, self))),
            _ => Type::new(Kind::Reference(Inner::new(db, self))),
        }
    }

    pub fn array(self, db: &dyn Db, bound: Option<u64>) -> Type {
        Type { kind: Kind::Array(Inner::new(db, self.unqualified()), bound), cv: self.cv, alias: None }
    }

    pub(crate) fn qualified(self, cv: Cv) -> Type {
        match self.kind {
            Kind::Reference(_) | Kind::RvalueReference(_) | Kind::Function(_) => self,
            _ => Type { cv: self.cv.union(cv), ..self },
        }
    }

    pub fn unqualified(self) -> Type {
        Type { cv: Cv::NONE, ..self }
    }

    pub(crate) fn aliased(self, alias: Alias) -> Type {
        // A typedef that adds `const` would misname the type once that is dropped.
        if self.cv == Cv::NONE { Type { alias: Some(alias), ..self } } else { self }
    }

    pub fn class(self) -> Option<Class> {
        match self.kind {
            Kind::Class(class) => Some(class),
            _ => None,
        }
    }

    pub fn arithmetic(self) -> Option<Numeric> {
        match self.kind {
            Kind::Arithmetic(arithmetic) => Some(arithmetic),
            _ => None,
        }
    }

    pub fn pointee(self, db: &dyn Db) -> Option<Type> {
        match self.kind {
            Kind::Pointer(inner) => Some(inner.get(db)),
            _ => None,
        }
    }

    pub fn referent(self, db: &dyn Db) -> Option<Type> {
        match self.kind {
            Kind::Reference(inner) | Kind::RvalueReference(inner) => Some(inner.get(db)),
            _ => None,
        }
    }

    pub fn without_reference(self, db: &dyn Db) -> Type {
        self.referent(db).unwrap_or(self)
    }

    /// The element type and bound of an array or vector.
    pub fn elements(self, db: &dyn Db) -> Option<(Type, Option<u64>)> {
        match self.kind {
            Kind::Array(inner, bound) => Some((inner.get(db).qualified(self.cv), bound)),
            Kind::Vector(inner, count) => Some((inner.get(db).qualified(self.cv), Some(count))),
            _ => None,
        }
    }

    /// The type without any levels of arrays and vectors.
    pub(crate) fn innermost(self, db: &dyn Db) -> Type {
        self.elements(db).map_or(self, |(element, _)| element.innermost(db))
    }

    /// The type of an expression of this type, once it is used as a value.
    pub(crate) fn decayed(self, db: &dyn Db) -> Type {
        match self.kind {
            Kind::Array(inner, _) => inner.get(db).qualified(self.cv).pointer(db),
            Kind::Function(_) => self.pointer(db),
            _ => self.unqualified(),
        }
    }

    /// Whether a value of the type is passed around as bits, not by its address.
    pub fn is_scalar(self) -> bool {
        matches!(
            self.kind,
            Kind::Nullptr | Kind::Arithmetic(_) | Kind::Enum(_) | Kind::Pointer(_) | Kind::MemberPointer(..)
        )
    }

    pub(crate) fn is_integral(self) -> bool {
        self.arithmetic().is_some_and(|arithmetic| !arithmetic.is_float())
    }

    /// The machine's scalar that holds a value of the type.
    pub fn representation(self, db: &dyn Db) -> Option<Scalar> {
        Some(match self.kind {
            Kind::Arithmetic(arithmetic) => arithmetic.scalar,
            Kind::Enum(entry) => enumeration(db, entry).underlying.scalar,
            Kind::Nullptr | Kind::Pointer(_) | Kind::Reference(_) | Kind::RvalueReference(_) => Scalar::U64,
            Kind::MemberPointer(_, to) if matches!(to.get(db).kind, Kind::Function(_)) => Scalar::U128,
            Kind::MemberPointer(..) => Scalar::I64,
            _ => return None,
        })
    }

    /// Whether it is an enum that may be stored in either order.
    pub fn may_be_big_endian(self) -> bool {
        matches!(self.alias, Some(Alias::EitherOrder(_)))
    }

    /// For a big-endian object: its type, how many bytes to reverse, and where a bit-field is after that.
    pub fn big_endian(self, db: &dyn Db, bits: Option<Bits>) -> Option<(Type, u8, Option<Bits>)> {
        let Kind::BigEndian(inner) = self.kind else { return None };
        let ty = inner.get(db).qualified(self.cv);
        let Some(Bits { shift, width }) = bits else { return Some((ty, ty.representation(db)?.size(), None)) };
        // Such a bit-field's place counts from the highest bit of its first byte.
        let size = (shift + width).div_ceil(8);
        Some((ty, size, Some(Bits { shift: size * 8 - shift - width, width })))
    }

    /// The bytes that an object takes; a reference takes those of a pointer. `None` if the type is incomplete.
    pub fn size(self, db: &dyn Db) -> Option<u64> {
        match self.kind {
            Kind::Class(class) => class.layout(db).map(|layout| layout.size),
            Kind::Array(inner, bound) => inner.get(db).size(db)?.checked_mul(bound?),
            Kind::Vector(inner, count) => inner.get(db).size(db)?.checked_mul(count.checked_next_power_of_two()?),
            Kind::BigEndian(inner) => inner.get(db).size(db),
            Kind::Opaque(opaque) => opaque.size(db),
            _ => self.representation(db).map(|bits| bits.size().into()),
        }
    }

    /// Whether the two are one type to the compiler, whichever unit or typedef they came from.
    pub fn same(self, db: &dyn Db, other: Type) -> bool {
        self.cv == other.cv && self.same_unqualified(db, other)
    }

    pub fn same_unqualified(self, db: &dyn Db, other: Type) -> bool {
        let inner = |a: Inner, b: Inner| a == b || a.get(db).same(db, b.get(db));
        match (self.kind, other.kind) {
            (a, b) if a == b => true,
            (Kind::Arithmetic(a), Kind::Arithmetic(b)) => a.same(b),
            (Kind::Class(a), Kind::Class(b)) => a.same(db, b),
            (Kind::Enum(a), Kind::Enum(b)) => names::identity(db, a) == names::identity(db, b),
            (Kind::Pointer(a), Kind::Pointer(b))
            | (Kind::BigEndian(a), Kind::BigEndian(b))
            | (Kind::Reference(a), Kind::Reference(b))
            | (Kind::RvalueReference(a), Kind::RvalueReference(b)) => inner(a, b),
            (Kind::Array(a, n), Kind::Array(b, m)) => n == m && inner(a, b),
            (Kind::Vector(a, n), Kind::Vector(b, m)) => n == m && inner(a, b),
            (Kind::MemberPointer(x, a), Kind::MemberPointer(y, b)) => x.same(db, y) && inner(a, b),
            (Kind::Function(a), Kind::Function(b)) => {
                (a.variadic(db), a.cv(db)) == (b.variadic(db), b.cv(db))
                    && a.result(db).same(db, b.result(db))
                    && same_parameters(db, a.params(db), b.params(db))
            }
            _ => false,
        }
    }
}

pub(crate) fn same_parameters(db: &dyn Db, a: &[Type], b: &[Type]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same_unqualified(db, *b))
}
