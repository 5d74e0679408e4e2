//! The scratch process's registers and instructions on x86-64.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use libc::{user_fpregs_struct as Floats, user_regs_struct as Registers};
use nix::sys::ptrace::{self, regset::NT_PRFPREG};
use nix::unistd::Pid;
use offsight_eval::{MachineCall, MachineResult};
use offsight_machine::native::FLOAT_CONTROLS;

use super::ambient::Decoded;
use super::stub;
use super::tracee::{Event, wait};

pub const ELF: object::elf::Machine = object::elf::EM_X86_64;
pub const AUDIT_ARCH: u32 = 0xc000_003e;
pub const MAX_INSTRUCTION: u64 = 15;
/// It faults like any privileged instruction, at its own address.
pub const HALT: [u8; 1] = [0xf4];
/// The processor sees code as soon as it is written.
pub const NEEDS_FLUSH: bool = false;
const ESCAPE: u8 = 0x0f;

const DEFAULT_MXCSR: u32 = 0x1f80;
const DEFAULT_X87_CONTROL: u16 = 0x37f;
/// MXCSR's bits that every processor has, without those that record exceptions.
const MXCSR_CONTROLS: u32 = 0xffc0;

/// The end of a process's addresses.
pub const fn top() -> u64 {
    (1 << 47) - 4096
}

/// movabs rax, to; jmp rax
pub fn jump(to: u64) -> Vec<u8> {
    [&[0x48, 0xb8][..], &to.to_le_bytes(), &[0xff, 0xe0]].concat()
}

#[derive(Clone)]
pub struct State {
    registers: Registers,
    floats: Floats,
}

fn wide(words: &[u32]) -> u128 {
    words.iter().take(4).rfold(0, |bits, word| bits << 32 | u128::from(*word))
}

impl State {
    pub fn of(pid: Pid) -> nix::Result<State> {
        Ok(State { registers: ptrace::getregs(pid)?, floats: ptrace::getregset::<NT_PRFPREG>(pid)? })
    }

    /// Runs to the next stop, or for one instruction.
    pub fn run(&self, pid: Pid, is_single: bool) -> nix::Result<(Event, State)> {
        ptrace::setregs(pid, Registers { orig_rax: u64::MAX, ..self.registers })?;
        ptrace::setregset::<NT_PRFPREG>(pid, self.floats)?;
        if is_single { ptrace::sysemu_step(pid, None) } else { ptrace::sysemu(pid, None) }?;
        Ok((wait(pid)?, State::of(pid)?))
    }

    pub fn pc(&self) -> u64 {
        self.registers.rip
    }

    pub fn set_pc(&mut self, pc: u64) {
        self.registers.rip = pc;
    }

    pub fn sp(&self) -> u64 {
        self.registers.rsp
    }

    /// Sets all but the integer arguments.
    pub fn prepare(&mut self, call: &MachineCall<'_>, thread_pointer: u64) {
        let floats = &mut self.floats;
        let [mxcsr, x87] = FLOAT_CONTROLS.map(|number| call.float_controls.word(number));
        floats.mxcsr = mxcsr.map_or(DEFAULT_MXCSR, |own| own as u32 & MXCSR_CONTROLS);
        floats.cwd = x87.map_or(DEFAULT_X87_CONTROL, |own| own as u16);
        for (index, word) in floats.xmm_space.iter_mut().take(call.vectors.len() * 4).enumerate() {
            *word = (call.vectors[index / 4] >> (index % 4 * 32)) as u32;
        }
        (self.registers.fs_base, self.registers.rax) = (thread_pointer, call.vector_count.into());
    }

    /// The stack's arguments are at `arguments`, and the word below them is [`stub::RETURN`].
    pub fn enter(&mut self, function: u64, [first @ .., _, _, _]: [u64; 9], arguments: u64) {
        let r = &mut self.registers;
        [r.rdi, r.rsi, r.rdx, r.rcx, r.r8, r.r9] = first;
        (r.rip, r.rsp) = (function, arguments - 8);
    }

    /// At a function's entry.
    pub fn arguments(&self) -> [u64; 4] {
        let r = &self.registers;
        [r.rdi, r.rsi, r.rdx, r.rcx]
    }

    /// At a function's entry.
    pub fn return_address(&self, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        word(self.registers.rsp)
    }

