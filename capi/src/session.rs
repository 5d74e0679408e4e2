//! Opening a target, choosing a place, and questions whose answers are text.

use std::ffi::c_char;
use std::sync::Arc;

use offsight::{Canceller, Options, Session};

use crate::boundary::{exclusive, free, guard, handle, path, quietly, shared, text};
use crate::target::Callbacks;
use crate::{OffsightAnswer, OffsightDiagnostic, OffsightOptions, OffsightStrings, OffsightTarget};

/// A stopped program, a place in it, and the `$` variables and history of what was evaluated there.
pub struct OffsightSession(pub(crate) Session);

/// Stops a session's work from any thread.
pub struct OffsightCanceller(Canceller);

unsafe fn or_default(options: *const OffsightOptions) -> Options {
    unsafe { shared(options) }.map(|options| options.0.clone()).unwrap_or_default()
}

/// Opens a core, a snapshot or a GPU's dump. `executable` and `options` may be `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_open_core(
    core: *const c_char,
    executable: *const c_char,
    options: *const OffsightOptions,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightSession {
    unsafe {
        guard(error, || {
            Ok(handle(OffsightSession(Session::open_core(path(core)?, path(executable).ok(), &or_default(options))?)))
        })
    }
}

/// Opens an executable alone, for its types, constants and diagnostics. `options` may be `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_open_executable(
    executable: *const c_char,
    options: *const OffsightOptions,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightSession {
    unsafe {
        guard(error, || Ok(handle(OffsightSession(Session::open_executable(path(executable)?, &or_default(options))?))))
    }
}

/// Opens a program that the caller's debugger has stopped. `*target` is copied. `options` may be `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_open_target(
    target: *const OffsightTarget,
    options: *const OffsightOptions,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightSession {
    unsafe {
        guard(error, || {
            Ok(handle(OffsightSession(Session::open_target(Arc::new(Callbacks::new(target)?), &or_default(options))?)))
        })
    }
}

/// Closes a session. Its other handles are still freed one by one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_session_free(session: *mut OffsightSession) {
    unsafe { free(session) }
}

/// Says that the target has stopped again, or was written to. The place goes back to the default, and values expire.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_program_ran(
    session: *mut OffsightSession,
    error: *mut *mut OffsightDiagnostic,
) -> bool {
    unsafe { guard(error, || exclusive(session).map(|session| session.0.program_ran()).map(|()| true)) }
}

/// As `offsight_program_ran`, when a library or a kernel was also loaded or unloaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_modules_changed(
    session: *mut OffsightSession,
    error: *mut *mut OffsightDiagnostic,
) -> bool {
    unsafe { guard(error, || Ok(exclusive(session)?.0.modules_changed().map(|()| true)?)) }
}

/// How many threads there are. They are numbered from 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_thread_count(session: *const OffsightSession) -> usize {
    quietly(|| Ok(unsafe { shared(session) }?.0.threads().len()))
}

/// A line for people for each of a thread's frames, innermost first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_frames(
    session: *const OffsightSession,
    thread: usize,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightStrings {
    unsafe {
        guard(error, || {
            Ok(handle(OffsightStrings::of(shared(session)?.0.frames(thread)?.map(|frame| frame.to_string()))))
        })
    }
}

/// Moves to a thread's innermost frame that has source lines and is not in the C or C++ runtime.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_select_thread(
    session: *mut OffsightSession,
    thread: usize,
    error: *mut *mut OffsightDiagnostic,
) -> bool {
    unsafe { guard(error, || Ok(exclusive(session)?.0.select_thread(thread).map(|()| true)?)) }
}

/// Moves to a frame of the current thread. Frames are numbered from 0, and inlined ones count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_select_frame(
    session: *mut OffsightSession,
    frame: usize,
    error: *mut *mut OffsightDiagnostic,
) -> bool {
    unsafe { guard(error, || Ok(exclusive(session)?.0.select_frame(frame).map(|()| true)?)) }
}

/// Moves to the current thread's innermost frame with this unqualified name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_select_function(
    session: *mut OffsightSession,
    name: *const c_char,
    error: *mut *mut OffsightDiagnostic,
) -> bool {
    unsafe { guard(error, || Ok(exclusive(session)?.0.select_function(text(name)?).map(|()| true)?)) }
}

/// Evaluates an expression at the current place. `whatis X` and `ptype X` describe a type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_evaluate(
    session: *mut OffsightSession,
    expression: *const c_char,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightAnswer {
    unsafe {
        guard(error, || {
            let text = text(expression)?;
            let answer = exclusive(session)?.0.evaluate(text).map_err(|why| OffsightDiagnostic::about(&why, text))?;
            Ok(handle(OffsightAnswer::of(&answer, text)))
        })
    }
}

/// The same expression in plain C, as a list of one string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_lower(
    session: *mut OffsightSession,
    expression: *const c_char,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightStrings {
    unsafe {
        guard(error, || {
            let text = text(expression)?;
            let plain = exclusive(session)?.0.lower(text).map_err(|why| OffsightDiagnostic::about(&why, text))?;
            Ok(handle(OffsightStrings::of([plain])))
        })
    }
}

/// The names that can continue the text before a cursor. Each replaces the text from the offset `*start` on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_complete(
    session: *const OffsightSession,
    before_cursor: *const c_char,
    start: *mut usize,
    error: *mut *mut OffsightDiagnostic,
) -> *mut OffsightStrings {
    unsafe {
        guard(error, || {
            let completion = shared(session)?.0.complete(text(before_cursor)?);
            *exclusive(start)? = completion.start;
            Ok(handle(OffsightStrings::of(completion.candidates)))
        })
    }
}

/// A handle that any thread may use, at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_canceller_new(session: *const OffsightSession) -> *mut OffsightCanceller {
    quietly(|| Ok(handle(OffsightCanceller(unsafe { shared(session) }?.0.canceller()))))
}

/// While this is true, what is running and every later evaluation ends with the code `cancelled`.
/// It is safe in a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_canceller_set(canceller: *const OffsightCanceller, is_cancelled: bool) {
    // SAFETY: NULL or a live handle. `shared` is avoided, since its error would allocate.
    match unsafe { canceller.as_ref() } {
        Some(canceller) if is_cancelled => canceller.0.cancel(),
        Some(canceller) => canceller.0.reset(),
        None => {}
    }
}

/// Frees a canceller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_canceller_free(canceller: *mut OffsightCanceller) {
    unsafe { free(canceller) }
}
