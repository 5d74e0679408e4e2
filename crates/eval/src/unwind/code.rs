//! What the code before a return address called, and where that call can have led.

use std::ops::Range;
use std::sync::Arc;

use offsight_image::SymbolKind;
use offsight_machine::{Depth, Destination, Flow, Instruction, Kind, StackChange, depth_at, depths};
use rustc_hash::FxHashMap;

use crate::{MemoryCause, Process, memory};

/// An entry of the procedure linkage table is no longer.
const STUB_SIZE: u64 = 16;
const MAX_SEGMENTS: usize = 16;
/// How many functions' modules are searched for their address, for one stack.
const MAX_SEARCHES: usize = 16;
const MAX_FUNCTION_SIZE: u64 = 1 << 20;
/// How many functions a call is followed through, where each ends by jumping to the next.
const MAX_TAIL_CALLS: usize = 32;
/// For one stack, which may hold any number of addresses of large functions.
const MAX_DECODED: u64 = 32 << 20;

/// Whether a call led to some code, from the least to the most likely.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Link {
    Impossible,
    /// Only if code that cannot be read jumped there.
    ThroughUnknown,
    /// A pointer was called or jumped through.
    Possible,
    Certain,
}

/// A module's file has its code without a debugger's breakpoints, and costs no request.
fn read_code(process: &Process, address: u64, buffer: &mut [u8]) -> Option<()> {
    let in_file = process.module_at(address).and_then(|(_, module)| {
        let (elf, own) = (module.image.elf(), address.wrapping_sub(module.bias));
        let segment = elf.loads().find(|segment| own.wrapping_sub(segment.address) < segment.file_size)?;
        let bytes = elf.bytes.get(segment.offset as usize..)?.get(..segment.file_size as usize)?;
        Some((segment.executable, bytes[(own - segment.address) as usize..].get(..buffer.len())))
    });
    match in_file {
        Some((true, bytes)) => bytes.map(|bytes| buffer.copy_from_slice(bytes)),
        Some((false, _)) => None,
        None => memory::read(process.target(), address, buffer).ok(),
    }
}

/// The call that ends at an address.
pub(super) fn call_before(process: &Process, end: u64) -> Option<Destination> {
    let module_of = |address| process.module_at(address).map(|(module, _)| module);
    let is_near = |address| module_of(address) == module_of(end - 1);
    process.machine.decoder.call_before(&|address, buffer| read_code(process, address, buffer), end, &is_near)
}

/// Whether a call in code of no known module may return to the address.
pub(super) fn may_return_outside_modules(process: &Process, address: u64) -> bool {
    if process.module_at(address).is_some() {
        return false;
    }
    match process.target().read(address, &mut [0]) {
        // A core leaves a library's code to its file.
        Err(error) => matches!(error.cause, MemoryCause::NotDumped | MemoryCause::InFile(_)),
        Ok(()) => call_before(process, address).is_some(),
    }
}

/// The function that holds an address, by its unwind table or else its symbol.
pub(super) fn function_at(process: &Process, address: u64) -> Option<Range<u64>> {
    let (_, module) = process.module_at(address)?;
    let own = address.wrapping_sub(module.bias);
    let by_symbol = || {
        let symbol = module.image.symbol_at(own).filter(|symbol| symbol.kind == SymbolKind::Function)?;
        Some(symbol.address..symbol.address.checked_add(symbol.size)?)
    };
    let function = module.image.unwind_row(own).map(|row| row.function).or_else(by_symbol)?;
    Some(function.start.checked_add(module.bias)?..function.end.checked_add(module.bias)?)
}

/// Sees through the procedure linkage table.
fn past_stub(process: &Process, call: Destination) -> Destination {
    let Destination::At(address) = call else { return call };
    let slot = process.machine.decoder.stub_slot(&|address, buffer| read_code(process, address, buffer), address);
    slot.map_or(call, Destination::Through)
}

/// Where a call first leads.
pub(super) fn destination(process: &Process, call: Destination) -> Option<u64> {
    match past_stub(process, call) {
        Destination::At(address) => Some(address),
        Destination::Through(slot) => memory::word(process.target(), slot).ok(),
        Destination::Computed => None,
    }
}

