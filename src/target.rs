//! A program that the caller's own debugger holds.

use std::path::PathBuf;
use std::sync::Arc;

use offsight_eval::{self as eval, LoadedModule, MemoryCause, MemoryError, Thread};
use offsight_image::DebugSearch;
use offsight_targets::{Placement, Warning, hosted_modules, read_through};

use crate::session::Opened;
use crate::{Error, Options, Registers, Session};

/// What a debugger provides of a stopped x86-64 program. Nothing here can change the program.
///
/// The answers must stay the same until the debugger calls [`Session::program_ran`].
pub trait Target: Send + Sync {
    /// Fills the whole buffer, or returns false. Code must read as it is without breakpoints.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;

    /// The system's ids of the threads. The one that stopped comes first.
    fn threads(&self) -> Vec<u32>;

    /// The registers of a thread's innermost frame. They are asked for only when that thread is looked at.
    ///
    /// Unwinding needs `rip`, `rsp` and `rbp`, thread-locals need `fs_base`, and optimised code may need any.
    fn registers(&self, thread: u32) -> Registers;

    /// The executable, and then any libraries.
    ///
    /// The executable is enough where the program's memory holds the dynamic linker's list. JIT-compiled kernels are
    /// found in memory too.
    fn modules(&self) -> Vec<Binary>;

    /// The core that the debugger reads, if the program is not live. A file without a build id is judged by its date.
    fn core(&self) -> Option<PathBuf> {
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
    modules: Arc<[LoadedModule]>,
    threads: Vec<Thread>,
    pub warnings: Arc<[Warning]>,
}

impl eval::Target for Hosted {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        // On a core, a debugger takes code and constants from the files, also from one that may have changed.
        for warning in &*self.warnings {
            let Warning::ChangedFile { constants, .. } = warning else { continue };
            let end = address.saturating_add(buffer.len() as u64);
            if let Some(part) = constants.iter().find(|part| part.start < end && address < part.end) {
                return Err(MemoryError { address: address.max(part.start), cause: MemoryCause::NotDumped });
            }
        }
        read_through(|address, buffer| self.debugger.read(address, buffer), address, buffer)
    }

    fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    fn threads(&self) -> &[Thread] {
        &self.threads
    }

    fn registers(&self, thread: usize) -> Option<eval::Registers> {
        self.threads.get(thread).map(|thread| self.debugger.registers(thread.id).0)
    }
}

impl Hosted {
    fn stop(
        debugger: Arc<dyn Target>,
        modules: Arc<[LoadedModule]>,
        warnings: Arc<[Warning]>,
    ) -> (Opened, Arc<Hosted>) {
        let thread = |id| Thread { id, signal: None, registers: eval::Registers::default() };
        let threads = debugger.threads().into_iter().map(thread).collect();
        let hosted = Arc::new(Hosted { debugger, modules, threads, warnings });
        let warnings = hosted.warnings.iter().map(Error::warning).collect();
        (Opened { target: hosted.clone(), stop: None, warnings }, hosted)
    }

    fn load(
        debugger: Arc<dyn Target>,
        known: &[LoadedModule],
        search: &DebugSearch,
    ) -> Result<(Opened, Arc<Hosted>), Error> {
        let listed: Vec<_> = debugger.modules().into_iter().map(|binary| (binary.path, binary.placement)).collect();
        let read = |address, buffer: &mut [u8]| debugger.read(address, buffer);
        let (modules, warnings) =
            hosted_modules(read, &listed, known, debugger.core().as_deref(), search).map_err(Error::opening)?;
        Ok(Hosted::stop(debugger, modules.into(), warnings.into()))
    }
}

impl Session {
    /// Opens a program that the caller's debugger has stopped.
    pub fn open_target(target: Arc<dyn Target>, options: &Options) -> Result<Session, Error> {
        let mut hosted = None;
        let session = Session::open(options, |search| {
            let (opened, stop) = Hosted::load(target, &[], search)?;
            hosted = Some(stop);
            Ok(opened)
        })?;
        Ok(Session { hosted, ..session })
    }

    /// Tells the session that the [`Target`] has stopped again, or that its memory or registers were written.
    ///
    /// The place goes back to the default, and earlier [`Value`](crate::Value)s expire. What was resolved is kept.
    /// A core cannot run, so there this does nothing.
    pub fn program_ran(&mut self) {
        if let Some(hosted) = &self.hosted {
            self.next_stop(Hosted::stop(hosted.debugger.clone(), hosted.modules.clone(), hosted.warnings.clone()));
        }
    }

    /// As [`Session::program_ran`], when the program has also loaded or unloaded a library or a kernel, or started anew.
    ///
    /// Only the lookups that this can change are made again. After an error, do not evaluate until a call succeeds.
    pub fn modules_changed(&mut self) -> Result<(), Error> {
        if let Some(hosted) = &self.hosted {
            self.next_stop(Hosted::load(hosted.debugger.clone(), &hosted.modules, &self.options.search()?)?);
        }
        Ok(())
    }

    fn next_stop(&mut self, (opened, hosted): (Opened, Arc<Hosted>)) {
        self.hosted = Some(hosted);
        self.stamps.stop = crate::session::new_stamp();
        self.replace_target(opened);
    }
}
