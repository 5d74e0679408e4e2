//! A result that is computed both with and without fusing, where nothing shows which the compiler would do.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Span};

use crate::plan::{self, Requirement, Store, Stored};
use crate::{Code, Db, Kind, Native, Node, Scalar, Step, Type, scalar};

const UNDECIDED: &str = "the compiler may or may not fuse a multiplication with an addition here, which changes the result; \
                         write `std::fma(a, b, c)` for the one, and keep the product in a `$` variable for the other";

/// One expression, computed in both ways. Each step yields what a plan's root does.
pub(crate) struct Candidates {
    pub ty: Type,
    pub fused: Node,
    pub plain: Node,
    /// The compiler gives either, by what follows the statement, and SYCL allows for a few units in the last place.
    pub is_in_kernel: bool,
    pub span: Span,
}

impl Candidates {
    /// How many slots [`Candidates::agreed`] takes.
    pub const SLOTS: u32 = 2;

    fn are_scalars_alike(&self, ty: Scalar, fused: &Node, plain: &Node) -> Node {
        let apply = |op, a: &Node, b: &Node| plan::binary(op, ty, a.clone(), b.clone(), self.span);
        let is_nan = |value| apply(BinaryOp::Ne, value, value);
        let is_equal = plan::choose(is_nan(plain), is_nan(fused), apply(BinaryOp::Eq, plain, fused));
        let epsilon = match ty {
            Scalar::F32 if self.is_in_kernel => f64::from(f32::EPSILON),
            Scalar::F64 if self.is_in_kernel => f64::EPSILON,
            _ => return is_equal,
        };
        let bound = plan::constant(scalar::convert(Scalar::F64, ty, (2.0 * epsilon).to_bits().into()).unwrap_or(0));
        let error = apply(BinaryOp::Div, &apply(BinaryOp::Sub, fused, plain), plain);
        let size = Arc::new(Step::Native(Native::Math("fabs".into(), ty), vec![error], self.span));
        plan::choose(is_equal, plan::constant(1), apply(BinaryOp::Le, &size, &bound))
    }

    /// Yields the plain result, if fusing does not change it.
    pub fn agreed(self, db: &dyn Db, first_slot: u32) -> Node {
        let [fused, plain] = [first_slot, first_slot + 1].map(|slot| Arc::new(Step::Slot(slot)));
        let (mut first, mut shown, span) = (self.fused.clone(), Vec::new(), self.span);
        let condition = match (self.ty.representation(db).filter(|_| self.ty.is_scalar()), self.ty.size(db)) {
            (Some(ty), _) => {
                shown = vec![("fused".into(), ty, fused.clone()), ("unfused".into(), ty, plain.clone())];
                self.are_scalars_alike(ty, &fused, &plain)
            }
            (None, Some(size)) if self.ty.kind != Kind::Void => {
                // A second call has the first one's stack.
                let stores = vec![Store { offset: 0, what: Stored::Copy(size), value: first }];
                first = Arc::new(Step::Object { size, stores });
                let operands = vec![fused, plain.clone(), plan::constant(size.into())];
                let order = Arc::new(Step::Native(Native::Compare(Scalar::U8), operands, span));
                plan::binary(BinaryOp::Eq, Scalar::I32, order, plan::constant(0), span)
            }
            (None, _) => self.are_scalars_alike(Scalar::U64, &fused, &plain),
        };
        let requirement = Requirement { condition, code: Code::Ambiguous, message: UNDECIDED.into(), shown, span };
        let body = Arc::new(Step::Require(requirement.into(), plain));
        let body = Arc::new(Step::Let { slot: first_slot + 1, value: self.plain, body });
        Arc::new(Step::Let { slot: first_slot, value: first, body })
    }
}
