//! `threads`.

mod lanes;

use std::collections::HashMap;
use std::io::{self, Write};

use offsight_session::Session;
use offsight_workspace::{Error, FrameInfo, Local, ThreadInfo};

pub(crate) use self::lanes::write_ranges;
use crate::{Outcome, Status, hang, json, text};

/// Finding a frame by its number walks the stack, and runaway recursion leaves many thousands.
const MAX_FRAMES_WITH_LOCALS: usize = 1024;
const SIGNALS: [&str; 15] =
    ["HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM"];

/// Threads that have the same stack, and the same locals if those were read.
struct Group {
    threads: Vec<ThreadInfo>,
    frames: Vec<FrameInfo>,
    locals: Vec<Vec<Local>>,
}

fn locals_by_frame(session: &mut Session, frames: usize) -> Result<Vec<Vec<Local>>, Error> {
    (0..frames.min(MAX_FRAMES_WITH_LOCALS))
        .map(|number| session.select_frame(number).map(|()| session.locals()))
        .collect()
}

fn groups(session: &mut Session, with_locals: bool) -> Result<Vec<Group>, Error> {
    let mut groups: Vec<Group> = Vec::new();
    let mut by_stack: HashMap<Vec<FrameInfo>, Vec<usize>> = HashMap::new();
    for thread in session.threads() {
        let frames: Vec<FrameInfo> = session.frames(thread.number)?.collect();
        let mut locals = Vec::new();
        if with_locals {
            session.select_thread(thread.number)?;
            locals = locals_by_frame(session, frames.len())?;
        }
        let alike = by_stack.entry(frames.clone()).or_default();
        match alike.iter().find(|index| groups[**index].locals == locals) {
            Some(index) => groups[*index].threads.push(thread),
            None => {
                alike.push(groups.len());
                groups.push(Group { threads: vec![thread], frames, locals });
            }
        }
    }
    Ok(groups)
}

fn heading(threads: &[ThreadInfo]) -> String {
    let list = |field: fn(&ThreadInfo) -> String| threads.iter().map(field).collect::<Vec<_>>().join(", ");
    let plural = if threads.len() == 1 { "" } else { "s" };
    let mut text = format!(
        "thread{plural} {} (id{plural} {})",
        list(|thread| thread.number.to_string()),
        list(|thread| thread.id.to_string())
    );
    for (number, signal) in threads.iter().filter_map(|thread| Some((thread.number, thread.signal?))) {
        let name = SIGNALS
            .iter()
            .zip(1..)
            .find(|(_, known)| *known == signal)
            .map_or_else(|| format!("signal {signal}"), |(name, _)| format!("SIG{name}"));
        text += &if threads.len() == 1 {
            format!(", stopped by {name}")
        } else {
            format!("; {name} stopped thread {number}")
        };
    }
    text
}

fn write_frames(frames: &[FrameInfo], locals: &[Vec<Local>], out: &mut dyn Write) -> io::Result<()> {
    for frame in frames {
        writeln!(out, "  #{:<2} {frame}", frame.number)?;
        locals
            .get(frame.number)
            .into_iter()
            .flatten()
            .try_for_each(|local| writeln!(out, "        {}", text::local(local)))?;
    }
    Ok(())
}

/// This moves the session's place if it reads locals.
pub fn list(session: &mut Session, as_json: bool, with_locals: bool, out: &mut dyn Write) -> Outcome {
    if let Some(stop) = session.gpu_stop() {
        return lanes::list(session, &stop, as_json, with_locals, out);
    } else if session.threads().is_empty() {
        return Err(Error::new("an executable alone has no threads", "give --core or --pid").into());
    }
    let barriers = session.barriers()?;
    for (index, group) in groups(session, with_locals)?.iter().enumerate() {
        if as_json {
            let (threads, frames) = (json::list(&group.threads), json::Frame::stack(&group.frames, &group.locals));
            json::write(
                out,
                &json::ThreadGroup { threads, frames, barriers: hang::json_of(&barriers, &group.threads) },
            )?;
        } else {
            writeln!(out, "{}{}", if index == 0 { "" } else { "\n" }, heading(&group.threads))?;
            write_frames(&group.frames, &group.locals, out)?;
        }
    }
    if !as_json {
        hang::write(&barriers, out)?;
    }
    Ok(Status::Answered)
}
