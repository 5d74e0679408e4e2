//! Writes the core of a process whose threads are all stopped, with the content that the kernel would give it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;
use object::elf;
use offsight_machine::{Machine, native};
use offsight_target::{MemoryCause, Thread};

use super::ProcessMemory;
use super::maps::{self, Area};
use crate::binary::PAGE;
use crate::notes;
use crate::writer::{CoreWriter, Load};

/// How much is copied at once.
const CHUNK: u64 = 1 << 20;
/// How much is looked up in `pagemap` at once.
const STRETCH: u64 = 256 << 20;
/// Memory that was never written is kept as a hole, unless it is so large that it can only be a reservation.
const MAX_UNWRITTEN: u64 = 64 << 30;
/// The bits of `pagemap` for a page that is present or swapped.
const EXISTS: u64 = 3 << 62;

/// The bits of `coredump_filter`, as core(5) lists them.
mod filter {
    pub const ANONYMOUS_PRIVATE: u32 = 1 << 0;
    pub const ANONYMOUS_SHARED: u32 = 1 << 1;
    pub const FILE_PRIVATE: u32 = 1 << 2;
    pub const FILE_SHARED: u32 = 1 << 3;
    pub const ELF_HEADERS: u32 = 1 << 4;
    pub const HUGE_PRIVATE: u32 = 1 << 5;
    pub const HUGE_SHARED: u32 = 1 << 6;
    pub const DEFAULT: u32 = 0x33;
}

fn is_shared(area: &Area<'_>) -> bool {
    area.permissions.ends_with(b"s")
}

/// Whether each of its pages that does not exist holds zeros.
fn is_private_memory(area: &Area<'_>) -> bool {
    !is_shared(area) && area.mapping().is_none() && area.name != b"[vdso]"
}

/// How much of an area goes into the core.
fn dumped_size(area: &Area<'_>, filter: u32, memory: &ProcessMemory) -> u64 {
    let (size, file) = (area.range.end - area.range.start, area.mapping());
    let is_readable = area.permissions.starts_with(b"r");
    let kinds = match &file {
        _ if area.name == b"[vdso]" => return size,
        // `MADV_DONTDUMP`, and a device's memory.
        _ if area.has_flag(b"dd") || area.has_flag(b"io") || area.name == b"[vsyscall]" => return 0,
        _ if area.has_flag(b"ht") && is_shared(area) => filter::HUGE_SHARED,
        _ if area.has_flag(b"ht") => filter::HUGE_PRIVATE,
        Some(file) if is_shared(area) && !file.is_deleted => filter::FILE_SHARED,
        _ if is_shared(area) => filter::ANONYMOUS_SHARED,
        Some(_) if area.is_written => filter::ANONYMOUS_PRIVATE | filter::FILE_PRIVATE,
        Some(_) => filter::FILE_PRIVATE,
        None if area.is_written || is_readable && size <= MAX_UNWRITTEN => filter::ANONYMOUS_PRIVATE,
        None => return 0,
    };
    if filter & kinds != 0 {
        return size;
    }
    let mut magic = [0; 4];
    let is_start = is_readable && file.is_some_and(|file| file.is_file_start()) && filter & filter::ELF_HEADERS != 0;
    if is_start && memory.read(area.range.start, &mut magic).is_ok() && magic == elf::ELFMAG {
        native::page_size()
    } else {
        0
    }
}

