//! Memory that a core leaves out.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::assert_says;
use crate::project::Project;

const MAPPER: &str = r#"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
char *map(int protection, int flags) { return (char *)mmap(0, 8192, protection, flags, open("input/data", O_RDWR), 4096); }
int main(int waits, char **) {
    char *fixed = map(PROT_READ, MAP_PRIVATE), *written = map(PROT_READ | PROT_WRITE, MAP_PRIVATE);
    char *shared = map(PROT_READ | PROT_WRITE, MAP_SHARED);
    written[1] = 'W';
#ifdef HIDE
    char *hidden = (char *)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    hidden[1] = 'H';
    mprotect(written, 8192, PROT_READ), madvise(written, 8192, MADV_DONTDUMP), madvise(hidden, 4096, MADV_DONTDUMP);
#endif
    if (waits > 1) for (write(1, "\n", 1);;) {}
    __builtin_trap();
}"#;

fn mapper(flags: &str) -> Project {
    let project = Project::new(&[("m.cpp", MAPPER)]);
    project.shell(&format!("mkdir input; printf '%4096sabc' '' >input/data; g++ -g {flags} m.cpp -o m")).crash("./m");
    project
}

fn start(project: &Project) -> Child {
    let mut command = Command::new(project.path("m"));
    let mut child = command.current_dir(project.path("")).arg("wait").stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

const UNPROVEN: &str = "input/data`, which may have changed since";

#[test]
#[ignore = "needs g++ and gdb"]
fn a_data_file_stands_in_while_nothing_says_that_it_changed() {
    let project = mapper("");
    let eval = |arguments: &str| project.offsight(&format!("eval --core {arguments}"));
    // gdb's core does not say that the mapping was read-only.
    let is_kernels = project.path("core").metadata().unwrap().permissions().mode() & 0o077 == 0;
    assert_says(&eval("core fixed[1]"), if is_kernels { "'b'" } else { UNPROVEN });
    assert_says(&eval("core written[1]"), "'W'");
    assert_says(&eval("core shared[1]"), UNPROVEN);
    assert_says(&eval("core --trust-files shared[1]"), "'b'");
    assert_says(&eval("core --trust-files fixed[4096]"), "which ends before it");

    let mut writer = start(&project);
    let beside_writer = eval("core fixed[1]");
    writer.kill().and_then(|()| writer.wait()).unwrap();
    assert_says(&beside_writer, UNPROVEN);

    project.shell("mkdir copies; cp core copies/; mkdir -p root$PWD; cp -r input root$PWD; rm -r input");
    assert_says(&eval("core fixed[1]"), "which cannot be opened");
    assert_says(&eval("core --sysroot root fixed[1]"), UNPROVEN);
    assert_says(&eval("core --sysroot root --trust-files fixed[1]"), "'b'");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_data_file_that_may_be_another_gives_no_value() {
    let project = mapper("");
    for (change, core) in [
        ("cp other/data input/data; touch -d yesterday input/data", "core"),
        ("mv other/data input/data", "core"),
        ("mv input old; mv other input", "core"),
        ("rm -r input; ln -s other input", "core"),
        ("cp other/data input/data; mkdir later; cp core later", "later/core"),
    ] {
        let create = "rm -rf input other old; mkdir input other; printf '%4096sabc' '' >input/data; printf '%4096sxyz' '' >other/data";
        project.shell(create).crash("./m").shell(change);
        assert_says(&project.offsight(&format!("eval --core {core} fixed[1]")), UNPROVEN);
    }
    // The other remedy.
    project.crash("sh -c 'echo 0x3f >/proc/self/coredump_filter; exec ./m'").shell("rm input/data");
    assert_says(&project.offsight("eval --core core fixed[1]+shared[2]"), "= 243");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_snapshot_keeps_a_data_file_unless_that_is_private() {
    let project = mapper("");
    project.offsight("snapshot --core core --trust-files -o small");
    assert_says(&project.offsight("eval --core small fixed[1]"), "'b'");
    project.shell("chmod 600 input/data").crash("./m").offsight("snapshot --core core -o small");
    assert_says(&project.offsight("eval --core small fixed[1]"), "not in this snapshot");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn zeros_that_gcore_wrote_for_a_mapping_past_its_files_end_are_not_the_programs() {
    let project = mapper("");
    let dump = "gdb -batch -ex run -ex 'gcore dumped' m >/dev/null 2>&1";
    let eval = |arguments: &str| project.shell(dump).offsight(&format!("eval --core dumped {arguments}"));
    // Newer versions of gdb keep the pages before the end.
    let kept = eval("written[1]");
    assert!(kept.contains("'W'") || kept.contains("`gcore` wrote zeros"), "{kept}");
    assert_says(&eval("written[4096]"), "`gcore` wrote zeros");

    project.shell("truncate -s 12288 input/data");
    assert_says(&eval("written[1]+written[4096]"), "= 87");
    project.shell("rm input/data");
    assert_says(&project.offsight("eval --core dumped written[1]+written[9]"), "= 87");
    assert_says(&project.offsight("eval --core dumped written[4096]"), "`gcore` wrote zeros");
    assert_says(&project.offsight("eval --core dumped --trust-files +written[4096]"), "= 0");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn memory_that_the_program_excluded_has_remedies_that_work() {
    let project = mapper("-DHIDE");
    // gdb writes zeros for a whole mapping if it cannot read its end.
    project.shell("truncate -s 12288 input/data");
    for expression in ["hidden[1]", "written[1]"] {
        let refusal = project.offsight(&format!("eval --core core --trust-files {expression}"));
        assert!(refusal.contains("`gcore -a PID`") && !refusal.contains("sysroot"), "{refusal}");
    }
    let mut child = start(&project);
    let live = project.offsight(&format!("eval --pid {} hidden[1]+written[1]", child.id()));
    let dumped = Command::new("gcore").current_dir(project.path("")).args(["-a", &child.id().to_string()]).output();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(dumped.unwrap().status.success());
    assert_says(&live, "= 159");
    assert_says(&project.offsight(&format!("eval --core core.{} hidden[1]+written[1]", child.id())), "= 159");
}
