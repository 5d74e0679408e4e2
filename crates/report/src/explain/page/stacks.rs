//! The stacks, folded as in the terminal, with the locals of the frames that stay in view.

use std::collections::HashMap;

use offsight_analysis::Explanation;
use offsight_session::Session;
use offsight_workspace::{Context, FrameInfo, Stop, Variables, escape};
use serde::Serialize;

use super::locals::{self, Node};
use super::source::Excerpt;
use crate::stack::{Listing, Row};
use crate::text::count;
use crate::{names, threads};

const MAX_STACKS: usize = 64;
const MAX_ROWS: usize = 200;
/// How many of the frames behind a fold are listed.
const MAX_FOLDED: usize = 40;
/// How many frames of the whole page have their locals.
const MAX_WITH_LOCALS: usize = 100;
/// How many parts of its locals the explained frame has, and any other.
const FIRST_BUDGET: u64 = 2000;
const OTHER_BUDGET: u64 = 200;

#[derive(Serialize)]
pub(super) struct Stacks {
    shown: Vec<Stack>,
    more: usize,
    /// Why no frame has locals.
    no_locals: Option<String>,
}

#[derive(Serialize)]
struct Stack {
    heading: String,
    /// Whose locals they are, if several share the stack.
    remark: String,
    is_open: bool,
    rows: Vec<Entry>,
    more: usize,
}

#[derive(Default, Serialize)]
struct Entry {
    label: String,
    function: String,
    place: String,
    /// The frame with nothing left out.
    whole: String,
    is_library: bool,
    is_current: bool,
    folded: Vec<Entry>,
    more: usize,
    excerpt: Option<Excerpt>,
    locals: Vec<Node>,
    no_locals: Option<String>,
}

/// Threads or lanes that have one stack.
struct Group {
    heading: String,
    remark: String,
    frames: Vec<FrameInfo>,
    /// Where the locals are read: a stop, and a thread of it.
    first: Option<(Stop, usize)>,
    is_explained: bool,
}

impl Entry {
    fn of(frame: &FrameInfo) -> Entry {
        let function = frame.readable_function().or(frame.pc.map(|pc| format!("{pc:#x}"))).unwrap_or_default();
        let line = frame.file.as_ref().and_then(|file| file.file_name()).zip(frame.line);
        let mut place = line.map(|(file, line)| format!("{}:{line}", file.display())).or(frame.module.clone());
        for (_, remark) in [(frame.is_inlined, " (inlined)"), (frame.is_guessed, " (guessed)")].iter().filter(|it| it.0)
        {
            *place.get_or_insert_default() += remark;
        }
        Entry {
            label: format!("#{}", frame.number),
            function: escape(&names::shorten(&function, 80)),
            place: escape(&place.unwrap_or_default()),
            whole: frame.to_string(),
            is_library: frame.is_library,
            ..Entry::default()
        }
    }
}

fn thread_groups(session: &Session, explanation: &Explanation, locals: Option<&Stop>) -> Vec<Group> {
    let (mut all, mut by_stack) = (Vec::<(Vec<_>, Vec<FrameInfo>)>::new(), HashMap::new());
    let mut ordered = session.threads();
    ordered.sort_by_key(|thread| Some(thread.number) != explanation.thread);
    for thread in ordered {
        let frames: Vec<FrameInfo> = session.frames(thread.number).into_iter().flatten().collect();
        // The explained thread stands alone.
        let index = *by_stack.entry((all.is_empty(), frames.clone())).or_insert(all.len());
        if index == all.len() {
            all.push((Vec::new(), frames));
        }
        all[index].0.push(thread);
    }
    let group = |(index, (threads, frames)): (usize, (Vec<offsight_workspace::ThreadInfo>, _))| Group {
        heading: threads::heading(&threads),
        remark: if threads.len() > 1 {
            format!("with the locals of thread {}", threads[0].number)
        } else {
            String::new()
        },
        first: locals.map(|stop| (stop.clone(), threads[0].number)),
        frames,
        is_explained: index == 0,
    };
    all.into_iter().enumerate().map(group).collect()
}

