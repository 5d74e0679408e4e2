//! Opens the members on this machine, a few at a time, and lets each go as soon as it is read.

use std::num::NonZero;
use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use offsight_sweep::{Pace, Serve, in_order};
use offsight_workspace::{Error, Stop, WeakStop, Workspace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::find::{Roster, live};
use crate::{JobCanceller, Member};

const MAX_WORKERS: usize = 16;
/// How long to wait for a process that another offsight is reading.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_WARNINGS: usize = 3;

/// Does the work on all processors, in batches of at most `batch` items, and takes the results in order.
pub(crate) fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    batch: u64,
    work: impl Fn(&T) -> R + Sync,
    mut take: impl FnMut(&T, R) -> ControlFlow<()>,
) {
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS).min(items.len()).max(1);
    let mut rest = 0..items.len();
    let next = |count: u64| {
        let part = rest.start..rest.end.min(rest.start + count as usize);
        rest.start = part.end;
        Some(part).filter(|part| !part.is_empty())
    };
    let serve = |_: &(), serve: Serve<'_, Range<usize>, Vec<R>>| {
        serve(&mut |part| items[part.clone()].iter().map(&work).collect());
    };
    let batch = batch.min((items.len() / workers / 4) as u64).max(1);
    let _ = in_order(vec![(); workers], Pace::up_to(batch), next, serve, |part, results| {
        items[part].iter().zip(results).try_for_each(|(item, result)| take(item, result))
    });
}

/// Why a live member does not run between two looks at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Pause {
    /// A signal has stopped it.
    Signal,
    /// Someone keeps its stop.
    Held,
}

/// The members on this machine, and what they share.
pub(crate) struct Local {
    pub roster: Roster,
    workspace: Workspace,
    executable: Option<std::path::PathBuf>,
    /// The live members that are open. A process can be held only once. With each, what a second user is told.
    held: Mutex<FxHashMap<u32, (WeakStop, Pause)>>,
    prepared: Once,
}

/// What was read of a member, and what is missing from it.
pub(crate) type Visited<R> = Result<(R, Vec<Error>), Error>;

impl Local {
    pub fn new(roster: Roster, workspace: Workspace, executable: Option<std::path::PathBuf>) -> Local {
        Local { roster, workspace, executable, held: Mutex::default(), prepared: Once::new() }
    }

    fn attach(&self, pid: u32, started: Option<u64>) -> Result<(Stop, Option<Pause>), Error> {
        let held = || self.held.lock().unwrap_or_else(PoisonError::into_inner);
        let (begun, mut spare_tries) = (Instant::now(), 2);
        loop {
            if let Some(open) = held().get(&pid).and_then(|(stop, pause)| Some((stop.upgrade()?, Some(*pause)))) {
                return Ok(open);
            } else if started.is_some() && live::start_time(pid) != started {
                return Err(Error::new(format!("process {pid} has ended"), "open the job again"));
            }
            // Once it is held, its state says only that.
            let pause = live::is_suspended(pid).then_some(Pause::Signal);
            match self.workspace.attach(pid, self.executable.as_deref()) {
                Ok(stop) => {
                    held().insert(pid, (stop.downgrade(), pause.unwrap_or(Pause::Held)));
                    return Ok((stop, pause));
                }
                Err(error) if begun.elapsed() > PATIENCE => return Err(error),
                Err(_) if live::is_being_read(pid) => thread::sleep(Duration::from_millis(5)),
                // The other may have let go just now.
                Err(_) if spare_tries > 0 => spare_tries -= 1,
                Err(error) => return Err(error),
            }
        }
    }

    pub fn open(&self, member: &Member) -> Result<Stop, Error> {
        self.open_with_state(member).map(|(stop, _)| stop)
    }

    fn open_with_state(&self, member: &Member) -> Result<(Stop, Option<Pause>), Error> {
        let executable = self.executable.as_deref();
        match (&member.core, member.pid) {
            (None, Some(pid)) => self.attach(pid, member.started),
            (core, _) => Ok((self.workspace.open_core(core.as_deref().unwrap_or("".as_ref()), executable)?, None)),
        }
    }

    /// Stops early if the work is cancelled.
    pub fn visit<R: Send>(
        &self,
        members: &[Member],
        canceller: &JobCanceller,
        read: impl Fn(&Member, &Stop, Option<Pause>) -> Result<R, Error> + Sync,
        mut take: impl FnMut(&Member, Visited<R>) -> ControlFlow<()>,
    ) {
        // A binary that was opened for one core serves only those that are no older.
        if members.len() > 1 {
            let open = |core: &std::path::PathBuf| drop(self.workspace.open_core(core, self.executable.as_deref()));
            self.prepared.call_once(|| self.roster.oldest.iter().for_each(open));
        }
        let task = canceller.monitor.start("reading the processes", Some(members.len() as u64));
        let work = |member: &Member| {
            let visit = || {
                canceller.proceed()?;
                let (stop, pause) = self.open_with_state(member)?;
                let found = canceller.watching(&stop, || read(member, &stop, pause))?;
                Ok((found, stop.warnings().into_iter().take(MAX_WARNINGS).collect()))
            };
            let bug = |_| Err(Error::new("offsight has a bug that this process brings out", "please report it"));
            catch_unwind(AssertUnwindSafe(visit)).unwrap_or_else(bug)
        };
        let mut done = 0;
        in_parallel(members, 8, work, |member, visited| {
            done += 1;
            task.report(done);
            if canceller.proceed().is_ok() { take(member, visited) } else { ControlFlow::Break(()) }
        });
    }
}
