//! A kernel that is compiled while the program runs, and that has a copy on the host.

use crate::common::suite::Suite;
use crate::debuggers::{Debugger, Exchange};

const IN_KERNEL: &[Exchange<'_>] = &[
    ("print index + 5", &["$1 = {37}"]),
    ("print anAccessor[5][3][4]", &["$2 = 1234"]),
    ("oprint anAccessor.get_range()[1] * 1001", &["$3 = 6006"]),
    ("print anAccessor[workItemId - 1]", &["= 1184"]),
    ("print anAccessor[8]", &["index 8 is out of range"]),
    ("whatis anAccessor[5][3][4]", &["int"]),
    ("oprint ($1 * 2)[0]", &["= 74"]),
    ("oprint anAccessor[5]", &["{{1209, "]),
    ("oprint $[3][4]", &["= 1234"]),
];

#[test]
#[ignore = "needs DPC++, gdb 13 and gdb 18"]
fn gdb_stops_in_the_kernel_alone_and_prints_there_and_on_its_core() {
    let (suite, folder) = (Suite::read("sycl_first"), tempfile::tempdir().unwrap());
    let (executable, core) = (suite.build("dpcpp", &[], folder.path()), folder.path().join("kernel.core"));
    let dump = format!("gcore {}", core.display());
    let start: &[Exchange<'_>] = &[
        ("obreak {kernel} if anAccessor[workItemId] == 1234", &["host copy", "when its code is loaded"]),
        ("run", &["Breakpoint 1.2"]),
        ("info breakpoints", &["MData", "!$_offsight_stops"]),
        (&dump, &[]),
    ];
    Debugger::Gdb18.check(&suite.source, &executable, None, &[start, IN_KERNEL].concat());
    Debugger::Gdb13.check(&suite.source, &executable, Some(&core), IN_KERNEL);
}