/// Whether a call goes through the dynamic linker to a function with one of these names.
pub(super) fn is_import(process: &Process, call: Destination, names: &[&str]) -> bool {
    let Destination::Through(slot) = past_stub(process, call) else { return false };
    let Some((_, module)) = process.module_at(slot) else { return false };
    let mut slots = names.iter().flat_map(|name| module.image.dynamic().slots(name));
    slots.any(|named| named.address.wrapping_add(module.bias) == slot)
}

/// Whether the address is where glibc's `makecontext` has a fibre's function return to, which first leaves that stack.
pub(super) fn ends_context(process: &Process, address: u64) -> bool {
    let mut bytes = [0; STUB_SIZE as usize];
    if read_code(process, address, &mut bytes).is_none() {
        return false;
    }
    let first = process.machine.instructions(&bytes, address).into_iter().find(|first| first.kind != Kind::Padding);
    first.is_some_and(|first| first.stack == StackChange::Switch)
}

/// Whether a function's module has its address anywhere but in calls. Only then can it be a callback.
fn is_address_taken(process: &Process, function: u64) -> bool {
    let Some((_, module)) = process.module_at(function) else { return true };
    let (elf, own) = (module.image.elf(), function.wrapping_sub(module.bias));
    elf.loads().take(MAX_SEGMENTS).any(|segment| {
        let Some(bytes) = elf.bytes.part(segment.offset, segment.file_size) else { return true };
        if segment.writable {
            let mut loaded = vec![[0; 8]; bytes.len() / 8];
            let start = segment.address.wrapping_add(module.bias) & !7;
            return memory::read(process.target(), start, loaded.as_flattened_mut()).is_err()
                || loaded.contains(&function.to_le_bytes());
        }
        segment.executable && process.machine.decoder.takes_address(&bytes, segment.address, own)
            || module.bias == 0 && bytes.array_windows().any(|word| u64::from(u32::from_le_bytes(*word)) == own)
    })
}

/// Whether any bytes of a function's module read as a jump to its start, as for a tail call.
fn is_jumped_to(process: &Process, function: u64) -> bool {
    let Some((_, module)) = process.module_at(function) else { return true };
    let own = function.wrapping_sub(module.bias);
    module.image.elf().code().into_iter().any(|(start, code)| process.machine.decoder.jumps_to(&code, start, own))
}

impl Process {
    /// Whether the instruction at an address is one that is meant never to be run, as for `__builtin_trap`.
    pub fn is_trap_at(&self, address: u64) -> bool {
        let mut bytes = [0; 4];
        read_code(self, address, &mut bytes).is_some()
            && self.machine.instructions(&bytes, address).first().is_some_and(|first| first.flow == Flow::Trap)
    }
}

/// The code that a call is asked to have led to.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// The function that holds this address.
    Function(u64),
    /// Any code that is as little known as that at this address: in no module, or in one and without unwind tables.
    Like(u64),
}

/// Decodes each function once.
#[derive(Default)]
pub(super) struct Functions {
    by_start: FxHashMap<u64, Option<Arc<[Instruction]>>>,
    exits: FxHashMap<u64, Arc<[Destination]>>,
    depths: FxHashMap<u64, Option<Depth>>,
    decoded: u64,
    is_taken: FxHashMap<u64, bool>,
    is_jumped_to: FxHashMap<u64, bool>,
}

impl Functions {
    fn code(&mut self, process: &Process, function: &Range<u64>) -> Option<Arc<[Instruction]>> {
        let decode = || {
            let size = function.end.checked_sub(function.start).filter(|size| *size <= MAX_FUNCTION_SIZE)?;
            self.decoded = Some(self.decoded + size).filter(|total| *total <= MAX_DECODED)?;
            let mut bytes = vec![0; size as usize];
            read_code(process, function.start, &mut bytes)?;
            let mut code = process.machine.instructions(&bytes, function.start);
            // Most instructions say nothing of calls or of the stack.
            code.retain(Instruction::shapes_frame);
            Some(code.into())
        };
        self.by_start.entry(function.start).or_insert_with(decode).clone()
    }

    /// The frame before the instruction that holds an address.
    pub fn depth_at(&mut self, process: &Process, address: u64) -> Option<Depth> {
        if let Some(known) = self.depths.get(&address) {
            return *known;
        }
        let function = function_at(process, address)?;
        let code = self.code(process, &function)?;
        self.decoded = Some(self.decoded + code.len() as u64).filter(|total| *total <= MAX_DECODED)?;
        *self.depths.entry(address).or_insert(depth_at(&code, &function, address))
    }

