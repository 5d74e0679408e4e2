//! A program at one moment.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offsight_archive::Archive;
use offsight_eval::{Calls, Process};
use offsight_host::HostTarget;
use offsight_image::{Monitor, is_runtime_library};
use offsight_resolver::{Database, Module, Role};
use offsight_target::{LoadedModule, OpenError, Target};

use crate::database::{Lease, Linkage, SharedDatabase};
use crate::hosted::Hosted;
use crate::sources::LocalSources;
use crate::{Error, Frame, Options, Workspace};

/// A core, a GPU's dump, a process that is held still, or an executable alone. It never changes, and clones are cheap.
///
/// The stop of a GPU is seen from one lane, which is its thread 1.
#[derive(Clone)]
pub struct Stop(pub(crate) Arc<StopState>);

/// A stop that is not kept open, for whoever must not open a live process twice.
pub struct WeakStop(std::sync::Weak<StopState>);

impl WeakStop {
    /// The stop, if it is still open.
    pub fn upgrade(&self) -> Option<Stop> {
        self.0.upgrade().map(Stop)
    }
}

pub(crate) struct StopState {
    pub workspace: Workspace,
    pub db: Arc<SharedDatabase>,
    pub linkage: Arc<Linkage>,
    pub opened: Opened,
    pub process: Arc<Process>,
    /// The program has run since. All views of one stop share this.
    pub is_over: Arc<AtomicBool>,
}

/// A target, and what was found missing when it was opened.
#[derive(Clone)]
pub(crate) struct Opened {
    pub target: Arc<dyn Target>,
    /// The same target, if a snapshot can be made of it.
    pub host: Option<Arc<HostTarget>>,
    /// The same target, if a debugger serves it.
    pub hosted: Option<Arc<Hosted>>,
    pub core: Option<PathBuf>,
    /// What that file holds, if it is an archive.
    pub archive: Option<Arc<Archive>>,
    /// The host's executable that the user named beside a GPU's dump.
    pub launcher: Option<PathBuf>,
    pub warnings: Vec<Error>,
    /// Why the host's copy of a kernel stands in for it.
    pub host_copy: Option<Error>,
}

/// Stops the work on a stop from any thread.
#[derive(Clone, Debug)]
pub struct Canceller(Monitor);

impl Canceller {
    /// Ends what is running with the code `cancelled`, and so every later evaluation until [`Canceller::reset`].
    ///
    /// Loading debug info is finished first, so that the next request need not start it again.
    pub fn cancel(&self) {
        self.0.set_cancelled(true);
    }

    /// Lets the work go on.
    pub fn reset(&self) {
        self.0.set_cancelled(false);
    }
}

impl Opened {
    pub fn new(target: Arc<dyn Target>, warnings: Vec<Error>) -> Opened {
        Opened {
            target,
            host: None,
            hosted: None,
            core: None,
            archive: None,
            launcher: None,
            warnings,
            host_copy: None,
        }
    }

