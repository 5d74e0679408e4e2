//! The life cycle, and bad requests.

use serde_json::{Value, json};

use crate::client::{Client, framed};
use crate::common::{self, recorded};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const NOT_INITIALIZED: i32 = -32002;
const CANCELLED: i32 = -32800;
const REQUEST_FAILED: i32 = -32803;

#[test]
fn requests_are_answered_between_initialize_and_shutdown() {
    let mut client = Client::spawn(common::offsight());
    let evaluation = json!({ "expression": "counter" });
    assert_eq!(client.fail("offsight/evaluate", evaluation.clone())["code"], NOT_INITIALIZED);
    assert_eq!(client.fail("initialize", json!({ "initializationOptions": { "core": 5 } }))["code"], INVALID_PARAMS);
    let started = client.ask("initialize", json!({ "initializationOptions": { "core": recorded("tour/main") } }));
    assert_eq!(started["capabilities"]["hoverProvider"], true);
    assert_eq!(client.fail("initialize", json!({}))["code"], INVALID_REQUEST);
    assert_eq!(client.value("counter"), "5");
    assert_eq!(client.ask("shutdown", Value::Null), Value::Null);
    assert_eq!(client.fail("offsight/evaluate", evaluation)["code"], INVALID_REQUEST);
    client.notify("exit", Value::Null);
    assert_eq!(client.server.wait().unwrap().code(), Some(0));
}

#[test]
fn exit_without_shutdown_is_status_1_and_the_end_of_input_is_status_0() {
    let mut client = Client::start(json!([]));
    client.notify("exit", Value::Null);
    assert_eq!(client.server.wait().unwrap().code(), Some(1));
    assert_eq!(common::offsight().arg("serve").output().unwrap().status.code(), Some(0));
}

#[test]
fn each_broken_message_gets_one_error_and_the_next_is_answered() {
    let mut client = Client::at("tour/main");
    for (bytes, code, id) in [
        (b"hello\r\nthere\r\n\r\n".to_vec(), PARSE_ERROR, Value::Null),
        (b"{\"id\":1,\"method\":\"unframed\"}\n".to_vec(), PARSE_ERROR, Value::Null),
        (b"Content-Type: text\r\n\r\n{}".to_vec(), PARSE_ERROR, Value::Null),
        (b"Content-Length: -1\r\n\r\n{}".to_vec(), PARSE_ERROR, Value::Null),
        (b"Content-Length: 99999999999999\r\n\r\n{}".to_vec(), PARSE_ERROR, Value::Null),
        ([b"Content-Length: 3\r\n\r\n[\"", &[b'x'; 5000][..], b"\"]"].concat(), PARSE_ERROR, Value::Null),
        (framed(""), PARSE_ERROR, Value::Null),
        (framed("{\"id\": 1,"), PARSE_ERROR, Value::Null),
        (framed(b"\"\xff\""), PARSE_ERROR, Value::Null),
        (framed("[".repeat(100_000)), PARSE_ERROR, Value::Null),
        (framed("[]"), INVALID_REQUEST, Value::Null),
        (framed(r#"{"id": "a"}"#), INVALID_REQUEST, json!("a")),
        (framed(r#"{"id": 4, "method": 5}"#), INVALID_REQUEST, json!(4)),
        (framed(r#"{"id": 1.5, "method": "shutdown"}"#), INVALID_REQUEST, json!(1.5)),
    ] {
        client.write(&bytes);
        let response = client.response();
        assert_eq!((&response["error"]["code"], &response["id"]), (&json!(code), &id), "{}", bytes.escape_ascii());
        assert_eq!(client.value("counter"), "5");
    }
}

#[test]
fn headers_may_differ_in_case_order_and_line_ends() {
    let mut client = Client::at("tour/main");
    let body = r#"{"id":"é","method":"offsight/threads"}"#;
    client.write(format!("\r\nContent-Type: application/json\ncontent-length:{}\n\n{body}", body.len()).as_bytes());
    assert_eq!(client.response()["id"], "é");
}

#[test]
fn unknown_methods_and_wrong_parameters_are_errors() {
    let mut client = Client::at("tour/main");
    for (method, params, code) in [
        ("offsight/nothing", json!({}), METHOD_NOT_FOUND),
        ("offsight/evaluate", Value::Null, INVALID_PARAMS),
        ("offsight/evaluate", json!("counter"), INVALID_PARAMS),
        ("offsight/evaluate", json!({ "expression": 1 }), INVALID_PARAMS),
        ("offsight/evaluate", json!({ "expression": "1", "frame": -1 }), INVALID_PARAMS),
        ("offsight/evaluate", json!({ "expression": "1", "frame": u64::MAX }), REQUEST_FAILED),
        ("offsight/evaluate", json!({ "expression": "1", "thread": 0 }), REQUEST_FAILED),
        ("offsight/evaluate", json!({ "expression": "1", "target": 9 }), REQUEST_FAILED),
        ("offsight/evaluate", json!({ "expression": "1", "block": [0, 0, 0] }), REQUEST_FAILED),
        ("offsight/lanes", json!({}), REQUEST_FAILED),
        ("offsight/where", json!({ "expression": "1", "for": ["i"] }), REQUEST_FAILED),
        ("offsight/table", json!({ "expression": "table", "limit": 100_001 }), INVALID_PARAMS),
        ("offsight/open", json!({}), REQUEST_FAILED),
        ("offsight/open", json!({ "core": "Cargo.toml" }), REQUEST_FAILED),
        ("textDocument/hover", json!({ "textDocument": { "uri": "no uri" } }), INVALID_PARAMS),
        ("workspace/executeCommand", json!({ "command": "x", "arguments": [1] }), INVALID_PARAMS),
    ] {
        assert_eq!(client.fail(method, params.clone())["code"], code, "{method} {params}");
    }
    client.notify("offsight/nothing", Value::Null);
    client.notify("$/cancelRequest", json!([]));
    client.write(&framed(r#"{"id": 77, "result": null}"#));
    client.notify("textDocument/didChange", json!({}));
    assert!(client.told("window/logMessage")["message"].as_str().unwrap().starts_with("textDocument/didChange: "));
    assert_eq!(client.value("counter"), "5");
}

#[test]
fn a_scan_that_would_take_hours_reports_progress_and_is_cancelled() {
    let mut client = Client::at("tour/main");
    let scan = json!({ "expression": "i < -outer", "for": ["i in 0..1000000000000"], "workDoneToken": "scan" });
    let id = client.send("offsight/where", scan);
    assert_eq!(client.told("$/progress")["token"], "scan");
    client.notify("$/cancelRequest", json!({ "id": id }));
    assert_eq!(client.response()["error"]["code"], CANCELLED);
    assert_eq!(client.value("counter"), "5");
}
