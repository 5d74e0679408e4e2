//! The system calls that nix lacks, or has only for the signals that it can name. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

pub mod process;
pub mod trace;
