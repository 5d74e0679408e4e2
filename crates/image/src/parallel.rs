//! Work spread over the cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Each thread holds a unit's tables, and one inflater cannot feed more.
const MAX_THREADS: usize = 16;

/// The results of `work(0)`, `work(1)` and so on, which returns `None` from some number on.
///
/// Numbers are taken in order, so the threads follow a section that is being inflated. They are not rayon's: callers
/// hold a `OnceLock`, and a waiting rayon thread may steal a job that asks for the same one.
pub(crate) fn in_order<T: Send>(is_worth_threads: bool, work: impl Fn(usize) -> Option<T> + Sync) -> Vec<T> {
    if !is_worth_threads {
        return (0..).map_while(work).collect();
    }
    let next = AtomicUsize::new(0);
    let run = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers.map_while(|number| Some((number, work(number)?))).collect::<Vec<_>>()
    };
    let mut all = thread::scope(|scope| {
        let count = thread::available_parallelism().map_or(1, |count| count.get().min(MAX_THREADS));
        let others: Vec<_> = (1..count).filter_map(|_| thread::Builder::new().spawn_scoped(scope, run).ok()).collect();
        let mut all = run();
        for other in others {
            all.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        all
    });
    all.sort_unstable_by_key(|(number, _)| *number);
    all.into_iter().map(|(_, result)| result).collect()
}
