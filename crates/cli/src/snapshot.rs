//! `snapshot`.

use std::io::{self, Write};
use std::path::Path;

use offsight_session::Session;
use offsight_workspace::escape;

use offsight_report::text::count;
use offsight_report::{Outcome, Status};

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
    let list = |names: &[String]| escape(&names.join(", "));
    match &written.cleared {
        None => writeln!(
            out,
            "the target lacks its arguments and environment, so pieces of them that are left elsewhere could not be found"
        )?,
        Some(cleared) if cleared.from.is_empty() => {
            writeln!(out, "left out the arguments and the environment, and found no residue of them")?
        }
        Some(cleared) => writeln!(
            out,
            "left out the arguments and the environment, and cleared {} and {} that held pieces of {}",
            count(cleared.bytes as usize, "byte"),
            count(cleared.registers, "register"),
            list(&cleared.from)
        )?,
    }
    if let Some(cleared) = written.cleared.filter(|cleared| !cleared.kept.is_empty()) {
        writeln!(out, "kept what variables hold as text, which has all or part of {}", list(&cleared.kept))?;
    }
    Ok(Status::Answered)
}
