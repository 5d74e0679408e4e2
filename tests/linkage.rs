//! Units and modules that give the same names to different things. A name means what it does at the stop.

mod common;

use std::fs;

use common::{tools, value};
use offsight::{Options, Session};
use tempfile::TempDir;

const SHARED: &str = "#pragma once
#include <vector>
struct Shape { virtual int sides() const = 0; };
template <class T> struct Box { T held; int size() const { return sizeof(T); } static inline int count = sizeof(T); };
template <class T> int size_of(T) { return sizeof(T); }
int other();
extern Shape *foreign;
";

const OWN: &str = r#"#include "shared.h"
#include "stop.h"
static int nearest(int) { return 1; }
static int counter = 2;
namespace {
int hidden(int) { return 3; }
enum Mode { Fast = 4 };
struct Local : Shape {
    int v = 5;
    int get() const { return v; }
    int unused() const { return 6; }
    int sides() const override { return 7; }
    static int make() { return 8; }
    static int made;
};
int Local::made = 9;
struct Item { int x; };
struct Spare { char c; };
}
enum { Width = 15 };
using Real = float;
static inline int never(int) { return 10; }
[[maybe_unused]] static constexpr int limit = 11;
int first() { struct Cell { long a, b; }; return Box<Cell>().size() + Box<Cell>::count; }
int main() {
    struct Cell { char c; };
    Local local; Shape *shape = &local; Box<Item> box{{12}}; Box<Cell> cell{}; Mode mode = Fast;
    std::vector<Item> items{{13}, {14}};
    int used = nearest(1) + counter++ + hidden(1) + local.get() + Local::made++ + Local::make() + box.size()
        + box.count + size_of(box.held) + first() + cell.size() + cell.count + other();
    STOP(main);
    return !used + shape->sides() - 7;
}"#;

const OTHER: &str = r#"#include "shared.h"
static int nearest(double) { return 100; }
static int counter = 200;
namespace {
int hidden(int) { return 300; }
enum Mode { Fast = 400 };
struct Local : Shape {
    long padding = 0;
    int v = 500;
    int get() const { return v + 1000; }
    int unused() const { return 600; }
    int sides() const override { return 700; }
    static int make() { return 800; }
    static int made;
};
int Local::made = 900;
struct Item { long padding, x; };
struct Spare { long c; };
}
enum { Width = 1500 } width = Width;
using Real = double;
static int never(int) { return 1000; }
static int limit = 1100;
static int only_here(int n) { return n + 1200; }
static int tally = 1300;
Shape *foreign = new Local;
int other() {
    Local local; Box<Item> box{}; std::vector<Item> items(2); Mode mode = Fast; Spare spare; Real real;
    return nearest(1) + counter++ + hidden(1) + local.get() + local.unused() + Local::made++ + Local::make() + box.size()
        + box.count + size_of(box.held) + never(1) + limit++ + only_here(1) + tally++ + items.at(1).x;
}"#;

const CASES: [(&str, &str); 23] = [
    ("nearest(1.5)", "1"),
    ("counter", "3"),
    ("hidden(1)", "3"),
    ("Fast + 0", "4"),
    ("local.get()", "5"),
    ("local.unused()", "6"),
    ("shape->sides()", "7"),
    ("foreign->sides()", "700"),
    ("dynamic_cast<Local *>(shape)->v", "5"),
    ("!dynamic_cast<Local *>(foreign)", "true"),
    ("Local::make()", "8"),
    ("Local::made", "10"),
    ("never(1)", "10"),
    ("limit + counter", "14"),
    ("sizeof(Spare)", "1"),
    ("Width + counter", "18"),
    ("sizeof(Real)", "4"),
    ("box.size()", "4"),
    ("Box<Item>::count", "4"),
    ("size_of(box.held)", "4"),
    ("cell.size()", "1"),
    ("cell.count", "1"),
    ("items.at(1).x", "14"),
];

/// The other unit is linked first, so that whatever takes the first namesake takes the wrong one.
fn open(compiler: &str, flags: &[&str], no_compile: bool) -> (TempDir, Session) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("shared.h", SHARED), ("own.cpp", OWN), ("other.cpp", OTHER)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    fs::copy(common::fixture("suites/stop.h"), folder.path().join("stop.h")).unwrap();
    let [own, other] = ["own.cpp", "other.cpp"].map(|name| folder.path().join(name));
    let executable = tools::build(compiler, &other, &[flags, &[own.to_str().unwrap()]].concat(), folder.path());
    let mut options = Options::default();
    options.no_compile = no_compile;
    let session = Session::open_core(&tools::dump(&executable, &own, "main"), None, &options).unwrap();
    (folder, session)
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_name_means_what_the_stops_unit_declares() {
    for compiler in ["gcc", "clang"] {
        let (_folder, mut session) = open(compiler, &[], false);
        for (expression, expected) in CASES {
            assert_eq!(value(&mut session, expression), expected, "{expression} with {compiler}");
        }
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn without_the_source_a_namesake_answers_only_for_what_left_no_trace() {
    let unrecorded = ["never(1)", "limit + counter", "sizeof(Spare)", "Width + counter", "sizeof(Real)"];
    for compiler in ["gcc", "clang"] {
        for (flag, least) in
            [("-O0", 17), ("-gsplit-dwarf", 17), ("-flto", 17), ("-fdebug-types-section", 12), ("-Og", 2)]
        {
            let (_folder, mut session) = open(compiler, &[flag], true);
            let mut right = 0;
            for (expression, expected) in CASES {
                let Ok(answer) = session.evaluate(expression) else { continue };
                assert_eq!(answer.basis, offsight::Basis::Binary);
                assert!(
                    answer.value == expected || unrecorded.contains(&expression),
                    "{expression} = {} with {compiler} {flag}",
                    answer.value
                );
                right += usize::from(answer.value == expected);
            }
            assert!(right >= least, "{right} with {compiler} {flag}");
        }
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn another_units_static_answers_where_nothing_else_has_the_name() {
    for compiler in ["gcc", "clang"] {
        let (_folder, mut session) = open(compiler, &[], false);
        assert_eq!(value(&mut session, "only_here(1)"), "1201");
        assert_eq!(value(&mut session, "tally"), "1301");
        assert_eq!(value(&mut session, "*foreign"), "(Local) {padding = 0, v = 500}");
    }
}

const LIBRARY: &str = r#"#include "stop.h"
[[gnu::weak]] int hook() { return 100; }
[[gnu::visibility("hidden")]] int own() { return 200; }
int run() {
    STOP(library);
    return hook() + own();
}"#;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_library_calls_the_executables_function_unless_its_own_is_hidden() {
    for compiler in ["gcc", "clang"] {
        let folder = tempfile::tempdir().unwrap();
        let [library, program] = ["library.cpp", "program.cpp"].map(|name| folder.path().join(name));
        fs::write(&library, LIBRARY).unwrap();
        fs::write(&program, "int run(); int hook() { return 1; } int own() { return 2; } int main() { run(); }")
            .unwrap();
        let built = tools::build(compiler, &library, &["-shared", "-fPIC"], folder.path());
        let executable = tools::build(compiler, &program, &["-rdynamic", built.to_str().unwrap()], folder.path());
        let core = tools::dump(&executable, &library, "library");
        let mut session = Session::open_core(&core, None, &Options::default()).unwrap();
        assert_eq!(value(&mut session, "hook() + (&hook)() + own()"), "202", "with {compiler}");
    }
}
