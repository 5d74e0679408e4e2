//! What `explain` answers. Texts are the program's, unescaped, but for values, which are safe for a terminal.

use std::ops::Range;

use offsight_workspace::{FrameInfo, LaneInfo};

use super::Launch;
use crate::Barrier;

/// What stopped a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// An access or a call through a null pointer.
    NullPointer,
    /// Any other access or call that the memory did not allow.
    BadAddress,
    /// A thread ran out of stack.
    StackOverflow,
    /// A division by zero, or another arithmetic trap.
    Arithmetic,
    /// An instruction that traps, or that the processor does not have.
    IllegalInstruction,
    /// An `assert`, or a hardened library's check.
    Assertion,
    /// An exception that nothing caught.
    Exception,
    /// The allocator found its records damaged.
    Heap,
    /// Any other call of `abort`.
    Abort,
    /// A signal that is no fault of the program's code.
    Signal,
    /// Threads wait for locks or for each other, and none of them can go on.
    Deadlock,
    /// Some threads or lanes wait at a barrier that others have not reached.
    Barrier,
    /// Nothing went wrong, as far as the stop shows.
    #[default]
    None,
}

impl Cause {
    /// As in JSON, such as `null-pointer`.
    pub fn name(self) -> &'static str {
        match self {
            Cause::NullPointer => "null-pointer",
            Cause::BadAddress => "bad-address",
            Cause::StackOverflow => "stack-overflow",
            Cause::Arithmetic => "arithmetic",
            Cause::IllegalInstruction => "illegal-instruction",
            Cause::Assertion => "assertion",
            Cause::Exception => "exception",
            Cause::Heap => "heap",
            Cause::Abort => "abort",
            Cause::Signal => "signal",
            Cause::Deadlock => "deadlock",
            Cause::Barrier => "barrier",
            Cause::None => "none",
        }
    }
}

/// What happened to a program, in its own terms. What does not apply, or is not certain, is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// What stopped it.
    pub cause: Cause,
    /// The first sentences for people.
    pub summary: String,
    /// The program's own words: an assertion, an exception's type and `what()`, or the allocator's complaint.
    pub message: Option<String>,
    /// The address that was accessed.
    pub address: Option<u64>,
    /// The innermost frame of the program's own code.
    pub frame: Option<FrameInfo>,
    /// The number of the host's thread.
    pub thread: Option<usize>,
    /// On a GPU, the lane.
    pub lane: Option<LaneInfo>,
    /// In a SYCL kernel, the work-item's global id, in SYCL's order.
    pub work_item: Option<Vec<u64>>,
    /// The statement that `frame` is at.
    pub statement: Option<StatementValues>,
    /// The sub-expression whose value caused the fault.
    pub culprit: Option<Culprit>,
    /// More sentences, such as what lies near the address.
    pub notes: Vec<String>,
    /// The thread's or the lane's stack, innermost frame first, and no further than `main`.
    pub stack: Vec<FrameInfo>,
    /// On a GPU, the kernel that faulted.
    pub launch: Option<Launch>,
    /// The threads that wait for a lock or for each other. Those in a cycle come first.
    pub waits: Vec<Wait>,
    /// The barriers that not all have reached.
    pub barriers: Vec<Barrier>,
}

/// A statement's text, and the values of its sub-expressions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StatementValues {
    /// The number of its first line.
    pub line: u32,
    /// Its whole lines, as the file has them.
    pub text: String,
    /// In the order of evaluation, each spelling once.
    pub values: Vec<Operand>,
    /// What the statement assigns or steps on its way. These values may be from before that, or from after.
    pub changing: Vec<Operand>,
    /// The unit could not be preprocessed, so some names were looked up in the debug info alone.
    pub rests_on_binary: bool,
}

/// A sub-expression with its value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operand {
    /// As in the source, on one line.
    pub expression: String,
    /// The text for people.
    pub value: String,
    /// Its bytes in [`StatementValues::text`], if it is written there.
    pub span: Option<Range<usize>>,
}

/// The sub-expression whose value explains a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Culprit {
    /// Its spelling and its value.
    pub operand: Operand,
    /// What is wrong with it, such as `is null`.
    pub verdict: String,
}

/// What a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitKind {
    /// A mutex.
    Mutex,
    /// A lock for readers and writers.
    SharedMutex,
    /// A condition variable.
    Condition,
    /// The end of another thread.
    Join,
}

impl WaitKind {
    /// `mutex`, `shared-mutex`, `condition` or `join`.
    pub fn name(self) -> &'static str {
        ["mutex", "shared-mutex", "condition", "join"][self as usize]
    }
}

/// A thread that is blocked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// Its number.
    pub thread: usize,
    /// Its innermost frame of the program's own code.
    pub frame: Option<FrameInfo>,
    /// What it waits for.
    pub kind: WaitKind,
    /// The address of the lock or the condition variable.
    pub address: Option<u64>,
    /// That object's name in the program, such as `accounts[1].lock`.
    pub name: Option<String>,
    /// The number of the thread that holds the lock, or that is joined.
    pub holder: Option<usize>,
    /// The thread that took the lock has exited.
    pub is_abandoned: bool,
    /// The wait ends by itself after some time.
    pub is_timed: bool,
    /// The threads that it waits for lead back to it.
    pub is_in_cycle: bool,
}
