//! Refusals and errors on their way to the exceptions of `offsight._errors`.

use offsight::{Diagnostic, Error, ScanError, Severity, escape};
use offsight_resolver::Code;
use pyo3::prelude::*;

/// A refusal or a note, as plain data.
#[derive(IntoPyObject)]
pub struct Remark {
    code: &'static str,
    message: String,
    help: Vec<String>,
    suggestions: Vec<String>,
    expression: Option<String>,
    /// In characters.
    span: Option<(usize, usize)>,
    text: String,
}

pub enum Failure {
    Refused(Box<Remark>),
    Unusable(Error),
}

pub type Outcome<T> = Result<T, Failure>;

/// A part that may be refused by itself. One of the two is there.
pub type Either<T> = (Option<T>, Option<Remark>);

pub fn either<T>(outcome: Result<T, Box<Diagnostic>>) -> Either<T> {
    outcome.map_or_else(|refusal| (None, Some(Remark::bare(&refusal))), |value| (Some(value), None))
}

impl Remark {
    /// For a diagnostic that is about no text of the user's.
    pub fn bare(diagnostic: &Diagnostic) -> Remark {
        let Diagnostic { code, message, help, suggestions, .. } = diagnostic.clone();
        let level = if diagnostic.severity == Severity::Note { "note" } else { "error" };
        let helps: String = help.iter().map(|help| format!("\n  = help: {}", escape(help))).collect();
        let text = format!("{level}[{code}]: {diagnostic}{helps}");
        Remark { code, message, help, suggestions, expression: None, span: None, text }
    }

    pub fn about(diagnostic: &Diagnostic, expression: &str) -> Remark {
        let characters = |end: usize| expression.char_indices().take_while(|(at, _)| *at < end).count();
        Remark {
            expression: Some(expression.into()),
            span: Some((characters(diagnostic.span.start), characters(diagnostic.span.end))),
            text: diagnostic.render(expression, false),
            ..Remark::bare(diagnostic)
        }
    }
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>, help: &str) -> Failure {
        let mut diagnostic = Diagnostic::new(code.text(), message, 0..0);
        diagnostic.help.push(help.into());
        diagnostic.into()
    }

    pub fn about(diagnostic: &Diagnostic, expression: &str) -> Failure {
        Failure::Refused(Remark::about(diagnostic, expression).into())
    }
}

impl From<Box<Diagnostic>> for Failure {
    fn from(diagnostic: Box<Diagnostic>) -> Failure {
        Failure::Refused(Remark::bare(&diagnostic).into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Unusable(error)
    }
}

impl From<ScanError> for Failure {
    fn from(error: ScanError) -> Failure {
        match error {
            ScanError::Refused { text, diagnostic } => Failure::about(&diagnostic, &text),
            ScanError::Unusable(error) => error.into(),
            other => Error::new(other.to_string(), "see the manual's page on scans").into(),
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        Python::attach(|py| {
            let exception = py.import("offsight._errors").and_then(|errors| match failure {
                Failure::Refused(remark) => errors.call_method1("refusal", (*remark,)),
                Failure::Unusable(error) => errors.call_method1("Error", (error.cause, error.remedy)),
            });
            exception.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

/// An error's cause and remedy.
pub fn words(error: Error) -> (String, String) {
    (error.cause, error.remedy)
}
