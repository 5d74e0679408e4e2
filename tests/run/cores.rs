//! The core that `-o` writes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use offsight::{Options, Session};

use crate::common::{refusal, tools, value};
use crate::{PLACES, alone, finish, run, traced};

fn open(core: &Path) -> Session {
    let mut options = Options::default();
    options.no_compile = true;
    Session::open_core(core, None, &options).unwrap()
}

fn in_gdb(core: &Path, commands: &[&str]) -> String {
    let mut gdb = tools::with_opencl(tools::toolchain("gdb18/bin/gdb"));
    tools::run(
        gdb.args(["-nx", "-q", "-batch"]).args(commands.iter().flat_map(|it| ["-ex", it])).arg(alone()).arg(core),
    )
}

#[test]
#[ignore = "needs g++ and gdb 18"]
fn it_is_private_and_sparse_and_has_what_the_kernels_would() {
    for place in PLACES {
        let folder = tempfile::tempdir().unwrap();
        let core = folder.path().join("core");
        let ran = run(&["--at", place, "-o", core.to_str().unwrap()], alone(), &["memory"]);
        assert_eq!((&*ran.printed, fs::read_dir(&folder).unwrap().count()), ("went on\n", 1), "{}", ran.said);
        let file = core.metadata().unwrap();
        assert!(file.mode() & 0o777 == 0o600 && file.len() > 1 << 31 && file.blocks() * 512 < 8 << 20, "{file:?}");

        let mut session = open(&core);
        let expressions = ["n", "large[100000000]", "large[100000001]", "*shared", "own_number"];
        assert_eq!(expressions.map(|it| value(&mut session, it)), ["5", "21", "0", "22", "23"]);
        assert_eq!(refusal(&mut session, "*secret").code, "unreadable-memory");
        session.select_thread(2).unwrap();
        assert_eq!(value(&mut session, "own_number"), "24");

        let shown = in_gdb(
            &core,
            &["bt", "print large[100000000] + n", "print $mxcsr", "info threads", "disassemble 'often<7>'"],
        );
        assert!(["in main", "$1 = 26", "$2 = [", "pause", "lock add"].iter().all(|it| shown.contains(it)), "{shown}");
        assert!(!shown.contains("int3"), "{shown}");
    }
}

#[test]
#[ignore = "needs g++, gdb 18 and readelf"]
fn a_crash_has_its_signal_and_its_thread_first() {
    let folder = tempfile::tempdir().unwrap();
    let core = folder.path().join("core");
    run(&["-o", core.to_str().unwrap()], alone(), &["crash_in_thread"]);
    assert_eq!(value(&mut open(&core), "last.weight"), "41");
    let shown = in_gdb(&core, &["print $_siginfo._sifields._sigfault.si_addr", "print last.weight"]);
    assert!(["SIGSEGV", "$1 = (void *) 0x8", "$2 = 41"].iter().all(|it| shown.contains(it)), "{shown}");
    let notes = tools::run(Command::new("readelf").arg("-n").arg(&core));
    assert_eq!(
        ["NT_PRSTATUS", "NT_X86_XSTATE", "NT_AUXV", "NT_FILE"].map(|it| notes.matches(it).count()),
        [2, 2, 1, 1]
    );
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
#[ignore = "needs g++"]
fn each_rank_has_its_own() {
    let folder = tempfile::tempdir().unwrap();
    for (variable, rank) in [("PMI_RANK", "0"), ("OMPI_COMM_WORLD_RANK", "1"), ("SLURM_PROCID", "2")] {
        let mut command =
            traced(&["--at", "once", "--if", &format!("n == {rank}"), "-o", "core"], alone(), &["counts"]);
        finish(command.current_dir(&folder).env(variable, rank))
            .says(&[&format!("rank {rank}: wrote the core `core.{rank}`")]);
        assert_eq!(value(&mut open(&folder.path().join(format!("core.{rank}"))), "n"), rank);
    }
    assert_eq!(names(folder.path()), ["core.0", "core.1", "core.2"]);
}

#[test]
#[ignore = "needs g++"]
fn only_a_file_from_before_the_run_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (core, program) = (folder.path().join("core"), alone().to_str().unwrap());
    let options = ["--at", "once", "-o", core.to_str().unwrap()];
    // As if a rank of an unknown launcher had been quicker.
    let ran = run(&options, "sh".as_ref(), &["-c", "echo other >\"$1\"; exec \"$0\" counts", program, options[3]]);
    ran.says(&["core.pid"]);
    assert_eq!((&*fs::read_to_string(&core).unwrap(), names(folder.path()).len()), ("other\n", 2));
    run(&options, alone(), &["counts"]).says(&["in place of an earlier one"]);
    assert_eq!(value(&mut open(&core), "n"), "0");
}

#[test]
#[ignore = "needs g++"]
fn a_later_crash_keeps_the_core_of_a_match() {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -c unlimited; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_offsight"), "run", "--no-compile"]);
    shell.args(["--at", "crash_in_thread", "-o", "core"]).arg(alone()).arg("crash_in_thread");
    finish(shell.current_dir(&folder)).says(&["`core`", "`core.pid"]);
    assert_eq!(open(&folder.path().join("core")).frame().function.as_deref(), Some("crash_in_thread"));
}

#[test]
fn a_core_that_cannot_be_written_is_refused_at_the_start() {
    let own = std::env::current_exe().unwrap();
    for (name, why) in
        [("no/such/folder", "no such folder"), (".", "not a regular file"), (own.to_str().unwrap(), "a program")]
    {
        let ran = run(&["-o", name], "echo".as_ref(), &["ran"]);
        assert_eq!((ran.status.code(), &*ran.printed), (Some(2), ""));
        ran.says(&[why]);
    }
}
