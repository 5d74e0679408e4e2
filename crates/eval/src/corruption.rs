//! The signs of a container that is corrupt or not initialised.

use offsight_resolver::{Code, Diagnostic, Outcome};

use crate::refusal;

/// No address space holds more elements.
const MAX_COUNT: u128 = 1 << 47;

pub(crate) const CYCLE: &str = "its links form a cycle";

pub(crate) fn corrupt(why: &str) -> Box<Diagnostic> {
    refusal(Code::Corrupt, format!("the object is corrupt or not initialised: {why}"))
}

pub(crate) fn plausible(count: u128) -> Outcome<u64> {
    if count > MAX_COUNT { Err(corrupt(&format!("its size is {count}"))) } else { Ok(count as u64) }
}

/// Brent's method: compares each state with the one at the last power of two.
#[derive(Default)]
pub(crate) struct CycleFinder {
    remembered: Vec<u128>,
    count: u64,
}

impl CycleFinder {
    pub fn has_seen(&mut self, state: &[u128]) -> bool {
        let is_repeat = self.count > 0 && self.remembered == state;
        self.count += 1;
        if self.count.is_power_of_two() {
            state.clone_into(&mut self.remembered);
        }
        is_repeat
    }
}
