//! Stops that share a workspace, frames on other threads, and values that know their expression.

mod common;
#[allow(dead_code)]
#[path = "stops/project.rs"]
mod project;

use std::thread;

use offsight::{Frame, Options, Session, Value, Workspace};
use project::Project;

fn binary_alone() -> Workspace {
    let mut options = Options::default();
    options.no_compile = true;
    Workspace::new(&options).unwrap()
}

fn frame(workspace: &Workspace, stop: &str) -> Frame {
    workspace.open_core(&common::recorded(stop), None).unwrap().frame()
}

#[test]
fn a_second_stop_of_a_program_resolves_nothing_again() {
    let workspace = binary_alone();
    let mut first = Session::from(frame(&workspace, "tour/bottom"));
    let expected = common::value(&mut first, "depth + 1");
    let queries = first.queries_run();
    drop(first);
    let mut second = Session::from(frame(&workspace, "tour/bottom"));
    assert_eq!(common::value(&mut second, "depth + 1"), expected);
    assert_eq!(second.queries_run(), queries);
}

#[test]
fn frames_outlive_their_workspace_and_evaluate_on_any_thread() {
    let innermost = frame(&binary_alone(), "tour/bottom");
    let frames = [0, 1, 0, 1].map(|number| innermost.numbered(number).unwrap());
    // Enough new expressions for the database to start revisions between the threads' turns.
    let count = |frame: Frame| {
        let depth =
            |more: i64| frame.evaluate(&format!("depth + {more}")).unwrap().value.parse::<i64>().unwrap() - more;
        (0..2500).map(depth).sum::<i64>()
    };
    let threads = frames.map(|frame| thread::spawn(move || count(frame)));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [0, 2500, 0, 2500]);
}

fn assert_expressions_give(frame: &Frame, value: &Value, depth: usize) {
    if let Some(text) = value.expression() {
        let [own, again] =
            [value.answer(), frame.evaluate(&text)].map(|answer| answer.map(|answer| answer.scalar).ok());
        assert_eq!(own, again, "{text}");
    }
    let children = value.children(0..3).map(|page| page.items).unwrap_or_default();
    for child in children.iter().filter_map(|child| child.value.as_ref().ok()).filter(|_| depth > 0) {
        assert_expressions_give(frame, child, depth - 1);
    }
}

#[test]
fn each_parts_expression_gives_that_part() {
    let frame = frame(&binary_alone(), "std_containers/main");
    let locals = frame.locals();
    assert!(!locals.is_empty());
    for local in locals {
        let value = local.value.unwrap();
        assert_eq!(value.expression(), Some(local.name));
        assert_expressions_give(&frame, &value, 2);
    }
}

#[test]
#[ignore = "needs g++"]
fn parts_are_spelled_as_people_write_them() {
    let source = "#include <map>\n#include <vector>
        struct Base { int id; };
        struct Cell : Base { union { double mass; long bits; }; };
        struct Mesh { std::vector<Cell> cells; std::map<int, int> ranks; };
        int main() {
            Mesh whole{{Cell{}, Cell{{7}, {2.5}}}, {{4, 40}}}, *mesh = &whole;
            int twice = 1;
            { int twice = 1; __builtin_trap(); }
        }";
    let project = Project::new(&[("m.cpp", source)]);
    let frame = project.shell("g++ -g -std=c++17 m.cpp -o m").crash("./m").open("core").place();
    let spelled = |path: &[u64]| {
        let child =
            |value: Value, index: &u64| value.children(*index..index + 1).unwrap().items.remove(0).value.unwrap();
        path.iter().fold(frame.inspect("mesh").unwrap(), child).expression().unwrap()
    };
    assert_eq!(spelled(&[0]), "*mesh");
    assert_eq!(spelled(&[0, 0, 1, 0, 0]), "mesh->cells[1].id");
    assert_eq!(spelled(&[0, 0, 1, 1, 0]), "mesh->cells[1].mass");
    assert!(["mesh->ranks[4]", "mesh->ranks.at(4)"].contains(&&*spelled(&[0, 1, 0])));
    let namesakes = frame.locals().into_iter().filter(|local| local.name == "twice");
    let names: Vec<_> = namesakes.map(|local| local.value.unwrap().expression()).collect();
    assert_eq!(names, [None, Some("twice".into())]);
}

#[test]
#[ignore = "needs g++"]
fn runs_that_bound_a_name_differently_each_get_their_own_copy() {
    let host = r#"#include <dlfcn.h>
        int main(int count, char **) {
            dlopen("./p1.so", RTLD_NOW | (count > 1 ? RTLD_GLOBAL : RTLD_LOCAL));
            ((void (*)())dlsym(dlopen("./p2.so", RTLD_NOW), "run"))();
        }"#;
    let plugin = r#"int level = N; extern "C" void run() { if (level) __builtin_trap(); }"#;
    let project = Project::new(&[("m.cpp", host), ("p.cpp", plugin)]);
    project.shell("g++ -g m.cpp -o m; for n in 1 2; do g++ -g -DN=$n -shared -fPIC p.cpp -o p$n.so; done");
    project.crash("./m").shell("mv core local").crash("./m global");
    let workspace = binary_alone();
    let [local, global] = ["local", "core"].map(|core| workspace.open_core(&project.path(core), None).unwrap().frame());
    let level = |frame: &Frame| frame.evaluate("level").map(|answer| answer.value).map_err(|refusal| refusal.code);
    assert_eq!([&local, &global, &local, &global].map(|frame| level(frame).unwrap()), ["2", "1", "2", "1"]);
    thread::scope(|scope| {
        for (frame, expected) in [(&local, "2"), (&global, "1")] {
            scope.spawn(move || {
                (0..500).for_each(|_| assert_eq!(level(frame).or_else(|_| level(frame)).unwrap(), expected))
            });
        }
    });
}

#[test]
fn the_log_has_timings_and_the_plan() {
    let core = common::recorded("tour/bottom");
    let mut command = common::offsight_alone();
    command.env("OFFSIGHT_LOG", "debug").args(["eval", "--no-compile", "--core"]).arg(core).arg("depth + 1");
    let log = String::from_utf8(command.output().unwrap().stderr).unwrap();
    for part in ["load debug info", "time.busy", "Add I32", r#"variable "depth""#] {
        assert!(log.contains(part), "{part}: {log}");
    }
}
