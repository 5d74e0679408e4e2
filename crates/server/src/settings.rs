//! What a client says to open.

use std::path::{Path, PathBuf};
use std::time::Duration;

use offsight_ranks::{Job, Processes};
use offsight_session::Session;
use offsight_workspace::{Error, FrontEnd, Options};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`core` must be a path and `pid` a number, or a list of such")]
enum Several<T> {
    One(T),
    List(Vec<T>),
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`slurm` must be a job's id")]
enum SlurmJob {
    Number(u32),
    Text(String),
}

fn all<T>(given: &Option<Several<T>>) -> &[T] {
    match given {
        Some(Several::One(only)) => std::slice::from_ref(only),
        Some(Several::List(list)) => list,
        None => &[],
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    core: Option<Several<PathBuf>>,
    pid: Option<Several<u32>>,
    job: Option<u32>,
    slurm: Option<SlurmJob>,
    launch: Option<String>,
    node_program: Option<PathBuf>,
    /// In seconds.
    node_timeout: Option<f64>,
    pub exe: Option<PathBuf>,
    sysroot: Option<PathBuf>,
    debug_dirs: Vec<PathBuf>,
    source_dirs: Vec<PathBuf>,
    trust_files: bool,
    models: Vec<PathBuf>,
    no_models: bool,
    no_calls: bool,
    pub no_compile: bool,
    cxx: Option<PathBuf>,
    cxxflags: Vec<String>,
}

impl Settings {
    pub fn names_a_program(&self) -> bool {
        self.core.is_some() || self.exe.is_some() || self.is_live()
    }

    pub fn is_live(&self) -> bool {
        self.pid.is_some() || self.job.is_some() || self.slurm.is_some() || self.launch.is_some()
    }

    pub fn processes(&self) -> Processes {
        let (own, mut processes) = (self.clone(), Processes::default());
        (processes.cores, processes.pids) = (all(&self.core).into(), all(&self.pid).into());
        (processes.launcher, processes.launch, processes.executable) = (own.job, own.launch, own.exe);
        processes.slurm = own.slurm.map(|job| match job {
            SlurmJob::Number(number) => number.to_string(),
            SlurmJob::Text(text) => text,
        });
        processes.node_program = own.node_program;
        processes.node_timeout = own.node_timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        processes
    }

    pub fn open_job(&self, options: &Options) -> Result<Job, Error> {
        Job::open(&self.processes(), &options.clone().with_settings_files()?)
    }

    /// The files whose change is a reason to open the program again.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        all(&self.core).iter().chain(&self.exe).chain(&self.models).map(PathBuf::as_path)
    }

    pub fn options(&self) -> Options {
        let (own, mut options) = (self.clone(), Options::default());
        (options.sysroot, options.debug_dirs, options.source_dirs) = (own.sysroot, own.debug_dirs, own.source_dirs);
        (options.no_models, options.no_calls, options.no_compile) = (own.no_models, own.no_calls, own.no_compile);
        (options.trust_files, options.model_files) = (own.trust_files, own.models);
        (options.cxx, options.cxxflags) = (own.cxx, own.cxxflags);
        options.front_end = FrontEnd::Server;
        options
    }

    pub fn open(&self, options: &Options) -> Result<Session, Error> {
        let options = &options.clone().with_settings_files()?;
        match (all(&self.core), all(&self.pid), self.exe.as_deref()) {
            ([core], [], executable) => Session::open_core(core, executable, options),
            ([], [pid], executable) => Session::attach(*pid, executable, options),
            ([], [], Some(executable)) => Session::open_executable(executable, options),
            _ => Err(Error::new("there must be one program to open", "give `core` or `pid`, or `exe` alone")),
        }
    }
}
