//! `offsight run`, on programs that real compilers have built.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../common/mod.rs"]
mod common;

mod behaviour;
mod cores;
mod kernels;
mod places;
mod stress;

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use common::tools;

/// A place with one copy, and one with more copies than there are debug registers.
const PLACES: [&str; 2] = ["once", "often"];

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/run").join(name)
}

/// Each set of flags gets a folder of its own.
fn build(compiler: &str, name: &str, flags: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("run").join([&[compiler], flags].concat().concat());
    std::fs::create_dir_all(&folder).unwrap();
    tools::build(compiler, &source(name), flags, &folder)
}

fn alone() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build("gcc", "alone.cpp", &[]))
}

/// A command line with no core of the kernel's and no rank, which starts in offsight's own environment.
fn command(words: &[&str]) -> Command {
    let (mut command, own) = (Command::new("sh"), common::offsight());
    command.args(["-c", "ulimit -c 0; exec \"$@\"", "sh"]).args(words).stdin(Stdio::null());
    command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("DEBUGINFOD_URLS");
    command
}

fn traced(options: &[&str], program: &Path, arguments: &[&str]) -> Command {
    command(
        &[&[env!("CARGO_BIN_EXE_offsight"), "run"], options, &["--", program.to_str().unwrap()], arguments].concat(),
    )
}

struct Ran {
    status: std::process::ExitStatus,
    /// The program's.
    printed: String,
    /// offsight's.
    said: String,
}

fn finish(command: &mut Command) -> Ran {
    let Output { status, stdout, stderr } = command.output().unwrap();
    Ran { status, printed: String::from_utf8(stdout).unwrap(), said: String::from_utf8(stderr).unwrap() }
}

fn run(options: &[&str], program: &Path, arguments: &[&str]) -> Ran {
    finish(&mut traced(options, program, arguments))
}

impl Ran {
    /// What `--print` gave for an expression, in order.
    fn values(&self, expression: &str) -> Vec<&str> {
        let start = format!(": {expression} = ");
        self.said.lines().filter_map(|line| Some(line.split_once(&start)?.1)).collect()
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) {
        assert!(parts.iter().all(|part| self.said.contains(part)), "{parts:?} are not all in:\n{}", self.said);
    }
}
