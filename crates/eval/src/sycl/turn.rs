//! Finds, in an optimised kernel's machine code, the work-items that the current turn of its loop runs.
//!
//! The runtime's compiler wraps the kernel in loops over the group, and each turn starts by storing the global id in three
//! slots. A vectorised loop stores only its first lane's, so the loop's step says how many work-items it runs.

use offsight_machine::{Flow, Instruction, Machine, Purpose, Registers};

/// Each level of nesting costs a pass over the function.
const MAX_NESTING: usize = 32;

pub(super) struct KernelCode<'a> {
    machine: &'static Machine,
    bytes: &'a [u8],
    code: Vec<Instruction>,
    next: Vec<Vec<usize>>,
    previous: Vec<Vec<usize>>,
}

struct Loop {
    head: usize,
    holds: Vec<bool>,
}

/// What can be reached from `starts` through instructions that are `open`.
fn reached(edges: &[Vec<usize>], starts: &[usize], open: impl Fn(usize) -> bool) -> Vec<bool> {
    let (mut seen, mut pending) = (vec![false; edges.len()], starts.to_vec());
    while let Some(at) = pending.pop() {
        if open(at) && !std::mem::replace(&mut seen[at], true) {
            pending.extend(&edges[at]);
        }
    }
    seen
}

impl<'a> KernelCode<'a> {
    pub fn new(machine: &'static Machine, bytes: &'a [u8], start: u64) -> KernelCode<'a> {
        let code = machine.instructions(bytes, start);
        let (mut next, mut previous) = (vec![Vec::new(); code.len()], vec![Vec::new(); code.len()]);
        for (at, instruction) in code.iter().enumerate() {
            let target = instruction.target().and_then(|to| code.binary_search_by_key(&to, |it| it.address).ok());
            let following = Some(at + 1).filter(|after| !instruction.ends_path() && *after < code.len());
            for to in target.into_iter().chain(following) {
                next[at].push(to);
                previous[to].push(at);
            }
        }
        KernelCode { machine, bytes, code, next, previous }
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        Some(self.code.partition_point(|instruction| instruction.end <= address)).filter(|at| *at < self.code.len())
    }

    fn stores(&self, slot: u64, registers: &Registers) -> Vec<usize> {
        let writes_slot = |instruction: &Instruction| {
            let access = instruction.accesses(Purpose::Write)?;
            Some(slot.checked_sub(self.machine.frame_slot(access, registers)?)? < access.size as u64)
        };
        (0..self.code.len()).filter(|at| writes_slot(&self.code[*at]) == Some(true)).collect()
    }

    /// Whether the kernel has recorded its launch by this address, which it does before anything else.
    pub fn is_past_prologue(&self, address: u64, slot: Option<u64>, registers: &Registers) -> bool {
        let first_join =
            (0..self.code.len()).find(|at| self.code[*at].jump().is_some() || self.previous[*at].len() > 1);
        let first_store = slot.and_then(|slot| self.stores(slot, registers).first().copied());
        first_join.into_iter().chain(first_store).min().is_some_and(|end| Some(end) <= self.index_of(address))
    }

    /// The innermost loop that holds both `at` and one of `wanted`.
    fn loop_around(&self, at: usize, wanted: &[usize]) -> Option<Loop> {
        let is_live = reached(&self.next, &[0], |_| true);
        let mut found: Option<Loop> = None;
        for _ in 0..MAX_NESTING {
            let is_open = |it: usize| found.as_ref().map_or(is_live[it], |outer| outer.holds[it] && it != outer.head);
            let (after, before) =
                (reached(&self.next, &self.next[at], is_open), reached(&self.previous, &self.previous[at], is_open));
            let holds: Vec<bool> = after.iter().zip(before).map(|(after, before)| *after && before).collect();
            if !holds[at] || !wanted.iter().any(|it| holds[*it]) {
                return found;
            }
            let is_head =
                |it: &usize| holds[*it] && self.previous[*it].iter().any(|from| is_live[*from] && !holds[*from]);
            let [head] = (0..holds.len()).filter(is_head).collect::<Vec<_>>()[..] else { return None };
            found = Some(Loop { head, holds });
        }
        None
    }

    /// How many work-items the turn at this address runs, if it has stored the first one's id in all these slots.
    pub fn width(&self, address: u64, slots: &[u64], registers: &Registers) -> Option<u64> {
        if self.code.iter().any(|it| matches!(it.flow, Flow::Jump(_)) && it.target().is_none()) {
            return None;
        }
        let (at, stores) = (self.index_of(address)?, self.stores(*slots.first()?, registers));
        let Loop { head, holds } = self.loop_around(at, &stores)?;
        for slot in slots {
            let stores = self.stores(*slot, registers);
            let before_store = reached(&self.next, &[head], |it| holds[it] && (it == at || !stores.contains(&it)));
            if before_store[at] {
                return None;
            }
        }
        // An unrolled loop may mix the instructions of its work-items.
        let [store] = stores.into_iter().filter(|it| holds[*it]).collect::<Vec<_>>()[..] else { return None };
        // Around a barrier, the loops over all dimensions share their head. Only one way back to it counts in this one.
        let mut latches = self.previous[head].iter().filter(|latch| holds[**latch]).take(MAX_NESTING);
        latches.find_map(|latch| {
            let mut own = reached(&self.previous, &[*latch], |it| holds[it] && it != head);
            own[head] = true;
            if !own[at] || !own[store] {
                return None;
            }
            let body: Vec<u64> = self.code.iter().zip(own).filter(|(_, own)| *own).map(|(it, _)| it.address).collect();
            let [start, head, store] = [0, head, store].map(|it| self.code[it].address);
            let step = self.machine.decoder.stored_step(self.bytes, start, &body, head, store)?;
            u64::try_from(step).ok().filter(|step| *step > 0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A vectorised loop, and then one for the work-items that are left.
    const KERNEL: [&[u8]; 11] = [
        &[0x31, 0xdb],                   //  0: clear the counter
        &[0x48, 0x8b, 0x07],             //  2: load, before the id is stored
        &[0x48, 0x89, 0x1c, 0x24],       //  5: store the id
        &[0x48, 0x83, 0xc3, 0x08],       //  9: add 8
        &[0x75, 0xf3],                   // 13: loop to 2
        &[0x48, 0x8b, 0x07],             // 15: load, between the loops
        &[0x48, 0x89, 0x1c, 0x24],       // 18: store the id
        &[0x48, 0xff, 0xc3],             // 22: add 1
        &[0x48, 0x89, 0x44, 0x24, 0x08], // 25: store another dimension's
        &[0x75, 0xf2],                   // 30: loop to 18
        &[0xc3],                         // 32: return
    ];

    #[test]
    fn a_turn_is_as_wide_as_its_loops_step_once_it_has_stored_the_id() {
        let (bytes, mut registers) = (KERNEL.concat(), Registers::default());
        registers.set(Machine::DEFAULT.stack_pointer, Some(0x7000));
        let code = KernelCode::new(Machine::DEFAULT, &bytes, 0);
        let widths = [2, 5, 9, 15, 18, 22].map(|address| code.width(address, &[0x7000], &registers));
        assert_eq!(widths, [None, None, Some(8), None, None, Some(1)]);
        assert_eq!([22, 30].map(|address| code.width(address, &[0x7000, 0x7008], &registers)), [None, Some(1)]);
    }
}
