//! Opens an ELF core that the kernel, `gcore` or offsight wrote.

use std::path::Path;

use object::elf;
use offsight_image::{BuildId, Bytes, DebugSearch, Elf, ElfError, Segment};
use offsight_machine::{Machine, SignalInfo, UNSUPPORTED};
use offsight_target::{LoadedModule, MemoryCause, Target, Thread};

use crate::binary::{self, Fit, Proof};
use crate::blanks::Doubted;
use crate::data_files::DataFiles;
use crate::error::COPY_AGAIN;
use crate::files::Finder;
use crate::linker::Loader;
use crate::manifest::{self, Manifest, ModuleOrigin};
use crate::memory::{Pieces, Ranges, extent};
use crate::notes::{self, Auxv, Mapping};
use crate::{HostTarget, OpenError, Warning, read_dump};

/// Real cores have one. Many that overlap would multiply the threads.
const MAX_NOTE_SEGMENTS: usize = 4;

#[derive(Default)]
struct Notes {
    threads: Vec<Thread>,
    signal_info: Option<SignalInfo>,
    auxv: Auxv,
    mappings: Vec<Mapping>,
    manifest: Option<Vec<u8>>,
    is_from_gdb: bool,
}

/// As much of a segment as the file holds.
fn present(core: &Elf, segment: &Segment) -> Bytes {
    let available = (core.bytes.len() as u64).saturating_sub(segment.offset);
    core.bytes.part(segment.offset, segment.file_size.min(available)).unwrap_or(Bytes::EMPTY)
}

fn read_notes(core: &Elf) -> Notes {
    let mut found = Notes::default();
    let Some(machine) = Machine::of(core.machine) else { return found };
    // The registers that follow a damaged status are not those of the thread before it.
    let (mut awaits_floating, mut awaited) = (false, Vec::<elf::NoteType>::new());
    // Each with its thread's index. Their layout comes last.
    let (mut extended, mut layout) = (Vec::new(), None);
    let segments = core.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE).take(MAX_NOTE_SEGMENTS);
    let segments: Vec<_> = segments.map(|segment| (present(core, segment), segment.alignment)).collect();
    for (data, alignment) in &segments {
        for note in offsight_image::notes(data, *alignment) {
            match (note.owner, note.kind) {
                (b"CORE", elf::NT_PRSTATUS) => {
                    let thread = notes::read_status(machine, note.data);
                    awaits_floating = thread.is_some();
                    awaited.clear();
                    awaited.extend(machine.linux.extended_notes().iter().filter(|_| thread.is_some()));
                    found.threads.extend(thread);
                }
                (b"CORE", elf::NT_FPREGSET) if std::mem::take(&mut awaits_floating) => {
                    if let Some(thread) = found.threads.last_mut() {
                        machine.linux.read_floating(&mut thread.registers, note.data);
                    }
                }
                (b"LINUX", kind) if awaited.contains(&kind) => {
                    awaited.retain(|other| *other != kind);
                    extended.push((found.threads.len() - 1, kind, note.data));
                }
                (b"LINUX", kind) if Some(kind) == machine.linux.layout_note() => layout = Some(note.data),
                // `gcore` writes one for each thread.
                (b"CORE", elf::NT_SIGINFO) if found.threads.len() <= 1 => {
                    found.signal_info = SignalInfo::read(note.data)
                }
                (b"CORE", elf::NT_AUXV) => found.auxv = Auxv(note.data.to_vec()),
                (b"CORE", elf::NT_FILE) => found.mappings = notes::read_mappings(note.data).unwrap_or_default(),
                (b"GDB", _) => found.is_from_gdb = true,
                (manifest::OWNER, manifest::KIND) => found.manifest = Some(note.data.to_vec()),
                _ => {}
            }
        }
    }
    for (thread, kind, data) in extended {
        machine.linux.read_extended(&mut found.threads[thread].registers, kind, data, layout);
    }
    // Dumpers repeat the one signal for every thread.
    found.threads.iter_mut().skip(1).for_each(|thread| thread.signal = None);
    found
}

