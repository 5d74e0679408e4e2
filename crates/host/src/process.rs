//! Opens a live process.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use offsight_image::DebugSearch;
use offsight_target::{MemoryCause, MemoryError};

use crate::files::Finder;
use crate::linker::Loader;
use crate::memory::Memory;
use crate::notes::{Auxv, Mapping, reported_path};
use crate::tracer::Tracer;
use crate::{HostTarget, OpenError};

struct LiveMemory {
    file: File,
    _tracer: Tracer,
}

impl Memory for LiveMemory {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), MemoryError> {
        while !buffer.is_empty() {
            let count = self.file.read_at(buffer, address).ok();
            // A bad address is an error. Only a process whose memory is gone gives no bytes.
            if count == Some(0) {
                return Err(MemoryError { address, cause: MemoryCause::Ended });
            }
            let next = count.and_then(|count| Some((count, address.checked_add(count as u64)?)));
            let (count, next) = next.ok_or(MemoryError { address, cause: MemoryCause::Unmapped })?;
            (address, buffer) = (next, &mut buffer[count..]);
        }
        Ok(())
    }
}

/// A line of `/proc/PID/maps`: the range, permissions, offset, device, inode and name.
fn read_map(line: &[u8]) -> Option<(Range<u64>, Option<Mapping>)> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let range = hex(start)?..hex(end)?;
    let offset = hex(str::from_utf8(fields.nth(1)?).ok()?)?;
    let name = fields.nth(2).map(<[u8]>::trim_ascii_start).filter(|name| name.starts_with(b"/"));
    Some((range.clone(), name.map(|name| Mapping::new(range, offset, name))))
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
        let folder = PathBuf::from(format!("/proc/{}", threads.first().map_or(pid, |thread| thread.id)));
        let unreadable =
            |error| OpenError::new(format!("cannot read process {pid}: {error}"), "run as its owner or as root");
        let memory =
            Box::new(LiveMemory { file: File::open(folder.join("mem")).map_err(unreadable)?, _tracer: tracer });
        let auxv = Auxv(fs::read(folder.join("auxv")).map_err(unreadable)?);
        let maps = fs::read(folder.join("maps")).map_err(unreadable)?;
        let (ranges, mappings): (Vec<_>, Vec<_>) = maps.split(|byte| *byte == b'\n').filter_map(read_map).unzip();
        let mappings: Vec<Mapping> = mappings.into_iter().flatten().collect();

        let started = executable_path(folder.join("exe"));
        let mut finder = Finder::new(search, &[executable.or(Some(&started))]).for_stop(None, &mappings);
        finder.root = Some(folder.join("root"));
        let mut warnings = Vec::new();
        let mut loader =
            Loader { memory: &*memory, auxv: &auxv, mappings: &mappings, finder: &finder, warnings: &mut warnings };
        let modules = loader.modules(executable, Some(&started))?;
        let mut stop = HostTarget::new(memory, modules, threads);
        (stop.auxv, stop.mapped, stop.warnings) = (auxv, ranges.into_iter().collect(), warnings);
        Ok(stop)
    }
}
