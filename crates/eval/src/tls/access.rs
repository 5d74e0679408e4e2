//! Whether a library's function has asked the dynamic linker for the library's thread-locals, on its way to an address.

use offsight_image::{Image, SymbolKind};
use offsight_machine::{Base, Flow, Instruction, Kind, Purpose};

const MAX_FUNCTION_SIZE: u64 = 1 << 20;

fn instructions_around(image: &Image, address: u64) -> Option<Vec<Instruction>> {
    let function =
        image.symbol_at(address).filter(|it| it.kind == SymbolKind::Function && it.size <= MAX_FUNCTION_SIZE)?;
    image.elf().code().into_iter().find_map(|(start, code)| {
        let bytes = code.get(function.address.checked_sub(start)? as usize..)?.get(..function.size as usize)?;
        Some(image.machine()?.instructions(bytes, function.address))
    })
}

/// The instructions that paths from `pending` lead to, without going on from one that `stops` them.
/// `None` if one of them jumps to where it cannot be followed.
fn reached(code: &[Instruction], mut pending: Vec<usize>, stops: &[bool]) -> Option<Vec<bool>> {
    let mut seen = vec![false; code.len()];
    while let Some(index) = pending.pop() {
        if index >= code.len() || std::mem::replace(&mut seen[index], true) || stops[index] {
            continue;
        }
        let instruction = &code[index];
        if instruction.jump().is_some() {
            pending.push(code.binary_search_by_key(&instruction.target()?, |other| other.address).ok()?);
        }
        if !instruction.ends_path() {
            pending.push(index + 1);
        }
    }
    Some(seen)
}

/// Whether every path to the address passes a call that was given one of these slots of the GOT.
pub(super) fn precedes(image: &Image, slots: &[u64], address: u64) -> Option<bool> {
    let code = instructions_around(image, address)?;
    let (mut asks, mut is_given) = (vec![false; code.len()], false);
    for (instruction, asks) in code.iter().zip(&mut asks) {
        if let Some(access) = instruction.accesses(Purpose::Address).filter(|access| access.base == Base::Code) {
            is_given |= slots.contains(&access.offset.cast_unsigned());
        } else if matches!(instruction.flow, Flow::Call(_)) {
            *asks = std::mem::take(&mut is_given);
        }
    }
    // Code that no path leads to handles an exception, which may have come before any access.
    let from_start = reached(&code, vec![0], &vec![false; code.len()])?;
    let is_entry = |index: &usize| *index == 0 || !from_start[*index] && code[*index].kind != Kind::Padding;
    let before_access = reached(&code, (0..code.len()).filter(is_entry).collect(), &asks)?;
    Some(!*before_access.get(code.partition_point(|instruction| instruction.end <= address))?)
}
