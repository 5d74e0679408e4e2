//! CUDA core dumps from an H200. `fixtures/cuda/` has their programs.

mod bad_input;
mod command;
#[path = "../common/mod.rs"]
mod common;
mod dump;
mod explain;
mod fast_maths;
mod hardware;
mod lanes;
mod models;
mod variables;
