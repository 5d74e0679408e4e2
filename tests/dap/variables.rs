//! Scopes, variables, watches and memory.

use serde_json::{Value, json};

use crate::client::{Client, list, shown, text};

fn names(variables: &[Value]) -> Vec<&str> {
    variables.iter().map(|it| it["evaluateName"].as_str().unwrap_or("none")).collect()
}

#[test]
fn each_evaluate_name_gives_its_variables_value() {
    for stop in [
        "std_containers/main",
        "tour/main",
        "tour/lambda",
        "cpp_language/objects",
        "cpp_language/scopes",
        "cpp_optimised/registers",
        "cpp_optimised/inlined",
        "sycl_first/kernel",
        "sycl_first/host",
    ] {
        let mut client = Client::at(stop);
        let locals = client.scope(0);
        assert!(client.check_names(&locals, 3) > 0, "{stop}");
    }
}

#[test]
fn containers_and_wrappers_open_to_what_they_hold() {
    let mut client = Client::at("std_containers/main");
    for (whole, first, name) in [
        ("ages", r#"["ash"] = 40"#, r#"ages["ash"]"#),
        ("chosen", "[0] = 10", "*std::next(chosen.begin(), 0)"),
        ("shared", "id = 2", "shared->id"),
        ("block", "* = 7", "block[0]"),
        ("some", "[0] = 17", "some.value()"),
        ("choice", "[1] = 2.5", "std::get<1>(choice)"),
        ("triple", "[0] = 1", "std::get<0>(triple)"),
        ("z", "[0] = 3", "z.real()"),
        ("mask", "[0] = true", "mask[0]"),
        ("favourite", "id = 1", "favourite.get().id"),
    ] {
        let children = client.expand(whole);
        assert_eq!((shown(&children)[0].as_str(), names(&children)[0]), (first, name));
    }
    assert_eq!(client.expand("triple")[2]["type"], "double");
    assert_eq!(client.watch("empty")["variablesReference"], 0);
}

#[test]
fn a_pointer_opens_to_the_members_of_its_real_class() {
    let mut client = Client::at("tour/main");
    let members = client.expand("shape");
    assert_eq!(shown(&members), ["<Shape> = {id = 7}", "radius = 1.5"]);
    assert_eq!(names(&members)[1], "(dynamic_cast<const Circle &>(*shape)).radius");
    assert_eq!(shown(&client.children(&members[0])), ["id = 7"]);
    assert!(shown(&client.expand("wild"))[0].starts_with("* = <cannot read memory at 0x7000000"));
    assert!(text(&client.watch("alarm")["result"]).ends_with(r#""red\033[31m\n""#));
}

#[test]
fn what_the_optimiser_split_or_dropped_is_shown_as_the_command_does() {
    assert_eq!(shown(&Client::at("cpp_optimised/registers").expand("bits")), ["low = 9", "high = -6"]);
    for stop in ["cpp_optimised/inlined", "cpp_optimised/entry"] {
        let local = |local: offsight::Local| {
            format!("{} = {}", local.name, local.value.unwrap_or_else(|refusal| format!("<{refusal}>")))
        };
        let expected: Vec<String> = crate::common::open(stop).locals().into_iter().map(local).collect();
        assert_eq!(shown(&Client::at(stop).scope(0)), expected);
    }
}

#[test]
fn an_accessor_opens_row_by_row() {
    let mut client = Client::at("sycl_first/kernel");
    let planes = client.expand("anAccessor");
    assert_eq!((planes.len(), shown(&planes)[5].as_str()), (8, "[5] = 6 × 7 elements"));
    let rows = client.children(&planes[5]);
    assert_eq!(shown(&rows)[3], "[3] = {1230, 1231, 1232, 1233, 1234, 1235, 1236}");
    let element = client.page(&rows[3], json!({ "start": 4, "count": 1 }));
    assert_eq!((shown(&element), names(&element)), (vec!["[4] = 1234".into()], vec!["anAccessor[5][3][4]"]));
}

#[test]
fn pages_and_filters_may_reach_beyond_the_end() {
    let mut client = Client::at("tour/main");
    let (table, ring) = (client.watch("table"), client.watch("ring"));
    assert_eq!((&table["indexedVariables"], &ring["namedVariables"]), (&json!(4), &json!(2)));
    assert_eq!(shown(&client.page(&table, json!({ "start": 3, "count": u64::MAX, "filter": "indexed" }))), ["[3] = 4"]);
    assert_eq!(client.page(&table, json!({ "start": u64::MAX, "count": 5 })).len(), 0);
    assert_eq!(client.page(&table, json!({ "filter": "named" })).len(), 0);
    assert_eq!(client.page(&ring, json!({ "filter": "indexed" })).len(), 0);
    assert_eq!(client.page(&ring, json!({ "filter": "named", "count": 0 })).len(), 2);
}

#[test]
fn hex_changes_integers_alone() {
    let mut client = Client::at("tour/main");
    let (circle, hex) = (client.watch("circle"), json!({ "format": { "hex": true } }));
    let members = client.page(&circle, hex.clone());
    assert_eq!(shown(&client.page(&members[0], hex)), ["id = 0x7"]);
    assert_eq!(members[1]["value"], "1.5");
    let request = json!({ "expression": "most", "frameId": client.frame["id"], "format": { "hex": true } });
    assert_eq!(client.ask("evaluate", request)["result"], "0x7fffffff");
}

#[test]
fn a_watch_is_any_expression_and_a_refusal_has_its_remedy() {
    let mut client = Client::at("tour/main");
    assert_eq!(client.watch("whatis table")["result"], "int[4]");
    assert_eq!(shown(&client.expand("*cursor@2")), ["[0] = 1", "[1] = 2"]);
    assert!(client.evaluate("watch", "lenght").unwrap_err().contains("did you mean `length`"));
    assert!(text(&client.event("output")["output"]).contains("rests on the binary alone"));
    assert_eq!(client.watch("most + 1")["result"], "-2147483648");
    assert!(text(&client.event("output")["output"]).contains("signed-overflow"));
    // Without a frame, the scope is the global one.
    assert_eq!(client.ask("evaluate", json!({ "expression": "late" }))["result"], "1");
    assert!(client.attempt("evaluate", json!({ "expression": "length" })).is_err());
}

#[test]
fn registers_are_those_that_the_frame_still_has() {
    let mut client = Client::at("tour/bottom");
    let registers = client.scope(1);
    assert!(client.check_names(&registers, 0) >= 17);
    client.frame = client.ask("stackTrace", json!({ "threadId": 1 }))["stackFrames"][1].take();
    assert!((1..registers.len()).contains(&client.scope(1).len()));
}

#[test]
fn memory_is_read_up_to_its_first_gap() {
    let mut client = Client::at("tour/main");
    let table = client.watch("table")["memoryReference"].take();
    assert_eq!(client.watch("cursor")["memoryReference"], table);
    let read = client.ask("readMemory", json!({ "memoryReference": table, "offset": 4, "count": 6 }));
    assert_eq!((&read["data"], &read["unreadableBytes"]), (&json!("AgAAAAMA"), &json!(0)));
    let all = client.ask("readMemory", json!({ "memoryReference": table, "count": u64::MAX }));
    assert!(text(&all["data"]).starts_with("AQAAAAIA") && all["unreadableBytes"].as_u64() > Some(0));
    let wild = client.ask("readMemory", json!({ "memoryReference": "0x7000000", "count": 16 }));
    assert_eq!(wild, json!({ "address": "0x7000000", "data": "", "unreadableBytes": 16 }));
    client.ask("readMemory", json!({ "memoryReference": "0xffffffffffffffff", "count": 16 }));
    for (reference, offset) in [("0x10", -17), ("table", 0), ("0x10@9", 0), ("", 0)] {
        assert!(
            client
                .attempt("readMemory", json!({ "memoryReference": reference, "offset": offset, "count": 1 }))
                .is_err()
        );
    }
}

#[test]
fn code_and_modules_are_listed() {
    let mut client = Client::at("tour/bottom");
    let pc = client.frame["instructionPointerReference"].clone();
    let request = json!({ "memoryReference": pc, "instructionOffset": -200, "instructionCount": 203 });
    let code = list(client.ask("disassemble", request), "instructions");
    assert_eq!((code.len(), &code[200]["address"], &code[0]["instruction"]), (203, &pc, &json!("??")));
    assert!(text(&code[199]["symbol"]).starts_with("descend+"), "{}", code[199]);

    let modules = client.ask("modules", json!({ "moduleCount": 1 }));
    assert_eq!((&modules["modules"][0]["name"], &modules["modules"][1]), (&json!("tour"), &Value::Null));
    assert_eq!(modules["modules"][0]["symbolStatus"], "debug info is loaded");
    assert_eq!(client.ask("modules", json!({ "startModule": modules["totalModules"] }))["modules"], json!([]));
}

#[test]
fn an_array_is_plotted() {
    let mut client = Client::at("tour/main");
    let plot = client.ask("offsight/plot", json!({ "expression": "samples", "frameId": client.frame["id"] }));
    assert_eq!(plot["values"], json!([0.0, 1.0, 2.0, -1.0, 3.0, 4.0, 5.0, -1.0]));
    assert!(plot["report"]["maximum"] == "5" && text(&plot["picture"]).starts_with("iVBORw0KGgo"));
    assert!(client.attempt("offsight/plot", json!({ "expression": "ring", "frameId": client.frame["id"] })).is_err());
}
