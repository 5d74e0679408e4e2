//! Why a program called `abort`, from the frames that lead there and the runtimes' own records.

use offsight_eval::{Evaluator, StackFrame};
use offsight_workspace::Context;

use super::Cause;
use super::code::Run;
use super::finding::{Finding, is_allocator, plain_symbol};
use super::statement::Symptom;

/// How far out `std::terminate` is looked for, past the program's own handler.
const MAX_DEPTH: usize = 64;
/// While one of these runs, the stack is as it was at the throw.
const THROWS: [&str; 3] = ["cxa_throw", "cxa_rethrow", "rethrow_exception"];
const TERMINATES: [&str; 5] =
    ["ZSt9terminatev", "call_terminate", "cxxabiv111__terminate", "gxx_personality", "call_unexpected"];
/// How the messages of glibc's `malloc_printerr` start.
const COMPLAINTS: [&str; 11] = [
    "free(",
    "malloc",
    "realloc(",
    "double free",
    "corrupted",
    "munmap_chunk(",
    "mremap_chunk(",
    "invalid fastbin",
    "int_mallinfo(",
    "break adjusted",
    "Fatal glibc error: malloc",
];

/// The index of the outermost frame whose symbol has one of these parts.
fn outermost(frames: &[StackFrame], parts: &[&str]) -> Option<usize> {
    frames.iter().rposition(|frame| parts.iter().any(|part| plain_symbol(frame).contains(part)))
}

fn from_message(message: String, origin: usize, is_assertion: bool) -> Finding {
    let (cause, what, symptom) = match &message {
        text if COMPLAINTS.iter().any(|start| text.starts_with(start)) || text.contains("malloc.c:") => {
            let symptom = match text {
                _ if text.contains("double free detected") || text.contains("(fasttop)") => Some(Symptom::FreedTwice),
                _ if text.ends_with("invalid pointer") => Some(Symptom::NoBlock),
                _ => None,
            };
            (Cause::Heap, "heap corruption", symptom)
        }
        text if is_assertion || text.starts_with("Assertion `") => {
            (Cause::Assertion, "failed assertion", Some(Symptom::Assertion))
        }
        // `_FORTIFY_SOURCE` and the stack protector.
        text if text.starts_with("*** ") => (Cause::Assertion, "failed check", None),
        _ => (Cause::Abort, "abort", None),
    };
    let is_late = cause == Cause::Heap && !matches!(symptom, Some(Symptom::FreedTwice));
    let finding = Finding { message: Some(message), symptom, ..Finding::new(cause, what, origin) };
    match is_late {
        true => finding
            .noting("the allocator notices damage late, so an earlier overrun or use after free may be the cause"),
        false => finding,
    }
}

/// A check of a hardened C++ library. Its text is only printed, so it is taken from the call's arguments.
fn hardened(context: &Context<'_>, frames: &[StackFrame], origin: usize) -> Option<Finding> {
    let index = outermost(
        frames,
        &["glibcxx_assert_fail", "replacement_assert", "libcpp_verbose_abort", "Error_formatter8_M_error"],
    )?;
    let run = frames.get(index + 1).and_then(|caller| Run::up_to(context, caller));
    let text = |argument| context.evaluator().c_string(run.as_ref()?.argument(context, argument)?);
    let message = match plain_symbol(&frames[index]) {
        name if name.contains("verbose_abort") => {
            text(0).and_then(|format| if format == "%s" { text(1) } else { Some(format) })
        }
        name if name.contains("assert") => text(3).map(|condition| format!("Assertion '{condition}' failed.")),
        _ => None,
    };
    // libc++ starts with its header's path.
    let message =
        message.map(|text| text[text.find("assertion ").or(text.find("Assertion ")).unwrap_or(0)..].trim().to_string());
    let symptom = Some(Symptom::OutOfRange { is_thrown: false });
    Some(Finding { message, symptom, ..Finding::new(Cause::Assertion, "failed check", origin) })
}

