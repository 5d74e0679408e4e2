//! A program whose memory and registers the debugger serves, with what was fetched at this stop.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Mutex;

use offsight_workspace::{Binary, Registers, Target};
use serde::Deserialize;
use serde_json::{Value, json};

use super::wire::Bytes;

/// A block never crosses a page, and fits in one packet of gdbserver's.
const BLOCK: u64 = 512;
/// Longer reads are not cached: they are of whole objects, which are read once.
const MAX_CACHED_READ: usize = 8 * BLOCK as usize;
const MAX_BLOCKS: usize = 1 << 15;
/// The most blocks that are fetched only because the last stop needed them.
const MAX_EXPECTED: usize = 16;
/// The most bytes in one answer.
const MAX_FETCH: usize = 1 << 20;

/// Sends a request to the debugger. `None` if it fails.
pub type Ask = dyn Fn(&str, Value) -> Option<Value> + Send + Sync;

/// Registers by name, each in hexadecimal digits.
pub type RegisterDigits = BTreeMap<String, String>;

/// What the debugger says whenever the program may have changed.
#[derive(Deserialize)]
pub struct StopParams {
    /// The selected one comes first.
    threads: Vec<u32>,
    /// Those of the first thread, which saves asking for them.
    registers: Option<RegisterDigits>,
    /// Given if modules were loaded or unloaded.
    pub executable: Option<Executable>,
    /// The request is the one that was made at the last stop, so it will read much the same memory.
    #[serde(default)]
    repeats: bool,
}

#[derive(Clone, Deserialize)]
pub struct Executable {
    path: PathBuf,
    entry: u64,
    core: Option<PathBuf>,
    /// Given if the program runs on this machine.
    process: Option<u32>,
}

pub struct Served {
    ask: Box<Ask>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    executable: Option<Executable>,
    threads: Vec<u32>,
    registers: HashMap<u32, Registers>,
    /// By address. `None` if the block cannot be read whole.
    blocks: HashMap<u64, Option<Vec<u8>>>,
    /// The first blocks that were used at this stop, and at the last.
    used: Vec<u64>,
    expected: Vec<u64>,
}

fn registers_from(digits: &RegisterDigits) -> Registers {
    let mut registers = Registers::default();
    for (name, digits) in digits {
        if let Ok(content) = u128::from_str_radix(digits, 16) {
            registers.set_named(name, content);
        }
    }
    registers
}

impl Served {
    pub fn new(ask: Box<Ask>) -> Served {
        Served { ask, state: Mutex::default() }
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Drops all that was fetched.
    pub fn stop_at(&self, stop: &StopParams) {
        let mut state = self.state();
        let first = stop.threads.first().copied().zip(stop.registers.as_ref().map(registers_from));
        *state = State {
            executable: stop.executable.clone().or(state.executable.take()),
            threads: stop.threads.clone(),
            registers: first.into_iter().collect(),
            expected: if stop.repeats { std::mem::take(&mut state.used) } else { Vec::new() },
            ..State::default()
        };
    }

    /// The bytes of each `(address, length)`, in one round trip.
    fn fetch(&self, ranges: &[(u64, usize)]) -> Vec<Option<Vec<u8>>> {
        let answer = (self.ask)("offsight/debugger/read", json!({ "ranges": ranges }));
        let parts = answer.and_then(|answer| Vec::<Option<Bytes>>::deserialize(answer).ok());
        let mut parts = parts.unwrap_or_default().into_iter();
        let whole = |(_, length): &(u64, usize)| Some(parts.next()??.0).filter(|bytes| bytes.len() == *length);
        ranges.iter().map(whole).collect()
    }

    fn read_directly(&self, address: u64, buffer: &mut [u8]) -> bool {
        buffer.chunks_mut(MAX_FETCH).zip((address..=u64::MAX).step_by(MAX_FETCH)).all(|(part, address)| {
            let bytes = self.fetch(&[(address, part.len())]).pop().flatten();
            bytes.map(|bytes| part.copy_from_slice(&bytes)).is_some()
        })
    }

    fn read_cached(&self, address: u64, end: u64, buffer: &mut [u8]) -> bool {
        let mut state = self.state();
        if state.blocks.len() >= MAX_BLOCKS {
            state.blocks.clear();
        }
        let starts = (address - address % BLOCK..end).step_by(BLOCK as usize);
        let mut missing: Vec<u64> = starts.clone().filter(|start| !state.blocks.contains_key(start)).collect();
        if !missing.is_empty() {
            missing.append(&mut state.expected);
            missing.sort_unstable();
            missing.dedup();
            let fetched = self.fetch(&missing.iter().map(|start| (*start, BLOCK as usize)).collect::<Vec<_>>());
            state.blocks.extend(missing.into_iter().zip(fetched));
        }
        for start in starts {
            if state.used.len() < MAX_EXPECTED && !state.used.contains(&start) {
                state.used.push(start);
            }
            let Some(block) = &state.blocks[&start] else { return false };
            let (from, to) = (start.max(address), start.saturating_add(BLOCK).min(end));
            buffer[(from - address) as usize..(to - address) as usize]
                .copy_from_slice(&block[(from - start) as usize..(to - start) as usize]);
        }
        true
    }
}

impl Target for Served {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let Some(end) = address.checked_add(buffer.len() as u64) else { return false };
        // What a debugger takes from a file ends with a section, and so in the middle of a block.
        buffer.len() <= MAX_CACHED_READ && self.read_cached(address, end, buffer) || self.read_directly(address, buffer)
    }

