//! Where C's pointers become references, and Rust's errors and panics become return values.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::OffsightDiagnostic;

pub(crate) type Outcome<T> = Result<T, Box<OffsightDiagnostic>>;

fn null() -> Box<OffsightDiagnostic> {
    OffsightDiagnostic::plain("misuse", "a required argument is NULL")
}

/// Runs `work`. A failure or a panic goes to `*error`, and the result is then zero, false or `NULL`.
pub(crate) unsafe fn guard<T: Default>(error: *mut *mut OffsightDiagnostic, work: impl FnOnce() -> Outcome<T>) -> T {
    let outcome = catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(OffsightDiagnostic::plain("internal", "offsight failed; please report this")));
    let (result, failure) = outcome.map_or_else(|failure| (T::default(), Some(failure)), |result| (result, None));
    // SAFETY: the header asks for NULL or a place to write.
    if let Some(place) = unsafe { error.as_mut() } {
        *place = failure.map_or(std::ptr::null_mut(), Box::into_raw);
    }
    result
}

/// As [`guard`], for a function that reports no error.
pub(crate) fn quietly<T: Default>(work: impl FnOnce() -> Outcome<T>) -> T {
    // SAFETY: NULL is allowed.
    unsafe { guard(std::ptr::null_mut(), work) }
}

pub(crate) unsafe fn shared<'a, T>(handle: *const T) -> Outcome<&'a T> {
    // SAFETY: the header asks for NULL or a live handle.
    unsafe { handle.as_ref() }.ok_or_else(null)
}

pub(crate) unsafe fn exclusive<'a, T>(handle: *mut T) -> Outcome<&'a mut T> {
    // SAFETY: the header asks for NULL or a live handle that no other thread is using.
    unsafe { handle.as_mut() }.ok_or_else(null)
}

pub(crate) unsafe fn path<'a>(text: *const c_char) -> Outcome<&'a Path> {
    // SAFETY: the header asks for NULL or a string that ends with a zero.
    let bytes = unsafe { CStr::from_ptr(shared(text)?) }.to_bytes();
    Ok(OsStr::from_bytes(bytes).as_ref())
}

pub(crate) unsafe fn text<'a>(text: *const c_char) -> Outcome<&'a str> {
    // SAFETY: the same contract.
    unsafe { path(text) }?.to_str().ok_or_else(|| OffsightDiagnostic::plain("misuse", "the text is not UTF-8"))
}

pub(crate) fn handle<T>(content: T) -> *mut T {
    Box::into_raw(Box::new(content))
}

pub(crate) unsafe fn free<T>(handle: *mut T) {
    quietly(|| {
        // SAFETY: the header asks for NULL or a handle that this library made and that is not used again.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    })
}

/// A zero inside the text would cut it short, so it is written as an escape.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
