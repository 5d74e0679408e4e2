//! Reads a function's machine code. Unoptimised, it shows the constants that the debug info leaves out.

use gimli::constants::*;
use offsight_image::{Bytes, Die, DieId, Image, Location, Op};
use offsight_machine::{Access, Base, Destination, Flow, Instruction, Kind, Machine, Purpose, StackChange, depths};

use super::own_entries;
use crate::{Db, Entry};

const MAX_FUNCTION_SIZE: u64 = 1 << 20;

pub(crate) struct Unoptimised<'a> {
    image: &'a Image,
    pub machine: &'static Machine,
    function: Die<'a>,
    pub instructions: Vec<Instruction>,
    /// How far the canonical frame address is above the frame pointer.
    cfa: i64,
    /// How far the frame pointer is above the stack pointer, if the instructions' slots were all made relative to it.
    below: Option<i64>,
}

pub(crate) fn read_only(image: &Image, address: u64, size: u64) -> Option<Bytes> {
    image.elf().loads().filter(|segment| !segment.writable).find_map(|segment| {
        let offset = address.checked_sub(segment.address)?;
        let start = segment.offset.checked_add(offset)?;
        (offset.checked_add(size)? <= segment.file_size).then(|| image.elf().bytes.part(start, size))?
    })
}

pub(crate) fn instructions_of(image: &Image, function: &Die<'_>) -> Option<Vec<Instruction>> {
    let [range] = &function.ranges()[..] else { return None };
    let size = range.end.checked_sub(range.start).filter(|size| *size <= MAX_FUNCTION_SIZE)?;
    // The linker moves a function that it drops to address 0.
    let code = read_only(image, range.start, size).filter(|_| range.start != 0)?;
    let all = image.machine()?.instructions(&code, range.start);
    all.iter().all(|instruction| instruction.flow != Flow::Invalid).then_some(all)
}

/// g++ records its flags, and clang marks the calls of optimised functions only.
pub fn shows_optimisation(image: &Image, function: &Die<'_>) -> bool {
    let root = image.debug_info().ok().and_then(|info| info.root(function.id().unit));
    let producer = root.and_then(|root| root.string(DW_AT_producer)).unwrap_or_default();
    let marks_calls = function.has(DW_AT_call_all_calls) || function.has(DW_AT_GNU_all_call_sites);
    let moves = |local: &Die<'_>| matches!(local.location(DW_AT_location), Some(Location::List(_)));
    producer.split(' ').rfind(|flag| flag.starts_with("-O")).is_some_and(|level| level != "-O0")
        || marks_calls && !producer.starts_with("GNU")
        || own_entries(function).iter().any(moves)
}

fn sets_frame_pointer(instructions: &[Instruction]) -> bool {
    let start = instructions.iter().skip_while(|first| first.kind == Kind::Padding);
    start.take(2).map(|instruction| instruction.stack).eq([StackChange::SaveFrame, StackChange::SetFrame])
}

/// Where no ABI fixes the frame, code reaches one slot from either pointer, and a leaf has no frame pointer. This makes
/// all slots relative to the frame pointer, or to where it might be. It gives [`Unoptimised::cfa`] and [`Unoptimised::below`].
fn unify_slots(machine: &Machine, code: &mut [Instruction]) -> Option<(i64, Option<i64>)> {
    let known = depths(code, &(code.first()?.address..code.last()?.end));
    let cfa = known.iter().flatten().find_map(|depth| depth.frame_to_return);
    let sizes: Option<Vec<i64>> = known.iter().flatten().map(|depth| depth.sp_to_return).collect();
    let Some(size) = sizes.and_then(|sizes| sizes.into_iter().max()) else { return Some((cfa?, None)) };
    let cfa = cfa.unwrap_or(0);
    for (instruction, depth) in code.iter_mut().zip(known) {
        // No path is seen to lead to a handler or to the cases of a `switch`. They have the whole frame.
        let below = depth.and_then(|depth| depth.sp_to_return).unwrap_or(size).checked_sub(cfa)?;
        if let Some(access) = instruction.access.as_mut().filter(|it| it.base == Base::Register(machine.stack_pointer))
        {
            (access.base, access.offset) = (Base::Register(machine.frame_pointer), access.offset.checked_sub(below)?);
        }
    }
    Some((cfa, size.checked_sub(cfa)))
}

/// The variables of a function's handlers, which clang lists in the block around them.
#[salsa::tracked]
pub(crate) fn caught_variables(db: &dyn Db, function: Entry) -> Vec<DieId> {
    Unoptimised::of(function.module(db).image(db), &function.die(db)).map_or_else(Vec::new, |code| code.caught())
}

