//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand};
use offsight_ranks::Name;

use crate::place::Place;
use crate::{explain, plugin, resolve, run, scan, snapshot, symbolize, whois};

const EXAMPLES: &str = "\
Examples:
  offsight core
  offsight explain --pid 4242
  offsight explain --slurm 4711
  offsight eval --core core 'index + 5' 'acc[5][3][4]'
  offsight repl --pid 4242
  offsight run --at app.cpp:24 --if 'v[i] < 0' -- ./app
  offsight suggest --core core 'v.at(2)'
  offsight lower --core core 'acc[5][3][4]'
  offsight where --core core --for 'i in 0..n' 'v[i] < 0'
  offsight table --core core --stats acc
  offsight whois --core core 'p + 4'
  offsight threads --core crash.nvcore
  offsight resolve --exe app kernels.cu:42
  offsight symbolize --exe app 0x1139
  offsight plugin gdb > ~/.offsight-gdb.py
  offsight snapshot --core core -o small.core
  offsight doctor --core core

The exit status is 0 if all was answered, 1 if an expression was refused, and 2 for a wrong call
or a file that cannot be opened.";

const EVAL_EXAMPLES: &str = "\
Examples:
  offsight eval --core core 'index + 5' 'acc[5][3][4]'
  offsight eval --core core --thread 2 --frame main '/x flags' 'ptype grid'
  offsight eval --pid 4242 --brief '$n = v.size()' 'v[$n - 1]'
  offsight eval --exe app --json --file expressions.txt";

/// Evaluates C++ and SYCL expressions on core dumps, also where the compiler left the code out.
#[derive(Parser)]
#[command(name = "offsight", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Explain(explain::Arguments),
    /// Evaluate expressions
    #[command(after_help = EVAL_EXAMPLES)]
    Eval {
        /// Write a line of JSON for each expression
        #[arg(long)]
        json: bool,
        /// Read one expression a line, with `//` for comments, before any EXPR; `-` is standard input
        #[arg(long, value_name = "F")]
        file: Option<PathBuf>,
        /// C++, which may follow a format such as `/x`, or `whatis` or `ptype`
        #[arg(value_name = "EXPR", required_unless_present = "file")]
        expressions: Vec<OsString>,
        #[command(flatten)]
        setting: Setting,
    },
    /// Evaluate expressions and move between threads and frames, at a prompt
    #[command(after_help = "Example:\n  offsight repl --core core")]
    Repl {
        #[command(flatten)]
        setting: Setting,
    },
    /// Print the C++ to add so that a plain debugger can evaluate expressions
    #[command(after_help = "Example:\n  offsight suggest --core core 'index + 5' 'v.at(2)' >> main.cpp")]
    Suggest {
        /// Read one expression a line, before any EXPR; `-` is standard input
        #[arg(long, value_name = "F")]
        file: Option<PathBuf>,
        /// C++ that needs code which the binary lacks
        #[arg(value_name = "EXPR", required_unless_present = "file")]
        expressions: Vec<OsString>,
        #[command(flatten)]
        setting: Setting,
    },
    /// Print an expression as plain C, for any debugger
    #[command(after_help = "Example:\n  offsight lower --core core 'acc[5][3][4]'")]
    Lower {
        /// C++ that uses modelled types
        #[arg(value_name = "EXPR")]
        expression: OsString,
        #[command(flatten)]
        setting: Setting,
    },
    Run(run::Arguments),
    Where(scan::Where),
    Table(scan::Table),
    Whois(whois::Arguments),
    Resolve(resolve::Arguments),
    Symbolize(symbolize::Arguments),
    Plugin(plugin::Arguments),
    /// Answer editors and debuggers in JSON-RPC, on standard input and output
    #[command(after_help = "Example, as an editor's language server:\n  offsight serve")]
    Serve {
        /// Accepted because many editors pass it; there is no other transport
        #[arg(long)]
        stdio: bool,
    },
    /// Be an editor's debugger, in the Debug Adapter Protocol on standard input and output
    #[command(after_help = "Example, as an editor's debug adapter:\n  offsight dap")]
    Dap,
    /// List the threads' stacks, with equal ones grouped
    #[command(alias = "bt", after_help = "Example:\n  offsight threads --core core --locals")]
    Threads {
        /// Write a line of JSON for each group of threads
        #[arg(long)]
        json: bool,
        /// Show each frame's parameters, locals and captures
        #[arg(long)]
        locals: bool,
        #[command(flatten)]
        target: TargetArguments,
        #[command(flatten)]
        sources: Sources,
    },
    Snapshot(snapshot::Arguments),
    /// Say what was found and what is missing, with remedies
    #[command(after_help = "Example:\n  offsight doctor --core core")]
    Doctor {
        #[command(flatten)]
        target: TargetArguments,
        #[command(flatten)]
        sources: Sources,
    },
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(offsight completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print a manual page
    #[command(after_help = "Example:\n  offsight manual eval | man -l -")]
    Manual {
        /// The command [default: offsight itself]
        command: Option<String>,
    },
}

