//! The cache on disk: a folder for each large binary, under a limit on their total size.

use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use crate::stored::{Layout, Stored};
use crate::{Bytes, Elf, create_private_folder};

/// Raise this when anything that is stored changes its layout or its meaning.
const FORMAT: u32 = 3;
const MAX_TOTAL_SIZE: u64 = 4 << 30;
/// Room is made for this much more than one file needs, so that small files do not each cause a sweep.
const SPARE_ROOM: u64 = 128 << 20;

/// One binary's folder. No failure here is an error: what cannot be kept is computed again.
pub(crate) struct Cache {
    root: PathBuf,
    /// Starts the folder's name, and is the same for every build at one path.
    place: String,
    folder: PathBuf,
    limit: u64,
    /// How many bytes may be added before the next sweep; `None` once nothing more may be.
    room: Mutex<Option<u64>>,
}

fn short(hasher: &blake3::Hasher) -> String {
    hasher.finalize().to_hex()[..24].to_string()
}

impl Cache {
    /// `None` for a binary that exists only in memory.
    pub fn of(cache_dir: &Path, path: &Path, elf: &Elf) -> Option<Cache> {
        let (stamp, offset) = elf.bytes.origin()?;
        create_private_folder(&cache_dir.join("index")).ok()?;
        let mut hasher = blake3::Hasher::new();
        hasher.update(&offset.to_le_bytes());
        hasher.update(path.canonicalize().as_deref().unwrap_or(path).as_os_str().as_bytes());
        let place = short(&hasher);
        hasher.update(format!("{FORMAT} {} {:?} {stamp:?}", env!("CARGO_PKG_VERSION"), elf.build_id()).as_bytes());
        elf.sections.iter().for_each(|section| _ = hasher.update(object::pod::bytes_of(&section.header)));
        Some(Cache::new(cache_dir.join("index"), place, &short(&hasher), MAX_TOTAL_SIZE))
    }

    fn new(root: PathBuf, place: String, build: &str, limit: u64) -> Cache {
        let folder = root.join(format!("{place}-{build}"));
        // The folder's time says when it was last used.
        if folder.is_dir() {
            let _ = File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
        }
        Cache { root, place, folder, limit, room: Mutex::new(Some(0)) }
    }

    fn identity(&self, name: &str) -> u32 {
        crc32fast::hash(&[self.folder.file_name().unwrap_or_default().as_bytes(), name.as_bytes()].concat())
    }

    fn regular_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name)).filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_file()))
    }

    pub fn open(&self, name: &str) -> Option<Stored> {
        Stored::open(&File::open(self.regular_file(name)?).ok()?, self.identity(name))
    }

    pub fn load(&self, name: &str) -> Option<Bytes> {
        self.open(name)?.whole()
    }

    pub fn save(&self, name: &str, data: &[u8]) {
        self.create(name, Layout { identity: self.identity(name), length: data.len() }, data);
    }

    /// A file whose blocks are written as they become known, by this process and others.
    pub fn open_to_fill(&self, name: &str, length: usize) -> Option<(File, Layout)> {
        let layout = Layout { identity: self.identity(name), length };
        let existing = self.regular_file(name).and_then(|path| File::options().read(true).write(true).open(path).ok());
        let existing = existing.filter(|file| file.metadata().is_ok_and(|found| found.len() == layout.file_size()));
        Some((existing.or_else(|| self.create(name, layout, &[]))?, layout))
    }

    /// Replaces the file in one step, so that a process that has the old one mapped keeps it.
    fn create(&self, name: &str, layout: Layout, data: &[u8]) -> Option<File> {
        self.reserve(layout.file_size())?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).ok()?;
        let file = tempfile::NamedTempFile::new_in(&self.folder).ok()?;
        file.as_file().set_len(layout.file_size()).ok()?;
        layout.write(file.as_file(), 0, data).ok()?;
        file.persist(self.folder.join(name)).ok()
    }

    /// Drops what was kept, and keeps nothing more.
    pub fn discard(&self) {
        if let Ok(mut room) = self.room.lock() {
            *room = None;
            let _ = fs::remove_dir_all(&self.folder);
        }
    }

    fn reserve(&self, size: u64) -> Option<()> {
        let mut room = self.room.lock().ok()?;
        let room = room.as_mut()?;
        if *room < size {
            *room = self.sweep(size);
        }
        *room = room.checked_sub(size)?;
        Some(())
    }

    /// Removes this binary's earlier builds, then the folders unused for longest. Returns the room that there is.
    fn sweep(&self, needed: u64) -> u64 {
        let free = self.limit.saturating_sub(size_of_folder(&self.folder));
        if needed > free {
            return 0;
        }
        let wanted = free.min(needed + SPARE_ROOM.min(self.limit / 16));
        let mut others = Vec::new();
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            if entry.path() == self.folder {
            } else if entry.file_name().as_bytes().starts_with(self.place.as_bytes()) {
                let _ = fs::remove_dir_all(entry.path());
            } else {
                others.push((entry.metadata().and_then(|found| found.modified()).ok(), entry.path()));
            }
        }
        others.sort_unstable();
        let mut kept = 0;
        for (_, folder) in others.iter().rev() {
            kept = size_of_folder(folder).saturating_add(kept);
            if kept > free - wanted {
                let _ = fs::remove_dir_all(folder);
            }
        }
        wanted
    }
}

fn size_of_folder(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| Some(file.metadata().ok()?.len())).fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::stored::BLOCK;

    fn cache(root: &Path, place: &str, build: &str) -> Cache {
        Cache::new(root.into(), place.into(), build, 1 << 20)
    }

    #[test]
    fn the_folders_unused_for_longest_make_room() {
        let root = tempfile::tempdir().unwrap();
        for (age, place) in [(30, "a"), (20, "b"), (10, "c")] {
            let cache = cache(root.path(), place, "1");
            cache.save("data", &[1; 300_000]);
            let then = SystemTime::now() - Duration::from_secs(age);
            File::open(&cache.folder).unwrap().set_modified(then).unwrap();
        }
        assert!(cache(root.path(), "a", "1").load("data").is_some());
        cache(root.path(), "d", "1").save("data", &[1; 300_000]);
        cache(root.path(), "e", "1").save("data", &vec![1; 2 << 20]);
        let kept = ["a", "b", "c", "d", "e"].map(|place| cache(root.path(), place, "1").load("data").is_some());
        assert_eq!(kept, [true, false, true, true, false]);
    }

    #[test]
    fn a_file_of_another_name_or_length_is_absent() {
        let root = tempfile::tempdir().unwrap();
        let cache = cache(root.path(), "a", "1");
        for length in [1, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK] {
            cache.save("data", &vec![0; length]);
            assert_eq!(cache.load("data").unwrap().len(), length);
            fs::copy(cache.folder.join("data"), cache.folder.join("other")).unwrap();
            assert!(cache.load("other").is_none());
            let file = File::options().write(true).open(cache.folder.join("data")).unwrap();
            for _ in 0..5 {
                file.set_len(file.metadata().unwrap().len() - 1).unwrap();
                assert!(cache.load("data").is_none());
            }
        }
    }
}
