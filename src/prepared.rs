//! Expressions that are resolved once, and run at every stop.

use std::sync::{Arc, Mutex, PoisonError};

use offsight_compile::Reach;
use offsight_eval::{Evaluator, Saved};
use offsight_resolver::{Code, Kind, Query, Scope, Via};

use crate::bind::Bound;
use crate::evaluate::with_suggestions;
use crate::request::Request;
use crate::value::Source;
use crate::{Diagnostic, Session, Value};

/// An expression that is ready to run.
///
/// It can be run at any stop and in any frame. It is resolved again only where its names may mean something else.
pub struct Expression {
    text: String,
    resolved: Mutex<Resolved>,
}

/// What a plan holds for: the modules, the scope, the address of the code, and how far the planner could go.
type Setting = (u64, Scope, Option<u64>, Reach);

struct Resolved {
    source: Arc<Source>,
    /// `None` if the plan depends on values as well.
    holds_in: Option<Setting>,
}

impl Expression {
    /// The text that its diagnostics' spans refer to.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Session {
    /// Resolves an expression at the current place, and runs nothing. A format such as `/x` may come first.
    pub fn prepare(&mut self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        Ok(Expression { text: text.to_string(), resolved: Mutex::new(self.resolve_value(text)?.0) })
    }

    /// As [`Session::prepare`], for the condition of an `if`: a class is converted to `bool` by its own rules.
    pub fn prepare_condition(&mut self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        let expression = self.prepare(text)?;
        let source = expression.resolved.lock().unwrap_or_else(PoisonError::into_inner).source.clone();
        if source.plan.ty.is_scalar() && !matches!(source.plan.ty.kind, Kind::MemberPointer(..)) {
            return Ok(expression);
        }
        let converted = self.prepare(&format!("static_cast<bool>({})", &text[source.span.clone()]));
        converted.map_err(|refusal| Box::new(Diagnostic { span: source.span.clone(), ..*refusal }))
    }

    /// Runs an expression at the current place. The result does not enter the history.
    pub fn run(&mut self, expression: &Expression) -> Result<Value, Box<Diagnostic>> {
        let mut resolved = expression.resolved.lock().unwrap_or_else(PoisonError::into_inner);
        let mut inputs = Vec::new();
        if resolved.holds_in != Some(self.setting()) {
            (*resolved, inputs) = self.resolve_value(&expression.text)?;
        } else if !Arc::ptr_eq(&resolved.source.frame, &self.frame) {
            let source = Arc::make_mut(&mut resolved.source);
            (source.process, source.frame, source.stop) = (self.process.clone(), self.frame.clone(), self.stamps.stop);
        }
        let source = resolved.source.clone();
        drop(resolved);
        self.run_source(source, &inputs, &expression.text)
    }

    /// Resolves and runs an expression once. The result does not enter the history.
    pub fn inspect(&mut self, text: &str) -> Result<Value, Box<Diagnostic>> {
        let (resolved, inputs) = self.resolve_value(text)?;
        self.run_source(resolved.source, &inputs, text)
    }

    fn setting(&self) -> Setting {
        (self.stamps.modules, self.frame.scope(&self.db), self.frame.pc(), self.reach)
    }

    fn resolve_value(&mut self, text: &str) -> Result<(Resolved, Vec<Saved>), Box<Diagnostic>> {
        let (request, offset) = self.request(text)?;
        let Bound { plan, values, basis } =
            self.bind(&text[offset..]).map_err(|refusal| self.refusal(refusal, text, offset))?;
        let (Request::Value(format), false) = (request, plan.query == Query::Type) else {
            return Err(Diagnostic::new(Code::IllFormed.text(), "this is a type, which has no value", 0..text.len()));
        };
        // The length after an `@` is part of the plan, and compiled code is placed anew at each stop.
        let is_fixed = values.is_empty() && !text.contains('@') && plan.via != Via::Compiled;
        let holds_in = is_fixed.then(|| self.setting());
        let (process, frame, stop) = (self.process.clone(), self.frame.clone(), self.stamps.stop);
        let source = Arc::new(Source { plan, basis, format, span: offset..text.len(), process, frame, stop });
        Ok((Resolved { source, holds_in }, values))
    }

    fn run_source(&mut self, source: Arc<Source>, inputs: &[Saved], text: &str) -> Result<Value, Box<Diagnostic>> {
        let inner = Evaluator::new(&self.db, &self.process, &self.frame)
            .run(&source.plan, &inputs.iter().collect::<Vec<_>>())
            .map_err(|refusal| self.refusal(with_suggestions(refusal, &source.plan), text, source.span.start))?;
        let value = Value { inner, source, is_part: false };
        if let Query::Assign(name) = &value.source.plan.query {
            self.set_variable(name, &value)?;
        }
        Ok(value)
    }
}
