//! What an address is, and what a parallel runtime is doing: the parts that need frames and machine code.

mod elements;
mod getter;
mod owners;
mod routine;
mod search;

pub use getter::Fetched;
pub use owners::{Ownership, StackSlot};
pub use routine::{CallSite, Callee, Routine};
pub use search::{Nearby, Part};
