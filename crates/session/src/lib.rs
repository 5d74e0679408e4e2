//! A cursor over a stop's frames, with the `$` variables and the history of what was evaluated there.
//!
//! It adds no work of its own: each method is one of a [`Frame`], a [`Stop`], a `Value` or an analysis.
#![warn(missing_docs)]

mod analyses;
mod explaining;
mod expressions;
mod moving;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_workspace::{
    Canceller, Context, Error, Frame, ModuleInfo, Options, SnapshotInfo, Stop, Target, Variables, Workspace,
};

pub use explaining::Explain;

/// A stopped program, a place in it, and the `$` variables and history of what was evaluated there.
///
/// The place starts at [`Stop::frame`].
pub struct Session {
    frame: Frame,
    variables: Variables,
}

impl From<Frame> for Session {
    fn from(frame: Frame) -> Session {
        Session { frame, variables: Variables::new() }
    }
}

/// Does some work at a session's place, with its variables.
pub fn enter<T>(session: &Session, work: impl FnOnce(&Context<'_>) -> T) -> T {
    Context::enter(&session.frame, &session.variables, work)
}

/// For a debugger, which keeps the `$` variables itself and sends those that an expression names.
pub fn variables_of(session: &mut Session) -> &mut Variables {
    &mut session.variables
}

impl Session {
    /// As [`Workspace::open_core`], in a workspace of its own.
    pub fn open_core(core: &Path, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        Ok(Workspace::new(options)?.open_core(core, executable)?.frame().into())
    }

    /// As [`Workspace::attach`], in a workspace of its own.
    pub fn attach(pid: u32, executable: Option<&Path>, options: &Options) -> Result<Session, Error> {
        Ok(Workspace::new(options)?.attach(pid, executable)?.frame().into())
    }

    /// As [`Workspace::open_executable`], in a workspace of its own.
    pub fn open_executable(executable: &Path, options: &Options) -> Result<Session, Error> {
        Ok(Workspace::new(options)?.open_executable(executable)?.frame().into())
    }

    /// As [`Workspace::open_target`], in a workspace of its own.
    pub fn open_target(target: Arc<dyn Target>, options: &Options) -> Result<Session, Error> {
        Ok(Workspace::new(options)?.open_target(target)?.frame().into())
    }

    /// The current stop.
    pub fn stop(&self) -> &Stop {
        self.frame.stop()
    }

    /// Goes on to [`Stop::next`], at its default place. Earlier values expire, and what was resolved is kept.
    ///
    /// A core cannot run, so there this does nothing.
    pub fn program_ran(&mut self) {
        if let Some(stop) = self.stop().next() {
            self.move_to(stop.frame());
        }
    }

    /// Goes on to [`Stop::next_with_modules`]. After an error, do not evaluate until a call succeeds.
    pub fn modules_changed(&mut self) -> Result<(), Error> {
        if let Some(stop) = self.stop().next_with_modules()? {
            self.move_to(stop.frame());
        }
        Ok(())
    }

    /// A session for another thread, which starts with this one's place and `$` variables, and compiles nothing.
    ///
    /// What either resolves is shared with the other.
    pub fn reader(&self) -> Session {
        Session { frame: self.frame.clone().preprocessing_only(), variables: self.variables.clone() }
    }

    /// See [`Stop::canceller`]. The session's readers share it.
    pub fn canceller(&self) -> Canceller {
        self.stop().canceller()
    }

    /// See [`Frame::warnings`].
    pub fn warnings(&self) -> Vec<Error> {
        self.frame.warnings()
    }

    /// See [`Stop::executable`].
    pub fn executable(&self) -> Option<&Path> {
        self.stop().executable()
    }

    /// See [`Stop::modules`].
    pub fn modules(&self) -> Vec<ModuleInfo> {
        self.stop().modules()
    }

    /// See [`Stop::find_source`].
    pub fn find_source(&self, recorded: &Path) -> Option<PathBuf> {
        self.stop().find_source(recorded)
    }

    /// How many of the resolver's queries have run, as opposed to being answered from memory.
    pub fn queries_run(&self) -> u64 {
        enter(self, |context| context.db.queries_run())
    }

    /// See [`Stop::snapshot`].
    pub fn snapshot(&self, path: &Path) -> Result<SnapshotInfo, Error> {
        self.stop().snapshot(path)
    }
}
