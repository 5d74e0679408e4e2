//! A job, wherever its members are.

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::SystemTime;

use offsight_image::Monitor;
use offsight_workspace::{Canceller, Error, Options, Stop, Workspace, debug_search, escape};
use rustc_hash::FxHashMap;

use crate::find::Roster;
use crate::nodes::Nodes;
use crate::question::{Question, Reply};
use crate::visit::Local;
use crate::{Members, Name, Processes};

/// One process of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its rank, or else its file.
    pub name: Name,
    /// Its core or dump, unless it is live.
    pub core: Option<PathBuf>,
    /// The id that it has or had.
    pub pid: Option<u32>,
    /// The node that it is on, if it was reached through a launcher. It is not escaped.
    pub node: Option<String>,
    pub(crate) started: Option<u64>,
    pub(crate) dumped: Option<SystemTime>,
}

/// Why some members, or a whole node, gave no answer or not all of one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// It is empty for a node that did not say which ranks it has.
    pub members: Members,
    /// It is not escaped.
    pub node: Option<String>,
    /// The cause and the remedy.
    pub error: Error,
    /// They answered all the same, as a core does that lacks a library.
    pub is_warning: bool,
}

impl Problem {
    /// The error, with whom it is about before its cause.
    pub fn named(&self) -> Error {
        let node = self.node.as_ref().map(|node| format!("node {}", escape(node)));
        let who: Vec<String> =
            node.into_iter().chain((!self.members.is_empty()).then(|| self.members.label())).collect();
        let colon = if who.is_empty() { "" } else { ": " };
        Error::new(format!("{}{colon}{}", who.join(", "), self.error.cause), &self.error.remedy)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.named().fmt(f)
    }
}

/// What the members answered, and who did not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gathered<T> {
    /// From all that answered.
    pub answer: T,
    /// A damaged core, a rank that has ended, or a node that is slow or dead.
    pub problems: Vec<Problem>,
}

impl<T> Gathered<T> {
    /// Whether every member answered.
    pub fn is_whole(&self) -> bool {
        self.problems.iter().all(|problem| problem.is_warning)
    }
}

/// Stops the work on a job from any thread.
#[derive(Clone, Debug)]
pub struct JobCanceller {
    pub(crate) monitor: Monitor,
    running: Arc<Mutex<FxHashMap<ThreadId, Canceller>>>,
}

impl JobCanceller {
    pub(crate) fn new(monitor: Monitor) -> JobCanceller {
        JobCanceller { monitor, running: Arc::default() }
    }

    /// Ends the running question with an error, and so every later one until [`JobCanceller::reset`].
    pub fn cancel(&self) {
        self.monitor.set_cancelled(true);
        self.running.lock().unwrap_or_else(PoisonError::into_inner).values().for_each(Canceller::cancel);
    }

    /// Lets the work go on.
    pub fn reset(&self) {
        self.monitor.set_cancelled(false);
    }

    pub(crate) fn proceed(&self) -> Result<(), Error> {
        if self.monitor.is_cancelled() { Err(Error::new("the question was cancelled", "ask again")) } else { Ok(()) }
    }

    pub(crate) fn watching<T>(&self, stop: &Stop, work: impl FnOnce() -> T) -> T {
        let running = || self.running.lock().unwrap_or_else(PoisonError::into_inner);
        running().insert(thread::current().id(), stop.canceller());
        let outcome = work();
        running().remove(&thread::current().id());
        // Someone else may hold this stop too.
        stop.canceller().reset();
        outcome
    }
}

pub(crate) enum Reach {
    Local(Box<Local>),
    /// The members are listed when someone asks for them.
    Remote(Box<Nodes>, OnceLock<Vec<Member>>),
}

