//! A warm request with its round trip, beside the same one through gdb's MI, and the server's memory over many stops.
//! Needs what `.ci/toolchains` installs.

#[path = "../tests/server/client.rs"]
mod client;
#[path = "../tests/common/mod.rs"]
mod common;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use client::{Client, framed, uri};
use common::median;
use common::suite::Suite;
use common::{fixture, recorded, tools};
use serde_json::json;

/// How many times faster the median request must be.
const SPEED_GOAL: f64 = 1.5;
/// The most that memory may grow in the second half of the requests, as a share of its peak in the first half.
const GROWTH_GOAL: f64 = 0.05;
/// `cargo test` only sees that the benchmark works.
const ROUNDS: usize = if cfg!(debug_assertions) { 3 } else { 200 };
const REQUESTS: usize = if cfg!(debug_assertions) { 2000 } else { 100_000 };
const STOPS: [&str; 4] = ["tour/main", "tour/bottom", "cpp_language/objects", "std_containers/main"];

struct Gdb {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Gdb {
    fn start(executable: &Path, core: &Path) -> Gdb {
        let mut command = Command::new(tools::toolchain("gdb18/bin/gdb"));
        command.args(["-nx", "-q", "--interpreter=mi"]).args([executable, core]).env("DEBUGINFOD_URLS", "");
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Gdb { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Whether the command was answered.
    fn ask(&mut self, command: &str) -> bool {
        self.process.stdin.as_mut().unwrap().write_all(command.as_bytes()).unwrap();
        let mut lines = (&mut self.output).split(b'\n').map(Result::unwrap);
        lines.find(|line| line.starts_with(b"^")).unwrap().starts_with(b"^done")
    }
}

impl Drop for Gdb {
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

fn micros<T>(mut round_trip: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let start = Instant::now();
        round_trip();
        start.elapsed().as_secs_f64() * 1e6
    };
    median((0..ROUNDS).map(time))
}

/// The expressions are those of `cpp_language` that both answer. Neither client parses the answer.
fn round_trips() {
    let (suite, folder) = (Suite::read("cpp_language"), tempfile::tempdir().unwrap());
    let executable = suite.build("gcc", &[], folder.path());
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for stop in suite.stops() {
        let core = tools::dump(&executable, &suite.source, stop);
        let (mut server, mut gdb) = (Client::start(json!({ "core": core })), Gdb::start(&executable, &core));
        for case in suite.cases.iter().filter(|case| case.stop == stop) {
            let params = json!({ "expression": case.expression });
            let request = json!({ "jsonrpc": "2.0", "id": 0, "method": "offsight/evaluate", "params": params });
            let request = framed(request.to_string());
            let command = format!("-data-evaluate-expression {}\n", params["expression"]);
            if server.ask("offsight/evaluate", params)["ok"] == true && gdb.ask(&command) {
                theirs.push(micros(|| gdb.ask(&command)));
                ours.push(micros(|| {
                    server.write(&request);
                    server.read_body()
                }));
            }
        }
    }
    let (count, ours, theirs) = (ours.len(), median(ours), median(theirs));
    println!(
        "median of {count} expressions: offsight {ours:.1} µs, gdb {theirs:.1} µs; {:.2} times faster (goal {SPEED_GOAL})",
        theirs / ours
    );
}

fn resident_mebibytes(client: &Client) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.server.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// One target stays open and meets ever new expressions. Beside it, another stop is opened every 100 requests.
fn memory() {
    let mut client = Client::start(json!({ "core": recorded("tour/bottom") }));
    let source = json!({ "uri": uri(&fixture("suites/tour.cpp")) });
    let mut samples = Vec::new();
    for number in 0..REQUESTS {
        let (method, params) = match number % 100 {
            0 => {
                let core = recorded(STOPS[number / 100 % STOPS.len()]);
                ("offsight/open", json!({ "core": core, "sourceDirs": [fixture("suites")] }))
            }
            1 => ("textDocument/hover", json!({ "textDocument": source, "position": { "line": 58, "character": 9 } })),
            2 => ("offsight/frames", json!({})),
            3 => ("offsight/locals", json!({})),
            4 => ("offsight/children", json!({ "expression": "table" })),
            99 => {
                samples.push(resident_mebibytes(&client));
                ("offsight/close", json!({}))
            }
            _ => {
                let expression = format!("depth + twice * {number}");
                ("offsight/evaluate", json!({ "target": 1, "frame": number % 3, "expression": expression }))
            }
        };
        client.ask(method, params);
    }
    let peaks: Vec<f64> =
        samples.chunks(samples.len() / 10).map(|tenth| tenth.iter().copied().fold(0.0, f64::max)).collect();
    let peak = |tenths: &[f64]| tenths.iter().copied().fold(0.0, f64::max);
    println!("{REQUESTS} requests over {} stops; the peak of each tenth, in MiB: {peaks:.1?}", samples.len());
    println!("growth in the second half: {:.3} (goal {GROWTH_GOAL})", peak(&peaks[5..]) / peak(&peaks[..5]) - 1.0);
}

fn main() {
    round_trips();
    memory();
}
