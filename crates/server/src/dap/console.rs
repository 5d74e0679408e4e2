//! The debug console, which is the repl.
//!
//! It follows the client's frame whenever that changes. The protocol cannot move a client to a frame, so `up` moves the
//! console alone. It can move it to a thread.

use std::cell::RefCell;
use std::io::{self, Write};

use offsight_repl::Prompt;
use offsight_report::{Notes, Status, Streams};
use offsight_session::{Session, enter};
use serde_json::json;

use super::failure::{Failure, Kind, Reply};
use super::instantiation;
use super::program::Program;
use super::threads::Seen;
use super::variables::{Describer, ValueFormat};
use crate::bounded::Bounded;

pub struct Console {
    pub session: Session,
    pub notes: Notes,
    prompt: Prompt,
    /// The client's frame at the latest line.
    followed: Option<i64>,
}

impl Console {
    pub fn new(session: Session) -> Console {
        Console { session, notes: Notes::default(), prompt: Prompt::default(), followed: None }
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

pub fn follow(program: &mut Program, frame_id: Option<i64>) -> Result<(), Failure> {
    if let Some(id) = frame_id.filter(|id| program.console.followed != Some(*id)) {
        program.console.session.go_to(&program.threads.frame(id)?.frame)?;
        program.console.followed = frame_id;
    }
    Ok(())
}

/// What the lines print, and how they went. There is no status after `quit`.
fn run(Console { session, notes, prompt, .. }: &mut Console, lines: &str) -> (String, Option<Status>) {
    let (screen, mut status, mut cut) = (RefCell::default(), Some(Status::Answered), String::new());
    let mut streams = Streams { out: &mut Screen(&screen), aside: &mut Screen(&screen), has_colour: false, notes };
    prompt.evaluated = None;
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//")) {
        match prompt.execute(session, &line.as_bytes().into(), &mut streams) {
            Ok(Some(next)) => status = status.max(Some(next)),
            Ok(None) => {
                status = None;
                break;
            }
            Err(full) => {
                cut = format!("\n{full}");
                break;
            }
        }
    }
    (screen.take().text().trim_end().to_string() + &cut, status)
}

pub fn execute(program: &mut Program, lines: &str, frame_id: Option<i64>) -> Reply {
    follow(program, frame_id)?;
    let (before, _) = program.threads.id_of(&program.console.session.place());
    let (text, status) = run(&mut program.console, lines);
    let frame = program.console.session.place();
    let (thread, is_new) = program.threads.id_of(&frame);
    if is_new {
        program.events.push(("thread", json!({ "reason": "started", "threadId": thread })));
    }
    if thread != before {
        program.select(&frame);
        program.announce();
    }
    let evaluated = program.console.prompt.evaluated.take();
    if let Some((expression, _)) = &evaluated {
        instantiation::offer(program, &frame, expression);
    }
    match status {
        Some(Status::Answered) => {}
        Some(Status::Refused) => return Err(Failure::new(Kind::Refused, text)),
        None => program.events.push(("terminated", json!({}))),
    }

    // Evaluating again gives a value with its address and its name, unless `$` now means something else.
    let again = match evaluated {
        Some((expression, _)) if !expression.contains('$') => Some(expression),
        Some((_, history)) => history.map(|number| format!("${number}")),
        None => None,
    };
    let value = again.and_then(|text| enter(&program.console.session, |context| context.inspect(&text)).ok());
    let mut describer = Describer { program, seen: &Seen { frame, thread }, format: ValueFormat::default() };
    let mut result =
        value.map_or(json!({ "variablesReference": 0 }), |it| describer.value("result", &it, &it.answer()));
    result["result"] = json!(text);
    Ok(result)
}
