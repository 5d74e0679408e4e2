//! The stopped program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_eval::{Process, StackFrame};
use offsight_image::UnitId;
use offsight_resolver::{Database, Module, Role};
use offsight_source::{Build, Remedy, Settings, Stamp, Unavailable, normalised};
use offsight_target::LoadedModule;

use crate::cuda;

/// Where an expression is evaluated.
pub struct StopPoint<'a> {
    pub process: &'a Arc<Process>,
    pub frame: &'a StackFrame,
    /// One for each of the target's modules.
    pub modules: &'a [Module],
    /// The file that it was read from, if it is no live process.
    pub dump: Option<&'a Path>,
}

impl StopPoint<'_> {
    pub(crate) fn loaded(&self) -> impl Iterator<Item = (Module, &LoadedModule)> {
        self.modules.iter().copied().zip(self.process.target().modules())
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.process.target().gpu().is_some()
    }

    /// Compiled code needs some. An idle GPU has no threads, but it has memory.
    pub(crate) fn has_memory(&self) -> bool {
        self.frame.thread().is_some() || self.is_gpu()
    }

    pub(crate) fn unit(&self, db: &Database) -> Result<(Module, UnitId), Unavailable> {
        let missing =
            || Unavailable::new("this frame has no source", Remedy::Other("choose a frame that has debug info"));
        self.frame.scope(db).unit(db).ok_or_else(missing)
    }

    /// A kernel has no file of its own: it is in the executable, or in a GPU's dump.
    pub(crate) fn binary<'p>(&'p self, db: &'p Database, module: Module) -> &'p Path {
        let linked_into = self.modules.first().filter(|_| module.role(db) == Role::Device).unwrap_or(&module);
        self.dump.filter(|_| self.is_gpu()).unwrap_or(linked_into.image(db).path())
    }

    /// Where a file of the frame's unit is now, if it is the one that was built.
    pub fn checked_source(
        &self,
        db: &Database,
        settings: &Settings<'_>,
        recorded: &Path,
    ) -> Result<PathBuf, Unavailable> {
        let (file, build) = (settings.find_source(recorded)?, self.build(db, self.unit(db)?));
        build.check_file(recorded, &file, settings.trusts_files).map_err(|failure| failure.unavailable())?;
        Ok(file)
    }

    /// What the binary tells of the files that a unit was made from.
    pub(crate) fn build(&self, db: &Database, (module, unit): (Module, UnitId)) -> Build {
        let files = module.debug_info(db).map(|info| info.unit_files(unit)).unwrap_or_default();
        Build {
            binary: Stamp::of(self.binary(db, module)),
            checksums: files.into_iter().filter_map(|(file, sum)| Some((normalised(&file), sum?))).collect(),
            sizes: if self.is_gpu() {
                cuda::recorded_sizes(module.image(db), unit).unwrap_or_default()
            } else {
                Vec::new()
            },
            toolkit: None,
        }
    }
}
