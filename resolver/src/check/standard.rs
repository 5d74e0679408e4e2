//! Promotions and standard conversions.

use std::sync::Arc;

use offsight_grammar::{Arithmetic, BinaryOp, Cv, Span};

use super::Checker;
use super::operand::{Detail, Lets, Operand};
use crate::diagnostic::ill_formed;
use crate::plan::{self, Retyping};
use crate::{
    Base, BaseOffset, Class, Code, Diagnostic, Entry, Kind, Node, Numeric, Outcome, Scalar, Step, Type, enumeration,
};

/// A null pointer to a data member.
const NULL_OFFSET: u128 = u128::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Exact,
    /// An enum to its fixed underlying type, which beats that type's own promotion.
    Underlying,
    Promotion,
    /// With a count of the steps to a base class. `void *` is further than any, and `bool` further still.
    Conversion(u8),
    User,
    Ellipsis,
}

fn integer_rank(ty: Numeric) -> u8 {
    match ty.name {
        Arithmetic::LongLong | Arithmetic::UnsignedLongLong => 9,
        _ => ty.size(),
    }
}

fn unsigned(ty: Numeric) -> Numeric {
    Numeric::usual(match ty.name {
        Arithmetic::Long => Arithmetic::UnsignedLong,
        Arithmetic::LongLong => Arithmetic::UnsignedLongLong,
        Arithmetic::Int128 => Arithmetic::UnsignedInt128,
        _ => Arithmetic::UnsignedInt,
    })
}

/// The usual arithmetic conversions, for promoted types.
pub(super) fn common_type(a: Numeric, b: Numeric) -> Numeric {
    match (a.is_float(), b.is_float()) {
        // The floating types and their formats are declared from narrow to wide.
        (true, true) => std::cmp::max_by_key(a, b, |ty| (ty.name as u8, ty.scalar as u8)),
        (true, false) => a,
        (false, true) => b,
        _ if a.is_signed() == b.is_signed() => std::cmp::max_by_key(a, b, |ty| integer_rank(*ty)),
        _ => {
            let (signed, other) = if a.is_signed() { (a, b) } else { (b, a) };
            match () {
                () if integer_rank(other) >= integer_rank(signed) => other,
                () if signed.size() > other.size() => signed,
                () => unsigned(signed),
            }
        }
    }
}

fn promote(ty: Numeric) -> Numeric {
    match ty.name {
        Arithmetic::Char32 | Arithmetic::WideChar if ty.scalar == Scalar::U32 => Numeric::UNSIGNED,
        Arithmetic::WideChar => Numeric::INT,
        Arithmetic::StoredHalf => Numeric::FLOAT,
        _ if !ty.is_float() && ty.size() < 4 => Numeric::INT,
        _ => ty,
    }
}

