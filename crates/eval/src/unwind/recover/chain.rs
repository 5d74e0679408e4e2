//! Unwinds from a return address that was found on the stack, and checks each step against the code.

use offsight_image::{CfaRule, RegisterRule};

use super::{MAX_DISTANCE, MAX_FRAME_POINTERS, MAX_STEPS, Recovery};
use crate::RecordedFrame;
use crate::unwind::code::{self, Goal, Link};
use crate::unwind::{Arrival, PhysicalFrame};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// The first function of a thread or a fibre.
    Outermost,
    /// Further up than the unknown code's frames can reach, so these calls are under way.
    Far,
    /// More code without unwind tables, which is the last frame.
    Gap,
    /// The next frame cannot be worked out.
    Undecided,
    /// The frame of the chosen candidate that has this index.
    Joined(usize),
    Refuted,
}

/// The frames from a candidate outwards, as far as unwind tables lead.
pub(super) struct Chain {
    pub calls: Vec<PhysicalFrame>,
    /// How each call but the first led to the one before it.
    pub links: Vec<Link>,
    pub end: End,
    /// A frame pointer was chosen among several, or could not be checked against a call.
    pub has_choice: bool,
    /// The first frame's was taken from the unknown code, so finding it there confirms nothing.
    pub is_borrowed: bool,
}

impl Chain {
    pub fn has_main(&self) -> bool {
        self.calls.iter().rev().take(2).any(is_main)
    }

    pub fn frames(self, is_guessed: bool) -> Vec<RecordedFrame> {
        self.calls.into_iter().map(|call| RecordedFrame { is_guessed, ..call.state }).collect()
    }
}

fn pointers_of(call: &PhysicalFrame) -> [Option<u64>; 2] {
    [call.sp(), call.frame_pointer()]
}

pub(super) fn is_main(call: &PhysicalFrame) -> bool {
    call.symbol() == Some("main")
}

