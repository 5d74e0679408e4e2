//! The ranks among this machine's processes.

use std::fs;
use std::path::{Path, PathBuf};

use offsight_workspace::Error;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::identity::{Environment, Identity, JobId};

/// Programs that start a rank and wait for it. An interpreter that has loaded MPI is the rank itself.
const WRAPPERS: &str = "sh bash dash zsh ksh csh tcsh fish busybox time timeout perl python ruby strace ltrace perf xargs \
    flock stdbuf script singularity apptainer starter";
/// Parts of a launcher, which have the rank of the task that they were started as.
const DAEMONS: &str = "srun slurmstepd mpiexec mpirun orterun orted prterun prted hydra_pmi_proxy hydra_bstrap_proxy";
const PROXIES: &str = "hydra_pmi_proxy hydra_bstrap_proxy";
const MAX_DEPTH: usize = 256;

/// Which job's ranks a node looks for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Filter {
    /// Slurm's job, and its step if one was named.
    pub slurm: Option<(String, Option<String>)>,
    pub job: Option<JobId>,
    pub executable: Option<PathBuf>,
    /// The launcher's process, and the [`machine`] that it is on.
    pub launcher: Option<(u32, String)>,
}

#[derive(Clone)]
pub(crate) struct Found {
    pub pid: u32,
    pub started: Option<u64>,
    pub identity: Option<Identity>,
}

fn file(pid: u32, name: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

/// A field of `/proc/PID/stat`, by its number in proc(5).
fn statistic<T: std::str::FromStr>(pid: u32, number: usize) -> Option<T> {
    let text = file(pid, "stat");
    let after_name = &text[text.iter().rposition(|byte| *byte == b')')? + 1..];
    str::from_utf8(after_name).ok()?.split_whitespace().nth(number - 3)?.parse().ok()
}

/// It tells a process from a later one that has the same id.
pub(crate) fn start_time(pid: u32) -> Option<u64> {
    statistic(pid, 22)
}

/// Whether a signal such as SIGSTOP has stopped it.
pub(crate) fn is_suspended(pid: u32) -> bool {
    statistic(pid, 3) == Some('T')
}

/// The process that has started a rank, where its environment does not tell its job from another.
///
/// The jobs that Hydra starts in one allocation of Slurm's all have that one's id.
pub(crate) fn launcher_of(pid: u32, job: &JobId) -> Option<u32> {
    let parent = |pid: &u32| statistic::<u32>(*pid, 4);
    let nearest = std::iter::successors(parent(&pid), parent).take(MAX_DEPTH).find(|pid| is_one_of(*pid, DAEMONS))?;
    if !is_one_of(nearest, PROXIES) {
        return (!job.has_id()).then_some(nearest);
    }
    // One `mpiexec` has a proxy for each name that it knows this machine by.
    parent(&nearest).filter(|above| is_one_of(*above, DAEMONS)).or(Some(nearest))
}

/// Process ids mean the same to all who get the same text.
pub(crate) fn machine() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", boot.trim(), fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

/// Whether an offsight holds it, and so will soon let it go.
pub(crate) fn is_being_read(pid: u32) -> bool {
    let status = file(pid, "status");
    let tracer =
        String::from_utf8_lossy(&status).lines().find_map(|it| it.strip_prefix("TracerPid:")?.trim().parse().ok());
    tracer.and_then(executable).is_some_and(|tracer| Some(tracer) == executable(std::process::id()))
}

pub(crate) fn executable(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// Whether its program has one of these names, but for a version or a flavour.
fn is_one_of(pid: u32, names: &str) -> bool {
    let path = executable(pid).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit());
    names.split_whitespace().any(|known| known == stem)
}

fn has_loaded_mpi(pid: u32) -> bool {
    memchr::memmem::find(&file(pid, "maps"), b"/libmpi").is_some()
}

fn is_helper(pid: u32) -> bool {
    let line = file(pid, "cmdline");
    line.split(|byte| *byte == 0).any(|word| word.starts_with(crate::nodes::MARK.as_bytes()))
}

fn runs(pid: u32, program: &Path) -> bool {
    executable(pid).is_some_and(|own| program.canonicalize().is_ok_and(|program| own == program))
}

pub(crate) fn process(pid: u32) -> Found {
    Found { pid, started: start_time(pid), identity: Environment(&file(pid, "environ")).identity() }
}

/// Every process, with its parent.
struct Tree(FxHashMap<u32, u32>);

impl Tree {
    fn read() -> Tree {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Tree(pids.filter_map(|pid| Some((pid, statistic(pid, 4)?))).collect())
    }

    fn ancestors(&self, pid: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.0.get(&pid), |parent| self.0.get(parent)).copied().take(MAX_DEPTH)
    }

    /// Of the processes that have inherited one rank, the one that is the program.
    fn ranks_among(&self, candidates: Vec<Found>, program: Option<&Path>) -> Vec<Found> {
        let known: FxHashMap<u32, &Found> = candidates.iter().map(|found| (found.pid, found)).collect();
        let (mut families, mut launchers) = (FxHashMap::<u32, Vec<(usize, u32)>>::default(), FxHashSet::default());
        for Found { pid, identity, .. } in &candidates {
            let above = || self.ancestors(*pid).filter_map(|parent| known.get(&parent));
            launchers.extend(above().filter(|parent| parent.identity != *identity).map(|parent| parent.pid));
            let kin: Vec<u32> =
                above().filter(|parent| parent.identity == *identity).map(|parent| parent.pid).collect();
            families.entry(*kin.last().unwrap_or(pid)).or_default().push((kin.len(), *pid));
        }
        let choose = |family: &Vec<(usize, u32)>| {
            let merit = |(depth, pid): &&(usize, u32)| {
                let is_named = program.is_some_and(|program| runs(*pid, program));
                (!is_named, !has_loaded_mpi(*pid), is_one_of(*pid, WRAPPERS), *depth, known[pid].started, *pid)
            };
            let (_, pid) = family.iter().filter(|(_, pid)| !is_one_of(*pid, DAEMONS)).min_by_key(merit)?;
            Some(known[pid].clone())
        };
        let tasks = families.iter().filter(|(eldest, _)| !launchers.contains(eldest));
        let mut ranks: Vec<Found> = tasks.filter_map(|(_, family)| choose(family)).collect();
        ranks.sort_by_key(|found| (found.identity.as_ref().map(|identity| identity.rank), found.pid));
        // What a rank has left running in the background has lost its parent, and kept the rank.
        if ranks.iter().any(|found| has_loaded_mpi(found.pid)) {
            let with_mpi: FxHashSet<_> =
                ranks.iter().filter(|it| has_loaded_mpi(it.pid)).map(|it| it.identity.clone()).collect();
            ranks.retain(|found| !with_mpi.contains(&found.identity) || has_loaded_mpi(found.pid));
        }
        ranks
    }
}

