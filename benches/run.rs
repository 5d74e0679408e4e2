//! What `offsight run` costs: a hit, beside gdb's and beside a bare trap, and a program that makes many system calls.
//! Needs what `.ci/toolchains` installs. `OFFSIGHT_HITS` changes the number of hits, and `OFFSIGHT` names another build.
//!
//! Each program passes its breakpoint a few times first, and then times its own loop. So no start-up is counted.

#[path = "../tests/common/mod.rs"]
mod common;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use common::{median, tools};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

const HITS: u32 = 40_000;
const ROUNDS: usize = 5;
/// gdb gets this much fewer hits.
const FEWER: u32 = 20;
const CONDITION: &str = "values[i] < 0";

const TIMED: &str = r#"#include <chrono>
#include <cstdio>
#include <cstdlib>
#include "stop.h"
template <class F> void timed(long hits, F pass) {
    pass(16);
    auto start = std::chrono::steady_clock::now();
    pass(hits);
    std::printf("TIMED %f\n", std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / hits);
}
"#;

const HOST: &str = "#include <thread>
#include <vector>
void sum(long count) {
    std::vector<int> values(count, 1);
    long total = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        STOP(hit);
        total += values[i];
    }
}
int main(int, char **words) {
    timed(std::atol(words[1]), [&](long hits) {
        if (*words[2] == '1')
            return sum(hits);
        std::jthread other(sum, hits / 2);
        sum(hits / 2);
    });
}
";

const KERNEL: &str = "#include <sycl/sycl.hpp>
int main(int, char **words) {
    sycl::queue queue;
    timed(std::atol(words[1]), [&](long hits) {
        std::vector<int> ones(hits, 1);
        sycl::buffer buffer(ones);
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor values(buffer, handler);
            handler.parallel_for(sycl::range<1>(hits), [=](sycl::id<1> i) {
                STOP(hit);
                values[i] += 1;
            });
        }).wait();
    });
}
";

const CALLS: &str = "#include <fcntl.h>
#include <unistd.h>
int main() {
    char byte;
    for (int zeros = open(\"/dev/zero\", O_RDONLY), call = 0; call < 3'000'000; call++)
        read(zeros, &byte, 1), getppid();
}
";

struct Program {
    executable: PathBuf,
    line: String,
}

fn build(compiler: &str, name: &str, text: &str, folder: &Path) -> Program {
    let source = folder.join(name);
    std::fs::write(&source, [TIMED, text].concat()).unwrap();
    Program { executable: tools::build(compiler, &source, &["-no-pie"], folder), line: tools::location(&source, "hit") }
}

fn offsight() -> PathBuf {
    std::env::var_os("OFFSIGHT").map_or(env!("CARGO_BIN_EXE_offsight").into(), PathBuf::from)
}

fn on_two_threads(program: impl AsRef<Path>) -> Command {
    let mut command = tools::with_opencl(program);
    command.env("DPCPP_CPU_NUM_CUS", "2").stdin(Stdio::null());
    command
}

fn micros(printed: &str) -> Option<f64> {
    printed.lines().find_map(|line| line.strip_prefix("TIMED ")?.parse().ok())
}

fn with_offsight(program: &Program, hits: u32, threads: &str) -> f64 {
    let mut command = on_two_threads(offsight());
    command.args(["run", "--at", &program.line, "--if", CONDITION, "--"]).arg(&program.executable);
    let printed = tools::run(command.args([&hits.to_string(), threads]));
    assert!(printed.contains(&format!("reached {} times", hits + 16)), "{printed}");
    micros(&printed).unwrap()
}

/// The commands that give gdb the condition. It finds no `operator[]` in a kernel, and by its symbol only the host's.
fn gdb_breakpoint(program: &Program, is_kernel: bool) -> Vec<String> {
    let line = &program.line;
    if !is_kernel {
        return vec![format!("break {line} if {CONDITION}")];
    }
    let symbols = tools::run(Command::new("nm").arg(&program.executable));
    let operator = symbols.split_whitespace().find(|it| it.contains("8accessor") && it.contains("ixI")).unwrap();
    let address = format!("gdb.block_for_pc(max(it.pc for it in gdb.decode_line('{operator}')[1])).start");
    vec![
        format!("tbreak {line}"),
        "continue".into(),
        format!("python gdb.set_convenience_variable('operator', {address})"),
        format!("break {line} if *((int *(*)(void *, long))$operator)(&values, *(long *)&i) < 0"),
    ]
}

fn with_gdb(program: &Program, hits: u32, threads: &str, is_kernel: bool) -> f64 {
    let mut gdb = on_two_threads(tools::toolchain("gdb18/bin/gdb"));
    let breakpoint = gdb_breakpoint(program, is_kernel);
    let commands =
        ["start", "disable xmethod"].into_iter().chain(breakpoint.iter().map(|it| &**it)).chain(["continue"]);
    gdb.args(["-nx", "-q", "-batch"]).args(commands.flat_map(|command| ["-ex", command]));
    let printed = tools::run(gdb.arg("--args").arg(&program.executable).args([&hits.to_string(), threads]));
    micros(&printed).expect(&printed)
}

/// A debug register under ptrace. Each hit reads the registers and one word, and evaluates nothing.
fn with_bare_trap(program: &Program, hits: u32, threads: &str) -> f64 {
    let locator = offsight::Locator::open(&program.executable, &Default::default()).unwrap();
    let address = locator.locate(&program.line).unwrap().locations[0].break_address().unwrap();
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", "read go; exec \"$@\"", "sh"]).arg(&program.executable).args([&hits.to_string(), threads]);
    #[allow(clippy::zombie_processes, reason = "the loop below reaps it")]
    let mut child = shell.stdin(Stdio::piped()).stdout(output.reopen().unwrap()).spawn().unwrap();
    let (pid, mut seen) = (Pid::from_raw(child.id() as i32), 0);
    ptrace::seize(pid, Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL)
        .unwrap();
    drop(child.stdin.take());
    loop {
        match waitpid(None, Some(WaitPidFlag::__WALL)).unwrap() {
            WaitStatus::Stopped(thread, Signal::SIGTRAP) => {
                let registers = ptrace::getregs(thread).unwrap();
                ptrace::read(thread, registers.rsp as ptrace::AddressType).unwrap();
                seen += 1;
                ptrace::cont(thread, None).unwrap();
            }
            WaitStatus::PtraceEvent(thread, ..) => {
                for (number, content) in [(0, address.cast_signed()), (7, 1)] {
                    let offset = std::mem::offset_of!(nix::libc::user, u_debugreg) + 8 * number;
                    ptrace::write_user(thread, offset as ptrace::AddressType, content).unwrap();
                }
                ptrace::cont(thread, None).unwrap();
            }
            WaitStatus::Exited(thread, _) if thread != pid => {}
            _ => break,
        }
    }
    assert_eq!(seen, hits + 16);
    micros(&std::fs::read_to_string(output.path()).unwrap()).unwrap()
}

