//! The two commands' text, JSON, exit statuses and messages for bad input.

use std::process::Output;

use crate::common::{offsight, printed, recorded};

fn run(stop: &str, arguments: &[&str]) -> Output {
    offsight().args(arguments).args(["--no-compile", "--core"]).arg(recorded(stop)).output().unwrap()
}

#[track_caller]
fn assert_says(output: &Output, status: i32, part: &str) {
    let text = printed(output);
    assert!(output.status.code() == Some(status) && text.contains(part), "{}, no `{part}` in:\n{text}", output.status);
}

#[test]
fn runs_of_matches_fold_along_every_axis_and_failures_are_explained() {
    let ranges = ["--for", "i in 0..8", "--for", "j in 0..6", "--for", "k in 0..8"];
    let output = run("sycl_first/kernel", &[&["where", "anAccessor[i][j][k] > 1100"][..], &ranges].concat());
    let expected = "\
i = 2, j = 2, k = 4..=6
i = 2, j = 3..=5, k = 0..=6
i = 3..=7, j = 0..=5, k = 0..=6
234 matches in 384 places
48 places have no value, starting with i = 0, j = 0, k = 7
error[out-of-range]: index 7 is out of range: the bound is 7
  |
1 | anAccessor[i][j][k] > 1100
  | ^^^^^^^^^^^^^^^^^^^
";
    assert_says(&output, 1, expected);
}

#[test]
fn json_has_a_line_for_each_match_and_nothing_else() {
    let output = run(
        "cpp_language/objects",
        &["where", "--json", "--for", "i in 0..2", "--for", "j in 0..4", "-grid[i][j] < -4"],
    );
    assert_eq!(str::from_utf8(&output.stdout).unwrap(), "{\"index\":[1,1]}\n{\"index\":[1,2]}\n");
    assert_says(&output, 1, "2 places have no value");
    assert_says(
        &run("cpp_language/worker", &["where", "--json", "perThread == 55"]),
        0,
        "{\"index\":[2],\"thread\":2,",
    );
}

#[test]
fn a_table_has_the_shape_of_its_value() {
    let expected = "     [0]  [1]  [2]\n[0]    1    2    3\n[1]    4    5    6\n6 elements (2 × 3) of type int\n";
    assert_says(&run("cpp_language/objects", &["table", "grid"]), 0, expected);
    let expected = "{\"index\":[1,2],\"ok\":true,\"value\":\"6\",\"scalar\":\"6\"}\n";
    assert_says(&run("cpp_language/objects", &["table", "--json", "grid"]), 0, expected);
}

#[test]
fn statistics_name_the_first_extremes_and_draw_a_histogram() {
    let output = run("cpp_language/objects", &["table", "--stats", "table"]);
    assert_says(&output, 0, "count       256\nminimum     -5  first at [200]\nmaximum     0   first at [0]\n");
    assert_says(&output, 0, "\n  -5    1 █\n  -4    0\n");
}

#[test]
fn statistics_say_what_they_leave_out() {
    let stats = |expression| run("tour/main", &["table", "--stats", "--for", "i in 0..3", expression]);
    assert_says(&stats("1.0 / i"), 0, "the extremes, the mean and the histogram leave out NaNs and infinities\n");
    assert!(!printed(&stats("1.0 * i")).contains("leave out"));
}

#[test]
fn a_length_or_a_label_may_be_wider_than_any_column() {
    let (length, name) = (format!("*cursor@(length{}- length + 2)", " ".repeat(70_000)), "i".repeat(70_000));
    assert_says(&run("tour/main", &["table", &length]), 0, "[0]  1  2\n");
    assert_says(&run("tour/main", &["table", "--for", &format!("{name} in 0..2"), "7"]), 0, "i = 0  7\n");
}

#[test]
fn bad_input_gets_a_clear_message() {
    let cases: [(&[&str], i32, &str); 13] = [
        (&["where", "--for", "i in 3..length", "i"], 2, "the range of `i` is empty: it is 3..3"),
        (&["where", "--for", "i in 5..2", "i"], 2, "the range of `i` is reversed"),
        (&["where", "--for", "i in 0..1L << 60", "i"], 2, "a scan takes at most 2^40"),
        (&["where", "--for", "i in 0..1L << 39", "--for", "j in 0..i", "i"], 2, "2^28 times at most"),
        (&["where", "--for", "i in 0..~0UL", "i"], 2, "an index is a `long`"),
        (&["where", "--for", "i in 0..most * 3", "i"], 1, "overflows `int`"),
        (&["where", "--for", "i = 0..3", "i"], 2, "is not a range"),
        (&["where", "--for", "i in 0..lenght", "i"], 1, "did you mean `length`?"),
        (&["where", "--for", "i in 0..3", "$n = i"], 1, "to compare, write `==`"),
        (&["table", "*wild@4"], 1, "cannot read memory at 0x700000c"),
        (&["table", "--stats", "circle"], 1, "`Circle` is not a number"),
        (&["table", "--npy", "no/such/folder.npy", "table"], 2, "its folder does not exist"),
        (&["table", "--png", "fixtures", "table"], 2, "it is not a regular file"),
    ];
    for (arguments, status, message) in cases {
        assert_says(&run("tour/main", arguments), status, message);
    }
}
