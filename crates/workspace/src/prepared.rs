//! Expressions that are resolved once, and run at every stop.

use std::sync::{Arc, Mutex, PoisonError};

use offsight_compile::Reach;
use offsight_resolver::{Code, Kind, Query, Scope, Via};

use crate::bind::Bound;
use crate::evaluate::with_suggestions;
use crate::prefix::Prefix;
use crate::value::{Origin, Position};
use crate::{Context, Diagnostic, Frame, Value, Variables};

/// An expression that is ready to run.
///
/// It can be run at any stop and in any frame. It is resolved again only where its names may mean something else.
pub struct Expression {
    text: Arc<str>,
    resolved: Mutex<Resolved>,
}

/// What a plan holds for: the linkage, the scope, the address of the code, and how far the planner could go.
type Validity = (u64, Scope, Option<u64>, Reach);

struct Resolved {
    origin: Arc<Origin>,
    /// `None` if the plan depends on values as well.
    holds_in: Option<Validity>,
}

impl Expression {
    /// The text that its diagnostics' spans refer to.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Borrowing the database would take as long as the run itself.
    fn run_in_same_frame(&self, frame: &Frame) -> Option<Value> {
        let resolved = self.resolved.lock().unwrap_or_else(PoisonError::into_inner);
        let (.., reach) = resolved.holds_in?;
        if !Arc::ptr_eq(&resolved.origin.frame.inner, &frame.inner) || reach != frame.reach || frame.stop.is_over() {
            return None;
        }
        let origin = resolved.origin.clone();
        drop(resolved);
        let inner = frame.stop.0.process.run_directly(&frame.inner, &origin.plan)?;
        Some(Value { inner, origin, position: Position::Whole })
    }
}

impl Context<'_> {
    /// See [`Frame::prepare`].
    pub fn prepare(&self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        let resolved = self.resolve_value(text.into())?;
        Ok(Expression { text: resolved.origin.text.clone(), resolved: Mutex::new(resolved) })
    }

    /// See [`Frame::prepare_condition`].
    pub fn prepare_condition(&self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        let expression = self.prepare(text)?;
        let origin = expression.resolved.lock().unwrap_or_else(PoisonError::into_inner).origin.clone();
        if origin.plan.ty.is_scalar() && !matches!(origin.plan.ty.kind, Kind::MemberPointer(..)) {
            return Ok(expression);
        }
        let converted = self.prepare(&format!("static_cast<bool>({})", &text[origin.span.clone()]));
        converted.map_err(|refusal| Box::new(Diagnostic { span: origin.span.clone(), ..*refusal }))
    }

    /// See [`Frame::run`].
    pub fn run(frame: &Frame, variables: &Variables, expression: &Expression) -> Result<Value, Box<Diagnostic>> {
        match expression.run_in_same_frame(frame) {
            Some(value) => Ok(value),
            None => Context::enter(frame, variables, |context| context.run_prepared(expression)),
        }
    }

    fn run_prepared(&self, expression: &Expression) -> Result<Value, Box<Diagnostic>> {
        let mut resolved = expression.resolved.lock().unwrap_or_else(PoisonError::into_inner);
        if resolved.holds_in != Some(self.validity()) || self.stop.is_over() {
            *resolved = self.resolve_value(expression.text.clone())?;
        } else if !Arc::ptr_eq(&resolved.origin.frame.inner, self.frame) {
            Arc::make_mut(&mut resolved.origin).frame = self.handle(self.frame.clone());
        }
        let origin = resolved.origin.clone();
        drop(resolved);
        self.run_origin(origin)
    }

    /// See [`Frame::inspect`].
    pub fn inspect(&self, text: &str) -> Result<Value, Box<Diagnostic>> {
        self.run_origin(self.resolve_value(text.into())?.origin)
    }

    fn validity(&self) -> Validity {
        (self.stop.0.linkage.id, self.frame.scope(self.db), self.frame.pc(), self.reach)
    }

    fn resolve_value(&self, text: Arc<str>) -> Result<Resolved, Box<Diagnostic>> {
        let (prefix, offset) = self.prefix(&text)?;
        let Bound { plan, values, basis } =
            self.bind(&text[offset..]).map_err(|refusal| self.refusal(refusal, &text, offset))?;
        let (Prefix::Value(format), false) = (prefix, plan.query == Query::Type) else {
            return Err(Diagnostic::new(Code::IllFormed.text(), "this is a type, which has no value", 0..text.len()));
        };
        // The length after an `@` is part of the plan, and compiled code is placed anew at each stop.
        let is_fixed = values.is_empty() && !text.contains('@') && plan.via != Via::Compiled;
        let (span, frame) = (offset..text.len(), self.handle(self.frame.clone()));
        let origin = Arc::new(Origin { plan, inputs: values, basis, format, text, span, frame });
        Ok(Resolved { origin, holds_in: is_fixed.then(|| self.validity()) })
    }

    fn run_origin(&self, origin: Arc<Origin>) -> Result<Value, Box<Diagnostic>> {
        match self.evaluator().run(&origin.plan, &origin.inputs.iter().collect::<Vec<_>>()) {
            Ok(inner) => Ok(Value { inner, origin, position: Position::Whole }),
            Err(refusal) => Err(self.refusal(with_suggestions(refusal, &origin.plan), &origin.text, origin.span.start)),
        }
    }
}
