//! The limits of `docs/limits.md`, each tried from both sides under a cap on memory and processor time.

mod common;

use std::fs;

use common::cost::{capped, sum_of};
use common::{offsight_alone, printed, recorded};

/// What the command prints, given `input` in a file of that name. It must end by itself, and not by a cap.
#[track_caller]
fn run(arguments: &[&str], input: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), input).unwrap();
    let mut command = offsight_alone();
    command.current_dir(&folder).args(arguments).arg("--core").arg(recorded("tour/main"));
    let output = capped(&command).output().unwrap();
    let text = printed(&output);
    assert!(matches!(output.status.code(), Some(0..=2)) && text.len() < 32 << 10, "{}: {text:.500}", output.status);
    text
}

#[track_caller]
fn check(expression: &str, expected: &str) {
    let text = run(&["eval", "--file", "input"], expression);
    assert!(text.contains(expected), "{expression:.60}: {text:.500}");
}

fn nested(depth: usize, open: &str, middle: &str, close: &str) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn an_expression_may_have_a_mebibyte() {
    check(&sum_of(100_000, "outer"), "= 800000");
    check(&sum_of(140_000, "outer"), "longer than 1048576 bytes");
    check(&"x".repeat(65 << 20), "64 MiB");
}

#[test]
fn brackets_nest_256_deep() {
    for (open, close) in [("(", ")"), ("table[", "-1]"), ("larger(0,", ")"), ("int{", "}")] {
        check(&nested(256, open, "1", close), "= 1");
        check(&nested(100_000, open, "1", close), "more than 256 deep");
    }
}

#[test]
fn a_thousand_operators_stack() {
    for (before, after) in [("", "*1"), ("+ ", ""), ("(long)", ""), ("0?0:", ""), ("0,", "")] {
        check(&nested(1000, before, "7", after), "= 7");
        check(&nested(100_000, before, "7", after), "more than 1024 deep");
    }
}

#[test]
fn an_expression_that_doubles_at_each_level_is_refused() {
    check(&nested(8, "decltype(", "1", "){}"), "= 0");
    check(&nested(100, "decltype(", "1", "){}"), "error[limit]");
}

#[test]
fn temporaries_are_bounded_in_number() {
    check(&sum_of(10_000, "Box<int>{1}.item"), "= 10000");
    check(&sum_of(20_000, "Box<int>{1}.item"), "too much memory for its temporaries");
}

#[test]
fn a_huge_value_is_shown_in_part() {
    check("*table@2000000000", "more}");
    check("*(char (*)[99999999999])heap", "more}");
    check(&format!("\"{}\"", "ab".repeat(100_000)), "\"...");
}

#[test]
fn a_scan_has_at_most_16_ranges_and_a_trillion_places() {
    let scan = |count: usize, end: &str| {
        let ranges: Vec<String> = (0..count).map(|number| format!("--for=i{number} in 0..{end}")).collect();
        run(&[vec!["where", "--limit", "1", "i0 == 0"], ranges.iter().map(String::as_str).collect()].concat(), "")
    };
    assert!(!scan(16, "2").contains("error") && !scan(1, "1L << 40").contains("error"));
    for refused in [scan(17, "2"), scan(1, "(1L << 40) + 1"), scan(16, "1L << 40")] {
        assert!(refused.contains("error"), "{refused}");
    }
}
