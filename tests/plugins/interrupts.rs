//! Ctrl-C cancels a request, and the same server answers the next one.

use std::io::Write;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use crate::common::tools;
use crate::debuggers::{Debugger, sample, sample_source};
use crate::spin::spin;

/// Each takes hours. One leaves the connection silent, and the other keeps it busy with reads.
const ENDLESS: [&str; 2] = ["i < 0", "((char *)0x100000000000)[512 * i]"];
/// Where the signal lands is a matter of chance.
const ROUNDS: usize = 4;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    /// Starts the debugger in the folder `inside`, with its output in `log`.
    fn start(debugger: Debugger, executable: &Path, inside: &Path, log: &Path) -> (Running, ChildStdin) {
        let mut command = debugger.command(log.parent().unwrap());
        command.arg(executable).current_dir(inside).stdin(Stdio::piped());
        let mut child = command.stdout(std::fs::File::create(log).unwrap()).spawn().unwrap();
        let input = child.stdin.take().unwrap();
        (Running(child), input)
    }

    fn interrupt(&self) {
        tools::run(Command::new("sh").args(["-c", &format!("kill -INT {}", self.0.id())]));
    }
}

fn wait_for(log: &Path, what: &str, holds: &dyn Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to {what}:\n{}", std::fs::read_to_string(log).unwrap());
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn check(debugger: Debugger) {
    let (folder, pictures) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let log = folder.path().join("log");
    let (mut running, mut input) = Running::start(debugger, &sample().0, pictures.path(), &log);
    let printed = || std::fs::read_to_string(&log).unwrap();
    let wait_until = |what: &str, holds: &dyn Fn() -> bool| wait_for(&log, what, holds);
    // A scan keeps the draft of its picture for as long as it runs.
    let is_scanning = || pictures.path().read_dir().unwrap().next().is_some();

    writeln!(input, "b {}\nrun", tools::location(&sample_source(), "main")).unwrap();
    wait_until("the stop", &|| printed().contains("STOP(main)") || printed().contains("stop reason"));
    for (round, expression) in ENDLESS.repeat(ROUNDS).into_iter().enumerate() {
        writeln!(input, "otable --png map.png --for 'i in 0..1L << 39' {expression}").unwrap();
        wait_until("the scan", &is_scanning);
        running.interrupt();
        wait_until("the scan's end", &|| !is_scanning());
        writeln!(input, "oprint 100 * values[2] + {round}").unwrap();
        wait_until("the next answer", &|| printed().contains(&format!("= {}", 3000 + round)));
    }
    assert!(!printed().contains("starting it again") && !printed().contains("Traceback"), "{}", printed());
    writeln!(input, "kill").unwrap();
    drop(input);
    running.0.wait().unwrap();
}

#[test]
#[ignore = "needs g++, gdb 13, gdb 18 and lldb 22"]
fn a_scan_is_cancelled_whether_it_computes_or_reads() {
    [Debugger::Gdb13, Debugger::Gdb18, Debugger::Lldb].into_iter().for_each(check);
}

#[test]
#[ignore = "needs g++, gdb 13, gdb 18 and lldb 22"]
fn a_program_that_keeps_hitting_a_condition_is_stopped() {
    for debugger in [Debugger::Gdb13, Debugger::Gdb18, Debugger::Lldb] {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let (mut running, mut input) = Running::start(debugger, &spin().1, folder.path(), &log);
        let printed = || std::fs::read_to_string(&log).unwrap();
        let stops = || ["stopped\n", "hit Breakpoint", "received signal"].map(|it| printed().matches(it).count());
        writeln!(input, "obreak visit if turn < 0 && $rsp\nrun").unwrap();
        wait_for(&log, "the start", &|| printed().contains("New Thread") || printed().contains("launched"));
        for round in 0..ROUNDS {
            let before = stops();
            std::thread::sleep(Duration::from_millis(300));
            running.interrupt();
            wait_for(&log, "the stop", &|| stops() != before);
            writeln!(input, "oprint 1000 * three + {round}").unwrap();
            wait_for(&log, "the answer", &|| printed().contains(&format!("= {}", 3000 + round)));
            writeln!(input, "{}", if round + 1 < ROUNDS { "continue" } else { "kill" }).unwrap();
        }
        drop(input);
        running.0.wait().unwrap();
        assert!(!printed().contains("Traceback"), "{}", printed());
    }
}
