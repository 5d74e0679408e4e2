//! Reads a function's machine code. Unoptimised, it shows the constants that the debug info leaves out.

use gimli::constants::*;
use offsight_image::{Bytes, Die, Image, Location, Op};
use offsight_machine::{Access, Flow, Instruction, Kind, Machine, Purpose, StackChange};

use super::own_entries;

const MAX_FUNCTION_SIZE: u64 = 1 << 20;

pub(crate) struct Unoptimised<'a> {
    image: &'a Image,
    pub machine: &'static Machine,
    function: Die<'a>,
    pub instructions: Vec<Instruction>,
}

fn read_only(image: &Image, address: u64, size: u64) -> Option<Bytes> {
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
fn shows_optimisation(image: &Image, function: &Die<'_>) -> bool {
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

impl<'a> Unoptimised<'a> {
    /// `None` if the function may be optimised, or has no code that can be read.
    pub fn of(image: &'a Image, function: &Die<'a>) -> Option<Unoptimised<'a>> {
        let instructions = instructions_of(image, function).filter(|code| sets_frame_pointer(code))?;
        let machine = image.machine()?;
        (!shows_optimisation(image, function)).then(|| Unoptimised {
            image,
            machine,
            function: function.clone(),
            instructions,
        })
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
                    return Some((
                        self.machine.frame_pointer,
                        offset.checked_add(self.machine.cfa_from_frame_pointer?)?,
                    ));
                }
                (Op::FrameOffset(offset), Op::Register(number)) | (Op::RegisterOffset(number, offset, _), _) => {
                    (number, offset)
                }
                _ => return None,
            };
        [self.machine.frame_pointer, self.machine.stack_pointer].contains(&number).then_some((number, offset))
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
        let is_joined = self.instructions.iter().any(|jump| jump.target() == Some(store.address));
        let before = if is_joined { None } else { self.instructions[..at].last() };
        let read = |address, buffer: &mut [u8]| {
            read_only(self.image, address, buffer.len() as u64).map(|bytes| buffer.copy_from_slice(&bytes))
        };
        self.machine.decoder.stored_constant(&read, before, store)
    }
}