    pub fn result(&self) -> MachineResult {
        let State { registers, floats } = self;
        MachineResult {
            integers: [registers.rax, registers.rdx],
            vectors: [0, 4, 8, 12].map(|at| wide(&floats.xmm_space[at..])),
            extended: [0, 4].map(|at| wide(&floats.st_space[at..]) & u128::MAX >> 48),
        }
    }

    /// Its number and its first arguments.
    pub fn system_call(&self) -> (i64, [u64; 4]) {
        let r = &self.registers;
        (r.orig_rax as i64, [r.rdi, r.rsi, r.rdx, r.r10])
    }

    pub fn set_system_call_result(&mut self, result: u64) {
        self.registers.rax = result;
    }

    /// At [`stub::REALLOC_COPY`].
    pub fn end_copy(&mut self) {
        self.registers.rcx = 0;
    }

    fn content(&self, register: Register) -> Option<u64> {
        let r = &self.registers;
        let general = [
            r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
            r.r15,
        ];
        match register {
            Register::FS => Some(r.fs_base),
            Register::GS => Some(r.gs_base),
            _ if register.is_segment_register() => Some(0),
            _ if register.is_gpr64() => Some(general[register.number()]),
            _ => None,
        }
    }

    /// The memory that the instruction at the pc uses, if that is known.
    pub fn accesses(&self, code: &[u8]) -> Option<Vec<Range<u64>>> {
        let (instruction, mut ranges) =
            (Decoder::with_ip(64, code, self.pc(), DecoderOptions::NONE).decode(), Vec::new());
        for used in InstructionInfoFactory::new()
            .info(&instruction)
            .used_memory()
            .iter()
            .filter(|used| used.access() != OpAccess::NoMemAccess)
        {
            let start = used.virtual_address(0, |register, _, _| self.content(register))?;
            // A repeated instruction takes one element in each step.
            let size =
                if instruction.is_string_instruction() { instruction.memory_size() } else { used.memory_size() }.size();
            ranges.push(start..start.checked_add(Some(size as u64).filter(|size| *size > 0)?)?);
        }
        (!instruction.is_invalid()).then_some(ranges)
    }
}

/// Has the process go to the stub's system call. This overwrites the general registers.
pub fn start_system_call(pid: Pid, number: i64, [rdi, rsi, rdx, r10, r8, r9]: [u64; 6]) -> nix::Result<()> {
    const CODE_SEGMENT: u64 = 0x33;
    const STACK_SEGMENT: u64 = 0x2b;
    let own = Registers {
        rax: number as u64,
        rdi,
        rsi,
        rdx,
        r10,
        r8,
        r9,
        rip: stub::SYSTEM_CALL,
        orig_rax: u64::MAX,
        ..ptrace::getregs(pid)?
    };
    ptrace::setregs(pid, Registers { cs: CODE_SEGMENT, ss: STACK_SEGMENT, eflags: 0, ..own })
}

pub fn system_call_result(pid: Pid) -> nix::Result<i64> {
    Ok(ptrace::getregs(pid)?.rax as i64)
}

/// What the instruction reads, if it is one of them.
fn source(instruction: &Instruction) -> Option<&'static str> {
    Some(match instruction.mnemonic() {
        Mnemonic::Rdtsc | Mnemonic::Rdtscp => "the processor's clock",
        Mnemonic::Rdpmc | Mnemonic::Rdpru => "a performance counter",
        Mnemonic::Rdrand | Mnemonic::Rdseed => "the processor's random numbers",
        Mnemonic::Rdpid | Mnemonic::Lsl => "the number of the processor",
        Mnemonic::Cpuid | Mnemonic::Xgetbv => "the processor's identity and features",
        Mnemonic::Rdpkru => "the thread's protection keys",
        _ => return None,
    })
}

/// Where the opcode of such an instruction may be. Most finds are parts of other instructions.
pub fn suspects(code: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(ESCAPE, code).filter(|at| {
        matches!(
            code[at + 1..],
            [0x31 | 0x33 | 0x03 | 0xa2, ..] | [0x01, 0xf9 | 0xfd | 0xd0 | 0xee, ..] | [0xc7, 0xf0..=0xff, ..]
        )
    })
}

pub fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Decoded> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().map(|instruction| Decoded {
        address: instruction.ip(),
        end: instruction.next_ip(),
        is_valid: !instruction.is_invalid(),
        ambient: source(&instruction).map(|what| (what, format!("{:?}", instruction.mnemonic()).to_lowercase())),
    })
}
