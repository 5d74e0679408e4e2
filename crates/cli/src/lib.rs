//! The `offsight` command's arguments, and what only a terminal needs: the prompt, colours, progress and Ctrl-C.

mod arguments;
mod doctor;
mod editor;
mod explain;
mod expressions;
mod help_files;
mod interrupt;
mod job;
mod lines;
mod log;
mod output;
mod place;
mod plugin;
mod progress;
mod repl;
mod resolve;
mod run;
mod scan;
mod snapshot;
mod symbolize;
mod target;
mod whois;

use std::io;
use std::process::ExitCode;

use arguments::Command;
use offsight_report::stack::Listing;
use offsight_report::{Failure, Outcome, threads};

fn run(command: Command) -> Outcome {
    log::start()?;
    match command {
        Command::Explain(arguments) => arguments.run(),
        Command::Eval { setting, json, file, expressions } => {
            expressions::eval(&setting, json, file.as_deref(), expressions)
        }
        Command::Repl { setting } if setting.target.names_job() => job::repl(&setting),
        Command::Repl { setting } => repl::run(setting.open()?),
        Command::Suggest { setting, file, expressions } => expressions::suggest(&setting, file.as_deref(), expressions),
        Command::Lower { setting, expression } => expressions::lower(&setting, expression),
        Command::Run(arguments) => arguments.run(),
        Command::Where(arguments) => arguments.run(),
        Command::Table(arguments) => arguments.run(),
        Command::Whois(arguments) => arguments.run(),
        Command::Resolve(arguments) => arguments.run(),
        Command::Symbolize(arguments) => arguments.run(),
        Command::Plugin(arguments) => arguments.run(),
        Command::Serve { .. } => offsight_server::run(),
        Command::Dap => offsight_server::dap::run(),
        Command::Threads { target, sources, json, locals } => {
            let form = || {
                let listing = Listing { detail: output::detail(), current: None };
                threads::Form { is_json: json, has_locals: locals, listing }
            };
            if let Some(whole) = target.whole_job(&sources)? {
                let form = form();
                return job::answer(&whole, |streams| offsight_report::job::threads(&whole, form, streams));
            }
            threads::list(&mut target.open(&sources)?, form(), &mut io::stdout())
        }
        Command::Snapshot(arguments) => arguments.run(),
        Command::Completions { shell } => help_files::completions(shell),
        Command::Manual { command } => help_files::manual(command.as_deref()),
        Command::Doctor { target, sources } => doctor::run(&target, &sources),
    }
}

pub fn main() -> ExitCode {
    // What a launcher starts on a node is no command for people, and must say its version whatever follows.
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if let Some(request) = offsight_ranks::nodes::request_among(&words) {
        let _ = log::start();
        let _ = offsight_ranks::nodes::serve(request, &mut io::stdout());
        return ExitCode::SUCCESS;
    }
    let error = match run(arguments::parse()) {
        Ok(status) => return ExitCode::from(status as u8),
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Err(Failure::Output(error)) => offsight_workspace::Error::new(
            format!("cannot write the output: {error}"),
            "check where standard output leads",
        ),
        Err(Failure::Unusable(error)) => error,
    };
    output::error(&error);
    ExitCode::from(2)
}
