//! Finds the binaries that a program loaded, and tells whether a file is the one that it loaded.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf;
use offsight_eval::LoadedModule;
use offsight_image::{Bytes, DebugSearch, Elf, ElfError, Image, Segment};

use crate::OpenError;
use crate::memory::{Memory, words};

pub(crate) const PAGE: u64 = 4096;
const HEADER_SIZE: usize = 64;
/// Bounds the work on a file whose segments all overlap.
const MAX_SEGMENTS: usize = 64;

/// Opens an executable or a shared library.
pub(crate) fn open_binary(path: &Path) -> Result<Elf, OpenError> {
    let refuse = |why: &dyn std::fmt::Display, remedy| OpenError::file("executable", path, why, remedy);
    let bytes = Bytes::map(path).map_err(|error| OpenError::io("executable", path, &error))?;
    let binary = Elf::parse(bytes).map_err(|error| match error {
        ElfError::NotElf => refuse(&error, "give the program's binary, not a script or a source file"),
        ElfError::Foreign => refuse(&error, "use a debugger for that machine"),
        ElfError::Damaged(_) => refuse(&error, "copy or build it again"),
    })?;
    match binary.kind {
        elf::ET_CORE => Err(refuse(&"it is a core", "pass it with --core")),
        _ if binary.machine != elf::EM_X86_64 => {
            Err(refuse(&"it is for another processor, and only x86-64 is supported", "use a debugger for that machine"))
        }
        elf::ET_EXEC | elf::ET_DYN if binary.whole => Ok(binary),
        elf::ET_EXEC | elf::ET_DYN => {
            Err(refuse(&"it is truncated: its section headers are missing", "copy or build it again"))
        }
        _ => Err(refuse(&"it is not a linked program", "give the executable that it was linked into")),
    }
}

/// The address of the file's first byte, before any bias.
pub(crate) fn header_address(binary: &Elf) -> u64 {
    binary.loads().next().map_or(0, |first| first.address.wrapping_sub(first.offset))
}

pub(crate) fn dynamic_address(binary: &Elf) -> Option<u64> {
    binary.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC).map(|segment| segment.address)
}

/// The tags and values of the dynamic section, as the file has them.
pub(crate) fn dynamic_entries(binary: &Elf) -> Vec<(u64, u64)> {
    let segment = binary.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC);
    let data = segment.and_then(|segment| binary.bytes.part(segment.offset, segment.file_size)).unwrap_or(Bytes::EMPTY);
    let entries = data.as_chunks::<16>().0.iter().filter_map(|entry| words(entry).next().zip(words(entry).nth(1)));
    entries.take_while(|(tag, _)| *tag != 0).collect()
}

/// Whether the dynamic linker may write to read-only segments. A library can say that it does, and have no such relocation.
fn patches_code(binary: &Elf, dynamic: &[(u64, u64)]) -> bool {
    const DT_RELA: u64 = 7;
    const DT_RELASZ: u64 = 8;
    const DT_REL: u64 = 17;
    const DT_TEXTREL: u64 = 22;
    const DT_FLAGS: u64 = 30;
    const DT_RELR: u64 = 36;
    const DF_TEXTREL: u64 = 4;
    let value = |wanted| dynamic.iter().find(|(tag, _)| *tag == wanted).map(|(_, value)| *value);
    let only_writes_data = || {
        let (table, size) =
            value(DT_RELA).zip(value(DT_RELASZ)).filter(|_| value(DT_REL).or(value(DT_RELR)).is_none())?;
        let segment = binary.loads().find(|segment| holds(segment, table))?;
        let table = binary.bytes.part(segment.offset.checked_add(table - segment.address)?, size)?;
        let code: Vec<&Segment> = binary.loads().filter(|segment| !segment.writable).collect();
        let mut places = table.as_chunks::<24>().0.iter().filter_map(|entry| words(entry).next());
        Some(code.len() <= MAX_SEGMENTS && !places.any(|at| code.iter().any(|segment| holds(segment, at))))
    };
    (value(DT_TEXTREL).is_some() || value(DT_FLAGS).is_some_and(|flags| flags & DF_TEXTREL != 0))
        && only_writes_data() != Some(true)
}