/// The ranks that a launcher has started on this machine.
pub(crate) fn under(launcher: u32, program: Option<&Path>) -> Result<Vec<Found>, Error> {
    let tree = Tree::read();
    if !tree.0.contains_key(&launcher) {
        return Err(Error::new(
            format!("there is no running process {launcher}"),
            "give the id of `mpiexec`, from `ps`",
        ));
    }
    let inherited = process(launcher).identity;
    let below = tree.0.keys().filter(|pid| tree.ancestors(**pid).any(|parent| parent == launcher));
    let candidates = below.map(|pid| process(*pid)).filter(|it| it.identity.is_some() && it.identity != inherited);
    Ok(tree.ranks_among(candidates.filter(|found| !is_helper(found.pid)).collect(), program))
}

/// Why a launcher has no ranks here.
pub(crate) fn none_under(launcher: u32) -> Error {
    let cause = format!("process {launcher} has started no ranks on this machine");
    if is_one_of(launcher, "srun") {
        Error::new(cause, "Slurm starts the ranks of `srun` itself, so give --slurm JOB")
    } else if file(launcher, "environ").is_empty() {
        Error::new(format!("{cause} that can be read"), "run as the job's owner")
    } else if process(launcher).identity.is_some() {
        Error::new(format!("{cause}, and is itself a rank"), "give the id of `mpiexec`, or this one with --pid")
    } else {
        Error::new(cause, "give the id of `mpiexec`; for ranks on other nodes, add --launch 'COMMAND'")
    }
}

/// The ranks of one job on this node.
pub(crate) fn on_node(filter: &Filter) -> Result<Vec<Found>, Error> {
    if let Some((launcher, _)) = filter.launcher.as_ref().filter(|(_, own)| *own == machine()) {
        return under(*launcher, filter.executable.as_deref());
    }
    let (tree, node) = (Tree::read(), std::env::var("SLURMD_NODENAME").ok());
    let helpers: FxHashSet<u32> = tree.0.keys().copied().filter(|pid| is_helper(*pid)).collect();
    let is_ours = |pid: &u32| helpers.contains(pid) || tree.ancestors(*pid).any(|parent| helpers.contains(&parent));
    let user = |pid: u32| fs::metadata(format!("/proc/{pid}")).ok().map(|it| std::os::unix::fs::MetadataExt::uid(&it));
    let own = user(std::process::id());
    let candidate = |pid: &u32| {
        let text = file(*pid, "environ");
        let environment = Environment(&text);
        let is_wanted = match &filter.slurm {
            // Several of Slurm's nodes may be one machine.
            Some((job, step)) => {
                environment.get("SLURM_JOB_ID") == Some(job)
                    && step.as_deref().is_none_or(|step| environment.get("SLURM_STEP_ID") == Some(step))
                    && environment.get("SLURMD_NODENAME").zip(node.as_deref()).is_none_or(|(its, own)| its == own)
            }
            None => user(*pid) == own,
        };
        let identity = environment.identity().filter(|_| is_wanted && !is_ours(pid))?;
        Some(Found { pid: *pid, started: start_time(*pid), identity: Some(identity) })
    };
    let mut ranks = tree.ranks_among(tree.0.keys().filter_map(candidate).collect(), filter.executable.as_deref());
    if let Some(job) = &filter.job {
        ranks.retain(|found| found.identity.as_ref().is_some_and(|identity| identity.job == *job));
    } else if let Some(program) = &filter.executable {
        ranks.retain(|found| runs(found.pid, program));
    }
    // A shell in a step of its own, or a monitor, is no rank of the job that is meant.
    if ranks.iter().any(|found| has_loaded_mpi(found.pid)) {
        let job_of = |found: &Found| found.identity.as_ref().map(|identity| identity.job.clone());
        let jobs: FxHashSet<_> = ranks.iter().filter(|found| has_loaded_mpi(found.pid)).map(job_of).collect();
        ranks.retain(|found| jobs.contains(&job_of(found)));
    }
    Ok(ranks)
}
