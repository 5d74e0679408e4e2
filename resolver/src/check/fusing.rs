//! A product in a sum, which the unit's compiler may have left unrounded.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Span};

use super::Checker;
use super::operand::Lets;
use crate::data_model::{self, Fusing};
use crate::plan::{self, Requirement, UnaryStep};
use crate::{Code, Native, Node, Realm, Scalar, Step, scalar};

const UNDECIDED: &str = "the compiler may or may not fuse this multiplication with the addition, which changes the result; \
                         write `fma(a, b, c)` for the one, and keep the product in a `$` variable for the other";
const MAX_PRODUCTS: usize = 256;

/// The floating products of the user's text.
#[derive(Default)]
pub(super) struct Products {
    /// The texts of each one's factors, in order.
    seen: Vec<(Span, [String; 2])>,
    /// One is there twice, so an optimiser computes it once, and fuses it only if all its uses allow that.
    is_repeated: bool,
    /// One was fused as an optimiser would, before that was known.
    is_presumed: bool,
}

impl Products {
    /// Whether the expression must be checked again.
    pub fn were_misjudged(&mut self) -> bool {
        std::mem::take(&mut self.is_presumed) && self.is_repeated
    }
}

/// The factors of a product of this type, which may be negated. An optimiser has dropped a factor of 1 by then.
fn factors(node: &Node, ty: Scalar, simplifies: bool) -> Option<[Node; 2]> {
    let is_unit = |node: &Node| node.constant().is_some_and(|bits| scalar::to_f64(ty, bits).abs() == 1.0);
    let scaled = |product: &Node, by: &Node, span: &Span| {
        factors(product, ty, simplifies).map(|[a, b]| [plan::binary(BinaryOp::Mul, ty, by.clone(), a, *span), b])
    };
    match &**node {
        Step::Binary(BinaryOp::Mul | BinaryOp::Div, own, a, b, span) if *own == ty && simplifies && is_unit(b) => {
            scaled(a, b, span)
        }
        Step::Binary(BinaryOp::Mul, own, a, b, span) if *own == ty => match simplifies && is_unit(a) {
            true => scaled(b, a, span),
            false => Some([a.clone(), b.clone()]),
        },
        Step::Unary(UnaryStep::Negate(_), product, span) if simplifies || matches!(**product, Step::Binary(..)) => {
            factors(product, ty, simplifies).map(|[a, b]| [plan::negate(ty, a, *span), b])
        }
        Step::Then(first, product) => {
            factors(product, ty, simplifies).map(|[a, b]| [Arc::new(Step::Then(first.clone(), a)), b])
        }
        _ => None,
    }
}

/// The operands of the `fma` for a sum or a difference. Of two products, both compilers take the first.
fn operands(op: BinaryOp, ty: Scalar, [left, right]: [&Node; 2], simplifies: bool, span: Span) -> Option<[Node; 3]> {
    let signed = |term: Node| if op == BinaryOp::Sub { plan::negate(ty, term, span) } else { term };
    match factors(left, ty, simplifies) {
        Some([a, b]) => Some([a, b, signed(right.clone())]),
        None => factors(right, ty, simplifies).map(|[a, b]| [signed(a), b, left.clone()]),
    }
}

/// A half's product, which is computed as a `float`, before it was rounded.
fn unrounded(node: &Node) -> &Node {
    let Step::Unary(UnaryStep::Convert { from: Scalar::F16, .. }, half, _) = &**node else { return node };
    let Step::Unary(UnaryStep::Convert { to: Scalar::F16, .. }, wide, _) = &**half else { return node };
    if matches!(**wide, Step::Binary(BinaryOp::Mul, Scalar::F32, ..)) { wide } else { node }
}

