//! Follows the few instructions of a runtime's own getter, so that its layout need not be known.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use super::decode::{LONGEST, decoder};
use crate::{Fetched, Memory};

const MAX_STEPS: usize = 64;

impl Fetched {
    fn cut_to(self, size: u8) -> Fetched {
        Fetched { value: if size == 4 { self.value & 0xffff_ffff } else { self.value }, ..self }
    }
}

struct Emulator<'a> {
    memory: Memory<'a>,
    thread_pointer: Option<u64>,
    /// By number. A register that is absent is unknown.
    registers: FxHashMap<usize, Fetched>,
    /// The operands of the last comparison.
    compared: Option<(i64, i64)>,
}

/// A general register's number and size. Those of 8 and 16 bits are not followed.
fn numbered(register: Register) -> Option<(usize, u8)> {
    let among = |first: Register| (register as usize).checked_sub(first as usize).filter(|number| *number < 16);
    among(Register::RAX).map(|number| (number, 8)).or_else(|| Some((among(Register::EAX)?, 4)))
}

fn plain(value: u64) -> Fetched {
    Fetched { value, origin: None }
}

fn signed(value: u64, size: u8) -> i64 {
    if size == 4 { i64::from(value as i32) } else { value as i64 }
}

impl Emulator<'_> {
    fn register(&self, register: Register) -> Option<Fetched> {
        let (number, size) = numbered(register)?;
        Some(self.registers.get(&number)?.cut_to(size))
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let part = |register| match register {
            // The displacement already holds the instruction's address.
            Register::None | Register::RIP => Some(0),
            _ => Some(self.register(register)?.value),
        };
        let segment = if instruction.segment_prefix() == Register::FS { self.thread_pointer? } else { 0 };
        let index = part(instruction.memory_index())?.wrapping_mul(instruction.memory_index_scale().into());
        let parts = [part(instruction.memory_base())?, index, instruction.memory_displacement64()];
        Some(parts.into_iter().fold(segment, u64::wrapping_add))
    }

    fn operand(&self, instruction: &Instruction, number: u32, size: u8) -> Option<Fetched> {
        match instruction.op_kind(number) {
            OpKind::Register => self.register(instruction.op_register(number)),
            OpKind::Memory => {
                let address = self.address(instruction)?;
                let mut bytes = [0; 8];
                (self.memory)(address, &mut bytes[..size.into()])?;
                let value = u64::from_le_bytes(bytes);
                Some(Fetched { value, origin: Some(address) })
            }
            _ => instruction.try_immediate(number).ok().map(plain),
        }
    }

    fn compare(&self, instruction: &Instruction) -> Option<(i64, i64)> {
        let size = match (instruction.op0_kind(), instruction.memory_size()) {
            (OpKind::Register, _) => numbered(instruction.op0_register())?.1,
            (_, iced_x86::MemorySize::UInt32) => 4,
            (_, iced_x86::MemorySize::UInt64) => 8,
            _ => return None,
        };
        let [a, b] = [0, 1].map(|number| Some(signed(self.operand(instruction, number, size)?.value, size)));
        Some(if instruction.mnemonic() == Mnemonic::Test { (a? & b?, 0) } else { (a?, b?) })
    }

    fn is_taken(&self, jump: Mnemonic) -> Option<bool> {
        let (a, b) = self.compared?;
        Some(match jump {
            Mnemonic::Je => a == b,
            Mnemonic::Jne => a != b,
            Mnemonic::Jl | Mnemonic::Js => a < b,
            Mnemonic::Jge | Mnemonic::Jns => a >= b,
            Mnemonic::Jle => a <= b,
            Mnemonic::Jg => a > b,
            _ => return None,
        })
    }

    /// Runs an instruction that writes its first operand, which must be a register.
    fn assign(&mut self, instruction: &Instruction) -> Option<()> {
        let (number, size) = numbered(instruction.op0_register())?;
        let content = match instruction.mnemonic() {
            Mnemonic::Mov => self.operand(instruction, 1, size),
            Mnemonic::Movsxd => self.operand(instruction, 1, 4).map(|narrow| plain(signed(narrow.value, 4) as u64)),
            Mnemonic::Lea => self.address(instruction).map(plain),
            Mnemonic::Pop => None,
            Mnemonic::Xor | Mnemonic::Add | Mnemonic::Sub => {
                self.compared = None;
                let is_zeroed = instruction.op0_register() == instruction.op1_register();
                (is_zeroed && instruction.mnemonic() == Mnemonic::Xor).then_some(plain(0))
            }
            _ => return None,
        };
        self.registers.remove(&number);
        self.registers.extend(content.map(|content| (number, content.cut_to(size))));
        Some(())
    }
}

pub(super) fn follow(
    memory: Memory<'_>,
    entry: u64,
    thread_pointer: Option<u64>,
    called: Option<u64>,
) -> Option<Fetched> {
    let mut emulator = Emulator { memory, thread_pointer, registers: FxHashMap::default(), compared: None };
    let mut address = entry;
    for _ in 0..MAX_STEPS {
        let mut bytes = [0; LONGEST];
        memory(address, &mut bytes)?;
        let instruction = decoder(&bytes, address).decode();
        address = instruction.next_ip();
        match instruction.mnemonic() {
            Mnemonic::Ret => return emulator.register(Register::EAX),
            Mnemonic::Endbr64 | Mnemonic::Nop | Mnemonic::Push => {}
            Mnemonic::Cmp | Mnemonic::Test => emulator.compared = emulator.compare(&instruction),
            Mnemonic::Call => {
                (emulator.registers, emulator.compared) = ([(0, plain(called?))].into_iter().collect(), None)
            }
            Mnemonic::Cdqe => {
                let wide = signed(emulator.register(Register::EAX)?.value, 4);
                emulator.registers.insert(0, plain(wide as u64));
            }
            jump if instruction.op0_kind() == OpKind::NearBranch64 => {
                if jump == Mnemonic::Jmp || emulator.is_taken(jump)? {
                    address = instruction.near_branch_target();
                }
            }
            _ => emulator.assign(&instruction)?,
        }
    }
    None
}
