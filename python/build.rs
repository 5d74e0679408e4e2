//! Supplies the `offsight` executable for the wheel, since maturin builds a library or an executable but not both.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// An executable that is built already. `pip` has `backend/` build it, which is quicker than building it here.
const BUILT: &str = "OFFSIGHT_BUILT_COMMAND";
/// maturin sets this.
const FOR_WHEEL: &str = "PYO3_BUILD_EXTENSION_MODULE";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo has not set {name}"))
}

/// The cargo that runs this script has locked its own target folder, so this one needs another.
fn build(mut folder: PathBuf) -> PathBuf {
    let (profile, target) = (variable("PROFILE"), variable("TARGET"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--locked", "--package", "offsight", "--bin", "offsight", "--target-dir"]).arg(&folder);
    cargo.args((profile == "release").then_some("--release"));
    if target != variable("HOST") {
        cargo.args(["--target", &target]);
        folder.push(target);
    }
    assert!(cargo.status().expect("cargo cannot be run").success(), "the command did not build");
    folder.join(profile).join("offsight")
}

fn main() {
    println!("cargo::rerun-if-env-changed={BUILT}\ncargo::rerun-if-env-changed={FOR_WHEEL}");
    if env::var_os(FOR_WHEEL).is_none() {
        return;
    }
    let folder = format!("\"offsight-{}.data/scripts/\"", variable("CARGO_PKG_VERSION"));
    let project = fs::read_to_string("../pyproject.toml").expect("pyproject.toml cannot be read");
    assert!(project.contains(&folder), "pyproject.toml must put the command in {folder}");

    let out = PathBuf::from(variable("OUT_DIR"));
    let built = env::var_os(BUILT).map(PathBuf::from);
    // A file that is missing always counts as changed, and cargo itself then finds out what is to be built.
    println!("cargo::rerun-if-changed={}", built.as_deref().unwrap_or(Path::new("never-there")).display());
    let command = built.unwrap_or_else(|| build(out.join("target")));
    fs::copy(&command, out.join("offsight")).unwrap_or_else(|error| panic!("{}: {error}", command.display()));
}
