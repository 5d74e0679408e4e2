//! Runs a program's functions in a scratch process, on a private copy of its memory.
//!
//! The process starts empty, and gets each page from the target when the function first touches it. ptrace
//! stops it before any system call, and a seccomp filter closes the ways around that.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;

use offsight_eval::Sandbox;
use offsight_resolver::{Code, Diagnostic, Outcome, Span};

/// Starts a scratch process. It ends when the result is dropped, or when this process ends in any way.
pub fn start() -> Outcome<Box<dyn Sandbox>> {
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    return Ok(Box::new(linux::ScratchProcess::start()?));
    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    Err(no_sandbox("that needs x86-64 or AArch64 Linux"))
}

fn refusal(code: Code, message: impl Into<String>) -> Box<Diagnostic> {
    Diagnostic::new(code, message, Span::default())
}

fn no_sandbox(why: impl std::fmt::Display) -> Box<Diagnostic> {
    refusal(Code::NoSandbox, format!("the program's code cannot be run here: {why}"))
}
