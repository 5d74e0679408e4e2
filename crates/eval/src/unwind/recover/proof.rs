//! Tells a call that is under way from one that is over, where the frames of both are sound.

use offsight_machine::Destination;

use super::chain::{Chain, End, is_main};
use super::{Candidate, MAX_FRAME_POINTERS, MAX_STEPS, Recovery};
use crate::memory::PAGE;
use crate::unwind::code::{self, Link};
use crate::unwind::{PhysicalFrame, signal_context};

/// A fibre's stack may end in unknown code and have another's above it, which is seldom this near.
const NEAR: u64 = 8 << 10;
/// A function that calls no other, such as `strlen`, has no larger frame.
const LEAF_FRAME: u64 = 64;
const SIGABRT: u32 = 6;
const THROWS: [&str; 10] = [
    "__cxa_throw",
    "__cxa_rethrow",
    "_ZSt17__throw_bad_allocv",
    "_ZSt19__throw_logic_errorPKc",
    "_ZSt20__throw_length_errorPKc",
    "_ZSt20__throw_out_of_rangePKc",
    "_ZSt20__throw_system_errori",
    "_ZSt24__throw_invalid_argumentPKc",
    "_ZSt24__throw_out_of_range_fmtPKcz",
    "_ZSt25__throw_bad_function_callv",
];

