//! A program that the caller's own debugger holds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_host::{HostTarget, Placement, Warning, hosted_modules, read_through};
use offsight_image::DebugSearch;
use offsight_machine as machine;
use offsight_target::{self as target, LoadedModule, MemoryError, Thread};

use crate::stop::Opened;
use crate::{Error, Registers, Stop};

/// What a debugger provides of a stopped program. Nothing here can change the program.
///
/// The answers must stay the same until the debugger says that the program has run.
pub trait Target: Send + Sync {
    /// Fills the whole buffer, or returns false. Code must read as it is without breakpoints.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;

    /// The system's ids of the threads. The one that stopped comes first.
    fn threads(&self) -> Vec<u32>;

    /// The registers of a thread's innermost frame. They are asked for only when that thread is looked at.
    ///
    /// Unwinding needs the pc and the stack and frame pointers, thread-locals need the thread pointer, and optimised code
    /// may need any.
    fn registers(&self, thread: u32) -> Registers;

    /// The executable, and then any libraries.
    ///
    /// The executable is enough where the program's memory holds the dynamic linker's list. JIT-compiled kernels are
    /// found in memory too.
    fn modules(&self) -> Vec<Binary>;

    /// The core that the debugger reads, if the program is not live.
    ///
    /// Memory and libraries are then taken from that core. A debugger may fill its gaps with zeros, or from a file that
    /// has changed since.
    fn core(&self) -> Option<PathBuf> {
        None
    }

    /// The id of the process, if it runs on this machine.
    ///
    /// The kernel then says which files it has loaded. Otherwise a library without a build id is compared with the
    /// program's memory, which is slow for a large one.
    fn process(&self) -> Option<u32> {
        None
    }
}

/// A file that the program has loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binary {
    path: PathBuf,
    placement: Placement,
}

impl Binary {
    /// A file whose first byte is at this address, as in the first line for it in `/proc/PID/maps`.
    pub fn loaded_at(path: impl Into<PathBuf>, address: u64) -> Binary {
        Binary { path: path.into(), placement: Placement::Header(address) }
    }

    /// A file whose entry point is at this address, as `AT_ENTRY` gives it for the executable.
    pub fn entered_at(path: impl Into<PathBuf>, address: u64) -> Binary {
        Binary { path: path.into(), placement: Placement::Entry(address) }
    }
}

/// One stop of a debugger's program.
pub(crate) struct Hosted {
    debugger: Arc<dyn Target>,
    core: Option<Arc<HostTarget>>,
    modules: Arc<[LoadedModule]>,
    threads: Vec<Thread>,
    pub warnings: Arc<[Warning]>,
}

impl target::Target for Hosted {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        match &self.core {
            Some(core) => core.read(address, buffer),
            None => read_through(|address, buffer| self.debugger.read(address, buffer), address, buffer),
        }
    }

    fn signal_info(&self) -> Option<machine::SignalInfo> {
        self.threads.first()?.signal?;
        self.core.as_ref()?.signal_info()
    }

    fn recorded_fact(&self, name: &str) -> Option<u64> {
        self.core.as_ref()?.recorded_fact(name)
    }

    fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    fn threads(&self) -> &[Thread] {
        &self.threads
    }

    fn registers(&self, thread: usize) -> Option<machine::Registers> {
        self.threads.get(thread).map(|thread| self.debugger.registers(thread.id).on(self.machine()))
    }
}

/// Opens the core that a debugger has open, unless another has taken its place.
fn debuggers_core(debugger: &dyn Target, path: &Path, search: &DebugSearch) -> Result<HostTarget, Error> {
    let executable = debugger.modules().into_iter().next().map(|binary| binary.path);
    let core = HostTarget::core(path, executable.as_deref(), search).map_err(Error::opening)?;
    let machine = target::Target::machine(&core);
    let place = |registers: &machine::Registers| [machine.pc, machine.stack_pointer].map(|it| registers.word(it));
    let is_same = |id| {
        let own = target::Target::threads(&core).iter().find(|thread| thread.id == id);
        own.is_some_and(|thread| place(&thread.registers) == place(&debugger.registers(id).on(machine)))
    };
    if !debugger.threads().into_iter().take(1).all(is_same) {
        let cause = format!("`{}` is no longer the core that the debugger has open", path.display());
        return Err(Error::new(cause, "open the core again"));
    }
    Ok(core)
}

impl Hosted {
    fn new(
        debugger: Arc<dyn Target>,
        core: Option<Arc<HostTarget>>,
        modules: Arc<[LoadedModule]>,
        warnings: Arc<[Warning]>,
    ) -> Hosted {
        let stopped = core.as_ref().and_then(|core| target::Target::threads(&**core).first());
        let signal = |id| stopped.filter(|thread| thread.id == id)?.signal;
        let thread = |id| Thread { id, signal: signal(id), registers: machine::Registers::default() };
        let threads = debugger.threads().into_iter().map(thread).collect();
        Hosted { debugger, core, modules, threads, warnings }
    }

    /// The same program at its next stop.
    fn again(&self) -> Hosted {
        Hosted::new(self.debugger.clone(), self.core.clone(), self.modules.clone(), self.warnings.clone())
    }

    pub fn opened(self) -> Opened {
        let hosted = Arc::new(self);
        let warnings = hosted.warnings.iter().map(Error::warning).collect();
        Opened { hosted: Some(hosted.clone()), ..Opened::new(hosted, warnings) }
    }

    pub fn load(debugger: Arc<dyn Target>, known: &[LoadedModule], search: &DebugSearch) -> Result<Hosted, Error> {
        if let Some(path) = debugger.core() {
            let core = debuggers_core(&*debugger, &path, search)?;
            let (modules, warnings) = (target::Target::modules(&core).into(), core.warnings().into());
            return Ok(Hosted::new(debugger, Some(Arc::new(core)), modules, warnings));
        }
        let listed: Vec<_> = debugger.modules().into_iter().map(|binary| (binary.path, binary.placement)).collect();
        let read = |address, buffer: &mut [u8]| debugger.read(address, buffer);
        let (modules, warnings) =
            hosted_modules(read, &listed, known, debugger.process(), search).map_err(Error::opening)?;
        Ok(Hosted::new(debugger, None, modules.into(), warnings.into()))
    }
}

impl Stop {
    /// The stop that a [`Target`] is at now, after it has run or its memory or registers were written.
    ///
    /// This stop is then over, and its values expire. What was resolved is kept. A core cannot run, and has none.
    pub fn next(&self) -> Option<Stop> {
        Some(self.followed_by(self.0.opened.hosted.as_ref()?.again().opened()))
    }

    /// As [`Stop::next`], when the program has also loaded or unloaded a library or a kernel, or started anew.
    ///
    /// Only the lookups that this can change are made again.
    pub fn next_with_modules(&self) -> Result<Option<Stop>, Error> {
        let Some(hosted) = &self.0.opened.hosted else { return Ok(None) };
        let search = self.workspace().search(&self.0.process.monitor)?;
        Ok(Some(self.followed_by(Hosted::load(hosted.debugger.clone(), &hosted.modules, &search)?.opened())))
    }
}
