//! The prompt of a job. Its commands go to all ranks, until one is chosen.

use std::io;

use offsight_ranks::{Job, Name, Place};
use offsight_report::job::{self, Evaluating};
use offsight_report::stack::Listing;
use offsight_report::{Failure, Line, Outcome, Status, Streams, scan, threads};
use offsight_session::Session;
use offsight_workspace::{Error, Frame, escape};

use crate::{Prompt, split_command, write_place};

const HELP: &str = "  print EXPR             its value in each rank, with equal ones folded; also `p`, or EXPR alone
  where CONDITION        the ranks and places where it holds; options come first
  table EXPR             its value in each rank, at each place; `;` parts columns
  threads                all stacks, with equal ones grouped; also `bt`
  explain                who crashed first, or who waits for whom
  thread N               the thread that expressions are for, in each rank
  frame [N|FUNCTION]     their frame, or without one each rank's own
  info ranks             list the ranks
  rank N|FILE            move to one rank, which has all commands; a live one is held meanwhile
  rank all               go back to all ranks
  quit                   leave; also Ctrl-D. Ctrl-C cancels a command";
const FOR_ONE: [&str; 9] = ["locals", "list", "whois", "suggest", "lower", "disassemble", "up", "down", "continue"];

pub struct JobPrompt {
    job: Job,
    place: Place,
    /// A rank on another node has no session.
    chosen: Option<(Name, Option<(Session, Prompt)>)>,
}

impl JobPrompt {
    pub fn new(job: Job, place: Place) -> JobPrompt {
        JobPrompt { job, place, chosen: None }
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn session(&mut self) -> Option<&mut Session> {
        self.chosen.as_mut()?.1.as_mut().map(|(session, _)| session)
    }

    /// The member that is chosen, if it is on this machine.
    pub fn chosen(&mut self) -> Option<(&Name, &mut Session, &mut Prompt)> {
        let (name, Some((session, prompt))) = self.chosen.as_mut()? else { return None };
        Some((name, session, prompt))
    }

    /// Moves to a frame of a member that the caller has opened.
    pub fn go_to(&mut self, name: Name, frame: Frame) {
        if self.session().is_none_or(|session| session.go_to(&frame).is_err()) {
            self.chosen = Some((name, Some((frame.into(), Prompt::default()))));
        }
    }

    /// Moves to one member, or to all.
    pub fn choose(&mut self, name: Option<&Name>) -> Result<(), Error> {
        let Some(name) = name else {
            self.chosen = None;
            return Ok(());
        };
        let name = self.job.member(name)?.name.clone();
        let session =
            (!self.job.is_remote()).then(|| self.job.stop(&name)).transpose()?.map(|stop| Session::from(stop.frame()));
        self.chosen = Some((name, session.map(|session| (session, Prompt::default()))));
        Ok(())
    }

    pub fn write_place(&self, streams: &mut Streams<'_>) -> Outcome {
        match &self.chosen {
            Some((name, Some((session, _)))) => {
                write!(streams.out, "{}, ", name.label())?;
                write_place(session, streams.out)?;
            }
            Some((name, None)) => writeln!(streams.out, "{}", name.label())?,
            None => {
                let all: offsight_ranks::Members =
                    self.job.members()?.iter().map(|member| member.name.clone()).collect();
                writeln!(streams.out, "{}; `rank N` chooses one", all.label())?;
            }
        }
        Ok(Status::Answered)
    }

    fn list(&self, streams: &mut Streams<'_>) -> Outcome {
        for member in self.job.members()? {
            let file = member.core.as_ref().map(|core| core.display().to_string());
            let parts = [
                member.pid.map(|pid| format!("pid {pid}")),
                member.node.as_ref().map(|node| format!("node {node}")),
                file,
            ];
            writeln!(
                streams.out,
                "{}: {}",
                member.name.label(),
                escape(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
            )?;
        }
        Ok(Status::Answered)
    }

    /// `rank` is a common name of a variable, and no expression goes on from one with a word.
    fn about_job(&mut self, text: &str, streams: &mut Streams<'_>) -> Option<Outcome> {
        let name = match split_command(text) {
            ("info", "ranks") => return Some(self.list(streams)),
            ("rank", "all") => None,
            ("rank", operand) if crate::starts_with_word(operand) => operand.parse().ok(),
            _ => return None,
        };
        Some(self.choose(name.as_ref()).map_err(Failure::from).and_then(|()| self.write_place(streams)))
    }

    fn for_all(&mut self, text: &str, streams: &mut Streams<'_>) -> Outcome {
        let job = self.chosen.as_ref().map_or_else(|| self.job.clone(), |(name, _)| self.job.only(name));
        let (word, operand) = split_command(text);
        let is_command = operand.is_empty() || !crate::is_spaced_operator(operand);
        let expression = match (word, operand) {
            ("help", "") => return Ok(writeln!(streams.out, "{HELP}").map(|()| Status::Answered)?),
            ("explain", "") => return job::explain(&job, false, streams),
            ("threads" | "bt" | "backtrace" | "where", "") | ("info", "threads") => {
                let listing = Listing { detail: streams.detail(), current: None };
                return job::threads(&job, threads::Form { listing, ..threads::Form::default() }, streams);
            }
            ("where" | "table", _) if is_command && !operand.is_empty() => {
                let mut command = scan::parse(text)?;
                command.frame = command.frame.or(self.place.frame.clone());
                return command.answer_for_job(&job, &self.place, streams);
            }
            ("thread" | "frame", _) if operand.is_empty() || crate::starts_with_word(operand) => {
                let (mut place, given) = (self.place.clone(), Some(operand).filter(|it| !it.is_empty()));
                let invalid = |_| Error::new(format!("`{operand}` is not a thread's number"), "give a number from 1");
                match word {
                    "thread" => place.thread = given.map(str::parse).transpose().map_err(invalid)?,
                    _ => place.frame = given.map(String::from),
                }
                let status = job::evaluate(&job, &[], &place, Evaluating::WithPlaces, streams)?;
                self.place = place;
                return Ok(status);
            }
            ("print" | "p", _) if is_command && !operand.is_empty() => operand,
            _ if FOR_ONE.contains(&word) && crate::starts_with_word(operand)
                || matches!(text, "locals" | "continue")
                || word == "info" && is_command && !operand.is_empty() =>
            {
                if let Some((name, _)) = &self.chosen {
                    self.job.stop(name)?;
                }
                return Err(Error::new(format!("`{word}` is for one process"), "choose one with `rank N`").into());
            }
            _ => text,
        };
        job::evaluate(&job, &[expression.as_bytes().into()], &self.place, Evaluating::Plain, streams)
    }

    /// `None` means that the user leaves.
    pub fn execute(&mut self, line: &Line, streams: &mut Streams<'_>) -> io::Result<Option<Status>> {
        let text = line.expression().map(str::trim);
        let outcome = match (text.as_ref().ok().and_then(|text| self.about_job(text, streams)), &mut self.chosen, text)
        {
            (Some(outcome), ..) => outcome,
            (None, Some((_, Some((session, prompt)))), _) => return prompt.execute(session, line, streams),
            (None, _, Ok("quit" | "exit")) => return Ok(None),
            (None, _, Ok(text)) => self.for_all(text, streams),
            (None, _, Err(refusal)) => {
                streams.refusal(&line.text, &refusal);
                Ok(Status::Refused)
            }
        };
        crate::status_of(outcome, streams).map(Some)
    }
}
