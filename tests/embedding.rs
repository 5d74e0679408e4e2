//! The library as a debugger uses it: its own target, prepared expressions, children, and other threads.

mod common;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use common::{open, recorded, refusal, value};
use offsight::{Binary, Options, Registers, Session, Target};
use offsight_host::HostTarget;
use offsight_target::Target as _;

/// A debugger that holds a recorded stop, and can write to it.
struct Debugger {
    stop: HostTarget,
    written: Mutex<BTreeMap<u64, u8>>,
    register_requests: AtomicUsize,
    misplaced_by: u64,
}

impl Debugger {
    fn at(stop: &str) -> Debugger {
        let stop = HostTarget::core(&recorded(stop), None, &Default::default()).unwrap();
        Debugger { stop, written: Mutex::default(), register_requests: AtomicUsize::new(0), misplaced_by: 0 }
    }

    fn write(&self, session: &mut Session, lvalue: &str, content: i32) {
        let address: u64 = session.evaluate(&format!("&{lvalue}")).unwrap().scalar.unwrap().parse().unwrap();
        self.written.lock().unwrap().extend((address..).zip(content.to_le_bytes()));
        session.program_ran();
    }
}

impl Target for Debugger {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let is_read = self.stop.read(address, buffer).is_ok();
        for (at, byte) in self.written.lock().unwrap().range(address..address + buffer.len() as u64) {
            buffer[(at - address) as usize] = *byte;
        }
        is_read
    }

    fn threads(&self) -> Vec<u32> {
        self.stop.threads().iter().map(|thread| thread.id).collect()
    }

    fn registers(&self, id: u32) -> Registers {
        self.register_requests.fetch_add(1, Ordering::Relaxed);
        let (thread, mut registers) = (self.stop.threads().iter().find(|thread| thread.id == id), Registers::default());
        thread.unwrap().registers.iter().for_each(|(number, content)| registers.set(number, content));
        registers
    }

    fn modules(&self) -> Vec<Binary> {
        let executable = &self.stop.modules()[0];
        let entry = executable.image.elf().entry + executable.bias + self.misplaced_by;
        vec![Binary::entered_at(executable.image.path(), entry)]
    }
}

fn debug(stop: &str) -> (Arc<Debugger>, Session) {
    let (debugger, mut options) = (Arc::new(Debugger::at(stop)), Options::default());
    options.no_compile = true;
    (debugger.clone(), Session::open_target(debugger, &options).unwrap())
}

fn children(session: &mut Session, expression: &str, range: std::ops::Range<u64>) -> (u64, Vec<String>) {
    let parent = session.inspect(expression).unwrap();
    let page = session.children(&parent, range).unwrap();
    let line =
        |child: offsight::Child| format!("{} = {}", child.name, session.answer(&child.value.unwrap()).unwrap().value);
    (page.total, page.items.into_iter().map(line).collect())
}

#[test]
fn a_prepared_expression_follows_the_program_and_is_not_resolved_again() {
    let (debugger, mut session) = debug("cpp_language/numbers");
    let doubled = session.prepare("/x seven * 2").unwrap();
    let before = session.run(&doubled).unwrap();
    assert_eq!(session.answer(&before).unwrap().value, "0xe");

    debugger.write(&mut session, "seven", 16);
    let queries = session.queries_run();
    let after = session.run(&doubled).unwrap();
    assert_eq!(session.answer(&after).unwrap().value, "0x20");
    assert_eq!(session.bytes(&after).unwrap(), 32_i32.to_le_bytes());
    assert_eq!(session.answer(&before).unwrap_err().code, "stale");

    session.modules_changed().unwrap();
    assert!(session.run(&doubled).is_ok());
    assert_eq!(session.queries_run(), queries);
}

#[test]
fn a_prepared_expression_takes_the_names_of_the_place_where_it_runs() {
    let mut numbers = open("cpp_language/numbers");
    let seven = numbers.prepare("seven").unwrap();
    let place = numbers.place();
    numbers.select_frame(1).unwrap();
    numbers.allow_compiling(false);
    assert_eq!(numbers.run(&seven).err().unwrap().code, "unknown-name");
    numbers.go_to(&place).unwrap();
    assert!(numbers.run(&seven).is_ok());

    let mut other = open("std_containers/main");
    other.allow_compiling(false);
    assert_eq!(other.run(&seven).err().unwrap().code, "unknown-name");
    assert!(other.go_to(&place).is_err());
}

#[test]
fn a_prepared_expression_reads_the_latest_dollar_variables() {
    let mut session = open("cpp_language/numbers");
    value(&mut session, "$hits = 0");
    let count = session.prepare("++$hits").unwrap();
    let third = (0..3).map(|_| session.run(&count).unwrap()).last().unwrap();
    assert_eq!(session.answer(&third).unwrap().value, "3");
}

#[test]
fn the_history_keeps_what_an_object_held() {
    let (debugger, mut session) = debug("cpp_language/objects");
    let first = value(&mut session, "ring");
    debugger.write(&mut session, "ring", 0);
    assert_ne!(value(&mut session, "ring"), first);
    assert_eq!(value(&mut session, "$1"), first);
}

#[test]
fn registers_are_fetched_only_for_the_thread_that_is_looked_at() {
    let (debugger, mut session) = debug("cpp_language/worker");
    assert!(session.threads().len() > 1);
    value(&mut session, "1");
    assert_eq!(debugger.register_requests.load(Ordering::Relaxed), 1);
}

