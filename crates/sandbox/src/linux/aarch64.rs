//! The scratch process's registers and instructions on AArch64.

use std::ops::Range;

use libc::user_regs_struct as Registers;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use object::elf::{self, NoteType};
use offsight_eval::{MachineCall, MachineResult};
use offsight_machine::Machine;
use offsight_machine::native::{FLOAT_CONTROLS, MAX_REGISTER_SET, read_register_set, write_register_set};

use super::ambient::Decoded;
use super::stub;
use super::tracee::{Event, run_to_trap, wait};

pub const ELF: elf::Machine = elf::EM_AARCH64;
pub const AUDIT_ARCH: u32 = 0xc000_00b7;
pub const MAX_INSTRUCTION: u64 = 4;
/// `udf`, with a number of our own.
pub const HALT: [u8; 4] = [0xf4, 0x0f, 0, 0];
/// The processor may run what was there before, unless the kernel is told that code is written.
pub const NEEDS_FLUSH: bool = true;

const FLOATS_SIZE: usize = 528;
const CONTROL: Range<usize> = 516..520;
/// A `user_sve_header` has the vectors' length and its flags here.
const LENGTH: Range<usize> = 8..10;
const FLAGS: usize = 12;
const SVE_HEADER_SIZE: usize = 16;

/// The end of a process's addresses. The kernel puts stacks just below it.
pub fn top() -> u64 {
    let local = 0_u8;
    (std::ptr::from_ref(&local) as u64).next_power_of_two().clamp(1 << 47, 1 << 48)
}

/// ldr x16, to; br x16
pub fn jump(to: u64) -> Vec<u8> {
    [[0x5800_0050_u32, 0xd61f_0200].map(u32::to_le_bytes).as_flattened(), &to.to_le_bytes()].concat()
}

#[derive(Clone)]
pub struct State {
    registers: Registers,
    thread_pointer: u64,
    floats: Vec<u8>,
    /// SVE's registers while they are in use. Each system call that the stub makes would cut them short.
    scalable: Option<Vec<u8>>,
    /// The length that SVE's vectors should get, in bytes.
    wanted_length: Option<u16>,
}

fn register_set(pid: Pid, kind: NoteType, size: usize) -> nix::Result<Vec<u8>> {
    read_register_set(pid, kind, &mut vec![0; size]).map(<[u8]>::to_vec).ok_or_else(Errno::last)
}

impl State {
    pub fn of(pid: Pid) -> nix::Result<State> {
        let scalable = register_set(pid, elf::NT_ARM_SVE, MAX_REGISTER_SET).ok();
        let thread = register_set(pid, elf::NT_ARM_TLS, 8)?;
        Ok(State {
            registers: ptrace::getregs(pid)?,
            thread_pointer: thread.first_chunk().map_or(0, |word| u64::from_le_bytes(*word)),
            floats: register_set(pid, elf::NT_FPREGSET, FLOATS_SIZE)?,
            scalable: scalable.filter(|set| set.get(FLAGS).is_some_and(|flags| flags & 1 != 0)),
            wanted_length: None,
        })
    }

    /// Runs to the next stop, or for one instruction.
    pub fn run(&self, pid: Pid, is_single: bool) -> nix::Result<(Event, State)> {
        ptrace::setregs(pid, self.registers)?;
        write_register_set(pid, elf::NT_ARM_TLS, &self.thread_pointer.to_le_bytes())?;
        if let Some(length) = self.wanted_length {
            let mut header = [0; SVE_HEADER_SIZE];
            header[LENGTH].copy_from_slice(&length.to_le_bytes());
            // The kernel takes the nearest that it has. Without SVE, the code that needs it faults.
            let _ = write_register_set(pid, elf::NT_ARM_SVE, &header);
        }
        match &self.scalable {
            Some(set) => write_register_set(pid, elf::NT_ARM_SVE, set)?,
            None => write_register_set(pid, elf::NT_FPREGSET, &self.floats)?,
        }
        stub::resume(pid, is_single)?;
        let (event, mut state) = (wait(pid)?, State::of(pid)?);
        // At a system call the kernel keeps x7 to itself, and would put it back over any that is written.
        if event == Event::SystemCall {
            ptrace::setregs(pid, Registers { pc: stub::RETURN, ..state.registers })?;
            run_to_trap(pid)?;
            state.registers.regs[7] = ptrace::getregs(pid)?.regs[7];
        }
        Ok((event, state))
    }

    pub fn pc(&self) -> u64 {
        self.registers.pc
    }

    pub fn set_pc(&mut self, pc: u64) {
        self.registers.pc = pc;
    }

    pub fn sp(&self) -> u64 {
        self.registers.sp
    }

