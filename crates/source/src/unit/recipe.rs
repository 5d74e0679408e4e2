//! How a unit was compiled: its source, compiler and flags, as far as they can be known.

use std::path::{Path, PathBuf};

use gimli::constants::*;
use offsight_image::{Die, Image, Monitor, UnitId};

use super::compile_commands::{Listed, Wanted, wrapper_flags};
use super::flags::split_recorded;
use crate::uncertain::Unknown;
use crate::{Cache, Finished, Flags, GivenFlags, Remedy, Unavailable, Version, normalised};

/// Where icpx records its command line.
const DW_AT_INTEL_COMP_FLAGS: DwAt = DwAt(0x3b01);
const MAX_GUESSED_FOLDERS: usize = 96;

/// What the user chose.
pub struct Settings<'a> {
    pub compiler: Option<&'a Path>,
    pub flags: &'a [GivenFlags],
    pub cache: Option<&'a Path>,
    pub source_dirs: &'a [PathBuf],
    /// Where a file that the debug info names may be now.
    pub source_candidates: &'a dyn Fn(&Path) -> Vec<PathBuf>,
    pub trusts_files: bool,
    /// The folders that the user's source bundles are unpacked in.
    pub bundles: &'a [&'a Path],
    pub archive: Option<&'a ArchiveFolders>,
}

/// Where the archive that a stop was opened from is unpacked.
pub struct ArchiveFolders {
    pub units: PathBuf,
    pub sources: PathBuf,
}

impl Settings<'_> {
    pub fn find_source(&self, recorded: &Path) -> Result<PathBuf, Unavailable> {
        let found = (self.source_candidates)(recorded).into_iter().find(|path| path.is_file());
        let missing =
            || Unavailable::new(format!("the source `{}` was not found", recorded.display()), Remedy::GiveSourceFolder);
        found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(missing)
    }
}

#[derive(Clone)]
pub struct Recipe {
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
    pub(crate) unknown: Unknown,
    /// Nothing says which C++ standard the unit has.
    pub standard_is_unknown: bool,
    /// The build named its source from this folder, and `__FILE__` shows that.
    pub named_from: Option<PathBuf>,
    /// The source comes from a bundle, which may lack headers.
    pub(crate) is_bundled: bool,
}

fn text<'a>(root: &Die<'a>, attribute: DwAt) -> &'a str {
    root.string(attribute).unwrap_or_default()
}

fn optimises(flags: &[String]) -> bool {
    flags.iter().rfind(|flag| flag.starts_with("-O")).is_some_and(|level| level != "-O0")
}

/// The switches that the unit's own types give away.
fn shown_by_types(root: &Die<'_>) -> impl Iterator<Item = String> {
    root.children_with(|tag| tag == DW_TAG_base_type).filter_map(|ty| match ty.name()? {
        "char" if ty.encoding()? == DW_ATE_unsigned_char => Some("-funsigned-char".into()),
        "wchar_t" if ty.unsigned(DW_AT_byte_size)? == 2 => Some("-fshort-wchar".into()),
        _ => None,
    })
}

/// The folder that a tree of sources was built in, and the one that it is in now.
fn moved_root<'a>(was: &'a Path, is: &'a Path) -> Option<(&'a Path, &'a Path)> {
    let mut pairs = was.ancestors().zip(is.ancestors());
    pairs.find(|(a, b)| a.file_name().is_none() || a.file_name() != b.file_name()).filter(|(a, b)| a != b)
}

