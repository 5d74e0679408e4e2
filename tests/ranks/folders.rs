//! Folders of cores and dumps.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use offsight::{Job, Name, Options, Place, Processes};
use serde_json::json;

use crate::client::Client;
use crate::common::{self, fixture, printed, tools};
use crate::{assert_lines, offsight, rows};

const TOUR: &str = "fixtures/stops/tour";

#[test]
fn files_that_are_no_ranks_are_named_and_grouped() {
    let folder = tempfile::tempdir().unwrap();
    let dump = fixture("cuda/blur-debug.nvcore.xz");
    for (name, source) in [("a.nvcore.xz", &dump), ("b.nvcore.xz", &dump), ("tour", &fixture("stops/tour/tour"))] {
        fs::copy(source, folder.path().join(name)).unwrap();
    }
    fs::copy(fixture("stops/tour/main.core"), folder.path().join("main.core")).unwrap();
    fs::write(folder.path().join("core.7"), "").unwrap();
    fs::write(folder.path().join("notes.txt"), "no core").unwrap();
    let lines = [
        "3 processes in 2 groups by cause and stack",
        "a.nvcore.xz, b.nvcore.xz (2): illegal address in fetch at blur.cu:58 …",
        "main.core: no fault: stopped in main …",
        "not read: core.7: cannot open the core …",
    ];
    let text = offsight([folder.path()]);
    assert_lines(&text, &lines);
    assert!(!text.contains("notes.txt"), "{text}");
}

#[test]
fn the_library_folds_equal_values() {
    let (mut processes, mut options) = (Processes::default(), Options::default());
    (processes.cores, options.no_compile) = (vec![fixture("stops/tour"), fixture("stops/tour/main.core")], true);
    let (job, mut place) = (Job::open(&processes, &options).unwrap(), Place::default());
    place.frame = Some("main".into());
    let gathered = job.evaluate(&["$n = table[1]", "$n + 1"], &place).unwrap();
    let [group] = &gathered.answer.values[1][..] else { panic!("{gathered:?}") };
    assert_eq!(
        (group.members.label().as_str(), group.value.as_ref().unwrap().value.as_str()),
        ("bottom.core, lambda.core, main.core", "3")
    );
    assert_eq!(job.stop(&Name::Other("bottom.core".into())).unwrap().frame().evaluate("depth").unwrap().value, "0");
}

#[test]
fn the_prompt_goes_to_all_until_one_is_chosen() {
    let mut repl = common::offsight_alone();
    let mut repl = repl
        .args(["repl", "--core", TOUR])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    repl.stdin
        .take()
        .unwrap()
        .write_all(b"depth\nrank bottom.core\nup\ndepth\nrank all\nframe main\np table[0]\nlocals\n")
        .unwrap();
    let lines = [
        "  bottom.core: 0",
        "  lambda.core, main.core: ?",
        "bottom.core, thread 1, frame 0: descend …",
        "$1 = 1",
        "  bottom.core, lambda.core, main.core: 1",
        "error: `locals` is for one process",
    ];
    assert_lines(&printed(&repl.wait_with_output().unwrap()), &lines);
}

#[test]
fn a_request_names_its_rank_or_goes_to_all() {
    let mut client = Client::start(json!({ "core": TOUR, "noCompile": true }));
    assert_eq!(client.ask("offsight/ranks", json!({}))["total"], 3);
    let all = client.ask("offsight/evaluate", json!({ "expression": "table[1]", "frame": "main" }));
    assert_eq!(
        (&all["values"][0]["names"], &all["values"][0]["value"]),
        (&json!(["bottom.core", "lambda.core", "main.core"]), &json!("2"))
    );
    let found = client.ask("offsight/where", json!({ "expression": "depth == 0" }));
    assert_eq!((&found["matches"][0]["name"], found["refusals"].as_array().unwrap().len()), (&json!("bottom.core"), 2));
    let depth = json!({ "expression": "depth", "rank": "bottom.core", "frame": 2 });
    assert_eq!(client.ask("offsight/evaluate", depth)["value"], "2");
    assert_eq!(client.ask("offsight/select", json!({ "rank": "bottom.core", "frame": 1 }))["frame"]["number"], 1);
    assert_eq!(client.ask("offsight/evaluate", json!({ "expression": "depth" }))["value"], "1");
    assert_eq!(client.ask("offsight/threads", json!({ "rank": "all" }))["groups"].as_array().unwrap().len(), 3);
}

