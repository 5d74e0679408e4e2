//! Each kind of crash, from real compilers.

use std::fs;
use std::sync::OnceLock;

use offsight::Cause::{self, *};
use offsight::{Explanation, Session};

use crate::common::{self, printed, tools};
use crate::{Program, culprit, values};

const SOURCE: &str = include_str!("crashes.cpp");

/// The argument, the cause, the function and the culprit.
const CRASHES: [(&str, Cause, &str, &str); 28] = [
    ("null", NullPointer, "total", "cell->next->flux"),
    ("divide", Arithmetic, "share", "cell->id"),
    ("guarded", NullPointer, "guarded", "none"),
    ("both", NullPointer, "both", "left"),
    ("stepped", NullPointer, "stepped", "values"),
    ("macro", NullPointer, "in_macro", "cell->flux"),
    ("reference", NullPointer, "by_reference", "cell"),
    ("this", NullPointer, "Cell::name", "this"),
    ("smart", NullPointer, "smart", "owner"),
    ("index", BadAddress, "element", "at"),
    ("accessor", NullPointer, "fill", "grid"),
    ("copy", NullPointer, "main", "none"),
    ("wild", BadAddress, "total", "cell"),
    ("freed", BadAddress, "sides", "shape"),
    ("call", NullPointer, "call", "hook"),
    ("constant", BadAddress, "scribble", "text"),
    ("library", NullPointer, "length", "name"),
    ("assert", Assertion, "check", "cells.size() == cell.id + 11u"),
    ("beyond", Exception, "main", "count + 40"),
    ("throw", Exception, "main", ""),
    ("own", Exception, "main", ""),
    ("number", Exception, "main", ""),
    ("handled", Abort, "main", ""),
    ("twice", Heap, "main", "block"),
    ("recursion", StackOverflow, "", ""),
    ("frame", StackOverflow, "huge", ""),
    ("trap", IllegalInstruction, "main", ""),
    ("raise", Signal, "main", ""),
];
const MESSAGES: [(&str, &str); 6] = [
    ("assert", "Assertion `cell.id > 0 && cells.size() == cell.id + 11u' failed."),
    ("beyond", "std::out_of_range: vector"),
    ("throw", "std::runtime_error: mesh is not closed"),
    ("own", "Failure: the mesh is open"),
    ("number", "int: 7"),
    ("twice", "free(): double free detected"),
];

fn unoptimised() -> &'static Program {
    static BUILT: OnceLock<Program> = OnceLock::new();
    BUILT.get_or_init(|| Program::new(SOURCE, "gcc", &[]))
}

/// A copy of the built program, in a folder where it can leave its own cores.
fn copy() -> Program {
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("m");
    // A descriptor that another thread's child inherits would make the copy busy.
    tools::run(std::process::Command::new("cp").arg(&unoptimised().executable).arg(&executable));
    Program { folder, executable }
}

fn function(explanation: &Explanation) -> &str {
    explanation.frame.as_ref().and_then(|frame| frame.function.as_deref()).unwrap_or_default()
}

