//! `run`: tells the user what happens to the program. Nothing that goes wrong here may end the program.

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use offsight_analysis::Moment;
use offsight_repl::{Leaving, Prompt};
use offsight_report::{Failure, Outcome, explain, text};
use offsight_run::{CoreFile, Event, Match, NotStarted, Refusal, Request, Run};
use offsight_session::Session;
use offsight_workspace::{Basis, Error, Frame, Options, escape};

use crate::{editor, output};

struct Follower {
    run: Run,
    request: Option<Request>,
    core: Option<CoreFile>,
    /// Says which rank a line is from, in a parallel job.
    prefix: String,
    has_matched: bool,
    /// For each expression of `--print`, whether its refusal was shown in full.
    was_refused: Vec<bool>,
}

/// One write, so that the text of other ranks does not get into it.
fn say(text: &[u8]) {
    let _ = io::stderr().write_all(text);
}

/// Returns only if the program cannot be started.
pub fn follow(command: &[OsString], request: Option<Request>, core: Option<&Path>, options: &Options) -> Outcome {
    let core = core.map(CoreFile::new).transpose()?;
    let run = Run::start(command, request.clone(), options).unwrap_or_else(|NotStarted { error, status }| {
        output::error(&error);
        std::process::exit(status.into())
    });
    let prefix = offsight_run::rank().map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    let was_refused = vec![false; request.as_ref().map_or(0, |request| request.printed.len())];
    let mut follower = Follower { run, request, core, prefix, has_matched: false, was_refused };
    // After a bug of offsight's, the program runs on by itself.
    let _ = panic::catch_unwind(AssertUnwindSafe(|| {
        while let Some(event) = follower.run.next_event() {
            follower.tell(event).unwrap_or_else(|error| output::error(&follower.ranked(error)));
        }
    }));
    follower.run.finish();
    std::process::exit(0)
}

impl Follower {
    fn ranked(&self, mut error: Error) -> Error {
        error.cause.insert_str(0, &self.prefix);
        error
    }

    fn place(&self) -> String {
        escape(self.request.as_ref().map_or("", |request| &request.place))
    }

    fn note(&self, text: &str) {
        say(format!("offsight: {}{text}\n", self.prefix).as_bytes());
    }

    fn tell(&mut self, event: Event) -> Result<(), Error> {
        match event {
            Event::Warning(warning) => output::warning(&self.ranked(warning)),
            Event::Unusable(error) => return Err(error),
            Event::Refused(Refusal { text, diagnostic }) => output::refusal(&text, &diagnostic),
            Event::NextLine(line) => {
                self.note(&format!("{} has no code; the next line that has is {line}", self.place()))
            }
            Event::WithoutSource(frame) => output::basis(&frame.into(), Basis::Binary),
            Event::NoMatch { hits, is_optimised } => {
                let (code, times) =
                    (if is_optimised { "the optimised code of " } else { "" }, text::count(hits as usize, "time"));
                self.note(&format!("{code}{} was reached {times}, and the condition never held", self.place()));
            }
            Event::Match(found) => return self.on_match(&found),
            Event::Fatal => return self.on_fatal_signal(),
        }
        Ok(())
    }

    fn write_core(&mut self) -> Result<(), Error> {
        let Some(core) = &self.core else { return Ok(()) };
        let written = self.run.write_core(core)?;
        let replacing = if written.has_replaced { ", in place of an earlier one" } else { "" };
        self.note(&format!("wrote the core `{}`{replacing}", escape(&written.path.to_string_lossy())));
        Ok(())
    }

    fn on_fatal_signal(&mut self) -> Result<(), Error> {
        // A launcher may not wait long once another rank has died, and the core can be explained later.
        self.write_core().unwrap_or_else(|error| output::error(&self.ranked(error)));
        let explanation = Session::from(self.run.hold()?).explain()?;
        let mut text = format!("offsight: {}", self.prefix).into_bytes();
        let _ = explain::write(&explanation, &mut text);
        say(&text);
        Ok(())
    }

    fn on_match(&mut self, found: &Match) -> Result<(), Error> {
        let is_first = !std::mem::replace(&mut self.has_matched, true);
        if found.refusal.is_none() && !found.values.is_empty() {
            self.print(found);
            return if is_first { self.write_core() } else { Ok(()) };
        }
        let outcome = self.run.hold().and_then(|frame| self.stop(found, frame));
        if outcome != Ok(Leaving::Continue) {
            self.run.stop_watching();
        }
        outcome.map(drop)
    }

    fn print(&mut self, found: &Match) {
        let texts = self.request.iter().flat_map(|request| &request.printed);
        let (mut parts, mut basis) = (Vec::new(), Basis::Source);
        for ((text, value), was_refused) in texts.zip(&found.values).zip(&mut self.was_refused) {
            let shown = match value {
                Ok(answer) => {
                    basis = basis.max(answer.basis);
                    let notes = answer.notes.iter().filter(|note| !note.names_missing_code());
                    notes.fold(answer.value.clone(), |value, note| format!("{value} ({note})"))
                }
                Err(refusal) => {
                    if !std::mem::replace(was_refused, true) {
                        output::refusal(text, refusal);
                    }
                    format!("<{refusal}>")
                }
            };
            parts.push(format!("{} = {shown}", escape(text.trim())));
        }
        let thread = if found.thread == self.run.pid() { String::new() } else { format!(" [{}]", found.thread) };
        say(format!("{}{}{thread}: {}\n", self.prefix, found.label, parts.join(", ")).as_bytes());
        output::basis(&found.frame.clone().into(), basis);
    }

    /// Shows a match at which all threads are stopped.
    fn stop(&mut self, found: &Match, frame: Frame) -> Result<Leaving, Error> {
        let session = Session::from(frame);
        let why = match (&found.refusal, self.request.as_ref().and_then(|request| request.condition.as_ref())) {
            (Some(_), _) => ", because the condition has no value".into(),
            (None, Some(condition)) => format!(", where `{}` holds", escape(condition.trim())),
            (None, None) => String::new(),
        };
        self.note(&format!("stopped at hit {} of {}{why}", found.hits, found.label));
        found.refusal.iter().for_each(|refusal| output::refusal(&refusal.text, &refusal.diagnostic));
        // The ranks of a job cannot share one terminal.
        let may_prompt = self.core.is_none() && self.prefix.is_empty();
        let terminal = may_prompt.then(|| self.run.terminal()).flatten();
        let written = self.write_core();
        let mut text = Vec::new();
        let _ = write_values(&session, &mut text);
        say(&text);
        written?;
        if terminal.is_none() {
            return Ok(Leaving::Quit);
        }
        output::aside("`continue` goes on to the next match, and `quit` lets the program run on without stops.");
        editor::interact(session, Prompt::for_running_program()).map_err(|failure| match failure {
            Failure::Unusable(error) => error,
            Failure::Output(error) => Error::new(format!("cannot use the terminal: {error}"), "write a core with -o"),
        })
    }
}

/// The line with its values. Without the source, the locals stand in for those.
fn write_values(session: &Session, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", text::place(session))?;
    match session.statement_values(Moment::Before) {
        Some(statement) if !statement.values.is_empty() || !statement.changing.is_empty() => {
            explain::write_statement(&statement, None, out)
        }
        _ => {
            if let Some((number, line)) = session.frame().line.zip(session.source_line()) {
                writeln!(out, "{number} | {line}")?;
            }
            session.locals().iter().try_for_each(|local| writeln!(out, "     {}", text::local(local)))
        }
    }
}
