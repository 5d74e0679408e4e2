//! Runs a copy of the instruction that a trap has replaced, so that the trap stays in place for the other threads.

use yaxpeax_arm::armv8::a64::Opcode;

use super::super::decode::flow;
use super::super::registers::LR;
use super::super::word::{SIZE, words};
use super::{TRAP, UserRegisters};
use crate::{Destination, Flow};

const NOP: u32 = 0xd503_201f;

/// An instruction, rewritten to run at any address.
#[derive(Clone, Debug)]
pub struct Displaced {
    original: [u8; 4],
    /// The copy, and then a trap for each way out of it.
    code: Vec<u8>,
    /// The address after the original.
    next: u64,
    flow: Flow,
    /// The register that gets an address relative to the original, and that address.
    result: Option<(u32, u64)>,
}

impl Displaced {
    /// How much code [`Displaced::new`] may need.
    pub const LONGEST: usize = SIZE as usize;

    /// `None` for an instruction that enters the kernel, for a load near the pc, and for an exclusive load or store,
    /// whose pair would never succeed with a trap in between.
    pub fn new(code: &[u8], address: u64) -> Option<Displaced> {
        let word = words(code, address).next().filter(|word| word.is_valid)?;
        let is_exclusive = word.is_exclusive_class() && word.bits >> 23 & 1 == 0;
        if is_exclusive || matches!(word.opcode, Opcode::SVC | Opcode::BRK) {
            return None;
        }
        // A branch leads to the second trap.
        let aimed = |mask: u32| word.bits & !mask | 2 << mask.trailing_zeros();
        let (copy, result) = match (word.opcode, word.relative()) {
            (_, None) => (word.bits, None),
            (Opcode::B | Opcode::BL, _) => (aimed(0x03ff_ffff), None),
            (Opcode::Bcc(_) | Opcode::BCcc(_) | Opcode::CBZ | Opcode::CBNZ, _) => (aimed(0x00ff_ffe0), None),
            (Opcode::TBZ | Opcode::TBNZ, _) => (aimed(0x0007_ffe0), None),
            (Opcode::ADR | Opcode::ADRP, address) => (NOP, word.result().zip(address)),
            _ => return None,
        };
        let (original, code) = (word.bits.to_le_bytes(), [copy.to_le_bytes(), TRAP, TRAP].concat());
        Some(Displaced { original, code, next: word.end(), flow: flow(&word), result })
    }

    pub fn original(&self) -> &[u8] {
        &self.original
    }

    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// Whether the copy reaches none of its traps, and must be run as a single step.
    pub fn needs_step(&self) -> bool {
        matches!(self.flow, Flow::Call(Destination::Computed) | Flow::Jump(Destination::Computed) | Flow::Return)
    }

    /// The registers with which a thread runs the copy at `copy`.
    pub fn enter(&self, mut registers: UserRegisters, copy: u64) -> UserRegisters {
        registers.set_pc(copy);
        registers
    }

    /// Whether a thread with this pc has come to the end of the copy.
    pub fn is_done(&self, pc: u64, copy: u64) -> bool {
        pc != copy
    }

    /// The registers as the original would have left them, whether the copy ran to its end or faulted.
    /// No return address is in memory, so there is none to correct.
    pub fn leave(
        &self,
        before: UserRegisters,
        mut after: UserRegisters,
        copy: u64,
    ) -> (UserRegisters, Option<(u64, u64)>) {
        if after.pc() == copy {
            return (before, None);
        }
        let link = matches!(self.flow, Flow::Call(_)).then_some((LR, self.next));
        if let Some((register, content)) = link.or(self.result) {
            after.words[register as usize] = content;
        }
        match self.flow {
            _ if self.needs_step() => {}
            Flow::Call(Destination::At(to)) | Flow::Jump(Destination::At(to)) | Flow::Branch(to)
                if after.pc() == copy + 2 * SIZE =>
            {
                after.set_pc(to)
            }
            _ => after.set_pc(self.next),
        }
        (after, None)
    }
}
