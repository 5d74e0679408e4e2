//! Real jobs that hang or crash. A script stands between the launcher and each rank.

use std::process::Stdio;

use serde_json::json;

use crate::client::Client;
use crate::common::{self, processes};
use crate::running::{OPTIMISED, PLAIN, Running, until};
use crate::{assert_lines, has_lines, offsight, rows};

pub const RING: [&str; 4] = [
    "deadlock: 4 ranks can never go on",
    "rank 2 waits in MPI_Recv from rank 1 with tag 17 on MPI_COMM_WORLD, in ring at job.cpp:75",
    "ranks 0-1,3 wait in MPI_Barrier on MPI_COMM_WORLD for rank 2, in ring at job.cpp:76",
    "cycle of waits: 2 → 1 → 2",
];

fn shapes(mpi: &str, build: &str, waits: [&str; 3]) {
    let blocking = [
        "rank 0 waits in MPI_Recv from rank 7 with tag 20 on MPI_COMM_WORLD, in shapes at job.cpp:46",
        "rank 1 waits in MPI_Ssend to rank 5 with tag 40 on MPI_COMM_WORLD, in shapes at job.cpp:47",
        "rank 2 waits in MPI_Recv from rank 1 with tag 22 on MPI_COMM_WORLD, in receive at job.cpp:35",
        "rank 3 waits in MPI_Recv from rank 5 with any tag (MPI_ANY_TAG) on … of ranks 1,3,5,7, in shapes at job.cpp:49",
        "rank 4 waits in MPI_Probe from any rank (MPI_ANY_SOURCE) with tag 24 on MPI_COMM_WORLD, in shapes at job.cpp:50",
    ];
    let job = Running::start(mpi, build, 8, "shapes");
    // Those that are stuck come first, so the order is not fixed.
    job.stop_when(|text| blocking.iter().chain(&waits).all(|line| has_lines(text, &[line])));
}

const FOLLOWED: &str = "rank 5 waits in MPI_Wait for a receive from rank 6 with tag 25 on MPI_COMM_WORLD, in …";

#[test]
#[ignore = "needs Open MPI"]
fn open_mpis_calls_and_requests_have_their_peers() {
    let waits = [
        FOLLOWED,
        "rank 6 waits in MPI_Waitall for a receive from rank 0 with tag 60 on MPI_COMM_WORLD, and a receive from rank 2 with tag 62 …",
        "rank 7 waits in MPI_Wait for a receive from rank 4 with tag 27 on MPI_COMM_WORLD, in shapes at job.cpp:64",
    ];
    [PLAIN, OPTIMISED].into_iter().for_each(|build| shapes("openmpi", build, waits));
}

#[test]
#[ignore = "needs MPICH and clang"]
fn mpichs_requests_are_followed_to_their_calls_but_not_to_a_variable_that_has_changed() {
    let waits = [
        FOLLOWED,
        "rank 6 waits in MPI_Waitall for a receive from rank 0 with tag 60 on … a receive from rank 2 with tag 62 on MPI_COMM_WORLD, in shapes at job.cpp:58",
        "rank 7 waits in MPI_Wait for a receive with tag 27 on MPI_COMM_WORLD, in shapes at job.cpp:64",
    ];
    [PLAIN, "clang++-22 -O2"].into_iter().for_each(|build| shapes("mpich", build, waits));
}

