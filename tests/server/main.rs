//! `offsight serve`, driven through its pipes.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;

mod client;
mod hover;
mod manual;
mod methods;
mod neovim;
mod protocol;
mod rebuilding;
mod symbols;
mod watches;
