//! `offsight resolve`.

use std::process::Output;

use serde_json::{Value, json};

use crate::common::{offsight, printed};
use crate::{Sample, contents, locator};

fn resolve(sample: &Sample, arguments: &[&str]) -> Output {
    offsight().args(["resolve", "--exe"]).arg(&sample.path).args(arguments).output().unwrap()
}

#[test]
fn json_has_a_line_for_each_location() {
    let output = resolve(&Sample::new("kernels-clang-hip"), &["--json", "--arch", "gfx90a", "kernels.hip:22"]);
    let location: Value = serde_json::from_slice(&output.stdout).unwrap();
    let fields = ["role", "arch", "name", "symbol", "line"].map(|name| &location[name]);
    assert_eq!(json!(fields), json!(["kernel", "gfx90a", "app::plain", "_ZN3app5plainEPii", 22]));
    assert_eq!(location["address"], location["statements"][0]["address"]);
}

#[test]
fn json_escapes_the_controls_that_it_could_let_through() {
    let output = resolve(&Sample::holding("a\u{9b}2J", &contents("reverse.zebin")), &["--json", "reverse"]);
    assert!(printed(&output).contains(r"a\u009b2J") && !printed(&output).contains('\u{9b}'), "{}", printed(&output));
}

#[test]
fn a_miss_exits_with_1_and_a_bad_file_with_2() {
    let miss = resolve(&Sample::new("reverse.zebin"), &["revers\x1b"]);
    assert_eq!(miss.status.code(), Some(1));
    assert!(printed(&miss).contains("did you mean `reverse`?") && !miss.stderr.contains(&0x1b), "{}", printed(&miss));
    assert_eq!(resolve(&Sample::holding("script", b"#!/bin/sh"), &["main"]).status.code(), Some(2));
}

#[test]
fn a_damaged_container_is_a_warning() {
    let mut file = contents("kernels-clang-hip-ccob");
    let start = file.windows(4).position(|window| window == b"CCOB").unwrap();
    file[start + 32] ^= 0xff;
    let output = resolve(&Sample::holding("app", &file), &["main"]);
    assert!(output.status.success() && printed(&output).contains("was skipped: it does not inflate"));
    assert!(output.stdout.starts_with(b"function"));
}

#[test]
fn damage_anywhere_in_an_image_never_panics() {
    let whole = contents("reverse.zebin");
    let mut found = 0;
    // From the symbol table on; before it there are only instructions.
    for at in (0x15c0..whole.len()).step_by(61) {
        let mut file = whole.clone();
        file[at] = !file[at];
        let sample = Sample::holding("image", &file);
        for request in ["reverse", "reverse.cl:4"] {
            found += locator(&sample.path).locate(request).unwrap().locations.len();
        }
    }
    assert!(found > 200, "most damage leaves the kernel to be found, but it was found {found} times");
}
