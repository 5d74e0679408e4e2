//! Which module's copy of a variable or a function is meant.

use crate::project::Project;
use crate::{COMPILERS, assert_refused, assert_values, snapshot};

/// Opens its arguments in turn, each with the mode in its first letter, and stops inside the one that is marked `!`.
/// It runs those with `+`, and closes those with `-`.
const HOST: &str = r#"#include <dlfcn.h>
int main(int count, char **words) {
    void *chosen = nullptr;
    for (int i = 1; i < count; i++) {
        int mode = words[i][0] == 'g' ? RTLD_GLOBAL : words[i][0] == 'd' ? RTLD_DEEPBIND : RTLD_LOCAL;
        const char *path = words[i] + 2;
        void *library = words[i][0] == 'n' ? dlmopen(LM_ID_NEWLM, path, RTLD_NOW) : dlopen(path, RTLD_NOW | mode);
        if (words[i][1] == '+') ((void (*)(int))dlsym(library, "run"))(0);
        if (words[i][1] == '!') chosen = library;
        if (words[i][1] == '-') dlclose(library);
    }
    ((void (*)(int))dlsym(chosen, "run"))(1);
}"#;

fn plugins(compiler: &str, plugin: &str) -> Project {
    let [first, second] = [1, 2].map(|number| format!("#define N {number}\n{plugin}"));
    let project = Project::new(&[("m.cpp", HOST), ("p1.cpp", &first), ("p2.cpp", &second)]);
    project.shell(&format!(
        "{compiler} -g m.cpp -o m; for n in 1 2; do {compiler} -std=c++17 -g -shared -fPIC p$n.cpp -o p$n.so; done"
    ));
    project
}

#[test]
#[ignore = "needs g++ and clang"]
fn a_plugin_has_its_own_names_unless_an_earlier_one_is_global() {
    let plugin = r#"int used = N, unused = 10 * N;
        thread_local int local = 100 * N;
        int get() { return 1000 * N; }
        extern "C" void run(int stop) { if (used + local + get() && stop) __builtin_trap(); }"#;
    for compiler in COMPILERS {
        let project = plugins(compiler, plugin);
        for (loading, expected) in [
            ("l+./p1.so l!./p2.so", "2222"),
            ("g+./p1.so l!./p2.so", "1111"),
            ("g+./p1.so d!./p2.so", "2222"),
            ("g+./p1.so n!./p2.so", "2222"),
            // It was bound before the other became global.
            ("l!./p2.so g+./p1.so", "2222"),
        ] {
            project.crash(&format!("./m {loading}"));
            // What becomes of `unused` behind a global rival depends on link flags that leave no trace.
            let sum = if expected == "1111" { "used * 11 + local + get()" } else { "used + unused + local + get()" };
            assert_values(
                &mut project.open("core"),
                &[(sum, expected), (&format!("[] {{ return {sum}; }}()"), expected)],
            );
            assert_values(&mut snapshot(&project), &[(sum, expected)]);
        }
        // `used` shows that the first became global too late, whether or not it was closed again.
        for again in ["g+./p1.so", "g-./p1.so"] {
            project.crash(&format!("./m l+./p1.so l!./p2.so {again}"));
            assert_values(&mut project.open("core"), &[("used + unused + local + get()", "2222")]);
        }
    }
}

