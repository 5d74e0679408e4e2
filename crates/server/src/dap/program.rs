//! The program that `attach` opened, with all that the client has ids for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use offsight_analysis::{Cause, Explanation};
use offsight_ranks::{Job, Name};
use offsight_session::Session;
use offsight_workspace::{Canceller, Change, Error, Frame, Stamp, Stop, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::console::Console;
use super::dialect::Dialect;
use super::failure::Failure;
use super::handles::Handles;
use super::ranks::{self, Ranks};
use super::sources::Sources;
use super::threads::{Seen, Threads};
use super::variables::Node;
use crate::place::Place;
use crate::stacks::Open;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    #[serde(flatten)]
    pub open: Open,
    /// A client may take an event that it does not know for an error.
    #[serde(default)]
    missing_code_events: bool,
}

pub struct Program {
    pub connection: Connection,
    pub dialect: Dialect,
    pub threads: Threads,
    pub sources: Sources,
    pub nodes: Handles<Node>,
    pub console: Console,
    pub may_compile: bool,
    pub reports_missing_code: bool,
    /// The events that follow the running request's response.
    pub events: Vec<(&'static str, Value)>,
    /// Where `attach` started.
    start: Seen,
    /// The body of the latest `stopped` event.
    stopped: Value,
    files: BTreeMap<PathBuf, Stamp>,
    /// What is mapped of it may now be anything, or be gone.
    overwritten: Option<PathBuf>,
}

/// The body of a `stopped` event.
pub fn stopped(thread: usize, cause: Cause, summary: &str) -> Value {
    let mut body =
        json!({ "reason": "pause", "description": "Stopped", "threadId": thread, "allThreadsStopped": true });
    if cause != Cause::None {
        (body["reason"], body["description"]) = (json!("exception"), json!(cause.name().replace('-', " ")));
        body["text"] = json!(escape(summary.lines().next().unwrap_or_default()));
    }
    body
}

fn go_to(place: &Place, session: &mut Session, connection: &Connection) -> Result<(), Failure> {
    let canceller = session.canceller();
    connection.on_cancel(move || canceller.cancel());
    connection.proceed()?;
    place.select(session)?;
    Ok(session.stop().why_no_lane().map_or(Ok(()), Err)?)
}

impl Program {
    pub fn of_process(
        mut session: Session,
        attach: &Attach,
        dialect: Dialect,
        connection: Connection,
    ) -> Result<Program, Failure> {
        if let Some(Some(name)) = attach.open.place.member() {
            return Err(
                Error::new(format!("one process has no {}", name.label()), "give a folder of cores, or `job`").into()
            );
        }
        go_to(&attach.open.place, &mut session, &connection)?;
        ranks::warn(&connection, &session.warnings());
        let mut threads = Threads::of_process(session.stop())?;
        let (start, _) = threads.find(None, session.place());
        Ok(Program::new(threads, start, Console::for_process(session), attach, dialect, connection))
    }

    /// It starts in the rank that crashed first, or that the others wait for.
    pub fn of_job(job: Job, attach: &Attach, dialect: Dialect, connection: Connection) -> Result<Program, Failure> {
        let (mut ranks, groups) = Ranks::open(job.clone(), &connection)?;
        let wanted = attach.open.place.member().flatten().or(ranks.explained.answer.lead.clone());
        let nobody = || Error::new("no process of the job has a thread", "`offsight explain` says why");
        let member = wanted.or_else(|| groups.first()?.members.first()).ok_or_else(nobody)?;
        let member: Name = job.member(&member)?.name.clone();
        let mut session = Session::from(ranks::starting_frame(&ranks.stop(&member)?));
        go_to(&attach.open.place, &mut session, &connection)?;
        if ranks.explained.answer.lead.as_ref() != Some(&member) {
            ranks.explained.answer.summary.lines().for_each(|line| connection.say(&(escape(line) + "\n")));
        }
        let mut threads = Threads::of_job(ranks, groups, (&member, &session.place()));
        let (start, _) = threads.find(Some(&member), session.place());
        Ok(Program::new(threads, start, Console::for_job(job, member, session.place()), attach, dialect, connection))
    }

