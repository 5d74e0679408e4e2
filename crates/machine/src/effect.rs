//! What one instruction reads, writes and computes, for tracing a fault back to a variable.

use crate::{Access, Base, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(u32),
    Memory(Access),
    Constant(u64),
}

/// How a general register gets its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Computation {
    /// The operand, which may be widened.
    Copy(Operand),
    Address(Access),
    Sum(Operand, Operand),
    /// The operand times a constant.
    Multiple(Operand),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    /// All the memory that it uses, also where no operand names that, as for a push.
    pub accesses: Vec<Access>,
    /// The general registers that it changes.
    pub changed: Vec<u32>,
    /// The general registers whose content it uses, other than to reach memory.
    pub inputs: Vec<u32>,
    pub result: Option<(u32, Computation)>,
    /// If it divides integers, the divisor and its size.
    pub divisor: Option<(Operand, usize)>,
    /// Where a computed call, a computed jump or a return takes its address from.
    pub target: Option<Operand>,
}

impl Access {
    /// Where it leads with these registers. `thread_pointer` is the number of that register.
    pub fn address(&self, registers: &Registers, thread_pointer: u32) -> Option<u64> {
        let mut address = self.offset.cast_unsigned();
        if let Base::Register(base) = self.base {
            address = address.wrapping_add(registers.word(base)?);
        }
        if let Some((index, scale)) = self.index {
            address = address.wrapping_add(self.extension.of(registers.word(index)?).wrapping_mul(scale.into()));
        }
        if self.is_thread_local {
            address = address.wrapping_add(registers.word(thread_pointer)?);
        }
        Some(address)
    }
}
