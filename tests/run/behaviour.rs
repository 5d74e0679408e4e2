//! The program does what it does alone.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Stdio};

use crate::common::processes::{self, eventually, has_ended, signal};
use crate::common::tools;
use crate::{PLACES, alone, build, command, finish, run, source, traced};

/// Compares a run with no place and one at each place with the program alone. `hits` is how often it calls `work`.
#[track_caller]
fn is_as_alone(before: &[&str], arguments: &[&str], hits: usize) {
    let program = [&[alone().to_str().unwrap()], arguments].concat();
    let expected = finish(&mut command(&[before, &program].concat()));
    for (place, hits) in [(None, 0), (Some(PLACES[0]), hits), (Some(PLACES[1]), 8 * hits)] {
        let options = place.map_or(Vec::new(), |place| vec!["--at", place, "--print", "n"]);
        let offsight = [&[env!("CARGO_BIN_EXE_offsight"), "run"], &options[..], &["--"]].concat();
        let ran = finish(&mut command(&[before, &offsight, &program].concat()));
        assert_eq!((&ran.printed, ran.status), (&expected.printed, expected.status), "at {place:?}:\n{}", ran.said);
        assert_eq!((ran.values("n").len(), ran.said.lines().count()), (hits, hits), "at {place:?}:\n{}", ran.said);
    }
}

#[test]
#[ignore = "needs g++"]
fn it_inherits_signals_descriptors_arguments_and_its_parent() {
    is_as_alone(&[], &["inheritance", "--at", "--", "", "-h"], 1);
    let odd = ["sh", "-c", "exec \"$@\" <&- 5</dev/null", "sh", "env", "--ignore-signal=PIPE,CHLD,TRAP"];
    is_as_alone(&[&odd[..], &["--block-signal=CHLD,USR1,TRAP"]].concat(), &["inheritance"], 1);
}

#[test]
#[ignore = "needs g++"]
fn its_own_sigtrap_reaches_its_handler_and_stays_blocked_or_ignored() {
    is_as_alone(&[], &["own_traps"], 16);
    is_as_alone(&[], &["own_traps_beside_blocking_threads"], 100);
}

#[test]
#[ignore = "needs g++"]
fn a_signal_that_it_handles_ignores_or_blocks_is_no_crash() {
    is_as_alone(&[], &["own_faults"], 1);
}

#[test]
#[ignore = "needs g++"]
fn its_children_are_not_traced_and_meet_no_trap() {
    is_as_alone(&[], &["children"], 2);
}

#[test]
#[ignore = "needs g++"]
fn an_ignored_signal_breaks_off_no_wait_and_no_write() {
    is_as_alone(&[], &["waits"], 1);
}

#[test]
#[ignore = "needs g++"]
fn a_thread_may_exec_and_may_outlive_the_main_one() {
    is_as_alone(&[], &["exec_from_thread"], 3);
}

#[test]
#[ignore = "needs g++"]
fn an_instruction_under_a_trap_does_what_it_would() {
    let ran = run(&["--at", "shape_*", "--print", "1"], alone(), &["instructions"]);
    assert_eq!(ran.printed, "101 103 103 103 5 6 11 12 13 14 1 0x18 1\n", "{}", ran.said);
    assert_eq!(ran.values("1").len(), 13, "{}", ran.said);
}

#[test]
#[ignore = "needs g++"]
fn a_crash_is_explained_and_then_ends_the_program() {
    for (mode, printed) in [("crash_in_thread", ""), ("crash_after_handler", "handler\n")] {
        let ran = run(&[], alone(), &[mode]);
        assert_eq!((ran.status.signal(), &*ran.printed), (Some(11), printed));
        ran.says(&["last.next", "null"]);
    }
    let ran = run(&["--at", "often"], alone(), &["abort"]);
    assert_eq!(ran.status.signal(), Some(6));
    ran.says(&["abort", "never reached"]);
}

