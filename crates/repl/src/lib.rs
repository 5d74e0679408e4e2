//! The commands of the prompt. A terminal and an editor's debug console both run them.

mod complete;
mod job;
mod list;
mod machine;

use std::io::{self, Write};

pub use complete::complete;
pub use job::JobPrompt;
use offsight_report::place::{Selection, coordinates};
use offsight_report::stack::{Detail, Listing};
use offsight_report::{Failure, Line, Outcome, Status, Streams, plain, scan, threads, whois};
use offsight_session::Session;
use offsight_workspace::Error;

/// Each command's name, its operand and what it does.
const COMMANDS: &[(&str, &str, &str)] = &[
    ("print", "EXPR", "evaluate it; also `p`, or EXPR alone, and `p/x EXPR` with a format"),
    ("whatis", "EXPR", "the type of an expression"),
    ("ptype", "EXPR", "the layout of a type, or of an expression's type"),
    ("suggest", "EXPR", "the C++ to add so that a plain debugger can evaluate it"),
    ("lower", "EXPR", "the same expression in plain C"),
    ("where", "CONDITION", "the places where it holds; `--for 'i in 0..n'` and other options come first"),
    ("table", "EXPR", "its value at each place, or its elements; `;` parts columns; options as for `where`"),
    ("whois", "ADDRESS", "say what an address is; `--mappings` lists OpenMP's"),
    ("explain", "", "what happened, with the values of the statement"),
    ("locals", "", "the frame's parameters and locals"),
    ("list", "[PLACE]", "ten lines of the source, here or at a LINE, FILE:LINE or FUNCTION"),
    ("bt", "[N|-N|all]", "the thread's stack, its N innermost or outermost frames, or all of them unfolded"),
    ("threads", "", "every stack, with equal ones grouped"),
    ("info", "WHAT", "`threads`, `registers`, `locals` or `args`"),
    ("x", "/NFU ADDRESS", "memory, with gdb's letters, as in `x/4xg &v`"),
    ("disassemble", "[ADDRESS]", "the instructions around the pc or an address"),
    ("thread", "[N|X,Y,Z]", "move to a thread, on a GPU by its threadIdx"),
    ("block", "X,Y,Z", "on a GPU, move to a block; `thread X,Y,Z` may follow"),
    ("frame", "[N|FUNCTION]", "move to a frame; also `f`"),
    ("up", "[N]", "move towards the callers"),
    ("down", "[N]", "move towards the callees"),
    ("continue", "", "with `offsight run`, go on to the next match; also `c`"),
    ("help", "", "this text"),
    ("quit", "", "leave; also Ctrl-D. Ctrl-C cancels a command"),
];

/// `bt N` folds nothing up to this many frames.
const SCREEN: usize = 40;

const HELP_ENDING: &str =
    "`$name = EXPR` keeps a value. `$1` is the first result, `$` the last and `$$` the one before.
For a variable that has a command's name, write `print up` or `(up)`.";

/// What one command leaves for the next.
#[derive(Default)]
pub struct Prompt {
    lister: list::Lister,
    can_continue: bool,
    pub leaving: Leaving,
    /// The latest line, if it was an expression, and its number in the history if it has one.
    pub evaluated: Option<(String, Option<usize>)>,
}

/// How the user leaves the prompt.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Leaving {
    #[default]
    Quit,
    Continue,
}

impl Prompt {
    pub fn for_running_program() -> Prompt {
        Prompt { can_continue: true, ..Prompt::default() }
    }

    /// `None` means that the user leaves.
    pub fn execute(
        &mut self,
        session: &mut Session,
        line: &Line,
        streams: &mut Streams<'_>,
    ) -> io::Result<Option<Status>> {
        self.evaluated = None;
        let outcome = match line.expression().map(str::trim) {
            Ok("quit" | "exit") => return Ok(None),
            Ok(word @ ("continue" | "cont" | "c")) if self.can_continue && !is_variable(session, word) => {
                self.leaving = Leaving::Continue;
                return Ok(None);
            }
            Ok("continue") => {
                let remedy = "a process of --pid goes on after `quit`; to stop at a line, use `offsight run --at`";
                Err(Error::new("only a program that `offsight run` has stopped can continue", remedy).into())
            }
            Ok(text) => self.as_in_gdb(session, text, streams).unwrap_or_else(|| self.dispatch(session, text, streams)),
            Err(refusal) => {
                streams.refusal(&line.text, &refusal);
                Ok(Status::Refused)
            }
        };
        status_of(outcome, streams).map(Some)
    }

