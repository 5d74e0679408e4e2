//! Evaluates an expression's parts, in the order and under the guards that C++ gives them.

use std::ops::Range;
use std::sync::Arc;

use offsight_compile::{Basis, Purpose, Reach};
use offsight_eval::{Probe, Value};
use offsight_grammar::{BinaryOp, Expr, ExprKind, UnaryOp};
use offsight_resolver::{Code, Diagnostic, Input, Kind, Plan, Query, Type, Via};
use offsight_workspace::Context;

use super::effects::{Effects, Unsettled, operands, without_writes, written};
use super::parse::Parsed;

/// Each part is resolved by itself, so a generated statement must not go on for long.
const MAX_PARTS: usize = 200;

/// What the enclosing expression does with a part.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Read,
    /// It is assigned.
    Write,
    /// It is read and written.
    Update,
    /// Only its address counts, as before a `.` or after a `&`.
    Place,
}

pub(super) struct Part<'a> {
    pub expr: &'a Expr,
    pub usage: Use,
    /// No guard that is unknown stands before it.
    pub is_reached: bool,
    /// It mentions something that the statement changes, so its value is a supposition.
    pub is_unsettled: bool,
    pub plan: Option<Arc<Plan>>,
    /// What a run without checks gives. There is none if that needs a call.
    pub probe: Option<Probe>,
    /// Why it has no value by the rules of C++, such as an index that is out of range.
    pub refusal: Option<Box<Diagnostic>>,
    /// One of its own loads fails.
    pub fails: bool,
    /// A load fails in one of its operands.
    pub is_cut_off: bool,
}

impl Part<'_> {
    pub fn ty(&self) -> Option<Type> {
        self.plan.as_ref().map(|plan| plan.ty)
    }

    pub fn value(&self) -> Option<&Value> {
        self.probe.as_ref()?.value.as_ref()
    }

    /// An integer, a pointer, or an object's address.
    pub fn word(&self) -> Option<u64> {
        self.probe.as_ref()?.word
    }
}

pub(super) struct Walk<'a> {
    pub context: &'a Context<'a>,
    pub parsed: &'a Parsed,
    pub effects: Effects,
    pub unsettled: &'a [Unsettled],
    /// The byte of the expression that the line table gives for the stop.
    pub anchor: Option<usize>,
    /// Operands come before what uses them.
    pub parts: Vec<Part<'a>>,
    pub basis: Basis,
    pub is_complete: bool,
}

/// Such a macro may skip its arguments, or take them as names.
pub(super) fn is_like_macro(callee: &Expr) -> bool {
    callee.identifier().is_some_and(|name| name.len() > 1 && !name.contains(char::is_lowercase))
}

