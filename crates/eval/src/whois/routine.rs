//! A function's machine code, read for the calls that it makes.

use offsight_image::SymbolKind;
use offsight_machine::{Base, Destination, Fetched, Flow, Instruction, Kind, Machine, Purpose, StackChange};
use rustc_hash::FxHashSet;

use crate::Process;

const MAX_FUNCTION_SIZE: u64 = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    pub address: u64,
    /// The address after the instruction.
    pub end: u64,
    /// Never computed.
    pub callee: Destination,
    /// It is a jump out of the function, and leaves no frame.
    pub is_tail: bool,
    /// The first argument, if it is the same address on every path.
    pub argument: Option<u64>,
    /// A branch leads in between the call before and this one.
    pub is_join: bool,
}

pub struct Routine {
    machine: &'static Machine,
    code: Vec<Instruction>,
    pub calls: Vec<CallSite>,
}

impl Routine {
    /// Whether it starts as unoptimised code does, by setting up a frame pointer. With a link register, all code does.
    pub fn keeps_frame_pointer(&self) -> bool {
        self.machine.link_register.is_none()
            && self.code.iter().take(3).any(|instruction| instruction.stack == StackChange::SetFrame)
    }

    /// The first address that it takes.
    pub fn first_address_taken(&self) -> Option<u64> {
        let mut taken = self.code.iter().filter_map(|instruction| instruction.accesses(Purpose::Address));
        taken.find(|access| access.base == Base::Code).map(|access| access.offset.cast_unsigned())
    }

    /// The offsets and sizes of the members that it loads into registers.
    pub fn member_loads(&self) -> impl Iterator<Item = (u64, usize)> {
        let moves = self.code.iter().filter(|instruction| instruction.kind == Kind::Move && instruction.sets.is_some());
        let loads = moves.filter_map(|instruction| instruction.accesses(Purpose::Read));
        loads
            .filter(|access| matches!(access.base, Base::Register(base) if base != self.machine.stack_pointer))
            .map(|access| (access.offset.cast_unsigned(), access.size))
    }

    /// The calls that can be reached from an address without passing an instruction that `stays` rejects.
    pub fn calls_ahead(&self, from: u64, stays: impl Fn(u64) -> bool) -> Vec<CallSite> {
        let (mut pending, mut seen) = (vec![from], FxHashSet::default());
        while let Some(address) = pending.pop() {
            let Ok(index) = self.code.binary_search_by_key(&address, |other| other.address) else { continue };
            let instruction = &self.code[index];
            if (address == from || stays(address)) && seen.insert(address) {
                pending.extend(instruction.target());
                pending.extend((!instruction.ends_path()).then_some(instruction.end));
            }
        }
        self.calls.iter().filter(|call| seen.contains(&call.address)).copied().collect()
    }
}

impl Process {
    /// Sees through the procedure linkage table.
    fn callee(&self, destination: Destination) -> Option<Destination> {
        match destination {
            Destination::At(address) => {
                let slot = self.machine.decoder.stub_slot(&|address, buffer| self.read(address, buffer), address);
                Some(slot.map_or(destination, Destination::Through))
            }
            Destination::Through(_) => Some(destination),
            Destination::Computed => None,
        }
    }

    /// The `int` that a runtime's getter at `entry` returns in a thread, if any call that it makes returns `called`.
    ///
    /// Unlike a call in the sandbox, this works on any host, and says where the result was kept.
    pub fn follow_getter(&self, entry: u64, thread_pointer: Option<u64>, called: Option<u64>) -> Option<Fetched> {
        self.machine.decoder.follow_getter(&|address, buffer| self.read(address, buffer), entry, thread_pointer, called)
    }

    /// The function whose symbol holds an address.
    pub fn routine_at(&self, address: u64) -> Option<Routine> {
        let (symbol, offset) = self.symbol_at(address).filter(|(symbol, _)| symbol.kind == SymbolKind::Function)?;
        let start = address.checked_sub(offset).filter(|_| symbol.size <= MAX_FUNCTION_SIZE)?;
        let (extent, mut bytes) = (start..start.checked_add(symbol.size)?, vec![0; symbol.size as usize]);
        self.target().read(start, &mut bytes).ok()?;
        let code = self.machine.instructions(&bytes, start);
        let joins: FxHashSet<u64> = code.iter().filter_map(Instruction::target).collect();

        let (mut calls, mut argument, mut is_join) = (Vec::new(), None, false);
        for instruction in &code {
            if joins.contains(&instruction.address) {
                (argument, is_join) = (None, true);
            }
            let stays = instruction.target().is_some_and(|target| extent.contains(&target));
            if let (Flow::Call(to) | Flow::Jump(to), false) = (instruction.flow, stays) {
                let (address, end, is_tail) = (instruction.address, instruction.end, instruction.ends_path());
                let site = |callee| CallSite { address, end, callee, is_tail, argument, is_join };
                calls.extend(self.callee(to).map(site));
                (argument, is_join) = (None, false);
            } else if let Some((register, value)) = instruction.sets
                && register == self.machine.arguments[0]
            {
                argument = value;
            }
        }
        Some(Routine { machine: self.machine, code, calls })
    }

    /// The call that returns to an address, in code that has no symbol. Its address is that of its last byte.
    pub fn call_ending_at(&self, end: u64) -> Option<CallSite> {
        let call = self.machine.decoder.call_before(&|address, buffer| self.read(address, buffer), end, &|_| true)?;
        let callee = self.callee(call)?;
        Some(CallSite { address: end - 1, end, callee, is_tail: false, argument: None, is_join: false })
    }
}
