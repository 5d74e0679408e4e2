//! The three ways in which code that is compiled later can give a wrong value without a word.

use crate::common::{refusal, value};
use crate::project::Project;

const HEADER: &str = "#ifndef FACTOR
#define FACTOR 4
#endif
template <class T> struct Box {
    T low, high;
    T first() const { return low; }
    T scaled() const { return low * FACTOR; }
};
";

const APP: &str = "#include \"box.h\"
#include \"stop.h\"
static int counter = 1;
template <class T> T next() { return counter + 1; }
int other();
int main() {
    Box<int> box{3, 8};
    counter = 100 + other();
    STOP(here);
    return box.low - 3;
}
";

fn project(compiler: &str, flags: &[&str]) -> Project {
    let other = "static int counter = 7;\nint other() { return ++counter - 8; }\n";
    let files = [("app.cpp", APP), ("include/box.h", HEADER), ("other.cpp", other)];
    Project::new(&files).build(compiler, &[&["-Iinclude", "other.cpp"], flags].concat())
}

fn list_flags(project: &Project, more: &[&str]) {
    project.list_flags(&project.path("app.cpp"), &[&["c++", "-std=c++20", "-Iinclude"], more].concat());
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_static_is_the_programs_own_and_not_another_units() {
    for compiler in ["gcc", "clang"] {
        assert_eq!(value(&mut project(compiler, &[]).open(), "next<int>()"), "101");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn swapped_fields_are_refused() {
    for compiler in ["gcc", "clang"] {
        let project = project(compiler, &[]);
        assert_eq!(value(&mut project.open(), "box.first()"), "3");
        project.edit("include/box.h", "low, high", "high, low");
        assert_eq!(refusal(&mut project.open(), "box.first()").code, "source-changed");
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_flag_that_changes_a_layout_is_refused() {
    let project = project("gcc", &[]);
    list_flags(&project, &["-Dhigh=spare,high"]);
    let refused = refusal(&mut project.open(), "[&] { return box.first(); }()");
    assert_eq!(refused.code, "unknown-layout");
    assert!(refused.message.contains("`high` is at offset 4 in the program"), "{}", refused.message);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn an_edited_body_is_refused_by_its_checksum_or_its_date() {
    for compiler in ["gcc", "clang"] {
        let project = project(compiler, &[]);
        assert_eq!(value(&mut project.open(), "box.first()"), "3");
        project.edit("include/box.h", "return low;", "return high;");
        let session = &mut project.open();
        assert_eq!(refusal(session, "box.first()").code, "source-changed");
        assert_eq!(value(session, "box.low"), "3");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn the_user_can_vouch_for_a_date_but_not_against_a_checksum() {
    let [gcc, clang] = ["gcc", "clang"].map(|compiler| project(compiler, &[]));
    gcc.edit("include/box.h", "FACTOR", "FACTOR");
    clang.edit("include/box.h", "return low;", "return high;");
    assert!(refusal(&mut gcc.open(), "box.first()").help[0].contains("`Options::trust_files`"));
    assert_eq!(value(&mut gcc.open_with(|options| options.trust_files = true), "box.first()"), "3");
    assert_eq!(
        refusal(&mut clang.open_with(|options| options.trust_files = true), "box.first()").code,
        "source-changed"
    );
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_macro_that_the_binary_records_wins_over_the_database() {
    for (compiler, record) in [("gcc", "-g3"), ("clang", "-grecord-command-line")] {
        let project = project(compiler, &["-DFACTOR=3", record]);
        list_flags(&project, &["-DFACTOR=5"]);
        assert_eq!(value(&mut project.open(), "box.scaled()"), "9");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_macro_that_nothing_records_is_refused_until_the_flags_are_given() {
    for compiler in ["gcc", "clang"] {
        let project = project(compiler, &["-DFACTOR=3"]);
        let session = &mut project.open();
        for text in ["FACTOR", "box.scaled()", "[&] { return box.scaled(); }()"] {
            assert_eq!(refusal(session, text).code, "unknown-flags", "{text}");
        }
        assert_eq!(value(session, "box.first()"), "3");
        let given = &mut project.open_with(|options| options.cxxflags = vec!["-DFACTOR=3 -std=c++20".into()]);
        assert_eq!(value(given, "box.scaled()"), "9");
        list_flags(&project, &["-DFACTOR=3"]);
        assert_eq!(value(&mut project.open(), "box.scaled()"), "9");
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_projects_file_gives_the_flags_from_any_folder_below_it() {
    let project = project("gcc", &["-DFACTOR=3"]);
    for text in ["cxxflags = '-DFACTOR=3'", "\u{feff}# ours\r\ncxxflags = ['-D', 'FACTOR=3']\r\n"] {
        project.write("offsight.toml", text);
        let session = &mut project.open_with(|options| _ = options.add_project_file(&project.path("include")).unwrap());
        assert_eq!(value(session, "FACTOR"), "3");
    }
}

#[test]
fn a_projects_file_cannot_name_a_compiler() {
    let project = Project::new(&[("offsight.toml", "models = []\ncxx = './evil'\n")]);
    let error = offsight::Options::default().add_project_file(&project.path("")).unwrap_err();
    assert!(error.cause.contains("line 2: unknown field `cxx`"), "{error}");
}
