//! Whether the program has closed a library. `dlclose` wipes out the traces of how and when one was opened.

use std::path::Path;

use offsight_image::is_runtime_library;

use super::{EXECUTABLE, Linker};

pub(super) const HAS_CLOSED: &str = "a library may have been closed";

impl Linker {
    /// False if the program's code has no call of `dlclose`, or the dynamic linker never had to bind one.
    pub(crate) fn may_have_closed(&self) -> bool {
        if let Some(recorded) = self.target.recorded_fact(HAS_CLOSED) {
            return recorded != 0;
        }
        let mut own = self.hosts().filter(|index| !is_runtime_library(&self.name(*index)));
        own.any(|index| self.dynamic(index).slots("dlclose").any(|slot| !self.is_unbound(index, slot)))
            || self.absent_files().iter().any(|file| !is_runtime_library(file))
    }

    /// The names of the libraries whose code cannot be looked at.
    fn absent_files(&self) -> Vec<String> {
        let first = self.loaded(EXECUTABLE).link_map.filter(|_| self.target.recorded_stack(0).is_none());
        if let Some(maps) = first.and_then(|map| self.namespace_of(map)) {
            let is_absent = |map: &u64| self.hosts().all(|index| self.loaded(index).link_map != Some(*map));
            return maps.into_iter().filter(is_absent).map(|map| self.file_name_in(map).unwrap_or_default()).collect();
        }
        // Without the dynamic linker's list, a library shows only where it is linked to, or has a frame.
        let needed = self.hosts().flat_map(|index| self.dynamic(index).needed());
        let stacks = (0..self.target.threads().len()).filter_map(|thread| self.target.recorded_stack(thread));
        let mut files: Vec<String> = stacks.flatten().filter_map(|frame| frame.module.clone()).collect();
        for path in needed.map(String::from_utf8_lossy) {
            files.extend(Path::new(&*path).file_name().map(|name| name.to_string_lossy().into_owned()));
        }
        let is_named =
            |index, file: &str| self.name(index) == file || self.dynamic(index).soname() == Some(file.as_bytes());
        files.retain(|file| !self.hosts().any(|index| is_named(index, file)));
        files
    }
}
