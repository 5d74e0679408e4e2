//! `offsight explain` beside `gdb -batch -ex bt`, on the same cores. Needs g++, gdb and core dumps.
//!
//! `cargo bench --bench explain -- EXECUTABLE CORE` times that pair instead, such as a large program's.

#[path = "../tests/common/mod.rs"]
mod common;

use std::path::{Path, PathBuf};
use std::process::Command;

use common::{cost, median, tools};

fn compare(name: &str, executable: &Path, core: &Path, runs: usize) {
    let time = |cache: &Path, runs| {
        let mut offsight = common::offsight();
        offsight.env("XDG_CACHE_HOME", cache).args(["explain", "--core"]).arg(core).arg("--exe").arg(executable);
        cost::median(runs, &offsight).seconds
    };
    let caches: Vec<_> = (0..runs).map(|_| tempfile::tempdir().unwrap()).collect();
    let (cold, warm) = (median(caches.iter().map(|cache| time(cache.path(), 1))), time(caches[0].path(), runs));
    let mut gdb = Command::new("gdb");
    gdb.env("DEBUGINFOD_URLS", "").args(["-nx", "-batch", "-ex", "bt"]).arg(executable).arg(core);
    let gdb = cost::median(runs, &gdb).seconds;
    println!(
        "{name:<10} cold {cold:.3} s, warm {warm:.3} s, gdb {gdb:.3} s: ratios {:.2} and {:.2}",
        cold / gdb,
        warm / gdb
    );
}

fn main() {
    let given: Vec<PathBuf> =
        std::env::args().skip(1).filter(|word| !word.starts_with("--")).map(PathBuf::from).collect();
    if let [executable, core] = &given[..] {
        return compare("given", executable, core, 3);
    }
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/explain/crashes.cpp");
    let executable = tools::build("gcc", &source, &[], folder.path());
    for crash in ["null", "index", "assert", "beyond", "own", "twice", "recursion"] {
        let line = format!("rm -f core; (ulimit -c unlimited; ulimit -s 512; ./crashes {crash}; true) >/dev/null 2>&1");
        tools::run(Command::new("sh").args(["-c", &line]).current_dir(folder.path()));
        compare(crash, &executable, &folder.path().join("core"), 7);
    }
}
