//! What the integration tests share: recorded stops, suites of cases, and real toolchains.
#![allow(dead_code)]

pub mod cost;
pub mod processes;
pub mod suite;
pub mod tools;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use offsight::{Diagnostic, Options, Session};

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(path)
}

/// The snapshot of a stop, named as in `sycl_first/kernel`.
pub fn recorded(stop: &str) -> PathBuf {
    fixture(&format!("stops/{stop}.core"))
}

pub fn open(stop: &str) -> Session {
    open_with(stop, |_| {})
}

pub fn open_with(stop: &str, configure: impl FnOnce(&mut Options)) -> Session {
    let mut options = Options::default();
    options.no_compile = true;
    options.cache_dir = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("XDG_CACHE_HOME/offsight"));
    configure(&mut options);
    Session::open_core(&recorded(stop), None, &options).unwrap()
}

#[track_caller]
pub fn value(session: &mut Session, expression: &str) -> String {
    session.evaluate(expression).unwrap_or_else(|refusal| panic!("{}", refusal.render(expression, false))).value
}

#[track_caller]
pub fn refusal(session: &mut Session, expression: &str) -> Diagnostic {
    match session.evaluate(expression) {
        Ok(answer) => panic!("`{expression}` is {}, and should have no value", answer.value),
        Err(refusal) => *refusal,
    }
}

/// The command, away from the user's own models and history.
pub fn offsight() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_offsight"));
    let private = Path::new(env!("CARGO_TARGET_TMPDIR"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).env_remove("DEBUGINFOD_URLS");
    command.envs(["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"].map(|name| (name, private.join(name))));
    command
}

/// The command on a machine that has no compiler.
pub fn offsight_alone() -> Command {
    let mut command = offsight();
    command.env("PATH", "");
    command
}

/// Standard output and standard error.
pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

pub fn median(numbers: impl IntoIterator<Item = f64>) -> f64 {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}
