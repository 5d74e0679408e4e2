//! The debug console.

use serde_json::{Value, json};

use crate::client::{Client, list, shown};
use crate::common::{fixture, offsight_alone, recorded};

#[test]
fn it_has_the_repls_commands_and_history() {
    let mut client = Client::at("tour/main");
    assert!(client.console("length * 2").starts_with("$1 = 6"));
    assert_eq!(client.console("p/x $1 + 10"), "$2 = 0x10");
    assert!(client.console("table table").contains("1  2  3  4"));
    assert_eq!(client.console("$n = 1\n$n = $n + 1"), "$n = 1 = 1\n$n = $n + 1 = 2");
    assert_eq!(client.watch("table[$n]")["result"], "3");
    assert!(client.evaluate("repl", "lenght").unwrap_err().contains("^^^^^^"));
    let ring = client.evaluate("repl", "p ring").unwrap();
    assert_eq!(client.children(&ring)[0]["evaluateName"], "ring.value");
    let again = client.evaluate("repl", "$").unwrap();
    assert_eq!(shown(&client.children(&again))[0], "value = 1");
    client.console("quit");
    client.event("terminated");
}

#[test]
fn it_stays_where_it_moved_until_the_editor_moves() {
    let mut client = Client::at("tour/bottom");
    assert!(client.console("up").starts_with("thread 1, frame 1: descend"));
    assert!(client.console("depth").starts_with("$1 = 1"));
    assert_eq!(client.watch("depth")["result"], "0");
    client.frame = client.ask("stackTrace", json!({ "threadId": 1 }))["stackFrames"][2].take();
    assert_eq!(client.console("depth"), "$2 = 2");
}

#[test]
fn the_editor_follows_it_to_another_thread() {
    let mut client = Client::at("sycl_first/kernel");
    client.console("thread 2");
    assert_eq!(client.event("stopped")["threadId"], 2);
    // The editor has come back to its old frame.
    assert!(client.console("frame").starts_with("thread 1,"));
}

#[test]
fn a_core_that_is_written_over_gives_no_more_values() {
    let folder = tempfile::tempdir().unwrap();
    let (core, original) = (folder.path().join("core"), fixture("stops/tour/main.core"));
    std::fs::copy(&original, &core).unwrap();
    let mut client = Client::open(json!({ "core": core, "exe": original.with_file_name("tour") }));
    assert_eq!(client.watch("length")["result"], "3");
    std::fs::write(&core, "").unwrap();
    for _ in 0..2 {
        assert!(client.evaluate("watch", "length").unwrap_err().contains("has been written to"));
    }
}

#[test]
fn only_a_line_that_is_typed_there_writes_a_file() {
    let (mut client, folder) = (Client::at("tour/main"), tempfile::tempdir().unwrap());
    let file = folder.path().join("table.npy");
    let line = format!("table --npy '{}' table", file.display());
    for context in ["watch", "hover", "clipboard", "variables", "", "anything"] {
        assert!(client.evaluate(context, &line).is_err() && !file.exists(), "{context}");
        assert_eq!(client.evaluate(context, "$kept = 1").unwrap()["result"], "1");
    }
    assert!(client.evaluate("repl", "$kept").is_err());
    client.console(&line);
    assert!(file.exists());
}

#[test]
fn an_endless_answer_is_cut() {
    let text = Client::at("tour/main").console("table --limit 100000000 --for 'i in 0..100000000' i");
    assert!(text.len() < 2 << 20 && text.ends_with("use `--limit`, `--stats` or `--npy`"));
}

#[test]
fn completion_counts_as_the_client_does() {
    let complete = |dialect: Value, mut request: Value| {
        let mut client = Client::start(offsight_alone()).attach(dialect, json!({ "core": recorded("tour/main") }));
        request["frameId"] = client.frame["id"].clone();
        list(client.ask("completions", request), "targets")
    };
    let rows = |start: u32| [json!({ "label": "rows", "start": start, "length": 1 })];
    assert_eq!(complete(json!({}), json!({ "text": "p view.r + 1", "column": 9 })), rows(8));
    assert_eq!(
        complete(json!({ "clientID": "vscode" }), json!({ "text": "p view.r", "column": 9, "line": 1 })),
        rows(7)
    );
    let from_zero = json!({ "linesStartAt1": false, "columnsStartAt1": false });
    assert_eq!(complete(from_zero, json!({ "text": "up\nsizeof(\"𝛑\") + view.r", "line": 1, "column": 21 })), rows(20));
    assert_eq!(complete(json!({}), json!({ "text": "whoi", "column": u32::MAX }))[0]["label"], "whois");
    complete(json!({}), json!({ "text": "", "column": 0, "line": 9 }));
}
