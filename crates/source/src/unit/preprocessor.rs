//! Runs the preprocessor on a unit, and keeps the outline.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_image::{Bytes, Monitor};
use serde::{Deserialize, Serialize};

use super::freshness::Freshness;
use super::{bundled, namesakes, portable};
use crate::outline::macros::OF_THE_BUILD;
use crate::uncertain::{Uncertain, Unknown};
use crate::{
    Bodies, Build, Cache, Compiler, Confinement, Failure, Outline, PROLOGUE, Recipe, Remedy, Stamp, Unavailable, cache,
    subprocess,
};

const MAX_SOURCE: u64 = 64 << 20;
const MAX_OUTPUT: usize = 512 << 20;

/// What `__TIME__`, `__DATE__` and `__TIMESTAMP__` give, at their real lengths. The program's own are not known.
const STAND_INS: [[&str; 2]; 3] = [
    ["\"61:61:61\"", "\"92:92:92\""],
    ["\"Jan 61 6161\"", "\"Sep 92 9292\""],
    ["\"Mon Jan 61 61:61:61 6161\"", "\"Fri Sep 92 92:92:92 9292\""],
];

/// A unit that was preprocessed, and found to match the program.
#[derive(Clone)]
pub struct Unit {
    pub outline: Arc<Outline>,
    pub bodies: Bodies,
    note: Arc<Note>,
    name: String,
}

/// What is stored beside an outline.
#[derive(Serialize, Deserialize)]
struct Note {
    files: Vec<(PathBuf, Stamp)>,
    freshness: Freshness,
}

pub struct Preprocessor<'a> {
    pub compiler: &'a Compiler,
    pub recipe: &'a Recipe,
    pub build: &'a Build,
    pub arguments: &'a [OsString],
    /// What comes before the source's first line.
    pub prologue: &'a str,
    /// Headers that the compiler includes and the unit does not need. They are made, empty, in its working folder.
    pub empty_headers: &'a [&'a str],
    /// Whether the compiler is another than the program's.
    pub is_other_compiler: bool,
    pub trusts_files: bool,
    pub confinement: Option<&'a Confinement>,
}

impl Unit {
    /// A unit whose files cannot change. `name` is its name in the cache.
    pub(crate) fn unchanging(outline: Outline, name: String) -> Unit {
        let note = Note { files: Vec::new(), freshness: Freshness::Matches };
        Unit { outline: Arc::new(outline), bodies: Bodies::OfTheProject, note: Arc::new(note), name }
    }

    /// The text as it would be had the unit been built at another time, if it says when it was built.
    pub fn at_another_time(text: &str) -> Option<String> {
        let has_any = STAND_INS.iter().any(|[own, _]| memchr::memmem::find(text.as_bytes(), own.as_bytes()).is_some());
        has_any.then(|| STAND_INS.iter().fold(text.into(), |text: String, [own, other]| text.replace(own, other)))
    }

    /// The same unit, with the bodies of installed libraries' functions as well.
    pub fn with_all_bodies(&self, cache: &Cache) -> Unit {
        let name = format!("{}.all", self.name);
        let stored = cache.read(&name).and_then(|stored| {
            let (outline, note) = Outline::load(stored)?;
            (serde_json::from_slice::<Note>(&note).ok()?.files == self.note.files).then_some(outline)
        });
        let outline = stored.unwrap_or_else(|| {
            let outline = self.outline.with_all_bodies();
            cache.write(&name, &outline.store(&serde_json::to_vec(&*self.note).unwrap_or_default()));
            outline
        });
        Unit { outline: Arc::new(outline), bodies: Bodies::All, ..self.clone() }
    }
}

fn first_line_of(file: &Path) -> String {
    format!("\n#line 1 {}\n", crate::paths::quoted(file))
}

