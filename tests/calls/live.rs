//! The sandbox holds: calls into a live process, which is `subject.rs`.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, thread};

use offsight::{Options, Session};

use crate::common::processes::{eventually, has_ended, signal, status};
use crate::common::{self, refusal, tools, value};

static EXECUTABLE: LazyLock<PathBuf> = LazyLock::new(|| {
    let executable = Path::new(env!("CARGO_TARGET_TMPDIR")).join("calls-subject");
    let mut rustc = Command::new("rustc");
    rustc.current_dir(env!("CARGO_MANIFEST_DIR")).args(["--edition=2024", "-g", "-Awarnings", "-Cdebug-assertions=no"]);
    tools::run(rustc.arg("tests/calls/subject.rs").arg("-o").arg(&executable));
    executable
});

struct Subject {
    child: Child,
    folder: tempfile::TempDir,
}

impl Subject {
    fn start() -> Subject {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(&*EXECUTABLE);
        let mut child = command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
        Subject { child, folder }
    }

    fn attach(&self) -> Session {
        let mut options = Options::default();
        options.no_compile = true;
        options.cache_dir = Some(self.folder.path().join("cache"));
        Session::attach(self.child.id(), None, &options).unwrap()
    }

    /// offsight, reading expressions for this process from its standard input.
    fn command(&self) -> Command {
        let mut command = common::offsight_alone();
        command.args(["eval", "--json", "--file", "-", "--pid", &self.child.id().to_string()]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    fn writable_memory(&self) -> Vec<Vec<u8>> {
        let memory = fs::File::open(format!("/proc/{}/mem", self.child.id())).unwrap();
        let content = |line: &str| {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            let [start, end] = [start, end].map(|text| u64::from_str_radix(text, 16).unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut bytes, start).unwrap();
            bytes
        };
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.child.id())).unwrap();
        maps.lines().filter(|line| line.contains(" rw")).map(content).collect()
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn scratch_process_of(parent: u32) -> u32 {
    eventually(|| {
        let mut pids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let is_confined =
            |pid| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|text| text.contains("Seccomp:\t2"));
        pids.find(|pid| status(*pid).is_some_and(|(_, own)| own == parent) && is_confined(*pid))
    })
}

#[test]
fn a_write_lasts_for_its_expression_and_never_reaches_the_process() {
    let mut subject = Subject::start();
    let mut session = subject.attach();
    let before = subject.writable_memory();
    assert_eq!(value(&mut session, "subject::bump(1), subject::bump(10), subject::COUNTER"), "16");
    assert_eq!(value(&mut session, "subject::COUNTER"), "5");
    assert_eq!(value(&mut session, "subject::bump(2) + subject::squares(10)[3]"), "16");
    assert!(subject.writable_memory() == before);
    drop(session);
    drop(subject.child.stdin.take());
    assert_eq!(std::io::read_to_string(subject.child.stdout.take().unwrap()).unwrap(), "5\n");
}

#[test]
fn a_kept_value_keeps_what_its_call_allocated() {
    let subject = Subject::start();
    let mut session = subject.attach();
    assert_eq!(value(&mut session, "$all = subject::squares(10)"), "<no address>");
    assert_eq!(value(&mut session, "subject::squares(5000000)[4]"), "16");
    assert_eq!(value(&mut session, "subject::squares(20)"), "<no address>");
    assert_eq!(value(&mut session, "$all[9] + $[19]"), "442");
    assert_eq!(value(&mut session, "subject::store($all + 2, 7) - $all + $all[2]"), "9");
    assert_eq!(value(&mut session, "$all[2]"), "4");
    value(&mut session, "$changed = subject::store($all, 1)");
    assert_eq!(refusal(&mut session, "*$all + *$changed").code, "unsupported");
    // The text is in the program's own memory, which forgets it.
    assert!(value(&mut session, "(char *)subject::store((long *)&subject::BUFFER, 'x')").ends_with("\"x\""));
    let error = refusal(&mut session, "$text = (char *)subject::store((long *)&subject::BUFFER, 'x')");
    assert!(error.message.contains("cannot be kept"), "{error:?}");
    value(&mut session, "$word = subject::store((long *)&subject::BUFFER, 'x')");
    let answer = session.evaluate("*$word == *(long *)&subject::BUFFER").unwrap();
    assert!(answer.value == "true" && answer.notes.iter().any(|note| note.code == "assumed"));
}

#[test]
fn each_failure_is_named_and_the_next_call_works() {
    let subject = Subject::start();
    let mut session = subject.attach();
    for (call, code, text) in [
        ("spin()", "call-limit", "did not return in time, in `spin` at subject.rs:"),
        ("deep(0)", "call-limit", "overflowed its stack"),
        ("squares(1L << 30)", "call-limit", "allocated more than 256 MiB"),
        ("load(8)", "call-fault", "dereferenced a null pointer, at 0x8, in `load`"),
        ("load(0x7000000)", "call-fault", "0x7000000, where the program has nothing mapped"),
        ("load(1L << 62)", "call-fault", "invalid or misaligned address"),
        ("divide(0)", "call-fault", "divided by zero"),
        ("scribble()", "call-fault", "wrote to the constant memory"),
        ("check()", "call-fault", "failed the assertion `size > 0` at queue.cpp:12"),
        ("quit()", "call-fault", "called `abort`, in `quit`"),
        ("wait_for_lock()", "system-call", "would wait for a lock"),
        ("make_folder()", "system-call", "made the system call `mkdir`"),
        ("complain()", "system-call", "`write` to print \"oh no\""),
    ] {
        let error = refusal(&mut session, &format!("subject::{call}"));
        assert!(error.code == code && error.message.contains(text), "{call}: {error:?}");
        assert_eq!(value(&mut session, "subject::bump(1)"), "6", "after {call}");
    }
    refusal(&mut session, "subject::now()");
    assert!(!subject.folder.path().join("made").exists());
}

#[test]
fn a_session_takes_its_sandbox_to_another_thread() {
    let subject = Subject::start();
    let first = |mut session: Session| (value(&mut session, "subject::bump(1)"), session);
    let session = subject.attach();
    let (answer, mut session) = thread::spawn(move || first(session)).join().unwrap();
    assert_eq!([answer, value(&mut session, "subject::bump(2)")], ["6", "7"]);
}

#[test]
fn a_call_can_be_cancelled() {
    let subject = Subject::start();
    let mut session = subject.attach();
    assert_eq!(value(&mut session, "subject::bump(1)"), "6");
    let canceller = session.canceller();
    let running = thread::spawn(move || refusal(&mut session, "subject::spin()").code);
    eventually(|| {
        running.is_finished().then_some(()).or_else(|| {
            thread::sleep(Duration::from_millis(100));
            canceller.cancel();
            None
        })
    });
    assert_eq!(running.join().unwrap(), "cancelled");
}

#[test]
fn the_scratch_process_does_not_outlive_a_killed_offsight() {
    let subject = Subject::start();
    let mut offsight = subject.command().spawn().unwrap();
    offsight.stdin.take().unwrap().write_all("subject::spin()\n".repeat(30).as_bytes()).unwrap();
    let scratch = scratch_process_of(offsight.id());
    offsight.kill().unwrap();
    offsight.wait().unwrap();
    eventually(|| has_ended(scratch).then_some(()));
}

#[test]
fn a_scratch_process_that_is_killed_is_replaced() {
    let subject = Subject::start();
    let mut offsight = subject.command().spawn().unwrap();
    offsight.stdin.take().unwrap().write_all(b"subject::spin()\nsubject::bump(1)\n").unwrap();
    let scratch = scratch_process_of(offsight.id());
    signal(scratch, "KILL");
    let lines: Vec<String> = BufReader::new(offsight.stdout.take().unwrap()).lines().map(Result::unwrap).collect();
    offsight.wait().unwrap();
    assert!(lines[0].contains("was killed") && lines[1].contains(r#""value":"6""#), "{lines:?}");
}

#[test]
fn a_process_that_is_killed_while_it_is_held_is_named_as_the_cause() {
    let mut subject = Subject::start();
    let mut session = subject.attach();
    assert_eq!(value(&mut session, "subject::COUNTER"), "5");
    subject.child.kill().unwrap();
    let error = eventually(|| session.evaluate("subject::COUNTER").err());
    assert!(error.message.ends_with("the process has ended"), "{error:?}");
    let error = refusal(&mut session, "subject::bump(1)");
    assert!(error.message.contains("the process has ended"), "{error:?}");
}

#[test]
fn ctrl_c_during_a_call_lets_the_process_go_on_as_it_was() {
    let mut subject = Subject::start();
    let mut offsight = subject.command().spawn().unwrap();
    offsight.stdin.take().unwrap().write_all("subject::bump(1), subject::spin()\n".repeat(30).as_bytes()).unwrap();
    scratch_process_of(offsight.id());
    signal(offsight.id(), "INT");
    assert_eq!(offsight.wait().unwrap().code(), Some(130));
    drop(subject.child.stdin.take());
    assert_eq!(std::io::read_to_string(subject.child.stdout.take().unwrap()).unwrap(), "5\n");
}
