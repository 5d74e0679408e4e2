//! SYCL kernels, which are compiled while the program runs and have a copy on the host.

use offsight::{Options, Session};

use crate::common::{tools, value};
use crate::{Ran, build, finish, traced};

#[test]
#[ignore = "needs DPC++"]
fn a_line_or_a_name_stops_each_work_item_in_the_kernel() {
    let (program, folder) = (build("dpcpp", "kernels.cpp", &["-fp-model=precise"]), tempfile::tempdir().unwrap());
    let run = |options: &[&str], size: &str| -> Ran {
        let mut command = traced(options, &program, &[size]);
        finish(command.current_dir(&folder).env("OCL_ICD_VENDORS", tools::toolchain("dpcpp/etc/OpenCL/vendors")))
    };
    let printed = [
        ("Fill", "at[0] * 10 + at[1]", &["0", "1", "10", "11"][..]),
        ("Twice", "at[0]", &["0", "1"]),
        // After a barrier.
        ("kernels.cpp:19", "own", &["0", "10", "20", "30"]),
    ];
    for (place, expression, expected) in printed {
        let ran = run(&["--at", place, "--print", expression], "2");
        let mut values = ran.values(expression);
        values.sort();
        assert_eq!((&values[..], ran.status.code()), (expected, Some(0)), "{}", ran.said);
    }
    let ran = run(&["--at", "kernels.cpp:13", "--if", "sycl::isinf(r)", "-o", "core"], "32");
    let mut session = Session::open_core(&folder.path().join("core"), None, &Options::default()).expect(&ran.said);
    assert_eq!(value(&mut session, "at"), "{18, 24}");
    let ran = run(&["--at", "kernels.cpp:13", "--if", "r >"], "2");
    assert_eq!(ran.status.code(), Some(2), "{}", ran.said);
}
