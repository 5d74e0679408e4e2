//! The command's contract: flags, output, exit statuses, and messages for bad input.

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Output, Stdio};

use common::{offsight_alone, printed};
use serde_json::{Value, json};

const KERNEL: &str = "fixtures/stops/sycl_first/kernel.core";
const HOST: &str = "fixtures/stops/sycl_first/host.core";
const EXECUTABLE: &str = "fixtures/stops/sycl_first/sycl_first";

fn run_with_input(arguments: &[&str], input: &str) -> Output {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    offsight_alone().args(arguments).stdin(file.reopen().unwrap()).output().unwrap()
}

fn run(arguments: &[&str]) -> Output {
    run_with_input(arguments, "")
}

fn json_lines(output: &Output) -> Vec<Value> {
    String::from_utf8_lossy(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_says(output: &Output, status: i32, parts: &[&str]) {
    let text = printed(output);
    assert_eq!(output.status.code(), Some(status), "{text}");
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn eval_names_the_place_and_notes_what_was_never_instantiated() {
    let output = run(&["eval", "--core", KERNEL, "index + 5", "anAccessor[5][3][4]"]);
    let place = ["thread 1, frame 0: ", "sycl_first.cpp:"];
    assert_says(&output, 0, &place);
    assert_says(&output, 0, &["index + 5 = {37}", "[4] = 1234", "note[never-instantiated]"]);
}

#[test]
fn json_has_a_line_for_each_expression_whatever_happens_to_the_others() {
    let output =
        run(&["eval", "--core", KERNEL, "--no-calls", "1 + idnex", "(index + 5)[0]", "-1.5", "--json", "--no-compile"]);
    assert_eq!(output.status.code(), Some(1));
    let [refused, modelled, negative] = &json_lines(&output)[..] else { panic!("{}", printed(&output)) };
    assert_eq!(
        [&refused["expr"], &refused["ok"], &refused["error"]["span"]],
        [&json!("1 + idnex"), &json!(false), &json!([4, 9])]
    );
    assert_eq!([&modelled["value"], &modelled["scalar"], &modelled["via"]], ["37", "37", "model"]);
    assert_eq!(modelled["notes"][0]["code"], "never-instantiated");
    assert!(modelled["micros"].is_u64() && modelled["notes"][0]["suggestions"][0].is_string());
    assert_eq!([&negative["type"], &negative["scalar"], &negative["via"]], ["double", "-1.5", "builtin"]);
}

#[test]
fn without_models_missing_code_is_the_error() {
    let lines =
        json_lines(&run(&["eval", "--core", KERNEL, "--json", "--no-models", "index + 5", "anAccessor[5][3][4]"]));
    assert_eq!(lines.len(), 2);
    for line in lines {
        assert_eq!(line["error"]["code"], "never-instantiated");
        assert!(line["error"]["suggestions"][0].is_string(), "{line}");
    }
}

#[test]
fn the_form_of_an_expression_file_makes_no_difference() {
    let eval = |input| run_with_input(&["eval", "--core", KERNEL, "--file", "-"], input);
    let plain = eval("$i = index[0]\n$i + 1\n");
    assert_says(&plain, 0, &["$i + 1 = 33"]);
    assert_eq!(eval("\u{feff}$i = index[0]\r\n\r\n  \r\n$i + 1"), plain);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let mut command = offsight_alone();
    command.args(["eval", "--core", KERNEL, "--json", "--file", "-"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    writeln!(input, "6 * 7").unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains(r#""scalar":"42""#), "{first}");
    writeln!(input, "1").unwrap();
    drop(input);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), printed(&output).as_str()), (Some(0), ""));
}

#[test]
fn a_place_is_chosen_by_thread_and_frame() {
    assert_says(
        &run(&["eval", "--core", HOST, "--thread", "1", "--frame", "main", "hostIndex"]),
        0,
        &["main at", "= {32}"],
    );
    assert_says(&run(&["eval", "--core", HOST, "--frame", "1", "hostIndex"]), 1, &["no variables for this frame"]);
    assert_says(&run(&["eval", "--core", HOST, "--thread", "999", "1"]), 2, &["no thread 999", "offsight threads"]);
    assert_says(&run(&["eval", "--core", HOST, "--frame", "999", "1"]), 2, &["no frame 999", "has frames 0 to"]);
    assert_says(&run(&["eval", "--core", HOST, "--frame", "nowhere", "1"]), 2, &["no frame in `nowhere`"]);
}

#[test]
fn an_executable_alone_has_types_but_no_threads() {
    assert_says(&run(&["eval", "--exe", EXECUTABLE, "sizeof(sycl::id<3>)"]), 0, &["no process", "= 24"]);
    assert_says(&run(&["threads", "--exe", EXECUTABLE]), 2, &["no threads", "--core"]);
    assert_says(&run(&["eval", "--exe", EXECUTABLE, "--at", "absent.cpp:1", "1"]), 2, &["no code at"]);
}

#[test]
fn a_file_that_cannot_be_used_gets_its_cause_and_a_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let (cut, alone) = (folder.path().join("cut.core"), folder.path().join("alone.core"));
    let whole = fs::read(common::recorded("sycl_first/kernel")).unwrap();
    fs::write(&cut, &whole[..whole.len() / 2]).unwrap();
    fs::write(&alone, &whole).unwrap();
    let cases: [(&[&str], &str); 9] = [
        (&[], "no program was given"),
        (&["--core", "absent"], "no such file"),
        (&["--core", "Cargo.toml"], "not an ELF file"),
        (&["--core", EXECUTABLE], "not a core"),
        (&["--core", text(&cut)], "truncated"),
        (&["--core", text(&alone)], "`sycl_first` was not found"),
        (&["--core", KERNEL, "--exe", "fixtures/stops/tour/tour"], "does not match"),
        (&["--core", KERNEL, "--file", "absent"], "cannot read `absent`"),
        (&["--core", KERNEL, "--sysroot", "absent"], "no folder `absent`"),
    ];
    for (arguments, cause) in cases {
        assert_says(&run(&[&["eval", "1"], arguments].concat()), 2, &[cause, "help: "]);
    }
}

#[test]
fn an_executable_without_debug_info_is_named_as_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let bare = folder.path().join("bare");
    let mut bytes = fs::read(common::fixture("stops/sycl_first/sycl_first")).unwrap();
    let name = bytes.windows(12).rposition(|window| window == b".debug_info\0").unwrap();
    bytes[name + 1] = b'x';
    fs::write(&bare, bytes).unwrap();
    let output = run(&["eval", "--core", HOST, "--exe", text(&bare), "hostIndex"]);
    assert_says(&output, 1, &["error[no-debug-info]", "`bare` has no debug info", "-g"]);
}

#[test]
fn a_stripped_executable_is_named_as_the_cause_of_a_missing_frame() {
    let folder = tempfile::tempdir().unwrap();
    let (stripped, mut bytes) = (folder.path().join("tour"), fs::read(common::fixture("stops/tour/tour")).unwrap());
    // The count of section headers.
    bytes[60..64].fill(0);
    fs::write(&stripped, bytes).unwrap();
    let core = "fixtures/stops/tour/main.core";
    let output = run(&["eval", "--core", core, "--exe", text(&stripped), "--frame", "descend", "1"]);
    assert_says(&output, 2, &["no frame in `descend`", "the executable is stripped"]);
}

#[test]
fn a_deeply_nested_expression_is_refused_briefly() {
    let input = format!("{}1{}\n1 + 1", "(".repeat(100_000), ")".repeat(100_000));
    let output = run_with_input(&["eval", "--core", KERNEL, "--file", "-"], &input);
    assert_says(&output, 1, &["error[limit]", "help: ", "1 + 1 = 2"]);
    assert!(printed(&output).len() < 1000);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    for arguments in [&["--core", KERNEL][..], &["--core", KERNEL, "--json"], &["--core", "\x1b[2J"]] {
        let output = printed(&run(&[&["eval", "1 /* \x1b[2J \u{9b} */", "\x1b[2J\u{9b}"], arguments].concat()));
        assert!(!output.is_empty() && !output.contains(['\x1b', '\u{9b}']), "{output:?}");
    }
}

#[test]
fn models_come_from_the_option_and_from_the_users_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("offsight/models.toml");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, "[\"sycl::id<D>\"]\n\"twice()\" = \"2 * common_array[0]\"\n").unwrap();
    let arguments = ["eval", "--core", KERNEL, "index.twice()"];
    assert_says(&run(&[&arguments[..], &["--models", text(&file)]].concat()), 0, &["= 64"]);
    assert_says(
        &offsight_alone().args(arguments).env("XDG_CONFIG_HOME", folder.path()).output().unwrap(),
        0,
        &["= 64"],
    );
    fs::write(&file, "[\"sycl::id<D>\"]\n\"twice()\" = \"2 *\"\n").unwrap();
    assert_says(&run(&[&arguments[..], &["--models", text(&file)]].concat()), 2, &["models.toml:2: "]);
}