impl Preprocessor<'_> {
    fn unknown(&self) -> Unknown {
        Unknown { compiler: self.is_other_compiler, ..self.recipe.unknown }
    }

    /// The binary's stamp is part of it, since only a new build can make an `#include` mean another file.
    fn name(&self) -> String {
        let facts = format!(
            "{:?} {:?} {:?} {:?}",
            self.recipe.source,
            self.recipe.flags.forced,
            self.build.binary,
            self.unknown()
        );
        let fixed = [&self.compiler.identity, self.prologue, &facts].map(str::as_bytes);
        cache::key(fixed.into_iter().chain(self.arguments.iter().map(|argument| argument.as_encoded_bytes())))
            + ".outline"
    }

    fn finish(&self, outline: Outline, note: Note) -> Result<Unit, Failure> {
        note.freshness.clone().verdict(self.trusts_files)?;
        Ok(Unit { outline: Arc::new(outline), bodies: Bodies::OfTheProject, note: Arc::new(note), name: self.name() })
    }

    /// The outline from the cache, if none of the files that were read for it has changed.
    pub fn cached(&self, cache: &Cache) -> Option<Result<Unit, Failure>> {
        let stored = cache.read(&self.name())?;
        let (outline, note) = Outline::load(stored)?;
        let note: Note = serde_json::from_slice(&note).ok()?;
        let is_current = note.files.iter().all(|(file, stamp)| Stamp::of(file).as_ref() == Some(stamp));
        is_current.then(|| self.finish(outline, note))
    }

    fn input(&self) -> Result<(Vec<u8>, Stamp), Unavailable> {
        let source = &self.recipe.source;
        let unreadable = |why: &dyn std::fmt::Display| {
            Unavailable::new(format!("`{}` cannot be read: {why}", source.display()), Remedy::GiveSourceFolder)
        };
        let stamp = Stamp::of(source)
            .filter(|stamp| stamp.size <= MAX_SOURCE)
            .ok_or_else(|| unreadable(&"it is gone, or over 64 MiB"))?;
        let bytes = Bytes::map(source).map_err(|error| unreadable(&error))?;
        // After a declaration, g++ no longer loads a precompiled header that it finds beside an included one.
        let mut head = first_line_of(PROLOGUE.as_ref()) + self.prologue + "\ntypedef int __offsight_started;\n";
        let forced = self
            .recipe
            .flags
            .forced
            .iter()
            .filter_map(|file| file.to_str())
            .filter(|file| !file.contains(['"', '\n', '\r']));
        head.extend(forced.map(|file| format!("#include \"{file}\"\n")));
        head += &first_line_of(source);
        Ok(([head.as_bytes(), bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes), b"\n"].concat(), stamp))
    }

    fn print(&self, input: &[u8], monitor: &Monitor) -> Result<Bytes, Failure> {
        let (_task, folder) = (monitor.start("reading the headers", None), subprocess::work_folder()?);
        for (name, text) in self.empty_headers.iter().map(|name| (*name, &[][..])).chain([("unit.cpp", input)]) {
            fs::write(folder.path().join(name), text).map_err(subprocess::unwritable)?;
        }
        let mut arguments = self.arguments.to_vec();
        arguments.extend(OF_THE_BUILD.iter().zip(STAND_INS).map(|(name, [text, _])| format!("-D{name}={text}").into()));
        arguments.extend(self.compiler.is_gcc().then(|| "-ftrack-macro-expansion=0".into()));
        arguments.extend(["-E", "-dD", "unit.cpp", "-o", "output"].map(Into::into));
        let finished = Confinement::run(self.confinement, &self.compiler.path, &arguments, folder.path(), monitor)?;
        let printed = Bytes::map(&folder.path().join("output"))
            .ok()
            .filter(|printed| finished.status == Some(0) && printed.len() <= MAX_OUTPUT);
        printed.ok_or_else(|| self.recipe.does_not_compile(&finished).into())
    }

    /// The unit as an archive holds it. Check first that its files match the program.
    pub fn portable(&self, monitor: &Monitor) -> Result<Vec<u8>, Failure> {
        let printed = self.print(&self.input()?.0, monitor)?;
        Ok(portable::write(self.recipe, self.unknown(), self.prologue, &printed))
    }

    pub fn run(&self, cache: &Cache, monitor: &Monitor) -> Result<Unit, Failure> {
        let (input, stamp) = self.input()?;
        let mut files = vec![(self.recipe.source.clone(), stamp)];
        self.build.check_file(&self.recipe.recorded_source, &self.recipe.source, self.trusts_files)?;
        let mut outline = Outline::read(&self.print(&input, monitor)?, Bodies::OfTheProject);
        outline.mark_as_read(&self.recipe.source);
        if self.recipe.is_bundled {
            bundled::check_headers(&outline, self.recipe)?;
        }
        if self.recipe.unknown.macros {
            namesakes::check(&outline, self.recipe)?;
        }
        outline.set_uncertain(Uncertain::find(&outline, self.unknown(), &Path::to_path_buf));
        let headers = outline
            .files()
            .iter()
            .filter(|file| file.was_read && file.path.is_absolute() && file.path != self.recipe.source);
        files.extend(headers.filter_map(|file| Some((file.path.clone(), Stamp::of(&file.path)?))));
        let note = Note { freshness: self.build.freshness(&files), files };
        cache.write(&self.name(), &outline.store(&serde_json::to_vec(&note).unwrap_or_default()));
        self.finish(outline, note)
    }
}
