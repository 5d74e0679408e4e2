//! The sandbox on Linux. What depends on the processor is in `processor`.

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
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;
mod stepping;
mod stub;
mod system_call;
mod tracee;

pub use process::ScratchProcess;
