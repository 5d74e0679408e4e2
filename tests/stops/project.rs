//! A folder of small sources, which a test builds and crashes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use offsight::{Options, Session};

use crate::common::{offsight, printed, tools};

pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| fs::write(project.path(name), text).unwrap());
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> &Project {
        tools::run(Command::new("sh").current_dir(&self.0).env("DEBUGINFOD_URLS", "").args(["-ec", script]));
        self
    }

    /// Leaves the kernel's core in `core`, or gdb's on a machine that sends cores elsewhere.
    pub fn crash(&self, command: &str) -> &Project {
        self.shell(&format!("rm -f core; (ulimit -c unlimited; {command}; true) >/dev/null 2>&1 || true"));
        if !self.path("core").exists() {
            let gdb = tools::toolchain("gdb18/bin/gdb");
            let pass = "handle SIGUSR1 nostop pass";
            self.shell(&format!(
                "'{}' -nx -batch -ex '{pass}' -ex run -ex 'gcore core' --args {command}",
                gdb.display()
            ));
        }
        self
    }

    #[track_caller]
    pub fn open(&self, core: &str) -> Session {
        let mut options = Options::default();
        options.cache_dir = Some(self.path("cache"));
        Session::open_core(&self.path(core), None, &options).unwrap()
    }

    /// What the command prints. The arguments are divided by spaces.
    pub fn offsight(&self, arguments: &str) -> String {
        printed(&offsight().current_dir(&self.0).args(arguments.split(' ')).output().unwrap())
    }
}
