//! Calls of the program's functions, and the sandbox that they run in.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../common/mod.rs"]
mod common;
mod compiled;
mod live;
mod recorded;
