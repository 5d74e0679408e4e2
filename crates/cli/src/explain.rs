//! `explain`.

use std::io;
use std::path::PathBuf;

use offsight_ranks::Name;
use offsight_report::{Outcome, Status, explain, json};
use offsight_workspace::Error;

use crate::arguments::Setting;
use crate::job;

const EXAMPLES: &str = "\
Examples:
  offsight core
  offsight explain --core core --json
  offsight explain --core core --html crash.html
  offsight explain --pid 4242
  offsight explain --core cores/
  offsight explain --job $(pgrep -n mpiexec)
  offsight explain --slurm 4711";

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
        if let Some((whole, _)) = self.setting.whole_job()? {
            if self.html.is_some() {
                return Err(Error::new("a page is of one process", "choose one on this machine with --rank").into());
            }
            return job::answer(&whole, |streams| offsight_report::job::explain(&whole, self.json, streams));
        }
        let session = self.setting.open()?;
        let mut explanation = session.explain()?;
        offsight_ranks::add_pending_calls(&session, &mut explanation);
        if let Some(path) = &self.html {
            session.stop().write_output(path, |out| explain::page::write(&session, &explanation, out))?;
        }
        match self.json {
            true => {
                let (mut line, target) = (json::Explanation::from(&explanation), &self.setting.target);
                let own = || offsight_ranks::rank_of(session.stop().core(), target.pid.first().copied());
                line.rank = target.rank.as_ref().and_then(Name::rank).or_else(own).map(|rank| rank as usize);
                json::write(&mut io::stdout(), &line)?
            }
            false => explain::write(&explanation, &mut io::stdout())?,
        }
        Ok(Status::Answered)
    }
}