const PROGRAM: &str = "#include <cstdlib>
int many[2000];
int main() {
    int me = atoi(getenv(\"ME\"));
    double pair[2] = {me / 2.0, me == 2 ? __builtin_nan(\"\") : -me};
    for (int i = 0; i < 2000; i++) many[i] = 2000 * me + i;
    __builtin_trap();
}";

/// Has the kernel write a core for each of some words of shell, which come before and after the program.
fn dump(folder: &Path, runs: &[(&str, &str, &str)]) {
    let line = |(name, before, after): &(&str, &str, &str)| {
        format!("(set +e; {before} ../m {after}; true) 2>/dev/null; mv core {name}\n")
    };
    fs::create_dir(folder).unwrap();
    let script: String = runs.iter().map(line).collect();
    tools::run(Command::new("bash").args(["-ec", &format!("ulimit -c unlimited\n{script}")]).current_dir(folder));
}

#[test]
#[ignore = "needs g++, and a kernel that writes cores to the working folder"]
fn the_kernels_cores_say_their_ranks() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("m.cpp"), PROGRAM).unwrap();
    tools::run(Command::new("g++").args(["-g", "m.cpp", "-o", "m"]).current_dir(&home));
    let ask = |arguments: &[&str]| printed(&common::offsight().args(arguments).current_dir(&home).output().unwrap());
    let ranks =
        [0, 1, 2, 3].map(|rank| (format!("core.{}", 9 - rank), format!("ME={rank} PMI_RANK={rank} PMI_SIZE=4")));
    dump(&home.path().join("job"), &ranks.each_ref().map(|(name, variables)| (name.as_str(), variables.as_str(), "")));

    let cells = rows(&ask(&["table", "--core", "job", "--json", "me", "-me"]));
    let cells: Vec<_> =
        cells.iter().map(|cell| format!("{} {}", cell["rank"], cell["scalar"].as_str().unwrap())).collect();
    assert_eq!(cells, ["0 0", "0 0", "1 1", "1 -1", "2 2", "2 -2", "3 3", "3 -3"]);
    assert_lines(&ask(&["table", "--core", "job", "me / 2"]), &["0-1: 0", "2-3: 1"]);
    assert_lines(
        &ask(&["where", "--core", "job", "--limit", "3", "--for", "i in 0..2", "me > 0"]),
        &["rank 1: i = 0..=1", "rank 2: i = 0", "3 matches …"],
    );
    let statistics = ask(&["table", "--core", "job", "--stats", "--npy", "a.npy", "--png", "a.png", "pair"]);
    assert_lines(
        &statistics,
        &[
            "count       8",
            "minimum     -3   first at rank 3, [1]",
            "NaNs        1    first at rank 2, [1]",
            "wrote a.png",
        ],
    );
    let array = fs::read(home.path().join("a.npy")).unwrap();
    assert!(
        String::from_utf8_lossy(&array).contains("'shape': (4, 2)")
            && array.ends_with(&[1.5_f64, -3.0].map(f64::to_le_bytes).concat())
    );
    // These are too many to keep, so the histogram takes a second pass.
    let report = rows(&ask(&["table", "--core", "job", "--stats", "--json", "many"])).remove(0);
    assert_eq!(
        (&report["mean"], &report["histogram"][15]),
        (&json!(3999.5), &json!({ "from": "7500", "to": "7999", "count": 500 }))
    );
    assert_lines(
        &ask(&["table", "--core", "job", "--png", "job/core.9", "me"]),
        &["error: cannot write `job/core.9`: it is one of the files being read"],
    );

    let damaged = home.path().join("job/core.8");
    fs::write(&damaged, &fs::read(&damaged).unwrap()[..1000]).unwrap();
    let lines = [
        "0: 0",
        "2: 2",
        "3: 3",
        "core.8: ?",
        "warning: rank 1 of the job is not here",
        "warning: core.8: cannot open …",
    ];
    assert_lines(&ask(&["table", "--core", "job", "me"]), &lines);
    assert_lines(
        &ask(&["table", "--core", "job", "--npy", "b.npy", "me"]),
        &["error: cannot write `b.npy`: an array cannot mark a row …"],
    );

    let runs = [
        ("a", "ME=0 SLURM_PROCID=0 SLURM_JOB_ID=7 SLURM_STEP_ID=0", ""),
        ("b", "ME=1 SLURM_PROCID=1 SLURM_JOB_ID=8 SLURM_STEP_ID=0", ""),
        ("c", "ME=2", "PMI_RANK=2"),
    ];
    dump(&home.path().join("two"), &runs);
    assert_lines(
        &ask(&["table", "--core", "two", "me"]),
        &["a: 0", "b: 1", "c: 2", "warning: these are the ranks of 2 jobs, …"],
    );
    assert_lines(&ask(&["table", "--core", "two/c", "--core", "two/b", "me"]), &["1: 1", "c: 2"]);
}

const ALIKE: &str = r#"#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
extern "C" void __assert_fail(const char *, const char *, unsigned, const char *) noexcept;
int few[3000], many[100000];
struct { int count, cells[3000]; } nested;
void in_io() { __builtin_trap(); }
void in_solver() { __builtin_trap(); }
int main() {
    int me = atoi(getenv("ME"));
    for (int i = 0; i < 3000; i++) few[i] = many[i] = nested.cells[i] = i;
    if (me == 1) few[2500] = nested.cells[2500] = -1;
    if (const char *why = getenv("WHY")) __assert_fail(why, "m.cpp", 1, "main");
    if (const char *number = getenv("SIGNAL")) sigqueue(getpid(), atoi(number), {});
#pragma omp parallel num_threads(1)
    me == 1 ? in_io() : in_solver();
}"#;

/// Builds [`ALIKE`] in a new folder.
fn alike(flags: &[&str]) -> tempfile::TempDir {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("m.cpp"), ALIKE).unwrap();
    tools::run(Command::new("g++").args(flags).args(["m.cpp", "-o", "m"]).current_dir(&home));
    home
}

fn ask_in(folder: &Path, arguments: &[&str]) -> String {
    printed(&common::offsight().args(arguments).current_dir(folder).output().unwrap())
}

#[test]
#[ignore = "needs g++, and a kernel that writes cores to the working folder"]
fn what_only_looks_alike_is_not_folded() {
    let home = alike(&["-g"]);
    let ask = |arguments: &[&str]| ask_in(home.path(), arguments);
    let runs = [
        ("a", "ME=0 PMI_RANK=0 WHY=hot", ""),
        ("b", "ME=1 PMI_RANK=1 WHY=cold", ""),
        ("c", "ME=2 PMI_RANK=2 WHY=hot", ""),
    ];
    dump(&home.path().join("job"), &runs);
    let [even, odd] = ["0,2", "1"].map(|ranks| format!("  {ranks}: {{…}}  (differs in what is not shown)"));
    let lines = ["few =", &even, &odd, "nested =", &even, &odd, "many =", "  0-2: {…}  (alike as far as shown)"];
    assert_lines(&ask(&["eval", "--core", "job", "few", "nested", "many"]), &lines);

    let groups = rows(&ask(&["explain", "--core", "job", "--json"])).remove(0)["groups"].take();
    let has = |index: usize, word| groups[index]["summary"].as_str().unwrap().contains(word);
    assert!(groups[0]["count"] == 2 && has(0, "hot") && has(1, "cold"), "{groups}");

    dump(&home.path().join("two"), &[("a", "ME=0 PMI_RANK=0", "small.in"), ("b", "ME=1 PMI_RANK=1", "large.in")]);
    let lines = ["a: 0", "b: 1", "warning: these ranks have different arguments …"];
    assert_lines(&ask(&["table", "--core", "two", "--frame", "main", "me"]), &lines);
}

#[test]
#[ignore = "needs g++, and a kernel that writes cores to the working folder"]
fn a_crash_is_first_only_if_no_other_rank_has_ended_before() {
    let home = alike(&["-g"]);
    // SIGXCPU is no launcher's, and SIGQUIT may be.
    for (signal, older_by, is_first) in [(24, 100, false), (24, -100, true), (3, 100, true), (3, 5000, false)] {
        let folder = home.path().join(format!("{signal}_{older_by}"));
        let killed = format!("ME=0 PMI_RANK=0 PMI_SIZE=2 SIGNAL={signal} env --default-signal");
        dump(&folder, &[("killed", &killed, ""), ("crashed", "ME=1 PMI_RANK=1 PMI_SIZE=2", "")]);
        let now = SystemTime::now();
        for (name, millis) in [("killed", 10_000 - older_by), ("crashed", 10_000_i64)] {
            let date = now + Duration::from_millis(millis.unsigned_abs());
            fs::File::open(folder.join(name)).unwrap().set_modified(date).unwrap();
        }
        let later = ["rank 1 crashed: …", "rank 0 has an older core than rank 1, and may have ended first"];
        assert_lines(&offsight([&folder]), if is_first { &["rank 1 crashed first: …"] } else { &later });
    }
}

#[test]
#[ignore = "needs g++, and a kernel that writes cores to the working folder"]
fn a_parallel_region_without_debug_info_keeps_its_frames() {
    let home = alike(&["-fopenmp"]);
    dump(&home.path().join("job"), &[("a", "ME=0 PMI_RANK=0", ""), ("b", "ME=1 PMI_RANK=1", "")]);
    let groups = rows(&ask_in(home.path(), &["threads", "--core", "job", "--json"]));
    let innermost: Vec<_> = groups.iter().map(|group| group["frames"][0]["function"].as_str().unwrap()).collect();
    assert!(matches!(innermost[..], [a, b] if a.starts_with("in_solver") && b.starts_with("in_io")), "{groups:?}");
}

const LONG_LOCALS: &str = r#"#include <stdlib.h>
template <int N> void hold() {
    static int cells[N];
    cells[N - 1] = atoi(getenv("ME")) == 1;
    __builtin_trap();
}
int main() { getenv("LARGE") ? hold<100000>() : hold<3000>(); }"#;

#[test]
#[ignore = "needs g++, and a kernel that writes cores to the working folder"]
fn stacks_are_grouped_by_all_of_their_locals() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("m.cpp"), LONG_LOCALS).unwrap();
    tools::run(Command::new("g++").args(["-g", "m.cpp", "-o", "m"]).current_dir(&home));
    let runs = ["ME=0", "ME=1", "ME=2", "ME=3 LARGE=1", "ME=4 LARGE=1"];
    let runs: Vec<_> =
        (0..).zip(runs).map(|(rank, own)| (format!("core.{rank}"), format!("PMI_RANK={rank} {own}"))).collect();
    dump(&home.path().join("job"), &Vec::from_iter(runs.iter().map(|(name, own)| (&**name, &**own, ""))));
    let text = ask_in(home.path(), &["threads", "--core", "job", "--locals"]);
    assert_lines(&text, &["rank 1, …", "ranks 0,2, …", "ranks 3-4, …", "  their locals are alike as far as shown"]);
    assert_eq!(text.matches("alike").count(), 1, "{text}");
}
