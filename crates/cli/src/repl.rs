//! `repl`: its commands.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use offsight_session::Session;
use offsight_workspace::Error;

use crate::lines;
use crate::{editor, expressions, interrupt, output, place, scan};
use offsight_report::whois;
use offsight_report::{Failure, Line, Outcome, Status, threads};

/// Each command's name, its operand and what it does.
pub const COMMANDS: &[(&str, &str, &str)] = &[
    ("print", "EXPR", "evaluate it; also `p`, or EXPR alone, and `p/x EXPR` with a format"),
    ("whatis", "EXPR", "the type of an expression"),
    ("ptype", "EXPR", "the layout of a type, or of an expression's type"),
    ("suggest", "EXPR", "the C++ to add so that a plain debugger can evaluate it"),
    ("lower", "EXPR", "the same expression in plain C"),
    ("where", "CONDITION", "the places where it holds; `--for 'i in 0..n'` and other options come first"),
    ("table", "EXPR", "its value at each place, or its elements; options as for `where`"),
    ("whois", "ADDRESS", "say what an address is; `--mappings` lists OpenMP's"),
    ("locals", "", "the frame's parameters and locals"),
    ("bt", "", "the thread's stack"),
    ("threads", "", "every stack, with equal ones grouped"),
    ("thread", "[N|X,Y,Z]", "move to a thread, on a GPU by its threadIdx"),
    ("block", "X,Y,Z", "on a GPU, move to a block; `thread X,Y,Z` may follow"),
    ("frame", "[N|FUNCTION]", "move to a frame"),
    ("up", "[N]", "move towards the callers"),
    ("down", "[N]", "move towards the callees"),
    ("help", "", "this text"),
    ("quit", "", "leave; also Ctrl-D. Ctrl-C cancels a command"),
];

const HELP_ENDING: &str =
    "`$name = EXPR` keeps a value. `$1` is the first result, `$` the last and `$$` the one before.
For a variable that has a command's name, write `print up` or `(up)`.";

pub fn run(mut session: Session) -> Outcome {
    print_place(&session)?;
    if io::stdin().is_terminal() {
        return editor::interact(session);
    }
    let mut status = Status::Answered;
    for line in lines::gather(Some(Path::new("-")), Vec::new())? {
        let line = line?;
        let Some(next) = interrupt::ends(&mut session, |session| execute(session, &line))? else { break };
        status = status.max(next);
    }
    Ok(status)
}

/// `None` means that the user quit.
pub fn execute(session: &mut Session, line: &Line) -> io::Result<Option<Status>> {
    let outcome = match line.expression().map(str::trim) {
        Ok("quit" | "exit") => return Ok(None),
        Ok(text) => dispatch(session, text),
        Err(refusal) => {
            output::refusal(&line.text, &refusal);
            Ok(Status::Refused)
        }
    };
    match outcome {
        Ok(status) => Ok(Some(status)),
        Err(Failure::Output(error)) => Err(error),
        Err(Failure::Unusable(error)) => {
            output::error(&error);
            Ok(Some(Status::Refused))
        }
    }
}

/// The first word, and the rest.
pub fn split_command(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || c == '/').unwrap_or(text.len()));
    (word, rest.trim_start())
}

