//! Breakpoints in a traced thread, and system calls that the tracer has it make.

use std::mem::offset_of;

use nix::libc;
use nix::sys::ptrace::{self, AddressType};
use nix::unistd::Pid;

use super::UserRegisters;

/// `int3`.
pub const TRAP: [u8; 1] = [0xcc];
/// How far past itself it leaves the pc.
pub const TRAP_ADVANCE: u64 = 1;
/// The `si_code` of its signal.
pub const TRAP_CODE: i32 = libc::SI_KERNEL;
/// `syscall`.
pub const SYSTEM_CALL: [u8; 2] = [0x0f, 0x05];

const STATUS: usize = 6;
const CONTROL: usize = 7;
/// The processor skips the breakpoint on the next instruction. The kernel sets this when one is hit.
const RESUME_FLAG: u64 = 1 << 16;

/// The addresses at which the processor stops a thread, with no change to the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DebugRegisters([Option<u64>; DebugRegisters::COUNT]);

fn debug_register(number: usize) -> AddressType {
    (offset_of!(libc::user, u_debugreg) + 8 * number) as AddressType
}

impl DebugRegisters {
    pub const COUNT: usize = 4;

    /// Takes as many as there is room for.
    pub fn of(addresses: &[u64]) -> DebugRegisters {
        DebugRegisters(std::array::from_fn(|index| addresses.get(index).copied()))
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> + use<> {
        self.0.into_iter().flatten()
    }

    pub fn contains(&self, address: u64) -> bool {
        self.0.contains(&Some(address))
    }

    /// A new thread, and one that has called `exec`, has none.
    pub fn write(&self, thread: Pid) -> nix::Result<()> {
        let mut control = 0;
        for (index, address) in self.addresses().enumerate() {
            ptrace::write_user(thread, debug_register(index), address.cast_signed())?;
            // The other bits of a breakpoint on execution are zero.
            control |= 1 << (2 * index);
        }
        ptrace::write_user(thread, debug_register(CONTROL), control)
    }

    /// Whether the thread has hit the one at its pc since [`DebugRegisters::forget_hit`].
    pub fn is_hit(&self, thread: Pid, registers: &UserRegisters) -> bool {
        let Some(index) = self.addresses().position(|address| address == registers.pc()) else { return false };
        registers.0.eflags & RESUME_FLAG != 0
            && ptrace::read_user(thread, debug_register(STATUS)).is_ok_and(|status| status >> index & 1 != 0)
    }

    pub fn forget_hit(thread: Pid) {
        let _ = ptrace::write_user(thread, debug_register(STATUS), 0);
    }
}

/// Code that ends the process with this status, wherever it is put.
pub fn exit_code(status: u8) -> Vec<u8> {
    let (set_argument, set_number) = ([0xbf, status, 0, 0, 0], [0xb8, libc::SYS_exit_group as u8, 0, 0, 0]);
    [&set_argument[..], &set_number, &SYSTEM_CALL].concat()
}

impl UserRegisters {
    pub fn set_pc(&mut self, pc: u64) {
        self.0.rip = pc;
    }

    /// The top of the stack that the current function does not use.
    pub fn free_stack(&self) -> u64 {
        self.0.rsp.wrapping_sub(super::super::MACHINE.red_zone) & !15
    }

    /// A function's first two integer arguments, at its entry.
    pub fn first_arguments(&self) -> [u64; 2] {
        [self.0.rdi, self.0.rsi]
    }

    /// Has the thread make again the system call that it has just left.
    pub fn repeat_system_call(&mut self) {
        self.0.rip = self.0.rip.wrapping_sub(SYSTEM_CALL.len() as u64);
        self.0.rax = self.0.orig_rax;
    }

    /// Has the thread make a system call with the [`SYSTEM_CALL`] at `pc`.
    pub fn start_system_call(&mut self, pc: u64, number: i64, arguments: &[u64]) {
        (self.0.rip, self.0.rax) = (pc, number.cast_unsigned());
        for (index, argument) in arguments.iter().enumerate() {
            *self.system_call_argument(index) = *argument;
        }
    }
}
