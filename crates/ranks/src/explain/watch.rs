//! Sees whether a live rank's call returns.
//!
//! Two ranks that pass a message back and forth are nearly always found waiting for each other. A hardware breakpoint
//! that only counts tells that from a hang. It stops nothing, and it ends with offsight however that ends.

use std::time::Duration;

use crate::{Members, Name};

const WHILE: Duration = Duration::from_millis(200);

/// It has no counter where the kernel allows none. Then only the ranks' marks show whether they go on.
pub(crate) struct Watch {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    counter: Option<perf_event::Counter>,
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
impl Watch {
    pub fn at(thread: u32, address: u64) -> Watch {
        let kind = perf_event::events::Breakpoint::execute(address);
        let counter = perf_event::Builder::new().observe_pid(thread.cast_signed()).kind(kind).build();
        Watch { counter: counter.and_then(|mut counter| counter.enable().map(|()| counter)).ok() }
    }

    fn was_reached(self) -> bool {
        self.counter.is_some_and(|mut counter| counter.read().is_ok_and(|count| count > 0))
    }
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
impl Watch {
    pub fn at(_thread: u32, _address: u64) -> Watch {
        Watch {}
    }

    fn was_reached(self) -> bool {
        false
    }
}

/// Lets the ranks run for a while, and gives those whose calls have returned by then.
pub(crate) fn returning(watches: Vec<(Name, Watch)>) -> Members {
    if !watches.is_empty() {
        std::thread::sleep(WHILE);
    }
    watches.into_iter().filter_map(|(name, watch)| watch.was_reached().then_some(name)).collect()
}