fn holds(segment: &Segment, address: u64) -> bool {
    address.checked_sub(segment.address).is_some_and(|offset| offset < segment.file_size)
}

/// The parts of a binary that are the same in memory as in the file, by their address before any bias.
pub(crate) fn constant_parts(binary: &Elf) -> Vec<(u64, Bytes)> {
    const DT_STRTAB: u64 = 5;
    const DT_SYMTAB: u64 = 6;
    let dynamic = dynamic_entries(binary);
    if patches_code(binary, &dynamic) {
        return Vec::new();
    }
    // patchelf moves the dynamic symbols to a writable segment of their own, which nothing writes to.
    let tables: Vec<u64> =
        dynamic.iter().filter(|(tag, _)| matches!(*tag, DT_STRTAB | DT_SYMTAB)).map(|entry| entry.1).take(2).collect();
    let own = dynamic_address(binary);
    let has_moved_tables = |segment: &Segment| {
        segment.offset != 0
            && segment.file_size == segment.memory_size
            && tables.iter().any(|at| holds(segment, *at))
            && !own.is_some_and(|at| holds(segment, at))
    };
    let constant = binary.loads().filter(|segment| !segment.writable || has_moved_tables(segment));
    constant
        .filter_map(|segment| Some((segment.address, binary.bytes.part(segment.offset, segment.file_size)?)))
        .collect()
}

/// The build id, or else a checksum of the code and constants.
pub(crate) fn identity(binary: &Elf) -> String {
    if let Some(id) = binary.build_id() {
        return format!("build id {id}");
    }
    let mut checksum = crc32fast::Hasher::new();
    for segment in binary.loads().take(MAX_SEGMENTS) {
        let bytes = binary.bytes.part(segment.offset, segment.file_size).unwrap_or(Bytes::EMPTY);
        checksum.update(bytes.get(if segment.offset == 0 { HEADER_SIZE } else { 0 }..).unwrap_or_default());
    }
    format!("checksum {:08x}", checksum.finalize())
}

/// Compares a file with the first page of the one that was loaded at `header`.
/// `Ok(false)` means that the memory does not hold that page.
pub(crate) fn compare(binary: &Elf, memory: &dyn Memory, header: u64) -> Result<bool, String> {
    let Some(page) = memory.bytes(header, PAGE) else { return Ok(false) };
    let loaded_id = Elf::parse(page.clone()).ok().and_then(|loaded| loaded.build_id());
    match (loaded_id, binary.build_id()) {
        (Some(loaded), Some(own)) if loaded == own => Ok(true),
        (Some(loaded), Some(own)) => Err(format!("it has build id {own}, and the program had {loaded}")),
        (Some(loaded), None) => Err(format!("it has no build id, and the program had {loaded}")),
        (None, _) => {
            // `strip` rewrites the ELF header, and the loader relocates a writable first segment.
            let first = binary.loads().next().filter(|first| first.offset == 0);
            let headers_end = (HEADER_SIZE + 56 * binary.segments.len()) as u64;
            let end = first.map_or(0, |first| if first.writable { headers_end } else { first.file_size }).min(PAGE);
            let compared = HEADER_SIZE..end as usize;
            match binary.bytes.get(compared.clone()) == page.get(compared) {
                true => Ok(end > 0),
                false => Err("its headers differ from those that the program had".into()),
            }
        }
    }
}

