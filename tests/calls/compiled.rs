//! Calls on cores of C++ programs that are built for the test.

use std::path::{Path, PathBuf};
use std::process::Command;

use offsight::{Options, Session};

use crate::common::suite::Suite;
use crate::common::{self, printed, refusal, tools, value};

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/calls").join(name)
}

fn calls_alone(folder: &Path) -> Options {
    let mut options = Options::default();
    options.no_compile = true;
    options.cache_dir = Some(folder.join("cache"));
    options
}

fn check_without_a_compiler(name: &str) {
    let (suite, mut all) = (Suite::read(name), Vec::new());
    for compiler in &suite.compilers {
        let folder = tempfile::tempdir().unwrap();
        let failures = suite.failures_of(&suite.build(compiler, &[], folder.path()), &calls_alone(folder.path()));
        all.extend(failures.into_iter().map(|failure| format!("{compiler}: {failure}")));
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn every_class_of_argument_and_result_is_passed() {
    check_without_a_compiler("cpp_abi");
}

#[test]
#[ignore = "needs DPC++ and gdb"]
fn a_kernel_has_a_convention_of_its_own() {
    check_without_a_compiler("sycl_calls");
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_crash_dump_allocates_and_names_its_exceptions() {
    for (compiler, flags) in [("gcc", &[][..]), ("gcc", &["-static"]), ("clang-libc++", &[])] {
        let folder = tempfile::tempdir().unwrap();
        let (executable, core) =
            (tools::build(compiler, &source("failures.cpp"), flags, folder.path()), folder.path().join("core"));
        let mut gdb = tools::with_opencl(tools::toolchain("gdb18/bin/gdb"));
        let dump = format!("gcore {}", core.display());
        assert!(
            tools::run(gdb.args(["-nx", "-batch", "-ex", "run", "-ex", &dump]).arg(&executable))
                .contains("double free")
        );
        let mut session = Session::open_core(&core, Some(&executable), &calls_alone(folder.path())).unwrap();
        assert_eq!(value(&mut session, "repeated(3000).size()"), "3000");
        assert_eq!(value(&mut session, "repeated(20)"), format!("\"{}\"", "x".repeat(20)));
        assert_eq!(value(&mut session, "$short = repeated(2)"), "\"xx\"");
        assert_eq!(value(&mut session, "($2 + $short + repeated(1)).size()"), "23");
        for (call, code, text) in [
            ("lookUp(7)", "exception", "`lookUp(int)` threw `std::out_of_range`: no key 7"),
            ("fail()", "exception", "threw `Failure`: two bases"),
            ("number()", "exception", "threw `int`"),
            ("promise()", "exception", "no key 1"),
            ("positive(0)", "call-fault", "failed the assertion `n > 0` at "),
            ("near(1)", "unsupported", "unless `near(int, int)` has default arguments"),
        ] {
            let error = refusal(&mut session, call);
            assert!(error.code == code && error.message.contains(text), "{compiler} {flags:?}: {error:?}");
            assert!(!error.render(call, false).contains('\x1b'));
        }
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn optimised_code_is_called_only_where_that_is_sound() {
    for compiler in ["gcc", "clang"] {
        let (folder, source) = (tempfile::tempdir().unwrap(), source("optimised.cpp"));
        let executable = tools::build(compiler, &source, &["-O2"], folder.path());
        let core = tools::dump(&executable, &source, "run");
        let mut session = Session::open_core(&core, Some(&executable), &calls_alone(folder.path())).unwrap();
        assert_eq!(value(&mut session, "count(whole) * 10 + tag(whole)"), "415", "{compiler}");
        assert_eq!(value(&mut session, "twice(&n), n"), "10", "{compiler}");
        assert_eq!(value(&mut session, "part.count + n"), "46", "{compiler}");
        for (call, code) in [
            ("count(part)", "optimised-out"),
            ("tag(part)", "optimised-out"),
            ("scaled(1, 2, 5)", "inlined-everywhere"),
        ] {
            assert_eq!(refusal(&mut session, call).code, code, "{compiler}: {call}");
        }
    }
}

#[test]
#[ignore = "needs g++"]
fn where_ptrace_or_seccomp_is_denied_the_rest_still_works() {
    const PTRACE: &str = "101";
    const PRCTL: &str = "157";
    let folder = tempfile::tempdir().unwrap();
    let denied = tools::build("gcc", &source("denied.cpp"), &[], folder.path());
    for (number, cause) in [(PTRACE, "ptrace is denied"), (PRCTL, "seccomp is denied")] {
        let mut command = Command::new(&denied);
        command.env("XDG_CACHE_HOME", folder.path()).args([number, env!("CARGO_BIN_EXE_offsight"), "eval", "--json"]);
        let text = printed(
            &command.arg("--core").arg(common::recorded("tour/main")).args(["box.get()", "box.item"]).output().unwrap(),
        );
        assert!(text.contains("no-sandbox") && text.contains(cause) && text.contains(r#""value":"21""#), "{text}");
    }
}