    /// The commands whose names are common names of variables too. Where the line can mean the variable, it does.
    fn as_in_gdb(&mut self, session: &mut Session, text: &str, streams: &mut Streams<'_>) -> Option<Outcome> {
        let (word, operand) = split_command(text);
        let could_continue = !starts_with_word(operand);
        if word == "x"
            && let Some((letters, address)) = operand.strip_prefix('/').and_then(|rest| rest.split_once(' '))
            && let Some(examine) = machine::Examine::parse(letters)
        {
            let is_division = !letters.contains(char::is_alphabetic) || is_spaced_operator(address);
            return (starts_with_word(address) || !is_division || !is_variable(session, word))
                .then(|| examine.run(session, address, streams));
        }
        let is_command = matches!(word, "x" | "f" | "l" | "list" | "i" | "info" | "disassemble" | "disas");
        let is_expression = matches!(text, "x" | "i") || is_spaced_operator(operand);
        if !is_command || is_expression || could_continue && is_variable(session, word) {
            return None;
        }
        Some(match word {
            "x" if operand.starts_with('/') => {
                Err(Error::new("`x` needs a format and an address", "write `x/4xg ADDRESS`").into())
            }
            "x" => machine::Examine::parse("")?.run(session, operand, streams),
            "f" if could_continue && !operand.is_empty() => return None,
            "f" => self.dispatch(session, &format!("frame {operand}"), streams),
            "l" | "list" => self.lister.list(session, operand, streams.out),
            "i" | "info" => info(session, operand, streams),
            _ => machine::disassemble(session, operand, streams),
        })
    }

    fn dispatch(&mut self, session: &mut Session, text: &str, streams: &mut Streams<'_>) -> Outcome {
        let (word, operand) = split_command(text);
        let number = operand.parse::<usize>().ok();
        let steps = if operand.is_empty() { Some(1) } else { number };
        match (word, operand, steps) {
            ("print", "", _) | ("suggest" | "lower" | "whatis" | "ptype", "", _) => {
                return Err(Error::new(format!("`{word}` needs an expression"), format!("write `{word} EXPR`")).into());
            }
            ("print", ..) => return self.evaluate(session, operand, streams),
            ("p", ..) if !operand.is_empty() && !continues_variable(session, text) => {
                return self.evaluate(session, operand, streams);
            }
            ("suggest", ..) => return plain::suggest(session, &[operand], streams),
            ("lower", ..) => return plain::lower(session, &operand.as_bytes().into(), streams),
            ("where" | "table", ..) if !operand.is_empty() && !continues_variable(session, text) => {
                return scan::answer_line(session, text, streams);
            }
            ("explain", "", _) => return offsight_report::explain::answer(session, streams.out),
            ("whois", ..) if !continues_variable(session, text) => {
                let Streams { out, aside, has_colour, .. } = streams;
                return whois::write(session, operand, *out, |text, refusal| {
                    _ = writeln!(aside, "{}", refusal.render(text, *has_colour))
                });
            }
            ("threads", "", _) => return write_threads(session, streams),
            ("locals", "", _) => return write_locals(session, false, streams.out),
            ("bt" | "backtrace" | "where", "", _) => return write_stack(session, None, false, streams),
            ("bt" | "backtrace", "all", _) => return write_stack(session, None, true, streams),
            ("bt" | "backtrace", ..) if let Ok(count) = operand.parse() => {
                return write_stack(session, Some(count), false, streams);
            }
            ("help", "", _) => {
                COMMANDS.iter().try_for_each(|(name, operand, what)| {
                    writeln!(streams.out, "  {:<23}{what}", format!("{name} {operand}"))
                })?;
                writeln!(streams.out, "{HELP_ENDING}")?;
            }
            ("thread" | "frame", "", _) => write_place(session, streams.out)?,
            ("thread" | "block", ..)
                if session.is_gpu() && operand.starts_with(|c: char| c.is_ascii_digit() || c == '(') =>
            {
                move_to_lane(session, word, operand)?;
                write_place(session, streams.out)?;
            }
            ("thread" | "up" | "down", _, Some(steps)) => {
                step(session, word, steps)?;
                write_place(session, streams.out)?;
            }
            ("frame", ..) if operand.starts_with(|c: char| c.is_alphanumeric() || c == '_' || c == '~') => {
                offsight_report::place::select_frame(session, operand)?;
                write_place(session, streams.out)?;
            }
            _ => return self.evaluate(session, text, streams),
        }
        Ok(Status::Answered)
    }

    fn evaluate(&mut self, session: &mut Session, text: &str, streams: &mut Streams<'_>) -> Outcome {
        match session.evaluate(text) {
            Ok(answer) => {
                let name = answer.history.map_or_else(|| text.to_string(), |number| format!("${number}"));
                streams.answer(&name, text, &answer)?;
                streams.basis(session, answer.basis);
                self.evaluated = Some((text.to_string(), answer.history));
            }
            Err(refusal) => {
                streams.refusal(text, &refusal);
                self.evaluated = Some((text.to_string(), None));
                return Ok(Status::Refused);
            }
        }
        Ok(Status::Answered)
    }
}

