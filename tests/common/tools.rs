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

/// A compiler and its flags. Besides the usual `gcc`, `clang`, `clang-libc++` and `dpcpp`, there are other versions and
/// modes of the standard libraries.
pub fn compiler(name: &str) -> Vec<String> {
    let path = |name: &str| toolchain(name).display().to_string();
    let old_libcxx = |version: u32| {
        let root = path(&format!("libc++{version}/usr/lib/llvm-{version}"));
        let headers = format!("-nostdinc++ -isystem{root}/include/c++/v1");
        format!(
            "clang++-{version} -std=c++20 -stdlib=libc++ {headers} -L{root}/lib -Wl,--disable-new-dtags,-rpath,{root}/lib"
        )
    };
    let line = match name {
        "gcc" => "g++ -std=c++20".into(),
        "gcc-checked" => "g++ -std=c++20 -D_GLIBCXX_DEBUG".into(),
        "gcc-old-abi" => "g++ -std=c++20 -D_GLIBCXX_USE_CXX11_ABI=0".into(),
        "gcc8" => path("gcc8/bin/x86_64-conda-linux-gnu-g++") + " -std=c++17",
        "gcc16" => path("gcc16/bin/x86_64-conda-linux-gnu-g++") + " -std=c++20",
        "clang" => "clang++-22 -std=c++20".into(),
        "clang-libc++" => "clang++-22 -std=c++20 -stdlib=libc++".into(),
        "clang14-libc++" => old_libcxx(14),
        "clang19-libc++" => old_libcxx(19),
        "dpcpp" => format!("{} -fsycl -Wl,-rpath,{}", path("dpcpp/bin/icpx"), path("dpcpp/lib")),
        other => panic!("no compiler is called `{other}`"),
    };
    line.split(' ').map(String::from).collect()
}

/// Builds `source` at `-g -O0` into `folder`, with a [`compiler`] of this name.
pub fn build(name: &str, source: &Path, flags: &[&str], folder: &Path) -> PathBuf {
    let words = compiler(name);
    let (program, own) = words.split_first().unwrap();
    let executable = folder.join(source.file_stem().unwrap());
    let mut command = Command::new(program);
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
