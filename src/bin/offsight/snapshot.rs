//! `snapshot`.

use std::io::{self, Write};
use std::path::Path;

use offsight::{Session, escape};

use crate::output::count;
use crate::{Outcome, Status};

pub fn run(session: &Session, path: &Path) -> Outcome {
    let written = session.snapshot(path)?;
    let mut out = io::stdout();
    writeln!(
        out,
        "wrote {} ({} bytes): {}, {} bytes of memory, {}",
        escape(&path.to_string_lossy()),
        written.file_size,
        count(session.threads().len(), "thread"),
        written.memory_size,
        count(written.device_objects, "JIT object"),
    )?;
    let verdict = if written.is_cut_short { "some memory was beyond the limits" } else { "within the limits" };
    writeln!(out, "{verdict}: {}", written.limits)?;
    Ok(Status::Answered)
}
