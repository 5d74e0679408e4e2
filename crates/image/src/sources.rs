//! The paths of source files.

use std::path::{Component, Path, PathBuf};

use crate::search::debuginfod;
use crate::unit::Unit;
use crate::{DebugInfo, Image, UnitId};

/// How many of a unit's headers are downloaded with it.
const MAX_FETCHED_HEADERS: usize = 1024;

/// Whether a path that a compiler recorded is the file that a user means. Either may lack leading folders.
pub fn names_file(recorded: &Path, wanted: &Path) -> bool {
    if recorded.file_name() != wanted.file_name() {
        return false;
    }
    let (recorded, wanted) = (tidy(recorded), tidy(wanted));
    recorded.ends_with(&wanted) || recorded.is_relative() && wanted.is_absolute() && wanted.ends_with(&recorded)
}

fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = tidy.pop(),
            other => tidy.push(other),
        }
    }
    tidy
}

impl DebugInfo {
    /// The unit whose line table numbers this one's files. A split unit of code uses its skeleton's.
    fn file_table<'a>(&'a self, unit: &'a Unit) -> Option<&'a Unit> {
        let is_split_code = unit.raw.dwo_id.is_some() && unit.id.is_split();
        if unit.raw.line_program.is_some() && !is_split_code { Some(unit) } else { self.skeleton(unit.id) }
    }

    /// A file's path, without the parts that say nothing.
    pub(crate) fn file_path(&self, unit: &Unit, index: u64) -> Option<PathBuf> {
        let unit = self.file_table(unit)?;
        let header = unit.raw.line_program.as_ref()?.header();
        let dwarf = &self.file(unit.id.file)?.dwarf;
        let text = |value| Some(PathBuf::from(&*dwarf.attr_string(&unit.raw, value).ok()?.to_string_lossy()));
        let file = header.file(index)?;
        let mut path = unit.raw.comp_dir.map(|folder| PathBuf::from(&*folder.to_string_lossy())).unwrap_or_default();
        let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
        // A build that maps its root to `.` does so in the working folder and in each source's folder alike.
        if path.starts_with(".")
            && path != Path::new(".")
            && folder.as_ref().is_some_and(|folder| folder.starts_with("."))
        {
            path.clear();
        }
        path.extend(folder);
        path.push(text(file.path_name())?);
        Some(path.components().collect())
    }

    /// A file's path as llvm-symbolizer writes it: the recorded parts joined, and not tidied.
    pub(crate) fn recorded_path(&self, unit: &Unit, index: u64) -> Option<String> {
        let unit = self.file_table(unit)?;
        let (header, dwarf) = (unit.raw.line_program.as_ref()?.header(), &self.file(unit.id.file)?.dwarf);
        let file = header.file(index).filter(|_| index != 0 || header.version() >= 5)?;
        let text = |value| dwarf.attr_string(&unit.raw, value).ok();
        // Folder 0 is the one that the compiler ran in.
        let compiled_in = unit.raw.comp_dir.filter(|_| file.directory_index() != 0);
        let parts = [compiled_in, file.directory(header).and_then(text), Some(text(file.path_name())?)];
        let path: PathBuf = parts.iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect();
        path.into_os_string().into_string().ok()
    }

    /// The folder that a unit was compiled in. clang leaves that of a split unit to its skeleton.
    pub fn unit_folder(&self, unit: UnitId) -> PathBuf {
        let folder = self.unit(unit).into_iter().chain(self.skeleton(unit)).find_map(|unit| unit.raw.comp_dir);
        folder.map(|folder| PathBuf::from(&*folder.to_string_lossy())).unwrap_or_default()
    }

    /// Every file of the unit's line table, with its MD5 if the table has one.
    pub fn unit_files(&self, unit: UnitId) -> Vec<(PathBuf, Option<[u8; 16]>)> {
        let Some(unit) = self.unit(unit).and_then(|unit| self.file_table(unit)) else { return Vec::new() };
        let Some(header) = unit.raw.line_program.as_ref().map(|program| program.header()) else { return Vec::new() };
        let numbered = header.file_names().iter().zip(u64::from(header.version() < 5)..);
        let described = numbered.filter_map(|(file, index)| {
            let sum = Some(*file.md5()).filter(|sum| header.file_has_md5() && *sum != [0; 16]);
            Some((self.file_path(unit, index)?, sum))
        });
        described.collect()
    }

    /// The main source file of each unit.
    pub fn source_files(&self) -> Vec<PathBuf> {
        self.main_units().filter_map(|unit| Some(PathBuf::from(&*unit.raw.name?.to_string_lossy()))).collect()
    }
}

impl Image {
    /// A server's copy of a source of one of the units that have been looked at. With a unit's main source come those
    /// of its headers that are wanted.
    pub fn fetch_source(&self, recorded: &Path, wants_header: &dyn Fn(&Path) -> bool) -> Option<PathBuf> {
        let info = self.loaded_debug_info().filter(|_| debuginfod::has_servers())?;
        let id = self.elf().build_id()?;
        let fetch = |file: &Path| {
            let mut asked = self.sources.lock().ok()?;
            asked.entry(file.into()).or_insert_with(|| self.search().fetch_source(&id, file)).clone()
        };
        let mut found = None;
        for unit in info.main.units_so_far().filter(|unit| unit.lines.get().is_some()) {
            let files = info.unit_files(unit.id);
            if files.iter().all(|(file, _)| file != recorded) {
                continue;
            }
            found = Some(fetch(recorded)?);
            if files[0].0 == recorded {
                let headers = files.iter().filter(|(file, _)| wants_header(file));
                headers.take(MAX_FETCHED_HEADERS).for_each(|(file, _)| _ = fetch(file));
                break;
            }
        }
        found
    }

    /// Whether a server supplied the binary itself.
    pub fn is_fetched(&self) -> bool {
        self.search().is_fetched(self.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_goes_by_whole_trailing_components() {
        let names = |recorded: &str, wanted: &str| names_file(recorded.as_ref(), wanted.as_ref());
        assert!(names("/src/build/../gpu/blur.cu", "src/gpu/blur.cu"));
        assert!(names("/src/blur.cu", "./blur.cu"));
        assert!(names("./gpu/blur.cu", "/home/me/gpu/blur.cu"));
        assert!(!names("/src/unblur.cu", "blur.cu"));
        assert!(!names("/src/cpu/blur.cu", "gpu/blur.cu"));
    }
}
