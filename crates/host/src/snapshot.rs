//! Writes a small core of the memory that was read through a [`Recorder`].

mod residue;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use object::elf;
use offsight_image::{SymbolKind, is_runtime_library};
use offsight_machine::SignalInfo;
use offsight_target::{LoadedModule, MemoryError, RecordedFrame, Target, Text, Thread};

pub use self::residue::Cleared;
use self::residue::Residue;
use crate::manifest::{self, Manifest, ModuleEntry, ModuleOrigin};
use crate::memory::{Ranges, extent};
use crate::notes::{self, Auxv};
use crate::writer::CoreWriter;
use crate::{HostTarget, binary};

/// A gap of this many bytes is kept, since a second program header would cost as much.
const MERGE_GAP: u64 = 56;
const SAMPLED_FUNCTIONS: usize = 64;
/// From this many on, the ranges that were read are merged before their list grows.
const MANY_READS: usize = 1 << 12;

/// Gives the path by which a snapshot names a binary, from its index among those that are kept and its file.
type Naming<'a> = dyn Fn(usize, &Path) -> PathBuf + 'a;

/// A target that remembers what was read from it.
pub struct Recorder {
    stop: Arc<HostTarget>,
    read: Mutex<Vec<Range<u64>>>,
}

/// What a snapshot holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    pub file_size: u64,
    pub memory_size: u64,
    pub device_objects: usize,
    /// `None` if the stop lacks the arguments and the environment.
    pub cleared: Option<Cleared>,
}

impl Target for Recorder {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let outcome = self.stop.read(address, buffer);
        let end = outcome.map_or_else(|error| error.address, |()| extent(address, buffer.len() as u64).end);
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        match read.last_mut() {
            Some(last) if (last.start..=last.end).contains(&address) => last.end = last.end.max(end),
            _ => {
                // Each element of a container is read in turn with the container's own members.
                if read.len() == read.capacity() && read.len() >= MANY_READS {
                    *read = read.drain(..).collect::<Ranges>().iter().collect();
                    let room = read.len().max(MANY_READS);
                    read.reserve(room);
                }
                read.push(address..end)
            }
        }
        outcome
    }

    fn modules(&self) -> &[LoadedModule] {
        self.stop.modules()
    }

    fn threads(&self) -> &[Thread] {
        self.stop.threads()
    }

    fn signal_info(&self) -> Option<SignalInfo> {
        self.stop.signal_info()
    }

    fn recorded_stack(&self, thread: usize) -> Option<&[RecordedFrame]> {
        self.stop.recorded_stack(thread)
    }

    fn recorded_fact(&self, name: &str) -> Option<u64> {
        self.stop.recorded_fact(name)
    }
}

/// Whether a library was built with debug info. Vendors' libraries often have a little, from code that was linked in.
fn is_described(module: &LoadedModule, stacks: &[Vec<RecordedFrame>]) -> bool {
    let Ok(info) = module.image.debug_info() else { return false };
    let has_line = |address: &u64| info.line_at(*address).is_some();
    let Some(machine) = module.image.machine() else { return false };
    let pcs = stacks.iter().flatten().filter_map(|frame| frame.registers.word(machine.pc));
    if pcs.map(|pc| pc.wrapping_sub(module.bias)).any(|address| has_line(&address)) {
        return true;
    }
    let exported =
        module.image.symbols().iter().filter(|symbol| symbol.exported && symbol.kind == SymbolKind::Function);
    let functions: Vec<u64> = exported.map(|symbol| symbol.address).collect();
    let sample: Vec<u64> = functions.iter().copied().step_by(functions.len() / SAMPLED_FUNCTIONS + 1).collect();
    2 * sample.iter().copied().filter(has_line).count() >= sample.len()
}

/// For a module other than the executable, which is always kept.
fn is_kept(module: &LoadedModule, stacks: &[Vec<RecordedFrame>]) -> bool {
    match module.is_device {
        true => module.image.debug_file().is_some(),
        false => !is_runtime_library(&module.image.file_name()) && is_described(module, stacks),
    }
}

