//! Ranks that are reached through a launcher.

use std::fs;
use std::process::Command;

use crate::common::{self, tools};
use crate::hangs::RING;
use crate::running::{PLAIN, Running, program, until};
use crate::{assert_lines, has_lines, offsight};

/// A launcher that only prints this.
fn printing(output: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, output.replace("VERSION", concat!(env!("CARGO_PKG_VERSION"), "-1"))).unwrap();
    offsight(["threads", "--launch", &format!("sh -c 'cat \"$0\"' {}", file.path().display())])
}

fn reply(node: &str, json: &str) -> String {
    format!(
        "offsight-node {node} hello VERSION {node}|\n[0] offsight-node {node} part 0 {json}|\noffsight-node {node} end 1|\n"
    )
}

fn stack_of(rank: u32, function: &str) -> String {
    let frame = format!(
        r#"{{"number":0,"function":"{function}","is_inlined":false,"is_library":false,"is_guessed":false,"folded":[]}}"#
    );
    let stack = format!(r#"{{"threads":[1],"frames":[{frame}],"is_at_fault":false,"locals":[]}}"#);
    let ranks = format!("[[{rank},{rank}]]");
    format!(
        r#"{{"Ok":{{"job":{{"size":6,"text":"j"}},"pids":[[{rank},7]],"answered":{ranks},"stacks":[[{ranks},{stack}]]}}}}"#
    )
}

#[test]
fn a_node_that_fails_is_named_and_the_others_answer() {
    let output = [
        reply("a", &stack_of(0, "solve")),
        "Welcome to the cluster\noffsight-node b hello 9.9.9-7 b|\n".into(),
        "offsight-node c hello VERSION c|\noffsight-node c part 0 {\"Ok\"|\n".into(),
        reply("d", &stack_of(3, "solve").replace("\"answered\":[[3,3]]", "\"answered\":[[0,5]]")),
        reply("e", &stack_of(1, "solve")),
        reply("f", &stack_of(5, r"\u001b[2J")),
    ];
    let text = printing(&output.concat());
    let lines = [
        "rank 5, thread 1",
        r"  #0  \u001b[2J",
        "ranks 0-1, thread 1",
        "  #0  solve",
        "warning: node b: it runs version 9.9.9-7 of offsight, …",
        "warning: node c: it has given no answer",
        "warning: node d: its reply makes no sense",
        "warning: ranks 2-4: no node has answered for them",
    ];
    assert_lines(&text, &lines);
}

#[test]
fn a_launcher_that_fails_or_never_ends_is_an_error() {
    let failed = offsight(["threads", "--launch", "sh -c 'echo no such host >&2; exit 1'"]);
    assert_lines(&failed, &["error: no node has answered…"]);
    let endless = offsight(["threads", "--node-timeout", "0.1", "--launch", "sh -c 'sleep 600'"]);
    assert_lines(&endless, &["error: no node has answered in 100ms"]);
    assert_lines(&offsight(["threads", "--slurm", "1;id"]), &["error: `1;id` is not the id of a job of Slurm's"]);
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn any_launcher_reaches_the_ranks_even_through_a_shell() {
    let job = Running::start("openmpi", PLAIN, 4, "ring");
    let through =
        |launcher, arguments: &[&str]| job.ask(&[arguments, &["--node-timeout", "240", "--launch", launcher]].concat());
    // Two helpers on one machine find the same ranks, and take turns.
    job.run_to(&RING);
    until(|| {
        let text = through("mpiexec.mpich -iface lo -n 2", &["explain"]);
        if has_lines(&text, &RING) { Ok(()) } else { Err(text) }
    });
    job.stop_at(&RING);
    // As `ssh` does, this joins its words and has a shell read them.
    let text = through("sh -c 'eval \"$*\"' ssh", &["eval", "steps", "sizeof \"'; echo $(id) `id`\""]);
    assert_lines(&text, &["  0-1,3: 100", "  2: 101", "  0-3: 19"]);
    for arguments in
        [&["table", "halo"][..], &["table", "--stats", "halo"], &["where", "--for", "i in 0..4", "halo[i] > 1"]]
    {
        assert_eq!(through("env", arguments), job.ask(arguments));
    }
}

#[test]
#[ignore = "needs Slurm, MPICH and root"]
fn a_hung_job_on_two_nodes_of_slurm_is_explained_also_without_one() {
    let (folder, mut unshare) = (tempfile::tempdir().unwrap(), Command::new("unshare"));
    unshare.args(["--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child", "bash"]);
    unshare.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ranks/slurm.sh"), env!("CARGO_BIN_EXE_offsight")]);
    unshare.envs(common::offsight().get_envs().filter_map(|(name, value)| Some((name, value?))));
    tools::run(
        unshare
            .arg(program("mpich", PLAIN))
            .env("UCX_TLS", "self,sm")
            .env_remove("DEBUGINFOD_URLS")
            .current_dir(&folder),
    );
    let answer = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_lines(&answer("whole.txt"), &RING);
    assert_lines(&answer("values.txt"), &["  0-1,3: 100", "  2: 101", "  0-3: 36 '$'"]);
    assert!(!folder.path().join("run").exists());
    assert_lines(&answer("one.txt"), &["me = 3"]);
    let rest = "ranks 0-1 wait in MPI_Barrier on MPI_COMM_WORLD, in ring at job.cpp:76";
    assert_lines(
        &answer("killed.txt"),
        &[rest, "not read: node n2: it has given no answer…", "not read: ranks 2-3: …"],
    );
    assert_lines(&answer("dead.txt"), &["  0-1: 100", "warning: node n2: …", "warning: ranks 2-3: …"]);
}
