//! Stacks that pass through code without unwind tables.

use std::fs;

use offsight::{FrameInfo, Session};

use crate::common::{refusal, value};
use crate::project::Project;

/// The program's own frames of thread 1, with a `?` after those that are guessed.
fn stack(session: &Session) -> String {
    let own =
        session.frames(1).unwrap().filter(|frame| frame.file.as_ref().is_some_and(|file| file.ends_with("m.cpp")));
    let name = |frame: FrameInfo| frame.function.unwrap() + if frame.is_guessed { "?" } else { "" };
    own.map(name).collect::<Vec<_>>().join(" ")
}

/// The program gets a C library of its own, which a test can take away.
fn build(program: &str, compiler: &str, library_flags: &str) -> Project {
    let project =
        Project::new(&[("m.cpp", &[DECLARATIONS, program].concat()), ("l.cpp", &[DECLARATIONS, LIBRARY].concat())]);
    project.shell(&format!(
        "mkdir lib; cp $(g++ -print-file-name=libc.so.6) lib; g++ -w {library_flags} -shared -fPIC l.cpp -o lib/libl.so
        {compiler} -w -g m.cpp -Llib -ll -Wl,-rpath,$PWD/lib -o m"
    ));
    project
}

fn open_without(project: &Project, libraries: &[&str]) -> Session {
    let rename = |from: &str, to: &str| {
        let path = |name: &&str, suffix| project.path(&format!("lib/{name}{suffix}"));
        libraries.iter().for_each(|name| fs::rename(path(name, from), path(name, to)).unwrap());
    };
    rename("", ".gone");
    let session = project.open("core");
    rename(".gone", "");
    session
}

const BOTH: &[&str] = &["libl.so", "libc.so.6"];

const DECLARATIONS: &str = r#"
#include <alloca.h>
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#define KEEP __attribute__((noinline))
extern volatile int sink;
void note(), boom(), relay(), hold(void *), each(void (*)(int), int), pass_on(void (*)(int), int);
"#;

const LIBRARY: &str = r#"
volatile int sink;
KEEP void note() { sink = 1; }
KEEP void each(void (*visit)(int), int n) { visit(n); sink = 2; }
KEEP void pass_on(void (*visit)(int), int n) { visit(n); }
// What finished calls left on the stack stays in this frame.
KEEP void boom() { char unset[2000]; asm volatile("" : : "r"(unset) : "rbx", "r12", "memory"); note(); *(volatile int *)0 = 1; note(); }
KEEP void hold(void *word) { void *volatile kept = word; boom(); sink++; }
// The thread then stops away from where its last call led.
KEEP void relay() { asm volatile("push %rbp; xor %ebp, %ebp; call _Z4boomv@PLT"); }
"#;

