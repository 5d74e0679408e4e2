//! Where it stops, and what it says when it cannot.

use std::os::unix::fs::PermissionsExt;

use crate::{PLACES, alone, build, run};

#[test]
#[ignore = "needs g++"]
fn the_first_match_is_shown_and_the_program_goes_on() {
    for place in PLACES {
        let ran = run(&["--at", place, "--if", "n >= 4"], alone(), &["counts"]);
        assert_eq!((&*ran.printed, ran.status.code()), ("total 303\n", Some(0)));
        assert_eq!(ran.said.matches("stopped").count(), 1);
        ran.says(&["where `n >= 4` holds", "n = 4"]);
    }
}

#[test]
#[ignore = "needs g++"]
fn each_match_prints_its_values() {
    let ran =
        run(&["--at", "work.h:13", "--if", "n % 2", "--print", "-n", "--print", "/x total"], alone(), &["counts"]);
    assert_eq!(ran.values("-n"), ["-1, /x total = 0x1c", "-3, /x total = 0x6f", "-5, /x total = 0xe6"]);
    // A call sees each hit's memory, and what it writes reaches no other.
    let ran = run(&["--at", "once", "--print", "(once(1000), total)"], alone(), &["counts"]);
    assert_eq!(ran.values("(once(1000), total)"), ["1000", "1028", "1065", "1111", "1166", "1230"]);
    assert_eq!(ran.printed, "total 303\n");
}

#[test]
#[ignore = "needs g++"]
fn a_condition_without_a_value_stops_and_says_why() {
    let ran = run(&["--at", "once", "--if", "6 / (n - 3) > 9", "--print", "n"], alone(), &["counts"]);
    ran.says(&["hit 4 of work.h:13, because the condition has no value", "by zero", "n = 3"]);
    assert_eq!(ran.printed, "total 303\n");
}

#[test]
#[ignore = "needs g++"]
fn what_can_never_resolve_is_refused_before_main() {
    let program = build("gcc", "loops.cpp", &[]);
    let wrong: [(&[&str], &str); 6] = [
        (&["--at", "lops.cpp:10"], "did you mean"),
        (&["--at", "loops.cpp:900"], "no code at or after"),
        (&["--at", "unroled"], "`unrolled`"),
        (&["--at", "loops.cpp:10", "--if", "valeus[i]"], "did you mean `values`"),
        (&["--at", "loops.cpp:10", "--if", "i = 3"], "i = 3"),
        (&["--at", "loops.cpp:10", "--print", "i +"], "error[syntax]"),
    ];
    for (options, said) in wrong {
        let ran = run(options, &program, &[]);
        assert_eq!(ran.status.code(), Some(2), "{options:?}: {}", ran.said);
        ran.says(&[said]);
    }
    let ran = run(&["--at", "alone.cpp:9000"], alone(), &["counts"]);
    assert_eq!((ran.status.code(), &*ran.printed), (Some(2), ""));
    run(&["--at", "loops.cpp:15", "--print", "count"], &program, &[])
        .says(&["the next line that has is 16", "count = 1"]);
}

#[test]
#[ignore = "needs g++"]
fn the_end_says_what_never_happened() {
    run(&["--at", "once", "--if", "n > 9"], alone(), &["counts"]).says(&["reached 6 times", "never held"]);
    run(&["--at", "leaf"], alone(), &["counts"]).says(&["`leaf` was never reached"]);
    // This program can load a library, which might have the file.
    let ran = run(&["--at", "other.cpp:3"], alone(), &["counts"]);
    ran.says(&["waits for code that is loaded later", "`other.cpp:3` was never reached"]);
    assert_eq!((&*ran.printed, ran.status.code()), ("total 303\n", Some(0)));
}

#[test]
#[ignore = "needs g++"]
fn a_script_that_execs_is_followed_and_one_that_forks_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("wrapper");
    std::fs::write(&script, "#!/bin/sh\n/bin/true\nexec env MORE=1 \"$@\"\n").unwrap();
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
    let program = alone().to_str().unwrap();
    let ran = run(&["--at", "once", "--print", "n"], "sh".as_ref(), &[script.to_str().unwrap(), program, "counts"]);
    assert_eq!((ran.values("n"), ran.said.lines().count()), (vec!["0", "1", "2", "3", "4", "5"], 6), "{}", ran.said);
    // bash exports a `main` of its own.
    let ran = run(
        &["--at", "main", "--print", "arguments[1][0]"],
        "bash".as_ref(),
        &[script.to_str().unwrap(), program, "counts"],
    );
    assert_eq!(ran.values("arguments[1][0]"), ["99 'c'"], "{}", ran.said);
    let ran = run(&["--at", "once"], "sh".as_ref(), &["-c", "\"$0\" counts; true", program]);
    ran.says(&["never reached", "child processes are not followed"]);
}