    fn threads(&self) -> Vec<u32> {
        self.state().threads.clone()
    }

    fn registers(&self, thread: u32) -> Registers {
        let fetch = || {
            let answer = (self.ask)("offsight/debugger/registers", json!({ "thread": thread }));
            registers_from(&answer.and_then(|answer| RegisterDigits::deserialize(answer).ok()).unwrap_or_default())
        };
        self.state().registers.entry(thread).or_insert_with(fetch).clone()
    }

    fn modules(&self) -> Vec<Binary> {
        self.state()
            .executable
            .iter()
            .map(|executable| Binary::entered_at(&executable.path, executable.entry))
            .collect()
    }

    fn core(&self) -> Option<PathBuf> {
        self.state().executable.as_ref()?.core.clone()
    }

    fn process(&self) -> Option<u32> {
        self.state().executable.as_ref()?.process
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Memory that ends at 10,000, where each byte is its address. It counts the round trips.
    fn served() -> (Served, Arc<AtomicUsize>) {
        let trips = Arc::new(AtomicUsize::new(0));
        let counter = trips.clone();
        let ask = move |_: &str, params: Value| {
            counter.fetch_add(1, Ordering::Relaxed);
            let bytes = |(start, length): (u64, u64)| {
                let end = start.checked_add(length).filter(|end| *end <= 10_000)?;
                Some(hex::encode((start..end).map(|at| at as u8).collect::<Vec<u8>>()))
            };
            Some(Vec::<(u64, u64)>::deserialize(&params["ranges"]).ok()?.into_iter().map(bytes).collect())
        };
        (Served::new(Box::new(ask)), trips)
    }

    fn read(served: &Served, address: u64) -> Option<[u8; 2]> {
        let mut bytes = [0; 2];
        served.read(address, &mut bytes).then_some(bytes)
    }

    #[test]
    fn a_stop_fetches_each_block_once_and_a_repeated_request_fetches_them_together() {
        let (served, trips) = served();
        let trips_at = |repeats| {
            served.stop_at(&StopParams { threads: vec![1], registers: None, executable: None, repeats });
            let values = [1023, 1030, 5000, 7000].map(|address| read(&served, address));
            assert_eq!(values, [[255, 0], [6, 7], [136, 137], [88, 89]].map(Some));
            trips.swap(0, Ordering::Relaxed)
        };
        assert_eq!([false, true, true, false].map(trips_at), [3, 1, 1, 3]);
    }

    #[test]
    fn memory_is_read_up_to_its_last_byte() {
        let (served, _) = served();
        assert_eq!(
            [9998, 9999, u64::MAX - 2, u64::MAX].map(|at| read(&served, at)),
            [Some([14, 15]), None, None, None]
        );
    }
}
