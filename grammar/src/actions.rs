//! What the grammar's actions call to build the tree, within its limits.

use crate::{BinaryOp, Cv, Expr, ExprKind, MAX_DEPTH, MAX_NESTING, Name, Span, SyntaxError, TypeId};

pub(crate) fn node(kind: ExprKind, start: usize, end: usize) -> Result<Box<Expr>, SyntaxError> {
    let expr = Expr::new(kind, Span::new(start, end));
    if expr.depth() > MAX_DEPTH {
        return Err(SyntaxError::too_deep(MAX_DEPTH as usize, expr.span));
    }
    Ok(Box::new(expr))
}

pub(crate) fn binary(op: BinaryOp, left: Box<Expr>, right: Box<Expr>) -> Result<Box<Expr>, SyntaxError> {
    let (start, end) = (left.span.range().start, right.span.range().end);
    node(ExprKind::Binary(op, left, right), start, end)
}

/// Gives `right` to the pending operators that bind at least as tightly as `precedence`, which are the last ones.
pub(crate) fn fold(
    pending: &mut Vec<(Box<Expr>, BinaryOp)>,
    mut right: Box<Expr>,
    precedence: u8,
) -> Result<Box<Expr>, SyntaxError> {
    while let Some((left, op)) = pending.pop_if(|(_, op)| op.precedence() >= precedence) {
        right = binary(op, left, right)?;
    }
    Ok(right)
}

/// `(left op ...)` or `(left op ... op right)`.
pub(crate) fn fold_expression(
    mut before: Vec<(Box<Expr>, BinaryOp)>,
    after: Option<(BinaryOp, Box<Expr>)>,
) -> Result<ExprKind, SyntaxError> {
    let (left, op) = before.pop().expect("the grammar has an operand before each operator");
    if !before.is_empty()
        || matches!(left.kind, ExprKind::Binary(..) | ExprKind::Conditional(..) | ExprKind::Assign(..))
    {
        return Err(SyntaxError::new("this operand of a fold needs parentheses", left.span));
    }
    match after {
        Some((other, right)) if other != op => Err(SyntaxError::new("a fold has one operator", right.span)),
        after => Ok(ExprKind::Fold(Some(left), op, after.map(|(_, right)| right))),
    }
}

pub(crate) enum Declarator {
    Pointer(Cv),
    Reference,
    RvalueReference,
    MemberPointer(Name, Cv),
    Array(Option<Box<Expr>>),
    #[allow(clippy::vec_box)]
    Function(Vec<Box<TypeId>>, bool, Cv),
}

/// Applies declarators, given outermost first, to a type.
pub(crate) fn declare(base: TypeId, declarators: Vec<Declarator>, span: Span) -> Result<Box<TypeId>, SyntaxError> {
    if base.depth() as usize + declarators.len() > MAX_NESTING * 2 {
        return Err(SyntaxError::too_deep(MAX_NESTING, span));
    }
    Ok(declarators.into_iter().rfold(Box::new(base), |inner, declarator| {
        Box::new(match declarator {
            Declarator::Pointer(cv) => TypeId::Pointer(inner).qualified(cv),
            Declarator::Reference => TypeId::Reference(inner),
            Declarator::RvalueReference => TypeId::RvalueReference(inner),
            Declarator::MemberPointer(class, cv) => TypeId::MemberPointer(class, inner).qualified(cv),
            Declarator::Array(bound) => TypeId::Array(inner, bound),
            Declarator::Function(params, variadic, cv) => {
                let params = params.into_iter().map(|param| *param).filter(|param| *param != TypeId::Void).collect();
                TypeId::Function { result: inner, params, variadic, cv }
            }
        })
    }))
}
