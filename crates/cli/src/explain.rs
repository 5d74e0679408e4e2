//! `explain`.

use std::io;

use offsight_report::{Outcome, Status, explain, json};

use crate::arguments::Setting;

const EXAMPLES: &str = "\
Examples:
  offsight core
  offsight explain --core core --json
  offsight explain --pid 4242";

/// Say what happened: the cause of a crash with its statement's values, or who waits for whom
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Write a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    setting: Setting,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let explanation = self.setting.open()?.explain()?;
        match self.json {
            true => json::write(&mut io::stdout(), &json::Explanation::from(&explanation))?,
            false => explain::write(&explanation, &mut io::stdout())?,
        }
        Ok(Status::Answered)
    }
}
