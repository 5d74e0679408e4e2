//! What the plug-ins for gdb and lldb need. It serves the `offsight` command alone, and may change in any release.
#![allow(missing_docs)]

mod conditions;
mod frames;
mod locations;
mod types;
mod values;

pub use conditions::Condition;
pub use types::{Named, SharedType};
pub use values::{Content, Kept, SharedValue};

/// A session, as another debugger sees it.
pub struct Bridge<'a>(pub &'a mut crate::Session);
