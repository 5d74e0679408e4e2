//! The state of a work-item on Intel's OpenCL CPU device, which debug info does not describe.

mod arguments;
mod barrier;
mod body;
mod launch;
mod loops;
mod optimised;
mod registry;
mod source;
mod turn;
mod uniform;
mod work_item;

pub(crate) use barrier::{Correction, correct};
pub(crate) use launch::Launch;
pub(crate) use loops::WorkItemLoops;
pub(crate) use source::Sources;
pub(crate) use work_item::{WorkItem, property};

use offsight_resolver::{Code, Diagnostic};

/// icpx keeps no more with `-Og` than with `-O2`.
pub(crate) const UNOPTIMISED: &str = "build the kernel with `-g -O0`";

fn unknown(why: impl Into<String>) -> Box<Diagnostic> {
    crate::refusal(Code::UnknownWorkItem, why)
}
