//! The methods `offsight/debugger/...`, which the plug-ins for gdb and lldb use.

use serde_json::Value;

use super::Server;
use super::fault::{Fault, Reply};

#[derive(Default)]
pub struct Debuggers {}

pub fn handle(_: &mut Server, method: &str, _: Value) -> Reply {
    Err(Fault::unknown_method(method))
}
