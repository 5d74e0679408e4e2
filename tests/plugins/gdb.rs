//! gdb 13 and gdb 18.

use std::path::Path;

use crate::common::suite::Suite;
use crate::common::tools;
use crate::debuggers::{Debugger, Exchange, GDBS, REPORTS, sample, sample_source, with_offsight};
use crate::spin::spin;

const KILL_SERVER: &str =
    "python import os; os.kill(int(gdb.execute('osettings', to_string=True).split()[-1][:-1]), 9)";

/// What holds at the stop `main`, on any kind of target.
const AT_MAIN: &[Exchange<'_>] = &[
    ("print values[2]", &["$1 = 30"]),
    ("oprint values[2] + values.size()", &["$2 = 36", "never-instantiated"]),
    ("print $ + 1", &["$3 = 37"]),
    ("oprint $1 * 100 + $$", &["$4 = 3036", "!never-instantiated"]),
    ("print values[6]", &["index 6 is out of range"]),
    ("print &values[1] - &values[0]", &["= 1"]),
    ("whatis points[1]", &["type = Point"]),
    ("print points[1].x + owner->y", &["= 9"]),
    ("oprint points[1].sum() + owner->y", &["= 13"]),
    ("print ages[name] - ages[\"ada\"]", &["= 5"]),
    ("oprint points.back()", &["= {x = 3, y = 4}"]),
    ("print $.y", &["= 4"]),
    ("oprint twice", &["0.25"]),
    ("oprint sizeof($)", &["= 8"]),
    ("set $half = 0.5", &[]),
    ("oprint $kept = ratio * $half", &["= 0.125"]),
    ("print $kept * 8", &["= 1"]),
    ("oprint/x values.at(3)", &["= 0x28"]),
    ("print $_offsight(\"name.substr(1).size()\")", &["= 3"]),
    ("oprint nothing", &["has no `nothing` in this scope"]),
    ("complete oprint 1 + values.capa", &["oprint 1 + values.capacity"]),
    ("osuggest ages.count(name)", &["count"]),
    ("set $two = 2", &[]),
    (KILL_SERVER, &[]),
    ("print values[5]", &["starting it again", "= 60"]),
    ("oprint values[4]", &["= 50", "!starting it again"]),
];

