//! Finds the binaries that a program loaded.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_eval::LoadedModule;
use offsight_image::{DebugSearch, Elf, Image};

use crate::{OpenError, Warning, binary};

/// OpenMP's x86-64 device loads its image from a temporary copy, which is often gone by the time that a core is read.
const COPY_PREFIX: &[u8] = b"tmpfile_";

/// Where files that a target names may be on this machine.
pub(crate) struct Finder {
    pub search: Arc<DebugSearch>,
    /// The root of a live process, which differs from ours in a container.
    pub root: Option<PathBuf>,
    /// The folders of the core and the executable.
    pub folders: Vec<PathBuf>,
}

pub(crate) enum NotFound {
    Missing,
    Mismatched { path: PathBuf, why: String },
}

impl NotFound {
    pub fn warning(self, name: &Path) -> Warning {
        match self {
            NotFound::Missing => Warning::MissingLibrary(name.to_path_buf()),
            NotFound::Mismatched { path, why } => Warning::MismatchedLibrary { path, why },
        }
    }
}

impl Finder {
    pub fn new(search: &DebugSearch, neighbours: &[Option<&Path>]) -> Finder {
        let folders = neighbours.iter().filter_map(|path| Some((*path)?.parent()?.to_path_buf())).collect();
        Finder { search: Arc::new(search.clone()), root: None, folders }
    }

    fn candidates(&self, recorded: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Ok(relative) = recorded.strip_prefix("/") {
            paths.extend([self.search.rooted(recorded), recorded.to_path_buf()]);
            paths.extend(self.root.iter().map(|root| root.join(relative)));
        }
        let folders = self.folders.iter().chain(&self.search.sysroot);
        paths.extend(folders.filter_map(|folder| Some(folder.join(recorded.file_name()?))));
        paths.dedup();
        paths
    }

    /// The first file, under any of the recorded names, that `check` accepts.
    pub fn find<T>(
        &self,
        recorded: &[&Path],
        check: impl Fn(&Elf) -> Result<T, String>,
    ) -> Result<(PathBuf, Elf, T), NotFound> {
        let mut failure = NotFound::Missing;
        for path in recorded.iter().flat_map(|name| self.candidates(name)).filter(|path| path.is_file()) {
            let checked =
                binary::open(&path).map_err(|error| error.cause).and_then(|binary| Ok((check(&binary)?, binary)));
            match (checked, &failure) {
                (Ok((verdict, binary)), _) => return Ok((path, binary, verdict)),
                (Err(why), NotFound::Missing) => failure = NotFound::Mismatched { path, why },
                (Err(_), NotFound::Mismatched { .. }) => {}
            }
        }
        Err(failure)
    }

    /// As [`Finder::find`], and then among the device images in `hosts`, if the name is that of a temporary copy.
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

    /// The executable that the user named, or else the one that the target records.
    pub fn executable<T>(
        &self,
        named: Option<&Path>,
        recorded: Option<&Path>,
        check: impl Fn(&Elf) -> Result<T, String>,
    ) -> Result<(PathBuf, Elf, T), OpenError> {
        let mismatch = |path: &Path, why| {
            let cause = format!("the executable `{}` does not match the stopped program: {why}", path.display());
            OpenError::new(cause, "pass the very build that ran, with --exe")
        };
        if let Some(path) = named {
            let binary = binary::open(path)?;
            let verdict = check(&binary).map_err(|why| mismatch(path, why))?;
            return Ok((path.to_path_buf(), binary, verdict));
        }
        let recorded =
            recorded.ok_or_else(|| OpenError::new("the core does not name its executable", "pass it with --exe"))?;
        self.find(&[recorded], check).map_err(|failure| match failure {
            NotFound::Mismatched { path, why } => mismatch(&path, why),
            NotFound::Missing => OpenError::new(
                format!("the core's executable `{}` was not found", recorded.display()),
                "pass it with --exe, put it beside the core, or give --sysroot DIR",
            ),
        })
    }

    pub fn module(&self, path: PathBuf, binary: Elf, bias: u64) -> LoadedModule {
        let image = Arc::new(Image::new(path, binary, self.search.clone()));
        LoadedModule { image, bias, is_device: false, link_map: None }
    }
}
