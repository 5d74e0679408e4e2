//! A core that an AArch64 kernel wrote, read without its C library. `native.sh` has what needs such a machine.

#[path = "../common/mod.rs"]
mod common;

use std::path::Path;

use common::{fixture, printed, refusal, value};
use offsight::{Cause, Options, Session};

/// No library is under that root, even on an AArch64 machine.
fn open(core: &Path) -> Session {
    let mut options = Options::default();
    (options.no_compile, options.sysroot) = (true, Some(fixture("aarch64")));
    options.cache_dir = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("XDG_CACHE_HOME/offsight"));
    Session::open_core(core, Some(&fixture("aarch64/crash")), &options).unwrap()
}

/// Each is a function, an expression and its value.
const CASES: [(&str, &str, &str); 26] = [
    ("main", "+letter", "200"),
    ("main", "(char)-1 > 0 && '\\xff' > 0", "true"),
    ("main", "wide + 0", "4294967295"),
    ("main", "third == 1.0L / 3 && third != 1.0 / 3", "true"),
    ("main", "1 + 0x1p-100L > 1", "true"),
    ("main", "rotation", "{1.5, -2}"),
    // The first virtual function is at offset 0, and so its pointer starts as a null one does.
    ("main", "first != nullptr && !!first", "true"),
    ("main", "first == &Named::id && first != &Named::rank", "true"),
    ("main", "moved == static_cast<int (Tile::*)() const>(&Sized::area)", "true"),
    ("main", "converted == nullptr && !converted", "true"),
    ("main", "first", "<virtual function 0 of Tile>"),
    ("main", "shared_turns * 100 + own_turns", "809"),
    ("main", "grid::cells[1]", "11"),
    ("main", "tagged->value", "42"),
    ("main", "tagged == &node", "false"),
    ("main", "(unsigned long)tagged >> 56", "167"),
    // They are in d8 and x19, which the frames further in have kept.
    ("weigh", "weight", "7.5"),
    ("weigh", "count", "6"),
    ("visit", "limit", "100000"),
    ("visit", "scale", "0.1"),
    ("append", "appended", "13"),
    ("append", "lanes[0] + lanes[3]", "10004"),
    ("append", "node->value", "42"),
    // The integer that the lane was converted to.
    ("append", "$s0 / 0x1p-149f", "10000"),
    ("append", "$vg", "4"),
    ("on_fault", "signal", "11"),
];

fn check_cases(session: &mut Session) {
    for (function, expression, expected) in CASES {
        session.select_function(function).unwrap();
        assert_eq!(value(session, expression), expected, "{expression} in {function}");
    }
}

#[test]
fn values_follow_the_machines_abi() {
    check_cases(&mut open(&fixture("aarch64/crash.core.zst")));
}

#[test]
fn a_thread_local_is_found_by_its_address() {
    let mut command = common::offsight_alone();
    command.args(["whois", "--sysroot", "fixtures/aarch64", "--core", "fixtures/aarch64/crash.core.zst"]);
    let text = printed(&command.args(["--frame", "main", "&shared_turns"]).output().unwrap());
    assert!(text.contains("is `shared_turns`"), "{text}");
}

#[test]
fn a_snapshot_has_them_too() {
    let folder = tempfile::tempdir().unwrap();
    let snapshot = folder.path().join("small.core");
    let mut command = common::offsight_alone();
    command.args(["snapshot", "--sysroot", "fixtures/aarch64", "--core", "fixtures/aarch64/crash.core.zst", "-o"]);
    let output = command.arg(&snapshot).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    check_cases(&mut open(&snapshot));
}

#[test]
fn the_fault_is_found_past_a_missing_library_and_a_signals_frame() {
    let explanation = open(&fixture("aarch64/crash.core.zst")).explain().unwrap();
    assert_eq!((explanation.cause, explanation.address), (Cause::NullPointer, Some(0)));
    assert!(explanation.summary.contains("in append at") && explanation.summary.contains("a write"), "{explanation:?}");
}

#[test]
#[cfg(not(target_arch = "aarch64"))]
fn a_call_on_another_machine_is_refused() {
    let refused = refusal(&mut open(&fixture("aarch64/crash.core.zst")), "weigh(nullptr, 1)");
    assert_eq!(refused.code, "no-sandbox");
    assert!(refused.message.contains("the program's code is for aarch64"), "{}", refused.message);
}

#[test]
fn a_core_does_not_open_with_another_machines_executable() {
    let (core, executable) = (fixture("aarch64/crash.core.zst"), fixture("stops/tour/tour"));
    assert!(Session::open_core(&core, Some(&executable), &Options::default()).is_err());
}
