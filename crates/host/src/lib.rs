//! Core dumps, snapshots, live processes and bare executables, each as a [`HostTarget`].
//!
//! A byte is taken from a file on disk only if the file matches the program and the program could not
//! have changed the byte. Memory that nothing holds is an error with its cause, never zero.

mod binary;
mod blanks;
mod core_file;
mod data_files;
mod debugger;
mod error;
mod files;
mod host_target;
mod jit;
mod link_list;
mod linker;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod live;
mod manifest;
mod memory;
mod notes;
mod snapshot;
mod start;
mod unpack;
mod writer;

pub use debugger::{Placement, hosted_modules, read_through};
pub use error::{Change, Warning};
pub use host_target::HostTarget;
use offsight_target::OpenError;
pub use snapshot::{Cleared, Recorder, Written, write_privately};
pub use unpack::read_dump;

#[cfg(test)]
mod tests;
