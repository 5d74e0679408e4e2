//! Functions and kernels by name, line and address.

use serde_json::{Value, json};

use crate::client::{Client, uri};
use crate::common::{self, fixture};
use crate::hover::position;
use crate::methods::column;

/// The lines of JSON that a command writes about the tour's executable.
fn written(arguments: &[&str]) -> Value {
    let output = common::offsight().args(arguments).args(["--json", "--exe"]).arg(fixture("stops/tour/tour")).output();
    serde_json::Deserializer::from_slice(&output.unwrap().stdout).into_iter::<Value>().map(Result::unwrap).collect()
}

#[test]
fn resolve_gives_the_commands_locations_or_near_names() {
    let mut client = Client::start(json!({ "exe": fixture("stops/tour/tour") }));
    let found = client.ask("offsight/resolve", json!({ "query": "brightness" }));
    assert_eq!(column(&found["locations"], "line"), [28, 29]);
    assert_eq!(found["locations"], written(&["resolve", "brightness"]));
    let missed = client.ask("offsight/resolve", json!({ "query": "descnd" }));
    assert_eq!((&missed["locations"], &missed["near"][0]), (&json!([]), &json!("descend")));
}

#[test]
fn an_editor_finds_a_function_by_a_part_of_its_name_or_from_a_call() {
    let (mut client, file) = (Client::at("tour/main"), fixture("suites/tour.cpp"));
    let start = json!({ "line": 35, "character": 0 });
    let descend = json!({ "uri": uri(&file), "range": { "start": start, "end": start } });
    let symbols = client.ask("workspace/symbol", json!({ "query": "desce" }));
    assert_eq!((&symbols[0]["name"], &symbols[0]["location"]), (&json!("descend(int)"), &descend));
    let mut definition = |marked| {
        client.ask(
            "textDocument/definition",
            json!({ "textDocument": { "uri": uri(&file) }, "position": position(&file, marked) }),
        )
    };
    assert_eq!(definition("+ des^cend(2)"), json!([descend]));
    assert_eq!(definition("img::^brightness(1L)").as_array().unwrap().len(), 2);
    assert_eq!(definition("+ ^outer"), json!([]));
}

#[test]
fn symbolize_gives_the_commands_answers() {
    let (mut client, exe) = (Client::start(Value::Null), fixture("stops/tour/tour"));
    let address = written(&["resolve", "descend"])[0]["address"].as_u64().unwrap();
    let text = format!("{address:#x}");
    let found = client.ask("offsight/symbolize", json!({ "exe": exe, "addresses": [address, text, 0] }));
    assert_eq!(found["answers"], written(&["symbolize", &text, &text, "0"])[0]);
    assert_eq!(found["answers"][0]["Symbol"][0]["Line"], 36);
    assert_eq!(client.fail("offsight/symbolize", json!({ "exe": exe, "addresses": ["12"] }))["code"], -32602);
}