fn explains_all(program: &Program, is_optimised: bool) {
    let mut wrong = Vec::new();
    // The optimiser moves the load of `this->id` to the caller.
    for (argument, cause, place, expected) in CRASHES.into_iter().filter(|crash| !is_optimised || crash.0 != "this") {
        let explanation = program.explain(argument);
        let message = MESSAGES.iter().find(|(own, _)| *own == argument).map(|(_, message)| *message);
        let is_right = explanation.cause == cause
            && function(&explanation).starts_with(place)
            && (culprit(&explanation) == expected || is_optimised && culprit(&explanation).is_empty())
            && explanation.message.is_some() == message.is_some()
            && explanation.message.as_deref().unwrap_or_default().starts_with(message.unwrap_or_default());
        wrong.extend((!is_right).then(|| format!("{argument}: {} `{}`", explanation.summary, culprit(&explanation))));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn each_crash_has_its_cause_and_its_culprit() {
    explains_all(&copy(), false);
}

#[test]
#[ignore = "needs clang, libc++ and core dumps"]
fn so_it_has_under_clang_and_its_library() {
    let program = Program::new(SOURCE, "clang-libc++", &[]);
    explains_all(&program, false);
    snapshots_agree(&program, &["throw", "own", "beyond"]);
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn a_static_and_optimised_program_has_no_wrong_culprit() {
    explains_all(&Program::new(SOURCE, "gcc", &["-O2", "-static"]), true);
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn values_follow_the_guards_and_repeat_no_side_effect() {
    let program = copy();
    assert_eq!(
        values(&program.explain("guarded")),
        ["spare = nullptr", "spare && spare->id = false", "none = nullptr"]
    );
    let stepped = program.explain("stepped");
    assert_eq!(values(&stepped), ["values = nullptr"]);
    assert_eq!(stepped.statement.unwrap().changing[0].expression, "i");
    let assertion = values(&program.explain("assert"));
    assert!(
        ["cells.size() = 10", "cell.id = 3", "cell.id + 11u = 14"].iter().all(|it| assertion.contains(&it.to_string()))
    );
    assert!(program.explain("index").notes[0].ends_with("549755813848 bytes past the end of `cells`"));
    assert!(program.explain("this").notes[0].starts_with("`none` is null in main"));
    assert!(program.explain("recursion").notes[0].contains("even -> odd"));
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn what_only_looks_guilty_is_not_blamed() {
    let program = copy();
    for (argument, cause, said) in [
        ("beside", NullPointer, "null pointer"),
        ("undone", Assertion, "left > 0 && consume()"),
        ("overrun", Heap, "an earlier overrun"),
        ("smashed", BadAddress, "return address was overwritten"),
        ("shallow", StackOverflow, "the frame of huge takes"),
        ("survived", Exception, "int: 42"),
        ("assigned", Abort, "std::thread was assigned to"),
    ] {
        let found = program.explain(argument);
        assert_eq!((found.cause, culprit(&found)), (cause, ""), "{argument}: {}", found.summary);
        assert!(format!("{} {:?}", found.summary, found.notes).contains(said), "{argument}: {found:?}");
    }
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn a_culprit_of_several_lines_is_spelled_out() {
    let source =
        "struct Node { int value; Node *next; } last;\nint main() { Node *p = &last; return p\n->next\n->value; }";
    let program = Program::new(source, "gcc", &[]);
    let text = printed(&common::offsight().arg(program.crash("")).output().unwrap());
    assert!(text.contains("next` is null") && !text.contains('^'), "{text}");
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn a_handler_that_raises_again_hides_nothing() {
    let program = copy();
    for (argument, handler) in [
        ("null", "at-once"),
        ("null", "on-return"),
        ("null", "abort"),
        ("divide", "at-once"),
        ("divide", "on-return"),
        ("wild", "at-once"),
        ("constant", "at-once"),
        ("call", "at-once"),
        ("assert", "at-once"),
    ] {
        let (_, cause, place, expected) = CRASHES.into_iter().find(|crash| crash.0 == argument).unwrap();
        let found = program.explain(&format!("{argument} {handler}"));
        assert_eq!((found.cause, function(&found), culprit(&found)), (cause, place, expected), "{argument} {handler}");
    }
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn a_snapshot_explains_as_its_core_does() {
    let arguments = ["null", "divide", "wild", "call", "assert", "beyond", "throw", "number", "twice", "null at-once"];
    snapshots_agree(&copy(), &arguments);
}

fn snapshots_agree(program: &Program, arguments: &[&str]) {
    for argument in arguments {
        let (session, small) = (program.open(&program.crash(argument)), program.folder.path().join("small"));
        session.snapshot(&small).unwrap();
        let [whole, kept] = [session, program.open(&small)].map(|session| session.explain().unwrap());
        assert_eq!((&whole.summary, culprit(&whole)), (&kept.summary, culprit(&kept)));
    }
}

#[test]
#[ignore = "needs g++, clang and core dumps"]
fn without_the_source_the_instruction_names_the_variable() {
    let source = "struct Cell { int id; double *flux; Cell *next; };
        Cell last, first{3, nullptr, &last};
        [[gnu::noinline]] double total(Cell *cell, int k) { return cell->next->flux[k]; }
        [[gnu::noinline]] int share(Cell *cell, int items) { return items / cell->id; }
        int main(int count, char **) { Cell *volatile cell = &first; return count > 1 ? share(cell->next, count) : total(cell, count); }";
    for (compiler, level) in [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")] {
        let program = Program::new(source, compiler, &[level]);
        fs::remove_file(program.folder.path().join("m.cpp")).unwrap();
        let found = ["", "divide"].map(|argument| culprit(&program.explain(argument)).to_string());
        assert_eq!(found, ["cell->next->flux", "cell->id"], "{compiler} {level}");
    }
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn a_source_that_has_changed_is_not_shown() {
    let program = Program::new("int *p, *q;\nint main() { return *p; }", "gcc", &[]);
    let (core, source) = (program.crash(""), program.folder.path().join("m.cpp"));
    fs::write(&source, "int *p, *q;\nint main() { return *q; }").unwrap();
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
    fs::File::options().write(true).open(&source).unwrap().set_modified(later).unwrap();
    let explanation = program.open(&core).explain().unwrap();
    assert_eq!((culprit(&explanation), explanation.statement.is_none()), ("p", true));
}

#[test]
#[ignore = "needs g++, clang, libc++ and core dumps"]
fn a_hardened_librarys_check_has_its_text_and_its_index() {
    let source = "#include <array>\nint main(int n, char **) { std::array<int, 3> a{}; return a[n + 4]; }";
    for (compiler, flag, text) in [
        ("gcc", "-D_GLIBCXX_ASSERTIONS", "__n < this->size()"),
        ("clang-libc++", "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_FAST", "out-of-bounds"),
        ("clang-libc++", "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_DEBUG", "out-of-bounds"),
    ] {
        let found = Program::new(source, compiler, &[flag]).explain("");
        assert_eq!((found.cause, function(&found), culprit(&found)), (Assertion, "main", "n + 4"), "{flag}");
        assert!(found.message.as_ref().unwrap().contains(text), "{found:?}");
    }
}

#[test]
#[ignore = "needs DPC++ and core dumps"]
fn a_kernels_fault_has_its_work_item() {
    let source = "#include <sycl/sycl.hpp>
        int main() {
            sycl::queue q;
            long *to = sycl::malloc_shared<long>(1024, q), *out = sycl::malloc_shared<long>(1024, q);
            for (int i = 0; i < 1024; i++) to[i] = i == 700 ? 1L << 36 : i;
            q.parallel_for(sycl::range<1>(1024), [=](sycl::id<1> at) { out[to[at]] = 1; }).wait();
        }";
    let program = Program::new(source, "dpcpp", &[]);
    let mut options = program.options();
    options.cxx = Some(tools::toolchain("dpcpp/bin/icpx"));
    let found = Session::open_core(&program.crash(""), Some(&program.executable), &options).unwrap().explain().unwrap();
    assert_eq!((found.cause, culprit(&found), found.work_item.clone()), (BadAddress, "to[at]", Some(vec![700])));
}

#[test]
#[ignore = "needs g++ and core dumps"]
fn a_files_name_is_a_command_and_its_answer_fits_a_screen() {
    let program = copy();
    let text = |argument| printed(&common::offsight().arg(program.crash(argument)).output().unwrap());
    let null = text("null");
    let lines: Vec<&str> = null.lines().collect();
    assert!(
        lines[0].starts_with("null pointer in total at m.cpp:") && lines[0].ends_with("(thread 1, a read at 0x330)")
    );
    assert_eq!(lines[2].find("cell->next->flux"), lines[3].find("^^^^^^^^^^^^^^^^ is null"), "{null}");
    assert!(lines.contains(&"     k = 102"), "{null}");
    assert!(text("recursion").lines().count() <= 40);
}
