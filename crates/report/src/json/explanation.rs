//! What happened.

use offsight_analysis as analysis;
use serde::Serialize;

use super::{Barrier, Frame, list};
use crate::text::hex;

#[derive(Serialize)]
pub struct Operand<'a> {
    expr: &'a str,
    value: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Thread {
    Number(usize),
    Lane([u32; 3]),
}

#[derive(Serialize)]
struct Wait<'a> {
    thread: usize,
    frame: Option<Frame<'a>>,
    kind: &'a str,
    address: Option<String>,
    name: Option<&'a str>,
    holder: Option<usize>,
    abandoned: bool,
    timed: bool,
    in_cycle: bool,
}

#[derive(Serialize)]
pub struct Explanation<'a> {
    cause: &'a str,
    summary: &'a str,
    message: Option<&'a str>,
    address: Option<String>,
    frame: Option<Frame<'a>>,
    thread: Option<Thread>,
    block: Option<[u32; 3]>,
    pub rank: Option<usize>,
    work_item: Option<&'a [u64]>,
    culprit: Option<Operand<'a>>,
    values: Option<Vec<Operand<'a>>>,
    notes: &'a [String],
    waits: Vec<Wait<'a>>,
    barriers: Vec<Barrier<'a>>,
}

impl<'a> From<&'a analysis::Operand> for Operand<'a> {
    fn from(operand: &'a analysis::Operand) -> Self {
        Operand { expr: &operand.expression, value: &operand.value }
    }
}

impl<'a> From<&'a analysis::Wait> for Wait<'a> {
    fn from(wait: &'a analysis::Wait) -> Self {
        Wait {
            thread: wait.thread,
            frame: wait.frame.as_ref().map(Frame::from),
            kind: wait.kind.name(),
            address: wait.address.map(hex),
            name: wait.name.as_deref(),
            holder: wait.holder,
            abandoned: wait.is_abandoned,
            timed: wait.is_timed,
            in_cycle: wait.is_in_cycle,
        }
    }
}

impl<'a> From<&'a analysis::Explanation> for Explanation<'a> {
    fn from(it: &'a analysis::Explanation) -> Self {
        Explanation {
            cause: it.cause.name(),
            summary: &it.summary,
            message: it.message.as_deref(),
            address: it.address.map(hex),
            frame: it.frame.as_ref().map(Frame::from),
            thread: it.lane.map(|lane| Thread::Lane(lane.thread)).or(it.thread.map(Thread::Number)),
            block: it.lane.map(|lane| lane.block),
            rank: None,
            work_item: it.work_item.as_deref(),
            culprit: it.culprit.as_ref().map(|culprit| Operand::from(&culprit.operand)),
            values: it.statement.as_ref().map(|statement| list(&statement.values)),
            notes: &it.notes,
            waits: list(&it.waits),
            barriers: list(&it.barriers),
        }
    }
}
