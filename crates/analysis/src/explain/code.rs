//! The machine code that a frame is at, and that leads up to it.

use gimli::{DW_TAG_GNU_call_site, DW_TAG_call_site};
use offsight_eval::StackFrame;
use offsight_image::{Location, SymbolKind};
use offsight_machine::{Base, Computation, Effect, Flow, Instruction, Operand, Purpose, Registers};
use offsight_resolver::{Storage, shows_optimisation, variable};
use offsight_workspace::Context;
use rustc_hash::FxHashSet;

use super::memory::number;

const LONGEST_INSTRUCTION: usize = 16;
const MAX_FUNCTION_SIZE: u64 = 4 << 20;
const MAX_RUN: usize = 64;

pub(super) struct Decoded {
    pub instruction: Instruction,
    pub effect: Effect,
}

/// The instruction at an address.
pub(super) fn decode(context: &Context<'_>, address: u64) -> Option<Decoded> {
    let (machine, mut bytes) = (context.process.machine, [0; LONGEST_INSTRUCTION]);
    address.checked_add(LONGEST_INSTRUCTION as u64)?;
    let length = match context.target().read(address, &mut bytes) {
        Ok(()) => bytes.len(),
        Err(error) => usize::try_from(error.address.checked_sub(address)?).ok()?.min(bytes.len()),
    };
    context.target().read(address, &mut bytes[..length]).ok()?;
    let instruction = *machine.instructions(&bytes[..length], address).first()?;
    Some(Decoded { instruction, effect: (machine.effect)(&bytes[..length], address).unwrap_or_default() })
}

/// An operand's content, for an instruction that has not run yet.
pub(super) fn content(context: &Context<'_>, registers: &Registers, operand: Operand) -> Option<u64> {
    match operand {
        Operand::Register(register) => registers.word(register),
        Operand::Constant(constant) => Some(constant),
        Operand::Memory(access) => {
            number(context, access.address(registers, context.process.machine.thread_pointer)?, access.size)
        }
    }
}

/// With a link register, the frame pointer does not tell: a leaf has none, and any other function has one.
fn starts_unoptimised(context: &Context<'_>) -> Option<bool> {
    let (process, frame) = (context.process, context.frame);
    Some(match process.machine.link_register {
        Some(_) => !shows_optimisation(frame.module()?.image(context.db), frame.blocks().first()?),
        None => process.routine_at(frame.pc()?)?.keeps_frame_pointer(),
    })
}

/// An instruction that is decoded alone may lack a part of a fixed address, which an earlier one gives.
fn decode_in_function(context: &Context<'_>, instruction: &Instruction) -> Option<Decoded> {
    let Decoded { instruction: alone, mut effect } = decode(context, instruction.address)?;
    if let Some((access, (_, computation))) = instruction.access.zip(effect.result.as_mut())
        && instruction.access != alone.access
    {
        *computation = match access.purpose {
            Purpose::Address => Computation::Address(access),
            _ => Computation::Copy(Operand::Memory(access)),
        };
    }
    Some(Decoded { instruction: *instruction, effect })
}

/// Whether the context's frame keeps its variables in memory and its statements apart, so that its column can be trusted.
pub(super) fn is_unoptimised(context: &Context<'_>) -> bool {
    let (frame, db) = (context.frame, context.db);
    let has_list = |entry| matches!(variable(db, entry).storage, Storage::Located(Location::List(_)));
    let is_call = |tag| tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site;
    !frame.is_inlined()
        && context.target().gpu().is_none()
        && starts_unoptimised(context) == Some(true)
        && frame.blocks().first().is_some_and(|function| function.descendants_with(is_call).next().is_none())
        && !frame.scope(db).locals(db).iter().any(|local| has_list(local.entry))
}

/// Instructions that must have run one after another. The last is the one that a frame is at, or its call.
pub(super) struct Run(pub Vec<Decoded>);

impl Run {
    pub fn up_to(context: &Context<'_>, frame: &StackFrame) -> Option<Run> {
        let last = frame.pc()?.checked_sub((!frame.is_interrupted()).into())?;
        let (symbol, offset) =
            context.process.symbol_at(last).filter(|(symbol, _)| symbol.kind == SymbolKind::Function)?;
        let (start, mut bytes) = (last.checked_sub(offset)?, vec![0; symbol.size.min(MAX_FUNCTION_SIZE) as usize]);
        start.checked_add(symbol.size)?;
        context.target().read(start, &mut bytes).ok()?;
        let code = context.process.machine.instructions(&bytes, start);
        let joins: FxHashSet<u64> = code.iter().filter_map(Instruction::target).collect();
        let end = code.iter().position(|instruction| (instruction.address..instruction.end).contains(&last))?;
        let starts_run =
            |index: &usize| *index == 0 || joins.contains(&code[*index].address) || code[index - 1].ends_path();
        let first = (0..=end).rev().find(starts_run)?.max(end.saturating_sub(MAX_RUN));
        code[first..=end]
            .iter()
            .map(|instruction| decode_in_function(context, instruction))
            .collect::<Option<_>>()
            .map(Run)
    }

    /// The index of the last instruction before this one that changes a register.
    pub fn last_change(&self, context: &Context<'_>, register: u32, before: usize) -> Option<usize> {
        let machine = context.process.machine;
        let is_kept = machine.preserved.contains(&register) || register == machine.stack_pointer;
        self.0[..before].iter().rposition(|step| match step.instruction.flow {
            Flow::Call(_) => !is_kept,
            _ => step.effect.changed.contains(&register),
        })
    }

    /// How a register got the content that it has before an instruction, and at which one.
    pub fn source(&self, context: &Context<'_>, register: u32, before: usize) -> Option<(Computation, usize)> {
        let index = self.last_change(context, register, before)?;
        self.0[index].effect.result.filter(|(result, _)| *result == register).map(|(_, how)| (how, index))
    }

    /// The constant that the last instruction, a call, passes as this argument.
    pub fn argument(&self, context: &Context<'_>, index: usize) -> Option<u64> {
        let (mut register, mut before) = (*context.process.machine.arguments.get(index)?, self.0.len() - 1);
        loop {
            match self.source(context, register, before)? {
                (Computation::Copy(Operand::Register(other)), at) => (register, before) = (other, at),
                (Computation::Copy(Operand::Constant(constant)), _) => return Some(constant),
                (Computation::Address(access), _) if access.base == Base::Code => {
                    return Some(access.offset.cast_unsigned());
                }
                _ => return None,
            }
        }
    }
}
