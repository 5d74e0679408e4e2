//! From what the user names to the members of a job.

mod cores;
mod hydra;
mod identity;
pub(crate) mod live;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use offsight_image::DebugSearch;
use offsight_workspace::{Error, Options, debug_search};
use rustc_hash::{FxHashMap, FxHashSet};

use self::cores::Glance;
use self::identity::Identity;
pub(crate) use self::identity::JobId;
use crate::visit::in_parallel;
use crate::{Member, Members, Name};

/// The processes to open as one target.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Processes {
    /// Cores or GPU dumps, and folders of them.
    pub cores: Vec<PathBuf>,
    /// Live processes.
    pub pids: Vec<u32>,
    /// The process id of a launcher such as `mpiexec`, whose ranks are meant.
    pub launcher: Option<u32>,
    /// A running job of Slurm's, as `JOB` or `JOB.STEP`.
    pub slurm: Option<String>,
    /// A command that starts one process on each node, in words as a shell would split them.
    pub launch: Option<String>,
    /// The program, where it is not found by itself.
    pub executable: Option<PathBuf>,
    /// The `offsight` to start on the nodes. The command starts itself, and a library the one on their `PATH`.
    pub node_program: Option<PathBuf>,
    /// How long the nodes may take to answer a question. Without it, they have 30 seconds.
    pub node_timeout: Option<Duration>,
}

impl Processes {
    /// Whether this is more than one core or one process.
    pub fn is_job(&self) -> bool {
        self.cores.len() + self.pids.len() > 1
            || self.cores.iter().any(|path| path.is_dir())
            || self.launcher.is_some()
            || self.is_remote()
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.slurm.is_some() || self.launch.is_some()
    }
}

/// The rank that a launcher gave to the process of this core, or else to this live one. It unpacks no core.
pub fn rank_of(core: Option<&Path>, pid: Option<u32>) -> Option<u32> {
    let identity = match core {
        Some(core) => cores::plain_identity(core),
        None => live::process(pid?).identity,
    };
    identity.map(|identity| identity.rank)
}

/// The members on this machine.
#[derive(Default)]
pub(crate) struct Roster {
    pub members: Vec<Member>,
    pub job: Option<JobId>,
    pub warnings: Vec<Error>,
    /// The oldest core of each program that has several.
    pub oldest: Vec<PathBuf>,
}

impl Roster {
    /// Names the members by rank if the ranks are those of one job. The others keep the names that they have.
    /// `doubt` is a reason to think that they are not, which their identities do not show.
    fn new(found: Vec<(Member, Option<Identity>)>, doubt: Option<String>) -> Roster {
        let identities = || found.iter().filter_map(|(_, identity)| identity.as_ref());
        let jobs: FxHashSet<&JobId> = identities().map(|identity| &identity.job).collect();
        let mut seen = FxHashSet::default();
        let twice = identities().find(|identity| !seen.insert(*identity)).map(|identity| identity.rank);
        let mut roster = Roster::default();
        let cause = match (jobs.len(), twice) {
            (2.., _) => Some(format!("these are the ranks of {} jobs", jobs.len())),
            (_, Some(rank)) => Some(format!("rank {rank} is there twice")),
            _ => doubt,
        };
        match cause {
            Some(cause) => {
                let cause = format!("{cause}, so none is named by its rank");
                roster.warnings.push(Error::new(cause, "give the cores or the processes of one job"));
            }
            None => roster.job = jobs.into_iter().next().cloned(),
        }
        let is_job = roster.job.is_some();
        let named = |(member, identity): (Member, Option<Identity>)| match identity.filter(|_| is_job) {
            Some(identity) => Member { name: Name::Rank(identity.rank), ..member },
            None => member,
        };
        roster.members = found.into_iter().map(named).collect();
        roster.members.sort_by(|a, b| a.name.cmp(&b.name));
        roster
    }

    pub fn of_processes(found: Vec<live::Found>) -> Roster {
        let member = |live::Found { pid, started, identity }| {
            let name = Name::Other(format!("pid {pid}").into());
            (Member { name, core: None, pid: Some(pid), node: None, started, dumped: None }, identity)
        };
        let launcher = |found: &live::Found| Some(live::launcher_of(found.pid, &found.identity.as_ref()?.job));
        let launchers: FxHashSet<_> = found.iter().filter_map(launcher).collect();
        let doubt = (launchers.len() > 1).then(|| "these ranks have different launchers".into());
        Roster::new(found.into_iter().map(member).collect(), doubt)
    }

    /// The job's ranks that are not among the members.
    pub fn missing(&self) -> Members {
        let present: Members = self.members.iter().filter_map(|member| member.name.rank()).collect();
        Members::below(self.job.as_ref().and_then(|job| job.size).unwrap_or(0)).without(&present)
    }

    pub fn find(processes: &Processes, options: &Options) -> Result<Roster, Error> {
        if let Some(launcher) = processes.launcher {
            let ranks = live::under(launcher, processes.executable.as_deref())?;
            return if ranks.is_empty() { Err(live::none_under(launcher)) } else { Ok(Roster::of_processes(ranks)) };
        } else if processes.cores.is_empty() {
            let mut seen = FxHashSet::default();
            let pids = processes.pids.iter().filter(|pid| seen.insert(**pid));
            return Ok(Roster::of_processes(pids.map(|pid| live::process(*pid)).collect()));
        }
        of_cores(&processes.cores, &debug_search(options)?)
    }
}

