//! Files that change under the server.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::client::Client;
use crate::common::{fixture, recorded, tools};

/// As a linker does, this leaves the old file to those who have it open.
fn replace(path: &Path, with: &Path) {
    let _ = fs::remove_file(path);
    fs::copy(with, path).unwrap();
}

fn is_known(client: &mut Client, name: &str) -> bool {
    client.ask("offsight/evaluate", json!({ "expression": format!("sizeof({name})") }))["ok"] == true
}

#[test]
fn an_executable_is_opened_when_it_appears_and_again_when_it_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let exe = folder.path().join("app");
    let mut client = Client::start(json!({ "exe": exe }));
    assert_eq!(client.told("window/showMessage")["type"], 1);
    assert!(client.fail("offsight/threads", json!({}))["message"].as_str().unwrap().contains("app"));

    replace(&exe, &fixture("stops/tour/tour"));
    assert!(is_known(&mut client, "Preset") && !is_known(&mut client, "Squeezed"));
    replace(&exe, &fixture("stops/cpp_language/cpp_language"));
    assert!(!is_known(&mut client, "Preset") && is_known(&mut client, "Squeezed"));
}

#[test]
fn a_core_keeps_its_own_build_for_as_long_as_that_can_be_read() {
    let folder = tempfile::tempdir().unwrap();
    let (exe, other) = (folder.path().join("tour"), fixture("stops/cpp_optimised/cpp_optimised"));
    replace(&exe, &fixture("stops/tour/tour"));
    let mut client = Client::start(json!({ "exe": exe, "core": recorded("tour/main") }));
    replace(&exe, &other);
    assert_eq!(client.value("view.pitch"), "4");
    assert!(client.told("window/showMessage")["message"].as_str().unwrap().contains("values still come from"));

    replace(&exe, &fixture("stops/tour/tour"));
    assert_eq!(client.value("view.rows"), "2");
    fs::write(&exe, fs::read(other).unwrap()).unwrap();
    assert_eq!(client.fail("offsight/evaluate", json!({ "expression": "view.cols" }))["code"], -32803);
}

#[test]
fn a_new_core_is_opened_at_the_selected_place() {
    let folder = tempfile::tempdir().unwrap();
    let core = folder.path().join("core");
    replace(&core, &recorded("tour/bottom"));
    let mut client = Client::start(json!({ "exe": fixture("stops/tour/tour"), "core": core, "frame": "main" }));
    assert_eq!(client.ask("offsight/locals", json!({}))["number"], 3);
    replace(&core, &recorded("tour/lambda"));
    assert_eq!(client.ask("offsight/locals", json!({}))["number"], 1);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_core_keeps_its_own_build_without_a_build_id_too() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("app.cpp");
    fs::write(&source, "#include \"stop.h\"\nstruct P { int A, B; };\nint main() { P p{1, 2};\nSTOP(main);\n}")
        .unwrap();
    let build = |a, b| tools::build("gcc", &source, &["-Wl,--build-id=none", a, b], folder.path());
    let exe = build("-DA=x", "-DB=y");
    let core = tools::dump(&exe, &source, "main");
    let mut client = Client::start(json!({ "exe": exe, "core": core, "noCompile": true }));
    build("-DA=y", "-DB=x");
    assert_eq!(client.value("p.x"), "1");
    assert!(client.told("window/showMessage")["message"].as_str().unwrap().contains("values still come from"));
}
