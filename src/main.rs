//! The `offsight` command.

use std::process::ExitCode;

/// Resolving makes many small allocations, and a first answer spends much of its time in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    offsight_cli::main()
}
