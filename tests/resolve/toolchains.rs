//! Programs that are built here.

use offsight::{Options, Role, Session};

use crate::common::tools::build;
use crate::{locator, places};

const INLINED: &str = "\
volatile int sink;
namespace util {
inline __attribute__((always_inline)) void note(int value) {
  sink = value;
}
}
__attribute__((noinline)) void first(int value) { util::note(value + 1); }
int main(int argc, char **) {
  first(argc);
  util::note(argc);
}
";

const SYCL: &str = "\
#include <sycl/sycl.hpp>
int twice(int x) {
  return 2 * x;
}
int main(int argc, char **) {
  sycl::queue queue;
  int *data = sycl::malloc_shared<int>(16, queue);
  queue.parallel_for<class Fill>(sycl::nd_range<1>(16, 16), [=](sycl::nd_item<1> item) {
    data[item.get_global_id(0)] = twice(data[argc]);
  });
  return twice(argc);
}
";

#[test]
#[ignore = "needs g++ and clang++-22"]
fn a_line_and_a_name_have_each_inlined_copy() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("inlined.cpp");
    std::fs::write(&source, INLINED).unwrap();
    for (compiler, flags) in [("gcc", &["-O2"][..]), ("gcc", &["-O0", "-gsplit-dwarf"]), ("clang", &["-O2"])] {
        let locator = locator(&build(compiler, &source, flags, folder.path()));
        for request in ["inlined.cpp:4", "util::note"] {
            let found = locator.locate(request).unwrap().locations;
            let mut callers: Vec<_> = found.iter().map(|it| (&*it.name, it.inlined_into.as_deref())).collect();
            callers.sort();
            let expected = [("util::note", Some("_Z5firsti")), ("util::note", Some("main"))];
            assert_eq!(callers, expected, "{compiler} {flags:?} {request}");
        }
    }
}

#[test]
#[ignore = "needs DPC++"]
fn an_optimised_sycl_kernel_goes_by_its_name_and_its_lines() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("fill.cpp");
    std::fs::write(&source, SYCL).unwrap();
    let program = build("dpcpp", &source, &["-O2", "--offload-compress"], folder.path());
    let locate = |request| locator(&program).locate(request).unwrap().locations;
    for request in ["Fill", "fill.cpp:9"] {
        let mut found = locate(request);
        found.retain(|location| location.role != Role::HostCopy);
        assert_eq!(places(&found), ["kernel spirv64 main::Fill"], "{request}");
    }
    assert!(locate("fill.cpp:3").iter().all(|it| it.role == Role::Function && it.name == "twice"));

    let mut session = Session::open_executable(&program, &Options::default()).unwrap();
    session.select_line("fill.cpp".as_ref(), 9).unwrap();
    assert!(session.warnings()[0].cause.contains("the host's copy stands in"));
    assert_eq!(crate::common::value(&mut session, "sizeof(int[2])"), "8");
    for measure in ["sizeof(sycl::id<1>)", "1 + alignof(sycl::id<1>[2])", "ptype sycl::id<1>"] {
        assert_eq!(crate::common::refusal(&mut session, measure).code, "unknown-layout");
    }
}
