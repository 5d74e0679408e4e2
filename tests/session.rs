//! How values read, a debugger's habits, and what a session remembers.

mod common;

use common::{fixture, open, open_with, refusal, value};
use offsight::{Options, Session};

#[test]
fn values_read_as_people_write_them() {
    let mut main = open("tour/main");
    assert_eq!(value(&mut main, "access"), "Read | Run");
    assert_eq!(value(&mut main, "table"), "{1, 2, 3, 4}");
    assert_eq!(value(&mut main, "preset"), "{fixed = 4, free = 5}");
    assert!(value(&mut main, "global").ends_with("<counter>"));
    assert!(value(&mut main, "*shape").contains("radius = 1.5"));
    assert!(!value(&mut main, "alarm").contains(['\x1b', '\n']));
    assert!(value(&mut main, "ring").len() < 100 && value(&mut main, "zeros").len() < 40);
    assert_eq!(value(&mut open("sycl_first/kernel"), "index"), "{32}");
    let mut containers = open("std_containers/main");
    for (expression, shown) in [
        ("rows", "{{1.5, 2.5}, {3.5, 4.5, 5.5}}"),
        ("ages", r#"{["ash"] = 40, ["birch"] = 15, ["cedar"] = 300}"#),
        ("choice", "{[1] = 2.5}"),
        ("brief + \"s\"", r#""kernels""#),
    ] {
        assert_eq!(value(&mut containers, expression), shown);
    }
}

#[test]
fn variables_history_and_formats() {
    let mut main = open("tour/main");
    assert_eq!(value(&mut main, "length * 10"), "30");
    assert_eq!(value(&mut main, "$1 + 1"), "31");
    assert_eq!(value(&mut main, "$kept = preset"), "{fixed = 4, free = 5}");
    assert_eq!(value(&mut main, "$n = $kept.free"), "5");
    assert_eq!(value(&mut main, "$n *= 51"), "255");
    assert_eq!(value(&mut main, "/x $n"), "0xff");
    assert_eq!(value(&mut main, "*cursor@2"), "{1, 2}");
    assert_eq!(value(&mut main, "cursor[1]@length"), "{2, 3, 4}");
    assert_eq!(value(&mut main, "(char *)$sp <= (char *)&length"), "true");
    assert_eq!(value(&mut main, "whatis &table"), "int (*)[4]");
    assert!(value(&mut main, "ptype Circle").contains("double radius"));
    assert_eq!(refusal(&mut main, "$rax = 1").code, "write");
}

#[test]
fn another_pc_that_sees_the_same_declarations_reruns_no_query() {
    let mut session = open("tour/bottom");
    session.select_frame(1).unwrap();
    let (inner, first) = (session.frame().pc, value(&mut session, "depth * 10 + twice + counter"));
    let before = session.queries_run();
    session.select_frame(2).unwrap();
    let second = value(&mut session, "depth * 10 + twice + counter");
    assert_eq!(session.queries_run(), before);
    assert_ne!(session.frame().pc, inner);
    assert_eq!((first.as_str(), second.as_str()), ("17", "29"));
}

#[test]
fn names_and_members_complete() {
    let kernel = open("sycl_first/kernel");
    assert_eq!(kernel.complete("1 + anAcc").candidates, ["anAccessor"]);
    assert_eq!(kernel.complete("anAccessor.get_range().si").candidates, ["size"]);
    assert_eq!(open("tour/main").complete("ring.next->v").candidates, ["value"]);
}

#[test]
fn an_executable_alone_has_types_and_constants() {
    let mut session =
        Session::open_executable(&fixture("stops/cpp_language/cpp_language"), &Options::default()).unwrap();
    assert_eq!(value(&mut session, "sizeof(Drive) + Limits::most + Blue"), "118");
    assert_eq!(refusal(&mut session, "depth").code, "no-process");
}

#[test]
fn a_users_model_gives_values_bounds_and_display() {
    let folder = tempfile::tempdir().unwrap();
    let model = r#"["img::MatrixView<T>"]
"operator()(r, c)" = { is = "data[r * pitch + c]", requires = "r >= 0 && r < rows && c >= 0 && c < cols" }
"size()" = "rows * cols"
"broken()" = "rows * colums"
shape = ["rows", "cols"]"#;
    // As a Windows editor saves it.
    std::fs::write(folder.path().join("mine.toml"), format!("\u{feff}{}", model.replace('\n', "\r\n"))).unwrap();
    let mut main = open_with("tour/main", |options| options.model_files.push(folder.path().join("mine.toml")));
    assert_eq!(value(&mut main, "view(1, 2) + view.size()"), "11");
    assert_eq!(value(&mut main, "view"), "{{0, 1, 2}, {3, 4, 5}}");
    assert!(refusal(&mut main, "view(2, 0)").message.contains("requires `r < rows`"));
    let mistake = refusal(&mut main, "view.broken()");
    assert!(mistake.code == "bad-model" && mistake.message.contains("mine.toml:4"), "{mistake:?}");
}

#[test]
fn a_frame_is_found_by_the_end_of_its_qualified_name() {
    let mut session = open("cpp_language/lambda");
    for name in ["capture", "Survey::capture", "geo::Survey::capture"] {
        session.select_function(name).unwrap();
        assert_eq!(session.frame().number, 1);
    }
    assert!(session.select_function("vey::capture").is_err());
}

#[test]
fn brief_answers_keep_the_notes_about_the_value() {
    let mut session = open_with("sycl_first/kernel", |options| options.brief = true);
    let notes = session.evaluate("anAccessor[5][3][4] + 2147483647").unwrap().notes;
    assert_eq!(notes.iter().map(|note| note.code).collect::<Vec<_>>(), ["signed-overflow"]);
}

#[test]
fn a_constant_of_the_function_around_a_kernel_keeps_its_type_and_has_no_address() {
    let mut kernel = open_with("sycl_reduce/step", |options| options.no_compile = true);
    let answer = kernel.evaluate("width").unwrap();
    assert_eq!((answer.type_name.as_str(), answer.value.as_str()), ("const size_t", "16"));
    assert!(kernel.evaluate("&width").is_err());
    assert_eq!(refusal(&mut kernel, "q").code, "not-in-scope");
}

#[test]
fn a_call_that_matches_no_free_function_says_that_unused_overloads_are_not_recorded() {
    let mut main = open_with("std_containers/main", |options| options.no_compile = true);
    let refused = refusal(&mut main, "std::max({1, 2, 3})");
    assert!(refused.help.iter().any(|help| help.contains("overloads of a free function")), "{refused:?}");
}
