//! Live processes: one that is held for a moment, and the parts of that which a lasting tracer needs too.

mod dump;
mod maps;
mod memory;
mod process;
mod tracer;

pub use dump::write_core;
pub use memory::ProcessMemory;
pub use tracer::{has_ended, is_interrupted, read_thread, restart, status_field, why_denied};
