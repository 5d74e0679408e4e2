//! Binaries that have no build id, and may not be the ones that ran.

use crate::common::{offsight, printed, tools};
use crate::project::Project;
use crate::{assert_refused, assert_values};

/// Its code is the same whichever member comes first.
const LIBRARY: &str = "struct P { int A, B; }; extern const int table[2] = {K, 0};
    void run(void (*next)()) { P p; p.A = 10; p.B = 20;
    next(); }";
const PROGRAM: &str = "int global = G; extern const int table[2]; void run(void (*)());
    void stop() { __builtin_trap(); }
    int main(int count, char **words) { if (count > 1) __builtin_printf(\"\", table[count]), rebuild(); run(stop); }";

fn library(definitions: &str) -> String {
    format!("g++ -g -shared -fPIC -Wl,--build-id=none {definitions} l.cpp -o l.so")
}

fn built(program_flags: &str) -> Project {
    let rebuild = "extern \"C\" int system(const char *); void rebuild() { system(\"sh rebuild\"); }\n";
    let project = Project::new(&[("l.cpp", LIBRARY), ("m.cpp", &format!("{rebuild}{PROGRAM}"))]);
    project.shell(&library("-DA=width -DB=height -DK=100"));
    project.shell(&format!("g++ -g -w -fPIC -DG=5 {program_flags} m.cpp ./l.so -o m"));
    project
}

#[test]
#[ignore = "needs g++"]
fn a_library_that_is_newer_than_the_core_gives_no_value() {
    let project = built("");
    project.crash("./m").shell(&format!("{}; touch -d tomorrow l.so", library("-DA=height -DB=width -DK=900")));
    let mut session = project.open("core");
    assert!(session.warnings()[0].cause.contains("newer than the core"));
    assert_values(&mut session, &[("global", "5")]);
    for expression in ["table[0]", "sizeof(P)"] {
        assert_refused(&mut session, expression, "--trust-files");
    }
}

#[test]
#[ignore = "needs g++"]
fn the_user_can_vouch_for_a_copy() {
    let project = built("-Wl,--build-id=none");
    project.crash("./m").shell("touch -d tomorrow l.so m");
    let said = project.offsight("eval --core core global");
    assert!(said.contains("error[") && said.contains("--trust-files"), "{said}");
    let said = project.offsight("eval --core core --trust-files --frame run p.width+table[0]+::global");
    assert!(said.contains("= 115") && !said.contains("warning"), "{said}");
}

#[test]
#[ignore = "needs g++"]
fn a_build_id_outweighs_the_date_unless_the_core_lacks_it() {
    let project = built("");
    project.crash("./m").shell("touch -d tomorrow m");
    assert_values(&mut project.open("core"), &[("global", "5")]);
    project.shell("touch -d yesterday m").crash("sh -c 'echo 3 >/proc/self/coredump_filter; exec ./m'");
    assert_values(&mut project.open("core"), &[("global", "5")]);
    let said = project.shell("touch -d tomorrow m").offsight("eval --core core global");
    assert!(said.contains("--trust-files") && !said.contains("= 5"), "{said}");
}

#[test]
#[ignore = "needs g++"]
fn a_library_needs_no_executable() {
    let project = Project::new(&[
        ("l.cpp", "int level = 2; void run(int depth) {\n if (level) __builtin_trap(); }"),
        ("m.cpp", "int level = 1, own = 3; void run(int); int main() { run(4); }"),
    ]);
    project.shell("g++ -g -shared -fPIC l.cpp -o l.so; g++ -g -Wl,--build-id=none m.cpp ./l.so -o m");
    let mut session = project.crash("./m").shell("touch -d tomorrow m").open("core");
    assert_values(&mut session, &[("depth", "4"), ("level", "1")]);
    assert_refused(&mut session, "own", "--trust-files");
    assert!(session.snapshot(&project.path("small")).unwrap_err().remedy.contains("--trust-files"));
}

#[test]
#[ignore = "needs g++"]
fn a_library_that_was_replaced_while_the_program_ran_gives_no_value() {
    let project = built("");
    std::fs::write(project.path("rebuild"), library("-DA=height -DB=width -DK=100")).unwrap();
    let mut session = project.crash("./m rebuild").open("core");
    assert_refused(&mut session, "sizeof(P)", "was replaced while the program ran");
}

#[test]
#[ignore = "needs g++"]
fn a_snapshot_knows_its_files_whatever_their_dates() {
    let project = built("");
    project.crash("./m").open("core").snapshot(&project.path("small")).unwrap();
    let mut session = project.shell("touch -d tomorrow l.so").open("small");
    session.select_function("run").unwrap();
    assert_values(&mut session, &[("p.width", "10")]);
    project.shell(&format!("{}; touch -d tomorrow l.so", library("-DA=height -DB=width -DK=100")));
    assert_refused(&mut project.open("small"), "sizeof(P)", "--trust-files");
}

#[test]
#[ignore = "needs g++, gdb and lldb"]
fn the_plug_ins_go_by_the_date_of_the_debuggers_core() {
    let project = built("");
    project.crash("./m").shell(&format!("{}; touch -d tomorrow l.so", library("-DA=width -DB=height -DK=900")));
    let gdb = format!("'{}' -nx -batch m core -x plugin.py", tools::toolchain("gdb18/bin/gdb").display());
    let command = env!("CARGO_BIN_EXE_offsight");
    let lldb = "lldb-22 -x -b m -c core -o 'command script import plugin.py'";
    for (name, debugger, option) in [("gdb", gdb.as_str(), "-ex"), ("lldb", lldb, "-o")] {
        let plugin = printed(&offsight().args(["plugin", name]).output().unwrap());
        std::fs::write(project.path("plugin.py"), plugin).unwrap();
        project.shell(&format!(
            "OFFSIGHT='{command}' {debugger} {option} 'oprint global' {option} 'oprint table[0]' >said 2>&1 || true"
        ));
        let said = std::fs::read_to_string(project.path("said")).unwrap();
        assert!(said.contains("= 5") && said.contains("--trust-files") && !said.contains("= 900"), "{said}");
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn the_plug_in_takes_no_zeros_for_memory_that_the_core_leaves_out() {
    let source = "#include <sys/mman.h>
        int main() { int *secret = (int *)mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), plain = 5;
        *secret = 7; madvise(secret, 4096, MADV_DONTDUMP);
        __builtin_trap(); }";
    let project = Project::new(&[("m.cpp", source)]);
    std::fs::write(project.path("plugin.py"), printed(&offsight().args(["plugin", "gdb"]).output().unwrap())).unwrap();
    let (command, gdb) = (env!("CARGO_BIN_EXE_offsight"), tools::toolchain("gdb18/bin/gdb"));
    project.shell("g++ -g m.cpp -o m").crash("./m").shell(&format!(
        "OFFSIGHT='{command}' '{}' -nx -batch m core -x plugin.py -ex 'oprint plain' -ex 'oprint *secret' >said 2>&1 || true",
        gdb.display()
    ));
    let said = std::fs::read_to_string(project.path("said")).unwrap();
    assert!(said.contains("= 5") && said.contains("cannot read memory") && !said.contains("= 0"), "{said}");
}

#[test]
#[ignore = "needs g++ and clang"]
fn a_separate_debug_file_of_another_build_is_not_used() {
    let project = Project::new(&[("m.cpp", "struct P { int A, B; };\nint main() { P p{1, 2};\n__builtin_trap(); }")]);
    for (build, debug_file) in [
        ("g++ -g -gsplit-dwarf -c m.cpp", "m.dwo"),
        ("clang++-22 -g -gsplit-dwarf -c m.cpp", "m.dwo"),
        ("clang++-22 -g -gsplit-dwarf -fdebug-types-section -c m.cpp", "m.dwo"),
        ("g++ -g -c m.cpp", "m.debug"),
    ] {
        let link = |name| format!("g++ -Wl,--build-id=none m.o -o {name}; objcopy --only-keep-debug {name} m.debug");
        project.shell(&format!("{build} -DA=x -DB=y; {}; objcopy -g --add-gnu-debuglink=m.debug m", link("m")));
        assert_values(&mut project.crash("./m").open("core"), &[("p.x", "1")]);
        let relink = if debug_file == "m.debug" { link("other") } else { ":".into() };
        project.shell(&format!("{build} -DA=y -DB=x; {relink}; touch -d tomorrow {debug_file}"));
        assert_refused(&mut project.open("core"), "p.x", "debug info");
    }
}