#[test]
#[ignore = "needs g++"]
fn a_library_is_followed_through_each_load_and_in_each_thread() {
    let library = build("gcc", "plugin.cpp", &["-shared", "-fPIC"]);
    let arguments = ["library", library.to_str().unwrap()];
    let ran = run(&["--at", "plugin.cpp:5", "--print", "calls * 10 + caller"], alone(), &arguments);
    assert_eq!(ran.values("calls * 10 + caller"), ["100", "101", "112"].repeat(3), "{}", ran.said);
    assert_eq!(ran.status.code(), Some(0));
    let ran = run(&["--at", "part", "--print", "caller"], alone(), &arguments);
    assert_eq!((ran.values("caller").len(), ran.status.code()), (36, Some(0)), "{}", ran.said);
}

#[test]
#[ignore = "needs g++ and clang"]
fn each_copy_that_an_optimiser_makes_is_a_place() {
    let builds: [(_, &[_]); 5] =
        [("gcc", &["-O2"]), ("clang", &["-O2"]), ("clang", &[]), ("gcc", &["-static"]), ("gcc", &["-no-pie"])];
    for (compiler, flags) in builds {
        let program = build(compiler, "loops.cpp", flags);
        let ran = run(&["--at", "loops.cpp:10", "--print", "1"], &program, &[]);
        assert_eq!(ran.values("1").len(), 11, "{compiler} {flags:?}: {}", ran.said);
        // g++ marks no statement for the line once it is inlined.
        for place in ["record", "loops.cpp:4"].into_iter().take(if (compiler, flags) == builds[0] { 1 } else { 2 }) {
            let ran = run(&["--at", place, "--print", "sizeof value"], &program, &[]);
            assert_eq!(ran.values("sizeof value"), ["4", "8"], "{compiler} {flags:?}: {}", ran.said);
        }
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn a_loops_line_is_hit_in_each_turn() {
    for compiler in ["gcc", "clang"] {
        let program = build(compiler, "loops.cpp", &[]);
        for (line, expression, expected) in [(26, "k", "0 1 2 3"), (29, "data[i]", "3 -1 4 -5"), (30, "j", "7 8 9")] {
            let ran = run(&["--at", &format!("loops.cpp:{line}"), "--print", expression], &program, &[]);
            assert_eq!(ran.values(expression).join(" "), expected, "{compiler}: {}", ran.said);
        }
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn a_function_that_starts_with_a_loop_is_hit_once_for_each_call() {
    let places = [("repeats", "0 9"), ("spins", "3 12"), ("retries", "6 15"), ("loops.cpp:40", "0 1 2 9 10 11")];
    for (compiler, level) in [("gcc", "-O0"), ("clang", "-O0"), ("gcc", "-O2"), ("clang", "-O2")] {
        let program = build(compiler, "loops.cpp", &[level, "-DCALLS"]);
        // When clang optimises, the function's own line has no code.
        let first_line = ((compiler, level) != ("clang", "-O2")).then_some(("loops.cpp:38", "0 9"));
        for (place, expected) in places.into_iter().chain(first_line) {
            let ran = run(&["--at", place, "--print", "turn"], &program, &[]);
            assert_eq!(ran.values("turn").join(" "), expected, "{place}, {compiler} {level}: {}", ran.said);
        }
        for place in ["rotated", "plain", "by_macro", "computed"] {
            let ran = run(&["--at", place, "--print", "1"], &program, &[]);
            assert_eq!(ran.values("1").len(), 3, "{place}, {compiler} {level}: {}", ran.said);
        }
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn each_call_in_optimised_code_is_a_hit_or_the_function_is_refused() {
    for compiler in ["gcc", "clang"] {
        let program = build(compiler, "recursion.cpp", &["-O2"]);
        for (place, calls) in
            [("descend", 12), ("wrap", 11), ("pair", 11), ("store", 33), ("split", 3), ("List::count", 1)]
        {
            let ran = run(&["--at", place, "--print", "1"], &program, &[]);
            assert_eq!(ran.values("1").len(), calls, "{place}, {compiler}: {}", ran.said);
        }
        let remedied = build(compiler, "recursion.cpp", &["-O2", "-fno-optimize-sibling-calls"]);
        for (place, calls) in [("gcd", 5), ("triangle", 12)] {
            let ran = run(&["--at", place, "--print", "1"], &program, &[]);
            assert_eq!(ran.status.code(), Some(2), "{place}, {compiler}: {}", ran.said);
            ran.says(&["has removed its recursion", "-fno-optimize-sibling-calls"]);
            assert_eq!(run(&["--at", place, "--print", "1"], &remedied, &[]).values("1").len(), calls);
            run(&["--at", place], &program, &[]).says(&["stopped at hit 1"]);
        }
        run(&["--at", "wrap", "--if", "false"], &program, &[])
            .says(&["the optimised code of wrap was reached 11 times"]);
    }
}
