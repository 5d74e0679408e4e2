//! What a client says to open.

use std::path::{Path, PathBuf};

use offsight_session::Session;
use offsight_workspace::{Error, FrontEnd, Options};
use serde::Deserialize;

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
        match (&self.core, self.pid, self.exe.as_deref()) {
            (Some(core), None, executable) => Session::open_core(core, executable, options),
            (None, Some(pid), executable) => Session::attach(pid, executable, options),
            (None, None, Some(executable)) => Session::open_executable(executable, options),
            _ => Err(Error::new("there must be one program to open", "give `core` or `pid`, or `exe` alone")),
        }
    }
}
