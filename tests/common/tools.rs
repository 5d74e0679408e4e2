//! Real compilers and debuggers, as `.ci/toolchains` installs them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{fixture, printed};

pub fn toolchain(name: &str) -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/offsight-toolchains");
    std::env::var_os("OFFSIGHT_TOOLCHAINS").map_or_else(default, PathBuf::from).join(name)
}

/// Runs a command that must succeed, and gives what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", printed(&output));
    printed(&output)
}

/// A command that can start SYCL programs on the CPU device.
pub fn with_opencl(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env("OCL_ICD_VENDORS", toolchain("dpcpp/etc/OpenCL/vendors")).env("DEBUGINFOD_URLS", "");
    command
}

/// Builds `source` at `-g -O0` into `folder`. `compiler` is `gcc`, `clang`, `clang-libc++` or `dpcpp`.
pub fn build(compiler: &str, source: &Path, flags: &[&str], folder: &Path) -> PathBuf {
    let (program, own) = match compiler {
        "gcc" => ("g++".into(), vec!["-std=c++20".to_string()]),
        "clang" => ("clang++-22".into(), vec!["-std=c++20".into()]),
        "clang-libc++" => ("clang++-22".into(), vec!["-std=c++20".into(), "-stdlib=libc++".into()]),
        "dpcpp" => (
            toolchain("dpcpp/bin/icpx"),
            vec!["-fsycl".into(), format!("-Wl,-rpath,{}", toolchain("dpcpp/lib").display())],
        ),
        other => panic!("no compiler is called `{other}`"),
    };
    let executable = folder.join(source.file_stem().unwrap());
    let mut command = Command::new::<PathBuf>(program);
    command.current_dir(folder).args(own).args(["-g", "-O0", "-w", "-I"]).arg(fixture("suites"));
    run(command.arg(source).args(flags).arg("-o").arg(&executable));
    executable
}

/// `FILE:LINE` of `STOP(stop)`.
pub fn location(source: &Path, stop: &str) -> String {
    let line = std::fs::read_to_string(source)
        .unwrap()
        .lines()
        .position(|line| line.contains(&format!("STOP({stop})")))
        .unwrap();
    format!("{}:{}", source.file_name().unwrap().display(), line + 1)
}

/// Runs the program to the stop under unmodified gdb, gives it the commands, and returns what it printed.
pub fn gdb_at(executable: &Path, source: &Path, stop: &str, commands: &[&str]) -> String {
    let mut gdb = with_opencl(toolchain("gdb18/bin/gdb"));
    gdb.args([
        "-nx",
        "-q",
        "-batch",
        "-iex",
        "set breakpoint pending on",
        "-ex",
        &format!("tbreak {}", location(source, stop)),
        "-ex",
        "run",
    ]);
    run(gdb.args(commands.iter().flat_map(|command| ["-ex", command])).arg(executable))
}

/// A core whose first thread stands at the stop.
pub fn dump(executable: &Path, source: &Path, stop: &str) -> PathBuf {
    let core = executable.with_file_name(format!("{stop}.core"));
    gdb_at(executable, source, stop, &[&format!("gcore {}", core.display())]);
    core
}

/// As [`gdb_at`], under unmodified lldb. A command that fails does not stop the others.
pub fn lldb_at(executable: &Path, source: &Path, stop: &str, commands: &[&str]) -> String {
    let script = executable.with_extension("lldb");
    // Otherwise a line on the host would also match the nearest line of each kernel.
    let breakpoint = format!("breakpoint set --move-to-nearest-code false -y {}", location(source, stop));
    std::fs::write(&script, format!("{breakpoint}\nrun\n{}\nkill\n", commands.join("\n"))).unwrap();
    let mut lldb = with_opencl("lldb-22");
    lldb.args(["-x", "-b", "-O", "settings set plugin.jit-loader.gdb.enable on"]);
    lldb.args(["-O", "settings set target.disable-aslr false"]).arg(executable);
    run(lldb.arg("-o").arg(format!("command source -e false -c false '{}'", script.display())))
}