    /// The jumps by which a function may pass its call on.
    fn exits(&mut self, process: &Process, function: &Range<u64>) -> Option<Arc<[Destination]>> {
        if let Some(known) = self.exits.get(&function.start) {
            return Some(known.clone());
        }
        let code = self.code(process, function)?;
        let mut exits = Vec::new();
        for (instruction, depth) in code.iter().zip(depths(&code, function)) {
            let Some(jump) = instruction.jump() else { continue };
            let stays = match jump {
                Destination::At(to) => function.contains(&to),
                // With its frame still in place, this is a `switch`.
                _ => depth.is_some_and(|depth| depth.sp_to_return > Some(0) || depth.frame_to_return.is_some()),
            };
            if !stays && exits.len() <= MAX_TAIL_CALLS && !exits.contains(&jump) {
                exits.push(jump);
            }
        }
        // A retpoline overwrites its return address with the pointer.
        if function.end - function.start <= 2 * STUB_SIZE && code.iter().any(|it| it.kind == Kind::Fence) {
            exits.push(Destination::Computed);
        }
        Some(self.exits.entry(function.start).or_insert(exits.into()).clone())
    }

    pub fn link(&mut self, process: &Process, call: Destination, goal: Goal) -> Link {
        let (mut reached, mut link) = (vec![call], Link::Impossible);
        let mut admit = |other: Link| link = if other > link { other } else { link };
        for next in 0..MAX_TAIL_CALLS {
            let Some(&call) = reached.get(next) else { return link };
            let (Goal::Function(inside) | Goal::Like(inside)) = goal;
            let is_in_stub = matches!(call, Destination::At(stub) if inside.wrapping_sub(stub) < STUB_SIZE);
            if is_in_stub && past_stub(process, call) != call {
                return Link::Certain;
            }
            let Some(address) = destination(process, call) else {
                admit(Link::Possible);
                continue;
            };
            let (module, function) = (process.module_at(address), function_at(process, address));
            let has_table = module.is_some_and(|(_, it)| it.image.unwind_row(address.wrapping_sub(it.bias)).is_some());
            let is_goal = match goal {
                Goal::Function(_) => function.as_ref().is_some_and(|function| function.contains(&inside)),
                Goal::Like(_) => !has_table && module.is_some() == process.module_at(inside).is_some(),
            };
            if is_goal {
                return Link::Certain;
            }
            let Some(exits) = function.and_then(|function| self.exits(process, &function)) else {
                admit(if module.is_some() { Link::Possible } else { Link::ThroughUnknown });
                continue;
            };
            for exit in exits.iter() {
                if reached.len() <= MAX_TAIL_CALLS && !reached.contains(exit) {
                    reached.push(*exit);
                }
            }
        }
        Link::Possible
    }

    /// Whether code of another module may have been given the function that holds an address.
    pub fn may_be_callback(&mut self, process: &Process, address: u64) -> bool {
        let Some(function) = function_at(process, address) else { return true };
        // Nothing takes the address of a part that was split off, so it says nothing of the whole.
        if process.symbol_at(address).is_none_or(|(symbol, _)| symbol.name.contains(".cold")) {
            return true;
        } else if self.is_taken.len() >= MAX_SEARCHES {
            return self.is_taken.get(&function.start) != Some(&false);
        }
        *self.is_taken.entry(function.start).or_insert_with(|| is_address_taken(process, function.start))
    }

    /// Whether the function that holds an address can return only to its own module.
    pub fn is_only_called_directly(&mut self, process: &Process, address: u64) -> bool {
        let Some((symbol, offset)) = process.symbol_at(address).filter(|(symbol, _)| !symbol.exported) else {
            return false;
        };
        let start = address - offset;
        symbol.name != "main"
            && !self.may_be_callback(process, address)
            && !*self.is_jumped_to.entry(start).or_insert_with(|| is_jumped_to(process, start))
    }

    /// Whether the function that holds `caller` has any call that leads to the function that holds `callee`.
    pub fn ever_calls(&mut self, process: &Process, caller: u64, callee: u64) -> bool {
        let Some(code) = function_at(process, caller).and_then(|function| self.code(process, &function)) else {
            return false;
        };
        code.iter().any(|instruction| {
            matches!(instruction.flow, Flow::Call(call) if self.link(process, call, Goal::Function(callee)) == Link::Certain)
        })
    }
}
