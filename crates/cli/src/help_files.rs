//! `completions` and `manual`: the command line's own description, for shells and for `man`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::arguments::Arguments;
use offsight_report::{Outcome, Status};

pub fn completions(shell: Shell) -> Outcome {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "offsight", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Answered)
}

pub fn manual(command: Option<&str>) -> Outcome {
    let mut all = Arguments::command().disable_help_subcommand(true);
    all.build();
    let chosen = command.map_or(Some(&all), |name| all.find_subcommand(name));
    let chosen =
        chosen.ok_or_else(|| offsight_workspace::Error::new("there is no such command", "see `offsight --help`"))?;
    Man::new(chosen.clone()).render(&mut io::stdout())?;
    Ok(Status::Answered)
}
