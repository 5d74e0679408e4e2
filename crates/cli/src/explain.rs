//! `explain`.

use std::io;
use std::path::PathBuf;

use offsight_report::{Outcome, Status, explain, json};

use crate::arguments::Setting;

const EXAMPLES: &str = "\
Examples:
  offsight core
  offsight explain --core core --json
  offsight explain --core core --html crash.html
  offsight explain --pid 4242";

/// Say what happened: the cause of a crash with its statement's values, or who waits for whom
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Write a line of JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with the source, the stacks and their locals, which needs no other file
    #[arg(long, value_name = "F")]
    html: Option<PathBuf>,
    #[command(flatten)]
    setting: Setting,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let session = self.setting.open()?;
        let explanation = session.explain()?;
        if let Some(path) = &self.html {
            session.stop().write_output(path, |out| explain::page::write(&session, &explanation, out))?;
        }
        match self.json {
            true => json::write(&mut io::stdout(), &json::Explanation::from(&explanation))?,
            false => explain::write(&explanation, &mut io::stdout())?,
        }
        Ok(Status::Answered)
    }
}
