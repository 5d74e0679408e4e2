//! The repl's commands, and how much the command says.

mod common;

use std::io::Write;

use common::{offsight_alone, printed};

const MAIN: &str = "fixtures/stops/tour/main.core";
const BOTTOM: &str = "fixtures/stops/tour/bottom.core";
const KERNEL: &str = "fixtures/stops/sycl_first/kernel.core";

fn run(arguments: &[&str], input: &str) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    printed(&offsight_alone().args(arguments).stdin(file.reopen().unwrap()).output().unwrap())
}

/// The lines after those that name the first place.
fn repl(core: &str, input: &str) -> Vec<String> {
    let text = run(&["repl", "--core", core, "--no-compile", "--source-dir", "fixtures/suites"], input);
    text.lines().skip(2).map(String::from).collect()
}

fn without_addresses(lines: Vec<String>) -> Vec<String> {
    lines.iter().map(|line| line.split_once(':').unwrap().1.trim().to_string()).collect()
}

#[test]
fn list_shows_the_line_and_goes_on() {
    let lines = repl(BOTTOM, "list\nlist\nlist larger\nlist tour.cpp:65");
    assert_eq!(lines[5], "> 40 |     STOP(bottom);");
    assert!(lines[10].starts_with("  45 |"), "{lines:#?}");
    assert!(lines[25].contains("T larger(T a, T b)") && lines[35].contains("STOP(main)"), "{lines:#?}");
}

#[test]
fn bt_and_f_take_numbers() {
    let lines = repl(BOTTOM, "f 1\nbt 2\ninfo args\ninfo threads");
    assert_eq!(lines[0], "thread 1, frame 1: descend at ./tour.cpp:39");
    let stack = ["  #0  descend at ./tour.cpp:40", "> #1  descend at ./tour.cpp:39", "  more frames follow"];
    assert_eq!(lines[2..6], [&stack[..], &["depth = 1"]].concat());
    assert!(lines[6].starts_with("> thread 1 ") && lines[6].ends_with("descend at ./tour.cpp:40"), "{lines:#?}");
}

#[test]
fn x_reads_memory_in_gdbs_formats() {
    let lines = repl(MAIN, "x/5dw table + 0 \nx/2xh cursor + 1\nx/4fw samples\nx/3c alarm");
    let lines = without_addresses(lines);
    assert_eq!(
        [&lines[0], &lines[2], &lines[3], &lines[4]],
        ["1  2  3  4", "0x0002  0x0000", "0.0   1.0   2.0  -1.0", "'r'  'e'  'd'"]
    );
    assert!(repl(MAIN, "x/s alarm")[0].ends_with(r#""red\033[31m\n""#));
    assert!(repl(MAIN, "x/99999x table")[0].contains("1 to 4096"));
}

#[test]
fn disassemble_marks_the_pc_and_names_what_is_called() {
    let lines = repl(BOTTOM, "up\ndisassemble");
    let at = lines.iter().position(|line| line.starts_with("=>")).unwrap();
    assert!(lines[at - 1].contains("call ") && lines[at - 1].ends_with("<descend>"), "{lines:#?}");
    assert!(repl(BOTTOM, "x/2i descend")[1].ends_with("mov    %rsp,%rbp"));
}

#[test]
fn registers_are_those_of_the_frame() {
    let lines = repl(BOTTOM, "info registers");
    assert_eq!(lines.len(), 17);
    assert!(lines[16].starts_with("rip") && lines[16].contains("<descend"), "{lines:#?}");
    let lines = repl(BOTTOM, "up\ni r");
    assert!(lines.iter().all(|line| !line.starts_with("rax")) && lines.last().unwrap().contains("not saved"));
}

#[test]
fn a_variable_keeps_its_name() {
    assert_eq!(repl(MAIN, "$x = 1\ntable\ntable + 1 == cursor + 1\nx")[1..3], ["$1 = {1, 2, 3, 4}", "$2 = true"]);
    assert!(repl(MAIN, "i + 1")[0].starts_with("error[unknown-name]"));
}

#[test]
fn a_table_has_a_column_for_each_expression() {
    let expected =
        ["       table[i]  samples[i] * 2", "i = 0         1               0", "i = 1         2               2"];
    assert_eq!(repl(MAIN, "table --for 'i in 0..2' table[i]; samples[i] * 2")[1..], expected);
    let json = run(&["table", "--core", MAIN, "--json", "--limit", "1", "table", "samples"], "");
    assert!(json.lines().nth(1).unwrap().starts_with(r#"{"expr":"samples","index":[0]"#), "{json}");
    assert!(run(&["table", "--core", MAIN, "table", "length"], "").contains("different shapes"));
}

#[test]
fn a_note_on_missing_code_is_one_line_and_comes_once() {
    let eval = |flags: &[&str]| {
        let arguments = [&["eval", "--core", KERNEL, "--no-compile", "--file", "-"], flags].concat();
        run(&arguments, "// The next work-item.\nindex + 1 // as an id\n\nindex + 2")
    };
    let text = eval(&[]);
    assert_eq!(text.lines().count(), 4, "{text}");
    assert!(text.lines().nth(2).unwrap().ends_with("never instantiated; see `suggest`"), "{text}");
    assert_eq!(eval(&["--verbose"]).matches("to give the program this code").count(), 1);
}
