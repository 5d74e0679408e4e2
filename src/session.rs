//! Opens a target and connects it to the resolver.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use offsight_compile::{GivenFlags, Planner, Reach};
use offsight_eval::{Calls, Frame, Process};
use offsight_host::{HostTarget, read_dump};
use offsight_image::{DebugSearch, is_runtime_library};
use offsight_resolver::{Database, Module, Role};
use offsight_target::OpenError;
use offsight_target::{LoadedModule, Target};

use crate::instantiate::new_planner;
use crate::target::Hosted;
use crate::variables::Variables;
use crate::{Error, Options, gpu};

/// A stopped program, a place in it, and the `$` variables and history of what was evaluated there.
///
/// The place starts in the thread that stopped, at its innermost frame that has source lines and is not
/// in the C or C++ runtime.
pub struct Session {
    pub(crate) db: Database,
    pub(crate) opened: Opened,
    /// The same target, if a debugger serves it.
    pub(crate) hosted: Option<Arc<Hosted>>,
    /// One for each of the target's modules.
    pub(crate) modules: Vec<Module>,
    pub(crate) process: Arc<Process>,
    pub(crate) frame: Arc<Frame>,
    pub(crate) variables: Variables,
    pub(crate) planner: Planner,
    pub(crate) reach: Reach,
    /// The weakest basis among the plans of the scan that is being prepared.
    pub(crate) scan_basis: crate::Basis,
    /// What the options say of the build's flags and of the cache, worked out once.
    pub(crate) flags: Vec<GivenFlags>,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) options: Options,
    pub(crate) core: Option<PathBuf>,
    pub(crate) stamps: Stamps,
    pub(crate) plans_in_revision: u32,
}

/// A place in a stop, as [`Session::place`] saves it.
#[derive(Clone)]
pub struct Place {
    opened: Opened,
    modules: Vec<Module>,
    process: Arc<Process>,
    frame: Arc<Frame>,
    stop: u64,
}

/// Numbers that change with the stop and with the list of modules. No two sessions share one.
#[derive(Clone, Copy)]
pub(crate) struct Stamps {
    pub stop: u64,
    pub modules: u64,
}

pub(crate) fn new_stamp() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A target, and what was found missing when it was opened.
#[derive(Clone)]
pub(crate) struct Opened {
    pub target: Arc<dyn Target>,
    /// The same target, if a snapshot can be made of it.
    pub stop: Option<Arc<HostTarget>>,
    pub warnings: Vec<Error>,
}

impl Opened {
    pub fn from_stop(stop: Result<HostTarget, OpenError>) -> Result<Opened, Error> {
        let stop = Arc::new(stop.map_err(Error::opening)?);
        let warnings = stop.warnings().iter().map(Error::warning);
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
    let is_unchanged = |(module, loaded): (&Module, &LoadedModule)| Arc::ptr_eq(module.image(db), &loaded.image);
    if known.len() == target.modules().len() && known.iter().zip(target.modules()).all(is_unchanged) {
        return known.to_vec();
    }
    let module = |loaded: &LoadedModule| {
        let same = known.iter().find(|module| Arc::ptr_eq(module.image(db), &loaded.image)).copied();
        same.unwrap_or_else(|| db.add_module(loaded.image.clone(), role(loaded)))
    };
    target.modules().iter().map(module).collect()
}

fn connect(opened: &Opened, modules: &[Module], options: &Options) -> Arc<Process> {
    let mut process = Process::new(opened.target.clone(), modules.to_vec());
    process.monitor = options.monitor.clone();
    if !options.no_calls {
        // The scratch process starts at the first call.
        process.calls = Calls::in_sandbox(offsight_sandbox::start);
    }
    Arc::new(process)
}

fn first_frame(db: &Database, process: &Process) -> Arc<Frame> {
    Arc::new(process.default_frame(db, 0).unwrap_or_else(|| process.global_frame(db)))
}

impl Session {
    /// Opens a core, a snapshot or a GPU's dump, which may be compressed.
    ///
    /// Without `executable`, the one that the core records is searched for.
    pub fn open_core(core: &Path, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        let session = Session::open(options, |search| {
            let bytes = read_dump(core, search).map_err(Error::opening)?;
            let on_host = || Opened::from_stop(HostTarget::from_dump(core, &bytes, executable, search));
            gpu::open_dump_bytes(core, &bytes, search).unwrap_or_else(on_host)
        })?;
        Ok(Session { core: Some(core.to_path_buf()), ..session })
    }

