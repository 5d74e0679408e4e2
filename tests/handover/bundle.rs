//! A source bundle as `--source-dir`.

use symbolic_debuginfo::sourcebundle::{SourceBundleWriter, SourceFileInfo};

use crate::answers;
use crate::project::Project;

const MAIN: &str =
    "#include \"shape.h\"\nint limit = 90;\nTEST\nint main() { Grid grid{4}; *(volatile int *)0 = 1; }\n";
const SHAPE: &str = "struct Grid { int n; int cells() const { return n * n; } };";

/// Builds and crashes a program, and leaves of its sources only a bundle of those in the line table, as `sentry-cli` does.
fn bundled(compiler: &str, test: &str, build_id: &str) -> Project {
    let project = Project::new(&[("m.cpp", &MAIN.replace("TEST", test)), ("shape.h", SHAPE)]);
    project.shell(&format!(
        "echo '#define limit 7' | tee local.h >error.h; {compiler} -g m.cpp -Wl,--build-id=0x{} -o m",
        "ab".repeat(20)
    ));
    let mut writer = SourceBundleWriter::create(project.path("m.src.zip")).unwrap();
    writer.set_attribute("code_id", build_id.repeat(20));
    for name in ["m.cpp", "shape.h"] {
        let mut info = SourceFileInfo::new();
        info.set_path(project.path(name).display().to_string());
        writer.add_file(name, std::fs::File::open(project.path(name)).unwrap(), info).unwrap();
    }
    writer.finish().unwrap();
    project.shell("rm m.cpp *.h; touch -d yesterday m").crash("./m");
    project
}

fn ask(project: &Project, more: &str, expression: &str) -> String {
    answers(&project.path(""), true, &format!("--core core --source-dir m.src.zip{more}"), &[expression]).concat()
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_bundle_serves_as_a_source_folder() {
    assert_eq!(ask(&bundled("clang++-22", "", "ab"), "", "grid.cells()"), "16 source");
    // g++ records no checksum, and the files may have been edited before they were bundled.
    let project = bundled("g++", "", "ab");
    assert_eq!(ask(&project, "", "limit"), "90 binary");
    assert_eq!(ask(&project, " --trust-files", "grid.cells()"), "16 source");
}

#[test]
#[ignore = "needs clang and gdb"]
fn a_header_that_the_bundle_lacks_is_not_passed_over() {
    for test in
        ["#include \"local.h\"", "#if __has_include(\"local.h\")\n#include \"local.h\"\n#endif", "#include \"error.h\""]
    {
        assert_eq!(ask(&bundled("clang++-22", test, "ab"), "", "limit"), "90 binary", "{test}");
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn another_builds_bundle_is_ignored() {
    let said = bundled("g++", "", "cd").offsight("eval --core core --source-dir m.src.zip --trust-files grid.cells()");
    assert!(said.contains("`m.src.zip` is for another build") && !said.contains("= 16"), "{said}");
}

#[test]
fn any_other_file_is_refused() {
    let said = Project::new(&[("notes", "text")]).offsight("threads --core core --source-dir notes");
    assert!(said.contains("it is neither a folder nor a source bundle"), "{said}");
}
