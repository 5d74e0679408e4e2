//! Opens a live process.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_image::{Bytes, DebugSearch};
use offsight_machine::SignalInfo;
use offsight_target::{MemoryError, Thread};

use super::ProcessMemory;
use super::maps::{self, Area};
use super::tracer::Tracer;
use crate::files::Finder;
use crate::linker::Loader;
use crate::memory::Memory;
use crate::notes::{Auxv, Mapping, reported_path};
use crate::{HostTarget, OpenError};

struct LiveMemory {
    memory: Arc<ProcessMemory>,
    /// The files that the kernel has mapped, by the address of their first byte.
    files: Vec<(u64, PathBuf)>,
    /// It holds the process, unless the caller does.
    _tracer: Option<Tracer>,
}

impl Memory for LiveMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        self.memory.read(address, buffer)
    }

    fn has_file_at(&self, address: u64, file: &Bytes) -> bool {
        let path = self.files.iter().find(|(start, _)| *start == address);
        path.is_some_and(|(_, path)| Bytes::map(path).is_ok_and(|mapped| mapped.is_same_file(file)))
    }
}

fn unreadable(id: u32, error: std::io::Error) -> OpenError {
    OpenError::new(format!("cannot read process {id}: {error}"), "run as its owner or as root")
}

/// The executable's own path if that still leads to it, since debug files are found beside it.
fn executable_path(link: PathBuf) -> PathBuf {
    let inode = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let named = fs::read_link(&link).map(|path| reported_path(path.as_os_str().as_bytes()));
    named.ok().filter(|path| inode(path) == inode(&link)).unwrap_or(link)
}

impl HostTarget {
    /// Holds a process still until the result is dropped.
    pub fn attach(pid: u32, executable: Option<&Path>, search: &DebugSearch) -> Result<HostTarget, OpenError> {
        let (tracer, threads) = Tracer::attach(i32::try_from(pid).unwrap_or(i32::MAX))?;
        // The first thread may have ended, and then only the others' folders show the memory.
        let memory = ProcessMemory::open_for(threads.first().map_or(pid, |thread| thread.id), false);
        let memory = Arc::new(memory.map_err(|error| unreadable(pid, error))?);
        HostTarget::live(memory, Some(tracer), threads, executable, search)
    }

    /// A process that the caller traces, with the threads that it has stopped and the first one's signal.
    pub fn traced(
        memory: Arc<ProcessMemory>,
        threads: Vec<Thread>,
        signal_info: Option<SignalInfo>,
        search: &DebugSearch,
    ) -> Result<HostTarget, OpenError> {
        let mut stop = HostTarget::live(memory, None, threads, None, search)?;
        stop.signal_info = signal_info;
        Ok(stop)
    }

    fn live(
        memory: Arc<ProcessMemory>,
        tracer: Option<Tracer>,
        threads: Vec<Thread>,
        executable: Option<&Path>,
        search: &DebugSearch,
    ) -> Result<HostTarget, OpenError> {
        let id = threads.first().map_or(0, |thread| thread.id);
        let folder = PathBuf::from(format!("/proc/{id}"));
        let read = |name| fs::read(folder.join(name)).map_err(|error| unreadable(id, error));
        let (auxv, listing) = (Auxv(read("auxv")?), read("maps")?);
        let areas = maps::areas(&listing);
        let mappings: Vec<Mapping> = areas.iter().filter_map(Area::mapping).collect();
        let starts = mappings.iter().filter(|mapping| mapping.is_file_start() && !mapping.is_deleted);
        let inside = |mapping: &Mapping| Some(folder.join("root").join(mapping.path.strip_prefix("/").ok()?));
        let files = starts.filter_map(|mapping| Some((mapping.range.start, inside(mapping)?))).collect();
        let memory = Box::new(LiveMemory { memory, files, _tracer: tracer });

        let started = executable_path(folder.join("exe"));
        let mut finder = Finder::new(search, &[executable.or(Some(&started))]).for_stop(None, &mappings);
        finder.root = Some(folder.join("root"));
        let mut warnings = Vec::new();
        let mut loader =
            Loader { memory: &*memory, auxv: &auxv, mappings: &mappings, finder: &finder, warnings: &mut warnings };
        let modules = loader.modules(executable, Some(&started))?;
        let mut stop = HostTarget::new(memory, modules, threads);
        (stop.auxv, stop.mapped, stop.warnings) = (auxv, areas.into_iter().map(|area| area.range).collect(), warnings);
        Ok(stop)
    }
}