#[test]
fn a_program_that_cannot_be_run_has_a_shells_status() {
    let missing = run(&["--at", "main"], "no-such-program".as_ref(), &[]);
    assert_eq!((missing.status.code(), missing.said.lines().count()), (Some(127), 2), "{}", missing.said);
    assert_eq!(run(&[], &source("work.h"), &[]).status.code(), Some(126));
    assert_eq!(run(&[], "sh".as_ref(), &["-c", "kill -TERM $$"]).status.signal(), Some(15));
}

#[test]
#[ignore = "needs g++ with its sanitisers"]
fn the_leak_checker_can_trace_it() {
    let program = build("gcc", "loops.cpp", &["-fsanitize=address"]);
    for options in [&[][..], &["--at", "loops.cpp:10", "--if", "i == 3", "--print", "i"]] {
        let ran = run(options, &program, &[]);
        assert_eq!((ran.status.code(), ran.said.lines().count()), (Some(0), options.len().min(1)), "{}", ran.said);
    }
}

struct Patient {
    child: Child,
    lines: std::io::Lines<BufReader<ChildStdout>>,
    tracer: u32,
}

impl Patient {
    fn start(options: &[&str]) -> Patient {
        let mut command = traced(options, alone(), &["patient"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), format!("ready {}", child.id()));
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:\t")).unwrap().parse().unwrap();
        assert_ne!(tracer, 0);
        Patient { child, lines, tracer }
    }

    fn answers(&mut self, name: &str, line: &str) {
        signal(self.child.id(), name);
        assert_eq!(self.lines.next().unwrap().unwrap(), line);
    }

    fn ends_well(mut self) {
        self.child.stdin.take().unwrap().write_all(b"enough\n").unwrap();
        assert_eq!(self.lines.next().unwrap().unwrap(), "read enough");
        assert_eq!(self.child.wait().unwrap().code(), Some(8));
    }
}

#[test]
#[ignore = "needs g++"]
fn its_parent_sees_it_stop_and_continue() {
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
    for place in PLACES {
        let mut patient = Patient::start(&["--at", place, "--if", "n < 0"]);
        for _ in 0..5 {
            signal(patient.child.id(), "STOP");
            let status = waitpid(nix::unistd::Pid::from_raw(patient.child.id() as i32), Some(WaitPidFlag::WUNTRACED));
            assert!(matches!(status, Ok(WaitStatus::Stopped(..))), "{status:?}");
            patient.answers("CONT", "continued");
            patient.answers("INT", "interrupted");
        }
        // A batch system signals every process of a job.
        signal(patient.tracer, "TERM");
        patient.ends_well();
    }
}

#[test]
#[ignore = "needs g++"]
fn killing_either_process_leaves_none_stopped_or_trapped() {
    for (place, kills_tracer) in PLACES.into_iter().flat_map(|place| [(place, false), (place, true)]) {
        let mut patient = Patient::start(&["--at", place, "--if", "n < 0"]);
        signal(if kills_tracer { patient.tracer } else { patient.child.id() }, "KILL");
        let _open = patient.child.stdin.take();
        assert_eq!(patient.child.wait().unwrap().signal(), Some(9));
        eventually(|| has_ended(patient.tracer).then_some(()));
    }
    // Without breakpoints, it needs no tracer.
    let mut patient = Patient::start(&[]);
    signal(patient.tracer, "KILL");
    eventually(|| processes::has_ended(patient.tracer).then_some(()));
    patient.answers("INT", "interrupted");
    patient.ends_well();
}

#[test]
#[ignore = "needs g++, bash and Python"]
fn a_terminal_has_job_control_and_a_prompt() {
    let script = source("terminal.py");
    let words = ["python3", script.to_str().unwrap(), env!("CARGO_BIN_EXE_offsight"), alone().to_str().unwrap()];
    assert_eq!(tools::run(&mut command(&words)), "done\n");
}
