//! `snapshot --with-files`, opened where nothing else of the program is.

use std::io::{Cursor, Read};

use crate::answers;
use crate::common::{offsight_alone, printed, recorded};
use crate::project::Project;

const MAIN: &str = r#"
#include "shape.h"
int limit = 90;
#if __has_include("local.h")
#include "local.h"
#endif
int main(int count, char **words) {
    Grid grid;
    int (*call)(Grid &) = visit;
    return call(grid) + spare();
}
"#;
const SHAPE: &str = "struct Grid { int n = 4; int cells() const { return n * n; }
    int sum() const { int all = 0; for (int i = 0; i <= n; i++) all += i; return all; } };
int visit(Grid &), spare();
#ifndef TILE
#define TILE 16
#endif
";
const LIBRARY: &str =
    "#include \"../shape.h\"\nint visit(Grid &grid) {\n    long depth = 5;\n    __builtin_trap();\n}\n";

/// Two of its units have one name, and a header that has only a macro is not UTF-8.
fn program() -> Project {
    let project = Project::new(&[("m.cpp", MAIN), ("shape.h", SHAPE), ("library", LIBRARY)]);
    project.shell(
        r"mkdir a b; mv library a/u.cpp; printf 'struct Rare { int x = 8; } rare; int spare() { return 0; }' >b/u.cpp
        printf '// caf\351\n#define limit 7\n' >local.h",
    );
    project
}

/// Makes the archive, takes it to a new folder, and removes the program's.
fn hand_over(project: Project, arguments: &str) -> (Project, String) {
    project.crash("env -i API_TOKEN=PLANTED_ENV_1234567 ./m --password=PLANTED_ARG_456");
    let said = project.offsight(&format!("snapshot --core core --with-files -o crash.zip{arguments}"));
    let elsewhere = Project::new(&[]);
    std::fs::copy(project.path("crash.zip"), elsewhere.path("crash.zip")).expect(&said);
    (elsewhere, said)
}

