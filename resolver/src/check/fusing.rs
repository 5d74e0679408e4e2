//! A product in a sum, which the unit's compiler may have left unrounded.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Span};

use super::Checker;
use crate::data_model::{self, Fusing};
use crate::plan::{self, UnaryStep};
use crate::rounding::Candidates;
use crate::{Native, Node, Outcome, Plan, Query, Realm, Scalar, Step, scalar};

const MAX_PRODUCTS: usize = 256;

/// What is known of an expression's floating products.
#[derive(Default)]
pub(super) struct Products {
    /// The texts of each one's factors, in order.
    seen: Vec<(Span, [String; 2])>,
    /// One is there twice, so an optimiser computes it once, and fuses it only if all its uses allow that.
    is_repeated: bool,
    /// One was fused as an optimiser would, before that was known.
    is_presumed: bool,
    /// The compiler may or may not fuse one.
    pub is_undecided: bool,
    /// Such a one is fused in this pass over the expression.
    fuses_undecided: bool,
    /// The steps that fill slots, through which a parameter leads to its argument.
    shared: Vec<Option<Node>>,
    /// Where the text names a variable that is a constant only to the optimiser.
    propagated: Vec<Span>,
    folded: Vec<Folded>,
}

/// A product of constants that is no constant expression, so that the compiler may have fused it before it knew them.
struct Folded {
    value: u128,
    product: Node,
    /// Otherwise it may be one after all.
    is_certain: bool,
}

impl Products {
    /// Whether the expression must be checked again.
    pub fn were_misjudged(&mut self) -> bool {
        self.shared.clear();
        std::mem::take(&mut self.is_presumed) && self.is_repeated
    }

    pub fn note_shared(&mut self, slot: u32, step: &Node) {
        self.shared.resize(self.shared.len().max(slot as usize + 1), None);
        self.shared[slot as usize] = Some(step.clone());
    }

    pub fn note_propagated(&mut self, variable: Span) {
        self.propagated.extend((self.propagated.len() < MAX_PRODUCTS).then_some(variable));
    }

    fn folded_to(&self, term: &Node) -> Option<&Folded> {
        self.folded.iter().rfind(|own| Some(own.value) == term.constant())
    }
}

