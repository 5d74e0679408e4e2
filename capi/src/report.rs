//! Answers, diagnostics and lists of text, held as C strings.

use std::ffi::{CString, c_char};
use std::ptr::null;

use offsight::{Answer, Diagnostic, Error};

use crate::boundary::{c_string, free, shared};

/// A list of strings.
pub struct OffsightStrings(Vec<CString>);

/// Why a call failed, or a note beside a value.
pub struct OffsightDiagnostic {
    code: CString,
    message: CString,
    rendered: CString,
    span: (usize, usize),
    help: OffsightStrings,
    suggestions: OffsightStrings,
}

/// A value as text.
pub struct OffsightAnswer {
    type_name: CString,
    value: CString,
    scalar: Option<CString>,
    via: CString,
    basis: CString,
    notes: Vec<OffsightDiagnostic>,
}

impl OffsightStrings {
    pub(crate) fn of(texts: impl IntoIterator<Item = impl AsRef<str>>) -> OffsightStrings {
        OffsightStrings(texts.into_iter().map(|text| c_string(text.as_ref())).collect())
    }
}

impl OffsightDiagnostic {
    pub(crate) fn about(diagnostic: &Diagnostic, expression: &str) -> Box<OffsightDiagnostic> {
        Box::new(OffsightDiagnostic {
            code: c_string(diagnostic.code),
            message: c_string(&diagnostic.message),
            rendered: c_string(&diagnostic.render(expression, false)),
            span: (diagnostic.span.start, diagnostic.span.end),
            help: OffsightStrings::of(&diagnostic.help),
            suggestions: OffsightStrings::of(&diagnostic.suggestions),
        })
    }

    pub(crate) fn plain(code: &str, message: &str) -> Box<OffsightDiagnostic> {
        let (code, message) = (c_string(code), c_string(message));
        let (help, suggestions) = (OffsightStrings(Vec::new()), OffsightStrings(Vec::new()));
        Box::new(OffsightDiagnostic { code, rendered: message.clone(), message, span: (0, 0), help, suggestions })
    }
}

impl From<Error> for Box<OffsightDiagnostic> {
    fn from(error: Error) -> Box<OffsightDiagnostic> {
        let (rendered, help) = (c_string(&error.to_string()), OffsightStrings::of([&error.remedy]));
        Box::new(OffsightDiagnostic { rendered, help, ..*OffsightDiagnostic::plain("unusable", &error.cause) })
    }
}

impl OffsightAnswer {
    pub(crate) fn of(answer: &Answer, expression: &str) -> OffsightAnswer {
        OffsightAnswer {
            type_name: c_string(&answer.type_name),
            value: c_string(&answer.value),
            scalar: answer.scalar.as_deref().map(c_string),
            via: c_string(answer.via.name()),
            basis: c_string(answer.basis.name()),
            notes: answer.notes.iter().map(|note| *OffsightDiagnostic::about(note, expression)).collect(),
        }
    }
}

/// The string at an index, or `NULL` past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_strings_get(strings: *const OffsightStrings, index: usize) -> *const c_char {
    unsafe { shared(strings) }.ok().and_then(|strings| strings.0.get(index)).map_or(null(), |text| text.as_ptr())
}

/// Frees a list that was returned without `const`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_strings_free(strings: *mut OffsightStrings) {
    unsafe { free(strings) }
}

/// One of the manual's codes, such as `never-instantiated`. A file or a place that cannot be used is `unusable`,
/// a wrong argument is `misuse`, and a fault of offsight's own is `internal`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_code(diagnostic: *const OffsightDiagnostic) -> *const c_char {
    unsafe { shared(diagnostic) }.map_or(null(), |own| own.code.as_ptr())
}

/// One sentence. It may quote the program or the expression, unescaped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_message(diagnostic: *const OffsightDiagnostic) -> *const c_char {
    unsafe { shared(diagnostic) }.map_or(null(), |own| own.message.as_ptr())
}

/// The whole diagnostic for a terminal, with its span underlined and control characters escaped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_render(diagnostic: *const OffsightDiagnostic) -> *const c_char {
    unsafe { shared(diagnostic) }.map_or(null(), |own| own.rendered.as_ptr())
}

/// The offset of the first byte of the expression that it is about.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_start(diagnostic: *const OffsightDiagnostic) -> usize {
    unsafe { shared(diagnostic) }.map_or(0, |own| own.span.0)
}

/// The offset after the last such byte.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_end(diagnostic: *const OffsightDiagnostic) -> usize {
    unsafe { shared(diagnostic) }.map_or(0, |own| own.span.1)
}

/// What to do about it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_help(diagnostic: *const OffsightDiagnostic) -> *const OffsightStrings {
    unsafe { shared(diagnostic) }.map_or(null(), |own| &own.help)
}

/// C++ to add to the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_suggestions(
    diagnostic: *const OffsightDiagnostic,
) -> *const OffsightStrings {
    unsafe { shared(diagnostic) }.map_or(null(), |own| &own.suggestions)
}

/// Frees a diagnostic that was written to an `error` argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_diagnostic_free(diagnostic: *mut OffsightDiagnostic) {
    unsafe { free(diagnostic) }
}

/// The C++ type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_answer_type(answer: *const OffsightAnswer) -> *const c_char {
    unsafe { shared(answer) }.map_or(null(), |own| own.type_name.as_ptr())
}

/// The text for people, with control characters escaped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_answer_value(answer: *const OffsightAnswer) -> *const c_char {
    unsafe { shared(answer) }.map_or(null(), |own| own.value.as_ptr())
}

/// For a number, an enumerator or a pointer: a decimal integer, or a `double` that round-trips. Otherwise `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_answer_scalar(answer: *const OffsightAnswer) -> *const c_char {
    unsafe { shared(answer) }.ok().and_then(|own| own.scalar.as_ref()).map_or(null(), |text| text.as_ptr())
}

/// `builtin`, `model`, `source`, `call` or `compiled`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_answer_via(answer: *const OffsightAnswer) -> *const c_char {
    unsafe { shared(answer) }.map_or(null(), |own| own.via.as_ptr())
}

/// The declarations that the answer rests on: `source`, or `binary` where the source could not be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_answer_basis(answer: *const OffsightAnswer) -> *const c_char {
    unsafe { shared(answer) }.map_or(null(), |own| own.basis.as_ptr())
}

/// The note at an index, or `NULL` past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_answer_note(
    answer: *const OffsightAnswer,
    index: usize,
) -> *const OffsightDiagnostic {
    unsafe { shared(answer) }.ok().and_then(|own| own.notes.get(index)).map_or(null(), |note| note)
}

/// Frees an answer with its notes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_answer_free(answer: *mut OffsightAnswer) {
    unsafe { free(answer) }
}
