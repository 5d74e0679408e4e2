//! A job on other nodes. Only stacks and the text of values come from there.
//!
//! Its ranks are not held between requests. So a frame is asked for by its function, which lasts while the rank spins in MPI.

use offsight_analysis::Cause;
use offsight_ranks::{Job, Name, Place, StackGroup};
use offsight_repl::JobPrompt;
use offsight_report::{Notes, job};
use offsight_workspace::{Error, FrameInfo, Local, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::console::Transcript;
use super::dialect::Dialect;
use super::failure::{Failure, Reply, parse};
use super::program::{Attach, stopped};
use super::{ranks, stacks, threads};

/// A frame's id is its thread's times this, plus its index. A group has fewer frames.
const FRAMES: usize = 1024;

/// A group, and the rank that stands for it.
struct Thread {
    member: Name,
    group: StackGroup,
}

pub struct RemoteJob {
    connection: Connection,
    dialect: Dialect,
    prompt: JobPrompt,
    notes: Notes,
    threads: Vec<Thread>,
    cause: Cause,
    explanation: String,
    selected: usize,
    /// The events that follow the running request's response.
    pub events: Vec<(&'static str, Value)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Arguments {
    thread_id: usize,
    frame_id: Option<usize>,
    variables_reference: usize,
    start_frame: usize,
    levels: usize,
    expression: String,
    context: String,
}

fn only_here(what: &str) -> Failure {
    let cause = format!("the ranks are on other nodes, and {what}");
    Error::new(cause, "add a watch, or attach on a rank's own node with its `pid`").into()
}

impl RemoteJob {
    pub fn open(job: Job, attach: &Attach, dialect: Dialect, connection: Connection) -> Result<RemoteJob, Failure> {
        let (explained, mut text) = (ranks::survey(&job, &connection)?, Vec::new());
        // Nothing fails to write to memory.
        job::write_whole_explanation(&explained, &mut text).ok();
        let wanted = attach.open.place.member().flatten().or(explained.answer.lead);
        let wanted = wanted.map(|name| job.member(&name).map(|member| member.name.clone())).transpose()?;
        let thread = |group: StackGroup| {
            let member = wanted.clone().filter(|name| group.members.contains(name)).or(group.members.first())?;
            Some(Thread { member, group })
        };
        let threads: Vec<Thread> = job.stacks(false)?.answer.into_iter().filter_map(thread).collect();
        Ok(RemoteJob {
            connection,
            dialect,
            prompt: JobPrompt::new(job, Place::default()),
            notes: Notes::default(),
            selected: threads.iter().position(|thread| Some(&thread.member) == wanted.as_ref()).unwrap_or(0) + 1,
            threads,
            cause: explained.answer.cause.unwrap_or_default(),
            explanation: String::from_utf8_lossy(&text).trim_end().into(),
            events: Vec::new(),
        })
    }

    pub fn announce(&mut self) {
        self.events.push(("stopped", stopped(self.selected, self.cause, &self.explanation)));
    }

    fn thread(&self, id: usize) -> Result<&Thread, Failure> {
        let found = id.checked_sub(1).and_then(|index| self.threads.get(index));
        found.ok_or_else(|| Failure::invalid(format!("there is no thread with the id {id}")))
    }

    /// The frame's rank alone, and the place in it.
    fn place(&self, id: usize) -> Result<(Job, Place), Failure> {
        let unknown = || Failure::invalid(format!("there is no frame with the id {id}"));
        let Thread { member, group } = self.thread(id / FRAMES).map_err(|_| unknown())?;
        let function = &group.frames.get(id % FRAMES).ok_or_else(unknown)?.function;
        let is_innermost = group.frames[..id % FRAMES].iter().all(|inner| inner.function != *function);
        let (Some(function), true, [thread]) = (function, is_innermost, &group.threads[..]) else {
            return Err(only_here(
                "a frame is found there only as its function's innermost, in a group of one thread each",
            ));
        };
        let mut place = Place::default();
        (place.thread, place.frame) = (Some(*thread), Some(function.clone()));
        Ok((self.prompt.job().only(member), place))
    }

    fn stack(&self, Arguments { thread_id, start_frame, levels, .. }: Arguments) -> Reply {
        let frames = &self.thread(thread_id)?.group.frames;
        let describe = |(index, info): (usize, &FrameInfo)| {
            let file = info.file.as_deref().filter(|file| file.is_file());
            let source = file.and_then(|file| Some(json!({ "path": self.dialect.path(file)? })));
            stacks::frame(thread_id * FRAMES + index, info, source, self.dialect)
        };
        let page = frames.iter().enumerate().skip(start_frame).take(if levels == 0 { FRAMES } else { levels });
        Ok(json!({ "stackFrames": page.map(describe).collect::<Value>(), "totalFrames": frames.len() }))
    }

    fn locals(&self, frame: usize) -> Reply {
        let (job, place) = self.place(frame)?;
        let groups = job.stacks(true)?.answer;
        let own = groups.iter().filter(|group| place.thread.is_some_and(|thread| group.threads.contains(&thread)));
        let mut frames = own.flat_map(|group| group.frames.iter().zip(&group.locals));
        let gone = || Error::new("the rank has left this function", "attach again");
        let (_, locals) = frames.find(|(info, _)| info.function == place.frame).ok_or_else(gone)?;
        let row = |Local { name, value, .. }: &Local| {
            let text = value.clone().unwrap_or_else(|refusal| format!("<{refusal}>"));
            json!({ "name": escape(name), "value": text, "variablesReference": 0 })
        };
        Ok(json!({ "variables": locals.iter().map(row).collect::<Value>() }))
    }

    fn evaluate(&mut self, Arguments { expression, frame_id, context, .. }: Arguments) -> Reply {
        if context == "repl" {
            let execute = |line: &str, streams: &mut offsight_report::Streams<'_>| {
                self.prompt.execute(&line.as_bytes().into(), streams)
            };
            return Transcript::of(&expression, &mut self.notes, execute).reply(&mut self.events);
        }
        let frame =
            frame_id.filter(|_| context != "hover").ok_or_else(|| only_here("only a frame's watch is sent there"))?;
        let (job, place) = self.place(frame)?;
        let value = job.evaluate(&[expression], &place)?.answer.values.into_iter().flatten().next();
        let answer = value.ok_or_else(|| only_here("this one gave no answer"))?.value?;
        Ok(json!({ "result": answer.value, "variablesReference": 0 }))
    }

    /// There is none for a request that is the same for every kind of program.
    pub fn answer(&mut self, command: &str, arguments: &Value) -> Option<Reply> {
        let canceller = self.prompt.job().canceller();
        canceller.reset();
        self.connection.on_cancel(move || canceller.cancel());
        let arguments = || self.connection.proceed().and_then(|()| parse::<Arguments>(arguments.clone()));
        Some(match command {
            "threads" => {
                let describe = |(Thread { member, group }, id): (&Thread, usize)| {
                    threads::describe(id, &threads::group_label(group, Some(member)), threads::telling_frame(group))
                };
                Ok(json!({ "threads": self.threads.iter().zip(1..).map(describe).collect::<Value>() }))
            }
            "stackTrace" => arguments().and_then(|arguments| self.stack(arguments)),
            // Reading them starts a job step, so the client should wait until the user asks.
            "scopes" => arguments().and_then(|Arguments { frame_id, .. }| {
                self.thread(frame_id.unwrap_or(0) / FRAMES)?;
                Ok(json!({ "scopes": [{ "name": "Locals", "variablesReference": frame_id, "expensive": true }] }))
            }),
            "variables" => arguments().and_then(|arguments| self.locals(arguments.variables_reference)),
            "evaluate" => arguments().and_then(|arguments| self.evaluate(arguments)),
            "exceptionInfo" => Ok(stacks::exception_info(self.cause, &self.explanation)),
            "offsight/explain" => Ok(json!({ "text": self.explanation, "mark": null })),
            "completions" => Ok(json!({ "targets": [] })),
            "offsight/expressionAt" => Ok(json!({})),
            "readMemory" | "disassemble" | "modules" | "source" | "offsight/plot" => {
                Err(only_here("only stacks and values come from there"))
            }
            _ => return None,
        })
    }
}
