//! The cores in a folder, and what each says of itself without being opened.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use object::elf;
use offsight_image::{Bytes, DebugSearch, Elf};
use offsight_workspace::Error;

use super::identity::{Environment, Identity};
use crate::fold::{Digest, digest};

const AT_RANDOM: u64 = 25;
const AT_EXECFN: u64 = 31;
/// Where `NT_PRPSINFO` has the process's id and its program's name.
const PID: usize = 24;
const PROGRAM: std::ops::Range<usize> = 40..56;
/// Linux's usual limit on arguments and environment is a third of this.
const MAX_STRINGS: u64 = 6 << 20;

#[derive(Default)]
pub(super) struct Glance {
    pub identity: Option<Identity>,
    pub pid: Option<u32>,
    /// The start of the program's name.
    pub program: Vec<u8>,
    /// Of those after the program's name.
    pub arguments: Option<Digest>,
    /// As Hydra calls its job, once it has started MPI.
    pub job_name: Option<Vec<u8>>,
    pub date: Option<SystemTime>,
}

fn words(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// The first stack holds `argc`, the pointers to the arguments and to the environment, the auxiliary vector, and then
/// the strings: the arguments, the environment and the executable's name.
fn arguments_and_environment(core: &Elf, auxv: &[u8]) -> Option<(Option<Bytes>, Bytes)> {
    let entry =
        |key| auxv.chunks_exact(16).find(|pair| words(pair).next() == Some(key)).and_then(|it| words(it).last());
    let (mut start, end) = (entry(AT_RANDOM)?, entry(AT_EXECFN)?);
    let stack = core.loads().find(|segment| start.wrapping_sub(segment.address) < segment.file_size)?;
    let part = |from: u64, to: u64| {
        let is_inside = to.checked_sub(stack.address)? <= stack.file_size && to.checked_sub(from)? <= MAX_STRINGS;
        core.bytes.part(stack.offset.checked_add(from.checked_sub(stack.address)?)?, to - from).filter(|_| is_inside)
    };
    // An argument may look like a variable.
    let pointers = part(start.saturating_sub(MAX_STRINGS).max(stack.address), start)?;
    let mut own = None;
    if let Some(vector) = memchr::memmem::rfind(&pointers, auxv.get(..32)?) {
        let arguments = words(&pointers[..vector]).rev().skip_while(|word| *word == 0).skip_while(|word| *word != 0);
        let arguments: Vec<u64> = arguments
            .skip(1)
            .take_while(|word| *word >= MAX_STRINGS)
            .filter(|word| (start..end).contains(word))
            .collect();
        let end_of = |string: &u64| Some(string + memchr::memchr(0, &part(*string, end)?)? as u64);
        if let Some((first, last)) = arguments.iter().min().zip(arguments.iter().max()) {
            start = end_of(last)?;
            own = part(end_of(first)?, start);
        }
    }
    Some((own, part(start, end)?))
}

fn read(core: &Elf) -> Glance {
    let (mut glance, mut auxv) = (Glance::default(), None);
    let segment = core.segments.iter().find(|segment| segment.kind == elf::PT_NOTE);
    let Some((notes, segment)) = segment.and_then(|it| Some((core.bytes.part(it.offset, it.file_size)?, it))) else {
        return glance;
    };
    for note in offsight_image::notes(&notes, segment.alignment).filter(|note| note.owner == b"CORE") {
        if note.kind == elf::NT_PRPSINFO {
            glance.pid = note.data.get(PID..).and_then(|rest| Some(u32::from_le_bytes(*rest.first_chunk()?)));
            glance.program = note.data.get(PROGRAM).unwrap_or_default().into();
        } else if note.kind == elf::NT_AUXV {
            auxv = Some(note.data);
        }
    }
    if let Some((arguments, environment)) = auxv.and_then(|auxv| arguments_and_environment(core, auxv)) {
        let environment = Environment(&environment);
        glance.identity = environment.identity();
        if environment.get("PMI_FD").or(environment.get("PMI_PORT")).is_some() {
            glance.job_name = super::hydra::job_name(core);
        }
        glance.arguments = arguments.map(|arguments| digest(&&arguments[..]));
    }
    glance
}

pub(super) fn plain_identity(path: &Path) -> Option<Identity> {
    read(&Elf::parse(Bytes::map(path).ok()?).ok()?).identity
}

/// As in `core`, `core.123.zst`, `app.core` or `core.app.1000.1a2b.123`, and not as in `core.cpp`.
fn is_named_as_core(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut parts: Vec<&str> = name.split(['.', '-', '_']).collect();
    parts.pop_if(|last| ["zst", "xz", "gz", "lz4"].contains(last));
    let is_word = |part: &&str| ["core", "nvcore", "nvcudmp"].contains(part);
    let is_ending = |last: &&str| is_word(last) || !last.is_empty() && last.bytes().all(|byte| byte.is_ascii_digit());
    parts.iter().any(is_word) && parts.last().is_some_and(is_ending)
}

/// `None` if the file is no dump, and its name does not say that it should be one.
pub(super) fn glance(path: &Path, search: &DebugSearch) -> Option<Glance> {
    let dated = |glance| Glance { date: path.metadata().and_then(|file| file.modified()).ok(), ..glance };
    // A GPU's dump has no environment, so it is not worth unpacking.
    if path.to_string_lossy().contains(".nvcore.") && is_named_as_core(path) {
        return Some(dated(Glance::default()));
    }
    let bytes = offsight_host::read_dump(path, search).unwrap_or_default();
    match Elf::parse(bytes.clone()) {
        Ok(core) => (core.kind == elf::ET_CORE).then(|| dated(read(&core))),
        Err(_) => {
            let is_core = bytes.starts_with(b"\x7fELF") && bytes.get(16..18) == Some(&[4, 0]);
            let is_archive = bytes.starts_with(b"PK") && path.extension() == Some("zip".as_ref());
            (is_core || is_archive || is_named_as_core(path)).then(|| dated(Glance::default()))
        }
    }
}

/// A folder's files and its folders, each in order. Hidden ones are left out.
pub(super) fn entries(folder: &Path) -> Result<[Vec<PathBuf>; 2], Error> {
    let listed = fs::read_dir(folder).map_err(|error| {
        Error::new(
            format!("cannot read the folder `{}`: {error}", folder.display()),
            "check the path and its permissions",
        )
    })?;
    let mut both = [Vec::new(), Vec::new()];
    for entry in listed.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        both[usize::from(is_folder)].push(entry.path());
    }
    both.iter_mut().for_each(|paths| paths.sort());
    Ok(both)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_can_say_that_a_file_should_be_a_core() {
        let names = ["core", "core.12", "a.core", "core.a.1.zst", "core.cpp", "score.1", "core-notes.txt", "ready.12"];
        let verdicts = names.map(|name| super::is_named_as_core(name.as_ref()));
        assert_eq!(verdicts, [true, true, true, true, false, false, false, false]);
    }
}
