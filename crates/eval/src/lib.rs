//! Unwinds a stopped program, runs plans on it and shows their values.
//!
//! A [`Process`] wraps a [`Target`] and lists its [`StackFrame`]s. An [`Evaluator`] runs plans in one frame.
//! Nothing here writes to the target: temporaries live in scratch memory of the evaluator's own.

mod appearance;
mod authorship;
mod call;
mod call_site;
mod children;
mod context;
mod corruption;
mod describe;
mod direct;
mod dynamic;
mod evaluator;
mod exception;
mod facts;
mod float_mode;
mod frame;
mod grid;
mod lane;
mod last_words;
mod linker;
pub mod math;
pub mod memory;
#[cfg(test)]
mod mock;
mod native;
mod outlined;
mod probe;
mod process;
mod reach;
mod region;
mod run;
mod scratch;
mod show;
mod sycl;
#[cfg(test)]
mod tests;
mod tls;
mod unwind;
mod variable;
mod whois;

pub use call::{CallBlock, Calls, Changes, MachineCall, MachineResult, Page, Sandbox};
pub use describe::describe;
pub use evaluator::{Evaluator, Saved, Value};
pub use exception::Exception;
pub use frame::StackFrame;
pub use last_words::FutexWait;
use offsight_location as location;
use offsight_machine::Registers;
use offsight_target::{Focus, Gpu, LoadedModule, MemoryCause, MemoryError, RecordedFrame, Target};
pub use outlined::outlined_from;
pub use probe::Probe;
pub use process::Process;
pub use reach::{Limits, Reached};
pub use run::Runner;
pub use scratch::Scratch;
pub use show::{Format, escape};
pub use whois::{CallSite, Nearby, Ownership, Part, Routine, StackSlot};

use offsight_resolver::{Code, Diagnostic, Span};

/// A refusal whose place in the expression is filled in by the step that meets it.
fn refusal(code: Code, message: impl Into<String>) -> Box<Diagnostic> {
    Diagnostic::new(code, message, Span::default())
}