#[test]
#[ignore = "needs Open MPI"]
fn a_job_is_one_target() {
    let job = Running::start("openmpi", PLAIN, 4, "ring");
    job.stop_at(&RING);
    let stacks =
        ["rank 2, thread 1", "  #…/job.cpp:75", "ranks 0-1,3, thread 1", "  #…/job.cpp:76", "ranks 0-3, thread…"];
    assert_lines(&job.ask(&["threads"]), &stacks);
    assert_lines(&job.ask(&["eval", "steps"]), &["steps =", "  0-1,3: 100", "  2: 101"]);
    assert_lines(&job.ask(&["eval", "--rank", "3", "--frame", "main", "me"]), &["me = 3"]);
    let matches = rows(&job.ask(&["where", "--json", "halo[0] < 0"]));
    assert_eq!((matches.len(), &matches[0]["rank"]), (1, &json!(1)));
    // The threads that MPI keeps for itself do not count.
    assert_lines(
        &job.ask(&["table", "--stats", "steps"]),
        &["count       4", "maximum     101  first at rank 2, thread 1"],
    );
    let [second, third] = [2, 3].map(|rank| job.pids[rank].to_string());
    assert_lines(
        &offsight(["table", "--pid", &third, "--pid", &second, "me"]),
        &["2: 2", "3: 3", "warning: ranks 0-1 of…"],
    );
    assert_lines(&offsight(["explain", "--pid", &second]), &["thread 1 waits in MPI_Recv from rank 1 with tag 17 …"]);

    // A rank that is selected is held, so it cannot take a message that may have come.
    until(|| {
        job.resume();
        let mut client = Client::start(json!({ "job": job.id().parse::<u32>().unwrap(), "rank": 2 }));
        assert_eq!(client.ask("offsight/evaluate", json!({ "expression": "steps" }))["value"], "101");
        let held = client.ask("offsight/explain", json!({ "rank": "all" }));
        assert!(held["cause"] != "deadlock", "{held}");
        assert_lines(held["text"].as_str().unwrap(), &["rank 2 is held by offsight, …"]);
        client.ask("offsight/select", json!({ "rank": "all" }));
        let all = client.ask("offsight/explain", json!({}));
        let is_right = (&all["cause"], &all["rank"], &all["cycle"]) == (&json!("deadlock"), &json!(2), &json!([2, 1]));
        if is_right { Ok(()) } else { Err(all.to_string()) }
    });
}

#[test]
#[ignore = "needs MPICH"]
fn a_cycle_is_shown_only_if_each_wait_in_it_is_certain() {
    // Rank 1 has left the gather, which cannot be told from its never having come.
    let lines = ["deadlock: 3 …", "rank 0 waits in MPI_Gather …", "rank 1 waits in MPI_Barrier …"];
    let text = Running::start("mpich", PLAIN, 3, "gather").run_to(&lines);
    assert!(!text.contains("cycle of waits"), "{text}");
    Running::start("mpich", PLAIN, 2, "wildcards").run_to(&["deadlock: 2 …", "cycle of waits: 0 → 1 → 0"]);
}

#[test]
#[ignore = "needs MPICH"]
fn a_receive_changes_its_buffer_and_nothing_else() {
    let lines = [
        "rank 0 waits in MPI_Wait for a send with tag 7 on MPI_COMM_WORLD, …",
        "rank 1 waits in MPI_Wait for a receive from rank 0 with tag 9 on MPI_COMM_WORLD, …",
    ];
    Running::start("mpich", PLAIN, 2, "overwritten").stop_when(|text| has_lines(text, &lines));
}

