//! Results that are kept as values, to be shown, tested or taken apart.

use std::ops::Range;
use std::sync::Arc;

use offsight_eval::{self as eval, Format, Saved};
use offsight_resolver::{Code, Outcome, Plan, Query};

use crate::evaluate::notes_of;
use crate::{Answer, Basis, Context, Diagnostic, Frame, Severity, Update, Via, adopt};

/// A part that lies deeper does not keep its way from the top.
const MAX_PATH: usize = 64;

/// The result of an expression, a local, or a part of either. An object is read only when it is looked at.
///
/// It keeps its stop open. Once the program has run, it is refused as `stale`.
#[derive(Clone)]
pub struct Value {
    pub(crate) inner: eval::Value,
    pub(crate) origin: Arc<Origin>,
    pub(crate) position: Position,
}

#[derive(Clone)]
pub(crate) enum Position {
    Whole,
    /// A local that another of its name hides, or a part that lies very deep.
    Unnamed,
    Part {
        parent: Arc<Value>,
        name: Arc<str>,
        depth: usize,
    },
}

/// The expression and the frame that a value came from.
#[derive(Clone)]
pub(crate) struct Origin {
    pub plan: Arc<Plan>,
    /// The values of its `$` variables.
    pub inputs: Vec<Saved>,
    pub basis: Basis,
    pub format: Option<Format>,
    pub text: Arc<str>,
    /// Where the expression stands in that text.
    pub span: Range<usize>,
    pub frame: Frame,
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

/// What a value is to the evaluator: its content, the plan of its expression, and that one's inputs and span.
pub fn parts_of(value: &Value) -> (&eval::Value, &Plan, &[Saved], Range<usize>) {
    (&value.inner, &value.origin.plan, &value.origin.inputs, value.origin.span.clone())
}

impl Origin {
    pub fn refusal(&self, refusal: offsight_resolver::Diagnostic) -> Box<Diagnostic> {
        Box::new(Diagnostic { span: self.span.clone(), ..adopt(refusal, Severity::Error, 0) })
    }
}

impl Value {
    pub(crate) fn look_at<T>(&self, look: impl FnOnce(&Context<'_>) -> Outcome<T>) -> Result<T, Box<Diagnostic>> {
        if self.frame().stop.is_over() {
            let message = "this value is from an earlier stop";
            return Err(Diagnostic::new(Code::Stale.text(), message, self.origin.span.clone()));
        }
        self.frame().enter(look).map_err(|refusal| self.origin.refusal(*refusal))
    }

    /// The frame that it was evaluated in.
    pub fn frame(&self) -> &Frame {
        &self.origin.frame
    }

    /// Its C++ type, unescaped.
    pub fn type_name(&self) -> String {
        self.inner.ty().spell(&*self.frame().stop.db())
    }

    /// Its type, text and notes, as [`Frame::evaluate`] gives them.
    pub fn answer(&self) -> Result<Answer, Box<Diagnostic>> {
        let Origin { plan, basis, format, span, .. } = &*self.origin;
        self.look_at(|context| {
            let mut answer = context.value_answer((plan, *basis), &self.inner, *format, span.start)?;
            // The expression's notes are not a part's.
            if !matches!(self.position, Position::Whole) {
                (answer.type_name, answer.notes) = (self.inner.ty().spell(context.db), Vec::new());
            }
            Ok(answer)
        })
    }

    /// Whether a number, an enumerator or a pointer is other than zero. Use [`Frame::prepare_condition`] for classes.
    pub fn is_true(&self) -> Result<bool, Box<Diagnostic>> {
        self.look_at(|context| context.evaluator().is_true(&self.inner))
    }

    /// Where an array or a class object lies in the program. For a scalar's address, evaluate `&x`.
    pub fn address(&self) -> Option<u64> {
        self.look_at(|context| Ok(context.evaluator().address(&self.inner))).ok()?
    }

    /// The value as the program would store it, up to 16 MiB.
    ///
    /// It is refused if a part is missing, or if only a model knows its type.
    pub fn bytes(&self) -> Result<Vec<u8>, Box<Diagnostic>> {
        self.look_at(|context| context.evaluator().bytes(&self.inner))
    }

    /// A container's elements, a class's bases and members, or what a pointer points to: at most 10,000 of `range`.
    ///
    /// An empty range gives the count alone.
    pub fn children(&self, range: Range<u64>) -> Result<Children, Box<Diagnostic>> {
        let (total, page) = self.look_at(|context| context.evaluator().children(&self.inner, range))?;
        let part = self.parts();
        let child = |(name, inner): (String, Outcome<eval::Value>)| {
            let value = inner.map(|inner| part(&name, inner)).map_err(|refusal| self.origin.refusal(*refusal));
            Child { name, value }
        };
        Ok(Children { total, items: page.into_iter().map(child).collect() })
    }

    /// Makes its parts, each from its name and its content.
    pub(crate) fn parts(&self) -> impl Fn(&str, eval::Value) -> Value {
        let depth = if let Position::Part { depth, .. } = self.position { depth + 1 } else { 1 };
        let parent = Arc::new(self.clone());
        move |name, inner| match depth {
            ..MAX_PATH => {
                let position = Position::Part { parent: parent.clone(), name: name.into(), depth };
                Value { position, ..self.unnamed_part(inner) }
            }
            _ => self.unnamed_part(inner),
        }
    }

    pub(crate) fn unnamed_part(&self, inner: eval::Value) -> Value {
        Value { inner, origin: self.origin.clone(), position: Position::Unnamed }
    }

    /// Where the operations of its expression came from, and the declarations that the names were looked up in.
    pub fn provenance(&self) -> (Via, Basis) {
        (self.origin.plan.via.into(), self.origin.basis)
    }

    /// The notes of [`Value::answer`], without its text.
    pub fn notes(&self) -> Vec<Diagnostic> {
        let Origin { plan, span, .. } = &*self.origin;
        match self.position {
            Position::Whole => notes_of(plan, &self.inner, self.frame().stop.options().brief, span.start),
            _ => Vec::new(),
        }
    }

    /// The name of the variable that its expression sets, as in `$name = …`.
    pub fn assigned(&self) -> Option<&str> {
        if let Query::Assign(name) = &self.origin.plan.query { Some(name) } else { None }
    }
}

impl Context<'_> {
    /// Makes a copy of the value, to keep as `$name`.
    pub fn assignment(&self, name: &str, value: &Value) -> Result<Update, Box<Diagnostic>> {
        if !Arc::ptr_eq(&value.frame().stop.0.db, &self.stop.0.db) {
            let message = "this value is from another program";
            return Err(Diagnostic::new(Code::Stale.text(), message, value.origin.span.clone()));
        }
        let saved = value.look_at(|context| context.evaluator().save(&value.inner))?;
        Ok(Update::Named(name.to_string(), saved))
    }
}
