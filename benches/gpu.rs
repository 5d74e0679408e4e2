//! Opening a large CUDA dump and printing one variable, beside cuda-gdb.
//!
//! `cargo bench --bench gpu -- DUMP [VARIABLE]`, or with the dump in `OFFSIGHT_GPU_DUMP`. The variable must be in scope
//! in frame 1 of the lane that faulted, as `culprit` is in `fixtures/cuda/swarm.cu`. Needs GNU time, and the CUDA tools
//! that `.ci/toolchains` installs. Without a dump it takes a small fixture, for which there is no goal.

#[path = "../tests/common/mod.rs"]
mod common;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use common::tools;

/// How many times as fast as cuda-gdb it must be.
const GOAL: f64 = 10.0;
const RUNS: usize = 5;

struct Measured {
    seconds: f64,
    mebibytes: f64,
    value: String,
}

/// The run with the median time. Both tools end by printing `… = VALUE`.
fn measure(command: &Command) -> Measured {
    let once = |_| {
        let peak = tempfile::NamedTempFile::new().unwrap();
        let mut timed = Command::new("/usr/bin/time");
        timed.args(["-f", "%M", "-o"]).arg(peak.path()).arg(command.get_program()).args(command.get_args());
        timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let start = Instant::now();
        let printed = tools::run(&mut timed);
        let seconds = start.elapsed().as_secs_f64();
        let value = printed.lines().filter_map(|line| line.split_once(" = ")).rfind(|(label, _)| !label.contains(' '));
        let kibibytes: f64 = std::fs::read_to_string(peak.path()).unwrap().trim().parse().unwrap();
        Measured { seconds, mebibytes: kibibytes / 1024.0, value: value.expect(&printed).1.to_string() }
    };
    let mut runs: Vec<Measured> = (0..RUNS).map(once).collect();
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    runs.swap_remove(RUNS / 2)
}

fn unpacked(dump: PathBuf, folder: &Path) -> PathBuf {
    if dump.extension().is_none_or(|extension| extension != "xz") {
        return dump;
    }
    let plain = folder.join("dump.nvcore");
    let mut packed = xz2::read::XzDecoder::new(File::open(dump).unwrap());
    std::io::copy(&mut packed, &mut File::create(&plain).unwrap()).unwrap();
    plain
}

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let given = arguments.next().or_else(|| std::env::var("OFFSIGHT_GPU_DUMP").ok());
    let variable = arguments.next().unwrap_or(if given.is_some() { "culprit" } else { "slot" }.into());
    let folder = tempfile::tempdir().unwrap();
    let dump = unpacked(
        given.as_ref().map_or_else(|| common::fixture("cuda/blur-debug.nvcore.xz"), PathBuf::from),
        folder.path(),
    );

    let ours = measure(common::offsight().args(["eval", "--frame", "1", &variable, "--core"]).arg(&dump));
    let mut gdb = Command::new(tools::toolchain("cuda/bin/cuda-gdb"));
    gdb.args(["-nx", "-q", "-batch", "-ex"]).arg(format!("target cudacore {}", dump.display()));
    let theirs = measure(gdb.args(["-ex", "frame 1", "-ex", &format!("print {variable}")]));
    assert_eq!(ours.value, theirs.value);
    for (name, run) in [("offsight", &ours), ("cuda-gdb", &theirs)] {
        println!("{name}: {variable} = {} in {:.0} ms and {:.0} MiB", run.value, run.seconds * 1e3, run.mebibytes);
    }
    let goal = if given.is_some() { format!(" (goal {GOAL}, in less memory)") } else { String::new() };
    println!(
        "{:.1} times as fast, in {:.2} of the memory{goal}",
        theirs.seconds / ours.seconds,
        ours.mebibytes / theirs.mebibytes
    );
}
