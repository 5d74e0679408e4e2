//! How a unit was compiled: its source, compiler and flags, as far as they can be known.

use std::path::{Path, PathBuf};

use gimli::constants::*;
use offsight_image::{Die, Image, UnitId};

use crate::compile_commands::{Listed, Wanted};
use crate::compiler::Version;
use crate::flags::{Flags, normalised, split_recorded};
use crate::{Lack, Settings};

/// Where icpx records its command line.
const DW_AT_INTEL_COMP_FLAGS: DwAt = DwAt(0x3b01);
const MAX_GUESSED_FOLDERS: usize = 96;
const RECORD_FLAGS: &str =
    "put the build's compile_commands.json beside the binary, or build with -g3 (g++) or -grecord-command-line (clang)";

pub(crate) struct Recipe {
    /// Where the source is now.
    pub source: PathBuf,
    /// Its path in the debug info.
    pub recorded_source: PathBuf,
    pub producer: Option<Version>,
    pub flags: Flags,
    /// The files of the unit's line table, with their MD5 if the compiler recorded it.
    pub files: Vec<(PathBuf, Option<[u8; 16]>)>,
    /// Where the flags came from, for people.
    pub origin: String,
    /// What could not be checked.
    pub assumptions: Vec<Lack>,
    /// Nothing says which C++ standard the unit has.
    pub standard_is_unknown: bool,
}

fn text<'a>(root: &Die<'a>, attribute: DwAt) -> &'a str {
    root.string(attribute).unwrap_or_default()
}

/// The folder that a tree of sources was built in, and the one that it is in now.
fn moved_root<'a>(was: &'a Path, is: &'a Path) -> Option<(&'a Path, &'a Path)> {
    let mut pairs = was.ancestors().zip(is.ancestors());
    pairs.find(|(a, b)| a.file_name().is_none() || a.file_name() != b.file_name()).filter(|(a, b)| a != b)
}

