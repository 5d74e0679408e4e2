//! The registers and the breakpoints of a thread that this process traces.

mod displaced;
mod trap;

use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;
use object::elf::{self, NoteType};

pub use self::displaced::Displaced;
pub use self::trap::{DebugRegisters, SYSTEM_CALL, TRAP, TRAP_ADVANCE, TRAP_CODE, exit_code};
use super::linux::FXSAVE_SIZE;
use super::registers::{MXCSR, X87_CONTROL};
use super::{X86_64, xsave};
use crate::{Linux, Registers};

const CODE_SEGMENT_64: u64 = 0x33;
/// More than any processor has.
const MAX_REGISTER_SET: usize = 1 << 16;

/// Where a call's floating-point controls are among a thread's [`Registers`]: MXCSR, and the x87's control word.
pub const FLOAT_CONTROLS: [u32; 2] = [MXCSR, X87_CONTROL];

/// The system calls behind `epoll_wait` and `epoll_pwait`.
pub const EPOLL_WAITS: &[i64] = &[libc::SYS_epoll_wait, libc::SYS_epoll_pwait];
pub const VFORK: Option<i64> = Some(libc::SYS_vfork);

/// A call that is set to restart still fails if a signal's handler runs first.
pub const RESTART_HEEDS_HANDLERS: bool = true;
/// The kernel tells the return from a handler from a call that was broken off.
pub const RETURN_LOOKS_BROKEN_OFF: bool = false;

/// What must be known of a thread's call before it is stopped. Here the stop loses nothing.
#[derive(Clone, Copy)]
pub enum BlockedCall {}

impl BlockedCall {
    pub fn of(_thread: Pid) -> Option<BlockedCall> {
        None
    }
}

pub const fn page_size() -> u64 {
    4096
}

/// The general registers, as the kernel keeps them.
#[derive(Clone, Copy)]
pub struct UserRegisters(user_regs_struct);

impl UserRegisters {
    pub fn read(thread: Pid) -> nix::Result<UserRegisters> {
        ptrace::getregs(thread).map(UserRegisters)
    }

    pub fn write(&self, thread: Pid) -> nix::Result<()> {
        ptrace::setregs(thread, self.0)
    }

    pub fn pc(&self) -> u64 {
        self.0.rip
    }

    pub fn general(&self) -> Registers {
        let r = &self.0;
        let words = [
            r.r15, r.r14, r.r13, r.r12, r.rbp, r.rbx, r.r11, r.r10, r.r9, r.r8, r.rax, r.rcx, r.rdx, r.rsi, r.rdi,
            r.orig_rax, r.rip, r.cs, r.eflags, r.rsp, r.ss, r.fs_base, r.gs_base, r.ds, r.es, r.fs, r.gs,
        ];
        X86_64.read_general(words.map(u64::to_le_bytes).as_flattened())
    }

    /// The number and the result of the system call that the thread has just left, if it has.
    pub fn system_call(&self) -> Option<(i64, i64)> {
        // Only the `syscall` instruction takes libc's numbers, and it leaves the pc in rcx.
        let is_native = self.0.cs == CODE_SEGMENT_64 && self.0.rcx == self.0.rip;
        is_native.then_some((self.0.orig_rax.cast_signed(), self.0.rax.cast_signed()))
    }

    pub fn recall_system_call(&mut self, _thread: Pid, _before: Option<BlockedCall>, _may_follow_handler: bool) {}

    pub fn set_system_call_result(&mut self, result: i64) {
        self.0.rax = result.cast_unsigned();
    }

    /// Has the call go on that the thread has just left, with no more help from its tracer.
    pub fn restart_system_call(&mut self) {
        const ERESTARTNOHAND: i64 = 514;
        self.set_system_call_result(-ERESTARTNOHAND);
    }

    /// # Panics
    /// If the index is over 5.
    pub fn system_call_argument(&mut self, index: usize) -> &mut u64 {
        let r = &mut self.0;
        [&mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.r10, &mut r.r8, &mut r.r9].into_iter().nth(index).unwrap()
    }
}

/// Adds the floating and vector registers, if they can be read.
pub fn read_floating(thread: Pid, registers: &mut Registers) {
    read_narrow_floating(thread, registers);
    if let Some(area) = read_extended(thread) {
        X86_64.read_extended(registers, elf::NT_X86_XSTATE, &area, None);
    }
}

/// The same without those of AVX and AVX-512, which take several times as long.
pub fn read_narrow_floating(thread: Pid, registers: &mut Registers) {
    if let Some(area) = crate::regset::read(thread, elf::NT_FPREGSET, &mut [0; FXSAVE_SIZE]) {
        X86_64.read_floating(registers, area);
    }
}

/// The owner, type and content of the notes that follow a thread's `NT_PRSTATUS` in the kernel's cores.
pub fn register_notes(thread: Pid) -> Vec<(&'static [u8], NoteType, Vec<u8>)> {
    let mut buffer = vec![0; MAX_REGISTER_SET];
    let notes = [(&b"CORE"[..], elf::NT_FPREGSET), (b"LINUX", elf::NT_X86_XSTATE)].into_iter();
    notes
        .filter_map(|(owner, kind)| Some((owner, kind, crate::regset::read(thread, kind, &mut buffer)?.to_vec())))
        .collect()
}

/// The further registers, as the first of [`Linux::extended_notes`] holds them.
pub fn read_extended(thread: Pid) -> Option<Vec<u8>> {
    crate::regset::read(thread, X86_64.extended_notes()[0], &mut [0; xsave::MAX_SIZE]).map(<[u8]>::to_vec)
}
