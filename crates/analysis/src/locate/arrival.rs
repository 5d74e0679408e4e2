//! Tells a function's calls from the turns of a loop that its body starts with. Both lead to the same address.

use std::ops::Range;
use std::sync::Arc;

use offsight_eval::StackFrame;
use offsight_grammar::cpp_tokens;
use offsight_image::Bytes;
use offsight_machine::{Flow, Instruction};
use offsight_workspace::Context;

const MAX_CODE: u64 = 1 << 22;

/// Which of the arrivals at a breakpoint are hits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// All of them.
    Any,
    /// Those from the instruction at this address, which ends the prologue.
    From(u64),
    /// All but those from the jumps at these addresses.
    NotFrom(Vec<u64>),
}

/// Where a frame's function or inlined copy has its code.
fn extents(context: &Context<'_>, frame: &StackFrame, address: u64) -> Option<Vec<Range<u64>>> {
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

fn instructions(context: &Context<'_>, extents: &[Range<u64>]) -> Vec<Instruction> {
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

/// Whether the first body in a text has a loop.
fn has_loop(text: &[u8]) -> bool {
    let (mut parentheses, mut braces) = (0, 0);
    for token in cpp_tokens(text) {
        match &text[token.range] {
            b"do" | b"for" | b"while" | b"goto" => return true,
            b"(" => parentheses += 1,
            b")" => parentheses -= 1,
            b"{" => braces += 1,
            b"}" if braces == 1 && parentheses <= 0 => break,
            b"}" => braces -= 1,
            _ => {}
        }
    }
    false
}

/// An inlined copy's last jump may be that of its caller's loop, and so start the next call.
fn is_straight(context: &Context<'_>, frame: &StackFrame) -> Option<bool> {
    let declared = frame.blocks().first()?.declared_at()?;
    let path = Context { frame: &Arc::new(frame.clone()), ..*context }.checked_source()?.ok()?;
    let file = Bytes::map(&path).ok()?;
    let before = file.split_inclusive(|byte| *byte == b'\n').take(declared.line.checked_sub(1)? as usize);
    Some(!has_loop(&file[before.map(<[u8]>::len).sum::<usize>()..]))
}

/// For a function whose body starts at an address, the head of a loop that this is in, and how calls get there.
pub(super) fn of_calls(context: &Context<'_>, frame: &StackFrame, start: u64) -> Option<(u64, Arrival)> {
    let extents = extents(context, frame, start)?;
    let prologue = extents.iter().find(|extent| extent.contains(&start))?.start..start;
    let code = instructions(context, &extents);
    let leading = code.iter().filter(|it| prologue.contains(&it.address)).rev();
    let first = leading.take_while(|it| it.flow == Flow::Next).last().map_or(start, |it| it.address);
    let jumps = || code.iter().filter_map(|it| Some((it.address, it.target()?)));
    let back = || jumps().filter(|(from, to)| !prologue.contains(from) && (first..=start).contains(to));
    let head = back().map(|(_, to)| to).min()?;
    if frame.is_inlined() && is_straight(context, frame) == Some(true) {
        return None;
    }
    let has_other_way = frame.is_inlined() || jumps().any(|(from, to)| prologue.contains(&from) && to == head);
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

#[cfg(test)]
mod tests {
    use super::has_loop;

    #[test]
    fn only_the_first_body_counts() {
        assert!(has_loop(b"void wait(Flag f = {}) { if (f) { go(); } while (!f); }"));
        assert!(!has_loop(b"void step() { go(\"for\"); } void all() { for (;;) step(); }"));
    }
}
