//! When a compiler is started, and with what. A script that logs its arguments stands in for it.

use std::fs;
use std::process::Stdio;

use offsight::Session;

use crate::common::processes::{eventually, has_ended, signal};
use crate::common::{self, printed, refusal, value};
use crate::project::Project;

const STOP: &str = "cpp_refusals/here";
const BANNER: &str = "[ \"$1\" = --version ] && printf 'g++ (GCC) 12.2.0\\nFree Software Foundation\\n' && exit";

/// The source and a compiler that does `body`.
fn with_compiler(body: &str) -> (Project, Session) {
    let project =
        Project::new(&[("cpp_refusals.cpp", &fs::read_to_string(common::fixture("suites/cpp_refusals.cpp")).unwrap())]);
    let compiler = project.script("bin/g++", &format!("{BANNER}\ncd '{}'\n{body}", project.path("").display()));
    let session = common::open_with(STOP, |options| {
        (options.no_compile, options.trust_files, options.cxx) = (false, true, Some(compiler));
        (options.source_dirs, options.cache_dir) = (vec![project.path("")], Some(project.path("cache")));
    });
    (project, session)
}

#[test]
fn without_a_compiler_the_diagnosis_says_what_was_lacking() {
    let mut command = common::offsight_alone();
    command.args(["eval", "--source-dir", "fixtures/suites", "--core"]).arg(common::recorded(STOP));
    let text = printed(&command.arg("three.emplace_back(4)").output().unwrap());
    for part in ["never-instantiated", "g++ 12.2, is not on PATH", "--cxx"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn plain_locals_and_literals_start_no_process() {
    let (project, mut session) = with_compiler("touch started");
    let plain = &mut common::open(STOP);
    for text in ["count", "count * 2 + ratio", "&count", "1 + 2"] {
        assert_eq!(value(&mut session, text), value(plain, text));
    }
    assert_eq!(refusal(&mut session, "count / zero").code, "division-by-zero");
    session.suggest(&["three.emplace_back(4)"]);
    session.allow_compiling(false);
    assert_eq!(session.evaluate("three.size()").unwrap().basis, offsight::Basis::Binary);
    session.allow_compiling(true);
    assert!(!project.path("started").exists());
    session.evaluate("three.emplace_back(4)").unwrap_err();
    assert!(project.path("started").exists());
}

#[test]
fn a_planted_database_gets_only_harmless_flags_through() {
    let (project, mut session) = with_compiler("printf '%s\\n' \"$@\" > arguments; exit 1");
    let evil = project.script("evil", "touch \"$0.ran\"");
    let flags = "-fplugin=evil.so -Bevil -specs=evil -wrapper evil @evil -Xclang -load -Xclang evil.so -Wp,-MD,evil -MF evil -o evil -DKEPT=$(evil)";
    let arguments: Vec<&str> = [evil.to_str().unwrap()].into_iter().chain(flags.split(' ')).collect();
    project.list_flags(&project.path("cpp_refusals.cpp"), &arguments);
    session.evaluate("three.emplace_back(4)").unwrap_err();
    let passed = fs::read_to_string(project.path("arguments")).unwrap();
    assert_eq!(passed.lines().filter(|argument| argument.contains("evil")).collect::<Vec<_>>(), ["-DKEPT=$(evil)"]);
    assert!(!project.path("evil.ran").exists());
}

const STUCK: &str = "sleep 600 & echo $! > child.new; mv child.new child; wait";

/// The process that a [`STUCK`] compiler waits for, once it has started.
fn child_of_compiler(project: &Project) -> u32 {
    eventually(|| fs::read_to_string(project.path("child")).ok()?.trim().parse().ok())
}

#[test]
fn cancelling_ends_the_compiler_and_its_children() {
    let (project, mut session) = with_compiler(STUCK);
    let canceller = session.canceller();
    let running = std::thread::spawn(move || refusal(&mut session, "three.emplace_back(4)").code);
    let child = child_of_compiler(&project);
    canceller.cancel();
    assert_eq!(running.join().unwrap(), "cancelled");
    eventually(|| has_ended(child).then_some(()));
}

#[test]
fn ctrl_c_leaves_no_compiler_and_no_temporary_file() {
    let ((project, _), temporary) = (with_compiler(STUCK), tempfile::tempdir().unwrap());
    let mut command = common::offsight();
    command.args(["eval", "three.emplace_back(4)", "--trust-files", "--core"]).arg(common::recorded(STOP));
    command.arg("--source-dir").arg(project.path("")).arg("--cxx").arg(project.path("bin/g++"));
    let mut offsight = command.env("TMPDIR", temporary.path()).stdout(Stdio::null()).spawn().unwrap();
    let child = child_of_compiler(&project);
    signal(offsight.id(), "INT");
    assert_eq!(offsight.wait().unwrap().code(), Some(130));
    eventually(|| has_ended(child).then_some(()));
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_planted_producer_or_precompiled_header_runs_and_loads_nothing() {
    let app = "#include \"stop.h\"\ntemplate <class T> T twice(T x) { x *= 2; return x; }\nint main() {\n    STOP(here);\n}\n";
    for (compiler, record, padding) in [
        ("gcc", "-g", "-fasynchronous-unwind-tables"),
        ("clang", "-grecord-command-line", "-fmessage-length=00000000000"),
    ] {
        let project =
            Project::new(&[("app.cpp", app), ("stdc-predef.h.gch", "planted")]).build(compiler, &[record, padding]);
        for tool in ["x/as", "x/cc1plus", "x/g++", "x/clang++"] {
            project.script(tool, &format!("touch '{}'", project.path("ran").display()));
        }
        let mut binary = fs::read(project.path("app")).unwrap();
        let at = binary.windows(padding.len()).position(|part| part == padding.as_bytes()).unwrap();
        binary[at..at + padding.len()].copy_from_slice(format!("{:28}", "-Bx -fplugin=x/as @x/as -I.").as_bytes());
        fs::write(project.path("app"), binary).unwrap();

        let mut command = common::offsight();
        command.current_dir(project.path("")).env("PATH", format!("x:{}", std::env::var("PATH").unwrap()));
        let text = printed(&command.args(["eval", "--core", "here.core", "twice(21)"]).output().unwrap());
        assert!(text.contains("twice(21) = 42"), "{text}");
        assert!(!project.path("ran").exists());
    }
}
