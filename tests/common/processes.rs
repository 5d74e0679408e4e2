//! Watching other processes.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

/// The state and the parent of a process.
pub fn status(pid: u32) -> Option<(char, u32)> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}

pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let attempt = |_| {
        look().or_else(|| {
            thread::sleep(Duration::from_millis(10));
            None
        })
    };
    (0..6000).find_map(attempt).expect("it did not happen within a minute")
}

pub fn has_ended(pid: u32) -> bool {
    status(pid).is_none_or(|(state, _)| state == 'Z')
}

pub fn signal(pid: u32, name: &str) {
    super::tools::run(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]));
}
