//! From a unit of the debug info to its outline: its source, compiler and flags, and whether they still match it.

pub mod bundled;
pub mod cache;
mod compile_commands;
pub mod compiler;
pub mod confinement;
pub mod flags;
pub mod freshness;
mod namesakes;
pub mod portable;
pub mod preprocessor;
pub mod recipe;
pub mod subprocess;