/// Compares the code and constants that the memory happens to hold with the file's.
/// Two builds without a build id often have the same headers.
pub(crate) fn compare_contents(binary: &Elf, memory: &dyn Memory, bias: u64) -> Result<(), String> {
    const BREAKPOINT: u8 = 0xcc;
    let mut loaded = [0; PAGE as usize];
    for (start, bytes) in constant_parts(binary).into_iter().take(MAX_SEGMENTS) {
        let skipped = if start == header_address(binary) { HEADER_SIZE.min(bytes.len()) } else { 0 };
        let mut address = start.wrapping_add(bias).wrapping_add(skipped as u64);
        for own in bytes[skipped..].chunks(loaded.len()) {
            let loaded = &mut loaded[..own.len()];
            let differs =
                |loaded: &[u8]| loaded != own && loaded.iter().zip(own).any(|(a, b)| a != b && *a != BREAKPOINT);
            if memory.read(address, loaded).is_ok() && differs(loaded) {
                return Err("its code or constants differ from those that the program had".into());
            }
            address = address.wrapping_add(PAGE);
        }
    }
    Ok(())
}

/// Where files that a target names may be on this machine.
pub(crate) struct Finder {
    pub search: Arc<DebugSearch>,
    /// The root of a live process, which differs from ours in a container.
    pub root: Option<PathBuf>,
    /// The folders of the core and the executable.
    pub folders: Vec<PathBuf>,
}

pub(crate) enum NotFound {
    Missing,
    Mismatched { path: PathBuf, why: String },
}

impl Finder {
    pub fn new(search: &DebugSearch, neighbours: &[Option<&Path>]) -> Finder {
        let folders = neighbours.iter().filter_map(|path| Some((*path)?.parent()?.to_path_buf())).collect();
        Finder { search: Arc::new(search.clone()), root: None, folders }
    }

    fn candidates(&self, recorded: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Ok(relative) = recorded.strip_prefix("/") {
            paths.extend([self.search.rooted(recorded), recorded.to_path_buf()]);
            paths.extend(self.root.iter().map(|root| root.join(relative)));
        }
        let folders = self.folders.iter().chain(&self.search.sysroot);
        paths.extend(folders.filter_map(|folder| Some(folder.join(recorded.file_name()?))));
        paths.dedup();
        paths
    }

    /// The first file, under any of the recorded names, that `check` accepts.
    pub fn find<T>(
        &self,
        recorded: &[&Path],
        check: impl Fn(&Elf) -> Result<T, String>,
    ) -> Result<(PathBuf, Elf, T), NotFound> {
        let mut failure = NotFound::Missing;
        for path in recorded.iter().flat_map(|name| self.candidates(name)).filter(|path| path.is_file()) {
            let checked =
                open_binary(&path).map_err(|error| error.cause).and_then(|binary| Ok((check(&binary)?, binary)));
            match (checked, &failure) {
                (Ok((verdict, binary)), _) => return Ok((path, binary, verdict)),
                (Err(why), NotFound::Missing) => failure = NotFound::Mismatched { path, why },
                (Err(_), NotFound::Mismatched { .. }) => {}
            }
        }
        Err(failure)
    }

    /// The executable that the user named, or else the one that the target records.
    pub fn executable<T>(
        &self,
        named: Option<&Path>,
        recorded: Option<&Path>,
        check: impl Fn(&Elf) -> Result<T, String>,
    ) -> Result<(PathBuf, Elf, T), OpenError> {
        let mismatch = |path: &Path, why| {
            let cause = format!("the executable `{}` does not match the stopped program: {why}", path.display());
            OpenError::new(cause, "pass the very build that ran, with --exe")
        };
        if let Some(path) = named {
            let binary = open_binary(path)?;
            let verdict = check(&binary).map_err(|why| mismatch(path, why))?;
            return Ok((path.to_path_buf(), binary, verdict));
        }
        let recorded =
            recorded.ok_or_else(|| OpenError::new("the core does not name its executable", "pass it with --exe"))?;
        self.find(&[recorded], check).map_err(|failure| match failure {
            NotFound::Mismatched { path, why } => mismatch(&path, why),
            NotFound::Missing => OpenError::new(
                format!("the core's executable `{}` was not found", recorded.display()),
                "pass it with --exe, put it beside the core, or give --sysroot DIR",
            ),
        })
    }

    pub fn module(&self, path: PathBuf, binary: Elf, bias: u64) -> LoadedModule {
        let image = Arc::new(Image::new(path, binary, self.search.clone()));
        LoadedModule { image, bias, is_device: false, link_map: None }
    }
}
