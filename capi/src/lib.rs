//! The C interface of offsight. `include/offsight.h` is generated from this crate, and opens with the rules that every
//! function shares; those rules are the safety contract of each.
#![warn(missing_docs)]
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod boundary;
mod explanation;
mod options;
mod report;
mod session;
mod target;
mod value;

pub use explanation::*;
pub use options::*;
pub use report::*;
pub use session::*;
pub use target::*;
pub use value::*;
