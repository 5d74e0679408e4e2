//! Compiling missing code: what is refused without a compiler, what a stranger's files cannot do, and that a changed
//! source or flag never gives a silently wrong value.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../common/mod.rs"]
mod common;
mod copies;
mod lookup;
mod overloading;
mod places;
mod project;
mod regions;
mod results;
mod source;
mod traps;
mod trust;
mod unknown_flags;
