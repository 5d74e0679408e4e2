//! The C runtime: its thread-local storage, its private names, and its loader as a program.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use offsight::{Options, Session};

use crate::project::Project;
use crate::{assert_refused, assert_values, snapshot};

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

#[test]
#[ignore = "needs g++"]
fn a_thread_local_is_not_read_from_the_block_of_a_closed_library() {
    let project = Project::new(&[
        ("a.cpp", r#"thread_local long alpha[4] = {1}; extern "C" void touch() { alpha[0] = 777; }"#),
        ("b.cpp", r#"thread_local long beta = 5; extern "C" void touch() { beta++; }"#),
        (
            "m.cpp",
            r#"#include <dlfcn.h>
            void touch(void *library) { ((void (*)())dlsym(library, "touch"))(); }
            int main(int count, char **) {
                void *a = dlopen("./a.so", RTLD_NOW);
                touch(a);
                dlclose(a);
                void *b = dlopen("./b.so", RTLD_NOW);
                if (count > 1) touch(b);
                __builtin_trap();
            }"#,
        ),
    ]);
    project.shell("for l in a b; do g++ -g -shared -fPIC $l.cpp -o $l.so; done; g++ -g m.cpp -o m");
    assert_refused(&mut project.crash("./m").open("core"), "beta", "has not used the thread-local variables of b.so");
    assert_values(&mut project.crash("./m used").open("core"), &[("beta", "6")]);
}

/// A snapshot as the first release wrote them, without the facts that say whose block a thread has.
fn snapshot_without_generations(project: &Project) -> Session {
    drop(snapshot(project));
    let mut bytes = std::fs::read(project.path("small")).unwrap();
    for fact in ["_dl_tls_dtv_slotinfo_list", "may have been closed"] {
        let at = bytes.windows(fact.len()).position(|window| window == fact.as_bytes()).unwrap();
        bytes[at] = b'?';
    }
    std::fs::write(project.path("small"), bytes).unwrap();
    project.open("small")
}

#[test]
#[ignore = "needs g++"]
fn without_generations_a_thread_local_needs_proof_that_its_block_is_current() {
    let project = Project::new(&[
        ("a.cpp", r#"thread_local long alpha[4] = {1}; extern "C" void run(int) { alpha[0] = 777; }"#),
        (
            "b.cpp",
            r#"thread_local long beta = 5;
            [[gnu::noinline]] static void stop() { __builtin_trap(); }
            extern "C" void run(int touches) { if (touches) beta++; if (touches != 1) stop(); }
            extern "C" void always(int) { beta += 10; stop(); }"#,
        ),
        (
            "m.cpp",
            r#"#include <dlfcn.h>
            void call(void *library, const char *name, int n) { ((void (*)(int))dlsym(library, name))(n); }
            int main(int, char **words) {
                void *a = dlopen("./a.so", RTLD_NOW);
                call(a, "run", 0);
                CLOSE;
                void *b = dlopen("./b.so", RTLD_NOW);
                call(b, "run", words[2][0] - '0');
                call(b, words[1], 0);
            }"#,
        ),
    ]);
    project.shell("g++ -g -D'CLOSE=dlclose(a)' m.cpp -o closes; g++ -g -DCLOSE m.cpp -o keeps; g++ -g -shared -fPIC a.cpp -o a.so");
    for flags in ["", "-O2"] {
        project.shell(&format!("g++ -g {flags} -shared -fPIC b.cpp -o b.so"));
        assert_values(&mut snapshot_without_generations(project.crash("./keeps run 1")), &[("beta", "6")]);
        assert_values(&mut snapshot_without_generations(project.crash("./closes always 1")), &[("beta", "16")]);
        // In the first, the block is still that of `a.so`.
        for command in ["./closes run 0", "./closes run 1"] {
            assert_refused(
                &mut snapshot_without_generations(project.crash(command)),
                "beta",
                "make the snapshot again",
            );
        }
        assert_values(&mut snapshot(&project), &[("beta", "6")]);
    }
}

#[test]
#[ignore = "needs gcc, clang and lld"]
fn the_runtimes_statics_do_not_answer_for_a_name_of_the_program() {
    let project = Project::new(&[
        ("m.c", "void abort(void); int other(void); int main(void) { if (other()) abort(); }"),
        ("o.c", "static int mine = 3; int shared = 4; int other(void) { return mine++; }"),
    ]);
    for link in ["gcc", "gcc -static", "clang-22 -static -fuse-ld=lld"] {
        project.shell(&format!("gcc -c o.c; {link} -g m.c o.o -o m"));
        let mut session = project.crash("./m").open("core");
        session.allow_compiling(false);
        // These are in glibc's abort.c and malloc.c.
        for name in ["stage", "lock", "main_arena", "perturb_byte"] {
            assert_refused(&mut session, &format!("(int){name}"), "unknown-name");
        }
        assert_values(&mut session, &[("(int)shared", "4")]);
        if !link.contains("lld") {
            assert_values(&mut session, &[("(int)mine", "4")]);
        }
    }
}

#[test]
#[ignore = "needs g++"]
fn a_program_that_the_loader_started_is_the_executable() {
    let project = Project::new(&[(
        "m.cpp",
        "#include <unistd.h>\nthread_local int t = 7;
         int main(int count, char **) { optind = 9; t++; if (count > 1) write(1, \"\\n\", 1), read(0, &count, 1);\n __builtin_trap(); }",
    )]);
    let cases = [("(int)optind", "9"), ("t", "8")];
    for flags in ["", "-no-pie"] {
        project.shell(&format!("g++ -g -w {flags} m.cpp -o m")).crash(&format!("{LOADER} ./m"));
        let named = Session::open_core(&project.path("core"), Some(&project.path("m")), &Options::default()).unwrap();
        for mut session in [project.open("core"), named, snapshot(&project)] {
            assert!(session.executable().unwrap().ends_with("m"));
            assert_values(&mut session, &cases[1..]);
        }
        assert_values(&mut project.open("core"), &cases);
    }
    let mut command = Command::new(LOADER);
    let mut child =
        command.arg(project.path("m")).arg("wait").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert_values(&mut Session::attach(child.id(), None, &Options::default()).unwrap(), &cases);
    child.kill().and_then(|()| child.wait()).unwrap();
}
