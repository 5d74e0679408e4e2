//! `explain`, on cores that the kernel writes and on live programs.

#[path = "../common/mod.rs"]
mod common;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod crashes;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod hangs;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod planted;
mod recorded;

use std::fs;
use std::path::{Path, PathBuf};

use common::tools;
use offsight::{Explanation, Options, Session};

/// A program that is built in a folder of its own.
struct Program {
    folder: tempfile::TempDir,
    executable: PathBuf,
}

impl Program {
    fn new(source: &str, compiler: &str, flags: &[&str]) -> Program {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("m.cpp"), source).unwrap();
        let executable = tools::build(compiler, &folder.path().join("m.cpp"), flags, folder.path());
        Program { folder, executable }
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.cache_dir = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("XDG_CACHE_HOME/offsight"));
        options.cxxflags = vec![String::new()];
        options
    }

    /// The core of a run with this argument.
    fn crash(&self, argument: &str) -> PathBuf {
        let line = format!("rm -f core; (ulimit -c unlimited; ulimit -s 512; ./m {argument}; true) >/dev/null 2>&1");
        tools::run(tools::with_opencl("sh").args(["-c", &line]).current_dir(self.folder.path()));
        let core = self.folder.path().join("core");
        assert!(core.exists(), "`{argument}` left no core");
        core
    }

    fn open(&self, core: &Path) -> Session {
        Session::open_core(core, Some(&self.executable), &self.options()).unwrap()
    }

    fn explain(&self, argument: &str) -> Explanation {
        self.open(&self.crash(argument)).explain().unwrap()
    }
}

fn culprit(explanation: &Explanation) -> &str {
    explanation.culprit.as_ref().map_or("", |culprit| &culprit.operand.expression)
}

fn values(explanation: &Explanation) -> Vec<String> {
    let all = explanation.statement.iter().flat_map(|statement| &statement.values);
    all.map(|operand| format!("{} = {}", operand.expression, operand.value)).collect()
}
