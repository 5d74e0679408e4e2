//! Runs one plan at many places.
//!
//! What does not depend on the indices is computed once. The rest is compiled to operations on columns, with one
//! entry for each place of a batch. Columns never word an error or a note: a place that meets one, or any step that
//! has no column form, is evaluated again by the ordinary runner. So the results are those of one-at-a-time evaluation.

mod arithmetic;
mod columns;
mod compile;
mod findings;
mod load;
mod ordered;
mod program;
mod runner;
mod sweep;
mod temporary;

pub use findings::{Collect, Findings, Shown};
pub use ordered::{Pace, Serve, in_order};
pub use sweep::{Question, Sweep, Tile, Words};
