//! OpenMP programs under LLVM's and GNU's runtimes.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use offsight::{Barrier, BarrierKind, Options, Session};

use crate::assert_names;
use crate::common::{fixture, tools};

/// That folder also has a `libgomp` that is LLVM's runtime.
const LLVM: &[&str] = &["-fopenmp", "-Wl,-rpath,/usr/lib/llvm-22/lib"];
const GNU: &[&str] = &["-fopenmp"];
const HANGS: [(&str, BarrierKind); 7] = [
    ("explicit", BarrierKind::Explicit),
    ("loop", BarrierKind::Loop),
    ("dynamic", BarrierKind::Loop),
    ("reduction", BarrierKind::Reduction),
    ("single", BarrierKind::Single),
    ("region", BarrierKind::Region),
    ("nested", BarrierKind::Explicit),
];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/whois/hang.cpp")
}

fn line_of(comment: &str) -> Option<u32> {
    let mut lines = include_str!("hang.cpp").lines().zip(1..);
    Some(lines.find(|(text, _)| text.ends_with(&format!("// {comment}"))).unwrap().1)
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Runs the program until it has settled in its hang, and then checks it.
fn at_hang(executable: &Path, hang: &str, check: impl FnOnce(&mut Session, &Barrier)) {
    let program = Running(Command::new(executable).arg(hang).env("OMP_WAIT_POLICY", "passive").spawn().unwrap());
    let mut last = Vec::new();
    for _ in 0..100 {
        std::thread::sleep(Duration::from_millis(50));
        let Ok(mut session) = Session::attach(program.0.id(), Some(executable), &Options::default()) else { continue };
        last = session.barriers().unwrap();
        if let [barrier] = &last[..]
            && let [absent] = &barrier.missing[..]
            && (barrier.waiting.count, absent.calling.as_deref()) == (2, Some("usleep"))
            && [line_of("dawdles"), line_of("inside")].contains(&absent.place.as_ref().unwrap().line)
        {
            return check(&mut session, barrier);
        }
    }
    panic!("{hang}: {last:#?}");
}

fn check_hangs(compiler: &str, runtime: &[&str], level: &str) {
    let folder = tempfile::tempdir().unwrap();
    let executable = tools::build(compiler, &source(), &[runtime, &[level]].concat(), folder.path());
    for (hang, kind) in HANGS {
        at_hang(&executable, hang, |session, barrier| {
            let mut waiting: Vec<_> = barrier.waiting.threads.iter().map(|member| member.number).collect();
            waiting.sort();
            assert_eq!((barrier.team_size, waiting), (Some(3), vec![Some(0), Some(2)]), "{hang}");
            assert_eq!(barrier.missing[0].party.threads[0].number, Some(1), "{hang}");
            let line = barrier.place.as_ref().unwrap().line;
            if level == "-O0" || line.is_some() {
                assert_eq!((barrier.kind, line), (kind, line_of(hang)), "{hang}");
            } else {
                assert!([kind, BarrierKind::Unknown].contains(&barrier.kind) && barrier.notes[0].contains("merged"));
            }
            let warning = session.barrier_ahead().unwrap();
            assert!(warning.is_waiting && warning.missing == barrier.missing, "{hang}: {warning}");
            session.select_thread(barrier.missing[0].party.threads[0].thread).unwrap();
            assert_eq!(session.barrier_ahead(), None, "{hang}");
        });
    }
}

#[test]
#[ignore = "needs g++"]
fn gnus_runtime_shows_each_kind_of_barrier() {
    check_hangs("gcc", GNU, "-O0");
}

#[test]
#[ignore = "needs g++, clang++-22 and libomp"]
fn llvms_runtime_shows_each_kind_of_barrier() {
    check_hangs("clang", LLVM, "-O0");
    check_hangs("gcc", LLVM, "-O0");
}

#[test]
#[ignore = "needs g++, clang++-22 and libomp"]
fn a_merged_barrier_has_no_line_rather_than_a_wrong_one() {
    check_hangs("gcc", GNU, "-O2");
    check_hangs("clang", LLVM, "-O2");
}

fn dump(executable: &Path, commands: &[&str]) -> PathBuf {
    let (core, mut gdb) = (executable.with_extension("core"), Command::new("gdb"));
    gdb.env("DEBUGINFOD_URLS", "").args(["-nx", "-batch"]).args(commands.iter().flat_map(|command| ["-ex", command]));
    tools::run(gdb.arg("-ex").arg(format!("gcore {}", core.display())).arg(executable));
    core
}

#[test]
#[ignore = "needs g++, clang++-22, libomp and gdb"]
fn a_line_that_enters_a_barrier_is_warned_of() {
    for (compiler, runtime) in [("gcc", GNU), ("clang", LLVM)] {
        let folder = tempfile::tempdir().unwrap();
        let executable = tools::build(compiler, &source(), runtime, folder.path());
        let core = dump(&executable, &[&format!("break {}", line_of("explicit").unwrap()), "run explicit"]);
        let warning = Session::open_core(&core, None, &Options::default()).unwrap().barrier_ahead().unwrap();
        assert_eq!((warning.kind, warning.is_waiting), (BarrierKind::Explicit, false));
        assert!(warning.to_string().contains("`set scheduler-locking off`"));
    }
}

#[test]
#[ignore = "needs clang++-22, libomptarget and gdb"]
fn mappings_name_both_sides_without_the_devices_temporary_file() {
    let folder = tempfile::tempdir().unwrap();
    let flags = [LLVM, &["-fopenmp-targets=x86_64-pc-linux-gnu"]].concat();
    let core = dump(&tools::build("clang", &fixture("offload/maps.cpp"), &flags, folder.path()), &["run crash"]);
    let open = || Session::open_core(&core, None, &Options::default()).unwrap();
    let is_copy = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("tmpfile_");
    std::fs::remove_file(open().modules().into_iter().map(|module| module.path).find(is_copy).unwrap()).unwrap();

    let mut session = open();
    assert_eq!((session.warnings(), session.frame().line), (Vec::new(), Some(28)));
    let cases = [("&mesh.weights[1]", "mesh.weights[0:mesh.count]"), ("&mesh.box[2]", "mesh"), ("&total", "total")];
    assert_names(&mut session, &cases);
    assert_eq!((session.whois("&gBias").unwrap().line, session.mappings().unwrap().len()), (Some(7), 5));
    let on_device = session.whois("&data[6]").unwrap();
    assert_eq!((&*on_device.name, on_device.line, on_device.offset), ("data[4:12]", Some(18), 8));
    session.select_function("second").unwrap();
    let (on_host, mapping) = (session.whois("&data[6]").unwrap().address, on_device.mapping.unwrap());
    assert_eq!(mapping.counterpart(on_device.address), Some(on_host));
    drop(session);

    // A record whose start is not its node's key stands for a layout that has changed.
    let (record, bytes) = ([mapping.host.start, mapping.host.end].map(u64::to_le_bytes), std::fs::read(&core).unwrap());
    let file = std::fs::File::options().write(true).open(&core).unwrap();
    // gdb aligns a core's memory to four bytes.
    let starts = (0..bytes.len())
        .step_by(4)
        .filter(|at| bytes[*at] == record[0][0] && bytes[*at..].starts_with(record.as_flattened()));
    starts.for_each(|at| file.write_all_at(&[0; 8], at as u64).unwrap());
    let mut session = open();
    assert!(session.mappings().unwrap_err().cause.contains("unknown layout"));
    assert!(session.whois("&i").unwrap().notes[0].contains("mappings were not searched"));
}
