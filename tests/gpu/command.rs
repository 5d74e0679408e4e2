//! The command on a dump.

use serde_json::{Value, json};

use crate::common::{offsight_alone, printed};
use crate::dump::{saved, unpacked};

/// The exit status, and what was printed.
fn run(command: &str, arguments: &[&str]) -> (i32, String) {
    let dump = saved(&unpacked("blur-debug"));
    let output = offsight_alone().args([command, "--core"]).arg(dump.path()).args(arguments).output().unwrap();
    (output.status.code().unwrap(), printed(&output))
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn threads_starts_with_what_happened() {
    let (_, text) = run("threads", &[]);
    let start = "\
illegal address in block (2,0,0) thread (5,2,0)
  the load through a pointer at 0xdead0000, in fetch at /tmp/blur/blur.cu:58 (inlined), pc 0x7f36937ac420
kernel blur<float, 8> <<<(4,1,1), (8,8,1)>>> on NVIDIA H200, sm_90, with 186 live lanes

1 lane, at fault
  block (2,0,0) thread (5,2,0)
  #0  fetch at /tmp/blur/blur.cu:58 (inlined)
  #1  probe at /tmp/blur/blur.cu:68
";
    assert!(text.starts_with(start), "{text}");
    assert!(
        text.contains("90 lanes\n  block (0-2,0,0) thread (0-7,4-6,0)\n  block (0-2,0,0) thread (0-5,7,0)\n"),
        "{text}"
    );
}

#[test]
fn threads_has_a_json_line_for_the_stop_and_for_each_group() {
    let all = lines(&run("threads", &["--json", "--locals"]).1);
    assert_eq!((&all[0]["fault"]["exception"], &all[0]["kernels"][0]["block_dim"]), (&json!(14), &json!([8, 8, 1])));
    assert_eq!(all[1]["frames"][0]["locals"][1]["value"], "171");
    assert_eq!(all[5]["ranges"][0], json!({ "block": [[0, 2], [0, 0], [0, 0]], "thread": [[0, 7], [4, 6], [0, 0]] }));
}

#[test]
fn block_and_thread_choose_a_lane() {
    let (status, text) = run("eval", &["--json", "--block", "1", "--thread", "(4,6)", "--frame", "blur", "gid"]);
    assert_eq!((status, &lines(&text)[0]["scalar"]), (0, &json!("204")));
    let (status, text) = run("eval", &["--json", "--block", "1,0,0", "--thread", "7,7,0", "--frame", "0", "gid", "1"]);
    let codes: Vec<Value> = lines(&text).iter().map(|line| line["error"]["code"].clone()).collect();
    assert_eq!((status, codes), (1, vec![json!("no-such-lane"); 2]));
}

#[test]
fn a_wrong_place_says_where_to_look() {
    let (status, text) = run("eval", &["--thread", "1,2,3,4", "gid"]);
    assert!(status == 2 && text.contains("write X,Y,Z"), "{text}");
    let (status, text) = run("eval", &["--frame", "park", "ticket"]);
    assert!(status == 2 && text.contains("thread (1,0,0) has one"), "{text}");
}

#[test]
fn doctor_speaks_of_cubins_and_lanes() {
    let (_, text) = run("doctor", &[]);
    assert!(text.contains("device code: ") && text.contains("lanes: 186;") && !text.contains("executable"), "{text}");
}
