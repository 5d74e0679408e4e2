//! A stopped program, with what was worked out about it so far.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use offsight_image::{Monitor, Symbol};
use offsight_machine::Machine;
use offsight_resolver::{Code, Loader, Module, Outcome};
use offsight_target::LaneStack;

use crate::facts::Fact;
use crate::linker::Linker;
use crate::sycl::{Launch, Sources, WorkItem};
use crate::unwind::Stack;
use crate::{Calls, Focus, Gpu, LoadedModule, Target, refusal};

/// A [`Target`] together with the resolver's view of its modules. It caches stacks, so make a new one for each stop.
pub struct Process {
    target: Arc<dyn Target>,
    modules: Arc<[Module]>,
    /// Where each module is loaded, sorted, with the module's index.
    extents: Arc<[(Range<u64>, usize)]>,
    pub(crate) threads: Vec<ThreadState>,
    pub(crate) linker: Arc<Linker>,
    pub(crate) lane_stack: OnceLock<Box<dyn LaneStack>>,
    pub(crate) sources: Sources,
    pub machine: &'static Machine,
    pub calls: Calls,
    pub monitor: Monitor,
}

#[derive(Default)]
pub(crate) struct ThreadState {
    pub stack: Mutex<Stack>,
    pub work_item: OnceLock<Outcome<WorkItem>>,
    /// `None` unless the thread is in an optimised kernel.
    pub launch: OnceLock<Option<Outcome<Launch>>>,
}

impl Process {
    /// `modules` stand for the target's modules, in the same order.
    pub fn new(target: Arc<dyn Target>, modules: Vec<Module>) -> Process {
        let mut extents = Vec::new();
        for (index, loaded) in target.modules().iter().enumerate().take(modules.len()) {
            let placed = |range: Range<u64>| range.start.wrapping_add(loaded.bias)..range.end.wrapping_add(loaded.bias);
            extents.extend(loaded.image.elf().extents().into_iter().map(|range| (placed(range), index)));
        }
        extents.retain(|(range, _)| !range.is_empty());
        extents.sort_unstable_by_key(|(range, _)| range.start);
        Process::sharing(target, modules.into(), extents.into())
    }

    /// The same stop, seen from a GPU's lane of this index. That lane is its thread 0.
    pub fn for_lane(&self, index: usize) -> Option<Process> {
        let gpu = self.target.gpu()?;
        let process =
            Process::sharing(gpu.view(Focus::Lane(gpu.lane(index)?)), self.modules.clone(), self.extents.clone());
        Some(Process { monitor: self.monitor.clone(), ..process })
    }

    /// The same program at a later moment, at which it has the same modules. This one gives up its sandbox.
    pub fn later(&self, target: Arc<dyn Target>) -> Process {
        let process = Process::sharing(target, self.modules.clone(), self.extents.clone());
        Process {
            sources: self.sources.clone(),
            calls: self.calls.hand_over(),
            monitor: self.monitor.clone(),
            ..process
        }
    }

    fn sharing(target: Arc<dyn Target>, modules: Arc<[Module]>, extents: Arc<[(Range<u64>, usize)]>) -> Process {
        let target = offsight_target::ignoring_tags(target);
        let threads = target.threads().iter().map(|_| ThreadState::default()).collect();
        Process {
            linker: Arc::new(Linker::new(target.clone(), modules.clone())),
            machine: target.machine(),
            target,
            modules,
            extents,
            threads,
            lane_stack: OnceLock::new(),
            sources: Sources::default(),
            calls: Calls::default(),
            monitor: Monitor::default(),
        }
    }

    /// Refuses once the work is cancelled, and at a lane that does not exist.
    pub fn proceed(&self) -> Outcome<()> {
        if let Some(Focus::Missing(why)) = self.target.gpu().map(Gpu::focus) {
            return Err(refusal(Code::NoSuchLane, why).help("`offsight threads` lists the lanes in the dump"));
        }
        if self.monitor.is_cancelled() { Err(refusal(Code::Cancelled, "the evaluation was cancelled")) } else { Ok(()) }
    }

    /// Says which module's copy a name means. Its answers hold until the program loads or unloads a module.
    pub fn loader(&self) -> Arc<dyn Loader> {
        self.linker.clone()
    }

    /// What a recording that keeps these modules must give back from [`Target::recorded_fact`].
    ///
    /// It also reads the memory that says how their names were bound, so that a recording target can note it.
    pub fn facts_to_record(&self, is_kept: &dyn Fn(&LoadedModule) -> bool) -> Vec<(String, u64)> {
        [self.linker.facts.all(self.target()), self.linker.record(is_kept)].concat()
    }

    pub fn target(&self) -> &dyn Target {
        &*self.target
    }

    /// Fills the whole buffer from the target, for code that has no use for the cause of a failure.
    pub(crate) fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        address.checked_add(buffer.len() as u64)?;
        self.target.read(address, buffer).ok()
    }

    pub fn thread_pointer(&self, thread: usize) -> Option<u64> {
        self.target.registers(thread)?.word(self.machine.thread_pointer)
    }

    /// The thread's `pthread_t`, which is the address of glibc's descriptor of it.
    pub fn pthread(&self, thread: usize) -> Option<u64> {
        let pointer = self.thread_pointer(thread)?;
        match self.machine.has_thread_locals_above {
            true => pointer.checked_sub(self.linker.facts.get(self.target(), Fact::DescriptorSize)?),
            false => Some(pointer),
        }
    }

    pub(crate) fn modules(&self) -> impl Iterator<Item = (Module, &LoadedModule)> {
        self.modules.iter().copied().zip(self.target.modules())
    }

    pub(crate) fn loaded(&self, module: Module) -> Option<&LoadedModule> {
        self.modules().find(|(known, _)| *known == module).map(|(_, loaded)| loaded)
    }

    pub fn module_at(&self, address: u64) -> Option<(Module, &LoadedModule)> {
        let (range, index) =
            self.extents[..self.extents.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then(|| (self.modules[*index], &self.target.modules()[*index]))
    }

    /// The symbol that holds an address, and the offset into it.
    pub fn symbol_at(&self, address: u64) -> Option<(Symbol<'_>, u64)> {
        let (_, loaded) = self.module_at(address)?;
        let address = address.wrapping_sub(loaded.bias);
        loaded.image.symbol_at(address).map(|symbol| (symbol, address - symbol.address))
    }
}