/// `NT_FILE`.
fn file_note(areas: &[Area<'_>]) -> Vec<u8> {
    let files = || areas.iter().filter(|area| area.mapping().is_some());
    let table = files().flat_map(|area| [area.range.start, area.range.end, area.offset / PAGE]);
    let words = [files().count() as u64, PAGE].into_iter().chain(table);
    words.flat_map(u64::to_le_bytes).chain(files().flat_map(|area| [area.name, b"\0"].concat())).collect()
}

/// The parts of a stretch of private memory that may hold other than zeros. Reading the rest would make page tables.
fn existing(pagemap: Option<&File>, stretch: Range<u64>) -> Vec<Range<u64>> {
    let page = native::page_size();
    let mut entries = vec![[0; 8]; ((stretch.end - stretch.start) / page) as usize];
    if pagemap.is_none_or(|file| file.read_exact_at(entries.as_flattened_mut(), stretch.start / page * 8).is_err()) {
        return vec![stretch];
    }
    let exists = |entry: &[u8; 8]| u64::from_ne_bytes(*entry) & EXISTS != 0;
    let (mut parts, mut start) = (Vec::new(), stretch.start);
    for run in entries.chunk_by(|a, b| exists(a) == exists(b)) {
        let end = start + run.len() as u64 * page;
        parts.extend(exists(&run[0]).then_some(start..end));
        start = end;
    }
    parts
}

fn pieces(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(size as usize).map(move |start| start..range.end.min(start.saturating_add(size)))
}

/// Pages of zeros become holes. So do those that cannot be read, such as a mapping's beyond the end of its file.
fn copy(memory: &ProcessMemory, chunk: Range<u64>, file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    const ZEROS: [u8; PAGE as usize] = [0; _];
    let (buffer, mut done) = (&mut buffer[..(chunk.end - chunk.start) as usize], 0);
    while let Err(error) = memory.read(chunk.start + done as u64, &mut buffer[done..]) {
        if error.cause == MemoryCause::Ended {
            return Err(io::Error::other("the program was killed meanwhile"));
        }
        let failed = (error.address - chunk.start) as usize;
        done = (failed + 1).next_multiple_of(ZEROS.len());
        buffer[failed..done].fill(0);
    }
    let mut at = offset;
    for run in buffer.as_chunks().0.chunk_by(|a, b| (*a == ZEROS) == (*b == ZEROS)) {
        if run[0] != ZEROS {
            file.write_all_at(run.as_flattened(), at)?;
        }
        at += size_of_val(run) as u64;
    }
    Ok(())
}

/// Writes to an empty file. `signal_info` is the `siginfo_t` of the first thread's signal, or zeros.
pub fn write_core(
    file: &File,
    pid: u32,
    threads: &[Thread],
    memory: &ProcessMemory,
    signal_info: &[u8],
) -> io::Result<()> {
    let (Some(first), Some(machine)) = (threads.first(), Machine::host()) else {
        return Err(io::Error::other("the program has ended"));
    };
    let path = |name: &str| format!("/proc/{}/{name}", first.id);
    let listing = fs::read(path("smaps"))?;
    let areas = maps::areas(&listing);

    let mut writer = CoreWriter::default();
    for thread in threads {
        // gdb takes the signal from the last thread.
        let status = notes::write_status(machine, &Thread { signal: first.signal, ..thread.clone() });
        writer.note(b"CORE", elf::NT_PRSTATUS, &status)?;
        if thread.id == first.id {
            let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
            writer.note(b"CORE", elf::NT_PRPSINFO, &notes::write_process_info(pid, name.trim_end()))?;
            writer.note(b"CORE", elf::NT_SIGINFO, signal_info)?;
            writer.note(b"CORE", elf::NT_AUXV, &fs::read(path("auxv"))?)?;
            writer.note(b"CORE", elf::NT_FILE, &file_note(&areas))?;
        }
        for (owner, kind, data) in native::register_notes(Pid::from_raw(thread.id.cast_signed())) {
            writer.note(owner, kind, &data)?;
        }
    }

    let filter = fs::read_to_string(path("coredump_filter")).ok();
    let filter = filter.and_then(|text| u32::from_str_radix(text.trim(), 16).ok()).unwrap_or(filter::DEFAULT);
    let load = |area: &Area<'_>| Load {
        address: area.range.start,
        file_size: dumped_size(area, filter, memory),
        memory_size: area.range.end - area.range.start,
        flags: area.permissions.iter().take(3).fold(0, |flags, letter| flags << 1 | u32::from(*letter != b'-')),
    };
    let loads: Vec<Load> = areas.iter().map(load).collect();
    let head = writer.head(machine, &loads, PAGE)?;
    file.write_all_at(&head, 0)?;

    let (pagemap, mut buffer) = (File::open(path("pagemap")).ok(), vec![0; CHUNK as usize]);
    let mut offset = head.len() as u64;
    for (area, load) in areas.iter().zip(&loads) {
        let pagemap = pagemap.as_ref().filter(|_| is_private_memory(area));
        let stretches = pieces(load.address..load.address + load.file_size, STRETCH);
        for chunk in stretches.flat_map(|it| existing(pagemap, it)).flat_map(|part| pieces(part, CHUNK)) {
            copy(memory, chunk.clone(), file, offset + (chunk.start - load.address), &mut buffer)?;
        }
        offset += load.file_size;
    }
    file.set_len(offset)
}