impl Recovery<'_> {
    pub(super) fn link(&mut self, callee: &PhysicalFrame, caller: &PhysicalFrame) -> Link {
        let is_signal = !caller.state.is_after_call || caller.row().is_some_and(|row| row.is_signal_frame);
        let Some((inside, returns_to)) = callee.address().zip(caller.pc()) else { return Link::Impossible };
        let Some(call) = code::call_before(self.process, returns_to).filter(|_| caller.module.is_some() && !is_signal)
        else {
            // There is no code to hold against it.
            return Link::Certain;
        };
        match self.functions.link(self.process, call, Goal::Function(inside)) {
            Link::ThroughUnknown if self.never_returns(call) => Link::Impossible,
            // The caller ran this function earlier, and the call that is under way took over its return address.
            Link::ThroughUnknown
                if self.functions.ever_calls(self.process, returns_to - 1, inside)
                    && !self.functions.may_be_callback(self.process, inside) =>
            {
                Link::Impossible
            }
            link => link,
        }
    }

    /// Gives a frame the frame pointer that the unknown code took from it. `top` is where that code's frames end.
    /// If it had to be searched for, this says whether it was a choice.
    fn restore_frame_pointer(&mut self, frame: &mut RecordedFrame, top: u64) -> Result<Option<bool>, End> {
        let call = PhysicalFrame::new(self.process, None, frame.clone());
        let is_needed =
            call.row().is_none_or(|row| !matches!(row.cfa, CfaRule::Register { register, .. } if register == self.process.machine.stack_pointer));
        let (true, None, Some(sp)) = (is_needed, frame.registers.get(self.process.machine.frame_pointer), call.sp())
        else {
            return Ok(None);
        };
        if let Some(size) =
            call.address().and_then(|address| self.functions.depth_at(self.process, address)?.sp_to_frame)
        {
            frame.registers.set(self.process.machine.frame_pointer, sp.checked_add_signed(size).map(u128::from));
            return Ok(None);
        }
        let Some(row) = call.row() else { return Ok(None) };
        if matches!(row.cfa, CfaRule::Register { register, .. } if register != self.process.machine.frame_pointer) {
            return Err(End::Undecided);
        }
        // The unknown code has either left the frame pointer alone or saved it.
        let saved = self.words(self.bottom, top).map(|(_, word)| word).chain(self.gap.frame_pointer());
        let mut pointers: Vec<u64> =
            saved.filter(|word| word.wrapping_sub(sp) < 8 * MAX_DISTANCE && word % 8 == 0).collect();
        pointers.sort_unstable();
        pointers.dedup();
        pointers.truncate(MAX_FRAME_POINTERS);
        self.steps += pointers.len() + (top.saturating_sub(self.bottom) / 64) as usize;
        // An outer frame's pointer fits too, if that frame returns to unknown code and this one could.
        let returns_inside = pointers.len() > 1
            && call.address().is_some_and(|address| self.functions.is_only_called_directly(self.process, address));
        pointers.retain(|pointer| {
            let mut tried = frame.clone();
            tried.registers.set(self.process.machine.frame_pointer, Some((*pointer).into()));
            let tried = PhysicalFrame::new(self.process, None, tried);
            let caller =
                tried.caller_by_rules(self.process, row).map(|state| PhysicalFrame::new(self.process, None, state));
            caller.filter(|caller| caller.module.is_some() || !returns_inside).is_some_and(|caller| {
                caller.arrival(self.process) != Arrival::Garbage && self.link(&tried, &caller) >= Link::Possible
            })
        });
        frame.registers.set(self.process.machine.frame_pointer, Some((*pointers.first().ok_or(End::Refuted)?).into()));
        let caller = PhysicalFrame::new(self.process, None, frame.clone()).caller_by_rules(self.process, row);
        let is_checked = is_main(&call)
            || caller.is_some_and(|caller| PhysicalFrame::new(self.process, None, caller).module.is_some());
        Ok(Some(pointers.len() > 1 || !is_checked))
    }

    /// Unwinds from a frame whose return address was found at `slot`.
    pub(super) fn chain(&mut self, mut next: RecordedFrame, slot: u64) -> Chain {
        let mut chain =
            Chain { calls: Vec::new(), links: Vec::new(), end: End::Undecided, has_choice: false, is_borrowed: false };
        chain.end = loop {
            self.steps += 1;
            let restored = self.restore_frame_pointer(&mut next, slot);
            let call = PhysicalFrame::new(self.process, None, next);
            match (call.arrival(self.process), chain.calls.last()) {
                (Arrival::Base, _) if call.pc().is_some_and(|pc| code::ends_context(self.process, pc)) => {
                    break End::Outermost;
                }
                (Arrival::Base | Arrival::Garbage, _) => break End::Refuted,
                (Arrival::Real, None) => {}
                (Arrival::Real, Some(callee)) => match self.link(callee, &call) {
                    Link::Impossible => break End::Refuted,
                    link => chain.links.push(link),
                },
            }
            if let Some(index) = call.sp().and_then(|sp| self.chosen.get(&sp)) {
                break End::Joined(*index);
            }
            let is_known_to_fail = self.refuted.contains(&pointers_of(&call));
            chain.calls.push(call);
            let call = &chain.calls[chain.calls.len() - 1];
            match restored {
                _ if is_known_to_fail => break End::Refuted,
                _ if self.steps > MAX_STEPS || self.process.monitor.is_cancelled() => break End::Undecided,
                Ok(searched) => {
                    chain.has_choice |= searched == Some(true);
                    chain.is_borrowed |= searched.is_some() && chain.calls.len() == 1;
                }
                Err(end) => break end,
            }
            let Some(row) = call.row() else { break End::Gap };
            if call.sp() > Some(self.bottom.saturating_add(MAX_DISTANCE)) {
                break End::Far;
            }
            let is_first = |(number, rule): &(u32, RegisterRule)| {
                *number == self.process.machine.pc && matches!(rule, RegisterRule::Undefined)
            };
            let returns_at = call.cfa(self.process).and_then(|cfa| self.word(cfa.checked_sub(8)?));
            next = match call.caller_by_rules(self.process, row) {
                Some(caller) => caller,
                // An undefined rule may also be left out.
                None if row.registers.iter().any(is_first)
                    || row.registers.iter().all(|(number, _)| *number != self.process.machine.pc) =>
                {
                    break End::Outermost;
                }
                None if returns_at.is_none() => break End::Undecided,
                None => break End::Refuted,
            };
        };
        if chain.end == End::Refuted {
            self.refuted.extend(chain.calls.iter().skip(1).map(pointers_of));
        }
        chain
    }
}
