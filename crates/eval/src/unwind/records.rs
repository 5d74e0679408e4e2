//! Finds the caller of code that has no unwind tables, on a machine with a link register.
//!
//! There a function that calls another saves the frame pointer and its return address side by side, and points to that
//! **frame record**. So the records form a chain, and each is of a call that is under way.

use super::code::{self, Functions, Goal, Link};
use super::{Arrival, PhysicalFrame, signal_context, state};
use crate::{Process, RecordedFrame, memory};

/// How many frames of unknown code are passed.
const MAX_RECORDS: usize = 1 << 12;
/// The kernel's record follows a signal's context, whose size depends on the processor.
const MAX_SIGNAL_FRAME: u64 = 128 << 10;

/// Where a call returns to.
#[derive(Clone, Copy)]
struct Return {
    pc: u64,
    frame_pointer: Option<u64>,
    /// The caller's frame lies at or above it.
    floor: u64,
}

struct Walk<'a> {
    process: &'a Process,
    functions: &'a mut Functions,
    /// The frame in unknown code.
    gap: &'a PhysicalFrame,
}

pub(super) fn caller(
    process: &Process,
    functions: &mut Functions,
    gap: &PhysicalFrame,
    link: u32,
) -> Option<RecordedFrame> {
    let mut walk = Walk { process, functions, gap };
    let own = Return { pc: gap.pc()?, frame_pointer: gap.frame_pointer(), floor: gap.floor()? };
    let in_register = gap.state.registers.word(link).filter(|_| !gap.state.is_after_call);
    if let Some(caller) = in_register.and_then(|address| walk.by_link_register(walk.plain(address), own)) {
        return Some(caller);
    }
    let returns = std::iter::successors(walk.outer(own), |inner| walk.outer(*inner));
    let known = returns.take(MAX_RECORDS).find(|outer| !walk.is_unknown(outer.pc))?;
    let mut caller = walk.interrupted(known).or_else(|| walk.called_from(known))?;
    caller.is_guessed |= in_register.is_some() && process.has_returned_to_nothing(&gap.state.registers);
    Some(caller)
}

impl Walk<'_> {
    fn plain(&self, address: u64) -> u64 {
        (self.process.machine.without_signature)(address, &self.gap.state.registers)
    }

    /// What the record that the frame pointer points to says.
    fn outer(&self, inner: Return) -> Option<Return> {
        let record = inner.frame_pointer.filter(|record| *record >= inner.floor && record % 8 == 0)?;
        let [saved, address] = [0, 1].map(|index| memory::word_at(self.process.target(), record, index).ok());
        Some(Return { pc: self.plain(address?), frame_pointer: saved, floor: record.checked_add(16)? })
    }

    fn is_unknown(&self, pc: u64) -> bool {
        code::may_return_outside_modules(self.process, pc)
    }

    /// Whether the call before an address can have led to the gap, or else to some code that is as little known.
    fn leads_in(&mut self, pc: u64) -> Option<bool> {
        let (call, inside) = (code::call_before(self.process, pc)?, self.gap.address()?);
        let has_function = code::function_at(self.process, inside).is_some();
        let goal = if has_function { Goal::Function(inside) } else { Goal::Like(inside) };
        Some(self.functions.link(self.process, call, goal) >= Link::Possible)
    }

    /// The register has the return address until the function makes a call, and then points into the function itself.
    fn by_link_register(&mut self, pc: u64, own: Return) -> Option<RecordedFrame> {
        let (process, machine) = (self.process, self.process.machine);
        let saved = self.outer(own).filter(|outer| outer.pc == pc);
        let outer = saved.unwrap_or(Return { pc, ..own });
        if let Some(interrupted) = self.interrupted(outer) {
            return Some(interrupted);
        }
        process.module_at(pc)?;
        let is_own = code::function_at(process, own.pc).is_some_and(|function| function.contains(&pc.wrapping_sub(1)));
        (!is_own && self.leads_in(pc)?).then_some(())?;
        if !process.is_unmapped(own.pc) {
            return self.called_from(outer);
        }
        // Nothing has run at an address without memory, so all is as the caller left it.
        let mut registers = self.gap.state.registers.among(machine.preserved);
        registers.set(machine.pc, Some(pc.into()));
        registers.set(machine.stack_pointer, self.gap.sp().map(u128::from));
        Some(RecordedFrame { is_guessed: self.gap.state.is_guessed, ..state(registers, true) })
    }

    /// The frame that a signal interrupted, if this is the return of its handler.
    fn interrupted(&self, outer: Return) -> Option<RecordedFrame> {
        let is_after_call = self.is_unknown(outer.pc) || code::call_before(self.process, outer.pc).is_some();
        let (record, machine) = (outer.frame_pointer.filter(|_| !is_after_call)?, self.process.machine);
        let (saved, lowest) = (self.outer(outer)?.frame_pointer, record.saturating_sub(MAX_SIGNAL_FRAME));
        let places = (outer.floor.max(lowest).div_ceil(16)..record / 16).rev();
        let mut contexts = places.filter_map(|place| signal_context(self.process, 16 * place));
        Some(self.gap.resumed(contexts.find(|context| context.registers.word(machine.frame_pointer) == saved)?))
    }

    /// The caller's own code says how far below its record its stack pointer is. One without a record is guessed.
    fn called_from(&mut self, outer: Return) -> Option<RecordedFrame> {
        let (process, machine) = (self.process, self.process.machine);
        let leads_in = self.leads_in(outer.pc)?;
        let depth = self.functions.depth_at(process, outer.pc - 1);
        let has_record = depth.is_none_or(|depth| depth.sp_to_frame.or(depth.frame_to_return).is_some());
        let record = outer.frame_pointer.filter(|record| has_record && *record >= outer.floor);
        let sp =
            record.zip(depth.and_then(|depth| depth.sp_to_frame)).and_then(|(at, size)| at.checked_sub_signed(size));
        // Of the preserved registers, only those are certain that no function changes.
        let mut registers = self.gap.state.registers.among(machine.preserved);
        (0..machine.pc).for_each(|general| registers.set(general, None));
        for (number, content) in
            [(machine.pc, Some(outer.pc)), (machine.frame_pointer, record), (machine.stack_pointer, sp)]
        {
            registers.set(number, content.map(u128::from));
        }
        let caller = PhysicalFrame::new(process, None, state(registers, true));
        let beyond = caller.row().and_then(|row| caller.caller_by_rules(process, row));
        let is_refuted = sp.is_some_and(|sp| sp < outer.floor)
            || beyond
                .is_some_and(|beyond| PhysicalFrame::new(process, None, beyond).arrival(process) == Arrival::Garbage);
        let is_guessed = self.gap.state.is_guessed || !leads_in || record.is_none() || is_refuted;
        Some(RecordedFrame { is_guessed, ..caller.state })
    }
}
