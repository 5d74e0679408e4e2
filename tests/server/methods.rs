//! The server's own methods.

use serde_json::{Value, json};

use crate::client::Client;
use crate::common::{self, fixture, recorded};

pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap_or_else(|| panic!("{list}")).iter().map(|item| &item[field]).collect()
}

#[test]
fn evaluate_returns_what_the_command_writes() {
    let (exe, core) = (fixture("stops/sycl_first/sycl_first"), recorded("sycl_first/kernel"));
    let mut client = Client::start(json!({ "exe": exe, "core": core }));
    for expression in ["(index + 5)[0]", "anAccessor[5][3][4]", "indx"] {
        let output = common::offsight().args(["eval", "--json", expression, "--core"]).arg(&core).output().unwrap();
        let mut written: Value = serde_json::from_slice(&output.stdout).unwrap();
        let mut answer = client.ask("offsight/evaluate", json!({ "expression": expression }));
        assert_eq!(answer["micros"].take().is_u64(), written["micros"].take().is_u64());
        assert_eq!(answer, written);
    }
    assert_eq!(client.value("index + 5"), "{37}");
}

#[test]
fn a_place_holds_for_its_request_unless_it_is_selected() {
    let mut client = Client::at("tour/bottom");
    let depth = |frame: Value| json!({ "expression": "depth", "thread": 1, "frame": frame });
    assert_eq!(client.ask("offsight/evaluate", depth(json!(2)))["value"], "2");
    assert_eq!(client.ask("offsight/evaluate", depth(json!("main")))["ok"], false);
    assert_eq!(client.value("depth"), "0");
    assert_eq!(client.ask("offsight/select", json!({ "frame": 1 }))["frame"]["function"], "descend");
    let error = client.fail("offsight/select", json!({ "thread": 1, "frame": 99 }));
    assert!(error["data"]["cause"].as_str().unwrap().starts_with("there is no frame 99"), "{error}");
    assert_eq!(client.value("depth"), "1");
}

#[test]
fn targets_are_opened_and_closed_and_the_latest_is_the_default() {
    let mut client = Client::start(Value::Null);
    assert_eq!(client.fail("offsight/threads", Value::Null)["data"]["cause"], "no program is open");
    let core = client.ask("offsight/open", json!({ "core": recorded("tour/main") }));
    assert_eq!((&core["target"], &core["thread"], &core["frame"]["line"]), (&json!(1), &json!(1), &json!(65)));
    client.ask("offsight/open", json!({ "exe": fixture("stops/tour/tour"), "at": "tour.cpp:38" }));
    assert_eq!(client.value("whatis twice"), "int");
    assert_eq!(client.ask("offsight/evaluate", json!({ "expression": "outer", "target": 1 }))["value"], "8");
    client.ask("offsight/close", json!({ "target": 2 }));
    assert_eq!(client.value("outer"), "8");
    assert_eq!(client.fail("offsight/close", json!({ "target": 2 }))["data"]["cause"], "target 2 is not open");
}

#[test]
fn threads_frames_and_locals_are_listed() {
    let mut client = Client::at("tour/bottom");
    assert_eq!(column(&client.ask("offsight/threads", Value::Null)["threads"], "number"), [1]);
    let page = client.ask("offsight/frames", json!({ "thread": 1, "start": 2, "count": 2 }));
    assert_eq!(column(&page["frames"], "function"), ["descend", "main"]);
    assert_eq!(page["more"], true);
    assert_eq!(client.ask("offsight/frames", json!({ "start": u64::MAX })), json!({ "frames": [], "more": false }));
    let frame = client.ask("offsight/locals", json!({ "frame": 2 }));
    assert_eq!(column(&frame["locals"], "name"), ["depth", "twice"]);
    assert_eq!(column(&frame["locals"], "value"), ["2", "4"]);
}

#[test]
fn children_come_in_pages_and_a_path_leads_to_theirs() {
    let mut client = Client::at("cpp_language/objects");
    let page = client.ask("offsight/children", json!({ "expression": "points", "start": 1, "count": 5 }));
    assert_eq!(page["total"], 3);
    assert_eq!(column(&page["children"], "name"), ["[1]", "[2]"]);
    assert_eq!(column(&page["children"], "children"), [2, 2]);
    let members = client.ask("offsight/children", json!({ "expression": "points", "path": [2] }));
    assert_eq!(
        members["children"][1],
        json!({ "name": "y", "ok": true, "type": "int", "value": "6", "scalar": "6", "children": 0 })
    );
    for (expression, index, code) in [("points", u64::MAX, "out-of-range"), ("nothing", 0, "unknown-name")] {
        let refused = client.ask("offsight/children", json!({ "expression": expression, "path": [index] }));
        assert_eq!(refused["error"]["code"], code);
    }
}

#[test]
fn an_expression_is_completed_lowered_and_given_its_instantiation() {
    let mut client = Client::at("tour/main");
    let completion = client.ask("offsight/complete", json!({ "text": "1 + view.r" }));
    assert_eq!(completion, json!({ "start": 9, "candidates": ["rows"] }));
    let suggested = client.ask("offsight/suggest", json!({ "expressions": ["box.unused()", "nothing"] }));
    assert!(suggested["code"].as_str().unwrap().contains("unused"), "{suggested}");
    assert_eq!(column(&suggested["refusals"], "expr"), ["nothing"]);

    let mut client = Client::at("sycl_first/kernel");
    let lowered = client.ask("offsight/lower", json!({ "expression": "anAccessor[5][3][4]" }));
    assert_eq!(client.value(lowered["plain"].as_str().unwrap()), "1234");
    assert_eq!(client.ask("offsight/lower", json!({ "expression": "1 +" }))["error"]["code"], "syntax");
}

#[test]
fn a_lane_holds_for_its_request_unless_it_is_selected() {
    let mut client = Client::start(json!({ "core": fixture("cuda/blur-debug.nvcore.xz"), "frame": "blur" }));
    let exited = client.ask("offsight/evaluate", json!({ "expression": "gid", "thread": [7, 7, 0] }));
    assert_eq!(exited["error"]["code"], "no-such-lane");
    assert_eq!(client.value("gid"), "85");
    client.ask("offsight/select", json!({ "block": [1, 0, 0] }));
    let selected = client.ask("offsight/select", json!({ "thread": [4, 6, 0], "frame": "blur" }));
    assert_eq!(selected["lane"], json!({ "grid": 1, "block": [1, 0, 0], "thread": [4, 6, 0] }));
    assert_eq!(client.value("gid"), "204");
}
