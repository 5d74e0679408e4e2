//! `run`: its arguments.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod follow;

use std::ffi::OsString;
use std::path::PathBuf;

use offsight_report::Outcome;

use crate::arguments::Sources;

const EXAMPLES: &str = "\
Examples:
  offsight run -- ./app
  offsight run --at app.cpp:24 --if 'sycl::isnan(acc[id])' -o core -- ./app
  offsight run --at app.cpp:24 --if 'id[0] == 7' --print 'acc[id]' -- ./app
  mpiexec -n 4 offsight run -o core -- ./app

offsight's own text goes to standard error, and the exit status is the program's.";

/// Run a program, and explain its crash or stop it where a condition holds
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Stop at this line, function or kernel
    #[arg(long, value_name = "FILE:LINE|FUNCTION")]
    at: Option<String>,
    /// Stop only where this holds
    #[arg(long = "if", value_name = "CONDITION", requires = "at", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Print this there, and go on; repeatable
    #[arg(long, value_name = "EXPR", requires = "at", allow_hyphen_values = true)]
    print: Vec<String>,
    /// Write a core at the first stop, or at a crash; an MPI rank is added to the name
    #[arg(short, long, value_name = "CORE")]
    output: Option<PathBuf>,
    /// A folder with separate debug files; repeatable
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// A folder with source files that have moved; repeatable
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Vouch for sources that have no checksum, and a later date than the program, as copies do
    #[arg(long)]
    trust_files: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    sources: Sources,
}

impl Arguments {
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub fn run(self) -> Outcome {
        let Arguments { at, condition, print, output, debug_dir, source_dir, trust_files, command, sources } = self;
        crate::output::notes().is_verbose = sources.verbose;
        let files = crate::arguments::TargetArguments { debug_dir, source_dir, trust_files, ..Default::default() };
        let request = at.map(|place| offsight_run::Request { place, condition, printed: print });
        follow::follow(&command, request, output.as_deref(), &files.options(&sources).with_settings_files()?)
    }

    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    pub fn run(self) -> Outcome {
        Err(offsight_workspace::Error::new(
            "programs can be run only on x86-64 or AArch64 Linux",
            "open a core instead",
        )
        .into())
    }
}
