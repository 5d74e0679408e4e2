//! `stackTrace` and `exceptionInfo`.

use offsight_analysis::{Cause, Explanation};
use offsight_report::{explain, names};
use offsight_workspace::{FrameInfo, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::failure::Reply;
use super::memory;
use super::program::Program;

const MAX_PAGE: usize = 10_000;
/// A stack is unwound this far beyond a page, so that a short one has its true length.
const LOOKAHEAD: usize = 1;
const NAME_WIDTH: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    thread_id: i64,
    #[serde(default)]
    start_frame: usize,
    /// 0 means all.
    #[serde(default)]
    levels: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfThread {
    pub thread_id: i64,
}

pub fn frame(id: usize, info: &FrameInfo, source: Option<Value>, dialect: Dialect) -> Value {
    let (mut frame, mut named) = (json!({ "id": id, "line": 0, "column": 0 }), info.clone());
    if let Some((source, line)) = source.zip(info.line) {
        (frame["line"], frame["column"]) = (json!(dialect.line(line.saturating_sub(1))), json!(dialect.column(0)));
        frame["source"] = source;
        // The client shows the file and the line itself.
        (named.file, named.module) = (None, None);
    }
    frame["name"] = json!(names::frame(&named, NAME_WIDTH));
    if info.is_library {
        frame["presentationHint"] = json!("subtle");
    }
    frame
}

fn describe(program: &mut Program, id: usize) -> Reply {
    program.connection.proceed()?;
    let (seen, dialect) = (program.threads.frame(id as i64)?, program.dialect);
    let info = seen.frame.info();
    let source = info.file.as_ref().map(|file| program.sources.describe(file, &seen.frame, info.is_library, dialect));
    let mut frame = frame(id, &info, source, dialect);
    if let Some(pc) = info.pc.filter(|_| !seen.frame.stop().is_gpu()) {
        frame["instructionPointerReference"] = json!(memory::reference(program, &seen, pc));
    }
    Ok(frame)
}

pub fn trace(program: &mut Program, Trace { thread_id, start_frame, levels }: Trace) -> Reply {
    let end = start_frame.saturating_add(if levels == 0 { MAX_PAGE } else { levels.min(MAX_PAGE) });
    let known = program.threads.unwind(thread_id, end.saturating_add(LOOKAHEAD))?;
    let (page, is_whole) = (known[start_frame.min(known.len())..end.min(known.len())].to_vec(), known.len() <= end);
    let total = known.len();
    let frames = page.into_iter().map(|id| describe(program, id)).collect::<Result<Value, _>>()?;
    // Without a total, the protocol has a client ask until a page is short.
    Ok(if is_whole { json!({ "stackFrames": frames, "totalFrames": total }) } else { json!({ "stackFrames": frames }) })
}

/// All that `explain` prints but the stack.
pub fn findings(explanation: &Explanation) -> String {
    let mut text = Vec::new();
    // Nothing fails to write to memory.
    explain::write_findings(explanation, &mut text).ok();
    String::from_utf8_lossy(&text).trim_end().into()
}

pub fn exception_info(cause: Cause, description: &str) -> Value {
    let mode = if cause == Cause::None { "never" } else { "unhandled" };
    json!({ "exceptionId": cause.name(), "description": description, "breakMode": mode })
}

pub fn exception(program: &mut Program, OfThread { thread_id }: OfThread) -> Reply {
    let (_, explanation) = program.explain(thread_id)?;
    let mut info = exception_info(explanation.cause, &findings(&explanation));
    if let Some(message) = &explanation.message {
        info["details"] = json!({ "message": escape(message) });
    }
    Ok(info)
}
