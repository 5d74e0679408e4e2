//! The `?:` operator.

use offsight_grammar::{Expr, Span};

use super::Checker;
use super::operand::{Category, Operand};
use super::standard::common_type;
use crate::diagnostic::ill_formed;
use crate::{Kind, Outcome, Type, plan};

impl Checker<'_> {
    pub(super) fn conditional(
        &mut self,
        condition: &Expr,
        then: &Expr,
        otherwise: &Expr,
        span: Span,
    ) -> Outcome<Operand> {
        let condition = self.value(condition).and_then(|condition| self.condition(condition))?;
        let (a, b) = (self.value(then)?, self.value(otherwise)?);
        let types = (a.ty, b.ty);
        let Some((a, b)) = self.unify(a, b)? else {
            return ill_formed(
                format!(
                    "the two results, `{}` and `{}`, have no common type",
                    self.spell(types.0),
                    self.spell(types.1)
                ),
                span,
            );
        };
        let known = condition.constant().and_then(|truth| if truth != 0 { a.known() } else { b.known() });
        let result = Operand::new(a.ty, a.category, plan::choose(condition, a.step, b.step), span);
        Ok(result.with(known.map_or(super::operand::Detail::None, super::operand::Detail::Known)))
    }

    /// Whether `from` can be taken as an object of `to`'s type, which may be its base or more qualified.
    fn is_compatible(&self, from: Type, to: Type) -> bool {
        to.cv.contains(from.cv) && (from.same_unqualified(self.db, to) || self.base_distance(from, to).is_some())
    }

    /// Brings both operands to one type and category.
    fn unify(&mut self, a: Operand, b: Operand) -> Outcome<Option<(Operand, Operand)>> {
        let db = self.db;
        if a.items().is_some() || b.items().is_some() || (a.ty.kind == Kind::Void) != (b.ty.kind == Kind::Void) {
            return Ok(None);
        }
        let are_objects =
            a.category == b.category && a.category != Category::Prvalue && a.bits().is_none() && b.bits().is_none();
        let common = [(a.ty, b.ty), (b.ty, a.ty)]
            .into_iter()
            .find(|(from, to)| self.is_compatible(*from, *to))
            .map(|(_, to)| to);
        if let Some(common) =
            common.filter(|common| are_objects || common.class().is_some() || common.kind == Kind::Void)
        {
            let mut as_common = |operand: Operand| -> Outcome<Operand> {
                let operand = match common.class() {
                    Some(class) if !are_objects => self.upcast(operand, class).and_then(|base| self.copy(base))?,
                    Some(class) => self.upcast(operand, class)?,
                    None => operand,
                };
                Ok(Operand { ty: common, ..operand })
            };
            return Ok(Some((as_common(a)?, as_common(b)?)));
        }
        if a.ty.class().is_some() || b.ty.class().is_some() {
            let (a_type, b_type) = (a.ty.decayed(db), b.ty.decayed(db));
            return match (self.implicit(&a, b_type, true).is_some(), self.implicit(&b, a_type, true).is_some()) {
                (true, false) => Ok(Some((self.convert(a, b_type)?, self.convert(b, b_type)?))),
                (false, true) => Ok(Some((self.convert(a, a_type)?, self.convert(b, a_type)?))),
                _ => Ok(None),
            };
        }
        let (a, b) = (self.rvalue(a)?, self.rvalue(b)?);
        let (a, b) = (self.as_result_of_conditional(a), self.as_result_of_conditional(b));
        let common = match a.ty.same_unqualified(db, b.ty) {
            true => Some(a.ty),
            false => self
                .promoted_type(&a)
                .zip(self.promoted_type(&b))
                .map(|(x, y)| common_type(x, y).into())
                .or_else(|| self.composite_pointer(&a, &b)),
        };
        common.map(|common| Ok((self.standard_convert(a, common)?, self.standard_convert(b, common)?))).transpose()
    }
}
