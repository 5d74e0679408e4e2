//! The offsight that a launcher starts on a node. It answers one question about that node's ranks, and ends.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use offsight_image::Monitor;
use offsight_workspace::{Error, FrontEnd, Options, Workspace};
use serde::{Deserialize, Serialize};

use super::{MARK, MAX_REPLY, VERSION, lines};
use crate::JobCanceller;
use crate::find::Roster;
use crate::find::live::{self, Filter};
use crate::fold::digest;
use crate::question::{Question, Reply};
use crate::visit::Local;

/// Linux takes no argument longer than 128 KiB.
const ARGUMENT: usize = 32 << 10;

/// The options that bear on an answer.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settings {
    folder: PathBuf,
    reads_project: bool,
    sysroot: Option<PathBuf>,
    debug_dirs: Vec<PathBuf>,
    source_dirs: Vec<PathBuf>,
    model_files: Vec<PathBuf>,
    cxx: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
    cxxflags: Vec<String>,
    /// `trust_files`, `no_models`, `no_calls`, `no_compile` and `brief`.
    switches: [bool; 5],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub question: Question,
    pub only: Option<u32>,
    pub filter: Filter,
    pub executable: Option<PathBuf>,
    pub settings: Settings,
    /// After this, nobody waits for the reply.
    pub timeout: Duration,
}

impl Settings {
    pub fn of(options: &Options) -> Settings {
        let Options { sysroot, debug_dirs, source_dirs, model_files, cxx, cache_dir, cxxflags, .. } = options.clone();
        let switches = [options.trust_files, options.no_models, options.no_calls, options.no_compile, options.brief];
        let (folder, reads_project) = (env::current_dir().unwrap_or_default(), options.front_end != FrontEnd::Library);
        Settings {
            folder,
            reads_project,
            sysroot,
            debug_dirs,
            source_dirs,
            model_files,
            cxx,
            cache_dir,
            cxxflags,
            switches,
        }
    }

    fn options(self) -> Result<Options, Error> {
        let mut all = Options::default();
        // A node need not have the folder, and then only relative paths fail.
        if env::set_current_dir(&self.folder).is_ok() && self.reads_project {
            all.add_project_file(&self.folder)?;
        }
        (all.sysroot, all.debug_dirs, all.source_dirs) = (self.sysroot, self.debug_dirs, self.source_dirs);
        (all.model_files, all.cxx, all.cache_dir, all.cxxflags) =
            (self.model_files, self.cxx, self.cache_dir, self.cxxflags);
        [all.trust_files, all.no_models, all.no_calls, all.no_compile, all.brief] = self.switches;
        all.front_end = FrontEnd::Command;
        Ok(all)
    }
}

impl Request {
    /// They are in hexadecimal, so that no shell on the way finds anything in the user's text to act on.
    pub fn arguments(&self) -> Result<Vec<String>, Error> {
        let json = serde_json::to_vec(self)
            .map_err(|error| Error::new(format!("the question cannot be sent: {error}"), "use paths that are UTF-8"))?;
        Ok([format!("{MARK}-{VERSION}")].into_iter().chain(json.chunks(ARGUMENT).map(hex::encode)).collect())
    }

    fn read(arguments: &[String]) -> Option<Request> {
        let (_, parts) = arguments.split_first().filter(|(first, _)| **first == format!("{MARK}-{VERSION}"))?;
        serde_json::from_slice(&hex::decode(parts.concat()).ok()?).ok()
    }

    fn answer(self) -> Result<Reply, Error> {
        // However the work gets stuck, the ranks go on.
        thread::spawn(move || {
            thread::sleep(self.timeout.saturating_add(Duration::from_secs(1)));
            std::process::exit(0)
        });
        let options = self.settings.options()?;
        let roster = Roster::of_processes(live::on_node(&self.filter)?);
        if roster.job.is_none() && !roster.members.is_empty() {
            let remedy = "choose one with --job PID-OF-ITS-LAUNCHER, --exe F or --slurm JOB.STEP";
            return Err(Error::new("it runs the ranks of several jobs", remedy));
        }
        let local = Local::new(roster, Workspace::new(&options)?, self.executable);
        let mut members = local.roster.members.clone();
        members.retain(|member| self.only.is_none() || member.name.rank() == self.only);
        Ok(self.question.put_to(&local, &members, &JobCanceller::new(Monitor::default())))
    }
}

/// Answers the request that the arguments hold. A node's trouble is part of its reply, and no failure: a launcher
/// may end all nodes when one fails.
pub fn serve(arguments: &[String], out: &mut dyn Write) -> io::Result<()> {
    let host = || fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_string();
    let node = env::var("SLURMD_NODENAME").unwrap_or_else(|_| host());
    let sender = hex::encode(&digest(&(&node, live::machine(), std::process::id(), SystemTime::now()))[..8]);
    lines::write_hello(out, &sender, VERSION, &node)?;
    let unreadable = || Error::new("it cannot read the question", "start the same build of offsight on all nodes");
    let mut json = serde_json::to_string(&Request::read(arguments).ok_or_else(unreadable).and_then(Request::answer))?;
    if json.len() > MAX_REPLY {
        let error =
            Error::new(format!("its answer has more than {} MiB", MAX_REPLY >> 20), "ask for less, or give --limit");
        json = serde_json::to_string(&Err::<(), _>(error))?;
    }
    lines::write_reply(out, &sender, &json)
}
