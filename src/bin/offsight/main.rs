//! The `offsight` command.
// When fuzzing, libFuzzer has the `main`, and runs `serve::fuzzed`.
#![cfg_attr(fuzzing, no_main, allow(dead_code))]

mod arguments;
mod doctor;
mod editor;
mod expressions;
mod hang;
mod help_files;
mod interrupt;
mod json;
mod lines;
mod output;
mod place;
mod plugin;
mod progress;
mod repl;
mod resolve;
mod scan;
mod serve;
mod snapshot;
mod symbolize;
mod target;
mod threads;
mod whois;

use std::io;
use std::process::ExitCode;

use arguments::Command;

/// How a command that ran to its end went.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Answered = 0,
    Refused = 1,
}

/// Why a command could not go on.
enum Failure {
    Unusable(offsight::Error),
    Output(io::Error),
}

impl From<offsight::Error> for Failure {
    fn from(error: offsight::Error) -> Failure {
        Failure::Unusable(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Output(error)
    }
}

type Outcome = Result<Status, Failure>;

fn run(command: Command) -> Outcome {
    match command {
        Command::Eval { setting, json, file, expressions } => {
            expressions::eval(&setting, json, file.as_deref(), expressions)
        }
        Command::Repl { setting } => repl::run(setting.open()?),
        Command::Suggest { setting, file, expressions } => expressions::suggest(&setting, file.as_deref(), expressions),
        Command::Lower { setting, expression } => expressions::lower(&setting, expression),
        Command::Where(arguments) => arguments.run(),
        Command::Table(arguments) => arguments.run(),
        Command::Whois(arguments) => arguments.run(),
        Command::Resolve(arguments) => arguments.run(),
        Command::Symbolize(arguments) => arguments.run(),
        Command::Plugin(arguments) => arguments.run(),
        Command::Serve { .. } => serve::run(),
        Command::Threads { target, sources, json, locals } => threads::run(&mut target.open(&sources)?, json, locals),
        Command::Snapshot { target, sources, output } => snapshot::run(&target.open(&sources)?, &output),
        Command::Completions { shell } => help_files::completions(shell),
        Command::Manual { command } => help_files::manual(command.as_deref()),
        Command::Doctor { target, sources } => doctor::run(&target, &sources),
    }
}

/// Resolving makes many small allocations, and a first answer spends much of its time in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let error = match run(arguments::parse()) {
        Ok(status) => return ExitCode::from(status as u8),
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Err(Failure::Output(error)) => {
            offsight::Error::new(format!("cannot write the output: {error}"), "check where standard output leads")
        }
        Err(Failure::Unusable(error)) => error,
    };
    output::error(&error);
    ExitCode::from(2)
}
