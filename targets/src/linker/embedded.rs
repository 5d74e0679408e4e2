//! OpenMP's x86-64 device loads its image from a temporary copy, which is often gone by the time that a core is read.

use std::path::{Path, PathBuf};

use offsight_eval::LoadedModule;
use offsight_image::Elf;

use crate::files::{Finder, NotFound};

const COPY_PREFIX: &[u8] = b"tmpfile_";

impl Finder {
    /// As [`Finder::find`], and then among the device images in `hosts`, if the name is that of such a copy.
    pub fn find_or_extract<T>(
        &self,
        recorded: &[&Path],
        hosts: &[LoadedModule],
        check: impl Fn(&Elf) -> Result<T, String>,
    ) -> Result<(PathBuf, Elf, T), NotFound> {
        self.find(recorded, &check).or_else(|failure| {
            let is_copy =
                |path: &&&Path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(COPY_PREFIX));
            let extract = |path: &&Path| {
                let hosts = hosts.iter().map(|host| &host.image);
                let images =
                    hosts.flat_map(|it| offsight_offload::device_images(it.path(), &it.elf().bytes, &self.search));
                let binaries = images.flatten().filter_map(|image| Elf::parse(image.elf()?.clone()).ok());
                let mut own = binaries.filter(|binary| binary.machine == object::elf::EM_X86_64);
                own.find_map(|binary| check(&binary).ok().map(|verdict| (path.to_path_buf(), binary, verdict)))
            };
            recorded.iter().find(is_copy).and_then(extract).ok_or(failure)
        })
    }
}