#[test]
#[ignore = "needs g++, clang, dwz, llvm and gdb"]
fn debug_info_comes_along_in_all_its_forms() {
    let separate = |name| {
        format!("objcopy --only-keep-debug {name} d/{name}.dbg; objcopy -g --add-gnu-debuglink=d/{name}.dbg {name};")
    };
    let split_off = format!("mkdir d; {} {}", separate("m"), separate("l.so"));
    let forms = [
        ("g++ -g", String::new(), "", 0),
        ("g++ -g -Wl,--build-id=none", split_off.clone(), " --debug-dir d", 2),
        ("g++ -g", format!("{split_off} dwz -m $PWD/d/common d/*.dbg"), " --debug-dir d", 4),
        ("g++ -g -gsplit-dwarf", String::new(), "", 3),
        (
            "clang++-22 -g -gsplit-dwarf",
            "llvm-dwp-22 -e m -o m.dwp; llvm-dwp-22 -e l.so -o l.so.dwp; rm m.dwo".into(),
            "",
            2,
        ),
    ];
    for (compiler, after, arguments, count) in forms {
        let project = program();
        project.shell(&format!(
            "for unit in a/u b/u m; do {compiler} -w -fPIC -c $unit.cpp -o $unit.o; done
            {compiler} -shared a/u.o b/u.o -o l.so; {compiler} m.o ./l.so -o m; {after}"
        ));
        let (elsewhere, said) = hand_over(project, arguments);
        assert!(said.contains(&format!("packed m, l.so, with {count} separate debug file")), "{said}");
        let found = answers(&elsewhere.path(""), false, "--core crash.zip", &["depth + grid.n", "sizeof(Rare)"]);
        assert_eq!(found[0], "9 source", "{compiler} {after}");
        let found = answers(&elsewhere.path(""), false, "--core crash.zip --no-compile", &["sizeof(Rare)"]);
        assert_eq!(found, ["4 binary"], "{compiler} {after}");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn names_mean_what_they_did_with_no_compiler_and_no_header() {
    for compiler in ["g++", "clang++-22"] {
        let project = program();
        project.shell(&format!("{compiler} -g -w -DTILE=32 m.cpp a/u.cpp b/u.cpp -o m"));
        let (elsewhere, _) = hand_over(project, "");
        let ask = |has_compiler, all| answers(&elsewhere.path(""), has_compiler, "--core crash.zip --frame main", all);
        assert_eq!(ask(false, &["limit + 1", "grid.cells()", "TILE"]), ["8 source", "16 source", "unknown-flags"]);
        assert!(!ask(false, &["grid.sum()"])[0].ends_with("source"));
        assert_eq!(ask(true, &["grid.sum() + limit"]), ["17 source"]);
        assert!(elsewhere.offsight("explain --core crash.zip").contains("4 |     __builtin_trap();"));

        // An archive of an archive loses nothing.
        elsewhere.offsight("snapshot --core crash.zip --with-files -o again.zip");
        assert_eq!(answers(&elsewhere.path(""), false, "--core again.zip --frame main", &["limit"]), ["7 source"]);

        let bytes = std::fs::read(elsewhere.path("crash.zip")).unwrap();
        let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
        for index in 0..zip.len() {
            let mut content = Vec::new();
            zip.by_index(index).unwrap().read_to_end(&mut content).unwrap();
            assert!(!content.windows(7).any(|there| there == b"PLANTED"));
        }
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_source_that_has_changed_stays_out() {
    let project = program();
    project.shell("g++ -g -w m.cpp a/u.cpp b/u.cpp -o m; echo '#define limit 1' >local.h; touch -d tomorrow local.h");
    let (elsewhere, said) = hand_over(project, "");
    assert!(said.contains("local.h` is newer than the program"), "{said}");
    // The rest of the unit is there, and would preprocess without that header.
    assert_eq!(answers(&elsewhere.path(""), true, "--core crash.zip --frame main", &["limit"]), ["90 binary"]);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn sources_that_the_archive_lacks_may_be_given_and_read_no_further() {
    let project = Project::new(&[("local.h", "#define limit 7")]);
    let header = project.path("local.h").display().to_string();
    let source = format!("int limit = 90;\n#include \"{header}\"\nint main() {{ __builtin_trap(); }}");
    std::fs::write(project.path("m.cpp"), source).unwrap();
    project.shell("g++ -g m.cpp -o m; mkdir offered; cp m.cpp offered").crash("./m");
    project.offsight("snapshot --core core --with-files --no-compile -o crash.zip");
    let ask =
        |more| answers(&project.path(""), true, &format!("--core crash.zip --trust-files{more}"), &["limit"]).concat();
    assert_eq!(["", " --source-dir offered", " --source-dir ."].map(ask), ["90 binary", "90 binary", "7 source"]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn an_archive_reads_no_file_of_this_machine() {
    let private = Project::new(&[]);
    let secret = private.path("secret.txt").display().to_string();
    let source = format!(
        "asm(\".pushsection .rodata; blob: .incbin \\\"{secret}\\\"; .byte 0; .popsection\");
extern \"C\" const char blob[];
inline int twice(int n) {{ for (int i = 0; i < 1; i++) n *= 2; return n; }}
int main() {{
#line 1 \"{secret}\"
    __builtin_trap();
}}"
    );
    for compiler in ["g++", "clang++-22"] {
        let project = Project::new(&[("m.cpp", &source)]);
        project.shell(&format!(": >'{secret}'; {compiler} -g m.cpp -o m; rm '{secret}'"));
        let (elsewhere, _) = hand_over(project, "");
        std::fs::write(&secret, "PLANTED_FILE").unwrap();
        for command in ["explain --core crash.zip", "eval --core crash.zip twice(4)", "doctor --core crash.zip"] {
            let said = elsewhere.offsight(command);
            assert!(!said.contains("PLANTED") && !said.contains("twice(4) = 8"), "{said}");
        }
        let said = elsewhere.offsight("eval --core crash.zip twice(4)");
        assert!(said.contains("secret.txt"), "the compiler was not the one to refuse: {said}");
    }
}

#[test]
fn a_recorded_stop_opens_from_its_archive() {
    let project = Project::new(&[]);
    let mut command = offsight_alone();
    command.args(["snapshot", "--with-files", "--core"]).arg(recorded("tour/bottom"));
    let said = printed(&command.arg("-o").arg(project.path("a.zip")).output().unwrap());
    assert!(said.contains("packed tour, with 0 separate debug files"), "{said}");
    assert_eq!(answers(&project.path(""), false, "--core a.zip --no-compile --frame 2", &["depth"]), ["2 binary"]);

    let whole = std::fs::read(project.path("a.zip")).unwrap();
    std::fs::write(project.path("cut.zip"), &whole[..whole.len() / 2]).unwrap();
    assert!(project.offsight("threads --core cut.zip").contains("cannot open the archive `cut.zip`: it is damaged"));
}
