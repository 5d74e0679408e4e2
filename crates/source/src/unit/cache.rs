//! Files kept by the hash of what they were made from.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use offsight_image::{Bytes, create_private_folder, private_temporary_folder};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

const FOLDER: &str = "compiled-1";
/// Part of every key. Raise it when a stored form or the outliner changes.
const FORMAT: u32 = 8;
/// One of g++'s precompiled headers can take several hundred megabytes.
const MAX_BYTES: u64 = 2 << 30;
/// What a small file counts for, so that there are not too many.
const MIN_BYTES: u64 = 64 << 10;
/// Listing the folder takes long, so it is trimmed about once for each such amount that is written.
const TRIM_INTERVAL: u64 = MAX_BYTES / 64;

/// It finds damage, and only the user can write here. A cryptographic hash takes longer than most answers.
fn checksum(bytes: &[u8]) -> [u8; 8] {
    twox_hash::XxHash3_64::oneshot(bytes).to_le_bytes()
}

pub fn key<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&FORMAT.to_le_bytes()).update(env!("CARGO_PKG_VERSION").as_bytes());
    for part in parts {
        hasher.update(&part.as_ref().len().to_le_bytes()).update(part.as_ref());
    }
    hasher.finalize().to_hex()[..32].to_string()
}

/// Tells whether a file has changed, without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
    /// The time of the last change to its inode, which no tool can set back.
    changed: (i64, i64),
    /// A link may come to lead to another file.
    inode: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Stamp> {
        let file = path.metadata().ok()?;
        let changed = (file.ctime(), file.ctime_nsec());
        Some(Stamp { size: file.len(), modified: file.modified().ok()?, changed, inode: file.ino() })
    }
}

pub struct Cache {
    folder: PathBuf,
    /// Stands in for a cache that cannot be written, until the session ends.
    _temporary: Option<TempDir>,
}

impl Cache {
    pub fn open(root: Option<&Path>) -> io::Result<Cache> {
        let is_usable = |folder: &PathBuf| create_private_folder(folder).is_ok();
        match root.and_then(|root| std::path::absolute(root.join(FOLDER)).ok()).filter(is_usable) {
            Some(folder) => Ok(Cache { folder, _temporary: None }),
            None => private_temporary_folder()
                .map(|folder| Cache { folder: folder.path().into(), _temporary: Some(folder) }),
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
    pub fn read(&self, name: &str) -> Option<Bytes> {
        let bytes = Bytes::map(&self.path(name)).ok()?;
        let (content, sum) = bytes.split_last_chunk()?;
        (checksum(content) == *sum && self.touch(name)).then(|| bytes.part(0, content.len() as u64))?
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        let sum = checksum(bytes);
        _ = self.create(name, |file| file.write_all(bytes).and_then(|()| file.write_all(&sum)));
        // Processes share no count of what they wrote, so the checksum serves as a die.
        if u64::from_le_bytes(sum) % TRIM_INTERVAL < MIN_BYTES.max(bytes.len() as u64) {
            self.trim();
        }
    }

    /// Stores a file for the compiler to read. Its checksum goes beside it.
    pub fn adopt(&self, name: &str, from: &Path) -> io::Result<()> {
        self.write(&format!("{name}.sum"), &checksum(&Bytes::map(from)?));
        fs::rename(from, self.path(name))
            .or_else(|_| self.create(name, |file| io::copy(&mut File::open(from)?, file).map(drop)))
            .map(|()| self.trim())
    }

    /// Whether what [`Cache::adopt`] stored is there, and whole.
    pub fn holds_adopted(&self, name: &str) -> bool {
        let stored = Bytes::map(&self.path(name)).ok().zip(self.read(&format!("{name}.sum")));
        stored.is_some_and(|(bytes, sum)| checksum(&bytes) == *sum) && self.touch(name)
    }

    fn create(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        create_private_folder(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        fill(file.as_file_mut())?;
        file.persist(self.path(name))?;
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
            total += stamp.size.max(MIN_BYTES);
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
        assert_eq!(*cache.read("a").unwrap(), *b"object");
        let mut stored = fs::read(cache.path("a")).unwrap();
        stored[0] ^= 1;
        fs::write(cache.path("a"), stored).unwrap();
        assert!(cache.read("a").is_none());

        let under_a_file = Cache::open(Some(&cache.path("a"))).unwrap();
        under_a_file.write("b", b"object");
        assert_eq!(*under_a_file.read("b").unwrap(), *b"object");
    }

    #[test]
    fn a_file_for_the_compiler_is_checked_too() {
        let root = TempDir::new().unwrap();
        let (cache, made) = (Cache::open(Some(root.path())).unwrap(), root.path().join("made"));
        fs::write(&made, "precompiled").unwrap();
        cache.adopt("a.gch", &made).unwrap();
        assert!(cache.holds_adopted("a.gch"));
        fs::write(cache.path("a.gch"), "precompilad").unwrap();
        assert!(!cache.holds_adopted("a.gch"));
    }
}
