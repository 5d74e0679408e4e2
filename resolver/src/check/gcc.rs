//! Where g++ gives an expression another meaning than the standard does.

use offsight_grammar::{Expr, ExprKind};

use super::Checker;
use super::operand::{Detail, Operand};
use crate::plan::any_step;
use crate::{Cause, Code, Diagnostic, Numeric, Outcome, Scalar, Step, data_model};

/// The first version that is known to promote a bit-field in a template as it does elsewhere.
const PROMOTES_IN_TEMPLATES: u32 = 16;

impl Checker<'_> {
    fn gcc_version(&self) -> Option<u32> {
        data_model::gcc_version(self.db, self.scope.home(self.db)?)
    }

    /// As a result of `?:`, a bit-field keeps its declared type, however narrow it is.
    pub(super) fn as_result_of_conditional(&self, value: Operand) -> Operand {
        if value.bits().is_some() && self.gcc_version().is_some() { value.with(Detail::None) } else { value }
    }

    /// While it reads a template, g++ chooses among functions as if `bits.narrow - 1` had the field's declared type.
    pub(super) fn refuse_promoted_field(&self, written: &Expr, argument: &Operand) -> Outcome<()> {
        let is_wide_field =
            |step: &Step| matches!(step, Step::Load { bits: Some(_), ty: Scalar::U32 | Scalar::I64 | Scalar::U64, .. });
        let is_in_template = || {
            let outline = self.own_outline()?;
            Some(outline.is_templated(outline.scope_at(self.position().offset)))
        };
        if matches!(written.without_parens().kind, ExprKind::Binary(..) | ExprKind::Unary(..))
            && argument.ty.arithmetic() == Some(Numeric::INT)
            && any_step(&argument.step, is_wide_field)
            && self.gcc_version().is_some_and(|major| major < PROMOTES_IN_TEMPLATES)
            && is_in_template() == Some(true)
        {
            let message = "in a template, this g++ may take the argument for an `int`, or for the bit-field's own type";
            let refusal = Diagnostic::new(Code::Ambiguous, message, self.locate(written.span));
            return Err(refusal.help("cast the whole argument, as in `int(…)`").because(Cause::CompilerDefect));
        }
        Ok(())
    }
}