#[test]
fn an_executable_at_the_wrong_address_is_refused() {
    let debugger = Debugger { misplaced_by: 8, ..Debugger::at("cpp_language/numbers") };
    let error = Session::open_target(Arc::new(debugger), &Options::default()).err().unwrap();
    assert!(error.cause.contains("does not match the stopped program"), "{error}");
}

#[test]
fn conditions_follow_the_rules_of_if() {
    let mut session = open("std_containers/main");
    let mut holds = |text| {
        let condition = session.prepare_condition(text)?;
        session.run(&condition).and_then(|value| session.is_true(&value))
    };
    let texts = ["primes[0] == 2", "-0.0", "0.5", "&primes", "nullptr", "corners.data()", "\"\""];
    assert_eq!(texts.map(|text| holds(text).unwrap()), [true, false, true, true, false, true, true]);
    assert_eq!(holds("1 + parts[0]").unwrap_err().severity, offsight::Severity::Error);
    assert_eq!(holds("int").unwrap_err().code, "ill-formed");
}

#[test]
fn containers_page_through_their_elements() {
    let session = &mut open("std_containers/main");
    assert_eq!(children(session, "primes", 4..100), (6, vec!["[4] = 11".into(), "[5] = 13".into()]));
    assert_eq!(children(session, "queue", 1500..1501), (1501, vec!["[1500] = 2998".into()]));
    assert_eq!(children(session, "ages", 1..2), (3, vec!["[\"birch\"] = 15".into()]));
    assert_eq!(children(session, "chain", 0..0), (3, vec![]));
    assert_eq!(children(session, "chain", u64::MAX - 1..u64::MAX), (3, vec![]));
    assert_eq!(children(session, "parts[0]", 2..3), (4, vec!["name = \"bolt\"".into()]));
    assert_eq!(children(session, "&primes[1]", 0..9), (1, vec!["* = 3".into()]));
    assert_eq!(children(session, "primes[1]", 0..9), (0, vec![]));
    assert_eq!(children(&mut open("sycl_first/kernel"), "index + 5", 0..9), (1, vec!["[0] = 37".into()]));
}

#[test]
fn an_object_lists_the_bases_and_members_of_its_real_type() {
    let session = &mut open("cpp_language/objects");
    let (total, parts) = children(session, "*device", 0..9);
    assert_eq!((total, parts[2].as_str()), (3, "sectors = 13"));
    assert_eq!(parts[0], "<Reader> = {<Device> = {serial = 10}, reads = 11}");
}

#[test]
fn readers_answer_on_several_threads_at_once() {
    let mut session = open("std_containers/main");
    value(&mut session, "$base = 100");
    let answers = thread::scope(|scope| {
        let ask = |index| {
            let mut reader = session.reader();
            scope.spawn(move || reader.evaluate(&format!("$base + primes[{index}]")).unwrap().value)
        };
        [0, 1, 2, 3].map(ask).map(|asking| asking.join().unwrap())
    });
    assert_eq!(answers, ["102", "103", "105", "107"]);
}

#[test]
fn cancellation_reaches_a_running_walk_and_holds_until_it_is_reset() {
    /// Cancels from another thread, at the tenth read after it is armed.
    struct Impatient(Debugger, Mutex<Option<(offsight::Canceller, u32)>>);
    impl Target for Impatient {
        fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
            if let Some((canceller, reads)) = &mut *self.1.lock().unwrap() {
                *reads += 1;
                thread::scope(|scope| drop((*reads == 10).then(|| scope.spawn(|| canceller.cancel()))));
            }
            self.0.read(address, buffer)
        }
        fn threads(&self) -> Vec<u32> {
            self.0.threads()
        }
        fn registers(&self, thread: u32) -> Registers {
            self.0.registers(thread)
        }
        fn modules(&self) -> Vec<Binary> {
            self.0.modules()
        }
    }
    let debugger = Arc::new(Impatient(Debugger::at("std_containers/main"), Mutex::default()));
    let mut session = Session::open_target(debugger.clone(), &Options::default()).unwrap();
    *debugger.1.lock().unwrap() = Some((session.canceller(), 0));
    let walk = "squares.at(8) + squares.at(5) + squares.at(3) + squares.at(1)";
    assert_eq!(refusal(&mut session, walk).code, "cancelled");
    assert_eq!(refusal(&mut session, "1").code, "cancelled");
    session.canceller().reset();
    assert_eq!(value(&mut session, walk), "99");
}

#[test]
#[ignore = "needs g++"]
fn the_example_debugger_traces_a_live_program() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("sums.cpp");
    let program = "#include <vector>
        thread_local int hits;
        int main() {
            std::vector<int> sums{0};
            for (int i = 1; i <= 4; ++i)
                sums.push_back(sums.back() + i), ++hits;
        }";
    std::fs::write(&source, program).unwrap();
    let executable = common::tools::build("gcc", &source, &[], folder.path());
    let example = std::path::Path::new(env!("CARGO_BIN_EXE_offsight")).with_file_name("examples/tracepoint");
    let mut tracepoint = std::process::Command::new(example);
    tracepoint.args(["sums.cpp:6", "--if", "sums.at(i - 1) > 2", "--print", "sums", "--print", "hits", "--"]);
    let printed = common::tools::run(tracepoint.arg(executable));
    let values: Vec<&str> = printed.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert_eq!(values, ["sums = {0, 1, 3}", "hits = 2", "sums = {0, 1, 3, 6}", "hits = 3"], "{printed}");
}
