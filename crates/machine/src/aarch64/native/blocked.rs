//! The system call that a stop has broken off.
//!
//! Its result has replaced its first argument, and the kernel has forgotten the call before the tracer hears of the stop.
//! Most kernels show the argument again once the call's number is written back. On the others it must be known from
//! before, or be the only one that the call can have had.

use std::fs;

use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use object::elf;

use super::UserRegisters;
use super::system_call::{Call, NUMBER, SYSTEM_CALL, first_argument};
use crate::aarch64::registers::SP;
use crate::regset;

/// A restarted call is made anew, and so would not fail for a handler that runs first.
pub const RESTART_HEEDS_HANDLERS: bool = false;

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

/// A newer kernel replaces the argument with the result when the number is written.
fn kept_argument(thread: Pid, number: i64, result: u64) -> Option<u64> {
    let set_number = |number: i32| regset::write(thread, elf::NT_ARM_SYSTEM_CALL, &number.to_le_bytes()).ok();
    set_number(number.try_into().ok()?)?;
    let first = first_argument(thread);
    set_number(-1)?;
    first.filter(|first| *first != result)
}

fn only_epoll(thread: Pid) -> Option<u64> {
    let is_epoll = |entry: &fs::DirEntry| fs::read_link(entry.path()).is_ok_and(|to| to == *"anon_inode:[eventpoll]");
    let mut all = fs::read_dir(format!("/proc/{thread}/fd")).ok()?.flatten().filter(is_epoll);
    all.next().filter(|_| all.next().is_none())?.file_name().to_str()?.parse().ok()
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
        let mut first = before.filter(|_| has_failed).and_then(|before| before.first_argument(thread, self));
        if first.is_none() && !may_follow_handler {
            let is_epoll = has_failed && [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2].contains(&number);
            first = kept_argument(thread, number, result).or_else(|| is_epoll.then(|| only_epoll(thread))?);
        }
        self.call = first.map(|first| Call::left(number, first));
    }
}
