//! What the MPI library says of its own handles. It has no debug info, so its functions are called, in the sandbox.

use std::sync::Arc;

use offsight_eval::{CallBlock, Changes, MachineCall, Sandbox};
use offsight_machine::Word;
use offsight_workspace::Context;

/// Translating a group's ranks takes time that grows with the square of its size.
const MAX_GROUP: u32 = 1 << 14;
/// More than either library's `MPI_MAX_OBJECT_NAME`, and than an `MPI_Status`.
const ROOM: usize = 256;
const THREAD_MULTIPLE: i32 = 3;

/// The two binary interfaces. Intel MPI, MVAPICH and Cray's have MPICH's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flavour {
    OpenMpi,
    Mpich,
}

pub(super) struct Library<'a> {
    pub context: &'a Context<'a>,
    pub flavour: Flavour,
    pub world: u64,
    sandbox: Option<Box<dyn Sandbox>>,
    changes: Changes,
}

fn int(bytes: &[u8]) -> Option<i32> {
    Some(i32::from_le_bytes(*bytes.first_chunk()?))
}

/// The first module's copy is the one that all use.
fn symbol(context: &Context<'_>, name: &str) -> Option<u64> {
    let modules = context.target().modules();
    let exported = modules.iter().find_map(|it| Some(it.image.exported_symbol(name)?.address.wrapping_add(it.bias)));
    exported.or_else(|| modules.first().and_then(|it| Some(it.image.symbol_named(name)?.address.wrapping_add(it.bias))))
}

impl<'a> Library<'a> {
    pub fn of(context: &'a Context<'a>) -> Option<Library<'a>> {
        let (flavour, world) = match symbol(context, "ompi_mpi_comm_world") {
            Some(world) => (Flavour::OpenMpi, world),
            None => symbol(context, "MPIR_Dup_fn").map(|_| (Flavour::Mpich, 0x4400_0000))?,
        };
        Some(Library { context, flavour, world, sandbox: None, changes: Changes::default() })
    }

    pub fn handle_size(&self) -> u8 {
        if self.flavour == Flavour::Mpich { 4 } else { 8 }
    }

    pub fn handle(&self, word: Word) -> Option<u64> {
        word.get(self.handle_size())
    }

    /// `MPI_ANY_SOURCE` and `MPI_PROC_NULL`.
    pub fn special_peers(&self) -> [i32; 2] {
        if self.flavour == Flavour::Mpich { [-2, -1] } else { [-1, -2] }
    }

    pub fn is_null_request(&self, handle: u64) -> bool {
        match self.flavour {
            Flavour::Mpich => handle == 0x2c00_0000,
            Flavour::OpenMpi => {
                self.context.process.symbol_at(handle).is_some_and(|it| it.0.name == "ompi_request_null")
            }
        }
    }

    /// `arguments` gets the address of `memory`. Gives that memory afterwards, if the function succeeds.
    fn call(&mut self, name: &str, memory: Vec<u8>, arguments: impl FnOnce(u64) -> Vec<u64>) -> Option<Vec<u8>> {
        let (process, thread) = (&**self.context.process, self.context.frame.thread().unwrap_or(0));
        let function = symbol(self.context, name).filter(|_| !self.context.options().no_calls)?;
        let mut sandbox = self.sandbox.take().or_else(|| offsight_sandbox::start().ok())?;
        let (address, size) = (sandbox.next_block(process).ok()?, memory.len());
        let mut call = MachineCall {
            name,
            function,
            thread_id: process.target().threads().get(thread).map(|thread| thread.id),
            thread_pointer: process.thread_pointer(thread),
            ..MachineCall::default()
        };
        call.integers.iter_mut().zip(arguments(address)).for_each(|(register, word)| *register = word);
        let mut changes = std::mem::take(&mut self.changes);
        changes.blocks.push(CallBlock { address, bytes: Arc::new(memory) });
        let outcome = sandbox.call(process, &call, &mut changes);
        let result = outcome.inspect_err(|refusal| tracing::debug!(name, why = refusal.message, "not called")).ok()?;
        let block = changes.blocks.iter().find(|block| block.address == address);
        let memory = block.and_then(|block| block.bytes.get(..size)).map(Vec::from);
        (self.sandbox, self.changes) = (Some(sandbox), changes);
        memory.filter(|_| result.integers[0] as u32 == 0)
    }

    /// What a function of a handle writes through its second argument.
    fn get(&mut self, name: &str, handle: u64) -> Option<u64> {
        let memory = self.call(name, vec![0; 8], |at| vec![handle, at])?;
        Some(u64::from_le_bytes(*memory.first_chunk()?))
    }

    /// The ranks in the world of some of a communicator's. A peer on an inter-communicator is in its other group.
    pub fn translate(&mut self, communicator: u64, ranks: &[u32]) -> Option<Vec<u32>> {
        let is_between_groups = self.get("PMPI_Comm_test_inter", communicator)? != 0;
        let group =
            self.get(if is_between_groups { "PMPI_Comm_remote_group" } else { "PMPI_Comm_group" }, communicator)?;
        let (world, size) = (self.get("PMPI_Comm_group", self.world)?, 4 * ranks.len());
        let memory = ranks.iter().chain(ranks).flat_map(|rank| rank.to_le_bytes()).collect();
        let arguments = |at| vec![group, ranks.len() as u64, at, world, at + size as u64];
        let memory = self.call("PMPI_Group_translate_ranks", memory, arguments)?;
        let rank = |bytes| u32::try_from(int(bytes)?).ok().filter(|rank| *rank < crate::members::MAX_RANKS);
        memory[size..].chunks(4).map(rank).collect()
    }

    /// The ranks in the world of all of an intra-communicator's, in its own order.
    pub fn members(&mut self, communicator: u64) -> Option<Vec<u32>> {
        self.get("PMPI_Comm_test_inter", communicator).filter(|is_between_groups| *is_between_groups == 0)?;
        let size =
            Some(self.get("PMPI_Comm_size", communicator)? as u32).filter(|size| (1..=MAX_GROUP).contains(size))?;
        self.translate(communicator, &Vec::from_iter(0..size))
    }

    /// What `MPI_Comm_set_name` has called it.
    pub fn name(&mut self, communicator: u64) -> Option<String> {
        let memory = self.call("PMPI_Comm_get_name", vec![0; 4 + ROOM], |at| vec![communicator, at + 4, at])?;
        let name = memory[4..].split(|byte| *byte == 0).next().filter(|name| !name.is_empty())?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    pub fn is_complete(&mut self, request: u64) -> Option<bool> {
        let memory = self.call("PMPI_Request_get_status", vec![0; 8 + ROOM], |at| vec![request, at, at + 8])?;
        Some(int(&memory)? != 0)
    }

    /// Whether a thread may call MPI while another one waits in it.
    pub fn may_have_several_callers(&mut self) -> bool {
        let level = self.call("PMPI_Query_thread", vec![0; 4], |at| vec![at]);
        level.and_then(|level| int(&level)).is_none_or(|level| level >= THREAD_MULTIPLE)
    }
}