/// Calls of the program's own functions: offsight's on a core, and gdb's on a live program.
const CALLS: &[Exchange<'_>] = &[("print points[1].sum() + owner->y", &["= 13"]), ("print counter.next()", &["= 2"])];

const BREAKPOINTS: &[Exchange<'_>] = &[
    ("obreak {loop} if values[i] == 30", &["gdb tests the condition"]),
    ("obreak {loop} if ages.at(\"ada\") == 28 + i", &["offsight tests the condition"]),
    ("obreak {hidden} if step == 3 && i == 2", &["a local that is declared later"]),
    ("obreak {loop} if valeus[i]", &["did you mean `values`"]),
    ("continue", &["!no value"]),
    ("print i", &["= 2"]),
    ("continue", &["the breakpoint's condition has no value", "index 6 is out of range"]),
    ("delete 2", &[]),
    ("continue", &[]),
    ("print i", &["= 8"]),
    ("continue", &[]),
    ("oprint 10 * step + i", &["= 32"]),
];

#[track_caller]
fn check(debugger: Debugger, core: Option<&Path>, parts: &[&[Exchange<'_>]]) {
    debugger.check(&sample_source(), &sample().0, core, &parts.concat());
}

/// Checks `parts` in gdb 13, from the stop `main`.
#[track_caller]
fn check_through_gdbserver(parts: &[&[Exchange<'_>]]) {
    let connect = format!("target remote | gdbserver - {}", sample().0.display());
    let start: &[Exchange<'_>] = &[("set sysroot /", &[]), (&connect, &[]), ("break {main}", &[]), ("continue", &[])];
    check(Debugger::Gdb13, None, &[start, &parts.concat()]);
}

#[test]
#[ignore = "needs g++, gdb 13 and gdb 18"]
fn on_a_core() {
    for gdb in GDBS {
        check(gdb, Some(&sample().1), &[AT_MAIN, REPORTS, CALLS, &[("print counter", &["= 1}"])]]);
    }
}

#[test]
#[ignore = "needs g++, gdb 13 and gdb 18"]
fn on_a_live_program() {
    let changes: &[Exchange<'_>] = &[
        ("print values[0] = 11", &[]),
        ("oprint values[0]", &["= 11"]),
        ("set $saved = $r11", &[]),
        ("set $r11 = 77", &[]),
        ("oprint $r11", &["= 77"]),
        ("set $r11 = $saved", &[]),
    ];
    for gdb in GDBS {
        check(gdb, None, &[&[("break {main}", &[]), ("run", &[])], AT_MAIN, REPORTS, changes, BREAKPOINTS]);
    }
}

#[test]
#[ignore = "needs g++, gdb 13, gdb 18 and gdbserver"]
fn a_live_program_is_called_by_gdb_and_offsight_sees_the_change() {
    let before: &[Exchange<'_>] = &[("oprint counter.count", &["= 1"]), ("print counter", &["$2 = {count = 1}"])];
    let after: &[Exchange<'_>] = &[("oprint 10 * $2.count + counter.count", &["= 12"])];
    check(Debugger::Gdb18, None, &[&[("break {main}", &[]), ("run", &[])], before, CALLS, after]);

    // Without gdbserver, gdb 13 cannot finish any call on a processor with AMX: see docs/debuggers.md.
    check_through_gdbserver(&[before, CALLS, after]);
}

#[test]
#[ignore = "needs g++, gdb 13 and gdbserver"]
fn through_gdbserver_which_tests_the_condition_itself() {
    let to_stub: &[Exchange<'_>] = &[
        ("obreak {loop} if values[i] == 30", &[]),
        ("set debug remote 1", &[]),
        ("continue", &[",1;X"]),
        ("set debug remote 0", &[]),
        ("print i", &["= 2"]),
    ];
    check_through_gdbserver(&[AT_MAIN, REPORTS, BREAKPOINTS]);
    check_through_gdbserver(&[to_stub]);
}

#[test]
#[ignore = "needs g++ and gdb 13"]
fn the_selected_thread_and_frame_count_and_breakpoints_outlive_a_run() {
    let exchanges: &[Exchange<'_>] = &[
        ("oprint sizeof(Point)", &["= 8"]),
        ("obreak descend if depth == 0 && own == 2", &[]),
        ("run", &["depth=0"]),
        ("up 2", &[]),
        ("oprint 10 * doubled + own", &["= 42"]),
        ("thread 1", &[]),
        ("oprint own", &["= 1"]),
        ("run", &["depth=0"]),
        ("osettings --no-modles", &["unrecognized arguments"]),
        ("obreak", &["usage"]),
    ];
    check(Debugger::Gdb13, None, &[exchanges]);
}

#[test]
#[ignore = "needs g++, gdb 13 and gdb 18"]
fn a_step_over_a_barrier_is_warned_of_only_under_scheduler_locking() {
    let (source, folder) = (sample_source().with_file_name("barrier.cpp"), tempfile::tempdir().unwrap());
    let executable = tools::build("gcc", &source, &["-fopenmp"], folder.path());
    let exchanges: &[Exchange<'_>] = &[
        ("break {early}", &[]),
        ("run", &[]),
        ("set scheduler-locking step", &[]),
        ("next", &["!offsight:"]),
        ("owarn-before next", &["offsight:", "barrier"]),
        ("owarn-before continue", &["!offsight:"]),
        ("show user hook-next", &["owarn-before next"]),
    ];
    GDBS.iter().for_each(|gdb| gdb.check(&source, &executable, None, exchanges));
}

#[test]
#[ignore = "needs g++ and gdb 13"]
fn a_missing_server_leaves_gdb_as_it_was() {
    let exchanges: &[Exchange<'_>] = &[
        ("python import os; os.environ['OFFSIGHT'] = '/nowhere/offsight'", &[]),
        ("oprint 1", &["cannot start `/nowhere/offsight`"]),
        ("python os.environ['OFFSIGHT'] = 'false'", &[]),
        ("oprint 1", &["again, on the same request"]),
        ("print ratio", &["= 0.25"]),
        ("python del os.environ['OFFSIGHT']", &[]),
        ("oprint 1", &["= 1"]),
    ];
    check(Debugger::Gdb13, Some(&sample().1), &[exchanges]);
}

#[test]
#[ignore = "needs g++ and gdb 13"]
fn a_watch_window_gets_values_and_follows_changes() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("input");
    let stop = tools::location(&sample_source(), "loop");
    let commands = "-exec-run\n-var-create watch * values[i]\n-exec-continue\n-var-update --all-values watch\n";
    std::fs::write(&input, format!("-break-insert {stop}\n{commands}")).unwrap();
    let mut gdb = Debugger::Gdb13.command(folder.path());
    gdb.arg("--interpreter=mi").arg(&sample().0).stdin(std::fs::File::open(input).unwrap());
    let printed = crate::common::printed(&gdb.output().unwrap());
    assert!(printed.contains(r#"name="watch",numchild="0",value="10",type="const int""#), "{printed}");
    assert!(printed.contains(r#"name="watch",value="20""#), "{printed}");
}

#[test]
#[ignore = "needs g++, gdb 13, gdb 18 and Python"]
fn oprint_puts_the_compilers_values_into_the_history() {
    let (suite, folder) = (Suite::read("cpp_language"), tempfile::tempdir().unwrap());
    let (executable, expressions) = (suite.build("gcc", &[], folder.path()), folder.path().join("expressions"));
    for stop in ["numbers", "objects"] {
        let cases: Vec<_> = suite.cases.iter().filter(|case| case.stop == stop).collect();
        std::fs::write(&expressions, cases.iter().map(|case| format!("{}\n", case.expression)).collect::<String>())
            .unwrap();
        let mut command = with_offsight(Path::new(env!("CARGO_MANIFEST_DIR")).join("plugins/oprint_as_eval.py"));
        command.args(["eval", "--json", "--exe"]).arg(&executable).arg("--file").arg(&expressions);
        let printed = tools::run(command.arg("--core").arg(tools::dump(&executable, &suite.source, stop)));
        let answers: Vec<serde_json::Value> = printed.lines().filter_map(|line| line.parse().ok()).collect();
        assert_eq!(answers.len(), cases.len(), "{printed}");
        for (case, answer) in cases.iter().zip(answers) {
            let is_right = answer["scalar"].as_str().map_or(!case.has_value(), |own| suite.agrees(&case.expected, own));
            assert!(is_right, "{} should be {}: {answer}", case.expression, case.expected);
        }
    }
}

#[test]
#[ignore = "needs g++, gdb 13 and gdb 18"]
fn a_floating_condition_follows_the_threads_mode() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("tiny.cpp");
    let text = "void visit(double tiny, int round) {
        }
        int main() {
            for (int round = 0; round < 3; round++) __builtin_ia32_ldmxcsr(round == 1 ? 0x9fc0 : 0x1f80), visit(1e-310, round);
        }";
    std::fs::write(&source, text).unwrap();
    let executable = tools::build("gcc", &source, &[], folder.path());
    let exchanges: &[Exchange<'_>] = &[
        ("break main", &[]),
        ("run", &[]),
        ("obreak visit if tiny > 0", &["gdb tests the condition"]),
        ("continue", &["round=0"]),
        ("continue", &["round=2"]),
    ];
    for gdb in GDBS {
        gdb.check(&source, &executable, None, exchanges);
    }
}

#[test]
#[ignore = "needs g++, gdb 13 and gdb 18"]
fn long_double_follows_the_x87_control_word() {
    let exchanges: &[Exchange<'_>] = &[
        ("obreak visit if turn == 9 || (turn == 2 && one / three == third)", &["gdb tests the condition"]),
        ("run", &["turn=2"]),
        ("oprint one / three == third", &["= true"]),
    ];
    GDBS.iter().for_each(|gdb| gdb.check(&spin().0, &spin().1, None, exchanges));
}

#[test]
#[ignore = "needs g++, gdb 13 and gdb 18"]
fn in_non_stop_mode_a_running_thread_is_left_out() {
    let exchanges: &[Exchange<'_>] = &[
        ("set non-stop on", &[]),
        ("obreak visit if turn % 3 == 2 && $rsp", &["offsight tests the condition"]),
        ("run", &["turn=2"]),
        ("oprint 10 * turn + turns", &["= 21"]),
        ("othreads", &["#0  visit", "Running threads are left out: 1", "!thread 2"]),
        ("thread 2", &[]),
        ("oprint turns", &["the selected thread is running"]),
        ("thread 1", &[]),
        ("continue", &["turn=5"]),
        ("oprint 10 * turn + turns", &["= 54"]),
    ];
    GDBS.iter().for_each(|gdb| gdb.check(&spin().0, &spin().1, None, exchanges));
}
