//! Clients that are out of order, wrong or impatient.

use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::common::{offsight_alone, recorded};

/// It would take days.
pub const ENDLESS: &str = "where --for 'i in 0..1000000' --for 'j in 0..1000000' i + j < 0";

pub fn reporting(target: Value) -> Client {
    Client::start(offsight_alone()).attach(json!({ "supportsProgressReporting": true }), target)
}

/// Gives the request's number, once it runs.
pub fn start_endless(client: &mut Client) -> i64 {
    let request = client.wire.send("evaluate", json!({ "expression": ENDLESS, "context": "repl" }));
    client.until(|message| message["event"] == "progressStart" && message["body"]["requestId"] == request);
    request
}

#[test]
fn requests_may_come_in_any_order() {
    let (mut client, target) = (Client::start(offsight_alone()), json!({ "core": recorded("tour/main") }));
    assert_eq!(client.attempt("attach", target.clone()).unwrap_err(), "`initialize` must come first");
    client.ask("initialize", json!([]));
    assert!(client.attempt("initialize", json!({})).is_err());
    client.event("initialized");
    client.ask("configurationDone", json!({}));
    assert_eq!(client.ask("threads", Value::Null)["threads"], json!([]));
    assert!(client.attempt("stackTrace", json!({ "threadId": 1 })).unwrap_err().contains("no program is open"));
    assert!(client.attempt("attach", json!({ "core": "nowhere" })).unwrap_err().contains("nowhere"));
    client.ask("attach", target.clone());
    client.follow_stop();
    assert!(client.attempt("attach", target).is_err());
    assert_eq!(client.watch("length")["result"], "3");
    client.ask("disconnect", Value::Null);
    assert!(client.wire.process.wait().unwrap().success());
}

#[test]
fn invented_ids_and_wrong_arguments_fail_alone() {
    let mut client = Client::at("tour/main");
    for id in [json!(0), json!(-1), json!(9999), json!(i64::MIN), json!(u64::MAX), json!(1.5), json!("1"), json!([])] {
        for (command, field) in [
            ("stackTrace", "threadId"),
            ("exceptionInfo", "threadId"),
            ("scopes", "frameId"),
            ("variables", "variablesReference"),
            ("evaluate", "frameId"),
            ("completions", "frameId"),
            ("source", "sourceReference"),
        ] {
            let arguments = json!({ field: id, "expression": "1", "text": "", "column": 1 });
            assert!(client.attempt(command, arguments).is_err(), "{command} {id}");
        }
    }
    for arguments in [json!(3), json!("x"), json!([1]), Value::Null] {
        assert!(client.attempt("evaluate", arguments.clone()).is_err());
        client.ask("setBreakpoints", arguments.clone());
        client.ask("cancel", arguments);
    }
    assert_eq!(client.attempt("fly", json!({})).unwrap_err(), "offsight has no request `fly`");
    assert_eq!(client.watch("length")["result"], "3");
}

#[test]
fn a_malformed_frame_is_passed_over() {
    let mut client = Client::at("tour/main");
    let frames: [&[u8]; 6] = [
        b"Content-Length: 3\r\n\r\n{]}",
        b"Content-Length: 2\r\n\r\n[]",
        b"Content-Length: 99999999999\r\n\r\n",
        b"Content-Length: 4\r\n\r\n{\"seq\": 1, \"command\": \"threads\"}",
        b"Content-Length: 2\r\n\r\n\xff\xfe",
        b"hello\r\n",
    ];
    for frame in frames {
        client.wire.write(frame);
        assert!(text(&client.event("output")["output"]).starts_with("offsight passed over a message"));
        assert_eq!(client.thread_names().len(), 1);
    }
}

#[test]
fn nothing_runs_or_changes_the_program() {
    let mut client = Client::at("tour/main");
    let running = ["continue", "next", "stepIn", "stepOut", "stepBack", "reverseContinue", "goto", "restartFrame"];
    let others = ["launch", "restart", "terminate", "terminateThreads", "setVariable", "setExpression", "writeMemory"];
    for command in running.iter().chain(&others) {
        let why = client.attempt(command, json!({ "threadId": 1 })).unwrap_err();
        assert!(why.starts_with("offsight only reads a stopped program, and cannot"), "{why}");
    }
    running.iter().for_each(|_| client.follow_stop());
    let set = client.ask("setBreakpoints", json!({ "source": { "path": "a.cpp" }, "breakpoints": [{ "line": 3 }] }));
    assert_eq!(set["breakpoints"][0]["verified"], false);
    client.ask("setExceptionBreakpoints", json!({ "filters": [] }));
    client.ask("pause", json!({ "threadId": 1 }));
    assert!(client.evaluate("repl", "length = 4").is_err());
    assert_eq!(client.watch("length")["result"], "3");
}

#[test]
fn a_request_is_cancelled_while_it_waits_or_runs() {
    let mut client = reporting(json!({ "core": recorded("tour/main") }));
    for field in ["requestId", "progressId"] {
        let running = start_endless(&mut client);
        let (waiting, kept) = (client.wire.send("threads", Value::Null), client.wire.send("threads", Value::Null));
        client.ask("cancel", json!({ "requestId": waiting }));
        assert_eq!(client.response(waiting)["message"], "cancelled");
        client.ask(
            "cancel",
            json!({ field: if field == "requestId" { json!(running) } else { json!(running.to_string()) } }),
        );
        assert_eq!(client.response(running)["message"], "cancelled");
        let id = json!(running.to_string());
        client.until(|message| message["event"] == "progressEnd" && message["body"]["progressId"] == id);
        assert_eq!(client.response(kept)["success"], true);
        client.ask("cancel", json!({ "requestId": running }));
        assert_eq!(client.watch("length")["result"], "3");
    }
}

#[test]
fn disconnect_ends_a_request_that_would_not() {
    let mut client = reporting(json!({ "core": recorded("tour/main") }));
    let running = start_endless(&mut client);
    client.ask("disconnect", json!({}));
    assert_eq!(client.response(running)["message"], "cancelled");
    assert!(client.wire.process.wait().unwrap().success());
}
