//! Running a prepared expression again, beside gdb's `parse_and_eval` on the same cores.
//! Needs what `.ci/toolchains` installs.
//!
//! Both tools are warm. The expressions are those of `cpp_language` that both answer.

#[path = "../tests/common/mod.rs"]
mod common;

use std::collections::HashMap;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use common::median;
use common::suite::Suite;
use common::tools;
use offsight::{Options, Session};

/// How many times faster the median expression must be.
const GOAL: f64 = 100.0;
const RUNS: u32 = 5000;

const GDB_TIMER: &str = "python
import time
def evaluate(text):
    gdb.parse_and_eval(text).fetch_lazy()
for number, line in enumerate(open(EXPRESSIONS)):
    try:
        evaluate(line)
        start = time.perf_counter()
        for _ in range(100):
            evaluate(line)
        print('NANOS', number, (time.perf_counter() - start) * 1e7)
    except gdb.error:
        pass
end
";

fn offsight_nanos(session: &mut Session, text: &str) -> Option<f64> {
    let expression = session.prepare(text).ok()?;
    session.run(&expression).ok()?;
    let start = Instant::now();
    for _ in 0..RUNS {
        let _ = black_box(session.run(black_box(&expression)));
    }
    Some(start.elapsed().as_secs_f64() * 1e9 / f64::from(RUNS))
}

fn gdb_nanos(executable: &Path, core: &Path, expressions: &[&str]) -> HashMap<usize, f64> {
    let (list, script) = (core.with_extension("txt"), core.with_extension("gdb"));
    std::fs::write(&list, expressions.join("\n")).unwrap();
    std::fs::write(&script, GDB_TIMER.replace("EXPRESSIONS", &format!("{list:?}"))).unwrap();
    let mut gdb = Command::new(tools::toolchain("gdb18/bin/gdb"));
    let printed = tools::run(gdb.args(["-nx", "-q", "-batch"]).args([executable, core]).arg("-x").arg(script));
    let times = printed.lines().filter_map(|line| line.strip_prefix("NANOS ")?.split_once(' '));
    times.map(|(number, nanos)| (number.parse().unwrap(), nanos.parse().unwrap())).collect()
}

fn main() {
    let (suite, folder) = (Suite::read("cpp_language"), tempfile::tempdir().unwrap());
    let executable = suite.build("gcc", &[], folder.path());
    let mut options = Options::default();
    options.no_compile = true;
    let mut pairs = Vec::new();
    for stop in suite.stops() {
        let cases = suite.cases.iter().filter(|case| case.stop == stop);
        let expressions: Vec<&str> = cases.map(|case| case.expression.as_str()).collect();
        let core = tools::dump(&executable, &suite.source, stop);
        let mut session = Session::open_core(&core, None, &options).unwrap();
        for (number, theirs) in gdb_nanos(&executable, &core, &expressions) {
            pairs.extend(offsight_nanos(&mut session, expressions[number]).map(|ours| (ours, theirs)));
        }
    }
    let (ours, theirs) = (median(pairs.iter().map(|pair| pair.0)), median(pairs.iter().map(|pair| pair.1)));
    let ratio = median(pairs.iter().map(|(ours, theirs)| theirs / ours));
    println!("{} expressions, medians: offsight {ours:.0} ns, gdb {theirs:.0} ns", pairs.len());
    println!("the median expression is {ratio:.0} times faster (goal {GOAL})");
}
