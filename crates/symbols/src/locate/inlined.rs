//! Where each call starts of a function that was inlined.
//!
//! Its copy has no prologue. An optimiser may also hoist a part of it, rotate its loop, or unroll the caller's.

use offsight_eval::StackFrame;
use offsight_machine::Instruction;
use offsight_workspace::Context;
use rustc_hash::{FxHashMap, FxHashSet};

use super::arrival::{Arrival, extents, function, instructions};
use super::body::{Body, Loops};

/// The code of one inlined copy.
pub(super) struct InlinedCopy<'a> {
    context: &'a Context<'a>,
    frame: &'a StackFrame,
    code: FxHashMap<u64, Instruction>,
}

fn successors(instruction: &Instruction) -> impl Iterator<Item = u64> + use<> {
    instruction.target().into_iter().chain((!instruction.ends_path()).then_some(instruction.end))
}

impl<'a> InlinedCopy<'a> {
    pub fn of(context: &'a Context<'a>, frame: &'a StackFrame, address: u64) -> Option<InlinedCopy<'a>> {
        let code = instructions(context, &extents(context, frame, address)?);
        Some(InlinedCopy { context, frame, code: code.into_iter().map(|it| (it.address, it)).collect() })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.code.contains_key(&address)
    }

    /// What can follow an instruction before the copy is left.
    fn after(&self, start: u64) -> FxHashSet<u64> {
        let (mut reached, mut pending) = (FxHashSet::default(), vec![start]);
        while let Some(address) = pending.pop() {
            let next = self.code.get(&address).into_iter().flat_map(successors);
            pending.extend(next.filter(|next| self.contains(*next) && reached.insert(*next)));
        }
        reached
    }

    /// The instructions of the copy's own loops around an address.
    fn loop_around(&self, address: u64) -> FxHashSet<u64> {
        let mut before = FxHashMap::<u64, Vec<u64>>::default();
        for from in self.after(address) {
            successors(&self.code[&from]).for_each(|to| before.entry(to).or_default().push(from));
        }
        let (mut body, mut pending) = (FxHashSet::default(), vec![address]);
        while let Some(to) = pending.pop() {
            pending.extend(before.get(&to).into_iter().flatten().filter(|from| body.insert(**from)));
        }
        body
    }

    /// An optimiser may give the jump of the caller's loop to the copy, and then it starts the next call.
    fn may_be_own_loop(&self, body: &FxHashSet<u64>) -> bool {
        let back = body.iter().filter(|at| self.code[at].target().is_some_and(|to| to <= **at && body.contains(&to)));
        let frames = |at: &u64| self.context.process.frames_at_address(*at);
        let mut inner = back.flat_map(|at| frames(at).take_while(|it| function(it) != function(self.frame)));
        let may_loop = |frame: &StackFrame| Body::of(self.context, frame).loops != Loops::None;
        may_loop(self.frame) || inner.any(|frame| may_loop(&frame))
    }

    /// Of the copies of the first statement, those that start a call. The others are turns that were peeled or unrolled.
    pub fn first_of_calls(&self, mut starts: Vec<u64>) -> Vec<u64> {
        if starts.len() > 1 && Body::of(self.context, self.frame).loops == Loops::Some {
            for start in starts.clone() {
                let later = if starts.contains(&start) { self.after(start) } else { continue };
                starts.retain(|other| *other == start || !later.contains(other));
            }
        }
        starts
    }

    /// The places to stop at for a call that starts at an address. If that is in a loop, they are the ways into the loop.
    pub fn entries(&self, start: u64, is_optimised: bool) -> Vec<(u64, Arrival)> {
        let body = self.loop_around(start);
        if body.is_empty() || is_optimised && !self.may_be_own_loop(&body) {
            return vec![(start, Arrival::Any)];
        }
        let caller = self.context.process.frames_at_address(start).last();
        let extents = caller.and_then(|caller| extents(self.context, &caller, start)).unwrap_or_default();
        let around = instructions(self.context, &extents);
        let from_outside = around.iter().filter(|it| !body.contains(&it.address)).flat_map(successors);
        let mut heads: Vec<u64> = from_outside.chain(extents.first().map(|extent| extent.start)).collect();
        heads.retain(|head| body.contains(head));
        heads.sort_unstable();
        heads.dedup();
        let turns = |head| body.iter().copied().filter(|at| successors(&self.code[at]).any(|to| to == head)).collect();
        heads.into_iter().map(|head| (head, Arrival::NotFrom(turns(head)))).collect()
    }
}