fn terminated(context: &Context<'_>, frames: &[StackFrame], origin: usize) -> Option<Finding> {
    let throw = outermost(frames, &THROWS);
    let index = throw.max(outermost(frames, &TERMINATES).or(outermost(frames, &["pure_virtual"])))?;
    let (db, origin) = (context.db, origin + index + 1);
    let aborted = |note: &str| Some(Finding::new(Cause::Abort, "std::terminate", origin).noting(note));
    let is_called_by = |name: &str| {
        frames[index + 1..]
            .iter()
            .take(3)
            .any(|caller| caller.function(db).is_some_and(|own| own.starts_with("std::") && own.contains(name)))
    };
    if outermost(frames, &["cxa_pure_virtual"]).is_some() {
        return aborted(
            "a pure virtual function was called, as happens while an object is constructed or destroyed, or after that",
        );
    } else if is_called_by("thread::~thread") {
        return aborted("a std::thread was destroyed that was neither joined nor detached");
    } else if is_called_by("thread::operator=") {
        return aborted("a std::thread was assigned to that was neither joined nor detached");
    }
    let evaluator = Evaluator::new(db, context.process, &frames[0]);
    let Some(exception) = evaluator.handled_exception() else {
        let is_called = outermost(frames, &["cxa_throw"]).is_none();
        return if is_called {
            aborted("no exception was found")
        } else {
            Some(Finding::new(Cause::Exception, "uncaught exception", origin))
        };
    };
    let text = exception.what.or_else(|| evaluator.show(exception.value.as_ref()?, None).ok());
    let name = exception.type_name.replace("::__1::", "::").replace("::__cxx11::", "::");
    let finding = Finding {
        symptom: (name == "std::out_of_range").then_some(Symptom::OutOfRange { is_thrown: true }),
        message: Some(text.map_or(name.clone(), |text| format!("{name}: {text}"))),
        has_moved_on: throw.is_none(),
        ..Finding::new(Cause::Exception, "uncaught exception", origin)
    };
    Some(match throw {
        Some(_) => finding,
        None => finding
            .noting("the stack was unwound to here, as for `noexcept` or a handler, so the throw is no longer on it"),
    })
}

/// Why the frames from `origin` on are aborting, if they are.
pub(super) fn aborted(context: &Context<'_>, frames: &[StackFrame], origin: usize) -> Option<Finding> {
    let frames = &frames[origin..frames.len().min(origin + MAX_DEPTH)];
    let is_runtimes = |frame: &&StackFrame| frame.is_library(context.db) || frame.line().is_none();
    let inside = &frames[..frames.iter().take_while(is_runtimes).count()];
    let abort = inside.iter().position(|frame| plain_symbol(frame) == "abort")?;
    let is_assertion = inside.iter().any(|frame| matches!(plain_symbol(frame), "assert_fail" | "assert_perror_fail"));
    // glibc keeps its last message, also of an abort that the program survived.
    let is_from_libc = is_assertion
        || inside.iter().any(is_allocator)
        || inside
            .get(abort + 1)
            .is_some_and(|caller| caller.module_name(context.db) == inside[abort].module_name(context.db))
            && outermost(inside, &TERMINATES).is_none();
    let with_message = || match Evaluator::new(context.db, context.process, &frames[0]).abort_message() {
        Some(message) => Some(from_message(message, origin, is_assertion)),
        None if inside.iter().any(is_allocator) => Some(Finding::new(Cause::Heap, "heap corruption", origin)),
        None => is_assertion.then(|| Finding {
            symptom: Some(Symptom::Assertion),
            ..Finding::new(Cause::Assertion, "failed assertion", origin)
        }),
    };
    let found = is_from_libc
        .then(with_message)
        .flatten()
        .or_else(|| hardened(context, &frames[..frames.len().min(inside.len() + 1)], origin))
        .or_else(|| terminated(context, frames, origin));
    Some(found.unwrap_or_else(|| Finding::new(Cause::Abort, "abort", origin)))
}
