//! A second core of a program in one workspace, beside the first. Needs what `.ci/toolchains` installs.
//!
//! Each is opened and asked one expression. The disk cache is warm, so the first pays only for what a process keeps.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Instant;

use common::suite::Suite;
use common::{median, tools};
use offsight::{Options, Workspace};

const GOAL: f64 = 0.2;

fn main() {
    for (name, compiler) in [("std_containers", "gcc"), ("sycl_first", "dpcpp")] {
        let (suite, folder) = (Suite::read(name), tempfile::tempdir().unwrap());
        let (executable, case) = (suite.build(compiler, &[], folder.path()), &suite.cases[0]);
        let cores = ["first", "second"].map(|name| {
            let core = folder.path().join(name);
            std::fs::rename(tools::dump(&executable, &suite.source, &case.stop), &core).unwrap();
            core
        });
        let mut options = Options::default();
        options.cache_dir = Some(folder.path().join("cache"));
        options.cxx = (compiler == "dpcpp").then(|| tools::toolchain("dpcpp/bin/icpx"));
        let round = |_| {
            let workspace = Workspace::new(&options).unwrap();
            cores.each_ref().map(|core| {
                let start = Instant::now();
                workspace.open_core(core, None).unwrap().frame().evaluate(&case.expression).unwrap();
                start.elapsed().as_secs_f64() * 1e3
            })
        };
        let rounds: Vec<[f64; 2]> = (0..12).map(round).skip(1).collect();
        let [first, second] = [0, 1].map(|which| median(rounds.iter().map(|round| round[which])));
        println!("{name}: first {first:.2} ms, second {second:.2} ms, ratio {:.3} (goal {GOAL})", second / first);
    }
}
