//! `where` over a core's vector, beside the same loop at `-O2` and in gdb's Python; and over GPU dumps, beside cuda-gdb.
//! Needs what `.ci/toolchains` installs. offsight's times are those of the whole process.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `OFFSIGHT_SCAN_ELEMENTS` | The vector's length, in place of 100 million |
//! | `OFFSIGHT_SWARM_SMALL`, `OFFSIGHT_SWARM_LARGE` | Dumps of a kernel `swarm` in which `mine < 0` at each global id that leaves 5000 when divided by 9973 |
//! | `OFFSIGHT_SWARM_LANES` | How many lanes cuda-gdb visits, in place of all in the small dump |
//! | `CUDA_GDB` | The debugger, in place of the toolchains' `cuda-gdb` |

#[path = "../tests/common/mod.rs"]
mod common;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use common::median;
use common::tools;
use serde_json::Value;

const RUNS: usize = 5;
const PYTHON_ELEMENTS: u64 = 100_000;
const BLOCK: u64 = 256;

const PROGRAM: &str = r#"
#include <chrono>
#include <cstdio>
#include <vector>
#include "stop.h"

int main() {
    std::vector<float> energy(ELEMENTS);
    for (size_t i = 0; i < energy.size(); ++i) energy[i] = i % 999983 == 5000 ? -1.0f : i % 64;
    STOP(filled);
    auto start = std::chrono::steady_clock::now();
    long matches = 0;
    for (size_t i = 0; i < energy.size(); ++i) matches += energy[i] < 0;
    asm volatile("" : "+r"(matches) : : "memory");
    std::printf("%ld %g\n", matches, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
"#;

/// It gets the vector's pointer ahead of the loop, which is the fastest that a script can do element by element.
const GDB_LOOP: &str = "python
import time
data = gdb.parse_and_eval('energy._M_impl._M_start')
start = time.perf_counter()
matches = [i for i in range(COUNT) if data[i] < 0]
print('SECONDS', time.perf_counter() - start)
end
";

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not valid")))
}

/// The median time of `where --json`, and its matches.
fn time_where(core: &Path, arguments: &[&str]) -> (f64, Vec<Value>) {
    let mut found = Vec::new();
    let run = |_| {
        let started = Instant::now();
        let output = common::offsight().args(["where", "--json", "--core"]).arg(core).args(arguments).output().unwrap();
        let seconds = started.elapsed().as_secs_f64();
        found = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
        seconds
    };
    (median((0..RUNS).map(run)), found)
}

fn elements() {
    let count: u64 = setting("OFFSIGHT_SCAN_ELEMENTS").unwrap_or(100_000_000);
    let (folder, optimised) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (source, length) = (folder.path().join("energy.cpp"), format!("-DELEMENTS={count}"));
    std::fs::write(&source, PROGRAM).unwrap();
    let executable = tools::build("gcc", &source, &[&length], folder.path());
    let core = tools::dump(&executable, &source, "filled");

    let (ours, found) = time_where(&core, &["--for", "i in 0..energy.size()", "energy[i] < 0"]);
    let found: Vec<u64> = found.iter().map(|line| line["index"][0].as_u64().unwrap()).collect();
    assert_eq!(found, (5000..count).step_by(999_983).collect::<Vec<_>>());

    let native = tools::build("gcc", &source, &[&length, "-O2"], optimised.path());
    let run = |_| {
        let printed = tools::run(&mut Command::new(&native));
        let (matches, seconds) = printed.trim().split_once(' ').unwrap();
        assert_eq!(matches.parse(), Ok(found.len()));
        seconds.parse().unwrap()
    };
    let native = median((0..RUNS).map(run));

    let (script, sampled) = (folder.path().join("loop.gdb"), count.min(PYTHON_ELEMENTS));
    std::fs::write(&script, GDB_LOOP.replace("COUNT", &sampled.to_string())).unwrap();
    let mut gdb = Command::new(tools::toolchain("gdb18/bin/gdb"));
    let printed = tools::run(gdb.args(["-nx", "-q", "-batch"]).args([&executable, &core]).arg("-x").arg(script));
    let python: f64 = printed.lines().find_map(|line| line.strip_prefix("SECONDS ")?.parse().ok()).unwrap();

    let (each, python) = (ours / count as f64 * 1e9, python / sampled as f64 * 1e9);
    println!("{count} elements: offsight {ours:.3} s, -O2 {native:.3} s; {:.2} times its time (goal 5)", ours / native);
    println!(
        "each element: offsight {each:.2} ns, gdb's Python {python:.0} ns; {:.0} times faster (goal 1000)",
        python / each
    );
}

/// The time to find the lanes, and how many lanes there are.
fn time_swarm(dump: &Path) -> (f64, u64) {
    let (seconds, found) = time_where(dump, &["mine < 0"]);
    let counted = common::offsight().args(["table", "--json", "--stats", "threadIdx.x", "--core"]).arg(dump).output();
    let lanes = serde_json::from_slice::<Value>(&counted.unwrap().stdout).unwrap()["places"].as_u64().unwrap();
    // The dump lacks the lanes that have exited.
    let lanes = lanes.next_multiple_of(BLOCK);
    let id = |line: &Value| line["block"][0].as_u64().unwrap() * BLOCK + line["thread"][0].as_u64().unwrap();
    assert_eq!(found.iter().map(id).collect::<Vec<_>>(), (5000..lanes).step_by(9973).collect::<Vec<_>>());
    println!("{lanes} lanes: offsight finds {} in {seconds:.3} s", found.len());
    (seconds, lanes)
}

/// cuda-gdb must focus on each lane in turn. On standard input, a lane that fails does not end its run.
fn time_cuda_gdb(dump: &Path, lanes: u64) -> f64 {
    let mut commands = format!("target cudacore {}\n", dump.display());
    for (block, thread) in (0..lanes).map(|id| (id / BLOCK, id % BLOCK)) {
        writeln!(commands, "cuda block {block} thread {thread}\nselect-frame function swarm\nprint mine < 0").unwrap();
    }
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, commands).unwrap();
    let mut debugger = Command::new(setting("CUDA_GDB").unwrap_or_else(|| tools::toolchain("cuda/bin/cuda-gdb")));
    let started = Instant::now();
    let output = debugger.args(["-nx", "-q"]).stdin(script.reopen().unwrap()).output().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    assert!(common::printed(&output).contains(&format!("${} = ", lanes - lanes / 100)), "cuda-gdb missed lanes");
    seconds
}

fn lanes() {
    let Some(small) = setting::<PathBuf>("OFFSIGHT_SWARM_SMALL") else {
        return println!("lanes: not measured, as OFFSIGHT_SWARM_SMALL names no dump");
    };
    let (ours, count) = time_swarm(&small);
    if let Some(large) = setting::<PathBuf>("OFFSIGHT_SWARM_LARGE") {
        println!("the large dump takes {:.2} times as long (goal 5)", time_swarm(&large).0 / ours);
    }
    let visited = setting("OFFSIGHT_SWARM_LANES").unwrap_or(count);
    let theirs = time_cuda_gdb(&small, visited);
    if visited == count {
        println!("cuda-gdb takes {theirs:.1} s; offsight is {:.0} times faster (goal 100)", theirs / ours);
    } else {
        println!("cuda-gdb takes {theirs:.1} s for only {visited} lanes");
    }
}

fn main() {
    elements();
    lanes();
}
