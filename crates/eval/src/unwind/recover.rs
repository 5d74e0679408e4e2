//! Finds the callers of code that has no unwind tables, such as a missing library's.
//!
//! The stack above holds the return address, among others that finished calls left there. A candidate must follow a
//! call that can lead into the unknown code, and each frame above it must follow a call that can lead to the one below.
//! It is proven if nothing else explains the stack, and else it is guessed.

mod chain;
mod proof;

use std::sync::Arc;

use offsight_machine::Destination;
use rustc_hash::{FxHashMap, FxHashSet};

use self::chain::{Chain, End, is_main};
use super::code::{self, Functions, Goal, Link};
use super::{Arrival, MAX_CALLS, PhysicalFrame, signal_context, state};
use crate::memory::{self, PAGE};
use crate::{Process, RecordedFrame, Registers};

/// How far above the unknown code's stack pointer its caller is looked for.
const MAX_DISTANCE: u64 = 1 << 20;
const MAX_STEPS: usize = 2 * MAX_CALLS;
const MAX_FRAME_POINTERS: usize = 256;
/// A call of one of these is not over, and was not passed on to a function of the program's.
const NEVER_RETURN: [&str; 7] = [
    "abort",
    "exit",
    "__assert_fail",
    "__stack_chk_fail",
    "_ZSt9terminatev",
    "_ZSt21__glibcxx_assert_failPKciS0_S0_",
    "_ZNSt3__122__libcpp_verbose_abortEPKcz",
];

struct Candidate {
    slot: u64,
    call: Destination,
    /// How its call led into the unknown code.
    entry: Link,
    chain: Chain,
}

pub(super) struct Recovery<'a> {
    process: &'a Process,
    functions: &'a mut Functions,
    /// The frame in unknown code.
    gap: &'a PhysicalFrame,
    /// Its stack pointer.
    bottom: u64,
    /// The stack pointer of the first of the guessed frames just before. A real one may lie among them.
    first_guess: Option<u64>,
    /// The stack and frame pointers from which unwinding was seen to fail.
    refuted: FxHashSet<[Option<u64>; 2]>,
    /// The index of each frame of the candidate whose rivals are looked for, by its stack pointer.
    chosen: FxHashMap<u64, usize>,
    steps: usize,
}

impl Process {
    /// Whether the pc has no memory, and was just returned to.
    pub fn has_returned_to_nothing(&self, registers: &Registers) -> bool {
        if let Some(link) = self.machine.link_register {
            let plain = |number| Some((self.machine.without_signature)(registers.word(number)?, registers));
            let pc = registers.word(self.machine.pc).filter(|_| plain(link) == plain(self.machine.pc));
            return pc.is_some_and(|pc| self.is_unmapped(pc));
        }
        let below = registers
            .word(self.machine.stack_pointer)
            .and_then(|sp| memory::word(self.target(), sp.wrapping_sub(8)).ok());
        below.is_some_and(|below| Some(below) == registers.word(self.machine.pc) && self.is_unmapped(below))
    }
}

impl<'a> Recovery<'a> {
    /// The next known frames outwards from the last of these, which is in unknown code.
    pub fn callers(
        process: &'a Process,
        functions: &'a mut Functions,
        stack: &'a [Arc<PhysicalFrame>],
    ) -> Vec<RecordedFrame> {
        let Some((gap, bottom)) = stack.last().and_then(|gap| Some((&**gap, gap.sp()?))) else { return Vec::new() };
        let inner = stack.len().checked_sub(2).map(|index| &*stack[index]);
        let guesses = stack.iter().rev().take(MAX_FRAME_POINTERS).take_while(|call| call.state.is_guessed);
        let first_guess = guesses.last().and_then(|call| call.sp());
        let (refuted, chosen) = Default::default();
        let mut recovery = Recovery { process, functions, gap, bottom, first_guess, refuted, chosen, steps: 0 };
        let signalled = signal_context(process, bottom).filter(|_| gap.state.is_after_call);
        if let Some(context) = signalled {
            return vec![RecordedFrame {
                is_guessed: gap.state.is_guessed,
                ..recovery.frame(context.registers, false)
            }];
        }
        let by_code = recovery.after_wild_call().or_else(|| recovery.by_own_code());
        by_code.unwrap_or_else(|| recovery.by_search(inner.is_some_and(is_main)))
    }