#[test]
#[ignore = "needs g++"]
fn a_library_that_was_opened_twice_may_have_become_global_at_either_time() {
    let project = Project::new(&[
        ("m.cpp", HOST),
        ("first.cpp", r#"int spare = 1, witness = 1; extern "C" void run(int) {}"#),
        ("outer.cpp", r#"extern "C" void run(int) {}"#),
        ("needed.cpp", "int spare = 2, witness = 2;"),
        ("p.cpp", r#"extern int witness; extern "C" void run(int stop) { if (stop + USED) __builtin_trap(); }"#),
    ]);
    project.shell(
        "g++ -g m.cpp -o m; library='g++ -g -shared -fPIC -Wl,--no-as-needed'
        $library first.cpp -o first.so; $library needed.cpp -o needed.so; $library outer.cpp ./first.so -o outer.so
        $library -DUSED=0 p.cpp ./needed.so -o p.so; $library -DUSED=witness p.cpp ./needed.so -o witness.so",
    );
    for (loading, expected) in [
        ("g+./first.so l!./p.so", Some("1")),
        ("l+./first.so l!./p.so g-./first.so", None),
        ("l+./first.so l!./p.so g+./first.so", None),
        ("l+./outer.so l!./p.so g+./outer.so", None),
        ("l+./first.so l!./witness.so g-./first.so", Some("2")),
        ("g+./first.so l!./witness.so g-./first.so", Some("1")),
    ] {
        let mut session = project.crash(&format!("./m {loading}")).open("core");
        session.allow_compiling(false);
        match expected {
            Some(expected) => assert_values(&mut session, &[("spare", expected)]),
            None => assert_refused(&mut session, "spare", "when `first.so` was made global"),
        }
    }
}

#[test]
#[ignore = "needs g++, clang and lld"]
fn an_unused_export_with_a_rival_has_a_value_only_if_the_two_agree() {
    let project = Project::new(&[
        ("list", "{ level; };"),
        (
            "l.cpp",
            "int level = 2, spare = 20, same[2] = {5, 6}, copied = 7; __thread int mine = 8; int get() { return 200; }
void run() { if (level) __builtin_trap(); }",
        ),
        (
            "m.cpp",
            "int level = 1, spare = 10, same[2] = {5, 6}; __thread int mine = 8; int get() { return 100; }
extern int copied; void run(); int main() { copied = 70; run(); }",
        ),
    ]);
    // These give the same file, though a use of `spare` would have had another value in each.
    for link in ["g++", "g++ -Wl,--dynamic-list=list", "clang++-22 -fuse-ld=lld -Wl,--dynamic-list=list"] {
        project.shell(&format!("{link} -g -shared -fPIC l.cpp -o l.so; g++ -g m.cpp ./l.so -o m")).crash("./m");
        for mut session in [snapshot(&project), project.open("core")] {
            assert_values(&mut session, &[("level", "1"), ("same", "{5, 6}"), ("mine", "8")]);
            for expression in ["spare", "copied", "get()", "&same[1]"] {
                assert_refused(&mut session, expression, "does not show whether");
            }
            let help = crate::common::refusal(&mut session, "spare").help.concat();
            let addresses = help.split(' ').filter(|word| word.starts_with("0x"));
            let values: Vec<_> =
                addresses.map(|at| crate::common::value(&mut session, &format!("*(int *){at}"))).collect();
            assert_eq!(values, ["20", "10"]);
            session.select_function("main").unwrap();
            assert_values(&mut session, &[("spare + get()", "110"), ("copied", "70")]);
        }
    }
}

#[test]
#[ignore = "needs g++"]
fn one_file_in_two_namespaces_is_two_modules() {
    let project = plugins(
        "g++",
        r#"int runs; extern "C" void run(int stop) { runs += stop ? 10 : 1; if (stop) __builtin_trap(); }"#,
    );
    project.crash("./m l+./p1.so n+./p1.so n!./p1.so");
    assert_values(&mut project.open("core"), &[("runs", "10"), ("stop", "1")]);
}

#[test]
#[ignore = "needs g++ and clang"]
fn from_outside_a_name_of_two_plugins_is_ambiguous_and_that_of_one_answers() {
    let plugin = r#"#if N == 1
        double level = 1.5;
        int only = 7;
        int only_here() { return 8; }
        #else
        int level = 2;
        #endif
        static int kept = N;
        int get() { return kept++; }
        struct Limits { static constexpr int most = N; } limits;
        extern "C" void run(int stop) { if (stop) __builtin_trap(); }"#;
    for compiler in COMPILERS {
        let project = plugins(compiler, plugin);
        let mut session = project.crash("./m l+./p1.so l!./p2.so").open("core");
        assert_values(
            &mut session,
            &[("level", "2"), ("kept", "2"), ("get()", "2"), ("Limits::most", "2"), ("only", "7")],
        );
        assert!(session.lower("level").is_err());
        session.select_function("main").unwrap();
        session.allow_compiling(false);
        assert_values(&mut session, &[("only + only_here()", "15")]);
        for expression in ["level", "sizeof(level)", "kept", "get()", "&get", "Limits::most"] {
            assert_refused(&mut session, expression, "ambiguous");
        }
        // The type is that of the copy that is meant.
        let mut session = project.crash("./m l+./p2.so g!./p1.so").open("core");
        session.select_function("main").unwrap();
        assert_values(&mut session, &[("get()", "1")]);
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn another_plugins_copy_of_an_inline_function_does_not_bring_its_variables() {
    let plugin = r#"int counter = N;
        inline int current() { return counter; }
        extern "C" void run(int stop) {
        #if N == 1
            current();
        #endif
            if (stop) __builtin_trap();
        }"#;
    for compiler in COMPILERS {
        let project = plugins(compiler, plugin);
        assert_values(&mut project.crash("./m l+./p1.so l!./p2.so").open("core"), &[("current()", "2")]);
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn the_static_of_an_inline_function_is_the_one_that_it_uses() {
    let header = "inline int next(int stop) { static int calls; if (++calls && stop) __builtin_trap(); return calls; }";
    let project = Project::new(&[
        ("n.h", header),
        ("l.cpp", "void run() { next(1); }"),
        ("m.cpp", "void run(); int main() { next(0); next(0); run(); }"),
    ]);
    for compiler in COMPILERS {
        // The library keeps its own code, and shares the variable.
        project.shell(&format!(
            "{compiler} -g -include n.h -shared -fPIC -Wl,-Bsymbolic-functions l.cpp -o l.so
             {compiler} -g -include n.h m.cpp ./l.so -o m"
        ));
        let mut session = project.crash("./m").open("core");
        assert_eq!(session.frame().module.as_deref(), Some("l.so"));
        assert_values(&mut session, &[("calls", "3")]);
    }
}

#[test]
#[ignore = "needs g++, clang and lld"]
fn link_flags_that_leave_no_mark_show_in_the_code() {
    let project = Project::new(&[
        ("list", "{ other; };"),
        (
            "l.cpp",
            "int level = 2; int get() { return 20; } int spare() { return 200; } 
void run() { int sum = level + get(); __builtin_trap(); }",
        ),
        (
            "m.cpp",
            "int level = 1; int get() { return 10; } int spare() { return 100; } void run(); int main() { run(); }",
        ),
    ]);
    for linker in ["g++ -fuse-ld=bfd", "g++ -fuse-ld=gold", "clang++-22 -fuse-ld=lld"] {
        for flag in [
            "",
            "-Wl,-Bsymbolic",
            "-Wl,-Bsymbolic-functions",
            "-Wl,--dynamic-list=list",
            "-fno-semantic-interposition",
            "-fvisibility=protected",
        ] {
            project.shell(&format!("{linker} -g -shared -fPIC {flag} l.cpp -o l.so; {linker} -g m.cpp ./l.so -o m"));
            let mut session = project.crash("./m").open("core");
            session.allow_compiling(false);
            assert_values(&mut session, &[("level + get() - sum", "0")]);
            match flag {
                "" | "-Wl,-Bsymbolic-functions" => assert_refused(&mut session, "spare()", "does not show whether"),
                "-Wl,-Bsymbolic" | "-fvisibility=protected" => assert_values(&mut session, &[("spare()", "200")]),
                _ => {}
            }
        }
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn a_copy_in_the_executable_is_the_variable_and_its_plt_entry_the_functions_address() {
    let project = Project::new(&[
        (
            "l.cpp",
            "int table[3] = {1, 2, 3}; int get() { return 4; } void run(int (*given)()) { if (given == get && *table) __builtin_trap(); }",
        ),
        (
            "m.cpp",
            "extern int table[]; int get(); void run(int (*)());
int main() { table[2] = 30; int (*own)() = get; run(own); }",
        ),
    ]);
    for compiler in COMPILERS {
        project.shell(&format!(
            "{compiler} -g -shared -fPIC l.cpp -o l.so; {compiler} -g -fno-pie -no-pie m.cpp ./l.so -o m"
        ));
        let mut session = project.crash("./m").open("core");
        assert_values(&mut session, &[("table", "{1, 2, 30}"), ("given == &get", "true"), ("get()", "4")]);
        session.select_function("main").unwrap();
        assert_values(
            &mut session,
            &[("table[2]", "30"), ("own == &get", "true"), ("[&] { return own == &get; }()", "true")],
        );
    }
}

#[test]
#[ignore = "needs g++"]
fn a_call_gets_the_version_that_was_linked() {
    let project = Project::new(&[
        ("old.map", "V1 { global: *; };"),
        ("new.map", "V1 { global: *; }; V2 { global: get; } V1;"),
        ("old.cpp", r#"extern "C" int get() { return 1; }"#),
        (
            "new.cpp",
            r#"extern "C" { int get_old() { return 1; } int get_new() { return 2; } }
            asm(".symver get_old, get@V1\n.symver get_new, get@@V2");"#,
        ),
        ("m.cpp", r#"extern "C" int get(); int main(int n, char **) { if (n < 5) __builtin_trap(); return get(); }"#),
    ]);
    let library = |which| format!("g++ -g -shared -fPIC {which}.cpp -Wl,--version-script={which}.map -o l.so");
    for (linked, expected) in [("old", "1"), ("new", "2")] {
        project.shell(&format!("{}; g++ -g m.cpp ./l.so -o m; {}", library(linked), library("new")));
        assert_values(&mut project.crash("./m").open("core"), &[("get()", expected)]);
    }
}

#[test]
#[ignore = "needs g++"]
fn a_library_without_its_file_or_its_debug_info_still_holds_its_copy() {
    let project = Project::new(&[
        ("a.cpp", "int level = 1, unused = 10;"),
        ("b.cpp", "int level = 2; float unused = 20; int own = 5; void run() { if (level) __builtin_trap(); }"),
        ("m.cpp", "void run(); int main() { run(); }"),
    ]);
    project.shell("g++ -shared -fPIC a.cpp -o a.so; g++ -g -shared -fPIC b.cpp -o b.so; g++ -g m.cpp -Wl,--no-as-needed ./a.so ./b.so -o m");
    let mut session = project.crash("./m").open("core");
    session.select_function("main").unwrap();
    session.allow_compiling(false);
    assert_values(&mut session, &[("(int)unused", "10")]);
    assert_refused(&mut session, "unused + 1", "without debug info");

    let mut small = snapshot(&project);
    project.shell("rm a.so");
    for session in [&mut project.open("core"), &mut small] {
        assert_values(session, &[("level", "1"), ("own", "5")]);
        assert_refused(session, "unused", "cannot tell which `unused`");
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn a_library_that_keeps_its_names_would_keep_its_own_instance_of_a_template() {
    let project = Project::new(&[
        ("h.h", "extern int counter; template <class T> T scaled(T n) { return n * counter; }"),
        (
            "l.cpp",
            "#include \"h.h\"\nint counter = 2;\nextern \"C\" [[gnu::visibility(\"default\")]] void run() {\nif (counter) __builtin_trap(); }",
        ),
        ("m.cpp", "#include \"h.h\"\nint counter = 1; extern \"C\" void run(); int main() { scaled(1); run(); }"),
        ("map", "{ global: run; local: *; };"),
    ]);
    for compiler in COMPILERS {
        for (flag, expected) in
            [("", "3"), ("-fvisibility=hidden", "6"), ("-Wl,-Bsymbolic", "6"), ("-Wl,--version-script=map", "6")]
        {
            project.shell(&format!(
                "{compiler} -g -shared -fPIC {flag} l.cpp -o l.so; {compiler} -g -rdynamic m.cpp ./l.so -o m"
            ));
            assert_values(&mut project.crash("./m").open("core"), &[("scaled(3)", expected)]);
        }
    }
}

#[test]
#[ignore = "needs gcc and clang"]
fn a_hidden_variable_without_debug_info_comes_before_another_modules() {
    let project = Project::new(&[
        ("m.c", "int level = 1; static int kept = 5; void run(void); int main(void) { run(); return kept; }"),
        ("l.c", "extern int level, kept; void run(void) {\nif (level + kept) __builtin_trap(); }"),
        ("h.c", "__attribute__((visibility(\"hidden\"))) int level = 2, kept = 6;"),
    ]);
    for compiler in ["gcc", "clang-22"] {
        project.shell(&format!(
            "{compiler} -fPIC -c h.c; {compiler} -g -shared -fPIC l.c h.o -o l.so; {compiler} -g -rdynamic m.c ./l.so -o m"
        ));
        assert_values(&mut project.crash("./m").open("core"), &[("(int)level", "2"), ("(int)kept", "6")]);
    }
}

#[test]
#[ignore = "needs g++"]
fn a_preloaded_library_comes_before_the_linked_ones() {
    let project = Project::new(&[
        ("p.cpp", "int level = 1, spare = 100; int get() { return 10; }"),
        (
            "l.cpp",
            "int level = 2, spare = 200; int get() { return 20; }\nvoid run() { if (level) __builtin_trap(); get(); }",
        ),
        ("m.cpp", "void run(); int main() { run(); }"),
    ]);
    project
        .shell("g++ -g -shared -fPIC p.cpp -o p.so; g++ -g -O2 -shared -fPIC l.cpp -o l.so; g++ -g m.cpp ./l.so -o m");
    let mut session = project.crash("env LD_PRELOAD=./p.so ./m").open("core");
    assert_values(&mut session, &[("level + get()", "11")]);
    session.select_function("main").unwrap();
    assert_values(&mut session, &[("level + get() + spare", "111")]);
}

#[test]
#[ignore = "needs g++"]
fn the_address_of_a_function_that_its_library_never_uses_may_not_be_the_executables_stub() {
    let project = Project::new(&[
        ("l.cpp", "int get() { return 4; } void run(int (*given)()) { if (given) __builtin_trap(); }"),
        ("m.cpp", "int get(); void run(int (*)()); int main() { run(get); }"),
    ]);
    project.shell("g++ -g -shared -fPIC -Wl,-Bsymbolic-functions l.cpp -o l.so");
    let mut session = project.shell("g++ -g -fno-pie -no-pie m.cpp ./l.so -o m").crash("./m").open("core");
    assert_refused(&mut session, "given == &get", "does not show whether");
}
