//! Gathers what another machine needs of the source, for the frames of a stop.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use offsight_image::{Bytes, Image, UnitId};
use offsight_resolver::Database;
use offsight_source::{Build, Failure, Remedy, Settings, Unavailable, is_installed, normalised};
use rustc_hash::FxHashSet;

use crate::StopPoint;
use crate::units::{Home, Units};

/// Only what was found to match the program.
#[derive(Default)]
pub struct Pack {
    /// By their paths in the debug info, or in a unit's line markers.
    pub sources: BTreeMap<PathBuf, Bytes>,
    /// The preprocessed units, by their file names.
    pub units: BTreeMap<String, Bytes>,
    pub left_out: Vec<Unavailable>,
    tried_units: FxHashSet<Home>,
    tried_files: FxHashSet<PathBuf>,
}

/// The file name of a unit in an archive.
pub(crate) fn unit_name(image: &Image, unit: UnitId) -> String {
    format!("{}-{:x}.ii", image.content_id(), unit.number())
}

impl Pack {
    fn leave_out(&mut self, failure: Failure) {
        let why = failure.unavailable();
        if !self.left_out.contains(&why) {
            self.left_out.push(why);
        }
    }

    fn add_recorded(&mut self, recorded: &Path, build: &Build, settings: &Settings<'_>) -> Result<(), Failure> {
        if self.tried_files.insert(recorded.into()) {
            let file = settings.find_source(recorded)?;
            build.check_file(recorded, &file, settings.trusts_files)?;
            self.add(recorded, &file)?;
        }
        Ok(())
    }

    fn add(&mut self, name: &Path, file: &Path) -> Result<(), Unavailable> {
        let refusal = |why: &dyn std::fmt::Display| {
            Unavailable::new(format!("`{}` cannot be packed: {why}", file.display()), Remedy::GiveSourceFolder)
        };
        let content = Bytes::map(file).map_err(|error| refusal(&error))?;
        if **self.sources.entry(normalised(name)).or_insert_with(|| content.clone()) != *content {
            return Err(refusal(&"another source folder has another file for that path"));
        }
        Ok(())
    }

    fn add_unit(
        &mut self,
        units: &mut Units,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        home: Home,
    ) -> Result<(), Failure> {
        let loaded = units.unit(db, stop, settings, (home, false), Some(&stop.process.monitor))?;
        for file in loaded.unit.outline.own_files() {
            let copy = if loaded.is_archived() { settings.find_source(file)? } else { file.into() };
            self.add(file, &copy)?;
        }
        self.units.insert(unit_name(home.0.image(db), home.1), loaded.portable(&stop.process.monitor)?);
        Ok(())
    }

    pub(crate) fn add_frame(
        &mut self,
        units: &mut Units,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
    ) {
        let (Ok(home), Some(at)) = (stop.unit(db), stop.frame.line()) else { return };
        let is_new_unit = self.tried_units.insert(home);
        if !is_new_unit && self.tried_files.contains(&at.file) {
            return;
        }
        let build = stop.build(db, home);
        match self.add_recorded(&at.file, &build, settings) {
            Err(failure) if !is_installed(&normalised(&at.file)) => self.leave_out(failure),
            _ => {}
        }
        if !is_new_unit {
            return;
        }
        let files = home.0.debug_info(db).map(|info| info.unit_files(home.1)).unwrap_or_default();
        for (file, _) in files.iter().filter(|(file, _)| !is_installed(&normalised(file))) {
            // If the unit needs the file, it fails below. A line table also names `<built-in>`.
            _ = self.add_recorded(file, &build, settings);
            self.tried_files.remove(file);
        }
        if let Err(failure) = self.add_unit(units, db, stop, settings, home) {
            self.leave_out(failure);
        }
    }
}
