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

use common::cost::{self, Cost};
use common::tools;

/// How many times as fast as cuda-gdb it must be.
const GOAL: f64 = 10.0;
const RUNS: usize = 5;

/// Both tools end by printing `… = VALUE`.
fn value(run: &Cost) -> &str {
    let values = run.printed.lines().filter_map(|line| line.split_once(" = "));
    values.rev().find(|(label, _)| !label.contains(' ')).expect(&run.printed).1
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

    let ours = cost::median(RUNS, common::offsight().args(["eval", "--frame", "1", &variable, "--core"]).arg(&dump));
    let mut gdb = Command::new(tools::toolchain("cuda/bin/cuda-gdb"));
    gdb.args(["-nx", "-q", "-batch", "-ex"]).arg(format!("target cudacore {}", dump.display()));
    let theirs = cost::median(RUNS, gdb.args(["-ex", "frame 1", "-ex", &format!("print {variable}")]));
    assert_eq!(value(&ours), value(&theirs));
    for (name, run) in [("offsight", &ours), ("cuda-gdb", &theirs)] {
        println!("{name}: {variable} = {} in {:.0} ms and {:.0} MiB", value(run), run.seconds * 1e3, run.mebibytes);
    }
    let goal = if given.is_some() { format!(" (goal {GOAL}, in less memory)") } else { String::new() };
    println!(
        "{:.1} times as fast, in {:.2} of the memory{goal}",
        theirs.seconds / ours.seconds,
        ours.mebibytes / theirs.mebibytes
    );
}
