//! A product in a sum, which the unit's compiler may have left unrounded.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Span};
use offsight_machine::Fusing;

use super::Checker;
use super::operand::Lets;
use crate::plan::{self, Requirement, UnaryStep};
use crate::{Code, Native, Node, Realm, Scalar, Step, data_model};

const UNDECIDED: &str = "the compiler may have fused this multiplication with the addition, which changes the result; \
                         write `__builtin_fma(a, b, c)` for that, or build with `-grecord-command-line`";

/// The factors of a product of this type, which may be negated.
fn factors(node: &Node, ty: Scalar) -> Option<[Node; 2]> {
    match &**node {
        Step::Binary(BinaryOp::Mul, own, a, b, _) if *own == ty => Some([a.clone(), b.clone()]),
        Step::Unary(UnaryStep::Negate(_), product, span) if matches!(**product, Step::Binary(..)) => {
            factors(product, ty).map(|[a, b]| [plan::negate(ty, a, *span), b])
        }
        _ => None,
    }
}

impl Checker<'_> {
    /// The step for a sum or a difference, unless it is computed as it is written.
    pub(super) fn fused(&mut self, op: BinaryOp, ty: Scalar, [left, right]: [&Node; 2], span: Span) -> Option<Node> {
        if !matches!((op, ty), (BinaryOp::Add | BinaryOp::Sub, Scalar::F32 | Scalar::F64)) {
            return None;
        }
        let signed = |term: Node| if op == BinaryOp::Sub { plan::negate(ty, term, span) } else { term };
        // Of two products, both compilers take the first.
        let operands = match factors(left, ty) {
            Some([a, b]) => [a, b, signed(right.clone())],
            None => factors(right, ty).map(|[a, b]| [signed(a), b, left.clone()])?,
        };
        let home = self.scope.home(self.db).filter(|_| self.frame.is_none() && self.realm() == Realm::Host)?;
        let fma = |operands: [Node; 3]| Arc::new(Step::Native(Native::Math("fma".into(), ty), operands.into(), span));
        match data_model::fusing(self.db, home) {
            Fusing::Impossible => None,
            Fusing::Done => Some(fma(operands)),
            Fusing::Possible => {
                let mut lets = Lets::default();
                let [a, b, c] = operands.map(|operand| self.share(operand, &mut lets));
                let binary = |op, x: &Node, y: &Node| plan::binary(op, ty, x.clone(), y.clone(), span);
                let plain = self.share(binary(BinaryOp::Add, &binary(BinaryOp::Mul, &a, &b), &c), &mut lets);
                let fused = self.share(fma([a, b, c]), &mut lets);
                let is_nan = |value| binary(BinaryOp::Ne, value, value);
                let condition = plan::choose(is_nan(&plain), is_nan(&fused), binary(BinaryOp::Eq, &plain, &fused));
                let shown = vec![("fused".into(), ty, fused), ("unfused".into(), ty, plain.clone())];
                let requirement =
                    Requirement { condition, code: Code::Ambiguous, message: UNDECIDED.into(), shown, span };
                Some(lets.around(Arc::new(Step::Require(requirement.into(), plain))))
            }
        }
    }
}