/// Many processes as one target: the ranks of an MPI job, or cores that have nothing to do with each other.
///
/// It holds no process. Each question opens the members a few at a time, in one [`Workspace`], and lets each go as soon
/// as it is read. Clones are cheap, and any thread may use one.
///
/// ```no_run
/// # use offsight_ranks::{Job, Place, Processes};
/// let mut processes = Processes::default();
/// processes.cores.push("cores".into());
/// let job = Job::open(&processes, &Default::default())?;
/// for group in &job.evaluate(&["steps"], &Place::default())?.answer.values[0] {
///     println!("{}: {:?}", group.members, group.value);
/// }
/// # Ok::<(), offsight_workspace::Error>(())
/// ```
#[derive(Clone)]
pub struct Job {
    pub(crate) reach: Arc<Reach>,
    pub(crate) only: Option<Name>,
    /// Once these have answered, no other node is waited for.
    pub(crate) enough: Option<Members>,
    pub(crate) canceller: JobCanceller,
}

impl Job {
    /// Lists the members on this machine. Other nodes are not asked until there is a question.
    pub fn open(processes: &Processes, options: &Options) -> Result<Job, Error> {
        let Processes { cores, pids, launcher, .. } = processes;
        let kinds = [!cores.is_empty(), !pids.is_empty(), launcher.is_some() || processes.is_remote()];
        if kinds.iter().filter(|is_given| **is_given).count() != 1 {
            return Err(Error::new("a job is opened in one way", "give cores, or processes, or a launcher"));
        }
        let workspace = Workspace::new(options)?;
        let reach = match processes.is_remote() {
            true => Reach::Remote(Nodes::new(processes, options)?.into(), OnceLock::new()),
            false => Reach::Local(
                Local::new(Roster::find(processes, options)?, workspace, processes.executable.clone()).into(),
            ),
        };
        Job::with(reach, options)
    }

    pub(crate) fn with(reach: Reach, options: &Options) -> Result<Job, Error> {
        let canceller = JobCanceller::new(debug_search(options)?.monitor.fork());
        Ok(Job { reach: Arc::new(reach), only: None, enough: None, canceller })
    }

    /// Whether the ranks are reached through a launcher, and so have no [`Job::stop`].
    pub fn is_remote(&self) -> bool {
        matches!(*self.reach, Reach::Remote(..))
    }

    /// Whether the members are running, and are no cores.
    pub fn is_live(&self) -> bool {
        match &*self.reach {
            Reach::Local(local) => local.roster.members.first().is_some_and(|member| member.core.is_none()),
            Reach::Remote(..) => true,
        }
    }

    /// Its views share it.
    pub fn canceller(&self) -> JobCanceller {
        self.canceller.clone()
    }

    /// The ranks in rising order, and then the others by name.
    pub fn members(&self) -> Result<&[Member], Error> {
        let (nodes, listed) = match &*self.reach {
            Reach::Local(local) => return Ok(&local.roster.members),
            Reach::Remote(nodes, listed) => (nodes, listed),
        };
        if let Some(members) = listed.get() {
            return Ok(members);
        }
        let whole = Job { only: None, enough: None, ..self.clone() };
        let mut members = nodes.ask(&Question::Members, &whole)?.answer.members;
        members.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(listed.get_or_init(|| members))
    }

    /// A core can also be named by its file if it is a rank.
    pub fn member(&self, name: &Name) -> Result<&Member, Error> {
        let members = self.members()?;
        if let Ok(index) = members.binary_search_by(|member| member.name.cmp(name)) {
            return Ok(&members[index]);
        }
        let file = if let Name::Other(file) = name { file.to_string() } else { name.to_string() };
        let mut namesakes = members.iter().filter(|member| member.core.as_ref().is_some_and(|it| it.ends_with(&file)));
        namesakes.next().filter(|_| namesakes.next().is_none()).ok_or_else(|| {
            let all: Members = members.iter().map(|member| member.name.clone()).collect();
            Error::new(format!("there is no {}", name.label()), format!("choose one of {}", all.label()))
        })
    }

