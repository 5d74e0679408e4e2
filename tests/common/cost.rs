//! What a whole process costs, and caps on that.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use super::tools;

pub struct Cost {
    pub seconds: f64,
    /// The peak, with the pages of mapped files that were read.
    pub mebibytes: f64,
    pub printed: String,
}

/// `wrapper` with the command as its last arguments, in the command's folder and environment.
fn wrapped(mut wrapper: Command, command: &Command) -> Command {
    wrapper.arg(command.get_program()).args(command.get_args());
    wrapper.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapper.env(name, value),
            None => wrapper.env_remove(name),
        };
    }
    wrapper
}

/// The command after some lines of shell, such as `ulimit`.
pub fn after(lines: &str, command: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{lines}\nexec \"$@\""), "sh"]);
    wrapped(shell, command)
}

/// The command with 2 GiB of memory of its own, and a minute of processor time.
pub fn capped(command: &Command) -> Command {
    after("set -e; ulimit -d 2097152; ulimit -t 60", command)
}

/// Runs a command that must succeed, under GNU time, and gives the run with the median time.
pub fn median(runs: usize, command: &Command) -> Cost {
    let mut all: Vec<Cost> = (0..runs).map(|_| once(command)).collect();
    all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    all.swap_remove(runs / 2)
}

fn once(command: &Command) -> Cost {
    let (peak, mut time) = (tempfile::NamedTempFile::new().unwrap(), Command::new("/usr/bin/time"));
    time.args(["-f", "%M", "-o"]).arg(peak.path());
    let started = Instant::now();
    let printed = tools::run(&mut wrapped(time, command));
    let seconds = started.elapsed().as_secs_f64();
    let kibibytes: f64 = std::fs::read_to_string(peak.path()).unwrap().trim().parse().unwrap();
    Cost { seconds, mebibytes: kibibytes / 1024.0, printed }
}

/// A balanced sum, which is long without being deep.
pub fn sum_of(count: usize, term: &str) -> String {
    match count {
        1 => term.into(),
        _ => format!("({}+{})", sum_of(count / 2, term), sum_of(count - count / 2, term)),
    }
}