/// By sections if there are any, since some linkers put constants in the segment of the code.
fn code_ranges(module: &LoadedModule) -> Vec<Range<u64>> {
    let (binary, placed) = (module.image.elf(), |address: u64, size| extent(address.wrapping_add(module.bias), size));
    let sections: Vec<_> = binary.code().map(|(address, bytes)| placed(address, bytes.len() as u64)).collect();
    if !sections.is_empty() {
        return sections;
    }
    binary.loads().filter(|segment| segment.executable).map(|it| placed(it.address, it.memory_size)).collect()
}

/// A file in the snapshot's own folder goes by its name alone, so that the two can move together.
fn recorded_name(file: &Path, folder: &Path) -> PathBuf {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_path_buf());
    let beside = [file, &real]
        .into_iter()
        .filter_map(Path::file_name)
        .find(|name| folder.join(name).canonicalize().is_ok_and(|path| path == real));
    beside.map_or_else(|| real.clone(), PathBuf::from)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file appears whole or not at all, and only its owner can read it, as with any core. Gives its size too.
pub fn write_privately<T>(path: &Path, fill: impl FnOnce(&File) -> io::Result<T>) -> io::Result<(T, u64)> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it exists, and is not a regular file"));
    }
    let draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
    let result = fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    Ok((result, draft.persist(path)?.metadata()?.len()))
}

impl Recorder {
    pub fn new(stop: Arc<HostTarget>) -> Recorder {
        Recorder { stop, read: Mutex::default() }
    }

    /// Whether a snapshot with these stacks lists the module.
    pub fn keeps(&self, module: &LoadedModule, stacks: &[Vec<RecordedFrame>]) -> bool {
        let is_executable = self.stop.modules().first().is_some_and(|first| Arc::ptr_eq(&first.image, &module.image));
        is_executable || is_kept(module, stacks)
    }

    /// What stays out even though it was read.
    fn withheld(&self, kept: &[bool]) -> Ranges {
        // The kernel puts its random bytes, then the arguments and the environment, at the top of the first stack.
        let strings = self
            .stop
            .auxv
            .get(Auxv::RANDOM)
            .map(|start| start..self.stop.mapped.holding(start).map_or(start, |stack| stack.end));
        let mut withheld = Vec::from_iter(strings);
        withheld.extend(self.stop.private_file_ranges());
        for (module, is_kept) in self.stop.modules().iter().zip(kept).filter(|(module, _)| !module.is_device) {
            if *is_kept {
                let constants = binary::constant_parts(module.image.elf()).into_iter();
                withheld.extend(
                    constants.map(|(address, bytes)| extent(address.wrapping_add(module.bias), bytes.len() as u64)),
                );
            } else {
                withheld.extend(code_ranges(module));
            }
        }
        withheld.into_iter().collect()
    }

