//! Finds a stop in the outline of its unit, and keeps the outlines that were loaded.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gimli::constants::*;
use offsight_image::{Bytes, Monitor, UnitId};
use offsight_resolver::{Database, Module, Scope, Site, SourceUnit};
use offsight_source::{
    Build, Cache, Compiler, Excerpt, Failure, Position, Recipe, Remedy, Settings, Unavailable, Unit, is_installed,
    line_start, normalised, unwritable,
};
use rustc_hash::FxHashMap;

use crate::cuda::Toolkit;
use crate::translate::{Dialect, Translator};
use crate::{StopPoint, archived};

/// Tried in turn where nothing records the standard.
const STANDARDS: [&str; 3] = ["-std=gnu++20", "-std=gnu++17", "-std=gnu++2b"];
/// Past this many, the places are found again.
const MAX_PLACES: usize = 4096;

pub(crate) type Home = (Module, UnitId);

/// A unit with its outline, and what would compile it.
pub(crate) struct Loaded {
    pub home: Home,
    pub recipe: Recipe,
    /// A unit from an archive needs none until something is compiled.
    pub translator: OnceLock<Translator>,
    /// Its file, if it is from an archive.
    pub archived: Option<PathBuf>,
    pub unit: Unit,
    pub input: SourceUnit,
    /// The index in [`STANDARDS`], if that was guessed.
    pub standard: Option<usize>,
}

/// A stop in its unit.
#[derive(Clone)]
pub(crate) struct Located {
    pub loaded: Arc<Loaded>,
    pub position: Position,
    pub line: u32,
}

impl Located {
    pub fn site(&self, db: &Database, prefers_source: bool) -> Site {
        Site::new(db, self.loaded.input, self.position, self.line, prefers_source)
    }
}

/// What was found, and whether a process could be started for it.
type Attempt<T> = (Result<T, Failure>, bool);

#[derive(Default)]
pub(crate) struct Units {
    cache: Option<Arc<Cache>>,
    /// By whether the bodies of installed libraries' functions are outlined too.
    loaded: FxHashMap<(Home, bool), Attempt<Arc<Loaded>>>,
    places: FxHashMap<(Scope, u32, u32), Attempt<Located>>,
    /// The last place's function as it is written. `None` if it cannot be had.
    excerpt: Option<((Scope, u32, u32), Option<Excerpt>)>,
}

fn place_of(db: &Database, stop: &StopPoint<'_>) -> (Scope, u32, u32) {
    (stop.frame.scope(db), stop.frame.line().map_or(0, |at| at.line), stop.frame.column())
}

fn is_final<T>((outcome, could_start): &Attempt<T>, may_start: bool) -> bool {
    !matches!(outcome, Err(Failure::Cancelled)) && (outcome.is_ok() || *could_start || !may_start)
}

impl Units {
    pub fn cache(&mut self, settings: &Settings<'_>) -> Result<Arc<Cache>, Unavailable> {
        let cache =
            self.cache.take().map_or_else(|| Cache::open(settings.cache).map(Arc::new), Ok).map_err(unwritable)?;
        Ok(self.cache.insert(cache).clone())
    }

    pub fn is_loaded(&self, db: &Database, stop: &StopPoint<'_>) -> bool {
        stop.unit(db).is_ok_and(|home| matches!(self.loaded.get(&(home, false)), Some((Ok(_), _))))
    }

    /// The stopped function's own text, if its file is the one that was built.
    pub fn excerpt(&mut self, db: &Database, stop: &StopPoint<'_>, settings: &Settings<'_>) -> Option<&Excerpt> {
        let read = || {
            let (at, function) = (stop.frame.line()?, stop.frame.blocks().into_iter().next()?);
            // g++ gives a lambda's function no line, and its class has one.
            let is_lambda = function.name()?.starts_with("operator()")
                && function.declaration().parent()?.string(DW_AT_name).is_none_or(|name| name.starts_with("_ZTS"));
            let start = function
                .declared_at()
                .or_else(|| function.declaration().parent()?.declared_at())
                .filter(|start| start.file == at.file)?;
            let file = settings.find_source(&at.file).ok()?;
            stop.build(db, stop.unit(db).ok()?).check_file(&at.file, &file, settings.trusts_files).ok()?;
            Excerpt::new(&Bytes::map(&file).ok()?, start.line, is_lambda, at.line, stop.frame.column())
        };
        let place = place_of(db, stop);
        if self.excerpt.as_ref().is_none_or(|(known, _)| *known != place) {
            self.excerpt = Some((place, read()));
        }
        self.excerpt.as_ref()?.1.as_ref()
    }