    pub fn from_host(host: Result<HostTarget, OpenError>) -> Result<Opened, Error> {
        let host = Arc::new(host.map_err(Error::opening)?);
        let warnings = host.warnings().iter().map(Error::warning).collect();
        Ok(Opened { host: Some(host.clone()), ..Opened::new(host, warnings) })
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
pub(crate) fn register_modules(db: &Database, known: &[Module], loaded: &[LoadedModule]) -> Vec<Module> {
    let module = |loaded: &LoadedModule| {
        let same = known.iter().find(|module| Arc::ptr_eq(module.image(db), &loaded.image)).copied();
        same.unwrap_or_else(|| db.add_module(loaded.image.clone(), role(loaded)))
    };
    loaded.iter().map(module).collect()
}

fn connect(opened: &Opened, modules: &[Module], workspace: &Workspace, monitor: Monitor) -> Arc<Process> {
    let options = &workspace.0.options;
    let mut process = Process::new(opened.target.clone(), modules.to_vec());
    process.monitor = monitor;
    if !options.no_calls {
        // The scratch process starts at the first call.
        process.calls = Calls::in_sandbox(offsight_sandbox::start);
    }
    if let Some(executable) = opened.target.modules().first().filter(|_| !options.no_compile)
        && opened.target.modules().iter().any(LoadedModule::has_cpu_kernels)
    {
        let (options, executable) = (options.clone(), executable.image.clone());
        let sources = LocalSources::of(workspace, opened);
        process.read_sources_with(move |file| options.source_tokens(&sources.find(file)?, executable.path()));
    }
    Arc::new(process)
}

impl Stop {
    pub(crate) fn new(
        workspace: Workspace,
        db: Arc<SharedDatabase>,
        opened: Opened,
        modules: Vec<Module>,
        monitor: Monitor,
    ) -> Stop {
        let process = connect(&opened, &modules, &workspace, monitor);
        let linkage = Linkage::new(modules, process.loader());
        Stop(Arc::new(StopState { workspace, db, linkage, opened, process, is_over: Arc::default() }))
    }

    /// Another view of this stop: from another lane, or with more of its modules.
    pub(crate) fn seen_as(&self, opened: Opened) -> Stop {
        self.with_target(opened, self.0.is_over.clone())
    }

    /// A later stop of the same program. This one is then over.
    pub(crate) fn followed_by(&self, opened: Opened) -> Stop {
        self.0.is_over.store(true, Ordering::Relaxed);
        self.with_target(opened, Arc::default())
    }

    fn with_target(&self, opened: Opened, is_over: Arc<AtomicBool>) -> Stop {
        let StopState { workspace, db, linkage, .. } = &*self.0;
        let (old, new) = (self.target().modules(), opened.target.modules());
        let is_unchanged = old.len() == new.len() && old.iter().zip(new).all(|(a, b)| Arc::ptr_eq(&a.image, &b.image));
        let changed = (!is_unchanged).then(|| db.with_seed(|db| register_modules(db, &linkage.modules, new)));
        let modules = changed.as_ref().unwrap_or(&linkage.modules);
        let process = connect(&opened, modules, workspace, self.0.process.monitor.clone());
        let linkage = changed.map_or_else(|| linkage.clone(), |modules| Linkage::new(modules, process.loader()));
        Stop(Arc::new(StopState { workspace: workspace.clone(), db: db.clone(), linkage, opened, process, is_over }))
    }

    pub(crate) fn db(&self) -> Lease<'_> {
        self.0.db.lease(&self.0.linkage)
    }

    pub(crate) fn target(&self) -> &dyn Target {
        &*self.0.opened.target
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.workspace.0.options
    }

    #[doc(hidden)]
    pub fn downgrade(&self) -> WeakStop {
        WeakStop(Arc::downgrade(&self.0))
    }

    /// The workspace that opened it.
    pub fn workspace(&self) -> &Workspace {
        &self.0.workspace
    }

    /// Whether the program has run since. Nothing can then be evaluated here.
    pub fn is_over(&self) -> bool {
        self.0.is_over.load(Ordering::Relaxed)
    }

    /// Whether the other is this stop, perhaps as another lane sees it.
    pub fn is_same_moment(&self, other: &Stop) -> bool {
        Arc::ptr_eq(&self.0.is_over, &other.0.is_over)
    }

    /// Whether an address means the same in both. A GPU's lanes each have memory of their own.
    pub fn shares_memory_with(&self, other: &Stop) -> bool {
        Arc::ptr_eq(&self.0.process, &other.0.process)
    }

    /// Where to start: in the thread that stopped, the innermost frame that has source lines and is not in the C or C++
    /// runtime. Without threads, it is the global scope.
    pub fn frame(&self) -> Frame {
        let (db, process) = (&*self.db(), &self.0.process);
        self.frame_of(process.default_frame(db, 0).unwrap_or_else(|| process.global_frame(db)))
    }

    /// The place outside any function and thread.
    pub fn global_scope(&self) -> Frame {
        self.frame_of(self.0.process.global_frame(&*self.db()))
    }

    /// The stop's later stops and other lanes share it.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.0.process.monitor.clone())
    }

    /// The file of the program's executable. A GPU's dump has none.
    pub fn executable(&self) -> Option<&Path> {
        self.target().modules().first().map(|module| module.image.path()).filter(|path| path.is_file())
    }

    /// The file that it was opened from, if it is a core or a dump.
    pub fn core(&self) -> Option<&Path> {
        self.0.opened.core.as_deref()
    }

    /// The files that it has mapped and that a user may write over: the core, and the modules outside the system's folders.
    pub fn own_files(&self) -> impl Iterator<Item = &Path> {
        let modules = self.target().modules().iter().map(|module| module.image.path());
        let is_systems = |path: &Path| ["/usr", "/lib", "/lib64"].iter().any(|folder| path.starts_with(folder));
        self.core().into_iter().chain(modules.filter(move |path| !is_systems(path)))
    }

    /// Whether a path leads to the core or to a module, which no output may replace.
    pub fn is_input(&self, path: &Path) -> bool {
        let modules = self.target().modules().iter().map(|module| module.image.path());
        let mut inputs = self.core().into_iter().chain(modules).filter_map(|input| input.canonicalize().ok());
        path.canonicalize().is_ok_and(|path| inputs.any(|input| input == path))
    }

    /// Where a source file is on this machine, given its path as the compiler recorded it.
    pub fn find_source(&self, recorded: &Path) -> Option<PathBuf> {
        self.source_candidates(recorded, false).into_iter().find(|path| path.is_file())
    }

    /// What is missing from the target, such as libraries or the end of a truncated core.
    pub fn warnings(&self) -> Vec<Error> {
        self.0.opened.warnings.iter().chain(&self.0.opened.host_copy).cloned().collect()
    }
}
