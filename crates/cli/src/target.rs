//! Opens what the command line names.

use offsight_ranks::{Members, Processes};
use offsight_session::Session;
use offsight_workspace::{Error, FrontEnd, Options};

use crate::arguments::{DebugFiles, Setting, Sources, TargetArguments};
use crate::{output, progress};

const MAX_WARNINGS: usize = 3;

impl DebugFiles {
    pub fn options(self) -> Options {
        let mut options = Options::default();
        (options.sysroot, options.debug_dirs) = (self.sysroot, self.debug_dir);
        progress::show_on_terminal(&mut options);
        options
    }
}

impl TargetArguments {
    pub fn is_given(&self) -> bool {
        !self.core.is_empty() || !self.pid.is_empty() || self.exe.is_some() || self.names_job()
    }

    pub fn processes(&self) -> Processes {
        let mut processes = Processes::default();
        (processes.cores, processes.pids, processes.launcher) = (self.core.clone(), self.pid.clone(), self.job);
        (processes.slurm, processes.launch, processes.executable) =
            (self.slurm.clone(), self.launch.clone(), self.exe.clone());
        (processes.node_program, processes.node_timeout) = (self.node_program.clone(), self.node_timeout);
        processes
    }

    /// The one that `--rank` names, or the only one.
    fn open_member(&self, sources: &Sources) -> Result<Session, Error> {
        let job = self.open_job(sources)?;
        let name = match (&self.rank, job.members()?) {
            (Some(name), _) => &job.member(name)?.name,
            (None, [only]) => &only.name,
            (None, all) => {
                let all: Members = all.iter().map(|member| member.name.clone()).collect();
                return Err(Error::new(
                    "this is for one process",
                    format!("choose one of {} with --rank", all.label()),
                ));
            }
        };
        Ok(job.stop(name)?.frame().into())
    }

    pub fn options(&self, sources: &Sources) -> Options {
        let mut options = Options::default();
        options.sysroot.clone_from(&self.sysroot);
        options.debug_dirs.clone_from(&self.debug_dir);
        options.source_dirs.clone_from(&self.source_dir);
        options.trust_files = self.trust_files;
        options.model_files.clone_from(&sources.models);
        options.no_models = sources.no_models;
        options.no_calls = sources.no_calls;
        options.no_compile = sources.no_compile;
        options.brief = sources.brief;
        options.cxx.clone_from(&sources.cxx);
        options.cxxflags.clone_from(&sources.cxxflags);
        options.front_end = FrontEnd::Command;
        progress::show_on_terminal(&mut options);
        options
    }

    pub fn open_quietly(&self, sources: &Sources) -> Result<Session, Error> {
        if self.names_job() {
            return self.open_member(sources);
        }
        output::notes().is_verbose = sources.verbose;
        let options = self.options(sources).with_settings_files()?;
        let mut session = match (self.core.first(), self.pid.first().copied(), self.exe.as_deref()) {
            (Some(core), _, executable) => Session::open_core(core, executable, &options),
            (None, Some(pid), executable) => Session::attach(pid, executable, &options),
            (None, None, Some(executable)) => Session::open_executable(executable, &options),
            (None, None, None) => Err(Error::new("no program was given", "give --core F, --pid N or --exe F")),
        }?;
        if let Some((file, line)) = &self.at {
            session.select_line(file, *line)?;
        }
        Ok(session)
    }

    pub fn open(&self, sources: &Sources) -> Result<Session, Error> {
        let session = self.open_quietly(sources)?;
        let warnings = session.warnings();
        warnings.iter().take(MAX_WARNINGS).for_each(output::warning);
        if warnings.len() > MAX_WARNINGS {
            output::warning(&Error::new(
                format!("{} more like these", warnings.len() - MAX_WARNINGS),
                "`offsight doctor` lists them all",
            ));
        }
        Ok(session)
    }
}

impl Setting {
    pub fn open(&self) -> Result<Session, Error> {
        let mut session = self.target.open(&self.sources)?;
        self.place.select(&mut session)?;
        Ok(session)
    }
}
