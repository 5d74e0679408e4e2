//! Decides what an expression needs beyond debug info, and supplies it: the unit's outline, or code that is compiled.
//!
//! `policy` makes every such decision. `units` finds a stop in its unit's outline. For a compilation, `scaffold` writes
//! a thunk into the preprocessed unit, `translate` turns that text into an object, and `link` binds the object to the
//! program's own functions and data. A `job` takes one expression through these. The result is an ordinary plan,
//! whose one call runs in the sandbox.
#![allow(non_upper_case_globals)]

mod archived;
mod certainty;
mod compile_error;
mod constructs;
mod cuda;
mod hidden;
mod instance;
mod job;
mod link;
mod pack;
mod policy;
mod refusals;
mod remembered;
mod scaffold;
mod stop;
mod symbols;
mod translate;
mod units;

use offsight_resolver::{Diagnostic, Span};
pub use offsight_source::{GivenFlags, Remedy, Setting, Settings, Unavailable};
pub use pack::Pack;
pub use policy::{Basis, Planned, Planner, Purpose, Reach, Setup};
pub use stop::StopPoint;

/// Why there is no compiled value.
#[derive(Debug)]
enum Failure {
    /// The expression could not be tried.
    Source(offsight_source::Failure),
    /// The compiler's own message.
    IllFormed(String, Span),
    Refused(Box<Diagnostic>),
}

impl From<offsight_source::Failure> for Failure {
    fn from(failure: offsight_source::Failure) -> Failure {
        Failure::Source(failure)
    }
}

impl From<Unavailable> for Failure {
    fn from(missing: Unavailable) -> Failure {
        Failure::Source(missing.into())
    }
}

impl From<Box<Diagnostic>> for Failure {
    fn from(refusal: Box<Diagnostic>) -> Failure {
        Failure::Refused(refusal)
    }
}