fn lane_groups(session: &Session, explanation: &Explanation) -> Vec<Group> {
    let own = session.lane().filter(|_| !explanation.stack.is_empty());
    let explained = own.map(|lane| Group {
        heading: lane.to_string(),
        remark: String::new(),
        frames: explanation.stack.clone(),
        first: Some((session.stop().clone(), 1)),
        is_explained: true,
    });
    let others = session.lane_groups().unwrap_or_default().into_iter();
    let others = others.filter(|group| group.count > 1 || Some(group.first) != own).map(|group| {
        let first = group.first;
        Group {
            heading: format!("{}{}", count(group.count, "lane"), if group.is_at_fault { ", at fault" } else { "" }),
            remark: format!("with the locals of {first}"),
            first: session.stop().seen_from(Some(first.grid), first.block, first.thread).ok().map(|stop| (stop, 1)),
            frames: group.frames,
            is_explained: false,
        }
    });
    explained.into_iter().chain(others).collect()
}

impl Stack {
    fn of(session: &Session, group: Group, current: Option<usize>, with_locals: &mut usize) -> Stack {
        let rows = Listing { current, ..Listing::default() }.rows(&group.frames);
        let innermost = group.first.as_ref().and_then(|(stop, thread)| stop.thread(*thread).ok());
        let mut entry = |row: &Row<'_>| {
            let Row::Frame(frame) = row else {
                let folded: Vec<Entry> = row.frames().iter().take(MAX_FOLDED).map(Entry::of).collect();
                let more = row.frames().len() - folded.len();
                return Entry {
                    label: row.label(),
                    function: row.text(),
                    is_library: true,
                    folded,
                    more,
                    ..Entry::default()
                };
            };
            let mut entry = Entry { is_current: Some(frame.number) == current, ..Entry::of(frame) };
            if (!frame.is_library || entry.is_current) && *with_locals < MAX_WITH_LOCALS {
                *with_locals += 1;
                let own = innermost.as_ref().and_then(|innermost| innermost.numbered(frame.number).ok());
                if let Some(own) = own.filter(|own| own.info().function == frame.function) {
                    // The lines of a file that has changed would be another program's.
                    let source = Context::enter(&own, &Variables::new(), |context| context.checked_source());
                    if !entry.is_current && source.is_some_and(|found| found.is_ok()) {
                        entry.excerpt = Excerpt::of_frame(session, frame);
                    }
                    entry.locals = locals::of(&own, if entry.is_current { FIRST_BUDGET } else { OTHER_BUDGET });
                    entry.no_locals =
                        own.why_no_locals().filter(|_| frame.line.is_some()).map(|why| escape(&why.cause));
                }
            }
            entry
        };
        Stack {
            heading: group.heading.clone(),
            remark: group.remark.clone(),
            is_open: group.is_explained,
            rows: rows.iter().take(MAX_ROWS).map(&mut entry).collect(),
            more: rows.len().saturating_sub(MAX_ROWS),
        }
    }
}

impl Stacks {
    pub fn of(session: &Session, explanation: &Explanation) -> Stacks {
        // The page is handed on, so it must have no more of the environment than a snapshot has.
        let cleared = (!session.is_gpu()).then(|| session.stop().as_snapshot());
        let groups = match &cleared {
            Some(cleared) => thread_groups(session, explanation, cleared.as_ref().ok()),
            None => lane_groups(session, explanation),
        };
        let (more, mut with_locals) = (groups.len().saturating_sub(MAX_STACKS), 0);
        let stack = |group: Group| {
            let current = explanation.frame.as_ref().filter(|_| group.is_explained).map(|frame| frame.number);
            Stack::of(session, group, current, &mut with_locals)
        };
        let shown = groups.into_iter().take(MAX_STACKS).map(stack).collect();
        Stacks { shown, more, no_locals: cleared.and_then(Result::err).map(|error| escape(&error.cause)) }
    }
}
