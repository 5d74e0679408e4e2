//! Prepared expressions, and values that can be taken apart.

use std::ffi::{CString, c_char};
use std::ptr::null;
use std::sync::Arc;

use offsight::{Diagnostic, Expression, Value};

use crate::boundary::{Outcome, c_string, exclusive, free, guard, handle, shared, text};
use crate::{OffsightAnswer, OffsightDiagnostic, OffsightSession};

/// An expression that is resolved once, and can be run at every stop.
pub struct OffsightExpression {
    expression: Expression,
    text: Arc<str>,
}

/// A result, or a part of one. It is refused as `stale` once the program has run.
pub struct OffsightValue {
    value: Value,
    /// The expression that it came from.
    text: Arc<str>,
}

/// A page of a value's parts.
pub struct OffsightChildren {
    total: u64,
    items: Vec<(CString, Outcome<OffsightValue>)>,
}

fn explained<T>(outcome: Result<T, Box<Diagnostic>>, text: &str) -> Outcome<T> {
    outcome.map_err(|why| OffsightDiagnostic::about(&why, text))
}

/// Resolves an expression at the current place. With `is_condition`, a class is converted to `bool`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_prepare(
    session: *mut OffsightSession,
    expression: *const c_char,
    is_condition: bool,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightExpression {
    unsafe {
        guard(error, || {
            let (session, text) = (&mut exclusive(session)?.0, text(expression)?);
            let prepared = if is_condition { session.prepare_condition(text) } else { session.prepare(text) };
            let expression = explained(prepared, text)?;
            Ok(handle(OffsightExpression { text: expression.text().into(), expression }))
        })
    }
}

/// Frees a prepared expression.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_expression_free(expression: *mut OffsightExpression) {
    unsafe { free(expression) }
}

/// Runs a prepared expression at the current place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_run(
    session: *mut OffsightSession,
    expression: *const OffsightExpression,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightValue {
    unsafe {
        guard(error, || {
            let OffsightExpression { expression, text } = shared(expression)?;
            let value = explained(exclusive(session)?.0.run(expression), text)?;
            Ok(handle(OffsightValue { value, text: text.clone() }))
        })
    }
}

/// The value as text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_value_answer(
    session: *const OffsightSession,
    value: *const OffsightValue,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightAnswer {
    unsafe {
        guard(error, || {
            let OffsightValue { value, text } = shared(value)?;
            Ok(handle(OffsightAnswer::of(&explained(shared(session)?.0.answer(value), text)?, text)))
        })
    }
}

/// Sets `*is_true` to whether a number, an enumerator or a pointer is other than zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_value_test(
    session: *const OffsightSession,
    value: *const OffsightValue,
    is_true: *mut bool,
    error: *mut *mut OffsightDiagnostic,
) -> bool {
    unsafe {
        guard(error, || {
            let OffsightValue { value, text } = shared(value)?;
            *exclusive(is_true)? = explained(shared(session)?.0.is_true(value), text)?;
            Ok(true)
        })
    }
}

/// Frees a value that `offsight_run` returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_value_free(value: *mut OffsightValue) {
    unsafe { free(value) }
}

/// Up to `count` of a value's elements or members, from `start` on. A page holds at most 10,000.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_value_children(
    session: *const OffsightSession,
    value: *const OffsightValue,
    start: u64,
    count: u64,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightChildren {
    unsafe {
        guard(error, || {
            let OffsightValue { value, text } = shared(value)?;
            let page = explained(shared(session)?.0.children(value, start..start.saturating_add(count)), text)?;
            let items = page.items.into_iter().map(|child| {
                let value = explained(child.value, text).map(|value| OffsightValue { value, text: text.clone() });
                (c_string(&child.name), value)
            });
            Ok(handle(OffsightChildren { total: page.total, items: items.collect() }))
        })
    }
}

unsafe fn item<'a>(children: *const OffsightChildren, index: usize) -> Option<&'a (CString, Outcome<OffsightValue>)> {
    unsafe { shared(children) }.ok()?.items.get(index)
}

/// How many children the value has in all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_children_total(children: *const OffsightChildren) -> u64 {
    unsafe { shared(children) }.map_or(0, |children| children.total)
}

/// The name of the child at an index of the page, or `NULL` past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_children_name(children: *const OffsightChildren, index: usize) -> *const c_char {
    unsafe { item(children, index) }.map_or(null(), |(name, _)| name.as_ptr())
}

/// That child's value, or `NULL` if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_children_value(
    children: *const OffsightChildren,
    index: usize,
) -> *const OffsightValue {
    unsafe { item(children, index) }.and_then(|(_, value)| value.as_ref().ok()).map_or(null(), |value| value)
}

/// Why that child has no value, or `NULL` if it has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_children_error(
    children: *const OffsightChildren,
    index: usize,
) -> *const OffsightDiagnostic {
    unsafe { item(children, index) }.and_then(|(_, value)| value.as_ref().err()).map_or(null(), |why| &**why)
}

/// Frees a page with its values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_children_free(children: *mut OffsightChildren) {
    unsafe { free(children) }
}
