//! Who waits for whom, in live programs and in their cores.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use offsight::{Cause, Explanation, Session};

use crate::Program;
use crate::common::{cost, processes};

/// The argument, the cause, and each wait as `thread kind name holder`, with a star if it is in a cycle.
const HANGS: [(&str, Cause, &[&str]); 9] = [
    ("cycle", Cause::Deadlock, &["1 join  3", "2 mutex ledger 3*", "3 mutex journal 2*"]),
    ("heap", Cause::Deadlock, &["1 mutex accounts[0].lock 2*", "2 mutex accounts[1].lock 1*"]),
    ("unnamed", Cause::Deadlock, &["1 mutex second 2*", "2 mutex second 1*"]),
    ("join", Cause::Deadlock, &["1 join  2*", "2 shared-mutex table 1*"]),
    ("self", Cause::Deadlock, &["1 mutex ledger 1*"]),
    ("abandoned", Cause::Deadlock, &["1 mutex ledger 0"]),
    ("patient", Cause::None, &["1 join  2", "2 mutex ledger 1"]),
    ("retaken", Cause::Deadlock, &["1 mutex journal 2*", "2 mutex ledger 1*"]),
    ("idle", Cause::None, &["1 mutex ledger 2", "2 condition ready 0"]),
];

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn waits(explanation: &Explanation) -> Vec<String> {
    let line = |it: &offsight::Wait| {
        let (name, star) = (it.name.as_deref().unwrap_or_default(), if it.is_in_cycle { "*" } else { "" });
        format!("{} {} {name} {}{star}", it.thread, it.kind.name(), it.holder.unwrap_or(0))
    };
    let mut lines: Vec<String> = explanation.waits.iter().map(line).collect();
    lines.sort();
    lines
}

/// Starts the program, and explains it once so many threads are blocked for good.
fn hang(program: &Program, argument: &str, expected: &[&str]) -> (Running, Explanation) {
    let mut command = Command::new(&program.executable);
    command.arg(argument).current_dir(program.folder.path());
    let running = Running(cost::after("ulimit -c unlimited", &command).spawn().unwrap());
    let mut attempts = 0;
    let explanation = processes::eventually(|| {
        let pid = running.0.id();
        processes::status(pid).filter(|(state, _)| *state == 'S')?;
        attempts += 1;
        Session::attach(pid, None, &program.options())
            .ok()?
            .explain()
            .ok()
            .filter(|it| waits(it) == expected || attempts > 20)
    });
    (running, explanation)
}

#[test]
#[ignore = "needs g++, clang, libc++ and ptrace"]
fn each_wait_has_its_lock_and_its_holder() {
    for compiler in ["gcc", "clang-libc++"] {
        let program = Program::new(include_str!("hangs.cpp"), compiler, &["-pthread"]);
        for (argument, cause, expected) in HANGS {
            let (_running, found) = hang(&program, argument, expected);
            assert_eq!(
                (found.cause, waits(&found)),
                (cause, expected.iter().map(|it| it.to_string()).collect()),
                "{compiler}"
            );
            assert!(found.waits.is_sorted_by_key(|wait| !wait.is_in_cycle));
        }
    }
}

#[test]
#[ignore = "needs g++, ptrace and core dumps"]
fn a_core_of_a_killed_program_and_its_snapshot_show_the_deadlock() {
    let program = Program::new(include_str!("hangs.cpp"), "gcc", &["-O2", "-pthread"]);
    let (mut running, _) = hang(&program, "cycle", HANGS[0].2);
    processes::signal(running.0.id(), "ABRT");
    running.0.wait().unwrap();
    let (session, small) = (program.open(&program.folder.path().join("core")), program.folder.path().join("small"));
    session.snapshot(&small).unwrap();
    for found in [session, program.open(&small)].map(|session| session.explain().unwrap()) {
        assert_eq!((found.cause, found.waits.len()), (Cause::Deadlock, 3), "{}", found.summary);
        assert!(
            found.summary.contains("`ledger`, which is held by") && found.summary.contains("`journal`"),
            "{}",
            found.summary
        );
    }
}

#[test]
#[ignore = "needs g++ and ptrace"]
fn a_lock_held_across_fork_is_not_abandoned() {
    let program = Program::new(include_str!("hangs.cpp"), "gcc", &["-pthread"]);
    let mut parent = Running(Command::new(&program.executable).arg("forked").stdout(Stdio::piped()).spawn().unwrap());
    let child = BufReader::new(parent.0.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
    let found = processes::eventually(|| {
        Session::attach(child, None, &program.options()).ok()?.explain().ok().filter(|it| !it.waits.is_empty())
    });
    assert_eq!((found.cause, waits(&found)), (Cause::None, vec!["2 mutex ledger 0".to_string()]));
    assert!(!found.waits[0].is_abandoned);
}
