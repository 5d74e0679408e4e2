//! The manual's lines for Neovim, run by Neovim.
//!
//! nvim-dap is in no package registry. So `neovim.lua` takes its two tables, and the test sends what nvim-dap would.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::common::{self, fixture, recorded, tools};
use crate::project::Project;
use crate::wire::Wire;

/// The adapter that the manual gives the configuration with this name, and that configuration.
fn configured(name: &str, answers: &[&Path], folder: &Path) -> (Command, Value) {
    let manual = include_str!("../../docs/dap.md");
    fs::write(folder.join("lines.lua"), manual.split("```lua").nth(1).unwrap().split("```").next().unwrap()).unwrap();
    let mut neovim = Command::new(tools::toolchain("nvim/bin/nvim"));
    neovim.current_dir(folder).envs(["HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"].map(|name| (name, folder)));
    tools::run(neovim.args(["--clean", "-l"]).arg(fixture("../tests/dap/neovim.lua")).arg(name).args(answers));
    let chosen: Value = serde_json::from_slice(&fs::read(folder.join("chosen.json")).unwrap()).unwrap();

    assert_eq!(chosen["adapter"]["type"], "executable");
    let own = Path::new(env!("CARGO_BIN_EXE_offsight")).parent().unwrap().to_path_buf();
    let path = env::join_paths(
        [own, tools::toolchain("gdb18/bin")].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())),
    )
    .unwrap();
    let mut adapter = Command::new(text(&chosen["adapter"]["command"]));
    adapter.envs(common::offsight().get_envs().filter_map(|(name, value)| Some((name, value?)))).env("PATH", path);
    adapter.args(chosen["adapter"]["args"].as_array().unwrap().iter().map(text));
    adapter.env("HOME", folder).env("DEBUGINFOD_URLS", "");
    (adapter, chosen["configuration"].clone())
}

#[test]
#[ignore = "needs Neovim"]
fn neovims_lines_open_a_core() {
    let folder = tempfile::tempdir().unwrap();
    let (mut adapter, configuration) = configured("Open a core", &[&recorded("sycl_first/kernel")], folder.path());
    let client = Client::around(&mut adapter);
    assert_eq!(configuration["request"], "attach");
    let dialect =
        json!({ "clientID": "neovim", "adapterID": "nvim-dap", "pathFormat": "path", "supportsVariableType": true });
    assert_eq!(client.attach(dialect, configuration).watch("anAccessor[5][3][4]")["result"], "1234");
}

const STEPS: &str = "#include <vector>
int main() {
    std::vector<int> v(3);
    v.assign(3, 7);
    return v.empty();
}";

#[test]
#[ignore = "needs Neovim, g++ and gdb 18"]
fn neovims_lines_step_with_gdb_and_the_plug_in() {
    let project = Project::new(&[("m.cpp", STEPS)]);
    project.shell("g++ -g m.cpp -o m");
    fs::write(project.path(".offsight-gdb.py"), tools::run(common::offsight().args(["plugin", "gdb"]))).unwrap();
    let (mut adapter, configuration) = configured("Step with gdb", &[&project.path("m")], &project.path(""));
    let (mut gdb, mut unread) = (Wire::start(&mut adapter), Vec::new());
    // Sends a request, and gives the body of the response or the event with a name.
    let mut exchange = |command: &str, arguments: Value, wanted: &str| {
        gdb.send(command, arguments);
        loop {
            let is_wanted = |message: &Value| message["command"] == wanted || message["event"] == wanted;
            if let Some(index) = unread.iter().position(is_wanted) {
                break unread.remove(index)["body"].take();
            }
            unread.push(gdb.receive().unwrap());
            assert!(unread.iter().all(|message| message["success"] != false), "{unread:?}");
        }
    };
    exchange("initialize", json!({ "adapterID": "nvim-dap" }), "initialize");
    let breakpoints = json!({ "source": { "path": project.path("m.cpp") }, "breakpoints": [{ "line": 4 }] });
    exchange(text(&configuration["request"]), configuration.clone(), "initialized");
    exchange("setBreakpoints", breakpoints, "setBreakpoints");
    let mut seen = Vec::new();
    for command in ["configurationDone", "next"] {
        let thread = exchange(command, json!({ "threadId": 1 }), "stopped")["threadId"].take();
        let frame = exchange("stackTrace", json!({ "threadId": thread }), "stackTrace")["stackFrames"][0]["id"].take();
        for expression in ["v.at(2)", r#"$_offsight("v.back() * 6")"#] {
            let request = json!({ "expression": expression, "frameId": frame, "context": "watch" });
            seen.push(exchange("evaluate", request, "evaluate")["result"].take());
        }
    }
    assert_eq!(seen, ["0", "0", "7", "42"]);
    exchange("disconnect", json!({ "terminateDebuggee": true }), "disconnect");
}
