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
struct Argument<'a> {
    name: Option<&'a str>,
    r#type: Option<&'a str>,
    value: &'a str,
}

#[derive(Serialize)]
struct CodeLine<'a> {
    address: String,
    text: &'a str,
    at_fault: bool,
}

#[derive(Serialize)]
struct Kernel<'a> {
    name: Option<&'a str>,
    grid_dim: [u32; 3],
    block_dim: [u32; 3],
    arguments: Option<Vec<Argument<'a>>>,
    code: Vec<CodeLine<'a>>,
}

impl<'a> From<&'a analysis::Launch> for Kernel<'a> {
    fn from(launch: &'a analysis::Launch) -> Self {
        let argument = |it: &'a offsight_workspace::KernelArgument| Argument {
            name: it.name.as_deref(),
            r#type: it.type_name.as_deref(),
            value: &it.value,
        };
        let line = |it: &'a analysis::CodeLine| CodeLine {
            address: hex(it.address),
            text: &it.text,
            at_fault: it.is_at_fault,
        };
        Kernel {
            name: launch.kernel.name.as_deref(),
            grid_dim: launch.kernel.grid_dim,
            block_dim: launch.kernel.block_dim,
            arguments: launch.arguments.as_ref().map(|all| all.iter().map(argument).collect()),
            code: launch.code.iter().map(line).collect(),
        }
    }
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
    kernel: Option<Kernel<'a>>,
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
            kernel: it.launch.as_ref().map(Kernel::from),
            waits: list(&it.waits),
            barriers: list(&it.barriers),
        }
    }
}
