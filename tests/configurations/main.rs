//! Programs whose flags, macros or specialisations change what types and library classes are made of.

#[path = "../common/mod.rs"]
mod common;

mod contents;
mod data_model;
mod fusing;
mod instances;
mod libraries;
mod listings;
mod messages;
mod program;
mod tensors;
mod versions;
