//! What is handed to someone else: a snapshot's archive, a source bundle, and the page of `explain --html`.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod archive;
mod bundle;
#[path = "../common/mod.rs"]
mod common;
mod keep;
mod page;
#[allow(dead_code)]
#[path = "../stops/project.rs"]
mod project;

use std::path::Path;

use serde_json::Value;

/// Each expression's value, or the code that it is refused with, and then its basis. Without a compiler, `PATH` is empty.
fn answers(folder: &Path, has_compiler: bool, arguments: &str, expressions: &[&str]) -> Vec<String> {
    let mut command = if has_compiler { common::offsight() } else { common::offsight_alone() };
    command.current_dir(folder).env("XDG_CACHE_HOME", folder.join("cache"));
    let output = command.args(["eval", "--json"]).args(arguments.split(' ')).args(expressions).output().unwrap();
    let answer = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        let parts = [&line["value"], &line["error"]["code"], &line["basis"]];
        let basis = usize::from(line["value"].is_string());
        parts.iter().filter_map(|part| part.as_str()).take(1 + basis).collect::<Vec<_>>().join(" ")
    };
    let all: Vec<String> = String::from_utf8_lossy(&output.stdout).lines().map(answer).collect();
    assert_eq!(all.len(), expressions.len(), "{}", common::printed(&output));
    all
}