impl Checker<'_> {
    /// What an arithmetic or unscoped enum operand is promoted to.
    pub(super) fn promoted_type(&mut self, operand: &Operand) -> Option<Numeric> {
        match (operand.ty.kind, operand.bits()) {
            (Kind::Arithmetic(ty), Some(bits)) if bits.width < 32 || bits.width == 32 && ty.is_signed() => {
                Some(Numeric::INT)
            }
            (Kind::Arithmetic(_), Some(bits)) if bits.width == 32 => Some(Numeric::UNSIGNED),
            (Kind::Arithmetic(ty), _) => Some(promote(ty)),
            (Kind::Enum(entry), _) => self.promoted_enum(entry),
            _ => None,
        }
    }

    fn promoted_enum(&mut self, entry: Entry) -> Option<Numeric> {
        let described = enumeration(self.db, entry);
        if described.is_scoped {
            return None;
        }
        let largest = described.enumerators.iter().map(|(_, value)| *value).max().unwrap_or(0);
        // Left to itself, the compiler picks these underlying types, but promotes by the range of the values.
        let by_range = match described.underlying {
            Numeric::UNSIGNED if largest <= i32::MAX as u128 => Numeric::INT,
            Numeric::UNSIGNED_LONG if largest > u32::MAX.into() && largest <= i64::MAX as u128 => Numeric::LONG,
            fixed => return Some(promote(fixed)),
        };
        Some(if self.has_fixed_type(entry, Span::default()) { described.underlying } else { by_range })
    }

    /// Whether a pointer to `from` converts to a pointer to `to` by adding qualifiers alone.
    pub(super) fn adds_only_qualifiers(&self, mut from: Type, mut to: Type) -> bool {
        let mut outer_are_const = true;
        loop {
            if !to.cv.contains(from.cv) || from.cv != to.cv && !outer_are_const {
                return false;
            }
            outer_are_const &= to.cv.is_const;
            match from.pointee(self.db).zip(to.pointee(self.db)) {
                Some(inner) => (from, to) = inner,
                None => return from.same_unqualified(self.db, to),
            }
        }
    }

    /// How many steps `base` is from `derived`; 0 if they are the same.
    pub(super) fn base_distance(&self, derived: Type, base: Type) -> Option<u8> {
        let paths = derived.class()?.paths_to(self.db, base.class()?);
        paths.first().map(|path| path.len().min(200) as u8)
    }

    /// The rank of the standard conversion to a type that is not a reference, if there is one.
    pub(super) fn standard_rank(&mut self, from: &Operand, to: Type) -> Option<Rank> {
        let db = self.db;
        let source = from.ty.decayed(db);
        if source.same_unqualified(db, to) {
            return from.items().is_none().then_some(Rank::Exact);
        }
        match (source.kind, to.kind) {
            (Kind::Arithmetic(Numeric::FLOAT), Kind::Arithmetic(Numeric::DOUBLE)) => Some(Rank::Promotion),
            (Kind::Arithmetic(_) | Kind::Enum(_), Kind::Arithmetic(target)) => {
                let promoted = self.promoted_type(from)?;
                let is_underlying = matches!(source.kind, Kind::Enum(entry) if enumeration(db, entry).underlying.same(target))
                    && target.size() < 4;
                Some(if is_underlying {
                    Rank::Underlying
                } else if promoted == target {
                    Rank::Promotion
                } else {
                    Rank::Conversion(0)
                })
            }
            (Kind::Pointer(_) | Kind::MemberPointer(..), Kind::Arithmetic(Numeric::BOOL)) => {
                Some(Rank::Conversion(u8::MAX))
            }
            (_, Kind::Pointer(_) | Kind::MemberPointer(..) | Kind::Nullptr) if from.is_null_constant() => {
                Some(Rank::Conversion(0))
            }
            (Kind::Pointer(a), Kind::Pointer(b)) => {
                let (a, b) = (a.get(db), b.get(db));
                match b.kind {
                    _ if self.adds_only_qualifiers(a, b) => Some(Rank::Exact),
                    _ if !b.cv.contains(a.cv) => None,
                    Kind::Void => (!matches!(a.kind, Kind::Function(_))).then_some(Rank::Conversion(u8::MAX - 1)),
                    _ => self.base_distance(a, b).map(Rank::Conversion),
                }
            }
            (Kind::MemberPointer(base, a), Kind::MemberPointer(derived, b))
                if self.adds_only_qualifiers(a.get(db), b.get(db)) =>
            {
                self.base_distance(derived.into(), base.into())
                    .map(|steps| if steps == 0 { Rank::Exact } else { Rank::Conversion(steps) })
            }
            (Kind::Class(_), Kind::Class(_)) => self.base_distance(source, to).map(Rank::Conversion),
            _ => None,
        }
    }

    /// Carries out a standard conversion, or a cast between arithmetic and enum types.
    pub(super) fn standard_convert(&mut self, from: Operand, to: Type) -> Outcome<Operand> {
        let (db, span, is_null) = (self.db, from.span, from.is_null_constant());
        if let Some(class) = to.class() {
            return self.upcast(from, class);
        }
        // The x87 goes to another floating type from what its register holds, which was never rounded.
        if let (Detail::Unrounded(wide), Some(source), Some(target)) =
            (&from.detail, from.ty.arithmetic(), to.arithmetic())
            && source.size() > 2
            && target.is_float()
        {
            return Ok(Operand::prvalue(to, plan::convert(Scalar::X87, target.scalar, wide.clone(), span), span));
        }
        let from = self.rvalue(from)?;
        let step = match (from.ty.kind, to.kind) {
            (Kind::MemberPointer(..), Kind::Arithmetic(_)) => self.is_member(from.ty, from.step, span),
            (_, Kind::MemberPointer(..)) if is_null => plan::constant(self.null_member(to)),
            (Kind::MemberPointer(base, _), Kind::MemberPointer(derived, _)) => {
                let offset = self.fixed_offset(derived, base, span)?;
                self.move_member(to, from.step, offset.into(), span)
            }
            (Kind::Pointer(a), Kind::Pointer(b)) => match a.get(db).class().zip(b.get(db).class()) {
                Some((derived, base)) if !derived.same(db, base) => {
                    let path = self.unique_path(derived, base, span)?;
                    self.unless_null(from.step, |checker, pointer| {
                        plan::retyped(checker.follow(pointer, &path, span), Retyping::Cast(to))
                    })
                }
                _ if b.get(db).kind == Kind::Void => plan::retyped(from.step, Retyping::Cast(to)),
                _ => from.step,
            },
            _ => plan::convert(self.representation(from.ty), self.representation(to), from.step, span),
        };
        Ok(Operand::prvalue(to, step, span))
    }

    pub(super) fn null_member(&self, ty: Type) -> u128 {
        if self.representation(ty) == Scalar::I64 { NULL_OFFSET } else { 0 }
    }

    pub(super) fn marks_virtual_in_adjustment(&self) -> bool {
        self.realm().machine(self.db).data.marks_virtual_in_adjustment
    }

    /// Whether a pointer to a member is not null. One to a function is null when its first word is, and it is not virtual.
    pub(super) fn is_member(&self, ty: Type, value: Node, span: Span) -> Node {
        if self.representation(ty) == Scalar::U128 && self.marks_virtual_in_adjustment() {
            let telling = plan::binary(BinaryOp::BitAnd, Scalar::U128, value, plan::constant((1 << 65) - 1), span);
            return plan::binary(BinaryOp::Ne, Scalar::U128, telling, plan::constant(0), span);
        }
        let word = plan::convert(self.representation(ty), Scalar::I64, value, span);
        plan::binary(BinaryOp::Ne, Scalar::I64, word, plan::constant(self.null_member(ty)), span)
    }

    /// A pointer to a member function, with all bits clear if it is null.
    pub(super) fn with_one_null(&mut self, ty: Type, value: Node, span: Span) -> Node {
        let mut lets = Lets::default();
        let value = self.share(value, &mut lets);
        lets.around(plan::choose(self.is_member(ty, value.clone(), span), value, plan::constant(0)))
    }

    /// Adds to the offset in a pointer to a member, unless it is null.
    pub(super) fn move_member(&mut self, ty: Type, value: Node, by: i128, span: Span) -> Node {
        let mut lets = Lets::default();
        let (value, bits) = (self.share(value, &mut lets), self.representation(ty));
        let shift = if bits == Scalar::I64 { 0 } else { 64 + u32::from(self.marks_virtual_in_adjustment()) };
        let by = plan::constant((by as u128) << shift);
        let moved = plan::binary(BinaryOp::Add, bits, value.clone(), by, span);
        lets.around(plan::choose(self.is_member(ty, value.clone(), span), moved, value))
    }

    pub(super) fn unless_null(&mut self, pointer: Node, adjust: impl FnOnce(&mut Self, Node) -> Node) -> Node {
        let mut lets = Lets::default();
        let pointer = self.share(pointer, &mut lets);
        let adjusted = adjust(self, pointer.clone());
        lets.around(plan::choose(pointer, adjusted, plan::constant(0)))
    }

    pub(super) fn unique_path(&self, derived: Class, base: Class, span: Span) -> Outcome<Vec<Base>> {
        let names = || (self.spell(base.into()), self.spell(derived.into()));
        match derived.paths_to(self.db, base)[..] {
            [path] => Ok(path.to_vec()),
            [] if derived.layout(self.db).is_none() => Err(self.incomplete(derived.into(), span)),
            [] => ill_formed(format!("`{}` is not a base of `{}`", names().0, names().1), span),
            _ => Err(Diagnostic::new(
                Code::Ambiguous,
                format!("`{}` is a base of `{}` more than once", names().0, names().1),
                span,
            )),
        }
    }

    /// The offset of a base that is not virtual, nor inside a virtual one.
    pub(super) fn fixed_offset(&self, derived: Class, base: Class, span: Span) -> Outcome<u64> {
        self.unique_path(derived, base, span)?.iter().try_fold(0u64, |sum, step| match step.offset {
            BaseOffset::Fixed(offset) => Ok(sum.wrapping_add(offset)),
            BaseOffset::Virtual(_) => ill_formed(
                format!("`{}` is a virtual base, so this needs `dynamic_cast`", self.spell(step.class.into())),
                span,
            ),
        })
    }

    /// The address of a base subobject.
    pub(super) fn follow(&mut self, mut object: Node, path: &[Base], span: Span) -> Node {
        for base in path {
            object = match base.offset {
                BaseOffset::Fixed(offset) => plan::member(object, offset, None),
                BaseOffset::Virtual(slot) => {
                    let mut lets = Lets::default();
                    let object = self.share(object, &mut lets);
                    let entry = plan::member(plan::load_word(object.clone(), span), slot.wrapping_neg(), None);
                    lets.around(Arc::new(Step::Element {
                        base: object,
                        index: plan::load_word(entry, span),
                        stride: 1,
                    }))
                }
            };
        }
        object
    }

    pub(super) fn upcast(&mut self, object: Operand, base: Class) -> Outcome<Operand> {
        let Some(derived) = object.ty.class().filter(|derived| !derived.same(self.db, base)) else { return Ok(object) };
        let path = self.unique_path(derived, base, object.span)?;
        let step = self.follow(object.step, &path, object.span);
        Ok(Operand {
            ty: Type::from(base).qualified(object.ty.cv),
            step,
            detail: Detail::None,
            declared: None,
            ..object
        })
    }

    /// The type that two pointer operands are both converted to.
    pub(super) fn composite_pointer(&self, a: &Operand, b: &Operand) -> Option<Type> {
        let is_pointer = |ty: Type| matches!(ty.kind, Kind::Pointer(_) | Kind::MemberPointer(..) | Kind::Nullptr);
        match (a.ty.kind, b.ty.kind) {
            _ if b.is_null_constant() && is_pointer(a.ty) => Some(a.ty),
            _ if a.is_null_constant() && is_pointer(b.ty) => Some(b.ty),
            (Kind::Pointer(x), Kind::Pointer(y)) => {
                let (x, y) = (x.get(self.db), y.get(self.db));
                let related = match (x.kind, y.kind) {
                    _ if x.same_unqualified(self.db, y) => x,
                    (Kind::Function(_), _) | (_, Kind::Function(_)) => return None,
                    (Kind::Void, _) | (_, Kind::Void) => Type::VOID,
                    _ if self.base_distance(x, y).is_some() => y,
                    _ if self.base_distance(y, x).is_some() => x,
                    _ => self.merge_qualifiers(x, y)?.qualified(Cv::CONST),
                };
                Some(related.qualified(x.cv.union(y.cv)).pointer(self.db))
            }
            (Kind::MemberPointer(x, p), Kind::MemberPointer(y, q))
                if p.get(self.db).same_unqualified(self.db, q.get(self.db)) =>
            {
                let to = if p.get(self.db).cv.contains(q.get(self.db).cv) { p } else { q };
                let class = [(x, y), (y, x)]
                    .into_iter()
                    .find(|(derived, base)| self.base_distance((*derived).into(), (*base).into()).is_some())?
                    .0;
                Some(Type::new(Kind::MemberPointer(class, to)))
            }
            _ => None,
        }
    }

    /// For types that differ only in qualifiers at some level, the type that has those of both.
    pub(super) fn merge_qualifiers(&self, a: Type, b: Type) -> Option<Type> {
        let merged = match a.pointee(self.db).zip(b.pointee(self.db)) {
            _ if a.same_unqualified(self.db, b) => a,
            Some((x, y)) => {
                let inner = self.merge_qualifiers(x, y)?;
                if x.same_unqualified(self.db, y) { inner } else { inner.qualified(Cv::CONST) }.pointer(self.db)
            }
            None => return None,
        };
        Some(merged.qualified(a.cv.union(b.cv)))
    }
}
