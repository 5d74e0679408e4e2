//! Finds the binaries that a program loaded.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_image::{BuildId, DebugSearch, Elf, Image};
use offsight_target::LoadedModule;

use crate::binary::{self, Fit, Proof};
use crate::notes::Mapping;
use crate::{Change, OpenError, Warning};

/// OpenMP's device for the host's processor loads its image from a temporary copy, which is often gone by the time that a core is read.
const COPY_PREFIX: &[u8] = b"tmpfile_";

/// Where files that a target names may be on this machine.
pub(crate) struct Finder {
    pub search: Arc<DebugSearch>,
    /// The root of a live process, which differs from ours in a container.
    pub root: Option<PathBuf>,
    /// The folders of the core and the executable.
    pub folders: Vec<PathBuf>,
    /// The paths whose files were removed or replaced while the program had them loaded.
    replaced: Vec<PathBuf>,
}

pub(crate) struct Found {
    pub path: PathBuf,
    pub binary: Elf,
    pub fit: Fit,
    /// Why it may be another build, and so must not be used.
    change: Option<Change>,
}

pub(crate) enum NotFound {
    Missing,
    Mismatched { path: PathBuf, why: String },
}

fn with_debuginfod(remedy: &str) -> String {
    DebugSearch::debuginfod_remedy().map_or_else(|| remedy.into(), |more| format!("{remedy}; {more}"))
}

impl Found {
    /// Fails if the file may have changed.
    pub fn check_unchanged(&self) -> Result<(), Warning> {
        let Some(change) = self.change else { return Ok(()) };
        Err(Warning::ChangedFile { path: self.path.clone(), change })
    }
}

impl Finder {
    pub fn new(search: &DebugSearch, neighbours: &[Option<&Path>]) -> Finder {
        let folders = neighbours.iter().filter_map(|path| Some((*path)?.parent()?.to_path_buf())).collect();
        Finder { search: Arc::new(search.clone()), root: None, folders, replaced: Vec::new() }
    }

    /// Has files that cannot be matched judged by the date of the core, and by what the kernel says of its mappings.
    pub fn for_stop(self, core: Option<&Path>, mappings: &[Mapping]) -> Finder {
        let mut replaced: Vec<PathBuf> =
            mappings.iter().filter(|mapping| mapping.is_deleted).map(|mapping| mapping.path.clone()).collect();
        replaced.dedup();
        let dumped = core.and_then(|core| core.metadata().ok()?.modified().ok());
        Finder { search: Arc::new(DebugSearch { dumped, ..(*self.search).clone() }), replaced, ..self }
    }

    fn was_replaced(&self, path: &Path) -> bool {
        let real = path.canonicalize().ok();
        let is_same = |gone: &PathBuf| {
            let inside = self.root.as_ref().zip(gone.strip_prefix("/").ok()).map(|(root, rest)| root.join(rest));
            real.as_ref() == Some(gone) || self.search.rooted(gone) == path || inside.as_deref() == Some(path)
        };
        self.replaced.iter().any(is_same)
    }

    fn judged(&self, path: PathBuf, binary: Elf, fit: Fit) -> Found {
        let change = if fit.proof == Proof::Identity || self.search.trust_files {
            None
        } else if self.search.is_too_new(&path) {
            Some(Change::Newer)
        } else {
            self.was_replaced(&path).then_some(Change::Replaced)
        };
        Found { path, binary, fit, change }
    }

    fn candidates(&self, recorded: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Ok(relative) = recorded.strip_prefix("/") {
            paths.extend([self.search.rooted(recorded), recorded.to_path_buf()]);
            paths.extend(self.root.iter().map(|root| root.join(relative)));
        }
        let folders = self.folders.iter().chain(&self.search.sysroot);
        paths.extend(folders.filter_map(|folder| Some(self.search.followed(folder.join(recorded.file_name()?)))));
        paths.dedup();
        paths
    }