/// All that a command which takes expressions needs.
#[derive(Args)]
pub struct Setting {
    #[command(flatten)]
    pub target: TargetArguments,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Target")]
pub struct TargetArguments {
    /// A core dump, a snapshot or its archive, or a folder of them; repeatable
    #[arg(long, value_name = "F")]
    pub core: Vec<PathBuf>,
    /// A live process, which is held still and then goes on as it was; repeatable
    #[arg(long, value_name = "N", conflicts_with = "core")]
    pub pid: Vec<u32>,
    /// The ranks that this launcher, such as mpiexec, has started
    #[arg(long, value_name = "PID", conflicts_with_all = ["core", "pid"])]
    pub job: Option<u32>,
    /// The ranks of this running job of Slurm's, on all its nodes
    #[arg(long, value_name = "JOB[.STEP]", conflicts_with_all = ["core", "pid", "job"])]
    pub slurm: Option<String>,
    /// Reach the ranks on other nodes with this command, which starts one process on each
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["core", "pid"])]
    pub launch: Option<String>,
    /// The offsight to start on the nodes [default: this one]
    #[arg(long, value_name = "PATH")]
    pub node_program: Option<PathBuf>,
    /// How long the nodes may take to answer [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub node_timeout: Option<Duration>,
    /// One rank of the job, or one of a folder's files [default: all]
    #[arg(long, value_name = "N|FILE")]
    pub rank: Option<Name>,
    /// The executable; alone, it answers for types and constants
    #[arg(long, value_name = "F")]
    pub exe: Option<PathBuf>,
    /// With --exe alone, the scope at this line
    #[arg(long, value_name = "FILE:LINE", requires = "exe", conflicts_with_all = ["core", "pid", "job", "slurm", "launch", "rank"], value_parser = file_and_line)]
    pub at: Option<(PathBuf, u32)>,
    /// A copy of the root folder of the machine that the program ran on
    #[arg(long, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
    /// A folder with separate debug files; repeatable
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// A folder with source files that have moved, or a source bundle; repeatable
    #[arg(long, value_name = "DIR")]
    pub source_dir: Vec<PathBuf>,
    /// Vouch for binaries and sources that have no build id or checksum, and a later date, as copies do
    #[arg(long)]
    pub trust_files: bool,
}

