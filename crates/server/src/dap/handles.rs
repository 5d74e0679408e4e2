//! Numbers for what a client may come back to.
//!
//! The protocol frees them when the program runs, which this one never does. So those that were unused for longest expire.

use std::collections::HashMap;

/// At least this many stay, and at most twice as many.
const KEPT: usize = 100_000;

pub struct Handles<T> {
    recent: HashMap<i64, T>,
    earlier: HashMap<i64, T>,
    last: i64,
}

impl<T> Default for Handles<T> {
    fn default() -> Handles<T> {
        Handles { recent: HashMap::new(), earlier: HashMap::new(), last: 0 }
    }
}

impl<T: Clone> Handles<T> {
    fn keep(&mut self, number: i64, item: T) {
        if self.recent.len() >= KEPT {
            self.earlier = std::mem::take(&mut self.recent);
        }
        self.recent.insert(number, item);
    }

    /// The protocol wants a positive number of 32 bits.
    pub fn add(&mut self, item: T) -> i64 {
        self.last = self.last % i64::from(i32::MAX) + 1;
        self.keep(self.last, item);
        self.last
    }

    pub fn get(&mut self, number: i64) -> Option<T> {
        if let Some(item) = self.earlier.remove(&number) {
            self.keep(number, item);
        }
        self.recent.get(&number).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_outlives_the_elements_that_were_paged_through() {
        let mut handles = Handles::default();
        let (array, first) = (handles.add("array"), handles.add("first"));
        for _ in 0..3 * KEPT {
            handles.add("element");
            assert_eq!(handles.get(array), Some("array"));
        }
        assert_eq!(handles.get(first), None);
        assert!(handles.recent.len() + handles.earlier.len() <= 2 * KEPT);
    }
}
