//! `offsight dap`, as editors use it. The client checks each message that it gets against the protocol's schema.

#[path = "../common/mod.rs"]
mod common;
#[path = "../stops/project.rs"]
#[allow(dead_code)]
mod project;

mod built;
mod client;
mod console;
mod editors;
mod jobs;
mod lanes;
mod live;
mod protocol;
mod schema;
mod stacks;
mod variables;
mod wire;
