//! A job's cost as it grows. Needs what `.ci/toolchains` installs, and 1.5 GB in the temporary folder.
//!
//! 1. A condition over 512 of the kernel's cores with an empty cache, beside a loop of gdb over ten of them.
//! 2. The same over 500 and 5,000 cores: the median of five runs, and its peak memory from GNU time.
//! 3. A hung job of ten real ranks is asked through `--launch`, and each reply is recorded. That is repeated ten times on
//!    each of 10,000 simulated nodes, with the ranks renumbered, and a launcher plays those replies back.
//!
//! It only runs the command, which `OFFSIGHT_BIN` may name.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const PROGRAM: &str = "#include <cstdlib>
#include <vector>
int main() { int me = atoi(getenv(\"PMI_RANK\")); std::vector<double> halo(4, me % 100 == 77 ? -1 : me); __builtin_trap(); }";
const REAL: u64 = 10;
const ON_NODE: u64 = 100;
const NODES: u64 = 10_000;

fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn shell(folder: &Path, script: &str) {
    run(Command::new("bash").args(["-c", script]).current_dir(folder));
}

/// The seconds, the mebibytes at the peak, and the output.
fn offsight(folder: &Path, arguments: &[&str]) -> (f64, f64, String) {
    let program = std::env::var_os("OFFSIGHT_BIN").unwrap_or(env!("CARGO_BIN_EXE_offsight").into());
    let mut command = Command::new("/usr/bin/time");
    command.args(["-f", "%M", "-o", "peak"]).arg(program).args(arguments).current_dir(folder);
    let started = Instant::now();
    let output = run(command.env("XDG_CACHE_HOME", folder.join("cache")).env("DEBUGINFOD_URLS", ""));
    let seconds = started.elapsed().as_secs_f64();
    (seconds, fs::read_to_string(folder.join("peak")).unwrap().trim().parse::<f64>().unwrap() / 1024.0, output)
}

fn cores(folder: &Path) {
    fs::write(folder.join("m.cpp"), PROGRAM).unwrap();
    shell(folder, "g++ -g m.cpp -o m && mkdir 500 512 5000 && ulimit -c unlimited && for rank in {0..4999}; do
        PMI_RANK=$rank ./m; mv core 5000/core.$rank; done 2>/dev/null; ln 5000/core.{0..499} 500; ln 5000/core.{0..511} 512");
    let search = |count: &str| {
        let cost = offsight(folder, &["where", "--core", count, "--json", "halo[0] < 0"]);
        assert_eq!(cost.2.lines().count(), (count.parse::<usize>().unwrap() + 22) / 100);
        cost
    };
    let toolchains = std::env::var_os("OFFSIGHT_TOOLCHAINS").map(PathBuf::from);
    let gdb = toolchains
        .unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache/offsight-toolchains"))
        .join("gdb18/bin/gdb");
    let started = Instant::now();
    for rank in 0..10 {
        let arguments =
            ["-nx", "-q", "-batch", "m", &format!("512/core.{rank}"), "-ex", "print halo._M_impl._M_start[0] < 0"];
        assert!(
            run(Command::new(&gdb).args(arguments).env("DEBUGINFOD_URLS", "").current_dir(folder)).contains("= false")
        );
    }
    let (theirs, ours) = (started.elapsed().as_secs_f64() * 51.2, search("512").0);
    println!("512 cores: {ours:.3} s, and a loop of gdb {theirs:.0} s: {:.0} times faster (goal 100)", theirs / ours);
    let [few, many] = ["500", "5000"].map(|count| {
        let mut runs: Vec<_> = (0..5).map(|_| search(count)).collect();
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        println!("{count} cores: {:.3} s, {:.1} MiB", runs[2].0, runs[2].1);
        runs.swap_remove(2)
    });
    println!("time grows {:.1} times (goal under 11), and memory {:.2} (goal under 2)", many.0 / few.0, many.1 / few.1);
}

/// Each peer and each value of `me` moves with its rank.
fn moved(value: &Value, by: u64) -> Value {
    match value {
        Value::Object(fields) => {
            let field = |(name, own): (&String, &Value)| match (
                name.as_str(),
                own.as_str().and_then(|it| it.parse::<u64>().ok()),
            ) {
                ("Rank", _) => (name.clone(), json!(own.as_u64().unwrap() + by)),
                ("value" | "scalar", Some(rank @ ..REAL)) => (name.clone(), json!((rank + by).to_string())),
                _ => (name.clone(), moved(own, by)),
            };
            Value::Object(fields.iter().map(field).collect())
        }
        Value::Array(items) => items.iter().map(|item| moved(item, by)).collect(),
        other => other.clone(),
    }
}

/// A list of groups as a node has it whose ranks, from `first` on, repeat the recorded ones.
fn repeated(groups: &Value, first: u64) -> Value {
    let mut all: Vec<(Vec<[u64; 2]>, Value)> = Vec::new();
    for start in (first..first + ON_NODE).step_by(REAL as usize) {
        for group in groups.as_array().unwrap() {
            let value = moved(&group[1], start);
            let index = all.iter().position(|(_, known)| *known == value).unwrap_or(all.len());
            all.extend((index == all.len()).then_some((Vec::new(), value)));
            for run in group[0].as_array().unwrap() {
                let [low, high] = [0, 1].map(|end| run[end].as_u64().unwrap() + start);
                match all[index].0.last_mut() {
                    Some([_, last]) if *last + 1 == low => *last = high,
                    _ => all[index].0.push([low, high]),
                }
            }
        }
    }
    json!(all)
}

fn simulate(recorded: &str, out: &mut impl Write) {
    let words = |line: &'_ str| line.trim_end_matches('|').splitn(5, ' ').map(String::from).collect::<Vec<_>>();
    let lines: Vec<_> = recorded.lines().map(words).collect();
    let json: String = lines.iter().filter(|line| line[2] == "part").map(|line| line[4].as_str()).collect();
    let real = &serde_json::from_str::<Value>(&json).unwrap()["Ok"];
    for node in 0..NODES {
        let (first, mut reply) = (node * ON_NODE, real.clone());
        reply["job"]["size"] = json!(NODES * ON_NODE);
        reply["pids"] = (first..first + ON_NODE).map(|rank| json!([rank, 1000 + rank - first])).collect();
        reply["answered"] = json!([[first, first + ON_NODE - 1]]);
        for name in ["stacks", "places", "standings", "waits"] {
            reply[name] = repeated(&real[name], first);
        }
        if real["marks"] != json!([]) {
            reply["marks"] = (first..first + ON_NODE)
                .map(|rank| json!([[[rank, rank]], rank.wrapping_mul(0x9e37_79b9_7f4a_7c15)]))
                .collect();
        }
        reply["values"] = real["values"].as_array().unwrap().iter().map(|groups| repeated(groups, first)).collect();
        let pair = |both: &Value| json!([repeated(&both[0], first), repeated(&both[1], first)]);
        reply["scans"] = real["scans"].as_array().unwrap().iter().map(pair).collect();
        let text = json!({ "Ok": reply }).to_string();
        writeln!(out, "offsight-node {node} hello {} n{node}|", lines[0][3]).unwrap();
        for (number, part) in text.as_bytes().chunks(900).enumerate() {
            writeln!(out, "offsight-node {node} part {number} {}|", str::from_utf8(part).unwrap()).unwrap();
        }
        writeln!(out, "offsight-node {node} end {}|", text.len().div_ceil(900)).unwrap();
    }
}

fn nodes(folder: &Path) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ranks/job.cpp");
    run(Command::new("mpicxx.openmpi").args(["-g", source, "-o", "job"]).current_dir(folder));
    let mut launcher = Command::new("mpiexec.openmpi");
    launcher.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,vader",
        "-n",
        &REAL.to_string(),
        "./job",
        "ring",
    ]);
    let mut launcher =
        launcher.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let job = launcher.id().to_string();
    shell(folder, &format!("until [ $(ls | grep -c ^ready) = {REAL} ]; do sleep 0.1; done"));
    while !offsight(folder, &["explain", "--job", &job]).2.contains("ranks 0-1,3-9 wait in MPI_Barrier") {
        std::thread::sleep(Duration::from_millis(100));
    }
    let questions: [(&[&str], &str); 5] = [
        (&["threads"], "(100000 in all), thread 1"),
        (&["explain"], "deadlock: 1000000 ranks"),
        (&["eval", "steps"], "(100000 in all): 101"),
        (&["eval", "me"], "  999999: 999999"),
        (&["where", "halo[0] < 0"], "100000 matches in 1000000 threads"),
    ];
    let record = |(question, _): (&[&str], &str)| {
        offsight(folder, &[question, &["--job", &job, "--launch", "sh -c '\"$@\" | tee recorded' sh"]].concat());
        fs::read_to_string(folder.join("recorded")).unwrap()
    };
    let recorded = questions.map(record);
    shell(folder, &format!("kill {job}"));
    launcher.wait().unwrap();
    for ((question, expected), recorded) in questions.into_iter().zip(recorded) {
        let mut file = BufWriter::new(fs::File::create(folder.join("replies")).unwrap());
        simulate(&recorded, &mut file);
        let size = file.into_inner().unwrap().metadata().unwrap().len() >> 20;
        let (seconds, peak, output) = offsight(folder, &[question, &["--launch", "sh -c 'cat replies'"]].concat());
        assert!(output.contains(expected), "{}", &output[..output.floor_char_boundary(2000)]);
        println!(
            "{} on {NODES} nodes: {seconds:.2} s (goal under 10), {peak:.0} MiB, from {size} MiB of replies",
            question.join(" ")
        );
    }
}

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    for (name, part) in [("cores", cores as fn(&Path)), ("nodes", nodes)] {
        if wanted.as_deref().is_none_or(|wanted| wanted == name) {
            part(tempfile::tempdir().unwrap().path());
        }
    }
}
