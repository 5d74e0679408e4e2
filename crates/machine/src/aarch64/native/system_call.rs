//! The system call that a thread has stopped in.
//!
//! The result replaces the first argument, which the kernel shows in `/proc` while the thread has the call's number.

use nix::libc;
use nix::unistd::Pid;
use object::elf;

use super::UserRegisters;
use crate::regset;

/// `svc #0`.
pub const SYSTEM_CALL: [u8; 4] = [1, 0, 0, 0xd4];
/// The system calls behind `epoll_wait` and `epoll_pwait`.
pub const EPOLL_WAITS: &[i64] = &[libc::SYS_epoll_pwait];
pub const VFORK: Option<i64> = None;

pub(super) const NUMBER: usize = 8;
const ENTRY: u8 = 1;

#[derive(Clone, Copy)]
pub(super) struct Call {
    number: i64,
    first_argument: u64,
    is_entering: bool,
    /// At a call's entry and exit, the kernel keeps x7 to itself.
    pub hides_x7: bool,
}

fn first_argument(thread: Pid) -> Option<u64> {
    let text = std::fs::read_to_string(format!("/proc/{thread}/task/{thread}/syscall")).ok()?;
    u64::from_str_radix(text.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()
}

impl Call {
    pub(super) fn left(number: i64, first_argument: u64) -> Call {
        Call { number, first_argument, is_entering: false, hides_x7: false }
    }

    pub(super) fn of(thread: Pid) -> Option<Call> {
        let mut number = [0; 4];
        regset::read(thread, elf::NT_ARM_SYSTEM_CALL, &mut number)?;
        let number = Some(i64::from(i32::from_le_bytes(number))).filter(|number| *number >= 0)?;
        let (stop, first_argument) = (regset::system_call_stop(thread), first_argument(thread)?);
        Some(Call { number, first_argument, is_entering: stop == ENTRY, hides_x7: stop != 0 })
    }
}

/// Code that ends the process with this status, wherever it is put.
pub fn exit_code(status: u8) -> Vec<u8> {
    let set = |register: u32, value: u32| (0xd280_0000 | value << 5 | register).to_le_bytes();
    [set(0, status.into()), set(NUMBER as u32, libc::SYS_exit_group as u32), SYSTEM_CALL].concat()
}

impl UserRegisters {
    /// The number and the result of the system call that the thread has just left. One that it enters has `ENOSYS`.
    pub fn system_call(&self) -> Option<(i64, i64)> {
        let call = self.call?;
        Some((call.number, if call.is_entering { -i64::from(libc::ENOSYS) } else { self.words[0].cast_signed() }))
    }

    pub fn set_system_call_result(&mut self, result: i64) {
        self.words[0] = result.cast_unsigned();
    }

    pub fn system_call_argument(&mut self, index: usize) -> &mut u64 {
        match (index, &mut self.call) {
            (0, Some(call)) => &mut call.first_argument,
            _ => &mut self.words[index],
        }
    }

    /// Has the thread make again the system call that it has just left.
    pub fn repeat_system_call(&mut self) {
        self.words[0] = *self.system_call_argument(0);
        self.set_pc(self.pc().wrapping_sub(SYSTEM_CALL.len() as u64));
    }

    /// Has the call go on that the thread has just left, with no more help from its tracer.
    pub fn restart_system_call(&mut self) {
        self.repeat_system_call();
    }

    /// Has the thread make a system call with the [`SYSTEM_CALL`] at `pc`.
    pub fn start_system_call(&mut self, pc: u64, number: i64, arguments: &[u64]) {
        self.set_pc(pc);
        (self.call, self.words[NUMBER]) = (None, number.cast_unsigned());
        self.words[..arguments.len()].copy_from_slice(arguments);
    }
}