const SHAPES: &str = r#"
int depth = 1000;
char shape;
KEEP void finished() { volatile char room[100]; room[0] = 0; note(); sink++; }
KEEP void visit(int) { volatile char room[100]; room[0] = 0; note(); sink++; }
KEEP void fail(int) { relay(); sink++; }
KEEP int compare(const void *, const void *) { if (shape) abort(); return 0; }
KEEP void handle(int) { if (shape) abort(); }
void (*volatile pointer)() = boom;
const char *volatile nothing;
KEEP int walk(int depth) {
    if (depth < 3) return walk(depth + 1) + sink;
    int pair[2] = {};
    switch (shape) {
    case 'l': finished(); boom(); break;
    case 'a': finished(); assert(depth < 0); break;
    case 's': sink = strlen(nothing); break;
    case 'q': qsort(pair, 2, sizeof(int), compare); break;
    case 'h': signal(SIGSEGV, handle); *(volatile int *)nothing = 0; break;
    case 'c': each(visit, 0); pointer = nullptr; pointer(); break;
    case 'f': each(fail, 0); break;
    case 'o': each(visit, 0); boom(); break;
    }
    return sink;
}
KEEP void sized(int depth) { char *room = (char *)alloca(depth * 40); asm volatile("" : : "r"(room) : "memory"); shape == 'r' ? hold(__builtin_frame_address(1)) : boom(); sink++; }
KEEP void *start(void *) { shape = 'a'; return (void *)(long)walk(2); }
int main(int, char **words) {
    shape = words[1][0];
    pthread_t thread;
    if (shape == 'v' || shape == 'r') sized(3);
    if (shape == 't') pthread_create(&thread, nullptr, start, nullptr), pthread_join(thread, nullptr);
    return walk(2) + sink;
}
"#;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn the_callers_of_a_missing_library_are_recovered() {
    for compiler in ["g++", "clang++-22"] {
        let project = build(SHAPES, compiler, "-O2");
        for (shape, frames) in [
            ("library", "walk walk main"),
            ("assert", "walk walk main"),
            ("strlen", "walk walk main"),
            ("qsort", "compare walk walk main"),
            ("handler", "handle walk walk main"),
            ("call of null", "walk walk main"),
            ("thread", "walk walk start"),
            ("variable size", "sized main"),
            ("rival frame pointer", "sized main"),
        ] {
            let mut session = open_without(project.crash(&format!("./m {shape}")), BOTH);
            assert_eq!(stack(&session), frames, "{compiler}: {shape}");
            if !frames.starts_with("walk") && frames.contains("walk") {
                session.select_function("walk").unwrap();
            }
            assert_eq!(value(&mut session, "depth"), "3", "{compiler}: {shape}");
        }
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_callback_that_may_have_returned_is_marked_and_gives_no_value() {
    let project = build(SHAPES, "g++", "-O2");
    project.crash("./m far").shell("rm lib/libl.so").offsight("snapshot --core core -o small");
    for core in ["core", "small"] {
        let mut session = project.open(core);
        assert_eq!(stack(&session), "fail? walk walk main");
        assert!(session.frame().is_guessed && session.locals().is_empty());
        for expression in ["depth", "$rsp", "[] { return depth; }()"] {
            assert!(session.evaluate(expression).is_err(), "{expression}");
        }
        let error = refusal(&mut session, "depth");
        assert_eq!((error.code, error.help[0].as_str()), ("unknown-frame", "for the global, write `::depth`"));
        assert_eq!(value(&mut session, "::depth"), "1000");
        session.select_function("walk").unwrap();
        assert_eq!(value(&mut session, "depth"), "3");
        assert!(project.offsight(&format!("threads --core {core}")).contains(" (guessed)\n"));
        assert!(project.offsight(&format!("threads --json --core {core}")).contains(r#""guessed":true"#));
    }
}

/// Its argument seeds a walk through calls of many kinds. Most of them return, and leave their frames behind.
const RANDOM: &str = r#"
unsigned long seed;
int fatal;
KEEP int choose(int count) { seed = seed * 6364136223846793005 + 1442695040888963407; return (seed >> 33) % count; }
void step(int);
#define BODY if (n > 0) step(n - 1); else if (!fatal) note(); else switch (choose(5)) { \
    case 0: abort(); case 1: assert(n > 0); case 2: sink = strlen(nothing); case 3: pointer(); default: boom(); } sink++;
void (*volatile pointer)() = boom;
const char *volatile nothing;
KEEP void plain(int n) { BODY }
KEEP void roomy(int n) { volatile char room[300]; room[0] = 0; BODY }
KEEP void sized(int n) { char *room = (char *)alloca(choose(200)); asm volatile("" : : "r"(room) : "memory"); BODY }
KEEP void aligned(int n) { alignas(64) volatile char room[64]; room[0] = 0; BODY }
KEEP void wide(int n, long, long, long, long, long, long a) { sink = a; BODY }
void (*volatile table[])(int) = {plain, roomy, sized};
KEEP void step(int n) {
    for (int left = choose(3), was = fatal; left >= 0; left--) {
        fatal = was && !left;
        switch (choose(9)) {
        case 0: each(roomy, n); break;
        case 1: pass_on(plain, n); break;
        case 2: table[choose(3)](n); break;
        case 3: sized(n); break;
        case 4: aligned(n); break;
        case 5: wide(n, 1, 2, 3, 4, 5, 6); break;
        case 6: roomy(n); break;
        default: plain(n);
        }
    }
}
int main(int, char **words) { seed = atoi(words[1]), fatal = 1; step(choose(4)); return sink; }
"#;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn no_frame_is_invented_or_hidden_in_random_walks() {
    let walks = std::env::var("PROPTEST_CASES").map_or(12, |cases| cases.parse().unwrap());
    let (mut failures, mut proven, mut all) = (Vec::new(), 0, 0);
    for (compiler, library) in
        [("g++", "-O2"), ("g++ -O2", "-O2"), ("clang++-22", "-O0"), ("clang++-22 -O2 -fno-omit-frame-pointer", "-O2")]
    {
        let project = build(RANDOM, compiler, library);
        for seed in 0..walks {
            let own = |session: Session| -> Vec<(u64, bool)> {
                let frames = session
                    .frames(1)
                    .unwrap()
                    .filter(|frame| frame.module.as_deref() == Some("m") && frame.line.is_some());
                frames.map(|frame| (frame.pc.unwrap(), frame.is_guessed)).collect()
            };
            let truth = own(project.crash(&format!("./m {seed}")).open("core"));
            let session = open_without(&project, BOTH);
            let (text, found) = (stack(&session), own(session));
            let mut rest = truth.iter();
            let is_real =
                found.iter().filter(|(_, is_guessed)| !is_guessed).all(|frame| rest.any(|real| real == frame));
            let starts_right = found.first().is_some_and(|first| first.1 || *first == truth[0]);
            if !is_real || !starts_right {
                failures.push(format!("{compiler}, seed {seed}: {text}, and not {}", stack(&project.open("core"))));
            }
            (proven, all) = (proven + usize::from(found.first() == truth.first()), all + 1);
        }
    }
    println!("the innermost frame is proven in {proven} of {all} walks");
    assert!(failures.is_empty() && 2 * proven > all, "{proven} of {all} are proven\n{}", failures.join("\n"));
}

const FIBRES: &str = r#"
ucontext_t home, first, second;
KEEP void idle() { swapcontext(&second, &home); sink++; }
KEEP void fibre() { __builtin_trap(); }
KEEP void make(ucontext_t &context, void (*body)(), char *room) {
    getcontext(&context);
    context.uc_stack = {room, 0, 16384};
    makecontext(&context, body, 0);
}
// A library of fibres starts one like this, or with `push` and `jmp`.
asm(".type enter, @function; enter: mov %rdi, %rsp; call *%rsi; ud2; .size enter, . - enter");
asm(".type leap, @function; leap: mov %rdi, %rsp; lea 1f(%rip), %rax; push %rax; jmp *%rsi; 1: ud2; .size leap, . - leap");
extern "C" void enter(char *, void (*)()), leap(char *, void (*)());
KEEP void schedule(char how) {
    char *room = (char *)malloc(32768);
    make(first, fibre, room), make(second, idle, room + 16384);
    swapcontext(&home, &second);
    if (how == 'e') enter(room + 16384, fibre);
    if (how == 'l') leap(room + 16384, fibre);
    swapcontext(&home, &first);
}
int main(int, char **words) { schedule(words[1][0]); }
"#;

#[test]
#[ignore = "needs g++ and gdb"]
fn a_fibre_ends_at_its_base() {
    let project = build(FIBRES, "g++", "-O2");
    for how in ["context", "enter", "leap"] {
        project.crash(&format!("./m {how}"));
        for missing in [&[][..], BOTH] {
            let frames = stack(&open_without(&project, missing));
            assert!(
                matches!(frames.as_str(), "fibre" | "fibre enter" | "fibre leap?"),
                "{how} without {missing:?}: {frames}"
            );
        }
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn code_without_unwind_tables_is_unwound_by_its_instructions() {
    let project = build(SHAPES, "g++", "-O2 -fno-asynchronous-unwind-tables -fno-exceptions");
    let mut session = project.crash("./m other").open("core");
    let names: Vec<_> = session.frames(1).unwrap().take(2).map(|frame| frame.function.unwrap()).collect();
    assert_eq!((names.join(" ").as_str(), stack(&session).as_str()), ("boom walk", "walk walk main"));
    assert_eq!(value(&mut session, "depth"), "3");
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_virtual_function_is_found_below_a_missing_cpp_runtime() {
    const PROGRAM: &str = r#"
#include <stdio.h>
struct Job { virtual void run(char); };
KEEP void Job::run(char how) { puts(""); if (how == 't') throw 1; printf("%s %d", (char *)8, how); sink++; }
Job *volatile job = new Job;
KEEP void *start(void *how) { job->run(*(char *)how); return (void *)(long)sink; }
int main(int, char **words) {
    pthread_t thread;
    pthread_create(&thread, nullptr, start, words[1]), pthread_join(thread, nullptr);
}
"#;
    for (compiler, how) in [("g++", "printf"), ("clang++-22 -O2", "throw")] {
        let project = build(PROGRAM, compiler, "-O2");
        project.shell("cp $(g++ -print-file-name=libstdc++.so.6) lib").crash(&format!("./m {how}"));
        assert_eq!(stack(&open_without(&project, &["libc.so.6", "libstdc++.so.6"])), "Job::run start", "{how}");
    }
}
