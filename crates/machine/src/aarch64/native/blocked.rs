//! The system call that a stop has broken off.
//!
//! Its result has replaced its first argument, and the kernel has forgotten the call before the tracer hears of the stop.

use std::fs;

use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::UserRegisters;
use super::system_call::{Call, NUMBER, SYSTEM_CALL};
use crate::aarch64::registers::SP;
use crate::regset;

/// A restarted call is made anew, and so would not fail for a handler that runs first.
pub const RESTART_HEEDS_HANDLERS: bool = false;

/// The return from a handler leaves the registers of the call that its signal has ended.
pub const RETURN_LOOKS_BROKEN_OFF: bool = true;

/// The call that a thread waits in, while it is not yet stopped.
#[derive(Clone, Copy)]
pub struct BlockedCall {
    /// The number, six arguments, the stack pointer and the pc.
    words: [u64; 9],
    sleeps: u64,
}

fn sleeps(thread: Pid) -> Option<u64> {
    let status = fs::read(format!("/proc/{thread}/task/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?.trim().parse().ok()
}

impl BlockedCall {
    pub fn of(thread: Pid) -> Option<BlockedCall> {
        let sleeps = sleeps(thread)?;
        let text = fs::read_to_string(format!("/proc/{thread}/task/{thread}/syscall")).ok()?;
        let word = |text: &str| text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16)).ok();
        let words: Vec<u64> = text.split_whitespace().map(word).collect::<Option<_>>()?;
        Some(BlockedCall { words: words.try_into().ok()?, sleeps })
    }

    /// The stop itself is one more sleep. Any other means that the thread has gone on to a later call.
    fn first_argument(&self, thread: Pid, now: &UserRegisters) -> Option<u64> {
        let [number, first, others @ .., stack, pc] = self.words;
        let is_same = [number, stack, pc] == [now.words[NUMBER], now.words[SP as usize], now.pc()]
            && others == now.words[1..6]
            && sleeps(thread)? <= self.sleeps + 1;
        is_same.then_some(first)
    }
}

impl UserRegisters {
    fn follows_system_call(&self, thread: Pid) -> bool {
        let code = ptrace::read(thread, self.pc().wrapping_sub(SYSTEM_CALL.len() as u64) as ptrace::AddressType);
        code.is_ok_and(|code| code.to_le_bytes().starts_with(&SYSTEM_CALL))
    }

    /// Finds out which call the thread has just left, if it has.
    ///
    /// The return from a signal's handler leaves the same registers. Where that may be, only `before` is trusted.
    pub fn recall_system_call(&mut self, thread: Pid, before: Option<BlockedCall>, may_follow_handler: bool) {
        if self.call.is_some() || !self.follows_system_call(thread) {
            return;
        }
        let (number, result) = (self.words[NUMBER].cast_signed(), self.words[0]);
        let has_failed = result.cast_signed() == -i64::from(libc::EINTR);
        let first = before.filter(|_| has_failed).and_then(|before| before.first_argument(thread, self));
        let first = first.or_else(|| (!may_follow_handler).then(|| regset::last_first_argument(thread))?);
        self.call = first.map(|first| Call::left(number, first));
    }
}
