//! The files that hold a binary's debug info, under names by which they are found beside a copy of the binary.

use std::path::{Path, PathBuf};

use crate::{Bytes, Image};

pub(super) fn debug_file(binary: &Path) -> PathBuf {
    binary.with_added_extension("debug")
}

pub(super) fn shared_file(debug_file: &Path) -> PathBuf {
    debug_file.with_added_extension("dwz")
}

pub(super) fn package(binary: &Path) -> PathBuf {
    binary.with_added_extension("dwp")
}

/// Two units' `.dwo` files may have one name, so this goes by the unit's id.
pub(super) fn split_file(binary: &Path, id: u64) -> PathBuf {
    binary.with_added_extension("dwo").join(format!("{id:016x}.dwo"))
}

impl Image {
    /// Tells it from any other binary, wherever it is: its build id, or else a hash of its bytes.
    pub fn content_id(&self) -> String {
        match self.elf().build_id().filter(|id| (16..=64).contains(&id.as_str().len())) {
            Some(id) => id.to_string(),
            None => blake3::hash(&self.elf().bytes).to_hex().to_string(),
        }
    }

    /// All the other files that its debug info is in, each with its place if the binary is copied to `copy`.
    pub fn companions(&self, copy: &Path) -> Vec<(PathBuf, Bytes)> {
        let (search, mut files) = (self.search(), Vec::new());
        let Some((path, elf)) = self.dwarf_source() else { return files };
        let place = if self.elf().has_dwarf() { copy.into() } else { debug_file(copy) };
        files.extend((place != copy).then(|| (place.clone(), elf.bytes.clone())));
        if let Ok(Some((_, shared))) = search.shared_file(path, elf) {
            files.push((shared_file(&place), shared.bytes));
        }
        files.extend(search.package(self.path()).map(|found| (package(copy), found.bytes)));
        let split = self.debug_info().map(|info| info.split_files()).unwrap_or_default();
        files.extend(split.into_iter().map(|(id, bytes)| (split_file(copy, id), bytes)));
        files
    }
}
