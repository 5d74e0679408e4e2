//! A GPU's dump.

use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::common::{fixture, offsight_alone};

fn blur(mut place: Value) -> Value {
    place["core"] = json!(fixture("cuda/blur-debug.nvcore.xz"));
    place
}

#[test]
fn threads_are_the_groups_of_lanes_and_any_lane_can_join_them() {
    let mut client = Client::open(blur(json!({})));
    let groups = client.thread_names();
    assert_eq!(
        groups[..2],
        ["block (2,0,0) thread (5,2,0), at fault: fetch", "15 lanes, as block (2,0,0) thread (1,0,0): park"]
    );
    assert_eq!(client.stopped["reason"], "exception");
    assert!(
        text(&client.ask("exceptionInfo", json!({ "threadId": 1 }))["description"])
            .starts_with("illegal address in fetch")
    );
    assert!(client.scope(1).iter().any(|register| register["name"] == "R0"));

    client.console("block 1,0,0 thread 4,6,0");
    assert_eq!(client.event("thread")["threadId"], groups.len() + 1);
    client.follow_stop();
    assert!(client.thread_names()[groups.len()].starts_with("block (1,0,0) thread (4,6,0)"));
    assert_eq!(client.watch("threadIdx.y")["result"], "6");
    let locals = client.scope(0);
    assert!(client.check_names(&locals, 2) > 0);
    assert!(client.evaluate("repl", "block 9,0,0").unwrap_err().contains("there is no block (9,0,0)"));
}

#[test]
fn each_lane_has_its_own_memory() {
    let mut client = Client::open(blur(json!({})));
    let mut history = |thread: u32| {
        client.frame = client.ask("stackTrace", json!({ "threadId": thread }))["stackFrames"][2].take();
        let reference = client.watch("history")["memoryReference"].take();
        client.ask("readMemory", json!({ "memoryReference": reference, "count": 3 }))["data"].take()
    };
    // 850 and 170.
    assert_eq!([history(1), history(2)], ["UgMA", "qgAA"]);
}

#[test]
fn attach_chooses_the_lane() {
    let mut client = Client::open(blur(json!({ "block": [2, 0, 0], "thread": [3, 1, 0] })));
    assert_eq!(client.stopped["threadId"], 2);
    assert_eq!(client.watch("threadIdx.x")["result"], "3");

    let mut client = Client::start(offsight_alone());
    client.ask("initialize", json!({}));
    assert!(client.attempt("attach", blur(json!({ "block": [9, 0, 0] }))).unwrap_err().contains("gridDim is"));
}
