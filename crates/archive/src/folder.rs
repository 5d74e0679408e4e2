//! The folder that a file is unpacked in. It stays in the cache, so that the next command finds it ready.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use offsight_image::{create_private_folder, private_temporary_folder};
use offsight_source::{Stamp, cache};
use tempfile::TempDir;

use crate::Refusal;

const IN_CACHE: &str = "archives-1";
/// Older folders are removed, unless a process still uses them.
const MAX_KEPT: usize = 4;

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    /// Holds a shared lock.
    _in_use: Option<File>,
    /// Stands in for a cache that cannot be written.
    _temporary: Option<TempDir>,
}

fn hold(folder: &Path) -> Option<File> {
    let handle = File::open(folder).ok()?;
    // Where the file system has no locks, nothing is removed either.
    _ = handle.lock_shared();
    _ = handle.set_modified(SystemTime::now());
    folder.is_dir().then_some(handle)
}

fn trim(all: &Path) {
    let entries = fs::read_dir(all).into_iter().flatten().flatten();
    let mut folders: Vec<(SystemTime, PathBuf)> =
        entries.filter_map(|entry| Some((Stamp::of(&entry.path())?.modified, entry.path()))).collect();
    folders.sort();
    for (_, folder) in folders.iter().rev().skip(MAX_KEPT) {
        let Ok(handle) = File::open(folder) else { continue };
        // A folder that is half removed must not pass for a whole one.
        let doomed = folder.with_extension("old");
        if handle.try_lock().is_ok() && fs::rename(folder, &doomed).is_ok() {
            _ = fs::remove_dir_all(doomed);
        }
    }
}

impl Folder {
    /// `fill` is called unless the file, as it is now, was unpacked before.
    pub fn of(
        file: &Path,
        cache: Option<&Path>,
        fill: impl FnOnce(&Path) -> Result<(), Refusal>,
    ) -> Result<Folder, Refusal> {
        let all = cache.and_then(|cache| std::path::absolute(cache.join(IN_CACHE)).ok());
        let Some((all, stamp)) = all.filter(|all| create_private_folder(all).is_ok()).zip(Stamp::of(file)) else {
            let temporary = private_temporary_folder().map_err(Refusal::unwritable)?;
            fill(temporary.path())?;
            return Ok(Folder { path: temporary.path().into(), _in_use: None, _temporary: Some(temporary) });
        };
        let path = all.join(cache::key([format!("{:?} {stamp:?}", file.canonicalize().ok())]));
        let mut in_use = hold(&path);
        if in_use.is_none() {
            let draft = tempfile::tempdir_in(&all).map_err(Refusal::unwritable)?;
            let _draft_in_use = hold(draft.path());
            fill(draft.path())?;
            match fs::rename(draft.path(), &path) {
                // Another process may have been faster.
                Err(error) if !path.is_dir() => return Err(Refusal::unwritable(error)),
                _ => in_use = hold(&path),
            }
            trim(&all);
        }
        Ok(Folder { path, _in_use: in_use, _temporary: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_unpacked_once_and_only_unused_folders_are_removed() {
        let root = TempDir::new().unwrap();
        let open = |name: &str, is_new: bool| {
            let file = root.path().join(name);
            if is_new {
                fs::write(&file, name).unwrap();
            }
            let fill = |_: &Path| if is_new { Ok(()) } else { Err(Refusal::damaged("unpacked twice")) };
            Folder::of(&file, Some(root.path()), fill).unwrap()
        };
        let held = open("held", true);
        assert_eq!(open("held", false).path(), held.path());
        for number in 0..3 * MAX_KEPT {
            open(&number.to_string(), true);
        }
        assert!(held.path().is_dir());
        assert!(fs::read_dir(root.path().join(IN_CACHE)).unwrap().count() <= MAX_KEPT + 1);
    }
}
