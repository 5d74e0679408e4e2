//! Gathers the files of an archive.

use std::path::PathBuf;
use std::sync::Arc;

use offsight_archive::Contents;
use offsight_compile::{Pack, Reach};
use offsight_eval::StackFrame;
use offsight_resolver::Database;
use offsight_target::LoadedModule;

use crate::{Context, Error, Stop, Variables, lack_of_debug_info};

/// The files in an archive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackedFiles {
    /// The executable, then the libraries.
    pub binaries: Vec<PathBuf>,
    /// How many separate files of debug info they have.
    pub debug_files: usize,
    /// The source files, by their paths in the build.
    pub sources: Vec<PathBuf>,
    /// How many units it holds preprocessed, with all their headers.
    pub units: usize,
    /// What could not be packed, and how to supply it.
    pub left_out: Vec<Error>,
}

impl Stop {
    /// All but the snapshot itself. `kept` are the modules that the snapshot lists.
    pub(super) fn gather_files<'a>(
        &self,
        db: &Database,
        kept: impl Iterator<Item = &'a LoadedModule>,
        frames: Vec<StackFrame>,
    ) -> (Contents, PackedFiles) {
        let (mut contents, mut packed) = (Contents::default(), PackedFiles::default());
        // A device's code is in the snapshot.
        for (index, LoadedModule { image, .. }) in kept.enumerate().filter(|(_, module)| !module.is_device) {
            let copy = Contents::binary_path(index, image.path());
            let companions = image.companions(&copy);
            packed.binaries.push(image.path().into());
            packed.debug_files += companions.len();
            packed.left_out.extend(lack_of_debug_info(image));
            contents.files.extend(companions.into_iter().chain([(copy, image.elf().bytes.clone())]));
        }
        contents.build_id = self.target().modules().first().and_then(|module| module.image.elf().build_id());

        let (mut pack, reach, variables) = (Pack::default(), self.options().reach(), &Variables::new());
        for frame in frames.into_iter().filter(|_| reach != Reach::Binary).map(Arc::new) {
            let context =
                Context { db, stop: self, process: &self.0.process, frame: &frame, variables, indices: &[], reach };
            let known = pack.left_out.len();
            context.with_planner(|planner, point, settings| planner.pack(db, point, settings, &mut pack));
            packed.left_out.extend(pack.left_out[known..].iter().map(|why| context.worded(why.clone())));
        }
        (packed.sources, packed.units) = (pack.sources.keys().cloned().collect(), pack.units.len());
        (contents.sources, contents.units) = (pack.sources, pack.units);
        (contents, packed)
    }
}
