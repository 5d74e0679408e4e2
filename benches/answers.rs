//! The time for an answer, beside gdb's on the same cores. Needs what `.ci/toolchains` installs.
//!
//! Each tool starts afresh for each stop, and meets each expression once.

#[path = "../tests/common/mod.rs"]
mod common;

use std::path::Path;
use std::process::Command;

use common::median;
use common::suite::Suite;
use common::tools;

/// The median must be at most this share of gdb's.
const GOAL: f64 = 1.0;

const GDB_TIMER: &str = "python
import time
for line in open(EXPRESSIONS):
    start = time.perf_counter()
    try:
        value = gdb.parse_and_eval(line)
        float(value) if value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT else int(value)
        print('MICROS', (time.perf_counter() - start) * 1e6)
    except gdb.error:
        pass
end
";

fn offsight_times(core: &Path, expressions: &Path) -> Vec<f64> {
    let output = common::offsight()
        .args(["eval", "--json", "--core"])
        .arg(core)
        .arg("--file")
        .arg(expressions)
        .output()
        .unwrap();
    let answers = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    answers.filter_map(|answer| answer.unwrap()["micros"].as_f64()).collect()
}

fn gdb_times(executable: &Path, core: &Path, expressions: &Path) -> Vec<f64> {
    let script = expressions.with_extension("gdb");
    std::fs::write(&script, GDB_TIMER.replace("EXPRESSIONS", &format!("{expressions:?}"))).unwrap();
    let mut gdb = Command::new(tools::toolchain("gdb18/bin/gdb"));
    let printed = tools::run(gdb.args(["-nx", "-q", "-batch"]).args([executable, core]).arg("-x").arg(script));
    printed.lines().filter_map(|line| line.strip_prefix("MICROS ")?.parse().ok()).collect()
}

fn main() {
    let suite = Suite::read("cpp_language");
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for compiler in &suite.compilers {
        let folder = tempfile::tempdir().unwrap();
        let (executable, expressions) = (suite.build(compiler, &[], folder.path()), folder.path().join("expressions"));
        for stop in suite.stops() {
            let cases = suite.cases.iter().filter(|case| case.stop == stop);
            std::fs::write(&expressions, cases.map(|case| format!("{}\n", case.expression)).collect::<String>())
                .unwrap();
            let core = tools::dump(&executable, &suite.source, stop);
            ours.extend(offsight_times(&core, &expressions));
            theirs.extend(gdb_times(&executable, &core, &expressions));
        }
    }
    let (ours, theirs) = (median(ours), median(theirs));
    println!("median: offsight {ours:.0} µs, gdb {theirs:.0} µs; {:.2} of gdb's time (goal {GOAL})", ours / theirs);
}
