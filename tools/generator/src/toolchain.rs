//! Runs compilers, the programs that they build, and gdb.

use crate::{Error, Program, Stop};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, OnceLock};
use std::{env, fs};

/// The language that the generator's expressions are defined in. Clang makes an error of `a < b < c` by default.
const DIALECT: [&str; 6] = ["-std=c++20", "-O0", "-w", "-Wno-parentheses", "-fwrapv", "-ffp-contract=off"];

/// Stands for the objects in the linker's command. The compiler wants a file that exists.
const OBJECTS: &str = "app.o";

/// Where Debian's cross compiler has its libraries.
const ARM_ROOT: &str = "/usr/aarch64-linux-gnu";

/// A compiler that takes GCC's options.
#[derive(Clone, Debug)]
pub struct Compiler {
    name: String,
    program: PathBuf,
    flags: Vec<String>,
    environment: Vec<(&'static str, PathBuf)>,
    /// It builds for AArch64, and its programs run in qemu.
    is_emulated: bool,
    /// The linker's command, if the compiler shows it as clang does.
    linker: Arc<OnceLock<Option<Vec<String>>>>,
}

impl Compiler {
    /// `name` labels findings and folders.
    pub fn new(name: &str, program: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            program: program.into(),
            flags: Vec::new(),
            environment: Vec::new(),
            is_emulated: false,
            linker: Arc::default(),
        }
    }

    pub fn gcc() -> Self {
        Self::new("gcc", "g++")
    }

    pub fn clang() -> Self {
        Self::new("clang", "clang++-22")
    }

    pub fn clang_with_libcxx() -> Self {
        Self::new("clang-libc++", "clang++-22").flag("-stdlib=libc++")
    }

    /// Debian's cross compiler for AArch64. It needs `qemu-aarch64`, and cannot build random programs.
    pub fn arm_gcc() -> Self {
        Self { is_emulated: true, ..Self::new("arm-gcc", "aarch64-linux-gnu-g++") }
    }

    /// As [`Compiler::arm_gcc`].
    pub fn arm_clang() -> Self {
        Self { is_emulated: true, ..Self::new("arm-clang", "clang++-22").flag("--target=aarch64-linux-gnu") }
    }

