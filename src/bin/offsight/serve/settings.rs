//! What a client says to open, in the terms of the command line.

use std::path::{Path, PathBuf};

use offsight::{Error, FrontEnd, Options, Session};
use serde::Deserialize;

use crate::arguments::{Sources, Target};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub core: Option<PathBuf>,
    pub pid: Option<u32>,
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
        self.core.is_some() || self.pid.is_some() || self.exe.is_some()
    }

    /// The files whose change is a reason to open the program again.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.core.iter().chain(&self.exe).chain(&self.models).map(PathBuf::as_path)
    }

    fn target(&self) -> Target {
        let Settings { core, pid, exe, sysroot, debug_dirs: debug_dir, source_dirs: source_dir, .. } = self.clone();
        Target { core, pid, exe, sysroot, debug_dir, source_dir, trust_files: self.trust_files, ..Target::default() }
    }

    pub fn options(&self) -> Options {
        let Settings { models, no_models, no_calls, no_compile, cxx, cxxflags, .. } = self.clone();
        let mut options =
            self.target().options(&Sources { models, no_models, no_calls, no_compile, cxx, cxxflags, brief: false });
        options.front_end = FrontEnd::Server;
        options
    }

    pub fn open(&self, options: &Options) -> Result<Session, Error> {
        let options = &crate::target::with_settings_files(options.clone())?;
        match (&self.core, self.pid, self.exe.as_deref()) {
            (Some(core), None, executable) => Session::open_core(core, executable, options),
            (None, Some(pid), executable) => Session::attach(pid, executable, options),
            (None, None, Some(executable)) => Session::open_executable(executable, options),
            _ => Err(Error::new("there must be one program to open", "give `core` or `pid`, or `exe` alone")),
        }
    }
}