    /// The first file, under any of the recorded names, that `check` accepts. One that may have changed comes last.
    pub fn find(&self, recorded: &[&Path], check: impl Fn(&Elf) -> Result<Fit, String>) -> Result<Found, NotFound> {
        let (mut failure, mut changed) = (NotFound::Missing, None);
        for path in recorded.iter().flat_map(|name| self.candidates(name)) {
            if !path.is_file() {
                tracing::debug!(?path, why = "there is no such file", "binary not used");
                continue;
            }
            let checked =
                binary::open(&path).map_err(|error| error.cause).and_then(|binary| Ok((check(&binary)?, binary)));
            if let Err(why) = &checked {
                tracing::info!(?path, why, "binary not used");
            }
            match (checked, &failure) {
                (Ok((fit, binary)), _) => {
                    let found = self.judged(path, binary, fit);
                    if found.change.is_none() {
                        return Ok(found);
                    }
                    tracing::info!(path = ?found.path, why = ?found.change, "binary not used");
                    changed.get_or_insert(found);
                }
                (Err(why), NotFound::Missing) => failure = NotFound::Mismatched { path, why },
                (Err(_), NotFound::Mismatched { .. }) => {}
            }
        }
        changed.ok_or(failure)
    }

    /// As [`Finder::find`], and then among the device images in `hosts`, if the name is that of a temporary copy.
    pub fn find_or_extract(
        &self,
        recorded: &[&Path],
        hosts: &[LoadedModule],
        check: impl Fn(&Elf) -> Result<Fit, String>,
    ) -> Result<Found, NotFound> {
        self.find(recorded, &check).or_else(|failure| {
            let is_copy =
                |path: &&&Path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(COPY_PREFIX));
            let extract = |path: &&Path| {
                let hosts = hosts.iter().map(|host| &host.image);
                let images =
                    hosts.flat_map(|it| offsight_offload::device_images(it.path(), &it.elf().bytes, &self.search));
                let binaries = images.flatten().filter_map(|image| Elf::parse(image.elf()?.clone()).ok());
                let mut own = binaries.filter(|binary| offsight_machine::Machine::of(binary.machine).is_some());
                own.find_map(|binary| {
                    Some(Found { fit: check(&binary).ok()?, path: path.into(), binary, change: None })
                })
            };
            recorded.iter().find(is_copy).and_then(extract).ok_or(failure)
        })
    }

    /// The copy that the user's debuginfod servers have of a binary that is not here.
    pub fn fetch(
        &self,
        id: Option<BuildId>,
        recorded: &Path,
        check: impl Fn(&Elf) -> Result<Fit, String>,
    ) -> Option<Found> {
        let (path, id) = id.and_then(|id| Some((self.search.fetch_binary(&id, recorded)?, id)))?;
        let binary = binary::open(&path).ok().filter(|binary| binary.build_id() == Some(id))?;
        Some(Found { fit: check(&binary).ok()?, path, binary, change: None })
    }

    /// The executable that the user named, or else the one that the target records.
    pub fn executable(
        &self,
        named: Option<&Path>,
        recorded: Option<&Path>,
        check: impl Fn(&Elf) -> Result<Fit, String>,
    ) -> Result<Found, OpenError> {
        let mismatch = |path: &Path, why| {
            let cause = format!("the executable `{}` does not match the stopped program: {why}", path.display());
            OpenError::new(cause, "pass the very build that ran, with --exe")
        };
        if let Some(path) = named {
            let binary = binary::open(path)?;
            let fit = check(&binary).map_err(|why| mismatch(path, why))?;
            return Ok(self.judged(path.to_path_buf(), binary, fit));
        }
        let recorded =
            recorded.ok_or_else(|| OpenError::new("the core does not name its executable", "pass it with --exe"))?;
        self.find(&[recorded], check).map_err(|failure| match failure {
            NotFound::Mismatched { path, why } => mismatch(&path, why),
            NotFound::Missing => OpenError::new(
                format!("the core's executable `{}` was not found", recorded.display()),
                with_debuginfod("pass it with --exe, put it beside the core, or give --sysroot DIR"),
            ),
        })
    }

    /// The module for a library of this recorded name, or why there is none.
    pub fn library(&self, name: &Path, found: Result<Found, NotFound>) -> Result<LoadedModule, Warning> {
        match found {
            Ok(found) => found.check_unchanged().map(|()| self.module(found.path, found.binary, found.fit.bias)),
            Err(NotFound::Missing) => Err(Warning::MissingLibrary(name.to_path_buf())),
            Err(NotFound::Mismatched { path, why }) => Err(Warning::MismatchedLibrary { path, why }),
        }
    }

    pub fn module(&self, path: PathBuf, binary: Elf, bias: u64) -> LoadedModule {
        let image = Image::shared(path, binary, &self.search);
        LoadedModule { image, bias, is_device: false, link_map: None }
    }
}
