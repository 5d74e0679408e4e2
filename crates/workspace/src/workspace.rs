//! What any number of stops share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use offsight_archive::{Archive, Bundle, is_archive};
use offsight_compile::GivenFlags;
use offsight_host::{HostTarget, read_dump};
use offsight_image::{DebugSearch, Image, Images, Monitor};
use offsight_resolver::{Database, Models, Module};
use offsight_target::LoadedModule;

use crate::database::SharedDatabase;
use crate::hosted::Hosted;
use crate::sources::{cannot_open, mismatch};
use crate::stop::{Opened, register_modules};
use crate::{Error, Options, Stop, Target, debug_search, gpu, planning, unloaded};

/// Past this many different programs, the one that was opened first is forgotten.
const MAX_PROGRAMS: usize = 64;

/// Opens stops, which share their binaries' indexes, resolved expressions and compiled code.
///
/// So a second core of one program costs little more than reading its notes. Clones are the same workspace.
#[derive(Clone)]
pub struct Workspace(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub options: Options,
    /// What the options say of the build's flags and of the cache, worked out once.
    pub flags: Vec<GivenFlags>,
    pub cache: Option<PathBuf>,
    pub bundles: Vec<Bundle>,
    models: Arc<Models>,
    images: Arc<Images>,
    programs: Mutex<Vec<Program>>,
}

/// The database of the stops that have these binaries, in this order.
struct Program {
    images: Vec<Arc<Image>>,
    modules: Vec<Module>,
    db: Arc<SharedDatabase>,
}

impl Workspace {
    /// Reads the options' model files and source bundles.
    pub fn new(options: &Options) -> Result<Workspace, Error> {
        Ok(Workspace(Arc::new(Shared {
            models: Arc::new(options.models()?),
            flags: options.flags()?,
            cache: options.cache(),
            bundles: options.bundles()?,
            options: options.clone(),
            images: Arc::default(),
            programs: Mutex::default(),
        })))
    }

    /// Opens a core, a snapshot or a GPU's dump, which may be compressed, or a snapshot's archive.
    ///
    /// Without `executable`, the one that the core records is searched for.
    pub fn open_core(&self, core: &Path, executable: Option<&Path>) -> Result<Stop, Error> {
        self.open(|search| {
            let bytes = read_dump(core, search).map_err(Error::opening)?;
            let opened = if is_archive(&bytes) {
                let archive = Archive::open(core, &bytes, search.cache_dir.as_deref(), &search.monitor);
                let archive = archive.map_err(|why| cannot_open("archive", core, why))?;
                let search = DebugSearch { sysroot: Some(archive.root().into()), ..search.clone() };
                let opened = Opened::from_host(HostTarget::from_dump(core, &archive.snapshot, executable, &search))?;
                Opened { archive: Some(Arc::new(archive)), ..opened }
            } else if let Some(dump) = gpu::open_dump_bytes(core, &bytes, search) {
                Opened { launcher: executable.map(Into::into), ..dump? }
            } else {
                Opened::from_host(HostTarget::from_dump(core, &bytes, executable, search))?
            };
            Ok(Opened { core: Some(core.into()), ..opened })
        })
    }

    /// Holds a live process still until the stop and its frames, values and expressions are dropped.
    pub fn attach(&self, pid: u32, executable: Option<&Path>) -> Result<Stop, Error> {
        self.open(|search| Opened::from_host(HostTarget::attach(pid, executable, search)))
    }

    /// Opens an executable alone. It has types, constants and diagnostics, but no threads and no variables' values.
    pub fn open_executable(&self, executable: &Path) -> Result<Stop, Error> {
        self.open(|search| {
            unloaded::open_device_file(executable, search)
                .unwrap_or_else(|| Opened::from_host(HostTarget::executable(executable, search)))
        })
    }

    /// Opens a program that the caller's debugger has stopped.
    pub fn open_target(&self, target: Arc<dyn Target>) -> Result<Stop, Error> {
        self.open(|search| Ok(Hosted::load(target, &[], search)?.opened()))
    }

    pub(crate) fn search(&self, monitor: &Monitor) -> Result<DebugSearch, Error> {
        let images = Arc::downgrade(&self.0.images);
        Ok(DebugSearch { images, monitor: monitor.clone(), ..debug_search(&self.0.options)? })
    }

    pub(crate) fn open(&self, open: impl FnOnce(&DebugSearch) -> Result<Opened, Error>) -> Result<Stop, Error> {
        let _timed = tracing::info_span!("open").entered();
        let monitor = self.0.options.monitor.fork();
        let mut opened = open(&self.search(&monitor)?)?;
        opened.warnings.extend(self.0.bundles.iter().filter_map(|bundle| mismatch(bundle, &*opened.target)));
        opened.warnings.iter().for_each(|warning| tracing::warn!("{}", warning.cause));
        // The others' modules change as they go on, which would have every stop of the database wait.
        // An archive has its own sources.
        let is_fixed = opened.host.is_some() && !opened.target.threads().is_empty() && opened.archive.is_none();
        let loaded = opened.target.modules();
        let (db, modules) = if is_fixed { self.shared_database(loaded) } else { self.new_database(loaded) };
        Ok(Stop::new(self.clone(), db, opened, modules, monitor))
    }

    fn new_database(&self, loaded: &[LoadedModule]) -> (Arc<SharedDatabase>, Vec<Module>) {
        let db = Database::new(self.0.models.clone(), !self.0.options.no_models);
        let modules = register_modules(&db, &[], loaded);
        (SharedDatabase::new(db, planning::new_planner(&self.0.options)), modules)
    }

    fn shared_database(&self, loaded: &[LoadedModule]) -> (Arc<SharedDatabase>, Vec<Module>) {
        let mut programs = self.0.programs.lock().unwrap_or_else(PoisonError::into_inner);
        let images = || loaded.iter().map(|module| &module.image);
        let is_same = |program: &&Program| program.images.iter().map(Arc::as_ptr).eq(images().map(Arc::as_ptr));
        if let Some(program) = programs.iter().find(is_same) {
            return (program.db.clone(), program.modules.clone());
        }
        if programs.len() == MAX_PROGRAMS {
            programs.remove(0);
        }
        let (db, modules) = self.new_database(loaded);
        programs.push(Program { images: images().cloned().collect(), modules: modules.clone(), db: db.clone() });
        (db, modules)
    }
}
