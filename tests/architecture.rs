//! The crates are as the architecture page says.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The rows of the page's table of crates: each folder, and the crates that it names as its own.
fn listed() -> Vec<(&'static str, BTreeSet<String>)> {
    let section = include_str!("../docs/dev/architecture.md").split("\n## ").find(|part| part.starts_with("Crates"));
    let rows = section.unwrap().lines().filter_map(|line| line.strip_prefix("| `"));
    let row = |line: &'static str| {
        let (folder, _) = line.split_once("/`").unwrap();
        let uses = line.trim_end_matches('|').rsplit('|').next().unwrap();
        (folder, uses.split(',').map(|name| name.trim().to_string()).filter(|name| !name.is_empty()).collect())
    };
    rows.map(row).collect()
}

fn short_name(folder: &str) -> &str {
    folder.rsplit('/').next().unwrap()
}

/// All that a crate needs outside its tests. The workspace's own go by their folders' names.
fn dependencies(folder: &str) -> BTreeSet<String> {
    let manifest = Path::new(ROOT).join(if folder == "src" { "." } else { folder }).join("Cargo.toml");
    let manifest: toml::Table = toml::from_str(&fs::read_to_string(manifest).unwrap()).unwrap();
    let targets = manifest.get("target").and_then(toml::Value::as_table).into_iter().flat_map(|all| all.values());
    let tables = targets.filter_map(|target| target.get("dependencies")).chain(manifest.get("dependencies"));
    let names = tables.flat_map(|table| table.as_table().unwrap().keys());
    names
        .map(|name| if name == "offsight" { "src" } else { name.trim_start_matches("offsight-") }.to_string())
        .collect()
}

/// What a crate needs, directly or through the workspace's other crates.
fn closure(name: &str) -> BTreeSet<String> {
    let (crates, mut found, mut pending) = (listed(), BTreeSet::new(), vec![name.to_string()]);
    while let Some(name) = pending.pop() {
        let folders = crates.iter().filter(|(folder, _)| short_name(folder) == name);
        pending.extend(folders.flat_map(|(folder, _)| dependencies(folder)).filter(|it| found.insert(it.clone())));
    }
    found
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

fn sources_of(folder: &str) -> Vec<PathBuf> {
    sources(&Path::new(ROOT).join(if folder == "src" { "." } else { folder }).join("src"))
}

/// The files of the product's crates that have one of these words, but for those of the crates that may.
fn files_naming(words: &[&str], allowed: &[&str]) -> Vec<PathBuf> {
    let folders = listed().into_iter().map(|(folder, _)| folder);
    let product = folders.filter(|folder| !folder.starts_with("tools/") && !allowed.contains(&short_name(folder)));
    let names_one = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        // `a.rsp` is a compiler's response file.
        text.replace(".rsp", "").split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| words.contains(&word))
    };
    product.flat_map(sources_of).filter(names_one).collect()
}

#[test]
fn every_crate_is_listed() {
    let parents = ["", "crates", "tools"].map(|parent| fs::read_dir(Path::new(ROOT).join(parent)).unwrap());
    for folder in parents.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let name = folder.strip_prefix(ROOT).unwrap().to_str().unwrap();
        assert!(!folder.join("Cargo.toml").is_file() || listed().iter().any(|(own, _)| *own == name), "{name}");
    }
}

/// The page leaves out what a crate also gets through another.
#[test]
fn each_crate_builds_on_those_that_the_page_names() {
    let listed = listed();
    for (row, (folder, named)) in listed.iter().enumerate() {
        let mut own = dependencies(folder);
        own.retain(|name| listed.iter().any(|(other, _)| short_name(other) == name));
        let is_above = |name: &String| listed[..row].iter().any(|(other, _)| short_name(other) == name);
        assert!(own.iter().all(is_above), "{folder} depends on {own:?}");
        let indirect: BTreeSet<String> = own.iter().flat_map(|name| closure(name)).collect();
        assert_eq!(*named, &own - &indirect, "{folder}");
    }
}

#[test]
fn a_core_reader_needs_no_resolver() {
    for reader in ["host", "nvidia"] {
        assert!(closure(reader).is_disjoint(&["salsa", "lalrpop-util"].map(String::from).into()), "{reader}");
    }
}

#[test]
fn only_the_machine_and_the_sandbox_know_x86() {
    let words =
        ["iced_x86", "X86_64", "EM_X86_64", "rax", "rbx", "rbp", "rsp", "rip", "rdi", "xmm0", "mxcsr", "fs_base"];
    assert_eq!(files_naming(&words, &["machine", "sandbox"]), [] as [PathBuf; 0]);
}

#[test]
fn only_nvidias_crate_knows_cubins() {
    assert_eq!(files_naming(&["Cubin", "Cubins", "cubin_at"], &["nvidia"]), [] as [PathBuf; 0]);
}

#[test]
fn no_crate_but_the_resolver_is_large() {
    for (folder, _) in listed().into_iter().filter(|(folder, _)| *folder != "resolver") {
        let lines: usize =
            sources_of(folder).iter().map(|path| fs::read_to_string(path).unwrap().lines().count()).sum();
        assert!(lines <= 12_000, "{folder} has {lines} lines");
    }
}
