//! A conditional breakpoint on a modelled subscript: `obreak`, beside gdb's own condition on the same text.
//! Needs what `.ci/toolchains` installs. `OFFSIGHT_HITS` lowers the number of hits.
//!
//! The program has the operator, and gdb is measured both calling it and using libstdc++'s xmethod in its place.
//! A condition on a plain variable shows what the stop itself costs, which bounds any gain.
//!
//! Then the cost of the plug-in's first use on a SYCL program, whose runtime is hundreds of megabytes without build ids.

#[path = "../tests/common/mod.rs"]
mod common;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use common::suite::Suite;
use common::tools;

/// How many times faster `obreak` must be.
const GOAL: f64 = 3.0;
/// How many seconds the first `oprint` may add, and how many times as long as with `break` a run to an `obreak` may take.
const FIRST_USE_GOALS: (f64, f64) = (1.0, 1.25);
const RUNS: usize = 5;
const HITS: u32 = 100_000;
const CONDITION: &str = "values[i] < 0";

const PROGRAM: &str = "#include <cstdlib>
#include <vector>
#include \"stop.h\"
int main(int, char **arguments) {
    std::vector<int> values(std::atoi(arguments[1]), 1);
    values.back() = -1;
    long total = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        STOP(hit);
        total += values[i];
    }
}
";

/// The seconds from setting the breakpoint to its stop, at the last hit.
fn seconds(executable: &Path, hits: u32, set_up: &str, breakpoint: &str) -> f64 {
    let commands = [
        &format!("start {hits}"),
        set_up,
        "python import time; start = time.perf_counter()",
        breakpoint,
        "continue",
        "python print('TIMED', gdb.parse_and_eval('i'), time.perf_counter() - start)",
    ];
    let mut gdb = Command::new(tools::toolchain("gdb18/bin/gdb"));
    gdb.env("OFFSIGHT", env!("CARGO_BIN_EXE_offsight")).args(["-nx", "-q", "-batch"]).arg(executable);
    let printed = tools::run(gdb.args(commands.iter().flat_map(|command| ["-ex", command])));
    let timed = printed.lines().find_map(|line| line.strip_prefix(&format!("TIMED {} ", hits - 1))?.parse().ok());
    timed.unwrap_or_else(|| panic!("`{breakpoint}` did not stop at the last hit:\n{printed}"))
}

/// Whole runs of gdb, each with an empty cache.
fn first_use(folder: &Path, load: &str) {
    let suite = Suite::read("sycl_first");
    let (executable, line) = (suite.build("dpcpp", &[], folder), tools::location(&suite.source, "kernel"));
    let core = format!("core {}", tools::dump(&executable, &suite.source, "kernel").display());
    let seconds = |commands: &[&str], expected: &str| {
        common::median((0..RUNS).map(|_| {
            let (mut gdb, cache) =
                (tools::with_opencl(tools::toolchain("gdb18/bin/gdb")), tempfile::tempdir().unwrap());
            gdb.env("OFFSIGHT", env!("CARGO_BIN_EXE_offsight")).env("XDG_CACHE_HOME", cache.path());
            gdb.args(["-nx", "-q", "-batch"]).arg(&executable).args(commands.iter().flat_map(|it| ["-ex", it]));
            let (start, printed) = (Instant::now(), tools::run(&mut gdb));
            assert!(printed.contains(expected), "{printed}");
            start.elapsed().as_secs_f64()
        }))
    };
    let ((added, ratio), plain, own) = (FIRST_USE_GOALS, format!("break {line}"), format!("obreak {line}"));
    for (target, start) in [("core", &[core.as_str()][..]), ("live program", &[&plain, "run"])] {
        let print = seconds(&[start, &["print value"]].concat(), "$1 = ");
        let oprint = seconds(&[&[load], start, &["oprint (index + 5)[0]"]].concat(), "$1 = ");
        println!("first oprint on a SYCL {target}: {oprint:.2} s, and print {print:.2} s; the goal is {added} s more");
    }
    let (plain, own) = (seconds(&[&plain, "run"], "Breakpoint 1."), seconds(&[load, &own, "run"], "Breakpoint 1."));
    println!("to an obreak in a kernel: {own:.2} s, which is {:.2} times break's; the goal is {ratio}", own / plain);
}

fn main() {
    let hits = std::env::var("OFFSIGHT_HITS").map_or(HITS, |hits| hits.parse().expect("OFFSIGHT_HITS is a number"));
    let folder = tempfile::tempdir().unwrap();
    let (source, plugin) = (folder.path().join("hits.cpp"), folder.path().join("plugin.py"));
    std::fs::write(&source, PROGRAM).unwrap();
    std::fs::write(&plugin, tools::run(common::offsight().args(["plugin", "gdb"]))).unwrap();
    let (executable, line) = (tools::build("gcc", &source, &[], folder.path()), tools::location(&source, "hit"));
    let load = format!("source {}", plugin.display());

    let micros = |set_up: &str, command: &str, condition: &str| {
        seconds(&executable, hits, set_up, &format!("{command} {line} if {condition}")) / f64::from(hits) * 1e6
    };
    let (calling, shipped) = (micros("disable xmethod", "break", CONDITION), micros("echo", "break", CONDITION));
    println!("{hits} hits of `{CONDITION}`, in µs a hit; the goal for obreak is {GOAL} times faster");
    println!("gdb: {calling:.0} calling the operator, {shipped:.0} with libstdc++'s xmethod");
    for (label, own) in [
        ("obreak", micros(&load, "obreak", CONDITION)),
        // A register keeps the condition from being lowered.
        ("obreak, evaluating at each hit", micros(&load, "obreak", &format!("{CONDITION} && $rsp"))),
        ("gdb on a plain variable", micros("echo", "break", &format!("i == {}", hits - 1))),
    ] {
        println!("{label}: {own:.0}, which is {:.1} and {:.1} times faster", calling / own, shipped / own);
    }
    first_use(folder.path(), &load);
}
