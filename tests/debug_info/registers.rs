//! Variables in vector and floating registers.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::assert_says;
use crate::common::{refusal, tools, value};
use crate::project::Project;

/// With an argument, it spins in place of the fault. With `HANDLE`, a handler clears the registers and aborts.
const WIDE: &str = r#"
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
typedef float Floats __attribute__((vector_size(WIDTH)));
[[gnu::noinline]] float work(float a, volatile int *p, bool waits) {
    Floats v = {1, 2, 3, 4, 5, 6, 7, 8};
    v[WIDTH / 4 - 1] = 9;
    v *= a;
    double d = a * 3;
    asm volatile("" : "+x"(v), "+x"(d));
    asm volatile("test %%edi, %%edi; jz 2f; mov $1, %%eax; syscall; 1: jmp 1b; 2: movl $1, (%%rbx)"
                 : : "D"(int(waits)), "S"("\n"), "d"(1), "b"(p), "x"(v), "x"(d) : "rax", "rcx", "r11");
    asm volatile("" : "+x"(v), "+x"(d));
    return v[6] + d;
}
int main(int n, char **) {
#ifdef HANDLE
    signal(SIGSEGV, [](int) { asm volatile("vzeroall"); abort(); });
#endif
    int *volatile null = nullptr;
    volatile float a = 1.5;
    return work(a, null, n > 1);
}"#;

/// The widths that this processor has, each with its flag.
fn widths() -> Vec<String> {
    assert!(is_x86_feature_detected!("avx"), "these tests need AVX");
    let wider = is_x86_feature_detected!("avx512f").then_some("-mavx512f -DWIDTH=64");
    ["-mavx -DWIDTH=32"].into_iter().chain(wider).map(String::from).collect()
}

const CHECK: &str = "v[0]+v[6]*100+v[sizeof(v)/4-1]*10000";
const EXPECTED: &str = "136051.5";

#[test]
#[ignore = "needs g++, clang, gdb and AVX"]
fn a_wide_vector_is_whole_in_a_core_a_snapshot_and_a_process() {
    let project = Project::new(&[("m.cpp", WIDE)]);
    for (compiler, flags) in ["g++", "clang++-22"].into_iter().flat_map(|it| widths().into_iter().map(move |w| (it, w)))
    {
        project.shell(&format!("{compiler} -g -O2 {flags} m.cpp -o m")).crash("./m");
        let gdb = tools::toolchain("gdb18/bin/gdb");
        project.shell(&format!("'{}' -nx -batch -ex run -ex 'gcore by-gdb' m", gdb.display()));
        project.offsight("snapshot --core core -o small");
        for core in ["core", "by-gdb", "small"] {
            assert_eq!(value(&mut project.open(core), CHECK), EXPECTED, "{core} with {compiler} {flags}");
        }

        let mut child = Command::new(project.path("m")).arg("wait").stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let printed = project.offsight(&format!("eval --pid {} {CHECK}", child.id()));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_says(&printed, EXPECTED);
    }
}

#[test]
#[ignore = "needs g++, gdb and AVX"]
fn a_core_without_the_upper_halves_gives_the_lower() {
    let project = Project::new(&[("m.cpp", WIDE)]);
    project.shell("g++ -g -O2 -mavx -DWIDTH=32 m.cpp -o m").crash("./m");
    crate::files::drop_note(&project.path("core"), b"\x02\x02\0\0LINUX");
    let mut session = project.open("core");
    assert_eq!(value(&mut session, "v[3]"), "6");
    assert_says(&refusal(&mut session, "$ymm0").message, "the upper part of register xmm0 was not recorded");
    assert_says(&refusal(&mut session, "v[4]").message, "upper part of its register was not recorded");
}

#[test]
#[ignore = "needs g++, clang, gdb and AVX"]
fn a_frame_that_a_signal_interrupted_has_its_floating_registers() {
    let project = Project::new(&[("m.cpp", WIDE)]);
    for (compiler, flags) in ["g++", "clang++-22"].into_iter().flat_map(|it| widths().into_iter().map(move |w| (it, w)))
    {
        let gdb = tools::toolchain("gdb18/bin/gdb");
        project.shell(&format!("{compiler} -g -O2 -DHANDLE {flags} m.cpp -o m"));
        project.shell(&format!("'{}' -nx -batch -ex run -ex continue -ex 'gcore core' m", gdb.display()));
        project.offsight("snapshot --core core -o small");
        for core in ["core", "small"] {
            let mut session = project.open(core);
            session.select_function("work").unwrap();
            assert_eq!([value(&mut session, CHECK), value(&mut session, "d")], [EXPECTED, "4.5"], "{core}, {compiler}");
        }
    }
}

const SECRET: &str = r#"
#include <stdlib.h>
int main() { asm volatile("vmovdqu -9(%0), %%ymm3; ud2" : : "r"(getenv("T"))); }"#;

#[test]
#[ignore = "needs g++, gdb and AVX"]
fn a_snapshot_has_no_piece_of_the_environment_across_two_lanes() {
    let project = Project::new(&[("m.cpp", SECRET)]);
    project.shell("g++ -g m.cpp -o m").crash("env A=1 T=qzjxkvwQZJXKVW ./m");
    let mut session = project.open("core");
    assert_eq!(value(&mut session, "(char)$ymm3[1]"), value(&mut session, "'Q'"));
    assert_eq!(value(&mut session, "$ymm3[0] == $xmm3 && sizeof($ymm3) == 32"), "true");
    project.offsight("snapshot --core core -o small");
    let kept = String::from_utf8_lossy(&std::fs::read(project.path("small")).unwrap()).into_owned();
    assert!(!kept.contains("qzjxk") && !kept.contains("QZJXK"));
}
