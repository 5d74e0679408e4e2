//! Opens a target and connects it to the resolver.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_eval::{Frame, LoadedModule, Process, Target};
use offsight_image::{DebugSearch, is_runtime_library};
use offsight_resolver::{Database, Module, Role};
use offsight_targets::{OpenError, Stop};

use crate::instantiate::Instantiations;
use crate::variables::Variables;
use crate::{Error, Options, calls, gpu};

/// A stopped program, a place in it, and the `$` variables and history of what was evaluated there.
///
/// The place starts in the thread that stopped, at its innermost frame that has source lines and is not
/// in the C or C++ runtime.
pub struct Session {
    pub(crate) db: Database,
    pub(crate) opened: Opened,
    /// One for each of the target's modules.
    pub(crate) modules: Vec<Module>,
    pub(crate) process: Arc<Process>,
    pub(crate) frame: Arc<Frame>,
    pub(crate) variables: Variables,
    pub(crate) instantiations: Instantiations,
    pub(crate) options: Options,
    pub(crate) core: Option<PathBuf>,
    pub(crate) plans_in_revision: u32,
}

/// A target, and what was found missing when it was opened.
#[derive(Clone)]
pub(crate) struct Opened {
    pub target: Arc<dyn Target>,
    /// The same target, if a snapshot can be made of it.
    pub stop: Option<Arc<Stop>>,
    pub warnings: Vec<Error>,
}

impl Opened {
    pub fn from_stop(stop: Result<Stop, OpenError>) -> Result<Opened, Error> {
        let stop = Arc::new(stop.map_err(Error::opening)?);
        let warnings = stop.warnings().iter().map(|warning| Error::new(warning.to_string(), warning.remedy()));
        Ok(Opened { target: stop.clone(), warnings: warnings.collect(), stop: Some(stop) })
    }
}

fn role(module: &LoadedModule) -> Role {
    if module.is_device {
        Role::Device
    } else if is_runtime_library(&module.image.file_name()) {
        Role::Runtime
    } else {
        Role::Host
    }
}

/// The resolver's modules for a target's. Those in `known` are kept, and with them all that was resolved in them.
fn register_modules(db: &mut Database, known: &[Module], target: &dyn Target) -> Vec<Module> {
    let module = |loaded: &LoadedModule| {
        let same = known.iter().find(|module| Arc::ptr_eq(module.image(db), &loaded.image)).copied();
        same.unwrap_or_else(|| db.add_module(loaded.image.clone(), role(loaded)))
    };
    let modules: Vec<Module> = target.modules().iter().map(module).collect();
    if modules != known {
        db.set_modules(modules.clone());
    }
    modules
}

fn stop_at(db: &Database, opened: &Opened, modules: &[Module], options: &Options) -> (Arc<Process>, Arc<Frame>) {
    let mut process = Process::new(opened.target.clone(), modules.to_vec());
    process.monitor = options.monitor.clone();
    calls::connect(&mut process, opened, options);
    let frame = process.default_frame(db, 0).unwrap_or_else(|| process.global_frame(db));
    (Arc::new(process), Arc::new(frame))
}

impl Session {
    /// Opens a core, a snapshot or a GPU's dump. Without `executable`, the one that the core records is searched for.
    pub fn open_core(core: &Path, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        let session = Session::open(options, |search| {
            gpu::open_dump(core, search).unwrap_or_else(|| Opened::from_stop(Stop::core(core, executable, search)))
        })?;
        Ok(Session { core: Some(core.to_path_buf()), ..session })
    }

    /// Holds a live process still until the session is dropped, or this process ends.
    pub fn attach(pid: u32, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        Session::open(options, |search| Opened::from_stop(Stop::attach(pid, executable, search)))
    }

    /// Opens an executable alone. It has types, constants and diagnostics, but no threads and no variables' values.
    pub fn open_executable(executable: &Path, options: &Options) -> Result<Session, Error> {
        Session::open(options, |search| Opened::from_stop(Stop::executable(executable, search)))
    }

    pub(crate) fn open(
        options: &Options,
        open: impl FnOnce(&DebugSearch) -> Result<Opened, Error>,
    ) -> Result<Session, Error> {
        let options = Options { monitor: options.monitor.fork(), ..options.clone() };
        let mut db = Database::new(Arc::new(options.models()?), !options.no_models);
        let opened = open(&options.search()?)?;
        let modules = register_modules(&mut db, &[], &*opened.target);
        let (process, frame) = stop_at(&db, &opened, &modules, &options);
        let (variables, instantiations, core, plans_in_revision) = Default::default();
        Ok(Session { db, opened, modules, process, frame, variables, instantiations, options, core, plans_in_revision })
    }

    /// Goes on with a later stop of the same program, or with more of its modules.
    pub(crate) fn replace_target(&mut self, opened: Opened) {
        self.modules = register_modules(&mut self.db, &self.modules, &*opened.target);
        (self.process, self.frame) = stop_at(&self.db, &opened, &self.modules, &self.options);
        self.opened = opened;
    }

    /// What is missing from the target, such as libraries or the end of a truncated core.
    pub fn warnings(&self) -> Vec<Error> {
        self.opened.warnings.clone()
    }

    /// How many of the resolver's queries have run, as opposed to being answered from memory.
    pub fn queries_run(&self) -> u64 {
        self.db.queries_run()
    }
}
