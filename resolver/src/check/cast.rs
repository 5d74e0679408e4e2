//! Explicit conversions.

use std::sync::Arc;

use offsight_grammar::{AddressSpace, BinaryOp, CastKind, Cv, Span};
use offsight_machine::LaneState;

use super::Checker;
use super::operand::{Category, Lets, Operand};
use crate::diagnostic::ill_formed;
use crate::plan::{self, Retyping};
use crate::{Class, Code, Diagnostic, Kind, Node, Numeric, Outcome, Scalar, Step, Type};

const ALL_QUALIFIERS: Cv = Cv { is_const: true, is_volatile: true };

impl Checker<'_> {
    pub(super) fn cast(&mut self, kind: CastKind, from: Operand, to: Type, span: Span) -> Outcome<Operand> {
        let source = from.ty;
        let result = match kind {
            CastKind::Space(space) => return self.space_cast(space, from, to, span),
            _ if matches!(source.kind, Kind::Opaque(_))
                && source.size(self.db).is_none()
                && to.referent(self.db).is_none() =>
            {
                // A symbol without debug info is read as the type that it is cast to.
                Some(self.rvalue(Operand::lvalue(
                    to,
                    plan::retyped(from.step, Retyping::Cast(to.pointer(self.db))),
                    span,
                ))?)
            }
            CastKind::Static => self.static_cast(from, to, span)?,
            CastKind::Const => self.const_cast(from, to, span)?,
            CastKind::Reinterpret if self.drops_qualifiers(source, to) => None,
            CastKind::Reinterpret => self.reinterpret_cast(from, to, span)?,
            CastKind::Dynamic => self.dynamic_cast(from, to, span)?,
            CastKind::CStyle => self.c_cast(from, to, span)?,
        };
        let refuse = || {
            ill_formed(
                format!("{} cannot turn `{}` into `{}`", kind.keyword(), self.spell(source), self.spell(to)),
                span,
            )
        };
        result.map_or_else(refuse, |result| Ok(Operand { span, declared: None, ..result }))
    }

    /// Gives a generic pointer to what is at an address in one of a GPU's spaces.
    fn space_cast(&mut self, space: AddressSpace, from: Operand, to: Type, span: Span) -> Outcome<Operand> {
        let Some(gpu) = self.realm().gpu(self.db) else {
            return ill_formed(
                format!("`{}` is a GPU's address space, and this is not a GPU's code", space.text()),
                span,
            );
        };
        if !matches!(to.kind, Kind::Pointer(_)) {
            return ill_formed(format!("a cast with `{}` must be to a pointer type", space.text()), span);
        }
        let pointer = self.cast(CastKind::CStyle, from, to, span)?;
        let add = |op, a, b| plan::binary(op, Scalar::U64, a, b, span);
        // As on the GPU, a generic pointer's low bits are its offset in a window.
        let offset = || add(BinaryOp::BitAnd, pointer.step.clone(), plan::constant((gpu.window_size - 1).into()));
        let (base, offset) = match space {
            AddressSpace::Shared => (LaneState::SharedWindow, offset()),
            AddressSpace::Local => (LaneState::LocalWindow, offset()),
            AddressSpace::Parameter => (LaneState::ParameterBank, pointer.step.clone()),
            _ => return Ok(pointer),
        };
        Ok(Operand::prvalue(to, add(BinaryOp::Add, Arc::new(Step::Register(base.number(), span)), offset), span))
    }

    fn c_cast(&mut self, from: Operand, to: Type, span: Span) -> Outcome<Option<Operand>> {
        let db = self.db;
        if let Some(result) = self.const_cast(from.clone(), to, span)? {
            return Ok(Some(result));
        }
        if let Some(result) = self.static_cast(from.clone(), to, span)? {
            return Ok(Some(result));
        }
        // A `static_cast` to a more qualified type, and then a `const_cast`.
        let lenient = match to.kind {
            Kind::Pointer(inner) => Some(inner.get(db).qualified(ALL_QUALIFIERS).pointer(db)),
            Kind::Reference(inner) | Kind::RvalueReference(inner) => {
                Some(inner.get(db).qualified(ALL_QUALIFIERS).reference(db, matches!(to.kind, Kind::RvalueReference(_))))
            }
            _ => None,
        };
        if let Some(result) =
            lenient.map(|lenient| self.static_cast(from.clone(), lenient, span)).transpose()?.flatten()
        {
            return Ok(Some(self.result(to, result.step, span)));
        }
        self.reinterpret_cast(from, to, span)
    }

    fn drops_qualifiers(&self, from: Type, to: Type) -> bool {
        let first = to
            .referent(self.db)
            .map(|to| (from, to))
            .or_else(|| from.decayed(self.db).pointee(self.db).zip(to.pointee(self.db)));
        std::iter::successors(first, |(from, to)| from.pointee(self.db).zip(to.pointee(self.db)))
            .any(|(from, to)| !to.cv.contains(from.cv))
    }

    fn const_cast(&mut self, from: Operand, to: Type, span: Span) -> Outcome<Option<Operand>> {
        if let Some(referent) = to.referent(self.db) {
            let binds = from.is_lvalue()
                || matches!(to.kind, Kind::RvalueReference(_))
                    && (from.category == Category::Xvalue || from.ty.class().is_some());
            let is_similar = binds && from.bits().is_none() && self.merge_qualifiers(from.ty, referent).is_some();
            return Ok(is_similar.then(|| self.result(to, from.step, span)));
        }
        let is_pointer = to.pointee(self.db).is_some_and(|to| !matches!(to.kind, Kind::Function(_)))
            || matches!(to.kind, Kind::MemberPointer(..));
        if !is_pointer || self.merge_qualifiers(from.ty.decayed(self.db), to).is_none() {
            return Ok(None);
        }
        Ok(Some(Operand::prvalue(to, self.rvalue(from)?.step, span)))
    }

    fn downcast(&self, object: Node, base: Class, derived: Type, span: Span) -> Outcome<Node> {
        let offset = derived.class().map(|derived| self.fixed_offset(derived, base, span)).transpose()?.unwrap_or(0);
        Ok(plan::retyped(plan::member(object, offset.wrapping_neg(), None), Retyping::Cast(derived.pointer(self.db))))
    }

    /// The class of `from`, if `to` derives from it and keeps its qualifiers.
    fn as_base_of(&self, from: Type, to: Type) -> Option<Class> {
        from.class().filter(|_| to.cv.contains(from.cv) && self.base_distance(to, from).is_some_and(|steps| steps > 0))
    }

    fn static_cast(&mut self, from: Operand, to: Type, span: Span) -> Outcome<Option<Operand>> {
        let db = self.db;
        if to.kind == Kind::Void {
            return Ok(Some(Operand::prvalue(to, from.step, span)));
        }
        if let Some(referent) = to.referent(db) {
            let is_move = matches!(to.kind, Kind::RvalueReference(_));
            if let Some(base) = self.as_base_of(from.ty, referent).filter(|_| is_move || from.is_lvalue()) {
                return Ok(Some(self.result(to, self.downcast(from.step, base, referent, span)?, span)));
            }
            let from = if is_move && from.is_lvalue() && from.bits().is_none() {
                Operand { category: Category::Xvalue, ..from }
            } else {
                from
            };
            let Some(conversion) = self.implicit(&from, to, true) else { return Ok(None) };
            let bound = self.apply(from, conversion).and_then(|bound| self.materialise(bound))?;
            return Ok(Some(self.result(to, bound.step, span)));
        }
        if to.class().is_some() {
            return self.construct(to, vec![from], false, span).map(Some);
        }
        if from.ty.class().is_some() {
            return self.by_conversion_function(&from, to, true);
        }
        let is_number = |ty: Type| matches!(ty.kind, Kind::Arithmetic(_) | Kind::Enum(_));
        let is_null_test = from.ty.kind == Kind::Nullptr && to.arithmetic() == Some(Numeric::BOOL);
        if self.standard_rank(&from, to).is_some() || is_number(from.ty) && is_number(to) || is_null_test {
            return self.standard_convert(from, to).map(Some);
        }
        let from = self.rvalue(from)?;
        let step = match (from.ty.kind, to.kind) {
            (Kind::Pointer(a), Kind::Pointer(b)) => match (a.get(db), b.get(db)) {
                (a, b) if a.kind == Kind::Void && b.cv.contains(a.cv) && !matches!(b.kind, Kind::Function(_)) => {
                    plan::retyped(from.step, Retyping::Cast(to))
                }
                (a, b) => {
                    let Some(base) = self.as_base_of(a, b) else { return Ok(None) };
                    let mut lets = Lets::default();
                    let pointer = self.share(from.step, &mut lets);
                    lets.around(plan::choose(
                        pointer.clone(),
                        self.downcast(pointer, base, b, span)?,
                        plan::constant(0),
                    ))
                }
            },
            (Kind::MemberPointer(derived, a), Kind::MemberPointer(base, b))
                if self.adds_only_qualifiers(a.get(db), b.get(db)) =>
            {
                let offset = self.fixed_offset(derived, base, span)?;
                self.move_member(to, from.step, -i128::from(offset), span)
            }
            _ => return Ok(None),
        };
        Ok(Some(Operand::prvalue(to, step, span)))
    }

    fn reinterpret_cast(&mut self, from: Operand, to: Type, span: Span) -> Outcome<Option<Operand>> {
        if let Some(referent) = to.referent(self.db) {
            let is_object = from.bits().is_none()
                && (from.is_lvalue()
                    || from.category == Category::Xvalue && matches!(to.kind, Kind::RvalueReference(_)));
            return Ok(is_object
                .then(|| self.result(to, plan::retyped(from.step, Retyping::Cast(referent.pointer(self.db))), span)));
        }
        let from = self.rvalue(from)?;
        let is_integer = |ty: Type| ty.is_integral() || matches!(ty.kind, Kind::Enum(_));
        let step = match (from.ty.kind, to.kind) {
            (Kind::Pointer(_) | Kind::Nullptr, Kind::Arithmetic(integer))
                if !integer.is_float() && integer.size() >= 8 =>
            {
                let is_exposed = self.frame.is_none() && from.step.constant().is_none();
                let address = if is_exposed { Arc::new(Step::InProgram(from.step, span)) } else { from.step };
                plan::convert(
                    Scalar::U64,
                    integer.scalar,
                    plan::retyped(address, Retyping::Cast(Scalar::U64.into())),
                    span,
                )
            }
            (Kind::Pointer(_), Kind::Pointer(_)) => plan::retyped(from.step, Retyping::Cast(to)),
            (_, Kind::Pointer(_)) if is_integer(from.ty) => plan::retyped(
                plan::convert(self.representation(from.ty), Scalar::U64, from.step, span),
                Retyping::Cast(to),
            ),
            (Kind::MemberPointer(..), Kind::MemberPointer(..))
                if self.representation(from.ty) == self.representation(to) =>
            {
                from.step
            }
            _ if is_integer(to) && from.ty.same_unqualified(self.db, to) => from.step,
            _ => return Ok(None),
        };
        Ok(Some(Operand::prvalue(to, step, span)))
    }

    fn dynamic_cast(&mut self, from: Operand, to: Type, span: Span) -> Outcome<Option<Operand>> {
        let db = self.db;
        let is_reference = to.referent(db).is_some();
        let from = if is_reference { from } else { self.rvalue(from)? };
        let types = if is_reference {
            to.referent(db).map(|to| (from.ty, to))
        } else {
            from.ty.pointee(db).zip(to.pointee(db))
        };
        let Some((source, target)) = types.filter(|(source, target)| target.cv.contains(source.cv)) else {
            return Ok(None);
        };
        let Some(class) = source.class().filter(|_| target.class().is_some() || target.kind == Kind::Void) else {
            return Ok(None);
        };
        if self.base_distance(source, target).is_some() {
            return self.static_cast(from, to, span);
        }
        if !class.is_polymorphic(db) {
            self.size_of(source, span)?;
            return ill_formed(
                format!("`{}` has no virtual function, so `dynamic_cast` does not apply", self.spell(source)),
                span,
            );
        }
        let search = |object| Arc::new(Step::DynamicCast { object, from: class, to: target.class(), span });
        if !is_reference {
            return Ok(Some(Operand::prvalue(to, self.unless_null(from.step, |_, pointer| search(pointer)), span)));
        }
        let mut lets = Lets::default();
        let found = self.share(search(from.step), &mut lets);
        let failure = Diagnostic::new(
            Code::Undefined,
            format!("the object is no `{}`, so this throws `std::bad_cast`", self.spell(target)),
            span,
        );
        Ok(Some(self.result(to, lets.around(plan::choose(found.clone(), found, plan::refuse(failure))), span)))
    }
}