#[test]
#[ignore = "needs MPICH"]
fn a_stopped_rank_is_in_no_deadlock_and_neither_are_the_ranks_of_two_jobs() {
    let [job, other] = [(); 2].map(|()| Running::start("mpich", PLAIN, 2, "ssend"));
    let [first, second] = [job.pids[0], other.pids[1]].map(|pid| pid.to_string());
    let mixed = offsight(["explain", "--pid", &first, "--pid", &second]);
    assert_lines(&mixed, &["2 processes in …", "warning: these ranks have different launchers, …"]);
    drop(other);

    job.run_to(&["deadlock: 2 …"]);
    processes::signal(job.pids[0], "STOP");
    let lines = ["no fault, …", "rank 0 is stopped by a signal, …", "chain of waits: 1 → 0, which is stopped"];
    until(|| {
        let text = job.ask(&["explain"]);
        if has_lines(&text, &lines) { Ok(()) } else { Err(text) }
    });
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn cycles_go_through_sends_exchanges_and_teams_of_threads() {
    let sends = ["deadlock: 3 …", "rank 2 waits in MPI_Ssend to rank 0 with tag 3 …", "cycle of waits: 0 → 1 → 2 → 0"];
    Running::start("mpich", OPTIMISED, 3, "ssend").run_to(&sends);
    let exchanges = ["deadlock: 3 …", "rank 0 waits in MPI_Finalize …", "cycle of waits: 1 → 0 → 1"];
    Running::start("mpich", OPTIMISED, 3, "exchange").run_to(&exchanges);
    let teams = [
        "deadlock: 2 …",
        "rank 0 waits in MPI_Recv from rank 1 with tag 9 on MPI_COMM_WORLD, in main [OpenMP] at job.cpp:116",
    ];
    Running::start("openmpi", PLAIN, 2, "threads").run_to(&teams);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_chain_ends_at_the_rank_that_computes() {
    let lines = [
        "no fault, …",
        "rank 0 is not in MPI, but in compute at job.cpp:26",
        "chain of waits: 2 → 1 → 0, which is not in MPI",
    ];
    Running::start("openmpi", OPTIMISED, 3, "chain").run_to(&lines);
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_talk_are_no_deadlock_and_go_on_when_offsight_is_killed() {
    let job = Running::start("openmpi", PLAIN, 2, "healthy");
    let mut repl = common::offsight();
    repl.args(["repl", "--job", &job.id(), "--rank", "1"]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut repl = repl.spawn().unwrap();
    let is_held = |rank: usize| processes::status(job.pids[rank]).unwrap().0 == 't';
    processes::eventually(|| is_held(1).then_some(()));
    assert!(!is_held(0));
    repl.kill().and_then(|()| repl.wait()).unwrap();
    until(|| {
        Some(job.ask(&["explain"]))
            .filter(|text| text == "no hang: ranks 0-1 go on\n")
            .ok_or("they do not go on".into())
    });
}

#[test]
#[ignore = "needs MPICH"]
fn mismatched_collectives_are_explained_from_cores_too() {
    let job = Running::start("mpich", PLAIN, 4, "mismatch");
    let lines = [
        "deadlock: 4 ranks can never go on",
        "rank 0 waits in MPI_Bcast with the root at rank 2 on MPI_COMM_WORLD without ranks 1-3, in main at job.cpp:99",
        "rank 1 waits in MPI_Barrier on `half` of ranks 1,3 for rank 3, in main at job.cpp:100",
        "ranks 2-3 wait in MPI_Allreduce on MPI_COMM_WORLD for ranks 0-1, in main at job.cpp:101",
    ];
    job.stop_at(&lines);
    job.end(&[0, 1, 2, 3], Some("-ABRT"));
    assert_lines(&offsight([job.folder.path()]), &[&lines[..], &["SIGABRT ended ranks 0-3"]].concat());
}

#[test]
#[ignore = "needs MPICH"]
fn the_cores_of_two_runs_with_equal_arguments_are_no_job() {
    let cores = [0, 1].map(|rank| {
        let job = Running::start("mpich", PLAIN, 2, "ssend");
        job.end(&[rank], Some("-ABRT"));
        let core = tempfile::tempdir().unwrap();
        std::fs::rename(job.folder_of(rank).join("core"), core.path().join("core")).unwrap();
        core
    });
    let [first, second] = cores.each_ref().map(|folder| folder.path().to_str().unwrap());
    let text = offsight(["explain", "--core", first, "--core", second]);
    assert_lines(&text, &["2 processes in …", "warning: these are the ranks of 2 jobs, …"]);
}

#[test]
#[ignore = "needs Open MPI"]
fn the_rank_that_crashed_is_told_from_those_that_were_killed() {
    let job = Running::start("openmpi", PLAIN, 4, "crash");
    job.stop_at(&[
        "not all ranks have reached a collective",
        "ranks 0,2-3 wait in MPI_Barrier on MPI_COMM_WORLD for rank 1, …",
    ]);
    // Their cores are older, and Open MPI's handler raises the signal again.
    job.end(&[0, 2], Some("-ABRT"));
    std::fs::write(job.folder_of(1).join("go"), "").unwrap();
    job.end(&[1], None);
    let lines = [
        "rank 1 crashed: null pointer in main at job.cpp:130 …",
        "ranks 0,2 were killed by SIGABRT, with no fault of their own",
        "ranks 0,2 wait in MPI_Barrier on MPI_COMM_WORLD for rank 1, in main at job.cpp:131",
        "warning: rank 3 of the job is not here",
    ];
    assert_lines(&offsight([job.folder.path()]), &lines);
    let row = rows(&offsight([job.folder.path().as_os_str(), "--json".as_ref()])).remove(0);
    assert_eq!(
        [&row["cause"], &row["rank"], &row["culprit"]["expr"]],
        [&json!("null-pointer"), &json!(1), &json!("nowhere")]
    );
}
