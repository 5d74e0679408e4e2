//! Many processes as one target: folders of cores, and real jobs of Open MPI, MPICH and Slurm.

#[path = "../server/client.rs"]
mod client;
#[path = "../common/mod.rs"]
mod common;
mod folders;
mod hangs;
mod nodes;
mod running;

use std::ffi::OsStr;

use serde_json::Value;

/// Standard output, and then standard error.
fn offsight<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> String {
    common::printed(&common::offsight().args(arguments).output().unwrap())
}

/// The lines that are JSON.
fn rows(text: &str) -> Vec<Value> {
    text.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Whether each of these is a whole line, in this order. `…` stands for any part of one.
fn has_lines(text: &str, lines: &[&str]) -> bool {
    let fits = |line: &str, pattern: &str| match pattern.split_once('…') {
        Some((start, end)) => line.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => line == pattern,
    };
    let mut rest = text.lines();
    lines.iter().all(|pattern| rest.any(|line| fits(line, pattern)))
}

#[track_caller]
fn assert_lines(text: &str, lines: &[&str]) {
    assert!(has_lines(text, lines), "{}\n\nis not in\n\n{text}", lines.join("\n"));
}
