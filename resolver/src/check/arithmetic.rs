//! The built-in unary and binary operators.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Span, UnaryOp};

use super::Checker;
use super::operand::{Detail, Lets, Operand};
use super::standard::common_type;
use crate::diagnostic::ill_formed;
use crate::{Kind, Node, Outcome, Step, Type, plan};
use crate::{Numeric, Scalar};

impl Checker<'_> {
    /// The format that the type's arithmetic is done in. Half precision is computed as `float`, and the x87 has only its own.
    fn evaluation_format(&self, ty: Numeric) -> Scalar {
        match ty.scalar {
            Scalar::F16 | Scalar::BF16 => Scalar::F32,
            Scalar::F32 | Scalar::F64 if self.has_flag(|flags| flags.computes_on_x87) => Scalar::X87,
            own => own,
        }
    }

    /// The operand in the format that it is computed in.
    fn widened(&mut self, operand: Operand, to: Numeric) -> Outcome<Node> {
        let format = self.evaluation_format(to);
        if let Detail::Unrounded(wide) = &operand.detail
            && format != to.scalar
            && format == self.evaluation_format(operand.ty.arithmetic().unwrap_or(to))
            && (format == Scalar::X87 || self.keeps_excess_precision())
        {
            return Ok(wide.clone());
        }
        let value = self.standard_convert(operand, to.into())?;
        Ok(plan::convert(to.scalar, format, value.step, value.span))
    }

    /// Devices, g++ before 13, and on Arm clang or the half-precision instructions, round a result after each operation.
    fn keeps_excess_precision(&self) -> bool {
        let is_defined = |name| self.outline().is_some_and(|outline| outline.definition(name, u32::MAX).is_some());
        if is_defined("__ARM_FEATURE_FP16_SCALAR_ARITHMETIC") {
            return false;
        }
        let root = self.scope.home(self.db).and_then(|home| home.module.debug_info(self.db)?.root(home.unit));
        let gnu = root.and_then(|root| root.string(gimli::DW_AT_producer)?.strip_prefix("GNU C++"));
        let version = gnu.and_then(|rest| rest.split(' ').nth(1)?.split('.').next()?.parse::<u32>().ok());
        let is_kept = version.map_or(!self.realm().machine(self.db).data.has_own_halves, |major| major >= 13);
        self.realm() == crate::Realm::Host && self.frame.is_none() && is_kept
    }

    fn computed(&self, ty: Numeric, span: Span, compute: impl FnOnce(Scalar) -> Node) -> Operand {
        let format = self.evaluation_format(ty);
        let result = compute(format);
        let rounded = Operand::prvalue(ty.into(), plan::convert(format, ty.scalar, result.clone(), span), span);
        if format == ty.scalar { rounded } else { rounded.with(Detail::Unrounded(result)) }
    }

    pub(super) fn builtin_unary(&mut self, op: UnaryOp, operand: Operand, span: Span) -> Outcome<Operand> {
        if op == UnaryOp::Not {
            let truth = self.condition(operand)?;
            return Ok(Operand::prvalue(
                Type::BOOL,
                plan::binary(BinaryOp::Eq, Scalar::Bool, truth, plan::constant(0), span),
                span,
            ));
        }
        if op == UnaryOp::Complement && operand.is_proxy(self.db) {
            self.doubt("the library gives a class for this `bool`, which may have its own `~`".into(), span);
        }
        let operand = self.as_scalar(operand)?;
        if op == UnaryOp::Deref {
            return self.dereference(operand, span);
        }
        match (op, self.promoted_type(&operand)) {
            (UnaryOp::Plus, Some(ty)) => self.standard_convert(operand, ty.into()),
            (UnaryOp::Plus, None) if operand.ty.decayed(self.db).pointee(self.db).is_some() => self.rvalue(operand),
            (UnaryOp::Minus, Some(ty)) => {
                let value = self.widened(operand, ty)?;
                Ok(self.computed(ty, span, |ty| plan::negate(ty, value, span)))
            }
            (UnaryOp::Complement, Some(ty)) if !ty.is_float() => {
                let value = self.widened(operand, ty)?;
                Ok(Operand::prvalue(
                    ty.into(),
                    plan::binary(BinaryOp::BitXor, ty.scalar, value, plan::constant(ty.scalar.wrap(u128::MAX)), span),
                    span,
                ))
            }
            _ => ill_formed(format!("`{}` does not apply to `{}`", op.text(), self.spell(operand.ty)), span),
        }
    }

    pub(super) fn builtin_binary(
        &mut self,
        op: BinaryOp,
        left: Operand,
        right: Operand,
        span: Span,
    ) -> Outcome<Operand> {
        use BinaryOp::*;
        match op {
            Comma => {
                // An lvalue that is dropped is not read.
                let first = left.step;
                return Ok(Operand { declared: None, ..right.map(|second| Arc::new(Step::Then(first, second))) });
            }
            And | Or => {
                let (left, right) = (self.condition(left)?, self.condition(right)?);
                let step = if op == And {
                    plan::choose(left, right, plan::constant(0))
                } else {
                    plan::choose(left, plan::constant(1), right)
                };
                return Ok(Operand::prvalue(Type::BOOL, step, span));
            }
            DotStar => return self.through_member_pointer(left, right, span),
            ArrowStar => {
                return self
                    .dereference(left, span)
                    .and_then(|object| self.through_member_pointer(object, right, span));
            }
            _ => {}
        }
        let (left, right) = (self.as_scalar(left)?, self.as_scalar(right)?);
        let types = (left.ty, right.ty);
        self.note_pointers(&left, &right);
        let result = match (self.promoted_type(&left), self.promoted_type(&right)) {
            _ if op == Spaceship => self.three_way(left, right, span)?,
            (Some(a), Some(b)) => self.arithmetic(op, (left, a), (right, b), span)?,
            _ if op.is_comparison() => self.compare_others(op, left, right, span)?,
            (a, b) => self.pointer_arithmetic(op, (left, a), (right, b), span)?,
        };
        result.map_or_else(
            || {
                ill_formed(
                    format!(
                        "`{}` does not apply to `{}` and `{}`",
                        op.text(),
                        self.spell(types.0),
                        self.spell(types.1)
                    ),
                    span,
                )
            },
            Ok,
        )
    }

    fn arithmetic(
        &mut self,
        op: BinaryOp,
        (left, a): (Operand, Numeric),
        (right, b): (Operand, Numeric),
        span: Span,
    ) -> Outcome<Option<Operand>> {
        use BinaryOp::*;
        if matches!(op, Rem | BitAnd | BitOr | BitXor | Shl | Shr) && (a.is_float() || b.is_float()) {
            return Ok(None);
        }
        let (ty, right_type) = if matches!(op, Shl | Shr) { (a, b) } else { (common_type(a, b), common_type(a, b)) };
        // The compiler folds constants in their own type.
        let is_constant = left.known().is_some() && right.known().is_some();
        let is_on_x87 = self.evaluation_format(ty) == Scalar::X87;
        if op.is_comparison() && is_on_x87 {
            let (left, right) = (self.widened(left, ty)?, self.widened(right, ty)?);
            return Ok(Some(Operand::prvalue(Type::BOOL, plan::binary(op, Scalar::X87, left, right, span), span)));
        }
        if op.is_comparison() || is_on_x87 && is_constant {
            let (left, right) = (self.standard_convert(left, ty.into())?, self.standard_convert(right, ty.into())?);
            let result = if op.is_comparison() { Type::BOOL } else { ty.into() };
            return Ok(Some(Operand::prvalue(result, plan::binary(op, ty.scalar, left.step, right.step, span), span)));
        }
        let spans = [left.span, right.span];
        let (left, right) = (self.widened(left, ty)?, self.widened(right, right_type)?);
        if op == Mul && ty.is_float() {
            self.note_product([(spans[0], &left), (spans[1], &right)], self.evaluation_format(ty), is_constant, span);
        }
        let fused = (!is_on_x87).then(|| self.fused(op, ty.scalar, [&left, &right], span)).flatten();
        Ok(Some(self.computed(ty, span, |ty| fused.unwrap_or_else(|| plan::binary(op, ty, left, right, span)))))
    }

    fn compare_others(&mut self, op: BinaryOp, left: Operand, right: Operand, span: Span) -> Outcome<Option<Operand>> {
        let is_equality = matches!(op, BinaryOp::Eq | BinaryOp::Ne);
        let (left, right) = (self.rvalue(left)?, self.rvalue(right)?);
        let common = match (left.ty.kind, right.ty.kind) {
            (Kind::Enum(_), Kind::Enum(_)) => left.ty.same_unqualified(self.db, right.ty).then_some(left.ty),
            (Kind::Pointer(_), Kind::Pointer(_)) => self.composite_pointer(&left, &right),
            _ => self.composite_pointer(&left, &right).filter(|_| is_equality),
        };
        let Some(common) = common else { return Ok(None) };
        let (left, right) = (self.standard_convert(left, common)?, self.standard_convert(right, common)?);
        let [left, right] = [left.step, right.step].map(|value| match self.representation(common) {
            // A null pointer to a member function may have any adjustment, which a conversion has added.
            Scalar::U128 if matches!(common.kind, Kind::MemberPointer(..)) => self.with_one_null(common, value, span),
            _ => value,
        });
        Ok(Some(Operand::prvalue(Type::BOOL, plan::binary(op, self.representation(common), left, right, span), span)))
    }

    fn pointer_arithmetic(
        &mut self,
        op: BinaryOp,
        left: (Operand, Option<Numeric>),
        right: (Operand, Option<Numeric>),
        span: Span,
    ) -> Outcome<Option<Operand>> {
        let ((pointer, _), (other, integer)) =
            if op == BinaryOp::Add && left.1.is_some() { (right, left) } else { (left, right) };
        let (pointer, other) = (self.rvalue(pointer)?, self.rvalue(other)?);
        let Some(element) = pointer.ty.pointee(self.db).filter(|_| matches!(op, BinaryOp::Add | BinaryOp::Sub)) else {
            return Ok(None);
        };
        if integer.is_some_and(|ty| !ty.is_float()) {
            let stride = self.size_of(element, span)?;
            let index = if op == BinaryOp::Add { other.step } else { plan::negate(Scalar::I128, other.step, span) };
            return Ok(Some(Operand::prvalue(pointer.ty, plan::element(pointer.step, index, stride), span)));
        }
        if op == BinaryOp::Add || !other.ty.pointee(self.db).is_some_and(|to| to.same_unqualified(self.db, element)) {
            return Ok(None);
        }
        let stride = self.size_of(element, span)?;
        let as_bytes = |pointer: Node| plan::retyped(pointer, plan::Retyping::Cast(Scalar::U64.into()));
        let bytes = plan::binary(BinaryOp::Sub, Scalar::U64, as_bytes(pointer.step), as_bytes(other.step), span);
        let bytes = plan::convert(Scalar::U64, Scalar::I64, bytes, span);
        Ok(Some(Operand::prvalue(
            Type::LONG,
            plan::binary(BinaryOp::Div, Scalar::I64, bytes, plan::constant(stride.into()), span),
            span,
        )))
    }

    /// `<=>`, whose result is one of the standard library's ordering types.
    fn three_way(&mut self, left: Operand, right: Operand, span: Span) -> Outcome<Option<Operand>> {
        let is_bool = |operand: &Operand| operand.ty.arithmetic() == Some(Numeric::BOOL);
        let common = self.promoted_type(&left).zip(self.promoted_type(&right)).map(|(a, b)| common_type(a, b));
        let narrows = common.is_some_and(|common| {
            !common.is_float() && (self.narrows(&left, common.scalar) || self.narrows(&right, common.scalar))
        });
        if is_bool(&left) != is_bool(&right) || narrows {
            return Ok(None);
        }
        let mut lets = Lets::default();
        let (left, right) = (self.rvalue(left)?, self.rvalue(right)?);
        let args = vec![self.share_operand(left, &mut lets), self.share_operand(right, &mut lets)];
        self.builtin_binary(BinaryOp::Lt, args[0].clone(), args[1].clone(), span)?;
        self.call_library_helper("_three_way", args, span).map(|ordering| Some(lets.around_operand(ordering)))
    }
}