/// Whether a sum around this step could be fused with it.
pub(super) fn is_product(step: &Node) -> bool {
    [Scalar::F32, Scalar::F64].into_iter().any(|ty| factors(step, ty, true).is_some())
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

impl Checker<'_> {
    /// For a floating product, with the steps for its factors in the format that it is computed in.
    pub(super) fn note_product(&mut self, factors: [(Span, &Node); 2], ty: Scalar, is_constant: bool, span: Span) {
        let [(left, a), (right, b)] = factors;
        if let Some(value) = plan::binary(BinaryOp::Mul, ty, a.clone(), b.clone(), span).constant() {
            let product = Arc::new(Step::Binary(BinaryOp::Mul, ty, a.clone(), b.clone(), span));
            return self.note_folded(value, product, ty, is_constant, span);
        }
        let text = |span: Span| self.text.get(span.range()).unwrap_or_default().replace([' ', '(', ')', '-'], "");
        let (mut factors, products) = ([left, right].map(text), &mut self.products);
        factors.sort();
        if self.frame.is_none() && products.seen.len() < MAX_PRODUCTS {
            products.is_repeated |= products.seen.iter().any(|(at, other)| *at != span && *other == factors);
            products.seen.push((span, factors));
        }
    }

    fn note_folded(&mut self, value: u128, product: Node, ty: Scalar, is_constant: bool, span: Span) {
        let (is_in_body, products) = (self.witness.context.is_some() || self.frame.is_some(), &mut self.products);
        let has_variable = products.propagated.iter().any(|at| span.start <= at.start && at.end <= span.end);
        let is_certain = !is_constant || has_variable && !is_in_body;
        if (is_certain || is_in_body) && products.folded.len() < MAX_PRODUCTS {
            let negated = Arc::new(Step::Unary(UnaryStep::Negate(ty), product.clone(), span));
            let opposite = scalar::negate(ty, value).ok().map(|value| Folded { value, product: negated, is_certain });
            products.folded.extend(opposite.into_iter().chain([Folded { value, product, is_certain }]));
        }
    }

    fn fusing(&self, [a, b, c]: &[Node; 3]) -> Fusing {
        let source = || self.outline().and(self.witness.site).map(|it| (it.unit(self.db), it.position(self.db).offset));
        let of_slot = |slot: u32| self.products.shared.get(slot as usize)?.as_ref();
        let known = |step| data_model::known(self.db, self.scope, step, &of_slot);
        match data_model::fusing(self.db, self.scope, &source, || [known(a).max(known(b)), known(c)]) {
            Fusing::ByOptimiser if self.products.is_repeated => Fusing::Unknown,
            // A model is not written as the library is.
            Fusing::AsWritten | Fusing::ByOptimiser if self.frame.is_some() => Fusing::Unknown,
            fusing => fusing,
        }
    }

    /// SYCL lets each of its functions be a little off.
    fn is_in_sycl_model(&self) -> bool {
        self.frame.as_ref().is_some_and(|frame| frame.namespace.path(self.db).first().is_some_and(|top| top == "sycl"))
    }

    /// The step for a sum or a difference of type `ty`, unless it is computed as it is written. A half's is a `float`.
    pub(super) fn fused(&mut self, op: BinaryOp, ty: Scalar, terms: [&Node; 2], span: Span) -> Option<Node> {
        let format = match ty {
            _ if !matches!(op, BinaryOp::Add | BinaryOp::Sub) => return None,
            Scalar::F32 | Scalar::F64 => ty,
            Scalar::F16 if self.realm().machine(self.db).data.has_own_halves => Scalar::F32,
            _ => return None,
        };
        let folded = terms.map(|term| self.products.folded_to(term));
        let may_be_constant = folded.iter().flatten().any(|own| !own.is_certain);
        let terms = [0, 1].map(|at| folded[at].map_or(terms[at], |own| &own.product));
        let [left, right] = terms;
        let exact = match format == ty {
            true => terms,
            false if Arc::ptr_eq(unrounded(left), left) => [left, unrounded(right)],
            false => [unrounded(left), right],
        };
        let [written, simplified] = [false, true].map(|simplifies| operands(op, format, exact, simplifies, span));
        let either = written.as_ref().or(simplified.as_ref()).filter(|_| !self.is_in_sycl_model())?;
        let is_plain = written.as_ref().zip(simplified.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(&a[1], &b[1]));
        let fusing = match self.fusing(either) {
            Fusing::ByOptimiser if !is_plain => Fusing::Unknown,
            // Only some processors can fuse halves.
            Fusing::AsWritten | Fusing::ByOptimiser if format != ty || may_be_constant => Fusing::Unknown,
            fusing => fusing,
        };
        self.products.is_presumed |= fusing == Fusing::ByOptimiser;
        self.products.is_undecided |= fusing == Fusing::Unknown;
        let operands = match fusing {
            Fusing::AsWritten | Fusing::ByOptimiser => written,
            Fusing::Unknown if self.products.fuses_undecided => simplified,
            Fusing::Unknown | Fusing::Never => None,
        };
        Some(Arc::new(Step::Native(Native::Math("fma".into(), format), operands?.into(), span)))
    }

    /// Whether the stop is in a kernel that runs on the host's processor.
    pub(super) fn is_in_cpu_kernel(&self) -> bool {
        self.realm() != Realm::Host && !self.is_on_gpu()
    }

    /// Where a sum of the `plain` plan is undecided, checks the text again with that fused, and has the two agree.
    pub(super) fn either_way(&mut self, plain: Plan) -> Outcome<Plan> {
        if !self.products.is_undecided || plain.query == Query::Type {
            return Ok(plain);
        }
        self.products.fuses_undecided = true;
        let fused = self.query()?;
        let (slots, span) = (plain.slots.max(fused.slots), Span::new(0, self.text.len()));
        let is_in_kernel = self.is_in_cpu_kernel();
        let both = Candidates { ty: plain.ty, fused: fused.root, plain: plain.root, is_in_kernel, span };
        Ok(Plan { root: both.agreed(self.db, slots), slots: slots + Candidates::SLOTS, ..plain })
    }
}
