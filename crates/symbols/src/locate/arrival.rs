//! Tells a function's calls from the turns of a loop that its body starts with. Both lead to the same address.

use std::ops::Range;

use offsight_eval::StackFrame;
use offsight_image::{Die, DieId};
use offsight_machine::{Destination, Flow, Instruction};
use offsight_workspace::Context;

const MAX_CODE: u64 = 1 << 22;

/// Which of the arrivals at a breakpoint are hits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// All of them.
    Any,
    /// Those from the instruction at this address, which ends the prologue.
    From(u64),
    /// All but those from the instructions at these addresses.
    NotFrom(Vec<u64>),
}

/// Tells a frame's function or inlined copy from all others.
pub(super) fn function(frame: &StackFrame) -> Option<DieId> {
    frame.blocks().first().map(Die::id)
}

/// Where a frame's function or inlined copy has its code.
pub(super) fn extents(context: &Context<'_>, frame: &StackFrame, address: u64) -> Option<Vec<Range<u64>>> {
    let (_, module) = context.process.module_at(address)?;
    let ranges = match frame.blocks().first() {
        Some(function) => function.ranges(),
        None => {
            let symbol = module.image.symbol_at(address.wrapping_sub(module.bias))?;
            std::iter::once(symbol.address..symbol.address.saturating_add(symbol.size)).collect()
        }
    };
    let loaded = |range: Range<u64>| range.start.wrapping_add(module.bias)..range.end.wrapping_add(module.bias);
    Some(ranges.into_iter().map(loaded).collect())
}

pub(super) fn instructions(context: &Context<'_>, extents: &[Range<u64>]) -> Vec<Instruction> {
    let (mut all, mut budget) = (Vec::new(), MAX_CODE);
    for extent in extents {
        let mut code = vec![0; extent.end.saturating_sub(extent.start).min(budget) as usize];
        budget -= code.len() as u64;
        if context.target().read(extent.start, &mut code).is_ok() {
            all.extend(context.process.machine.instructions(&code, extent.start));
        }
    }
    all
}

/// For a function whose body starts at an address, the head of a loop that this is in, and how calls get there.
pub(super) fn of_calls(context: &Context<'_>, frame: &StackFrame, start: u64) -> Option<(u64, Arrival)> {
    let extents = extents(context, frame, start)?;
    let prologue = extents.iter().find(|extent| extent.contains(&start))?.start..start;
    let code = instructions(context, &extents);
    let leading = code.iter().filter(|it| prologue.contains(&it.address)).rev();
    let first = leading.take_while(|it| it.flow == Flow::Next).last().map_or(start, |it| it.address);
    // A computed `goto` may lead anywhere.
    let target = |it: &Instruction| if it.jump()? == Destination::Computed { Some(start) } else { it.target() };
    let jumps = || code.iter().filter_map(|it| Some((it.address, target(it)?)));
    let back = || jumps().filter(|(from, to)| !prologue.contains(from) && (first..=start).contains(to));
    let head = back().map(|(_, to)| to).min()?;
    let has_other_way = jumps().any(|(from, to)| prologue.contains(&from) && to == head);
    // With this one, the loop's turns cost nothing.
    let last = code.iter().find(|it| it.end == head && it.flow == Flow::Next && !has_other_way);
    let turns = || Arrival::NotFrom(back().filter(|(_, to)| *to == head).map(|(from, _)| from).collect());
    Some((head, last.map_or_else(turns, |last| Arrival::From(last.address))))
}

/// Whether a line opens the function around an address, and the body starts on a later one.
pub(super) fn opens_function(context: &Context<'_>, line: Option<u32>, address: u64) -> Option<bool> {
    let (_, module) = context.process.module_at(address)?;
    let symbol = module.image.symbol_at(address.wrapping_sub(module.bias))?;
    let extent = symbol.address..symbol.address.saturating_add(symbol.size);
    let start = module.image.debug_info().ok()?.function_starts(&[extent]).pop()??;
    Some(line == Some(start.at.line) && start.body.at.line != start.at.line)
}
