//! What a stop does not show, and what looking at it must not disturb or give away.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod ambient;
mod blocked;
#[path = "../common/mod.rs"]
mod common;
mod float_mode;
mod kernels;
mod project;
mod recovery;
mod residue;
mod unseen;
