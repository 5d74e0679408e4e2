//! The commands that take all members of a job at once.

use std::io::{self, IsTerminal};
use std::path::Path;

use offsight_ranks::{Job, Place};
use offsight_repl::JobPrompt;
use offsight_report::{Line, Outcome, Status, Streams};
use offsight_workspace::Error;

use crate::arguments::{Setting, Sources, TargetArguments};
use crate::{editor, interrupt, lines, output};

impl TargetArguments {
    /// A rank can be chosen of a single core too.
    pub fn names_job(&self) -> bool {
        self.rank.is_some() || self.processes().is_job()
    }

    pub fn open_job(&self, sources: &Sources) -> Result<Job, Error> {
        output::notes().is_verbose = sources.verbose;
        Job::open(&self.processes(), &self.options(sources).with_settings_files()?)
    }

    /// The job, unless one process is meant that can be opened here.
    pub fn whole_job(&self, sources: &Sources) -> Result<Option<Job>, Error> {
        if !self.names_job() || self.rank.is_some() && self.slurm.is_none() && self.launch.is_none() {
            return Ok(None);
        }
        let job = self.open_job(sources)?;
        job.warnings().iter().for_each(output::warning);
        Ok(Some(self.rank.as_ref().map_or_else(|| job.clone(), |name| job.only(name))))
    }
}

impl Setting {
    pub fn whole_job(&self) -> Result<Option<(Job, Place)>, Error> {
        self.target.whole_job(&self.sources)?.map(|job| Ok((job, self.place.in_job()?))).transpose()
    }
}

/// Answers on the standard streams. Ctrl-C lets the ranks go and ends the launcher, and then ends the command.
pub fn answer(job: &Job, answer: impl FnOnce(&mut Streams<'_>) -> Outcome) -> Outcome {
    let canceller = job.canceller();
    interrupt::or_exit(interrupt::watching(move || canceller.cancel(), || output::to_streams(answer)))
}

/// Also returns whether the line was interrupted.
fn execute(prompt: &mut JobPrompt, line: &Line) -> (io::Result<Option<Status>>, bool) {
    let cancellers = (prompt.job().canceller(), prompt.session().map(|session| session.canceller()));
    let (job, session) = cancellers.clone();
    let cancel = move || {
        job.cancel();
        session.iter().for_each(|session| session.cancel());
    };
    let outcome = interrupt::watching(cancel, || output::to_streams(|streams| prompt.execute(line, streams)));
    cancellers.0.reset();
    cancellers.1.iter().for_each(|session| session.reset());
    outcome
}

impl editor::Dialogue for JobPrompt {
    fn complete(&mut self, text: &str) -> (usize, Vec<String>) {
        self.session().map(|session| offsight_repl::complete(session, text)).unwrap_or_default()
    }

    fn execute(&mut self, line: &Line) -> io::Result<Option<Status>> {
        execute(self, line).0
    }
}

pub fn repl(setting: &Setting) -> Outcome {
    let job = setting.target.open_job(&setting.sources)?;
    job.warnings().iter().for_each(output::warning);
    let mut prompt = JobPrompt::new(job, setting.place.in_job()?);
    prompt.choose(setting.target.rank.as_ref())?;
    prompt.session().map(|session| setting.place.select(session)).transpose()?;
    let mut status = output::to_streams(|streams| prompt.write_place(streams))?;
    if io::stdin().is_terminal() {
        return editor::converse(prompt).map(|_| Status::Answered);
    }
    for line in lines::gather(Some(Path::new("-")), Vec::new())? {
        let Some(next) = interrupt::or_exit(execute(&mut prompt, &line?))? else { break };
        status = status.max(next);
    }
    Ok(status)
}
