//! Ranks on other nodes, reached through the cluster's own launcher.
//!
//! Each question starts one offsight on each node, with the question on its command line. That one folds the answers of
//! its ranks, and prints them. So there is no daemon and no port, and nothing is left running.

mod helper;
mod launch;
mod lines;
mod merge;
mod slurm;

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use offsight_workspace::{Error, FrontEnd, Options};

pub use self::helper::serve;
use self::helper::{Request, Settings};
use self::launch::Ended;
use self::merge::{Merger, SAME_BUILD};
use self::slurm::Slurm;
use crate::find::live::{self, Filter};
use crate::job::Reach;
use crate::question::{Question, Reply};
use crate::{Gathered, Job, Members, Problem, Processes};

/// It starts each line of a reply, and the first argument of a request.
pub(crate) const MARK: &str = "offsight-node";
/// The number at its end rises whenever a request or a reply changes its form.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "-1");
const MAX_REPLY: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Into how many launches the nodes are split when one launch for all has failed.
const MAX_RETRIES: usize = 32;

enum Launcher {
    Slurm(Slurm),
    /// Its words.
    Command(Vec<String>),
    /// What a launcher has printed.
    Recorded(Vec<u8>),
}

pub(crate) struct Nodes {
    launcher: Launcher,
    program: OsString,
    filter: Filter,
    executable: Option<PathBuf>,
    settings: Settings,
    timeout: Duration,
}

/// A job whose launcher prints this, whatever it is asked. It is for fuzzing.
pub fn recorded(output: &[u8]) -> Result<Job, Error> {
    let (launcher, options) = (Launcher::Recorded(output.into()), Options::default());
    let (program, filter, executable) = Default::default();
    let nodes = Nodes { launcher, program, filter, executable, settings: Settings::of(&options), timeout: TIMEOUT };
    Job::with(Reach::Remote(nodes.into(), Default::default()), &options)
}

/// The request among a program's arguments, if a launcher has started it for one.
pub fn request_among(arguments: &[String]) -> Option<&[String]> {
    let (command, request) = arguments.split_first()?;
    (command == "node" && request.first()?.starts_with(MARK)).then_some(request)
}

fn words(command: &str) -> Result<Vec<String>, Error> {
    shlex::split(command).filter(|words| !words.is_empty()).ok_or_else(|| {
        Error::new(format!("`{command}` is not a command"), "write it as for a shell, as in --launch 'mpiexec -ppn 1'")
    })
}

impl Ended {
    /// A cause, with what the launcher has said.
    fn because(&self, cause: &str) -> String {
        if self.complaint.is_empty() {
            cause.into()
        } else {
            format!("{cause}, and the launcher says: {}", self.complaint)
        }
    }
}

impl Nodes {
    pub fn new(processes: &Processes, options: &Options) -> Result<Nodes, Error> {
        let executable = processes.executable.clone();
        let mut filter = Filter { executable: executable.clone(), ..Filter::default() };
        let slurm = processes.slurm.as_deref().map(Slurm::find).transpose()?;
        filter.slurm = slurm.as_ref().map(|slurm| (slurm.job.clone(), slurm.step.clone()));
        if let Some(launcher) = processes.launcher {
            let ranks = live::under(launcher, executable.as_deref())?;
            filter.job = ranks.into_iter().find_map(|found| found.identity).map(|identity| identity.job);
            filter.launcher = Some((launcher, live::machine()));
        }
        let launcher = match (&processes.launch, slurm) {
            (None, Some(slurm)) => Launcher::Slurm(slurm),
            (command, _) => Launcher::Command(words(command.as_deref().unwrap_or_default())?),
        };
        let is_command = matches!(options.front_end, FrontEnd::Command | FrontEnd::Server);
        let program = processes.node_program.clone().or_else(|| std::env::current_exe().ok().filter(|_| is_command));
        let (program, timeout) =
            (program.map_or("offsight".into(), Into::into), processes.node_timeout.unwrap_or(TIMEOUT));
        Ok(Nodes { launcher, program, filter, executable, settings: Settings::of(options), timeout })
    }

