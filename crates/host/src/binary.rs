//! A binary on disk: whether it is the one that a program loaded, and which of its bytes stand for the program's.

use std::path::Path;

use object::elf;
use offsight_image::{Bytes, Elf, ElfError, Segment};
use offsight_machine::{Machine, UNSUPPORTED};

use crate::OpenError;
use crate::memory::{Memory, words};

/// The smallest page. AArch64 also has those of 16 and 64 KiB, which only the end of a mapped file shows.
pub(crate) const PAGE: u64 = 4096;
const HEADER_SIZE: usize = 64;
/// Bounds the work on a file whose segments all overlap.
const MAX_SEGMENTS: usize = 64;
/// How many pages of each segment are compared, if the file has no debug info.
const SAMPLED_PAGES: usize = 256;

/// Opens an executable or a shared library.
pub(crate) fn open(path: &Path) -> Result<Elf, OpenError> {
    let refuse = |why: &dyn std::fmt::Display, remedy| OpenError::file("executable", path, why, remedy);
    let bytes = Bytes::map(path).map_err(|error| OpenError::io("executable", path, &error))?;
    let binary = Elf::parse(bytes).map_err(|error| match error {
        ElfError::NotElf => refuse(&error, "give the program's binary, not a script or a source file"),
        ElfError::Foreign => refuse(&error, "use a debugger for that machine"),
        ElfError::Damaged(_) => refuse(&error, "copy or build it again"),
    })?;
    match binary.kind {
        elf::ET_CORE => Err(refuse(&"it is a core", "pass it with --core")),
        _ if Machine::of(binary.machine).is_none() => {
            Err(refuse(&format!("it is for another processor, and {UNSUPPORTED}"), "use a debugger for that machine"))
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
pub(crate) fn dynamic_entries(binary: &Elf) -> Vec<(elf::DynamicTag, u64)> {
    let segment = binary.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC);
    let data = segment.and_then(|segment| binary.bytes.part(segment.offset, segment.file_size)).unwrap_or(Bytes::EMPTY);
    let entries = data.as_chunks::<16>().0.iter().filter_map(|entry| words(entry).next().zip(words(entry).nth(1)));
    entries.take_while(|(tag, _)| *tag != 0).map(|(tag, value)| (elf::DynamicTag(tag as i64), value)).collect()
}

/// Whether the dynamic linker may write to read-only segments. A library can say that it does, and have no such relocation.
fn patches_code(binary: &Elf, dynamic: &[(elf::DynamicTag, u64)]) -> bool {
    let value = |wanted| dynamic.iter().find(|(tag, _)| *tag == wanted).map(|(_, value)| *value);
    let only_writes_data = || {
        let (table, size) = value(elf::DT_RELA)
            .zip(value(elf::DT_RELASZ))
            .filter(|_| value(elf::DT_REL).or(value(elf::DT_RELR)).is_none())?;
        let segment = binary.loads().find(|segment| holds(segment, table))?;
        let table = binary.bytes.part(segment.offset.checked_add(table - segment.address)?, size)?;
        let code: Vec<&Segment> = binary.loads().filter(|segment| !segment.writable).collect();
        let mut places = table.as_chunks::<24>().0.iter().filter_map(|entry| words(entry).next());
        Some(code.len() <= MAX_SEGMENTS && !places.any(|at| code.iter().any(|segment| holds(segment, at))))
    };
    (value(elf::DT_TEXTREL).is_some() || value(elf::DT_FLAGS).is_some_and(|flags| flags & elf::DF_TEXTREL.0 != 0))
        && only_writes_data() != Some(true)
}

fn holds(segment: &Segment, address: u64) -> bool {
    address.checked_sub(segment.address).is_some_and(|offset| offset < segment.file_size)
}

/// The parts of a binary that are the same in memory as in the file, by their address before any bias.
pub(crate) fn constant_parts(binary: &Elf) -> Vec<(u64, Bytes)> {
    let dynamic = dynamic_entries(binary);
    if patches_code(binary, &dynamic) {
        return Vec::new();
    }
    // patchelf moves the dynamic symbols to a writable segment of their own, which nothing writes to.
    let tables: Vec<u64> = dynamic
        .iter()
        .filter(|(tag, _)| matches!(*tag, elf::DT_STRTAB | elf::DT_SYMTAB))
        .map(|entry| entry.1)
        .take(2)
        .collect();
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

/// A checksum of the whole file. A rebuild can change the debug info and leave the code as it was.
pub(crate) fn checksum(binary: &Elf) -> u64 {
    crc32fast::hash(&binary.bytes).into()
}

/// What shows that a file is the one that was loaded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Proof {
    /// Its build id, or a checksum.
    Identity,
    /// Its layout, and any bytes that the memory holds. Another build may have the same.
    Likeness,
}

/// A file that nothing tells apart from the one that was loaded.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    pub bias: u64,
    pub proof: Proof,
}

/// Compares a file with the first page of the one that was loaded at `header`, if the memory holds that page.
pub(crate) fn compare(binary: &Elf, memory: &dyn Memory, header: u64) -> Result<Fit, String> {
    let fit = |proof| Ok(Fit { bias: header.wrapping_sub(header_address(binary)), proof });
    let Some(page) = memory.bytes(header, PAGE) else { return fit(Proof::Likeness) };
    let loaded_id = Elf::parse(page.clone()).ok().and_then(|loaded| loaded.build_id());
    match (loaded_id, binary.build_id()) {
        (Some(loaded), Some(own)) if loaded == own => fit(Proof::Identity),
        (Some(loaded), Some(own)) => Err(format!("it has build id {own}, and the program had {loaded}")),
        (Some(loaded), None) => Err(format!("it has no build id, and the program had {loaded}")),
        (None, _) => {
            // `strip` rewrites the ELF header, and the loader relocates a writable first segment.
            let first = binary.loads().next().filter(|first| first.offset == 0);
            let headers_end = (HEADER_SIZE + 56 * binary.segments.len()) as u64;
            let end = first.map_or(0, |first| if first.writable { headers_end } else { first.file_size }).min(PAGE);
            let compared = HEADER_SIZE..end as usize;
            match binary.bytes.get(compared.clone()) == page.get(compared) {
                true => fit(Proof::Likeness),
                false => Err("its headers differ from those that the program had".into()),
            }
        }
    }
}

/// [`compare`], and then [`compare_contents`] if there is no build id.
pub(crate) fn compare_all(binary: &Elf, memory: &dyn Memory, header: u64) -> Result<Fit, String> {
    let fit = compare(binary, memory, header)?;
    if fit.proof != Proof::Identity {
        compare_contents(binary, memory, fit.bias)?;
    }
    Ok(fit)
}

/// Compares the code and constants that the memory happens to hold with the file's.
/// Two builds without a build id often have the same headers.
///
/// A large file without debug info is sampled: DPC++'s runtime has 200 MB, all of which `gcore` dumps. Such a file adds
/// only symbols and unwind tables to what the memory holds, and a build that moves those differs all over.
pub(crate) fn compare_contents(binary: &Elf, memory: &dyn Memory, bias: u64) -> Result<(), String> {
    let breakpoint = Machine::of(binary.machine).unwrap_or(Machine::DEFAULT).breakpoint;
    if memory.has_file_at(header_address(binary).wrapping_add(bias), &binary.bytes) {
        return Ok(());
    }
    let mut loaded = [0; PAGE as usize];
    for (start, bytes) in constant_parts(binary).into_iter().take(MAX_SEGMENTS) {
        let skipped = if start == header_address(binary) { HEADER_SIZE.min(bytes.len()) } else { 0 };
        let mut address = start.wrapping_add(bias).wrapping_add(skipped as u64);
        let step = if binary.leads_to_debug_info() { 1 } else { (bytes.len() / loaded.len() / SAMPLED_PAGES).max(1) };
        for own in bytes[skipped..].chunks(loaded.len()).step_by(step) {
            let loaded = &mut loaded[..own.len()];
            let differs = |loaded: &[u8]| {
                let mut pairs = loaded.chunks(breakpoint.len()).zip(own.chunks(breakpoint.len()));
                loaded != own && pairs.any(|(a, b)| a != b && a != breakpoint)
            };
            if memory.read(address, loaded).is_ok() && differs(loaded) {
                return Err("its code or constants differ from those that the program had".into());
            }
            address = address.wrapping_add(PAGE * step as u64);
        }
    }
    Ok(())
}
