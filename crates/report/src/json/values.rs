//! Values, and why there is none.

use offsight_workspace::{self as workspace, Answer, Error};
use serde::Serialize;

use super::list;

type Evaluated = Result<Answer, Box<workspace::Diagnostic>>;

#[derive(Serialize)]
pub struct Diagnostic<'a> {
    code: &'a str,
    message: &'a str,
    span: [usize; 2],
    suggestions: &'a [String],
    help: &'a [String],
}

#[derive(Serialize)]
pub struct Refusal<'a> {
    expr: &'a str,
    ok: bool,
    error: Diagnostic<'a>,
}

/// The fields that say what a value is, or why there is none.
#[derive(Default, Serialize)]
pub struct Shown<'a> {
    ok: bool,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    type_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) scalar: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Diagnostic<'a>>,
}

#[derive(Serialize)]
pub struct Evaluation<'a> {
    expr: &'a str,
    #[serde(flatten)]
    shown: Shown<'a>,
    #[serde(flatten)]
    provenance: Option<Provenance<'a>>,
}

#[derive(Serialize)]
struct Provenance<'a> {
    via: &'a str,
    basis: &'a str,
    micros: u64,
    notes: Vec<Diagnostic<'a>>,
}

#[derive(Serialize)]
pub struct Problem<'a> {
    cause: &'a str,
    remedy: &'a str,
}

impl<'a> From<&'a workspace::Diagnostic> for Diagnostic<'a> {
    fn from(workspace::Diagnostic { code, message, span, suggestions, help, .. }: &'a workspace::Diagnostic) -> Self {
        Diagnostic { code, message, span: [span.start, span.end], suggestions, help }
    }
}

impl<'a> Refusal<'a> {
    pub fn new(expr: &'a str, refusal: &'a workspace::Diagnostic) -> Self {
        Refusal { expr, ok: false, error: refusal.into() }
    }
}

impl<'a> From<&'a Result<String, Box<workspace::Diagnostic>>> for Shown<'a> {
    fn from(text: &'a Result<String, Box<workspace::Diagnostic>>) -> Self {
        let error = text.as_ref().err().map(|refusal| Diagnostic::from(&**refusal));
        Shown { ok: text.is_ok(), value: text.as_deref().ok(), error, ..Shown::default() }
    }
}

impl<'a> From<&'a Evaluated> for Shown<'a> {
    fn from(evaluated: &'a Evaluated) -> Self {
        match evaluated {
            Ok(Answer { type_name, value, scalar, .. }) => Shown {
                ok: true,
                type_name: Some(type_name),
                value: Some(value),
                scalar: scalar.as_deref(),
                error: None,
            },
            Err(refusal) => Shown { error: Some(Diagnostic::from(&**refusal)), ..Shown::default() },
        }
    }
}

impl<'a> Evaluation<'a> {
    pub fn new(expr: &'a str, evaluated: &'a Evaluated, micros: u64) -> Self {
        let provenance = evaluated.as_ref().ok().map(|answer| Provenance {
            via: answer.via.name(),
            basis: answer.basis.name(),
            micros,
            notes: list(&answer.notes),
        });
        Evaluation { expr, shown: evaluated.into(), provenance }
    }
}

impl<'a> From<&'a Error> for Problem<'a> {
    fn from(error: &'a Error) -> Self {
        Problem { cause: &error.cause, remedy: &error.remedy }
    }
}
