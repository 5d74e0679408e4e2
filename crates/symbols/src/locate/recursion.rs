//! Whether an optimiser has made a loop or a formula of a function's recursion. Such calls pass no place of their own.

use offsight_eval::StackFrame;
use offsight_machine::{Destination, Flow, Instruction};
use offsight_workspace::Context;
use rustc_hash::FxHashSet;

use super::arrival::{extents, function, instructions};
use super::body::{Body, Loops, OwnCall};

/// How many of a function's instructions are looked up in the debug info.
const MAX_INSTRUCTIONS: usize = 1 << 14;

/// Whether an instruction calls, or leaves for, a function that may have this name.
fn may_call(context: &Context<'_>, instruction: &Instruction, is_own: &dyn Fn(u64) -> bool, name: &str) -> bool {
    let destination = match (instruction.flow, instruction.jump()) {
        (Flow::Call(destination), _) => destination,
        (_, Some(Destination::At(target))) if is_own(target) => return false,
        (_, Some(destination)) => destination,
        _ => return false,
    };
    let Destination::At(target) = destination else { return true };
    context.process.symbol_at(target).is_none_or(|(symbol, _)| symbol.name.contains(name))
}

/// For the function or the inlined copy of a frame, which has code at `address`. `None` if that is not known.
pub(super) fn has_lost_calls(context: &Context<'_>, frame: &StackFrame, body: &Body, address: u64) -> Option<bool> {
    let written = &body.own_calls;
    if written.is_empty() {
        return Some(false);
    }
    let (name, extents) = (frame.short_name(context.db)?, extents(context, frame, address)?);
    let (code, is_own) = (instructions(context, &extents), |at: u64| extents.iter().any(|it| it.contains(&at)));

    // The lines and the columns of the calls that are left, inlined or not.
    let (mut left, mut jumps_back) = (FxHashSet::default(), false);
    for instruction in code.iter().take(MAX_INSTRUCTIONS) {
        let frames: Vec<StackFrame> = context.process.frames_at_address(instruction.address).collect();
        let Some(own) = frames.iter().position(|it| function(it) == function(frame)) else { continue };
        let is_call = match own.checked_sub(1) {
            Some(callee) => frames[callee].short_name(context.db).as_ref() == Some(&name),
            None => may_call(context, instruction, &is_own, &name),
        };
        jumps_back |= own == 0 && instruction.target().is_some_and(|to| to <= instruction.address && is_own(to));
        left.extend(frames[own].line().filter(|_| is_call).map(|at| (at.line, frames[own].column())));
    }
    let has_new_loop = jumps_back && body.loops != Loops::Some;
    let is_lost = |call: &OwnCall| {
        let calls = written.iter().filter(|other| other.line == call.line).count();
        (has_new_loop || !call.is_qualified) && left.iter().filter(|(line, _)| *line == call.line).count() < calls
    };
    Some(written.iter().take(256).any(is_lost))
}
