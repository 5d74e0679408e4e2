//! Finds a source file's command in a `compile_commands.json`.

use std::path::{Path, PathBuf};

use offsight_image::{Bytes, Monitor};
use serde::Deserialize;

use super::flags::split_recorded;
use crate::{Flags, normalised, on_path, subprocess};

const MAX_SIZE: usize = 1 << 30;
/// How far above the binary, the build folder and the source a database is looked for.
const LEVELS: usize = 6;

/// MPI's compiler wrappers, which add flags of their own. Each prints them for `-show`.
const WRAPPERS: [&str; 9] = [
    "mpicxx",
    "mpic++",
    "mpiCC",
    "mpigxx",
    "mpiicpx",
    "mpicxx.openmpi",
    "mpic++.openmpi",
    "mpicxx.mpich",
    "mpic++.mpich",
];

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

pub(crate) struct Listed {
    pub database: PathBuf,
    pub flags: Flags,
    /// The database has other flags for the same file, or the command ran in another folder than the program's did.
    pub is_doubtful: bool,
    /// The command starts with this wrapper.
    pub wrapper: Option<&'static str>,
}

/// Asks the wrapper of this name that is on `PATH`. The database's own path for it is never run.
pub(crate) fn wrapper_flags(wrapper: &str, cache: &crate::Cache, launcher: Option<&Monitor>) -> Option<Flags> {
    let path = on_path(wrapper.as_ref())?;
    let name = crate::cache::key([format!("{path:?} {:?}", crate::Stamp::of(&path))]) + ".wrapper";
    let printed = match cache.read(&name) {
        Some(printed) => String::from_utf8_lossy(&printed).into_owned(),
        None => {
            let finished =
                subprocess::run(&path, &["-show".into()], subprocess::work_folder().ok()?.path(), launcher?).ok()?;
            let printed = (finished.status == Some(0)).then_some(finished.messages)?;
            cache.write(&name, printed.as_bytes());
            printed
        }
    };
    Some(Flags::allowed(&split_recorded(printed.trim()), Path::new("/")))
}

pub(crate) struct Wanted<'a> {
    pub binary: &'a Path,
    /// Where the compiler ran, as the debug info has it.
    pub directory: &'a Path,
    /// The source as the debug info names it, and where it is now.
    pub sources: [&'a Path; 2],
    pub source_dirs: &'a [PathBuf],
}

impl Wanted<'_> {
    pub fn find(&self) -> Option<Listed> {
        let binary = std::path::absolute(self.binary).unwrap_or_default();
        let starts = binary.parent().into_iter().chain([self.directory]).chain(self.sources[1].parent());
        let near = starts.filter(|start| start.is_absolute()).flat_map(|start| start.ancestors().take(LEVELS));
        let folders: Vec<&Path> = near.chain(self.source_dirs.iter().map(PathBuf::as_path)).collect();
        let mut databases: Vec<PathBuf> = Vec::new();
        for name in ["compile_commands.json", "build/compile_commands.json"] {
            for database in folders.iter().map(|folder| folder.join(name)) {
                databases.extend((!databases.contains(&database)).then_some(database));
            }
        }
        let mut found = databases.into_iter().filter_map(|database| self.find_in(database));
        let first = found.next()?;
        Some(if first.is_doubtful { found.find(|other| !other.is_doubtful).unwrap_or(first) } else { first })
    }

    fn find_in(&self, database: PathBuf) -> Option<Listed> {
        let bytes = Bytes::map(&database).ok().filter(|bytes| bytes.len() <= MAX_SIZE)?;
        let entries: Vec<Entry> =
            serde_json::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).ok()?;
        let target = format!("/{}.dir/", self.binary.file_stem()?.to_string_lossy().trim_start_matches("lib"));
        let mut commands = Vec::new();
        for entry in entries.into_iter().filter(|entry| entry.file.file_name() == self.sources[0].file_name()) {
            let directory = normalised(&database.parent()?.join(&entry.directory));
            let file = normalised(&directory.join(&entry.file));
            let arguments = entry.arguments.or_else(|| shlex::split(&entry.command?));
            if let Some(arguments) = arguments.filter(|_| self.sources.iter().any(|source| normalised(source) == file))
            {
                // CMake names the target in the object's path.
                let is_for_binary = arguments.iter().any(|argument| argument.contains(&target));
                let is_in_place = !self.directory.is_absolute() || directory == normalised(self.directory);
                // It may stand behind `ccache`.
                let is_run = |name: &&str| arguments.iter().take(2).any(|program| Path::new(program).ends_with(name));
                commands.push((
                    (is_in_place, is_for_binary),
                    (Flags::allowed(&arguments, &directory), WRAPPERS.into_iter().find(is_run)),
                ));
            }
        }
        let best = commands.iter().map(|(fit, _)| *fit).max()?;
        let mut fitting = commands.into_iter().filter(|(fit, _)| *fit == best).map(|(_, flags)| flags);
        let (flags, wrapper) = fitting.next()?;
        Some(Listed { database, is_doubtful: !best.0 || fitting.any(|(other, _)| other != flags), flags, wrapper })
    }
}
