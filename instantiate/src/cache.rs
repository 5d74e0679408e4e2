//! Files kept by the hash of what they were made from.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

/// Changes whenever a stored form does.
const FOLDER: &str = "compiled-1";
/// One of g++'s precompiled headers can take several hundred megabytes.
const MAX_BYTES: u64 = 2 << 30;

pub(crate) fn key<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&part.as_ref().len().to_le_bytes()).update(part.as_ref());
    }
    hasher.finalize().to_hex()[..32].to_string()
}

/// Tells whether a file has changed, without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
    /// The time of the last change to its inode, which no tool can set back.
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Stamp> {
        let file = path.metadata().ok()?;
        #[cfg(unix)]
        let changed = (std::os::unix::fs::MetadataExt::ctime(&file), std::os::unix::fs::MetadataExt::ctime_nsec(&file));
        #[cfg(not(unix))]
        let changed = (0, 0);
        Some(Stamp { size: file.len(), modified: file.modified().ok()?, changed })
    }
}

pub(crate) struct Cache {
    folder: PathBuf,
    /// Stands in for a cache that cannot be written, until the session ends.
    _temporary: Option<TempDir>,
}

impl Cache {
    pub fn open(root: Option<&Path>) -> io::Result<Cache> {
        let is_usable = |folder: &PathBuf| {
            fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)?.write_all(b"0")).is_ok()
        };
        match root.and_then(|root| std::path::absolute(root.join(FOLDER)).ok()).filter(is_usable) {
            Some(folder) => Ok(Cache { folder, _temporary: None }),
            None => TempDir::new().map(|folder| Cache { folder: folder.path().into(), _temporary: Some(folder) }),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Whether the file is there. It then counts as used.
    pub fn touch(&self, name: &str) -> bool {
        File::open(self.path(name)).map(|file| _ = file.set_modified(SystemTime::now())).is_ok()
    }

    /// What [`Cache::write`] stored, unless it was damaged since.
    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.path(name)).ok()?;
        let sum = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        (blake3::hash(&bytes) == sum[..] && self.touch(name)).then_some(bytes)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        _ = self
            .create(name, |file| file.write_all(bytes).and_then(|()| file.write_all(blake3::hash(bytes).as_bytes())));
    }

    /// Stores a file for the compiler to read.
    pub fn adopt(&self, name: &str, from: &Path) -> io::Result<()> {
        fs::rename(from, self.path(name))
            .map(|()| self.trim())
            .or_else(|_| self.create(name, |file| io::copy(&mut File::open(from)?, file).map(drop)))
    }

    pub fn create(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        fill(file.as_file_mut())?;
        file.persist(self.path(name))?;
        self.trim();
        Ok(())
    }

    /// Removes what was used least recently.
    fn trim(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<(Stamp, PathBuf)> =
            entries.filter_map(|entry| Some((Stamp::of(&entry.path())?, entry.path()))).collect();
        files.sort_by_key(|(stamp, _)| std::cmp::Reverse(stamp.modified));
        let mut total = 0;
        for (stamp, path) in files {
            total += stamp.size.max(64 << 10);
            if total > MAX_BYTES {
                _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_reads_as_absent_and_an_unwritable_folder_is_no_error() {
        let root = TempDir::new().unwrap();
        let cache = Cache::open(Some(root.path())).unwrap();
        cache.write("a", b"object");
        assert_eq!(cache.read("a").unwrap(), b"object");
        let mut stored = fs::read(cache.path("a")).unwrap();
        stored[0] ^= 1;
        fs::write(cache.path("a"), stored).unwrap();
        assert_eq!(cache.read("a"), None);

        let under_a_file = Cache::open(Some(&cache.path("a"))).unwrap();
        under_a_file.write("b", b"object");
        assert_eq!(under_a_file.read("b").unwrap(), b"object");
    }
}