    /// Holds a live process still until the session and its values, expressions and places are dropped.
    pub fn attach(pid: u32, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        Session::open(options, |search| Opened::from_stop(HostTarget::attach(pid, executable, search)))
    }

    /// Opens an executable alone. It has types, constants and diagnostics, but no threads and no variables' values.
    pub fn open_executable(executable: &Path, options: &Options) -> Result<Session, Error> {
        Session::open(options, |search| {
            crate::resolve::open_device_file(executable, search)
                .unwrap_or_else(|| Opened::from_stop(HostTarget::executable(executable, search)))
        })
    }

    pub(crate) fn open(
        options: &Options,
        open: impl FnOnce(&DebugSearch) -> Result<Opened, Error>,
    ) -> Result<Session, Error> {
        let options = Options { monitor: options.monitor.fork(), ..options.clone() };
        let mut db = Database::new(Arc::new(options.models()?), !options.no_models);
        let opened = open(&options.search()?)?;
        let modules = register_modules(&mut db, &[], &*opened.target);
        let process = connect(&opened, &modules, &options);
        db.set_modules(modules.clone());
        db.set_loader(process.loader());
        let frame = first_frame(&db, &process);
        let (hosted, variables, core, plans_in_revision) = Default::default();
        let stamps = Stamps { stop: new_stamp(), modules: new_stamp() };
        Ok(Session {
            db,
            opened,
            hosted,
            stamps,
            modules,
            process,
            frame,
            variables,
            planner: new_planner(&options),
            reach: options.reach(),
            scan_basis: crate::Basis::Source,
            flags: options.flags()?,
            cache: options.cache(),
            options,
            core,
            plans_in_revision,
        })
    }

    /// Goes on with a later stop of the same program, or with more of its modules.
    pub(crate) fn replace_target(&mut self, opened: Opened) {
        let modules = register_modules(&mut self.db, &self.modules, &*opened.target);
        let process = connect(&opened, &modules, &self.options);
        self.enter(opened, modules, process);
        self.frame = first_frame(&self.db, &self.process);
    }

    fn enter(&mut self, opened: Opened, modules: Vec<Module>, process: Arc<Process>) {
        if modules != self.modules {
            self.db.set_modules(modules.clone());
            self.db.set_loader(process.loader());
            self.stamps.modules = new_stamp();
        }
        self.variables.forget_uncopied();
        (self.opened, self.modules, self.process) = (opened, modules, process);
    }

    /// The current thread and frame, lane or line, to come back to.
    pub fn place(&self) -> Place {
        let (opened, modules) = (self.opened.clone(), self.modules.clone());
        Place { opened, modules, process: self.process.clone(), frame: self.frame.clone(), stop: self.stamps.stop }
    }

    /// Comes back to a place of this stop.
    pub fn go_to(&mut self, place: &Place) -> Result<(), Error> {
        if place.stop != self.stamps.stop {
            return Err(Error::new("the place is from an earlier stop, or from another session", "choose it again"));
        }
        if !Arc::ptr_eq(&place.process, &self.process) {
            self.enter(place.opened.clone(), place.modules.clone(), place.process.clone());
        }
        self.frame = place.frame.clone();
        Ok(())
    }

    /// The file of the program's executable. A GPU's dump has none.
    pub fn executable(&self) -> Option<&Path> {
        self.opened.target.modules().first().map(|module| module.image.path()).filter(|path| path.is_file())
    }

    /// Whether a path leads to the core or to a module, which no output may replace.
    pub(crate) fn is_input(&self, path: &Path) -> bool {
        let modules = self.opened.target.modules().iter().map(|module| module.image.path());
        let mut inputs = self.core.as_deref().into_iter().chain(modules).filter_map(|input| input.canonicalize().ok());
        path.canonicalize().is_ok_and(|path| inputs.any(|input| input == path))
    }

    /// The current frame's source file on this machine, if it can be found.
    pub fn source_path(&self) -> Option<PathBuf> {
        self.find_source(&self.frame.line()?.file)
    }

    /// Where a source file is on this machine, given its path as the compiler recorded it.
    pub fn find_source(&self, recorded: &Path) -> Option<PathBuf> {
        self.options.source_candidates(recorded).into_iter().find(|path| path.is_file())
    }

    /// What is missing from the target, such as libraries, the end of a truncated core, or part of this frame's debug info.
    pub fn warnings(&self) -> Vec<Error> {
        self.opened.warnings.iter().cloned().chain(self.damage_here()).collect()
    }

    /// How many of the resolver's queries have run, as opposed to being answered from memory. It is for tests.
    #[doc(hidden)]
    pub fn queries_run(&self) -> u64 {
        self.db.queries_run()
    }
}
