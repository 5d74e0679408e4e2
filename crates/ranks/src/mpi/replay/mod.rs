//! The arguments of a call that is under way, from the machine code that made it.
//!
//! The registers that held them are long overwritten, and optimised code keeps no variable for them. So the caller is
//! run again on paper, along the instructions that must have led to the call (`paths`). A register or a place in memory
//! has its present content there only if nothing on any path since can have changed it (`level`). The rest is unknown,
//! and so is all that is computed from it (`walk`). Requests that are started on the way are followed like values.
//!
//! The called function is walked too, since it often keeps an argument in a register of its own.

mod level;
mod paths;
mod program;
mod walk;

use offsight_eval::StackFrame;
use offsight_machine::{Flow, Word};
use offsight_workspace::Context;

use self::level::Level;
use self::program::{Callee, Program};
use self::walk::{Posted, State, walk};
use super::signatures::{self, Message, Signature};
use super::{function_name, number};

/// How far out an argument is traced that a function only passes on.
const MAX_CALLERS: usize = 4;

pub(super) struct Call {
    pub function: String,
    pub arguments: [Word; signatures::ARGUMENTS],
    state: State,
    posted: Vec<Posted>,
}

impl Call {
    /// The message and the arguments of the call that has put its request at this address.
    pub fn posted_at(&self, address: u64) -> Option<(Message, &[Word])> {
        let Posted { message, arguments } = self.posted.get(self.state.request_at(address)?)?;
        Some((*message, arguments))
    }
}

/// The function that a frame called, or that this one jumped to, and then also the level of the one between.
fn callee(program: &Program<'_>, caller: &[StackFrame], running: Option<&str>) -> Option<(String, Option<Level>)> {
    let frame = caller.last()?;
    let to = program.call_before(frame.pc()?)?;
    if let Callee::Mpi(name) = program.callee(to) {
        return Some((name, None));
    }
    let entry = program.entry_of(to)?;
    let exits = paths::tail_calls(program, entry)?;
    let mut jumps = exits.iter().filter(|(_, callee)| match callee {
        Callee::Mpi(name) => running.is_none_or(|running| running == name),
        Callee::Harmless | Callee::NoReturn => false,
        _ => true,
    });
    let (jump, Callee::Mpi(name)) = jumps.next().filter(|_| jumps.next().is_none())? else { return None };
    Some((name.clone(), Some(Level::left_by_jump(program, entry, *jump, frame)?)))
}

/// The callers, innermost first, for as long as each is sure to have called the one before it.
fn levels(program: &Program<'_>, first: Option<Level>, calls: &[&[StackFrame]]) -> Vec<Level> {
    let mut levels = Vec::from_iter(first);
    for frames in calls.iter().take(MAX_CALLERS) {
        let Some(level) = Level::of(program, frames) else { break };
        if let Some(inner) = levels.last() {
            let entry = if let Flow::Call(to) = level.paths.target().flow { program.entry_of(to) } else { None };
            if entry != Some(inner.paths.entry()) || inner.paths.may_be_entered_again {
                break;
            }
        }
        levels.push(level);
    }
    levels
}

/// `frames` start with the one in the MPI library. With `is_shared`, another thread may be changing the memory.
pub(super) fn call(context: &Context<'_>, frames: &[StackFrame], handle_size: u8, is_shared: bool) -> Option<Call> {
    let (program, machine) = (&Program::new(context, handle_size, is_shared), context.process.machine);
    let calls: Vec<&[StackFrame]> = frames.split_inclusive(|frame| !frame.is_inlined()).collect();
    let (own, callers) = calls.split_first()?;
    let running = own.last()?.symbol().and_then(function_name);
    let link = callee(program, callers.first()?, running);
    let function = link.as_ref().map(|(name, _)| name.as_str()).or(running)?.to_string();
    let arguments = [Word::UNKNOWN; signatures::ARGUMENTS];
    let mut call = Call { function, arguments, state: State::default(), posted: Vec::new() };
    // The walk knows only calls that push their return address.
    if matches!(signatures::of(&call.function), Signature::Poll | Signature::Other) || machine.link_register.is_some() {
        return Some(call);
    }

    let levels = link.map(|(_, between)| levels(program, between, callers)).unwrap_or_default();
    for (index, level) in levels.iter().enumerate().rev() {
        let entry = std::mem::take(&mut call.state);
        call.state =
            walk(program, level, &levels[..index], entry, &mut call.posted).map(|it| it.state).unwrap_or_default();
    }
    let inside = Level::of(program, own).filter(|_| running == Some(&call.function));
    let kept = inside.and_then(|level| walk(program, &level, &[], State::default(), &mut Vec::new()));
    let stack = callers[0].last()?.registers().word(machine.stack_pointer)?;
    for (index, argument) in call.arguments.iter_mut().enumerate() {
        let (computed, present) = match machine.arguments.get(index) {
            Some(number) => {
                (call.state.register(*number), kept.as_ref().map_or(Word::UNKNOWN, |it| it.on_entry(*number)))
            }
            None => {
                let address = stack.wrapping_add(8 * (index - machine.arguments.len()) as u64);
                (call.state.stored(address, 8), number(context, address, 8).map_or(Word::UNKNOWN, Word::of))
            }
        };
        *argument = match (computed.get(4), present.get(4)) {
            (Some(one), Some(other)) if one != other => Word::UNKNOWN,
            _ if computed.get(8).is_some() || present.is_unknown() => computed,
            _ => present,
        };
    }
    Some(call)
}