impl<'a> Walk<'a> {
    pub fn part(&self, expr: &Expr) -> Option<&Part<'a>> {
        self.parts.iter().find(|part| std::ptr::eq(part.expr, expr.without_parens()))
    }

    pub fn text(&self, expr: &Expr) -> String {
        without_writes(&self.parsed.text, expr, self.effects, None)
    }

    fn plan(&self, text: &str, inputs: &[Input]) -> Option<(Arc<Plan>, Basis)> {
        let planned = self.context.plan(text, inputs, Purpose::Scan, Reach::Preprocess).ok()?;
        (planned.plan.query == Query::Value).then_some((planned.plan, planned.basis))
    }

    /// A call may already have happened, and have changed what a second one would give.
    fn run(&self, plan: &Plan, inputs: &[u64]) -> Option<Probe> {
        (plan.via < Via::Call).then(|| self.context.evaluator().probe(plan, inputs))
    }

    /// Runs text that is no part of the statement.
    pub fn probe(&self, text: &str) -> Option<Probe> {
        self.run(&self.plan(text, &[])?.0, &[])
    }

    /// Runs a part as if one of its operands had this value.
    pub fn suppose(&self, whole: &Expr, operand: &Part<'_>, value: u64) -> Option<Probe> {
        let text = without_writes(&self.parsed.text, whole, self.effects, Some(&operand.expr.span.range()));
        let input = Input { name: "given".into(), ty: operand.ty()?, is_index: false };
        self.run(&self.plan(&text, &[input])?.0, &[value])
    }

    pub fn truth(&self, expr: &Expr) -> Option<bool> {
        let part = self.part(expr).filter(|part| !part.is_unsettled)?;
        match part.ty()?.class() {
            Some(_) => Some(self.probe(&format!("static_cast<bool>({})", self.text(expr)))?.word? != 0),
            None => self.context.evaluator().is_true(part.value()?).ok(),
        }
    }

    pub fn is_local(&self, name: &str) -> bool {
        self.context.frame.scope(self.context.db).locals(self.context.db).iter().any(|local| local.name == name)
    }

    fn has_failed(&self, expr: &Expr) -> bool {
        self.part(expr).is_some_and(|part| part.is_cut_off || part.fails && part.usage != Use::Place)
    }

    /// Visits an operand that runs only if `guard` is `wanted`.
    fn visit_guarded(&mut self, operand: &'a Expr, guard: &Expr, wanted: bool, is_reached: bool) {
        // A call in the operand may have changed what the guard reads.
        let is_stopped_in = self.anchor.is_some_and(|anchor| operand.span.range().contains(&anchor));
        match self.truth(guard) {
            _ if self.has_failed(guard) => {}
            Some(truth) if truth == wanted => self.visit(operand, Use::Read, is_reached),
            Some(_) if !is_stopped_in => {}
            _ => self.visit(operand, Use::Read, false),
        }
    }

    fn visit_operands(&mut self, expr: &'a Expr, is_reached: bool) {
        match &expr.kind {
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), guard, operand) => {
                self.visit(guard, Use::Read, is_reached);
                self.visit_guarded(operand, guard, *op == BinaryOp::And, is_reached);
            }
            ExprKind::Conditional(guard, then, otherwise) => {
                self.visit(guard, Use::Read, is_reached);
                self.visit_guarded(then, guard, true, is_reached);
                self.visit_guarded(otherwise, guard, false, is_reached);
            }
            ExprKind::Assign(op, target, value) => {
                self.visit(value, Use::Read, is_reached);
                self.visit(target, if op.is_some() { Use::Update } else { Use::Write }, is_reached);
            }
            _ if let Some(target) = written(expr) => self.visit(target, Use::Update, is_reached),
            ExprKind::Unary(UnaryOp::AddressOf, object) | ExprKind::Member { object, arrow: false, .. } => {
                self.visit(object, Use::Place, is_reached)
            }
            kind => {
                let is_reached = is_reached && !matches!(kind, ExprKind::Call(callee, _) if is_like_macro(callee));
                operands(expr).into_iter().for_each(|operand| self.visit(operand, Use::Read, is_reached));
            }
        }
    }

    /// Whether resolving it can give a value. It is costly for a stream's operators.
    fn is_worth_planning(&self, expr: &Expr) -> bool {
        let Range { start, end } = expr.span.range();
        let is_scalar = |operand| self.part(operand).and_then(Part::ty).is_some_and(Type::is_scalar);
        match &expr.kind {
            _ if self.parsed.holes.iter().any(|hole| hole.start < end && start < hole.end) => false,
            ExprKind::Binary(BinaryOp::Shl | BinaryOp::Shr, left, _) => is_scalar(left),
            ExprKind::Name(name) => {
                !name.is_qualified() || !["cout", "cerr", "clog", "endl"].contains(&&*name.last().identifier)
            }
            ExprKind::Call(callee, _) => callee.identifier() != Some("assert"),
            _ => true,
        }
    }

    pub fn visit(&mut self, expr: &'a Expr, usage: Use, is_reached: bool) {
        let expr = expr.without_parens();
        if self.parts.len() >= MAX_PARTS || self.context.process.monitor.is_cancelled() {
            self.is_complete = false;
            return;
        }
        self.visit_operands(expr, is_reached);
        // Past a guard that is unknown, or a macro, the operand that fails may not be one that runs.
        let cuts_off = |operand: &&Expr| {
            self.has_failed(operand) && self.part(operand).is_some_and(|part| part.is_reached == is_reached)
        };
        let is_cut_off = operands(expr).iter().any(cuts_off);
        let planned = (!is_cut_off && self.is_worth_planning(expr)).then(|| self.plan(&self.text(expr), &[])).flatten();
        let (plan, basis) = planned.filter(|(plan, _)| !matches!(plan.ty.kind, Kind::Function(_))).unzip();
        self.basis = basis.map_or(self.basis, |basis| basis.max(self.basis));
        let probe = plan.as_ref().and_then(|plan| self.run(plan, &[]));
        if let ExprKind::Call(callee, _) = &expr.kind
            && let Some(name) = callee.identifier().filter(|_| !is_like_macro(callee))
            && (probe.as_ref().is_some_and(|probe| probe.is_unmapped) || self.is_local(name))
        {
            self.visit(callee, Use::Read, is_reached);
        }
        let checked = plan.as_ref().filter(|_| probe.is_some()).map(|plan| self.context.evaluator().run(plan, &[]));
        let overflow =
            |value: Value| value.notes().iter().find(|note| note.code == Code::SignedOverflow).cloned().map(Box::new);
        let spelling = self.parsed.text.get(expr.span.range()).unwrap_or_default();
        self.parts.push(Part {
            expr,
            usage,
            is_reached,
            is_unsettled: self.unsettled.iter().any(|name| name.is_in(spelling)),
            fails: probe.as_ref().is_some_and(|probe| probe.is_unmapped),
            refusal: checked.and_then(|checked| checked.map_or_else(Some, overflow)),
            plan,
            probe,
            is_cut_off,
        });
    }
}
