//! Threads, frames, sources and faults.

use std::fs;

use serde_json::{Value, json};
use url::Url;

use crate::client::{Client, list, text};
use crate::common::{fixture, offsight_alone, recorded};

/// A checkout gives files any dates.
fn with_source(stop: &str) -> Value {
    json!({ "core": recorded(stop), "sourceDirs": [fixture("suites")], "trustFiles": true })
}

#[test]
fn a_stack_comes_in_pages_with_the_runtime_dimmed() {
    let mut client = Client::at("tour/bottom");
    let all = client.ask("stackTrace", json!({ "threadId": 1 }));
    assert_eq!(all["totalFrames"], 7);
    let all = list(all, "stackFrames");
    assert_eq!(
        (&all[3]["name"], &all[3]["line"], &all[3]["presentationHint"]),
        (&json!("main"), &json!(64), &Value::Null)
    );
    assert_eq!(all[4]["presentationHint"], "subtle");
    let page = client.ask("stackTrace", json!({ "threadId": 1, "startFrame": 2, "levels": 2 }));
    assert_eq!(page, json!({ "stackFrames": all[2..4] }));
    let beyond = client.ask("stackTrace", json!({ "threadId": 1, "startFrame": u64::MAX, "levels": u64::MAX }));
    assert_eq!(beyond, json!({ "stackFrames": [], "totalFrames": 7 }));
    client.frame = all[2].clone();
    assert_eq!(client.watch("depth")["result"], "2");
}

#[test]
fn lines_and_paths_are_as_the_client_has_them() {
    let path = fixture("suites/tour.cpp");
    let frame = Client::open(with_source("tour/bottom")).frame;
    assert_eq!((&frame["source"]["path"], &frame["line"], &frame["column"]), (&json!(path), &json!(40), &json!(1)));
    let dialect =
        json!({ "linesStartAt1": false, "columnsStartAt1": false, "pathFormat": "uri", "supportsVariableType": false });
    let mut client = Client::start(offsight_alone()).attach(dialect, with_source("tour/bottom"));
    let (frame, uri) = (client.frame.clone(), Url::from_file_path(path).unwrap());
    assert_eq!(
        (&frame["source"]["path"], &frame["line"], &frame["column"]),
        (&json!(uri.as_str()), &json!(39), &json!(0))
    );
    assert_eq!(client.watch("depth")["type"], Value::Null);
}

#[test]
fn a_missing_source_says_what_to_do() {
    let mut client = Client::at("tour/bottom");
    let source = client.frame["source"].clone();
    let why = client.attempt("source", json!({ "source": source, "sourceReference": source["sourceReference"] }));
    assert_eq!(why.unwrap_err(), "the source `./tour.cpp` was not found; add its folder to `sourceDirs`");
}

#[test]
fn attach_chooses_the_thread() {
    let mut client = Client::open(json!({ "core": recorded("sycl_first/kernel"), "thread": 2 }));
    assert_eq!((&client.stopped["threadId"], &client.stopped["reason"]), (&json!(2), &json!("pause")));
    assert_eq!(client.thread_names()[0], "thread 1 (id 9143): (lambda)::operator()");
}

#[test]
fn an_executable_alone_has_one_frame_for_its_types() {
    let mut client = Client::open(json!({ "exe": fixture("stops/tour/tour"), "at": "tour.cpp:40" }));
    assert_eq!(client.thread_names(), ["no process: descend"]);
    assert_eq!(client.watch("sizeof(twice) + sizeof(Link)")["result"], "20");
    assert!(text(&client.scope(0)[0]["value"]).starts_with('<'));
}

#[test]
fn a_crash_is_an_exception_with_its_explanation() {
    let crash = json!({ "core": fixture("crash/mesh.core"), "sourceDirs": [fixture("crash")], "trustFiles": true });
    let mut client = Client::open(crash);
    assert_eq!(
        (&client.stopped["reason"], &client.stopped["description"]),
        (&json!("exception"), &json!("null pointer"))
    );
    let info = client.ask("exceptionInfo", json!({ "threadId": 1 }));
    assert_eq!(info["exceptionId"], "null-pointer");
    assert!(client.console("explain").starts_with(text(&info["description"])));
    assert!(text(&info["description"]).contains("^^^^ is null"));
    let mark = &client.ask("offsight/explain", json!({ "threadId": 1 }))["mark"];
    assert_eq!([&mark["line"], &mark["column"], &mark["endColumn"]], [12, 28, 44]);
}

#[test]
fn the_expression_under_the_mouse_must_mean_the_same_at_the_stop() {
    let (mut client, path) = (Client::open(with_source("tour/main")), fixture("suites/tour.cpp"));
    let source = fs::read_to_string(&path).unwrap();
    let mut at = |before: &str| {
        let (index, line) = source.lines().enumerate().find(|(_, line)| line.contains(before)).unwrap();
        let column = line.find(before).unwrap() + before.len();
        let request =
            json!({ "frameId": client.frame["id"], "path": path, "text": source, "line": index + 1, "column": column });
        client.ask("offsight/expressionAt", request)["expression"].take()
    };
    assert_eq!(at("ring.ne"), "ring.next");
    // `main` has a `pixel` too, and its own `late` is declared after the stop.
    assert_eq!(at("return pix"), Value::Null);
    assert_eq!(at("sum + la"), Value::Null);
}

#[test]
fn missing_code_is_offered_where_it_belongs() {
    let offer = |stop: &str, context: &str, expression: &str| {
        let mut target = with_source(stop);
        target["missingCodeEvents"] = json!(true);
        let mut client = Client::open(target);
        let _ = client.evaluate(context, expression);
        list(client.event("offsight/missingCode"), "edits")
    };
    let [at_end] = &offer("tour/main", "repl", "p box.unused()")[..] else { panic!() };
    assert!(at_end["line"].as_u64() > Some(68) && text(&at_end["text"]).contains("int Box<int>::unused() const;"));
    let [definition, call] = &offer("sycl_first/kernel", "watch", "index + 5")[..] else { panic!() };
    assert!(definition["line"] == 8 && text(&definition["text"]).contains("\nauto offsight_plus("));
    assert!(
        call["line"] == 22 && text(&call["text"]).contains("  if (volatile bool never = false; never) offsight_plus(")
    );
}
