//! The data files that a program had mapped. A core leaves their pages out, and records only their paths.
//!
//! A file stands in for those pages only if all signs say that it has not changed since, and that the program had no
//! private version of them.

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use offsight_image::{DebugSearch, is_runtime_library};
use offsight_target::{FileLack, LoadedModule, MemoryCause};

use crate::memory::{Memory, Ranges};
use crate::notes::{Auxv, Mapping};
use crate::start;

/// A write through a mapping changes a file's date only if the page was clean. Linux cleans pages well within this time.
const WRITEBACK: Duration = Duration::from_secs(300);
/// Devices and shared memory, which change without their dates.
const VOLATILE: [&str; 4] = ["/dev", "/proc", "/sys", "/run/shm"];
const MAX_OPEN: usize = 32;
/// How many mappings a binary may have before the one in question.
const MAX_PARTS: usize = 16;

const MISSING: MemoryCause = MemoryCause::InFile(FileLack::Missing);
const UNPROVEN: MemoryCause = MemoryCause::InFile(FileLack::Unproven);

/// What a core says of the files.
pub(crate) struct DataFiles {
    /// In the order of their addresses.
    mappings: Vec<Mapping>,
    /// What the program could not write to. `gcore` does not say so of the memory that it leaves out.
    read_only: Ranges,
    core: PathBuf,
    /// No later than the program's stop, if that is known.
    stopped: OnceLock<Option<SystemTime>>,
    search: Arc<DebugSearch>,
    /// Whether the program can keep a page out of its core: any, and one that it has written to and made read-only.
    hides: OnceLock<(bool, bool)>,
    /// By the index of their mappings.
    open: Mutex<Vec<(usize, Usable)>>,
}

pub(crate) struct Program<'a> {
    pub memory: &'a dyn Memory,
    pub auxv: &'a Auxv,
    pub modules: &'a [LoadedModule],
}

/// A file that may stand in, or why it may not.
type Usable = Result<Arc<Opened>, MemoryCause>;

struct Opened {
    file: File,
    size: u64,
    changed: Option<SystemTime>,
}

/// When a file's content or name last changed. Unlike the date that `ls` shows, no program can set it back.
fn changed(file: &Metadata) -> Option<SystemTime> {
    let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since)
}

/// When a core was begun, if it is the original. A copy has a later date, and may be on another machine.
///
/// `homes` are the folders in which the original may lie.
fn date_of_original(core: &Path, homes: &[PathBuf]) -> Option<SystemTime> {
    let (real, file) = (core.canonicalize().ok()?, core.metadata().ok()?);
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
    let configured = [Path::new(&pattern).parent(), Some(Path::new("/var/lib/systemd/coredump"))];
    let mut homes = homes.iter().map(PathBuf::as_path).chain(configured.into_iter().flatten());
    let is_at_home = homes.any(|home| home.is_absolute() && home.canonicalize().ok().as_deref() == real.parent());
    let written = file.modified().ok()?;
    let begun = file.created().unwrap_or(written);
    (is_at_home && begun <= written).then_some(begun)
}

/// Whether a folder above the file was renamed since, or its path leads through a link, which the kernel never records.
fn may_be_another(path: &Path, root: Option<&Path>, stopped: SystemTime) -> bool {
    let folders = path.ancestors().skip(1).take_while(|folder| Some(*folder) != root);
    // A change of a folder's entries sets both dates.
    let was_renamed =
        |folder: Metadata| changed(&folder) >= Some(stopped) && changed(&folder) != folder.modified().ok();
    folders.filter_map(|folder| folder.metadata().ok()).any(was_renamed)
        || root.is_none() && path.canonicalize().ok().as_deref() != Some(path)
}

/// Whether a running process, as far as we may see it, can write to the file through a mapping.
fn has_writer(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return true };
    let is_writer = |line: &[u8]| {
        let mode = line.split(|byte| *byte == b' ').nth(1);
        line.ends_with(path.as_os_str().as_encoded_bytes()) && matches!(mode, Some([_, b'w', _, b's']))
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut maps = processes.filter_map(|process| fs::read(process.path().join("maps")).ok());
    maps.any(|maps| maps.split(|byte| *byte == b'\n').any(is_writer))
}

/// Pages of such a file system are never cleaned.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn is_in_memory(file: &File) -> bool {
    use nix::sys::statfs::{HUGETLBFS_MAGIC, TMPFS_MAGIC, fstatfs};
    fstatfs(file).map_or(true, |system| [TMPFS_MAGIC, HUGETLBFS_MAGIC].contains(&system.filesystem_type()))
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn is_in_memory(_file: &File) -> bool {
    true
}