    fn new(
        threads: Threads,
        start: Seen,
        console: Console,
        attach: &Attach,
        dialect: Dialect,
        connection: Connection,
    ) -> Program {
        let mut program = Program {
            connection,
            dialect,
            threads,
            sources: Sources::default(),
            nodes: Handles::default(),
            console,
            may_compile: !attach.open.settings.no_compile,
            reports_missing_code: attach.missing_code_events,
            events: Vec::new(),
            start: start.clone(),
            stopped: Value::Null,
            files: BTreeMap::new(),
            overwritten: None,
        };
        program.select(&start);
        program
    }

    /// The thread that a job's session started in tells the whole job's story, if it is the rank to look at.
    fn add_jobs_findings(&self, seen: &Seen, explanation: &mut Explanation) {
        let Some(job) = self.threads.ranks.as_ref().map(|ranks| &ranks.explained.answer) else { return };
        if seen.thread == self.start.thread && job.lead.as_ref() == self.threads.member(seen) {
            explanation.cause = job.cause.unwrap_or(explanation.cause);
            explanation.summary.clone_from(&job.summary);
            explanation.notes.extend(job.notes.iter().cloned());
        }
    }

    pub fn explain(&mut self, thread: i64) -> Result<(Seen, Explanation), Failure> {
        let seen = self.threads.home(thread)?;
        self.heed_cancellation()?;
        let session = Session::from(seen.frame.clone());
        let mut explanation = session.explain()?;
        offsight_ranks::add_pending_calls(&session, &mut explanation);
        self.add_jobs_findings(&seen, &mut explanation);
        Ok((seen, explanation))
    }

    /// Makes a frame's thread the one that stopped.
    pub fn select(&mut self, seen: &Seen) {
        // The cause needs no source, and the client asks for the rest when it wants it.
        let mut explanation = Session::from(seen.frame.clone().compiling(false)).explain().unwrap_or_default();
        self.add_jobs_findings(seen, &mut explanation);
        self.stopped = stopped(seen.thread, explanation.cause, &explanation.summary);
    }

    /// Notes the files that the latest request has opened.
    pub fn watch_files(&mut self) {
        let stops = self.threads.ranks.iter().flat_map(Ranks::stops).chain([self.start.frame.stop()]);
        for path in stops.flat_map(Stop::own_files) {
            if !self.files.contains_key(path) {
                self.files.insert(path.into(), Stamp::take(path));
            }
        }
    }

    pub fn check_files(&mut self) -> Result<(), Failure> {
        let mut changed = self.files.iter_mut().filter_map(|(path, stamp)| Some((path, stamp.renew()?)));
        if let Some((path, _)) = changed.find(|(_, change)| *change == Change::Overwritten) {
            self.overwritten = Some(path.clone());
        }
        let Some(path) = &self.overwritten else { return Ok(()) };
        Err(Error::new(format!("`{}` has been written to since it was opened", path.display()), "attach again").into())
    }

    /// Has the client show the selected thread, after the running request.
    pub fn announce(&mut self) {
        self.events.push(("stopped", self.stopped.clone()));
    }

    /// Connects the running request to the work that it may start. Each rank has a canceller of its own.
    pub fn heed_cancellation(&mut self) -> Result<(), Failure> {
        let ranks = self.threads.ranks.as_ref();
        let job = ranks.map(|ranks| ranks.job.canceller());
        let mut all: Vec<Canceller> = ranks.into_iter().flat_map(Ranks::stops).map(|stop| stop.canceller()).collect();
        all.extend(self.threads.cancellers().chain(self.console.session().map(|session| session.canceller())));
        all.iter().for_each(Canceller::reset);
        job.iter().for_each(|job| job.reset());
        self.connection.on_cancel(move || {
            all.iter().for_each(Canceller::cancel);
            job.iter().for_each(|job| job.cancel());
        });
        self.connection.proceed()
    }

    /// The frame that a request names, or else the global scope.
    pub fn frame_or_global(&self, id: Option<i64>) -> Result<Seen, Failure> {
        let global = || Ok(Seen { frame: self.start.frame.stop().global_scope(), ..self.start.clone() });
        id.map_or_else(global, |id| self.threads.frame(id))
    }

    /// A session at a frame, which has copies of the console's `$` variables if that is in the same process.
    pub fn session_at(&mut self, frame: &Frame, wants_compiler: bool) -> Session {
        let shared = self.console.session().map(|console| console.reader());
        let moved = shared.and_then(|mut session| session.go_to(frame).ok().map(|()| session));
        let mut session = moved.unwrap_or_else(|| frame.clone().into());
        session.allow_compiling(wants_compiler && self.may_compile);
        session
    }
}
