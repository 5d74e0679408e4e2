//! The debug console, which is the repl.
//!
//! It follows the client's frame whenever that changes. The protocol cannot move a client to a frame, so `up` moves the
//! console alone. It can move it to a thread.

use std::cell::RefCell;
use std::io::{self, Write};

use offsight_ranks::{Job, Name};
use offsight_repl::{JobPrompt, Prompt};
use offsight_report::{Notes, Status, Streams, job};
use offsight_session::{Session, enter};
use offsight_workspace::Frame;
use serde_json::json;

use super::failure::{Failure, Kind, Reply};
use super::instantiation;
use super::program::Program;
use super::threads::Seen;
use super::variables::{Describer, ValueFormat};
use crate::bounded::Bounded;

enum Repl {
    Process(Box<(Session, Prompt)>),
    Job(Box<JobPrompt>),
}

pub struct Console {
    repl: Repl,
    pub notes: Notes,
    /// The client's frame at the latest line.
    followed: Option<i64>,
}

impl Console {
    pub fn for_process(session: Session) -> Console {
        Console { repl: Repl::Process((session, Prompt::default()).into()), notes: Notes::default(), followed: None }
    }

    pub fn for_job(job: Job, member: Name, frame: Frame) -> Console {
        let mut prompt = JobPrompt::new(job, Default::default());
        prompt.go_to(member, frame);
        Console { repl: Repl::Job(prompt.into()), notes: Notes::default(), followed: None }
    }

    /// There is none after `rank all`.
    fn process(&mut self) -> Option<(Option<&Name>, &mut Session, &mut Prompt)> {
        match &mut self.repl {
            Repl::Process(own) => Some((None, &mut own.0, &mut own.1)),
            Repl::Job(prompt) => prompt.chosen().map(|(name, session, prompt)| (Some(name), session, prompt)),
        }
    }

    pub fn session(&mut self) -> Option<&mut Session> {
        self.process().map(|(_, session, _)| session)
    }
}

/// Both of the repl's streams lead to one text.
struct Screen<'a>(&'a RefCell<Bounded>);

impl Write for Screen<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What some lines print.
pub struct Transcript {
    pub text: String,
    /// There is none after `quit`.
    pub status: Option<Status>,
}

impl Transcript {
    pub fn of(
        lines: &str,
        notes: &mut Notes,
        mut execute: impl FnMut(&str, &mut Streams<'_>) -> io::Result<Option<Status>>,
    ) -> Transcript {
        let (screen, mut status, mut cut) = (RefCell::default(), Some(Status::Answered), String::new());
        let mut streams = Streams { out: &mut Screen(&screen), aside: &mut Screen(&screen), has_colour: false, notes };
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//")) {
            match execute(line, &mut streams) {
                Ok(next) => status = next.and(status.max(next)),
                Err(full) => cut = format!("\n{full}"),
            }
            if status.is_none() || !cut.is_empty() {
                break;
            }
        }
        Transcript { text: screen.take().text().trim_end().to_string() + &cut, status }
    }

    pub fn reply(self, events: &mut Vec<(&'static str, serde_json::Value)>) -> Reply {
        events.extend(self.status.is_none().then(|| ("terminated", json!({}))));
        match self.status {
            Some(Status::Refused) => Err(Failure::new(Kind::Refused, self.text)),
            _ => Ok(json!({ "result": self.text, "variablesReference": 0 })),
        }
    }
}

pub fn follow(program: &mut Program, frame_id: Option<i64>) -> Result<(), Failure> {
    let Some(id) = frame_id.filter(|id| program.console.followed != Some(*id)) else { return Ok(()) };
    let seen = program.threads.frame(id)?;
    match (&mut program.console.repl, program.threads.member(&seen)) {
        (Repl::Job(prompt), Some(member)) => prompt.go_to(member.clone(), seen.frame),
        (Repl::Process(own), _) => own.0.go_to(&seen.frame)?,
        (Repl::Job(_), None) => {}
    }
    program.console.followed = frame_id;
    Ok(())
}

/// Where the console is. A thread that is new to the client is announced.
fn place(program: &mut Program) -> Option<Seen> {
    let (member, session, _) = program.console.process()?;
    let (seen, is_new) = program.threads.find(member, session.place());
    if is_new {
        program.events.push(("thread", json!({ "reason": "started", "threadId": seen.thread })));
    }
    Some(seen)
}

fn execute_line(program: &mut Program, line: &str, streams: &mut Streams<'_>) -> io::Result<Option<Status>> {
    program.heed_cancellation().map_err(|_| io::ErrorKind::Interrupted)?;
    let is_for_all = program.console.session().is_none();
    match (&mut program.console.repl, &program.threads.ranks) {
        // The ranks are held now, and ranks that cannot move look stuck.
        (_, Some(ranks)) if is_for_all && line == "explain" => {
            job::write_whole_explanation(&ranks.explained, streams.out).map(|()| Some(Status::Answered))
        }
        (Repl::Job(prompt), _) => prompt.execute(&line.as_bytes().into(), streams),
        (Repl::Process(own), _) => own.1.execute(&mut own.0, &line.as_bytes().into(), streams),
    }
}

pub fn execute(program: &mut Program, lines: &str, frame_id: Option<i64>) -> Reply {
    follow(program, frame_id)?;
    let (before, mut notes) = (place(program), std::mem::take(&mut program.console.notes));
    let transcript = Transcript::of(lines, &mut notes, |line, streams| execute_line(program, line, streams));
    program.console.notes = notes;
    let Some(seen) = place(program) else { return transcript.reply(&mut program.events) };
    if before.is_none_or(|before| before.thread != seen.thread) {
        // The client may come back to the frame that it had, and the console must then follow.
        program.console.followed = None;
        program.select(&seen);
        program.announce();
    }
    let evaluated = program.console.process().and_then(|(.., prompt)| prompt.evaluated.take());
    if let Some((expression, _)) = &evaluated {
        instantiation::offer(program, &seen.frame, expression);
    }
    let mut plain = transcript.reply(&mut program.events)?;

    // Evaluating again gives a value with its address and its name, unless `$` now means something else.
    let again = match evaluated {
        Some((expression, _)) if !expression.contains('$') => Some(expression),
        Some((_, history)) => history.map(|number| format!("${number}")),
        None => None,
    };
    let inspect = |(text, session): (String, &mut Session)| enter(session, |context| context.inspect(&text)).ok();
    let Some(value) = again.zip(program.console.session()).and_then(inspect) else { return Ok(plain) };
    let mut describer = Describer { program, seen: &seen, format: ValueFormat::default() };
    let mut result = describer.value("result", &value, &value.answer());
    result["result"] = plain["result"].take();
    Ok(result)
}
