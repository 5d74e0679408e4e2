//! The time for a compiled answer, beside the time to compile the source file. Needs what `.ci/toolchains` installs.
//!
//! Each answer is a new process, timed from its start to its end.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Instant;

use common::median;
use common::suite::Suite;
use common::tools;

/// The most that an expression may take as a share of the compilation: one that was compiled before, and a new one.
const GOALS: (f64, f64) = (0.1, 0.5);
const EXPRESSIONS: usize = 6;

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn measure(suite: &Suite, compiler: &str) {
    let (folder, stop) = (tempfile::tempdir().unwrap(), suite.stops()[0]);
    let compilation = seconds(|| suite.build(compiler, &["-c"], folder.path()));
    let core = tools::dump(&suite.build(compiler, &[], folder.path()), &suite.source, stop);
    let answer = |expression: &str| {
        let mut command = common::offsight();
        command.env("XDG_CACHE_HOME", folder.path()).args(["eval", "--json", "--core"]).arg(&core).arg(expression);
        let mut is_compiled = false;
        let time = seconds(|| is_compiled = tools::run(&mut command).contains(r#""via":"compiled""#));
        is_compiled.then_some(time)
    };
    let expressions = suite.cases.iter().map(|case| case.expression.as_str());
    let timed: Vec<(&str, f64)> =
        expressions.filter_map(|text| Some((text, answer(text)?))).take(EXPRESSIONS).collect();
    let (first, new) = (timed[0].1, median(timed[1..].iter().map(|(_, time)| *time)));
    let again = median(timed.iter().filter_map(|(text, _)| answer(text)));
    println!(
        "{} with {compiler}: the file {compilation:.2} s; the first expression {first:.2} s; \
         a new one {new:.2} s, {:.2} of the file (goal {}); again {again:.3} s, {:.3} of the file (goal {})",
        suite.name,
        new / compilation,
        GOALS.1,
        again / compilation,
        GOALS.0
    );
}

fn main() {
    for suite in ["lib_json", "lib_boost"].map(Suite::read) {
        suite.compilers.iter().for_each(|compiler| measure(&suite, compiler));
    }
}