impl<'a> Unoptimised<'a> {
    /// `None` if the function may be optimised, or has no code that can be read.
    pub fn of(image: &'a Image, function: &Die<'a>) -> Option<Unoptimised<'a>> {
        let (mut instructions, machine) = (instructions_of(image, function)?, image.machine()?);
        let (cfa, below) = match machine.cfa_from_frame_pointer {
            Some(cfa) => sets_frame_pointer(&instructions).then_some((cfa, None))?,
            None => unify_slots(machine, &mut instructions)?,
        };
        let code = Unoptimised { image, machine, function: function.clone(), instructions, cfa, below };
        (!shows_optimisation(image, function)).then_some(code)
    }

    /// The register and the offset of a variable's place in the frame.
    pub fn slot(&self, variable: &Die<'_>) -> Option<(u32, i64)> {
        let only = |location| match location {
            Location::Everywhere(ops) if ops.len() == 1 => Some(ops[0].clone()),
            _ => None,
        };
        let (number, offset) =
            match (only(variable.location(DW_AT_location)?)?, only(self.function.location(DW_AT_frame_base)?)?) {
                (Op::FrameOffset(offset), Op::CallFrameCfa) => {
                    return Some((self.machine.frame_pointer, offset.checked_add(self.cfa)?));
                }
                (Op::FrameOffset(offset), Op::Register(number)) | (Op::RegisterOffset(number, offset, _), _) => {
                    (number, offset)
                }
                _ => return None,
            };
        if let Some(below) = self.below.filter(|_| number == self.machine.stack_pointer) {
            return Some((self.machine.frame_pointer, offset.checked_sub(below)?));
        }
        [self.machine.frame_pointer, self.machine.stack_pointer].contains(&number).then_some((number, offset))
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        read_only(self.image, address, buffer.len() as u64).map(|bytes| buffer.copy_from_slice(&bytes))
    }

    /// Whether a call goes to a function of this name, directly or through the dynamic linker's table.
    fn calls(&self, call: &Instruction, name: &str) -> bool {
        let is_its_slot = |address: u64| self.image.dynamic().slots(name).any(|slot| slot.address == address);
        let read = |address, buffer: &mut [u8]| self.read(address, buffer);
        let is_its_stub = |address: u64| self.machine.decoder.stub_slot(&read, address).is_some_and(is_its_slot);
        match call.flow {
            Flow::Call(Destination::Through(slot)) => is_its_slot(slot),
            Flow::Call(Destination::At(target)) => {
                self.image.symbol_at(target).is_some_and(|symbol| symbol.name == name) || is_its_stub(target)
            }
            _ => false,
        }
    }

    /// The locals that a `catch` may declare: the first to be written once a handler has begun.
    fn caught(&self) -> Vec<DieId> {
        let locals = own_entries(&self.function);
        let slots: Vec<_> = locals.iter().map(|own| self.slot(own)).collect();
        let first_written = |(at, call): (usize, &Instruction)| {
            matches!(call.flow, Flow::Call(_)).then_some(())?;
            let straight = self.instructions[at + 1..].iter().take_while(|any| any.flow == Flow::Next);
            let mut written = straight.filter_map(|any| any.accesses(Purpose::Write)?.slot());
            let index = written.find_map(|slot| slots.iter().position(|own| *own == Some(slot)))?;
            self.calls(call, "__cxa_begin_catch").then_some(())?;
            // A handler without a variable may start by writing an older local, or one of its own block.
            let is_new =
                self.instructions[..at].iter().all(|any| any.access.and_then(|own| own.slot()) != slots[index]);
            let is_outside = locals[index].parent()?.ranges().iter().any(|range| range.contains(&call.address));
            (is_new && is_outside).then(|| locals[index].id())
        };
        self.instructions.iter().enumerate().filter_map(first_written).collect()
    }

    /// The constant that is stored in a local of `size` bytes, if nothing else ever is.
    pub fn only_value_of(&self, variable: &Die<'_>, size: usize) -> Option<u128> {
        let (base, offset) = self.slot(variable)?;
        let distance = |access: &Access| i128::from(access.offset) - i128::from(offset);
        let overlaps = |access: &&Access| {
            access.slot().is_some_and(|(own, _)| own == base)
                && (1 - access.size as i128..size as i128).contains(&distance(access))
        };
        let write = |(at, any): (usize, &Instruction)| Some((at, *any.accesses(Purpose::Write).filter(overlaps)?));
        let mut writes = self.instructions.iter().enumerate().filter_map(write);
        let (at, access) = writes.next().filter(|_| writes.next().is_none())?;
        let store = &self.instructions[at];
        if store.kind != Kind::Move || distance(&access) != 0 || access.size != size {
            return None;
        }
        // The branches of `c ? 1 : 2` meet at the store.
        let joins = self.instructions.iter().filter_map(Instruction::target);
        let last_join = joins.filter(|join| *join <= store.address).max().unwrap_or(0);
        let before = &self.instructions[self.instructions.partition_point(|any| any.address < last_join)..at];
        self.machine.decoder.stored_constant(&|address, buffer| self.read(address, buffer), before, store)
    }
}
