//! Runs a copy of the instruction that a trap has replaced, so that the trap stays in place for the other threads.

use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::super::decode::{LONGEST, decoder};
use super::{TRAP, UserRegisters};

/// The `mod` of a ModRM byte for a base register with a 32-bit displacement.
const BASE_AND_OFFSET: u8 = 0x80;
const OPERAND_BITS: u8 = 0x38;

/// An instruction, rewritten to run at any address.
#[derive(Clone, Debug)]
pub struct Displaced {
    original: Vec<u8>,
    /// The copy, and then a trap for each way out of it.
    code: Vec<u8>,
    /// The address after the original.
    next: u64,
    /// Where a direct branch leads. Its copy leads to the second trap.
    target: Option<u64>,
    /// It stands in for the pc, in an operand that is relative to that.
    base: Option<Register>,
    is_call: bool,
    is_indirect: bool,
}

/// The registers that can be a base without a SIB byte.
fn base_of(registers: &mut UserRegisters, base: Register) -> Option<&mut u64> {
    let r = &mut registers.0;
    Some(match base {
        Register::RBX => &mut r.rbx,
        Register::RSI => &mut r.rsi,
        Register::RDI => &mut r.rdi,
        Register::R11 => &mut r.r11,
        Register::R14 => &mut r.r14,
        Register::R15 => &mut r.r15,
        _ => return None,
    })
}

/// Makes the ModRM byte name a base register that the instruction has no other use for.
fn rebase(code: &mut [u8], modrm: usize, instruction: &iced_x86::Instruction) -> Option<Register> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers();
    for number in [6, 7, 3] {
        code[modrm] = BASE_AND_OFFSET | code[modrm] & OPERAND_BITS | number;
        // A prefix may extend the number.
        let base = decoder(code, 0).decode().memory_base();
        if base.is_gpr64() && used.iter().all(|used| used.register().full_register() != base) {
            return Some(base);
        }
    }
    None
}

impl Displaced {
    /// How much code [`Displaced::new`] may need.
    pub const LONGEST: usize = LONGEST;

    /// `None` for an instruction that enters the kernel or starts a transaction, and for an unknown one.
    pub fn new(code: &[u8], address: u64) -> Option<Displaced> {
        let mut decoder = decoder(code, address);
        let instruction = decoder.decode();
        let (offsets, flow) = (decoder.get_constant_offsets(&instruction), instruction.flow_control());
        if instruction.is_invalid()
            || matches!(flow, FlowControl::Interrupt | FlowControl::XbeginXabortXend)
            || matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Sysenter)
            || instruction.is_call_far_indirect()
        {
            return None;
        }
        let original = code[..instruction.len()].to_vec();
        let (mut code, mut target, mut base) = (original.clone(), None, None);
        if instruction.op0_kind() == OpKind::NearBranch64 {
            let distance = &mut code[offsets.immediate_offset()..][..offsets.immediate_size()];
            distance.fill(0);
            *distance.first_mut()? = 1;
            target = Some(instruction.near_branch_target());
        } else if instruction.is_ip_rel_memory_operand() {
            base = Some(rebase(&mut code, offsets.displacement_offset().checked_sub(1)?, &instruction)?);
        }
        code.extend(TRAP.repeat(2));
        Some(Displaced {
            original,
            code,
            next: instruction.next_ip(),
            target,
            base,
            is_call: matches!(flow, FlowControl::Call | FlowControl::IndirectCall),
            is_indirect: matches!(flow, FlowControl::IndirectBranch | FlowControl::IndirectCall | FlowControl::Return),
        })
    }

    pub fn original(&self) -> &[u8] {
        &self.original
    }

    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// Whether the copy reaches none of its traps, and must be run as a single step.
    pub fn needs_step(&self) -> bool {
        self.is_indirect
    }

    /// The registers with which a thread runs the copy at `copy`.
    pub fn enter(&self, mut registers: UserRegisters, copy: u64) -> UserRegisters {
        if let Some(base) = self.base.and_then(|base| base_of(&mut registers, base)) {
            *base = self.next;
        }
        registers.set_pc(copy);
        registers
    }

    /// Whether a thread with this pc has come to the end of the copy.
    pub fn is_done(&self, pc: u64, copy: u64) -> bool {
        if self.is_indirect { pc != copy } else { pc > copy + self.original.len() as u64 }
    }

    /// The registers as the original would have left them, whether the copy ran to its end or faulted.
    /// After a call it also gives the address and the right content of the return address.
    pub fn leave(
        &self,
        mut before: UserRegisters,
        mut after: UserRegisters,
        copy: u64,
    ) -> (UserRegisters, Option<(u64, u64)>) {
        if let Some(base) = self.base
            && let Some((old, new)) = base_of(&mut before, base).zip(base_of(&mut after, base))
        {
            *new = *old;
        }
        if after.pc() == copy {
            after.set_pc(before.pc());
            return (after, None);
        }
        if !self.is_indirect {
            let is_taken = after.pc() == copy + self.code.len() as u64;
            after.set_pc(self.target.filter(|_| is_taken).unwrap_or(self.next));
        }
        (after, self.is_call.then_some((after.0.rsp, self.next)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_near_the_pc_gets_a_base_that_is_free() {
        // mov rsi, [rip + 0x10] becomes mov rsi, [rdi + 0x10].
        let copy = Displaced::new(&[0x48, 0x8b, 0x35, 0x10, 0, 0, 0], 0x1000).unwrap();
        assert_eq!((copy.code(), copy.base), (&[0x48, 0x8b, 0xb7, 0x10, 0, 0, 0, 0xcc, 0xcc][..], Some(Register::RDI)));
        // REX.B means nothing beside the pc, and extends a base.
        assert_eq!(Displaced::new(&[0x49, 0x8b, 0x05, 0, 0, 0, 0], 0).unwrap().base, Some(Register::R14));
    }

    #[test]
    fn a_branch_leads_to_the_second_trap() {
        let copy = Displaced::new(&[0x74, 0xf0], 0x1000).unwrap();
        assert_eq!((copy.code(), copy.target), (&[0x74, 1, 0xcc, 0xcc][..], Some(0xff2)));
    }

    #[test]
    fn what_enters_the_kernel_cannot_be_copied() {
        assert!(Displaced::new(&[0x0f, 0x05], 0).is_none() && Displaced::new(&TRAP, 0).is_none());
    }
}