    /// DPC++ and its OpenCL CPU device, from `$OFFSIGHT_TOOLCHAINS/dpcpp`.
    pub fn dpcpp() -> Self {
        let root = toolchains().join("dpcpp");
        let compiler = Self::new("dpcpp", root.join("bin/icpx")).flag("-fsycl").flag("-fp-model=precise");
        let compiler = compiler.flag(&format!("-Wl,-rpath,{}", root.join("lib").display()));
        Self { environment: vec![("OCL_ICD_VENDORS", root.join("etc/OpenCL/vendors"))], ..compiler }
    }

    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.into());
        self.linker = Arc::default();
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment.iter().cloned()).stdin(Stdio::null());
        command
    }

    fn build(&self, source: &str, executable: &Path, debug: &str) -> Result<PathBuf, Error> {
        let file = executable.with_extension("cpp");
        fs::write(&file, source)?;
        let mut command = self.command(&self.program);
        output(command.arg(debug).args(&self.flags).args(DIALECT).arg(&file).arg("-o").arg(executable))?;
        Ok(file)
    }

    /// Builds and runs `source`, and returns what it prints.
    pub(crate) fn run(&self, source: &str, folder: &Path) -> Result<String, Error> {
        let executable = folder.join("oracle");
        self.build(source, &executable, "-g0")?;
        if self.is_emulated {
            return output(self.command("qemu-aarch64".as_ref()).args(["-L", ARM_ROOT]).arg(&executable));
        }
        output(&mut self.command(&executable))
    }

    /// Builds the program with a breakpoint at its stop, for which qemu writes a core.
    fn emulated_stop(&self, program: &Program, folder: &Path) -> Result<Stop, Error> {
        let (executable, (before, after)) = (folder.join("program"), program.split_at_stop()?);
        let source = self.build(&format!("{before}asm volatile(\"brk #0\");{after}"), &executable, "-g")?;
        let script = format!("ulimit -c unlimited; qemu-aarch64 -L {ARM_ROOT} ./program; mv qemu_program_*.core core");
        output(self.command("sh".as_ref()).current_dir(folder).args(["-c", &script]))?;
        let (line, core) = (program.stop_line()?, folder.join("core"));
        Ok(Stop { source, line, executable, core, sysroot: Some(ARM_ROOT.into()) })
    }

    /// Builds the program as it is, and has gdb write a core at its stop.
    pub(crate) fn stop(&self, program: &Program, folder: &Path) -> Result<Stop, Error> {
        if self.is_emulated {
            return self.emulated_stop(program, folder);
        }
        let (executable, core, line) = (folder.join("program"), folder.join("core"), program.stop_line()?);
        let source = self.build(program.source(), &executable, "-g")?;
        let mut command = self.command(&gdb());
        command.current_dir(folder).args(["-nx", "-q", "-batch", "-iex", "set breakpoint pending on"]);
        command.args(["-ex", &format!("break program.cpp:{line}"), "-ex", "run", "-ex", "gcore core"]);
        output(command.arg(&executable))?;
        Ok(Stop { source, line, executable, core, sysroot: None })
    }

    /// Compiles a unit in `folder`. The inner error has all the compiler's messages.
    pub(crate) fn compile(&self, folder: &Path, arguments: &[&str]) -> Result<Result<(), String>, Error> {
        let mut command = self.command(&self.program);
        command.current_dir(folder).env("LC_ALL", "C").args(&self.flags).args(DIALECT).arg("-c").args(arguments);
        if self.name.starts_with("gcc") {
            command.arg("-fno-diagnostics-show-caret");
        } else {
            command.args(["-ferror-limit=0", "-fno-caret-diagnostics", "-fno-spell-checking"]);
        }
        let output = finished(&mut command)?;
        Ok(if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) })
    }

    /// Whether the objects link to `program` in `folder`.
    pub(crate) fn link(&self, folder: &Path, objects: &[&str]) -> Result<bool, Error> {
        let through_driver = || {
            let mut command = self.command(&self.program);
            command.current_dir(folder).args(&self.flags).args(["-Wl,--as-needed", "-o", "program"]);
            command
        };
        // Starting clang takes as long as linking, so it is asked only once how it would call the linker.
        let known = self.linker.get_or_init(|| {
            let printed = finished(through_driver().args(["-###", OBJECTS])).ok()?.stderr;
            let line = String::from_utf8(printed).ok()?.lines().rfind(|line| line.starts_with(" \""))?.to_string();
            let words: Vec<String> = line.split('"').skip(1).step_by(2).map(String::from).collect();
            (!line.contains('\\') && words.iter().any(|word| word == OBJECTS)).then_some(words)
        });
        let Some([linker, arguments @ ..]) = known.as_deref() else {
            return Ok(finished(through_driver().args(objects))?.status.success());
        };
        let mut command = self.command(Path::new(linker));
        for argument in arguments {
            if argument == OBJECTS {
                command.args(objects)
            } else {
                command.arg(argument)
            };
        }
        Ok(finished(command.current_dir(folder))?.status.success())
    }

    pub(crate) fn output_of(&self, executable: &Path) -> Result<String, Error> {
        output(self.command(executable).current_dir(executable.parent().unwrap_or(executable)))
    }

    /// Runs `program` in `folder` until it dies. gdb writes the core if the kernel leaves none there.
    pub(crate) fn dump(&self, folder: &Path) -> Result<PathBuf, Error> {
        let core = folder.join("core");
        if core.exists() {
            fs::remove_file(&core)?;
        }
        finished(
            self.command(Path::new("sh")).current_dir(folder).args(["-c", "ulimit -c unlimited; exec ./program"]),
        )?;
        if !core.exists() {
            let arguments = ["-nx", "-q", "-batch", "-ex", "run", "-ex", "gcore core", "./program"];
            output(self.command(&gdb()).current_dir(folder).args(arguments))?;
        }
        Ok(core)
    }
}

fn gdb() -> PathBuf {
    Some(toolchains().join("gdb18/bin/gdb")).filter(|gdb| gdb.exists()).unwrap_or("gdb".into())
}

fn toolchains() -> PathBuf {
    let default = || env::home_dir().unwrap_or_default().join(".cache/offsight-toolchains");
    env::var_os("OFFSIGHT_TOOLCHAINS").map_or_else(default, PathBuf::from)
}

fn finished(command: &mut Command) -> Result<Output, Error> {
    command.output().map_err(|source| Error::Start { program: command.get_program().display().to_string(), source })
}

fn output(command: &mut Command) -> Result<String, Error> {
    let (program, output) = (command.get_program().display().to_string(), finished(command)?);
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let printable = |line: &str| line.chars().filter(|c| !c.is_control()).take(400).collect::<String>() + "\n";
    let first_lines: String = errors.lines().take(30).map(printable).collect();
    Err(Error::Failed { program, output: format!("{first_lines}({})", output.status) })
}
