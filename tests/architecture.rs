//! The crates depend on each other as the architecture page says.

use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The folders in the first column of the page's table of crates, from the top.
fn listed() -> Vec<&'static str> {
    let section = include_str!("../docs/dev/architecture.md").split("\n## ").find(|part| part.starts_with("Crates"));
    let cells = section.unwrap().lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    cells.flat_map(|cell| cell.split(", ")).map(|folder| folder.trim_matches(['`', '/'])).collect()
}

/// The folders of the workspace's crates that a crate needs outside its tests.
fn dependencies(folder: &str) -> Vec<String> {
    let manifest = Path::new(ROOT).join(if folder == "src" { "." } else { folder }).join("Cargo.toml");
    let manifest: toml::Table = toml::from_str(&fs::read_to_string(manifest).unwrap()).unwrap();
    let names = manifest.get("dependencies").and_then(toml::Value::as_table).into_iter().flat_map(|table| table.keys());
    let folder = |name: &str| match name.strip_prefix('-') {
        Some(name @ ("grammar" | "resolver")) => name.to_string(),
        Some(name) => format!("crates/{name}"),
        None => "src".to_string(),
    };
    names.filter_map(|name| name.strip_prefix("offsight")).map(folder).collect()
}

#[test]
fn every_crate_is_listed() {
    let parents = ["", "crates", "tools"].map(|parent| fs::read_dir(Path::new(ROOT).join(parent)).unwrap());
    let folders = parents.into_iter().flatten().map(|entry| entry.unwrap().path());
    for folder in folders.filter(|folder| folder.join("Cargo.toml").is_file()) {
        assert!(listed().contains(&folder.strip_prefix(ROOT).unwrap().to_str().unwrap()), "{}", folder.display());
    }
}

#[test]
fn a_crate_depends_only_on_those_above_it() {
    let listed = listed();
    assert!(dependencies("resolver").contains(&"crates/source".to_string()));
    for (row, folder) in listed.iter().enumerate() {
        for needed in dependencies(folder) {
            assert!(listed[..row].contains(&needed.as_str()), "{folder} depends on {needed}");
        }
    }
}