fn open(path: &Path, bytes: &Bytes) -> Result<Elf, OpenError> {
    let refuse = |why: &dyn std::fmt::Display, remedy| OpenError::file("core", path, why, remedy);
    let core = Elf::parse(bytes.clone()).map_err(|error| match error {
        ElfError::NotElf if bytes.is_empty() => refuse(&"it is empty", COPY_AGAIN),
        ElfError::NotElf => refuse(&error, "give a core that the kernel, `gcore` or `offsight snapshot` wrote"),
        ElfError::Foreign => refuse(&error, "use a debugger for that machine"),
        ElfError::Damaged(_) => refuse(&error, COPY_AGAIN),
    })?;
    if core.kind != elf::ET_CORE {
        return Err(refuse(&"it is a binary, not a core", "pass it with --exe"));
    }
    if Machine::of(core.machine).is_none() {
        return Err(refuse(
            &format!("it is from another processor, and {UNSUPPORTED}"),
            "use a debugger for that machine",
        ));
    }
    Ok(core)
}

impl HostTarget {
    /// Opens a core or a snapshot. Without `executable`, the one that it records is searched for.
    pub fn core(path: &Path, executable: Option<&Path>, search: &DebugSearch) -> Result<HostTarget, OpenError> {
        HostTarget::from_dump(path, &read_dump(path, search)?, executable, search)
    }

    /// As [`HostTarget::core`], for the content of the file at `path`.
    pub fn from_dump(
        path: &Path,
        bytes: &Bytes,
        executable: Option<&Path>,
        search: &DebugSearch,
    ) -> Result<HostTarget, OpenError> {
        let core = open(path, bytes)?;
        let size = core.bytes.len() as u64;
        let stored = core.segments.iter().filter(|segment| segment.file_size > 0);
        let expected = stored.map(|segment| segment.offset.saturating_add(segment.file_size)).max().unwrap_or(0);
        let Notes { threads, signal_info, auxv, mappings, manifest, is_from_gdb } = read_notes(&core);
        let lacks_notes = |segment: &Segment| {
            segment.kind == elf::PT_NOTE && (present(&core, segment).len() as u64) < segment.file_size
        };
        if core.segments.iter().any(lacks_notes) {
            let why = format!("it is truncated: it has {size} of {expected} bytes, and its list of threads is cut off");
            return Err(OpenError::file("core", path, why, COPY_AGAIN));
        }
        if threads.is_empty() {
            return Err(OpenError::file(
                "core",
                path,
                "it is damaged or not from Linux: it lists no thread",
                COPY_AGAIN,
            ));
        }

        let pieces = core.loads().map(|segment| (segment.address, present(&core, segment)));
        let mut memory = Box::new(Pieces::new(pieces.collect(), MemoryCause::Unmapped));
        let cut_off = |segment: &Segment| {
            segment.address.saturating_add(present(&core, segment).len() as u64)
                ..extent(segment.address, segment.file_size).end
        };
        let truncated: Ranges = core.loads().map(cut_off).collect();
        let mut warnings = Vec::from_iter((size < expected).then_some(Warning::Truncated { size, expected }));
        let finder = Finder::new(search, &[Some(path), executable]).for_stop(Some(path), &mappings);

        let mut stop = if let Some(manifest) = manifest {
            let manifest = Manifest::read(&manifest)
                .map_err(|why| OpenError::file("snapshot", path, why, "take the snapshot again"))?;
            from_manifest(manifest, memory, threads, executable, &finder, &mut warnings)?
        } else {
            let mut loader =
                Loader { memory: &*memory, auxv: &auxv, mappings: &mappings, finder: &finder, warnings: &mut warnings };
            let modules = loader.modules(executable, None)?;
            let dumped = core.loads().map(|segment| extent(segment.address, segment.memory_size));
            let mapped = dumped.chain(mappings.iter().map(|mapping| mapping.range.clone())).collect();
            let read_only = core.loads().filter(|segment| !segment.writable);
            let read_only = read_only.map(|segment| extent(segment.address, segment.memory_size)).collect();
            let files = DataFiles::new(path, mappings, read_only, finder.search.clone());
            let doubted = if is_from_gdb {
                take_doubted(&mut memory, &files, auxv.page_size(), &finder.search)
            } else {
                Vec::new()
            };
            let mut stop = HostTarget::new(memory, modules, threads);
            (stop.mapped, stop.files, stop.doubted) = (mapped, Some(files), doubted);
            stop
        };
        if stop.machine().elf != core.machine {
            let why = format!("it is from another processor than its executable, which is for {}", stop.machine().name);
            return Err(OpenError::file("core", path, why, "give the executable that was running"));
        }
        stop.signal_info = signal_info;
        (stop.auxv, stop.truncated, stop.warnings) = (auxv, truncated, warnings);
        Ok(stop)
    }
}

