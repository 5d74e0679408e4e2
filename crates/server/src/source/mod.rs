//! Values in the source of a stopped frame.
//!
//! Debug info says which variables a frame has, but not which one a name at a column means. So the source's own scopes
//! are read, and a value is shown only where the two agree.

mod callee;
mod stopped;
mod values;

pub use callee::callee;
pub use values::{expression_at, frame_action, hints, hover};
