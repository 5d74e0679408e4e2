//! What a statement changes on its way, and what its sub-expressions were if that has or has not happened.

use std::ops::Range;

use offsight_grammar::{BinaryOp, Expr, ExprKind, Lexical, UnaryOp, cpp_tokens};

/// Whether the statement's inner assignments and steps have happened. Only a fault's address can tell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effects {
    Pending,
    Done,
}

/// The operands that C++ evaluates, from left to right. A function's name is none.
pub(super) fn operands(expr: &Expr) -> Vec<&Expr> {
    use ExprKind::*;
    match &expr.kind {
        Paren(a) | Unary(_, a) | Cast(_, _, a) | Designated(_, a) | Member { object: a, .. } => vec![a],
        Binary(_, a, b) | Assign(_, a, b) => vec![a, b],
        Conditional(a, b, c) => vec![a, b, c],
        Subscript(a, rest) => [&**a].into_iter().chain(rest).collect(),
        Call(callee, rest) => {
            let first = match &callee.kind {
                Member { object, .. } => Some(&**object),
                Name(_) => None,
                _ => Some(&**callee),
            };
            first.into_iter().chain(rest).collect()
        }
        Construct { args, .. } | List(args) => args.iter().collect(),
        _ => Vec::new(),
    }
}

/// The expression, and all that is evaluated for it.
pub(super) fn descendants(expr: &Expr) -> Vec<&Expr> {
    [expr].into_iter().chain(operands(expr).into_iter().flat_map(descendants)).collect()
}

/// The object that an assignment or a step writes.
pub(super) fn written(expr: &Expr) -> Option<&Expr> {
    use UnaryOp::*;
    match &expr.kind {
        ExprKind::Assign(_, target, _)
        | ExprKind::Unary(PreIncrement | PreDecrement | PostIncrement | PostDecrement, target) => Some(target),
        _ => None,
    }
}

/// A name whose object may hold its old value or its new one.
#[derive(Clone, PartialEq)]
pub(super) struct Unsettled {
    pub name: String,
    /// Then any object's member of that name may be the same one.
    pub is_member: bool,
}

impl Unsettled {
    fn of(target: &Expr) -> Option<Unsettled> {
        match &target.kind {
            ExprKind::Name(name) => Some(Unsettled { name: name.last().identifier.clone(), is_member: false }),
            ExprKind::Member { member, .. } => {
                Some(Unsettled { name: member.last().identifier.clone(), is_member: true })
            }
            _ => Unsettled::of(operands(target).first()?),
        }
    }

    pub fn is_in(&self, text: &str) -> bool {
        let mut before = ["", ""];
        cpp_tokens(text.as_bytes()).joined().any(|token| {
            let (word, [object, access]) = (&text[token.range], before);
            before = [access, word];
            let is_others = matches!(access, "." | "->") && object != "this";
            token.kind == Lexical::Word && word == self.name && (self.is_member || !is_others)
        })
    }
}

/// Collects what the expression writes. `is_last` says that its own write comes after anything that can fault.
pub(super) fn collect_unsettled(expr: &Expr, is_last: bool, found: &mut Vec<Unsettled>) {
    found.extend(written(expr).filter(|_| !is_last).and_then(Unsettled::of));
    // Both stores of `a = b = *p` follow the load.
    let passes_on = |operand: &Expr| match &expr.kind {
        ExprKind::Paren(_) => true,
        ExprKind::Assign(None, target, _) => target.identifier().is_some() && !std::ptr::eq(operand, &**target),
        _ => false,
    };
    operands(expr).into_iter().for_each(|operand| collect_unsettled(operand, is_last && passes_on(operand), found));
}

/// The expression without its writes, for the same value. `given` is a part to spell as `$given`.
pub(super) fn without_writes(text: &str, expr: &Expr, effects: Effects, given: Option<&Range<usize>>) -> String {
    use UnaryOp::*;
    let spell = |part: &Expr| without_writes(text, part, effects, given);
    match (&expr.kind, effects) {
        _ if given == Some(&expr.span.range()) => "$given".into(),
        (ExprKind::Unary(PostIncrement | PostDecrement, target), Effects::Pending)
        | (ExprKind::Unary(PreIncrement | PreDecrement, target) | ExprKind::Assign(_, target, _), Effects::Done) => {
            format!("({})", spell(target))
        }
        (ExprKind::Unary(PreIncrement | PostDecrement, target), _) => format!("(({}) + 1)", spell(target)),
        (ExprKind::Unary(PreDecrement | PostIncrement, target), _) => format!("(({}) - 1)", spell(target)),
        (ExprKind::Assign(op, target, value), _) => {
            format!(
                "(({}) {} ({}))",
                op.map_or("0".into(), |_| spell(target)),
                op.unwrap_or(BinaryOp::Comma).text(),
                spell(value)
            )
        }
        _ => {
            let (mut spelled, mut done) = (String::new(), expr.span.range().start);
            for operand in operands(expr) {
                spelled += text.get(done..operand.span.range().start).unwrap_or_default();
                spelled += &spell(operand);
                done = operand.span.range().end;
            }
            spelled + text.get(done..expr.span.range().end).unwrap_or_default()
        }
    }
}

#[cfg(test)]
mod tests {
    use offsight_grammar::{NoScope, parse_expression};

    use super::*;

    #[test]
    fn a_step_is_taken_or_taken_back() {
        let text = "a[i++] + f(--n)->x";
        let tree = parse_expression(text, &mut NoScope).unwrap();
        assert_eq!(without_writes(text, &tree, Effects::Pending, None), "a[(i)] + f(((n) - 1))->x");
        assert_eq!(without_writes(text, &tree, Effects::Done, None), "a[((i) - 1)] + f((n))->x");
    }

    #[test]
    fn only_inner_writes_unsettle_a_name() {
        let mut found = Vec::new();
        collect_unsettled(&parse_expression("sum += v[i++] + s.n--", &mut NoScope).unwrap(), true, &mut found);
        let is_unsettled = |text: &str| found.iter().any(|name| name.is_in(text));
        assert_eq!(
            ["sum", "v", "v[i]", "p->i", "this->i", "t.n"].map(is_unsettled),
            [false, false, true, false, true, true]
        );
    }
}