fn info(session: &mut Session, operand: &str, streams: &mut Streams<'_>) -> Outcome {
    let (topic, rest) = split_command(operand);
    let means = |whole: &str| !topic.is_empty() && whole.starts_with(topic);
    if means("registers") {
        machine::registers(session, rest, streams)
    } else if means("threads") && session.is_gpu() {
        write_threads(session, streams)
    } else if means("threads") {
        threads::overview(session, streams.out)
    } else if means("locals") || means("args") {
        write_locals(session, means("args"), streams.out)
    } else {
        Err(Error::new("`info` needs a topic", "write `info threads`, `registers`, `locals` or `args`").into())
    }
}

fn write_threads(session: &mut Session, streams: &mut Streams<'_>) -> Outcome {
    let listing = Listing { detail: streams.detail(), current: None };
    threads::list(session, threads::Form { listing, ..threads::Form::default() }, streams.out)
}

fn write_locals(session: &Session, only_parameters: bool, out: &mut dyn Write) -> Outcome {
    let mut locals = session.locals();
    locals.retain(|local| local.is_parameter || !only_parameters);
    match &locals[..] {
        [] if let Some(why) = session.place().why_no_locals() => writeln!(out, "{why}")?,
        [] => writeln!(out, "no {}", if only_parameters { "parameters" } else { "locals" })?,
        locals => locals.iter().try_for_each(|local| writeln!(out, "{}", offsight_report::text::local(local)))?,
    }
    Ok(Status::Answered)
}

/// A count that is negative is from the outermost frame.
fn write_stack(session: &Session, count: Option<isize>, is_all: bool, streams: &mut Streams<'_>) -> Outcome {
    let most = count.map_or(usize::MAX, isize::unsigned_abs);
    let detail = match streams.detail() {
        Detail::Folded if is_all || most <= SCREEN => Detail::Unfolded,
        detail => detail,
    };
    let listing = Listing { detail, current: Some(session.frame().number) };
    let mut all = session.frames(session.thread().unwrap_or(1))?;
    if count.is_some_and(isize::is_negative) {
        let frames: Vec<_> = all.collect();
        listing.write(&frames[frames.len().saturating_sub(most)..], streams.out)?;
    } else {
        listing.write(&all.by_ref().take(most).collect::<Vec<_>>(), streams.out)?;
        all.next().map_or(Ok(()), |_| writeln!(streams.out, "  more frames follow"))?;
    }
    Ok(Status::Answered)
}

/// The first word, and the rest.
fn split_command(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || c == '/').unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// `p + 1` and `p - q` are about a variable `p`, if there is one, and so for `table`.
/// `p -x`, `p *q` and `p/x n` are gdb's `print`.
fn continues_variable(session: &mut Session, text: &str) -> bool {
    let (word, operand) = split_command(text);
    is_spaced_operator(operand) && is_variable(session, word)
}

/// No expression goes on from a variable with a name or a number.
fn starts_with_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_' || c == '$')
}

fn is_spaced_operator(text: &str) -> bool {
    text.split_once(' ').is_some_and(|(first, _)| first.chars().all(|c| "+-*/%&|^<>=!?@".contains(c)))
}

/// A type or a template of that name, such as `std::list`, has no value.
fn is_variable(session: &Session, word: &str) -> bool {
    session.place().compiling(false).prepare(word).is_ok()
}

/// A lane that does not exist leaves the place as it was.
fn move_to_lane(session: &mut Session, command: &str, operand: &str) -> Result<(), Error> {
    let (block, thread) = match (command, operand.split_once("thread")) {
        ("thread", _) => (None, Some(operand)),
        (_, Some((block, thread))) => (Some(block), Some(thread)),
        (_, None) => (Some(operand), None),
    };
    let (block, lane) = (block.map(coordinates).transpose()?, thread.map(coordinates).transpose()?);
    let before = session.place();
    Selection { block, lane, ..Selection::default() }
        .select_lane(session)
        .or_else(|error| session.go_to(&before).and(Err(error)))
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

pub fn write_place(session: &Session, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", offsight_report::text::place(session))?;
    session.frame().line.zip(session.source_line()).map_or(Ok(()), |(number, text)| writeln!(out, "{number} | {text}"))
}

/// A command that fails is reported, and the prompt goes on. Only lost output ends it.
fn status_of(outcome: Result<Status, Failure>, streams: &mut Streams<'_>) -> io::Result<Status> {
    match outcome {
        Ok(status) => Ok(status),
        Err(Failure::Output(error)) => Err(error),
        Err(Failure::Unusable(error)) => {
            streams.error(&error);
            Ok(Status::Refused)
        }
    }
}