impl Recovery<'_> {
    /// How far the thread's pc is from where a call led, if it is near enough to be in that function.
    fn progress_in(&self, call: Destination) -> Option<u64> {
        let pc = self.gap.pc().filter(|_| !self.gap.state.is_after_call)?;
        pc.checked_sub(code::destination(self.process, call)?).filter(|distance| *distance < PAGE)
    }

    /// Whether both the pc and the stack pointer are where that call would have them, if it made no other.
    pub(super) fn is_still_in(&self, slot: u64, call: Destination) -> bool {
        slot.wrapping_sub(self.bottom) <= LEAF_FRAME && self.progress_in(call).is_some()
    }

    /// Whether the thread's pc is in the function that one call led to, and not in the other's.
    fn is_nearer(&self, candidate: &Candidate, other: Destination) -> bool {
        let is_before_other =
            self.progress_in(other).is_none_or(|other| self.progress_in(candidate.call) < Some(other));
        self.is_still_in(candidate.slot, candidate.call) && is_before_other
    }

    /// Whether the frame pointer of the unknown code leads to the candidate, as it would not to a finished call.
    pub(super) fn has_frame_pointers(&self, candidate: &Candidate) -> bool {
        let Some(own) = self.gap.frame_pointer().filter(|_| !self.gap.state.is_guessed) else {
            return false;
        };
        let outer = |pointer: &u64| self.word(*pointer).filter(|outer| outer > pointer);
        let pointers = std::iter::successors(Some(own).filter(|own| *own >= self.bottom), outer);
        let first = candidate.chain.calls[0].frame_pointer().filter(|_| !candidate.chain.is_borrowed);
        first == Some(own) && !self.was_pushed(own, candidate.slot)
            || pointers.take(MAX_FRAME_POINTERS).any(|pointer| pointer.wrapping_add(8) == candidate.slot)
    }

    /// Whether a call began by saving the frame pointer. If that has that value again, the call may be over and another may have its frame.
    fn was_pushed(&self, pointer: u64, slot: u64) -> bool {
        self.word(slot.wrapping_sub(8)) == Some(pointer)
    }

    /// Whether the first frame's frame pointer is in the register or was saved below `slot`, as it must be if its call is under way.
    /// `None` if that says nothing.
    pub(super) fn keeps_frame_pointer(&self, chain: &Chain, slot: u64) -> Option<bool> {
        let pointer = |call: &PhysicalFrame| call.frame_pointer();
        let (own, held) = (
            pointer(chain.calls.first().filter(|_| !chain.is_borrowed)?)?,
            pointer(self.gap).filter(|_| !self.gap.state.is_guessed)?,
        );
        if held == own {
            return (!self.was_pushed(own, slot)).then_some(true);
        }
        let in_red_zone =
            (1..=self.process.machine.red_zone / 8).filter_map(|index| self.word(self.bottom.checked_sub(8 * index)?));
        let is_saved = in_red_zone.chain(self.words(self.bottom, slot).map(|(_, word)| word)).any(|word| word == own);
        // The unknown code may have been called by that frame, and have left the frame pointer alone.
        let is_further_out = held > own && chain.calls.iter().any(|call| pointer(call) == Some(held));
        (!is_saved || !is_further_out).then_some(is_saved)
    }

    /// Whether the call throws, and the thread has aborted, as it does when nothing catches the exception.
    fn is_uncaught(&self, call: Destination) -> bool {
        let thread = self.gap.position.and_then(|(thread, _)| self.process.target().threads().get(thread));
        thread.is_some_and(|thread| thread.signal == Some(SIGABRT)) && code::is_import(self.process, call, &THROWS)
    }

    /// How many of the chain's frames are over if one of its calls through a pointer is the one into the unknown code.
    pub(super) fn doubtful_frames(&self, candidate: &Candidate) -> usize {
        let Candidate { slot, call, chain, .. } = candidate;
        let is_confirmed = self.never_returns(*call)
            || self.is_uncaught(*call)
            || self.is_still_in(*slot, *call)
            || self.has_frame_pointers(candidate)
            || self.keeps_frame_pointer(chain, *slot) == Some(true);
        let mut callers = chain.links.iter().zip(&chain.calls[1..]);
        let last = callers.rposition(|(link, caller)| *link == Link::Possible && !caller.is_in_runtime());
        last.filter(|_| !is_confirmed).map_or(0, |last| last + 1)
    }

    /// Whether another candidate leads to one of this one's callers. Only one of the two is under way.
    fn has_rival(&mut self, candidate: &Candidate, inside: u64) -> bool {
        let Chain { calls, links, .. } = &candidate.chain;
        let top = calls.last().and_then(PhysicalFrame::sp).unwrap_or(0);
        self.chosen = calls.iter().zip(0..).filter_map(|(call, index)| Some((call.sp()?, index))).collect();
        let function = |call: Option<&PhysicalFrame>| Some(call?.row()?.function.start);
        let has_rival = self.words(self.first_guess.unwrap_or(candidate.slot + 8), top).any(|found| {
            let Some(rival) = self.candidate(found, inside) else { return self.steps > MAX_STEPS };
            let End::Joined(index) = rival.chain.end else {
                // It explains more of the stack.
                return rival.chain.calls.last().and_then(PhysicalFrame::sp) > Some(top) && !candidate.chain.has_main();
            };
            // A call of a known function leaves no room for another, except from a different place in that function.
            let fits = index > 0
                && (links[index - 1] != Link::Certain
                    || function(rival.chain.calls.last()) == function(calls.get(index - 1)));
            fits && !self.is_nearer(candidate, rival.call)
        });
        self.chosen.clear();
        has_rival
    }

    /// Whether the candidate's chain ends as a callback that may have returned: a call further out explains the stop too.
    fn may_have_returned(&mut self, candidate: &Candidate) -> bool {
        let Some(last) =
            candidate.chain.calls.last().filter(|_| candidate.chain.end == End::Gap && !candidate.chain.has_main())
        else {
            return false;
        };
        let (Some(sp), Some(inside)) = (last.sp(), last.address()) else { return true };
        if let Some(context) = signal_context(self.process, sp) {
            return !context.is_fault && !self.is_still_in(candidate.slot, candidate.call);
        }
        // A thread's first function has none further out.
        let Some(outer) = self.words(sp, u64::MAX).find_map(|found| self.candidate(found, inside)) else {
            return false;
        };
        !self.is_nearer(candidate, outer.call)
    }

    /// A function's last call returns to the start of the next, so a mere pointer to that one looks the same.
    fn may_be_pointer(&mut self, Candidate { slot, chain, .. }: &Candidate) -> bool {
        let has_known_caller = chain.calls.get(1).is_some_and(|caller| caller.module.is_some()) || chain.has_main();
        let Some(word) = chain.calls[0].pc().filter(|_| !has_known_caller) else { return false };
        code::function_at(self.process, word).is_some_and(|function| function.start == word)
            && self.keeps_frame_pointer(chain, *slot) != Some(true)
            && self.functions.may_be_callback(self.process, word)
    }

    pub(super) fn is_proven(&mut self, candidate: &Candidate, inside: u64) -> bool {
        let chain = &candidate.chain;
        if chain.has_choice || self.may_be_pointer(candidate) {
            return false;
        } else if self.never_returns(candidate.call) && !self.gap.state.is_after_call {
            return true;
        } else if chain.end == End::Undecided || self.has_rival(candidate, inside) {
            return false;
        } else if self.has_frame_pointers(candidate) {
            return true;
        }
        let is_rooted = chain.has_main() || matches!(chain.end, End::Outermost | End::Far);
        // If each other call on the stack leads elsewhere, this one led into the unknown code.
        let up_to_main = chain.calls.iter().position(is_main).unwrap_or(chain.links.len());
        let is_only_way = is_rooted && chain.links.iter().take(up_to_main).all(|link| *link == Link::Certain);
        let is_on_this_stack = !self.gap.state.is_after_call || is_rooted || candidate.slot - self.bottom <= NEAR;
        (candidate.entry == Link::Certain || is_only_way) && is_on_this_stack && !self.may_have_returned(candidate)
    }
}