    fn memory(&self, kept: &[bool], residue: Option<&mut Residue<'_>>, texts: &[Text]) -> Vec<(u64, Vec<u8>)> {
        let read: Ranges = self.read.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect();
        let fetch = |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.stop.read(range.start, &mut bytes).ok().map(|()| (range.start, bytes))
        };
        let gaps = read.iter().zip(read.iter().skip(1)).map(|(before, after)| before.end..after.start);
        let bridges = gaps.filter(|gap| gap.end - gap.start <= MERGE_GAP && fetch(gap.clone()).is_some());
        let merged: Ranges = read.iter().chain(bridges).collect();
        let mut memory = merged.without(&self.withheld(kept));
        if let Some(residue) = residue {
            memory = residue.clear_memory(&memory, texts);
        }
        memory.iter().filter_map(fetch).collect()
    }

    fn module_entries(&self, kept: &[bool], name: &Naming<'_>) -> Vec<ModuleEntry> {
        let entry = |(index, (module, _)): (usize, (&LoadedModule, &bool))| {
            let (file, binary) = (module.image.path(), module.image.elf());
            let (path, source) = match module.is_device {
                true => (file.to_path_buf(), ModuleOrigin::DeviceObject(binary.bytes.clone())),
                false => (name(index, file), ModuleOrigin::File { identity: binary::identity(binary) }),
            };
            ModuleEntry { path, bias: module.bias, link_map: module.link_map, source }
        };
        self.stop.modules().iter().zip(kept).filter(|(_, is_kept)| **is_kept).enumerate().map(entry).collect()
    }

    /// Writes the snapshot, with a stack for each thread. `texts` are what variables hold of characters.
    pub fn write(
        &self,
        path: &Path,
        stacks: Vec<Vec<RecordedFrame>>,
        facts: BTreeMap<String, u64>,
        texts: &[Text],
    ) -> io::Result<Written> {
        let name = |_, file: &Path| recorded_name(file, folder_of(path));
        let (written, file_size) =
            write_privately(path, |file| self.write_to(&mut BufWriter::new(file), &name, stacks, facts, texts))?;
        Ok(Written { file_size, ..written })
    }

    /// As [`Recorder::write`], to anywhere. It leaves [`Written::file_size`] at 0.
    pub fn write_to(
        &self,
        out: &mut impl Write,
        name: &Naming<'_>,
        mut stacks: Vec<Vec<RecordedFrame>>,
        mut facts: BTreeMap<String, u64>,
        texts: &[Text],
    ) -> io::Result<Written> {
        let (Some(first), Some(executable)) = (self.stop.threads().first(), self.stop.modules().first()) else {
            return Err(io::Error::other("an executable alone has no memory to keep"));
        };
        let kept: Vec<bool> = self.stop.modules().iter().map(|module| self.keeps(module, &stacks)).collect();
        let listed = self.stop.modules().iter().zip(&kept).filter(|(_, is_kept)| **is_kept);
        for (index, (module, _)) in listed.enumerate() {
            if !module.is_device && module.image.elf().build_id().is_none() {
                facts.insert(manifest::checksum_fact(index), binary::checksum(module.image.elf()));
            }
        }
        let (mut residue, mut threads) = (Residue::of(&self.stop), self.stop.threads().to_vec());
        if let Some(residue) = &mut residue {
            residue.clear_threads(&mut threads, &mut stacks);
        }
        let manifest =
            Manifest { modules: self.module_entries(&kept, name), mapped: self.stop.mapped.clone(), stacks, facts };

        let (mut core, machine) = (CoreWriter::default(), self.stop.machine());
        core.memory = self.memory(&kept, residue.as_mut(), texts);
        core.note(b"CORE", elf::NT_PRPSINFO, &notes::write_process_info(first.id, &executable.image.file_name()))?;
        if let Some(info) = self.stop.signal_info() {
            core.note(b"CORE", elf::NT_SIGINFO, &info.write())?;
        }
        for thread in &threads {
            core.note(b"CORE", elf::NT_PRSTATUS, &notes::write_status(machine, thread))?;
            if let Some(floating) = machine.linux.write_floating(&thread.registers) {
                core.note(b"CORE", elf::NT_FPREGSET, &floating)?;
            }
            for (kind, data) in machine.linux.write_extended(&thread.registers) {
                core.note(b"LINUX", kind, &data)?;
            }
        }
        core.note(b"CORE", elf::NT_AUXV, &self.stop.auxv.0)?;
        core.note(manifest::OWNER, manifest::KIND, &manifest.write())?;

        core.write(machine, out).and_then(|()| out.flush())?;
        Ok(Written {
            cleared: residue.map(|residue| residue.cleared),
            file_size: 0,
            memory_size: core.memory.iter().map(|(_, bytes)| bytes.len() as u64).sum(),
            device_objects: manifest
                .modules
                .iter()
                .filter(|module| matches!(module.source, ModuleOrigin::DeviceObject(_)))
                .count(),
        })
    }
}
