//! Units that come preprocessed in an archive. A compiler that gets anything from one is confined.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use offsight_image::{Bytes, Monitor};
use offsight_resolver::{Database, SourceUnit};
use offsight_source::{
    Build, Cache, Compiler, Confinement, Failure, Flags, PortableUnit, Remedy, Settings, Unavailable, Version,
    unwritable,
};

use crate::StopPoint;
use crate::pack::unit_name;
use crate::translate::{Dialect, Translator};
use crate::units::{Home, Loaded};

pub(crate) fn file_of(db: &Database, settings: &Settings<'_>, (module, unit): Home) -> Option<PathBuf> {
    Some(settings.archive?.units.join(unit_name(module.image(db), unit))).filter(|file| file.is_file())
}

/// An archive's sources are never preprocessed: this machine's headers are not the ones that they were built with.
pub(crate) fn candidates_outside(settings: &Settings<'_>, file: &Path) -> Vec<PathBuf> {
    let mut candidates = (settings.source_candidates)(file);
    candidates.retain(|path| settings.archive.is_none_or(|archive| !path.starts_with(&archive.sources)));
    candidates
}

/// The compiler may read only what the user has named.
pub(crate) fn confinement(settings: &Settings<'_>, cache: &Cache) -> Option<Confinement> {
    settings.archive?;
    let mut readable = settings.source_dirs.to_vec();
    readable.extend(settings.bundles.iter().map(PathBuf::from));
    for given in settings.flags {
        let flags = Flags::allowed(&given.arguments, &given.directory);
        readable.extend(flags.folders.into_iter().map(|(_, folder)| folder).chain(flags.forced));
    }
    Some(Confinement { readable, cache: cache.path("") })
}

pub(crate) fn load(
    db: &Database,
    settings: &Settings<'_>,
    home: Home,
    file: PathBuf,
    cache: &Cache,
) -> Result<Loaded, Failure> {
    let portable = PortableUnit::read(&file)?;
    let unit = portable.unit(settings.archive.map_or(&file, |archive| &archive.sources), cache)?;
    let root = home.0.debug_info(db).and_then(|info| info.root(home.1));
    let producer = root.and_then(|root| Version::parse(root.string(gimli::DW_AT_producer)?));
    let recipe = portable.recipe(producer);
    Ok(Loaded {
        home,
        translator: OnceLock::new(),
        archived: Some(file),
        input: SourceUnit::new(db, unit.outline.clone(), recipe.known_switches()),
        recipe,
        unit,
        standard: None,
    })
}

impl Loaded {
    pub fn is_archived(&self) -> bool {
        self.archived.is_some()
    }

    pub fn translator(
        &self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        cache: &Cache,
    ) -> Result<&Translator, Failure> {
        if let Some(translator) = self.translator.get() {
            return Ok(translator);
        }
        let (machine, launcher) = (stop.process.machine, Some(&stop.process.monitor));
        let compiler = Compiler::choose(settings.compiler, self.recipe.producer, machine.name, cache, launcher)?;
        let mut translator = Translator::new(compiler, Dialect::of(db, self.home.0), machine, &self.recipe, None)?;
        translator.confinement = confinement(settings, cache);
        let portable = self.archived.as_deref().map(PortableUnit::read).transpose()?;
        if portable.is_some_and(|portable| !portable.has_prologue(&translator.prologue)) {
            let cause = "the archive's units were preprocessed by another version of offsight, so none can be compiled";
            return Err(Unavailable::new(cause, Remedy::Other("use the version that wrote the archive")).into());
        }
        Ok(self.translator.get_or_init(|| translator))
    }

    /// The unit as an archive holds it.
    pub fn portable(&self, monitor: &Monitor) -> Result<Bytes, Failure> {
        match (&self.archived, self.translator.get()) {
            (Some(file), _) => Ok(Bytes::map(file).map_err(unwritable)?),
            (None, Some(translator)) => {
                Ok(translator.preprocessor(&self.recipe, &Build::default(), false).portable(monitor)?.into())
            }
            (None, None) => Err(Failure::Cancelled),
        }
    }
}
