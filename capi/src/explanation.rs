//! What happened to a program.

use std::ffi::{CString, c_char};
use std::ptr::null;

use offsight::{Explanation, Operand};

use crate::boundary::{c_string, free, guard, handle, shared};
use crate::{OffsightDiagnostic, OffsightSession, OffsightStrings};

/// The cause of a stop, with its statement's values. Texts other than values are the program's, unescaped.
pub struct OffsightExplanation {
    cause: CString,
    summary: CString,
    message: Option<CString>,
    address: Option<u64>,
    frame: Option<usize>,
    culprit: OffsightStrings,
    values: OffsightStrings,
    notes: OffsightStrings,
}

impl OffsightExplanation {
    fn of(explanation: &Explanation) -> OffsightExplanation {
        let pair = |operand: &Operand| [operand.expression.clone(), operand.value.clone()];
        let culprit =
            explanation.culprit.iter().flat_map(|it| pair(&it.operand).into_iter().chain([it.verdict.clone()]));
        OffsightExplanation {
            cause: c_string(explanation.cause.name()),
            summary: c_string(&explanation.summary),
            message: explanation.message.as_deref().map(c_string),
            address: explanation.address,
            frame: explanation.frame.as_ref().map(|frame| frame.number),
            culprit: OffsightStrings::of(culprit),
            values: OffsightStrings::of(explanation.statement.iter().flat_map(|it| &it.values).flat_map(pair)),
            notes: OffsightStrings::of(&explanation.notes),
        }
    }
}

/// Says what happened to the current thread, or who waits for whom.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explain(
    session: *const OffsightSession,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightExplanation {
    unsafe { guard(error, || Ok(handle(OffsightExplanation::of(&shared(session)?.0.explain()?)))) }
}

/// One of the manual's causes, such as `null-pointer`, or `none`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_cause(explanation: *const OffsightExplanation) -> *const c_char {
    unsafe { shared(explanation) }.map_or(null(), |own| own.cause.as_ptr())
}

/// The first sentences for people.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_summary(explanation: *const OffsightExplanation) -> *const c_char {
    unsafe { shared(explanation) }.map_or(null(), |own| own.summary.as_ptr())
}

/// An assertion, an exception's type and `what()`, or the allocator's complaint. Otherwise `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_message(explanation: *const OffsightExplanation) -> *const c_char {
    unsafe { shared(explanation) }.ok().and_then(|own| own.message.as_ref()).map_or(null(), |text| text.as_ptr())
}

/// The address that was accessed, or `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_address(explanation: *const OffsightExplanation) -> *const u64 {
    unsafe { shared(explanation) }.ok().and_then(|own| own.address.as_ref()).map_or(null(), |address| address)
}

/// The number of the frame whose statement it is about, or `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_frame(explanation: *const OffsightExplanation) -> *const usize {
    unsafe { shared(explanation) }.ok().and_then(|own| own.frame.as_ref()).map_or(null(), |frame| frame)
}

/// The culprit's expression, its value and what is wrong with it. The list is empty if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_culprit(
    explanation: *const OffsightExplanation,
) -> *const OffsightStrings {
    unsafe { shared(explanation) }.map_or(null(), |own| &own.culprit)
}

/// The statement's sub-expressions, each followed by its value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_values(
    explanation: *const OffsightExplanation,
) -> *const OffsightStrings {
    unsafe { shared(explanation) }.map_or(null(), |own| &own.values)
}

/// More sentences, such as who else waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_notes(explanation: *const OffsightExplanation) -> *const OffsightStrings {
    unsafe { shared(explanation) }.map_or(null(), |own| &own.notes)
}

/// Frees an explanation with its lists.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_explanation_free(explanation: *mut OffsightExplanation) {
    unsafe { free(explanation) }
}