/// Takes the mappings whose last zeros may be `gcore`'s own out of the memory, in the order of their addresses.
fn take_doubted(memory: &mut Pieces, files: &DataFiles, page: u64, search: &DebugSearch) -> Vec<Doubted> {
    let mut doubted = Vec::new();
    for (start, bytes) in memory.iter() {
        if let Some(mapping) = files.mapping_at(*start).filter(|mapping| mapping.range.start == *start)
            && !files.is_binary(mapping, memory)
        {
            doubted.extend(Doubted::new(mapping, bytes, page, search));
        }
    }
    memory.retain(|start| doubted.binary_search_by_key(&start, Doubted::start).is_err());
    doubted
}

fn from_manifest(
    manifest: Manifest,
    memory: Box<Pieces>,
    threads: Vec<Thread>,
    executable: Option<&Path>,
    finder: &Finder,
    warnings: &mut Vec<Warning>,
) -> Result<HostTarget, OpenError> {
    let damaged = || OpenError::new("the snapshot's list of modules is damaged", "take the snapshot again");
    let mut modules = Vec::new();
    for (index, entry) in manifest.modules.into_iter().enumerate() {
        let module = match entry.source {
            ModuleOrigin::DeviceObject(_) if index == 0 => return Err(damaged()),
            ModuleOrigin::DeviceObject(bytes) => {
                let object = Elf::parse(bytes).map_err(|_| damaged())?;
                Ok(LoadedModule { is_device: true, ..finder.module(entry.path, object, entry.bias) })
            }
            ModuleOrigin::File { identity } => {
                let checksum = manifest.facts.get(&manifest::checksum_fact(index));
                let check = |binary: &Elf| {
                    let own = binary::identity(binary);
                    if own != identity {
                        return Err(format!("it has {own}, and the program had {identity}"));
                    }
                    let is_same = checksum.is_none_or(|checksum| *checksum == binary::checksum(binary));
                    Ok(Fit { bias: entry.bias, proof: if is_same { Proof::Identity } else { Proof::Likeness } })
                };
                let id = identity.strip_prefix("build id ").map(|digits| BuildId::new(digits.into()));
                let fetch = || finder.fetch(id.clone(), &entry.path, check);
                if index > 0 {
                    let found = finder.find_or_extract(&[&entry.path], &modules, check);
                    finder.library(&entry.path, found.or_else(|failure| fetch().ok_or(failure)))
                } else {
                    let found = finder.executable(executable, Some(&entry.path), check);
                    let found = found.or_else(|error| executable.is_none().then(fetch).flatten().ok_or(error))?;
                    found.check_unchanged()?;
                    Ok(finder.module(found.path, found.binary, entry.bias))
                }
            }
        };
        match module {
            Ok(module) => modules.push(LoadedModule { link_map: entry.link_map, ..module }),
            Err(warning) => warnings.push(warning),
        }
    }
    if modules.is_empty() {
        return Err(damaged());
    }
    let mut stop = HostTarget::new(memory, modules, threads);
    (stop.mapped, stop.stacks, stop.facts) = (manifest.mapped, manifest.stacks, manifest.facts);
    stop.absence = MemoryCause::NotInSnapshot;
    Ok(stop)
}
