//! A conditional breakpoint on a modelled subscript: `obreak`, beside gdb's own condition on the same text.
//! Needs what `.ci/toolchains` installs. `OFFSIGHT_HITS` lowers the number of hits.
//!
//! The program has the operator, so gdb calls it at each hit. libstdc++'s own xmethods, which gdb would use in its
//! place, are slower still and are turned off.

#[path = "../tests/common/mod.rs"]
mod common;

use std::path::Path;
use std::process::Command;

use common::tools;

/// How many times faster `obreak` must be.
const GOAL: f64 = 3.0;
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
        set_up,
        &format!("start {hits}"),
        "disable xmethod .* libstdc.*",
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

fn main() {
    let hits = std::env::var("OFFSIGHT_HITS").map_or(HITS, |hits| hits.parse().expect("OFFSIGHT_HITS is a number"));
    let folder = tempfile::tempdir().unwrap();
    let (source, plugin) = (folder.path().join("hits.cpp"), folder.path().join("plugin.py"));
    std::fs::write(&source, PROGRAM).unwrap();
    std::fs::write(&plugin, tools::run(common::offsight().args(["plugin", "gdb"]))).unwrap();
    let (executable, line) = (tools::build("gcc", &source, &[], folder.path()), tools::location(&source, "hit"));
    let load = format!("source {}", plugin.display());

    let own = seconds(&executable, hits, "echo", &format!("break {line} if {CONDITION}"));
    let lowered = seconds(&executable, hits, &load, &format!("obreak {line} if {CONDITION}"));
    // A register keeps the condition from being lowered.
    let evaluated = seconds(&executable, hits, &load, &format!("obreak {line} if {CONDITION} && $rsp"));
    let each = |seconds: f64| seconds / f64::from(hits) * 1e6;
    println!("{hits} hits of `{CONDITION}`: gdb's own condition takes {:.0} µs a hit", each(own));
    println!("obreak: {:.0} µs a hit, {:.1} times faster (goal {GOAL})", each(lowered), own / lowered);
    println!("obreak, evaluating at each hit: {:.0} µs a hit, {:.1} times faster", each(evaluated), own / evaluated);
}