    /// Opens one member. A live one is held until the stop is dropped, and until then each call gives the same stop.
    pub fn stop(&self, name: &Name) -> Result<Stop, Error> {
        let member = self.member(name)?;
        match &*self.reach {
            Reach::Local(local) => local.open(member),
            Reach::Remote(..) => {
                let (node, pid) = (member.node.as_deref().unwrap_or_default(), member.pid.unwrap_or_default());
                let cause =
                    format!("{} is on node {node}, and only values, scans and stacks come from there", name.label());
                Err(Error::new(cause, format!("run offsight on that node, with --pid {pid}")))
            }
        }
    }

    /// A view whose questions go to one member.
    pub fn only(&self, name: &Name) -> Job {
        Job { only: Some(name.clone()), enough: Some([name.clone()].into_iter().collect()), ..self.clone() }
    }

    /// Ranks that are missing, or that belong to several jobs. A remote job's are among each answer's problems.
    pub fn warnings(&self) -> Vec<Error> {
        let Reach::Local(local) = &*self.reach else { return Vec::new() };
        let (roster, missing) = (&local.roster, local.roster.missing());
        let remedy = match self.is_live() {
            true => "a rank may have ended; for those on other nodes, give --slurm JOB or --launch 'COMMAND'",
            false => "a rank that exits or gets SIGKILL or SIGTERM leaves no core, and a truncated core loses its rank",
        };
        let verb = if missing.len() == 1 { "is" } else { "are" };
        let cause = format!("{} of the job {verb} not here", missing.label());
        roster.warnings.iter().cloned().chain((!missing.is_empty()).then(|| Error::new(cause, remedy))).collect()
    }

    /// Whether a path leads to one of the cores or to a binary of the first, which no output may replace.
    pub fn is_input(&self, path: &Path) -> bool {
        let (Reach::Local(local), Ok(path)) = (&*self.reach, path.canonicalize()) else { return false };
        let mut cores = local.roster.members.iter().filter_map(|member| member.core.as_ref()?.canonicalize().ok());
        cores.any(|core| core == path)
            || local.roster.members.iter().find_map(|it| local.open(it).ok()).is_some_and(|stop| stop.is_input(&path))
    }

    /// The members on this machine that a question goes to.
    pub(crate) fn asked<'a>(&'a self, local: &'a Local) -> Result<&'a [Member], Error> {
        match &self.only {
            Some(name) => self.member(name).map(std::slice::from_ref),
            None => Ok(&local.roster.members),
        }
    }

    /// It fails if no member answers.
    pub(crate) fn ask(&self, question: &Question) -> Result<Gathered<Reply>, Error> {
        let Gathered { answer: mut reply, mut problems } = match &*self.reach {
            Reach::Remote(nodes, _) => nodes.ask(question, self)?,
            Reach::Local(local) => {
                Gathered { answer: question.put_to(local, self.asked(local)?, &self.canceller), problems: Vec::new() }
            }
        };
        self.canceller.proceed()?;
        problems.extend(reply.take_problems());
        match problems.iter().find(|problem| !problem.is_warning) {
            Some(problem) if reply.answered.is_empty() => Err(problem.named()),
            _ => Ok(Gathered { answer: reply, problems }),
        }
    }

    /// Opens one member on this machine for some work.
    pub(crate) fn with_stop<T: Send>(&self, name: &Name, work: impl Fn(&Stop) -> Result<T, Error> + Sync) -> Option<T> {
        let Reach::Local(local) = &*self.reach else { return None };
        let (member, mut found) = (std::slice::from_ref(self.member(name).ok()?), None);
        let take = |_: &Member, visited: crate::visit::Visited<T>| {
            found = visited.ok().map(|(found, _)| found);
            ControlFlow::Continue(())
        };
        local.visit(member, &self.canceller, |_, stop, _| work(stop), take);
        found
    }
}
