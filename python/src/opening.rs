//! Options, and opening stops with them.

use std::path::PathBuf;

use offsight::{Error, FrontEnd, Options};
use pyo3::prelude::*;

use crate::job::{Job, Wanted};
use crate::owner::{Held, Owner};
use crate::stop::Stop;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    sysroot: Option<PathBuf>,
    debug_dirs: Vec<PathBuf>,
    source_dirs: Vec<PathBuf>,
    trust_files: bool,
    models: Vec<PathBuf>,
    no_models: bool,
    no_calls: bool,
    no_compile: bool,
    cxx: Option<PathBuf>,
    cxxflags: Vec<String>,
    cache_dir: Option<PathBuf>,
}

impl Settings {
    fn options(self) -> Result<Options, Error> {
        let mut options = Options::default();
        (options.sysroot, options.debug_dirs, options.source_dirs) = (self.sysroot, self.debug_dirs, self.source_dirs);
        (options.trust_files, options.model_files, options.cache_dir) = (self.trust_files, self.models, self.cache_dir);
        (options.no_models, options.no_calls, options.no_compile) = (self.no_models, self.no_calls, self.no_compile);
        (options.cxx, options.cxxflags, options.front_end) = (self.cxx, self.cxxflags, FrontEnd::Python);
        options.with_settings_files()
    }
}

#[pyclass(frozen, module = "offsight._native")]
pub struct Workspace(Held<(offsight::Workspace, Options)>);

impl Workspace {
    fn open(
        &self,
        py: Python<'_>,
        open: impl Fn(&offsight::Workspace) -> Result<offsight::Stop, Error> + Send + 'static,
    ) -> PyResult<Stop> {
        self.0.at_length(py, move |(workspace, _), _| Ok(Stop::owned(open(workspace)?)))
    }
}

#[pymethods]
impl Workspace {
    #[new]
    fn new(py: Python<'_>, settings: Settings) -> PyResult<Workspace> {
        let made = py.detach(|| settings.options().and_then(|it| Ok((offsight::Workspace::new(&it)?, it))));
        Ok(Workspace(Owner::new(Box::new(|_| {}), []).hold(made.map_err(crate::failure::Failure::from)?)))
    }

    fn open_core(&self, py: Python<'_>, core: PathBuf, executable: Option<PathBuf>) -> PyResult<Stop> {
        self.open(py, move |workspace| workspace.open_core(&core, executable.as_deref()))
    }

    fn attach(&self, py: Python<'_>, pid: u32, executable: Option<PathBuf>) -> PyResult<Stop> {
        self.open(py, move |workspace| workspace.attach(pid, executable.as_deref()))
    }

    fn open_job(&self, py: Python<'_>, wanted: Wanted) -> PyResult<Job> {
        self.0.at_length(py, move |(_, options), _| Job::open(wanted.clone(), options))
    }

    fn open_executable(&self, py: Python<'_>, executable: PathBuf) -> PyResult<Stop> {
        self.open(py, move |workspace| workspace.open_executable(&executable))
    }
}
