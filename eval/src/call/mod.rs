//! Calls of the program's functions.

/// What a stop keeps for calls.
#[derive(Default)]
pub struct Calls {}
