//! The registers and the breakpoints of a thread that this process traces.

mod blocked;
mod displaced;
mod system_call;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use object::elf::{self, NoteType};

pub use self::blocked::{BlockedCall, RESTART_HEEDS_HANDLERS, RETURN_LOOKS_BROKEN_OFF};
pub use self::displaced::Displaced;
use self::system_call::Call;
pub use self::system_call::{EPOLL_WAITS, SYSTEM_CALL, VFORK, exit_code};
use super::AArch64;
use super::linux::{FPSIMD_SIZE, NT_ARM_PAC_MASK};
use super::registers::{FPCR, PC, SP, VG};
pub use crate::regset::{page_size, read as read_register_set, write as write_register_set};
use crate::{Linux, Registers, regset};

/// `brk #0`.
pub const TRAP: [u8; 4] = [0, 0, 0x20, 0xd4];
/// How far past itself it leaves the pc.
pub const TRAP_ADVANCE: u64 = 0;
/// The `si_code` of its signal.
pub const TRAP_CODE: i32 = libc::TRAP_BRKPT;
/// Where a call's floating-point controls and the length of its vectors are among a thread's [`Registers`].
pub const FLOAT_CONTROLS: [u32; 2] = [FPCR, VG];
/// Enough for SVE's longest vectors.
pub const MAX_REGISTER_SET: usize = 16 << 10;

/// x0 to x30, sp, pc and the status.
type Words = [u64; 34];

/// The general registers, as the kernel keeps them.
#[derive(Clone, Copy)]
pub struct UserRegisters {
    words: Words,
    call: Option<Call>,
}

impl UserRegisters {
    pub fn read(thread: Pid) -> nix::Result<UserRegisters> {
        let mut bytes = [[0; 8]; 34];
        let size = regset::read(thread, elf::NT_PRSTATUS, bytes.as_flattened_mut()).ok_or_else(Errno::last)?.len();
        // A 32-bit program has fewer.
        if size != size_of::<Words>() {
            return Err(Errno::ENOEXEC);
        }
        Ok(UserRegisters { words: bytes.map(u64::from_le_bytes), call: Call::of(thread) })
    }

    pub fn write(&self, thread: Pid) -> nix::Result<()> {
        regset::write(thread, elf::NT_PRSTATUS, self.words.map(u64::to_le_bytes).as_flattened())
    }

    pub fn pc(&self) -> u64 {
        self.words[PC as usize]
    }

    /// It also forgets that an indirect branch led here, after which the processor would want a landing pad.
    pub fn set_pc(&mut self, pc: u64) {
        const BRANCH_TYPE: u64 = 3 << 10;
        if pc != self.pc() {
            self.words[33] &= !BRANCH_TYPE;
        }
        self.words[PC as usize] = pc;
    }

    pub fn general(&self) -> Registers {
        let mut registers = AArch64.read_general(self.words.map(u64::to_le_bytes).as_flattened());
        if self.call.is_some_and(|call| call.hides_x7) {
            registers.set(7, None);
        }
        registers
    }

    /// The top of the stack that the current function does not use.
    pub fn free_stack(&self) -> u64 {
        self.words[SP as usize] & !15
    }

    /// A function's first two integer arguments, at its entry.
    pub fn first_arguments(&self) -> [u64; 2] {
        [self.words[0], self.words[1]]
    }
}

/// A thread would have to be stepped past the processor's own breakpoints, which costs as much as a trap. So none is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DebugRegisters;

impl DebugRegisters {
    pub const COUNT: usize = 0;

    pub fn of(_addresses: &[u64]) -> DebugRegisters {
        DebugRegisters
    }

    pub fn contains(&self, _address: u64) -> bool {
        false
    }

    pub fn write(&self, _thread: Pid) -> nix::Result<()> {
        Ok(())
    }

    pub fn is_hit(&self, _thread: Pid, _registers: &UserRegisters) -> bool {
        false
    }

    pub fn forget_hit(_thread: Pid) {}
}

fn read_extended(thread: Pid, kind: NoteType, registers: &mut Registers, buffer: &mut [u8]) {
    if let Some(data) = regset::read(thread, kind, buffer) {
        AArch64.read_extended(registers, kind, data, None);
    }
}

/// Adds all other registers, if they can be read.
pub fn read_floating(thread: Pid, registers: &mut Registers) {
    read_narrow_floating(thread, registers);
    read_extended(thread, elf::NT_ARM_SVE, registers, &mut [0; MAX_REGISTER_SET]);
}

/// The same without SVE's, of which only the length is read.
pub fn read_narrow_floating(thread: Pid, registers: &mut Registers) {
    if let Some(area) = regset::read(thread, elf::NT_FPREGSET, &mut [0; FPSIMD_SIZE]) {
        AArch64.read_floating(registers, area);
    }
    for kind in AArch64.extended_notes() {
        read_extended(thread, *kind, registers, &mut [0; 16]);
    }
}

/// The owner, type and content of the notes that follow a thread's `NT_PRSTATUS` in the kernel's cores.
pub fn register_notes(thread: Pid) -> Vec<(&'static [u8], NoteType, Vec<u8>)> {
    let mut buffer = vec![0; MAX_REGISTER_SET];
    let further = [elf::NT_ARM_TLS, elf::NT_ARM_SVE, NT_ARM_PAC_MASK].map(|kind| (&b"LINUX"[..], kind));
    let notes = [(&b"CORE"[..], elf::NT_FPREGSET)].into_iter().chain(further);
    notes.filter_map(|(owner, kind)| Some((owner, kind, regset::read(thread, kind, &mut buffer)?.to_vec()))).collect()
}