// Where the commands that read a binary alone look for its debug files.
#[derive(Args)]
pub struct DebugFiles {
    /// A copy of the root folder of the machine that the program ran on
    #[arg(long, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
    /// A folder with separate debug files; repeatable
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Sources of values")]
pub struct Sources {
    /// Your own models, before those in $XDG_CONFIG_HOME/offsight/models.toml; repeatable
    #[arg(long, value_name = "F")]
    pub models: Vec<PathBuf>,
    /// Take no values from models, and report the code that is missing as an error
    #[arg(long)]
    pub no_models: bool,
    /// Run none of the program's functions
    #[arg(long)]
    pub no_calls: bool,
    /// Read no source and start no compiler: answer from the binary alone
    #[arg(long)]
    pub no_compile: bool,
    /// Leave out the notes on missing code that a model or the compiler supplied
    #[arg(long)]
    pub brief: bool,
    /// Give those notes in full, with the C++ to add, and list every frame with its whole name
    #[arg(long, conflicts_with = "brief")]
    pub verbose: bool,
    /// The program's C++ compiler [default: its kind, from PATH]
    #[arg(long, value_name = "PATH")]
    pub cxx: Option<PathBuf>,
    /// The build's -D and -I flags, where nothing records them; '' if it had none; repeatable
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub cxxflags: Vec<String>,
}

fn file_and_line(text: &str) -> Result<(PathBuf, u32), &'static str> {
    let parsed = text.rsplit_once(':').and_then(|(file, line)| Some((file.into(), line.parse().ok()?)));
    parsed.filter(|_| !text.starts_with(':')).ok_or("write a file and a line, such as main.cpp:12")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    parsed.filter(|time| !time.is_zero()).ok_or("write a number of seconds, such as 60")
}

/// Moves the expressions behind a `--`, so that `-x` can be one and options can still follow it.
fn separate_expressions(mut given: Vec<OsString>) -> Vec<OsString> {
    let all = Arguments::command();
    let command = given.get(1).and_then(|name| all.find_subcommand(name));
    // What follows the program that `run` is given is that program's own.
    let takes_text =
        |command: &&clap::Command| command.get_positionals().next().is_some_and(|it| !it.is_trailing_var_arg_set());
    let Some(command) = command.filter(|command| takes_text(command) && given[2..] != ["-h"]) else {
        return given;
    };
    let takes_value = |name| {
        command.get_arguments().any(|option| option.get_long() == Some(name) && option.get_action().takes_values())
    };
    let (rest, mut expressions) = (given.split_off(2), Vec::new());
    let mut rest = rest.iter();
    while let Some(argument) = rest.next() {
        match argument.as_encoded_bytes() {
            b"--" => expressions.extend(rest.by_ref().cloned()),
            [b'-', b'-', name @ ..] if name.first().is_some_and(u8::is_ascii_alphabetic) => {
                given.push(argument.clone());
                if str::from_utf8(name).is_ok_and(takes_value) {
                    given.extend(rest.next().cloned());
                }
            }
            _ => expressions.push(argument.clone()),
        }
    }
    given.push("--".into());
    given.extend(expressions);
    given
}

/// `offsight FILE` is `offsight explain --core FILE`. A command wins over a file of its name.
fn explain_file(mut given: Vec<OsString>) -> Vec<OsString> {
    let is_file = |first: &OsString| {
        let is_path = first.as_encoded_bytes().iter().any(|byte| b"/.".contains(byte)) || first == "core";
        !first.as_encoded_bytes().starts_with(b"-")
            && (is_path || PathBuf::from(first).exists())
            && first != "help"
            && Arguments::command().find_subcommand(first).is_none()
    };
    if given.get(1).is_some_and(is_file) {
        given.splice(1..1, ["explain".into(), "--core".into()]);
    }
    given
}

pub fn parse() -> Command {
    Arguments::parse_from(separate_expressions(explain_file(std::env::args_os().collect()))).command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_may_start_with_a_minus_and_stand_among_options() {
        let given = ["offsight", "eval", "-x", "--core", "c", "--$n", "--file", "-", "-h", "--json", "--", "--y"];
        let parsed = Arguments::parse_from(separate_expressions(given.map(OsString::from).into())).command;
        let Command::Eval { json: true, file: Some(_), expressions, .. } = parsed else { panic!("an option was lost") };
        assert_eq!(expressions, ["-x", "--$n", "-h", "--y"]);
    }
}
