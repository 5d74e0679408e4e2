//! The registers of a thread that this process traces.

use nix::libc::user_regs_struct;
use nix::sys::ptrace::{self, regset};
use nix::unistd::Pid;

use super::registers::{MXCSR, X87_CONTROL};
use super::{X86_64, xsave};
use crate::{Linux, Registers};

const CODE_SEGMENT_64: u64 = 0x33;

/// Where a call's floating-point controls are among a thread's [`Registers`]: MXCSR, and the x87's control word.
pub const FLOAT_CONTROLS: [u32; 2] = [MXCSR, X87_CONTROL];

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

    pub fn set_system_call_result(&mut self, result: i64) {
        self.0.rax = result.cast_unsigned();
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
    let Ok(area) = ptrace::getregset::<regset::NT_PRFPREG>(thread) else { return };
    let header = [area.cwd.into(), 0, 0, 0, 0, 0, area.mxcsr, 0];
    let words = header.iter().chain(&area.st_space).chain(&area.xmm_space);
    X86_64.read_floating(registers, &words.flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>());
    if let Some(area) = read_extended(thread) {
        X86_64.read_extended(registers, &area, None);
    }
}

/// The further registers, as the first of [`Linux::extended_notes`] holds them.
pub fn read_extended(thread: Pid) -> Option<Vec<u8>> {
    super::regset::read(thread, X86_64.extended_notes()[0], &mut [0; xsave::MAX_SIZE]).map(<[u8]>::to_vec)
}