impl Recipe {
    /// The unit's entry, its source as the debug info names it, and where that is now.
    pub fn source_of<'a>(
        image: &'a Image,
        unit: UnitId,
        settings: &Settings<'_>,
    ) -> Result<(Die<'a>, PathBuf, PathBuf), Unavailable> {
        let unknown = || {
            Unavailable::new(
                "the debug info does not name this function's source file",
                Remedy::Other("build it with -g, and device code with -G"),
            )
        };
        let info = image.debug_info().map_err(|_| unknown())?;
        let root = info.root(unit).filter(|root| root.has(DW_AT_name)).ok_or_else(unknown)?;
        let directory = info.unit_folder(unit);
        let recorded_source: PathBuf = directory.join(text(&root, DW_AT_name)).components().collect();
        let is_c =
            [DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17].map(|language| Some(language.0.into()));
        if is_c.contains(&root.unsigned(DW_AT_language)) {
            return Err(Unavailable::new(
                format!("`{}` is C, not C++", recorded_source.display()),
                Remedy::Other("choose a frame in C++ code"),
            ));
        }
        let source = settings.find_source(&recorded_source)?;
        Ok((root, recorded_source, source))
    }

    /// `binary` is the file that the unit was linked into. It differs from `image` for a kernel.
    pub fn of(
        image: &Image,
        unit: UnitId,
        binary: &Path,
        settings: &Settings<'_>,
        cache: &Cache,
        launcher: Option<&Monitor>,
    ) -> Result<Recipe, Unavailable> {
        let (root, recorded_source, source) = Recipe::source_of(image, unit, settings)?;
        let info = image.debug_info().ok();
        let directory = &info.map(|info| info.unit_folder(unit)).unwrap_or_default();
        let name = Path::new(text(&root, DW_AT_name));
        let producer = text(&root, DW_AT_producer);
        let recorded = split_recorded(root.string(DW_AT_INTEL_COMP_FLAGS).unwrap_or(producer));
        let mut recipe = Recipe {
            producer: Version::parse(producer),
            flags: Flags::allowed(&recorded, directory),
            files: info.map(|info| info.unit_files(unit)).unwrap_or_default(),
            origin: "the debug info".into(),
            unknown: Unknown::default(),
            named_from: source
                .ancestors()
                .nth(name.components().count())
                .filter(|_| name.is_relative())
                .map(Path::to_path_buf),
            standard_is_unknown: false,
            is_bundled: settings.bundles.iter().any(|bundle| source.starts_with(bundle)),
            source,
            recorded_source,
        };
        // clang records either the whole command or nothing, and g++ its switches alone.
        let is_gnu = producer.starts_with("GNU ");
        if is_gnu || !recorded.iter().any(|word| word.starts_with('-')) {
            let sources = [&*recipe.recorded_source, &*recipe.source];
            let mut listed = Wanted { binary, directory, sources, source_dirs: settings.source_dirs }.find();
            if let Some(Listed { wrapper: Some(wrapper), flags, .. }) = &mut listed {
                match wrapper_flags(wrapper, cache, launcher) {
                    Some(added) => flags.extend(added),
                    None => recipe.guess_folders_into(flags),
                }
            }
            recipe.complete(listed, info.and_then(|info| info.predefined_macros(unit)), is_gnu);
        }
        if recipe.unknown.switches {
            recipe.flags.switches.extend(shown_by_types(&root));
        }
        if !recipe.flags.ignored.is_empty() {
            let listed: Vec<&str> = recipe.flags.ignored.iter().take(4).map(String::as_str).collect();
            recipe.origin += &format!(", without `{}`", listed.join("`, `"));
            recipe.unknown.macros = true;
            recipe.guess_folders();
        }
        for given in settings.flags {
            let flags = Flags::allowed(&given.arguments, &given.directory);
            // Whoever gives only `-D` and `-I` says nothing of the rest.
            let has_switches = flags.switches.iter().chain(&flags.for_macros).any(|it| !it.starts_with("-std="));
            recipe.unknown.macros = false;
            recipe.unknown.switches &= !has_switches;
            recipe.unknown.standard &= flags.setting("-std=").is_none();
            recipe.flags.extend(flags);
            recipe.standard_is_unknown &= recipe.flags.setting("-std=").is_none();
        }
        if !settings.flags.is_empty() {
            recipe.origin = format!("your settings and {}", recipe.origin);
        }
        recipe.follow_move();
        Ok(recipe)
    }

    /// Whether answers that depend on a `-D` flag are refused, since nothing records those.
    pub fn lacks_macros(&self) -> bool {
        self.unknown.macros
    }

    /// The build's switches and its `-O`, unless nothing records them.
    pub fn known_switches(&self) -> Option<String> {
        (!self.unknown.switches).then(|| [&self.flags.switches[..], &self.flags.for_macros].concat().join(" "))
    }

    pub fn does_not_compile(&self, finished: &Finished) -> Unavailable {
        let Some((place, message)) = finished.first_error() else { return finished.failure() };
        let (name, place) =
            (self.source.file_name().unwrap_or_default().display(), place.rsplit('/').next().unwrap_or(place));
        let message = &message[..message.floor_char_boundary(400)];
        Unavailable::new(
            format!("`{name}` does not compile with the flags from {}: {message} (at {place})", self.origin),
            Remedy::GiveFlags,
        )
    }

    /// Adds what the unit does not record from the database, or else guesses it.
    fn complete(&mut self, listed: Option<Listed>, recorded_macros: Option<Vec<String>>, has_switches: bool) {
        let Flags { switches, for_macros, ignored, .. } = std::mem::take(&mut self.flags);
        let standard = switches.iter().rev().find_map(|switch| switch.strip_prefix("-std="));
        let is_known = match listed {
            Some(Listed { database, flags, is_doubtful, .. }) => {
                let differs =
                    flags.setting("-std=") != standard || optimises(&flags.for_macros) != optimises(&for_macros);
                let is_other_build = is_doubtful || has_switches && differs;
                self.origin = format!(
                    "`{}`{}",
                    database.display(),
                    if is_other_build { ", which may describe another build" } else { "" }
                );
                self.flags = flags;
                !is_other_build
            }
            None => {
                self.origin = "guesses, as there is no compile_commands.json".into();
                self.standard_is_unknown = !has_switches;
                self.guess_folders();
                if self.files.iter().any(|(file, _)| file.to_string_lossy().contains("/c++/v1/")) && !has_switches {
                    self.flags.switches.push("-stdlib=libc++".into());
                }
                // Only libstdc++'s debug mode brings this header in.
                if self.files.iter().any(|(file, _)| file.ends_with("debug/safe_container.h")) {
                    self.flags.add_macro("-D", "_GLIBCXX_DEBUG");
                }
                false
            }
        };
        if has_switches {
            self.flags
                .switches
                .retain(|switch| switch == "-pthread" || switch == "-nostdinc++" || switch.starts_with("-Wno-"));
            self.flags.switches.extend(switches);
            self.flags.for_macros = for_macros;
            self.flags.ignored.extend(ignored);
        }
        self.unknown = Unknown {
            macros: !is_known && recorded_macros.is_none(),
            switches: !is_known && !has_switches,
            standard: !is_known && !has_switches,
            compiler: false,
        };
        if let Some(macros) = recorded_macros {
            self.use_recorded_macros(&macros);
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
        let mut flags = std::mem::take(&mut self.flags);
        self.guess_folders_into(&mut flags);
        self.flags = flags;
    }

    fn guess_folders_into(&self, flags: &mut Flags) {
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
        flags.folders.extend(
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
