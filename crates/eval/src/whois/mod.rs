//! What an address is, and what a parallel runtime is doing: the parts that need frames and machine code.

mod elements;
mod owners;
mod routine;
mod search;

pub use owners::{Ownership, StackSlot};
pub use routine::{CallSite, Routine};
pub use search::{Nearby, Part};