#[test]
fn suggest_and_lower_write_only_code_on_standard_output() {
    let suggested = run(&["suggest", "--core", HOST, "hostIndex + 5", "hostIndex + 5", "idnex"]);
    assert_says(&suggested, 1, &["error[unknown-name]"]);
    let code = String::from_utf8(suggested.stdout).unwrap();
    assert!(code.starts_with("#ifndef NDEBUG\n") && code.ends_with("#endif\n"), "{code}");
    assert_eq!(code.matches("operator+").count(), 1, "{code}");

    let lowered = String::from_utf8(run(&["lower", "--core", HOST, "onHost[5][3][4]"]).stdout).unwrap();
    assert_says(&run(&["eval", "--core", HOST, "--no-models", lowered.trim()]), 0, &["= 1234"]);
}

#[test]
fn a_scan_gives_each_note_once_and_its_code_has_no_indices() {
    let output = run(&[
        "where",
        "--core",
        KERNEL,
        "--verbose",
        "--for",
        "i in 0..6",
        "anAccessor[i][0][0] > anAccessor[0][i][0]",
    ]);
    assert_says(&output, 0, &["5 matches", "never) offsight_at(anAccessor, {}, 0, 0);"]);
    assert_eq!(printed(&output).matches("note[").count(), 1);
}

