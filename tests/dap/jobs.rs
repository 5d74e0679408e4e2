//! Many processes as one program.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::client::{Client, shown, text};
use crate::common::processes::{eventually, status};
use crate::common::{fixture, offsight, recorded};
use crate::project::Project;

/// Without a rank, it starts four, which end with it. Rank 2 takes another way, and with an argument crashes there.
const RANKS: &str = r#"#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
bool ends;
void wait_here() {
    dprintf(1, "%d\n", getpid());
    if (ends) signal(SIGQUIT, SIG_DFL), kill(getpid(), SIGQUIT);
    for (;;) pause();
}
void exchange(int rank) { int cells[2] = {10 * rank, 1}; wait_here(); }
void compute(int *nowhere) { if (ends) *nowhere = 1; wait_here(); }
int main(int count, char **words) {
    ends = count > 1;
    if (const char *rank = getenv("PMI_RANK")) atoi(rank) == 2 ? compute(nullptr) : exchange(atoi(rank));
    for (char rank[] = "0"; rank[0] < '4'; rank[0]++) {
        if (fork()) continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setenv("PMI_RANK", rank, 1), setenv("PMI_SIZE", "4", 1);
        execv(words[0], words);
    }
    pause();
}"#;

struct Launcher(Child);

impl Drop for Launcher {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn built() -> Project {
    let project = Project::new(&[("m.cpp", RANKS)]);
    project.shell("g++ -g m.cpp -o m");
    project
}

fn open(target: Value) -> Client {
    Client::start(offsight()).attach(json!({}), target)
}

/// Moves to a thread's frame in a function.
fn enter(client: &mut Client, thread: usize, function: &str) {
    let stack = client.ask("stackTrace", json!({ "threadId": thread }));
    client.frame = stack["stackFrames"].as_array().unwrap().iter().find(|it| it["name"] == function).unwrap().clone();
}

#[test]
fn unrelated_cores_each_keep_their_own_program() {
    let mut client = Client::open(json!({ "core": [recorded("tour/bottom"), fixture("crash/mesh.core")] }));
    let names = client.thread_names();
    let id = |function: &str| names.iter().position(|name| name.ends_with(function)).unwrap() + 1;
    enter(&mut client, id(": descend"), "descend");
    assert_eq!(client.watch("depth")["result"], "0");
    assert!(client.console("bt 1").contains("descend"));
    enter(&mut client, id(": total"), "total");
    assert_eq!(client.watch("k")["result"], "102");
    assert!(client.console("bt 1").contains("total"));
    assert_eq!(client.ask("exceptionInfo", json!({ "threadId": id(": total") }))["exceptionId"], "null-pointer");
}

#[test]
#[ignore = "needs g++"]
fn a_jobs_cores_open_at_the_rank_that_crashed() {
    let project = built();
    for rank in 0..4 {
        project
            .crash(&format!("env PMI_RANK={rank} PMI_SIZE=4 ./m end"))
            .shell(&format!("mkdir -p job; mv core job/core.{rank}"));
    }
    let mut client = open(json!({ "core": project.path("job") }));
    let names = client.thread_names();
    assert!(
        names.len() == 2 && names[0].starts_with("rank 2, thread 1") && names[1].starts_with("ranks 0-1,3, "),
        "{names:?}"
    );
    assert_eq!((&client.stopped["reason"], &client.frame["name"]), (&json!("exception"), &json!("compute")));
    let explained = client.ask("offsight/explain", json!({ "threadId": 1 }));
    assert!(explained["rank"] == 2 && text(&explained["text"]).contains("rank 2"), "{explained}");

    let first_cell = |client: &mut Client, thread: usize| {
        enter(client, thread, "exchange");
        let reference = client.watch("cells")["memoryReference"].take();
        client.ask("readMemory", json!({ "memoryReference": reference, "count": 3 }))["data"].take()
    };
    assert_eq!(first_cell(&mut client, 2), "AAAA");
    client.console("rank 3");
    client.follow_stop();
    assert_eq!(client.thread_names()[2], "rank 3, thread 1: wait_here");
    assert_eq!(first_cell(&mut client, 3), "HgAA");
    assert_eq!(shown(&client.scope(0)), ["rank = 3", "cells = {30, 1}"]);
    assert!(client.console("rank all\nends").contains("true"));
    assert!(client.evaluate("repl", "rank 7").unwrap_err().contains("there is no rank 7"));

    let mut client = open(json!({ "core": project.path("job"), "rank": 1 }));
    assert!(client.thread_names()[1].contains(", as rank 1"));
    enter(&mut client, 2, "exchange");
    assert_eq!(client.watch("cells[0]")["result"], "10");
}

#[test]
#[ignore = "needs g++"]
fn a_live_job_is_held_here_and_asked_on_other_nodes() {
    let project = built();
    let mut launcher = Launcher(Command::new(project.path("m")).stdout(Stdio::piped()).spawn().unwrap());
    let lines = BufReader::new(launcher.0.stdout.take().unwrap()).lines();
    let pids: Vec<u32> = lines.take(4).map(|line| line.unwrap().parse().unwrap()).collect();
    let all_are = |state: char| eventually(|| pids.iter().all(|pid| status(*pid).unwrap().0 == state).then_some(()));
    all_are('S');

    let mut client = open(json!({ "job": launcher.0.id(), "rank": 3 }));
    all_are('t');
    assert_eq!(client.thread_names(), ["rank 2, thread 1: wait_here", "ranks 0-1,3, thread 1, as rank 3: wait_here"]);
    enter(&mut client, 2, "exchange");
    assert_eq!(client.watch("cells[0]")["result"], "30");
    client.ask("disconnect", json!({}));
    all_are('S');

    let mut client = open(json!({ "job": launcher.0.id(), "launch": "env", "nodeTimeout": 300, "rank": 3 }));
    assert_eq!(client.stopped["threadId"], 2);
    enter(&mut client, 2, "exchange");
    assert_eq!(client.watch("cells[0] + 1")["result"], "31");
    assert_eq!(shown(&client.scope(0)), ["rank = 3", "cells = {30, 1}"]);
    assert!(client.console("ends").contains("false"));
    assert!(client.attempt("modules", json!({})).unwrap_err().contains("on other nodes"));
    assert!(client.evaluate("hover", "rank").is_err());
    client.ask("exceptionInfo", json!({ "threadId": 2 }));
    all_are('S');
}