fn glance_at(files: Vec<PathBuf>, search: &DebugSearch) -> Vec<(PathBuf, Glance)> {
    let mut found = Vec::new();
    let take = |path: &PathBuf, glance: Option<Glance>| {
        found.extend(glance.map(|glance| (path.clone(), glance)));
        ControlFlow::Continue(())
    };
    in_parallel(&files, 64, |path| cores::glance(path, search), take);
    found
}

/// Where each process has a folder of its own, the cores are one level down.
fn in_folder(folder: &Path, search: &DebugSearch) -> Result<Vec<(PathBuf, Glance)>, Error> {
    let [files, folders] = cores::entries(folder)?;
    let mut found = glance_at(files, search);
    if found.is_empty() {
        let files = folders.iter().filter_map(|folder| cores::entries(folder).ok()).flat_map(|[files, _]| files);
        found = glance_at(files.collect(), search);
    }
    if found.is_empty() {
        let cause = format!("there is no core in the folder `{}`", folder.display());
        return Err(Error::new(cause, "give a core, or the folder that the cores are in"));
    }
    Ok(found)
}

/// Among the crashes of several programs, ranks are one job's only if there are several, and something ties them together.
fn are_ranks_of_one_job(found: &[(PathBuf, Glance)]) -> bool {
    let programs = |only_ranks: bool| {
        let glances = found.iter().map(|(_, glance)| glance).filter(|it| !only_ranks || it.identity.is_some());
        glances.map(|glance| &glance.program).filter(|name| !name.is_empty()).collect::<FxHashSet<_>>().len()
    };
    let ranks: Vec<&Identity> = found.iter().filter_map(|(_, glance)| glance.identity.as_ref()).collect();
    match ranks[..] {
        [_] => programs(false) <= 1,
        [first, ..] => programs(true) <= 1 || first.job.has_id() || first.job.size == Some(ranks.len() as u32),
        [] => false,
    }
}

/// Dates do not tell the cores of two runs apart, since copies have new ones.
fn have_different_arguments(found: &[(PathBuf, Glance)]) -> bool {
    let mut known = FxHashMap::default();
    let lacks_id = |glance: &&Glance| glance.identity.as_ref().is_some_and(|identity| !identity.job.has_id());
    found.iter().map(|(_, glance)| glance).filter(lacks_id).any(|glance| {
        glance.arguments.is_some_and(|arguments| *known.entry(&glance.program).or_insert(arguments) != arguments)
    })
}

/// Why ranks whose environments agree may still be of several jobs.
fn doubt(found: &[(PathBuf, Glance)]) -> Option<String> {
    let names = || found.iter().filter(|(_, glance)| glance.identity.is_some()).map(|(_, glance)| &glance.job_name);
    let count = names().flatten().collect::<FxHashSet<_>>().len();
    if count > 1 {
        return Some(format!("these are the ranks of {count} jobs"));
    }
    let is_open = names().any(Option::is_none) && have_different_arguments(found);
    is_open.then(|| "these ranks have different arguments and may be of several jobs".into())
}

fn of_cores(named: &[PathBuf], search: &DebugSearch) -> Result<Roster, Error> {
    let mut found = Vec::new();
    for path in named {
        match path.is_dir() {
            true => found.extend(in_folder(path, search)?),
            false => found.push((path.clone(), cores::glance(path, search).unwrap_or_default())),
        }
    }
    // A link such as `latest` leads to a core that is there already.
    let (mut seen, mut folders) = (FxHashSet::default(), FxHashMap::default());
    found.sort_by_cached_key(|(path, _)| path.is_symlink());
    found.retain(|(path, _)| {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let folder = folders.entry(folder.to_path_buf()).or_insert_with(|| folder.canonicalize().unwrap_or_default());
        let real = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
        seen.insert(real.unwrap_or_else(|| folder.join(path.file_name().unwrap_or_default())))
    });

    let mut programs: FxHashMap<&[u8], (usize, Option<SystemTime>, &Path)> = FxHashMap::default();
    for (path, Glance { program, date, .. }) in found.iter().filter(|(_, glance)| !glance.program.is_empty()) {
        let (count, oldest, first) = programs.entry(program).or_insert((0, *date, path));
        *count += 1;
        if date < oldest {
            (*oldest, *first) = (*date, path);
        }
    }
    let mut oldest: Vec<_> = programs.into_values().filter(|(count, ..)| *count > 1).map(|it| (it.1, it.2)).collect();
    oldest.sort();
    let oldest = oldest.into_iter().map(|(_, path)| path.into()).collect();

    if !are_ranks_of_one_job(&found) {
        found.iter_mut().for_each(|(_, glance)| glance.identity = None);
    }
    let doubt = doubt(&found);
    let first = found.first().map(|(path, _)| path.clone()).unwrap_or_default();
    let shared = first.ancestors().skip(1).find(|folder| found.iter().all(|(path, _)| path.starts_with(folder)));
    let member = |(path, glance): (PathBuf, Glance)| {
        let name = shared.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(&path).to_string_lossy();
        let (name, dumped) = (Name::Other(name.into()), glance.date);
        (Member { name, core: Some(path), pid: glance.pid, node: None, started: None, dumped }, glance.identity)
    };
    Ok(Roster { oldest, ..Roster::new(found.into_iter().map(member).collect(), doubt) })
}
