//! SYCL kernels, which are compiled while the program runs and have a copy on the host.

use std::path::Path;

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

#[test]
#[ignore = "needs DPC++ and a processor with FMA"]
fn a_sum_is_the_kernels_own_or_is_refused_where_fusing_shows() {
    let icpx = tools::toolchain("dpcpp/bin/icpx");
    let run = |program: &Path, processor: &str, expressions: &[&str]| -> Ran {
        let mut options = vec!["--cxx", icpx.to_str().unwrap(), "--at", "fusing.cpp:13"];
        options.extend(expressions.iter().flat_map(|expression| ["--print", expression]));
        let mut command = traced(&options, program, &[]);
        command.env("OCL_ICD_VENDORS", tools::toolchain("dpcpp/etc/OpenCL/vendors"));
        finish(command.env("CL_CONFIG_CPU_TARGET_ARCH", processor))
    };
    let count =
        |ran: &Ran, expression: &str, start: &str| ran.said.matches(&format!(" {expression} = {start}")).count();
    let exact = ["p[0] * p[1] - p[2] * p[3] == *own", "twice(p[0] / 2) * p[1] - p[2] * p[3] == *own"];
    let rough = ["p[0] * p[1] - p[2] * p[3] > 0", "std::fma(p[0], p[1], p[2]) > 0"];
    let (usual, close) = (build("dpcpp", "fusing.cpp", &[]), "p[0] * p[1] + p[2]");

    let ran = run(&usual, "core-avx2", &[&exact[..], &rough, &[close]].concat());
    for sum in exact {
        let refused = count(&ran, sum, "<the compiler may or may not fuse");
        assert!(refused > 0 && refused + count(&ran, sum, "true") == 16, "{}", ran.said);
    }
    assert_eq!([count(&ran, rough[0], "true"), count(&ran, rough[1], "true"), count(&ran, close, "0.")], [16; 3]);
    let precise = build("dpcpp", "fusing.cpp", &["-fp-model=precise"]);
    for (program, processor) in [(usual, "corei7-avx"), (precise, "core-avx2")] {
        assert_eq!(count(&run(&program, processor, &exact[..1]), exact[0], "true"), 16, "{processor}");
    }
}
