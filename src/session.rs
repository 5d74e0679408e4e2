//! Opens a target and connects it to the resolver.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_eval::{Frame, LoadedModule, Process, Target};
use offsight_image::{DebugSearch, is_runtime_library};
use offsight_resolver::{Database, Module, Role};
use offsight_targets::{OpenError, Stop};

use crate::variables::Variables;
use crate::{Error, Options};

/// A stopped program, a place in it, and the `$` variables and history of what was evaluated there.
///
/// The place starts in the thread that stopped, at its innermost frame that has source lines and is not
/// in the C or C++ runtime.
pub struct Session {
    pub(crate) db: Database,
    pub(crate) stop: Arc<Stop>,
    pub(crate) modules: Vec<Module>,
    pub(crate) process: Process,
    pub(crate) frame: Arc<Frame>,
    pub(crate) variables: Variables,
    pub(crate) options: Options,
    pub(crate) core: Option<PathBuf>,
    pub(crate) plans_in_revision: u32,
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

impl Session {
    /// Opens a core or a snapshot. Without `executable`, the one that the core records is searched for.
    pub fn open_core(core: &Path, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        let session = Session::open(options, |search| Stop::core(core, executable, search))?;
        Ok(Session { core: Some(core.to_path_buf()), ..session })
    }

    /// Holds a live process still until the session is dropped, or this process ends.
    pub fn attach(pid: u32, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        Session::open(options, |search| Stop::attach(pid, executable, search))
    }

    /// Opens an executable alone. It has types, constants and diagnostics, but no threads and no variables' values.
    pub fn open_executable(executable: &Path, options: &Options) -> Result<Session, Error> {
        Session::open(options, |search| Stop::executable(executable, search))
    }

    fn open(options: &Options, stop: impl FnOnce(&DebugSearch) -> Result<Stop, OpenError>) -> Result<Session, Error> {
        let mut db = Database::new(Arc::new(options.models()?), !options.no_models);
        let stop = Arc::new(stop(&options.search()?).map_err(Error::opening)?);
        let modules: Vec<Module> =
            stop.modules().iter().map(|module| db.add_module(module.image.clone(), role(module))).collect();
        db.set_modules(modules.clone());
        let process = Process::new(stop.clone(), modules.clone());
        let frame = Arc::new(process.default_frame(&db, 0).unwrap_or_else(|| process.global_frame(&db)));
        let (variables, options) = (Variables::default(), options.clone());
        Ok(Session { db, stop, modules, process, frame, variables, options, core: None, plans_in_revision: 0 })
    }

    /// What is missing from the target, such as libraries or the end of a truncated core.
    pub fn warnings(&self) -> Vec<Error> {
        self.stop.warnings().iter().map(|warning| Error::new(warning.to_string(), warning.remedy())).collect()
    }

    /// How many of the resolver's queries have run, as opposed to being answered from memory.
    pub fn queries_run(&self) -> u64 {
        self.db.queries_run()
    }
}
