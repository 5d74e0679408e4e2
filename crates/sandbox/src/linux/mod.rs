//! The sandbox on x86-64 Linux.

mod ambient;
mod confine;
mod exception;
mod execution;
mod explain;
mod hooks;
mod layout;
mod pages;
mod partial;
mod process;
mod stepping;
mod stub;
mod system_call;
mod tracee;

pub use process::ScratchProcess;
