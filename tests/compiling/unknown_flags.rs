//! What a flag that nothing records may have changed is refused, and the remedy gives the right value.

use crate::common::{refusal, value};
use crate::project::Project;

const APP: &str = "#include \"stop.h\"
#include \"tile.h\"
#ifdef _DEBUG
#define LEVEL 2
#else
#define LEVEL 0
#endif
#if __has_include(\"local.h\")
#include \"local.h\"
#else
#define OVER 1
#endif
int limit = 90, plain = 5;
int pick(long) { return 1; }
struct Grid { int at(long) { return 1; }
#ifdef SMALL
    int at(int) { return 2; }
#endif
} grid;
constexpr int n = 1;
typedef char Wide;
#ifdef SMALL
#define limit 7
inline int pick(int) { return 2; }
namespace inner { constexpr int n = 2; }
#endif
namespace inner {
void run() {
#ifdef SMALL
    typedef char Wide[2];
#endif
    STOP(here);
}
}
int main() { inner::run(); return pick(1L) + grid.at(1L) - 2; }
";

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_branch_that_is_not_taken_now_may_have_been() {
    let tile = "#pragma once\n#ifndef TILE_H\n#define TILE_H 16\n#endif\nnamespace inner {}\n";
    let flags = ["-D_DEBUG", "-DSMALL", "-DTILE_H=32", "-Iconf"];
    let cases = [
        ("LEVEL", "2"),
        ("OVER", "9"),
        ("TILE_H", "32"),
        ("limit", "7"),
        ("pick(1)", "2"),
        ("grid.at(1)", "2"),
        ("n", "2"),
        ("sizeof(Wide)", "2"),
    ];
    for compiler in ["gcc", "clang"] {
        let project = Project::new(&[("app.cpp", APP), ("tile.h", tile), ("conf/local.h", "#define OVER 9\n")])
            .build(compiler, &flags);
        let given = format!("{} '-I{}'", flags[..3].join(" "), project.path("conf").display());
        let (mut unknown, mut known) = (project.open(), project.open_with(|options| options.cxxflags = vec![given]));
        for (expression, expected) in cases {
            assert_eq!(refusal(&mut unknown, expression).code, "unknown-flags", "{compiler}: {expression}");
            assert_eq!(value(&mut known, expression), expected, "{compiler}: {expression}");
        }
        assert_eq!(value(&mut unknown, "plain + ::n"), "6");
    }
}

#[test]
#[ignore = "needs clang and gdb"]
fn giving_the_macros_says_nothing_of_the_switches() {
    let app = "#include \"stop.h\"\n#ifdef __EXCEPTIONS\n#define THROWS 1\n#else\n#define THROWS 0\n#endif
        int main() { char c = 200;
 STOP(here); }";
    let project = Project::new(&[("app.cpp", app)]).build("clang", &["-fno-exceptions", "-funsigned-char"]);
    let given = |flags: &str| project.open_with(|options| options.cxxflags = vec![flags.into()]);
    assert_eq!(["THROWS", "__cplusplus"].map(|it| refusal(&mut given(""), it).code), ["unknown-flags"; 2]);
    assert_eq!(value(&mut given("-std=c++20 -fno-exceptions"), "THROWS + __cplusplus"), "202002");
    assert_eq!(value(&mut project.open(), "[&] { return c + 0; }()"), "200");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn another_builds_database_and_another_header_of_the_name_are_not_used() {
    let app = "#include \"stop.h\"\n#include \"config.h\"\n#ifndef N\n#define N 1\n#endif\nint main() { STOP(here); }";
    let files =
        [("app.cpp", app), ("include/config.h", "#define CELLS 10\n"), ("big/config.h", "#define CELLS 5000\n")];
    let project = Project::new(&files).build("gcc", &["-Ibig", "-DN=4"]);
    assert!(refusal(&mut project.open(), "CELLS").render("CELLS", false).contains("big/config.h"));
    project.list_flags(&project.path("app.cpp"), &["g++", "-std=c++20", "-Ibig", "-O3", "-DN=8"]);
    assert_eq!(refusal(&mut project.open(), "N").code, "unknown-flags");

    // Another entry is in Latin-1.
    project.list_flags(&project.path("app.cpp"), &["g++", "-std=c++20", "-Ibig", "-DN=4"]);
    let listed = std::fs::read(project.path("compile_commands.json")).unwrap();
    let other = b"[{\"directory\": \"/\", \"file\": \"caf\xe9.cpp\", \"command\": \"g++\"}, ";
    std::fs::write(project.path("compile_commands.json"), [&other[..], &listed[1..]].concat()).unwrap();
    assert_eq!(value(&mut project.open(), "N + CELLS"), "5004");
}
