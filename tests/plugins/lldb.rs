//! lldb 22.

use crate::common::tools;
use crate::debuggers::{Debugger, Exchange, REPORTS, sample, sample_source};
use crate::spin::spin;

const KILL_SERVER: &str = "script import os; reply = lldb.SBCommandReturnObject(); \
    lldb.debugger.GetCommandInterpreter().HandleCommand('osettings', reply); \
    os.kill(int(reply.GetOutput().split()[-1][:-1]), 9)";

const AT_MAIN: &[Exchange<'_>] = &[
    ("oprint values[2]", &["(int) $0 = 30"]),
    ("oprint points.back()", &["(Point) $1 = {x = 3, y = 4}"]),
    ("oprint $0 + $1.y + ages[name]", &["$2 = 75"]),
    ("expression $2 + $1.x", &["= 78"]),
    ("oprint ratio / 2", &["(double) $4 = 0.125"]),
    ("expression $4 * 16", &["= 2"]),
    ("oprint Point{7, 8}", &["(Point) $6 = {x = 7, y = 8}"]),
    ("oprint $6.y", &["= 8"]),
    ("oprint /x values.at(3)", &["= 0x28"]),
    ("oprint values[6]", &["index 6 is out of range"]),
    ("owhere --for 'i in 0..6' values[i] == $0", &["i = 2"]),
    (KILL_SERVER, &[]),
    ("oprint values[5]", &["starting it again", "= 60"]),
    ("oprint $1.y", &["= 4", "!starting it again"]),
    ("oprint $two = 2", &[]),
];

#[test]
#[ignore = "needs g++, gdb 18 and lldb 22"]
fn on_a_core() {
    Debugger::Lldb.check(&sample_source(), &sample().0, Some(&sample().1), &[AT_MAIN, REPORTS].concat());
}

#[test]
#[ignore = "needs g++, gdb 18 and lldb 22"]
fn on_a_live_program() {
    let before: &[Exchange<'_>] = &[("obreak {main}", &["Breakpoint 1"]), ("run", &[])];
    let after: &[Exchange<'_>] = &[
        ("expression ratio = 4", &[]),
        ("oprint ratio * 2", &["= 8"]),
        ("obreak {loop} if values[i] == 30", &[]),
        ("obreak {loop} if valeus[i]", &["did you mean `values`"]),
        ("continue", &["!no value"]),
        ("oprint i", &["= 2"]),
        ("continue", &["the breakpoint's condition has no value", "index 6 is out of range"]),
        ("kill", &[]),
        ("obreak descend if depth == 0 && own == 2", &[]),
        ("run", &["depth=0"]),
        ("up 2", &[]),
        ("oprint 10 * doubled + own", &["= 42"]),
        ("othreads", &["#3  descend at", "thread 2 (id"]),
        ("otable own", &["2 threads of type int"]),
        ("kill", &[]),
    ];
    Debugger::Lldb.check(&sample_source(), &sample().0, None, &[before, AT_MAIN, REPORTS, after].concat());
}

#[test]
#[ignore = "needs g++, gdb 18 and lldb 22"]
fn settings_suggestions_and_help_work_and_mistakes_are_explained() {
    let exchanges: &[Exchange<'_>] = &[
        ("osettings --no-models --no-compile", &["Settings: --no-models --no-compile"]),
        ("oprint values.at(3)", &["never-instantiated", "!= 40"]),
        ("osettings --defaults", &[]),
        ("oprint values.at(3)", &["= 40"]),
        ("owhere --for 'i in 0..6' --limit 1 values[i] > 10", &["i = 1", "!i = 2"]),
        ("osuggest values.at(2)", &["at("]),
        ("osuggest ratio + 1", &["lacks no code"]),
        ("help otable", &["Usage: otable"]),
        ("osettings --no-modles", &["unrecognized arguments"]),
        ("oprint", &["usage"]),
        ("obreak", &["usage"]),
        ("owhere values[", &["error"]),
    ];
    Debugger::Lldb.check(&sample_source(), &sample().0, Some(&sample().1), exchanges);
}

#[test]
#[ignore = "needs g++ and lldb 22"]
fn long_double_follows_the_x87_control_word() {
    let exchanges: &[Exchange<'_>] = &[
        ("obreak visit if turn == 9 || (turn == 2 && one / three == third)", &[]),
        ("run", &["turn=2"]),
        ("oprint one / three == third", &["= true"]),
        ("kill", &[]),
    ];
    Debugger::Lldb.check(&spin().0, &spin().1, None, exchanges);
}

#[test]
#[ignore = "needs g++ and lldb 22"]
fn the_thread_whose_condition_holds_is_selected_among_those_that_hit_together() {
    let (source, folder) = (sample_source().with_file_name("crowd.cpp"), tempfile::tempdir().unwrap());
    let executable = tools::build("gcc", &source, &[], folder.path());
    let start: &[Exchange<'_>] = &[("obreak visit if who == 3", &[]), ("run", &[])];
    let turn: &[Exchange<'_>] = &[("oprint who", &["= 3"]), ("continue", &[])];
    Debugger::Lldb.check(&source, &executable, None, &[start, &turn.repeat(8), &[("kill", &[])]].concat());
}
