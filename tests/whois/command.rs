//! The command's text, JSON and exit status.

use serde_json::{Value, json};

use crate::common::{offsight_alone, printed};

const TOUR: [&str; 4] = ["--core", "fixtures/stops/tour/bottom.core", "--frame", "main"];
const BLUR: [&str; 2] = ["--core", "fixtures/cuda/blur-debug.nvcore.xz"];

fn run(command: &[&str], target: &[&str]) -> (i32, String) {
    let output = offsight_alone().args(command).args(target).output().unwrap();
    (output.status.code().unwrap(), printed(&output))
}

fn first_line((_, text): (i32, String)) -> Value {
    serde_json::from_str(text.lines().next().unwrap()).unwrap()
}

#[test]
fn whois_writes_a_name_a_file_and_a_line_or_why_it_cannot() {
    let line = first_line(run(&["whois", "--json", "cursor + 2"], &TOUR));
    assert_eq!([&line["name"], &line["file"], &line["line"]], [&json!("table[2]"), &json!("./tour.cpp"), &json!(52)]);
    let (status, text) = run(&["whois", "cursor + 2"], &TOUR);
    assert!(status == 0 && text.contains("is `table[2]`, of type `int`\n  declared at ./tour.cpp:52"), "{text}");

    let refused = run(&["whois", "--json", "wild"], &TOUR);
    assert_eq!(refused.0, 1);
    let line = first_line(refused);
    assert_eq!([&line["name"], &line["error"]["code"]], [&Value::Null, &json!("unknown-address")]);
    assert_eq!([run(&["whois"], &TOUR).0, run(&["whois", "--mappings"], &TOUR).0], [2, 2]);
}

#[test]
fn threads_ends_with_who_waits_for_whom() {
    let (_, text) = run(&["threads"], &BLUR);
    for words in ["138 lanes wait at the explicit barrier in blur<float, 8> at", "not arrived: 47 lanes in park at"] {
        assert!(text.contains(words), "{text}");
    }
    let barrier = &first_line(run(&["threads", "--json"], &BLUR))["barriers"][0];
    let fields = [&barrier["line"], &barrier["inserted"], &barrier["missing"][0]["frame"]["line"]];
    assert_eq!(fields, [&json!(107), &json!(false), &json!(58)]);
}
