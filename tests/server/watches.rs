//! Watch documents.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::client::{Client, uri};
use crate::common::{fixture, recorded};
use crate::methods::column;

const WATCH: &str = "untitled:watches";

fn range(line: u32, start: u32, end: u32) -> Value {
    json!({ "start": { "line": line, "character": start }, "end": { "line": line, "character": end } })
}

fn diagnostics(client: &mut Client) -> Value {
    client.told("textDocument/publishDiagnostics")["diagnostics"].take()
}

fn in_line(client: &mut Client, method: &str, line: u32) -> Value {
    client.ask(method, json!({ "textDocument": { "uri": WATCH }, "range": range(line, 0, 0) }))
}

#[test]
fn a_refusal_is_marked_in_utf16_units_until_it_is_mended() {
    let mut client = Client::at("tour/main");
    client.open(WATCH, "offsight", "// a comment\r\n\r\n  sizeof(\"𝛑é\") + outr\r\n");
    let found = diagnostics(&mut client);
    assert_eq!(column(&found, "code"), ["unknown-name"]);
    assert_eq!(found[0]["range"], range(2, 18, 22));

    let changes = [json!({ "range": range(2, 21, 21), "text": "e" })];
    client.notify(
        "textDocument/didChange",
        json!({ "textDocument": { "uri": WATCH, "version": 2 }, "contentChanges": changes }),
    );
    assert_eq!(diagnostics(&mut client), json!([]));
    assert_eq!(column(&in_line(&mut client, "textDocument/inlayHint", 2), "label"), ["= 15"]);
    assert_eq!(client.ask("offsight/evaluate", json!({ "expression": "$1" }))["ok"], false);
}

#[test]
fn watches_follow_the_selected_frame() {
    let mut client = Client::at("tour/bottom");
    client.open(WATCH, "offsight", "/x depth + 15\nwhatis depth");
    assert_eq!(diagnostics(&mut client), json!([]));
    assert_eq!(column(&in_line(&mut client, "textDocument/inlayHint", 0), "label"), ["= 0xf"]);
    assert_eq!(column(&in_line(&mut client, "textDocument/inlayHint", 1), "label"), ["= int"]);
    client.ask("offsight/select", json!({ "frame": "main" }));
    assert_eq!(column(&diagnostics(&mut client), "severity"), [1, 1]);
    client.notify("textDocument/didClose", json!({ "textDocument": { "uri": WATCH } }));
    assert_eq!(diagnostics(&mut client), json!([]));
}

#[test]
fn a_member_is_completed() {
    let mut client = Client::at("tour/main");
    client.open(WATCH, "offsight", "outer\n\"𝛑\"[0] + view.pi + 1");
    let position = json!({ "line": 1, "character": 17 });
    let items =
        client.ask("textDocument/completion", json!({ "textDocument": { "uri": WATCH }, "position": position }));
    assert_eq!(column(&items, "textEdit"), [&json!({ "range": range(1, 15, 17), "newText": "pitch" })]);
}

#[test]
fn a_code_action_adds_the_instantiation_to_the_source() {
    let mut client = Client::at("sycl_first/kernel");
    client.open(WATCH, "offsight", "index + 5\nvalue");
    let found = diagnostics(&mut client);
    assert_eq!((&found[0]["code"], &found[0]["severity"]), (&json!("never-instantiated"), &json!(3)));
    let actions = in_line(&mut client, "textDocument/codeAction", 0);
    assert_eq!(column(&actions, "title"), ["Add the instantiation for `index + 5` to sycl_first.cpp"]);
    let edit = &actions[0]["edit"]["changes"][uri(&fixture("suites/sycl_first.cpp"))][0];
    let suggested = client.ask("offsight/suggest", json!({ "expressions": ["index + 5"] }));
    assert_eq!(edit["newText"].as_str().unwrap().trim(), suggested["code"].as_str().unwrap().trim());
    assert_eq!(edit["range"], range(33, 0, 0));
    assert_eq!(in_line(&mut client, "textDocument/codeAction", 1), json!([]));
}

#[test]
fn a_code_action_edits_the_open_buffer_however_its_uri_is_spelled() {
    let folder = tempfile::tempdir().unwrap();
    let (real, original) = (folder.path().join("c++ (ö)"), fixture("suites/sycl_first.cpp"));
    fs::create_dir(&real).unwrap();
    fs::copy(&original, real.join("sycl_first.cpp")).unwrap();
    std::os::unix::fs::symlink(&real, folder.path().join("link")).unwrap();
    for spelling in ["c%2B%2B%20%28%C3%B6%29", "c%2b%2b%20(%c3%b6)", "link"] {
        let settings = json!({ "core": recorded("sycl_first/kernel"), "sourceDirs": [real], "trustFiles": true });
        let (mut client, opened) =
            (Client::start(settings), format!("{}/{spelling}/sycl_first.cpp", uri(folder.path())));
        client.open(&opened, "cpp", &format!("// unsaved\n{}", fs::read_to_string(&original).unwrap()));
        client.open(WATCH, "offsight", "index + 5");
        let actions = in_line(&mut client, "textDocument/codeAction", 0);
        assert_eq!(actions[0]["edit"]["changes"][&opened][0]["range"], range(34, 0, 0), "{actions}");
    }
}

#[test]
fn without_the_source_the_instantiation_goes_below_the_watch() {
    let mut client = Client::start(json!({ "core": recorded("tour/main"), "noCompile": true }));
    client.open(WATCH, "offsight", "box.unused()\nouter");
    let edit = in_line(&mut client, "textDocument/codeAction", 0)[0]["edit"]["changes"][WATCH][0].take();
    assert_eq!(edit["range"], range(0, 12, 12));
    assert!(edit["newText"].as_str().unwrap().lines().skip(1).all(|line| line.starts_with("//")), "{edit}");
}

#[test]
fn a_compiler_starts_only_when_it_is_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let (compiler, trace) = (folder.path().join("g++"), folder.path().join("g++.ran"));
    fs::write(&compiler, "#!/bin/sh\n: > \"$0.ran\"\nexit 1\n").unwrap();
    fs::set_permissions(&compiler, fs::Permissions::from_mode(0o755)).unwrap();
    let mut client =
        Client::start(json!({ "core": recorded("tour/main"), "sourceDirs": [fixture("suites")], "cxx": compiler }));
    client.open(WATCH, "offsight", "box.unused()");
    assert_eq!(column(&diagnostics(&mut client), "code"), ["never-instantiated"]);
    let position = json!({ "line": 0, "character": 12 });
    for method in ["textDocument/hover", "textDocument/completion"] {
        client.ask(method, json!({ "textDocument": { "uri": WATCH }, "position": position }));
    }
    in_line(&mut client, "textDocument/inlayHint", 0);
    let command = in_line(&mut client, "textDocument/codeAction", 0)[0]["command"].take();
    assert!(!trace.exists());
    client.ask("workspace/executeCommand", command);
    assert!(trace.exists());
}
