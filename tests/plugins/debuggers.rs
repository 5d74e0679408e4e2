//! Drives a debugger that has the plug-in loaded.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::common::{self, tools};

const MARK: &str = "@@@";

#[derive(Clone, Copy, Debug)]
pub enum Debugger {
    Gdb13,
    Gdb18,
    Lldb,
}

pub const GDBS: [Debugger; 2] = [Debugger::Gdb13, Debugger::Gdb18];

/// A command, and texts that its output must hold. One that starts with `!` must be absent.
pub type Exchange<'a> = (&'a str, &'a [&'a str]);

/// What the commands that report print at the stop `main`, in any debugger. `$two` must be 2.
pub const REPORTS: &[Exchange<'_>] = &[
    ("owhere --for 'i in 0..6' values[i] == 20 * $two", &["i = 3"]),
    ("otable --for 'i in 0..$two' points[i].y", &["i = 0  2  4", "2 places"]),
    ("otable --for \"i in $two..3\" values[i]", &["i = 2  30"]),
    ("otable --for 'i in 0..2' 'values[i + $two]'", &["i = 0  30  40"]),
    ("otable --stats values", &["35"]),
    ("owhois &points[1].y", &["`points[1].y`"]),
    ("owhois nothing", &["has no `nothing` in this scope"]),
    ("oexplain", &["no fault: stopped in main at sample.cpp"]),
    ("othreads", &["#0  main at"]),
];

pub fn sample_source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plugins/sample.cpp")
}

/// `sample.cpp`, and its core at the stop `main`.
pub fn sample() -> &'static (PathBuf, PathBuf) {
    static BUILT: OnceLock<(PathBuf, PathBuf)> = OnceLock::new();
    BUILT.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins");
        std::fs::create_dir_all(&folder).unwrap();
        let executable = tools::build("gcc", &sample_source(), &[], &folder);
        (executable.clone(), tools::dump(&executable, &sample_source(), "main"))
    })
}

/// Writes `{name}` as the location of the stop with that name.
fn with_locations(command: &str, source: &Path) -> String {
    let text = std::fs::read_to_string(source).unwrap();
    let stops = text.split("STOP(").skip(1).filter_map(|rest| rest.split(')').next());
    stops.fold(command.to_string(), |command, stop| {
        command.replace(&format!("{{{stop}}}"), &tools::location(source, stop))
    })
}

/// A command that finds `offsight` on `PATH`, away from the user's own models, and has one stream of output.
pub fn with_offsight(program: impl AsRef<Path>) -> Command {
    let own = Path::new(env!("CARGO_BIN_EXE_offsight")).parent().unwrap().to_path_buf();
    let path = std::env::var_os("PATH").unwrap();
    let mut command = tools::with_opencl("sh");
    command.args(["-c", "exec \"$@\" 2>&1", "sh"]).arg(program.as_ref());
    command.envs(common::offsight().get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("PATH", std::env::join_paths([own].into_iter().chain(std::env::split_paths(&path))).unwrap());
    command.env_remove("OFFSIGHT");
    command
}

impl Debugger {
    /// The debugger, with the plug-in's script written to `folder` and loaded.
    pub fn command(self, folder: &Path) -> Command {
        let (name, program) = match self {
            Debugger::Gdb13 => ("gdb", "gdb".into()),
            Debugger::Gdb18 => ("gdb", tools::toolchain("gdb18/bin/gdb")),
            Debugger::Lldb => ("lldb", "lldb-22".into()),
        };
        let script = folder.join(format!("offsight_{name}.py"));
        std::fs::write(&script, tools::run(common::offsight().args(["plugin", name]))).unwrap();
        let mut command = with_offsight(program);
        match self {
            Debugger::Lldb => command
                .args(["-x", "-O", "settings set target.disable-aslr false", "-O"])
                .arg(format!("command script import '{}'", script.display())),
            _ => command.args(["-nx", "-q", "-ix"]).arg(script),
        };
        command
    }

    /// Gives the commands in turn, and checks what each prints.
    #[track_caller]
    pub fn check(self, source: &Path, executable: &Path, core: Option<&Path>, exchanges: &[Exchange<'_>]) {
        let folder = tempfile::tempdir().unwrap();
        let mut debugger = self.command(folder.path());
        debugger.arg(executable).args(core.iter().flat_map(|core| [Path::new("-c"), core]));
        let commands = exchanges.iter().map(|(command, _)| with_locations(command, source));
        if let Debugger::Lldb = self {
            let script = folder.path().join("commands");
            let marked = commands.map(|command| format!("script print('{MARK}', flush=True)\n{command}\n"));
            std::fs::write(&script, marked.collect::<String>()).unwrap();
            debugger.args(["-b", "-o"]).arg(format!("command source -e false -c false '{}'", script.display()));
        } else {
            let marked = commands.flat_map(|command| [format!("echo \\n{MARK}\\n"), command]);
            debugger.arg("-batch").args(marked.chain(["echo".into()]).flat_map(|command| ["-ex".into(), command]));
        }
        let printed = tools::run(&mut debugger);
        let outputs: Vec<&str> = printed.split(&format!("\n{MARK}\n")).skip(1).collect();
        assert_eq!(outputs.len(), exchanges.len(), "{self:?}:\n{printed}");
        assert!(!printed.contains("Traceback"), "{self:?}:\n{printed}");
        for ((command, wanted), output) in exchanges.iter().zip(outputs) {
            for text in *wanted {
                let is_met = text.strip_prefix('!').map_or_else(|| output.contains(text), |not| !output.contains(not));
                assert!(is_met, "{self:?}: `{command}` should give `{text}`, and gave:\n{output}\nof:\n{printed}");
            }
        }
    }
}
