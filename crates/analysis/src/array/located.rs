//! From the plan that loads a number to the plan of its address.

use offsight_eval::Value;
use offsight_resolver::{Kind, Node, Requirement, Scalar, Span, Step, Type, UnaryStep};
use offsight_sweep::Question;
use offsight_workspace::Context;

use super::axes::Axes;
use crate::scan::elements::derived;

/// Models can nest without end.
const MAX_DEPTH: u32 = 256;

/// The address that a step loads its result from, with all of the step's checks, and the type that is stored there.
///
/// That type is another only for a class of 16 bits that is shown as a `float`.
fn address_of(node: &Node, ty: Scalar, depth: u32) -> Option<(Node, Scalar)> {
    let inside = |node: &Node| address_of(node, ty, depth.checked_sub(1)?);
    let around = |node: &Node, wrap: &dyn Fn(Node) -> Step| inside(node).map(|(inner, ty)| (wrap(inner).into(), ty));
    match &**node {
        Step::Load { address, ty: stored, bits: None, .. } if *stored == ty => Some((address.clone(), ty)),
        Step::Unary(UnaryStep::Convert { from: Scalar::F16, to: Scalar::F32 }, half, _) if ty == Scalar::F32 => {
            address_of(half, Scalar::F16, depth.checked_sub(1)?)
        }
        Step::Modelled(_, inner) | Step::Retyped(inner, _) | Step::Remarked { body: inner, .. } => inside(inner),
        Step::Let { slot, value, body } => around(body, &|body| Step::Let { slot: *slot, value: value.clone(), body }),
        Step::Then(first, second) => around(second, &|second| Step::Then(first.clone(), second)),
        Step::Require(requirement, body) => around(body, &|body| {
            let Requirement { condition, message, shown, .. } = &**requirement;
            let (condition, message, shown) = (condition.clone(), message.clone(), shown.clone());
            Step::Require(Box::new(Requirement { condition, message, shown, ..**requirement }), body)
        }),
        Step::If(condition, then, otherwise) => {
            let ((then, stored), (otherwise, also)) = (inside(then)?, inside(otherwise)?);
            (stored == also).then(|| (Step::If(condition.clone(), then, otherwise).into(), stored))
        }
        _ => None,
    }
}

fn yielding(question: &Question, ty: Type, root: Node) -> Question {
    Question { plan: derived(&question.plan, ty, root).into(), ..question.clone() }
}

/// The question for the address of a number, and the type that is stored there.
pub fn addresses(question: &Question, ty: Scalar) -> Option<(Question, Scalar)> {
    let (root, stored) = address_of(&question.plan.root, ty, MAX_DEPTH)?;
    Some((yielding(question, Type::SIZE, root), stored))
}

/// As [`addresses`], unless each number is put in a temporary first.
pub fn in_memory(
    context: &Context<'_>,
    whole: &Value,
    question: &Question,
    axes: &Axes,
    ty: Scalar,
) -> Option<(Question, Scalar)> {
    let (mut question, stored) = addresses(question, ty)?;
    let is_temporary = |first: Value| {
        let address = first.bits() as u64;
        first.scratch().object_at(address).is_some() && whole.scratch().object_at(address).is_none()
    };
    let first = question.at(&context.evaluator(), axes.counts().iter().map(|_| 0));
    (!first.is_ok_and(is_temporary)).then_some((question, stored))
}

/// The question for an object, which yields its address as a number.
pub fn retyped(question: Question) -> Question {
    yielding(&question, Type::SIZE, question.plan.root.clone())
}

/// The question for a number, which refuses a pointer to a temporary.
pub fn checked(question: Question) -> Question {
    let (ty, root) = (question.plan.ty, question.plan.root.clone());
    match ty.kind {
        Kind::Pointer(_) => yielding(&question, ty, Step::InProgram(root, Span::default()).into()),
        _ => question,
    }
}
