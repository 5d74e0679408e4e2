//! The state of a work-item on Intel's OpenCL CPU device, which debug info does not describe.

mod barrier;
mod loops;
mod work_item;

pub(crate) use barrier::{Correction, correct};
pub(crate) use loops::WorkItemLoops;
pub(crate) use work_item::{WorkItem, property};

use offsight_resolver::{Code, Diagnostic};

fn unknown(why: impl Into<String>) -> Box<Diagnostic> {
    crate::refusal(Code::UnknownWorkItem, why)
}
