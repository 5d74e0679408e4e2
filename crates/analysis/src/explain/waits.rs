//! Which thread waits for which, from the arguments of `futex` and glibc's layout of its locks.

use offsight_eval::FutexWait;
use offsight_workspace::Context;

use super::finding::plain_symbol;
use super::memory::number;
use super::{Wait, WaitKind};

/// `pthread_mutex_t` has its owner after its word and its count.
const OWNER: u64 = 8;
/// `pthread_rwlock_t` has its two futexes at 8 and 12, and its writer at 24.
const WRITER: u64 = 24;
/// The bits of a robust or inheriting lock's word that hold its owner's id.
const ID_BITS: u32 = 0x3fff_ffff;
/// The runtime's frames between a system call and the function that the program called.
const MAX_DEPTH: usize = 8;
/// A thread's descriptor is smaller than this.
const DESCRIPTOR_SIZE: u64 = 2304;

struct Threads<'a> {
    context: &'a Context<'a>,
    /// As the program knows them, which differs from the system's if it runs in a container and offsight does not.
    ids: Vec<u32>,
}

impl<'a> Threads<'a> {
    fn new(context: &'a Context<'a>) -> Threads<'a> {
        // glibc describes a member for debuggers with three ints: its size, its count and its offset.
        let offset =
            context.process.in_libc("_thread_db_pthread_tid").and_then(|at| number(context, at.wrapping_add(8), 4));
        let own = |index| number(context, context.process.pthread(index)?.wrapping_add(offset?), 4);
        let ids =
            context.target().threads().iter().enumerate().map(|(index, it)| own(index).map_or(it.id, |id| id as u32));
        Threads { context, ids: ids.collect() }
    }

    fn int(&self, address: u64) -> Option<u32> {
        number(self.context, address, 4).map(|number| number as u32)
    }

    fn number_of(&self, id: u32) -> Option<usize> {
        self.ids.iter().position(|own| *own == id && id != 0).map(|index| index + 1)
    }

    /// An id from before the process began is its parent's: the thread that called `fork` may still hold the lock.
    fn was_own(&self, id: u32) -> bool {
        self.ids.iter().any(|own| *own < id)
    }

    /// The thread in whose descriptor the futex is, which the kernel wakes when that thread exits.
    fn joined(&self, futex: &FutexWait) -> Option<usize> {
        let holds = |index: &usize| {
            self.context
                .process
                .pthread(*index)
                .is_some_and(|start| futex.address.wrapping_sub(start) < DESCRIPTOR_SIZE)
        };
        (0..self.ids.len()).find(holds).map(|index| index + 1)
    }

    fn wait(&self, index: usize, futex: FutexWait) -> Option<Wait> {
        let Context { db, process, .. } = *self.context;
        let frames =
            process.frames(db, index).take(MAX_DEPTH).take_while(|it| it.is_library(db) || it.line().is_none());
        let frames: Vec<_> = frames.collect();
        frames.first()?;
        let is_in = |part: &str| {
            frames.iter().map(plain_symbol).any(|name| name.starts_with("pthread_") && name.contains(part))
        };
        let word = self.int(futex.address);
        let owner = match futex.is_inheriting {
            true => word.map(|word| word & ID_BITS),
            false => self.int(futex.address.wrapping_add(OWNER)),
        };
        // Robust locks, and one that a condition variable takes back, wait in functions that have no symbol.
        let has_waiters = futex.expected == 2 || futex.is_inheriting || owner == Some(futex.expected & ID_BITS);
        let is_owned = has_waiters && owner.and_then(|id| self.number_of(id)).is_some() && !futex.has_bit_set;
        let (kind, address, owner) = if is_owned || is_in("mutex_") && is_in("lock") {
            // Registers that only look like a wait leave no contended word.
            word.filter(|word| *word == futex.expected && *word != 0 || futex.is_inheriting)?;
            (WaitKind::Mutex, Some(futex.address), owner)
        } else if is_in("rwlock_") {
            let start = (futex.address & !7).wrapping_sub(8);
            (WaitKind::SharedMutex, Some(start), self.int(start.wrapping_add(WRITER)))
        } else if is_in("cond_") {
            (WaitKind::Condition, Some(futex.address), None)
        } else {
            let joined = self.joined(&futex).filter(|joined| *joined != index + 1 && futex.expected != 0)?;
            (WaitKind::Join, None, Some(self.ids[joined - 1]))
        };
        let holder = owner.and_then(|id| self.number_of(id));
        Some(Wait {
            thread: index + 1,
            frame: process.default_frame(db, index).map(|frame| self.context.frame_info(&frame)),
            kind,
            address,
            name: None,
            holder,
            // Another process may hold a lock that is shared.
            is_abandoned: holder.is_none() && owner.is_some_and(|id| self.was_own(id)) && futex.is_private,
            is_timed: futex.has_timeout,
            is_in_cycle: false,
        })
    }
}

/// Puts each cycle first, in its order. A thread waits for at most one other, so cycles are disjoint.
fn order(mut waits: Vec<Wait>) -> Vec<Wait> {
    let next =
        |wait: &Wait| waits.binary_search_by_key(&wait.holder.filter(|_| !wait.is_timed)?, |other| other.thread).ok();
    let next: Vec<Option<usize>> = waits.iter().map(next).collect();
    let (mut ranks, mut reached_from, mut count) = (vec![usize::MAX; waits.len()], vec![None; waits.len()], 0);
    for start in 0..waits.len() {
        let mut at = Some(start);
        while let Some(index) = at.filter(|index| reached_from[*index].is_none()) {
            (reached_from[index], at) = (Some(start), next[index]);
        }
        while let Some(index) = at.filter(|index| reached_from[*index] == Some(start) && !waits[*index].is_in_cycle) {
            (waits[index].is_in_cycle, ranks[index], at) = (true, count, next[index]);
            count += 1;
        }
    }
    let mut ranked: Vec<(usize, Wait)> = ranks.into_iter().zip(waits).collect();
    ranked.sort_by_key(|(rank, wait)| (*rank, !wait.is_abandoned, wait.kind as u8));
    ranked.into_iter().map(|(_, wait)| wait).collect()
}

/// The threads that are blocked, without the locks' names.
pub(super) fn waits(context: &Context<'_>) -> Vec<Wait> {
    let all = 0..context.target().threads().len();
    let futexes: Vec<_> = all.filter_map(|index| Some((index, context.process.futex_wait(index)?))).collect();
    if futexes.is_empty() {
        return Vec::new();
    }
    let threads = Threads::new(context);
    order(futexes.into_iter().filter_map(|(index, futex)| threads.wait(index, futex)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_waits_behind_a_cycle_is_not_in_it() {
        let wait = |(thread, holder)| Wait {
            thread,
            frame: None,
            kind: WaitKind::Mutex,
            address: None,
            name: None,
            holder: Some(holder),
            is_abandoned: false,
            is_timed: false,
            is_in_cycle: false,
        };
        let ordered = order([(1, 2), (2, 4), (3, 2), (4, 3), (5, 9), (6, 6)].map(wait).into());
        let ordered: Vec<_> = ordered.iter().map(|wait| (wait.thread, wait.is_in_cycle)).collect();
        assert_eq!(ordered, [(2, true), (4, true), (3, true), (6, true), (1, false), (5, false)]);
    }
}
