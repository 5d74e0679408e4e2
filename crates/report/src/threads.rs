//! `threads`.

mod lanes;
mod locals;

use std::collections::HashMap;
use std::io::Write;

use offsight_session::Session;
use offsight_workspace::{Error, FrameInfo, Rest, ThreadInfo};

pub(crate) use self::lanes::write_ranges;
use self::locals::{StackLocals, StackWriter};
use crate::stack::Listing;
use crate::{Outcome, Status, hang, json, names};

const SIGNALS: [&str; 15] =
    ["HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM"];

pub(crate) const PARTIAL: &str = "  their locals are alike as far as shown";

/// Threads that have the same stack, and the same locals if those were read.
struct Group {
    threads: Vec<ThreadInfo>,
    frames: Vec<FrameInfo>,
    locals: StackLocals,
    /// Their long values could not be compared in full.
    is_partial: bool,
}

/// What `threads` is asked for.
#[derive(Clone, Copy, Default)]
pub struct Form {
    pub is_json: bool,
    pub has_locals: bool,
    pub listing: Listing,
}

impl Form {
    fn locals(self, session: &Session, thread: usize, frames: &[FrameInfo]) -> Result<StackLocals, Error> {
        if !self.has_locals {
            return Ok(StackLocals::default());
        }
        StackLocals::read(session, thread, frames, (!self.is_json).then_some(self.listing))
    }
}

fn groups(session: &Session, form: Form) -> Result<Vec<Group>, Error> {
    let mut groups: Vec<Group> = Vec::new();
    let mut by_stack: HashMap<Vec<FrameInfo>, Vec<usize>> = HashMap::new();
    for thread in session.threads() {
        let frames: Vec<FrameInfo> = session.frames(thread.number)?.collect();
        let locals = form.locals(session, thread.number, &frames)?;
        let alike = by_stack.entry(frames.clone()).or_default();
        match alike.iter().find_map(|index| Some((*index, groups[*index].locals.shared_rest(&locals)?))) {
            Some((index, rest)) => {
                groups[index].threads.push(thread);
                groups[index].is_partial |= rest == Rest::Unread;
            }
            None => {
                alike.push(groups.len());
                groups.push(Group { threads: vec![thread], frames, locals, is_partial: false });
            }
        }
    }
    Ok(groups)
}

/// Numbers that follow each other become a range.
fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    });
    runs.collect::<Vec<_>>().join(", ")
}

pub(crate) fn heading(threads: &[ThreadInfo]) -> String {
    let list = |field: fn(&ThreadInfo) -> usize| ranges(&threads.iter().map(field).collect::<Vec<_>>());
    let plural = if threads.len() == 1 { "" } else { "s" };
    let mut text =
        format!("thread{plural} {} (id{plural} {})", list(|thread| thread.number), list(|thread| thread.id as usize));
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

/// On a GPU, this moves the session's place if it reads locals.
pub fn list(session: &mut Session, form: Form, out: &mut dyn Write) -> Outcome {
    if let Some(stop) = session.gpu_stop() {
        return lanes::list(session, &stop, form, out);
    } else if session.threads().is_empty() {
        return Err(Error::new("an executable alone has no threads", "give --core or --pid").into());
    }
    let (barriers, groups) = (session.barriers()?, groups(session, form)?);
    let mut writer = StackWriter::new(form.listing);
    for (index, group) in groups.iter().enumerate() {
        if form.is_json {
            let (threads, frames) =
                (json::list(&group.threads), json::Frame::stack(&group.frames, &group.locals.values));
            let barriers = hang::json_of(&barriers, &group.threads);
            json::write(out, &json::ThreadGroup { threads, frames, barriers, partial: group.is_partial })?;
        } else {
            writeln!(out, "{}{}", if index == 0 { "" } else { "\n" }, heading(&group.threads))?;
            if group.is_partial {
                writeln!(out, "{PARTIAL}")?;
            }
            writer.write(Some(group.threads[0].number), &group.frames, &group.locals, out)?;
        }
    }
    if !form.is_json {
        hang::write(&barriers, out)?;
    }
    Ok(Status::Answered)
}

/// A line for each thread, with the frame that choosing it leads to.
pub fn overview(session: &Session, out: &mut dyn Write) -> Outcome {
    let threads = session.threads();
    let labels: Vec<String> = threads.iter().map(|thread| heading(std::slice::from_ref(thread))).collect();
    for (thread, label) in threads.iter().zip(&labels) {
        let mark = if session.thread() == Some(thread.number) { '>' } else { ' ' };
        let frame = session.stop().thread(thread.number).map(|frame| frame.info());
        let room = names::WIDTH.saturating_sub(label.len());
        writeln!(
            out,
            "{mark} {label}: {}",
            frame.map_or_else(|error| error.cause, |frame| names::frame(&frame, room))
        )?;
    }
    Ok(Status::Answered)
}
