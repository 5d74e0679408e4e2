//! Runs a program until it crashes, or until a condition holds at a line.
//!
//! `tracee` keeps the program behaving as it does alone, and knows only addresses. `watch` knows the place and the
//! expressions, and [`Run`] joins the two. `docs/dev/running.md` has the reasons.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![warn(missing_docs)]

mod core_file;
mod hit;
mod hooks;
mod launch;
mod place;
mod run;
mod sys;
mod terminal;
mod tracee;
mod watch;

pub use core_file::{CoreFile, WrittenCore, rank};
pub use launch::NotStarted;
pub use run::{Event, Run};
pub use terminal::Terminal;
pub use watch::{Match, Refusal, Request};