    fn load(
        &mut self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        home: Home,
        first_standard: usize,
        launcher: Option<&Monitor>,
    ) -> Result<Arc<Loaded>, Failure> {
        let (module, image) = (home.0, home.0.image(db));
        let _timed = tracing::info_span!("outline the unit").entered();
        if let Some(file) = archived::file_of(db, settings, home) {
            return archived::load(db, settings, home, file, &*self.cache(settings)?).map(Arc::new);
        }
        let outside_archive = |file: &_| archived::candidates_outside(settings, file);
        let settings = &Settings { source_candidates: &outside_archive, ..*settings };
        // Without the source, no cache is opened.
        Recipe::source_of(image, home.1, settings).map_err(|missing| match (settings.archive, &missing.remedy) {
            (Some(_), Remedy::GiveSourceFolder) => {
                Unavailable::new(format!("the archive lacks this unit, and {}", missing.cause), missing.remedy)
            }
            _ => missing,
        })?;
        let cache = self.cache(settings)?;
        let recipe = Recipe::of(image, home.1, stop.binary(db, module), settings, &cache, launcher)?;
        let (compiler, dialect, toolkit) = match stop.process.target().gpu() {
            Some(_) => (Compiler::clang(settings.compiler, &cache, launcher)?, Dialect::Cuda, Some(Toolkit::find()?)),
            None => (
                Compiler::choose(settings.compiler, recipe.producer, stop.process.machine.name, &cache, launcher)?,
                Dialect::of(db, module),
                None,
            ),
        };
        let build = Build { toolkit: toolkit.as_ref().map(|toolkit| toolkit.include.clone()), ..stop.build(db, home) };
        let device = toolkit.zip(
            crate::symbols::Program::new(stop, module, home.1)
                .and_then(|program| Some(program.gpu()?.architecture().to_string())),
        );
        let standards: Vec<Option<usize>> =
            if recipe.standard_is_unknown { (first_standard..STANDARDS.len()).map(Some).collect() } else { vec![None] };
        let mut first_failure = None;
        for standard in standards {
            let mut recipe = recipe.clone();
            recipe.flags.switches.extend(standard.map(|index| STANDARDS[index].to_string()));
            let mut translator = Translator::new(
                compiler.clone(),
                dialect,
                stop.process.machine,
                &recipe,
                device.as_ref().map(|(toolkit, name)| (toolkit, name.as_str())),
            )?;
            translator.confinement = archived::confinement(settings, &cache);
            let preprocessor = translator.preprocessor(&recipe, &build, settings.trusts_files);
            let not_cached = || {
                Unavailable::new(
                    "the unit has not been preprocessed yet",
                    Remedy::Other("evaluate the expression once, where a compiler may be started"),
                )
            };
            let unit = preprocessor
                .cached(&cache)
                .unwrap_or_else(|| preprocessor.run(&cache, launcher.ok_or_else(not_cached)?));
            match unit {
                Ok(unit) => {
                    return Ok(Arc::new(Loaded {
                        home,
                        input: SourceUnit::new(db, unit.outline.clone(), recipe.known_switches()),
                        recipe,
                        translator: translator.into(),
                        archived: None,
                        unit,
                        standard,
                    }));
                }
                Err(lacking @ Failure::Unavailable(_)) => _ = first_failure.get_or_insert(lacking),
                Err(other) => return Err(other),
            }
        }
        Err(first_failure.unwrap_or(Failure::Cancelled))
    }

    /// With no `launcher`, only the cache is asked.
    pub fn unit(
        &mut self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        (home, all_bodies): (Home, bool),
        launcher: Option<&Monitor>,
    ) -> Result<Arc<Loaded>, Failure> {
        if let Some((known, _)) =
            self.loaded.get(&(home, all_bodies)).filter(|known| is_final(known, launcher.is_some()))
        {
            return known.clone();
        }
        let loaded = match all_bodies {
            false => self.load(db, stop, settings, home, 0, launcher),
            true => self.unit(db, stop, settings, (home, false), launcher).and_then(|own| {
                let unit = own.unit.with_all_bodies(&*self.cache(settings)?);
                let (input, recipe, translator) = (
                    SourceUnit::new(db, unit.outline.clone(), own.recipe.known_switches()),
                    own.recipe.clone(),
                    own.translator.clone(),
                );
                Ok(Arc::new(Loaded { recipe, translator, archived: own.archived.clone(), unit, input, ..*own }))
            }),
        };
        self.loaded.insert((home, all_bodies), (loaded.clone(), launcher.is_some()));
        loaded
    }

    /// The unit does not compile under the standard that was guessed. Says whether another is now in its place.
    pub fn try_next_standard(
        &mut self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        failed: &Loaded,
    ) -> bool {
        let Some(next) = failed.standard.map(|index| index + 1).filter(|next| *next < STANDARDS.len()) else {
            return false;
        };
        let Ok(loaded) = self.load(db, stop, settings, failed.home, next, Some(&stop.process.monitor)) else {
            return false;
        };
        self.places.clear();
        self.loaded.remove(&(failed.home, true));
        self.loaded.insert((failed.home, false), (Ok(loaded), true));
        true
    }

    pub fn locate(
        &mut self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        launcher: Option<&Monitor>,
    ) -> Result<Located, Failure> {
        let place = place_of(db, stop);
        if let Some((known, _)) = self.places.get(&place).filter(|known| is_final(known, launcher.is_some())) {
            return known.clone();
        }
        let mut find = || {
            let home = stop.unit(db)?;
            let at = stop
                .frame
                .line()
                .ok_or_else(|| Unavailable::new("this frame has no line", Remedy::Other("choose another frame")))?;
            let loaded = self.unit(db, stop, settings, (home, is_installed(&normalised(&at.file))), launcher)?;
            let file = settings.find_source(&at.file).ok().and_then(|file| Bytes::map(&file).ok());
            let rest = file.as_deref().and_then(|text| text.get(line_start(text, at.line)?..)).unwrap_or_default();
            let written = rest.split(|byte| *byte == b'\n').next().unwrap_or_default();
            let function = stop.frame.short_name(db).unwrap_or_default();
            let position =
                loaded.unit.outline.position(&at.file, at.line, place.2, written, &function).ok_or_else(|| {
                    let cause = format!(
                        "{}:{} has no one place in the unit as it is preprocessed now",
                        at.file.display(),
                        at.line
                    );
                    let is_directive = written.trim_ascii_start().starts_with(b"#");
                    Unavailable::new(
                        cause,
                        if is_directive { Remedy::Other("choose another frame") } else { Remedy::GiveFlags },
                    )
                })?;
            Ok(Located { loaded, position, line: at.line })
        };
        let located = find();
        if self.places.len() >= MAX_PLACES {
            self.places.clear();
        }
        self.places.insert(place, (located.clone(), launcher.is_some()));
        located
    }
}