fn dispatch(session: &mut Session, text: &str) -> Outcome {
    let mut out = io::stdout();
    let (word, operand) = split_command(text);
    let number = operand.parse::<usize>().ok();
    let steps = if operand.is_empty() { Some(1) } else { number };
    match (word, operand, steps) {
        ("print", "", _) | ("suggest" | "lower" | "whatis" | "ptype", "", _) => {
            return Err(Error::new(format!("`{word}` needs an expression"), format!("write `{word} EXPR`")).into());
        }
        ("print", ..) => return evaluate(session, operand),
        ("p", ..) if !operand.is_empty() && !continues_variable(session, text) => return evaluate(session, operand),
        ("suggest", ..) => return expressions::print_suggestions(session, &[operand]),
        ("lower", ..) => return expressions::print_lowered(session, &operand.as_bytes().into()),
        ("where" | "table", ..) if !operand.is_empty() && !continues_variable(session, text) => {
            return scan::at_prompt(session, text);
        }
        ("whois", ..) if !continues_variable(session, text) => {
            return whois::write(session, operand, &mut out, output::refusal);
        }
        ("threads", "", _) => return threads::list(session, false, false, &mut out),
        ("locals", "", _) | ("info", "locals", _) => match &session.locals()[..] {
            [] if let Some(why) = session.place().why_no_locals() => writeln!(out, "{why}")?,
            [] => writeln!(out, "no locals")?,
            locals => locals.iter().try_for_each(|local| writeln!(out, "{}", offsight_report::text::local(local)))?,
        },
        ("bt" | "backtrace" | "where", "", _) => {
            let current = session.frame().number;
            for frame in session.frames(session.thread().unwrap_or(1))? {
                writeln!(out, "{} #{:<2} {frame}", if frame.number == current { '>' } else { ' ' }, frame.number)?;
            }
        }
        ("help", "", _) => {
            COMMANDS
                .iter()
                .try_for_each(|(name, operand, what)| writeln!(out, "  {:<20}{what}", format!("{name} {operand}")))?;
            writeln!(out, "{HELP_ENDING}")?;
        }
        ("thread" | "frame", "", _) => print_place(session)?,
        ("thread" | "block", ..)
            if session.is_gpu() && operand.starts_with(|c: char| c.is_ascii_digit() || c == '(') =>
        {
            move_to_lane(session, word, operand)?;
            print_place(session)?;
        }
        ("thread" | "up" | "down", _, Some(steps)) => {
            step(session, word, steps)?;
            print_place(session)?;
        }
        ("frame", ..) if operand.starts_with(|c: char| c.is_alphanumeric() || c == '_' || c == '~') => {
            offsight_report::place::select_frame(session, operand)?;
            print_place(session)?;
        }
        _ => return evaluate(session, text),
    }
    Ok(Status::Answered)
}

/// `p + 1` and `p - q` are about a variable `p`, if there is one, and so for `table`.
/// `p -x`, `p *q` and `p/x n` are gdb's `print`.
fn continues_variable(session: &mut Session, text: &str) -> bool {
    let (word, operand) = split_command(text);
    let is_spaced_operator =
        operand.split_once(' ').is_some_and(|(first, _)| first.chars().all(|c| "+-*/%&|^<>=!?@".contains(c)));
    is_spaced_operator && session.complete(word).candidates.iter().any(|name| name == word)
}

/// A lane that does not exist leaves the place as it was.
fn move_to_lane(session: &mut Session, command: &str, operand: &str) -> Result<(), Error> {
    let (block, thread) = match (command, operand.split_once("thread")) {
        ("thread", _) => (None, Some(operand)),
        (_, Some((block, thread))) => (Some(block), Some(thread)),
        (_, None) => (Some(operand), None),
    };
    let before = session.place();
    place::select_lane(session, block, thread).or_else(|error| session.go_to(&before).and(Err(error)))
}

fn step(session: &mut Session, command: &str, number: usize) -> Result<(), Error> {
    let current = session.frame().number;
    match command {
        "thread" => session.select_thread(number),
        "up" => session.select_frame(current.saturating_add(number)),
        _ => session.select_frame(
            current
                .checked_sub(number)
                .ok_or_else(|| Error::new("frame 0 is the innermost", "`bt` lists the frames"))?,
        ),
    }
}

fn print_place(session: &Session) -> io::Result<()> {
    let mut out = io::stdout();
    writeln!(out, "{}", offsight_report::text::place(session))?;
    session.frame().line.zip(session.source_line()).map_or(Ok(()), |(number, text)| writeln!(out, "{number} | {text}"))
}

fn evaluate(session: &mut Session, text: &str) -> Outcome {
    match session.evaluate(text) {
        Ok(answer) => {
            let name = answer.history.map_or_else(|| text.to_string(), |number| format!("${number}"));
            output::answer(&name, text, &answer)?;
            output::basis(session, answer.basis);
        }
        Err(refusal) => {
            output::refusal(text, &refusal);
            return Ok(Status::Refused);
        }
    }
    Ok(Status::Answered)
}
