//! Neovim as the client, set up as the manual says.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::common::{fixture, tools};

#[test]
#[ignore = "needs Neovim"]
fn neovim_shows_values_and_applies_the_instantiation() {
    let project = tempfile::Builder::new().prefix("a project").tempdir().unwrap();
    for (from, to) in [
        ("suites/sycl_first.cpp", "sycl_first.cpp"),
        ("stops/sycl_first/sycl_first", "app"),
        ("stops/sycl_first/kernel.core", "core"),
    ] {
        fs::copy(fixture(from), project.path().join(to)).unwrap();
    }
    let manual = include_str!("../../docs/editors.md");
    let set_up = manual.split_once("```lua").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    fs::write(project.path().join("init.lua"), set_up).unwrap();

    let binaries = Path::new(env!("CARGO_BIN_EXE_offsight")).parent().unwrap().to_path_buf();
    let path = env::join_paths([binaries].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let mut neovim = Command::new(tools::toolchain("nvim/bin/nvim"));
    neovim.current_dir(project.path()).env("PATH", path).env("CORE", "core").env("EXE", "app");
    neovim.envs(
        ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"].map(|name| (name, project.path())),
    );
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/server/neovim.lua");
    tools::run(neovim.args(["--headless", "-n", "-u", "init.lua", "-l"]).arg(script));

    let seen: Value = serde_json::from_slice(&fs::read(project.path().join("seen.json")).unwrap()).unwrap();
    assert_eq!(seen["hover"], "value = 1234");
    assert_eq!(seen["hints"], json!(["index = {32}", "workItemId = {5, 3, 4}", "value = 1234"]));
    assert_eq!(seen["marked"], json!({ "never-instantiated": "index + 5", "unknown-name": "indx" }));
    assert_eq!(seen["watches"], json!(["= {37}", "= 1239"]));
    assert_eq!(seen["completion"], json!(["workItemId"]));
    assert!(seen["added"].as_str().unwrap().contains("sycl::id<1>"), "{seen}");
    assert_eq!(seen["status"], 0);
}
