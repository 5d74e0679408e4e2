//! Where a stop's source files are: in its archive, in the user's folders and bundles, or where they were compiled.

use std::path::{Path, PathBuf};

use offsight_archive::{Archive, Bundle, Refusal};
use offsight_source::{normalised, path_in_bundle};
use offsight_target::Target;

use crate::{Error, Options, Stop};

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

    pub(crate) fn without_bundles(&self) -> Options {
        let source_dirs = self.source_dirs.iter().filter(|path| !path.is_file()).cloned().collect();
        Options { source_dirs, ..self.clone() }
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

impl Stop {
    pub(crate) fn archive(&self) -> Option<&Archive> {
        self.0.db.companions.get()?.archive.as_ref()
    }

    pub(crate) fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.0.workspace.0.bundles.iter().filter(|bundle| mismatch(bundle, self.target()).is_none())
    }

    /// Where a source file may be on this machine. Each source folder is tried with ever shorter tails of its path.
    pub(crate) fn local_sources(&self, file: &Path) -> Vec<PathBuf> {
        let (options, archive) = (self.options(), self.archive());
        let bundled = archive.map(|archive| archive.sources()).into_iter();
        let bundled = bundled.chain(self.bundles().map(|bundle| bundle.folder().into()));
        let mut candidates: Vec<PathBuf> = bundled.map(|folder| folder.join(path_in_bundle(file))).collect();

        // An archive's paths are another machine's, and must lead to no file here that the user did not offer.
        let plain = if archive.is_some() { normalised(&Path::new("/").join(file)) } else { file.into() };
        let parts = plain.strip_prefix("/").unwrap_or(&plain).iter().filter(|part| archive.is_none() || *part != "..");
        let parts: Vec<_> = parts.take(MAX_PARTS).collect();
        let tails: Vec<PathBuf> = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect()).collect();
        let moved = options.source_dirs.iter().flat_map(|folder| tails.iter().map(|tail| folder.join(tail)));
        candidates.extend(moved);
        if archive.is_none() {
            candidates.extend(options.sysroot.iter().zip(&tails).map(|(root, whole)| root.join(whole)));
            candidates.push(file.into());
        }
        candidates
    }
}
