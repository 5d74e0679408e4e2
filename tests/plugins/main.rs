//! The plug-ins, in real gdb and lldb: on live programs, through gdbserver and on cores.

#[path = "../common/mod.rs"]
mod common;
mod conditions;
mod debuggers;
mod gdb;
mod interrupts;
mod lldb;
mod spin;
mod sycl;