/// The kernel dumps a private mapping that was written to, unless the program has used `MADV_DONTDUMP`.
fn hiding(modules: &[LoadedModule]) -> (bool, bool) {
    let (mut any, mut read_only) = (false, false);
    for (index, LoadedModule { image, is_device, .. }) in modules.iter().enumerate() {
        if *is_device || is_runtime_library(&image.file_name()) {
            continue;
        }
        let is_static = index == 0 && image.dynamic().needed().next().is_none();
        let uses = |name| is_static || image.dynamic().mentions(name);
        any |= uses("madvise");
        // Allocators and MPI use both, on memory of their own. They come without debug info.
        read_only |= uses("madvise") && uses("mprotect") && (index == 0 || image.elf().has_dwarf());
    }
    (any, read_only)
}

impl DataFiles {
    pub fn new(core: &Path, mut mappings: Vec<Mapping>, read_only: Ranges, search: Arc<DebugSearch>) -> DataFiles {
        mappings.sort_by_key(|mapping| mapping.range.start);
        let (stopped, hides, open) = Default::default();
        let core = std::path::absolute(core).unwrap_or_default();
        DataFiles { mappings, read_only, core, stopped, search, hides, open }
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|mapping| mapping.range.start <= address).checked_sub(1)?;
        self.mappings[index].range.contains(&address).then_some(index)
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        Some(&self.mappings[self.index_of(address)?])
    }

    pub fn lists_files(&self) -> bool {
        !self.mappings.is_empty()
    }

    /// Whether the file is a library or an executable, which no date vouches for.
    pub fn is_binary(&self, mapping: &Mapping, memory: &dyn Memory) -> bool {
        let before = self.mappings[..self.index_of(mapping.range.start).map_or(0, |index| index + 1)].iter().rev();
        let first = before.take(MAX_PARTS).find(|other| other.path == mapping.path && other.is_file_start());
        first.and_then(|first| memory.bytes(first.range.start, 4)).is_some_and(|magic| *magic == *b"\x7fELF")
    }

    pub fn is_read_only(&self, address: u64) -> bool {
        self.read_only.holding(address).is_some()
    }

    /// The mappings that were read from files which only their owner may read. A stranger's core can name any file.
    pub fn private_ranges(&self) -> Vec<Range<u64>> {
        if self.search.trust_files || self.stopped.get().is_none() {
            return Vec::new();
        }
        let is_private = |path: &Path| self.search.rooted(path).metadata().is_ok_and(|file| file.mode() & 0o044 == 0);
        let private = self.mappings.iter().filter(|mapping| is_private(&mapping.path));
        private.map(|mapping| mapping.range.clone()).collect()
    }

    fn date(&self, program: &Program<'_>) -> Option<SystemTime> {
        let executable = self.mapping_at(program.auxv.get(Auxv::ENTRY)?)?;
        // Without the program at its path, this is another machine, whose files are namesakes at best.
        let own = program.modules.first()?.image.path().canonicalize().ok()?;
        if own != self.search.rooted(&executable.path).canonicalize().ok()? {
            return None;
        }
        let homes = [start::folder(program.memory, program.auxv), executable.path.parent().map(PathBuf::from)];
        let homes: Vec<PathBuf> = homes.iter().flatten().map(|home| self.search.rooted(home)).collect();
        date_of_original(&self.core, &homes)
    }

    fn is_unchanged(&self, mapping: &Mapping, path: &Path, opened: &Opened, program: &Program<'_>) -> bool {
        let stopped = *self.stopped.get_or_init(|| self.date(program));
        let Some((changed, stopped)) = opened.changed.zip(stopped) else { return false };
        let Ok(age) = stopped.duration_since(changed) else { return false };
        if age.is_zero() || may_be_another(path, self.search.sysroot.as_deref(), stopped) {
            return false;
        }
        // Where this program could write, so could its children, or the program itself after `gcore`.
        let is_settled = age >= WRITEBACK && !is_in_memory(&opened.file);
        is_settled || self.is_read_only(mapping.range.start) && !has_writer(path)
    }

    fn open(&self, mapping: &Mapping, program: &Program<'_>) -> Usable {
        let (hides_any, hides_read_only) = *self.hides.get_or_init(|| hiding(program.modules));
        let may_differ = if self.is_read_only(mapping.range.start) { hides_read_only } else { hides_any };
        if may_differ || mapping.is_deleted || VOLATILE.iter().any(|folder| mapping.path.starts_with(folder)) {
            return Err(MemoryCause::NotDumped);
        }
        let path = self.search.rooted(&mapping.path);
        // Opening a pipe would hang.
        if !mapping.path.is_absolute() || !path.is_file() {
            return Err(MISSING);
        }
        let file = File::open(&path).map_err(|_| MISSING)?;
        let metadata = file.metadata().map_err(|_| MISSING)?;
        // The core may lack even its first page.
        let mut magic = [0; 4];
        if file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF" {
            return Err(MemoryCause::NotDumped);
        }
        let opened = Opened { file, size: metadata.len(), changed: changed(&metadata) };
        if !self.search.trust_files && !self.is_unchanged(mapping, &path, &opened, program) {
            return Err(UNPROVEN);
        }
        Ok(Arc::new(opened))
    }

    fn opened(&self, index: usize, program: &Program<'_>) -> Usable {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, known)) = open.iter().find(|(known, _)| *known == index) {
            return known.clone();
        }
        if open.len() == MAX_OPEN {
            open.remove(0).1.ok();
        }
        let opened = self.open(&self.mappings[index], program);
        open.push((index, opened.clone()));
        opened
    }

    /// Fills a buffer that lies within one page.
    pub fn read(&self, address: u64, buffer: &mut [u8], program: &Program<'_>) -> Result<(), MemoryCause> {
        let index = self.index_of(address).ok_or(MemoryCause::NotDumped)?;
        let (mapping, opened) = (&self.mappings[index], self.opened(index, program)?);
        let offset = mapping.offset.saturating_add(address - mapping.range.start);
        // A file's last page is filled up with zeros. Beyond it, the program would have had a SIGBUS.
        if offset - offset % program.auxv.page_size() >= opened.size {
            return Err(MemoryCause::InFile(FileLack::TooShort));
        }
        let stored = opened.size.saturating_sub(offset).min(buffer.len() as u64);
        let (stored, padding) = buffer.split_at_mut(stored as usize);
        padding.fill(0);
        opened.file.read_exact_at(stored, offset).map_err(|_| UNPROVEN)?;
        // It may also change while the core is open.
        let is_same = opened.file.metadata().is_ok_and(|now| changed(&now) == opened.changed);
        if is_same { Ok(()) } else { Err(UNPROVEN) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the byte at an offset of a five-byte file, which was written so many seconds before the stop.
    fn read(age: i64, is_read_only: bool, offset: u64) -> Result<u8, MemoryCause> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().join("data");
        fs::write(&path, b"hello").unwrap();
        let (written, gap) = (changed(&path.metadata().unwrap()).unwrap(), Duration::from_secs(age.unsigned_abs()));
        let mapping = Mapping::new(0x1000..0x3000, 0, path.as_os_str().as_encoded_bytes());
        let read_only = is_read_only.then_some(mapping.range.clone()).into_iter().collect();
        let stopped = if age < 0 { written - gap } else { written + gap };
        let mut byte = [0xff];
        let files = DataFiles::new(Path::new("core"), vec![mapping], read_only, Arc::default());
        files.stopped.set(Some(stopped)).unwrap();
        let memory = crate::memory::Pieces::new(Vec::new(), MemoryCause::Unmapped);
        files
            .read(0x1000 + offset, &mut byte, &Program { memory: &memory, auxv: &Auxv::default(), modules: &[] })
            .map(|()| byte[0])
    }

    #[test]
    fn a_file_must_be_older_than_the_stop() {
        assert_eq!([-1, 0, 60].map(|age| read(age, true, 1)), [Err(UNPROVEN), Err(UNPROVEN), Ok(b'e')]);
    }

    #[test]
    fn a_file_that_could_be_written_must_have_been_left_alone_for_long() {
        let settled = if is_in_memory(&tempfile::tempfile().unwrap()) { Err(UNPROVEN) } else { Ok(b'e') };
        assert_eq!([60, 600].map(|age| read(age, false, 1)), [Err(UNPROVEN), settled]);
    }

    #[test]
    fn a_file_ends_with_its_last_page() {
        let beyond = Err(MemoryCause::InFile(FileLack::TooShort));
        assert_eq!([4, 5, 4095, 4096].map(|offset| read(60, true, offset)), [Ok(b'o'), Ok(0), Ok(0), beyond]);
    }
}
