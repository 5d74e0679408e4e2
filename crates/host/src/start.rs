//! The strings that the kernel put on a program's first stack.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::memory::Memory;
use crate::notes::Auxv;

const MAX_PATH: usize = 4096;
/// The environment comes last, and real ones are much smaller.
const MAX_ENVIRONMENT: u64 = 256 << 10;

fn path_from(bytes: &[u8]) -> Option<PathBuf> {
    let text = bytes.split(|byte| *byte == 0).next().filter(|text| !text.is_empty())?;
    Some(OsStr::from_bytes(text).into())
}

/// The folder that the program was started in, if a shell said so in `$PWD`.
pub(crate) fn folder(memory: &dyn Memory, auxv: &Auxv) -> Option<PathBuf> {
    let end = auxv.get(Auxv::EXECUTED)?;
    let start = auxv.get(Auxv::RANDOM)?.max(end.saturating_sub(MAX_ENVIRONMENT));
    let strings = memory.bytes(start, end.checked_sub(start)?)?;
    path_from(&strings[memchr::memmem::rfind(&strings, b"\0PWD=/")? + 5..])
}

/// The path that was given to `execve`.
pub(crate) fn executable(memory: &dyn Memory, auxv: &Auxv) -> Option<PathBuf> {
    let mut text = [0; MAX_PATH];
    // The name ends just before the stack does, and what was read by then is kept.
    let _ = memory.read(auxv.get(Auxv::EXECUTED)?, &mut text);
    path_from(&text)
}