fn if_alike(ty: Scalar, fused: Node, plain: Node, span: Span) -> Node {
    let compare = |op, a: &Node, b: &Node| plan::binary(op, ty, a.clone(), b.clone(), span);
    let is_nan = |value| compare(BinaryOp::Ne, value, value);
    let condition = plan::choose(is_nan(&plain), is_nan(&fused), compare(BinaryOp::Eq, &plain, &fused));
    let shown = vec![("fused".into(), ty, fused), ("unfused".into(), ty, plain.clone())];
    let requirement = Requirement { condition, code: Code::Ambiguous, message: UNDECIDED.into(), shown, span };
    Arc::new(Step::Require(requirement.into(), plain))
}

impl Checker<'_> {
    pub(super) fn note_product(&mut self, factors: [Span; 2], span: Span) {
        let text = |span: Span| self.text.get(span.range()).unwrap_or_default().replace([' ', '(', ')', '-'], "");
        let (mut factors, products) = (factors.map(text), &mut self.products);
        factors.sort();
        if self.frame.is_none() && products.seen.len() < MAX_PRODUCTS {
            products.is_repeated |= products.seen.iter().any(|(at, other)| *at != span && *other == factors);
            products.seen.push((span, factors));
        }
    }

    fn fusing(&self) -> Fusing {
        let source = || self.outline().and(self.witness.site).map(|it| (it.unit(self.db), it.position(self.db).offset));
        match data_model::fusing(self.db, self.scope, source) {
            Fusing::ByOptimiser if self.products.is_repeated => Fusing::Unknown,
            fusing => fusing,
        }
    }

    /// The step for a sum or a difference of type `ty`, unless it is computed as it is written. A half's is a `float`.
    pub(super) fn fused(&mut self, op: BinaryOp, ty: Scalar, terms: [&Node; 2], span: Span) -> Option<Node> {
        let is_own = self.frame.is_none() && self.realm() == Realm::Host;
        let format = match ty {
            _ if !is_own || !matches!(op, BinaryOp::Add | BinaryOp::Sub) => return None,
            Scalar::F32 | Scalar::F64 => ty,
            Scalar::F16 if self.realm().machine(self.db).data.has_own_halves => Scalar::F32,
            _ => return None,
        };
        let [left, right] = terms;
        let exact = match format == ty {
            true => terms,
            false if Arc::ptr_eq(unrounded(left), left) => [left, unrounded(right)],
            false => [unrounded(left), right],
        };
        let [written, simplified] = [false, true].map(|simplifies| operands(op, format, exact, simplifies, span));
        written.as_ref().or(simplified.as_ref())?;
        let is_plain = written.as_ref().zip(simplified.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(&a[1], &b[1]));
        let fusing = match self.fusing() {
            Fusing::ByOptimiser if !is_plain => Fusing::Unknown,
            // Only some processors can fuse halves.
            Fusing::AsWritten | Fusing::ByOptimiser if format != ty => Fusing::Unknown,
            fusing => fusing,
        };
        let operands = if fusing == Fusing::Unknown { simplified? } else { written? };
        let fma =
            |operands: [Node; 3]| Arc::new(Step::Native(Native::Math("fma".into(), format), operands.into(), span));
        self.products.is_presumed |= fusing == Fusing::ByOptimiser;
        match fusing {
            Fusing::Never => None,
            Fusing::AsWritten | Fusing::ByOptimiser => Some(fma(operands)),
            Fusing::Unknown => {
                let mut lets = Lets::default();
                let [a, b, c] = operands.map(|operand| self.share(operand, &mut lets));
                let rounded = |wide: Node| plan::convert(format, ty, wide, span);
                let product = rounded(plan::binary(BinaryOp::Mul, format, a.clone(), b.clone(), span));
                let plain =
                    plan::binary(BinaryOp::Add, format, plan::convert(ty, format, product, span), c.clone(), span);
                let [fused, plain] = [fma([a, b, c]), plain].map(|wide| self.share(rounded(wide), &mut lets));
                Some(lets.around(plan::convert(ty, format, if_alike(ty, fused, plain, span), span)))
            }
        }
    }
}
