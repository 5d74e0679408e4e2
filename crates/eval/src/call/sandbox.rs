//! What the evaluator asks of a sandbox.
//!
//! A call is a function from [`Changes`] to [`Changes`]. The sandbox holds nothing that a later step or a
//! kept value needs, so it can serve any number of expressions in turn, and be replaced at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use offsight_resolver::{Outcome, Placed};

use crate::{Process, Registers};

/// It has the size of this machine's pages.
pub type Page = [u8];

/// Runs the program's code on a private copy of a process's memory.
pub trait Sandbox: Send {
    /// Where the next call's own memory starts. The target has none there, and no earlier call had.
    fn next_block(&mut self, process: &Process) -> Outcome<u64>;

    /// Drops all that it has copied, so that it can serve another stop.
    fn forget(&mut self);

    /// Runs a function on the target's memory with these changes, and adds its own to them.
    ///
    /// The last block must be at [`Sandbox::next_block`]. It grows by what the function allocates.
    fn call(&mut self, process: &Process, call: &MachineCall<'_>, changes: &mut Changes) -> Outcome<MachineResult>;
}

/// How the memory that an expression sees differs from the target's.
#[derive(Default)]
pub struct Changes {
    /// The target's pages that were written, by address.
    pub pages: BTreeMap<u64, Arc<Page>>,
    pub blocks: Vec<CallBlock>,
}

/// Memory at an address that the target does not use.
pub struct CallBlock {
    pub address: u64,
    pub bytes: Arc<Vec<u8>>,
}

/// A call, as registers and a stack.
#[derive(Default)]
pub struct MachineCall<'a> {
    /// What is called, for messages.
    pub name: &'a str,
    pub function: u64,
    /// Those for arguments, and then any that is only for the address of a result.
    pub integers: [u64; 9],
    pub vectors: [u128; 8],
    pub vector_count: u8,
    /// The arguments that go on the stack.
    pub stack: Vec<u8>,
    pub thread_id: Option<u32>,
    pub thread_pointer: Option<u64>,
    /// The thread's registers that hold its rounding mode.
    pub float_controls: Registers,
    /// The function's stack becomes a block, since its result may point there.
    pub keeps_stack: bool,
    /// The code among the blocks.
    pub placed: &'a [Arc<Placed>],
}

/// The registers that hold results.
#[derive(Default)]
pub struct MachineResult {
    pub integers: [u64; 2],
    pub vectors: [u128; 4],
    pub extended: [u128; 2],
}