    fn word(&self, address: u64) -> Option<u64> {
        memory::word(self.process.target(), address).ok()
    }

    fn frame(&self, mut registers: Registers, is_after_call: bool) -> RecordedFrame {
        registers.set(
            self.process.machine.thread_pointer,
            self.gap.state.registers.get(self.process.machine.thread_pointer),
        );
        state(registers, is_after_call)
    }

    fn returning_through(&self, slot: u64) -> Option<RecordedFrame> {
        let mut registers = Registers::default();
        registers.set(self.process.machine.pc, Some(self.word(slot)?.into()));
        registers.set(self.process.machine.stack_pointer, Some(slot.checked_add(8)?.into()));
        Some(self.frame(registers, true))
    }

    /// Nothing has run at an address without memory, so all is as the caller left it.
    fn after_wild_call(&mut self) -> Option<Vec<RecordedFrame>> {
        let pc = self.gap.pc().filter(|pc| !self.gap.state.is_after_call && self.process.is_unmapped(*pc))?;
        let mut caller = self.returning_through(self.bottom)?;
        let call = code::call_before(self.process, caller.registers.word(self.process.machine.pc)?)?;
        for number in self.process.machine.preserved.iter().copied() {
            caller.registers.set(number, self.gap.state.registers.get(number));
        }
        // A library that was unloaded while it ran has left its own frame there.
        let is_straight = match code::destination(self.process, call) {
            Some(address) if self.process.module_at(address).is_none() => address == pc,
            _ => self.functions.link(self.process, call, Goal::Like(pc)) >= Link::Possible,
        };
        is_straight.then(|| vec![RecordedFrame { is_guessed: self.gap.state.is_guessed, ..caller }])
    }

    /// A function that has a symbol shows by its instructions where its return address is.
    fn by_own_code(&mut self) -> Option<Vec<RecordedFrame>> {
        let depth = self.functions.depth_at(self.process, self.gap.address()?)?;
        let by_frame_pointer = || self.gap.frame_pointer()?.checked_add_signed(depth.frame_to_return?);
        let slot = depth.sp_to_return.and_then(|size| self.bottom.checked_add_signed(size)).or_else(by_frame_pointer);
        let slot = slot.filter(|slot| (self.bottom..self.bottom.saturating_add(MAX_DISTANCE)).contains(slot))?;
        let caller = PhysicalFrame::new(self.process, None, self.returning_through(slot)?);
        // Otherwise nothing called it, as at the base of a fibre.
        let is_called =
            caller.arrival(self.process) == Arrival::Real && self.link(self.gap, &caller) != Link::Impossible;
        if !is_called {
            return Some(Vec::new());
        }
        let chain = self.chain(caller.state, slot);
        let is_guessed = self.gap.state.is_guessed || chain.has_choice;
        Some(chain.frames(is_guessed))
    }

    fn has_lost_return(&self) -> bool {
        !self.gap.state.is_after_call && self.process.has_returned_to_nothing(&self.gap.state.registers)
    }

    fn never_returns(&self, call: Destination) -> bool {
        code::is_import(self.process, call, &NEVER_RETURN)
    }