    /// Sets all but the integer arguments.
    pub fn prepare(&mut self, call: &MachineCall<'_>, thread_pointer: u64) {
        let [control, granules] = FLOAT_CONTROLS.map(|number| call.float_controls.word(number));
        self.floats = call.vectors.iter().flat_map(|vector| vector.to_le_bytes()).collect();
        self.floats.resize(FLOATS_SIZE, 0);
        self.floats[CONTROL].copy_from_slice(&(control.unwrap_or(0) as u32).to_le_bytes());
        self.wanted_length = granules.and_then(|count| u16::try_from(count).ok()?.checked_mul(8));
        (self.scalable, self.thread_pointer) = (None, thread_pointer);
    }

    /// The stack's arguments are at `arguments`.
    pub fn enter(&mut self, function: u64, integers: [u64; 9], arguments: u64) {
        let r = &mut self.registers;
        r.regs[..integers.len()].copy_from_slice(&integers);
        (r.pc, r.sp, r.pstate, r.regs[29], r.regs[30]) = (function, arguments, 0, 0, stub::RETURN);
    }

    /// At a function's entry.
    pub fn arguments(&self) -> [u64; 4] {
        std::array::from_fn(|index| self.registers.regs[index])
    }

    /// At a function's entry.
    pub fn return_address(&self, _word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        Some(self.registers.regs[30])
    }

    pub fn result(&self) -> MachineResult {
        let vector = |index: usize| self.floats.as_chunks().0.get(index).map_or(0, |bytes| u128::from_le_bytes(*bytes));
        let [first, second, ..] = self.registers.regs;
        MachineResult { integers: [first, second], vectors: std::array::from_fn(vector), extended: [0; 2] }
    }

    /// Its number and its first arguments.
    pub fn system_call(&self) -> (i64, [u64; 4]) {
        (self.registers.regs[8] as i64, self.arguments())
    }

    pub fn set_system_call_result(&mut self, result: u64) {
        self.registers.regs[0] = result;
    }

    /// At [`stub::REALLOC_COPY`], which is a loop of four instructions.
    pub fn end_copy(&mut self) {
        self.registers.pc += 16;
    }

    /// The memory that the instruction at the pc uses, if that is known.
    pub fn accesses(&self, code: &[u8]) -> Option<Vec<Range<u64>>> {
        let (machine, mut registers) = (Machine::host()?, offsight_machine::Registers::default());
        for (number, word) in (0..).zip(self.registers.regs.into_iter().chain([self.sp()])) {
            registers.set(number, Some(word.into()));
        }
        let range = |access: &offsight_machine::Access| {
            let start = machine.untagged(access.address(&registers, machine.thread_pointer)?);
            Some(start..start.checked_add(access.size as u64)?)
        };
        (machine.effect)(code, self.pc())?.accesses.iter().map(range).collect()
    }
}

/// Has the process go to the stub's system call. This overwrites the general registers.
pub fn start_system_call(pid: Pid, number: i64, arguments: [u64; 6]) -> nix::Result<()> {
    let mut registers = Registers { pc: stub::SYSTEM_CALL, pstate: 0, ..ptrace::getregs(pid)? };
    registers.regs[..arguments.len()].copy_from_slice(&arguments);
    registers.regs[8] = number as u64;
    ptrace::setregs(pid, registers)
}

pub fn system_call_result(pid: Pid) -> nix::Result<i64> {
    Ok(ptrace::getregs(pid)?.regs[0] as i64)
}

/// What an `mrs` reads, if that is this machine's own. The sizes of cache lines change no result, and `memset` needs one.
fn source(bytes: &[u8; 4]) -> Option<&'static str> {
    let word = Some(u32::from_le_bytes(*bytes)).filter(|word| word >> 19 == 0xd538 >> 3)?;
    // op1, CRn, CRm and op2.
    Some(match (word >> 16 & 7, word >> 12 & 15, word >> 8 & 15, word >> 5 & 7) {
        (0, 0, 0..8, _) => "the processor's identity and features",
        (3, 2, 4, 0 | 1) => "the processor's random numbers",
        (3, 9, 12..15, _) | (3, 14, 8.., _) => "a performance counter",
        (3, 14, 0, _) => "the processor's clock",
        (3, 10, 2, 4) => "the thread's protection keys",
        _ => return None,
    })
}

/// Where such an instruction may be. The rest are constants that look like one.
pub fn suspects(code: &[u8]) -> impl Iterator<Item = usize> {
    code.as_chunks().0.iter().enumerate().filter(|(_, word)| source(word).is_some()).map(|(index, _)| 4 * index)
}

pub fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Decoded> {
    code.as_chunks().0.iter().zip(0..).map(move |(word, index)| Decoded {
        address: address.wrapping_add(4 * index),
        end: address.wrapping_add(4 * index + 4),
        is_valid: true,
        ambient: source(word).map(|what| (what, "mrs".into())),
    })
}
