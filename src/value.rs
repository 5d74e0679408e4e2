//! Results that are kept as values, to be shown, tested or taken apart.

use std::ops::Range;
use std::sync::Arc;

use offsight_eval::{self as eval, Evaluator, Format, Frame, Process};
use offsight_resolver::{Code, Outcome, Plan};

use crate::{Answer, Diagnostic, Session, Severity};

/// The result of an expression, or a part of one. An object is read only when it is looked at.
///
/// It belongs to the session and the stop that made it. After [`Session::program_ran`] it is refused as `stale`.
#[derive(Clone)]
pub struct Value {
    pub(crate) inner: eval::Value,
    pub(crate) source: Arc<Source>,
    /// It is a part of the expression's result, so the expression's notes are not its own.
    pub(crate) is_part: bool,
}

/// The expression and the place that a value came from.
#[derive(Clone)]
pub(crate) struct Source {
    pub plan: Arc<Plan>,
    pub basis: crate::Basis,
    pub format: Option<Format>,
    /// Where the expression stands in the user's text.
    pub span: Range<usize>,
    pub process: Arc<Process>,
    pub frame: Arc<Frame>,
    pub stop: u64,
}

/// A page of a value's parts.
#[derive(Clone)]
#[non_exhaustive]
pub struct Children {
    /// How many there are in all.
    pub total: u64,
    /// Those that were asked for.
    pub items: Vec<Child>,
}

/// An element, a member or a base of a value, or what it points to.
#[derive(Clone)]
#[non_exhaustive]
pub struct Child {
    /// Such as `[3][4]`, `["key"]`, `size`, `<Base>` or `*`, with control characters escaped.
    pub name: String,
    /// Its value, or why it has none.
    pub value: Result<Value, Box<Diagnostic>>,
}

impl Source {
    fn refusal(&self, refusal: offsight_resolver::Diagnostic) -> Box<Diagnostic> {
        Box::new(Diagnostic { span: self.span.clone(), ..Diagnostic::adopt(refusal, Severity::Error, 0) })
    }
}

impl Session {
    fn look_at<T>(&self, value: &Value, look: impl FnOnce(&Evaluator<'_>) -> Outcome<T>) -> Result<T, Box<Diagnostic>> {
        if value.source.stop != self.stamps.stop {
            let message = "this value is from an earlier stop, or from another session";
            return Err(Diagnostic::new(Code::Stale.text(), message, value.source.span.clone()));
        }
        look(&Evaluator::new(&self.db, &value.source.process, &value.source.frame))
            .map_err(|refusal| value.source.refusal(*refusal))
    }

    /// The value's type, text and notes, as [`Session::evaluate`] gives them. It does not enter the history.
    pub fn answer(&self, value: &Value) -> Result<Answer, Box<Diagnostic>> {
        let Source { plan, basis, format, span, .. } = &*value.source;
        self.look_at(value, |evaluator| {
            let mut answer = self.value_answer(evaluator, (plan, *basis), &value.inner, *format, span.start)?;
            if value.is_part {
                (answer.type_name, answer.notes) = (value.inner.ty().spell(&self.db), Vec::new());
            }
            Ok(answer)
        })
    }

    /// Whether a number, an enumerator or a pointer is other than zero. Use [`Session::prepare_condition`] for classes.
    pub fn is_true(&self, value: &Value) -> Result<bool, Box<Diagnostic>> {
        self.look_at(value, |evaluator| evaluator.is_true(&value.inner))
    }

    /// Where an array or a class object lies in the program. For a scalar's address, evaluate `&x`.
    pub fn address(&self, value: &Value) -> Option<u64> {
        self.look_at(value, |evaluator| Ok(evaluator.address(&value.inner))).ok()?
    }

    /// The value as the program would store it, up to 16 MiB.
    ///
    /// It is refused if a part is missing, or if only a model knows its type.
    pub fn bytes(&self, value: &Value) -> Result<Vec<u8>, Box<Diagnostic>> {
        self.look_at(value, |evaluator| evaluator.bytes(&value.inner))
    }

    /// A container's elements, a class's bases and members, or what a pointer points to: at most 10,000 of `range`.
    ///
    /// An empty range gives the count alone.
    pub fn children(&self, value: &Value, range: Range<u64>) -> Result<Children, Box<Diagnostic>> {
        let (total, page) = self.look_at(value, |evaluator| evaluator.children(&value.inner, range))?;
        let part = |inner| Value { inner, source: value.source.clone(), is_part: true };
        let child = |(name, inner): (String, Outcome<eval::Value>)| Child {
            name,
            value: inner.map(part).map_err(|refusal| value.source.refusal(*refusal)),
        };
        Ok(Children { total, items: page.into_iter().map(child).collect() })
    }

    /// Keeps a copy of the value as `$name`. The name is given without its `$`.
    pub fn set_variable(&mut self, name: &str, value: &Value) -> Result<(), Box<Diagnostic>> {
        let saved = self.look_at(value, |evaluator| evaluator.save(&value.inner))?;
        self.variables.named.insert(name.to_string(), saved);
        Ok(())
    }
}
