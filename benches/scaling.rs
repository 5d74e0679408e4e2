//! Each job at a usual size and at ten times that, as whole processes under a cap on memory and processor time. The cost
//! may grow no faster than the job. Needs what `.ci/toolchains` installs, and 3 GB in the temporary folder.

#[path = "../tests/common/mod.rs"]
mod common;

use std::fs;
use std::path::PathBuf;

use common::cost::{self, Cost};
use common::tools;
use tempfile::TempDir;

const RUNS: usize = 3;

const PROGRAM: &str = r#"
#include <barrier>
#include <cstring>
#include <list>
#include <map>
#include <pthread.h>
#include <unistd.h>
#include <unordered_map>
#include <vector>
#include "stop.h"

std::barrier started(100 * SCALE + 1);

void *worker(void *argument) {
    long number = (long)argument;
    (void)started.arrive();
    for (;;) pause();
}

int main() {
    std::vector<int> numbers(10'000'000 * SCALE, 1);
    std::list<int> chain(100'000 * SCALE, 1);
    std::map<int, int> tree;
    std::unordered_map<int, int> buckets;
    for (int i = 0; i < 100'000 * SCALE; ++i) tree[i] = buckets[i] = i;
    char *ballast = (char *)std::memset(new char[100'000'000L * SCALE], 1, 100'000'000L * SCALE);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    for (long i = 0; i < 100 * SCALE; ++i) {
        pthread_t thread;
        pthread_create(&thread, &small, worker, (void *)i);
    }
    started.arrive_and_wait();
    STOP(grown);
}
"#;

struct Program {
    folder: TempDir,
    core: PathBuf,
    scale: usize,
}

impl Program {
    fn new(scale: usize) -> Program {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("grow.cpp");
        fs::write(&source, PROGRAM).unwrap();
        let executable = tools::build("gcc", &source, &[&format!("-DSCALE={scale}")], folder.path());
        fs::write(folder.path().join("sum"), cost::sum_of(1000 * scale, "numbers[7]")).unwrap();
        Program { core: tools::dump(&executable, &source, "grown"), folder, scale }
    }

    /// The median run, which must print `expected`. In that, `#` stands for the scale.
    fn cost(&self, arguments: &[&str], expected: &str) -> Cost {
        let mut command = common::offsight_alone();
        command.current_dir(&self.folder).args(arguments).arg("--core").arg(&self.core);
        let (median, expected) =
            (cost::median(RUNS, &cost::capped(&command)), expected.replace('#', &self.scale.to_string()));
        assert!(median.printed.contains(&expected), "{arguments:?}: {:.2000}", median.printed);
        median
    }
}

fn main() {
    let programs = [1, 10].map(Program::new);
    let sizes = programs.each_ref().map(|program| program.core.metadata().unwrap().len() / 1_000_000);
    println!("the cores have {} MB and {} MB", sizes[0], sizes[1]);
    let jobs: [(&str, &[&str], &str); 10] = [
        ("a local in the core", &["eval", "ballast[5] + 0"], "= 1"),
        ("an address in the core", &["whois", "&numbers[5]"], "numbers[5]"),
        ("a sum of 1,000 subscripts", &["eval", "--file", "sum"], "= #000"),
        ("statistics of 10 million elements", &["table", "--stats", "numbers"], "#0"),
        ("walking a list of 100,000", &["eval", "*std::next(chain.begin(), chain.size() - 1)"], "= 1"),
        ("a key in a map of 100,000", &["eval", "tree.at(777)"], "= 777"),
        (
            "each key of a hash map of 100,000",
            &["where", "--for", "i in 0..buckets.size()", "buckets.at(i) == 5"],
            "1 match",
        ),
        ("showing those containers", &["eval", "numbers", "chain", "tree", "buckets"], "more"),
        ("the stacks and locals of 100 threads", &["threads", "--locals"], "thread #01"),
        ("a condition in 100 threads", &["where", "--frame", "worker", "number == 42"], "1 match in #01 threads"),
    ];
    for (name, arguments, expected) in jobs {
        let [usual, tenfold] = programs.each_ref().map(|program| program.cost(arguments, expected));
        println!(
            "{name}: {:.3} s, {:.0} MiB; tenfold: {:.3} s, {:.0} MiB; {:.1} times the time (goal 10)",
            usual.seconds,
            usual.mebibytes,
            tenfold.seconds,
            tenfold.mebibytes,
            tenfold.seconds / usual.seconds
        );
    }
}
