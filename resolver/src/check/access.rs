//! Reaching objects: members, subscripts, `*`, `&` and `@`.

use std::sync::Arc;

use offsight_grammar::{Cv, Expr, ExprKind, Name, Span, UnaryOp};

use super::entity::Entity;
use super::find::{Found, LookupKind};
use super::operand::{Category, Detail, Lets, Operand};
use super::{Checker, Term};
use crate::Numeric;
use crate::diagnostic::ill_formed;
use crate::plan::{self, Retyping};
use crate::types::Inner;
use crate::{Class, Code, Diagnostic, Field, Kind, Node, Outcome, Step, Type, function};

/// `operator->` may return a class with an `operator->` of its own, without end.
const MAX_ARROWS: usize = 32;

impl Checker<'_> {
    pub(super) fn field_at(&self, object: Node, cv: Cv, category: Category, field: &Field, span: Span) -> Operand {
        let address = plan::member(object, field.offset, field.name.as_deref());
        let category = if category == Category::Lvalue { category } else { Category::Xvalue };
        let operand = self.object_at(field.ty.qualified(cv), address, category, span);
        Operand { declared: Some(field.ty), ..operand.with(field.bits.map_or(Detail::None, Detail::Bits)) }
    }

    /// The object as the class that declares the found member.
    pub(super) fn holder(&mut self, object: Operand, found: &Found) -> Outcome<Operand> {
        let Some((naming, path)) = &found.member_of else { return Ok(object) };
        let object = self.upcast(object, *naming)?;
        let Some(base) = path.last() else { return Ok(object) };
        let (ty, span) = (Type::from(base.class).qualified(object.ty.cv), object.span);
        Ok(Operand::new(ty, object.category, self.follow(object.step, path, span), span))
    }

    pub(super) fn field_of(&mut self, object: Operand, found: &Found, span: Span) -> Outcome<Operand> {
        let whole = object.ty.class();
        let holder = self.holder(object, found)?;
        let Some(field) = &found.field else { return self.modelled_field(&found.modelled[0], holder, span) };
        let mut address = holder.step;
        if let Some(class) = holder.ty.class() {
            if class.layout(self.db).is_some_and(|layout| layout.definition.is_none()) && address.constant().is_none() {
                address = Arc::new(Step::InScratch(address, class, span));
            } else if whole != Some(class) && self.is_hidden(whole, class, field) {
                // A debugger that is given the member's name alone would find another.
                address = plan::retyped(address, Retyping::Cast(holder.ty.pointer(self.db)));
            }
        }
        let cv = if found.is_mutable { holder.ty.cv.without(Cv::CONST) } else { holder.ty.cv };
        Ok(self.field_at(address, cv, holder.category, field, span))
    }

    fn is_hidden(&self, whole: Option<Class>, holder: Class, field: &Field) -> bool {
        let has_namesake = |class: Class| {
            crate::class::described_layout(self.db, class)
                .iter()
                .flat_map(|layout| &layout.fields)
                .any(|other| other.name == field.name)
        };
        whole.is_some_and(|whole| {
            whole.subobjects(self.db).iter().any(|(class, _)| *class != holder && has_namesake(*class))
        })
    }

    /// A lambda's capture, or a member of an anonymous union variable.
    pub(super) fn captured(&mut self, found: Found, span: Span) -> Outcome<Operand> {
        let (Some(variable), Some(field)) = (found.inside, &found.field) else {
            return ill_formed("this member needs an object", span);
        };
        let mut object = self.variable(variable, span);
        if let Some(closure) = object.ty.pointee(self.db) {
            object = Operand::lvalue(closure, self.rvalue(object)?.step, span);
        }
        Ok(self.field_at(object.step, object.ty.cv, Category::Lvalue, field, span))
    }

    /// `*this`, if there is one and it is or derives from `class`.
    pub(super) fn implicit_object(&mut self, class: Class, span: Span) -> Option<Operand> {
        let object = match &self.frame {
            Some(frame) => frame.this.clone()?,
            None => self.this(span).and_then(|this| self.dereference(this, span)).ok()?,
        };
        self.base_distance(object.ty, class.into()).map(|_| Operand { span, ..object })
    }

    pub(super) fn implicit_field(&mut self, found: Found, name: &Name, span: Span) -> Outcome<Operand> {
        if found.inside.is_some() {
            return self.captured(found, span);
        }
        match found.member_of.as_ref().and_then(|(class, _)| self.implicit_object(*class, span)) {
            Some(object) => self.field_of(object, &found, span),
            None => ill_formed(format!("`{name}` is a non-static member, and there is no object for it here"), span),
        }
    }

    /// The object that `pointer->` reaches.
    pub(super) fn arrow_target(&mut self, mut pointer: Operand, span: Span) -> Outcome<Operand> {
        let at = pointer.span;
        for _ in 0..MAX_ARROWS {
            if pointer.ty.class().is_some() {
                pointer = self.member_operator("operator->", pointer, Vec::new(), span)?;
            }
        }
        self.dereference(pointer, at)
    }

    /// The class object before `.` or `->`, and what the member's name finds in it.
    pub(super) fn member(
        &mut self,
        object: &Expr,
        arrow: bool,
        member: &Name,
        is_called: bool,
        span: Span,
    ) -> Outcome<(Operand, Entity)> {
        let mut object = self.value(object)?;
        if arrow {
            object = self.arrow_target(object, span)?;
        }
        let Some(class) = object.ty.class() else {
            let error = Diagnostic::new(
                Code::IllFormed,
                format!("`{}` is not a class, so it has no member `{member}`", self.spell(object.ty)),
                span,
            );
            return Err(if object.ty.pointee(self.db).is_some_and(|to| to.class().is_some()) {
                error.help("it is a pointer: write `->`")
            } else {
                error
            });
        };
        let found = self.find_name(member, LookupKind::Anything, Some(object.ty))?;
        if found.is_empty() && !member.is_qualified() {
            return match is_called {
                true => Ok((object, Entity::Functions(found))),
                false => Err(self.no_member(class.into(), member.last(), false)),
            };
        }
        Ok((object, self.interpret(found, member, LookupKind::Anything)?))
    }

    pub(super) fn member_operand(
        &mut self,
        object: Operand,
        entity: Entity,
        member: &Name,
        span: Span,
    ) -> Outcome<Operand> {
        match entity {
            Entity::Field(found) => self.field_of(object, &found, span),
            Entity::Term(Term::Value(value)) => Ok(value),
            Entity::Functions(_) => {
                ill_formed(format!("`{member}` is a member function; call it, as in `{member}()`"), span)
            }
            _ => ill_formed(format!("`{member}` is a type, not a value"), span),
        }
    }

    pub(super) fn member_value(&mut self, object: &Expr, arrow: bool, member: &Name, span: Span) -> Outcome<Operand> {
        let (object, entity) = self.member(object, arrow, member, false, span)?;
        self.member_operand(object, entity, member, span)
    }

    pub(super) fn dereference(&mut self, pointer: Operand, span: Span) -> Outcome<Operand> {
        let is_array = matches!(pointer.ty.kind, Kind::Array(..));
        let pointer = self.rvalue(pointer)?;
        match pointer.ty.pointee(self.db) {
            Some(to) if to.kind == Kind::Void => {
                ill_formed(format!("`{}` points to no type of object; cast it first", self.spell(pointer.ty)), span)
            }
            // `&((T *)0)->member` is a habit worth keeping, and a read of such an address still fails.
            Some(to) if is_array || pointer.step.constant().is_some() => Ok(Operand::lvalue(to, pointer.step, span)),
            Some(to) => Ok(Operand::lvalue(to, Arc::new(Step::NonNull(pointer.step, span)), span)),
            None => ill_formed(format!("`{}` is not a pointer", self.spell(pointer.ty)), span),
        }
    }

    /// With `for_address`, the subscript may be one past the end.
    pub(super) fn subscript(&mut self, object: &Expr, index: &[Expr], for_address: bool, span: Span) -> Outcome<Term> {
        if let Some(element) = self.pack_element(object, index)? {
            return Ok(element);
        }
        let object = match (self.term(object)?, index) {
            (Term::Type(element), [bound]) => return Ok(Term::Type(element.array(self.db, Some(self.count(bound)?)))),
            (Term::Type(ty), _) => return ill_formed(format!("`{}` is a type", self.spell(ty)), span),
            (Term::Value(object), _) => object,
        };
        let mut index = self.arguments(index)?;
        if object.ty.class().is_some() {
            return self.member_operator("operator[]", object, index, span).map(Term::Value);
        }
        match index.pop().filter(|_| index.is_empty()) {
            Some(index) => self.builtin_subscript(object, index, for_address, span).map(Term::Value),
            None => ill_formed("a built-in subscript takes one index", span),
        }
    }

    pub(super) fn builtin_subscript(
        &mut self,
        a: Operand,
        b: Operand,
        for_address: bool,
        span: Span,
    ) -> Outcome<Operand> {
        let db = self.db;
        let is_sequence = |ty: Type| matches!(ty.kind, Kind::Pointer(_) | Kind::Array(..) | Kind::Vector(..));
        let (sequence, index) = if is_sequence(b.ty) { (b, a) } else { (a, b) };
        if !is_sequence(sequence.ty) {
            return ill_formed(
                format!("`{}` is neither an array nor a pointer, so it has no subscript", self.spell(sequence.ty)),
                span,
            );
        }
        let index = self.as_scalar(index)?;
        if self.promoted_type(&index).is_none_or(Numeric::is_float) {
            return ill_formed(
                format!("a subscript must be an integer, and this is `{}`", self.spell(index.ty)),
                index.span,
            );
        }
        let mut position = self.rvalue(index)?.step;
        let (element, category, base) = match sequence.ty.elements(db) {
            Some((element, bound)) => {
                let fixed = bound.filter(|bound| *bound > 0).map(|bound| plan::constant(bound.into()));
                if let Some(bound) = fixed.or(sequence.length()) {
                    position =
                        self.bounded(position, plan::element(bound, plan::constant(for_address.into()), 1), span);
                }
                (
                    element,
                    if sequence.is_lvalue() { Category::Lvalue } else { Category::Xvalue },
                    plan::retyped(sequence.step, Retyping::Decay),
                )
            }
            None if for_address => {
                let pointer = self.rvalue(sequence)?;
                (pointer.ty.pointee(db).unwrap_or(Type::VOID), Category::Lvalue, pointer.step)
            }
            None => self.dereference(sequence, span).map(|first| (first.ty, Category::Lvalue, first.step))?,
        };
        Ok(Operand::new(element, category, plan::element(base, position, self.size_of(element, span)?), span))
    }

    pub(super) fn bounded(&self, index: Node, bound: Node, span: Span) -> Node {
        match index.constant().zip(bound.constant()) {
            Some((known, bound)) if known < bound => index,
            _ => Arc::new(Step::Bounds { index, bound, span }),
        }
    }

    pub(super) fn address_of(&mut self, operand: &Expr, span: Span) -> Outcome<Operand> {
        if let ExprKind::Name(name) = &operand.kind
            && name.is_qualified()
            && let Some(pointer) = self.member_pointer(name, span)?
        {
            return Ok(pointer);
        }
        let object = match &operand.without_parens().kind {
            ExprKind::Subscript(object, index) => self.subscript(object, index, true, self.locate(operand.span))?,
            _ => self.term(operand)?,
        };
        let Term::Value(object) = object else { return ill_formed("a type has no address", span) };
        if self.frame.is_some() {
            let object = self.materialise(object)?;
            return Ok(Operand::prvalue(object.ty.pointer(self.db), object.step, span));
        }
        if let Some(overloaded) = self.overloaded_unary(UnaryOp::AddressOf, &object, span)? {
            return Ok(overloaded);
        }
        match object.bits() {
            _ if !object.is_lvalue() => {
                ill_formed("only an lvalue has an address, and this is a temporary value", span)
            }
            Some(_) => ill_formed("a bit-field has no address", span),
            None if object.step.constant().is_some() => {
                Ok(Operand::prvalue(object.ty.pointer(self.db), object.step, span))
            }
            None => {
                Ok(Operand::prvalue(object.ty.pointer(self.db), Arc::new(Step::InProgram(object.step, span)), span))
            }
        }
    }

    /// `&Class::member`, if the name is a non-static member.
    fn member_pointer(&mut self, name: &Name, span: Span) -> Outcome<Option<Operand>> {
        let db = self.db;
        let pointer = |class, to| Type::new(Kind::MemberPointer(class, Inner::new(db, to)));
        match self.entity(name, LookupKind::Anything)? {
            Entity::Field(Found { field: Some(field), member_of: Some((naming, path)), .. }) => {
                if field.bits.is_some() || field.ty.referent(db).is_some() {
                    return ill_formed("there is no pointer to a bit-field or to a reference member", span);
                }
                let class = path.last().map_or(naming, |base| base.class);
                Ok(Some(Operand::constant(pointer(class, field.ty), field.offset.into(), span)))
            }
            Entity::Functions(found) => {
                let entry = self.only_function(&found, name, span)?;
                let method = function::function(db, entry);
                let Some(class) = function::owner(db, entry).filter(|_| method.object.is_some()) else {
                    return Ok(None);
                };
                let step = match method.vtable_index {
                    Some(index) if self.marks_virtual_in_adjustment() => {
                        plan::constant((u128::from(index) * 8) | 1 << 64)
                    }
                    Some(index) => plan::constant(u128::from(index) * 8 + 1),
                    None => self.function_value(entry, span)?.step,
                };
                Ok(Some(Operand::prvalue(pointer(class, method.ty(db)), step, span)))
            }
            _ => Ok(None),
        }
    }

    /// `object.*pointer`.
    pub(super) fn through_member_pointer(&mut self, object: Operand, pointer: Operand, span: Span) -> Outcome<Operand> {
        let (Kind::MemberPointer(class, to), Some(_)) = (pointer.ty.kind, object.ty.class()) else {
            return ill_formed("this needs a class object on the left, and a pointer to a member on the right", span);
        };
        let (object, to, mut lets) = (self.upcast(object, class)?, to.get(self.db), Lets::default());
        let pointer = self.rvalue(pointer)?;
        if let Kind::Function(signature) = to.kind {
            if !signature.cv(self.db).contains(object.ty.cv) {
                return ill_formed("the object is `const`, and the member function is not", span);
            }
            let uncalled =
                Diagnostic::new(Code::IllFormed, "a member function that is bound to an object must be called", span);
            let bound = Detail::Bound { object: object.step, member: pointer.step };
            return Ok(Operand::prvalue(to, plan::refuse(uncalled), span).with(bound));
        }
        let offset = self.share(pointer.step, &mut lets);
        let null = Diagnostic::new(Code::NullDereference, "the pointer to a member is null", span);
        let index = plan::choose(self.is_member(pointer.ty, offset.clone(), span), offset, plan::refuse(null));
        let (ty, category) =
            (to.qualified(object.ty.cv), if object.is_lvalue() { Category::Lvalue } else { Category::Xvalue });
        let bytes = plan::retyped(object.step, Retyping::Cast(Type::from(Numeric::CHAR).pointer(self.db)));
        let address = plan::retyped(plan::element(bytes, lets.around(index), 1), Retyping::Cast(ty.pointer(self.db)));
        Ok(Operand::new(ty, category, address, span))
    }

    /// `first@count`: the array that starts at `first`.
    pub(super) fn repeat(&mut self, first: &Expr, count: &Expr, span: Span) -> Outcome<Operand> {
        let first = self.value(first)?;
        if !first.is_lvalue() || first.bits().is_some() {
            return ill_formed("`@` needs an object in memory on its left, as in `*pointer@4`", first.span);
        }
        self.size_of(first.ty, span)?;
        let count = self.run_time_count(count)?;
        let ty = first.ty.array(self.db, Some(count));
        let address = Arc::new(Step::InProgram(first.step, span));
        Ok(Operand::lvalue(ty, plan::retyped(address, Retyping::Cast(ty.pointer(self.db))), span))
    }

    /// An array's length is part of its type, so a plan cannot leave it open.
    /// The caller evaluates one that is not constant, and asks again.
    fn run_time_count(&mut self, count: &Expr) -> Outcome<u64> {
        let value = self.value(count)?;
        if value.known().is_some() || !value.ty.is_integral() || self.frame.is_some() {
            return self.count(count);
        }
        Err(Diagnostic::new(Code::NeedsLength, "the length after `@` must be evaluated first", count.span))
    }
}
