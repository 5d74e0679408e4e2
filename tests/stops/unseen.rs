//! Frames whose variables are not known: built without them, or folded with another function.

use crate::common::{refusal, value};
use crate::project::Project;

const MAIN: &str = "int count = 1000, level = 1; struct Pair { int a, b; }; Pair pair{3, 4};
int twice(int n) { return 2 * n; }
int work(int); int main() { int mine = 9; return work(3) + mine; }";
const WORK: &str = "static volatile int level = 2; int shared = 7; namespace inner { int deep = 8; }
int work(int n) { int count = n * 2 + level; __builtin_trap(); return count; }";

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_global_does_not_answer_for_a_local_that_is_not_described() {
    let project = Project::new(&[("m.cpp", MAIN), ("w.cpp", WORK)]);
    for compiler in
        ["clang++-22 -gline-tables-only", "g++ -g1", "g++ -g1 -gno-record-gcc-switches", "g++ -g -gsplit-dwarf", "g++"]
    {
        project.shell(&format!("{compiler} -c w.cpp; rm -f w.dwo; g++ -g m.cpp w.o -o m"));
        let mut session = project.crash("./m").open("core");
        session.select_function("work").unwrap();
        for expression in
            ["count", "count + 1", "(int)count", "sizeof count", "twice(1)", "(Pair *)0", "(int)shared", "n"]
        {
            assert_eq!(refusal(&mut session, expression).code, "no-debug-info", "{compiler}: {expression}");
        }
        assert!(refusal(&mut session, "count").help.contains(&"for the global, write `::count`".into()), "{compiler}");
        for expression in ["[] { return count; }()", "[&] { return ::twice(count); }()", "::level"] {
            refusal(&mut session, expression);
        }
        for (expression, result) in [
            ("::count", "1000"),
            ("::twice(::pair.b)", "8"),
            ("((::Pair *)&::pair)->a", "3"),
            ("(int)::shared", "7"),
            ("(int)::_ZL5level", "2"),
            ("sizeof(size_t)", "8"),
        ] {
            assert_eq!(value(&mut session, expression), result, "{compiler}: {expression}");
        }
        assert!(session.place().why_no_locals().unwrap().cause.contains("no variables"));
        // What such a unit lists has no type and no namespace.
        session.select_function("main").unwrap();
        assert_eq!(value(&mut session, "mine + count + level"), "1010");
        for expression in ["&deep", "work()"] {
            refusal(&mut session, expression);
        }
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_function_that_just_has_no_variables_sees_the_globals() {
    let project = Project::new(&[("m.cpp", MAIN), ("w.cpp", "void stop() { __builtin_trap(); }")]);
    for compiler in ["g++", "clang++-22"] {
        project.shell(&format!("sed -i 's/int work(int);/void stop(); int work(int) {{ stop(); return 0; }}/' m.cpp; {compiler} -g m.cpp w.cpp -o m"));
        assert_eq!(value(&mut project.crash("./m").open("core"), "count"), "1000");
    }
}

const TWINS: &str = r#"
int total = 5;
[[gnu::noinline]] static int apple(int weight, volatile int *p) { int t = *p; return t * 3 + weight * t; }
[[gnu::noinline]] static int pear(int price, volatile int *p) { int t = *p; return t * 3 + price * t; }
int weight = 1000, price = 2000;
int main(int n, char **) { auto p = (int *)(long)(n - 1); return 1 + (n > 1 ? apple(n + 8, p) : pear(n + 39, p)); }
"#;

#[test]
#[ignore = "needs g++, clang, lld, gold and gdb"]
fn a_folded_function_does_not_answer_with_its_twins_variables() {
    let project = Project::new(&[("m.cpp", TWINS)]);
    for build in [
        "clang++-22 -ffunction-sections -fuse-ld=lld -Wl,--icf=all",
        "g++ -ffunction-sections -fuse-ld=gold -Wl,--icf=all",
        "g++ -O2",
    ] {
        let mut session = project.shell(&format!("{build} -g m.cpp -o m")).crash("./m").open("core");
        session.select_function("pear").unwrap();
        let frame = session.frame();
        assert!(frame.is_guessed && frame.folded.len() == 2 && frame.to_string().contains("pear"), "{build}: {frame}");
        for expression in ["weight", "price", "[] { return price; }()"] {
            refusal(&mut session, expression);
        }
        assert_eq!(refusal(&mut session, "price").code, "unknown-frame");
        assert_eq!(value(&mut session, "::total"), "5");
        session.select_function("main").unwrap();
        assert_eq!(value(&mut session, "price"), "2000");
    }
    // Optimised code records which function each call names.
    let mut session = project.crash("./m apple").open("core");
    assert_eq!((session.frame().is_guessed, value(&mut session, "weight").as_str()), (false, "10"));
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn another_name_for_a_function_is_not_a_folded_one() {
    let source = r#"
struct Box { Box(int); int size; };
extern "C" int real(int n) { __builtin_trap(); }
extern "C" int other(int) __attribute__((alias("real")));
Box::Box(int n) : size(other(n + 1)) {}
int main() { Box box(4); }
"#;
    let project = Project::new(&[("m.cpp", source)]);
    for compiler in ["g++", "clang++-22"] {
        let mut session = project.shell(&format!("{compiler} -g -w m.cpp -o m")).crash("./m").open("core");
        assert_eq!(value(&mut session, "n"), "5");
        session.select_frame(1).unwrap();
        assert_eq!(value(&mut session, "n"), "4");
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_scan_does_not_pass_a_frame_that_may_have_the_name() {
    let project = Project::new(&[("m.cpp", MAIN), ("w.cpp", WORK)]);
    project.shell("g++ -g1 -c w.cpp; g++ -g m.cpp w.o -o m").crash("./m");
    let said = project.offsight("table --core core count");
    assert!(said.contains("`count` may be a local") && !said.contains("1000"), "{said}");
    assert!(project.offsight("table --core core ::count").contains("1000"));
}

#[test]
#[ignore = "needs g++ and gdb"]
fn an_idle_worker_sees_the_globals() {
    let main = "int count = 1000; void start(); int main() { start(); __builtin_trap(); }";
    let pool = "#include <pthread.h>
volatile int is_up;
void start() { pthread_t id; pthread_create(&id, 0, [](void *) -> void * { for (;;) is_up = 1; }, 0); while (!is_up); }";
    let project = Project::new(&[("m.cpp", main), ("l.cpp", pool)]);
    project.shell("g++ -shared -fPIC l.cpp -o l.so; g++ -g m.cpp $PWD/l.so -o m").crash("./m");
    let mut session = project.open("core");
    session.select_thread(2).unwrap();
    assert_eq!(value(&mut session, "count"), "1000");
    session.select_frame(0).unwrap();
    assert_eq!(refusal(&mut session, "count").code, "no-debug-info");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_frame_of_the_runtime_that_was_chosen_may_have_locals() {
    let main = "#include <pthread.h>
#include <signal.h>
#include <unistd.h>
int count = 1000;
int main() {
    pthread_t id;
    pthread_create(&id, 0, (void *(*)(void *))pause, 0);
    pthread_kill(id, SIGABRT);
    pthread_join(id, 0);
}";
    let project = Project::new(&[("m.cpp", main)]);
    // A snapshot leaves out the C library, and so any debug info that is installed for it.
    project.shell("g++ -g m.cpp -o m").crash("./m").offsight("snapshot --core core -o small");
    assert_eq!(value(&mut project.open("core"), "count"), "1000");
    let mut session = project.open("small");
    assert_eq!((session.frame().number, value(&mut session, "count").as_str()), (0, "1000"));
    for frame in [0, 1] {
        session.select_frame(frame).unwrap();
        assert!(refusal(&mut session, "count").message.contains("may be a local"));
        assert_eq!(value(&mut session, "::count"), "1000");
    }
}
