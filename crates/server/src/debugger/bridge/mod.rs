//! A session in the terms of another debugger: its frames, types, values and breakpoints.

mod conditions;
mod frames;
mod locations;
mod types;
mod values;

pub use conditions::Condition;
pub use types::{Named, SharedType};
pub use values::{Content, Kept, SharedValue};

/// A session, as another debugger sees it.
pub struct Bridge<'a>(pub &'a mut offsight_session::Session);

impl Bridge<'_> {
    fn enter<T>(&self, work: impl FnOnce(&offsight_workspace::Context<'_>) -> T) -> T {
        offsight_session::enter(self.0, work)
    }
}
