//! Where threads stop: by the debug registers as far as those go, and by traps in the code beyond that.

use offsight_host::live::ProcessMemory;
use offsight_machine::native::{DebugRegisters, Displaced, TRAP};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tracee;

#[derive(Default)]
pub struct Breakpoints {
    /// Those that should get a debug register come first.
    wanted: Vec<u64>,
    registers: DebugRegisters,
    /// The kernel has refused to set them.
    lacks_registers: bool,
    software: FxHashMap<u64, Displaced>,
    /// Each instruction that a trap has ever replaced. A thread may have hit one, or a child copied it, before it went.
    replaced: FxHashMap<u64, Vec<u8>>,
    /// Those that could not be set, and were not reported yet.
    failed: Vec<u64>,
    /// Executable memory that the program does not use.
    pub scratch: Option<u64>,
}

pub fn displace(memory: &ProcessMemory, address: u64) -> Option<Displaced> {
    let mut code = [0; Displaced::LONGEST];
    let length = memory.read(address, &mut code).err().map_or(code.len(), |error| (error.address - address) as usize);
    Displaced::new(&code[..length], address)
}

/// Leaves the memory alone if the code is gone, or other code has taken its place.
fn remove_trap(memory: &ProcessMemory, address: u64, original: &[u8]) {
    memory.reveal(address, TRAP.len());
    let mut code = vec![0; original.len()];
    if memory.read(address, &mut code).is_ok() && code.strip_prefix(&TRAP) == original.get(TRAP.len()..) {
        let _ = memory.write(address, &original[..TRAP.len()]);
    }
}

impl Breakpoints {
    pub fn registers(&self) -> DebugRegisters {
        self.registers
    }

    pub fn software(&self, address: u64) -> Option<&Displaced> {
        self.software.get(&address)
    }

    pub fn has_software(&self) -> bool {
        !self.software.is_empty()
    }

    pub fn has_had_software(&self) -> bool {
        !self.replaced.is_empty()
    }

    /// The length of the instruction at an address, if a trap there can only have been ours.
    pub fn replaced_length(&self, memory: &ProcessMemory, address: u64) -> Option<usize> {
        let mut code = [0; TRAP.len()];
        let length = self.replaced.get(&address)?.len();
        let is_programs_own =
            self.software(address).is_none() && memory.read(address, &mut code).is_ok() && code == TRAP;
        (!is_programs_own).then_some(length)
    }

    /// Takes the traps out of a child's copy of the memory.
    pub fn clean(&self, copy: &ProcessMemory) {
        self.replaced.iter().for_each(|(address, original)| remove_trap(copy, *address, original));
    }

    fn insert_trap(&mut self, memory: &ProcessMemory, address: u64) {
        let displaced = displace(memory, address).filter(|_| self.scratch.is_some());
        match displaced.filter(|displaced| memory.patch(address, displaced.original(), &TRAP).is_ok()) {
            Some(displaced) => {
                self.replaced.insert(address, displaced.original().to_vec());
                self.software.insert(address, displaced);
            }
            None => self.failed.push(address),
        }
    }

    /// Returns whether a debug register has an address that the threads lack.
    fn place(&mut self, memory: &ProcessMemory) -> bool {
        let mut open: FxHashSet<u64> = self.wanted.iter().copied().collect();
        for (address, displaced) in self.software.extract_if(|address, _| !open.contains(address)) {
            remove_trap(memory, address, displaced.original());
        }
        let mut new = self.wanted.clone();
        new.retain(|address| open.remove(address) && !self.software.contains_key(address));
        let room = if self.lacks_registers { 0 } else { DebugRegisters::COUNT };
        if new.len() > room {
            // An instruction that cannot be copied needs a register most.
            new.sort_by_cached_key(|address| displace(memory, *address).is_some());
        }
        let (in_registers, in_code) = new.split_at(room.min(new.len()));
        in_code.iter().for_each(|address| self.insert_trap(memory, *address));
        let before = std::mem::replace(&mut self.registers, DebugRegisters::of(in_registers));
        tracing::debug!(registers = in_registers.len(), traps = self.software.len(), "breakpoints set");
        in_registers.iter().any(|address| !before.contains(*address))
    }
}

impl Tracee {
    /// Replaces all breakpoints. No thread passes one from now on without a report.
    pub fn set_breakpoints(&mut self, wanted: Vec<u64>) {
        self.breakpoints.wanted = wanted;
        // Each thread gets its registers when it is resumed. One that it should have lost costs it a needless stop.
        if self.memory.as_ref().is_some_and(|memory| self.breakpoints.place(memory)) {
            self.hold();
        }
    }

    pub(super) fn give_up_debug_registers(&mut self) {
        self.breakpoints.lacks_registers = true;
        self.set_breakpoints(self.breakpoints.wanted.clone());
    }

    /// The addresses at which no breakpoint could be set, since this was last asked.
    pub fn take_failed_breakpoints(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.breakpoints.failed)
    }

    /// Offers [`SCRATCH_SIZE`](super::SCRATCH_SIZE) executable bytes, which the program never uses or unmaps.
    pub fn offer_scratch(&mut self, address: Option<u64>) {
        self.breakpoints.scratch = self.breakpoints.scratch.or(address);
    }
}