    /// The stack's words from an address upwards, with their addresses, as far as a caller is looked for.
    fn words(&self, from: u64, to: u64) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        // A thread's stack ends at its thread pointer.
        let thread = self.gap.state.registers.word(self.process.machine.thread_pointer).filter(|base| *base > from);
        let end = to.min(from.saturating_add(MAX_DISTANCE)).min(thread.unwrap_or(u64::MAX));
        let (target, mut at) = (self.process.target(), from & !7);
        // After an overflow, the stack pointer is below the stack.
        while from == self.bottom && at < end && self.word(at).is_none() {
            at = (at | (PAGE - 1)).saturating_add(1);
        }
        let pages = std::iter::from_fn(move || {
            let (start, mut page) = (at, vec![[0; 8]; ((PAGE - at % PAGE).min(end.checked_sub(at)?) / 8) as usize]);
            at += 8 * page.len() as u64;
            memory::read(target, start, page.as_flattened_mut()).ok().filter(|()| !page.is_empty())?;
            Some((start..).step_by(8).zip(page.into_iter().map(u64::from_le_bytes)))
        });
        pages.fuse().flatten()
    }

    /// The word at `slot` as the return address of the unknown code at `inside`.
    fn candidate(&mut self, (slot, word): (u64, u64), inside: u64) -> Option<Candidate> {
        self.process.module_at(word).filter(|_| self.steps <= MAX_STEPS)?;
        let call = code::call_before(self.process, word)?;
        // A function that returned to a wrong address can have been reached by any call.
        let entry = if self.has_lost_return() {
            Link::Possible
        } else {
            self.functions.link(self.process, call, Goal::Like(inside))
        };
        (entry >= Link::Possible).then_some(())?;
        // Such a frame is a suspended fibre's.
        if code::is_import(self.process, call, &["swapcontext"]) && !self.is_still_in(slot, call) {
            return None;
        }
        let chain = self.chain(self.returning_through(slot)?, slot);
        let is_sound = match chain.end {
            _ if chain.calls.first().is_none_or(|first| first.row().is_none()) => false,
            End::Outermost | End::Far | End::Gap | End::Joined(_) => true,
            End::Undecided => entry == Link::Certain,
            // The stack is overwritten further out.
            End::Refuted => entry == Link::Certain && self.never_returns(call) && !self.gap.state.is_after_call,
        };
        (is_sound && self.keeps_frame_pointer(&chain, slot) != Some(false)).then_some(Candidate {
            slot,
            call,
            entry,
            chain,
        })
    }

    /// The frames from a context that the unknown code got as a signal's handler.
    fn after_signal(&mut self, (slot, word): (u64, u64)) -> Option<Vec<RecordedFrame>> {
        // A return address is followed by the context's flags, which few other words look like.
        let context =
            signal_context(self.process, Some(slot).filter(|_| (1..8).contains(&word) && slot > self.bottom)?)?;
        let interrupted = self.frame(context.registers, false);
        if context.is_fault {
            return Some(vec![interrupted]);
        }
        let chain = self.chain(interrupted, slot);
        (chain.calls.len() > 1 && chain.end != End::Refuted).then(|| chain.frames(true))
    }

    fn by_search(&mut self, is_above_main: bool) -> Vec<RecordedFrame> {
        let Some(inside) = self.gap.address() else { return Vec::new() };
        let (mut frames, mut resume) = (Vec::new(), self.bottom);
        for found in self.words(self.bottom, u64::MAX) {
            if found.0 < resume {
                continue;
            } else if !is_above_main && let Some(interrupted) = self.after_signal(found) {
                return [frames, interrupted].concat();
            }
            let Some(mut candidate) = self.candidate(found, inside) else { continue };
            if is_above_main && candidate.chain.end != End::Outermost {
                continue;
            }
            // The frames before such a link are either over, or the unknown code jumped to them.
            let doubt = candidate.chain.links.iter().position(|link| *link == Link::ThroughUnknown);
            // The dynamic linker leaves such frames when it binds the very call that is under way.
            if doubt.is_some_and(|last| candidate.chain.calls[..=last].iter().all(PhysicalFrame::is_in_runtime)) {
                continue;
            } else if let Some(last) = doubt
                && !self.has_frame_pointers(&candidate)
                && !self.never_returns(candidate.call)
            {
                self.first_guess.get_or_insert(candidate.slot + 8);
                resume = candidate.chain.calls[last + 1].sp().unwrap_or(u64::MAX).saturating_sub(8);
                candidate.chain.calls.truncate(last + 1);
                frames.extend(candidate.chain.frames(true));
                continue;
            }
            let is_guessed = self.has_lost_return() || !self.is_proven(&candidate, inside);
            if is_guessed && candidate.chain.calls.iter().all(|call| call.module.is_none() || call.is_in_runtime()) {
                continue;
            }
            // A guess hides nothing: the search goes on above it, here or from the unknown code that it ends in.
            let goes_on = is_guessed && candidate.chain.end == End::Undecided;
            resume = candidate.chain.calls.last().and_then(PhysicalFrame::sp).unwrap_or(u64::MAX);
            let (first, doubtful) = (frames.len(), self.doubtful_frames(&candidate));
            frames.extend(candidate.chain.frames(is_guessed));
            frames[first..][..doubtful].iter_mut().for_each(|frame| frame.is_guessed = true);
            if !goes_on {
                break;
            }
            self.first_guess.get_or_insert(candidate.slot + 8);
        }
        frames
    }
}
