//! Where a stop's source files are: in its archive, in the user's folders and bundles, or where they were compiled.

use std::path::{Path, PathBuf};

use offsight_archive::{Bundle, Refusal};
use offsight_source::{normalised, path_in_bundle};
use offsight_target::Target;

use crate::stop::Opened;
use crate::{Error, Options, Stop, Workspace};

const MAX_PARTS: usize = 64;

pub(crate) fn cannot_open(kind: &str, path: &Path, Refusal { cause, remedy }: Refusal) -> Error {
    Error::new(format!("cannot open the {kind} `{}`: {cause}", path.display()), remedy)
}

impl Options {
    /// Unpacks each of the source folders that is a file.
    pub(crate) fn bundles(&self) -> Result<Vec<Bundle>, Error> {
        let open = |path: &PathBuf| {
            Bundle::open(path, self.cache().as_deref(), &self.monitor).map_err(|why| cannot_open("sources", path, why))
        };
        self.source_dirs.iter().filter(|path| path.is_file()).map(open).collect()
    }
}

/// Warns of a bundle that is for none of a target's binaries. A GPU's dump has no host binary to tell by.
pub(crate) fn mismatch(bundle: &Bundle, target: &dyn Target) -> Option<Error> {
    let mut ids = target.modules().iter().map(|module| module.image.elf().build_id());
    if bundle.build_id.is_none() || target.gpu().is_some() || ids.any(|id| id == bundle.build_id) {
        return None;
    }
    let cause = format!("the source bundle `{}` is for another build, and is ignored", bundle.path.display());
    Some(Error::new(cause, "give the bundle that was made of the program that ran"))
}

impl Workspace {
    /// Where those of its bundles are unpacked that may be for this target.
    pub(crate) fn bundles_for<'a>(&'a self, target: &'a dyn Target) -> impl Iterator<Item = &'a Path> {
        self.0.bundles.iter().filter(move |bundle| mismatch(bundle, target).is_none()).map(Bundle::folder)
    }
}

/// The places on this machine that a stop's sources are looked for in.
pub(crate) struct LocalSources {
    bundles: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    sysroot: Option<PathBuf>,
    /// An archive's paths are another machine's, and must lead to no file here that the user did not offer.
    is_archive: bool,
}

impl LocalSources {
    pub fn of(workspace: &Workspace, opened: &Opened) -> LocalSources {
        let own = opened.archive.iter().map(|archive| archive.sources());
        LocalSources {
            bundles: own.chain(workspace.bundles_for(&*opened.target).map(Into::into)).collect(),
            folders: workspace.0.options.source_dirs.clone(),
            sysroot: workspace.0.options.sysroot.clone(),
            is_archive: opened.archive.is_some(),
        }
    }

    /// Where a file may be. Each source folder is tried with ever shorter tails of its path.
    pub fn candidates(&self, file: &Path) -> Vec<PathBuf> {
        let mut candidates: Vec<PathBuf> =
            self.bundles.iter().map(|folder| folder.join(path_in_bundle(file))).collect();
        let plain = if self.is_archive { normalised(file) } else { file.into() };
        let parts = plain.strip_prefix("/").unwrap_or(&plain).iter().filter(|part| !self.is_archive || *part != "..");
        let parts: Vec<_> = parts.take(MAX_PARTS).collect();
        let tails: Vec<PathBuf> = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect()).collect();
        candidates.extend(self.folders.iter().flat_map(|folder| tails.iter().map(|tail| folder.join(tail))));
        if !self.is_archive {
            candidates.extend(self.sysroot.iter().zip(&tails).map(|(root, whole)| root.join(whole)));
            candidates.push(file.into());
        }
        candidates
    }

    pub fn find(&self, file: &Path) -> Option<PathBuf> {
        self.candidates(file).into_iter().find(|path| path.is_file())
    }
}

impl Stop {
    pub(crate) fn local_sources(&self) -> LocalSources {
        LocalSources::of(self.workspace(), &self.0.opened)
    }
}