/// The two take turns, so that a change in the machine's load falls on both. Gives each one's median, and that of the ratio.
fn side_by_side(rounds: usize, own: impl Fn() -> f64, other: impl Fn() -> f64) -> [f64; 3] {
    let pairs: Vec<(f64, f64)> = (0..rounds).map(|_| (own(), other())).collect();
    [|it: &(f64, f64)| it.0, |it: &(f64, f64)| it.1, |it: &(f64, f64)| it.0 / it.1]
        .map(|part| median(pairs.iter().map(part)))
}

fn main() {
    let hits = std::env::var("OFFSIGHT_HITS").map_or(HITS, |hits| hits.parse().expect("OFFSIGHT_HITS is a number"));
    let folder = tempfile::tempdir().unwrap();
    let (host, kernel) =
        (build("gcc", "host.cpp", HOST, folder.path()), build("dpcpp", "kernel.cpp", KERNEL, folder.path()));

    println!("{hits} hits of `{CONDITION}`, in µs a hit; the goals are 2 times the bare trap, and a 20th of gdb");
    for (label, program, threads) in [("host, one thread", &host, "1"), ("SYCL kernel, two threads", &kernel, "2")] {
        let [own, bare, ratio] =
            side_by_side(ROUNDS, || with_offsight(program, hits, threads), || with_bare_trap(&host, hits, threads));
        let gdb = with_gdb(program, hits / FEWER, threads, std::ptr::eq(program, &kernel));
        println!("{label}: {own:.1}, which is {ratio:.2} times the bare trap's {bare:.1}");
        println!("  gdb calling the operator: {gdb:.0}, which is {:.0} times as much", gdb / own);
    }

    let source = folder.path().join("calls.cpp");
    std::fs::write(&source, CALLS).unwrap();
    let executable = tools::build("gcc", &source, &[], folder.path());
    let seconds = |command: &mut Command| {
        let start = Instant::now();
        tools::run(command);
        start.elapsed().as_secs_f64()
    };
    let traced = || seconds(Command::new(offsight()).args(["run", "--"]).arg(&executable));
    let [own, alone, ratio] = side_by_side(3 * ROUNDS, traced, || seconds(&mut Command::new(&executable)));
    println!(
        "6 million system calls: {own:.3} s, and {alone:.3} s alone; {:+.1}%, and the goal is 2%",
        ratio * 100.0 - 100.0
    );
}