    fn launch(
        &self,
        mut commands: Vec<Command>,
        request: &[String],
        job: &Job,
        merger: &mut Merger<'_>,
    ) -> Result<Ended, Error> {
        commands.iter_mut().for_each(|command| _ = command.arg(&self.program).arg("node").args(request));
        let (task, mut settled) = (job.canceller.monitor.start("asking the nodes", None), 0);
        launch::run(commands, self.timeout, &job.canceller, |line| {
            merger.take(line);
            if std::mem::replace(&mut settled, merger.settled.len()) == settled {
                return ControlFlow::Continue(());
            }
            task.report(settled as u64);
            if job.enough.as_ref().is_some_and(|it| merger.has_all(it)) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
    }

    fn blame_unfinished(&self, nodes: &[String], ended: &Ended, merger: &mut Merger<'_>) {
        let error = match ended.has_timed_out {
            true => Error::new(
                format!("it has not answered in {:?}", self.timeout),
                "give it longer with --node-timeout SECONDS",
            ),
            false => Error::new(ended.because("it has given no answer"), format!("check the node; {SAME_BUILD}")),
        };
        nodes.iter().for_each(|node| merger.blame(node, error.clone()));
    }

    /// `srun` gives up on all nodes if one cannot be reached, and may lose the end of one's output if another's task is
    /// killed. Then the rest are asked apart.
    fn ask_slurm(&self, slurm: &Slurm, request: &[String], job: &Job, merger: &mut Merger<'_>) -> Result<Ended, Error> {
        let mut ended = self.launch(vec![slurm.srun(&slurm.nodes)], request, job, merger)?;
        let lacking = |merger: &Merger<'_>| {
            Vec::from_iter(slurm.nodes.iter().filter(|it| !merger.settled.contains(*it)).cloned())
        };
        let (begun, rest) = (merger.take_unfinished(), lacking(merger));
        let is_content = |merger: &Merger<'_>| job.enough.as_ref().is_some_and(|ranks| merger.has_all(ranks));
        let was_only_slow = ended.has_timed_out && (!merger.settled.is_empty() || slurm.nodes.len() == 1);
        let may_be_lost = rest.len() > begun.len() || rest.len() > 1 && !ended.has_timed_out;
        if may_be_lost && !was_only_slow && !is_content(merger) {
            let commands = rest.chunks(rest.len().div_ceil(MAX_RETRIES)).map(|nodes| slurm.srun(nodes)).collect();
            ended = self.launch(commands, request, job, merger)?;
        }
        if !is_content(merger) {
            self.blame_unfinished(&lacking(merger), &ended, merger);
        }
        Ok(ended)
    }

    /// It fails if no node has a rank to ask.
    pub fn ask(&self, question: &Question, job: &Job) -> Result<Gathered<Reply>, Error> {
        let only = job.only.as_ref().map(|name| {
            name.rank().ok_or_else(|| Error::new(format!("there is no {}", name.label()), "give a rank's number"))
        });
        let (filter, executable, settings) = (self.filter.clone(), self.executable.clone(), self.settings.clone());
        let (only, timeout) = (only.transpose()?, self.timeout);
        let request =
            Request { question: question.clone(), only, filter, executable, settings, timeout }.arguments()?;
        let mut merger = Merger::new(question);
        let ended = match &self.launcher {
            Launcher::Slurm(slurm) => self.ask_slurm(slurm, &request, job, &mut merger)?,
            Launcher::Command(words) => {
                let mut command = Command::new(&words[0]);
                command.args(&words[1..]);
                self.launch(vec![command], &request, job, &mut merger)?
            }
            Launcher::Recorded(output) => {
                output.split(|byte| *byte == b'\n').for_each(|line| merger.take(line));
                Ended { has_timed_out: false, complaint: String::new() }
            }
        };
        let (present, is_content) = (merger.ranks(), job.enough.as_ref().is_some_and(|ranks| merger.has_all(ranks)));
        let unfinished = merger.take_unfinished();
        self.blame_unfinished(if is_content { &[] } else { &unfinished }, &ended, &mut merger);
        let Merger { reply, mut problems, settled, .. } = merger;
        problems.sort_by(|a, b| a.node.cmp(&b.node));

        let late = if ended.has_timed_out { format!(" in {:?}", self.timeout) } else { String::new() };
        if present.is_empty() || only.is_some() && !is_content {
            return Err(match (problems.first(), only) {
                (Some(problem), _) => problem.named(),
                _ if settled.is_empty() => {
                    Error::new(ended.because(&format!("no node has answered{late}")), SAME_BUILD)
                }
                (_, Some(rank)) if !present.is_empty() => {
                    Error::new(format!("there is no rank {rank}"), format!("choose one of {}", present.label()))
                }
                _ => Error::new("the nodes run no rank of such a job", "ask as the job's owner, while it runs"),
            });
        }
        let missing = Members::below(reply.job.as_ref().and_then(|job| job.size).unwrap_or(0)).without(&present);
        if !missing.is_empty() && !is_content {
            let cause = format!("no node has answered for {}{late}", if missing.len() == 1 { "it" } else { "them" });
            let cause = if problems.is_empty() { ended.because(&cause) } else { cause };
            let error =
                Error::new(cause, "a rank may have ended; check that the launcher reaches all of the job's nodes");
            problems.push(Problem { members: missing, node: None, error, is_warning: false });
        }
        Ok(Gathered { answer: reply.sorted(), problems })
    }
}