#[test]
fn threads_lists_stacks_and_locals() {
    assert_eq!(run(&["bt", "--core", KERNEL]), run(&["threads", "--core", KERNEL]));
    assert_says(&run(&["threads", "--core", KERNEL, "--locals"]), 0, &["thread 1 (id ", "#0 ", "index = {32}"]);
    let groups = json_lines(&run(&["threads", "--core", HOST, "--json"]));
    assert_eq!(groups[0]["threads"][0]["number"], 1);
    assert_eq!(groups[0]["frames"][0]["function"], "main");
}

#[test]
fn the_repl_reads_piped_commands() {
    let commands = "hostIndex[0]\np/x $1\nup\nbt\ndown\ndown\nlocals\nwhatis hostId\nhelp\nquit\n777";
    let output = run_with_input(&["repl", "--core", HOST], commands);
    let expected = [
        "$1 = 32",
        "$2 = 0x20",
        "> #1 ",
        "frame 0 is the innermost",
        "hostId = {5, 3, 4}",
        "sycl::id<3>",
        "ptype EXPR",
    ];
    assert_says(&output, 1, &expected);
    assert!(!printed(&output).contains("= 777"));
}

#[test]
fn a_snapshot_of_a_snapshot_gives_the_same_answers() {
    let folder = tempfile::tempdir().unwrap();
    let again = folder.path().join("again.core");
    assert_says(&run(&["snapshot", "--core", KERNEL, "-o", text(&again)]), 0, &["1 JIT object", "limits"]);
    assert_says(&run(&["eval", "--core", text(&again), "anAccessor[5][3][4]"]), 0, &["= 1234"]);
    assert_says(&run(&["snapshot", "--core", text(&again), "-o", text(&again)]), 2, &["being read"]);
}

#[test]
fn doctor_gives_a_remedy_for_each_thing_that_is_missing() {
    let output = run(&["doctor", "--core", KERNEL, "--cxx", "/absent/c++"]);
    assert_says(&output, 0, &["ok       debug info", "1 with debug info", "missing  compiler", "ptrace"]);
    assert_eq!(printed(&output).matches("missing  ").count(), printed(&output).matches("remedy: ").count());
}

#[test]
fn every_command_has_an_example() {
    let help = printed(&run(&["--help"]));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<(&str, &str)> = listed.filter_map(|line| line.trim_start().split_once(' ')).collect();
    assert!(commands.len() > 10, "{help}");
    for (command, summary) in commands.into_iter().filter(|(command, _)| *command != "help") {
        let own = printed(&run(&[command, "--help"]));
        let examples = own.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(!summary.trim().is_empty() && examples.contains(&format!("offsight {command}")), "{own}");
    }
}
