//! The ways in which real programs are built, and their debug info is kept.

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;

use common::suite::Suite;
use common::{refusal, tools, value};
use offsight::{Options, Session};

macro_rules! with_flags {
    ($($name:ident $flags:expr;)*) => {
        $(#[test]
        #[ignore = "needs g++, clang and gdb"]
        fn $name() {
            Suite::read("cpp_language").check(&$flags);
            Suite::read("cpp_optimised").check(&$flags);
        })*
    };
}

with_flags! {
    dwarf_4 ["-gdwarf-4"];
    split_dwarf ["-gsplit-dwarf"];
    split_dwarf_4 ["-gsplit-dwarf", "-gdwarf-4"];
    compressed_sections ["-gz"];
    type_units ["-fdebug-types-section"];
    type_units_in_dwarf_4 ["-fdebug-types-section", "-gdwarf-4"];
    no_pie ["-no-pie"];
    statically_linked ["-static"];
}

/// Builds the language suite, changes where its debug info is, and checks every case.
fn check_after(compiler: &str, flags: &[&str], rearrange: impl Fn(&Path, &mut Options)) {
    let (suite, folder, mut options) = (Suite::read("cpp_language"), tempfile::tempdir().unwrap(), Options::default());
    let executable = suite.build(compiler, flags, folder.path());
    let cores: Vec<_> =
        suite.stops().into_iter().map(|stop| (stop, tools::dump(&executable, &suite.source, stop))).collect();
    rearrange(&executable, &mut options);
    for (stop, core) in cores {
        let failures = suite.failures(stop, &mut Session::open_core(&core, None, &options).unwrap());
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

fn move_debug_info(executable: &Path, to: &Path) {
    std::fs::create_dir_all(to.parent().unwrap()).unwrap();
    tools::run(Command::new("objcopy").arg("--only-keep-debug").args([executable, to]));
    tools::run(Command::new("strip").arg(executable));
}

fn build_id(executable: &Path) -> String {
    let notes = tools::run(Command::new("readelf").arg("-n").arg(executable));
    notes.split("Build ID: ").nth(1).unwrap().split_whitespace().next().unwrap().to_string()
}

#[test]
#[ignore = "needs g++, binutils and gdb"]
fn a_debug_file_by_its_link() {
    check_after("gcc", &["-Wl,--build-id=none"], |executable, options| {
        // Stripping makes it newer than the cores.
        options.trust_files = true;
        let debug = executable.with_file_name(".debug/symbols");
        move_debug_info(executable, &debug);
        tools::run(Command::new("objcopy").arg("--add-gnu-debuglink").arg(debug).arg(executable));
    });
}

#[test]
#[ignore = "needs g++, binutils and gdb"]
fn a_debug_file_by_build_id_in_a_debug_dir() {
    check_after("gcc", &[], |executable, options| {
        let (id, root) = (build_id(executable), executable.with_file_name("symbols"));
        move_debug_info(executable, &root.join(format!(".build-id/{}/{}.debug", &id[..2], &id[2..])));
        options.debug_dirs.push(root);
    });
}

#[test]
#[ignore = "needs g++, binutils, debuginfod-find and gdb"]
fn a_debug_file_from_debuginfod() {
    let (suite, folder) = (Suite::read("tour"), tempfile::tempdir().unwrap());
    let executable = suite.build("gcc", &[], folder.path());
    let core = tools::dump(&executable, &suite.source, "main");
    move_debug_info(&executable, &folder.path().join(format!("server/buildid/{}/debuginfo", build_id(&executable))));
    let mut command = common::offsight();
    command
        .env("DEBUGINFOD_URLS", format!("file://{}/server", folder.path().display()))
        .env("DEBUGINFOD_CACHE_PATH", folder.path().join("cache"));
    assert!(tools::run(command.args(["eval", "length * 7", "--core"]).arg(core)).contains("= 21"));
}

#[test]
#[ignore = "needs clang, llvm-dwp and gdb"]
fn a_dwp_package() {
    check_after("clang", &["-gsplit-dwarf", "-fdebug-types-section"], |executable, options| {
        // The package is newer than the cores, and clang's id does not cover type units.
        options.trust_files = true;
        tools::run(
            Command::new("llvm-dwp-22").arg("-e").arg(executable).arg("-o").arg(executable.with_extension("dwp")),
        );
        let files = std::fs::read_dir(executable.parent().unwrap()).unwrap().map(|file| file.unwrap().path());
        files
            .filter(|path| path.extension().is_some_and(|extension| extension == "dwo"))
            .for_each(|path| std::fs::remove_file(path).unwrap());
    });
}

#[test]
#[ignore = "needs g++, dwz and gdb"]
fn debug_info_shared_by_dwz() {
    check_after("gcc", &[], |executable, _| {
        let twin = executable.with_extension("twin");
        std::fs::copy(executable, &twin).unwrap();
        tools::run(
            Command::new("dwz").arg("-m").arg(executable.with_file_name("shared.debug")).args([executable, &twin]),
        );
    });
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_core_from_another_machine() {
    check_after("gcc", &[], |executable, options| {
        let root = executable.with_file_name("sysroot");
        for file in [executable, &Path::new("/lib/x86_64-linux-gnu/libc.so.6").canonicalize().unwrap()] {
            let copy = root.join(file.strip_prefix("/").unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::copy(file, copy).unwrap();
        }
        std::fs::remove_file(executable).unwrap();
        options.sysroot = Some(root);
    });
}

fn write(folder: &Path, name: &str, text: &str) -> PathBuf {
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name)
}

const LIBRARY: &str = "
namespace store { struct Hidden { int secret = 42; }; Hidden instance; Hidden *get() { return &instance; }
int stock = 1; thread_local int ticket = 2; int take() { return ++ticket; } }
static int own = 30; int peek() { return own++; }";

const PROGRAM: &str = r#"#include "stop.h"
namespace store { struct Hidden; Hidden *get(); extern int stock; int take(); }
static int own = 3; int peek();
int main(int argc, char **) {
    static int calls = 0;
    store::Hidden *hidden = store::get();
    store::stock += 10, calls += argc, own += argc, store::take(), peek();
    int sized[argc + 2]; sized[0] = 5, sized[1] = 6, sized[2] = 7;
    STOP(main);
    return !hidden + calls + own + sized[0];
}"#;

#[test]
#[ignore = "needs g++, clang, lld and gdb"]
fn names_and_types_come_from_other_units_and_libraries() {
    let ways: [(&str, &[&str]); 4] = [
        ("gcc", &["library"]),
        ("clang", &["library"]),
        ("gcc", &["library.cpp", "-flto"]),
        ("clang", &["library.cpp", "-flto", "-fuse-ld=lld"]),
    ];
    for (compiler, flags) in ways {
        let folder = tempfile::tempdir().unwrap();
        let (library, program) =
            (write(folder.path(), "library.cpp", LIBRARY), write(folder.path(), "program.cpp", PROGRAM));
        let built = tools::build(compiler, &library, &["-shared", "-fPIC"], folder.path()).display().to_string();
        let flags: Vec<&str> = flags.iter().map(|flag| if *flag == "library" { &built } else { *flag }).collect();
        let executable = tools::build(compiler, &program, &flags, folder.path());
        let mut session =
            Session::open_core(&tools::dump(&executable, &program, "main"), None, &Options::default()).unwrap();
        for (expression, expected) in [
            ("hidden->secret", "42"),
            ("store::stock", "11"),
            ("store::ticket", "3"),
            ("own", "4"),
            ("calls", "1"),
            ("sized[2]", "7"),
            ("sized", "{5, 6, 7}"),
        ] {
            assert_eq!(value(&mut session, expression), expected, "{expression} with {compiler} {flags:?}");
        }
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_build_without_debug_info_says_so() {
    let (folder, source) = (tempfile::tempdir().unwrap(), common::fixture("suites/tour.cpp"));
    let executable = tools::build("gcc", &source, &[], folder.path());
    let core = tools::dump(&executable, &source, "main");
    tools::run(Command::new("strip").arg("-g").arg(&executable));
    let mut session = Session::open_core(&core, None, &Options::default()).unwrap();
    let error = refusal(&mut session, "length");
    assert!(error.code == "no-debug-info" && error.render("length", false).contains("-g"), "{error:?}");
    assert_eq!(value(&mut session, "(int)counter"), "5");
}

#[test]
#[ignore = "needs g++ 12, clang and gdb"]
fn half_precision_rounds_when_the_programs_compiler_does() {
    let (folder, source) = (tempfile::tempdir().unwrap(), common::fixture("suites/cpp_corners.cpp"));
    for (compiler, expected) in [("gcc", "2048"), ("clang", "2050")] {
        let executable = tools::build(compiler, &source, &[], folder.path());
        let mut session =
            Session::open_core(&tools::dump(&executable, &source, "run"), None, &Options::default()).unwrap();
        assert_eq!(value(&mut session, "(int)(big + (_Float16)1 + (_Float16)1)"), expected);
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_parameter_has_no_value_before_the_prologue_stores_it() {
    let (folder, source) = (tempfile::tempdir().unwrap(), common::fixture("suites/tour.cpp"));
    for compiler in ["gcc", "clang"] {
        let (executable, core) = (tools::build(compiler, &source, &[], folder.path()), folder.path().join("core"));
        let commands = ["break *descend", "run", &format!("gcore {}", core.display())];
        tools::gdb_at(&executable, &source, "main", &commands);
        let mut session = Session::open_core(&core, None, &Options::default()).unwrap();
        assert!(refusal(&mut session, "depth").message.contains("just being entered"));
        session.select_function("main").unwrap();
        assert_eq!(value(&mut session, "length"), "3");
    }
}

/// Nothing records where `stop.h` is, since it has only macros.
fn with_the_source() -> Options {
    let mut options = Options::default();
    options.cxxflags = vec![format!("-I '{}'", common::fixture("suites").display())];
    options
}

const AUTO_PARAMETERS: &str = r#"#include "stop.h"
template <auto N> struct Tag { decltype(N) held; static inline int width = sizeof(N); };
template <auto N> int width_of() { return sizeof(N); }
template <auto N> constexpr int bytes = sizeof(N);
int which(Tag<1>) { return 4; }
int which(Tag<1L>) { return 8; }
int main() {
    Tag<1> narrow{}; Tag<1L> wide{}; Tag<true> flag{}; Tag<2> two{};
    const int *used[] = {&bytes<2>, &bytes<3L>, &bytes<4UL>, &bytes<'c'>};
    int sum = narrow.width + wide.width + width_of<1>() + width_of<1L>();
    STOP(main);
    return !sum;
}"#;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn instances_whose_arguments_differ_only_in_type_are_told_apart() {
    for compiler in ["gcc", "clang"] {
        let folder = tempfile::tempdir().unwrap();
        let source = write(folder.path(), "program.cpp", AUTO_PARAMETERS);
        let core = tools::dump(&tools::build(compiler, &source, &[], folder.path()), &source, "main");
        let mut options = Options::default();
        options.no_compile = true;
        let mut session = Session::open_core(&core, None, &options).unwrap();
        for (expression, expected) in [
            ("sizeof(Tag<1>) * 100 + sizeof(Tag<1L>) * 10 + sizeof(Tag<true>)", "481"),
            ("Tag<1>::width * 10 + Tag<1L>::width", "48"),
            ("which(narrow) * 10 + which(wide)", "48"),
        ] {
            assert_eq!(value(&mut session, expression), expected, "{expression} with {compiler}");
        }
        assert_eq!(refusal(&mut session, "width_of<1L>()").code, "ambiguous");
        // Each of these has one instance, so only the source shows whether its argument would be converted.
        let session = &mut Session::open_core(&core, None, &with_the_source()).unwrap();
        assert_eq!([value(session, "sizeof(Tag<2L>)"), value(session, "bytes<2L>")], ["8", "8"], "with {compiler}");
    }
}

const DEPENDENT_BASE: &str = r#"#include "stop.h"
int level = 4;
template <class T> struct Base { int level = 8, depth = 2; };
template <class T> struct Derived : Base<T> {
    int run() const {
        STOP(run);
        return level;
    }
};
int main() { return Derived<int>().run() - 4; }"#;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_member_of_a_dependent_base_hides_no_global() {
    for compiler in ["gcc", "clang"] {
        let folder = tempfile::tempdir().unwrap();
        let source = write(folder.path(), "program.cpp", DEPENDENT_BASE);
        let core = tools::dump(&tools::build(compiler, &source, &[], folder.path()), &source, "run");
        let mut session = Session::open_core(&core, None, &with_the_source()).unwrap();
        assert_eq!(value(&mut session, "level"), "4");
        let answer = session.evaluate("this->level * 100 + ::level * 10 + depth").unwrap();
        assert_eq!((answer.value.as_str(), answer.notes.len()), ("842", 0));
    }
}

const INNER_STATIC: &str = r#"#include "stop.h"
int main() {
    int count = 1, alone = 2;
    if (alone) {
        static int count = 5;
        alone += count++;
    }
    STOP(main);
    return count + alone - 8;
}"#;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_static_of_a_block_that_has_ended_hides_no_local() {
    for compiler in ["gcc", "clang"] {
        let folder = tempfile::tempdir().unwrap();
        let source = write(folder.path(), "program.cpp", INNER_STATIC);
        let core = tools::dump(&tools::build(compiler, &source, &[], folder.path()), &source, "main");
        let mut session = Session::open_core(&core, None, &with_the_source()).unwrap();
        assert_eq!(value(&mut session, "count * 10 + alone"), "17", "with {compiler}");
    }
}