impl Recipe {
    /// `binary` is the file that the unit was linked into. It differs from `image` for a kernel.
    pub fn of(image: &Image, unit: UnitId, binary: &Path, settings: &Settings<'_>) -> Result<Recipe, Lack> {
        let unknown = || {
            Lack::new(
                "the debug info does not name this function's source file",
                "build it with -g, and device code with -G",
            )
        };
        let info = image.debug_info().map_err(|_| unknown())?;
        let root = info.root(unit).filter(|root| root.has(DW_AT_name)).ok_or_else(unknown)?;
        let directory = Path::new(text(&root, DW_AT_comp_dir));
        let recorded_source: PathBuf = directory.join(text(&root, DW_AT_name)).components().collect();
        let is_c =
            [DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17].map(|language| Some(language.0.into()));
        if is_c.contains(&root.unsigned(DW_AT_language)) {
            return Err(Lack::new(
                format!("`{}` is C, not C++", recorded_source.display()),
                "choose a frame in C++ code",
            ));
        }
        let source = (settings.source_candidates)(&recorded_source).into_iter().find(|path| path.is_file());
        let source = source.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            Lack::new(
                format!("the source `{}` was not found", recorded_source.display()),
                "give its folder with --source-dir",
            )
        })?;
        let producer = text(&root, DW_AT_producer);
        let recorded = split_recorded(root.string(DW_AT_INTEL_COMP_FLAGS).unwrap_or(producer));
        let mut recipe = Recipe {
            producer: Version::parse(producer),
            flags: Flags::allowed(&recorded, directory),
            files: info.unit_files(unit),
            origin: "the debug info".into(),
            assumptions: Vec::new(),
            standard_is_unknown: false,
            source,
            recorded_source,
        };
        // clang records either the whole command or nothing, and g++ its switches alone.
        let is_gnu = producer.starts_with("GNU ");
        if is_gnu || !recorded.iter().any(|word| word.starts_with('-')) {
            let sources = [&*recipe.recorded_source, &*recipe.source];
            let listed = Wanted { binary, directory, sources, source_dirs: settings.source_dirs }.find();
            recipe.complete(listed, info.predefined_macros(unit), is_gnu);
        }
        if !recipe.flags.ignored.is_empty() {
            let listed: Vec<&str> = recipe.flags.ignored.iter().take(4).map(String::as_str).collect();
            let cause = format!("that it compiles the same without `{}`", listed.join("`, `"));
            recipe.assumptions.push(Lack::new(cause, "no flag that can load or run something is taken from a file"));
            recipe.guess_folders();
        }
        recipe.follow_move();
        Ok(recipe)
    }

    /// Adds what the unit does not record from the database, or else guesses it.
    fn complete(&mut self, listed: Option<Listed>, recorded_macros: Option<Vec<String>>, has_switches: bool) {
        let switches = std::mem::take(&mut self.flags.switches);
        let standard = switches.iter().rev().find_map(|switch| switch.strip_prefix("-std="));
        let doubt = match listed {
            Some(Listed { database, flags, is_doubtful }) => {
                let is_other_build = is_doubtful || has_switches && flags.setting("-std=") != standard;
                self.origin = format!("`{}`", database.display());
                self.flags = flags;
                let shown: Vec<&str> = self.flags.macros.iter().take(6).map(String::as_str).collect();
                if is_other_build {
                    Some(format!(
                        "that it was built with the macros in {}, which may describe another build",
                        self.origin
                    ))
                } else {
                    (!shown.is_empty())
                        .then(|| format!("that it was built with `{}`, as {} says", shown.join(" "), self.origin))
                }
            }
            None => {
                self.origin = "guesses, as there is no compile_commands.json".into();
                self.standard_is_unknown = !has_switches;
                self.guess_folders();
                if self.files.iter().any(|(file, _)| file.to_string_lossy().contains("/c++/v1/")) && !has_switches {
                    self.flags.switches.push("-stdlib=libc++".into());
                }
                Some("that it was built without -D flags: nothing records them".into())
            }
        };
        if has_switches {
            self.flags
                .switches
                .retain(|switch| switch == "-pthread" || switch == "-nostdinc++" || switch.starts_with("-Wno-"));
            self.flags.switches.extend(switches);
        }
        match recorded_macros {
            Some(macros) => self.use_recorded_macros(&macros),
            None => self.assumptions.extend(doubt.map(|cause| Lack::new(cause, RECORD_FLAGS))),
        }
    }

    /// Each is `NAME VALUE`. The compiler's own start with two underscores, and must stay its own.
    fn use_recorded_macros(&mut self, macros: &[String]) {
        let is_reserved = |name: &str| name.starts_with("__") || name.starts_with("_STDC_PREDEF");
        self.flags.macros.retain(|flag| is_reserved(&flag[2..]));
        for text in macros.iter().filter(|text| !is_reserved(text)) {
            let (name, value) = text.split_once(' ').unwrap_or((text, ""));
            self.flags.add_macro("-D", &format!("{name}={value}"));
        }
    }

    /// Each folder above a header that the unit used may have been on its path. They are searched last, so none hides a system header.
    fn guess_folders(&mut self) {
        let is_standard = |file: &&PathBuf| {
            ["/c++/", "/lib/gcc/", "/lib/clang/", "/bits/", "/sys/"]
                .iter()
                .any(|part| file.to_string_lossy().contains(part))
        };
        let files = self.files.iter().map(|(file, _)| file).filter(|file| !is_standard(file));
        let mut folders: Vec<PathBuf> = files
            .chain([&self.recorded_source])
            .flat_map(|file| normalised(file).ancestors().skip(1).take(8).map(Path::to_path_buf).collect::<Vec<_>>())
            .collect();
        // A header that has only macros is not among the files.
        folders.extend(self.recorded_source.ancestors().skip(1).take(3).map(|folder| folder.join("include")));
        folders.retain(|folder| {
            folder.components().count() > usize::from(folder.is_absolute()) + 1 && folder != Path::new("/usr/include")
        });
        folders.sort_by_key(|folder| (folder.components().count(), folder.clone()));
        folders.dedup();
        self.flags.folders.extend(
            folders.into_iter().take(MAX_GUESSED_FOLDERS).map(|folder| ("-idirafter", Path::new("/").join(folder))),
        );
    }

    /// Looks for headers beside the source that is used, if that is not where it was built.
    fn follow_move(&mut self) {
        let recorded = normalised(&Path::new("/").join(&self.recorded_source));
        let Some((was, is)) = moved_root(&recorded, &self.source) else { return };
        for path in self.flags.folders.iter_mut().map(|(_, folder)| folder).chain(&mut self.flags.forced) {
            if let Some(moved) =
                normalised(path).strip_prefix(was).ok().map(|tail| is.join(tail)).filter(|moved| moved.exists())
            {
                *path = moved;
            }
        }
    }
}
