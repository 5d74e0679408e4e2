//! A warm call on a core, beside gdb's call on the live process. Needs what `.ci/toolchains` installs.
//!
//! Each tool first meets each expression once, untimed. Both then start from its text.

#[path = "../tests/common/mod.rs"]
mod common;

use std::path::Path;

use common::suite::Suite;
use common::tools;

/// The time must be under this share of gdb's.
const GOAL: f64 = 1.0;
const ROUNDS: usize = 200;
/// A scalar, a class in registers, a virtual call, a write, and an allocation.
const CALLS: [&str; 5] = ["near(1.0)", "doubled(shared).whole", "root->id()", "tally.add(0)", "overAligned()"];

const GDB_TIMER: &str = "python
import time
for call in CALLS * ROUNDS:
    start = time.perf_counter()
    int(gdb.parse_and_eval(call))
    print('MICROS', (time.perf_counter() - start) * 1e6)
end
";

fn offsight_times(core: &Path) -> Vec<f64> {
    let mut command = common::offsight();
    let printed =
        tools::run(command.args(["eval", "--json", "--no-compile", "--core"]).arg(core).args(CALLS.repeat(ROUNDS)));
    let answers = serde_json::Deserializer::from_str(&printed).into_iter::<serde_json::Value>().map(Result::unwrap);
    answers.inspect(|answer| assert_eq!(answer["via"], "call")).filter_map(|answer| answer["micros"].as_f64()).collect()
}

fn gdb_times(executable: &Path, source: &Path) -> Vec<f64> {
    let script = executable.with_extension("gdb");
    std::fs::write(&script, GDB_TIMER.replace("CALLS", &format!("{CALLS:?}")).replace("ROUNDS", &ROUNDS.to_string()))
        .unwrap();
    let printed = tools::gdb_at(executable, source, "main", &[&format!("source {}", script.display())]);
    printed.lines().filter_map(|line| line.strip_prefix("MICROS ")?.parse().ok()).collect()
}

/// The median of one call's times after the first.
fn warm(times: &[f64], call: usize) -> f64 {
    assert_eq!(times.len(), CALLS.len() * ROUNDS);
    let mut own: Vec<f64> = times.iter().copied().skip(call + CALLS.len()).step_by(CALLS.len()).collect();
    own.sort_by(f64::total_cmp);
    own[own.len() / 2]
}

fn main() {
    let (suite, folder) = (Suite::read("cpp_abi"), tempfile::tempdir().unwrap());
    let executable = suite.build("gcc", &[], folder.path());
    let ours = offsight_times(&tools::dump(&executable, &suite.source, "main"));
    let theirs = gdb_times(&executable, &suite.source);
    println!("the first call: offsight {:.0} µs, gdb {:.0} µs", ours[0], theirs[0]);
    for (index, call) in CALLS.iter().enumerate() {
        let (ours, theirs) = (warm(&ours, index), warm(&theirs, index));
        println!(
            "{call}: offsight {ours:.0} µs, gdb {theirs:.0} µs; {:.2} of gdb's time (goal under {GOAL})",
            ours / theirs
        );
    }
}
